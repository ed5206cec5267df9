"""Choosing columns on one set of rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fsql.core.outcome import FeatureScore
from fsql.core.score_grid import as_records
from fsql.core.task import Task
from fsql.execution.significance import related_columns
from fsql.learn.estimators import Model
from fsql.learn.metrics import Metric
from fsql.learn.training import TrainingRows
from fsql.methods.auto.booster import Booster
from fsql.methods.auto.other_models import Estimator, linear_orders
from fsql.methods.auto.search import POOL, Search, good_enough, most_promising_first
from fsql_udfs.common.arrays import Array

_SIGNAL_Z = 1.5  # standard errors by which a list must beat a model without columns
_SIZE_STEP = 1.25  # between the sizes that an estimator tries


@dataclass(frozen=True)
class Constraints:
    """What is asked for. Columns are positions among the features of the rows."""

    usable: list[int]
    fixed: list[int]
    suspects: list[int]
    k: int | None
    tol: float
    scorer: Model | Metric  # the user's estimator, or the score of gradient boosting
    late: Callable[[], bool]  # whether `max_seconds` has passed


class Choice:
    """The columns that meet some constraints on some rows, and what was tried on the way."""

    def __init__(self, task: Task, rows: TrainingRows, bins: Array, asked: Constraints) -> None:
        self.rows, self._task = rows, task
        self.booster = Booster(rows, bins)
        self._order, self.pairs = most_promising_first(self.booster)
        # In a small table, a column can stand out by luck.
        self.asked = replace(asked, suspects=[column for column in asked.suspects if column in self.related])
        self.fold_scores: Callable[[Sequence[int]], list[float]] = (
            Estimator(asked.scorer, rows).fold_scores
            if isinstance(asked.scorer, Model)
            else partial(self.booster.fold_scores, asked.scorer)
        )
        self.tried: list[Sequence[int]] = []
        self.columns = self._choose()

    @cached_property
    def related(self) -> set[int]:
        """The columns that beat chance."""
        names = [self.rows.features[column] for column in self._order]
        ranked = as_records([FeatureScore(name) for name in names])
        found = related_columns(self.rows.as_task(self._task), ranked, names, len(self.rows.y), False)
        return {*self.rows.positions(found), *(column for pair in self.pairs for column in pair)}

    def score(self, columns: Sequence[int]) -> float:
        """The mean score over the folds on which it is defined."""
        scores = [score for score in self.fold_scores(columns) if np.isfinite(score)]
        return float(np.mean(scores)) if scores else np.nan

    def shares(self) -> dict[int, float]:
        """Each chosen column's share of the trees' gain, largest first.

        Suspects would hide what the others are worth. So they come first, and the others are fitted alone.
        """
        suspects, shares = set(self.asked.suspects), dict[int, float]()
        for columns in (self.columns, set(self.columns) - suspects):
            fit = self.booster.fit(columns)
            wanted = [
                column for column in fit.best_first() if column in suspects or not suspects & set(columns)
            ]
            shares |= {column: fit.gains[column] / (sum(fit.gains.values()) or 1) for column in wanted}
        return shares

    def _choose(self) -> list[int]:
        """A suspect stays, but must not crowd out the columns that would matter if it proved a leak."""
        asked = self.asked
        allowed = set(asked.usable) if asked.k else set(asked.usable) & self.related
        if not asked.suspects:
            return self._find(asked.fixed, allowed, asked.k)
        most = asked.k or len(asked.usable)
        start = list(dict.fromkeys([*asked.fixed, *asked.suspects]))[: max(most, len(asked.fixed))]
        needed = self._find(start, allowed, None, most)
        if len(needed) >= most:
            return self._find(start, allowed, most)
        others = self._find(asked.fixed, allowed - set(asked.suspects), asked.k)
        return list(dict.fromkeys([*needed, *self.booster.fit(others).best_first()]))[:most]

    def _find(
        self, start: list[int], allowed: Collection[int], k: int | None, most: int | None = None
    ) -> list[int]:
        """The best `k` columns; or without `k` the fewest that will do, up to `most`."""
        booster, asked, most = self.booster, self.asked, k or most or len(self.asked.usable)
        pool = [column for column in self._order if column in allowed and column not in start]
        if not (pool := pool[: max(POOL, 2 * (k or 0))]):
            return start
        search = Search(booster, start, pool, self.pairs, asked.late)
        fit = search.best(k) if k else search.shortest(self._boosting_score, asked.tol, most)
        # Unlike the chi-square, the z allows for rows that come in groups.
        beats_chance = (
            booster.chi_square(fit) > booster.by_chance and booster.z(fit, booster.fit(())) > _SIGNAL_Z
        )
        if not (k or beats_chance):
            return start
        if isinstance(asked.scorer, Model):
            return self._for_estimator(fit.best_first(), start, pool, k, min(most, len(start) + len(pool)))
        self.tried = [one.columns for one in sorted(search.tried, key=lambda one: one.loss)]
        return list(fit.columns)

    def _boosting_score(self, columns: Sequence[int]) -> float:
        if isinstance(self.asked.scorer, Model):
            return self.booster.negative_loss(columns)
        return self.score(columns)

    def _for_estimator(
        self, boosted: list[int], start: list[int], pool: list[int], k: int | None, longest: int
    ) -> list[int]:
        """As `_find`, among the first columns of the list for boosting and of the lists for linear models."""
        if longest <= len(start):
            return start
        orders = [boosted, *linear_orders(self._task, self.rows, pool, longest - len(start))]
        orders = [list(dict.fromkeys([*start, *order, *pool])) for order in orders]
        size, tried = longest if k else max(len(start), 1), list[list[int]]()
        while size <= longest and not (tried and self.asked.late()):
            tried += [order[:size] for order in orders]
            size = max(size + 1, min(int(size * _SIZE_STEP), longest))
        tried.sort(key=lambda columns: -np.nan_to_num(self.score(columns), nan=-np.inf))
        self.tried = list(tried)
        enough = good_enough(self.score(()), map(self.score, tried), self.asked.tol)
        return min((columns for columns in tried if not self.score(columns) < enough), key=len)
