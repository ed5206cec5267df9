"""Raw columns as a finite model matrix, with means and scales learnt from training rows only."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fsql.rows import Rows
from fsql_udfs.arrays import Bools, Floats, Ints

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
    centre: Floats | None = None
    scale: Floats | None = None

    @classmethod
    def fit(cls, rows: Rows, train: Ints | None = None, standardise: bool = False) -> Self:
        """Learn from the rows at `train`, or from all. `standardise` gives mean 0 and variance 1."""
        x = take(rows.x, train)
        weights = rows.weights if rows.weights is None or train is None else rows.weights[train]
        mean = _mean(x, weights)
        levels = [[_NUMBER]] * x.shape[1]
        for feature in np.flatnonzero(rows.categorical | ~np.isfinite(rows.x).all(axis=0)):
            if rows.categorical[feature]:
                levels[feature] = common_levels(rows.x[:, feature], rows.weights)
            else:
                levels[feature] = [_NUMBER, np.nan]
                known = np.isfinite(x[:, feature])
                mean[feature] = _mean(x[known, feature], None if weights is None else weights[known])
        source = np.repeat(np.arange(len(levels)), [len(some) for some in levels])
        encoder = cls(source, np.array([code for some in levels for code in some]), mean)
        if not standardise:
            return encoder
        centre, scale = _centre_and_scale(encoder.transform(x), weights)
        return replace(encoder, centre=centre, scale=scale)

    def transform(self, x: Floats, at: Ints | None = None) -> Floats:
        """The column-major matrix for the rows of `x` at `at`, or for all of them."""
        matrix = take(x, at).T[self.source].T
        for column in np.flatnonzero((self.level != _NUMBER) | ~np.isfinite(matrix).all(axis=0)):
            values, level = matrix[:, column], self.level[column]
            if level == _NUMBER:
                values[~np.isfinite(values)] = self.mean[self.source[column]]
            else:
                values[:] = ~np.isfinite(values) if np.isnan(level) else values == level
        if self.centre is not None and self.scale is not None:
            matrix -= self.centre
            matrix /= self.scale
        return matrix

    def columns_of(self, features: Iterable[int]) -> Ints:
        """The matrix columns of the features at these positions, ascending."""
        return np.flatnonzero(np.isin(self.source, list(features)))


def take(x: Floats, at: Ints | None) -> Floats:
    """Some rows of a column-major array, still column-major."""
    return x if at is None else np.take(x.T, at, axis=1).T


def model_matrix(rows: Rows) -> tuple[Floats, Ints]:
    """All rows encoded, unscaled, and each column's feature. The matrix may be `rows.x` itself."""
    if not rows.categorical.any() and np.isfinite(rows.x).all():
        return rows.x, np.arange(rows.x.shape[1])
    encoder = Encoder.fit(rows)
    return encoder.transform(rows.x), encoder.source


def standardised(matrix: Floats, weights: Floats | None) -> Floats:
    """Overwrites a finite matrix, leaving each column at mean 0 and variance 1, or all zeros."""
    centre, scale = _centre_and_scale(matrix.copy(order="F"), weights)
    matrix -= centre
    matrix /= scale
    return matrix


def varies(x: Floats) -> Bools:
    """Which columns hold more than one value, counting NULL as a value."""

    def differ(some: Floats) -> Bools:
        return np.asarray(((some != some[:1]) & ~(np.isnan(some) & np.isnan(some[:1]))).any(axis=0))

    found = differ(x[:100])  # settles most columns
    found[~found] = differ(x[:, ~found])
    return found


def common_levels(column: Floats, weights: Floats | None) -> list[float]:
    """The codes of a category that get a 0/1 column, ascending with NaN last."""
    codes, place = np.unique(column, return_inverse=True)
    if len(codes) == 2:
        return [codes[1]]
    counts = np.bincount(place, weights)
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    repeated = commonest[((counts > 1) | (np.bincount(place) > 1))[commonest]]
    return list(codes[np.sort(repeated)]) or [-1.0]  # no code is -1: a column of zeros


def _mean(x: Floats, weights: Floats | None) -> Floats:
    """Column means, exact for a constant column, and 0 without rows."""
    if len(x) == 0:
        return np.zeros(x.shape[1:])
    shares = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
    with np.errstate(invalid="ignore"):
        return np.asarray(np.clip(shares @ x, x.min(axis=0), x.max(axis=0)))


def _centre_and_scale(matrix: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Overwrites `matrix`. A constant column gets the scale 1."""
    centre = _mean(matrix, weights)
    reach = matrix.max(axis=0) / 2 - matrix.min(axis=0) / 2  # dividing by it first keeps squares finite
    matrix -= centre
    matrix /= np.where(reach > 0, reach, 1.0)
    scale = np.sqrt(_mean(np.square(matrix, out=matrix), weights)) * reach
    return centre, np.where(scale > 0, scale, 1.0)
