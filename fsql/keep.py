"""The rules that turn a ranking into a selection."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fsql.methods.base import FeatureScore
from fsql_udfs.arrays import Bools, Floats
from fsql_udfs.errors import FsqlError
from fsql_udfs.scores import Direction

_STRENGTH: dict[Direction, Callable[[float], float]] = {
    "high": lambda score: score,
    "low": lambda score: -score,
    "from_zero": abs,
    "from_half": lambda score: abs(score - 0.5),
}
_SLACK = 1e-12  # so that 0.3 of 10 columns is 3, and shares that sum to 1 reach 1


@dataclass(frozen=True)
class Keep:
    """A column is kept if it passes every rule that is set. Constant and unscored columns never are."""

    k: int | None = None
    fraction: float | None = None
    threshold: float | None = None
    fdr: float | None = None
    cumulative: float | None = None
    gap: float | bool | None = None

    def __post_init__(self) -> None:
        if self.k is not None and (
            isinstance(self.k, bool) or not isinstance(self.k, Integral) or self.k < 1
        ):
            raise FsqlError(
                f"k must be a whole number of at least 1, not {self.k!r}. For a share, use fraction=."
            )
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and math.isfinite(self.threshold)
        ):
            raise FsqlError(f"threshold must be a number, not {self.threshold!r}.")
        for name in ("fraction", "fdr", "cumulative", "gap"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) <= 1):
                raise FsqlError(f"{name} must be above 0 and at most 1, not {value!r}.")

    @cached_property
    def rules(self) -> dict[str, Any]:
        """The rules that are set."""
        return {name: getattr(self, name) for name in RULES if getattr(self, name) is not None}

    def count(self, features: int) -> int | None:
        """The most columns that can be kept, if the rules say so in advance."""
        if self.k is None and self.fraction is None:
            return None
        share = None if self.fraction is None else max(1, math.ceil(self.fraction * features - _SLACK))
        limits = [int(limit) for limit in (self.k, share) if limit is not None]
        return min(*limits, features)

    def apply(self, ranked: Sequence[FeatureScore], direction: Direction) -> list[str]:
        """The kept columns of a ranking, best first."""
        usable = [row for row in ranked if row.score is not None and not row.constant]
        if self.rules.keys() <= {"k", "fraction"}:
            return [row.feature for row in usable[: self.count(len(ranked))]]
        importance = np.array([row.importance or 0.0 for row in usable])
        kept = np.ones(len(usable), dtype=bool)
        if self.threshold is not None:
            strength = _STRENGTH[direction]
            kept &= np.array([strength(row.score or 0.0) >= strength(self.threshold) for row in usable], bool)
        if self.fdr is not None:
            kept &= _discoveries(usable, self.fdr)
        if self.cumulative is not None:
            before = np.cumsum(importance) - importance
            kept &= before < (self.cumulative - _SLACK) * importance.sum()
        if self.gap is not None:
            kept[_before_gap(importance, self.gap) :] = False
        return [row.feature for row, keep in zip(usable, kept, strict=True) if keep][
            : self.count(len(ranked))
        ]


RULES = tuple(field.name for field in fields(Keep))


def _discoveries(rows: Sequence[FeatureScore], rate: float) -> Bools:
    """Benjamini and Hochberg's step-up rule."""
    if rows and all(row.p_value is None for row in rows):
        raise FsqlError("fdr= needs p-values, which this run has not. Use a test (chi2, anova, corr) or k=.")
    p = np.array([1.0 if row.p_value is None else row.p_value for row in rows])
    ascending = np.sort(p)
    passing = ascending[ascending <= rate * np.arange(1, len(p) + 1) / max(len(p), 1)]
    return p <= (passing[-1] if len(passing) else -1.0)


def _before_gap(importance: Floats, gap: float | bool) -> int:
    """The columns before the first fall to under `gap` times the last; for True, the largest fall."""
    if len(importance) < 2:
        return len(importance)
    if gap is True:
        falls = -np.diff(importance)
        return int(np.argmax(falls)) + 1 if falls.max() > 0 else len(importance)
    cuts = np.flatnonzero(importance[1:] < gap * importance[:-1])
    return int(cuts[0]) + 1 if len(cuts) else len(importance)
