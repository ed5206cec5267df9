"""Reading a block of rows as doubles, with NaN for NULL.

An integer past 2**53 becomes the nearest double and a remainder, so that neighbours still differ.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.compiler.bits import float_of, shifted
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import (
    Pointer,
    float32s,
    float64s,
    int8s,
    int16s,
    int32s,
    int64s,
    uint8s,
    uint16s,
    uint32s,
)
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.input.columns import BLOCK, bit, column_at, fill_nulls, present, text_at
from fsql_udfs.kernels.input.keys import WIDE

_MICROS_A_DAY = 86_400_000_000


@inner
def _convert(source: Pointer, out: Pointer, rows: int) -> None:
    for i in range(rows):
        out[i] = source[i]


@inlined
def _appended(high: float, low: float, digit: float, base: float) -> tuple[float, float]:
    """`(high + low) * base + digit` as the nearest double and what is left; `base` is a power of two."""
    high, low = high * base, low * base + digit
    nearest = high + low
    return nearest, low - (nearest - high)


@inner
def _rare_number(block: Record, row: int) -> tuple[float, float]:
    """A row of a type that is not a plain machine number, as a double and its remainder."""
    column, position = column_at(block.column), block.start + row
    layout = column.layout
    if layout == layouts.BITS:
        return float(bit(column.data, position)), 0.0
    if layout == layouts.TIME_WITH_ZONE:
        return float(int64s(column.data)[position] >> 24), 0.0
    if layout in (layouts.INTERVAL_MICROS, layouts.INTERVAL_NANOS):
        at = column.data + 16 * position
        micros = int64s(at)[1] // (1000 if layout == layouts.INTERVAL_NANOS else 1)
        return (30.0 * int32s(at)[0] + int32s(at)[1]) * _MICROS_A_DAY + micros, 0.0
    high, low = 0.0, 0.0
    if layout >= layouts.BIGNUM_VIEW:  # three bytes of sign and length, then digits; all inverted if negative
        address, size = text_at(block, row)
        negative = uint8s(address)[0] < 128
        for i in range(3, size):
            digit = float(uint8s(address)[i])
            high, low = _appended(high, low, digit - 255 if negative else digit, 256.0)
        return (high, low) if size < 128 else (-np.inf if negative else np.inf, 0.0)
    digits = 4 if layout >= layouts.INT128 else 2
    at = column.data + 4 * digits * position
    if layout == layouts.INT128 and int64s(at)[1] == int64s(at)[0] >> 63 and abs(float(int64s(at)[0])) < WIDE:
        return float(int64s(at)[0]), 0.0
    high = float(
        int32s(at)[digits - 1] if layout in (layouts.INT64, layouts.INT128) else uint32s(at)[digits - 1]
    )
    for i in range(digits - 2, -1, -1):
        high, low = _appended(high, low, float(uint32s(at)[i]), 2.0**32)
    return high, low


@inner
def _convert_narrow(source: Pointer, out: Pointer, rows: int) -> bool:
    """Convert 64-bit integers; false unless all are under 2**51 in size."""
    spread = 0
    for i in range(rows):  # adding into the mantissa of 1.5 * 2**52 converts in SIMD lanes
        spread |= source[i] + (1 << 51)
        out[i] = float_of(source[i] + 0x4338000000000000) - 1.5 * 2.0**52
    return bool(shifted(spread, 52) == 0)


@standalone(BLOCK)
def read_numbers(block: Record) -> None:
    """Fill `values`, and `remainders` if some integer is too wide for a double."""
    column, start, rows = column_at(block.column), block.start, block.rows
    layout, data = column.layout, column.data
    block.wide = False
    if layout == layouts.FLOAT64 and column.valid == 0:
        block.values = data + 8 * start
        return
    block.values = block.doubles
    out, low = float64s(block.values), float64s(block.remainders)
    if layout >= layouts.NOTHING:  # NULL, or text
        for i in range(rows):
            out[i] = np.nan
        return
    if layout == layouts.FLOAT64:
        _convert(float64s(data + 8 * start), out, rows)
    elif layout == layouts.FLOAT32:
        _convert(float32s(data + 4 * start), out, rows)
    elif layout == layouts.INT8:
        _convert(int8s(data + start), out, rows)
    elif layout == layouts.UINT8:
        _convert(uint8s(data + start), out, rows)
    elif layout == layouts.INT16:
        _convert(int16s(data + 2 * start), out, rows)
    elif layout == layouts.UINT16:
        _convert(uint16s(data + 2 * start), out, rows)
    elif layout == layouts.INT32:
        _convert(int32s(data + 4 * start), out, rows)
    elif layout == layouts.UINT32:
        _convert(uint32s(data + 4 * start), out, rows)
    elif layout != layouts.INT64 or not _convert_narrow(int64s(data + 8 * start), out, rows):
        wide = False
        for i in range(rows):
            out[i], low[i] = _rare_number(block, i) if present(column, start + i) else (np.nan, 0.0)
            wide |= WIDE <= abs(out[i]) < np.inf
        block.wide = wide and column.divisor == 1
    if column.divisor != 1:
        divisor = column.divisor
        for i in range(rows):
            out[i] /= divisor
    fill_nulls(block, out, np.nan)
