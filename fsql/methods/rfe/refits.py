"""An estimator fitted again and again on fewer features, by the fastest route that gives its answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fsql.core.rows import RowCounts
from fsql.core.task import Task
from fsql.learn.estimators import Model
from fsql.learn.fitting import FoldModel, cross_validation
from fsql.learn.folds import Fold, Holdout
from fsql.learn.grams import FoldGrams, Split
from fsql.learn.linear_form import LinearForm, linear_form
from fsql.learn.scorers import scoring_name
from fsql.learn.training import TrainingRows, constant_notes, grams_or_rows
from fsql_udfs.common.arrays import Array, Ints

Refit = Callable[[Ints], tuple[Array, float]]  # features, ascending -> their importances, and a test score
_WORTH_THREADS = 150  # columns of a Gram matrix


@dataclass(frozen=True)
class Refits:
    """A `Refit` on all rows, which has no test score, and then one for each fold."""

    each: list[Refit]
    constant: list[str | None]  # for each feature, a note if it is constant
    counts: RowCounts
    worth_threads: bool


def refits(task: Task, model: Model, holdout: Holdout | None, max_rows: int | None) -> Refits:
    """The refits on all rows and, with `holdout`, on each fold.

    A user's estimator that stops short of its optimum is always fitted itself, since an exact solver could
    order two close features the other way.
    """
    form = linear_form(model)
    form = None if form and form.iterative else form
    name = scoring_name(model.scoring, False) if isinstance(model.scoring, str | None) else ""
    rows: FoldGrams | TrainingRows | None = None
    if form and not model.classification and name in ("r2", "neg_mean_squared_error"):
        rows = grams_or_rows(task, max_rows, holdout)
        if isinstance(rows, FoldGrams) and np.isfinite(np.diag(rows.whole.scatter)).all():
            return _all_from_moments(task, form, rows, name)
    if not isinstance(rows, TrainingRows):
        rows = TrainingRows.load(task, max_rows, holdout)
    each = [_from_rows(replace(model, scoring=None), rows, None)]
    if holdout is not None:
        model, folds = cross_validation(model, rows)
        each += [_from_rows(model, rows, fold) for fold in folds]
    threads = not (form and form.logistic) or rows.worth_threads(rows.classes)
    return Refits(each, rows.constant_notes(), rows.counts, threads)


def _all_from_moments(task: Task, form: LinearForm, grams: FoldGrams, scoring: str) -> Refits:
    splits = [Split(grams.whole, grams.whole, grams.source), *grams.splits]
    constant = constant_notes(task, np.bincount(grams.source, np.diag(grams.whole.scatter)[:-1]) != 0)
    each = [_from_moments(form, split, scoring) for split in splits]
    return Refits(each, constant, grams.counts, len(grams.source) > _WORTH_THREADS)


def _from_moments(form: LinearForm, split: Split, scoring: str) -> Refit:
    train, test = split.train.scatter, split.test.about(split.train.mean)
    units = np.diag(train) if form.standardise else np.ones(len(train))

    def refit(features: Ints) -> tuple[Array, float]:
        columns = np.flatnonzero(np.isin(split.source, features))
        scatter, every = train[np.ix_(columns, columns)][None], np.ones((1, len(columns)), bool)
        slopes = form.solve(scatter, train[None, columns, -1:], np.array([split.train.weight]), every).ravel()
        error = np.zeros(len(train))
        error[columns], error[-1] = slopes, -1
        squares, spread = error @ test @ error, split.test.scatter[-1, -1] or np.nan
        score = 1 - squares / spread if scoring == "r2" else -squares / split.test.weight
        owners = np.searchsorted(features, split.source[columns])
        return np.bincount(owners, slopes**2 * units[columns]), float(score)

    return refit


def _from_rows(model: Model, rows: TrainingRows, fold: Fold | None) -> Refit:
    fitted = FoldModel(model, rows, fold)
    return lambda features: (fitted.fit(features).importances(), np.nan if fold is None else fitted.score())
