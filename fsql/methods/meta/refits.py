"""An estimator fitted again and again on fewer features, by the fastest route that gives its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fsql.learn.encoding import Encoder
from fsql.learn.estimators import Model, choose_scorer, scoring_name
from fsql.learn.folds import Fold
from fsql.learn.grams import FoldGrams, Split, Usage
from fsql.learn.least_squares import solve_subsets
from fsql.learn.metrics import of_margins, r2
from fsql.learn.penalised import l2_logistic, margins
from fsql.methods.base import Task
from fsql.methods.models.estimator import own_importances
from fsql.methods.models.sample import Holdout, Sample, idle_notes, moments_or_rows, row_limit
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.errors import FsqlError

Refit = Callable[[Ints], tuple[Floats, float]]  # features, ascending -> their importances, and a test score


@dataclass(frozen=True)
class Refits:
    """Each is made when its turn comes, since it holds a model matrix."""

    whole: Callable[[], Refit]  # on all rows, so its test score means nothing
    folds: list[Callable[[], Refit]]
    idle: list[str | None]
    usage: Usage


def refits(task: Task, model: Model, holdout: Holdout | None, scoring: Any, max_rows: int | None) -> Refits:
    """The refits on all rows and, with `holdout`, on each fold."""
    limit = row_limit(task, max_rows)
    name = scoring_name(scoring, model.classification) if isinstance(scoring, str | None) else ""
    form = _least_squares(model) if name in ("r2", "neg_mean_squared_error") else None
    data = (
        moments_or_rows(task, limit, holdout)
        if form
        else Sample.load(task, model.classification, limit, holdout)
    )
    if isinstance(data, FoldGrams):
        assert form is not None
        variances = np.diag(data.whole.scatter)
        if not np.isfinite(variances).all():
            column = [*task.features, task.label][
                np.append(data.source, -1)[np.argmin(np.isfinite(variances))]
            ]
            raise FsqlError(
                f"Column {column!r} holds numbers too large to be squared; rescale or exclude it."
            )
        on = partial(_from_moments, *form, model.standardise)
        whole = partial(on, Split(data.whole, data.whole, data.source), None)
        idle = idle_notes(task, np.bincount(data.source, variances[:-1]) != 0)
        return Refits(whole, [partial(on, split, name) for split in data.splits], idle, data.usage)
    folds = [
        partial(_from_rows, model, data, scoring, name, fold) for fold in (data.folds() if holdout else ())
    ]
    return Refits(partial(_from_rows, model, data, scoring, name, None), list(folds), data.idle(), data.usage)


def _least_squares(model: Model) -> tuple[float, float] | None:
    """The ridge penalty and the cutoff for dependence, if the model is plain least squares."""
    if model.classification:
        return None
    if isinstance(model.given, str):
        return {"ridge": (1.0, 0.0), "linear": (0.0, 1e-12)}.get(model.given)
    from sklearn.linear_model import LinearRegression, Ridge

    given = model.given
    if type(given) not in (LinearRegression, Ridge) or given.positive or not given.fit_intercept:
        return None
    if type(given) is LinearRegression:
        return 0.0, given.tol**2
    exact = (
        given.solver in ("auto", "cholesky", "svd")
        and isinstance(given.alpha, int | float)
        and given.alpha > 0
    )
    return (float(given.alpha), 0.0) if exact else None


def _from_moments(ridge: float, cutoff: float, standardise: bool, split: Split, scoring: str | None) -> Refit:
    scale = np.sqrt(np.diag(split.train.scatter) / split.train.weight)
    scale[(scale == 0) | (not standardise)] = scale[-1] = 1
    train, test = (
        some / scale / scale[:, None] for some in (split.train.scatter, split.test.about(split.train.mean))
    )

    def refit(features: Ints) -> tuple[Floats, float]:
        columns = np.flatnonzero(np.isin(split.source, features))
        scatter = train[np.ix_(columns, columns)] + ridge * np.eye(len(columns))
        every = np.ones((1, len(columns)), bool)
        slopes = solve_subsets(scatter[None], train[None, columns, -1:], every, cutoff).ravel()
        error = np.zeros(len(scale))
        error[columns], error[-1] = slopes, -1
        squares = error @ test @ error
        score = r2(squares, split.test.scatter[-1, -1]) if scoring == "r2" else -squares / split.test.weight
        return np.bincount(np.searchsorted(features, split.source[columns]), slopes**2), float(score)

    return refit


def _from_rows(model: Model, sample: Sample, scoring: Any, name: str, fold: Fold | None) -> Refit:
    train, test = fold or (np.arange(len(sample.y)), np.arange(0))
    encoder = Encoder.fit(sample.rows, train, model.standardise)
    x, y, weights = encoder.transform(sample.rows.x, train), sample.y[train], sample.weights(train)
    test_x, test_y, test_weights = (
        encoder.transform(sample.rows.x, test),
        sample.y[test],
        sample.weights(test),
    )
    metric = of_margins(name, sample.classes, True) if model.classification else None
    start = np.zeros((sample.classes if sample.classes > 2 else 1, x.shape[1] + 1))

    def logistic(features: Ints) -> tuple[Floats, float]:
        assert metric is not None
        columns = encoder.columns_of(features)
        kept = np.append(columns, -1)
        start[:, kept] = found = l2_logistic(
            x[:, columns], y, weights, 1.0, np.ascontiguousarray(start[:, kept])
        )
        sizes = np.bincount(
            np.searchsorted(features, encoder.source[columns]), np.square(found[:, :-1]).sum(axis=0)
        )
        if fold is None:
            return sizes, np.nan
        return sizes, float(metric(margins(found, test_x[:, columns])[None], test_y, test_weights)[0])

    if (
        metric
        and model.standardise
        and model.given in ("logistic", "linear")
        and len(np.unique(y)) == sample.classes
    ):
        return logistic
    scorer = choose_scorer(scoring, model.classification, sample.classes)

    def general(features: Ints) -> tuple[Floats, float]:
        columns = encoder.columns_of(features)
        fitted = model.fit(x[:, columns], y, weights)
        sizes = own_importances(fitted, np.searchsorted(features, encoder.source[columns]))
        return sizes, np.nan if fold is None else scorer(fitted, test_x[:, columns], test_y, test_weights)

    return general
