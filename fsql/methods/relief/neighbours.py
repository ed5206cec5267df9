"""The mean difference, in each column, between rows and their nearest neighbours."""

import numpy as np

from fsql.methods.relief.space import STEPS, TILE, Space, difference, fill_bounds
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.jit import jit
from fsql_udfs.neighbors import RUN, keep_nearer

_TIE = 1e-10  # distances this close differ by rounding only
_FAR = 2**31 - 1


@jit(fastmath={"reassoc"})
def nearest_in_classes(space: Space, weights: Floats, edges: Ints, first: int, last: int, k: int) -> Ints:
    """For each row from `first` to `last`, its k nearest in each class; -1 where a class runs out.

    Classes are the runs of rows between `edges`. Ties go to the earlier row, and a row that stands for
    several is its own neighbour.
    """
    x, gaps, unknown = space.x, space.gaps, space.unknown
    found = np.full((last - first, len(edges) - 1, k), -1)
    distances = np.full(found.shape, np.inf)
    sums, bounds = np.empty(TILE, np.uint16), np.empty(TILE, np.int32)
    for tile in range(len(space.numbers)):
        base = tile * TILE
        for row in range(first, last):
            fill_bounds(space, row, tile, sums, bounds)
            for group in range(len(edges) - 1):
                begin, end = max(edges[group] - base, 0), min(edges[group + 1] - base, TILE)
                if begin >= end:
                    continue
                nearest, rows = distances[row - first, group], found[row - first, group]
                reach = np.int32(min(nearest[-1] * STEPS, _FAR))
                for start in range(begin, end, RUN):
                    run = range(np.uint64(start), np.uint64(min(start + RUN, end)))
                    within = False
                    for seat in run:
                        within |= bounds[seat] <= reach
                    if not within:
                        continue
                    for seat in run:
                        if bounds[seat] > reach:
                            continue
                        other = base + np.int64(seat)
                        distance = 0.0
                        if gaps[row] or gaps[other]:
                            for column in range(x.shape[1]):
                                distance += difference(x[row, column], x[other, column], unknown[column])
                        else:
                            for column in range(x.shape[1]):
                                distance += min(abs(x[row, column] - x[other, column]), 1.0)
                        distance = np.rint(distance / _TIE) * _TIE
                        if distance < nearest[-1] and (other != row or weights[row] > 1):
                            keep_nearer(nearest, rows, distance, other)
                            reach = np.int32(min(nearest[-1] * STEPS, _FAR))
    return found


@jit()
def neighbour_shares(found: Ints, weights: Floats, first: int) -> Floats:
    """Each neighbour's part in the mean over its class: the nearest count until they make up k rows."""
    shares = np.zeros(found.shape)
    k = found.shape[2]
    for row in range(len(found)):
        for group in range(found.shape[1]):
            total = 0.0
            for place in range(k):
                other = found[row, group, place]
                if other >= 0:
                    shares[row, group, place] = min(weights[other] - (other == first + row), k - total)
                    total += shares[row, group, place]
            for place in range(k if total > 0 else 0):
                shares[row, group, place] /= total
    return shares


@jit()
def sum_differences(space: Space, found: Ints, factors: Floats, first: int) -> Floats:
    """For each column, the sum over rows and their neighbours of their difference times its factor."""
    x, unknown = space.x, space.unknown
    sums = np.zeros(x.shape[1])
    for row in range(len(found)):
        for group in range(found.shape[1]):
            for place in range(found.shape[2]):
                other, factor = found[row, group, place], factors[row, group, place]
                for column in range(x.shape[1] if other >= 0 else 0):
                    sums[column] += factor * difference(
                        x[first + row, column], x[other, column], unknown[column]
                    )
    return sums
