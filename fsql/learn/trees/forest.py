"""A random forest over columns that are binned once. It measures importances and keeps no trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isqrt
from numbers import Integral
from typing import Any, Self

import numpy as np

from fsql.common.checks import positive, whole
from fsql.learn.folds import Fold
from fsql.learn.training import TrainingRows
from fsql.learn.trees.bins import bin_columns
from fsql.learn.trees.grow import grow
from fsql.learn.trees.walk import lost_covariance, permuted_leaves
from fsql_udfs.common.arrays import Array, Bools, Floats, Ints
from fsql_udfs.common.errors import choose
from fsql_udfs.common.threads import cores, parallel_map

_CELLS_A_BATCH = 2_000_000  # rows times trees that a thread grows before progress is reported

# Scores of sets of predictions (sets by outputs by rows), given the rows' positions.
TreeMetric = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True)
class Binned:
    """Training rows with each feature binned."""

    bins: Array  # features by rows
    categorical: Bools
    y: Floats  # classes as 0, 1, ...; numbers standardised
    classes: int  # 0 for regression
    weights: Floats  # their mean is 1

    @classmethod
    def of(cls, rows: TrainingRows) -> Self:
        """Bin every feature of `rows`."""
        y, bins = rows.y, bin_columns(rows.x, rows.categorical, rows.weights)
        weights = np.ones(len(y)) if rows.weights is None else rows.weights / rows.weights.mean()
        if not rows.classes:
            y = y / np.abs(y).max()
            y = y - np.average(y, weights=weights)
            y /= np.sqrt(np.average(y**2, weights=weights))
        return cls(bins, rows.categorical, y.astype(np.float64), rows.classes, weights)

    @property
    def class_shares(self) -> Floats:
        """Each class's share of the weight."""
        return np.bincount(self.y.astype(np.int64), self.weights, self.classes) / float(self.weights.sum())

    @property
    def variance(self) -> float:
        """The label's variance; for classes, summed over their 0/1 indicators."""
        return max(1 - float(np.sum(self.class_shares**2)), 1e-15) if self.classes else 1.0

    @property
    def smooth_leaf(self) -> float:
        """A leaf size that gives a stable mean: the square root of the rows, and more for a rare class."""
        return float(np.sqrt(len(self.y) / min(1.0, 2 * self.variance)))

    def min_leaves(self, of_numbers: float, of_categories: float) -> Floats:
        """A minimum leaf size for each feature, lowered so that a rare value or class can get its own leaf.

        It is at most a tenth of the weight outside the feature's commonest bin; for a category, also at most
        a tenth of the weight outside the commonest class.
        """
        total = self.weights.sum()
        varying = total - np.array([np.bincount(column, self.weights).max() for column in self.bins])
        if self.classes:
            of_categories = min(of_categories, total * (1 - self.class_shares.max()) / 10)
        return np.asarray(np.clip(varying / 10, 0, np.where(self.categorical, of_categories, of_numbers)))

    def only(self, features: Ints) -> Self:
        """The same rows with some of the features."""
        return replace(self, bins=self.bins[features], categorical=self.categorical[features])


@dataclass(frozen=True)
class Growth:
    """The options that limit a tree's growth, which are checked when they are used."""

    max_features: Any = None
    min_leaf: Any = 1  # or an array, with a weight for each feature
    max_depth: int | None = None

    def features_tried(self, data: Binned) -> int:
        """The features tried at a node: by default their square root for classes, and a third for numbers."""
        features, wanted = len(data.bins), self.max_features
        if wanted is None:
            wanted = "sqrt" if data.classes else "third"
        if isinstance(wanted, str):
            named = {"sqrt": isqrt(features), "third": features // 3, "all": features}
            return max(1, named[choose("max_features", wanted, named)])
        if isinstance(wanted, Integral):
            return whole("max_features", wanted)
        return max(1, int(positive("max_features", wanted, 1) * features))

    def tree(self, data: Binned, weights: Floats, rng: np.random.Generator) -> tuple[Array, Floats, Floats]:
        """Nodes, predictions and impurity decreases of a tree on the rows that have weight."""
        rows = np.flatnonzero(weights).astype(np.uint32)
        least = self.min_leaf
        if not isinstance(least, np.ndarray):
            least = np.full(len(data.bins), 0.0 if positive("min_leaf", least) == 1 else float(least))
        depth = len(rows) if self.max_depth is None else min(len(rows), whole("max_depth", self.max_depth))
        arrays = (data.bins, data.categorical, data.y, data.classes, rows, weights)
        return grow(*arrays, self.features_tried(data), least, depth, int(rng.integers(2**62)))


@dataclass(frozen=True)
class Forest:
    """Trees on bootstrap samples of rows, or of whole groups.

    Each tree is tested on the rows outside its sample. With `folds`, the trees take the folds in turn,
    sample from the training side and are tested on the other.
    """

    trees: int
    growth: Growth
    groups: Ints | None = None  # each row's group, as 0, 1, ...
    folds: Sequence[Fold] = ()
    metric: TreeMetric | None = None

    def impurity_decrease(
        self, data: Binned, seed: Sequence[int], advance: Callable[[float], object]
    ) -> Floats:
        """Trees by features: the share of the tree's decrease in impurity that is due to the feature."""

        def measure(number: int, rng: np.random.Generator) -> Floats:
            return shares(self.growth.tree(data, self._sample(data, number, rng)[0], rng)[2])

        return self._each_tree(measure, len(data.y), seed, advance)

    def score_decrease(
        self, data: Binned, repeats: int, seed: Sequence[int], advance: Callable[[float], object]
    ) -> Floats:
        """Trees by features: the decrease in the held-out score when the feature is shuffled.

        When a prediction p becomes q, the squared error (for classes, the Brier score) rises by
        2(y - mean)(p - q) + (q - mean)^2 - (p - mean)^2. Without a `metric`, the result is the first term as
        a share of the label's variance, which puts it on the scale of R2. The rest ignores the label. It
        averages 0 for a column that is independent of the others, but would credit correlated noise.
        """
        by_row = np.ascontiguousarray(data.bins.T)
        shuffle, variance, features = shuffler(data.weights), data.variance, len(data.bins)

        def measure(number: int, rng: np.random.Generator) -> Floats:
            weights, held_out = self._sample(data, number, rng)
            if len(held_out) == 0:
                return np.zeros(len(data.bins))
            nodes, predictions, _ = self.growth.tree(data, weights, rng)
            y, held, decrease = data.y[held_out], data.weights[held_out], np.zeros(len(data.bins))
            for _ in range(repeats):
                own, found = permuted_leaves(nodes, by_row, held_out, shuffle(held_out, rng))
                if self.metric is None:
                    lost = lost_covariance(predictions, own, found, y, data.classes, held, features)
                    decrease += lost * 2 / variance
                else:
                    decrease += _metric_decrease(self.metric, predictions, own, found, held_out, features)
            return decrease / repeats

        return self._each_tree(measure, len(data.y), seed, advance)

    def _sample(self, data: Binned, number: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """One tree's weight for each row, and the rows to test it on."""
        size = len(data.y)
        if self.folds:
            train, test = self.folds[number % len(self.folds)]
            return np.bincount(rng.choice(train, len(train)), minlength=size) * data.weights, test
        units = size if self.groups is None else int(self.groups.max()) + 1
        draws = np.bincount(rng.integers(units, size=units), minlength=units)
        if self.groups is not None:
            draws = draws[self.groups]
        return draws * data.weights, np.flatnonzero(draws == 0)

    def _each_tree(
        self,
        measure: Callable[[int, np.random.Generator], Floats],
        rows: int,
        seed: Sequence[int],
        advance: Callable[[float], object],
    ) -> Floats:
        """Each tree has its own random stream, so the number of cores does not change the answer."""
        batch = cores() * max(1, _CELLS_A_BATCH // rows)
        measures: list[Floats] = []
        for start in range(0, self.trees, batch):
            numbers = range(start, min(start + batch, self.trees))
            measures += parallel_map(lambda i: measure(i, np.random.default_rng([*seed, i])), numbers)
            advance(len(numbers))
        return np.array(measures)


def _metric_decrease(
    metric: TreeMetric, predictions: Floats, own: Ints, found: Array, rows: Ints, features: int
) -> Floats:
    """For each feature, how much its `permuted_leaves` lower a score; 0 where the score is undefined."""
    decrease, intact = np.zeros(features), metric(predictions[own].T[None], rows)[0]
    moved, step = np.unique(found[:, 0]), max(1, _CELLS_A_BATCH // (len(own) * predictions.shape[1]))
    for start in range(0, len(moved), step):
        some = moved[start : start + step]
        feature, place, leaf = found[(found[:, 0] >= some[0]) & (found[:, 0] <= some[-1])].T
        reached = np.tile(own, (len(some), 1))
        reached[np.searchsorted(some, feature), place] = leaf
        decrease[some] = intact - metric(predictions[reached].transpose(0, 2, 1), rows)
    return np.nan_to_num(decrease)


def shuffler(weights: Floats | None) -> Callable[[Ints, np.random.Generator], Ints]:
    """A function that shuffles some rows; with unequal weights, it draws them in proportion."""
    if weights is None or weights.min() == weights.max():
        return lambda rows, rng: rng.permutation(rows)
    return lambda rows, rng: rng.choice(rows, len(rows), p=shares(weights[rows]))


def shares(values: Floats) -> Floats:
    """Values that are not negative, scaled to sum to 1 unless all are 0."""
    return values / values.sum() if values.any() else values
