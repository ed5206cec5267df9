"""A rounded summary's fast way in: an index for each axis, and a weight for each pair of cells."""

import numpy as np

from fsql_udfs.arrays import Ints
from fsql_udfs.kernels.memory import WORD, Pointer, float64s, inlined, inner, int64s, record, uint8s, zeroed

# One piece of memory: this header, the label's index, the feature's index, the weights, and a byte
# for each weight: rows of weight 1 are first counted there, since bytes stay in the processor's cache.
GRID, grid_at = record(size=np.int64, x_index=np.int64, weights=np.int64, ticks=np.int64, total=np.float64)
_HEADER = GRID.itemsize


@inner
def new_grid(x_index: Ints, y_index: Ints, pairs: int, total: float) -> int:
    """The address of a grid whose `pairs` weights are zero."""
    ticks = _HEADER + WORD * (len(y_index) + len(x_index) + pairs)
    address = zeroed(ticks + pairs + 1)
    grid = grid_at(address)
    grid.size, grid.total, grid.ticks = ticks + pairs + 1, total, ticks
    grid.x_index, grid.weights = _HEADER + WORD * len(y_index), ticks - WORD * pairs
    for i in range(len(y_index)):
        int64s(address + _HEADER)[i] = y_index[i]
    for i in range(len(x_index)):
        int64s(address + grid.x_index)[i] = x_index[i]
    return address


@inlined
def x_index_of(grid: int) -> int:
    """The address of the feature's index."""
    return int(grid + grid_at(grid).x_index)


@inlined
def y_index_of(grid: int) -> int:
    """The address of the label's index."""
    return grid + _HEADER


@inlined
def weights_of(grid: int) -> Pointer:
    """The weights, a row for each of the feature's cells."""
    return float64s(grid + grid_at(grid).weights)


@inlined
def ticks_of(grid: int) -> Pointer:
    """The rows counted for each pair that its weight does not hold yet. One spare byte follows."""
    return uint8s(grid + grid_at(grid).ticks)
