"""Coefficients on standardised columns: least squares for a number, logistic regression for classes.

A feature's score is the standard deviation of its term in the model. For a number without NULL that is the
size of its coefficient; for a category it does not depend on how the levels are coded.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fsql.common.checks import positive
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.rows import RowCounts
from fsql.core.task import Task
from fsql.learn.folds import Holdout
from fsql.learn.grams import Split
from fsql.learn.metrics import standard_error
from fsql.learn.solvers.penalised import Fit, GramFit, RowFit
from fsql.learn.training import TrainingRows, as_scores, constant_notes, grams_or_rows
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.threads import one_blas_thread, parallel_map

_WORTH_BLAS_THREADS = 200  # columns
_TOLERANCE = 1e-8  # of the label's standard deviation, for the final fit
_PATH_TOLERANCE = 0.005  # of l1, along the path
_COSTLY_PATH_TOLERANCE = 0.05  # for a logistic model, whose penalties are 28% apart
_RIDGE_PATH_TOLERANCE = 1e-4  # in log odds


@dataclass(frozen=True)
class _Penalty:
    """The options that say how to penalise."""

    l1_ratio: float
    alpha: float | None
    rule: str = "best"


def linear(task: Task, *, max_rows: int | None = None) -> Outcome:
    """Least squares, or logistic regression with a slight penalty (C = 1) that keeps it finite.

    Args:
        max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
    """
    classification = task.classification
    with _blas(task):
        whole, _, counts = _fits(task, None, max_rows)
        slopes = whole.solve(0.0, classification / whole.weight, _TOLERANCE)
    return counts.outcome(_scores(task, whole, slopes))


def _blas(task: Task) -> AbstractContextManager[None]:
    """Limit BLAS to one thread, except for the few large products of wide least squares.

    Between short products its threads spin, which on a busy machine makes a fit several times slower.
    """
    return one_blas_thread(task.classification or len(task.features) < _WORTH_BLAS_THREADS)


def _penalised_method(fixed_ratio: float) -> Callable[..., Outcome]:
    def method(
        task: Task,
        *,
        alpha: float | None = None,
        rule: str = "best",
        cv: Any = 5,
        groups: str | None = None,
        time: str | None = None,
        max_rows: int | None = None,
    ) -> Outcome:
        """The lasso, or ridge regression; for classes, logistic regression with that penalty.

        Args:
            alpha: the penalty, as in scikit-learn's Lasso or Ridge; by default cross-validation chooses.
            rule: "best" takes the penalty that tests best; "parsimonious" the strongest within one standard
                error of it.
            cv, groups, time: how to hold rows out; see `Holdout`.
            max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
        """
        with _blas(task):
            return _run(task, _Penalty(fixed_ratio, alpha, rule), Holdout(cv, groups, time), max_rows)

    return method


lasso, ridge = _penalised_method(1.0), _penalised_method(0.0)


def elastic_net(
    task: Task,
    *,
    alpha: float | None = None,
    l1_ratio: float = 0.5,
    rule: str = "best",
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    max_rows: int | None = None,
) -> Outcome:
    """A mixture of the lasso and ridge regression.

    Args:
        alpha: the penalty, as in scikit-learn's ElasticNet; by default cross-validation chooses.
        l1_ratio: the lasso's share of the penalty. Without `alpha`, it applies to a standardised label.
        rule: "best" takes the penalty that tests best; "parsimonious" the strongest within one standard error
            of it.
        cv, groups, time: how to hold rows out; see `Holdout`.
        max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
    """
    penalty = _Penalty(positive("l1_ratio", l1_ratio, 1), alpha, rule)
    with _blas(task):
        return _run(task, penalty, Holdout(cv, groups, time), max_rows)


def _run(task: Task, penalty: _Penalty, holdout: Holdout, max_rows: int | None) -> Outcome:
    rule, ratio = choose("rule", penalty.rule, ("best", "parsimonious")), penalty.l1_ratio
    alpha = None if penalty.alpha is None else positive("alpha", penalty.alpha)
    classification = task.classification
    whole, folds, counts = _fits(task, None if alpha else holdout, max_rows)
    grid = _grid(whole, ratio, classification)
    details: dict[str, Any] = {}
    if alpha:
        chosen = alpha * ratio, alpha * (1 - ratio) if ratio else alpha / whole.weight
        for l1, l2 in grid:
            if l1 > chosen[0]:  # warm starts
                whole.solve(l1, l2, l1 * _PATH_TOLERANCE)
    else:
        patience = 12 if not classification else 3 if ratio else 2
        losses = _cross_validate(task, whole, folds, grid, patience)
        chosen = grid[_pick(losses, rule)]
        alphas = [l1 + l2 if ratio else l2 * whole.weight for l1, l2 in grid[: len(losses)]]
        details["path"] = {"alpha": alphas, "loss": losses.mean(axis=1).tolist()}
    l1, l2 = chosen
    scores = _scores(task, whole, whole.solve(l1, l2, _TOLERANCE * whole.spread))
    details |= {"alpha": l1 + l2, "l1_ratio": l1 / (l1 + l2)} if ratio else {"alpha": l2 * whole.weight}
    return counts.outcome(scores, details=details)


def _fits(task: Task, holdout: Holdout | None, max_rows: int | None) -> tuple[Fit, list[Fit], RowCounts]:
    """A model of all rows, and one for each fold of `holdout`."""
    data = (TrainingRows.load if task.classification else grams_or_rows)(task, max_rows, holdout)
    fits: list[Fit]
    if isinstance(data, TrainingRows):
        every = np.arange(len(data.y))
        folds = [(every, every[:1]), *(data.folds() if holdout else ())]
        fits = parallel_map(partial(RowFit, data, data.targets()), folds, data.worth_threads(data.classes))
    else:
        fits = [GramFit(split) for split in (Split(data.whole, data.whole, data.source), *data.splits)]
    if not 0 < fits[0].spread < np.inf:
        raise FsqlError(f"The label {task.label!r} is too large or too small to be squared; rescale it.")
    return fits[0], fits[1:], data.counts


def _grid(whole: Fit, ratio: float, classification: bool) -> list[tuple[float, float]]:
    """Falling penalties, as (l1, l2). A logistic fit costs more, so it gets fewer."""
    if not ratio:
        return [(0.0, l2) for l2 in np.geomspace(100, 1e-6, 12 if classification else 65).tolist()]
    top = max(whole.largest_l1(), 1e-6 * whole.spread) * (1 + 1e-9)
    smooth = (1 - ratio) / ratio / (1.0 if classification else whole.spread)
    return [(l1, l1 * smooth) for l1 in np.geomspace(top, top * 1e-4, 29 if classification else 81).tolist()]


def _cross_validate(
    task: Task, whole: Fit, folds: list[Fit], grid: list[tuple[float, float]], patience: int
) -> Floats:
    """Test losses, penalties by folds. The path ends `patience` steps after its best loss.

    With an l1 penalty, `whole` goes one step ahead of the folds, and lends them its Hessians.
    """
    losses: list[list[float]] = []
    tolerance = _COSTLY_PATH_TOLERANCE if task.classification else _PATH_TOLERANCE
    threads = isinstance(whole, RowFit) and whole.worth_threads

    def test(fit: Fit) -> float:
        l1, l2 = grid[min(len(losses) + (fit is whole), len(grid) - 1)]
        if l1 or fit is not whole:
            fit.solve(l1, l2, l1 * tolerance or _RIDGE_PATH_TOLERANCE)
        return 0.0 if fit is whole else fit.test_loss()

    with task.progress.bar("penalties", len(grid)) as advance, one_blas_thread():
        while len(losses) < len(grid):
            for fold in folds:
                if grid[0][0] and isinstance(fold, RowFit) and isinstance(whole, RowFit):
                    fold.borrow(whole)
            losses.append(parallel_map(test, [whole, *folds], threads)[1:])
            means = np.mean(losses, axis=1)
            if len(means) - means.argmin() > patience * (1 if means.argmin() else 3):
                break
            advance(1)
    return np.nan_to_num(losses, nan=np.inf)


def _pick(losses: Floats, rule: str) -> int:
    """The penalty that tests best, or the strongest within one standard error of it."""
    means = losses.mean(axis=1)
    best = int(means.argmin())
    if rule == "best":
        return best
    return int(np.argmax(means <= means[best] + standard_error(losses[best])))


def _scores(task: Task, fit: Fit, coefficients: Floats) -> list[FeatureScore]:
    sizes = np.sqrt(np.bincount(fit.source, np.square(coefficients).sum(axis=0) * fit.variances))
    for feature in np.flatnonzero((np.bincount(fit.source) > 1) & (sizes > 0)):
        columns = np.flatnonzero(fit.source == feature)
        some = coefficients[:, columns]
        sizes[feature] = np.sqrt(max(np.sum(some @ fit.covariance(columns) * some), 0))
    first = np.flatnonzero(np.diff(fit.source, prepend=-1))
    ordered = np.array([task.table.columns[name].ordered for name in task.features])
    has_sign = ordered & (len(coefficients) == 1)
    signed = np.where(has_sign & np.isfinite(sizes), coefficients[0, first] + 0.0, np.nan)
    constant = constant_notes(task, np.bincount(fit.source, fit.variances) != 0)
    return as_scores(task.features, sizes, constant, coefficient=signed)
