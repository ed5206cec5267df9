"""mRMR, JMI and CMIM: start with the most relevant column, then add the best by a criterion.

Each criterion is a running sum or minimum, so a step counts only the pairs of the column just chosen.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fsql.methods.base import FeatureScore, Outcome, Task
from fsql.methods.multivariate.information import Information
from fsql.methods.multivariate.mixed import Correlations
from fsql.methods.multivariate.order import descending, first_best
from fsql.options import flag, whole
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.errors import FsqlError, choose

# Takes in the column just chosen and how many are chosen, and gives the criterion of the remaining columns.
Criterion = Callable[[int, int, Ints], Floats]

_STEPS = 200
_QUOTIENT_GUARD = 0.0001  # bits, as in Peng's program
_LEAST_CORRELATION = 0.001


def mrmr(
    task: Task,
    *,
    form: str = "difference",
    screen: bool = False,
    steps: int | None = None,
    bins: int | None = None,
    binning: str = "balanced",
) -> Outcome:
    """Minimum redundancy, maximum relevance (Ding and Peng).

    `form` sets the criterion. "difference" and "quotient" compare a column's information about the label
    with its mean information about the chosen columns, in bits. "correlation" divides its F statistic by its
    mean absolute correlation with them, and bins nothing. `screen` sets aside the columns that are no better
    than chance, which the criterion would otherwise favour for being unrelated to everything.
    """
    form = choose("form", form, ("difference", "quotient", "correlation"))
    steps, screen = _steps(task, steps), flag("screen", screen)
    if form == "correlation" and (bins, binning) != (None, "balanced"):
        raise FsqlError("The correlation form takes neither bins nor binning. Leave them out.")
    data = Correlations(task, screen) if form == "correlation" else Information(task, bins, binning, screen)
    matrix, total = data.redundancy(), np.zeros(len(task.features))

    def criterion(chosen: int, count: int, rest: Ints) -> Floats:
        redundancy = matrix.row(chosen, rest)
        total[rest] += np.maximum(redundancy, _LEAST_CORRELATION) if form == "correlation" else redundancy
        if form == "difference":
            return data.relevance[rest] - total[rest] / count
        return data.relevance[rest] / (total[rest] / count + (form == "quotient") * _QUOTIENT_GUARD)

    return _add_greedily(task, data, criterion, steps)


def jmi(
    task: Task, *, steps: int | None = None, bins: int | None = None, binning: str = "balanced"
) -> Outcome:
    """Joint mutual information (Yang and Moody): bits about the label, summed over pairs with the chosen."""
    steps = _steps(task, steps)
    data = Information(task, bins, binning)
    together, total = data.together(), np.zeros(len(task.features))

    def criterion(chosen: int, count: int, rest: Ints) -> Floats:
        total[rest] += together.row(chosen, rest)
        return total[rest]

    return _add_greedily(task, data, criterion, steps)


def cmim(
    task: Task, *, steps: int | None = None, bins: int | None = None, binning: str = "balanced"
) -> Outcome:
    """Fleuret's criterion: the least bits that a column tells, alone or given any one column chosen."""
    steps = _steps(task, steps)
    data = Information(task, bins, binning)
    together, least = data.together(), data.relevance.copy()

    def criterion(chosen: int, count: int, rest: Ints) -> Floats:
        least[rest] = np.clip(together.row(chosen, rest) - data.relevance[chosen], 0, least[rest])
        return least[rest]

    return _add_greedily(task, data, criterion, steps)


def _steps(task: Task, steps: Any) -> int:
    return (task.k or _STEPS) if steps is None else whole("steps", steps)


def _add_greedily(task: Task, data: Information | Correlations, criterion: Criterion, steps: int) -> Outcome:
    """A column's score is its criterion when it was chosen, or else at the last step."""
    score, rest = data.relevance.copy(), data.candidates
    chosen: list[int] = []
    steps = min(steps, len(rest))
    with task.progress.bar("columns chosen", steps) as advance:
        while len(chosen) < steps:
            if chosen:
                promising = rest[np.argsort(-score[rest], kind="stable")]
                score[promising] = criterion(chosen[-1], len(chosen), promising)
            chosen.append(first_best(score, rest))
            rest = rest[rest != chosen[-1]]
            advance(1)
    order = [*chosen, *descending(score, rest).tolist()]
    scores = [
        FeatureScore(
            task.features[column],
            float(score[column]),
            merit=len(order) - place,
            extra={"relevance": float(data.relevance[column]), "step": place + 1 if place < steps else None},
        )
        for place, column in enumerate(order)
    ]
    return data.outcome(scores)
