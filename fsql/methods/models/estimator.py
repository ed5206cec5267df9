"""Importances from any scikit-learn estimator: its own, or by permutation on held-out rows."""

from typing import Any

import numpy as np

from fsql.learn.encoding import Encoder
from fsql.learn.estimators import choose_model
from fsql.learn.folds import Fold
from fsql.learn.forest import shuffler
from fsql.learn.sample import Holdout, Sample, row_limit
from fsql.methods.base import Outcome, Task
from fsql.methods.models.forests import standard_error
from fsql.options import whole
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.errors import FsqlError
from fsql_udfs.threads import one_blas_thread, parallel_map


def model(
    task: Task, *, estimator: Any = None, problem: str = "auto", max_rows: int | None = None
) -> Outcome:
    """The estimator's `feature_importances_`, or the size of its coefficients."""
    chosen = choose_model(task, estimator, problem)
    sample = Sample.load(task, chosen.classification, row_limit(task, max_rows))
    encoder = Encoder.fit(sample.rows, standardise=chosen.standardise)
    fitted = chosen.fit(encoder.transform(sample.rows.x), sample.y, sample.weights())
    return sample.usage.outcome(sample.scores(own_importances(fitted, encoder.source)))


def permutation(
    task: Task,
    *,
    estimator: Any = None,
    scoring: Any = None,
    repeats: int = 2,
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    problem: str = "auto",
    max_rows: int | None = None,
) -> Outcome:
    """The mean fall in the estimator's score on a test fold when a feature is shuffled within that fold."""
    repeats = whole("repeats", repeats, 1, 1000)
    chosen = choose_model(task, estimator, problem)
    sample = Sample.load(task, chosen.classification, row_limit(task, max_rows), Holdout(cv, groups, time))
    folded = sample.folded(task, chosen, scoring)
    score, folds = folded.trial.score, folded.folds

    def fit(fold: Fold) -> tuple[Encoder, Any]:
        encoder = Encoder.fit(sample.rows, fold[0], chosen.standardise)
        return encoder, chosen.fit(*folded.sample(encoder.transform(sample.rows.x, fold[0]), fold[0]))

    def falls(encoder: Encoder, fitted: Any, test: Ints) -> Floats:
        x, y, weights = folded.sample(encoder.transform(sample.rows.x, test), test)
        orders = [shuffler(weights)(np.arange(len(test)), rng) for _ in range(repeats)]

        def shuffled(feature: int) -> float:
            columns, changed, total = encoder.columns_of([feature]), x.copy(order="F"), 0.0
            for order in orders:
                changed[:, columns] = x[np.ix_(order, columns)]
                total += intact - score(fitted, (changed, y, weights))
            advance(1)
            return total / repeats

        intact = score(fitted, (x, y, weights))
        return np.array(parallel_map(shuffled, range(len(task.features))))

    rng = np.random.default_rng(task.seed)
    with task.progress.bar("columns", len(folds) * len(task.features)) as advance, one_blas_thread():
        fits = zip(parallel_map(fit, folds), folds, strict=True)
        by_fold = defined(np.array([falls(*fitted, test) for fitted, (_, test) in fits]))
    return sample.usage.outcome(sample.scores(by_fold.mean(axis=0), std_error=standard_error(by_fold)))


def own_importances(fitted: Any, source: Ints) -> Floats:
    """For each feature, the sum of its columns' importances, or the Euclidean length of their coefficients.

    Searches and pipelines are looked into, provided that a pipeline keeps the columns as they are.
    """
    inner = getattr(fitted, "best_estimator_", fitted)
    if hasattr(inner, "steps") and _keeps_columns(inner, len(source)):
        return own_importances(inner[-1], source)
    if hasattr(inner, "coef_"):
        squares = np.square(np.reshape(inner.coef_, (-1, len(source)))).sum(axis=0)
        return np.sqrt(np.bincount(source, squares))
    if hasattr(inner, "feature_importances_"):
        return np.bincount(source, inner.feature_importances_).astype(np.float64)
    raise FsqlError(
        f"The estimator {type(inner).__name__} has no coef_ or feature_importances_ for these columns; "
        "use another, or method='permutation' or 'sbs', which work with any estimator."
    )


def defined(by_fold: Floats) -> Floats:
    """The rows of the folds that could be scored: AUC, say, needs both classes among the test rows."""
    scored = by_fold[np.isfinite(by_fold).any(axis=1)]
    if len(scored) == 0:
        raise FsqlError("The score is undefined on every fold; use fewer folds (cv) or another scoring.")
    return np.asarray(scored)


def _keeps_columns(pipeline: Any, width: int) -> bool:
    names = [f"x{column}" for column in range(width)]
    front = pipeline[:-1]
    return len(front) == 0 or (
        hasattr(front, "get_feature_names_out") and list(front.get_feature_names_out(names)) == names
    )
