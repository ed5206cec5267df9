"""The randomised lasso on many subsamples: the order in which features enter as the penalty falls.

On a long table the rows are split at random into blocks, whose cross-products are computed once. A subsample
is then a random half of the blocks, and its Gram matrix is their sum. It is still a random half of the rows,
and the two of a pair are still disjoint, which is all that the bound for complementary pairs needs.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from math import erfc, log
from typing import Protocol

import numpy as np

from fsql.learn.encoding import model_matrix, standardised
from fsql.learn.folds import shuffled_places
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.lasso import RowLoss, Solver, descend_each
from fsql.learn.training import TrainingRows
from fsql.methods.stability.subsamples import Subsamples
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.threads import cores, parallel_map

_MOST_BLOCKS = 128
_FEWEST_BLOCKS = 32
_CELLS = 20_000_000  # in the blocks' cross-products
_BATCH_CELLS = 2_000_000  # in the Gram matrices that are solved together
_STEP = 0.8  # from one penalty to the next
_STEPS = 42  # down to a ten-thousandth of the first
_TOLERANCE = 0.01  # of the penalty
_BARRED = 1e100  # the penalty factor of a column that is not on offer


class _Runs(Protocol):
    """Lasso problems on standardised columns and labels, solved together."""

    entry_penalty: Floats  # runs by columns: the penalty at which a column would be first to enter
    effective_rows: Floats  # each run's effective number of rows

    def solve(self, l1: Floats, tolerances: Floats, live: Ints) -> tuple[Floats, Floats]:
        """Solve the `live` runs. For all runs: each column's largest coefficient, and the residual spread."""


def entry_places(
    rows: TrainingRows,
    plan: Subsamples,
    offered: Bools,
    logistic: bool,
    weakness: float,
    picks: int | None,
    rng: np.random.Generator,
    advance: Callable[[float], object],
) -> Floats:
    """Runs by features: each feature's place in the order of entry, or infinity if it was not picked.

    Each feature's penalty is divided by `weakness` in half of the runs. A run ends when `picks` features have
    entered or, without `picks`, when the penalty is down to what noise can overcome.
    """
    (x, source), targets = model_matrix(rows), rows.targets()
    factors = np.where(offered, np.where(rng.random(offered.shape) < 0.5, 1 / weakness, 1.0), _BARRED)
    noise = _noise_level(len(source) * len(targets), weakness)
    blocks = min(_MOST_BLOCKS, _CELLS // (len(source) + len(targets) + 1) ** 2)
    batches: Iterator[Callable[[], _Runs]]
    if logistic or blocks < _FEWEST_BLOCKS:
        chosen, size = plan.rows(rows.y, rows.groups(), rows.classes > 0, rng), 1
        batches = (partial(_RowRun, x, targets, rows, np.flatnonzero(mask), logistic) for mask in chosen)
    else:
        size = max(1, _BATCH_CELLS // (len(source) + len(targets) + 1) ** 2)
        batches = _from_blocks(x, targets, rows, plan, blocks, size, rng)

    def run_batch(batch: tuple[int, Callable[[], _Runs]]) -> Floats:
        some = factors[batch[0] * size :][:size]
        advance(len(some))
        return _lasso_paths(batch[1](), some[:, source], source, picks, noise)

    places: list[Floats] = []
    numbered = enumerate(batches)
    while some_batches := list(islice(numbered, 4 * cores())):
        places += parallel_map(run_batch, some_batches)
    return np.vstack(places)


def _noise_level(columns: int, weakness: float) -> float:
    """The penalty, in standard errors, that lets in about log(columns) * 2 / 3 columns of pure noise."""
    levels = np.linspace(0.5, 6, 111).tolist()
    passing = [columns * (erfc(level / 2**0.5) + erfc(level / weakness / 2**0.5)) / 2 for level in levels]
    return float(np.interp(-log(columns + 1) * 2 / 3, np.negative(passing), levels))


def _lasso_paths(runs: _Runs, factors: Floats, source: Ints, picks: int | None, noise: float) -> Floats:
    """Lower each run's penalty step by step. Features that enter at one step are ordered by their size."""
    starts = np.flatnonzero(np.diff(source, prepend=-1))
    penalty = (runs.entry_penalty / factors).max(axis=1)
    entered = np.full((len(penalty), len(starts)), np.inf)
    live, spread = penalty > 1e-12, np.ones(len(penalty))
    for step in range(_STEPS):
        count = np.isfinite(entered).sum(axis=1)
        floor = 0.0 if picks else noise * spread / np.sqrt(runs.effective_rows)
        most = picks or np.minimum(runs.effective_rows / 2, len(starts))
        live &= (count < most) & (penalty * 0.99 > floor)
        if not live.any():
            break
        penalty = np.maximum(penalty * _STEP, floor)
        sizes, spread = runs.solve(factors * penalty[:, None], penalty * _TOLERANCE, np.flatnonzero(live))
        sizes = np.maximum.reduceat(sizes, starts, axis=1)
        entered = np.minimum(entered, np.where(sizes > 1e-9, step + 1 / (1 + sizes), np.inf))
    places = np.argsort(np.argsort(entered, axis=1, kind="stable"), axis=1)
    return np.where(np.isfinite(entered) & (places < (picks or len(starts))), places, np.inf)


class _GramRuns:
    """Least squares, from sums of products of (1, columns, labels), one matrix for each run."""

    def __init__(self, products: Floats, squared_weights: Floats, columns: int) -> None:
        weight = np.maximum(products[:, 0, 0], 1e-300)
        mean = products[:, 0, 1:] / weight[:, None]
        covariance = products[:, 1:, 1:] / weight[:, None, None] - mean[:, :, None] * mean[:, None, :]
        variance = np.einsum("rii->ri", covariance)
        scale = 1 / np.sqrt(np.where(variance > 1e-10 * mean**2, variance, np.inf))
        covariance *= scale[:, :, None] * scale[:, None, :]
        self._hessians = np.ascontiguousarray(covariance[:, :columns, :columns])
        self._cross = np.ascontiguousarray(covariance[:, columns:, :columns])
        self._descents, self._points = self._cross.copy(), np.zeros(self._cross.shape)
        self.entry_penalty = np.abs(self._cross).max(axis=1)
        self.effective_rows = np.maximum(weight**2 / np.maximum(squared_weights, 1e-300), 1)

    def solve(self, l1: Floats, tolerances: Floats, live: Ints) -> tuple[Floats, Floats]:
        descend_each(self._hessians, self._descents, self._points, np.ascontiguousarray(l1), tolerances, live)
        explained = (self._points * (self._cross + self._descents)).sum(axis=2).mean(axis=1)
        return np.abs(self._points).max(axis=1), np.sqrt(np.maximum(1 - explained, 0))


def _from_blocks(
    x: Floats,
    targets: Floats,
    rows: TrainingRows,
    plan: Subsamples,
    blocks: int,
    batch: int,
    rng: np.random.Generator,
) -> Iterator[Callable[[], _Runs]]:
    """Functions that each set up `batch` runs."""
    block = shuffled_places(rows.y, rows.groups(), False, rng) % (blocks - blocks % 2)
    sizes = np.bincount(block)
    weights = np.ones(len(block)) if rows.weights is None else rows.weights / rows.weights.max()
    products = _block_products([np.ones(len(block)), *x.T, *targets], block, sizes, weights)
    mix = np.bincount(block, rows.y) / sizes  # stratifying blocks by it spreads a rare class evenly
    members = np.array(list(plan.rows(mix, None, rows.classes > 0, rng)), np.float64)
    squared_weights = members @ np.bincount(block, weights**2)

    def runs(some: slice) -> _Runs:
        return _GramRuns(np.tensordot(members[some], products, 1), squared_weights[some], x.shape[1])

    return (partial(runs, slice(start, start + batch)) for start in range(0, len(members), batch))


def _block_products(columns: list[Floats], block: Ints, sizes: Ints, weights: Floats) -> Floats:
    """For each block, the weighted products of the columns. All but the first are shifted and scaled."""
    order = np.argsort(block.astype(np.uint8), kind="stable")
    matrix = np.empty((len(columns), len(order)))
    roots = None if weights.min() == 1 else np.sqrt(weights[order])
    ends, products = np.cumsum(sizes), np.empty((len(sizes), len(columns), len(columns)))

    def gather(numbers: Ints) -> None:
        for number in numbers:
            row = np.take(columns[number], order, out=matrix[number], mode="wrap")
            if number:
                row -= np.sort(row[:9])[min(len(row), 9) // 2]  # a typical value, even beside outliers
                row *= 1 / max(row.max(), -row.min(), 1e-300)
            if roots is not None:
                row *= roots

    def multiply(blocks: Ints) -> None:
        for at in blocks:
            part = matrix[:, ends[at] - sizes[at] : ends[at]]
            np.matmul(part, part.T, out=products[at])

    parallel_map(gather, np.array_split(np.arange(len(columns)), cores()))
    parallel_map(multiply, np.array_split(np.arange(len(sizes)), cores()))
    return products


class _RowRun:
    """One run from its rows: logistic, or least squares on more columns than Gram matrices can hold."""

    def __init__(self, x: Floats, targets: Floats, rows: TrainingRows, at: Ints, logistic: bool) -> None:
        self.entry_penalty, self.effective_rows = np.zeros((1, x.shape[1])), np.ones(1)
        self._parts: list[tuple[Solver, RowLoss]] = []
        if len(at) < 2:
            return
        shares = rows.shares(at)
        design = Design.of_matrix(standardised(x, at, shares))
        labels = targets[:, at] if logistic else standardised(targets.T, at, shares).T
        for label in labels[np.ptp(labels, axis=1) > 0]:
            loss = RowLoss(design, label, shares, logistic)
            self._parts.append((solver := Solver(loss, x.shape[1]), loss))
            self.entry_penalty = np.maximum(self.entry_penalty, solver.entry_penalty / loss.spread)
        self.effective_rows[0] = 1 / (shares @ shares)

    def solve(self, l1: Floats, tolerances: Floats, live: Ints) -> tuple[Floats, Floats]:
        for solver, loss in self._parts:
            solver.solve(l1[0] * loss.spread, 0.0, tolerances[0] * loss.spread)
        sizes = np.abs([solver.coefficients[:-1] for solver, _ in self._parts]).max(axis=0)
        left = [loss.unexplained(solver.coefficients) for solver, loss in self._parts]
        return sizes[None], np.sqrt([np.mean(left)])
