"""Raw columns as a finite model matrix, with means and scales learnt from training rows only.

The kernels take `Rows.x` transposed, as contiguous features by rows, and the positions `at` of the rows to
use. Matrix column j is made from feature `source[j]`, so columns of one feature are adjacent and share one
read of it. Anything that is not finite counts as missing.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fsql.core.rows import Rows, commonest
from fsql_udfs.common.arrays import Bools, Floats, Ints, Matrix, ReadOnly
from fsql_udfs.compiler.jit import helper, inlined, jit
from fsql_udfs.kernels.input.keys import MISSING, key_of, value_of

MOST_LEVELS = 32  # one-hot columns for one source column
_NUMBER = np.inf  # in place of a level: the column holds the number itself


@dataclass(frozen=True)
class Encoder:
    """Turns `Rows.x` into a matrix. Each feature gets one or more adjacent columns, in feature order.

    A number stays one column, in which NULL and infinities become the training mean; if it has any, a 0/1
    column marks them. A category gets a 0/1 column for each of its commonest levels that repeats, NULL
    included; other levels are all zeros, and two levels share one column. Which columns exist never
    depends on the label or the fold: a level that training rows lack is a column of zeros to the model.
    """

    source: Ints  # for each matrix column, the position of its feature; ascending
    level: Floats  # for each matrix column, the code that it marks, NaN for missing, or `_NUMBER`
    mean: Floats  # for each feature
    centre: Floats  # for each matrix column, which is (value - centre) / scale
    scale: Floats
    varies: Bools  # in the training rows, for a standardised column

    @classmethod
    def fit(cls, rows: Rows, train: Ints | None = None, standardise: bool = False) -> Self:
        """Learn from the rows at `train`, or from all. `standardise` gives mean 0 and variance 1."""
        columns, train = np.ascontiguousarray(rows.x.T), np.arange(len(rows.x)) if train is None else train
        weights = np.ones(len(train)) if rows.weights is None else rows.weights[train]
        levels = [[_NUMBER]] * len(columns)
        for feature in np.flatnonzero(rows.categorical | ~np.isfinite(columns).all(axis=1)):
            is_category = rows.categorical[feature]
            levels[feature] = (
                common_levels(columns[feature], rows.weights) if is_category else [_NUMBER, np.nan]
            )
        source = np.repeat(np.arange(len(levels)), [len(some) for some in levels])
        level, mean = np.array([code for some in levels for code in some]), np.zeros(len(levels))
        measured = np.flatnonzero((level == _NUMBER) | standardise)
        found = np.zeros((2, len(level)))
        found[:, measured] = _measure(columns, train, weights, source[measured], level[measured])
        mean[source[level == _NUMBER]] = found[0, level == _NUMBER]
        centre, spread = found if standardise else np.zeros(found.shape)
        scale, varying = np.where(spread > 0, spread, 1.0), (spread > 0) | (not standardise)
        return cls(source, level, mean, centre, scale, varying)

    def transform(self, x: Floats, at: Ints | None = None) -> Floats:
        """The column-major matrix for the rows of `x` at `at`, or for all of them."""
        at = np.arange(len(x)) if at is None else at
        columns, matrix = np.ascontiguousarray(x.T), np.empty((len(self.source), len(at)))
        _encode(columns, at, self.source, self.level, self.mean, self.centre, self.scale, matrix)
        return matrix.T

    def only(self, columns: Ints) -> Self:
        """The encoder of some matrix columns."""
        parts = self.source[columns], self.level[columns], self.mean
        return type(self)(*parts, self.centre[columns], self.scale[columns], self.varies[columns])

    def columns_of(self, features: Iterable[int]) -> Ints:
        """The matrix columns of the features at these positions, ascending."""
        return np.flatnonzero(np.isin(self.source, list(features)))


def model_matrix(rows: Rows) -> tuple[Floats, Ints]:
    """All rows encoded, unscaled, and each column's feature. The matrix may be `rows.x` itself."""
    if not rows.categorical.any() and np.isfinite(rows.x).all():
        return rows.x, np.arange(rows.x.shape[1])
    encoder = Encoder.fit(rows)
    return encoder.transform(rows.x), encoder.source


def standardised(matrix: Floats, at: Ints, weights: Floats) -> Floats:
    """The rows at `at` of a finite matrix, with each column at mean 0 and variance 1, or all zeros."""
    source, level = np.arange(matrix.shape[1]), np.full(matrix.shape[1], _NUMBER)
    mean, spread = _measure(np.ascontiguousarray(matrix.T), at, weights, source, level)
    encoder = Encoder(source, level, mean, mean, np.where(spread > 0, spread, 1.0), spread > 0)
    return encoder.transform(matrix, at)


def varies(x: Floats) -> Bools:
    """Which columns hold more than one value, counting NULL as a value."""

    def differ(some: Floats) -> Bools:
        return np.asarray(((some != some[:1]) & ~(np.isnan(some) & np.isnan(some[:1]))).any(axis=0))

    found = differ(x[:100])  # settles most columns
    found[~found] = differ(x[:, ~found])
    return found


def common_levels(column: Floats, weights: Floats | None, most: int = MOST_LEVELS) -> list[float]:
    """The codes of a category that get a 0/1 column, ascending with NaN last."""
    greatest = np.nanmax(column, initial=-1)
    place = np.nan_to_num(column, nan=greatest + 1).astype(np.int64)
    rows = np.bincount(place)
    present = np.flatnonzero(rows)
    codes = np.where(present <= greatest, present, np.nan)
    if len(codes) == 2:
        return [codes[1]]
    counts = np.bincount(place, weights)[present]
    common = commonest(counts, most)
    repeated = common[((counts > 1) | (rows[present] > 1))[common]]
    return list(codes[np.sort(repeated)]) or [-1.0]  # no code is -1: a column of zeros


@helper(inline="always")
def _indicator(value: float, level: float) -> float:
    """1 if a value is this level, and else 0. The level NaN stands for all that is not finite."""
    return 1.0 if (value == level) | ((level != level) & (not abs(value) < np.inf)) else 0.0


@jit()
def _encode(
    columns: ReadOnly[Matrix[np.float64]],
    at: Ints,
    source: Ints,
    levels: Floats,
    means: Floats,
    centres: Floats,
    scales: Floats,
    out: Matrix[np.float64],
) -> None:
    values = np.empty(len(at))
    for place in range(len(source)):
        if place == 0 or source[place] != source[place - 1]:
            _take(columns[source[place]], at, values)
        level, mean, centre, scale = levels[place], means[source[place]], centres[place], scales[place]
        target = out[place]
        for row in range(len(at)):
            number = values[row] if abs(values[row]) < np.inf else mean
            value = number if level == _NUMBER else _indicator(values[row], level)
            target[row] = _scaled_deviation(value, centre, scale)


@jit()
def _measure(
    columns: ReadOnly[Matrix[np.float64]], at: Ints, weights: Floats, source: Ints, levels: Floats
) -> Matrix[np.float64]:
    """The mean and standard deviation of some matrix columns."""
    found, values = np.zeros((2, len(source))), np.empty(len(at))
    shares = weights / weights.sum()
    for place in range(len(source)):
        if place == 0 or source[place] != source[place - 1]:
            _take(columns[source[place]], at, values)
        level = levels[place]
        found[0, place], found[1, place] = (
            _mean_and_spread(values, shares) if level == _NUMBER else _share_and_spread(values, level, shares)
        )
    return found


@helper(inline="always")
def _take(column: Floats, at: Ints, out: Floats) -> None:
    for row in range(len(at)):
        out[row] = column[np.uint64(at[row])]


@helper(fastmath={"reassoc"})
def _share_and_spread(values: Floats, level: float, shares: Floats) -> tuple[float, float]:
    inside = outside = 0.0
    for row in range(len(values)):
        mark = _indicator(values[row], level)
        inside += shares[row] * mark
        outside += shares[row] * (1 - mark)
    return inside / (inside + outside), np.sqrt(inside * outside)


@helper(fastmath={"reassoc"})
def _mean_and_spread(values: Floats, shares: Floats) -> tuple[float, float]:
    """The weighted mean and standard deviation, with missing values at the mean. Exact for a constant."""
    total, known, low, high = 0.0, 0.0, MISSING, -MISSING
    for row in range(len(values)):
        finite, key = abs(values[row]) < np.inf, key_of(values[row])
        total += shares[row] * (values[row] if finite else 0.0)
        known += shares[row] if finite else 0.0
        low, high = min(low, key if finite else MISSING), max(high, key if finite else -MISSING)
    if low >= high:
        return value_of(low) if low == high else 0.0, 0.0
    mean = min(max(total / known, value_of(low)), value_of(high))
    half_range, squares = value_of(high) / 2 - value_of(low) / 2, 0.0  # dividing by it keeps squares finite
    for row in range(len(values)):
        distance = _scaled_deviation(values[row], mean, half_range)
        squares += shares[row] * distance * distance
    return mean, np.sqrt(squares) * half_range


@inlined
def _scaled_deviation(value: float, mean: float, unit: float) -> float:
    """A function of its own, so that the caller's fast-math reordering cannot make it overflow."""
    return (value / 2 - mean / 2) / unit * 2 if abs(value) < np.inf else 0.0
