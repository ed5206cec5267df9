"""Linear and logistic models on standardised columns, fitted again and again as their penalty falls.

Each minimises the mean loss + l1 * sum|b| + l2 * sum(b^2) / 2. The loss is half the squared error, or the log
loss. With more than two classes, a model with an l1 penalty sets each class against the rest, and one without
is multinomial.
"""

import warnings
from functools import cached_property
from typing import Protocol

import numpy as np

from fsql.learn.encoding import Encoder
from fsql.learn.grams import Split
from fsql.learn.lasso import GramSquares, RowLoss, Solver
from fsql.learn.logistic import fit_logistic
from fsql.learn.metrics import of_margins
from fsql.rows import Rows
from fsql_udfs.arrays import Array, Floats, Ints

_NEWTON_COEFFICIENTS = 200  # past this many, a quasi-Newton method is faster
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
        """That of some columns, in the training rows."""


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
        return float(self._solver.first_pull.max())

    def solve(self, l1: float, l2: float, tolerance: float) -> Floats:
        self._latest = (
            self._solver.solve(l1, l2, tolerance) if l1 else _ridge(*self._spectrum, self._loss.cross, l2)
        )
        return np.asarray(self._latest * self._usable[:-1])[None]

    def test_loss(self) -> float:
        error = np.append(self._latest, -1.0)
        return float(error @ self._test @ error) / 2

    def covariance(self, columns: Ints) -> Floats:
        return self._loss.curvature(columns)


class RowFit:
    """Logistic regression, or least squares that is too wide for moments. `targets` is `y` as numbers."""

    def __init__(
        self, rows: Rows, y: Array, targets: Floats, logistic: bool, train: Ints, test: Ints
    ) -> None:
        encoder = Encoder.fit(rows, train, standardise=True)
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        self.source, self.weight = encoder.source, float(weights[train].sum())
        self._x, self._shares = encoder.transform(rows.x, train), weights[train] / self.weight
        self._y, self._logistic = y[train], logistic
        self._losses = [RowLoss(self._x, label[train], self._shares, logistic) for label in targets]
        self.spread = float(np.sqrt(np.mean([self._shares @ loss.residual**2 for loss in self._losses])))
        self.variances: Floats = np.asarray(self._x.any(axis=0), np.float64)
        self._test_x, self._test_y, self._test_targets = (
            encoder.transform(rows.x, test),
            y[test],
            targets[:, test],
        )
        self._test_shares = weights[test] / weights[test].sum()
        self._latest: Floats | None = None
        self._multinomial = False

    @cached_property
    def _solvers(self) -> list[Solver]:
        return [Solver(loss, len(self.source)) for loss in self._losses]

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        vectors, roots, _ = np.linalg.svd(self._x.T * np.sqrt(self._shares), full_matrices=False)
        return roots**2, vectors

    def largest_l1(self) -> float:
        return max(float(solver.first_pull.max()) for solver in self._solvers)

    def solve(self, l1: float, l2: float, tolerance: float) -> Floats:
        self._multinomial = self._logistic and not l1
        if l1:
            self._latest = np.array([solver.solve(l1, l2, tolerance) for solver in self._solvers])
        elif self._logistic:
            self._latest = l2_logistic(self._x, self._y, self._shares, l2, self._latest)
        else:
            loss = self._losses[0]
            slopes = _ridge(*self._spectrum, loss.slope(loss.start)[1][:-1], l2)
            self._latest = np.append(slopes, loss.start[-1])[None]
        return np.asarray(self._latest[:, :-1] * self.variances)

    def test_loss(self) -> float:
        assert self._latest is not None
        if not self._multinomial:
            losses = (RowLoss(self._test_x, y, self._test_shares, self._logistic) for y in self._test_targets)
            return sum(loss.value(some) for loss, some in zip(losses, self._latest, strict=True))
        known = np.unique(self._y)
        seen = np.isin(self._test_y, known)
        if len(known) < 2 or not seen.any():
            return 0.0
        metric = of_margins("neg_log_loss", len(known), True)
        assert metric is not None
        outputs = margins(self._latest, self._test_x)[None, :, seen]
        return -float(metric(outputs, np.searchsorted(known, self._test_y[seen]), self._test_shares[seen])[0])

    def covariance(self, columns: Ints) -> Floats:
        some = self._x[:, columns]
        return np.asarray(some.T * self._shares @ some)


def l2_logistic(
    x: Floats, y: Ints, weights: Floats | None, penalty: float, start: Floats | None = None
) -> Floats:
    """`fit_logistic` for any width, with outputs for just the classes that `y` holds."""
    present = np.bincount(y) > 0
    known, codes = np.flatnonzero(present), (np.cumsum(present) - 1)[y]
    outputs = len(known) if len(known) > 2 else 1
    if len(known) < 2:
        return np.zeros((1, x.shape[1] + 1))
    if outputs * (x.shape[1] + 1) <= _NEWTON_COEFFICIENTS:
        return fit_logistic(x, codes, weights, penalty, start=start)
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(C=1 / penalty, tol=1e-5, max_iter=300, warm_start=True)
    if start is not None:
        estimator.coef_, estimator.intercept_ = start[:, :-1], start[:, -1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(x, codes, weights)
    return np.column_stack([estimator.coef_, estimator.intercept_])


def margins(coefficients: Floats, x: Floats) -> Floats:
    """A linear model's outputs by rows. The intercept is the last coefficient."""
    return np.asarray(coefficients[:, :-1] @ x.T + coefficients[:, -1:])


def _ridge(values: Floats, vectors: Floats, cross: Floats, l2: float) -> Floats:
    """From the covariance's spectrum. Without a penalty, dependent columns get the solution of least norm."""
    return vectors @ (cross @ vectors / np.where(values > _NO_VARIANCE * values.max(), values + l2, np.inf))
