"""The option `estimator`: a name, or a scikit-learn estimator. scikit-learn is imported on first use."""

import inspect
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits
lazy from sklearn.base import clone, is_classifier, is_regressor
lazy from sklearn.dummy import DummyClassifier, DummyRegressor

from fsql.core.task import Task
from fsql.engines.base import MOST_CLASSES
from fsql.learn.scorers import Data, repeat_rows, score_estimator
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.errors import FsqlError, choose

_Recipe = tuple[str, dict[str, Any]]
_LOGISTIC: _Recipe = ("linear_model:LogisticRegression", {"max_iter": 1000})
_NAMED: dict[str, tuple[_Recipe | None, _Recipe | None]] = {  # name: classifier, regressor
    "logistic": (_LOGISTIC, None),
    "linear": (_LOGISTIC, ("linear_model:LinearRegression", {})),
    "ridge": (("linear_model:RidgeClassifier", {}), ("linear_model:Ridge", {})),
    "lasso": (None, ("linear_model:Lasso", {"alpha": 0.01})),
    "tree": (("tree:DecisionTreeClassifier", {}), ("tree:DecisionTreeRegressor", {})),
    "forest": (("ensemble:RandomForestClassifier", {}), ("ensemble:RandomForestRegressor", {})),
    "boosting": (
        ("ensemble:HistGradientBoostingClassifier", {}),
        ("ensemble:HistGradientBoostingRegressor", {}),
    ),
    "knn": (("neighbors:KNeighborsClassifier", {}), ("neighbors:KNeighborsRegressor", {})),
    "svm": (("svm:LinearSVC", {}), ("svm:LinearSVR", {})),
    "naive_bayes": (("naive_bayes:GaussianNB", {}), None),
}
_LEAST_SQUARES = ("linear", "ridge")  # these regress on any numeric label, unless told otherwise


@dataclass(frozen=True)
class Model:
    """An unfitted estimator, and how to score it. It holds no data, so it is cheap to send to workers."""

    given: Any  # a name from `_NAMED`, or the user's estimator
    classification: bool
    standardise: bool  # a named estimator gets standardised columns, and a user's own gets them as they are
    seed: int = 0
    scoring: Any = None  # `fitting.with_score` makes it scikit-learn's name or a function, and sets `classes`
    classes: int = 0

    @property
    def named(self) -> bool:
        """Whether the estimator was given by name."""
        return isinstance(self.given, str)

    @property
    def score_name(self) -> str:
        """What to call the score in a result."""
        return str(getattr(self.scoring, "__name__", self.scoring))

    @property
    def is_tree(self) -> bool:
        """Whether it is a scikit-learn tree, whose fit releases the GIL and need not check the label."""
        tree = self._template
        return type(tree).__module__.startswith("sklearn.tree.") and tree.criterion != "poisson"

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        """The model with some of the estimator's parameters changed."""
        return replace(self, given=self.build().set_params(**parameters))

    def baseline(self) -> Self:
        """A model that always predicts the training rows' mean, or their class shares."""
        return replace(self, given=DummyClassifier() if self.classification else DummyRegressor())

    def build(self) -> Any:
        """A fresh estimator. Any `random_state` that was left open is set to the seed."""
        return deepcopy(self._template)

    def score(self, fitted: Any, test: Data) -> float:
        """The score of an estimator that `fit` returned."""
        with self._threads():
            return score_estimator(fitted, test, self.scoring, self.classes)

    def _threads(self) -> AbstractContextManager[Any]:
        """One thread for "boosting". OpenMP's threads spin as they wait, which stalls a busy machine."""
        return threadpool_limits(1, "openmp") if self.named and self.given == "boosting" else nullcontext()

    @cached_property
    def _template(self) -> Any:
        if isinstance(self.given, str):
            recipe = _NAMED[self.given][not self.classification]
            assert recipe is not None
            estimator = resolve_name(f"sklearn.{recipe[0]}")(**recipe[1])
        else:
            estimator = clone(self.given)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        return estimator.set_params(
            **{name: self.seed for name in unset if name.split("__")[-1] == "random_state"}
        )

    def fit(self, x: Floats, y: Array, weights: Floats | None = None, **keywords: Any) -> Any:
        """A fitted copy. An estimator that takes no weights gets repeated rows."""
        estimator = self.build()
        if weights is not None and (keyword := _weight_keyword(estimator, whole=not np.any(weights % 1))):
            keywords[keyword] = weights
        elif weights is not None:
            x, y = repeat_rows(x, y, weights)
        try:
            with self._threads():
                return estimator.fit(x, y, **keywords)
        except ValueError as error:
            raise FsqlError(
                f"The estimator {type(estimator).__name__} could not be fitted: {error}"
            ) from error


def _weight_keyword(estimator: Any, whole: bool) -> str | None:
    """The argument of `fit` that takes weights, if there is one.

    A pipeline or a grid search passes them to its model alone. So if they are whole, it gets repeated rows.
    """
    fits = (
        inspect.signature(vars(kind)["fit"]).parameters
        for kind in type(estimator).__mro__
        if "fit" in vars(kind)
    )
    for parameters in fits:
        if "sample_weight" in parameters:
            return "sample_weight"
        if all(one.kind is not one.VAR_KEYWORD for one in parameters.values()):
            return None
    if not whole and hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return (keyword := _weight_keyword(last, whole)) and f"{name}__{keyword}"
    if not whole and hasattr(estimator, "param_grid"):
        return _weight_keyword(estimator.estimator, whole)
    return None


def problem_for(estimator: Any, given: str | None, numeric_label: bool) -> str | None:
    """The problem that an `estimator` option settles, or else the one `given`."""
    if isinstance(estimator, str):
        estimator = choose("estimator", estimator, _NAMED)
        can_classify, can_regress = (recipe is not None for recipe in _NAMED[estimator])
        if given is None and estimator in _LEAST_SQUARES and numeric_label:
            return "regression"
    elif all(hasattr(estimator, name) for name in ("fit", "get_params")) and not isinstance(estimator, type):
        can_classify, can_regress = not is_regressor(estimator), not is_classifier(estimator)
    else:
        raise FsqlError(f"estimator must be a scikit-learn estimator or one of: {', '.join(_NAMED)}.")
    if can_classify == can_regress:
        return given
    only = "classification" if can_classify else "regression"
    if given not in (None, only):
        raise FsqlError(f"The estimator does only {only}; choose another, or leave problem out.")
    return only


def choose_model(task: Task, estimator: Any = None, scoring: Any = None) -> Model:
    """The model that the options describe. The default is logistic regression, or ridge for numbers."""
    if estimator is None:
        estimator = "logistic" if task.classification else "ridge"
    named = isinstance(estimator, str)
    given = choose("estimator", estimator, _NAMED) if named else _with_coded_class_weights(task, estimator)
    return Model(given, task.classification, named, task.seed, scoring)


def _with_coded_class_weights(task: Task, estimator: Any) -> Any:
    """The estimator, with any `class_weight` keyed by the classes' codes 0, 1, ..., which it is fitted on."""
    given = {
        name: weights
        for name, weights in estimator.get_params().items()
        if name.split("__")[-1] == "class_weight" and isinstance(weights, dict)
    }
    if not given:
        return estimator
    classes = sorted(set(task.table.class_counts(task.label, MOST_CLASSES) or ()) - {None})

    def code(key: Any) -> int:
        for value in (key, str(key)) if task.positive is None else (key == task.positive,):
            if value in classes:
                return classes.index(value)
        raise FsqlError(f"class_weight names {key!r}, which is not a class of {task.label!r}.")

    coded = {name: {code(key): weights[key] for key in weights} for name, weights in given.items()}
    return clone(estimator).set_params(**coded)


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


def _keeps_columns(pipeline: Any, width: int) -> bool:
    names = [f"x{column}" for column in range(width)]
    front = pipeline[:-1]
    return len(front) == 0 or (
        hasattr(front, "get_feature_names_out") and list(front.get_feature_names_out(names)) == names
    )
