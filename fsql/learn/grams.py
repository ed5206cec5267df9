"""The means and cross-products (Gram matrices) of a task's model matrix, for each fold or class.

Least squares needs nothing else. From rows in memory, they use the same folds and encoding as any estimator.
From a scan, they cover every row of the table in bounded memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np

from fsql.common.checks import whole
from fsql.core.rows import RowCounts, Rows, load_rows
from fsql.core.task import Task
from fsql.learn.encoding import Encoder, common_levels
from fsql.learn.folds import Fold, Holdout, spans
from fsql.learn.solvers.moments import Moments, SumsEncoder
from fsql_udfs.accumulators.gram import MOST_CELLS, Gram, Term
from fsql_udfs.accumulators.gram import TooWideError as TooWideError
from fsql_udfs.accumulators.splits import AtRandom, ByHash, ByRange, ByValue, Parts
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.kinds import as_numbers
from fsql_udfs.common.threads import one_blas_thread, parallel_map

_LABEL_BINS = 10
_FEW_GROUPS_A_FOLD = 4  # with no more, groups are assigned in turn, as hashing might leave a fold empty
_PREVIEW_ROWS = 100_000  # the sample that finds a scan's common levels and its cuts in time


@dataclass(frozen=True)
class Split:
    """One fold's moments, encoded from its training rows. The label comes last, and is not in `source`."""

    train: Moments
    test: Moments
    source: Ints  # for each matrix column, the position of its feature; ascending


@dataclass(frozen=True)
class FoldGrams:
    """The moments of each fold. Columns are encoded as by `Encoder`, but not scaled."""

    splits: list[Split]
    whole: Moments  # of all rows
    source: Ints  # for `whole`
    counts: RowCounts


@dataclass(frozen=True)
class ClassGrams:
    """Each class's moments, in the order of the classes. Missing numbers take the mean of all rows."""

    classes: list[Moments]
    source: Ints
    spans: Floats  # each column's greatest value less its least; 1 for a 0/1 column
    counts: RowCounts


def can_scan(task: Task, holdout: Holdout) -> bool:
    """Whether a row's fold can be told from that row alone: not so for a splitter, or two fold options."""
    ordered = holdout.time is None or task.table.columns[holdout.time].ordered
    return ordered and not holdout.has_splitter and len(holdout.columns) < 2


def row_grams(rows: Rows, targets: Floats, folds: Sequence[Fold]) -> FoldGrams:
    """The moments of rows in memory, followed by the columns of `targets`."""
    plain = not rows.categorical.any() and bool(np.isfinite(rows.x).all())

    def moments(encoder: Encoder | None, at: Ints) -> Moments:
        width = len(rows.features) if encoder is None else len(encoder.source)
        if (width + targets.shape[1]) ** 2 * (2 * len(folds) + 1) > MOST_CELLS:
            raise TooWideError.of(width, len(folds))
        matrix = np.empty((width + targets.shape[1], len(at)))
        if encoder is None:
            np.take(rows.x.T, at, axis=1, out=matrix[:width], mode="wrap")
        else:
            matrix[:width] = encoder.transform(rows.x, at).T
        matrix[width:] = targets[at].T
        return Moments.of(matrix.T, None if rows.weights is None else rows.weights[at])

    every = np.arange(len(targets))
    if plain and _leaves_one_part_out(folds, len(targets)):
        source = np.arange(len(rows.features))
        with one_blas_thread():
            tests = parallel_map(partial(moments, None), [test for _, test in folds], rows.worth_threads())
        before, after = list(accumulate(tests[:-1])), list(accumulate(tests[:0:-1]))[::-1]
        trains = [after[0], *map(add, before, after[1:]), before[-1]]
        splits = [Split(train, test, source) for train, test in zip(trains, tests, strict=True)]
        return FoldGrams(splits, splits[0].train + tests[0], source, rows.counts)
    splits = []
    for train, test in folds:
        encoder = Encoder.fit(rows, train)
        splits.append(Split(moments(encoder, train), moments(encoder, test), encoder.source))
    encoder = Encoder.fit(rows)
    return FoldGrams(splits, moments(encoder, every), encoder.source, rows.counts)


def scan_folds(task: Task, cv: Any, groups: str | None, time: str | None) -> FoldGrams:
    """The moments of every row, with a numeric label, for folds that `can_scan`; no folds without `cv`."""
    task = task.codes_as_nulls()
    preview = _preview(task, time)
    parts: Parts
    if cv is None:
        parts = AtRandom()
    elif isinstance(cv, str):
        parts = ByValue(cv)
    elif time is not None:
        assert preview is not None
        parts = ByRange(time, _cuts(as_numbers(preview.arrow[time]), whole("cv", cv, 2)))
    elif groups is not None:
        few = task.table.class_counts(groups, _FEW_GROUPS_A_FOLD * whole("cv", cv, 2)) is not None
        parts = ByValue(groups) if few else ByHash(groups, cv, task.seed)
    else:
        parts = AtRandom(whole("cv", cv, 2), task.seed)
    gram = _scan(task, preview, parts, task.label)
    if Term("missing", task.label) in gram.terms:
        raise FsqlError(f"The label {task.label!r} holds an infinity; filter those rows out.")
    if groups is not None and isinstance(parts, ByValue):
        each = [gram.sums[key] for key in sorted(gram.sums, key=repr)]
        order = np.random.default_rng(task.seed).permutation(len(each)).tolist()
        gram.sums = {
            at: reduce(add, (each[one] for one in order[at::cv])) for at in range(min(cv, len(each)))
        }
    total = reduce(add, gram.sums.values()) if gram.sums else None
    if total is None or total.low[-1] == total.high[-1]:
        raise TooFewRowsError(f"A model needs rows with at least two values of the label {task.label!r}.")
    encoder = SumsEncoder(gram, [*task.features, task.label])
    source = encoder.source[:-1]
    keys: list[Any] = [key for key in gram.sums if key is not None]
    keys.sort()
    splits = []
    for at, key in enumerate(keys):
        # Rows without a fold are always trained on, and rows without a time never.
        others = keys[:at] if time else [one for one in (*keys, None) if one is not key and one in gram.sums]
        if others:
            train, test = reduce(add, [gram.sums[other] for other in others]), gram.sums[key]
            splits.append(Split(encoder.moments(train, train), encoder.moments(test, train), source))
    if cv is not None and not splits:
        raise TooFewRowsError(
            f"No fold has both training rows and test rows: check that {parts.column or 'the table'!r} "
            "can be split in two."
        )
    return FoldGrams(splits, encoder.moments(total, total), source, RowCounts(gram.rows, gram.skipped))


def class_grams(task: Task, classification: bool = True) -> ClassGrams:
    """The moments of the features in each class, from every row. Other labels are cut into ten bins."""
    task = task.codes_as_nulls()
    preview = _preview(task, None if classification else task.label)
    parts: Parts = ByValue(task.label)
    if preview is not None and not classification:
        parts = ByRange(task.label, _cuts(as_numbers(preview.arrow[task.label]), _LABEL_BINS - 1))
    gram = _scan(task, preview, parts)
    if len(gram.sums) < 2:
        raise TooFewRowsError(f"The label {task.label!r} must have at least two classes.")
    keys: list[Any] = list(gram.sums)
    sums = [gram.sums[key] for key in sorted(keys)]
    encoder, total = SumsEncoder(gram, task.features), reduce(add, sums)
    classes = [encoder.moments(one, total) for one in sums]
    return ClassGrams(classes, encoder.source, encoder.spans(total), RowCounts(gram.rows, gram.skipped))


def _preview(task: Task, cut: str | None) -> Rows | None:
    """A sample of the category columns and of a column to be cut, if there are any."""
    categories = tuple(name for name in task.features if not task.table.columns[name].ordered)
    if not categories and cut is None:
        return None
    return load_rows(replace(task, features=categories), _PREVIEW_ROWS, [cut] if cut else [])


def _scan(task: Task, preview: Rows | None, parts: Parts, *also: str) -> Gram:
    levels = {}
    if preview is not None:
        for name, codes in zip(preview.features, preview.x.T, strict=True):
            marked = [
                np.isnan(codes) if np.isnan(c) else codes == c for c in common_levels(codes, preview.weights)
            ]
            levels[name] = [preview.arrow[name][int(at.argmax())].as_py() for at in marked if at.any()]
    numbers = (*(name for name in task.features if name not in levels), *also)
    with one_blas_thread():
        return task.table.reduce(Gram(numbers, levels, task.target, task.weight, parts))


def _cuts(times: Floats, count: int) -> tuple[float, ...]:
    """Where each span of time but the first opens, for `count` + 1 spans of about equal rows."""
    values, sizes = np.unique(times[~np.isnan(times)], return_counts=True)
    return tuple(values[1:][np.diff(spans(sizes, count)) > 0].tolist())


def _leaves_one_part_out(folds: Sequence[Fold], size: int) -> bool:
    """Whether the test sets partition the rows, and each fold trains on all the others."""

    def covers(*sides: Ints) -> bool:
        together = np.concatenate(sides)
        return len(together) == size and bool(np.bincount(together, minlength=size).all())

    return len(folds) > 1 and covers(*(test for _, test in folds)) and all(covers(*fold) for fold in folds)
