"""The rows that a model learns from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any, Self

import numpy as np

from fsql.common.checks import whole
from fsql.core.outcome import FeatureScore
from fsql.core.rows import Rows, load_rows
from fsql.core.sampling import MOST_ROWS
from fsql.core.task import Task
from fsql.engines.base import MOST_CLASSES
from fsql.learn.copies import copies
from fsql.learn.encoding import MOST_LEVELS, varies
from fsql.learn.folds import Fold, Holdout, dense_codes, make_folds
from fsql.learn.grams import FoldGrams, TooWideError, can_scan, row_grams, scan_folds
from fsql_udfs.common.arrays import Array, Bools, Floats, Ints
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.kinds import Kind

CONSTANT, NO_REPEATS = "constant", "constant, or no value repeats"  # notes on a number and on a category
_FEWEST_ROWS = 10_000
_CELLS = 20_000_000  # of the model matrix, by default
_PIECES = 10_000
_WIDEST_GRAM = 2_000


@dataclass(frozen=True, kw_only=True)
class TrainingRows(Rows):
    """`Rows` with the label as a model takes it, and the rules for holding some of them out."""

    y: Array  # finite numbers, or classes as 0, 1, ... in sorted order
    classes: int  # 0 for regression
    target: str
    holdout: Holdout
    seed: int

    @classmethod
    def load(
        cls, task: Task, max_rows: int | None, holdout: Holdout | None = None, also: Sequence[str] = ()
    ) -> Self:
        """The task's rows, or a sample of `row_limit` of them. `also` names further columns to fetch.

        Give `holdout` if some rows will be held out, by folds or by a bootstrap.
        """
        limit, also = row_limit(task, max_rows), [*(holdout.columns if holdout else ()), *also]
        rows = load_rows(task, limit, also)
        if holdout and not also and not holdout.has_splitter and _holds_counts(rows):
            rows = _split_counts(rows, limit)
        return cls.of(task, rows, holdout)

    @classmethod
    def of(cls, task: Task, rows: Rows, holdout: Holdout | None = None) -> Self:
        """The task's rows, which are already loaded with the columns of `holdout`."""
        y = labels(task, rows)
        classes = int(y.max()) + 1 if task.classification else 0
        fields = vars(replace(rows, y=y))
        return cls(**fields, classes=classes, target=task.label, holdout=holdout or Holdout(), seed=task.seed)

    def folds(self) -> list[Fold]:
        """The folds that `holdout` asks for. Unless none would be left, those that train on one class are
        dropped, and with `time` so are those that test on one.
        """
        cv, groups, time = self.holdout
        folds = make_folds(self, 5 if cv is None else cv, groups, time, self.classes > 0, self.seed)
        for side in (0, 1) if time else (0,):
            folds = [fold for fold in folds if not self.classes or np.ptp(self.y[fold[side]])] or folds
        return folds

    def groups(self) -> Ints | None:
        """Each row's group, as 0, 1, ... Without the option `groups`, a row and its copies are a group."""
        if self.holdout.groups is None:
            return copies(self)
        return np.unique(dense_codes(self.arrow[self.holdout.groups]), return_inverse=True)[1]

    def weights_at(self, at: Ints) -> Floats | None:
        """The weights of some rows."""
        return None if self.weights is None else self.weights[at]

    def shares(self, at: Ints) -> Floats:
        """The weights of some rows, scaled to sum to 1."""
        weights = self.weights_at(at)
        return np.full(len(at), 1 / len(at)) if weights is None else weights / weights.sum()

    def targets(self) -> Floats:
        """The label as outputs by rows: itself, or for more than two classes a 0/1 indicator of each."""
        stacked = self.y == np.arange(self.classes)[:, None] if self.classes > 2 else self.y[None]
        return np.asarray(stacked, np.float64)

    def constant_notes(self) -> list[str | None]:
        """For each feature, a note if it is constant."""
        return [None if varying else CONSTANT for varying in varies(self.x)]

    def scores(self, values: Floats, **extra: Sequence[Any] | Array) -> list[FeatureScore]:
        """`as_scores` for these features."""
        return as_scores(self.features, values, self.constant_notes(), **extra)


def row_limit(task: Task, max_rows: int | None, most: int = MOST_ROWS) -> int:
    """`max_rows`; by default `most`, and fewer, down to 10,000, when the model matrix would be wide."""
    if max_rows is not None:
        return whole("max_rows", max_rows, 2)
    width = sum(1 if task.table.columns[name].ordered else MOST_LEVELS // 4 for name in task.features)
    if task.table.columns[task.label] is Kind.CATEGORY:  # each class has its own model, or its own histogram
        width += 4 * len(task.table.class_counts(task.label, MOST_CLASSES) or ())
    return min(most, max(_FEWEST_ROWS, _CELLS // width))


def labels(task: Task, rows: Rows) -> Array:
    """The label as a model takes it: finite numbers, or classes as 0, 1, ... in sorted order."""
    assert rows.y is not None
    if len(rows.y) == 0 or rows.y.min() == rows.y.max():
        raise TooFewRowsError(f"A model needs rows with at least two values of the label {task.label!r}.")
    if not task.classification:
        if np.isinf(rows.y).any():
            raise FsqlError(f"The label {task.label!r} holds an infinity; filter those rows out.")
        if not 1e-100 < np.abs(rows.y).max() < 1e100:  # sums of its squares would be 0, or infinite
            raise FsqlError(f"The label {task.label!r} is too large or too small for a model; rescale it.")
        return rows.y
    classes, codes = np.unique(rows.y, return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise FsqlError(
            f"The label {task.label!r} has more than {MOST_CLASSES:,} classes; "
            "merge some, or use regression on a numeric label."
        )
    return codes


def grams_or_rows(task: Task, max_rows: int | None, holdout: Holdout | None) -> FoldGrams | TrainingRows:
    """What least squares works from: the cross-products of every row, or rows if the table is too wide."""
    limit, narrow = row_limit(task, max_rows), len(task.features) <= _WIDEST_GRAM
    with suppress(TooWideError):
        if narrow and task.table.count(task.target)[0] > limit and can_scan(task, holdout or Holdout()):
            return scan_folds(task, *(holdout or Holdout()))
    rows = TrainingRows.load(task, limit, holdout)
    with suppress(TooWideError):
        if narrow and len(task.features) < len(rows.y):
            return row_grams(rows, rows.y[:, None], rows.folds() if holdout else [])
    return rows


def constant_notes(task: Task, varying: Bools) -> list[str | None]:
    """For each feature, a note unless one of its columns in the model matrix is `varying`."""
    return [
        None if varies else CONSTANT if task.table.columns[name].ordered else NO_REPEATS
        for name, varies in zip(task.features, varying, strict=True)
    ]


def as_scores(
    features: Sequence[str], values: Floats, constant: Sequence[str | None], **extra: Sequence[Any] | Array
) -> list[FeatureScore]:
    """A score for each feature, with `extra` result columns. One with a note in `constant` ranks last."""
    columns = {
        name: [None if item != item else item for item in np.asarray(some).tolist()]
        for name, some in extra.items()
    }
    scores = [value if isfinite(value) else None for value in np.asarray(values, np.float64).tolist()]
    return [
        FeatureScore(
            feature,
            score,
            note=note or ("the model could not score this column" if score is None else None),
            constant=note is not None,
            extra={name: some[position] for name, some in columns.items()},
        )
        for position, (feature, score, note) in enumerate(zip(features, scores, constant, strict=True))
    ]


def _holds_counts(rows: Rows) -> bool:
    """Whether the rows look like a GROUP BY's: counts as weights, and feature values that recur."""
    if rows.within_strata is None or not rows.frequencies or rows.within_strata.max(initial=0) <= 1:
        return False
    patterns = np.ascontiguousarray(rows.x).view(f"V{8 * rows.x.shape[1]}").ravel()
    _, pattern, repeats = np.unique(patterns, return_inverse=True, return_counts=True)
    return bool(np.average(repeats[pattern] > 1, weights=rows.within_strata) > 0.5)


def _split_counts(rows: Rows, limit: int) -> Rows:
    """Split each row into several that share its weight, so that they can fall in different folds.

    Holding out a whole count would hide from the model every example of one label for those feature values,
    and make a useful column look harmful.
    """
    counts = rows.within_strata
    assert counts is not None and rows.weights is not None
    budget = min(limit - len(counts), max(_PIECES, 5 * len(counts)))
    pieces = np.maximum(counts * min(1.0, budget / counts.sum()), 1).astype(np.int64)
    divided = replace(rows, weights=rows.weights / pieces, within_strata=counts / pieces)
    return divided.take(np.repeat(np.arange(len(pieces)), pieces))
