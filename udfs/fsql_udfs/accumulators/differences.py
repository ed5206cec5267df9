"""Comparing columns row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql_udfs.accumulators.splits import plain
from fsql_udfs.common.kinds import as_numbers, kind_of


@dataclass
class Differences:
    """An accumulator: which of some pairs of columns differ in any row."""

    pairs: Sequence[tuple[str, str]]
    found: set[tuple[str, str]] = field(default_factory=set)

    @property
    def columns(self) -> Sequence[str]:
        return list(dict.fromkeys(name for pair in self.pairs for name in pair))

    def empty(self) -> Self:
        return type(self)(self.pairs)

    def update(self, batch: pa.RecordBatch) -> None:
        arrays = dict(zip(self.columns, batch.columns, strict=True))
        undecided = [pair for pair in self.pairs if pair not in self.found]
        self.found.update((a, b) for a, b in undecided if not _same(arrays[a], arrays[b]))

    def merge(self, other: Self) -> None:
        self.found |= other.found


def _same(a: pa.Array, b: pa.Array) -> bool:
    """Whether values are equal, whatever their storage type. NULL and NaN are both missing."""
    a, b = plain(a), plain(b)
    if a.equals(b):
        return True
    if not kind_of(a.type).ordered:
        return bool(a.cast(pa.large_binary()).equals(b.cast(pa.large_binary())))
    if pa.types.is_integer(a.type) and pa.types.is_integer(b.type):
        wide = pa.decimal128(20)  # doubles would round them
        return bool(pc.cast(a, wide).equals(pc.cast(b, wide)))
    return np.array_equal(as_numbers(a), as_numbers(b), equal_nan=True)
