"""`fs_sieve(token, row, order)`: counts the classes, and drops the rows that no sample of the table can hold.

A sample holds a row if its chance is under the rate of its class. Rates fall as rows are counted, so a row
that fails the rate so far will also fail the last one.
"""

import numpy as np
from numba import types

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.chances import DRAWS, draw
from fsql_udfs.kernels.columns import (
    BLOCK_ROWS,
    COLUMN,
    aim,
    block_at,
    block_size,
    column_at,
    place_block,
    present,
)
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kernels.memory import (
    WORD,
    Pointer,
    Record,
    add_atomically,
    as_int,
    float64s,
    free,
    inlined,
    inner,
    int64s,
    record,
    resized,
    stack,
    uint8s,
    uint32s,
)
from fsql_udfs.kernels.read_keys import read_keys
from fsql_udfs.kernels.separate import separate
from fsql_udfs.kernels.state import hash_of
from fsql_udfs.native.vectors import data_of, describe, field_of, linked, size_of, vector_of

SIEVES, PLACES = 256, 2048  # a place is that of a class in a sieve's hash table
# A row's mark is its number among the labelled rows times `PLACES`, plus its place. Until the sieve is
# narrowed, marks are negative.
_DROPPED, _UNNUMBERED = 0, -1
_MOST_CLASSES = PLACES // 2
_FEW_CODES = 4  # up to here, one SIMD pass for each beats one scattered pass
_SPARE_BITS = 12

_HEADER, _header_at = record(
    busy=np.int64,  # the threads that are counting, or trying to
    run=np.int64,  # a random word, which tokens repeat; 0 while the sieve is free
    label=np.int64,  # its place in the row, or -1
    seed=np.int64,
    wanted=np.float64,  # rows in all; 0 keeps every row
    floor=np.float64,  # rows of each class
    labelled=np.int64,
    skipped=np.int64,
    classes=np.int64,  # past `_MOST_CLASSES`, they are no longer counted
)
SIEVE = np.dtype([("header", _HEADER), ("keys", np.int64, PLACES), ("counts", np.int64, PLACES)])

_info_of = linked("scalar_function_get_extra_info", 1)
_set_error = linked("scalar_function_set_error", 2, types.void)
_FAILED = np.frombuffer(lay.PROBLEMS[lay.FAILED].encode() + b"\0", np.uint8)
_SIEVE_BYTES, _KEYS_AT, _COLUMN_BYTES = SIEVE.itemsize, _HEADER.itemsize, COLUMN.itemsize
_TOKEN_BYTES = 2 * WORD  # which sieve, and its run


@inlined
def _count(sieve: int, key: int, rows: int) -> tuple[int, float]:
    """Add rows to a class. Returns its place, and the rate that keeps it from being too rare."""
    header, keys = _header_at(sieve), int64s(sieve + _KEYS_AT)
    counts, place = int64s(sieve + _KEYS_AT + WORD * PLACES), hash_of(0, key) & (PLACES - 1)
    if header.classes > _MOST_CLASSES:
        return 0, 0.0
    while counts[place] and keys[place] != key:
        place = (place + 1) & (PLACES - 1)
    before = counts[place]
    keys[place], counts[place] = key, before + rows
    header.classes += before == 0
    return place, header.floor / before if before else 1.0


@inlined
def _tally(label: Record, counts: Pointer) -> None:
    """The rows that have each of a block's keys."""
    codes, rows, few = uint8s(label.codes), label.rows, 0 < label.levels <= _FEW_CODES
    for code in range(label.levels if label.levels else rows):
        count = as_int(not label.levels)
        for i in range(rows if few else 0):
            count += codes[i] == np.uint8(code)
        counts[code] = count
    for i in range(rows if label.levels and not few else 0):
        counts[codes[i]] += 1


@inner
def _mark(sieve: int, label: Record, marks: Pointer) -> None:
    header, rows, keys, codes = _header_at(sieve), label.rows, int64s(label.keys), uint8s(label.codes)
    places, rates, coded = int64s(label.low), float64s(label.spare), label.levels != 0
    number, seed, sifting = header.labelled, header.seed, header.wanted > 0
    top = common = header.wanted / max(number, 1) if sifting else 1.0
    _tally(label, places)
    for code in range(label.levels if coded else rows):
        if keys[code] == MISSING:
            header.skipped += places[code]
        elif places[code]:
            header.labelled += places[code]
            places[code], rates[code] = _count(sieve, keys[code], places[code])
            top = max(top, rates[code])
    if header.labelled - number == rows:
        for i in range(rows):
            marks[i] = number + 1 + i
    else:
        for i in range(rows):
            labelled = keys[as_int(codes[i]) if coded else i] != MISSING
            number += labelled
            marks[i] = number if labelled else _DROPPED if sifting else _UNNUMBERED
    bar = np.uint64(min(top, 1.0) * (DRAWS / 2**_SPARE_BITS))  # a first test, which suits SIMD lanes
    for i in range(rows if top < 1 else 0):
        marks[i] = marks[i] if draw(marks[i], seed) >> np.uint64(_SPARE_BITS) <= bar else _DROPPED
    for i in range(rows):
        if marks[i] > 0:
            code = as_int(codes[i]) if coded else i
            kept = draw(marks[i], seed) / DRAWS <= max(common, rates[code])
            marks[i] = (marks[i] * PLACES + places[code]) * (kept if sifting else -1)


@inner
def _sift(sieve: int, run: int, row: int, room: int, start: int, count: int, marks: Pointer) -> None:
    """Mark some rows that have one token."""
    column, label, place = room, block_at(room + _COLUMN_BYTES), _header_at(sieve).label
    if 0 <= place < describe(row, column):
        describe(field_of(row, place), column)
        aim(label, column, start, count)
        read_keys(label)
    else:
        label.rows, label.levels, int64s(label.keys)[0] = count, 1, 0
        for i in range(count):
            uint8s(label.codes)[i] = 0
    while add_atomically(sieve, 1):
        add_atomically(sieve, -1)
    if _header_at(sieve).run == run:
        _mark(sieve, label, marks)
    add_atomically(sieve, -1)


@inlined
def _same(views: Pointer, count: int) -> int:
    """How many texts at the start point to the same bytes. Only a lateral join gives several tokens."""
    differing = views[2 * min(count - 1, 1) + 1] ^ views[1]
    for i in range(0 if differing else count):
        differing |= views[2 * i + 1] ^ views[1]
    same = 1 if differing else count
    while same < count and views[2 * same + 1] == views[1]:
        same += 1
    return same


@separate(int, int, int)
def _sift_chunk(sieves: int, chunk: int, marks: int) -> None:
    """A row whose token names no sieve is kept."""
    rows, tokens = size_of(chunk), stack(_COLUMN_BYTES)
    describe(vector_of(chunk, 0), tokens)
    room = resized(0, _COLUMN_BYTES + block_size(BLOCK_ROWS))
    place_block(room + _COLUMN_BYTES, BLOCK_ROWS)
    views, start = int64s(column_at(tokens).data), 0
    for i in range(rows):
        int64s(marks)[i] = _UNNUMBERED
    while start < rows and column_at(tokens).layout == lay.TEXT_VIEW:
        stop = start + _same(int64s(column_at(tokens).data + 2 * WORD * start), min(rows - start, BLOCK_ROWS))
        if present(column_at(tokens), start) and uint32s(column_at(tokens).data)[4 * start] == _TOKEN_BYTES:
            which, run = int64s(views[2 * start + 1])[0], int64s(views[2 * start + 1])[1]
            if 0 <= which < SIEVES and run:
                sieve, row = sieves + which * _SIEVE_BYTES, vector_of(chunk, 1)
                _sift(sieve, run, row, room, start, stop - start, int64s(marks + WORD * start))
        start = stop
    free(room)


def sift(info: int, chunk: int, output: int) -> int:
    try:
        _sift_chunk(_info_of(info), chunk, data_of(output))
    except Exception:
        _set_error(info, as_int(_FAILED.ctypes.data))
    return 0
