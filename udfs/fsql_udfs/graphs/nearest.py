"""Exact nearest neighbours by brute force, in memory that grows with the rows and not with their square.

A lower bound on each distance, in single precision, dismisses nearly every pair of rows. The rest are
measured exactly. The bounds are a matrix product, since |a - b|² = |a|² + |b|² - 2 a·b.
"""

from typing import NamedTuple

import numpy as np

from fsql_udfs.common.arrays import Cube, Floats, Ints, Matrix, Vector
from fsql_udfs.compiler.bits import trailing_zeros
from fsql_udfs.compiler.jit import inner, summing
from fsql_udfs.compiler.simd import TILE_COLUMNS, TILE_ROWS, products_within
from fsql_udfs.compiler.standalone import standalone

RUN = 64  # distances that a caller of `keep_nearer` dismisses together, by vector instructions
_ROWS_AT_ONCE = 128  # they stay in the cache while the others pass
_EPSILON = float(np.finfo(np.float32).eps)


class _Search(NamedTuple):
    """A search under way. The first three arrays are padded to whole tiles."""

    left: Matrix[np.float32]  # the product of these two holds the bounds
    right: Cube[np.float32]  # tile, term, row of the tile
    limits: Vector[np.float32]  # each row's distance from the farthest of its neighbours so far
    rows: Matrix[np.int64]
    distances: Matrix[np.float64]


@inner
def keep_nearer(distances: Floats, rows: Ints, distance: float, row: np.int64) -> None:
    """Put a row in its place, if it has one, in a list sorted by distance and then by row."""
    place = len(rows)
    while place > 0 and (distances[place - 1], rows[place - 1]) > (distance, row):
        place -= 1
        if place + 1 < len(rows):
            distances[place + 1], rows[place + 1] = distances[place], rows[place]
    if place < len(rows):
        distances[place], rows[place] = distance, row


@summing
def distance_between(x: Floats, row: int, other: int, by_product: bool) -> float:
    """The squared distance between two rows, or minus their dot product."""
    distance = 0.0
    if by_product:
        for column in range(x.shape[1]):
            distance -= x[row, column] * x[other, column]
    else:
        for column in range(x.shape[1]):
            distance += (x[row, column] - x[other, column]) ** 2
    return distance


@standalone()
def _start(x: Matrix[np.float64], k: int, by_product: bool) -> _Search:
    size, width = x.shape
    tiles, centre = -(-size // TILE_COLUMNS), np.zeros(width)
    if not by_product:
        for row in range(size):
            for column in range(width):
                centre[column] += x[row, column] / size
    left = np.zeros((tiles * TILE_COLUMNS, width + 2), np.float32)
    right = np.zeros((tiles, width + 2, TILE_COLUMNS), np.float32)
    rounding = 2 * (width + 8) * _EPSILON
    for row in range(size):
        (tile, lane), length = divmod(row, TILE_COLUMNS), 0.0
        for column in range(width):
            value = left[row, column] = x[row, column] - centre[column]
            right[tile, column, lane] = -value if by_product else -2 * value
            length += value * value
        left[row, width] = right[tile, width + 1, lane] = length * (-rounding if by_product else 1 - rounding)
        left[row, width + 1] = right[tile, width, lane] = 1
    limits = np.full(len(left), np.inf, np.float32)
    limits[size:] = -np.inf
    return _Search(left, right, limits, np.zeros((size, k), np.int64), np.full((size, k), np.inf))


@standalone()
def _compare(x: Matrix[np.float64], by_product: bool, search: _Search, first: int) -> None:
    """Compare a block of rows with all later rows. Either row of a pair may gain the other as a neighbour."""
    left, right, limits, rows, distances = search
    for tile in range(first // TILE_COLUMNS, len(right)):
        for top in range(first, min(first + _ROWS_AT_ONCE, (tile + 1) * TILE_COLUMNS), TILE_ROWS):
            close = products_within(left, top, right, tile, limits)
            while close:
                down, across = divmod(trailing_zeros(close), TILE_COLUMNS)
                close &= close - 1
                row, other = top + down, tile * TILE_COLUMNS + across
                if row < other < len(x):
                    distance = distance_between(x, row, other, by_product)
                    for own, found in ((row, other), (other, row)):
                        if distance <= distances[own, -1]:
                            keep_nearer(distances[own], rows[own], distance, found)
                            limits[own] = distances[own, -1]


@inner
def nearest_rows(x: Floats, k: int, by_product: bool) -> tuple[Ints, Floats]:
    """Each row's k nearest others and their squared distances, nearest first; ties go to the earlier row.

    With `by_product`, the distance is minus the dot product. `x` is row-major, has more than k rows, and
    holds values of a size whose squares fit single precision.
    """
    search = _start(x, k, by_product)
    for first in range(0, len(x), _ROWS_AT_ONCE):
        _compare(x, by_product, search, first)
    return search.rows, search.distances
