"""Lasso and elastic net, by Newton steps whose quadratic models are solved by coordinate descent.

Throughout, `descent` is the negative gradient of the loss without its penalties. The kernels update `point`
and `descent` together, in place, so the next call can start from both. A Hessian must be symmetric; a column
with 0 on its diagonal gets the coefficient 0.
"""

from typing import Protocol, Self

import numpy as np

from fsql.learn.solvers.cholesky import factorise, newton_step
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.softmax import LogLoss, to_probabilities
from fsql_udfs.common.arrays import Bools, Cube, Floats, Ints, Matrix
from fsql_udfs.compiler.jit import inner, jit

_MOST_STEPS = 40
_MOST_SWEEPS = 300
_MOST_HALVINGS = 20
_FEWEST_ENTRANTS = 64  # columns outside the model that a Hessian covers
_MOST_DROPS = 8  # coefficients that exact solves may take to 0, before sweeps resume
_COLUMNS_A_STEP = 32  # a Hessian costs about one step for every so many columns


class Loss(Protocol):
    """A smooth loss, averaged over rows, of a model with one label and standardised columns."""

    start: Floats  # the best coefficients with every column left out; an intercept comes last

    def evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        """The loss and its negative gradient."""

    def hessian(self, columns: Ints) -> Floats:
        """Some rows and columns of the Hessian, at the coefficients last given to `evaluate`."""


class GramSquares:
    """Half the squared error, less a constant, from covariances among the columns and with the label."""

    def __init__(self, covariance: Floats, cross: Floats) -> None:
        self.covariance, self.cross = covariance, cross
        self.start = np.zeros(len(cross))

    def evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        descent = self.cross - self.covariance @ coefficients
        return -float(coefficients @ (self.cross + descent)) / 2, descent

    def hessian(self, columns: Ints) -> Floats:
        return self.covariance[np.ix_(columns, columns)]


class RowLoss:
    """Half the squared error, or the log loss of a 0/1 label, over rows whose `shares` sum to 1."""

    def __init__(self, design: Design, y: Floats, shares: Floats, logistic: bool) -> None:
        self.design, self.y, self.shares = design, y, shares
        self.start = np.zeros(design.width + 1)
        self.start[-1] = mean = float(shares @ y)
        self.spread = float(np.sqrt(shares @ (y - mean) ** 2))
        self._log_loss = LogLoss(design, y.astype(np.int16), shares) if logistic else None
        self._at = self.start
        if logistic:
            mean = min(max(mean, 1e-9), 1 - 1e-9)
            self.start[-1] = np.log(mean / (1 - mean))

    def evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        self._at = coefficients
        value, gradient = (self._log_loss.evaluate if self._log_loss else self._squares)(coefficients[None])
        return value, -gradient[0]

    def hessian(self, columns: Ints) -> Floats:
        if self._log_loss is None:
            return self.design.products(self.shares, columns)
        probabilities = self._fitted(self._at)
        curvatures = np.maximum(probabilities * (1 - probabilities), 1e-10)
        return self.design.products(self.shares * curvatures, columns)

    def unexplained(self, coefficients: Floats) -> float:
        """The mean squared error, as a share of the label's variance."""
        return float(self.shares @ (self.y - self._fitted(coefficients)) ** 2) / self.spread**2

    def _fitted(self, coefficients: Floats) -> Floats:
        margins = self.design.margins(coefficients[None])
        if self._log_loss is not None:
            to_probabilities(margins, len(self.y), *np.empty((2, len(self.y))))
        return np.asarray(margins[0])

    def _squares(self, coefficients: Floats) -> tuple[float, Floats]:
        halves = []

        def to_residuals(margins: Floats, rows: slice) -> None:
            errors = margins[0] - self.y[rows]
            margins[0] = errors * self.shares[rows]
            halves.append(float(errors @ margins[0]) / 2)

        gradient = self.design.gradient(coefficients, to_residuals)
        return sum(halves), gradient


class Solver:
    """Minimises loss + sum(l1 * |b|) + l2 * |b|^2 / 2. Each solution is the start for the next.

    A step works on the columns that are in the model or close to entering, so wide matrices stay cheap, and
    keeps its Hessian until slow steps have cost as much as a new one would.
    """

    def __init__(self, loss: Loss, columns: int) -> None:
        self.loss = loss
        self.coefficients = loss.start.copy()
        self._penalised = np.arange(len(loss.start)) < columns
        self._value, self._descent = loss.evaluate(self.coefficients)
        self._working = np.zeros(len(loss.start), bool)
        self._hessian = np.zeros((0, 0))
        self.entry_penalty = np.abs(self._descent[:columns])  # a column stays out while its l1 is above this

    def solve(self, l1: Floats | float, l2: float, tolerance: float) -> Floats:
        """The coefficients, once no gradient is more than `tolerance` away from optimal."""
        l1s, l2s = np.zeros(len(self._penalised)), np.where(self._penalised, l2, 0.0)
        l1s[self._penalised] = l1
        previous, slow_steps, before = np.inf, 0, (self.coefficients, self._descent)
        for _ in range(_MOST_STEPS):
            active = (self.coefficients != 0) | ~self._penalised
            residual = self._descent - l2s * self.coefficients
            excess = np.abs(residual - l1s * np.sign(self.coefficients)) - l1s * ~active
            worst = float(excess.max())
            if worst <= tolerance:
                break
            slow = worst > previous / 4
            slow_steps += slow
            stale = slow_steps > len(self._hessian) // _COLUMNS_A_STEP
            if stale or np.any(excess[~self._working] > tolerance):
                self._choose_columns(active, excess)
                slow_steps = 0
            elif slow:
                self._correct_hessian(self.coefficients - before[0], before[1] - self._descent)
            previous, before = worst, (self.coefficients, self._descent)
            if not self._step(l1s, l2s, max(tolerance / 4, worst / 1000)):
                break
        return self.coefficients

    def borrow(self, other: Self) -> None:
        """Take the Hessian of a similar problem, as a fold does from all rows. Only the speed changes."""
        if other._working is not self._working and other._working[self.coefficients != 0].all():
            self._working, self._hessian = other._working, other._hessian

    def _choose_columns(self, active: Bools, excess: Floats) -> None:
        """Work on the active columns, and on enough of those closest to entering to last a few penalties."""
        count = int(active.sum())
        size = count + max(_FEWEST_ENTRANTS, 3 * count)
        self._working = np.full(len(active), size > len(active) / 2)  # past half, take all
        self._working[np.lexsort((-excess, ~active))[:size]] = True
        self._hessian = self.loss.hessian(np.flatnonzero(self._working))

    def _correct_hessian(self, step: Floats, change: Floats) -> None:
        """The BFGS update, from a step and the change in the gradient over it."""
        step, change = step[self._working], change[self._working]
        expected = self._hessian @ step
        if min(step @ change, step @ expected) > 0:
            sides = np.array([change / np.sqrt(step @ change), expected / np.sqrt(step @ expected)])
            self._hessian = self._hessian + sides.T * [1, -1] @ sides

    def _step(self, l1s: Floats, l2s: Floats, tolerance: float) -> bool:
        """Move towards the minimum of the quadratic model; false if that gains nothing."""

        def penalty(point: Floats) -> float:
            return float(l1s @ np.abs(point) + l2s @ point**2 / 2)

        at = self._working
        moved = self.coefficients[at]
        descend(self._hessian, self._descent[at], moved, l1s[at], l2s[at], tolerance)
        candidate = self.coefficients.copy()
        candidate[at] = moved
        before = self._value + penalty(self.coefficients)
        for _ in range(_MOST_HALVINGS):
            value, descent = self.loss.evaluate(candidate)
            if value + penalty(candidate) <= before + 1e-14 * abs(before):
                self.coefficients, self._value, self._descent = candidate, value, descent
                return True
            candidate = (candidate + self.coefficients) / 2
        return False


@jit()
def descend(
    hessian: Matrix[np.float64], descent: Floats, point: Floats, l1: Floats, l2: Floats, tolerance: float
) -> None:
    """Move `point` to the penalised minimum of a quadratic, and keep `descent` its negative gradient."""
    due = 10 + len(point) // 32
    for sweep in range(1, _MOST_SWEEPS):
        if sweep % due == 0:  # among collinear columns, sweeps alone would take thousands
            for _ in range(_MOST_DROPS):
                if _solve_with_signs(hessian, descent, point, l1, l2):
                    break
        largest = 0.0
        for column in range(len(point)):
            own = hessian[column, column]
            residual = descent[column] + own * point[column]
            moved = 0.0
            if abs(residual) > l1[column] and own > 0:
                moved = np.copysign(abs(residual) - l1[column], residual) / (own + l2[column])
            step = moved - point[column]
            if step != 0:
                point[column] = moved
                for other in range(len(point)):
                    descent[other] -= step * hessian[column, other]
                largest = max(largest, abs(step) * (own + l2[column]))
        if largest <= tolerance:
            return


@inner
def _solve_with_signs(hessian: Floats, descent: Floats, point: Floats, l1: Floats, l2: Floats) -> bool:
    """Move to the minimum among points with the same signs; false if a coefficient reached 0 on the way."""
    active = np.flatnonzero(point)
    size = len(active)
    factor, gradient, step = np.empty((size, size)), np.empty(size), np.empty(size)
    for i, column in enumerate(active):
        for j in range(i + 1):
            factor[i, j] = hessian[column, active[j]]
        factor[i, i] += l2[column]
        gradient[i] = np.copysign(l1[column], point[column]) + l2[column] * point[column] - descent[column]
    factorise(factor)
    newton_step(factor, gradient, step)
    share, dropped = 1.0, -1
    for i, column in enumerate(active):
        if l1[column] > 0 and -share * step[i] / point[column] > 1:
            share, dropped = -point[column] / step[i], i
    for i, column in enumerate(active):
        move = -point[column] if i == dropped else share * step[i]
        point[column] += move
        for other in range(len(point)):
            descent[other] -= move * hessian[column, other]
    return dropped < 0


@jit()
def descend_each(
    hessians: Cube[np.float64],
    descents: Cube[np.float64],
    points: Cube[np.float64],
    l1: Matrix[np.float64],
    tolerances: Floats,
    runs: Ints,
) -> None:
    """`descend` for the lasso, on some runs. `descents` and `points` are runs by labels by columns."""
    l2 = np.zeros(l1.shape[1])
    for run in runs:
        for label in range(points.shape[1]):
            descend(hessians[run], descents[run, label], points[run, label], l1[run], l2, tolerances[run])
