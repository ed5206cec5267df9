"""Rows that are already in memory, such as a subsample or a training fold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.engines.base import Summary, Table
from fsql.engines.stream import reduce_batches
from fsql.progress import Progress
from fsql_udfs.kinds import kind_of
from fsql_udfs.segments import ascending, segment_keys

_BATCH_ROWS = 1 << 16


class MemoryTable(Table):
    """An Arrow table, read without a database."""

    def __init__(self, rows: pa.Table, name: str = "rows in memory") -> None:
        self.name = name
        self.columns = {field.name: kind_of(field.type) for field in rows.schema}
        self._rows = rows

    def reduce(self, accumulator: Summary) -> Summary:
        batches = self._rows.select(list(accumulator.columns)).to_batches(_BATCH_ROWS)
        return reduce_batches(accumulator, batches, Progress())

    def count(self, label: str | None = None) -> tuple[int, int]:
        missing = 0 if label is None else self._labels(label).null_count
        return self._rows.num_rows - missing, missing

    def class_counts(self, label: str | None, most: int) -> dict[Any, int] | None:
        if label is None:
            return {True: self._rows.num_rows}
        counts = pc.value_counts(self._labels(label))
        return None if len(counts) > most else {row["values"]: row["counts"] for row in counts.to_pylist()}

    def draw(
        self, columns: Sequence[str], label: str | None, rates: Mapping[Any, float] | float, seed: int
    ) -> pa.Table:
        rows = self._rows.select(list(columns))
        rate: Any = rates
        if label is not None and isinstance(rates, Mapping):
            rate = np.array([rates.get(value, 0.0) for value in self._labels(label).to_pylist()])
        kept = np.random.default_rng(seed).random(rows.num_rows) < rate
        if label is not None:
            kept &= self._labels(label).is_valid().to_numpy(zero_copy_only=False)
        return rows if kept.all() else rows.filter(kept)

    def segments(self, by: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Table]]:
        members: dict[tuple[Any, ...], list[int]] = {}
        for row, key in enumerate(segment_keys(self._rows.select(list(by)))):
            members.setdefault(key, []).append(row)
        keys = list(members)
        for key in map(keys.__getitem__, ascending(keys)):
            yield key, MemoryTable(self._rows.take(members[key]), self.name)

    def _labels(self, label: str) -> pa.ChunkedArray:
        """The label, with NULL for NaN."""
        column = self._rows[label]
        return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
