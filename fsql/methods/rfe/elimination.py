"""Recursive feature elimination (Guyon and others, 2002), with or without cross-validation."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fsql.common.checks import positive, whole
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.execution.keep import count_of
from fsql.execution.ranking import tiers
from fsql.learn.estimators import choose_model
from fsql.learn.fitting import scored_folds
from fsql.learn.folds import Holdout
from fsql.learn.training import as_scores
from fsql.methods.rfe.refits import Refits, refits
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.threads import one_blas_thread, parallel_map

_ONE_AT_A_TIME = 500  # above this many features, the default step drops a fifth of them


def rfe(
    task: Task,
    *,
    estimator: Any = None,
    k: Any = None,
    step: float | None = None,
    fixed: Sequence[str] = (),
    max_rows: int | None = None,
) -> Outcome:
    """Fit, drop the least important features, and repeat.

    A feature's score is its place in the order of elimination, so the last one left has the highest.

    Args:
        estimator: a name such as "forest", or a scikit-learn estimator; by default logistic or ridge.
        k: how many features to keep, or a share of them; by default half.
        step: how many features to drop at a time, or a share of all; by default one, and more above 500.
        fixed: columns that are always kept.
        max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
    """
    pinned = np.array([name in fixed for name in task.features])
    count = count_of(k, len(pinned)) or max(1, len(pinned) // 2, int(pinned.sum()))
    if count < pinned.sum():
        raise FsqlError(f"k is {count}, but {pinned.sum()} columns are fixed; raise k.")
    sizes = _sizes(len(pinned), count, step)
    sizes += _sizes(count, 1, step)[1:]
    fits = refits(task, choose_model(task, estimator), None, max_rows)
    order = _eliminate(task, fits, sizes, pinned)[0]
    scores = _scores(task, order, fits.constant)
    return fits.counts.outcome(scores, selected=_survivors(scores, order[:count], pinned))


def rfecv(
    task: Task,
    *,
    estimator: Any = None,
    scoring: Any = None,
    step: float | None = None,
    min_features: int = 1,
    fixed: Sequence[str] = (),
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    max_rows: int | None = None,
) -> Outcome:
    """Eliminate within each training fold, and keep the smallest number of features that tests best.

    Each fold is scored with its own surviving features, so its test rows play no part in choosing them.

    Args:
        estimator: a name such as "forest", or a scikit-learn estimator; by default logistic or ridge.
        scoring: the name of a scikit-learn scorer, or a function `scorer(estimator, x, y)`.
        step: how many features to drop at a time, or a share of all; by default one, and more above 500.
        min_features: the fewest features to keep.
        fixed: columns that are always kept.
        cv, groups, time: how to hold rows out; see `Holdout`.
        max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
    """
    pinned = np.array([name in fixed for name in task.features])
    fewest = min(len(pinned), max(whole("min_features", min_features), int(pinned.sum())))
    sizes = _sizes(len(pinned), fewest, step)
    fits = refits(task, choose_model(task, estimator, scoring), Holdout(cv, groups, time), max_rows)
    order, by_fold = _eliminate(task, fits, sizes, pinned)
    by_fold = scored_folds(by_fold)
    subsets = {
        size: {
            "features": [task.features[j] for j in np.sort(order[:size])],
            "score": float(tests.mean()),
            "cv_scores": tests.tolist(),
        }
        for size, tests in reversed(list(zip(sizes, by_fold.T, strict=True)))
    }
    means = np.nan_to_num(by_fold.mean(axis=0), nan=-np.inf)
    best = min(size for size, tier in zip(sizes, tiers(means), strict=True) if tier == 0)
    scores = _scores(task, order, fits.constant)
    return fits.counts.outcome(scores, selected=_survivors(scores, order[:best], pinned), subsets=subsets)


def _sizes(first: int, last: int, step: Any) -> list[int]:
    """The sizes of the subsets that are fitted. A `step` below 1 is a share of `first`."""
    if isinstance(step, Integral):
        step = whole("step", step)
    elif step is not None:
        step = max(1, int(positive("step", step, 1) * first))
    sizes = [first]
    while (size := sizes[-1]) > last:
        sizes.append(max(last, size - (step or max(1, min(size // 5, size - _ONE_AT_A_TIME)))))
    return sizes


def _eliminate(task: Task, fits: Refits, sizes: Sequence[int], pinned: Bools) -> tuple[Ints, Floats]:
    """The features from last dropped to first, on all rows; and each fold's test score at each size.

    Of two equally important features the earlier is dropped first, as scikit-learn does.
    """
    each = fits.each
    orders = np.tile(np.arange(len(pinned)), (len(each), 1))

    def drop(size: int, which: int) -> float:
        left = np.sort(orders[which, :size])
        importances, test = each[which](left)
        orders[which, :size] = left[np.lexsort((np.nan_to_num(importances), pinned[left]))[::-1]]
        return test

    tests = []
    with task.progress.bar("sizes", len(sizes)) as advance, one_blas_thread(len(each) > 1):
        for size in sizes:
            tests.append(parallel_map(partial(drop, size), range(len(each)), fits.worth_threads))
            advance(1)
    return orders[0], np.array(tests).T[1:]


def _scores(task: Task, order: Ints, constant: Sequence[str | None]) -> list[FeatureScore]:
    places = np.where([note is None for note in constant], len(order) - np.argsort(order), 0.0)
    return as_scores(task.features, places, constant)


def _survivors(scores: Sequence[FeatureScore], best: Ints, pinned: Bools) -> list[str]:
    return [scores[j].feature for j in best if pinned[j] or not scores[j].constant]
