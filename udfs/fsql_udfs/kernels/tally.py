"""The tally of a weighted summary: for each label value, sums of the powers of its rows' weights.

From it, `accumulators.sampling_weights` tells how many rows the weights are worth. It is an array of `TALLY`
on the heap, ascending by key. Past `_MOST_LABELS` values, one entry with the key `MISSING` stands for all.
"""

from typing import Annotated

import numpy as np

from fsql_udfs.common.arrays import Array
from fsql_udfs.common.layouts import MOST_WHOLE_NUMBERS as _MOST_LABELS
from fsql_udfs.compiler.bits import bits_of, float_of
from fsql_udfs.compiler.jit import Record, helper, inlined, inner
from fsql_udfs.compiler.memory import Pointer, copy, record, resized, stack
from fsql_udfs.kernels.input.keys import MISSING, WIDE

# The sums are of each weight over the heaviest, so that no scale overflows.
TALLY, _tally_at = record(
    key=np.int64,
    heaviest=np.float64,
    sum=np.float64,
    squares=np.float64,
    fourths=np.float64,
    fractional=np.int64,  # whether some weight is not a count
)
TALLY_BYTES = TALLY.itemsize
Tallies = Annotated[Array, TALLY]


@inlined
def _entry(state: Record, place: int) -> Record:
    return _tally_at(state.tally + place * TALLY_BYTES)


@inlined
def _place_of(state: Record, key: int) -> int:
    """The place of the last entry whose key is not above this one, or else 0."""
    place, size = 0, state.tallied
    while size > 1:
        half = size >> 1
        place += half * (_entry(state, place + half).key <= key)
        size -= half
    return place


@inlined
def _add_entry(entry: Record, other: Record) -> None:
    heaviest = max(entry.heaviest, other.heaviest)
    mine, theirs = entry.heaviest / heaviest, other.heaviest / heaviest
    entry.heaviest, entry.sum = heaviest, entry.sum * mine + other.sum * theirs
    entry.squares = entry.squares * mine**2 + other.squares * theirs**2
    entry.fourths = entry.fourths * mine**4 + other.fourths * theirs**4
    entry.fractional |= other.fractional


@inner
def _new_entry(state: Record, key: int) -> int:
    """The place of a key that has no entry yet."""
    if state.tallied and (key == MISSING or state.tallied == _MOST_LABELS):
        for place in range(1, state.tallied):
            _add_entry(_entry(state, 0), _entry(state, place))
        _entry(state, 0).key, state.tallied = MISSING, 1
        return 0
    state.tally, place = resized(state.tally, TALLY_BYTES * (state.tallied + 1)), int(state.tallied)
    while place and _entry(state, place - 1).key > key:
        copy(state.tally + place * TALLY_BYTES, state.tally + (place - 1) * TALLY_BYTES, TALLY_BYTES)
        place -= 1
    entry = _entry(state, place)
    entry.key, entry.fractional, state.tallied = key, 0, state.tallied + 1
    entry.heaviest = entry.sum = entry.squares = entry.fourths = 0.0
    return place


@inlined
def _entry_for(state: Record, key: int) -> Record:
    place = _place_of(state, key)
    if not state.tallied or (_entry(state, place).key != key and _entry(state, place).key != MISSING):
        place = _new_entry(state, key)
    return _entry(state, place)


@inlined
def tally_weight(state: Record, label: int, weight: float) -> None:
    """Add one row's positive weight."""
    entry = _entry_for(state, label)
    if weight > entry.heaviest:
        share, entry.heaviest = entry.heaviest / weight, weight
        entry.sum, entry.squares, entry.fourths = (
            entry.sum * share,
            entry.squares * share**2,
            entry.fourths * share**4,
        )
    share = weight / entry.heaviest
    entry.sum, entry.squares, entry.fourths = (
        entry.sum + share,
        entry.squares + share**2,
        entry.fourths + share**4,
    )
    entry.fractional |= (weight != np.floor(weight)) | (weight >= WIDE)


@helper(fastmath={"reassoc"})
def tally_label(state: Record, label: int, labels: Pointer, weights: Pointer, count: int) -> None:
    """`tally_weight`, in SIMD lanes, for all rows with one label. Some must have a positive weight."""
    greatest = fractional = 0
    for i in range(count):  # positive doubles sort as their bits do
        greatest = max(greatest, bits_of(weights[i]) * (labels[i] == label))
    heaviest, total, squares, fourths = float_of(greatest), 0.0, 0.0, 0.0
    for i in range(count):
        weight = float_of(bits_of(weights[i]) * (labels[i] == label))
        share = weight / heaviest
        total, squares, fourths = total + share, squares + share**2, fourths + share**4
        fractional |= weight != np.floor(weight)
    entry = _tally_at(stack(TALLY_BYTES))
    entry.heaviest, entry.sum, entry.squares, entry.fourths = heaviest, total, squares, fourths
    entry.fractional = fractional | (heaviest >= WIDE)
    _add_entry(_entry_for(state, label), entry)


@inner
def merge_tallies(target: Record, source: Record) -> None:
    """Add one tally to another. The entries of `source` may repeat, in any order."""
    for place in range(source.tallied):
        _add_entry(_entry_for(target, _entry(source, place).key), _entry(source, place))
