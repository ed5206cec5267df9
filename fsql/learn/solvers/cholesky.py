"""Newton steps inside a kernel, where LAPACK is out of reach. The Hessian may be singular."""

import numpy as np

from fsql.learn.solvers.softmax import FAST
from fsql_udfs.common.arrays import Floats
from fsql_udfs.compiler.jit import helper, inner


@helper(fastmath=FAST)
def factorise(matrix: Floats) -> None:
    """Cholesky's factor in the lower triangle, with reciprocals on the diagonal: 0 for a dependent row."""
    for i in range(len(matrix)):
        row = matrix[i]
        floor = row[i] * 1e-13
        for j in range(i + 1):
            other = matrix[j]
            rest = row[j]
            for t in range(j):
                rest -= row[t] * other[t]
            if j < i:
                row[j] = rest * other[j]
            else:
                row[i] = 1 / np.sqrt(rest) if rest > floor else 0.0


@inner
def newton_step(factor: Floats, gradient: Floats, step: Floats) -> float:
    """Solve for the Newton step, and return the squared Newton decrement."""
    decrement = 0.0
    for i in range(len(step)):
        rest = -gradient[i]
        for t in range(i):
            rest -= factor[i, t] * step[t]
        step[i] = rest * factor[i, i]
        decrement += step[i] * step[i]
    for i in range(len(step) - 1, -1, -1):
        step[i] *= factor[i, i]
        for t in range(i):
            step[t] -= factor[i, t] * step[i]
    return decrement
