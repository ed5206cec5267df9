"""Rows in memory, for the methods that summaries cannot serve: all of them, or a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf, nextafter
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fsql.common.checks import whole
from fsql.common.progress import Progress
from fsql.core import sampling
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.engines.arrow.table import MemoryTable
from fsql_udfs.common.arrays import Array, Bools, Floats, Ints
from fsql_udfs.common.kinds import as_numbers, kind_of
from fsql_udfs.common.threads import cores, parallel_map

_WORTH_THREADS = 10_000  # rows
_WORTH_FITTING_ON_THREADS = 250_000  # cells


class RowCounts(NamedTuple):
    """How many rows stand behind a result."""

    used: int
    skipped: int  # for want of a label
    sampled_from: int | None = None  # the rows that could have been used, if `used` is a sample

    def outcome(self, scores: list[FeatureScore], **findings: Any) -> Outcome:
        """An outcome with these counts."""
        return Outcome(scores, *self, **findings)


@dataclass(frozen=True)
class Rows:
    """A table's rows that have a label and a positive weight, as numbers."""

    features: tuple[str, ...]
    x: Floats  # rows by features, column-major; NaN is missing; categories are 0, 1, ... in sorted order
    categorical: Bools
    y: Floats | None  # coded like a feature
    weights: Floats | None  # with them, the rows estimate the whole table; a typical row weighs about 1
    arrow: pa.Table  # the same rows as stored: features, label, weight and the columns asked for
    used: int  # these three are the `RowCounts` of the load, which `take` leaves as they are
    skipped: int
    sampled_from: int | None
    within_strata: Floats | None = None  # see `as_drawn`
    frequencies: bool = True  # whether a weight above 1 stands for several rows

    def as_drawn(self) -> Self:
        """The rows weighted so that a rare class is as common as in the sample, as in a case-control study.

        Whether a column is related to the label does not depend on the classes' shares. So a method that only
        tests or selects uses these weights, which give the rows of a rare class their full power.
        """
        return replace(self, weights=self.within_strata)

    def take(self, at: Ints) -> Self:
        """The rows at some positions."""
        y, weights, within = (
            None if one is None else one[at] for one in (self.y, self.weights, self.within_strata)
        )
        x, arrow = np.take(self.x.T, at, axis=1).T, self.arrow.take(at)
        return replace(self, x=x, y=y, weights=weights, within_strata=within, arrow=arrow)

    def only(self, features: Sequence[int]) -> Self:
        """The same rows with only the features at some positions."""
        at, names = list(features), tuple(self.features[position] for position in features)
        if names == self.features:
            return self
        return replace(self, features=names, x=self.x.T[at].T, categorical=self.categorical[at])

    def positions(self, names: Iterable[str]) -> list[int]:
        """The positions of some features, ascending."""
        wanted = set(names)
        return [position for position, name in enumerate(self.features) if name in wanted]

    def as_task(self, task: Task, at: Ints | None = None) -> Task:
        """A task like `task` whose table is these rows, or those at `at`, weighted as by `as_drawn`."""
        rows, name = self.arrow, None
        if self.within_strata is not None:
            name = max(rows.column_names, key=len) + " weight"  # a name that no column has
            rows = rows.append_column(name, [self.within_strata])
        table = MemoryTable(rows if at is None else rows.take(at), task.table.name)
        kind = name and ("frequency" if self.frequencies else "sampling")
        return replace(task, table=table, weight=name, weight_kind=kind, progress=Progress(), loaded=[])

    def worth_threads(self, classes: int = 0) -> bool:
        """Whether there are enough cells for threads to speed up several linear fits."""
        return self.x.size * max(1, classes - 1) > _WORTH_FITTING_ON_THREADS

    @property
    def counts(self) -> RowCounts:
        """How many rows were loaded."""
        return RowCounts(self.used, self.skipped, self.sampled_from)

    def outcome(self, scores: list[FeatureScore], **findings: Any) -> Outcome:
        """An outcome that reports how many rows were used."""
        return self.counts.outcome(scores, **findings)


def load_rows(task: Task, max_rows: int, also: Sequence[str] = ()) -> Rows:
    """The task's rows; past `max_rows`, a sample. `also` names further columns to fetch.

    The arrays must not be changed: a second call for the same rows shares them.
    """
    names = list(dict.fromkeys(filter(None, [*task.features, task.target, task.weight, *also])))
    max_rows = whole("max_rows", max_rows, 2)
    key = task.table, task.target, task.weight, task.seed, task.problem, task.weight_kind, task.missing
    if task.loaded and task.loaded[0] == key:
        _, limit, rows = task.loaded
        same_rows = limit == max_rows or (rows.sampled_from is None and rows.used <= max_rows)
        if same_rows and {*task.features} <= {*rows.features} and {*also} <= {*rows.arrow.column_names}:
            place = {name: position for position, name in enumerate(rows.features)}
            found: Rows = rows.only([place[name] for name in task.features])
            return replace(found, arrow=rows.arrow.select(names))
    task.loaded.clear()
    found = _fetch(task, names, max_rows)
    task.loaded[:] = key, max_rows, found
    return found


def _fetch(task: Task, names: Sequence[str], max_rows: int) -> Rows:
    drawn = sampling.draw(task, names, max_rows)
    arrow = drawn.rows
    x = np.empty((arrow.num_rows, len(task.features)), order="F")
    categorical = np.array([not task.table.columns[feature].ordered for feature in task.features], bool)
    columns = arrow.columns  # the features come first
    if task.missing:
        measured = replace(task, table=MemoryTable(arrow)).codes_as_nulls().row_table
        columns = measured.draw(task.features, None, 1.0, 0).columns

    def fill(positions: Sequence[int]) -> None:
        for position in positions:
            x[:, position] = encode(columns[position])

    shares = cores() if len(x) > _WORTH_THREADS else 1
    parallel_map(fill, [range(first, x.shape[1], shares) for first in range(shares)])
    y = None if task.target is None else _encode_label(arrow[task.target])
    counts = len(x), task.table.count(task.target)[1], drawn.sampled_from
    weighting = drawn.within_strata, task.weight_kind != "sampling"
    return Rows(task.features, x, categorical, y, drawn.weights, arrow, *counts, *weighting)


def encode(column: pa.ChunkedArray) -> Floats:
    """A column as doubles: numbers as they are, categories as their place in sorted order, NULL as NaN."""
    if kind_of(column.type).ordered:
        return as_numbers(column)
    if pa.types.is_dictionary(column.type):
        return as_numbers(column.combine_chunks().indices)
    coded = column.dictionary_encode().combine_chunks()
    return as_numbers(pc.rank(coded.dictionary).take(coded.indices)) - 1


def commonest(counts: Array, most: int) -> Ints:
    """The positions of up to `most` of the largest counts, largest first. Of equal ones, the earlier wins."""
    return np.argsort(-counts, kind="stable")[:most]


def pooled(codes: Ints, kept: Ints) -> Ints:
    """Each code's position in `kept`. All other codes share the position after the last."""
    positions = np.full(max(codes.max(initial=0), kept.max(initial=0)) + 1, len(kept))
    positions[kept] = np.arange(len(kept))
    return positions[codes]


def standard_ranks(column: Floats, weights: Floats | None = None) -> Floats:
    """Mid-ranks with mean 0 and variance 1. NULL ranks last."""
    place = np.unique(column, return_inverse=True)[1]
    shares = np.bincount(place, weights) / (len(column) if weights is None else weights.sum())
    ranks = np.cumsum(shares) - (shares + 1) / 2
    return np.asarray(ranks[place] / (np.sqrt(shares @ ranks**2) if len(shares) > 1 else np.inf))


def _encode_label(column: pa.ChunkedArray) -> Floats:
    """`encode`, except that integers past 2^53 are counted from their minimum, so that none merge."""
    y = encode(column)
    column = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    if (pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)) and np.any(np.abs(y) >= 2**53):
        distinct = pc.unique(column).sort()
        (least, *others), places = distinct.to_pylist(), pc.index_in(column, distinct).to_numpy()
        apart = (float(value - least) for value in others)
        y = np.array([*accumulate(apart, lambda a, b: max(nextafter(a, inf), b), initial=0.0)])[places]
    return y
