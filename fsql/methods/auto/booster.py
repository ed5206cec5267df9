"""Cross-validated gradient boosting on any subset of the columns, over rows that are binned once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from fsql.learn.folds import Fold, periods, shuffled_places
from fsql.learn.metrics import Metric
from fsql.learn.training import TrainingRows
from fsql.learn.trees import boosting
from fsql.learn.trees.bins import bin_columns
from fsql.learn.trees.boosting import BINS, Settings
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.errors import TooFewRowsError
from fsql_udfs.common.threads import parallel_map

Pair = tuple[int, int]

_FOLDS, _MOST_REPEATS, _ENOUGH_ROWS = 3, 3, 3_000  # smaller tables repeat the cross-validation
_LEAF_ROWS, _L2_ROWS = 15, 20  # the least rows in a leaf, and its L2 penalty as a number of rows
_COMMON_LEVEL, _LEVEL_PRIOR, _BLOCKS = 50, 10, 4  # see `_level_means`
_CLIPPED_SHARE = 0.002  # of a numeric label at each end, so that a few outliers choose no column
_PERIODS, _PERIOD_PRIOR = 12, 10  # see `_row_weights`; the prior is in rows
MANY_ROWS = 20_000  # from here on, proposals are precise enough for long steps with few refits
_WORTH_THREADS = 2_000  # rows, from which folds are fitted in parallel


@dataclass(frozen=True)
class Fit:
    """What cross-validation found for some columns. Each row was predicted by models that had not seen it."""

    columns: tuple[int, ...]
    loss: float  # the mean squared error or log loss
    losses: Array  # of each row
    margins: Array  # outputs by rows
    gains: dict[int, float]  # of each column's splits
    leaves: Array  # each row's leaf in some of the first trees, as trees by rows

    def best_first(self) -> list[int]:
        """The columns by falling gain."""
        return sorted(self.columns, key=lambda column: -self.gains[column])


class Booster:
    """Fits subsets of the columns of `rows`, and remembers the fits. `bins` is features by rows.

    Rare classes are as common as they were drawn, and scores are weighted back to the whole table.
    """

    def __init__(self, rows: TrainingRows, bins: Array, folds: Sequence[Fold] | None = None) -> None:
        self.rows, self.folds, count = rows, folds or _repeated_folds(rows), len(rows.y)
        self._weights = _row_weights(rows)
        self._times_tested = np.bincount(np.concatenate([test for _, test in self.folds]), minlength=count)
        self.weights = (self._weights * (self._times_tested > 0)).astype(np.float32)  # of the tested rows
        self.targets = _targets(rows)
        self.lanes = boosting.lanes_for(len(self.targets))
        self.settings = self._settings()
        self.by_chance = 2 * np.log(len(bins)) + 5  # a chi-square that the best noise column seldom reaches
        self.pairs: list[Pair] = []  # a fit that has both columns of a pair also gets their product
        self._groups, self._fits = rows.groups(), dict[tuple[int, ...], Fit]()
        self._unordered = bins
        self.bins = self._with_ordered_levels(np.arange(count))

    def fit(self, columns: Iterable[int]) -> Fit:
        """The cross-validated fit of some columns."""
        return self.fit_each([columns])[0]

    def fit_each(self, subsets: Iterable[Iterable[int]]) -> list[Fit]:
        """The fits of several subsets, made on all cores."""
        keys = [tuple(sorted(columns)) for columns in subsets]
        new = [key for key in dict.fromkeys(keys) if key not in self._fits]
        jobs = product(new, range(len(self.folds)))
        found = iter(parallel_map(lambda job: self.boost(*job), jobs, len(self.weights) > _WORTH_THREADS))
        for key in new:
            self._fits[key] = self._combined(key, [next(found) for _ in self.folds])
        return [self._fits[key] for key in keys]

    def boost(self, columns: Sequence[int], fold: int, unseen: int = 0) -> tuple[Array, Floats, Array]:
        """`boosting.boost` on one fold. Its last `unseen` test rows have no say in when to stop."""
        train, bins = self.folds[fold][0], self._fold_bins[fold]
        order = np.concatenate(self.folds[fold])
        pairs = [pair for pair in self.pairs if set(pair) <= set(columns)]
        products = [_product(bins[first], bins[second]) for first, second in pairs]
        matrix = np.vstack([bins[list(columns) or [0]], *products]).T.take(order, axis=0)
        targets, weights = self.targets.take(order, axis=1), self._weights[order].astype(np.float32)
        weights[len(order) - unseen :] = 0
        settings = self.settings if columns else self.settings._replace(trees=0)
        start = self._constant_margins(self._weights[train], self.targets[:, train])
        margins, gains, leaves = boosting.boost(
            matrix, targets, weights, len(train), start, settings, self.lanes
        )
        for pair, gain in zip(pairs, gains[len(columns) :], strict=False):
            gains[[columns.index(column) for column in pair]] += gain / 2
        in_row_order = np.zeros((len(leaves), len(self.weights)), np.uint8)
        in_row_order[:, order] = leaves
        return margins, gains[: len(columns)], in_row_order

    def predictions(self, margins: Array) -> Array:
        """Numbers or probabilities, as outputs by rows."""
        out = np.empty_like(margins)
        boosting.predict(margins, self.settings.classification, out)
        return out

    def score(self, metric: Metric, margins: Array, at: Ints) -> float:
        """A score of the margins of the rows at `at`, on the label's own scale; NaN if it is undefined."""
        rows, found = self.rows, margins.astype(np.float64)
        if not rows.classes:
            found = rows.y.mean() + found * _clipped(rows.y).std()
        elif rows.weights is not None:  # a class that was drawn more often is less likely than it seemed
            whole, drawn = (self._constant_margins(w, self.targets) for w in (rows.weights, self._weights))
            found += (whole - drawn)[:, None]
        with np.errstate(all="ignore"):
            return float(metric(found[None], rows.y[at], rows.weights_at(at))[0])

    def fold_scores(self, metric: Metric, columns: Iterable[int]) -> list[float]:
        """The score of some columns on the test rows of each fold."""
        margins = self.fit(columns).margins
        return [self.score(metric, margins[:, test], test) for _, test in self.folds[:_FOLDS]]

    def negative_loss(self, columns: Iterable[int]) -> float:
        """The loss of some columns, as a score."""
        return -self.fit(columns).loss

    def chi_square(self, fit: Fit) -> float:
        """The likelihood ratio statistic of a fit against the model without columns."""
        gain = float(self.weights.sum()) * (self.fit(()).loss - fit.loss)
        return 2 * gain if self.rows.classes else gain / max(fit.loss, 1e-9)

    def z(self, new: Fit, old: Fit) -> float:
        """By how many standard errors `new` has the lower loss. A group's rows count as one observation."""
        gains: Array = self.weights * (old.losses - new.losses).astype(np.float64)
        errors = gains - self.weights * (gains.sum() / self.weights.sum())
        errors = errors if self._groups is None else np.bincount(self._groups, errors)
        return float(gains.sum() / (np.linalg.norm(errors) + 1e-300))

    def _combined(self, columns: tuple[int, ...], folds: list[tuple[Array, Floats, Array]]) -> Fit:
        margins, losses = np.zeros_like(self.targets), np.zeros_like(self.weights)
        for (_, test), (own, _, _) in zip(self.folds, folds, strict=True):
            margins[:, test] += own
            targets = self.targets.take(test, axis=1)
            losses[test] += boosting.row_losses(
                self.predictions(own), targets, 0, self.settings.classification
            )
        times = np.maximum(self._times_tested, 1).astype(np.float32)
        margins /= times
        losses /= times
        gains = dict(zip(columns, np.sum([gains for _, gains, _ in folds], axis=0).tolist(), strict=True))
        leaves = np.concatenate(
            [leaves for _, _, leaves in folds[: 1 if len(losses) > MANY_ROWS else _FOLDS]]
        )
        return Fit(columns, float(np.average(losses, weights=self.weights)), losses, margins, gains, leaves)

    def _settings(self) -> Settings:
        """Trees grow with the rows. Limits that are set in rows become sums of hessians."""
        shares = np.average(self.targets, axis=1, weights=self._weights)
        hessian = float(shares @ (1 - shares)) if self.rows.classes else 1.0
        rows, several = self._weights.sum(), len(shares) > 1
        leaves = np.clip((0.3 if several else 0.2) * np.sqrt(min(rows, 16 * hessian * rows)), 4, 32)
        l2, least = (float(min(limit, rows / 10) * hessian) for limit in (_L2_ROWS, _LEAF_ROWS))
        return Settings(self.rows.classes > 0, int(leaves), 0.3, 60, 3, l2 / len(shares) ** 0.5, least)

    def _constant_margins(self, weights: Floats, targets: Array) -> Array:
        """The margins of the best model without columns."""
        means = np.average(targets, axis=1, weights=weights)
        if self.rows.classes:
            means = np.clip(means, 1e-6, 1 - 1e-6)
            means = np.log(means / (1 - means) if len(means) == 1 else means)
        return np.asarray(means, np.float32)

    @cached_property
    def _fold_bins(self) -> list[Array]:
        return [self._with_ordered_levels(train) for train, _ in self.folds]

    @cached_property
    def _blocks(self) -> Ints:
        """Each row's block, for target encoding. A group's rows share one."""
        rng = np.random.default_rng(self.rows.seed)
        return shuffled_places(self.rows.y, self._groups, False, rng) % _BLOCKS

    def _with_ordered_levels(self, train: Ints) -> Array:
        """The bins, with each category binned by the mean label of its levels in the rows at `train`."""
        categories = np.flatnonzero(self.rows.categorical)
        if not len(categories):
            return self._unordered
        means = np.array([self._level_means(self.rows.x[:, column], train) for column in categories])
        bins = self._unordered.copy()
        bins[categories] = bin_columns(means.T, np.zeros(len(categories), bool), None, BINS)
        return bins

    def _level_means(self, column: Floats, train: Ints) -> Floats:
        """Target encoding, shrunk towards the mean. Several outputs give their first principal component.

        Where a level is rare or one of many, a training row is encoded without its own block of rows.
        Otherwise its label would show through.
        """
        levels = np.nan_to_num(column + 1).astype(np.int64)
        count, seen, weights = levels.max() + 1, levels[train], self._weights[train]
        residuals = self.targets[:, train] - np.average(self.targets[:, train], 1, weights)[:, None]
        sizes = np.bincount(seen, weights, count)
        sums = np.array([np.bincount(seen, weights * output, count) for output in residuals])
        direction = np.linalg.eigh(sums / (sizes + _LEVEL_PRIOR) @ sums.T)[1][:, -1]
        totals, cells = direction @ sums, seen * _BLOCKS + self._blocks[train]
        rare = (np.bincount(seen)[seen] < _COMMON_LEVEL) | (count > BINS)
        own_total, own_size = (
            rare * np.bincount(cells, w)[cells] for w in (direction @ residuals * weights, weights)
        )
        means = (totals / (sizes + _LEVEL_PRIOR))[levels]
        means[train] = (totals[seen] - own_total) / (sizes[seen] - own_size + _LEVEL_PRIOR)
        return np.asarray(means)


def test_scores(
    rows: TrainingRows,
    bins: Array,
    fold: Fold,
    subsets: Sequence[Sequence[int]],
    pairs: list[Pair],
    metric: Metric,
) -> list[float]:
    """The score of each subset on a fold's test rows, with slower and more careful boosting.

    Some of the training rows decide when to stop, so the test rows have no part in the models.
    """
    train, test = fold
    fitted, stopping = (train[side] for side in rows.take(train).folds()[-1])
    booster = Booster(rows, bins, [(fitted, np.concatenate([stopping, test]))])
    booster.settings = booster.settings._replace(learning_rate=0.15, trees=200, patience=8)
    booster.pairs = pairs
    found = parallel_map(lambda columns: booster.boost(sorted(columns), 0, len(test))[0], subsets)
    return [booster.score(metric, margins[:, len(stopping) :], test) for margins in found]


def _repeated_folds(rows: TrainingRows) -> list[Fold]:
    repeats = 1 if rows.holdout.time else min(max(_ENOUGH_ROWS // len(rows.y), 1), _MOST_REPEATS)
    rows = replace(rows, holdout=rows.holdout._replace(cv=_FOLDS))
    folds = [fold for repeat in range(repeats) for fold in replace(rows, seed=rows.seed + repeat).folds()]
    if rows.holdout.time and not np.ptp(rows.y[folds[-1][0]]):
        raise TooFewRowsError(
            f"The label {rows.target!r} varies only in the latest rows, so no model can be tested. "
            "Filter the earlier rows out, or leave out time=."
        )
    return folds


def _row_weights(rows: TrainingRows) -> Floats:
    """The weights as drawn. With `time`, a class counts for less in the periods in which it is too common.

    Otherwise a change in the classes' shares, as where recent loans have had no time to default, would make
    every model seem to fail on later rows.
    """
    weights = np.ones(len(rows.y)) if rows.within_strata is None else rows.within_strata
    if not (rows.holdout.time and rows.classes):
        return weights
    period = periods(rows, rows.holdout.time, _PERIODS) + 1
    found = np.zeros((period.max() + 1, rows.classes))
    np.add.at(found, (period, rows.y), weights)
    expected, prior = (
        np.outer(found.sum(axis=1), found.sum(axis=0)) / found.sum(),
        _PERIOD_PRIOR * weights.mean(),
    )
    ratios = (expected + prior) / (found + prior)
    return np.asarray(weights * (ratios / ratios.max(axis=1, keepdims=True))[period, rows.y])


def _targets(rows: TrainingRows) -> Array:
    """Outputs by rows. A number is clipped and standardised."""
    if rows.classes:
        return rows.targets().astype(np.float32)
    clipped = _clipped(rows.y)
    return np.asarray((clipped - rows.y.mean()) / (clipped.std() or 1), np.float32)[None]


def _clipped(y: Floats) -> Floats:
    low, high = np.quantile(y, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], method="nearest")
    return np.clip(y, low, high) if low < high else y


def _product(first: Array, second: Array) -> Array:
    """The product of two centred columns of bins, as bins. Trees would find such an effect only by luck."""
    values = (first - first.mean()) * (second - second.mean())
    return np.asarray((values / (np.abs(values).max() or 1) + 1) * (BINS / 2 - 1e-6), np.uint8)
