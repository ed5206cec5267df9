"""Splitting a table by `by=`, for the methods that run on one segment at a time."""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
import pyarrow as pa

from fsql.engines.arrow.table import MemoryTable
from fsql.engines.base import Table
from fsql_udfs.accumulators.segments import Key, Numbering
from fsql_udfs.common.threads import parallel_map

_BYTES_AT_ONCE = 1 << 28
_MEASURED_ROWS = 10_000
_FEW = 16  # with up to this many segments, reading the table once for each is no slower than fetching it


def segments(table: Table, by: Sequence[str], columns: Sequence[str]) -> Iterator[tuple[Key, Table]]:
    """Yield the key and the table of each segment, in any order. The tables have at least `columns`.

    A segment that stays in the database costs a few scans of the whole table. So the small ones are fetched,
    as many together as memory allows.
    """
    sizes, names = table.segment_sizes(by), list(dict.fromkeys([*columns, *by]))
    if any(name in table.items for name in names):  # fetching them would make them dense
        yield from ((key, table.segment(by, key)) for key in sizes)
        return
    total = sum(sizes.values())
    many = min(sizes.values(), default=1) <= total / _FEW
    at_once = _BYTES_AT_ONCE / _row_bytes(table, names, total) if many else 1
    most = min(at_once / 4, total / _FEW)
    large = [key for key, size in sizes.items() if size > most]
    batches = ceil(sum(size for size in sizes.values() if size <= most) / at_once)
    for batch in range(batches):
        for key, rows in _split(table.segment_batch(by, batch, batches, large).draw(names, None, 1.0, 0), by):
            if sizes.get(key) == len(rows):  # a collation may make them differ
                del sizes[key]
                yield key, MemoryTable(rows, table.name)
    for key in sizes:
        yield key, table.segment(by, key)


def _row_bytes(table: Table, columns: Sequence[str], total: int) -> float:
    """About how much memory a row takes. Text is measured on a sample."""
    texts = [name for name in columns if not table.columns[name].ordered]
    if not texts or total <= _MEASURED_ROWS:
        return 8 * len(columns)
    return 8 * len(columns) + int(table.draw(texts, None, _MEASURED_ROWS / total, 0).nbytes) / _MEASURED_ROWS


def _split(rows: pa.Table, by: Sequence[str]) -> Iterator[tuple[Key, pa.Table]]:
    """Each segment's rows, in their order; none if Arrow cannot compute with some column."""
    if any(isinstance(kind, pa.BaseExtensionType) for kind in rows.schema.types):
        return
    numbers = (numbering := Numbering()).number_all(rows.select(by).combine_chunks().to_batches())
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    rows = pa.table(parallel_map(lambda column: column.take(order), rows.columns), rows.column_names)
    yield from zip(numbering.keys, map(rows.slice, np.cumsum(sizes) - sizes, sizes), strict=True)
