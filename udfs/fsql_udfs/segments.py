"""The values of `by` that name a segment."""

from typing import Any

import pyarrow as pa

Key = tuple[Any, ...]


def segment_keys(values: pa.Table | pa.RecordBatch) -> list[Key]:
    """Each row as a tuple. NaN, being missing, is None; instants are in UTC, where no hour repeats."""
    columns = []
    for column in values.columns:
        if getattr(column.type, "tz", None):
            column = column.cast(pa.timestamp(column.type.unit, "UTC"))
        columns.append([None if value != value else value for value in column.to_pylist()])
    return list(zip(*columns, strict=True))


def ascending(key: Key) -> list[tuple[bool, Any]]:
    """What sorts segments, with NULL last."""
    return [(value is None, value) for value in key]
