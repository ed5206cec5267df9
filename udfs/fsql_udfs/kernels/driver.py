"""The way into the kernels: feed columns to summaries, or merge, export or free many of them."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels import count_blocks, counts, lists, moments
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
    as_int,
    copy,
    float64s,
    free,
    inlined,
    inner,
    int64s,
    prefetch,
    resized,
    uint8s,
)
from fsql_udfs.kernels.read_keys import read_keys
from fsql_udfs.kernels.read_numbers import read_numbers
from fsql_udfs.kernels.separate import separate
from fsql_udfs.kernels.state import (
    AHEAD,
    STATE_BYTES,
    merge_headers,
    note_label,
    note_labels,
    release,
    state_at,
)
from fsql_udfs.kernels.work import WORK, out_at, rows_at, state_of, work_at

_COLUMN_BYTES, _WORK_BYTES = COLUMN.itemsize, WORK.itemsize
_COUNTS, _CLASSES, _PAIRS, _LISTS = map(int, lay.Family)
_ONES = np.ones(BLOCK_ROWS)
_LABELLED, _UNLABELLED, _ADDRESS, _WEIGHTS = 0, 1, 2, 8  # words of what is known about a block's rows


@inner
def _weigh(rows: Record, label: Record, scratch: Record, start: int, known: int) -> int:
    """Give each row of a block its weight, which is -0.0 if it has no label."""
    size, facts = min(BLOCK_ROWS, rows.count - start), int64s(known)
    lacking = rows.label != 0 and _may_lack(label)
    facts[_LABELLED], facts[_UNLABELLED], facts[_ADDRESS] = size, 0, as_int(_ONES.ctypes.data)
    if not rows.weight and not lacking:
        return lay.OK
    facts[_ADDRESS] = known + WORD * _WEIGHTS
    weights = float64s(facts[_ADDRESS])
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
    if lacking:
        for i in range(size):
            if key_at(label, i) == MISSING if label.values == 0 else np.isnan(float64s(label.values)[i]):
                weights[i] = -0.0
                unlabelled += 1
    for i in range(size):
        labelled += weights[i] > 0
    facts[_LABELLED], facts[_UNLABELLED] = labelled, unlabelled
    return lay.OK


@inlined
def _one_level(block: Record, size: int, key: int) -> None:
    block.rows, block.levels, int64s(block.keys)[0] = size, 1, key
    for i in range(size):
        uint8s(block.codes)[i] = 0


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
        bins = as_int(value) if value == value else -1
        if state.bins and state.bins != bins:
            return lay.MIXED_BINS
        state.bins = bins
    return lay.OK


@inlined
def _describe(state: Record, width: int, feature: Record, label_kind: int) -> None:
    state.width, state.x_kind, state.y_kind, state.ticks = width, feature.kind, label_kind, feature.ticks
    state.integers = feature.layout not in (lay.FLOAT32, lay.FLOAT64) and feature.divisor == 1


@inner
def _take_note(work: Record, feature: Record, label: int, known: Pointer) -> None:
    """Count the rows, and keep the columns' kinds and the greatest text label."""
    weights, labels = float64s(work.weights), block_at(work.y)
    kind = column_at(label).kind if label else lay.NUMBER
    texts = label != 0 and column_at(label).layout >= lay.TEXT_VIEW
    if work.state:
        state = state_at(work.state)
        _describe(state, work.width, feature, kind)
        state.rows += known[_LABELLED]
        state.skipped += known[_UNLABELLED]
        if texts:
            note_labels(state, labels, work.weights, work.weighted != 0)
        return
    for i in range(labels.rows):
        ahead = int64s(work.states)[min(i + AHEAD, labels.rows - 1)] + work.offset
        prefetch(ahead)
        prefetch(ahead + STATE_BYTES - 1)
        state = state_of(work, i)
        if not state.width:
            _describe(state, work.width, feature, kind)
        state.rows += weights[i] > 0
        state.skipped += int64s(work.weights)[i] < 0  # the sign of -0.0
        if texts and weights[i] > 0:
            note_label(state, labels, i)


@inner
def _feed(rows: Record, room: int, stride: int) -> int:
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
        elif not paired:
            place_block(address, size)
            _one_level(label, min(BLOCK_ROWS, rows.count - start), 0)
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
            work.states, work.weights = rows.states + WORD * start, int64s(known)[_ADDRESS]
            work.plain = work.weights != known + WORD * _WEIGHTS
            work.y = address if rows.label or not paired else feature_block
            problem = _take_bins(rows, work, scratch, start) if rows.bins else lay.OK
            if problem:
                return problem
            aim(scratch, feature, start, min(BLOCK_ROWS, rows.count - start))
            if rows.numbers_only and column_at(feature).kind == lay.CATEGORY and rows.family == _COUNTS:
                _one_level(scratch, scratch.rows, MISSING)
            elif rows.family == _COUNTS:
                read_keys(scratch)
            else:
                read_numbers(scratch)
            _take_note(work, column_at(feature), rows.label, int64s(known))
            if rows.family == _COUNTS:
                count_blocks.update(work)
            elif paired:
                moments.update_pairs(work)
            else:
                moments.update_classes(work)
    return lay.OK


@separate(int)
def feed(address: int) -> int:
    """Add the `ROWS` at an address to their summaries. Returns 0, or a problem."""
    rows = rows_at(address)
    if rows.family == _LISTS:
        return lists.update(rows)
    if rows.label and column_at(rows.label).kind == lay.NESTED:
        return lay.NESTED_LABEL
    if rows.weight and column_at(rows.weight).kind not in (lay.NUMBER, lay.BOOLEAN):
        return lay.WEIGHT_TYPE
    size = min(rows.count, BLOCK_ROWS)
    stride = block_size(size) + WORD * (_WEIGHTS + size)
    room = resized(0, _WORK_BYTES + block_size(size) + stride * -(-rows.count // BLOCK_ROWS))
    problem = _feed(rows, room, stride)
    free(room)
    return problem


@separate(int, int, int)
def write_keys(column: int, count: int, keys: int) -> None:
    """Write the key of each of a column's rows."""
    room = resized(0, block_size(BLOCK_ROWS))
    place_block(room, BLOCK_ROWS)
    block = block_at(room)
    for start in range(0, count, BLOCK_ROWS):
        aim(block, column, start, min(BLOCK_ROWS, count - start))
        read_keys(block)
        for i in range(block.rows):
            int64s(keys)[start + i] = key_at(block, i)
    free(room)


@separate(int, int, int, int)
def merge(family: int, count: int, targets: int, sources: int) -> int:
    """Merge summaries into others; both are arrays of addresses. Returns 0, or a problem."""
    for i in range(count):
        target, source = state_at(int64s(targets)[i]), state_at(int64s(sources)[i])
        problem = merge_headers(target, source)
        if problem:
            return problem
        if family == _COUNTS and (source.count or source.grid):
            counts.merge(target, source)
        elif family == _LISTS and source.count:
            lists.merge(target, source)
        elif source.count:
            moments.merge(target, source)
    return lay.OK


@inlined
def export_one(family: int, state: Record, out: Record) -> None:
    """Append one summary."""
    if family == _COUNTS and (state.count or state.grid):
        counts.export(state, out)
    elif state.count:
        moments.export(state, out)


@separate(int, int, int, int, int, int)
def export(family: int, count: int, states: int, headers: int, ends: int, address: int) -> int:
    """Append summaries to the `OUT` at an address until it has enough, and return how many.

    Each one's header goes to `headers`, and the three sizes of the `OUT` after it to `ends`.
    """
    out = out_at(address)
    for i in range(count):
        copy(headers + i * STATE_BYTES, int64s(states)[i], STATE_BYTES)
        export_one(family, state_at(int64s(states)[i]), out)
        sizes = int64s(ends + 3 * WORD * i)
        sizes[0], sizes[1], sizes[2] = out.cells_size, out.x_size, out.y_size
        if out.cells_size >= out.enough:
            return i + 1
    return count


@separate(int, int)
def release_all(count: int, states: int) -> None:
    """Free the summaries at an array of addresses, and leave them empty."""
    for i in range(count):
        release(int64s(states)[i])


@separate(int, int, int, int, int)
def collect(count: int, sources: int, words: int, target: int, clear: int) -> None:
    """Put the `words` at each of an array of addresses one after the other, and perhaps zero them."""
    for i in range(count):
        source = int64s(int64s(sources)[i])
        for word in range(words):
            int64s(target)[i * words + word] = source[word]
            source[word] = 0 if clear else source[word]


@separate(int)
def free_words(address: int) -> None:
    """Free one of the arrays of an `OUT`."""
    free(address)
