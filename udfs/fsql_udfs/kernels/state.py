"""A summary's header, and its rows: a hash table keyed by feature key and label key, or a plain list."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.columns import key_at, text_at
from fsql_udfs.kernels.keys import MISSING, MIXER
from fsql_udfs.kernels.memory import (
    WORD,
    Record,
    as_int,
    copy,
    float64s,
    free,
    inlined,
    inner,
    int16s,
    int32s,
    int64s,
    prefetch,
    record,
    resized,
    shifted,
    uint8s,
)
from fsql_udfs.kernels.separate import separate
from fsql_udfs.layouts import WEIGHT, X, Y

# All zero is an empty summary. A row is `width` words: feature key, label key, weight, and any moments.
STATE, state_at = record(
    cells=np.int64,  # `capacity` rows, then twice as many slots
    count=np.int64,
    capacity=np.int64,
    grid=np.int64,  # a faster way in, once an axis has been rounded
    limit=np.int64,  # the count past which to round again
    width=np.int64,
    rows=np.int64,  # rows that had a label and a weight
    skipped=np.int64,  # rows that had no label
    top_key=np.int64,  # the greatest text label, which a hash cannot tell
    top_text=np.int64,
    top_size=np.int64,
    ticks=np.float64,
    bins=np.int16,  # 0 before the first row, -1 for the default
    x_kind=np.int8,
    y_kind=np.int8,
    integers=np.int8,  # whether the feature's keys are those of integers, which differ past 2**53
    x_shift=np.int8,  # the low bits that keys may have lost
    y_shift=np.int8,
    rounded=np.int8,  # 1 past `EXACT_CELLS`; 2 once two continuous axes have proved not to form a narrow band
    listed=np.int8,  # whether rows are only appended, without slots, and so may repeat
)
STATE_BYTES = STATE.itemsize
_FIRST_COUNTS, _FIRST_MOMENTS = 16, 2  # rows of room
_MOST_CELLS = 1 << 30
AHEAD = 16  # rows between asking for memory and using it


@inlined
def _first_slot(x: int, y: int, capacity: int) -> int:
    spread = (x ^ shifted(x, 32)) * MIXER + y
    return shifted((spread ^ shifted(spread, 32)) * MIXER, 32) & (2 * capacity - 1)  # type: ignore[no-any-return]


@inlined
def expect_slot(state: Record, x: int, y: int) -> int:
    """Fetch the slot for two keys ahead of time, and return it."""
    slot = _first_slot(x, y, state.capacity)
    prefetch(state.cells + state.capacity * state.width * WORD + 4 * slot)
    return slot


@inlined
def expect_row(state: Record, slot: int) -> None:
    """Fetch the row that a slot points to ahead of time."""
    if 0 <= slot < 2 * state.capacity:
        row = int32s(state.cells + state.capacity * state.width * WORD)[slot]
        prefetch(state.cells + row * state.width * WORD)


@separate(STATE, int)
def reserve(state: Record, needed: int) -> None:
    """Make room for `needed` rows."""
    if needed > _MOST_CELLS:
        raise MemoryError
    capacity, width = _FIRST_COUNTS if state.width == lay.COUNT_WIDTH else _FIRST_MOMENTS, state.width
    while capacity < needed:
        capacity *= 2
    state.cells = resized(state.cells, capacity * (width + (not state.listed)) * WORD)
    state.capacity = capacity
    if state.listed:
        return
    cells, slots = int64s(state.cells), int32s(state.cells + capacity * width * WORD)
    for slot in range(2 * capacity):
        slots[slot] = -1
    for row in range(state.count):
        if row + AHEAD < state.count:
            expect_slot(state, cells[(row + AHEAD) * width + X], cells[(row + AHEAD) * width + Y])
        slot = _first_slot(cells[row * width + X], cells[row * width + Y], capacity)
        while slots[slot] >= 0:
            slot = (slot + 1) & (2 * capacity - 1)
        slots[slot] = row


@inlined
def cell_of(state: Record, x: int, y: int, width: int) -> int:
    """The address of the row for two keys, which is added with zeros if it is new."""
    if not state.capacity:
        reserve(state, 1)
    capacity, cells = state.capacity, int64s(state.cells)
    slots, slot = int32s(state.cells + capacity * width * WORD), _first_slot(x, y, capacity)
    while True:
        row = as_int(slots[slot])
        if row < 0 and state.count == capacity:
            reserve(state, capacity + 1)
            capacity, cells = state.capacity, int64s(state.cells)
            slots, slot = int32s(state.cells + capacity * width * WORD), _first_slot(x, y, capacity)
            continue
        if row < 0:
            row = slots[slot] = state.count
            state.count += 1
            cells[row * width + X], cells[row * width + Y] = x, y
            for word in range(WEIGHT, width):
                cells[row * width + word] = 0
            break
        if cells[row * width + X] == x and cells[row * width + Y] == y:
            break
        slot = (slot + 1) & (2 * capacity - 1)
    return int(state.cells + row * width * WORD)


@inlined
def is_full(state: Record) -> bool:
    """Whether it is time to round."""
    return bool(state.count > (state.limit if state.limit else lay.EXACT_CELLS))


@inlined
def empty(state: Record) -> None:
    """Drop the rows, and keep the header."""
    free(state.cells)
    free(state.grid)
    state.cells = state.grid = state.count = state.capacity = state.listed = 0


@inlined
def release(address: int) -> None:
    """Free a summary, and leave it empty."""
    state = state_at(address)
    empty(state)
    free(state.top_text)
    for word in range(STATE_BYTES // WORD):
        int64s(address)[word] = 0


@inner
def _offer_text(state: Record, key: int, text: int, size: int) -> None:
    if state.top_text:
        mine, theirs, i, shared = uint8s(state.top_text), uint8s(text), 0, min(size, state.top_size)
        while i < shared and mine[i] == theirs[i]:
            i += 1
        if theirs[i] < mine[i] if i < shared else size <= state.top_size:
            return
    state.top_text = resized(state.top_text, size)
    copy(state.top_text, text, size)
    state.top_key, state.top_size = key, size


@inlined
def note_label(state: Record, label: Record, row: int) -> None:
    """Keep the text of a row's label, if it is the greatest so far."""
    key = key_at(label, row)
    if key != MISSING and (key != state.top_key or state.top_text == 0):
        text, size = text_at(label, row)
        _offer_text(state, key, text, size)


@inner
def note_labels(state: Record, label: Record, weights: int, weighted: bool) -> None:
    """`note_label` for every row of a block that counts."""
    by_example = label.levels > 0 and not weighted
    for i in range(label.levels if by_example else label.rows):
        row = as_int(int16s(label.examples)[i]) if by_example else i
        if float64s(weights)[row] > 0:
            note_label(state, label, row)


@inner
def merge_headers(target: Record, source: Record) -> int:
    """Take over what `source` knows besides its rows."""
    if source.bins and target.bins and source.bins != target.bins:
        return lay.MIXED_BINS
    if source.width and target.width and source.width != target.width:
        return lay.MIXED_LISTS
    if source.bins:
        target.bins = source.bins
    if source.width:
        target.width, target.ticks, target.integers = source.width, source.ticks, source.integers
        target.x_kind, target.y_kind = source.x_kind, source.y_kind
    target.rows += source.rows
    target.skipped += source.skipped
    target.x_shift, target.y_shift = max(target.x_shift, source.x_shift), max(target.y_shift, source.y_shift)
    target.rounded = max(target.rounded, source.rounded)
    if source.top_text:
        _offer_text(target, source.top_key, source.top_text, source.top_size)
    return lay.OK
