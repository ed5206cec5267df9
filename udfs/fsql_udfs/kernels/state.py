"""A summary in memory: a fixed header, which owns the cells that it points to.

A header of all zeros is an empty summary; any other must be given to `release` in the end. A cell is `width`
words, as `layouts` numbers them. One heap block holds room for `capacity` cells, of which `count` are in
use, and then a hash table of `2 * capacity` 32-bit slots. Collisions go to the next slot, and `capacity` is a
power of two. A slot holds -1; or a cell's index and, above it, the high bits of its hash, so that a search
seldom fetches a wrong cell. A `listed` summary has no slots: cells are only appended, so keys may repeat.
Adding a cell may move all cells, so no cell's address outlives the next addition.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.layouts import WEIGHT, X, Y
from fsql_udfs.compiler.bits import as_int, shifted
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import (
    CACHE_LINE,
    WORD,
    Pointer,
    copy,
    float64s,
    free,
    int16s,
    int32s,
    int64s,
    prefetch,
    record,
    resized,
    uint8s,
    zero,
)
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.budget import charge
from fsql_udfs.kernels.input.columns import key_at, text_at
from fsql_udfs.kernels.input.keys import MISSING, MIXER
from fsql_udfs.kernels.tally import merge_tallies

# With many groups, the time goes on fetching memory. So the fields that every row needs come first.
STATE, state_at = record(
    cells=np.int64,
    grid=np.int64,  # a `GRID`, once an axis has been rounded
    limit=np.int64,  # the count past which to round again; 0 for `EXACT_CELLS`
    rows=np.int64,  # rows that had a label and a weight
    count=np.int32,
    capacity=np.int32,
    width=np.int32,
    listed=np.int8,
    x_kind=np.int8,
    bins=np.int16,  # 0 before the first row, -1 for the default
    top_key=np.int64,  # of the greatest text label, which is the positive class; its hash could not tell that
    beaten_key=np.int64,  # of a label that is known to be less
    top_text=np.int64,  # a copy of the greatest label's bytes
    top_size=np.int64,
    skipped=np.int64,  # rows that had no label
    ticks=np.float64,  # in one second, if the feature is a time
    tally=np.int64,  # of the weights, if there are any
    tallied=np.int64,  # its length
    x_low=np.float64,  # the extremes, if `ranged`
    x_high=np.float64,
    y_low=np.float64,
    y_high=np.float64,
    ranged=np.int8,
    y_kind=np.int8,
    integers=np.int8,  # whether the feature's keys are those of integers, which differ past 2**53
    x_shift=np.int8,  # the low bits that keys may have lost; for categories, see `counts.pooling`
    y_shift=np.int8,
    rounded=np.int8,  # 1 past `EXACT_CELLS`; 2 once two continuous axes have proved not to form a narrow band
)
STATE_BYTES = STATE.itemsize
_BUSY_BYTES = 48  # from `cells` to `bins`
_MOST_CELLS = 1 << 30
AHEAD = 40  # rows between asking for memory and using it


@inlined
def hash_of(x: int, y: int) -> int:
    """31 bits, of which the low ones say at which slot the search for two keys starts."""
    spread = (x ^ shifted(x, 32)) * MIXER + y
    return as_int(shifted((spread ^ shifted(spread, 32)) * MIXER, 33))


@inlined
def prefetch_header(address: int) -> None:
    """Start fetching the fields that every row needs."""
    prefetch(address)
    prefetch(address + _BUSY_BYTES - 1)


@inlined
def prefetch_summaries(addresses: int, place: int, count: int) -> None:
    """In a loop over summaries' addresses, prefetch a later one's header, and a nearer one's first cells."""
    ahead = int64s(addresses)[min(place + AHEAD, count - 1)]
    near = state_at(int64s(addresses)[min(place + AHEAD // 2, count - 1)])
    prefetch_header(ahead)
    prefetch(ahead + STATE_BYTES - 1)
    for offset in range(-WORD, min(near.count * near.width * WORD, 512) + CACHE_LINE, CACHE_LINE):
        prefetch(near.cells + offset)


@inlined
def prefetch_slot(state: Record, hashed: int) -> None:
    """Start fetching the slot for a hash."""
    prefetch(state.cells + state.capacity * state.width * WORD + 4 * (hashed & (2 * state.capacity - 1)))


@inlined
def likely_cell(slots: Pointer, capacity: int, hashed: int) -> int:
    """The index of the cell with a hash, if it is in its first two slots, or else `capacity`. No branches."""
    found = np.uint32(capacity)
    for step in range(2):
        found = min(found, np.uint32(slots[(hashed + step) & (2 * capacity - 1)] ^ (hashed & -capacity)))
    return as_int(found)


@inlined
def prefetch_cell(state: Record, hashed: int) -> None:
    """Start fetching the count cell that a hash points to, or else the next free one."""
    cell, size = as_int(state.count), layouts.COUNT_WIDTH * WORD
    if state.capacity and not state.listed:
        cell = min(cell, likely_cell(int32s(state.cells + state.capacity * size), state.capacity, hashed))
    prefetch(state.cells + cell * size + WORD)


@inlined
def footprint(state: Record) -> int:
    """The bytes that count against the budget. A list is counted as if it had slots, as it may once have."""
    grid = int64s(state.grid)[0] if state.grid else 0  # a `GRID` starts with its size
    return as_int(grid + as_int(state.capacity) * (state.width + 1) * WORD)


@standalone(STATE, int)
def reserve(state: Record, needed: int) -> None:
    """Make room for `needed` cells."""
    if needed > _MOST_CELLS:
        raise MemoryError
    width = as_int(state.width)
    capacity = 16 if width == layouts.COUNT_WIDTH else 2 if width == layouts.CLASS_WIDTH else 1
    while capacity < needed:
        capacity *= 2
    state.cells = resized(state.cells, capacity * (width + (not state.listed)) * WORD)
    charge((capacity - state.capacity) * (width + 1) * WORD)
    state.capacity = capacity
    if state.listed:
        return
    cells, slots = int64s(state.cells), int32s(state.cells + capacity * width * WORD)
    for slot in range(2 * capacity):
        slots[slot] = -1
    for cell in range(state.count):
        if cell + AHEAD < state.count:
            prefetch_slot(
                state, hash_of(cells[(cell + AHEAD) * width + X], cells[(cell + AHEAD) * width + Y])
            )
        hashed = hash_of(cells[cell * width + X], cells[cell * width + Y])
        slot = hashed & (2 * capacity - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (2 * capacity - 1)
        slots[slot] = hashed & -capacity | cell


@inlined
def cell_of(state: Record, x: int, y: int, width: int) -> int:
    """The address of the cell for two keys, which is added with zeros if it is new."""
    return hashed_cell(state, hash_of(x, y), x, y, width)


@inlined
def hashed_cell(state: Record, hashed: int, x: int, y: int, width: int) -> int:
    """`cell_of`, given the keys' hash."""
    if not state.capacity:
        reserve(state, 1)
    capacity, cells = state.capacity, int64s(state.cells)
    slots, slot = int32s(state.cells + capacity * width * WORD), hashed & (2 * capacity - 1)
    while True:
        cell = as_int(slots[slot]) ^ (hashed & -capacity)
        if cell < 0 and state.count == capacity:
            reserve(state, capacity + 1)
            capacity, cells = state.capacity, int64s(state.cells)
            slots, slot = int32s(state.cells + capacity * width * WORD), hashed & (2 * capacity - 1)
            continue
        if cell < 0:
            cell = as_int(state.count)
            slots[slot] = hashed & -capacity | cell
            state.count += 1
            cells[cell * width + X], cells[cell * width + Y] = x, y
            for word in range(WEIGHT, width):
                cells[cell * width + word] = 0
            break
        if cell < capacity and cells[cell * width + X] == x and cells[cell * width + Y] == y:
            break
        slot = (slot + 1) & (2 * capacity - 1)
    return int(state.cells + cell * width * WORD)


@inlined
def new_cell(state: Record, x: int, y: int, width: int) -> int:
    """`cell_of` for a list: always a new cell."""
    if state.count == state.capacity:
        reserve(state, state.count + 1)
    address = as_int(state.cells + state.count * width * WORD)
    int64s(address)[X], int64s(address)[Y] = x, y
    for word in range(WEIGHT, width):
        int64s(address)[word] = 0
    state.count += 1
    return address


@inlined
def most_cells(state: Record) -> int:
    """The number of cells past which it is time to round."""
    return as_int(state.limit if state.limit else layouts.EXACT_CELLS)


@inlined
def empty(state: Record) -> None:
    """Drop the cells, and keep the header."""
    if state.cells | state.grid:
        charge(-footprint(state))
    free(state.cells)
    free(state.grid)
    state.cells = state.grid = state.count = state.capacity = state.listed = 0


@inlined
def release(address: int) -> None:
    """Free a summary, and leave it empty."""
    state = state_at(address)
    if state.cells | state.grid | state.top_text | state.tally:
        empty(state)
        free(state.tally)
        free(state.top_text)
    zero(address, STATE_BYTES)


@inner
def _offer_text(state: Record, key: int, text: int, size: int) -> None:
    if state.top_text:
        mine, theirs, i, shared = uint8s(state.top_text), uint8s(text), 0, min(size, state.top_size)
        while i < shared and mine[i] == theirs[i]:
            i += 1
        if theirs[i] < mine[i] if i < shared else size <= state.top_size:
            state.beaten_key = key
            return
    state.top_text = resized(state.top_text, size)
    copy(state.top_text, text, size)
    state.top_key, state.top_size = key, size


@inlined
def note_label(state: Record, label: Record, row: int) -> None:
    """Keep the text of a row's label, if it is the greatest so far."""
    key = key_at(label, row)
    if (key != MISSING) & ((key != state.top_key) & (key != state.beaten_key) | (state.top_text == 0)):
        text, size = text_at(label, row)
        _offer_text(state, key, text, size)


@inner
def note_labels(state: Record, label: Record, weights: int, rows: int, count: int) -> None:
    """`note_label` for `count` rows: those listed at `rows`, or the first ones if that is 0."""
    for i in range(count):
        row = as_int(int16s(rows)[i]) if rows else i
        if float64s(weights)[row] > 0:
            note_label(state, label, row)


@inner
def merge_headers(target: Record, source: Record) -> int:
    """Take over what `source` knows besides its cells."""
    if source.bins and target.bins and source.bins != target.bins:
        return layouts.MIXED_BINS
    if source.width and target.width and source.width != target.width:
        return layouts.MIXED_LISTS
    if source.bins:
        target.bins = source.bins
    if source.width:
        target.width, target.ticks, target.integers = source.width, source.ticks, source.integers
        target.x_kind, target.y_kind = source.x_kind, source.y_kind
    target.rows += source.rows
    target.skipped += source.skipped
    target.x_shift, target.y_shift = max(target.x_shift, source.x_shift), max(target.y_shift, source.y_shift)
    target.rounded = max(target.rounded, source.rounded)
    if source.ranged:
        seen, target.ranged = target.ranged, True
        target.x_low = min(source.x_low, target.x_low if seen else np.inf)
        target.y_low = min(source.y_low, target.y_low if seen else np.inf)
        target.x_high = max(source.x_high, target.x_high if seen else -np.inf)
        target.y_high = max(source.y_high, target.y_high if seen else -np.inf)
    if source.tallied:
        merge_tallies(target, source)
    if source.top_text:
        _offer_text(target, source.top_key, source.top_text, source.top_size)
    return layouts.OK
