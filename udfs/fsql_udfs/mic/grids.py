"""The grids of the maximal information coefficient: one axis is balanced, the other is cut at its best."""

import math

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints, Matrix, Vector
from fsql_udfs.compiler.jit import inner, jit
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.sorting import stable_order
from fsql_udfs.mic.cuts import TOLERANCE, improve, least_costs

# The cells in the order of one variable: where each of its values starts, the points before each
# value, and each cell's count and value of the other variable.
Axis = tuple[Vector[np.uint32], Ints, Ints, Vector[np.uint32]]


@inner
def _sorted_by(ids: Ints, order: Ints) -> tuple[Ints, Ints]:
    """`order`, stably sorted by `ids`, and for each cell the rank of its id among those in use."""
    size = 0
    for cell in order:
        size = max(size, ids[cell] + 1)
    result = stable_order(ids, size, order)
    ranks = np.zeros(len(ids), np.int64)
    for place in range(1, len(result)):
        cell, previous = result[place], result[place - 1]
        ranks[cell] = ranks[previous] + (ids[cell] != ids[previous])
    return result, ranks


@inner
def axis(ids: Ints, other_ids: Ints, counts: Ints) -> Axis:
    """The cells, of which there must be some, sorted by `ids` and then by `other_ids`."""
    order, other_ranks = _sorted_by(other_ids, np.arange(len(ids)))
    order, ranks = _sorted_by(ids, order)
    values = ranks[order[-1]] + 1
    starts, before = np.zeros(values + 1, np.uint32), np.zeros(values + 1, np.int64)
    sorted_counts, others = np.empty_like(counts), np.empty(len(ids), np.uint32)
    points = 0
    for place, cell in enumerate(order):
        points += counts[cell]
        sorted_counts[place], others[place] = counts[cell], other_ranks[cell]
        starts[ranks[cell] + 1], before[ranks[cell] + 1] = place + 1, points
    return starts, before, sorted_counts, others


@jit()
def balance(before: Ints, most: int) -> Ints:
    """The edges of at most `most` groups of blocks, where `before[i]` points precede block i.

    A group aims at an equal share of the points that remain, and takes each block whose midpoint
    lies strictly before that target.
    """
    blocks = len(before) - 1
    edges = np.zeros(min(most, blocks) + 1, np.int64)
    groups = 0
    while edges[groups] < blocks:
        base = before[edges[groups]]
        low, high = edges[groups] + 1, blocks
        while low < high:
            block = (low + high) // 2
            if (before[block] + before[block + 1] - 2 * base) * (most - groups) < 2 * (before[blocks] - base):
                low = block + 1
            else:
                high = block
        groups += 1
        edges[groups] = low
    return edges[: groups + 1]


@jit()
def _atoms(cut: Axis, balanced: Axis, most_rows: int, most_atoms: int) -> Matrix[np.int64]:
    """Running counts of each balanced row along the cut axis, at the edges where a cut may fall.

    Neighbouring values that lie wholly in one row form a clump; too many clumps are balanced in turn.
    """
    starts, before, counts, others = cut
    row_edges = balance(balanced[1], most_rows)
    rows = len(row_edges) - 1
    row_of = np.empty(row_edges[rows], np.uint16)
    for row in range(rows):
        row_of[row_edges[row] : row_edges[row + 1]] = row
    values = len(starts) - 1
    clump_starts, clump_before = np.empty(values + 1, np.uint32), np.empty(values + 1, np.int64)
    clumps, previous = np.uint64(0), np.int64(-1)
    for value in range(values):
        kind = np.int64(row_of[others[starts[value]]])
        if values < len(others) and kind != row_of[others[starts[value + 1] - 1]]:
            kind = np.int64(-2 - value)  # unlike any other
        clump_starts[clumps], clump_before[clumps] = starts[value], before[value]
        clumps += np.uint64(kind != previous)
        previous = kind
    clump_starts[clumps], clump_before[clumps] = starts[values], before[values]
    size = np.int64(clumps)
    edges = balance(clump_before[: size + 1], most_atoms) if size > most_atoms else np.arange(size + 1)
    below = np.zeros((len(edges), rows + 1), np.int64)
    for atom in range(1, len(edges)):
        running = below[atom]
        for row in range(rows):
            running[row] = below[atom - 1, row]
        for cell in range(clump_starts[edges[atom - 1]], clump_starts[edges[atom]]):
            running[row_of[others[np.uint64(cell)]]] += counts[np.uint64(cell)]
        running[rows] = clump_before[edges[atom]]
    return below


@jit()
def _most_columns(cells: int, rows: int, cutting_y: bool, mice: bool) -> int:
    """MICe balances the axis with more bins, and x in a square grid."""
    return min(cells // rows, rows - 1 + cutting_y) if mice else cells // rows


@standalone()
def best_score(
    x: Axis, y: Axis, phi: Floats, cells: int, c: float, mice: bool, first: int, last: int, best: float
) -> float:
    """The greater of `best` and the best score of the grids with `first` to `last` balanced rows."""
    for rows in range(first, last + 1):
        for cutting_y in (False, True):
            most = _most_columns(cells, rows, cutting_y, mice)
            if most >= 2 and best < 1 - TOLERANCE:
                cut, balanced = (y, x) if cutting_y else (x, y)
                below = _atoms(cut, balanced, rows, max(int(c * (cells // rows)), 1))
                if len(below) > 2:
                    best = improve(below, phi, most, best)
    return best


def all_scores(x: Axis, y: Axis, phi: Floats, cells: int, c: float, mice: bool) -> Floats:
    """The score of every grid, at [bins of x - 2, bins of y - 2]; NaN where a grid has too many cells."""
    scores = np.full((cells // 2 - 1, cells // 2 - 1), np.nan)
    for rows in range(2, cells // 2 + 1):
        for cutting_y, cut, balanced, view in ((False, x, y, scores.T), (True, y, x, scores)):
            most = _most_columns(cells, rows, cutting_y, mice)
            if most < 2:
                continue
            below = _atoms(cut, balanced, rows, max(math.floor(c * (cells // rows)), 1))
            costs = least_costs(below, phi, most)
            bins = np.clip(np.arange(2, most + 1), 2, max(2, below.shape[1] - 1))
            line = view[rows - 2, : most - 1]
            np.fmax(line, np.clip((costs[0] - costs[1:]) / (below[-1, -1] * np.log(bins)), 0, 1), out=line)
    return scores
