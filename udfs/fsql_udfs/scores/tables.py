"""Contingency tables: a batch of count summaries, by levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.jit import jit
from fsql_udfs.kernels.memory import float_of
from fsql_udfs.levels import BALANCED, feature_levels, label_levels
from fsql_udfs.scores.scored import ONE_CLASS, Scored
from fsql_udfs.summaries import Summaries, owners, sums


class Margin:
    """The rows, or the columns, of all tables."""

    def __init__(self, of_cell: Ints, weights: Floats, starts: Ints) -> None:
        self.of_cell = of_cell
        self.starts = starts
        self.totals = sums(of_cell, weights, starts[-1])
        self.owner = owners(starts)
        self.counts = np.diff(starts)

    def per_table(self, values: Floats) -> Floats:
        """The sum over each table's rows, or columns."""
        return sums(self.owner, values, len(self.counts))


@dataclass(frozen=True)
class Tables:
    """The cells that are not empty. Rows are the feature's levels, and columns the label's."""

    summaries: Summaries
    weights: Floats
    rows: Margin
    columns: Margin

    @cached_property
    def owner(self) -> Ints:
        """Each cell's table."""
        return self.rows.owner[self.rows.of_cell]

    @cached_property
    def n(self) -> Floats:
        """Each table's total."""
        return self.columns.per_table(self.columns.totals)

    @cached_property
    def expected(self) -> Floats:
        """Each cell's weight under independence."""
        return (
            self.rows.totals[self.rows.of_cell]
            * (self.columns.totals / self.n[self.columns.owner])[self.columns.of_cell]
        )

    @cached_property
    def dof(self) -> Floats:
        """The degrees of freedom: 0 if either side has one level."""
        return (self.rows.counts - 1.0) * (self.columns.counts - 1.0)

    def per_table(self, values: Floats) -> Floats:
        """The sum over each table's cells."""
        return sums(self.owner, values, len(self.n))

    def scored(self, values: Floats, **more: Any) -> Scored:
        """The values, with what the tables say of their features."""
        constant = np.diff(self.summaries.x_starts) == 1
        return Scored(values, self.n, constant, remarks=[(self.columns.counts == 1, ONE_CLASS)], **more)


def tabulate(summaries: Summaries, bins: int | None = None, binning: str = BALANCED) -> Tables:
    """The contingency table of each summary."""
    x_levels, row_starts = feature_levels(summaries, bins, binning)
    y_levels, column_starts = label_levels(summaries)
    rows, columns, weights = _by_level(summaries.cells, x_levels, y_levels, column_starts[-1])
    return Tables(
        summaries, weights, Margin(rows, weights, row_starts), Margin(columns, weights, column_starts)
    )


@jit()
def _by_level(cells: Ints, x_levels: Ints, y_levels: Ints, column_count: int) -> tuple[Ints, Ints, Floats]:
    rows, columns, weights = (
        np.empty(len(cells), np.int64),
        np.empty(len(cells), np.int64),
        np.empty(len(cells)),
    )
    latest, found = np.zeros(column_count, np.int64), 0  # each column's latest cell, plus one
    for i in range(len(cells)):
        row, column = x_levels[cells[i, lay.X]], y_levels[cells[i, lay.Y]]
        if latest[column] == 0 or rows[latest[column] - 1] != row:
            rows[found], columns[found], weights[found] = row, column, 0.0
            found = latest[column] = found + 1
        weights[latest[column] - 1] += float_of(cells[i, lay.WEIGHT])
    return rows[:found], columns[:found], weights[:found]
