"""Contingency tables of several coded columns at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fsql_udfs.accumulators.base import FromSettings
from fsql_udfs.accumulators.coding import CodedBatch, Coding
from fsql_udfs.common.arrays import COUNT_CELL, Array, Bools, CountCells, Cube, Floats, Ints, Matrix, ReadOnly
from fsql_udfs.compiler.jit import inlined, inner, jit
from fsql_udfs.compiler.simd import LANE_LEVELS, LANES, count_lanes
from fsql_udfs.contingency import Table, chi_square, degrees_of_freedom, entropy, mutual_information

ABSENT = -1  # in a group, in place of a column
MOST_TABLE_CELLS = 1 << 21
_STRIP = 8192  # rows whose partial cell numbers stay in the fastest cache
_FEWEST_IN_TILE, _ROWS_A_STRATUM = 6, 24  # with fewer tables or rows, counting one by one is quicker
_X_LOG_X = np.arange(4096.0) * np.log(np.arange(4096.0).clip(1))

_Buffers = tuple[CountCells, Floats, Floats]


class Measures(NamedTuple):
    """For each table, what the methods need of it. Entropies and information are in nats."""

    information: Floats
    row_entropy: Floats
    column_entropy: Floats
    phi_squared: Floats  # Pearson's chi-square over the total weight
    rows: Floats  # those that are not empty
    columns: Floats


def shapes_of(coding: Coding, groups: Ints) -> Ints:
    """Each group's levels on its three axes. In a table of too many cells, the longest axes are cut short."""
    shapes = np.append(coding.sizes, 1)[groups]
    while len(large := np.flatnonzero(cells_of(shapes) > MOST_TABLE_CELLS)):
        longest = shapes[large].argmax(axis=1)
        shapes[large, longest] = shapes[large, longest] * 3 // 4
    return shapes


def cells_of(shapes: Ints) -> Ints:
    """The size of each table. `prod` is slow along so short an axis."""
    return shapes[:, 0] * shapes[:, 1] * shapes[:, 2]


@dataclass
class JointCounts(FromSettings):
    """An accumulator of one table for each group.

    A group (a, b, c) holds three positions in `coding`, of which b may be ABSENT. Its table has a row for
    each pair of levels of a and b, and a column for each level of c. A code past the end of an axis counts
    as its last level. A database that can count for itself fills `table(i)` for each group.
    Groups that share b and c are counted faster if they are adjacent, and ascend in a.
    """

    coding: Coding
    groups: Ints

    def __post_init__(self) -> None:
        self.shapes = shapes_of(self.coding, self.groups)
        self._starts = np.append(0, np.cumsum(cells_of(self.shapes)))
        self.counts = np.zeros(self._starts[-1])

    @cached_property
    def _read(self) -> Ints:
        return np.unique(self.groups[self.groups != ABSENT])

    @property
    def columns(self) -> Sequence[str]:
        """The columns that `update` reads."""
        return self.coding.columns(self._read)

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        self.add(self.coding.code(batch, self._read), self._read)

    def merge(self, other: Self) -> None:
        """Add the rows that `other` has seen."""
        self.counts += other.counts

    def add(self, block: CodedBatch, positions: Ints) -> None:
        """Add rows that hold the codes of the columns at these ascending positions."""
        place_of = np.zeros(len(self.coding.names) + 1, np.int64)  # any codes will do for an ABSENT axis
        place_of[positions] = np.arange(len(positions))
        places = place_of[self.groups]
        tables = places, self.shapes, self._starts
        if block.tiles is not None:
            left = _count_in_tiles(block.codes, block.tiles, *tables, self.counts)
            tables = places[left], self.shapes[left], self._starts[left]
        _count(block.codes, block.weights, *tables, self.counts)

    def table(self, number: int) -> Floats:
        """A group's counts, as a view with three axes."""
        return self.counts[self._starts[number] : self._starts[number + 1]].reshape(self.shapes[number])

    def measures(self) -> Measures:
        """The measures of every table."""
        return Measures(*_measure(self.counts, self._starts, self.shapes, self._buffers()))

    def conditional_entropies(self) -> Floats:
        """For each table: H(c | a, b) in nats times its weight, and its non-empty rows. 2 by tables.

        For millions of tables: unlike `measures`, it looks up the logarithms of small counts.
        """
        return _conditional_entropies(self.counts, self._starts, self.shapes, _X_LOG_X)

    def conditional_tests(self, wanted: Bools) -> Floats:
        """A chi-square statistic and its degrees of freedom, 2 by tables, for "a is unrelated to c, given b".

        It is the lesser of Pearson's, which is too large for a rare class, and the likelihood ratio, which
        is too large when cells hold a few rows each. Both figures are 0 for the tables that are not `wanted`.
        """
        return _test_given_second(self.counts, self._starts, self.shapes, wanted, self._buffers())

    def _buffers(self) -> _Buffers:
        """Room for any one of the tables in sparse form."""
        size = cells_of(self.shapes).max(initial=0)
        return np.empty(size, COUNT_CELL), np.empty(size), np.empty(size)


@jit()
def _count(
    codes: Matrix[np.uint8 | np.uint16],
    weights: ReadOnly[Floats] | None,
    groups: Matrix[np.int64],
    shapes: Matrix[np.int64],
    starts: Ints,
    counts: Floats,
) -> None:
    partial = np.empty(_STRIP, np.uint32)
    for low in range(0, codes.shape[1], _STRIP):
        high = min(low + _STRIP, codes.shape[1])
        ready = (-1, -1, 0, 0)
        for number in range(len(groups)):
            b, c, b_size, c_size = groups[number, 1], groups[number, 2], shapes[number, 1], shapes[number, 2]
            if ready != (b, c, b_size, c_size):
                ready = (b, c, b_size, c_size)
                second, third = codes[b, low:high], codes[c, low:high]
                for row in range(high - low):
                    partial[row] = min(second[row], b_size - 1) * c_size + min(third[row], c_size - 1)
            first, cells = codes[groups[number, 0], low:high], counts[starts[number] :]
            last, stride = np.uint32(shapes[number, 0] - 1), np.uint32(b_size * c_size)
            if weights is None:
                for row in range(high - low):
                    cells[min(first[row], last) * stride + partial[row]] += 1.0
            else:
                some = weights[low:high]
                for row in range(high - low):
                    cells[min(first[row], last) * stride + partial[row]] += some[row]


@jit()
def _count_in_tiles(
    codes: Matrix[np.uint8 | np.uint16],
    tiles: Cube[np.uint8],
    groups: Matrix[np.int64],
    shapes: Matrix[np.int64],
    starts: Ints,
    counts: Floats,
) -> Ints:
    """Count the tables of adjacent columns of few levels all at once, and return the other tables' numbers.

    The rows are sorted into strata, one for each pair of levels of b and c. Within a stratum, a table needs
    only a histogram of a, which vector instructions make for a whole tile of columns.
    """
    left, rows = np.ones(len(groups), np.bool_), codes.shape[1]
    order, bounds, ready, stop = np.empty(0, np.int64), np.empty(0, np.int64), (-1, -1, 0, 0), 0
    while stop < len(groups):
        first, tile, b, c = stop, groups[stop, 0] // LANES, groups[stop, 1], groups[stop, 2]
        b_size, c_size, few = shapes[first, 1], shapes[first, 2], 0
        shared = tile, b, c
        while stop < len(groups) and (groups[stop, 0] // LANES, groups[stop, 1], groups[stop, 2]) == shared:
            other_strata = (shapes[stop, 1], shapes[stop, 2]) != (b_size, c_size)
            left[stop] = other_strata | (shapes[stop, 0] > LANE_LEVELS)
            few, stop = few + (not left[stop]), stop + 1
        strata = b_size * c_size
        if few < _FEWEST_IN_TILE or strata * _ROWS_A_STRATUM > rows:
            left[first:stop] = True
            continue
        if ready != (b, c, b_size, c_size):
            ready = (b, c, b_size, c_size)
            order, bounds = _by_stratum(codes[b], codes[c], b_size, c_size)
        totals = np.zeros((strata, LANE_LEVELS, LANES), np.uint32)
        for stratum in range(strata):
            end = bounds[stratum + 1]
            for start in range(bounds[stratum], end, 255):
                count_lanes(tiles[tile], order[start : min(start + 255, end)], totals[stratum])
        flat, step = totals.reshape(-1), np.uint64(LANE_LEVELS * LANES)
        for number in range(first, stop):
            cell = np.uint64(starts[number])
            for level in range(0 if left[number] else shapes[number, 0]):
                total = np.uint64(level * LANES + groups[number, 0] % LANES)
                for _ in range(strata):
                    counts[cell] += flat[total]
                    cell, total = cell + np.uint64(1), total + step
    return np.flatnonzero(left)


@inner
def _by_stratum(second: Array, third: Array, b_size: int, c_size: int) -> tuple[Ints, Ints]:
    """A counting sort: the rows in order of their stratum, and where each stratum starts."""
    strata, order = np.empty(len(second), np.uint32), np.empty(len(second), np.int64)
    places = np.zeros(b_size * c_size + 2, np.int64)
    for row in range(len(second)):
        strata[row] = min(second[row], b_size - 1) * c_size + min(third[row], c_size - 1)
        places[strata[row] + 2] += 1
    places = np.cumsum(places)
    for row in range(len(second)):
        order[places[strata[row] + 1]] = row
        places[strata[row] + 1] += 1
    return order, places


@inner
def _sparse(dense: Floats, cells: Array, row_totals: Floats, column_totals: Floats) -> Table:
    """A matrix of weights as a `Table`, which lies in the three arrays given."""
    height, width = dense.shape
    count = rows = columns = 0
    for column in range(width):
        column_totals[column] = 0.0
    for row in range(height):
        total = 0.0
        for column in range(width):
            cell, weight = cells[count], dense[row, column]
            cell.x, cell.y, cell.weight = row, column, weight
            count, total = count + (weight > 0), total + weight
            column_totals[column] += weight
        row_totals[row], rows = total, rows + (total > 0)
    n = 0.0
    for column in range(width):
        n, columns = n + column_totals[column], columns + (column_totals[column] > 0)
    return Table(cells[:count], row_totals[:height], column_totals[:width], rows, columns, n)


@jit()
def _measure(counts: Floats, starts: Ints, shapes: Matrix[np.int64], buffers: _Buffers) -> Matrix[np.float64]:
    found = np.zeros((6, len(shapes)))
    for i in range(len(shapes)):
        dense = counts[starts[i] : starts[i + 1]].reshape((shapes[i, 0] * shapes[i, 1], shapes[i, 2]))
        table = _sparse(dense, *buffers)
        if table.n > 0:
            found[0, i], found[3, i] = mutual_information(table), chi_square(table) / table.n
            found[1, i], found[2, i] = (
                entropy(table.row_totals, table.n),
                entropy(table.column_totals, table.n),
            )
            found[4, i], found[5, i] = table.rows, table.columns
    return found


@inlined
def _x_log_x(weight: float, known: Floats) -> float:
    whole = np.int64(min(weight, len(known) - 1.0))
    return float(known[np.uint64(whole)] if whole == weight else weight * np.log(weight))


@jit()
def _conditional_entropies(
    counts: Floats, starts: Ints, shapes: Matrix[np.int64], known: Floats
) -> Matrix[np.float64]:
    found = np.zeros((2, len(shapes)))
    for i in range(len(shapes)):
        cells, width, nats, rows = counts[starts[i] : starts[i + 1]], np.uint64(shapes[i, 2]), 0.0, 0
        for row in range(np.uint64(shapes[i, 0] * shapes[i, 1])):
            if width == 2:  # the usual label, without the cost of a loop
                first, second = cells[row * width], cells[row * width + np.uint64(1)]
                total, own = first + second, _x_log_x(first, known) + _x_log_x(second, known)
            else:
                total = own = 0.0
                for cell in range(row * width, row * width + width):
                    total, own = total + cells[cell], own + _x_log_x(cells[cell], known)
            nats, rows = nats + (_x_log_x(total, known) - own), rows + (total > 0)
        found[0, i], found[1, i] = nats, rows
    return found


@jit()
def _test_given_second(
    counts: Floats, starts: Ints, shapes: Matrix[np.int64], wanted: Bools, buffers: _Buffers
) -> Matrix[np.float64]:
    found = np.zeros((2, len(shapes)))
    for i in range(len(shapes)):
        if not wanted[i]:
            continue
        cube = counts[starts[i] : starts[i + 1]].reshape((shapes[i, 0], shapes[i, 1], shapes[i, 2]))
        pearson = ratio = 0.0
        for stratum in range(shapes[i, 1]):
            table = _sparse(cube[:, stratum], *buffers)
            if table.n > 1:
                found[1, i] += degrees_of_freedom(table)
                pearson += chi_square(table) * ((table.n - 1) / table.n)
                ratio += 2 * table.n * mutual_information(table)
        found[0, i] = max(min(pearson, ratio), 0.0)
    return found
