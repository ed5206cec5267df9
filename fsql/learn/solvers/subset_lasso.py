"""The lasso on many subsets of the same columns, from their cross-products.

The kernel gets one problem, scaled to a unit diagonal. `masks` and `out` are subsets by columns. `out` must
start as zeros, which stay outside each subset.
"""

import numpy as np

from fsql.learn.solvers.lasso import descend
from fsql_udfs.common.arrays import Bools, Floats, Matrix
from fsql_udfs.compiler.jit import jit

_TOLERANCE = 1e-11  # of the largest gradient at zero
_ROUNDS = 10  # calls of `descend`, each of which gives up after some sweeps


def solve_lassos(scatter: Floats, cross: Floats, l1: Floats, masks: Bools) -> Floats:
    """Coefficients, as problems by subsets by columns. `cross` and `l1` are problems by columns."""
    diagonal = np.einsum("pii->pi", scatter)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    found = np.zeros((len(scatter), *masks.shape))
    for matrix, covariances, penalty, unit, out in zip(
        scatter, cross / scale, l1 / scale, scale, found, strict=True
    ):
        correlations, covariances, penalty = map(
            np.ascontiguousarray, (matrix / np.outer(unit, unit), covariances, penalty)
        )
        tolerance = _TOLERANCE * float(np.abs(covariances).max())
        _solve_each(correlations, covariances, penalty, np.ascontiguousarray(masks), tolerance, out)
    return found / scale[:, None]


@jit()
def _solve_each(
    scatter: Matrix[np.float64],
    cross: Floats,
    l1: Floats,
    masks: Matrix[np.bool_],
    tolerance: float,
    out: Matrix[np.float64],
) -> None:
    """Each subset starts from the answer for the one before."""
    for subset in range(len(masks)):
        columns = np.flatnonzero(masks[subset])
        size = len(columns)
        block = np.empty((size, size))
        descent, point, penalty = np.empty(size), np.empty(size), np.empty(size)
        for i in range(size):
            point[i] = out[max(subset - 1, 0), columns[i]]
        for i in range(size):
            descent[i], penalty[i] = cross[columns[i]], l1[columns[i]]
            for j in range(size):
                block[i, j] = scatter[columns[i], columns[j]]
                descent[i] -= block[i, j] * point[j]
        for _ in range(_ROUNDS):
            descend(block, descent, point, penalty, np.zeros(size), tolerance)
        for i in range(size):
            out[subset, columns[i]] = point[i]
