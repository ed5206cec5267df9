"""Rough counts of distinct values, from a bitmap of hashes. They decide between a list and a hash table."""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.layouts import COUNT_WIDTH, X, Y
from fsql_udfs.compiler.jit import Record, inner
from fsql_udfs.compiler.memory import int64s, stack, zero
from fsql_udfs.kernels.input.columns import column_at
from fsql_udfs.kernels.state import hash_of

SAMPLE = 1024  # rows from which to judge
_BLOCK_BITS, _LIST_BITS = 1 << 16, 1 << 21


@inner
def hardly_repeats(x: Record) -> bool:
    """Whether a block's numbers come from over 30,000 or so, apart from a few common ones such as NULL."""
    if x.distinct or x.rows < SAMPLE // 4 or column_at(x.column).kind == layouts.CATEGORY:
        return False
    seen = int64s(zero(stack(_BLOCK_BITS // 4), _BLOCK_BITS // 4))  # two bits each: seen once, and twice
    distinct = repeated = 0
    for i in range(x.rows):
        bit = 2 * (hash_of(int64s(x.keys)[i], 0) & (_BLOCK_BITS - 1))
        before = (seen[bit >> 6] >> (bit & 63)) & 3
        distinct, repeated = distinct + (before == 0), repeated + (before == 1)
        seen[bit >> 6] |= (2 * before + 1 & 3) << (bit & 63)
    return bool(repeated <= 3 + distinct**2 / 40_000)


@inner
def fewest_distinct(state: Record) -> int:
    """A lower bound on a list's distinct cells. At 100,000 it is 2.4% too low."""
    keys, seen, distinct = int64s(state.cells), np.zeros(_LIST_BITS // 64, np.uint64), 0
    for at in range(0, COUNT_WIDTH * state.count, COUNT_WIDTH):
        hashed = np.uint64(hash_of(keys[at + X], keys[at + Y]) & (_LIST_BITS - 1))
        word, bit = hashed >> np.uint64(6), np.uint64(1) << (hashed & np.uint64(63))
        distinct += not seen[word] & bit
        seen[word] |= bit
    return distinct
