"""The rules that turn a ranking into a selection."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fsql.common.checks import finite, positive, whole
from fsql_udfs.common.arrays import Array, Bools, Floats
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.scores import Direction

_STRENGTH: dict[Direction, Callable[[Any], Any]] = {
    "high": lambda score: score,
    "low": lambda score: -score,
    "from_zero": abs,
    "from_half": lambda score: abs(score - 0.5),
}
FALSE_DISCOVERY_RATE = 0.05  # of `select` without a rule
NOISE = "no better than chance"
_SLACK = 1e-12  # so that 0.3 of 10 columns is 3, and shares that sum to 1 reach 1


@dataclass(frozen=True)
class Keep:
    """A column is kept if it passes every rule that is set. Constant and unscored columns never are."""

    k: float | None = None  # a count; or, if below 1, a share like `fraction`
    fraction: float | None = None
    threshold: float | None = None
    fdr: float | None = None
    cumulative: float | None = None
    gap: float | bool | None = None

    def __post_init__(self) -> None:
        for name, value in self.rules.items():
            if name == "k" and not _is_share(value):
                whole(name, value)
            elif name == "threshold":
                finite(name, value)
            elif not (name == "gap" and value is True):
                positive(name, value, 1)

    @cached_property
    def rules(self) -> dict[str, Any]:
        """The rules that are set."""
        return {name: getattr(self, name) for name in RULES if getattr(self, name) is not None}

    def count(self, features: int) -> int | None:
        """The most columns that can be kept, if the rules say so in advance."""
        limits = [] if self.k is None or _is_share(self.k) else [int(self.k)]
        shares = [self.fraction, self.k if _is_share(self.k) else None]
        limits += [max(1, math.ceil(share * features - _SLACK)) for share in shares if share is not None]
        return min(*limits, features) if limits else None

    def apply(self, ranked: Array, direction: Direction) -> Bools:
        """Which of a score grid's ranked records are kept."""
        usable = ~np.isnan(ranked["score"]) & ~ranked["constant"]
        importance, kept = np.where(usable, ranked["importance"], 0.0), usable.copy()
        if self.threshold is not None:
            kept &= _STRENGTH[direction](ranked["score"]) >= _STRENGTH[direction](self.threshold)
        if self.fdr is not None:
            kept &= discoveries(ranked["p_value"], usable, self.fdr)
        if self.cumulative is not None:
            before = np.cumsum(importance, axis=1) - importance
            kept &= before < (self.cumulative - _SLACK) * importance.sum(axis=1, keepdims=True)
        if self.gap is not None:
            kept &= _before_gap(importance, usable, self.gap)
        kept &= np.cumsum(kept, axis=1) <= (self.count(ranked.shape[1]) or ranked.shape[1])
        return np.asarray(kept)


RULES = tuple(field.name for field in fields(Keep))


def _is_share(k: Any) -> bool:
    return isinstance(k, float) and 0 < k < 1


def count_of(k: Any, features: int) -> int | None:
    """How many features a method's own option `k` asks for, as a count or as a fraction."""
    return (Keep(fraction=k) if isinstance(k, float) else Keep(k=k)).count(features)


def beats_chance(records: Array) -> Bools:
    """Which of a score grid's records are related to the label, by their tests against chance."""
    tested = ~np.isnan(records["chance"]) & ~records["constant"]
    return discoveries(records["chance"], tested, FALSE_DISCOVERY_RATE)


def discoveries(p_values: Floats, usable: Bools, rate: float) -> Bools:
    """Benjamini and Hochberg's step-up rule."""
    if usable.any() and np.isnan(p_values[usable]).all():
        raise FsqlError("fdr= needs p-values, which this run has not. Use a test (chi2, anova, corr) or k=.")
    p = np.where(usable, np.nan_to_num(p_values, nan=1.0), np.inf)
    ascending, tests = np.sort(p, axis=1), np.maximum(usable.sum(axis=1, keepdims=True), 1)
    passing = ascending <= rate * np.arange(1, p.shape[1] + 1) / tests
    return np.asarray(p <= ascending.max(axis=1, where=passing, initial=-1.0, keepdims=True))


def _before_gap(importance: Floats, usable: Bools, gap: float | bool) -> Bools:
    """The columns before the first fall to under `gap` times the last; for True, the largest fall."""
    latest = np.maximum.accumulate(np.where(usable, np.arange(usable.shape[1]), -1), axis=1)[:, :-1]
    last = np.where(usable[:, 1:] & (latest >= 0), np.take_along_axis(importance, latest, 1), 0.0)
    cuts = np.zeros_like(usable)
    if gap is True:
        falls = last - importance[:, 1:]
        cuts[:, 1:] = (falls > 0) & (falls == falls.max(axis=1, initial=0.0, keepdims=True))
    else:
        cuts[:, 1:] = importance[:, 1:] < gap * last
    return ~np.logical_or.accumulate(cuts, axis=1)
