"""Reading DuckDB vectors and Arrow arrays of any type, a block of rows at a time."""

from typing import Any

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.keys import MISSING, MIXER, WIDE, key_of, text_key_of, wide_key_of
from fsql_udfs.kernels.memory import (
    WORD,
    Pointer,
    Record,
    float32s,
    float64s,
    float_of,
    inlined,
    inner,
    int8s,
    int16s,
    int32s,
    int64s,
    record,
    shifted,
    uint8s,
    uint16s,
    uint32s,
)

BLOCK_ROWS = 2048
MOST_CODES = 256
_CODE_SLOTS = 2048
_LEAST_ROOM = 4 * MOST_CODES  # words in each array of a block: kernels keep tables of codes there
_MICROS_A_DAY = 86_400_000_000

COLUMN, column_at = record(
    layout=np.int64,
    kind=np.int64,
    data=np.int64,
    valid=np.int64,  # a bitmap, or 0 if no row is NULL
    offset=np.int64,  # of the first row, in `data` and `valid`
    text=np.int64,  # Arrow's bytes, which `data` points into
    divisor=np.float64,  # of a decimal
    ticks=np.float64,  # in one second, for a time
)

BLOCK, block_at = record(
    column=np.int64,
    start=np.int64,
    rows=np.int64,
    values=np.int64,  # a double for each row, NaN if missing
    wide=np.int64,  # whether `low` holds what the doubles could not
    levels=np.int64,  # how many codes there are; 0 if `keys` has a key for each row instead
    codes=np.int64,  # a byte for each row, which indexes `keys` and `examples`
    keys=np.int64,
    examples=np.int64,  # a row that has each code; for categories only
    low=np.int64,
    spare=np.int64,
)
BLOCK_BYTES = BLOCK.itemsize


@inlined
def block_size(rows: int) -> int:
    """The bytes that a block and its arrays need."""
    return BLOCK_BYTES + 5 * WORD * max(rows, _LEAST_ROOM) + 64


@inner
def place_block(address: int, rows: int) -> None:
    """Lay out a block for up to `rows` rows in `block_size(rows)` bytes."""
    block, room = block_at(address), WORD * max(rows, _LEAST_ROOM)
    block.keys = (address + BLOCK_BYTES + 63) & -64
    block.low = block.keys + 2 * room  # the doubles lie between
    block.spare = block.keys + 3 * room
    block.codes = block.keys + 4 * room
    block.examples = block.codes + room // 2


@inlined
def aim(block: Record, column: int, start: int, rows: int) -> None:
    """Point a block at some rows of a column."""
    block.column, block.start, block.rows = column, start + column_at(column).offset, rows


@inlined
def key_at(block: Record, row: int) -> int:
    """The key of a row, after `read_keys`."""
    key: int = int64s(block.keys)[np.int64(uint8s(block.codes)[row]) if block.levels else row]
    return key


@inlined
def _bit(bitmap: int, position: int) -> int:
    return int((uint8s(bitmap)[position >> 3] >> (position & 7)) & 1)


@inlined
def _present(column: Record, position: int) -> bool:
    return column.valid == 0 or _bit(column.valid, position) != 0


@inner
def _blank(block: Record, out: Pointer, missing: Any) -> None:
    """Put `missing` in the place of each NULL."""
    valid, start, rows = column_at(block.column).valid, block.start, block.rows
    if valid == 0:
        return
    whole = rows & -32 if start & 7 == 0 else 0
    for first in range(0, whole, 32):
        word = uint32s(valid + ((start + first) >> 3))[0]
        if word != 0xFFFFFFFF:
            for i in range(32):
                out[first + i] = out[first + i] if word & (1 << i) else missing
    for i in range(whole, rows):
        if not _bit(valid, start + i):
            out[i] = missing


@inlined
def text_at(block: Record, row: int) -> tuple[int, int]:
    """The address and length of a row's bytes. Those of a UUID last until the next call."""
    column, position = column_at(block.column), block.start + row
    layout = column.layout
    if layout in (lay.TEXT_VIEW, lay.BIGNUM_VIEW):
        view = column.data + 16 * position
        size = np.int64(uint32s(view)[0])
        return view + 4 if size <= 12 else int64s(view)[1], size
    if layout in (lay.TEXT_32, lay.BIGNUM_32):
        ends = int32s(column.data)
        return column.text + ends[position], np.int64(ends[position + 1] - ends[position])
    if layout == lay.UUID:  # a 128-bit integer whose top bit is flipped
        for i in range(16):
            uint8s(block.low)[i] = uint8s(column.data)[16 * position + 15 - i] ^ (0 if i else 128)
        return block.low, 16
    long_ends = int64s(column.data)
    return column.text + long_ends[position], long_ends[position + 1] - long_ends[position]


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
    if layout == lay.BITS:
        return float(_bit(column.data, position)), 0.0
    if layout == lay.TIME_WITH_ZONE:
        return float(int64s(column.data)[position] >> 24), 0.0
    if layout in (lay.INTERVAL_MICROS, lay.INTERVAL_NANOS):
        at = column.data + 16 * position
        micros = int64s(at)[1] // (1000 if layout == lay.INTERVAL_NANOS else 1)
        return (30.0 * int32s(at)[0] + int32s(at)[1]) * _MICROS_A_DAY + micros, 0.0
    high, low = 0.0, 0.0
    if layout >= lay.BIGNUM_VIEW:  # three bytes of sign and length, then digits; all inverted if negative
        address, size = text_at(block, row)
        negative = uint8s(address)[0] < 128
        for i in range(3, size):
            digit = float(uint8s(address)[i])
            high, low = _appended(high, low, digit - 255 if negative else digit, 256.0)
        return (high, low) if size < 128 else (-np.inf if negative else np.inf, 0.0)
    digits = 4 if layout >= lay.INT128 else 2
    at = column.data + 4 * digits * position
    if layout == lay.INT128 and int64s(at)[1] == int64s(at)[0] >> 63 and abs(float(int64s(at)[0])) < WIDE:
        return float(int64s(at)[0]), 0.0
    high = float(int32s(at)[digits - 1] if layout in (lay.INT64, lay.INT128) else uint32s(at)[digits - 1])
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


@inner
def read_numbers(block: Record) -> None:
    """Fill `values`, and `low` if some integer is too wide for a double."""
    column, start, rows = column_at(block.column), block.start, block.rows
    layout, data = column.layout, column.data
    block.wide = False
    if layout == lay.FLOAT64 and column.valid == 0:
        block.values = data + 8 * start
        return
    block.values = (block.keys + block.low) // 2
    out, low = float64s(block.values), float64s(block.low)
    if layout == lay.FLOAT64:
        _convert(float64s(data + 8 * start), out, rows)
    elif layout == lay.FLOAT32:
        _convert(float32s(data + 4 * start), out, rows)
    elif layout == lay.INT8:
        _convert(int8s(data + start), out, rows)
    elif layout == lay.UINT8:
        _convert(uint8s(data + start), out, rows)
    elif layout == lay.INT16:
        _convert(int16s(data + 2 * start), out, rows)
    elif layout == lay.UINT16:
        _convert(uint16s(data + 2 * start), out, rows)
    elif layout == lay.INT32:
        _convert(int32s(data + 4 * start), out, rows)
    elif layout == lay.UINT32:
        _convert(uint32s(data + 4 * start), out, rows)
    elif layout != lay.INT64 or not _convert_narrow(int64s(data + 8 * start), out, rows):
        wide = False
        for i in range(rows):
            readable = layout < lay.NOTHING and _present(column, start + i)
            out[i], low[i] = _rare_number(block, i) if readable else (np.nan, 0.0)
            wide |= WIDE <= abs(out[i]) < np.inf
        block.wide = wide and column.divisor == 1
    if column.divisor != 1:
        divisor = column.divisor
        for i in range(rows):
            out[i] /= divisor
    _blank(block, out, np.nan)


@inner
def _code_range(block: Record, source: Pointer) -> bool:
    """Code integers that lie close together by their distance from the least."""
    rows, least, most = block.rows, source[0], source[0]
    for i in range(rows):
        least, most = min(least, source[i]), max(most, source[i])
    if float(most) - float(least) >= min(MOST_CODES - 1, rows) or max(-float(least), float(most)) >= WIDE:
        return False
    codes, column, span = uint8s(block.codes), column_at(block.column), np.int64(most - least) + 1
    for i in range(rows):
        codes[i] = source[i] - least
    for code in range(span):
        int64s(block.keys)[code] = key_of((np.int64(least) + code) / column.divisor)
    int64s(block.keys)[span] = MISSING
    block.levels = span + (column.valid != 0)
    _blank(block, codes, np.uint8(span))
    return True


@inlined
def _code_repeats(block: Record, words: Pointer, width: int, masked: bool) -> bool:
    """Give one code to rows whose `width` words are the same; false if there are too many kinds."""
    rows, start, valid = block.rows, block.start, column_at(block.column).valid
    slots, codes, examples = int16s(block.spare), uint8s(block.codes), int16s(block.examples)
    for slot in range(_CODE_SLOTS):
        slots[slot] = -1
    levels = 0
    for i in range(rows):
        first, last = words[width * i], words[width * i + width - 1]
        if masked and valid != 0:  # a NULL's words are arbitrary, and no text has this length
            absent = _bit(valid, start + i) - 1
            first, last = first | absent, last | absent
        slot = shifted((first + last * MIXER) * MIXER, 53)
        while True:
            code = np.int64(slots[slot])
            if code < 0:
                if levels == MOST_CODES or (levels == 64 and i < 66):
                    return False
                slots[slot], examples[levels], code = levels, i, levels
                int64s(block.low)[2 * code], int64s(block.low)[2 * code + 1] = first, last
                levels += 1
            if int64s(block.low)[2 * code] == first and int64s(block.low)[2 * code + 1] == last:
                break
            slot = (slot + 1) & (_CODE_SLOTS - 1)
        codes[i] = code
    block.levels = levels
    return True


@inlined
def _text_key(block: Record, row: int) -> int:
    if not _present(column_at(block.column), block.start + row):
        return MISSING
    address, size = text_at(block, row)
    return text_key_of(address, size)


@inner
def _code_integers(block: Record) -> bool:
    column, start = column_at(block.column), block.start
    layout, data = column.layout, column.data
    if layout == lay.INT32:
        return _code_range(block, int32s(data + 4 * start))
    if layout == lay.INT64:
        return _code_range(block, int64s(data + 8 * start))
    if layout == lay.INT16:
        return _code_range(block, int16s(data + 2 * start))
    if layout == lay.INT8:
        return _code_range(block, int8s(data + start))
    return layout == lay.UINT8 and _code_range(block, uint8s(data + start))


@inner
def read_keys(block: Record) -> None:
    """Fill `keys`: one for each code where the rows hold few values, or else one for each row."""
    column, rows, keys = column_at(block.column), block.rows, int64s(block.keys)
    examples, worth_coding = int16s(block.examples), rows >= 64
    block.levels = 0
    if _code_integers(block):
        return
    if column.layout == lay.TEXT_VIEW and worth_coding:
        # Equal views are equal texts, and dictionary vectors repeat their views.
        if _code_repeats(block, int64s(column.data + 16 * block.start), 2, True):
            for code in range(block.levels):
                keys[code] = _text_key(block, np.int64(examples[code]))
            return
    if column.layout >= lay.TEXT_VIEW:
        for i in range(rows):
            keys[i] = _text_key(block, i)
    else:
        read_numbers(block)
        values = float64s(block.values)
        if block.wide:
            for i in range(rows):
                keys[i] = wide_key_of(values[i], float64s(block.low)[i])
        else:
            for i in range(rows):
                keys[i] = key_of(values[i])
    if worth_coding and _code_repeats(block, keys, 1, False):
        for code in range(block.levels):
            keys[code] = keys[examples[code]]
