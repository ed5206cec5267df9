"""A table as points in space. Duplicate rows and columns are merged, and the rows' order plays no part."""

import math
from typing import NamedTuple

import numpy as np

from fsql_udfs.common.arrays import Bools, Floats, Ints, Matrix, ReadOnly
from fsql_udfs.compiler.bits import as_int, bits_of, shifted
from fsql_udfs.compiler.jit import inner, jit, summing
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.sorting import rank, stable_order

_MIXER, _SIGN = 0x9E3779B97F4A7C15 - (1 << 64), -(1 << 63)
_USUAL_COPIES = 0.9  # no row counts for more than this quantile of the distinct rows do
_SAME_COLUMN = 1e-6  # relative to the column's spread


class Points(NamedTuple):
    """The distinct rows, in an order that only their values decide, and the distinct columns that vary."""

    x: Matrix[np.float64]  # a missing value is its column's mean
    missing: Matrix[np.bool_]
    weights: Floats  # mean 1
    unit: float  # one unit of `x`, in standard deviations or in the table's own units
    place: Ints  # for each column given, the column of `x` that it equals; -1 for a constant
    original: Ints  # for each column of `x`, the first column given that equals it


def as_points(
    x: Floats, weights: Floats | None = None, groups: Ints | None = None, standardise: bool = True
) -> Points:
    """The points of a matrix in which NaN and infinities are missing.

    Columns with one number in `groups` are the 0/1 pieces of a category, and share a variance of 1.
    """
    weights = np.ones(len(x)) if weights is None else weights
    groups = np.arange(x.shape[1]) if groups is None else groups
    return points_of(np.ascontiguousarray(x.T, np.float64), weights, groups, standardise)


@standalone()
def points_of(
    table: ReadOnly[Matrix[np.float64]], weights: ReadOnly[Floats], groups: Ints, standardise: bool
) -> Points:
    """`as_points`, for a matrix that holds the table's columns as its rows."""
    hashes, units = _fingerprints(table)
    firsts, counts = _distinct(hashes, weights)
    width, size = len(table), len(firsts)
    columns, missing = np.empty((width, size)), np.empty((width, size), np.bool_)
    means, variances, shared, largest = np.zeros(width), np.zeros(width), np.zeros(width), 0.0
    for column in range(width):
        for row in range(size):
            value = table[column, firsts[row]]
            columns[column, row], missing[column, row] = value / units[column], not np.isfinite(value)
        means[column], variances[column] = _centre(columns[column], missing[column], counts)
        if variances[column] > 0:
            shared[groups[column]] += variances[column]
            largest = max(largest, units[column])
    varying, count = np.empty(width, np.int64), 0
    for column in range(width):
        if variances[column] > 0:
            scale = 1 / np.sqrt(shared[groups[column]]) if standardise else units[column] / largest
            means[column] *= 0.0 if standardise else scale
            for row in range(size):
                columns[column, row] *= scale
            varying[count] = column
            count += 1
    place = _first_equal(columns, varying[:count])
    original, count = np.empty(count, np.int64), 0
    for column in range(width):
        if place[column] == column:
            original[count], place[column] = column, count
            count += 1
        elif place[column] >= 0:
            place[column] = place[place[column]]
    x, gaps = np.empty((size, count)), np.empty((size, count), np.bool_)
    for row in range(size):
        for kept in range(count):
            column = original[kept]
            x[row, kept], gaps[row, kept] = columns[column, row] + means[column], missing[column, row]
    return Points(x, gaps, counts, 1.0 if standardise else largest, place, original[:count])


@jit()
def finite_range(values: ReadOnly[Floats]) -> tuple[float, float]:
    """The least and greatest finite value; the first is the greater if there are none."""
    low, high = np.inf, -np.inf
    for value in values:
        if np.isfinite(value):
            low, high = min(low, value), max(high, value)
    return low, high


@inner
def _fingerprints(columns: Floats) -> tuple[Ints, Floats]:
    """A hash of each row's values in the columns that vary, and a power of two near each column's size."""
    hashes, units = np.zeros(columns.shape[1], np.int64), np.ones(len(columns))
    for column in range(len(columns)):
        low, high = finite_range(columns[column])
        if low >= high:
            continue
        units[column] = math.ldexp(1.0, math.frexp(max(-low, high))[1] - 1)  # so that it divides exactly
        for row, value in enumerate(columns[column]):
            mixed = hashes[row] + bits_of(value + 0.0 if np.isfinite(value) else np.inf)
            for _ in range(2):
                mixed = (mixed ^ shifted(mixed, 32)) * _MIXER
            hashes[row] = mixed
    return hashes, units


@inner
def _ascending(values: Floats) -> Ints:
    """The order of some numbers that are not negative, which is also that of their bits."""
    keys = np.empty(len(values), np.int64)
    for place, value in enumerate(values):
        keys[place] = bits_of(value)
    return stable_order(keys, len(rank(keys)), np.arange(len(keys)))


@inner
def _distinct(hashes: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The first row with each hash, in the hashes' unsigned order, and the weight of its point."""
    for row in range(len(hashes)):
        hashes[row] ^= _SIGN
    size = len(rank(hashes))
    firsts, counts, total = np.empty(size, np.int64), np.zeros(size), 0.0
    for row in range(len(hashes) - 1, -1, -1):
        firsts[hashes[row]] = row
        counts[hashes[row]] += weights[row]
    most = counts[_ascending(counts)[as_int(np.ceil(_USUAL_COPIES * (size - 1)))]] if size else 0.0
    for point in range(size):
        counts[point] = min(counts[point], most)
        total += counts[point]
    for point in range(size):
        counts[point] = counts[point] / total * size
    return firsts, counts


@inner
def _centre(values: Floats, missing: Bools, weights: Floats) -> tuple[float, float]:
    """Subtract a column's mean, and put 0 where it is missing. Returns the mean and the variance."""
    origin, total, shift, squares = np.nan, 0.0, 0.0, 0.0
    for row in range(len(values)):
        if not missing[row]:
            if total == 0:
                origin = values[row]
            total += weights[row]
            shift += weights[row] * (values[row] - origin)
    shift /= total
    for row in range(len(values)):
        values[row] = 0.0 if missing[row] else values[row] - origin - shift
        squares += weights[row] * values[row] ** 2
    return origin + shift, squares / total


@summing
def _product(one: Floats, other: Floats) -> float:
    total = 0.0
    for row in range(len(one)):
        total += one[row] * other[row]
    return total


@inner
def _is_same(one: Floats, other: Floats) -> bool:
    sign, gap = 1.0 if _product(one, other) > 0 else -1.0, 0.0
    for row in range(len(one)):
        gap += (other[row] - sign * one[row]) ** 2
    return gap <= _SAME_COLUMN**2 * _product(one, one)


@inner
def _first_equal(columns: Floats, varying: Ints) -> Ints:
    """For each of some centred columns, the first that equals it or its negative; -1 for the other columns.

    Equal columns have equal projections on any direction, so only those with close projections are compared.
    """
    direction, marks = np.empty(columns.shape[1]), np.empty(len(varying))
    for row in range(len(direction)):
        direction[row] = np.sin(row**2.0)
    for place, column in enumerate(varying):
        marks[place] = abs(_product(columns[column], direction))
    runs, run, previous = np.empty(len(varying), np.int64), 0, 0.0
    for place in _ascending(marks):
        values = columns[varying[place]]
        run += marks[place] - previous > 8 * _SAME_COLUMN * np.sqrt(_product(values, values))
        runs[place], previous = run, marks[place]
    first, order = np.full(len(columns), -1), stable_order(runs, run + 1, np.arange(len(runs)))
    start = 0
    for stop, place in enumerate(order):
        start = start if runs[order[start]] == runs[place] else stop
        column = varying[place]
        first[column] = column
        for earlier in order[start:stop]:
            head = varying[earlier]
            if first[head] == head and _is_same(columns[head], columns[column]):
                first[column] = head
                break
    return first
