"""Picking the quickest objective that gives the answer asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fsql.learn import metrics
from fsql.learn.estimators import choose_model, classifies, scoring_name
from fsql.learn.folds import fold_columns
from fsql.learn.grams import MAX_ROWS, TooWideError, Usage, can_scan, fold_grams
from fsql.learn.linear_form import LinearForm, linear_form
from fsql.learn.trials import Folded, on_training_rows
from fsql.methods.base import Task
from fsql.methods.search import criteria, from_grams
from fsql.methods.search.from_margins import MarginObjective
from fsql.methods.search.from_rows import Confirmed, EstimatorObjective
from fsql.methods.search.objective import NO_REPEATS, FunctionObjective, Objective, users_objective
from fsql.rows import load_rows
from fsql_udfs.errors import FsqlError, choose

CRITERIA = (*criteria.DISTANCES, "cfs")
_FEWEST_ROWS = 10_000
_CELLS_HELD = 25_000_000
_CONFIRMED_ROWS = 10_000
_MOST_NEWTON_CLASSES = 20  # past this, Newton steps are slower than the estimator's own


def criterion_objective(task: Task, criterion: Any, monotone: bool, problem: str) -> Objective:
    """The objective for a `criterion` option."""
    if callable(criterion):
        return users_objective(task, criterion, monotone)
    if not isinstance(criterion, str):
        raise FsqlError(f"criterion must be a function of feature names or one of: {', '.join(CRITERIA)}.")
    name = choose("criterion", criterion, CRITERIA)
    if name != "cfs":
        return criteria.Distance(task, name, classifies(task, problem))
    from fsql.methods.multivariate.cfs import merit_function

    merit = merit_function(task)
    objective = FunctionObjective(name, merit, Usage(merit.rows, merit.skipped))
    objective.batch = 256
    useless = np.setdiff1d(np.arange(len(task.features)), merit.data.candidates).tolist()
    objective.unusable = dict.fromkeys(useless, NO_REPEATS)
    return objective


@dataclass(frozen=True)
class CrossValidation:
    """The options that describe a cross-validated estimator."""

    estimator: Any
    scoring: Any
    problem: str
    cv: Any
    groups: str | None
    time: str | None
    max_rows: int | None
    fast: bool
    jobs: int
    timed: bool  # whether the search has a deadline to look at between batches

    def objective(self, task: Task) -> Objective:
        """From Gram matrices if the model and the score allow, else from rows."""
        model = choose_model(task, self.estimator, self.problem)
        form = linear_form(model) if self.fast else None
        quick = None
        if form and not model.classification and isinstance(self.scoring, str | None):
            quick = self._from_grams(task, form, scoring_name(self.scoring, False))
            if quick and not (form.iterative and self._few(quick.usage)):
                return quick
        folds = (self.cv, self.groups, self.time)
        rows = load_rows(task, self._most_rows(task), fold_columns(*folds))
        data = Folded.of(task, rows, model, self.scoring, *folds)
        scoring, classes = data.trial.scoring, data.trial.classes
        if form and not quick and isinstance(scoring, str):
            metric = metrics.of_margins(scoring, classes, form.logistic)
            if metric and not (form.logistic and (classes or 0) > _MOST_NEWTON_CLASSES):
                quick = MarginObjective(data, form, metric)
        if form is None or quick is None:
            return EstimatorObjective(data, self.jobs, self.timed)
        if form.iterative and self._few(quick.usage):
            return Confirmed(quick, EstimatorObjective(data, 1, self.timed), counts_rows=not quick.rounds)
        return quick

    def _from_grams(self, task: Task, form: LinearForm, scoring: str) -> Objective | None:
        if scoring not in from_grams.SCORINGS:
            return None
        most = self._most_rows(task)
        if self.max_rows is None and not can_scan(task, self.cv, self.groups, self.time):
            most = max(most, 2 * _CELLS_HELD // len(task.features))
        try:
            cv = None if on_training_rows(self.cv, self.groups, self.time) else self.cv
            grams = fold_grams(task, cv, self.groups, self.time, most)
        except TooWideError:
            return None
        return from_grams.GramObjective(task, grams, form, scoring)

    def _most_rows(self, task: Task) -> int:
        default = min(MAX_ROWS, max(_FEWEST_ROWS, _CELLS_HELD // len(task.features)))
        return default if self.max_rows is None else self.max_rows

    def _few(self, usage: Usage) -> bool:
        """Whether the rows are few enough to check with the estimator itself, and fit in `max_rows`."""
        return usage.rows <= min(_CONFIRMED_ROWS, self.max_rows or _CONFIRMED_ROWS)
