"""The values of `by` that name a segment."""

from collections.abc import Sequence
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


def ascending(keys: Sequence[Key]) -> list[int]:
    """The order that sorts segments, with NULL last."""
    order = list(range(len(keys)))
    for values in reversed(list(zip(*keys, strict=True))):
        known = sorted((at for at in order if values[at] is not None), key=values.__getitem__)
        order = known + [at for at in order if values[at] is None]
    return order
