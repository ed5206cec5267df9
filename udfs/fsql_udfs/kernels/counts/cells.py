"""The cells of a count summary as arrays, to sort them or round them.

`Cells` refer to keys by their index among each axis's distinct keys, which ascend.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.layouts import WEIGHT, X, Y
from fsql_udfs.compiler.bits import as_int, bit_length
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import float64s, int64s
from fsql_udfs.kernels.counts.grid import weight_at, x_index_of, y_index_of
from fsql_udfs.kernels.counts.index import index_at, lows_of
from fsql_udfs.kernels.counts.rounding import partition, totals
from fsql_udfs.kernels.counts.sorting import rank, stable_order

WIDTH = layouts.COUNT_WIDTH
FINEST, _COARSEST, _NARROW_BAND = 8_192, 1_024, 4_096  # buckets on one axis
_PAIRS = 1 << 19  # what the buckets of one axis times the keys of the other may come to

Cells = tuple[Ints, Ints, Floats]  # feature index, label index, weight
Axis = tuple[Ints, Ints, int, float]  # each bucket's lowest key and bits; the shift; a bucket's largest share


@inner
def gather(state: Record) -> tuple[Cells, Ints, Ints]:
    """All cells, in no order and perhaps twice, and the ascending keys that their indexes refer to."""
    grid, count = state.grid, state.count
    rows, columns = (
        (index_at(x_index_of(grid)).buckets, index_at(y_index_of(grid)).buckets) if grid else (0, 0)
    )
    x, y = np.empty(rows + count, np.int64), np.empty(columns + count, np.int64)
    for i in range(rows):
        x[i] = lows_of(x_index_of(grid))[i]
    for i in range(columns):
        y[i] = lows_of(y_index_of(grid))[i]
    weights = np.empty(count + rows * columns)
    for i in range(count):
        x[rows + i], y[columns + i] = int64s(state.cells)[WIDTH * i + X], int64s(state.cells)[WIDTH * i + Y]
        weights[i] = float64s(state.cells)[WIDTH * i + WEIGHT]
    x_keys, y_keys = rank(x), rank(y)
    if not grid:
        return (x, y, weights), x_keys, y_keys
    all_x, all_y = np.empty(len(weights), np.int64), np.empty(len(weights), np.int64)
    for i in range(count):
        all_x[i], all_y[i] = x[rows + i], y[columns + i]
    for row in range(rows):
        for column in range(columns):
            all_x[count], all_y[count], weights[count] = x[row], y[column], weight_at(grid, row, column)
            count += weights[count] > 0
    return (all_x[:count], all_y[:count], weights[:count]), x_keys, y_keys


@inner
def collapse(cells: Cells, rows: int, columns: int) -> Cells:
    """Each pair once, sorted by feature and then by label."""
    x, y, weights = cells
    new_x, new_y, sums, found = (
        np.empty(len(x) + 1, np.int64),
        np.empty(len(x) + 1, np.int64),
        np.empty(len(x) + 1),
        0,
    )
    if rows * columns <= 4 * len(x):
        table = np.zeros(rows * columns)
        for i in range(len(x)):
            table[x[i] * columns + y[i]] += weights[i]
        for row in range(rows):
            for column in range(columns):
                new_x[found], new_y[found], sums[found] = row, column, table[row * columns + column]
                found += sums[found] > 0
    else:
        for i in stable_order(x, rows, stable_order(y, columns, np.arange(len(x)))):
            if found == 0 or new_x[found - 1] != x[i] or new_y[found - 1] != y[i]:
                new_x[found], new_y[found], sums[found] = x[i], y[i], 0.0
                found += 1
            sums[found - 1] += weights[i]
    return new_x[:found], new_y[:found], sums[:found]


@inner
def count_labels(state: Record) -> int:
    """The distinct labels of a summary without a grid."""
    labels = np.empty(state.count, np.int64)
    for i in range(state.count):
        labels[i] = int64s(state.cells)[WIDTH * i + Y]
    return len(rank(labels))


@inner
def few_labels(state: Record) -> bool:
    """Whether the labels of a summary without a grid need no rounding."""
    return bool(state.y_kind == layouts.CATEGORY or (not state.y_shift and count_labels(state) <= _COARSEST))


@inlined
def _most_buckets(other_keys: int, other_shift: int) -> int:
    """The more keys the other axis has, the fewer buckets this one gets."""
    return _COARSEST if other_shift else max(_COARSEST, min(FINEST, _PAIRS >> bit_length(other_keys - 1)))


@inner
def _round_axis(
    ids: Ints, keys: Ints, weights: Floats, kind: int, shift: int, most: int, finer: bool, final: bool
) -> tuple[Ints, Axis]:
    share = 16 / (FINEST if finer else most)
    most = _NARROW_BAND if finer else most
    if kind == layouts.CATEGORY or (not shift and len(keys) <= most):
        return ids, (keys, np.zeros_like(keys), shift, share)
    bucket_of, lows, bucket_bits, shift = partition(
        keys, totals(ids, weights, len(keys)), shift, most, share, final
    )
    rounded = np.empty_like(ids)
    for i in range(len(ids)):
        rounded[i] = bucket_of[ids[i]]
    return rounded, (lows, bucket_bits, shift, share)


@inner
def round_cells(
    state: Record, cells: Cells, x_keys: Ints, y_keys: Ints, final: bool
) -> tuple[Cells, Axis, Axis, int]:
    """The cells after rounding, both axes, and the new value of `state.rounded`.

    Two continuous axes stay finer as long as their cells lie in a narrow band, as those of a nearly
    exact relation do: it is there that a misplaced cut would cost the most.
    """
    x, y, weights = cells
    x_most, y_most = _most_buckets(len(y_keys), state.y_shift), _most_buckets(len(x_keys), state.x_shift)
    finer = state.rounded < 2 and x_most == y_most == _COARSEST
    stage = max(as_int(state.rounded), 1)
    while True:
        new_x, x_axis = _round_axis(
            x, x_keys, weights, state.x_kind, as_int(state.x_shift), x_most, finer, final
        )
        new_y, y_axis = _round_axis(
            y, y_keys, weights, state.y_kind, as_int(state.y_shift), y_most, finer, final
        )
        rounded = collapse((new_x, new_y, weights), len(x_axis[0]), len(y_axis[0]))
        if not finer or len(rounded[0]) <= layouts.EXACT_CELLS:
            return rounded, x_axis, y_axis, stage
        finer, stage = False, 2
