"""Arrow batches as small level codes or as scaled numbers, by rules that an earlier pass has learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fsql_udfs.arrays import Array, Bools, Floats, Ints
from fsql_udfs.jit import jit
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kinds import as_numbers
from fsql_udfs.levels import Levels
from fsql_udfs.states import keys_of

MOST_CODES = 1 << 16
_FEW_CUTS = 24  # up to here, comparing with every cut beats a search


@dataclass(frozen=True)
class Rule:
    """A column's codes: a value whose key is at least `keys[i]`, and below the next, gets `codes[i]`.

    As a number, a value is taken as (value - centre) / unit, so that sums neither cancel nor overflow.
    """

    keys: Ints
    codes: Ints | None  # None for 0, 1, 2 ...
    size: int
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, levels: Levels) -> Self:
        """Ordered levels keep their order. Categories go commonest first, and the rarest share the last code."""
        size = max(1, min(len(levels.keys), MOST_CODES))
        if levels.ordered or not len(levels.keys):
            return cls(levels.keys, None, size)
        codes = np.empty(len(levels.keys), np.int64)
        codes[np.argsort(-levels.weights, kind="stable")] = np.minimum(np.arange(len(codes)), size - 1)
        changes = np.flatnonzero(np.diff(codes, prepend=-1))
        return cls(levels.keys[changes], codes[changes], size)

    def write(self, keys: Ints, out: Array) -> None:
        """Put the code of each key in `out`."""
        if self.codes is None:
            _place(keys, self.keys, out)
        else:
            places = np.empty(len(keys), np.int64)
            _place(keys, self.keys, places)
            out[:] = self.codes[places]


class Block(NamedTuple):
    """Some coded rows."""

    codes: Array  # columns by rows
    weights: Floats | None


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

    def code(self, batch: pa.RecordBatch, positions: Ints) -> Block:
        """The codes of some columns."""
        codes = np.empty((len(positions), batch.num_rows), self.code_type(positions))
        for position, out in zip(positions, codes, strict=True):
            self.rules[position].write(keys_of(batch.column(self.names[position])), out)
        return Block(*self._usable(batch, codes))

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
class CodedRows:
    """An accumulator that keeps the codes of the columns at `positions`, in no fixed order of rows."""

    coding: Coding
    positions: Ints

    def __post_init__(self) -> None:
        self.blocks: list[Block] = []

    @property
    def columns(self) -> Sequence[str]:
        """The columns that `update` reads."""
        return self.coding.columns(self.positions)

    def empty(self) -> Self:
        """A new accumulator with the same settings and no rows."""
        return replace(self)

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        self.blocks.append(self.coding.code(batch, self.positions))

    def merge(self, other: Self) -> None:
        """Add the rows that `other` has seen."""
        self.blocks += other.blocks


@jit()
def _place(keys: Ints, firsts: Ints, out: Array) -> None:
    """For each key, the last of the ascending `firsts` that is not above it, or else 0."""
    if len(firsts) > _FEW_CUTS:
        for row in range(len(keys)):
            low, span = 0, len(firsts)
            while span > 1:
                half = span >> 1
                low += half * (firsts[np.uint64(low + half)] <= keys[row])
                span -= half
            out[row] = low
        return
    below = np.empty(512, np.int64)
    for start in range(0, len(keys), 512):
        some, target = keys[start : start + 512], out[start : start + 512]
        for row in range(len(some)):
            below[row] = 0
        for level in range(1, len(firsts)):
            first = firsts[level]
            for row in range(len(some)):
                below[row] += first <= some[row]
        for row in range(len(some)):
            target[row] = below[row]


@jit()
def _scale(values: Floats, centre: float, unit: float, out: Floats) -> None:
    factor = 1 / unit
    for row in range(len(values)):
        value = (values[row] - centre) * factor
        out[row] = value if abs(value) < np.inf else np.nan
