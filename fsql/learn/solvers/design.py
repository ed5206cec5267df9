"""A model matrix for linear models, in which a category costs one code a row however many levels it has.

Numbers, and categories of few levels, are plain columns in `numbers`. Any other category is one row of
`codes`, which holds for each table row the matrix column that is 1. Centring and scaling such 0/1 columns
would make them dense, so it is applied to the coefficients and sums instead.

The kernels index tables of `width` + 2 entries by code: the columns, then the intercept, then a spare entry
for rows whose level has no column. Every code is below `width` + 2, so they need no test.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fsql.learn.encoding import Encoder
from fsql_udfs.common.arrays import Array, Bools, Floats, Ints, Matrix, ReadOnly, Vector
from fsql_udfs.compiler.jit import jit

_CELLS_AT_ONCE = 1 << 16  # of margins and columns, which then stay in the processor's cache
_FEWEST_ROWS_AT_ONCE = 256
_STRIP = 16
_FEWEST_CODED = 3  # levels; fewer are quicker as plain columns

ToResiduals = Callable[[Floats, slice], None]  # overwrites some rows' margins with their residuals


@dataclass(frozen=True)
class Design:
    """Coefficients are outputs by columns, and their last column, at `width`, is the intercept."""

    width: int
    numbers: Floats  # the plain columns, by rows
    places: Ints  # which columns those are
    codes: Array  # for each coded feature and row, the column that is 1; `width` + 1 if none is
    owners: Ints  # for each column and the intercept, its place in `codes`, or -1
    centre: Floats  # a coded column is (0 or 1 - centre) * factor; any other has 0 and 1 here
    factor: Floats

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Self:
        """A finite matrix, rows by columns, as it is."""
        rows, width = matrix.shape
        none, numbers = np.empty((0, rows), np.int32), np.ascontiguousarray(matrix.T)
        return cls(
            width, numbers, np.arange(width), none, np.full(width + 1, -1), np.zeros(width), np.ones(width)
        )

    @classmethod
    def of(cls, encoder: Encoder, x: Floats, at: Ints) -> Self:
        """What `encoder.transform(x, at)` holds."""
        width, coded = len(encoder.source), np.bincount(encoder.source)[encoder.source] >= _FEWEST_CODED
        features = np.unique(encoder.source[coded])
        codes = np.empty((len(features), len(at)), np.int32)
        for feature, out in zip(features, codes, strict=True):
            first, stop = np.searchsorted(encoder.source, [feature, feature + 1])
            _code(x[:, feature], at, encoder.level[first:stop], first, width + 1, out)
        places = np.flatnonzero(~coded)
        numbers = encoder.only(places).transform(x, at).T
        owners = np.append(np.where(coded, np.searchsorted(features, encoder.source), -1), -1)
        centre = np.where(coded, encoder.centre, 0.0)
        factor = np.where(coded, encoder.varies / encoder.scale, 1.0)
        return cls(width, numbers, places, codes, owners, centre, factor)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return int(self.numbers.shape[1])

    def only(self, columns: Ints) -> Self:
        """Some ascending columns."""
        if len(columns) == self.width:
            return self
        moved = np.full(self.width + 2, len(columns) + 1, np.int32)
        moved[columns] = np.arange(len(columns))
        plain: Bools = moved[self.places] <= len(columns)
        kept, owners = np.unique(self.owners[np.append(columns, -1)], return_inverse=True)
        return replace(
            self,
            width=len(columns),
            numbers=self.numbers if plain.all() else self.numbers[plain],
            places=moved[self.places[plain]].astype(np.int64),
            codes=moved[self.codes[kept[1:]]],
            owners=owners - 1,
            centre=self.centre[columns],
            factor=self.factor[columns],
        )

    def matrix(self) -> Floats:
        """Every column in full, column-major."""
        if not len(self.codes):
            return self.numbers.T
        full = np.zeros((self.width + 2, self.rows))
        full[self.codes, np.arange(self.rows)], full[self.places] = 1.0, self.numbers
        return np.asarray((full[:-2].T - self.centre) * self.factor)

    def margins(self, coefficients: Floats) -> Floats:
        """Outputs by rows."""
        table = self._table(coefficients)
        return self._margins(table[:, self.places], table, slice(0, self.rows))

    def gradient(self, coefficients: Floats, to_residuals: ToResiduals) -> Floats:
        """For each output and column, the sum over rows of the residual times the column."""
        table = self._table(coefficients)
        plain, sums = table[:, self.places], np.zeros(table.shape)
        products = np.zeros(plain.shape)
        cells = _CELLS_AT_ONCE * (4 if len(table) == 1 else 1)  # short steps would keep threads waiting
        step = max(_FEWEST_ROWS_AT_ONCE, cells // (len(table) + min(len(self.places), 32)))
        for start in range(0, self.rows, step):
            rows = slice(start, min(start + step, self.rows))
            residuals = self._margins(plain, table, rows)
            to_residuals(residuals, rows)
            products += residuals @ self.numbers[:, rows].T
            _sum_by_code(residuals, self.codes, start, sums)
        sums[:, self.places] = products
        sums[:, :-2] = (sums[:, :-2] - self.centre * sums[:, -2:-1]) * self.factor
        return sums[:, :-1]

    def products(self, weights: Floats, columns: Ints) -> Floats:
        """The weighted sums of products of some ascending columns, of which the last may be the intercept."""
        wanted = np.union1d(columns, [self.width])
        owners = self.owners[wanted]
        plain, coded, roots = np.flatnonzero(owners < 0), np.flatnonzero(owners >= 0), np.sqrt(weights)
        slots = np.full(self.width + 2, len(coded), np.int32)
        slots[wanted[coded]] = np.arange(len(coded))
        taken, features = np.searchsorted(self.places, wanted[plain[:-1]]), np.unique(owners[coded])
        own, mixed = np.zeros((len(plain), len(plain))), np.zeros((len(coded) + 1, len(plain)))
        pairs, step = np.zeros((len(coded) + 1,) * 2), max(2048, 4 * _CELLS_AT_ONCE // len(plain))
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            part = np.empty((len(plain), len(roots[rows])))
            np.multiply(self.numbers[taken, rows], roots[rows], out=part[:-1])
            part[-1] = roots[rows]
            own += part @ part.T
            if len(coded):
                _add_pair_sums(slots[self.codes[features, rows]], part, pairs, mixed)
        found = np.empty((len(wanted), len(wanted)))
        found[np.ix_(plain, plain)] = own
        if len(coded):
            pairs += np.tril(pairs, -1).T + np.diag(mixed[:, -1])
            found[np.ix_(coded, coded)] = pairs[:-1, :-1]
            found[np.ix_(coded, plain)], found[np.ix_(plain, coded)] = mixed[:-1], mixed[:-1].T
            centre, factor = self.centre[wanted[:-1]], self.factor[wanted[:-1], None]
            for side in (found, found.T):
                side[:-1] = (side[:-1] - np.outer(centre, side[-1])) * factor
        return found[: len(columns), : len(columns)]

    def all_products(self, weights: Floats) -> Floats:
        """`products` of all columns, for each row of weights."""
        size = self.width + 1
        if len(self.codes) or size > len(weights):
            return np.array([self.products(some, np.arange(size)) for some in weights])
        found, (left, right) = np.zeros((len(weights), size, size)), np.tril_indices(size)
        step = max(_FEWEST_ROWS_AT_ONCE, 4 * _CELLS_AT_ONCE // len(left))
        for start in range(0, self.rows, step):  # each pair of columns is multiplied once
            some = self.numbers[:, start : start + step]
            some = np.vstack([some, np.ones(some.shape[1])])
            found[:, left, right] += weights[:, start : start + step] @ (some[left] * some[right]).T
        found[:, right, left] = found[:, left, right]
        return found

    def squares(self, weights: Floats) -> Floats:
        """The diagonal of `products` for all columns, for each row of weights."""
        sums = np.zeros((len(weights), self.width + 2))
        _sum_by_code(weights, self.codes, 0, sums)
        counts, totals = sums[:, :-2], sums[:, -2:-1]
        sums[:, :-2] = (counts * (1 - 2 * self.centre) + self.centre**2 * totals) * self.factor**2
        for start in range(0, len(self.places), 32):
            sums[:, self.places[start : start + 32]] = weights @ np.square(self.numbers[start : start + 32]).T
        return sums[:, :-1]

    def _table(self, coefficients: Floats) -> Floats:
        """The coefficients of the columns as they are held, then the intercept, then 0."""
        table = np.zeros((len(coefficients), self.width + 2))
        table[:, :-2] = coefficients[:, :-1] * self.factor
        table[:, -2] = coefficients[:, -1] - table[:, :-2] @ self.centre
        return table

    def _margins(self, plain: Floats, table: Floats, rows: slice) -> Floats:
        margins: Floats = plain @ self.numbers[:, rows]
        _add_coded_terms(table, self.codes, rows.start, margins)
        return margins


@jit()
def _code(
    values: ReadOnly[Floats], at: Ints, levels: Floats, first: int, none: int, out: Vector[np.int32]
) -> None:
    """Write each row's matrix column. `levels` are ascending whole numbers, and perhaps NaN last."""
    has_missing = levels[-1] != levels[-1]
    columns = np.full(int(levels[-1 - has_missing]) + 2, none, np.int32)
    for place in range(len(levels) - has_missing):
        columns[int(levels[place])] = first + place
    for row in range(len(at)):
        value = values[at[row]]
        if value == value:
            out[row] = columns[min(int(value), len(columns) - 1)]
        else:
            out[row] = first + len(levels) - 1 if has_missing else none


@jit()
def _add_coded_terms(
    table: Matrix[np.float64], codes: Matrix[np.int32], start: int, margins: Matrix[np.float64]
) -> None:
    """Add the intercept, and the coefficient of each coded feature's level, to the rows from `start` on."""
    for output in range(len(margins)):
        margin, own = margins[output], table[output]
        intercept = own[-2]
        for row in range(len(margin)):
            margin[row] += intercept
        for feature in range(len(codes)):
            some = codes[feature, start:]
            for row in range(len(margin)):
                margin[row] += own[np.uint32(some[row])]


@jit(fastmath={"reassoc"})
def _sum_by_code(
    residuals: Matrix[np.float64], codes: Matrix[np.int32], start: int, sums: Matrix[np.float64]
) -> None:
    """Add each row's residual to the intercept's sum, and to that of each of its levels."""
    for output in range(len(residuals)):
        residual, own, total = residuals[output], sums[output], 0.0
        for row in range(len(residual)):
            total += residual[row]
        own[-2] += total
        for feature in range(len(codes)):
            some = codes[feature, start:]
            for row in range(len(residual)):
                own[np.uint32(some[row])] += residual[row]


@jit()
def _add_pair_sums(
    slots: Matrix[np.int32], part: Matrix[np.float64], pairs: Matrix[np.float64], mixed: Matrix[np.float64]
) -> None:
    """Add the weighted products that involve coded columns. `slots` has each feature's column in each row.

    `pairs` gets those of two coded columns of different features, below the diagonal, and `mixed` those of
    each coded column with each plain one in `part`, whose last is the roots of the weights.
    """
    roots, by_row = part[-1], np.empty((_STRIP, len(part)))
    for start in range(0, len(roots), _STRIP):
        rows = min(_STRIP, len(roots) - start)
        for column in range(len(part)):
            values, root = part[column, start:], roots[start:]
            for row in range(rows):
                by_row[row, column] = root[row] * values[row]
        for row in range(rows):
            terms = by_row[row]
            for feature in range(len(slots)):
                slot = np.uint32(slots[feature, start + row])
                for other in range(feature):
                    pairs[slot, np.uint32(slots[other, start + row])] += terms[-1]
                sums = mixed[slot]
                for column in range(len(terms)):
                    sums[column] += terms[column]
