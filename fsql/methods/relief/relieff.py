"""ReliefF for classes (Kononenko 1994) and RReliefF for numbers (Robnik-Šikonja and Kononenko 1997)."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsql.common.checks import whole
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.rows import Rows, load_rows
from fsql.core.task import Task
from fsql.learn.copies import copies, originals
from fsql.learn.training import labels
from fsql.methods.relief.neighbours import nearest_in_classes, neighbour_shares, sum_differences
from fsql.methods.relief.space import Space, make_space
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.threads import parallel_map
from fsql_udfs.graphs.points import finite_range

_MOST_NEIGHBORS = 1_000
_ROWS_AT_ONCE = 256
_NEIGHBOURS_AT_ONCE = 1 << 20

Summand = Callable[[slice, Ints, Floats], Floats]  # of some rows, their neighbours, and each one's weight


class _Weights(NamedTuple):
    """The two things that a row's weight can say."""

    shares: Floats  # how much of the table it stands for
    copies: Floats  # how many neighbours it counts as


def relieff(task: Task, *, neighbors: int = 10, max_rows: int = 20_000) -> Outcome:
    """Score each column from -1 to 1 by how much more it differs between near rows whose labels differ.

    Args:
        neighbors: how many nearest rows each row is compared with; in each class, if the label has classes.
        max_rows: the most rows to hold in memory. A larger table is sampled.
    """
    neighbors = whole("neighbors", neighbors, 1, _MOST_NEIGHBORS)
    classification = task.classification
    rows = _merge_copies(load_rows(task, max_rows))
    assert rows.y is not None
    if len(rows.y) == 0 or rows.y.min() == rows.y.max():
        return rows.outcome([FeatureScore(name, note="the label does not vary") for name in task.features])
    y = labels(task, rows)
    varying = np.flatnonzero([np.less(*finite_range(column)) for column in rows.x.T])
    varying = varying[np.argsort(rows.categorical[varying], kind="stable")]
    order = np.argsort(y, kind="stable") if classification else np.arange(len(y))
    space = make_space(rows.x.T[varying], rows.categorical[varying], order)
    weights, times = (
        np.ones(len(y)) if given is None else given[order]
        for given in (rows.weights, rows.within_strata if rows.frequencies else None)
    )
    measure = _of_classes if classification else _of_numbers
    merits = measure(task, space, y[order], _Weights(weights, times), neighbors)
    scores = [FeatureScore(name, 0.0, note="constant", constant=True) for name in task.features]
    for position, merit in zip(varying, merits.tolist(), strict=True):
        scores[position] = FeatureScore(task.features[position], merit)
    return rows.outcome(scores)


def _merge_copies(rows: Rows) -> Rows:
    """Copies as one row with all their weight. Otherwise they would be each other's nearest neighbours."""
    units = copies(rows, rows.within_strata if rows.frequencies else None)
    if units is None:
        return rows
    weights = np.bincount(units, rows.weights).astype(np.float64)
    return replace(rows.take(originals(units)), weights=weights, within_strata=None)


def _of_classes(task: Task, space: Space, y: Ints, weights: _Weights, k: int) -> Floats:
    """The mean difference from misses, each class weighted by its size, less that from hits."""
    sizes = np.bincount(y, weights.shares)
    factors = np.where(np.eye(len(sizes)), 0, sizes)
    factors /= factors.sum(axis=1, keepdims=True)
    np.fill_diagonal(factors, -1)

    def summand(some: slice, found: Ints, shares: Floats) -> Floats:
        return sum_differences(space, found, shares * factors[y[some], :, None], some.start)

    return _mean_over_rows(task, space, weights, np.append(0, np.cumsum(np.bincount(y))), k, summand)


def _of_numbers(task: Task, space: Space, y: Floats, weights: _Weights, k: int) -> Floats:
    """RReliefF: the mean difference from neighbours of unlike labels, less that from those of like ones."""
    y = y / np.abs(y).max()
    y = (y - y.min()) / (y.max() - y.min())

    def summand(some: slice, found: Ints, shares: Floats) -> Floats:
        unlike = np.abs(y[found] - y[some, None, None])
        parts = (shares * unlike, shares * (1 - unlike))
        return np.array([[*sum_differences(space, found, part, some.start), part.sum()] for part in parts])

    sums = _mean_over_rows(task, space, weights, np.array([0, len(y)]), k, summand)
    unlike, alike = sums[:, :-1] / np.maximum(sums[:, -1:], np.finfo(np.float64).tiny)
    return np.asarray(unlike - alike)


def _mean_over_rows(
    task: Task, space: Space, weights: _Weights, edges: Ints, k: int, summand: Summand
) -> Floats:
    size, portions = len(weights.shares), weights.shares / weights.shares.sum()
    step = min(_ROWS_AT_ONCE, max(1, _NEIGHBOURS_AT_ONCE // (k * len(edges))))

    def of_block(first: int) -> Floats:
        some = slice(first, min(first + step, size))
        found = nearest_in_classes(space, weights.copies, edges, first, some.stop, k)
        advance(len(found))
        shares = neighbour_shares(found, weights.copies, first) * portions[some, None, None]
        return summand(some, found, shares)

    with task.progress.bar("relieff", size) as advance:
        return np.asarray(np.sum(parallel_map(of_block, range(0, size, step)), axis=0))
