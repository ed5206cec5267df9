"""Reading a list or a map as entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fsql.engines.arrow.frames import plain_values
from fsql.engines.arrow.table import recode
from fsql.engines.base import Part, Recoding
from fsql_udfs.accumulators.base import FromSettings
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind, kind_of

MOST_ITEMS = 2_000_000
_ENTRIES_AT_ONCE = 1 << 21
_ABSENT = {Kind.NUMBER: 0, Kind.BOOLEAN: False, Kind.CATEGORY: None}


class Entries(NamedTuple):
    """The items of some rows, as a sparse matrix in coordinate form. No row has an item twice."""

    rows: Ints  # ascending
    items: Ints  # positions in `Items.keys`
    values: pa.Array


def layout_of(column: str, arrow: pa.DataType) -> Part | None:
    """How any item of a list or a map is read; None if a column of this type has no items."""
    if pa.types.is_map(arrow):
        key, value, container = arrow.key_type, arrow.item_type, "map"
    elif not pa.types.is_nested(arrow) or not hasattr(arrow, "value_type"):
        return None
    elif pa.types.is_struct(inner := arrow.value_type) and inner.names == ["key", "value"]:
        key, value, container = inner[0].type, inner[1].type, "pairs"
    else:
        key, value, container = inner, pa.int64(), "list"
    discrete = (
        kind_of(key) in (Kind.CATEGORY, Kind.BOOLEAN) or pa.types.is_integer(key) or pa.types.is_date(key)
    )
    if discrete and kind_of(value) in _ABSENT and "binary" not in f"{key} {value}":
        return Part(column, container, "", _ABSENT[kind_of(value)])
    return None


@dataclass(frozen=True, eq=False)
class Items:
    """Some items of one column. The value of a list's item is how often the row holds it."""

    layout: Part
    keys: pa.Array
    recodings: tuple[Recoding, ...] = ()
    numbered: bool = False  # whether the column is known to hold only the keys 0, 1, ..., none twice in a row

    def only(self, positions: Sequence[int], recodings: tuple[Recoding, ...]) -> Self:
        """The items at some ascending positions, with recodings of their values."""
        if len(positions) == len(self.keys):
            return replace(self, recodings=recodings)
        return replace(self, keys=self.keys.take(positions), recodings=recodings, numbered=False)

    @cached_property
    def absent(self) -> pa.Array:
        """The value of an item in a row that lacks it, as an array of one."""
        return self._values(pa.array([self.layout.absent]))

    def entries(self, column: pa.Array) -> Iterator[Entries]:
        """The entries of these items, for a bounded number of rows at a time."""
        for rows, keys, values in flattened(column):
            if self.numbered:
                yield Entries(rows, keys.to_numpy(), self._values(values))
                continue
            items = pc.index_in(self._comparable(keys), self.keys).fill_null(-1).to_numpy()
            if (items < 0).any():
                kept = np.flatnonzero(items >= 0)
                rows, items, values = rows[kept], items[kept], values and values.take(kept)
            places, counts = np.unique(rows * len(self.keys) + items, return_counts=True)
            if values is None:
                (rows, items), values = np.divmod(places, len(self.keys)), pa.array(counts)
            elif len(places) < len(items):
                key = self.keys[places[counts.argmax()] % len(self.keys)].as_py()
                raise FsqlError(f"A row of {self.layout.column!r} has the key {key!r} twice. Sum them first.")
            yield Entries(rows, items, self._values(values))

    def dense(self, column: pa.Array) -> list[pa.Array]:
        """A plain column for each item."""
        places, values = np.zeros((len(self.keys), len(column)), np.int32), [self.absent]
        for found in self.entries(column):
            places[found.items, found.rows] = sum(map(len, values)) + np.arange(len(found.rows))
            values.append(found.values)
        return list(map(pa.concat_arrays(values).take, places))

    def _comparable(self, keys: pa.Array) -> pa.Array:
        try:
            return keys.cast(self.keys.type)
        except pa.ArrowException:
            raise FsqlError(f"The items of {self.layout.column!r} differ in type. Cast them alike.") from None

    def _values(self, values: pa.Array) -> pa.Array:
        common: dict[Any, pa.DataType] = {int: pa.float64(), bool: pa.bool_()}
        values = plain_values(values).cast(
            common.get(type(self.layout.absent), pa.large_string()), safe=False
        )
        for recoding in self.recodings:
            values = recode(values, recoding)
        return values


def flattened(column: pa.Array) -> Iterator[tuple[Ints, pa.Array, Any]]:
    """The row, the key and the value of each element of a column. A plain list has None for values."""
    if pa.types.is_map(column.type):
        column = column.view(pa.list_(column.type.field(0)))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // _ENTRIES_AT_ONCE)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(column)]):
        elements = column[start:stop].flatten()
        keys, values = elements.flatten() if pa.types.is_struct(elements.type) else (elements, None)
        keys = plain_values(keys)
        keys = keys.cast(pa.large_string()) if kind_of(keys.type) is Kind.CATEGORY else keys
        yield np.repeat(np.arange(start, stop), lengths[start:stop]), keys, values


@dataclass
class Vocabulary(FromSettings):
    """The distinct items of some columns."""

    columns: Sequence[str]

    def __post_init__(self) -> None:
        self.found: dict[str, pa.Array] = {}

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        for name, column in zip(self.columns, batch.columns, strict=True):
            for _, keys, _ in flattened(column):
                self._add(name, keys)

    def merge(self, other: Self) -> None:
        """Add the items that another has seen."""
        for name, keys in other.found.items():
            self._add(name, keys)

    def _add(self, name: str, keys: pa.Array) -> None:
        self.found[name] = pc.unique(pa.chunked_array([self.found.get(name, keys[:0]), keys])).drop_null()
        if len(self.found[name]) > MOST_ITEMS:
            raise FsqlError(
                f"Column {name!r} has over {MOST_ITEMS:,} distinct items. Drop the rare ones in a query, "
                "or leave the column out of expand=."
            )


@dataclass
class Occurrences(FromSettings):
    """The number of rows that have each item."""

    items: Items

    def __post_init__(self) -> None:
        self.columns, self.counts = [self.items.layout.column], np.zeros(len(self.items.keys), np.int64)

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        for found in self.items.entries(batch[0]):
            self.counts += np.bincount(found.items, minlength=len(self.counts))

    def merge(self, other: Self) -> None:
        """Add the rows that another has seen."""
        self.counts += other.counts
