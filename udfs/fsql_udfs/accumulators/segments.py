"""The values of `by` that name a segment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.values import to_python
lazy from fsql_udfs.accumulators.states import keys_of

Key = tuple[Any, ...]


def segment_keys(values: pa.Table | pa.RecordBatch) -> list[Key]:
    """Each row as a tuple. NaN, being missing, is None; instants are in UTC, where no hour repeats."""
    columns = []
    for column in values.columns:
        if getattr(column.type, "tz", None):
            column = column.cast(pa.timestamp(column.type.unit, "UTC"))
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        columns.append(to_python(column))
    return list(zip(*columns, strict=True))


def sizes_of(columns: Sequence[pa.Array | pa.ChunkedArray]) -> dict[Key, int]:
    """The result of a query that lists a count of rows, and then the columns of `by`."""
    counts, *values = columns
    return dict(zip(segment_keys(pa.table(values, [""] * len(values))), counts.to_pylist(), strict=True))


def key_columns(keys: Sequence[Key]) -> list[list[Any]]:
    """The values of each column of `by`."""
    return [list(map(itemgetter(place), keys)) for place in range(len(keys[0]) if keys else 0)]


def ascending(keys: Sequence[Key]) -> list[int]:
    """The order that sorts segments, with NULL last."""
    order = list(range(len(keys)))
    for values in reversed(key_columns(keys)):
        last = [at for at in order if values[at] is None] if None in values else []
        known = [at for at in order if values[at] is not None] if last else order
        order = sorted(known, key=values.__getitem__) + last
    return order


class Numbering:
    """Numbers the distinct rows of some columns 0, 1, ..., over any number of batches."""

    def __init__(self) -> None:
        self.keys: list[Key] = []  # of each number
        self._tables: dict[int, _Numbers] = defaultdict(_Numbers)

    def number(self, values: pa.RecordBatch) -> Ints:
        """Each row's number. Only the rows that are new become Python objects."""
        numbers = self._tables[0].number(keys_of(values[0]))
        for place in range(1, values.num_columns):
            own = self._tables[place].number(keys_of(values[place]))
            numbers = self._tables[-place].number(numbers << 32 | own)
        if len(new := np.flatnonzero(numbers >= len(self.keys))):
            self.keys += segment_keys(values.take(new[np.unique(numbers[new], return_index=True)[1]]))
        return numbers

    def number_all(self, batches: Iterable[pa.RecordBatch]) -> Ints:
        """`number` for the rows of some batches."""
        return np.concatenate([np.empty(0, np.int64), *map(self.number, batches)])


class _Numbers:
    """Numbers 64-bit words."""

    def __init__(self) -> None:
        self._words, self._numbers = np.empty(0, np.int64), np.empty(0, np.int64)

    def number(self, words: Ints) -> Ints:
        coded = pa.array(words).dictionary_encode()
        order = np.argsort(distinct := coded.dictionary.to_numpy())
        distinct = distinct[order]
        places = np.searchsorted(self._words, distinct)
        new = self._words.take(places, mode="clip") != distinct if len(self._words) else places == 0
        if new.any():
            self._numbers = np.insert(self._numbers, places[new], len(self._words) + np.arange(new.sum()))
            self._words = np.insert(self._words, places[new], distinct[new])
        numbers = np.empty(len(distinct), np.int64)
        numbers[order] = self._numbers[places + np.cumsum(new) - new]
        return np.asarray(numbers[coded.indices.to_numpy()])
