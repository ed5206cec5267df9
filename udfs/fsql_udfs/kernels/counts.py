"""Count summaries: the weight of each pair of feature value and label value."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.columns import block_at, key_at
from fsql_udfs.kernels.count_cells import WIDTH, collapse, gather, round_cells
from fsql_udfs.kernels.grid import grid_at, new_grid, weights_of, x_index_of, y_index_of
from fsql_udfs.kernels.index import build_index, find, firsts_of, index_at, mass_of, parts_of
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kernels.memory import (
    Pointer,
    Record,
    cloned,
    float64s,
    inlined,
    inner,
    int32s,
    int64s,
    uint8s,
    uint16s,
)
from fsql_udfs.kernels.rounding import totals
from fsql_udfs.kernels.state import cell_of, empty, is_full, state_at
from fsql_udfs.kernels.work import MERGE, UPDATE, append, out_at, state_of, work_at
from fsql_udfs.layouts import WEIGHT, X, Y

_MOST_PAIRS = 3 << 19  # in a grid
_TALLY = 512  # pairs of codes that a block counts by itself


@inlined
def _add_exactly(state: Record, x: int, y: int, weight: float) -> None:
    float64s(cell_of(state, x, y, WIDTH))[WEIGHT] += weight


@inner
def _add(state: Record, x: int, y: int, weight: float) -> None:
    grid = state.grid
    if grid:
        x_index, y_index = x_index_of(grid), y_index_of(grid)
        row, column = find(*parts_of(x_index), x), find(*parts_of(y_index), y)
        total = grid_at(grid).total = grid_at(grid).total + weight
        if (
            min(row, column) >= 0
            and mass_of(x_index)[row] + weight <= index_at(x_index).share * total
            and mass_of(y_index)[column] + weight <= index_at(y_index).share * total
        ):
            mass_of(x_index)[row] += weight
            mass_of(y_index)[column] += weight
            weights_of(grid)[row * index_at(y_index).cells + column] += weight
            return
    _add_exactly(state, x, y, weight)


@inner
def _round(state: Record) -> None:
    """Round the continuous axes, and put the cells on a grid if one is worth its memory."""
    if state.x_kind == state.y_kind == lay.CATEGORY:
        state.limit = 1 << 62
        return
    cells, x_keys, y_keys = gather(state)
    (x, y, weights), x_axis, y_axis, state.rounded = round_cells(state, cells, x_keys, y_keys, False)
    x_firsts, x_levels, state.x_shift, x_share = x_axis
    y_firsts, y_levels, state.y_shift, y_share = y_axis
    rows, columns = len(x_firsts), len(y_firsts)
    empty(state)
    if rows * columns <= min(_MOST_PAIRS, 16 * len(x)):
        y_mass = totals(y, weights, columns)
        x_index = build_index(x_firsts, x_levels, totals(x, weights, rows), x_share)
        y_index = build_index(y_firsts, y_levels, y_mass, y_share)
        state.grid = new_grid(x_index, y_index, rows * columns, y_mass.sum())
        for i in range(len(x)):
            weights_of(state.grid)[x[i] * columns + y[i]] = weights[i]
    else:
        for i in range(len(x)):
            _add_exactly(state, x_firsts[x[i]], y_firsts[y[i]], weights[i])
    state.limit = max(lay.EXACT_CELLS, 2 * state.count)


@inner
def _tally(state: Record, x: Record, y: Record, work: Record) -> None:
    """Count a block of few feature values and few classes by itself, then add only its sums."""
    rows, classes, pairs = x.rows, y.levels, x.levels * y.levels
    x_codes, y_codes, places = uint8s(x.codes), uint8s(y.codes), uint16s(x.low)
    for i in range(rows):
        places[i] = x_codes[i] * np.uint16(classes) + y_codes[i]
    sums = float64s(x.spare)
    if work.weighted:
        for pair in range(pairs):
            sums[pair] = 0.0
        for i in range(rows):
            sums[places[i]] += float64s(work.weights)[i]
    else:  # four sets of counters, so that a run of equal rows does not wait on one
        counts = uint16s(x.keys + 8 * _TALLY)
        for pair in range(4 * pairs):
            counts[pair] = 0
        for i in range(0, rows & -4, 4):
            for lane in range(4):
                counts[4 * places[i + lane] + lane] += 1
        for i in range(rows & -4, rows):
            counts[4 * places[i]] += 1
        for pair in range(pairs):
            sums[pair] = counts[4 * pair] + counts[4 * pair + 1] + counts[4 * pair + 2] + counts[4 * pair + 3]
    for x_code in range(x.levels):
        for y_code in range(classes):
            weight, label = sums[x_code * classes + y_code], int64s(y.keys)[y_code]
            if weight > 0 and label != MISSING:
                _add(state, int64s(x.keys)[x_code], label, weight)


@inner
def _locate(index: int, block: Record) -> Pointer:
    """The cell of each row of a block."""
    nodes, slots = parts_of(index)
    keys, cells = int64s(block.keys), int32s(block.spare)
    if not block.levels:
        for i in range(block.rows):
            cells[i] = find(nodes, slots, keys[i])
        return cells
    by_code, codes = int32s(block.low), uint8s(block.codes)
    for code in range(block.levels):
        by_code[code] = find(nodes, slots, keys[code])
    for i in range(block.rows):
        cells[i] = by_code[codes[i]]
    return cells


@inner
def _pour(state: Record, x: Record, y: Record, weights: Pointer) -> None:
    """`_add` for a whole block, in loops that keep many memory reads in flight."""
    grid = state.grid
    x_index, y_index, held = x_index_of(grid), y_index_of(grid), weights_of(grid)
    rows, columns, width = _locate(x_index, x), _locate(y_index, y), index_at(y_index).cells
    x_mass, y_mass, total = mass_of(x_index), mass_of(y_index), grid_at(grid).total
    x_limit, y_limit, y_rounded = (
        index_at(x_index).share * total,
        index_at(y_index).share * total,
        state.y_shift > 0,
    )
    missed, misses = int32s(x.low), 0
    for i in range(x.rows):
        row, column, weight = np.int64(rows[i]), np.int64(columns[i]), weights[i]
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
        i = np.int64(missed[miss])
        _add_exactly(state, key_at(x, i), key_at(y, i), weights[i])


@inner
def _update(work: Record) -> None:
    x, y, weights = block_at(work.x), block_at(work.y), float64s(work.weights)
    if work.state and 0 < x.levels * y.levels <= min(_TALLY, x.rows // 2):
        _tally(state_at(work.state), x, y, work)
    elif work.state and state_at(work.state).grid:
        _pour(state_at(work.state), x, y, weights)
    else:
        for i in range(x.rows):
            if weights[i] > 0:
                state = state_of(work, i)
                if state.grid:
                    _add(state, key_at(x, i), key_at(y, i), weights[i])
                else:
                    _add_exactly(state, key_at(x, i), key_at(y, i), weights[i])
                if is_full(state):
                    _round(state)
    if work.state and is_full(state_at(work.state)):
        _round(state_at(work.state))


@inner
def _merge(target: Record, source: Record) -> None:
    grid = source.grid
    if grid and not target.grid and not target.count:
        target.grid = cloned(grid, grid_at(grid).size)
    elif grid:
        x_index, y_index, held = x_index_of(grid), y_index_of(grid), weights_of(grid)
        columns = index_at(y_index).cells
        for row in range(index_at(x_index).cells):
            for column in range(columns):
                if held[row * columns + column] > 0:
                    _add(
                        target,
                        firsts_of(x_index)[row],
                        firsts_of(y_index)[column],
                        held[row * columns + column],
                    )
    keys, weights = int64s(source.cells), float64s(source.cells)
    for at in range(0, WIDTH * source.count, WIDTH):
        _add(target, keys[at + X], keys[at + Y], weights[at + WEIGHT])
    if is_full(target):
        _round(target)


@inner
def _export(state: Record, out: Record) -> None:
    cells, x_keys, y_keys = gather(state)
    if out.final and state.rounded:
        (x, y, weights), x_axis, y_axis, _ = round_cells(state, cells, x_keys, y_keys, True)
        x_keys, y_keys = x_axis[0], y_axis[0]
    else:
        x, y, weights = collapse(cells, len(x_keys), len(y_keys))
    address, x_first, y_first = append(out, x_keys, y_keys, WIDTH * len(x))
    for i in range(len(x)):
        int64s(address)[WIDTH * i + X], int64s(address)[WIDTH * i + Y] = x_first + x[i], y_first + y[i]
        float64s(address)[WIDTH * i + WEIGHT] = weights[i]


def serve(operation: int, first: int, second: int) -> int:
    """The C entry point: update with some work, merge `second` into `first`, or export."""
    try:
        if operation == UPDATE:
            _update(work_at(first))
        elif operation == MERGE:
            _merge(state_at(first), state_at(second))
        else:
            _export(state_at(first), out_at(second))
    except Exception:
        return lay.NO_MEMORY
    return lay.OK
