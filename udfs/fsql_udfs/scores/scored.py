"""What a score gives for a batch of summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Array, Bools, Floats
from fsql_udfs.kinds import NESTED_NOTE
from fsql_udfs.scores import Aggregate, Score
from fsql_udfs.summaries import Summaries

Reason = tuple[Bools, str]  # which summaries it holds for, and the note

NOT_TWO_CLASSES = "needs a label with exactly two classes"
ONE_CLASS = "the label has one value"


class Test(NamedTuple):
    """A significance test for each summary."""

    statistic: Floats
    dof: Floats
    p_value: Floats
    log10_p: Floats


@dataclass
class Scored:
    """A value for each summary, or NaN. A test is worked out only if it is asked for."""

    values: Floats
    n: Floats
    constant: Bools
    undefined: Sequence[Reason] = ()  # the value is NULL where one holds
    test: Callable[[], Test] | None = None
    remarks: Sequence[Reason] = ()  # notes that leave the value as it is

    def notes(self) -> Array:
        """For each summary, the first reason that holds."""
        notes = np.full(len(self.values), None, object)
        unexplained = (np.isnan(self.values), "too few rows")
        for holds, note in reversed(
            [*self.undefined, (self.constant, "constant"), *self.remarks, unexplained]
        ):
            notes[holds] = note
        return notes

    def tested(self) -> Test:
        """The test, with NaN wherever there is no value."""
        blank = np.full(len(self.values), np.nan)
        with np.errstate(all="ignore"):
            parts = self.test() if self.test else (blank,) * 4
        return Test(*(np.where(np.isnan(self.values), np.nan, part) for part in parts))


def compute(score: Score, summaries: Summaries, **options: Any) -> Scored:
    """A score, with the reasons for NULL that all scores share."""
    with np.errstate(all="ignore"):
        scored = score.load()(summaries, **options)
    headers = summaries.headers
    if score.numbers_only:  # whether or not the levels of a category were counted
        scored.n, scored.constant = scored.n * summaries.x_ordered, scored.constant & summaries.x_ordered
    scored.undefined = [
        (headers["x_kind"] == lay.NESTED, NESTED_NOTE),
        (headers["rows"] == 0, "no rows with a label" if score.labelled else "no rows"),
        *scored.undefined,
    ]
    scored.values = np.where(np.any([holds for holds, _ in scored.undefined], axis=0), np.nan, scored.values)
    return scored


def needs_numbers(summaries: Summaries, n: Floats) -> list[Reason]:
    """Why a score that takes the feature as a number may have none."""
    return [
        (~summaries.x_ordered, "categories have no order or size; use relevance or chi2"),
        (n == 0, "all values are missing"),
    ]


def evaluate(aggregate: Aggregate, summaries: Summaries) -> list[Floats]:
    """The fields of an aggregate's answers; NaN is NULL, and a NULL first field makes a NULL struct."""
    scored = compute(aggregate.score, summaries)
    return [*scored.tested(), scored.n] if aggregate.test else [scored.values]
