"""Logistic regression with many coefficients, by L-BFGS, preconditioned by each class's Hessian block.

A step costs rows * columns * classes, where Newton's costs rows * (columns * classes)^2.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from fsql.learn.solvers.design import Design
from fsql.learn.solvers.softmax import LogLoss
from fsql_udfs.common.arrays import Floats, Ints

_MOST_STEPS = 1_000
_MOST_HALVINGS = 40
_REMEMBERED = 30
_FEW_FEATURES = 16  # the whole Hessian then costs about as much as a step
_WIDEST_BLOCK = 1_000
_BLOCK_CELLS = 20_000_000
# With more rows than these, for each output or in all, finding the principal axes costs more than it saves.
_ROWS_AN_OUTPUT, _MOST_ROTATED_ROWS = 100, 2_000
_NO_VARIANCE = 1e-13
_NOISE = 1e-12  # of the loss
_LEAST_TOLERANCE = 1e-7  # the loss cannot show a smaller step to be a gain


def minimise(
    design: Design, y: Ints, weights: Floats, penalty: float, beta: Floats, tolerance: float
) -> None:
    """Move `beta` to the minimum that `fit_logistic` describes."""
    if design.rows >= min(design.width, _ROWS_AN_OUTPUT * len(beta), _MOST_ROTATED_ROWS):
        _descend(design, y, weights, penalty, beta, tolerance, _preconditioner)
        return
    # With more columns than rows, the solution lies in the span of the rows, and a rotation leaves the
    # penalty as it is. The principal axes are fewer, and make the Hessian nearly diagonal.
    x = design.matrix()
    values, vectors = np.linalg.eigh(x @ x.T)
    kept = values > _NO_VARIANCE * values[-1]
    axes = x.T @ (vectors[:, kept] / np.sqrt(values[kept]))
    rotated = np.column_stack([beta[:, :-1] @ axes, beta[:, -1]])
    _descend(Design.of_matrix(x @ axes), y, weights, penalty, rotated, tolerance, _by_diagonal)
    beta[:, :-1], beta[:, -1] = rotated[:, :-1] @ axes.T, rotated[:, -1]


def _descend(
    design: Design,
    y: Ints,
    weights: Floats,
    penalty: float,
    beta: Floats,
    tolerance: float,
    preconditioner: Callable[[Design, Floats, Floats], Callable[[Floats], Floats]],
) -> None:
    loss, ridge = LogLoss(design, y.astype(np.int16), weights), np.append(np.full(design.width, penalty), 0.0)
    curvatures = np.empty((len(beta), design.rows))

    def evaluate(point: Floats, keep: bool) -> tuple[float, Floats]:
        value, gradient = loss.evaluate(point, curvatures if keep else None)
        return value + float(np.vdot(ridge * point, point)) / 2, _centred(gradient + ridge * point)

    beta[:] = _centred(beta)
    value, gradient = evaluate(beta, True)
    solve, renewal = preconditioner(design, curvatures, ridge), 3
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED)
    enough = max(tolerance, _LEAST_TOLERANCE) ** 2 * weights.sum() / 10
    moved = 0.0  # how far the loss has fallen since the preconditioner was made
    cheap = len(beta) == 1 and len(design.places) + len(design.codes) <= _FEW_FEATURES
    for iteration in range(1, _MOST_STEPS):
        step = -_two_loop_recursion(gradient, history, solve)
        decrement = -float(np.vdot(gradient, step))
        if not decrement > enough:
            return
        renew = iteration >= renewal and (moved > 1e-3 * value or cheap)
        for _ in range(_MOST_HALVINGS):
            after, gradient_after = evaluate(beta + step, renew)
            if after <= value - 1e-4 * decrement + _NOISE * value:
                break
            vertex = decrement / (2 * (after - value + decrement))  # of a parabola along the step
            share = min(0.5, max(0.1, vertex))
            step, decrement = step * share, decrement * share
        else:
            return
        if (curvature := float(np.vdot(step, gradient_after - gradient))) > 0:
            history.append((step, gradient_after - gradient, curvature))
        beta += step
        moved, value, gradient = moved + value - after, after, gradient_after
        if renew:
            solve, renewal, moved = preconditioner(design, curvatures, ridge), 2 * iteration, 0.0
            history.clear()


def _centred(coefficients: Floats) -> Floats:
    """Centre each column over the classes. That changes no probability, and minimises the penalty."""
    return coefficients - coefficients.mean(axis=0) if len(coefficients) > 1 else coefficients


def _preconditioner(design: Design, curvatures: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by a rough inverse Hessian: that of its diagonal blocks, or else of its diagonal."""
    size = design.width + 1
    if size > min(_WIDEST_BLOCK, design.rows) or len(curvatures) * size**2 > _BLOCK_CELLS:
        return _by_diagonal(design, curvatures, ridge)
    blocks = design.all_products(curvatures)
    diagonal = np.einsum("cii->ci", blocks)
    diagonal += ridge + 1e-11 * diagonal + np.finfo(float).eps * curvatures.sum()
    units = 1 / np.sqrt(diagonal)
    inverses = np.linalg.inv(blocks * units[:, :, None] * units[:, None, :])
    return lambda gradient: _centred(units * (inverses @ (units * gradient)[:, :, None])[:, :, 0])


def _by_diagonal(design: Design, curvatures: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    diagonal = design.squares(curvatures) + ridge + np.finfo(float).eps
    return lambda gradient: _centred(gradient / diagonal)


def _two_loop_recursion(
    gradient: Floats, history: deque[tuple[Floats, Floats, float]], solve: Callable[[Floats], Floats]
) -> Floats:
    """Nocedal's product of the gradient with the inverse Hessian that the remembered steps imply."""
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(np.vdot(step, direction) / curvature)
        direction -= shares[-1] * change
    direction = solve(direction)
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / np.vdot(change, solve(change))
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / curvature) * step
    return direction
