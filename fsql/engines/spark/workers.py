"""What runs on Spark's workers.

An exact summary can be larger than its rows. So it travels as a compressed pickle in small pieces, and no JVM
has to hold a whole one.
"""

import pickle
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from fsql_udfs.accumulators.base import Accumulator
from fsql_udfs.common.arrays import Array
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.transpose import by_column

PIECES = "task long, start long, piece binary"
PIECE_BYTES = 1 << 17


def summarise(
    settings: bytes, bundles: list[list[str]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Summarise one partition. An `FsqlError` is returned, since Spark would retry and wrap a raised one."""
    accumulator: Accumulator = pickle.loads(settings)
    names = list(accumulator.columns)
    try:
        for batch in batches:
            columns: dict[str, pa.Array] = {}
            for some, sent in zip(bundles, batch.columns, strict=True):
                columns.update(zip(some, _unbundled(sent, len(some)), strict=True))
            accumulator.update(pa.record_batch([columns[name] for name in names], names))
    except FsqlError as error:
        return _pieces(error)
    return _pieces(accumulator)


def _unbundled(sent: pa.Array, count: int) -> list[pa.Array]:
    """Split a column of arrays into `count` columns. A single column was not sent as an array."""
    if count == 1:
        return [_in_utc(sent)]
    numbers = sent.flatten()
    values = _transposed(numbers.fill_null(0) if numbers.null_count else numbers, count)
    if not numbers.null_count:
        return list(map(pa.array, values))
    return [
        pa.array(one, mask=mask)
        for one, mask in zip(values, _transposed(numbers.is_null(), count), strict=True)
    ]


def _transposed(values: pa.Array, count: int) -> Array:
    return by_column(values.to_numpy(zero_copy_only=False).reshape(-1, count))


def _in_utc(column: pa.Array) -> pa.Array:
    """Timestamps in UTC. In local time, the hour that repeats when clocks go back would be one segment."""
    zoned = pa.types.is_timestamp(column.type) and column.type.tz
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if zoned else column


def merge(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Merge several summaries, whose pieces come in order, and yield the pieces of the result."""
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    if (found := merged(rows)) is not None:
        yield from _pieces(found)


def merged(rows: Iterable[tuple[int, int, bytes]]) -> Any:
    """The merged summary from ordered rows of `PIECES`; or the first `FsqlError`; or None without rows."""
    total = None
    for _, pieces in groupby(rows, itemgetter(0)):
        packed = pa.py_buffer(b"".join(map(itemgetter(2), pieces)))
        summary = pickle.loads(pa.input_stream(packed, "zstd").read())
        if isinstance(summary, FsqlError):
            return summary
        if total is None:
            total = summary
            continue
        try:
            total.merge(summary)
        except FsqlError as error:
            return error
    return total


def _pieces(summary: Any) -> Iterator[pa.RecordBatch]:
    """A summary as rows of `PIECES`."""
    task, sink = TaskContext.get(), pa.BufferOutputStream()
    assert task is not None
    with pa.output_stream(sink, "zstd") as stream:
        pickle.dump(summary, stream)
    packed = sink.getvalue()
    for start in range(0, len(packed), PIECE_BYTES):
        piece = packed[start : start + PIECE_BYTES].to_pybytes()
        yield pa.record_batch({"task": [task.partitionId()], "start": [start], "piece": [piece]})
