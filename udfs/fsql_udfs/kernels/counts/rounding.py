"""Rounding a continuous axis into a bounded number of buckets.

A bucket is the range of keys that differ only in their lowest `bits` bits, and rounding gives each key the
lowest key of its bucket. Most buckets have `shift` such bits: the fewest with which few enough buckets are
in use. That number depends only on which values occur, and only grows as rows arrive, so neither the order
of the rows nor the number of threads matters.

A bucket that would hold too large a share of the weight (a tight cluster, a sentinel) is halved until its
halves do not. While rows still arrive, buckets are kept to half that share, so that each final bucket can
be made of whole earlier ones.
"""

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.compiler.bits import bit_length
from fsql_udfs.compiler.jit import inlined, inner
from fsql_udfs.kernels.input.keys import MISSING

_SPARE = 4  # times as many pieces as a heavy bucket needs, while rows still arrive


@inner
def totals(ids: Ints, weights: Floats, size: int) -> Floats:
    """The weight of each id."""
    sums = np.zeros(size)
    for i in range(len(ids)):
        sums[ids[i]] += weights[i]
    return sums


@inner
def _least_shift(keys: Ints, size: int, most_buckets: int) -> int:
    parted_at = np.zeros(65, np.int64)
    for i in range(1, size):
        parted_at[bit_length(keys[i - 1] ^ keys[i])] += 1
    shift, buckets = 0, size
    while buckets > most_buckets:
        shift += 1
        buckets -= parted_at[shift]
    return shift


@inlined
def _ceiling(keys: Ints, mass: Floats, first: int, size: int, shift: int, limit: float) -> tuple[int, int]:
    """Where the bucket that starts at `first` ends, and the most bits that its pieces may have.

    The thin edges of a cluster stay as fine as its middle, since later rows may gather there.
    """
    end, held, apart = first + 1, mass[first], shift  # with `apart` bits, each key is still alone
    while end < size and bit_length(keys[first] ^ keys[end]) <= shift:
        end, held, apart = end + 1, held + mass[end], min(apart, bit_length(keys[end - 1] ^ keys[end]) - 1)
    if held <= limit or end == first + 1:
        return end, shift
    return end, max(apart, _least_shift(keys[first:end], end - first, int(_SPARE * held / limit)))


@inlined
def _enclosed(keys: Ints, first: int, stop: int, size: int, bits: int) -> bool:
    """Whether the buckets on both sides are in use. If not, sorted rows may be about to fill this one."""
    if first == 0 or stop == size:
        return False
    bucket = keys[first] >> bits
    return bool((keys[first - 1] >> bits) + 1 == bucket and bucket + 1 == keys[stop] >> bits)


@inner
def partition(
    keys: Ints, mass: Floats, shift: int, most_buckets: int, share: float, final: bool
) -> tuple[Ints, Ints, Ints, int]:
    """The bucket of each ascending key, the lowest key and the bits of each bucket, and the new shift."""
    size = len(keys) - (keys[-1] == MISSING)
    shift = max(shift, _least_shift(keys, size, most_buckets))
    total = 0.0
    for i in range(size):
        total += mass[i]
    limit = total * share * (1 + 1e-9 if final else 0.5)
    bucket_of, lows, bucket_bits = np.empty_like(keys), np.empty_like(keys), np.empty_like(keys)
    first = buckets = end = ceiling = 0
    while first < len(keys):
        key, stop = keys[first], first + 1
        if first >= end:
            end, ceiling = _ceiling(keys, mass, first, size, shift, np.inf if final else limit)
        bits = min(ceiling, max(bit_length(key ^ MISSING) - 1, 0)) if mass[first] <= limit else 0
        if first:
            bits = min(bits, bit_length(key ^ keys[first - 1]) - 1)
        while bits:
            stop, held = first + 1, mass[first]
            while stop < size and bit_length(key ^ keys[stop]) <= bits and held <= limit:
                stop, held = stop + 1, held + mass[stop]
            if held > limit:
                bits = bit_length(key ^ keys[stop - 1]) - 1
            elif (
                final
                or (bits == shift and first > 0 and stop < size)
                or _enclosed(keys, first, stop, size, bits)
            ):
                break
            else:
                bits -= 1
            stop = first + 1
        for i in range(first, stop):
            bucket_of[i] = buckets
        lows[buckets], bucket_bits[buckets] = key >> bits << bits, bits
        first, buckets = stop, buckets + 1
    return bucket_of, lows[:buckets], bucket_bits[:buckets], shift
