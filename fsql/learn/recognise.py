"""Telling scikit-learn's own estimators from others, for the methods that can do without calling them."""

from typing import Any


def class_name(estimator: Any) -> str:
    """The name of one of scikit-learn's own classes. A subclass may do anything, so it has none."""
    return type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else ""


def after_scaling(estimator: Any) -> tuple[Any, bool]:
    """The last step of a pipeline that only standardises before it, and whether it does; or the estimator."""
    if class_name(estimator) == "Pipeline":
        *scalers, last = (step for _, step in estimator.steps)
        if all(class_name(step) == "StandardScaler" and step.with_std is True for step in scalers):
            return last, bool(scalers)
    return estimator, False
