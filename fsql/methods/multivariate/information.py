"""Mutual information between the columns of a task, counted as it is asked for."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc

from fsql.common.checks import flag
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.execution.keep import NOISE
from fsql.methods.multivariate.counter import TableCounter, groups_of
from fsql.methods.multivariate.lazy import LazyMatrix
from fsql.methods.multivariate.levels import CLEAR, UNRELATED, ColumnStats
from fsql_udfs.accumulators.joint import JointCounts
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.scores.chance import expected_mi

_ROWS_A_SCAN = 8  # counting this many rows of a matrix costs about as much as the scan that feeds them
_ROWS_TO_SCREEN = 100  # with fewer, a test misses most columns that matter
_LEAST_ROWS_A_CELL = 0.5


def chance_bits(table: Floats, scale: float) -> float:
    """A table's expected mutual information when its last axis is shuffled."""
    rows, columns = table.sum(axis=-1).ravel(), table.reshape(-1, table.shape[-1]).sum(axis=0)
    return expected_mi(rows[rows > 0] * scale, columns[columns > 0] * scale) / float(np.log(2))


class Information:
    """Plug-in mutual information in bits. For a column with many levels, its expected value is subtracted.

    Only `candidates` take part: not columns of one level, nor those of many that are no better than chance.
    `grades` are those of `ColumnStats` if `screen`, and else all CLEAR; None screens from 100 rows on.
    `related` are the candidates that pass the screen.
    """

    def __init__(self, task: Task, bins: int | None, binning: str, screen: bool | None = False) -> None:
        self._stats = stats = ColumnStats(task, bins, binning)
        self._default_bins = bins is None
        self.rows, self.skipped, self.p_values = stats.rows, stats.skipped, stats.p_values
        effective_rows = stats.weight * stats.chance_scale
        screen = effective_rows >= _ROWS_TO_SCREEN if screen is None else flag("screen", screen)
        size = label = stats.label
        grades = stats.grades()
        self.grades: Ints = grades if screen else np.full(size, CLEAR)
        self._excluded: dict[int, str] = {}
        for column in range(size):
            if stats.levels[label] < 2:
                self._excluded[column] = "the label has one class"
            elif stats.levels[column] < 2:
                self._excluded[column] = "one bin"
            elif stats.many_levels[column] and grades[column] == UNRELATED:
                self._excluded[column] = f"many levels, and {NOISE}"
        self.candidates: Ints = np.setdiff1d(np.arange(size), list(self._excluded))
        self.related: Ints = self.candidates[self.grades[self.candidates] != UNRELATED]
        self._counter = TableCounter(stats, np.append(self.candidates, label))
        self._many_levels = np.append(stats.many_levels, False)  # the last is for an absent column
        levels = stats.levels[self.candidates[~stats.many_levels[self.candidates]]]
        cells = np.median(levels) ** 2 * stats.levels[label] if len(levels) else 0
        # This is decided once for all pairs, so that their figures can be compared.
        self._nearly_empty = effective_rows < _LEAST_ROWS_A_CELL * cells

        self.relevance, self.label_uncertainty = np.zeros((2, size))
        found = self._measure(groups_of(self.candidates, against=label), self._of_two)
        self.relevance[self.candidates], self.label_uncertainty[self.candidates] = found.T

    def _matrix(self, compute: Callable[[Ints, Ints], Floats]) -> LazyMatrix:
        def shaped(pivots: Ints, others: Ints) -> Floats:
            found = compute(pivots[:, None], others)
            return found.reshape(len(pivots), len(others), *found.shape[1:])

        return LazyMatrix(shaped, len(self.relevance), _ROWS_A_SCAN if self._counter.scans else 1)

    def redundancy(self) -> LazyMatrix:
        """The information of two columns about each other."""
        return self._matrix(lambda s, f: self._measure(groups_of(f, against=s), self._of_two)[:, 0])

    def uncertainty(self) -> LazyMatrix:
        """The symmetric uncertainty of two columns."""
        return self._matrix(lambda s, f: self._measure(groups_of(f, against=s), self._of_two)[:, 1])

    def together(self) -> LazyMatrix:
        """The information about the label of two columns taken as one, and a p-value.

        The p-value tests whether the other column adds anything to the pivot. It is 1 if both are CLEAR.
        """
        label = self._stats.label
        return self._matrix(lambda s, f: self._measure(groups_of(f, s, against=label), self._of_three))

    def outcome(self, scores: list[FeatureScore]) -> Outcome:
        """The outcome with these scores of the candidates."""
        stats = self._stats
        many_levels = {stats.coding.names[column] for column in np.flatnonzero(stats.many_levels)}
        for row in scores:
            if row.feature in many_levels and row.note is None:
                row.note = "many levels: scored beyond chance"
        scores = [*scores, *(stats.excluded(*item) for item in self._excluded.items())]
        if self._default_bins:  # these are then the p-values that `select` needs, which saves it a scan
            p_values = dict(zip(stats.task.features, stats.raw_p_values, strict=True))
            for row in scores:
                row.chance = None if np.isnan(p_values[row.feature]) else p_values[row.feature]
        return stats.outcome(scores)

    def _measure(self, groups: Ints, measure: Callable[[JointCounts], Floats]) -> Floats:
        """Two figures for each table."""
        return np.vstack([np.zeros((0, 2)), *self._counter.map(measure, groups)])

    def _bits(self, nats: Floats, groups: Ints, table: Callable[[int], Floats]) -> Floats:
        bits: Floats = nats / np.log(2)
        for number in np.flatnonzero(self._many_levels[groups].any(axis=1)).tolist():
            bits[number] = max(0.0, bits[number] - chance_bits(table(number), self._stats.chance_scale))
        return bits

    def _of_two(self, counts: JointCounts) -> Floats:
        """The information and the symmetric uncertainty."""
        found = counts.measures()
        bits = self._bits(found.information, counts.groups, counts.table)
        entropies = (found.row_entropy + found.column_entropy) / np.log(2)
        return np.column_stack([bits, np.minimum(2 * bits / np.where(entropies > 0, entropies, 1), 1)])

    def _of_three(self, counts: JointCounts) -> Floats:
        """The entries of `together`.

        In a nearly empty table most rows have a cell to themselves, so any pair seems to predict the label.
        There, a pair's information is estimated as the sum of the two columns', less their mutual
        information.
        """
        stats, found, (f, s, _) = self._stats, counts.measures(), counts.groups.T
        if self._nearly_empty:
            nats = stats.entropies[f] + stats.entropies[s] - found.row_entropy
            shared = self._bits(nats, counts.groups, lambda number: counts.table(number).sum(axis=2))
            bits = self.relevance[f] + self.relevance[s] - shared
        else:
            bits = self._bits(found.information, counts.groups, counts.table)
        statistic, dof = counts.conditional_tests((self.grades[f] != CLEAR) | (self.grades[s] != CLEAR))
        return np.column_stack([bits, chdtrc(np.maximum(dof, 1), statistic * stats.chance_scale)])
