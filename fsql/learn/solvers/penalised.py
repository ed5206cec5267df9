"""Linear and logistic models on standardised columns, fitted again and again as their penalty falls.

Each minimises the mean loss + l1 * sum|b| + l2 * sum(b^2) / 2. The loss is half the squared error, or the log
loss. With more than two classes, a model with an l1 penalty sets each class against the rest, and one without
is multinomial.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from fsql.learn.encoding import Encoder
from fsql.learn.folds import Fold
from fsql.learn.grams import Split
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.lasso import GramSquares, RowLoss, Solver
from fsql.learn.solvers.logistic import fit_known_classes
from fsql.learn.solvers.softmax import LogLoss
from fsql.learn.training import TrainingRows
from fsql_udfs.common.arrays import Floats, Ints

_NO_VARIANCE = 1e-12  # an eigenvalue this far below the largest is only rounding


class Fit(Protocol):
    """A model of one set of training rows."""

    source: Ints  # each column's feature
    weight: float  # of the training rows
    spread: float  # the label's standard deviation
    variances: Floats  # of the columns: 1, 0 for a constant, or NaN for one too large to square

    def largest_l1(self) -> float:
        """The least l1 that keeps every coefficient at 0."""

    def solve(self, l1: float, l2: float, tolerance: float) -> Floats:
        """The coefficients, outputs by columns."""

    def test_loss(self) -> float:
        """The mean loss of the latest solution on the test rows."""

    def covariance(self, columns: Ints) -> Floats:
        """The covariance matrix of some columns, in the training rows."""


class GramFit:
    """Least squares from moments."""

    def __init__(self, split: Split) -> None:
        self.source, self.weight, self._split = split.source, split.train.weight, split
        variances = np.diag(split.train.scatter) / self.weight
        self._usable = np.isfinite(variances) & (variances > 0)
        self._scale = np.where(self._usable, variances, np.inf) ** -0.5
        self._scale[-1] = 1.0
        self.variances = np.where(np.isfinite(variances), self._usable, np.nan)[:-1]
        self.spread = float(np.sqrt(variances[-1]))
        covariance = self._standard(split.train.scatter / self.weight)
        self._loss = GramSquares(np.ascontiguousarray(covariance[:-1, :-1]), covariance[-1, :-1])
        self._solver = Solver(self._loss, len(self.source))
        self._latest = self._loss.start

    def _standard(self, products: Floats) -> Floats:
        used = self._scale > 0
        return np.where(np.outer(used, used), products, 0) * self._scale * self._scale[:, None]

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._loss.covariance)
        return values, vectors

    @cached_property
    def _test(self) -> Floats:
        return self._standard(self._split.test.about(self._split.train.mean) / self._split.test.weight)

    def largest_l1(self) -> float:
        return float(self._solver.entry_penalty.max())

    def solve(self, l1: float, l2: float, tolerance: float) -> Floats:
        self._latest = (
            self._solver.solve(l1, l2, tolerance) if l1 else _ridge(*self._spectrum, self._loss.cross, l2)
        )
        return np.asarray(self._latest * self._usable[:-1])[None]

    def test_loss(self) -> float:
        error = np.append(self._latest, -1.0)
        return float(error @ self._test @ error) / 2

    def covariance(self, columns: Ints) -> Floats:
        return self._loss.hessian(columns)


class RowFit:
    """Logistic regression, or least squares that is too wide for moments. `targets` is `rows.targets()`."""

    def __init__(self, rows: TrainingRows, targets: Floats, fold: Fold) -> None:
        (train, test), y = fold, rows.y
        encoder = Encoder.fit(rows, train, standardise=True)
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        self.source, self.weight = encoder.source, float(weights[train].sum())
        self._x, self._shares = Design.of(encoder, rows.x, train), weights[train] / self.weight
        self._y, self._logistic = y[train], rows.classes > 0
        self.worth_threads = rows.worth_threads(rows.classes)
        self._targets, self._train, self._test = targets, train, test
        means = [self._shares @ label[train] for label in targets]
        deviations = [
            self._shares @ (label[train] - mean) ** 2 for label, mean in zip(targets, means, strict=True)
        ]
        self.spread = float(np.sqrt(np.mean(deviations)))
        self.variances: Floats = encoder.varies.astype(np.float64)
        self._test_x, self._test_y = Design.of(encoder, rows.x, test), y[test]
        self._test_shares = weights[test] / weights[test].sum()
        self._latest: Floats | None = None
        self._multinomial = False

    @cached_property
    def _solvers(self) -> list[Solver]:
        return [Solver(loss, len(self.source)) for loss in self._losses(self._x, self._train, self._shares)]

    @cached_property
    def _test_losses(self) -> list[RowLoss]:
        return self._losses(self._test_x, self._test, self._test_shares)

    def _losses(self, design: Design, at: Ints, shares: Floats) -> list[RowLoss]:
        return [RowLoss(design, label[at], shares, self._logistic) for label in self._targets]

    @cached_property
    def _ridge(self) -> Callable[[float], Floats]:
        """The slopes for a penalty, from products of the columns or, if those are fewer, of the rows."""
        (solver,) = self._solvers
        if self._x.width <= self._x.rows:
            spectrum = np.linalg.eigh(self.covariance(np.arange(self._x.width)))
            return partial(_ridge, *spectrum, solver.loss.evaluate(solver.loss.start)[1][:-1])
        roots = np.sqrt(self._shares)
        scaled = self._x.matrix() * roots[:, None]
        label = (self._targets[0, self._train] - solver.loss.start[-1]) * roots
        spectrum = np.linalg.eigh(scaled @ scaled.T)
        return lambda l2: _ridge(*spectrum, label, l2) @ scaled

    def borrow(self, other: Self) -> None:
        """Take the Hessians of a fit to nearly the same rows. Computing them is most of the work."""
        for solver, lender in zip(self._solvers, other._solvers, strict=True):
            solver.borrow(lender)

    def largest_l1(self) -> float:
        return max(float(solver.entry_penalty.max()) for solver in self._solvers)

    def solve(self, l1: float, l2: float, tolerance: float) -> Floats:
        self._multinomial = self._logistic and not l1
        if l1:
            self._latest = np.array([solver.solve(l1, l2, tolerance) for solver in self._solvers])
        elif self._logistic:
            self._latest = fit_known_classes(
                self._x, self._y, self._shares, l2, None, self._latest, tolerance
            )
        else:
            self._latest = np.append(self._ridge(l2), self._solvers[0].loss.start[-1])[None]
        return np.asarray(self._latest[:, :-1] * self.variances)

    def test_loss(self) -> float:
        assert self._latest is not None
        if not self._multinomial:
            return sum(
                loss.evaluate(some)[0] for loss, some in zip(self._test_losses, self._latest, strict=True)
            )
        return self._test_log_loss.evaluate(self._latest)[0]

    @cached_property
    def _test_log_loss(self) -> LogLoss:
        """The log loss over the test rows whose class occurs in the training rows."""
        known = np.unique(self._y)
        seen = np.isin(self._test_y, known) & (len(known) > 1)
        shares, codes = self._test_shares * seen, np.searchsorted(known, self._test_y) * seen
        return LogLoss(self._test_x, codes.astype(np.int16), shares / (shares.sum() or 1))

    def covariance(self, columns: Ints) -> Floats:
        return self._x.products(self._shares, columns)


def _ridge(values: Floats, vectors: Floats, cross: Floats, l2: float) -> Floats:
    """Ridge coefficients from the covariance's eigenvalues and vectors; of least norm if it is singular."""
    return vectors @ (cross @ vectors / np.where(values > _NO_VARIANCE * values.max(), values + l2, np.inf))
