"""How closely two columns of any kinds go together: Pearson's r, the correlation ratio or Cramér's V."""

from typing import NamedTuple

import numpy as np

from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.methods.multivariate.counter import TableCounter, groups_of, scan_batches
from fsql.methods.multivariate.lazy import LazyMatrix
from fsql.methods.multivariate.levels import CLEAR, UNRELATED, ColumnStats
from fsql_udfs.accumulators.cross_sums import LevelSums, NumberSums
from fsql_udfs.accumulators.joint import JointCounts
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.threads import one_blas_thread
from fsql_udfs.scores.contingency import cramers_v_of

_PAIRS_A_SCAN = 1 << 12  # so few cost little beside the scan
_LEAST_ROWS_A_SCAN = 16
_NO_RESIDUAL = 1e-14
_NO_STATISTIC = "no F statistic: too few rows for its levels, or nothing varies"


class Strengths(NamedTuple):
    """For each pair. A number has one degree of freedom, and a category one fewer than its levels."""

    value: Floats  # signed r, the correlation ratio or plain V; NaN if either column does not vary
    n: Floats  # the weight of the rows in which both columns count
    fewer: Floats  # the lesser degrees of freedom of the two columns
    more: Floats

    def beyond_chance(self, categories: Bools, scale: float) -> Floats:
        """`value` less chance: Bergsma's V for two `categories`, and else Kelley's epsilon."""
        n, squared = self.n * scale, self.value**2
        with np.errstate(invalid="ignore", divide="ignore"):
            bergsma = cramers_v_of(squared * self.fewer, self.fewer + 1, self.more + 1, n)
            chance = self.more / (n - 1)
            kelley = np.sqrt(np.clip((squared - chance) / (1 - chance), 0, 1))
        return np.where((chance < 1) & ~np.isnan(squared), np.where(categories, bergsma, kelley), np.nan)


def strengths(stats: ColumnStats, numeric: Bools, left: Ints, right: Ints) -> Strengths:
    """The pairs (left[i], right[i]): one scan for each mixture of kinds, unless they are very many."""
    coding, table = stats.coding, stats.task.table
    found = np.ones((4, len(left)))

    pairs = np.flatnonzero(numeric[left] & numeric[right])
    if len(pairs):
        firsts, row = np.unique(left[pairs], return_inverse=True)
        seconds, column = np.unique(right[pairs], return_inverse=True)
        with one_blas_thread():  # the scan already has a thread for each core
            parts = [
                table.reduce(NumberSums(coding, firsts[batch], seconds)).correlations()
                for batch in scan_batches(np.full(len(firsts), 8 * len(seconds)))
            ]
        found[:2, pairs] = np.concatenate(parts, axis=1)[:, row, column]

    pairs = np.flatnonzero(numeric[left] != numeric[right])
    mixed = np.where(numeric[left[pairs]], [right[pairs], left[pairs]], [left[pairs], right[pairs]]).T
    for batch in scan_batches(3 * coding.sizes[mixed[:, 0]]):
        share, n, levels = table.reduce(LevelSums(coding, mixed[batch])).explained()
        found[:, pairs[batch]] = np.sqrt(share), n, np.ones(len(n)), levels - 1

    def plain_v(counts: JointCounts) -> Floats:
        measures = counts.measures()
        fewer, more = np.sort([measures.rows, measures.columns], axis=0) - 1
        value = np.sqrt(np.minimum(measures.phi_squared / np.where(fewer > 0, fewer, np.nan), 1))
        return np.array([value, np.full(len(value), stats.weight), fewer, more])

    pairs = np.flatnonzero(~numeric[left] & ~numeric[right])
    if len(pairs):
        counter = TableCounter(stats, np.union1d(left[pairs], right[pairs]), keep=False)
        found[:, pairs] = np.hstack(list(counter.map(plain_v, groups_of(right[pairs], against=left[pairs]))))
    return Strengths(*found)


class Correlations:
    """F statistics against the label, and absolute correlations between columns.

    A label with a level for each value is taken as classes. F is that of a regression or a one-way
    analysis of variance, whichever side is the number; for two categories, it is Pillai's approximation.
    """

    def __init__(self, task: Task, screen: bool) -> None:
        self._stats = stats = ColumnStats(task.codes_as_nulls())
        label = stats.label
        self._numeric = stats.ordered.copy()
        self._numeric[label] &= stats.levels[label] < stats.values[label]
        columns = np.flatnonzero(~stats.identifiers[:label] & (stats.values[:label] > 1))
        self.p_values = stats.p_values
        self.grades: Ints = stats.grades() if screen else np.full(label, CLEAR)
        found = strengths(stats, self._numeric, np.full(len(columns), label), columns)
        share, residual = found.value**2, found.n * stats.chance_scale - found.more - 1
        with np.errstate(invalid="ignore", divide="ignore"):
            f = share / np.where(share > 1 - _NO_RESIDUAL, 0, 1 - share) * residual / found.more
        defined = ~np.isnan(f) & (residual > 0)
        self.candidates: Ints = columns[defined]
        self.related: Ints = self.candidates[self.grades[self.candidates] != UNRELATED]
        self.relevance: Floats = np.zeros(label)
        self.relevance[self.candidates] = f[defined]

    def redundancy(self) -> LazyMatrix:
        """The absolute correlation of two columns; 0 where they have too few rows in common to tell."""
        stats = self._stats

        def compute(pivots: Ints, others: Ints) -> Floats:
            left, right = np.repeat(pivots, len(others)), np.tile(others, len(pivots))
            found = strengths(stats, self._numeric, left, right)
            corrected = found.beyond_chance(~self._numeric[left] & ~self._numeric[right], stats.chance_scale)
            many_levels = stats.many_levels & ~self._numeric
            values = np.where(many_levels[left] | many_levels[right], corrected, abs(found.value))
            return np.nan_to_num(values).reshape(len(pivots), len(others))

        return LazyMatrix(compute, stats.label, max(_LEAST_ROWS_A_SCAN, _PAIRS_A_SCAN // stats.label))

    def outcome(self, scores: list[FeatureScore]) -> Outcome:
        """The outcome with these scores of the candidates."""
        stats = self._stats
        notes = dict.fromkeys(np.setdiff1d(np.arange(stats.label), self.candidates).tolist(), _NO_STATISTIC)
        return stats.outcome([*scores, *(stats.excluded(*item, None) for item in notes.items())])
