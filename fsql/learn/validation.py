"""Validating a selection: choose the columns on training rows, and score a model of them on other rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy from sklearn.model_selection import ParameterGrid

from fsql.common.values import plain
from fsql.core.task import Task
from fsql.engines.base import Table
from fsql.learn.estimators import Model, choose_model
from fsql.learn.external import load_test_rows
from fsql.learn.fitting import FoldModel, cross_validation, with_score
from fsql.learn.folds import Fold, Holdout
from fsql.learn.metrics import standard_error
from fsql.learn.training import TrainingRows
from fsql_udfs.common.errors import FsqlError

_TUNING_FOLDS = 3
_TOLERANCE = 1e-4  # in log odds
_POWERS = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]
_USUAL_GRID: dict[str, list[Any]] = {  # `tune=True` varies the first of these that the estimator has
    "C": _POWERS,
    "alpha": _POWERS,
    "n_neighbors": [1, 3, 5, 9, 15],
    "min_samples_leaf": [1, 3, 10, 30],
    "var_smoothing": [1e-9, 1e-6, 1e-3],
}


def validate(
    task: Task,
    choose: Callable[[Task], list[str]],
    *,
    estimator: Any = None,
    scoring: Any = None,
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    tune: Any = None,
    test: Table | None = None,
    max_rows: int | None = None,
    selected: Sequence[str] | None = None,
    also: Sequence[str] = (),
) -> dict[str, Any]:
    """Score the columns that `choose` picks against all columns and against none, as plain JSON.

    `choose` is called for each fold, with a task that holds the training rows and the columns `also`.
    With `test` there is one fold, which trains on the task's table and tests on that one.
    `tune` is a grid of the estimator's parameters, or True for a usual one. It is searched within the
    training rows. `selected` is the choice made on the whole table, if that is already known.
    """
    if task.target is None:
        raise FsqlError("Validation needs a target: the column to predict.")
    model, holdout = choose_model(task, estimator, scoring), Holdout(cv, groups, time)
    if test is None and holdout.on_training_rows():
        raise FsqlError("Validation needs rows to hold out; give cv as a number of at least 2.")
    rows = TrainingRows.load(task, max_rows, holdout, also)
    if test is None:
        test_rows, (model, folds) = rows, cross_validation(model, rows)
    else:
        test_rows = load_test_rows(task, rows, test, max_rows)
        model = with_score(model, rows.classes, bool(np.ptp(test_rows.y)))
        folds = [(np.arange(len(rows.y)), np.arange(len(test_rows.y)))]
        selected = choose(task) if selected is None else selected
    grid = _grid(model, tune)

    def score(names: Sequence[str], fold: Fold) -> float:
        features, fitted = rows.positions(names), model
        if not features:
            features, fitted = [0], model.baseline()  # which ignores its column
        elif grid:
            fitted = model.with_parameters(_tune(model, rows.only(features).take(fold[0]), grid))
        tested = None if test is None else test_rows.only(features)
        return FoldModel(fitted, rows.only(features), fold, tested).fit(tolerance=_TOLERANCE).score()

    choices, chosen, every, nothing = [], [], [], []
    with task.progress.bar("validation", len(folds)) as advance:
        for fold in folds:
            choices.append(list(choose(rows.as_task(task, fold[0])) if test is None else selected or ()))
            chosen.append(score(choices[-1], fold))
            every.append(score(task.features, fold))
            nothing.append(score((), fold))
            advance(1)
    gains = np.subtract(chosen, every)
    gains = gains[np.isfinite(gains)]
    picks = Counter(name for choice in choices for name in choice)
    report = {
        "problem": task.problem,
        **({} if task.positive is None else {"positive": task.positive}),
        "scoring": model.score_name,
        "score": _mean(chosen),
        "cv_scores": chosen,
        "all_columns_score": _mean(every),
        "all_columns_cv_scores": every,
        "baseline_score": _mean(nothing),
        "difference": _mean(gains.tolist()),
        "difference_error": float(standard_error(gains)) if len(gains) > 1 else None,
        "selections": choices,
        "frequency": {name: count / len(choices) for name, count in picks.most_common()},
        "rows": rows.used,
        "sampled_from": rows.sampled_from,
    }
    if test is not None:
        report |= {"test": test.name, "test_rows": test_rows.used}
    if grid and selected:
        report["parameters"] = _tune(model, rows.only(rows.positions(selected)), grid)
    return dict(plain(report))


def _tune(model: Model, rows: TrainingRows, grid: list[dict[str, Any]]) -> dict[str, Any]:
    """The parameters in the grid that cross-validate best within these rows."""
    _, folds = cross_validation(model, replace(rows, holdout=rows.holdout._replace(cv=_TUNING_FOLDS)))
    models = [model.with_parameters(parameters) for parameters in grid]
    scores = [[FoldModel(one, rows, fold).fit().score() for one in models] for fold in folds]
    return grid[int(np.nansum(scores, axis=0).argmax())]


def _grid(model: Model, tune: Any) -> list[dict[str, Any]]:
    if tune is None or tune is False:
        return []
    estimator = model.build()
    if tune is True:
        own = {
            name.split("__")[-1]: name
            for name, value in estimator.get_params().items()
            if str(value) != "deprecated"
        }
        tune = next(({own[name]: values} for name, values in _USUAL_GRID.items() if name in own), None)
        if tune is None:
            raise FsqlError(
                f"{type(estimator).__name__} has no usual grid; give tune as {{parameter: [values]}}."
            )
    try:
        grid = list(ParameterGrid(tune))
        for setting in grid:
            estimator.set_params(**setting)
    except (TypeError, ValueError) as error:
        raise FsqlError(f'tune must be true, or a grid such as {{"alpha": [0.1, 1, 10]}}: {error}') from error
    return grid


def _mean(scores: Sequence[float]) -> float | None:
    known = [score for score in scores if not np.isnan(score)]
    return float(np.mean(known)) if known else None
