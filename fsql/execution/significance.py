"""Which columns beat chance, for the methods whose own scores come with no test.

A column passes if it is related to:

1. the label, by itself; or
2. the residuals of a linear model of the columns that already pass; or
3. those residuals, within the bins of other columns that the method ranks high.

The first test controls the false discovery rate. The other two use Bonferroni's correction for every column,
and every set of columns, that they could have tried.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb

import numpy as np
from scipy.special import chdtrc

from fsql.core.rows import Rows, commonest, load_rows
from fsql.core.task import Task
from fsql.execution.keep import FALSE_DISCOVERY_RATE, beats_chance
from fsql.execution.scans import score_segments
from fsql.learn.copies import copies, without_copies
from fsql.learn.encoding import Encoder
from fsql.learn.training import row_limit
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.threads import one_blas_thread
from fsql_udfs.scores import SCORES

_ERROR_RATE = 0.01  # of each of the two conditional tests, over all columns
_ROWS, _ROUNDS = 30_000, 3
_OUTPUTS = 10  # further classes are pooled
_MODEL_COLUMNS, _TESTED_COLUMNS, _PARTNERS, _LARGEST_SET = 200, 200, 12, 6
_ROWS_FOR_QUARTILES = 1_000


def related_columns(
    task: Task, ranked: Array, wanted: Sequence[str], max_rows: int | None, sample_only: bool
) -> set[str]:
    """Those of the `wanted` columns that beat chance.

    `ranked` holds the method's records for all columns, best first. With `sample_only`, the tests read no
    more than the method's sample.
    """
    order, limit = ranked["feature"].tolist(), row_limit(task, max_rows)
    leading = replace(task, features=tuple(order[:_MODEL_COLUMNS]))
    if sample_only or copies(load_rows(leading, min(limit, _ROWS))) is not None:
        task, ranked = without_copies(load_rows(task, limit)).as_task(task), ranked[:0]
    related = _related_alone(task, ranked[~np.isnan(ranked["chance"])], set(wanted))
    if undecided := set(wanted) - related:
        known = [name for name in order if name in related][:_MODEL_COLUMNS]
        tested = [name for name in order if name in undecided][:_TESTED_COLUMNS]
        rows = load_rows(replace(task, features=(*known, *tested)), min(limit, _ROWS)).as_drawn()
        with one_blas_thread():
            found = _Tests(rows, task.classification, len(task.features)).passing(len(known))
        related |= {rows.features[column] for column in found}
    return related & set(wanted)


def _related_alone(task: Task, tested: Array, wanted: set[str]) -> set[str]:
    """The columns that pass the first test. `tested` holds the records that already have a p-value.

    If all the `wanted` columns pass Bonferroni's rule, the other p-values cannot matter, and are skipped.
    """
    for names in [task.features] if task.table.remote else [wanted, task.features]:
        if untested := set(names) - set(tested["feature"]):
            some = replace(task, features=tuple(name for name in task.features if name in untested))
            tested = np.append(tested, score_segments(some, (), SCORES["relevance"], tested=True).records)
        clear = (tested["chance"] * len(task.features) <= FALSE_DISCOVERY_RATE) & ~tested["constant"]
        if wanted <= set(tested["feature"][clear]):
            return wanted
    return set(tested["feature"][beats_chance(tested[None])[0]])


class _Tests:
    """Score tests on residuals.

    Each takes the larger of the model's variance and the sandwich estimate, so that neither a rare class
    nor a heavy tail makes a few rows look like evidence.
    """

    def __init__(self, rows: Rows, classification: bool, features: int) -> None:
        assert rows.y is not None
        self._rows, self._features = rows, features
        self._weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        self._variance_weights = self._weights if rows.frequencies else self._weights**2
        if classification:
            classes = np.unique(rows.y, return_inverse=True)[1] % _OUTPUTS
            self._targets = 1.0 * (classes[:, None] == np.arange(classes.max() == 1, classes.max() + 1))
        else:
            y = np.clip(rows.y, *np.quantile(rows.y[np.isfinite(rows.y)], [0, 1]))
            self._targets = y[:, None] / (np.abs(y).max() or 1)
        encoder = Encoder.fit(rows, standardise=True)
        self._matrix, self._source = encoder.transform(rows.x), encoder.source
        self._values: dict[int, tuple[Ints, Ints]] = {}  # each row's place among the values, and their counts
        self._binned: dict[tuple[int, int], Ints] = {}

    def passing(self, known: int) -> list[int]:
        """The columns that pass, given that the first `known` do."""
        passed = list(range(known))
        for _ in range(_ROUNDS):
            rest = [column for column in range(len(self._rows.features)) if column not in passed]
            basis = self._basis(passed)
            residuals = self._residuals(self._targets, basis)
            if not rest or np.abs(residuals).max() < 1e-9:
                break
            new = self._by_coefficient(rest, residuals, basis) | self._by_cells(rest, passed, residuals)
            if not new:
                break
            passed = sorted(new) + passed
        return passed

    def _basis(self, columns: Sequence[int]) -> Floats:
        """An orthonormal basis of the weighted model matrix, which leaves most degrees of freedom."""
        places = [place for column in columns for place in np.flatnonzero(self._source == column)]
        matrix = self._matrix[:, places[: min(_MODEL_COLUMNS, len(self._weights) // 3)]]
        matrix = np.column_stack([np.ones(len(matrix)), matrix]) * np.sqrt(self._weights)[:, None]
        values, vectors = np.linalg.eigh(matrix.T @ matrix)
        kept = values > 1e-10 * values.max()
        return np.asarray(matrix @ (vectors[:, kept] / np.sqrt(values[kept])))

    def _residuals(self, columns: Floats, basis: Floats) -> Floats:
        roots = np.sqrt(self._weights)[:, None]
        return np.asarray(columns - basis @ (basis.T @ (columns * roots)) / roots)

    def _by_coefficient(self, columns: Sequence[int], residuals: Floats, basis: Floats) -> set[int]:
        """The columns that would have a coefficient in the linear model."""
        places = np.flatnonzero(np.isin(self._source, columns))
        x, source = self._residuals(self._matrix[:, places], basis), self._source[places]
        squares = (x**2).T * self._variance_weights
        spread = np.average(residuals**2, axis=0, weights=self._weights)
        variances = np.maximum(squares @ residuals**2, np.outer(squares.sum(axis=1), spread))
        variances *= len(x) / max(len(x) - basis.shape[1], 1)
        statistics = ((x.T * self._weights) @ residuals) ** 2 / np.maximum(variances, 1e-300)
        in_model = squares.sum(axis=1) < 1e-12 * self._variance_weights.sum()
        statistics[in_model] = 0
        tests = self._features * np.bincount(source)[source] * residuals.shape[1]
        return set(source[chdtrc(1, statistics.max(axis=1)) * tests < _ERROR_RATE].tolist())

    def _by_cells(self, columns: Sequence[int], passed: Sequence[int], residuals: Floats) -> set[int]:
        """The columns whose bins differ in their mean residual, within the cells of some other columns."""
        weightings = [self._weights] if self._rows.frequencies else [self._weights, self._variance_weights]
        terms = np.array([[[w, w * r, w * r * r] for r in residuals.T] for w in weightings])
        found: set[int] = set()
        for column, others, bins in self._sets(columns, passed):
            sets = self._features * comb(self._features - 1, len(others)) * _LARGEST_SET * residuals.shape[1]
            if column not in found and self._cell_test(column, others, bins, terms) * sets < _ERROR_RATE:
                found.add(column)
        return found

    def _sets(self, columns: Sequence[int], passed: Sequence[int]) -> Iterator[tuple[int, list[int], int]]:
        """A column, those to hold fixed, and the bins of each: alone, in pairs, and in the best few."""
        bins = 4 if len(self._weights) >= _ROWS_FOR_QUARTILES else 2
        best = columns[:_PARTNERS]
        yield from ((column, [], 2 * bins) for column in columns if passed)
        for column in best:
            yield from ((column, [other], bins) for other in (*passed[:_PARTNERS], *best) if other != column)
        for order in {tuple(columns[:_LARGEST_SET]), (*passed, *columns)[:_LARGEST_SET]}:
            for size in range(3, len(order) + 1):
                for column in set(order[:size]) & set(columns):
                    yield column, [other for other in order[:size] if other != column], 2

    def _cell_test(self, column: int, others: Sequence[int], bins: int, terms: Floats) -> float:
        """The least p-value over the label's outputs.

        `terms` holds each row's weight times its residual to the powers 0, 1 and 2, for each output: first
        with the weights, and last with the variance weights.
        """
        cell = self._bins(column, bins)
        for power, other in enumerate(others, 1):
            cell = cell + self._bins(other, bins) * (bins + 1) ** power
        cells = (bins + 1) ** (len(others) + 1)
        totals = np.array([np.bincount(cell, term, cells) for term in terms.reshape(-1, len(cell))])
        # Each is outputs by cells of the other columns by bins of this one.
        by_power = totals.reshape(*terms.shape[:3], -1, bins + 1).swapaxes(1, 2)
        (weights, sums, squares), (sizes, variance_sums, variance_squares) = by_power[0], by_power[-1]
        total = np.maximum(weights.sum(axis=2, keepdims=True), 1e-300)
        mean = sums.sum(axis=2, keepdims=True) / total
        model = sizes * (squares.sum(axis=2, keepdims=True) / total - mean**2)
        sandwich = variance_squares - 2 * mean * variance_sums + mean**2 * sizes
        variances = np.maximum(np.maximum(model, sandwich), 1e-12 * variance_squares + 1e-20)
        statistic = ((sums - mean * weights) ** 2 / variances).sum(axis=(1, 2)).max()
        dof = np.count_nonzero(sizes[0]) - np.count_nonzero(sizes[0].any(axis=1))
        return float(chdtrc(dof, statistic)) if dof else 1.0

    def _bins(self, column: int, bins: int) -> Ints:
        """Bins of about equal rows, from 0; NULL is `bins`. Levels take the bins in turn, commonest first."""
        if column not in self._values:
            x = self._rows.x[:, column]
            values, place, counts = np.unique(x, return_inverse=True, return_counts=True)
            self._values[column] = place, counts[~np.isnan(values)]
        if (column, bins) not in self._binned:
            place, counts = self._values[column]
            if self._rows.categorical[column] or len(counts) <= bins:
                of_value = np.argsort(commonest(counts, len(counts))) % bins
            else:
                of_value = (2 * np.cumsum(counts) - counts) * bins // (2 * counts.sum())
            self._binned[column, bins] = np.append(of_value, bins).astype(np.int64)[place]
        return self._binned[column, bins]
