"""A search in progress: what it may still spend, what it has tried, and the best subset of each size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from time import monotonic

import numpy as np

from fsql.methods.search.objective import Objective, mean_scores
from fsql.methods.search.sizes import Record, SizeRule
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError

_MOST_REMEMBERED = 2_000_000


def joined(common: Ints, subsets: Ints) -> Ints:
    """Each subset together with the columns `common`, ascending."""
    together = np.empty((len(subsets), len(common) + subsets.shape[1]), np.int64)
    together[:, : len(common)], together[:, len(common) :] = common, subsets
    together.sort(axis=1)
    return together


class OutOfBudgetError(Exception):
    """Ends a strategy wherever it is. Its argument is the option that ran out."""


@dataclass
class Budget:
    """Limits on a search. The first batch is scored even after the deadline."""

    evaluations: float = inf
    deadline: float = inf  # by `time.monotonic`

    @property
    def limited(self) -> bool:
        """Whether either limit is set."""
        return min(self.evaluations, self.deadline) < inf


class Search:
    """The interface that a strategy uses to score subsets. It keeps the best of each size as a `Record`.

    Its columns are 0..count-1: the usable features that are not fixed. Fixed ones are added to every subset
    before it is scored, and are not counted in the sizes here. A batch of subsets is an array with one
    ascending row for each. Among equal scores, the subset that comes first in column order wins.
    """

    def __init__(
        self,
        objective: Objective,
        size_rule: SizeRule,
        budget: Budget,
        features: int,
        fixed: Sequence[int],
        seed: int,
        advance: Callable[[float], object],
    ) -> None:
        if size_rule.high < len(fixed):
            raise FsqlError(f"k counts the fixed columns too, so it must be at least {len(fixed)}.")
        self.objective, self.budget, self._advance = objective, budget, advance
        self._fixed = np.array(fixed, np.int64)
        self._free = np.setdiff1d(np.arange(features), np.array([*fixed, *objective.unusable], np.int64))
        self.count = len(self._free)
        self.smallest = 0 if len(fixed) else 1  # the least size that can be scored
        low, high = (
            min(self.count, max(self.smallest, size - len(fixed))) for size in (size_rule.low, size_rule.high)
        )
        self.size_rule = replace(size_rule, low=low, high=high)
        self.step = 0  # a strategy sets 1 if it grows its subsets, and -1 if it shrinks them
        self.random = np.random.default_rng(seed)
        self.records: dict[int, Record] = {}
        self.best_with = np.full(features, -inf)  # for each feature, the best score of a subset that held it
        self.evaluations = 0
        self._codes = np.random.default_rng(0).integers(2**63, size=self.count, dtype=np.uint64)
        self._known: dict[int, float] = {}  # by the sum of a subset's codes

    def scores(self, subsets: Ints) -> Floats:
        """The scores of some subsets of one size. None is computed twice."""
        keys = self._codes[subsets].sum(axis=1).tolist()
        fresh = {key: at for at, key in enumerate(keys) if key not in self._known}
        found = dict(zip(fresh, self.sweep(subsets[list(fresh.values())]).tolist(), strict=True))
        if len(self._known) < _MOST_REMEMBERED:
            self._known |= found
        return np.array([found[key] if key in found else self._known[key] for key in keys])

    def sweep(self, subsets: Ints) -> Floats:
        """`scores` without the cache, for subsets that will not come up again."""
        scores = np.empty(len(subsets))
        done = 0
        while done < len(subsets):
            if self.evaluations >= self.budget.evaluations:
                raise OutOfBudgetError("max_evaluations")
            if self.records and monotonic() > self.budget.deadline:
                raise OutOfBudgetError("max_seconds")
            size = int(min(self.objective.batch, self.budget.evaluations - self.evaluations))
            some = subsets[done : done + size]
            scores[done : done + len(some)] = self._evaluate(some)
            done += len(some)
        return scores

    def best_of(self, subsets: Ints) -> tuple[Ints, float]:
        """The best of some subsets of one size, and its score."""
        scores = self.scores(subsets)
        at = self._winner(subsets, scores)
        return subsets[at], float(scores[at])

    def best(self, size: int) -> Ints:
        """The best subset seen at a size."""
        return np.array(self.records[size].subset if size else (), np.int64)

    def record(self, size: int) -> float:
        """The best score seen at a size."""
        return self.records[size].score if size in self.records else -inf

    def beats(self, score: float, other: float) -> bool:
        """Whether `score` is greater by more than rounding."""
        return score > other + self.objective.rounding(other) * self.objective.rounds

    def enough(self, size: int) -> bool:
        """Whether `tol`, the target or lack of progress ends a search that has come to `size`."""
        return self.size_rule.enough(self.records, size, self.step, self.objective.rounding)

    def grown(self, subset: Ints, among: Ints | None = None) -> Ints:
        """A subset with each other column added in turn, or each other one of `among`."""
        outside = np.ones(self.count, bool)
        outside[subset] = False
        return joined(subset, (np.flatnonzero(outside) if among is None else among[outside[among]])[:, None])

    def shrunk(self, subset: Ints, among: Ints | None = None) -> Ints:
        """A subset with each member dropped in turn, or each of `among`."""
        dropped = subset if among is None else among
        kept = subset != dropped[:, None]
        return np.extract(kept, np.tile(subset, len(kept))).reshape(len(dropped), len(subset) - 1)

    def features(self, subsets: Ints) -> Ints:
        """The positions in the task of some subsets' columns, with the fixed ones."""
        return joined(self._fixed, self._free[subsets])

    def _evaluate(self, subsets: Ints) -> Floats:
        features = self.features(subsets)
        folds = self.objective(features)
        scores = mean_scores(folds)
        self.evaluations += len(subsets)
        self._advance(len(subsets))
        np.maximum.at(self.best_with, features.ravel(), np.repeat(scores, features.shape[1]))
        at = self._winner(subsets, scores)
        new = Record(tuple(subsets[at].tolist()), float(scores[at]), folds[at].copy())
        old = self.records.setdefault(subsets.shape[1], new)
        wins_tie = new.subset < old.subset and not self.beats(old.score, new.score)
        if wins_tie or self.beats(new.score, old.score):
            self.records[subsets.shape[1]] = new
        return scores

    def _winner(self, subsets: Ints, scores: Floats) -> int:
        top = float(scores.max())
        tied = np.flatnonzero(scores >= top - self.objective.rounding(top) * self.objective.rounds)
        return int(tied[0] if len(tied) == 1 else tied[np.lexsort(subsets[tied].T[::-1])[0]])
