"""Arrow batches as small level codes or as scaled numbers, by rules that an earlier pass has learnt."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fsql_udfs.accumulators.base import FromSettings
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.accumulators.summaries import values_of
from fsql_udfs.common.arrays import Array, Bools, Cube, Floats, Ints, Matrix, ReadOnly, Vector
from fsql_udfs.common.kinds import as_numbers
from fsql_udfs.compiler.bits import float_of
from fsql_udfs.compiler.jit import jit
from fsql_udfs.compiler.simd import LANES
from fsql_udfs.kernels.input.keys import MISSING, WIDE_KEY, key_of

MOST_CODES = 1 << 16
_INFINITY = 0x7FF << 52  # its key
_STRIP = 512
_FEW_CUTS = 24  # up to here, comparing with every cut beats a search


@dataclass(frozen=True)
class Levels:
    """One column's levels, ascending by key. Missing codes come last but for NULL."""

    ordered: bool
    keys: Ints  # a category's key; or the first key of a level that runs up to the next level's
    weights: Floats


@dataclass(frozen=True)
class Rule:
    """A column's codes: a value whose key is at least `keys[i]`, and below the next, gets `codes[i]`.

    As a number it is taken as (value - centre) / unit, so that sums neither cancel nor overflow.
    """

    keys: Ints
    codes: Ints
    size: int
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, levels: Levels, keys: Ints, integers: bool) -> Self:
        """The rule for a column that holds these ascending keys.

        Ordered levels keep their order, and get a middle value as centre and half the range as unit.
        Categories go commonest first; the rarest may share a code.
        """
        size = max(1, min(len(levels.keys), MOST_CODES))
        if levels.ordered or not len(levels.keys):
            return cls(levels.keys, np.arange(size), size, *_centre_and_unit(keys, integers))
        codes = np.empty(len(levels.keys), np.int64)
        codes[np.argsort(-levels.weights, kind="stable")] = np.minimum(np.arange(len(codes)), size - 1)
        changes = np.flatnonzero(np.diff(codes, prepend=-1))
        return cls(levels.keys[changes], codes[changes], size)

    def write(self, column: pa.Array, out: Array) -> None:
        """Put the code of each value in `out`."""
        doubles = pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and self._narrow)
        words = as_numbers(column).view(np.int64) if doubles else keys_of(column)
        _place(words, doubles, self.keys, self.codes, out)

    @cached_property
    def _narrow(self) -> bool:
        """Whether doubles are precise enough to sort integers into these levels."""
        return bool(np.all((self.keys == MISSING) | ((self.keys > ~WIDE_KEY) & (self.keys < WIDE_KEY))))


def _centre_and_unit(keys: Ints, integers: bool) -> tuple[float, float]:
    first, stop = keys.searchsorted([-MISSING, MISSING] if integers else [-_INFINITY, _INFINITY]).tolist()
    if first == stop:
        return 0.0, 1.0
    low, middle, high = values_of(keys[[first, (first + stop) // 2, stop - 1]], integers).tolist()
    return middle, max(high / 2 - low / 2, sys.float_info.min)


class CodedBatch(NamedTuple):
    """Some coded rows."""

    codes: Array  # columns by rows
    weights: Floats | None
    tiles: Array | None = None  # the codes' low bytes again, as sets of LANES columns by rows by lanes


@dataclass(frozen=True)
class Coding:
    """The rules of some columns. Rows without a label, and rows whose weight is 0 or NULL, are left out."""

    names: tuple[str, ...]
    rules: tuple[Rule, ...]
    label: str | None = None
    weight: str | None = None

    @cached_property
    def sizes(self) -> Ints:
        """The number of codes of each column."""
        return np.array([rule.size for rule in self.rules], np.int64)

    def columns(self, positions: Ints) -> list[str]:
        """What a batch must hold for the columns at these positions."""
        names = [*(self.names[position] for position in positions), self.label, self.weight]
        return list(dict.fromkeys(name for name in names if name is not None))

    def code_type(self, positions: Ints) -> np.dtype[np.unsignedinteger]:
        """The narrowest type for the codes of these columns."""
        return np.dtype(np.uint8 if self.sizes[positions].max() <= 256 else np.uint16)

    def code(self, batch: pa.RecordBatch, positions: Ints) -> CodedBatch:
        """The codes of some columns."""
        codes = np.empty((len(positions), batch.num_rows), self.code_type(positions))
        for position, out in zip(positions, codes, strict=True):
            self.rules[position].write(batch.column(self.names[position]), out)
        return CodedBatch(*self._usable(batch, codes))

    def numbers(self, batch: pa.RecordBatch, positions: Ints) -> tuple[Floats, Floats | None]:
        """Some ordered columns by rows, with NaN for what is not finite; and the weights."""
        values = np.empty((len(positions), batch.num_rows))
        for position, out in zip(positions, values, strict=True):
            rule = self.rules[position]
            _scale(as_numbers(batch.column(self.names[position])), rule.centre, rule.unit, out)
        return self._usable(batch, values)

    def _usable(self, batch: pa.RecordBatch, matrix: Array) -> tuple[Array, Floats | None]:
        kept: Bools = np.ones(batch.num_rows, bool)
        if self.label is not None:
            kept &= keys_of(batch.column(self.label)) != MISSING
        weights = None if self.weight is None else as_numbers(batch.column(self.weight))
        if weights is not None:
            kept &= weights > 0
            weights = weights[kept]
        return matrix if kept.all() else matrix.compress(kept, axis=1), weights


@dataclass
class CodedRows(FromSettings):
    """An accumulator that keeps the codes of the columns at `positions`, in no fixed order of rows."""

    coding: Coding
    positions: Ints
    tiled: bool = False  # whether to keep `CodedBatch.tiles` too

    def __post_init__(self) -> None:
        self.blocks: list[CodedBatch] = []

    @property
    def columns(self) -> Sequence[str]:
        """The columns that `update` reads."""
        return self.coding.columns(self.positions)

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        block = self.coding.code(batch, self.positions)
        self.blocks.append(block._replace(tiles=_tiles(block.codes)) if self.tiled else block)

    def merge(self, other: Self) -> None:
        """Add the rows that `other` has seen."""
        self.blocks += other.blocks


@jit()
def _place(
    words: ReadOnly[Ints], doubles: bool, firsts: Ints, codes: Ints, out: Vector[np.uint8 | np.uint16]
) -> None:
    """For each key, or the bits of a double, the code of the last of `firsts` that is not above it."""
    keys, places = np.empty(_STRIP, np.int64), np.empty(_STRIP, np.uint64)
    for start in range(0, len(words), _STRIP):
        some, target = words[start : start + _STRIP], out[start : start + _STRIP]
        for row in range(len(some)):
            keys[row] = key_of(float_of(some[row])) if doubles else some[row]
            places[row] = 0
        span = len(firsts)
        if span <= _FEW_CUTS:
            for first in firsts[1:]:
                for row in range(len(some)):
                    places[row] += np.uint64(first <= keys[row])
            span = 1
        while span > 1:  # a binary search without branches, for all rows in step
            half = np.uint64(span >> 1)
            for row in range(len(some)):
                places[row] += half * np.uint64(firsts[places[row] + half] <= keys[row])
            span -= span >> 1
        for row in range(len(some)):
            target[row] = codes[places[row]]


@jit()
def _tiles(codes: Matrix[np.uint8 | np.uint16]) -> Cube[np.uint8]:
    tiles = np.zeros((-(-len(codes) // LANES), codes.shape[1], LANES), np.uint8)
    for start in range(0, codes.shape[1], _STRIP):
        for column in range(len(codes)):
            some = codes[column, start : start + _STRIP]
            tile, lane = tiles[column // LANES, start:], column % LANES
            for row in range(len(some)):
                tile[row, lane] = some[row]
    return tiles


@jit()
def _scale(values: ReadOnly[Floats], centre: float, unit: float, out: Floats) -> None:
    factor = 1 / unit
    for row in range(len(values)):
        value = (values[row] - centre) * factor
        out[row] = value if abs(value) < np.inf else np.nan
