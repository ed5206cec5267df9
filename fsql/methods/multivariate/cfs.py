"""Correlation-based feature selection."""

import heapq
from collections.abc import Sequence

import numpy as np

from fsql.common.checks import flag, whole
from fsql.core.outcome import Outcome
from fsql.core.task import Task
from fsql.methods.multivariate.fcbf import chosen_first
from fsql.methods.multivariate.information import Information
from fsql.methods.multivariate.order import ROUNDING, descending
from fsql_udfs.common.arrays import Floats, Ints

_LEAST_GAIN = 1e-5
_DIGITS = 12  # merits that agree to here are tied


class Merit:
    """Hall's merit: the sum of SU(column, label) over the root of the sum of SU(column, column).

    Subsets hold positions in `task.features`. A column's pairs are counted when it is first needed.
    """

    def __init__(self, data: Information) -> None:
        self.data = data
        self.rows, self.skipped = data.rows, data.skipped
        self._promising = descending(data.label_uncertainty, data.related)
        self._uncertainty = data.uncertainty()
        self._uncertainties: dict[int, Floats] = {}

    def __call__(self, subset: Sequence[int]) -> float:
        """The merit of a subset."""
        if not len(subset):
            return 0.0
        *base, last = sorted(subset, key=lambda column: column not in self._uncertainties)
        return float(self.with_each(base, np.array([last]))[0])

    def with_each(self, subset: Sequence[int], additions: Ints) -> Floats:
        """The merit of a subset with each of some other columns added in turn."""
        members, relevance = list(subset), self.data.label_uncertainty
        uncertainties = sum((self.uncertainties(column) for column in members), np.zeros(len(relevance)))
        spread = len(members) + 1 + uncertainties[members].sum() + 2 * uncertainties[additions]
        merits: Floats = (relevance[members].sum() + relevance[additions]) / np.sqrt(spread)
        return merits

    def uncertainties(self, column: int) -> Floats:
        """A column's symmetric uncertainty with each other one; 0 with itself and with excluded ones."""
        if column not in self._uncertainties:
            row = np.zeros(len(self.data.relevance))
            if column in self._promising:
                row[self._promising] = self._uncertainty.row(column, self._promising)
                row[column] = 0
            self._uncertainties[column] = row
        return self._uncertainties[column]


def merit_function(task: Task) -> Merit:
    """The merit of subsets of a task's features, for any search."""
    return Merit(Information(task, None, "balanced"))


def cfs(
    task: Task,
    *,
    patience: int = 5,
    locally_predictive: bool = False,
    screen: bool | None = None,
    bins: int | None = None,
    binning: str = "balanced",
) -> Outcome:
    """Best-first search for the subset of greatest `Merit`. Columns are scored as in `fcbf`.

    Args:
        patience: the search ends after this many expansions in a row without a better subset.
        locally_predictive: then add each column that is at least as close to the label as to any kept.
        screen, bins, binning: as in `fcbf`.
    """
    patience, locally_predictive = whole("patience", patience), flag("locally_predictive", locally_predictive)
    merit = Merit(Information(task, bins, binning, screen))
    found = _best_first(task, merit, patience)
    relevance, kept = merit.data.label_uncertainty, list(found)
    if locally_predictive:
        for column in descending(relevance, merit.data.related).tolist():
            nearest = max((merit.uncertainties(member)[column] for member in kept), default=0.0)
            predicts = relevance[column] > ROUNDING and nearest <= relevance[column] + ROUNDING
            if predicts and column not in found:
                kept.append(column)
    outcome = chosen_first(task, merit.data, kept, {})
    outcome.details["merit"] = merit(found)
    if found:
        names = tuple(task.features[column] for column in found)
        outcome.subsets[len(found)] = {"features": names, "score": merit(found), "cv_scores": []}
    return outcome


def _best_first(task: Task, merit: Merit, patience: int) -> tuple[int, ...]:
    """The best subset found, in the order in which its columns were added."""
    frontier: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    expanded: set[frozenset[int]] = set()
    best: tuple[int, ...] = ()
    record, stale = 0.0, 0
    with task.progress.bar("subsets expanded") as advance:
        while frontier and stale < patience:
            _, subset = heapq.heappop(frontier)
            if frozenset(subset) in expanded:
                continue
            expanded.add(frozenset(subset))
            additions = np.setdiff1d(merit.data.related, subset, assume_unique=True)
            merits = merit.with_each(subset, additions).round(_DIGITS)
            ranked = np.argsort(-merits, kind="stable")
            stale += 1
            if len(ranked) and merits[ranked[0]] > record + _LEAST_GAIN:
                best, record, stale = (*subset, int(additions[ranked[0]])), merits[ranked[0]], 0
            # The search ends after a few failures, so it never reaches the subsets far down this list.
            for place in ranked[: 100 * patience].tolist():
                heapq.heappush(frontier, (-merits[place], (*subset, int(additions[place]))))
            advance(1)
    return best
