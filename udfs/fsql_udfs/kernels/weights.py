"""The weight of each of a block's rows."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.columns import (
    BLOCK_ROWS,
    aim,
    column_at,
    key_at,
)
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kernels.memory import (
    WORD,
    Record,
    as_int,
    float64s,
    inlined,
    inner,
    int64s,
    record,
)
from fsql_udfs.kernels.read_numbers import read_numbers

WEIGHED, weighed_at = record(  # with room for the weights behind it
    weights=np.int64,  # a row without a label has -0.0
    plain=np.int64,  # whether every weight is 1
)
_HEADER = WEIGHED.itemsize
_ONES = np.ones(BLOCK_ROWS)


@inlined
def weighed_size(rows: int) -> int:
    """The bytes that a `WEIGHED` needs."""
    return _HEADER + WORD * rows


@inner
def weigh(rows: Record, label: Record, scratch: Record, start: int, address: int) -> int:
    """Fill the `WEIGHED` at an address. Returns 0, or a problem."""
    size, weighed = min(BLOCK_ROWS, rows.count - start), weighed_at(address)
    lacking = rows.label != 0 and _may_lack(label)
    weighed.plain = not rows.weight and not lacking
    weighed.weights = as_int(_ONES.ctypes.data) if weighed.plain else address + _HEADER
    if weighed.plain:
        return lay.OK
    weights = float64s(weighed.weights)
    if rows.weight:
        aim(scratch, rows.weight, start, size)
        read_numbers(scratch)
        given, bad = float64s(scratch.values), False
        for i in range(size):
            bad |= (given[i] < 0) | (given[i] == np.inf)
            weights[i] = given[i] if given[i] > 0 else 0.0
        if bad:
            return lay.BAD_WEIGHT
    else:
        for i in range(size):
            weights[i] = 1.0
    for i in range(size if lacking else 0):
        if key_at(label, i) == MISSING if label.values == 0 else np.isnan(float64s(label.values)[i]):
            weights[i] = -0.0
    return lay.OK


@inlined
def count_rows(state: Record, weights: int, count: int) -> None:
    """Add some rows to a summary's counts of those used and those skipped."""
    used = skipped = 0
    for i in range(count):
        used += int64s(weights)[i] > 0
        skipped += int64s(weights)[i] < 0  # the sign of -0.0
    state.rows += used
    state.skipped += skipped


@inlined
def _may_lack(label: Record) -> bool:
    lacking = False
    column = column_at(label.column)
    if column.layout <= lay.UINT128 and not column.valid:
        return False
    if label.values:
        for i in range(label.rows):
            lacking |= np.isnan(float64s(label.values)[i])
    else:
        for i in range(label.levels if label.levels else label.rows):
            lacking |= int64s(label.keys)[i] == MISSING
    return lacking
