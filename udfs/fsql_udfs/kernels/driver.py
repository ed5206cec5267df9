"""The one way into the kernels: feed columns to summaries, or merge, export or free many of them."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.columns import (
    BLOCK_ROWS,
    COLUMN,
    aim,
    block_at,
    block_size,
    column_at,
    key_at,
    place_block,
)
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kernels.memory import (
    WORD,
    Pointer,
    Record,
    call,
    copy,
    float64s,
    free,
    inlined,
    inner,
    int64s,
    record,
    resized,
)
from fsql_udfs.kernels.read_keys import read_keys
from fsql_udfs.kernels.read_numbers import read_numbers
from fsql_udfs.kernels.state import STATE_BYTES, merge_headers, note_label, note_labels, release, state_at
from fsql_udfs.kernels.work import EXPORT, MERGE, UPDATE, WORK, out_at, state_of, work_at

FEED, MERGE_ALL, EXPORT_ALL, RELEASE_ALL, FREE, KEYS = range(6)

ROWS, rows_at = record(
    family=np.int64,
    count=np.int64,
    features=np.int64,  # that many columns, one after the other
    feature_count=np.int64,
    label=np.int64,  # a column, or 0: each feature is then its own label
    weight=np.int64,  # a column, or 0
    bins=np.int64,  # a column, or 0
    state=np.int64,  # the first feature's summary, with the others behind it; or 0, and
    states=np.int64,  # such an address for each row
)
MANY, many_at = record(
    count=np.int64,
    states=np.int64,  # addresses
    others=np.int64,  # for a merge, the addresses of the sources; for an export, where to put the headers
    out=np.int64,
    ends=np.int64,  # for an export, the three sizes of `out` after each summary
    enough=np.int64,  # the words after which an export stops, leaving in `count` how far it came
)
_COLUMN_BYTES, _WORK_BYTES = COLUMN.itemsize, WORK.itemsize
_COUNTS, _CLASSES, _PAIRS, _LISTS = map(int, lay.Family)
_LABELLED, _UNLABELLED, _WEIGHTS = 0, 1, 8  # words of what is known about a block's rows


@inner
def _weigh(rows: Record, label: Record, scratch: Record, start: int, known: int) -> int:
    """Give each row of a block its weight, which is -0.0 if it has no label."""
    size, weights = min(BLOCK_ROWS, rows.count - start), float64s(known + WORD * _WEIGHTS)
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
    unlabelled = labelled = 0
    if rows.label and _may_lack(label):
        for i in range(size):
            if key_at(label, i) == MISSING if label.values == 0 else np.isnan(float64s(label.values)[i]):
                weights[i] = -0.0
                unlabelled += 1
    for i in range(size):
        labelled += weights[i] > 0
    int64s(known)[_LABELLED], int64s(known)[_UNLABELLED] = labelled, unlabelled
    return lay.OK


@inlined
def _may_lack(label: Record) -> bool:
    lacking = False
    if label.values:
        for i in range(label.rows):
            lacking |= np.isnan(float64s(label.values)[i])
    else:
        for i in range(label.levels if label.levels else label.rows):
            lacking |= int64s(label.keys)[i] == MISSING
    return lacking


@inner
def _take_bins(rows: Record, work: Record, scratch: Record, start: int) -> int:
    size = min(BLOCK_ROWS, rows.count - start)
    if column_at(rows.bins).kind != lay.NUMBER:
        return lay.BAD_BINS
    aim(scratch, rows.bins, start, size)
    read_numbers(scratch)
    given, same = int64s(scratch.values), work.state != 0
    for i in range(size):
        same &= given[i] == given[0]
    for i in range(1 if same else size):
        value, state = float64s(scratch.values)[i], state_of(work, i)
        if value == value and not (2 <= value <= lay.MOST_BINS and value == np.floor(value)):
            return lay.BAD_BINS
        bins = np.int64(value) if value == value else -1
        if state.bins and state.bins != bins:
            return lay.MIXED_BINS
        state.bins = bins
    return lay.OK


@inlined
def _describe(state: Record, width: int, feature: Record, label: Record) -> None:
    state.width, state.x_kind, state.y_kind, state.ticks = width, feature.kind, label.kind, feature.ticks
    state.integers = feature.layout not in (lay.FLOAT32, lay.FLOAT64) and feature.divisor == 1


@inner
def _take_note(work: Record, feature: Record, label: Record, known: Pointer) -> None:
    """Count the rows, and keep the columns' kinds and the greatest text label."""
    weights, labels = float64s(work.weights), block_at(work.y)
    texts = label.layout >= lay.TEXT_VIEW and work.y != work.x
    if work.state:
        state = state_at(work.state)
        _describe(state, work.width, feature, label)
        state.rows += known[_LABELLED]
        state.skipped += known[_UNLABELLED]
        if texts:
            note_labels(state, labels, work.weights, work.weighted != 0)
        return
    for i in range(labels.rows):
        state = state_of(work, i)
        if not state.width:
            _describe(state, work.width, feature, label)
        state.rows += weights[i] > 0
        state.skipped += int64s(work.weights)[i] < 0  # the sign of -0.0
        if texts and weights[i] > 0:
            note_label(state, labels, i)


@inner
def _feed(rows: Record, family: int, room: int, stride: int) -> int:
    """Read the label and the weights once, then take the features one by one, each while it is in cache."""
    size = min(rows.count, BLOCK_ROWS)
    work, feature_block = work_at(room), room + _WORK_BYTES
    scratch, blocks = block_at(feature_block), feature_block + block_size(size)
    place_block(feature_block, size)
    paired = rows.family == _PAIRS and not (rows.label and column_at(rows.label).kind == lay.CATEGORY)
    work.width = lay.PAIR_WIDTH if paired else lay.COUNT_WIDTH if rows.family == _COUNTS else lay.CLASS_WIDTH
    work.x, work.weighted = feature_block, rows.weight
    for start in range(0, rows.count, BLOCK_ROWS):
        address = blocks + start // BLOCK_ROWS * stride
        label = block_at(address)
        if rows.label:
            place_block(address, size)
            aim(label, rows.label, start, min(BLOCK_ROWS, rows.count - start))
            if paired:
                read_numbers(label)
            else:
                read_keys(label)
                label.values = 0
        problem = _weigh(rows, label, scratch, start, address + block_size(size))
        if problem:
            return problem
    for position in range(rows.feature_count):
        feature = rows.features + position * _COLUMN_BYTES
        work.offset = position * STATE_BYTES
        work.state = rows.state + work.offset if rows.state else 0
        for start in range(0, rows.count, BLOCK_ROWS):
            address = blocks + start // BLOCK_ROWS * stride
            known = address + block_size(size)
            work.states, work.weights = rows.states + WORD * start, known + WORD * _WEIGHTS
            work.y = address if rows.label else feature_block
            problem = _take_bins(rows, work, scratch, start) if rows.bins else lay.OK
            if problem:
                return problem
            aim(scratch, feature, start, min(BLOCK_ROWS, rows.count - start))
            if rows.family == _COUNTS:
                read_keys(scratch)
            else:
                read_numbers(scratch)
            _take_note(
                work, column_at(feature), column_at(rows.label if rows.label else feature), int64s(known)
            )
            problem = call(family, UPDATE, room, 0)
            if problem:
                return problem
    return lay.OK


@inner
def _feed_checked(address: int, family: int) -> int:
    rows = rows_at(address)
    if rows.family == _LISTS:
        return int(call(family, UPDATE, address, 0))
    if rows.label and column_at(rows.label).kind == lay.NESTED:
        return lay.NESTED_LABEL
    if rows.weight and column_at(rows.weight).kind not in (lay.NUMBER, lay.BOOLEAN):
        return lay.WEIGHT_TYPE
    size = min(rows.count, BLOCK_ROWS)
    stride = block_size(size) + WORD * (_WEIGHTS + size)
    room = resized(0, _WORK_BYTES + block_size(size) + stride * -(-rows.count // BLOCK_ROWS))
    problem = _feed(rows, family, room, stride)
    free(room)
    return problem


@inner
def _write_keys(rows: Record) -> None:
    """Put the key of each row of the one feature at `rows.states`."""
    room = resized(0, block_size(BLOCK_ROWS))
    place_block(room, BLOCK_ROWS)
    block = block_at(room)
    for start in range(0, rows.count, BLOCK_ROWS):
        aim(block, rows.features, start, min(BLOCK_ROWS, rows.count - start))
        read_keys(block)
        for i in range(block.rows):
            int64s(rows.states)[start + i] = key_at(block, i)
    free(room)


@inner
def _for_each(operation: int, many: Record, family: int) -> int:
    problem = lay.OK
    for i in range(many.count):
        address = int64s(many.states)[i]
        if operation == RELEASE_ALL:
            release(address)
        elif operation == MERGE_ALL:
            source = int64s(many.others)[i]
            problem = merge_headers(state_at(address), state_at(source))
            if not problem and (state_at(source).count or state_at(source).grid):
                problem = call(family, MERGE, address, source)
        else:
            out = out_at(many.out)
            copy(many.others + i * STATE_BYTES, address, STATE_BYTES)
            if state_at(address).count or state_at(address).grid:
                problem = call(family, EXPORT, address, many.out)
            ends = int64s(many.ends + 3 * WORD * i)
            ends[0], ends[1], ends[2] = out.cells_size, out.x_size, out.y_size
            if out.cells_size >= many.enough:
                many.count = i + 1
                break
        if problem:
            break
    return problem


def serve(operation: int, argument: int, family: int) -> int:
    """The C entry point. `family` is the address of a family's own; the result is 0, or a problem."""
    try:
        if operation == FEED:
            return _feed_checked(argument, family)
        if operation == FREE:
            free(argument)
        elif operation == KEYS:
            _write_keys(rows_at(argument))
        else:
            return _for_each(operation, many_at(argument), family)
    except Exception:
        return lay.NO_MEMORY
    return lay.OK
