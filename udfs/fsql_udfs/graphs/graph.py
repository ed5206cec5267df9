"""The sparse graph that joins two points if either is among the other's nearest."""

from typing import NamedTuple

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints, Matrix
from fsql_udfs.compiler.jit import inner
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.graphs.nearest import distance_between, nearest_rows
from fsql_udfs.graphs.points import Points

KERNELS = ("heat", "binary", "dot", "cosine")
HEAT, BINARY, DOT, COSINE = range(len(KERNELS))
MAX_ROWS = 20_000
_ROWS_FOR_WIDTH, _ROWS_AT_ONCE = 1_000, 8


class Graph(NamedTuple):
    """Each edge once. It adds its weight to the degree of both ends, so a loop has half its weight."""

    heads: Ints
    tails: Ints
    weights: Floats  # positive


@inner
def neighbour_graph(
    points: Points, neighbors: int = 5, kernel: int = HEAT, width: float = 0.0, self_loops: bool = False
) -> Graph:
    """The graph of two or more points.

    The heat kernel is exp(-distance² / (2 width²)). A width of 0 stands for the mean distance.
    """
    x = _unit_rows(points.x) if kernel == COSINE else points.x
    nearest, distances = nearest_rows(x, min(neighbors, len(x) - 1), kernel in (DOT, COSINE))
    return _join(points, nearest, distances, kernel, width, self_loops)


@standalone()
def _unit_rows(x: Matrix[np.float64]) -> Matrix[np.float64]:
    scaled = np.empty(x.shape)
    for row in range(len(x)):
        length = np.sqrt(-distance_between(x, row, row, True))
        for column in range(x.shape[1]):
            scaled[row, column] = x[row, column] / length if length else 0.0
    return scaled


@inner
def _mean_distance(x: Floats) -> float:
    size, total = min(len(x), _ROWS_FOR_WIDTH), 0.0
    for first in range(0, size, _ROWS_AT_ONCE):
        for other in range(first, size):
            for row in range(first, min(first + _ROWS_AT_ONCE, other)):
                total += np.sqrt(distance_between(x, row, other, False))
    return 2 * total / (size * (size - 1))


@standalone()
def _join(
    points: Points,
    nearest: Matrix[np.int64],
    distances: Matrix[np.float64],
    kernel: int,
    width: float,
    self_loops: bool,
) -> Graph:
    (size, k), count = nearest.shape, 0
    spread = _mean_distance(points.x) if kernel == HEAT and not width else width / points.unit
    most = size * (k + self_loops)
    heads, tails, weights = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    for row in range(size):
        for place in range(k + self_loops):
            if place == k:
                other = row
                weight = (-distance_between(points.x, row, row, True) if kernel == DOT else 1.0) / 2
            else:
                other, distance = nearest[row, place], distances[row, place]
                if other < row and (distance, row) <= (distances[other, -1], nearest[other, -1]):
                    continue  # each is the other's neighbour, so the edge is there already
                if kernel == HEAT:
                    weight = np.exp(-0.5 * (np.sqrt(distance) / spread) ** 2)
                else:
                    weight = 1.0 if kernel == BINARY else -distance
            weight *= np.sqrt(points.weights[row] * points.weights[other])
            if weight > 0:
                heads[count], tails[count], weights[count] = row, other, weight
                count += 1
    return Graph(heads[:count], tails[:count], weights[:count])
