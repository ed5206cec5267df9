"""Adding up neighbouring cells before a summary is first rounded, so that few are left to sort.

Only cells that rounding would put in one bucket anyway are added up. For that, the buckets used here must be
finer than rounding's, so more of them must be in use; and none may be so heavy that rounding would split it.
Both are checked in a small table, where buckets that collide only seem fewer and heavier.
"""

import numpy as np

from fsql_udfs.common.arrays import Bools, Floats
from fsql_udfs.common.layouts import WEIGHT, X, Y
from fsql_udfs.compiler.bits import as_int, bit_length, shifted
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import float64s, int64s
from fsql_udfs.kernels.counts.cells import FINEST, WIDTH
from fsql_udfs.kernels.counts.sorting import rank
from fsql_udfs.kernels.input.keys import MISSING, MIXER

_PLACES, _NEARBY_BITS = 1 << 16, 5
_SAMPLE, _BITS_IN_A_GAP = 512, 4  # a typical gap between sampled keys is cut into 16 to 32 buckets


@inner
def _fine_shift(state: Record) -> int:
    """Low bits that a key can probably lose."""
    sample, gaps, step = np.empty(_SAMPLE, np.int64), np.zeros(65, np.int64), state.count // _SAMPLE
    for i in range(_SAMPLE):
        sample[i] = int64s(state.cells)[WIDTH * step * i + X]
    keys = rank(sample)
    for i in range(1, len(keys)):
        gaps[bit_length(keys[i] - keys[i - 1])] += 1
    median, below = 0, 0
    while 2 * below < len(keys) - 1:
        median += 1
        below += gaps[median]
    return max(median - 1 - _BITS_IN_A_GAP, 0)


@inlined
def _place_of(bucket: int) -> int:
    return (bucket + (bucket >> 63 & _PLACES // 2)) & (_PLACES - 1)


@inner
def _halved(mass: Floats) -> Floats:
    """The weights of buckets that are twice as wide."""
    halved = np.empty(len(mass) // 2)
    for place in range(len(halved)):
        halved[place] = mass[2 * place] + mass[2 * place + 1]
    return halved


@inner
def _crowded(mass: Floats) -> Bools:
    """For each run of 32 buckets, whether a heavy one is in or beside it. Later rows may gather there too."""
    limit, crowded = 8 * mass.sum() / FINEST, np.zeros(len(mass) >> _NEARBY_BITS, np.bool_)
    for place in range(len(mass)):
        if mass[place] > limit:
            for step in range(-1, 2):
                crowded[((place >> _NEARBY_BITS) + step) % len(crowded)] = True
    return crowded


@inner
def add_up_neighbours(state: Record) -> None:
    """Shorten a summary that has no grid, in place. It is left a list."""
    keys, weights, words = int64s(state.cells), float64s(state.cells), WIDTH * state.count
    shift, mass, recent = _fine_shift(state), np.zeros(_PLACES), np.zeros(_PLACES, np.int32)
    for at in range(0, words, WIDTH):
        mass[_place_of(keys[at + X] >> shift)] += weights[at + WEIGHT] * (keys[at + X] != MISSING)
    if np.count_nonzero(mass) <= FINEST:
        return
    coarser, halved = 0, _halved(mass)
    while np.count_nonzero(halved) > FINEST:
        mass, halved, coarser = halved, _halved(halved), coarser + 1
    end, bits, crowded = WIDTH, shift + coarser, _crowded(mass)
    for at in range(WIDTH, words, WIDTH):
        x, y, weight = keys[at + X], keys[at + Y], weights[at + WEIGHT]
        place = _place_of(x >> shift) >> coarser
        x = x if crowded[place >> _NEARBY_BITS] | (x == MISSING) else x >> bits << bits
        slot = (place + shifted((y ^ shifted(y, 32)) * MIXER, 48)) & (_PLACES - 1)
        earlier = as_int(recent[slot])
        if (keys[earlier + X] == x) & (keys[earlier + Y] == y):
            weights[earlier + WEIGHT] += weight
        else:
            keys[end + X], keys[end + Y], weights[end + WEIGHT], recent[slot] = x, y, weight, end
            end += WIDTH
    state.count, state.listed = end // WIDTH, True
