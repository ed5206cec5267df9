"""A pooled summary (`kernels.counts.pooling`) as a smaller table that a score can read like any other.

The sampled categories keep their counts, so chance has its usual size in them, and an ID is still an ID. NULL
and the common categories, sampled or not, are all there, scaled down to keep their share of the table.
"""

import numpy as np

from fsql_udfs.binning.default import default_starts
from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import COUNT_CELL, Bools, CountCells, Floats, Ints
from fsql_udfs.compiler.jit import inlined, inner
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.pooling import is_category, is_pool, stand_for
from fsql_udfs.scores.chance import distinct_totals
from fsql_udfs.scores.summary import Summary

_LEAST_ROWS = 32  # of a common category once it is scaled down; with fewer, chance would be overrated
_STANDS_OUT = 10  # a heavy pool's excess over the median, in distances from there to the lower quartile


@inlined
def needs_thinning(summary: Summary) -> bool:
    """Whether it is pooled. A caller that has merged its levels gets the counts as they are."""
    if summary.header.x_kind != layouts.CATEGORY or not len(summary.counts) or not is_pool(summary.x_keys[0]):
        return False
    return bool(summary.level_starts.sum() == len(summary.level_starts))


@inner
def _common(summary: Summary, weights: Floats) -> Bools:
    """Which keys are NULL, a common category, or a pool that holds one."""
    keys, pools = summary.x_keys, 0
    while pools < len(keys) and is_pool(keys[pools]):
        pools += 1
    totals, repeats = distinct_totals(weights[:pools])
    median = quartile = below = 0.0
    for place in range(len(totals)):
        quartile = totals[place] if below <= pools / 4 else quartile
        median = totals[place] if below <= pools / 2 else median
        below += repeats[place]
    least = _LEAST_ROWS * stand_for(keys) * weights.sum() / summary.header.rows
    least = max(least, _STANDS_OUT * (median - quartile))
    common = np.empty(len(keys), np.bool_)
    for x in range(len(keys)):
        if x < pools:
            common[x] = weights[x] - median > least
        else:
            common[x] = weights[x] > least or not is_category(keys[x])
    return common


@inner
def _by_label_level(summary: Summary, y_weights: Floats) -> CountCells:
    """A copy of the cells in which each label is the first of its level."""
    first = default_starts(summary.y_keys, y_weights, summary.header.y_kind, 0)
    for y in range(len(first)):
        first[y] = y if first[y] else first[y - 1]
    cells, count = np.empty(len(summary.counts), COUNT_CELL), 0
    for cell in summary.counts:
        if not count or cells[count - 1].x != cell.x or cells[count - 1].y != first[cell.y]:
            cells[count].x, cells[count].y, cells[count].weight = cell.x, first[cell.y], 0.0
            count += 1
        cells[count - 1].weight += cell.weight
    return cells[:count]


@inner
def _without_unused(cells: CountCells, x_keys: Ints, y_keys: Ints) -> tuple[CountCells, Ints, Ints]:
    """Drop the cells without weight, in place, and then the keys without a cell."""
    new_x, new_y, place_of = np.empty_like(x_keys), np.empty_like(y_keys), np.zeros_like(y_keys)
    count = rows = columns = 0
    for cell in cells:
        if cell.weight > 0:
            rows += not rows or new_x[rows - 1] != x_keys[cell.x]
            new_x[rows - 1], place_of[cell.y] = x_keys[cell.x], 1
            cells[count].x, cells[count].y, cells[count].weight = rows - 1, cell.y, cell.weight
            count += 1
    for y in range(len(y_keys)):
        if place_of[y]:
            place_of[y], new_y[columns], columns = columns, y_keys[y], columns + 1
    for cell in cells[:count]:
        cell.y = place_of[cell.y]
    return cells[:count], new_x[:rows], new_y[:columns]


@standalone(Summary)
def thinned(summary: Summary) -> tuple[CountCells, Ints, Ints]:
    """The smaller table's cells and keys. It also sets `thinning` and `lost_entropy` in the design."""
    keys = summary.x_keys
    x_weights, y_weights = np.zeros(len(keys)), np.zeros(len(summary.y_keys))
    for cell in summary.counts:
        x_weights[cell.x] += cell.weight
        y_weights[cell.y] += cell.weight
    common, cells = _common(summary, x_weights), _by_label_level(summary, y_weights)
    background, light_pools = np.zeros(len(y_weights)), 0  # what rare categories add to a pool
    for x in range(len(keys)):
        light_pools += is_pool(keys[x]) and not common[x]
    for cell in cells:
        if is_pool(keys[cell.x]) and not common[cell.x]:
            background[cell.y] += cell.weight / light_pools
            cell.weight = 0.0
    total, in_common, in_sample = y_weights.sum(), 0.0, 0.0
    for cell in cells:
        if is_pool(keys[cell.x]):
            cell.weight = max(cell.weight - background[cell.y], 0.0)
        in_common += cell.weight * common[cell.x]
        in_sample += cell.weight * (not common[cell.x])
    thinning = (total - in_common) / in_sample
    for cell in cells:
        cell.weight /= thinning if common[cell.x] else 1.0
    summary.design.thinning = thinning
    summary.design.lost_entropy = (1 - in_common / total) * np.log(thinning)
    return _without_unused(cells, keys, summary.y_keys)
