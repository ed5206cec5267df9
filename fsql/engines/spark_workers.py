"""What runs on Spark's workers. Summaries travel between them, and to the driver, as pickles."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fsql_udfs.accumulator import Accumulator
from fsql_udfs.arrays import Array
from fsql_udfs.errors import FsqlError
from fsql_udfs.transpose import by_column


def fold(
    settings: bytes, bundles: list[list[str]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """One partition's summary. Bad input takes its place, since Spark would retry and bury an exception."""
    accumulator: Accumulator = pickle.loads(settings)
    names = list(accumulator.columns)
    try:
        for batch in batches:
            columns: dict[str, pa.Array] = {}
            for some, sent in zip(bundles, batch.columns, strict=True):
                columns.update(zip(some, _unbundled(sent, len(some)), strict=True))
            accumulator.update(pa.record_batch([columns[name] for name in names], names))
        found = pickle.dumps(accumulator)
    except FsqlError as error:
        found = pickle.dumps(error)
    yield pa.record_batch({"summary": pa.array([found], pa.binary())})


def _unbundled(sent: pa.Array, count: int) -> list[pa.Array]:
    """The columns of an array of `count` numbers; one column travels as itself."""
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
    """In the session's zone, the two hours that share a name when clocks go back would be one segment."""
    zoned = pa.types.is_timestamp(column.type) and column.type.tz
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if zoned else column


def merged(first: Any, second: Any) -> Any:
    """Two summaries as one, or the first complaint. Each may still be a pickle; None is no summary."""
    if first is None or second is None:
        return second if first is None else first
    first, second = opened(first), opened(second)
    if isinstance(first, FsqlError) or isinstance(second, FsqlError):
        return first if isinstance(first, FsqlError) else second
    try:
        first.merge(second)
    except FsqlError as error:
        return error
    return first


def merged_with_row(summary: Any, row: tuple[bytes]) -> Any:
    """`merged`, with a row that `fold` gave."""
    return merged(summary, bytes(row[0]))


def opened(summary: Any) -> Any:
    """A summary that may still be a pickle."""
    return pickle.loads(summary) if isinstance(summary, bytes) else summary
