"""Scores that compare a contingency table with independence."""

import numpy as np

from fsql_udfs.arrays import Array, Floats
from fsql_udfs.levels import BALANCED
from fsql_udfs.scores import tails
from fsql_udfs.scores.scored import NOT_TWO_CLASSES, Scored
from fsql_udfs.scores.tables import Tables, tabulate
from fsql_udfs.summaries import Summaries


def _pearson(tables: Tables) -> Floats:
    statistic = tables.per_table((tables.weights - tables.expected) ** 2 / tables.expected)
    gaps = np.bincount(tables.owner, minlength=len(statistic)) < tables.rows.counts * tables.columns.counts
    statistic += np.where(
        gaps, tables.per_table(tables.weights - tables.expected), 0.0
    )  # the empty cells' part
    return np.where(tables.dof > 0, statistic, 0.0)


def chi2(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """Pearson's statistic, without Yates' correction."""
    tables = tabulate(summaries, bins, binning)
    statistic = _pearson(tables)
    return tables.scored(statistic, test=lambda: tails.chi2_test(statistic, tables.dof))


def cramers_v(
    summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED, corrected: bool = True
) -> Scored:
    """Cramér's V with Bergsma's correction, which gives 0 for a column of unique values."""
    tables = tabulate(summaries, bins, binning)
    statistic = _pearson(tables)
    values = cramers_v_of(
        statistic / tables.n, tables.rows.counts, tables.columns.counts, tables.n, corrected
    )
    return tables.scored(values, test=lambda: tails.chi2_test(statistic, tables.dof))


def cramers_v_of(
    phi_squared: Floats, rows: Array, columns: Array, n: Floats, corrected: bool = True
) -> Floats:
    """Cramér's V from chi-square over n, and the numbers of levels."""
    with np.errstate(all="ignore"):
        rows, columns, per_row = rows - 1, columns - 1, 1 / (n - 1) if corrected else 0.0
        effect = np.maximum(phi_squared - rows * columns * per_row, 0)
        room = np.minimum(rows * (1 - rows * per_row), columns * (1 - columns * per_row))
        return np.where((room > 1e-9) & (per_row >= 0), np.sqrt(np.minimum(effect / room, 1)), 0.0)


def iv(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """The symmetric divergence of two classes' levels. If a cell is empty, every cell gains 0.5."""
    tables = tabulate(summaries, bins, binning)
    rows, second = tables.rows, tables.columns.of_cell > tables.columns.starts[tables.owner]
    counts = np.zeros((2, len(rows.totals)))
    counts[second.astype(np.intp), rows.of_cell] = tables.weights
    counts += 0.5 * (rows.per_table(np.any(counts == 0, axis=0).astype(np.float64)) > 0)[rows.owner]
    one, other = (side / rows.per_table(side)[rows.owner] for side in counts)
    values = rows.per_table((one - other) * np.log(one / other))
    return tables.scored(values, undefined=[(tables.columns.counts != 2, NOT_TWO_CLASSES)])
