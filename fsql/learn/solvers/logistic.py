"""Logistic regression with an L2 penalty.

It minimises the weighted sum of log losses plus penalty * sum(coefficient^2) / 2, with a free intercept:
scikit-learn's `LogisticRegression` with penalty = 1 / C. Small problems take Newton steps, which cost rows *
coefficients^2. Columns should be centred.

In the kernels, `x` is columns by rows, and `beta` is contiguous, outputs by columns with the intercept last.
The gradient and Hessian are indexed like `beta` flattened. Only the Hessian's lower triangle is filled, and
its Cholesky factor overwrites it. Rows are copied to a buffer `_BLOCK` at a time, under a last column of
ones.
"""

import numpy as np

from fsql.learn.solvers import quasi_newton
from fsql.learn.solvers.cholesky import factorise, newton_step
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.softmax import FAST, to_probabilities
from fsql_udfs.common.arrays import Floats, Ints, Matrix, ReadOnly
from fsql_udfs.common.threads import one_blas_thread
from fsql_udfs.compiler.jit import helper, jit

_BLOCK = 256  # rows worked on at a time, which stay in the fastest cache
_SMALL_STEP = 1e-3  # after a mean squared change of the margins under this, the Hessian is kept
_SLOW = 1e-2  # unless the next squared step is more than this share of the last
_WARM_PASSES = 20
_MOST_PASSES = 200
_FEW_COEFFICIENTS = 48
_LITTLE_WORK = 10_000_000  # rows times coefficients squared


def fit_logistic(
    design: Design,
    y: Ints,
    weights: Floats | None = None,
    penalty: float = 1.0,
    columns: Ints | None = None,
    start: Floats | None = None,
    tolerance: float = 1e-8,
) -> Floats:
    """The coefficients of some ascending `columns`, by default all, with the intercept last.

    `y` holds each of 0..classes-1. `start` is a nearby answer to begin from, and `tolerance` the typical
    error that may be left in the log odds.
    """
    columns = np.arange(design.width) if columns is None else np.ascontiguousarray(columns, np.int64)
    classes = int(y.max()) + 1 if start is None else max(2, len(start))
    beta = np.zeros((1 if classes == 2 else classes, len(columns) + 1)) if start is None else start.copy()
    y = np.ascontiguousarray(y, np.int64)
    weights = np.ones(len(y)) if weights is None else np.ascontiguousarray(weights, np.float64)
    coded = bool(len(design.codes)) and design.owners[columns].max(initial=-1) >= 0
    if (coded or beta.size > _FEW_COEFFICIENTS) and len(y) * beta.size**2 > _LITTLE_WORK:
        with one_blas_thread():
            quasi_newton.minimise(design.only(columns), y, weights, penalty, beta, tolerance)
        return beta
    if coded:
        design, columns = Design.of_matrix(design.only(columns).matrix()), np.arange(len(columns))
    places = np.searchsorted(design.places, columns)
    _newton(design.numbers, places, y, weights, float(penalty), beta, tolerance)
    return beta


def fit_known_classes(
    design: Design,
    y: Ints,
    weights: Floats | None,
    penalty: float,
    columns: Ints | None = None,
    start: Floats | None = None,
    tolerance: float = 1e-8,
) -> Floats:
    """`fit_logistic`, with outputs for just the classes that `y` holds."""
    present = np.bincount(y) > 0
    if present.sum() < 2:
        return np.zeros((1, 1 + (design.width if columns is None else len(columns))))
    return fit_logistic(design, (np.cumsum(present) - 1)[y], weights, penalty, columns, start, tolerance)


@jit()
def _newton(
    x: ReadOnly[Matrix[np.float64]],
    columns: Ints,
    y: Ints,
    weights: Floats,
    penalty: float,
    beta: Matrix[np.float64],
    tolerance: float,
) -> None:
    """Improve `beta` in place. A start that does not converge quickly is given up for zero."""
    size, width = beta.size, beta.shape[1]
    flat = beta.reshape(size)
    gradient, step, hessian = np.empty(size), np.zeros(size), np.empty((size, size))
    warm = np.count_nonzero(flat) > 0
    refresh = size > 0  # whether to compute a Hessian; a literal True would compile the callee twice
    decrement = scale = 0.0  # the rate of descent where `step` began; the intercept's curvature
    for done in range(_MOST_PASSES):
        if warm and done == _WARM_PASSES:
            flat[:] = 0.0
            step[:] = 0.0
            decrement, refresh = 0.0, True
        _derivatives(x, columns, y, weights, beta, gradient, hessian, refresh)
        derivative = curvature = 0.0
        for i in range(size):
            ridge = penalty if i % width < width - 1 else 0.0
            gradient[i] += ridge * flat[i]
            if refresh:
                hessian[i, i] += ridge
                derivative += gradient[i] * step[i]
                for j in range(i + 1):
                    curvature += (1 if i == j else 2) * hessian[i, j] * step[i] * step[j]
        near_minimum = derivative < decrement / 4 and decrement / 2 < curvature < 2 * decrement
        if derivative > 0 and not near_minimum:  # overshot: go part way back
            share = min(0.9, max(0.1, decrement / (decrement + derivative)))
            for i in range(size):
                flat[i] -= (1 - share) * step[i]
                step[i] *= share
            decrement *= share
            continue
        if refresh:
            scale = hessian[size - 1, size - 1]
            factorise(hessian)
        before, decrement = decrement, newton_step(hessian, gradient, step)
        for i in range(size):
            flat[i] += step[i]
        rate = decrement / before if decrement < before else 1.0
        if not decrement * max(rate, min(1.0, decrement / scale)) > tolerance**2 * scale:
            return
        refresh = decrement > _SMALL_STEP * scale or (before > 0 and rate > _SLOW)


@helper(fastmath=FAST)
def _derivatives(
    x: Floats,
    columns: Ints,
    y: Ints,
    weights: Floats,
    beta: Floats,
    gradient: Floats,
    hessian: Floats,
    with_hessian: bool,
) -> None:
    """The gradient of the unpenalised loss and, if `with_hessian`, the lower triangle of its Hessian."""
    outputs, width = beta.shape
    gradient[:] = 0.0
    if with_hessian:
        hessian[:] = 0.0
    block, probability, work = np.ones((width, _BLOCK)), np.empty((outputs, _BLOCK)), np.empty((3, _BLOCK))
    residual, curvature, scaled = work[0], work[1], work[2]
    for first in range(0, len(y), _BLOCK):
        n = min(_BLOCK, len(y) - first)
        w, label = weights[first : first + n], y[first : first + n]
        for j in range(width - 1):
            source, copy = x[columns[j], first : first + n], block[j]
            for i in range(n):
                copy[i] = source[i]
        _margins(block, beta, n, probability)
        to_probabilities(probability, n, residual, curvature)
        for c in range(outputs):
            p, own = probability[c], c + (outputs == 1)
            for i in range(n):
                residual[i] = w[i] * (p[i] - (1.0 if label[i] == own else 0.0))
            for j in range(width):
                column, total = block[j], 0.0
                for i in range(n):
                    total += residual[i] * column[i]
                gradient[c * width + j] += total
            if not with_hessian:
                continue
            for d in range(c + 1):
                q, same = probability[d], 1.0 if c == d else 0.0
                for i in range(n):
                    curvature[i] = w[i] * p[i] * (same - q[i])
                for j in range(width):
                    column = block[j]
                    for i in range(n):
                        scaled[i] = curvature[i] * column[i]
                    for t in range(0, j + 1, 4):  # four sums share each load; any past the last are dropped
                        x0, x1 = block[t], block[min(t + 1, j)]
                        x2, x3 = block[min(t + 2, j)], block[min(t + 3, j)]
                        s0 = s1 = s2 = s3 = 0.0
                        for i in range(n):
                            s0 += scaled[i] * x0[i]
                            s1 += scaled[i] * x1[i]
                            s2 += scaled[i] * x2[i]
                            s3 += scaled[i] * x3[i]
                        sums = (s0, s1, s2, s3)
                        for u in range(t, min(t + 4, j + 1)):
                            hessian[c * width + j, d * width + u] += sums[u - t]
                            if d < c and u < j:
                                hessian[c * width + u, d * width + j] += sums[u - t]


@helper(fastmath=FAST)
def _margins(block: Floats, beta: Floats, n: int, margins: Floats) -> None:
    """The margins of the first `n` rows of a block."""
    for c in range(len(beta)):
        margin = margins[c]
        margin[:] = 0.0
        for j in range(beta.shape[1]):
            factor, column = beta[c, j], block[j]
            for i in range(n):
                margin[i] += factor * column[i]
