"""Adding a block of rows to count summaries.

`update` picks the path: count pairs of codes within the block, if they are few; or else add each row to the
summary's grid, list or hash table. Under GROUP BY, each row may go to a summary of its own.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.layouts import WEIGHT, X, Y
from fsql_udfs.compiler.bits import as_int, shifted
from fsql_udfs.compiler.jit import Record, inner
from fsql_udfs.compiler.memory import (
    WORD,
    Pointer,
    float64s,
    int32s,
    int64s,
    prefetch,
    stack,
    uint8s,
    uint16s,
)
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.byte_counters import FULL, SPENT, counter_of
from fsql_udfs.kernels.counts.cells import WIDTH
from fsql_udfs.kernels.counts.grid import grid_at, weights_of, x_index_of, y_index_of
from fsql_udfs.kernels.counts.index import find, index_at, locate, mass_of, tree_of
from fsql_udfs.kernels.counts.repeats import SAMPLE, hardly_repeats
from fsql_udfs.kernels.counts.table import adapt, add, add_exactly, start_list
from fsql_udfs.kernels.input.columns import BLOCK_ROWS, block_at, key_at, key_for_each_row
from fsql_udfs.kernels.input.keys import MISSING, MIXER
from fsql_udfs.kernels.requests import WORK, enter
from fsql_udfs.kernels.state import (
    AHEAD,
    hash_of,
    hashed_cell,
    likely_cell,
    prefetch_cell,
    prefetch_slot,
    reserve,
    state_at,
)

_WORDS, _INT32S = WORD * BLOCK_ROWS, 4 * BLOCK_ROWS  # the bytes of a buffer with one for each row
_STRIP = 128  # rows whose memory is fetched together
_RECENT = 256  # cells of a list that a block remembers, by 8 bits of their hash
_MOST_CODE_PAIRS = 512  # pairs of codes that a block counts by itself


@inner
def _count_codes(state: Record, x: Record, y: Record, work: Record) -> None:
    """Count a block of few feature values and few classes by itself, then add only its sums."""
    rows, classes, pairs = x.rows, y.distinct, x.distinct * y.distinct
    x_codes, y_codes, places = uint8s(x.codes), uint8s(y.codes), uint16s(stack(2 * BLOCK_ROWS))
    sums, counts = float64s(stack(WORD * _MOST_CODE_PAIRS)), uint16s(stack(4 * 2 * _MOST_CODE_PAIRS))
    for i in range(rows):
        places[i] = x_codes[i] * np.uint16(classes) + y_codes[i]
    if work.weighted:
        for pair in range(pairs):
            sums[pair] = 0.0
        for i in range(rows):
            sums[places[i]] += float64s(work.weights)[i]
    else:  # four sets of counters, so that a run of equal rows does not wait on one
        for pair in range(4 * pairs):
            counts[pair] = 0
        for i in range(0, rows & -4, 4):
            for lane in range(4):
                counts[4 * places[i + lane] + lane] += 1
        for i in range(rows & -4, rows):
            counts[4 * places[i]] += 1
        for pair in range(pairs):
            sums[pair] = counts[4 * pair] + counts[4 * pair + 1] + counts[4 * pair + 2] + counts[4 * pair + 3]
    for x_code in range(x.distinct):
        for y_code in range(classes):
            weight, label = sums[x_code * classes + y_code], int64s(y.keys)[y_code]
            if weight > 0 and label != MISSING:
                add(state, int64s(x.keys)[x_code], label, weight)


@inner
def _add_to_grid(state: Record, x: Record, y: Record, weights: Pointer) -> None:
    """`add` for a whole block. Rows that do not fit the grid are added last, as ordinary cells."""
    grid = state.grid
    x_index, y_index, held = x_index_of(grid), y_index_of(grid), weights_of(grid)
    rows, columns, width = int32s(stack(_INT32S)), int32s(stack(_INT32S)), index_at(y_index).buckets
    missed, misses = int32s(stack(_INT32S)), 0
    locate(x_index, x, rows)
    locate(y_index, y, columns)
    x_mass, y_mass, total = mass_of(x_index), mass_of(y_index), grid_at(grid).total
    x_limit, y_limit, y_rounded = (
        index_at(x_index).share * total,
        index_at(y_index).share * total,
        state.y_shift > 0,
    )
    for i in range(x.rows):
        row, column, weight = as_int(rows[i]), as_int(columns[i]), weights[i]
        total += weight
        if (
            (row | column) < 0
            or x_mass[row] + weight > x_limit
            or (y_rounded and y_mass[column] + weight > y_limit)
        ):
            missed[misses] = i
            misses += weight > 0
            continue
        x_mass[row] += weight
        if y_rounded:
            y_mass[column] += weight
        held[row * width + column] += weight
    grid_at(grid).total = total
    for miss in range(misses):
        i = as_int(missed[miss])
        add_exactly(state, key_at(x, i), key_at(y, i), weights[i])


@inner
def _add_through_counters(state: Record, x: Record, y: Record, weights: Pointer) -> None:
    """Count rows in the byte counters. A row whose byte is spent or closed takes the byte to the grid."""
    grid, x_index, y_index = grid_at(state.grid), x_index_of(state.grid), y_index_of(state.grid)
    counters, shift, classes = state.grid + grid.counters, grid.shift, index_at(y_index).buckets
    keys, bytes_at, columns = int64s(x.keys), int64s(stack(_WORDS)), int32s(stack(_INT32S))
    later, rows, waiting = int32s(stack(_INT32S)), int32s(stack(_INT32S)), 0
    locate(y_index, y, columns)
    for i in range(x.rows):
        bytes_at[i] = counter_of(counters, shift, classes, keys[i], as_int(columns[i]))
        prefetch(bytes_at[i])
    for i in range(x.rows):
        left = uint8s(bytes_at[i])[0]
        uint8s(bytes_at[i])[0] = left - (left > SPENT)
        later[waiting] = i
        waiting += left <= SPENT
    nodes, slots = tree_of(x_index)
    mass, held = mass_of(x_index), weights_of(state.grid)
    for place in range(waiting):
        row = rows[place] = find(nodes, slots, keys[later[place]])
        prefetch(x_index + index_at(x_index).mass + WORD * row)
        prefetch(state.grid + grid.weights + WORD * row * classes)
    limit, labelled = index_at(x_index).share * grid.total, x.rows
    for place in range(waiting):
        i, row = as_int(later[place]), as_int(rows[place])
        left = uint8s(bytes_at[i])[0]
        moved = FULL - left + 1 if left else 1
        if (row | columns[i]) >= 0 and mass[row] + moved < limit:
            mass[row] += moved
            held[row * classes + columns[i]] += moved
            uint8s(bytes_at[i])[0] = FULL if left else 0
        elif weights[i] > 0:
            add_exactly(state, keys[i], key_at(y, i), 1.0)
        else:
            labelled -= 1
    grid.total += labelled


@inner
def _list(state: Record, x: Record, y: Record, weights: Pointer) -> None:
    """Append a block to a list. A row that repeats a recent one, as a NULL mostly does, shares its cell."""
    if state.count + x.rows > state.capacity:
        reserve(state, max(state.count + x.rows, min(4 * state.count, layouts.EXACT_CELLS)))
    x_keys, y_keys = key_for_each_row(x, int64s(stack(_WORDS))), key_for_each_row(y, int64s(stack(_WORDS)))
    keys, held, end = int64s(state.cells), float64s(state.cells), WIDTH * as_int(state.count)
    recent = int64s(stack(WORD * _RECENT))
    for slot in range(_RECENT):
        recent[slot] = end
    for i in range(x.rows):
        x_key, y_key = x_keys[i], y_keys[i]
        slot = shifted((x_key + y_key) * MIXER, 56)
        keys[end + X], keys[end + Y], held[end + WEIGHT] = x_key, y_key, 0.0
        at = recent[slot]
        at = recent[slot] = end if (keys[at + X] ^ x_key) | (keys[at + Y] ^ y_key) else at
        held[at + WEIGHT] += weights[i]
        end += WIDTH * ((at == end) & (weights[i] > 0))
    state.count = end // WIDTH


@standalone(WORK)
def _update_rounded(work: Record) -> None:
    state, x, y, weights = state_at(work.state), block_at(work.x), block_at(work.y), float64s(work.weights)
    if work.weighted or x.distinct or not grid_at(state.grid).counters:
        _add_to_grid(state, x, y, weights)
    else:
        _add_through_counters(state, x, y, weights)


@standalone(WORK)
def _hash(work: Record) -> None:
    """Add a block to one hash table. Each step has a loop of its own, so that it can fetch memory ahead."""
    state, x, y, weights = state_at(work.state), block_at(work.x), block_at(work.y), float64s(work.weights)
    x_keys, y_keys = key_for_each_row(x, int64s(stack(_WORDS))), key_for_each_row(y, int64s(stack(_WORDS)))
    hashes, likely, later = int32s(stack(_INT32S)), int32s(stack(_INT32S)), int32s(stack(_INT32S))
    if not state.capacity:
        reserve(state, 1)
    rows, cells, capacity, waiting = x.rows, state.cells, as_int(state.capacity), 0
    keys, held, table = int64s(cells), float64s(cells), cells + capacity * WIDTH * WORD
    for i in range(rows):
        hashes[i] = hash_of(x_keys[i], y_keys[i])
    for i in range(rows):
        prefetch(table + 4 * (hashes[min(i + AHEAD, rows - 1)] & (2 * capacity - 1)))
        likely[i] = likely_cell(int32s(table), capacity, hashes[i])
    for i in range(rows):
        prefetch(cells + WORD * (WIDTH * (likely[min(i + AHEAD, rows - 1)] & (capacity - 1)) + Y))
        at = WIDTH * (likely[i] & (capacity - 1))
        found = (likely[i] < capacity) & (keys[at + X] == x_keys[i]) & (keys[at + Y] == y_keys[i])
        held[at + WEIGHT] += weights[i] * found
        later[waiting] = i
        waiting += (not found) & (weights[i] > 0)
    for place in range(waiting):
        i = as_int(later[place])
        float64s(hashed_cell(state, hashes[i], x_keys[i], y_keys[i], WIDTH))[WEIGHT] += weights[i]


@standalone(WORK)
def _update_groups(work: Record) -> None:
    """`_hash`, where each row has a summary of its own."""
    x, y, weights = block_at(work.x), block_at(work.y), float64s(work.weights)
    x_keys, y_keys = key_for_each_row(x, int64s(stack(_WORDS))), key_for_each_row(y, int64s(stack(_WORDS)))
    hashes = int64s(stack(_WORDS))
    states, offset = int64s(work.states), work.offset
    for first in range(0, x.rows, _STRIP):
        strip = range(first, min(first + _STRIP, x.rows))
        for i in strip:
            hashes[i] = hash_of(x_keys[i], y_keys[i])
            prefetch_slot(enter(work, i, x.rows), hashes[i])
        for i in strip:
            prefetch_cell(state_at(states[i] + offset), hashes[i])
        for i in strip:
            state = state_at(states[i] + offset)
            if weights[i] > 0:
                if state.listed:
                    add(state, x_keys[i], y_keys[i], weights[i])
                else:
                    float64s(hashed_cell(state, hashes[i], x_keys[i], y_keys[i], WIDTH))[WEIGHT] += weights[i]
                if state.count >= SAMPLE:
                    adapt(state)


@standalone(WORK)
def update(work: Record) -> None:
    """Add one block of one feature."""
    x, y, weights = block_at(work.x), block_at(work.y), float64s(work.weights)
    if not work.state:
        _update_groups(work)
        return
    state = state_at(work.state)
    if not state.capacity and not state.grid and hardly_repeats(x):
        start_list(state)
    if 0 < x.distinct * y.distinct <= min(_MOST_CODE_PAIRS, x.rows // 2):
        _count_codes(state, x, y, work)
    elif state.grid:
        _update_rounded(work)
    elif state.listed:
        _list(state, x, y, weights)
    else:
        _hash(work)
    adapt(state)
