"""Adding one cell to a count summary, and moving the summary from one stage to the next.

The stages are a hash table, perhaps a plain list, and then a grid of buckets. `adapt` must follow every run
of additions: it is what keeps a summary's size bounded.
"""

from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.layouts import WEIGHT, X, Y
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import float64s, int64s
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.byte_counters import counters_size, open_counters
from fsql_udfs.kernels.counts.cells import WIDTH, Cells, few_labels, gather, round_cells
from fsql_udfs.kernels.counts.grid import grid_at, new_grid, weights_of, x_index_of, y_index_of
from fsql_udfs.kernels.counts.index import MOST_BUCKETS, build_index, find, index_at, mass_of, tree_of
from fsql_udfs.kernels.counts.neighbours import add_up_neighbours
from fsql_udfs.kernels.counts.pooling import may_pool, pool
from fsql_udfs.kernels.counts.repeats import SAMPLE, fewest_distinct
from fsql_udfs.kernels.counts.rounding import totals
from fsql_udfs.kernels.state import (
    AHEAD,
    STATE,
    cell_of,
    empty,
    hash_of,
    most_cells,
    new_cell,
    prefetch_slot,
    reserve,
)

_MOST_PAIRS = 3 << 19  # in a grid
_FIRST_LIST, _LONGEST_LIST = 104_000, 260_000  # cells; the first are enough to prove that too many differ
_FULL_TABLE = 1_040_000  # cells: enough to pool, and a block short of doubling the hash table


@inlined
def add_exactly(state: Record, x: int, y: int, weight: float) -> None:
    cell = new_cell(state, x, y, WIDTH) if state.listed else cell_of(state, x, y, WIDTH)
    float64s(cell)[WEIGHT] += weight


@inlined
def start_list(state: Record) -> None:
    """Stop hashing a summary whose rows hardly repeat: it will be sorted or rounded anyway."""
    state.listed, state.limit = True, _FIRST_LIST


@inlined
def adapt(state: Record) -> None:
    """Move a summary to its next stage, if it is time."""
    if state.count > most_cells(state):
        shrink(state, True)
    elif (
        not state.limit and state.count >= max(SAMPLE, 0.99 * state.rows) and state.x_kind != layouts.CATEGORY
    ):
        start_list(state)


@inner
def add(state: Record, x: int, y: int, weight: float) -> None:
    grid = state.grid
    if grid:
        x_index, y_index = x_index_of(grid), y_index_of(grid)
        row, column = find(*tree_of(x_index), x), find(*tree_of(y_index), y)
        total = grid_at(grid).total = grid_at(grid).total + weight
        if (
            min(row, column) >= 0
            and mass_of(x_index)[row] + weight <= index_at(x_index).share * total
            and mass_of(y_index)[column] + weight <= index_at(y_index).share * total
        ):
            mass_of(x_index)[row] += weight
            mass_of(y_index)[column] += weight
            weights_of(grid)[row * index_at(y_index).buckets + column] += weight
            return
    add_exactly(state, x, y, weight)


@inner
def _add_cells(state: Record, cells: Cells, x_keys: Ints, y_keys: Ints) -> None:
    x, y, weights = cells
    reserve(state, len(x))
    for i in range(len(x)):
        add_exactly(state, x_keys[x[i]], y_keys[y[i]], weights[i])


@inner
def _hash_list(state: Record) -> None:
    """Turn a list into a hash table, in place. That adds up its equal cells."""
    words, state.count, state.listed = WIDTH * state.count, 0, False
    reserve(state, words // WIDTH)
    keys, weights = int64s(state.cells), float64s(state.cells)
    for at in range(0, words, WIDTH):
        ahead, weight = min(at + WIDTH * AHEAD, words - WIDTH), weights[at + WEIGHT]
        prefetch_slot(state, hash_of(keys[ahead + X], keys[ahead + Y]))
        float64s(cell_of(state, keys[at + X], keys[at + Y], WIDTH))[WEIGHT] += weight
    if 4 * state.count < state.capacity:
        reserve(state, state.count)


@standalone(STATE, bool)
def shrink(state: Record, may_wait: bool) -> None:
    """Round a summary, unless it is a list that proves to have few enough distinct cells to stay exact.

    Such a list is hashed. But if its rows seldom repeat, it `may_wait` until it should have too many.
    """
    if state.listed and not state.rounded:
        distinct = fewest_distinct(state)
        if distinct <= layouts.EXACT_CELLS:
            if may_wait and distinct * _LONGEST_LIST > state.count * _FIRST_LIST:
                state.limit = min(int(state.count * (_FIRST_LIST / distinct) ** 2), _LONGEST_LIST)
                return
            _hash_list(state)
            state.limit = layouts.EXACT_CELLS
    if state.count > layouts.EXACT_CELLS:
        _round(state)


@standalone(STATE)
def _round(state: Record) -> None:
    """Round the continuous axes, and put the cells on a grid if one is worth its memory."""
    if may_pool(state):
        pool(state)
    if state.x_kind == layouts.CATEGORY and not state.grid and few_labels(state):
        state.rounded = max(state.rounded, 1)
        state.limit = max(min(4 * state.count, _FULL_TABLE), 3 * state.count // 2)
        return
    if state.x_kind != layouts.CATEGORY and not state.rounded:
        add_up_neighbours(state)
    cells, x_keys, y_keys = gather(state)
    (x, y, weights), x_axis, y_axis, state.rounded = round_cells(state, cells, x_keys, y_keys, False)
    x_lows, x_bits, state.x_shift, x_share = x_axis
    y_lows, y_bits, state.y_shift, y_share = y_axis
    rows, columns = len(x_lows), len(y_lows)
    empty(state)
    if rows * columns <= min(_MOST_PAIRS, 16 * len(x)) and max(rows, columns) <= MOST_BUCKETS:
        x_mass, y_mass = totals(x, weights, rows), totals(y, weights, columns)
        x_index = build_index(x_lows, x_bits, x_mass, x_share)
        y_index = build_index(y_lows, y_bits, y_mass, y_share)
        if len(x_index) and len(y_index):
            state.grid = new_grid(x_index, y_index, rows * columns, counters_size(columns), y_mass.sum())
            state.listed, grid = True, grid_at(state.grid)
            grid.shift = state.x_shift
            if grid.counters:
                open_counters(state.grid + grid.counters, grid.shift, columns, x_lows, x_bits, x_mass)
    if state.grid:
        for i in range(len(x)):
            weights_of(state.grid)[x[i] * columns + y[i]] = weights[i]
    else:
        _add_cells(state, (x, y, weights), x_lows, y_lows)
    state.limit = max(layouts.EXACT_CELLS, 2 * state.count)
