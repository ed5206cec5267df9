"""Merging and exporting count summaries. The source keeps its rows."""

from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.layouts import EXACT_CELLS, WEIGHT, X, Y
from fsql_udfs.compiler.jit import Record, inner
from fsql_udfs.compiler.memory import WORD, cloned, float64s, int64s, stack, zero
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.budget import charge
from fsql_udfs.kernels.counts.cells import WIDTH, Cells, collapse, gather, round_cells
from fsql_udfs.kernels.counts.grid import grid_at, weight_at, x_index_of, y_index_of
from fsql_udfs.kernels.counts.index import index_at, lows_of
from fsql_udfs.kernels.counts.pooling import may_pool, write_pooled
from fsql_udfs.kernels.counts.table import adapt, add, shrink
from fsql_udfs.kernels.requests import EXPORT, append
from fsql_udfs.kernels.state import (
    AHEAD,
    STATE,
    STATE_BYTES,
    empty,
    footprint,
    hash_of,
    prefetch_slot,
    state_at,
)


@standalone(STATE, STATE)
def merge(target: Record, source: Record) -> None:
    """Add the cells of one summary to another."""
    grid = source.grid
    if not target.grid and not target.count and (source.capacity or grid):
        empty(target)
        target.listed, target.limit = source.listed, source.limit
        size = source.count * WIDTH if source.listed else source.capacity * (WIDTH + 1)
        target.cells = cloned(source.cells, size * WORD)
        target.count, target.capacity = source.count, source.count if source.listed else source.capacity
        charge(footprint(target))
        if grid:
            target.grid = cloned(grid, grid_at(grid).size)
            charge(grid_at(grid).size)
        return
    if grid:
        x_index, y_index = x_index_of(grid), y_index_of(grid)
        columns = index_at(y_index).buckets
        for row in range(index_at(x_index).buckets):
            for column in range(columns):
                weight = weight_at(grid, row, column)
                if weight > 0:
                    add(target, lows_of(x_index)[row], lows_of(y_index)[column], weight)
    keys, weights = int64s(source.cells), float64s(source.cells)
    for at in range(0, WIDTH * source.count, WIDTH):
        if not target.listed and at + WIDTH * AHEAD < WIDTH * source.count:
            prefetch_slot(target, hash_of(keys[at + WIDTH * AHEAD + X], keys[at + WIDTH * AHEAD + Y]))
        add(target, keys[at + X], keys[at + Y], weights[at + WEIGHT])
    adapt(target)


@inner
def _append_cells(out: Record, cells: Cells, x_keys: Ints, y_keys: Ints) -> None:
    x, y, weights = cells
    address = append(out, x_keys, y_keys, WIDTH * len(x))
    for i in range(len(x)):
        int64s(address)[WIDTH * i + X], int64s(address)[WIDTH * i + Y] = x[i], y[i]
        float64s(address)[WIDTH * i + WEIGHT] = weights[i]


@standalone(STATE, EXPORT)
def _export_rounded(state: Record, out: Record) -> None:
    cells, x_keys, y_keys = gather(state)
    cells, x_axis, y_axis, _ = round_cells(state, cells, x_keys, y_keys, True)
    _append_cells(out, cells, x_axis[0], y_axis[0])


@standalone(STATE, EXPORT)
def _export_pooled(state: Record, out: Record) -> None:
    pooled = state_at(zero(stack(STATE_BYTES), STATE_BYTES))
    _export_rounded(pooled if write_pooled(state, pooled) else state, out)
    empty(pooled)


@standalone(STATE, EXPORT)
def export(state: Record, out: Record) -> None:
    """Append a summary's sorted cells."""
    if state.listed and not state.rounded and state.count > EXACT_CELLS:
        shrink(state, False)  # to know whether it is exact
    if out.final and may_pool(state):
        _export_pooled(state, out)
    elif out.final and state.rounded:
        _export_rounded(state, out)
    else:
        cells, x_keys, y_keys = gather(state)
        _append_cells(out, collapse(cells, len(x_keys), len(y_keys)), x_keys, y_keys)
