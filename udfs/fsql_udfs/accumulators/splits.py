"""Rules that assign rows to parts, one batch at a time. A part is a fold or a class.

Each rule gives a list of keys and, for each row, its position in that list.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fsql_udfs.common.arrays import Array
from fsql_udfs.common.kinds import as_numbers, kind_of
from fsql_udfs.common.values import to_python

Dealt = tuple[Sequence[Hashable], Array]

_ROWS_DIGESTED = 8


@dataclass(frozen=True)
class AtRandom:
    """Each row goes to one of the parts 0..count-1 by a draw that repeats for the same batches."""

    count: int = 1
    seed: int = 0
    column: None = None

    def deal(self, batch: pa.RecordBatch) -> Dealt:
        """The keys, and each row's place among them. Equal rows are spread like any others."""
        heads = batch.slice(0, _ROWS_DIGESTED).columns
        digest = crc32(b"".join(_digest(head).tobytes() for head in heads))
        draws = np.random.default_rng([self.seed, digest]).integers(self.count, size=batch.num_rows)
        return range(self.count), draws


@dataclass(frozen=True)
class ByValue:
    """One part for each value of `column`, keyed by that value; None for NULL and NaN."""

    column: str

    def deal(self, batch: pa.RecordBatch) -> Dealt:
        """The keys, and each row's place among them."""
        coded = pc.dictionary_encode(plain(batch[self.column]), null_encoding="encode")
        return [key if key == key else None for key in to_python(coded.dictionary)], coded.indices.to_numpy()


@dataclass(frozen=True)
class ByHash:
    """Parts 0..count-1 that keep together the rows with one value of `column`."""

    column: str
    count: int
    seed: int = 0

    def deal(self, batch: pa.RecordBatch) -> Dealt:
        """The keys, and each row's place among them."""
        mixed = _digest(batch[self.column]) + np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed ^ (mixed >> 30)) * np.uint64(multiplier)
        return range(self.count), (mixed >> 32) % self.count


@dataclass(frozen=True)
class ByRange:
    """A row's part counts the `cuts` at or below `as_numbers` of its `column`; None for NULL and NaN."""

    column: str
    cuts: tuple[float, ...]

    def deal(self, batch: pa.RecordBatch) -> Dealt:
        """The keys, and each row's place among them."""
        values = as_numbers(batch[self.column])
        places = np.where(np.isnan(values), len(self.cuts) + 1, np.searchsorted(self.cuts, values, "right"))
        return [*range(len(self.cuts) + 1), None], places


Parts = AtRandom | ByValue | ByHash | ByRange


def plain(column: pa.Array) -> pa.Array:
    """A column without its dictionary encoding, if it has one."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _digest(column: pa.Array) -> Array:
    """64 bits for each row that depend on its value alone."""
    if kind_of(column.type).ordered:
        values = as_numbers(column)
        return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    coded = pc.dictionary_encode(plain(column), null_encoding="encode")
    digests = [crc32(repr(value).encode()) for value in coded.dictionary.to_pylist()]
    return np.asarray(np.array(digests, np.uint64)[coded.indices.to_numpy()])
