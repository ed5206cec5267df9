"""Lasso and elastic net, by Newton steps whose quadratic models are solved one coordinate at a time."""

from typing import Protocol

import numpy as np

from fsql_udfs.arrays import Bools, Floats, Ints
from fsql_udfs.jit import jit

_MOST_STEPS = 40
_MOST_SWEEPS = 300
_MOST_HALVINGS = 20
_FEWEST_ENTRANTS = 32


class Loss(Protocol):
    """A smooth loss, averaged over rows, of a model with one label and standardised columns."""

    start: Floats  # the best coefficients with every column left out; an intercept comes last

    def slope(self, coefficients: Floats) -> tuple[float, Floats]:
        """The loss and minus its gradient."""

    def curvature(self, columns: Ints) -> Floats:
        """Some rows and columns of the Hessian, at the coefficients last given to `slope`."""


class GramSquares:
    """Half the squared error, less a constant, from covariances among the columns and with the label."""

    def __init__(self, covariance: Floats, cross: Floats) -> None:
        self.covariance, self.cross = covariance, cross
        self.start = np.zeros(len(cross))

    def slope(self, coefficients: Floats) -> tuple[float, Floats]:
        descent = self.cross - self.covariance @ coefficients
        return -float(coefficients @ (self.cross + descent)) / 2, descent

    def curvature(self, columns: Ints) -> Floats:
        return self.covariance[np.ix_(columns, columns)]


class RowLoss:
    """Half the squared error, or the log loss of a 0/1 label, over rows whose `shares` sum to 1."""

    def __init__(self, x: Floats, y: Floats, shares: Floats, logistic: bool) -> None:
        self.x, self.y, self.shares, self.logistic = x, y, shares, logistic
        self.start = np.zeros(x.shape[1] + 1)
        self.start[-1] = mean = float(shares @ y)
        if logistic:
            mean = min(max(mean, 1e-9), 1 - 1e-9)
            self.start[-1] = np.log(mean / (1 - mean))
        self.residual = y - mean

    def value(self, coefficients: Floats) -> float:
        """The loss. Also sets `residual`."""
        linear = self.x @ coefficients[:-1] + coefficients[-1]
        if not self.logistic:
            self.residual = self.y - linear
            return float(self.shares @ self.residual**2) / 2
        odds = np.exp(-np.abs(linear))  # of the less likely class
        self.residual = self.y - np.where(linear > 0, 1.0, odds) / (1 + odds)
        return float(self.shares @ (np.log1p(odds) + np.maximum(linear, 0) - self.y * linear))

    def slope(self, coefficients: Floats) -> tuple[float, Floats]:
        value = self.value(coefficients)
        pull = self.shares * self.residual
        return value, np.append(pull @ self.x, pull.sum())

    def curvature(self, columns: Ints) -> Floats:
        miss = np.abs(self.residual)
        root = np.sqrt(self.shares * np.maximum(miss * (1 - miss), 1e-10) if self.logistic else self.shares)
        part = np.take(self.x.T, columns, axis=0, mode="clip")
        part[columns == self.x.shape[1]] = 1
        part *= root
        return np.asarray(part @ part.T)


class Solver:
    """Minimises loss + sum(l1 * |b|) + l2 * |b|^2 / 2. Each solution is the start for the next.

    A step works on the columns that are in the model or close to entering, so wide matrices stay cheap, and
    keeps its Hessian for as long as that converges fast.
    """

    def __init__(self, loss: Loss, columns: int) -> None:
        self.loss = loss
        self.coefficients = loss.start.copy()
        self._penalised = np.arange(len(loss.start)) < columns
        self._value, self._descent = loss.slope(self.coefficients)
        self._working = np.zeros(len(loss.start), bool)
        self._hessian = np.zeros((0, 0))
        self.first_pull = np.abs(self._descent[:columns])  # a column stays out while its l1 is above this

    def solve(self, l1: Floats | float, l2: float, tolerance: float) -> Floats:
        """The coefficients, once no gradient is more than `tolerance` away from optimal."""
        sparse, smooth = np.zeros(len(self._penalised)), np.where(self._penalised, l2, 0.0)
        sparse[self._penalised] = l1
        previous = np.inf
        for _ in range(_MOST_STEPS):
            inside = (self.coefficients != 0) | ~self._penalised
            pull = self._descent - smooth * self.coefficients
            excess = np.abs(pull - sparse * np.sign(self.coefficients)) - sparse * ~inside
            worst = float(excess.max())
            if worst <= tolerance:
                break
            if worst > previous / 4 or np.any(~self._working & (excess > tolerance)):
                self._choose_columns(inside, excess, sparse)
            previous = worst
            if not self._step(sparse, smooth, max(tolerance / 4, worst / 1000)):
                break
        return self.coefficients

    def _choose_columns(self, inside: Bools, excess: Floats, sparse: Floats) -> None:
        near = np.flatnonzero(~inside & (excess > -sparse / 2))
        self._working = inside.copy()
        self._working[
            near[np.argsort(-excess[near], kind="stable")[: max(_FEWEST_ENTRANTS, inside.sum())]]
        ] = True
        self._hessian = self.loss.curvature(np.flatnonzero(self._working))

    def _step(self, sparse: Floats, smooth: Floats, tolerance: float) -> bool:
        """Move towards the minimum of the quadratic model; false if that gains nothing."""

        def penalty(point: Floats) -> float:
            return float(sparse @ np.abs(point) + smooth @ point**2 / 2)

        at = self._working
        moved = self.coefficients[at]
        descend(self._hessian, self._descent[at], moved, sparse[at], smooth[at], tolerance)
        trial = self.coefficients.copy()
        trial[at] = moved
        before = self._value + penalty(self.coefficients)
        for _ in range(_MOST_HALVINGS):
            value, descent = self.loss.slope(trial)
            if value + penalty(trial) <= before + 1e-14 * abs(before):
                self.coefficients, self._value, self._descent = trial, value, descent
                return True
            trial = (trial + self.coefficients) / 2
        return False


@jit()
def descend(
    hessian: Floats, descent: Floats, point: Floats, l1: Floats, l2: Floats, tolerance: float
) -> None:
    """Move `point` to the penalised minimum of a quadratic, keeping `descent` as minus its gradient there."""
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for column in range(len(point)):
            own = hessian[column, column]
            pull = descent[column] + own * point[column]
            moved = 0.0
            if abs(pull) > l1[column] and own > 0:
                moved = np.copysign(abs(pull) - l1[column], pull) / (own + l2[column])
            step = moved - point[column]
            if step != 0:
                point[column] = moved
                for other in range(len(point)):
                    descent[other] -= step * hessian[column, other]
                largest = max(largest, abs(step) * (own + l2[column]))
        if largest <= tolerance:
            return


@jit()
def descend_each(
    hessians: Floats, descents: Floats, points: Floats, l1: Floats, tolerances: Floats, runs: Ints
) -> None:
    """`descend` for the lasso, on some runs. `descents` and `points` are runs by labels by columns."""
    l2 = np.zeros(l1.shape[1])
    for run in runs:
        for label in range(points.shape[1]):
            descend(hessians[run], descents[run, label], points[run, label], l1[run], l2, tolerances[run])
