"""Arrow rows that are read without a database: a user's table, a subsample, a training fold."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fsql.common.progress import Progress
from fsql.engines.arrow.frames import plain_values
from fsql.engines.arrow.stream import rebatched, reduce_batches
from fsql.engines.base import HEAD_ROWS, Part, Recoding, SampleRates, Summary, Table
from fsql_udfs.accumulators.segments import Key, Numbering
from fsql_udfs.accumulators.splits import plain
from fsql_udfs.common.arrays import Bools, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind, as_numbers, kind_of
from fsql_udfs.common.values import to_arrow, to_python
lazy from fsql_udfs.kernels.chances import DRAWS, draw

Read = Callable[[list[str]], Iterable[pa.RecordBatch]]  # all rows of some columns, in that order

_LONG_BATCH = 1 << 20


class ArrowTable(Table):
    """Rows from a function that yields batches, which is called for each pass. Samples match DuckDB's."""

    def __init__(self, schema: pa.Schema, read: Read, name: str, progress: Progress | None = None) -> None:
        self.name, self._schema, self._read, self._progress = name, schema, read, progress or Progress()
        self.columns = {field.name: kind_of(field.type) for field in schema}
        self._read_drawable = read  # the rows that a sample can hold
        self._numberings: dict[tuple[str, ...], tuple[dict[Key, int], Ints]] = {}

    def reduce(self, accumulator: Summary) -> Summary:
        return reduce_batches(accumulator, self._read(list(accumulator.columns)), self._progress)

    def _count(self, label: str | None) -> tuple[int, int]:
        columns = (batch[0] for batch in self._read([label or self._schema.names[0]]))
        counts = [(len(one), _missing(one).true_count if label else 0) for one in columns]
        everything, missing = map(sum, zip((0, 0), *counts, strict=True))
        return everything - missing, missing

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        counts: Counter[Any] = Counter()
        for batch in rebatched(self._read([label]), _LONG_BATCH):
            for part in (batch[0][:HEAD_ROWS], batch[0][HEAD_ROWS:]):
                if len(found := pc.value_counts(as_classes(part))) > most:
                    return None
                counts.update(dict(zip(*map(to_python, found.flatten()), strict=True)))
        return dict(counts) if len(counts) <= most else None

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        names = list(dict.fromkeys([*columns, *filter(None, [label, sampling.weight if sampling else None])]))
        batches: Iterable[pa.RecordBatch] = self._read_drawable(names)
        if label is not None:
            batches = (labelled(batch, label) for batch in batches)
        if sampling is not None:
            batches = self._sampled(batches, label, sampling)
        return pa.Table.from_batches(batches, pa.schema(map(self._schema.field, names))).select(list(columns))

    def _recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = zip(batch.schema.names, batch.columns, strict=True)
            return pa.record_batch(
                {name: recode(one, recodings[name]) if name in recodings else one for name, one in columns}
            )

        copied = self._copy()
        for name, recoding in recodings.items():
            try:
                kind = recode(pa.nulls(0, self._schema.field(name).type), recoding).type
            except pa.ArrowNotImplementedError:
                raise FsqlError(f"The type of column {name!r} takes no such option. Cast it first.") from None
            copied._schema = copied._schema.set(self._schema.get_field_index(name), pa.field(name, kind))
        copied._read, copied._numberings = lambda names: map(convert, self._read(names)), {}
        copied._read_drawable = lambda names: map(convert, self._read_drawable(names))
        return copied

    def arrow_type(self, column: str) -> pa.DataType:
        return self._schema.field(column).type

    def with_parts(self, parts: Mapping[str, Part]) -> Table:
        """Only for fields. Items are computed by an engine for a view, which these rows cannot have."""
        if any(part.container != "struct" for part in parts.values()):
            raise FsqlError(
                "A view cannot refer to rows held in Python. Store them as a table, and run on that."
            )

        def column(batch: pa.RecordBatch, name: str) -> pa.Array:
            if part := parts.get(name):
                return plain_values(pc.struct_field(batch[part.column], [part.key]))
            return batch[name]

        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            sources = dict.fromkeys(parts[name].column if name in parts else name for name in names)
            for batch in self._read(list(sources)):
                yield pa.record_batch({name: column(batch, name) for name in names})

        empty = pa.record_batch([pa.nulls(0, field.type) for field in self._schema], self._schema)
        schema = pa.schema([*self._schema, *(pa.field(name, column(empty, name).type) for name in parts)])
        wider = ArrowTable(schema, read, self.name, self._progress)
        wider.categories = self.categories
        return wider

    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        numbers, of_rows = self._numbered(by)
        return dict(zip(numbers, np.bincount(of_rows).tolist(), strict=True))

    def segment(self, by: Sequence[str], key: Key) -> Table:
        numbers, of_rows = self._numbered(by)
        return self._only(of_rows == numbers[key])

    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Table:
        numbers, of_rows = self._numbered(by)
        in_batch = np.arange(len(numbers)) % count == number
        in_batch[[numbers[key] for key in without]] = False
        return self._only(in_batch[of_rows])

    def _numbered(self, by: Sequence[str]) -> tuple[dict[Key, int], Ints]:
        """The index of each segment, and the segment index of each row."""
        if (names := tuple(by)) not in self._numberings:
            of_rows = (numbering := Numbering()).number_all(self._read(list(by)))
            self._numberings[names] = {key: number for number, key in enumerate(numbering.keys)}, of_rows
        return self._numberings[names]

    def _sampled(
        self, batches: Iterable[pa.RecordBatch], label: str | None, sampling: SampleRates
    ) -> Iterator[pa.RecordBatch]:
        done, rates = 0, np.array([sampling.rate, *sampling.rare.values()])
        for batch in batches:
            rate = rates[places_among(batch[label], list(sampling.rare)) + 1 if sampling.rare else 0]
            if sampling.weight is not None:
                rate = rate * as_numbers(batch[sampling.weight])
            drawn = draw(self._numbers(done, len(batch)), sampling.seed) / DRAWS < rate
            yield batch.take(np.flatnonzero(drawn))
            done += len(batch)

    def _numbers(self, start: int, count: int) -> Ints:
        """The row numbers that are hashed to sample `count` labelled rows from `start`."""
        return np.arange(start + 1, start + count + 1)

    def _only(self, kept: Bools) -> Table:
        return ArrowTable(self._schema, partial(_taken, self._read, np.flatnonzero(kept)), self.name)


class MemoryTable(ArrowTable):
    """The rows of a `pyarrow.Table`."""

    def __init__(
        self, rows: pa.Table, name: str = "rows in memory", progress: Progress | None = None
    ) -> None:
        super().__init__(rows.schema, lambda names: rows.select(names).to_batches(), name, progress)


def _missing(column: pa.Array) -> pa.Array:
    return column.is_null(nan_is_null=True)


def as_classes(column: pa.Array) -> pa.Array:
    """A label as class values: NaN becomes NULL, and -0.0 becomes 0.0."""
    if not pa.types.is_floating(column.type):
        return plain(column)
    return pc.if_else(pc.is_nan(column), None, pc.add(column, pa.scalar(0, column.type)))


def places_among(labels: pa.Array, classes: Sequence[Any]) -> Ints:
    """The index of each label in `classes`, or -1."""
    labels = as_classes(labels)
    return np.asarray(pc.index_in(labels, to_arrow(classes, labels.type)).fill_null(-1), np.int64)


def labelled(batch: pa.RecordBatch, label: str) -> pa.RecordBatch:
    """The rows whose label is neither NULL nor NaN."""
    dropped = _missing(batch[label])
    return batch.filter(pc.invert(dropped)) if dropped.true_count else batch


def recode(column: pa.Array, recoding: Recoding) -> pa.Array:
    if recoding.replacements:
        common = {Kind.NUMBER: pa.float64(), Kind.TIME: pa.timestamp("us")}.get(kind_of(column.type))
        values = column.cast(common or pa.large_string(), safe=False)
        column = values if recoding.gives_doubles else column
        for old, new in recoding.replacements.items():
            column = pc.if_else(pc.equal(values, pa.scalar(old, values.type)), new, column)
    if recoding.equals is not None:
        column = as_classes(column)
        return pc.equal(column, to_arrow([recoding.equals], column.type)[0])
    if recoding.factor is not None:
        return pa.array(as_numbers(column) * recoding.factor)
    return as_classes(column).cast(pa.string()) if recoding.text else column


def _taken(read: Read, rows: Ints, names: list[str]) -> Iterator[pa.RecordBatch]:
    """The rows at some ascending positions."""
    start = 0
    for batch in read(names):
        first, last = np.searchsorted(rows, [start, start + len(batch)])
        if first < last:
            yield batch.take(rows[first:last] - start)
        start += len(batch)
