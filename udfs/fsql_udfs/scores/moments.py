"""Scores built on means and spreads. Rows without a value are left out."""

from dataclasses import dataclass

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.levels import label_levels
from fsql_udfs.scores import tails
from fsql_udfs.scores.ranks import UNORDERED_LABEL
from fsql_udfs.scores.scored import NOT_TWO_CLASSES, ONE_CLASS, Reason, Scored, needs_numbers
from fsql_udfs.summaries import Summaries, owners, sums


@dataclass(frozen=True)
class _Spread:
    """Groups of values. A mean is `origin + mean`."""

    n: Floats
    origin: Floats
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, summaries: Summaries) -> "_Spread":
        return cls(*(summaries.word(word) for word in (lay.WEIGHT, lay.ORIGIN, lay.MEAN, lay.SQUARES)))

    def pooled(self, groups: Ints, size: int) -> tuple["_Spread", Floats]:
        """Larger groups, and their squares between the smaller ones; `squares` holds only those within."""
        origin = np.zeros(size)
        origin[groups] = self.origin
        means = (self.origin - origin[groups]) + self.mean
        n = sums(groups, self.n, size)
        mean = sums(groups, self.n * means, size) / n
        between = np.where(
            np.bincount(groups, minlength=size) > 1,
            sums(groups, self.n * (means - mean[groups]) ** 2, size),
            0,
        )
        return _Spread(n, origin, mean, sums(groups, self.squares, size)), between


def _reasons(summaries: Summaries, n: Floats, squares: Floats) -> list[Reason]:
    return [*needs_numbers(summaries, n), (~np.isfinite(squares), "holds infinite or overflowing values")]


def _by_class(summaries: Summaries) -> tuple[Floats, Floats, Scored]:
    """The degrees of freedom between classes and within them, and the ratio of their squares."""
    levels, starts = label_levels(summaries)
    classes, inside = _Spread.of(summaries).pooled(levels, starts[-1])
    classes = _Spread(classes.n, classes.origin, classes.mean, classes.squares + inside)
    whole, between = classes.pooled(owners(starts), len(summaries))
    counts, total = np.diff(starts), whole.squares + between
    ratio = np.where(total == 0, 0.0, between / whole.squares)
    undefined = [*_reasons(summaries, whole.n, total), (counts == 1, ONE_CLASS)]
    return counts - 1.0, whole.n - counts, Scored(ratio, whole.n, (total == 0) & (whole.n > 0), undefined)


def fisher(summaries: Summaries) -> Scored:
    """Squares between classes over squares within them; infinite for a perfect separator."""
    between, within, scored = _by_class(summaries)
    ratio = scored.values
    scored.test = lambda: tails.f_test(ratio * within / between, between, within)
    return scored


def anova(summaries: Summaries) -> Scored:
    """The one-way F statistic."""
    between, within, scored = _by_class(summaries)
    f = scored.values = np.where(within > 0, scored.values * within / between, np.nan)
    scored.test = lambda: tails.f_test(f, between, within)
    return scored


def _two_classes(summaries: Summaries) -> tuple[Floats, Floats, Floats]:
    """The greater class's mean less the other's, and both weights and squares; NaN for other labels."""
    cells, positive = _Spread.of(summaries), summaries.positive
    places = np.where(positive < 0, -1, [positive, 2 * summaries.y_starts[:-1] + 1 - positive])
    n, origin, mean, squares = (np.append(words, np.nan)[places] for words in vars(cells).values())
    return (origin[0] - origin[1]) + (mean[0] - mean[1]), n, squares


def t_test(summaries: Summaries) -> Scored:
    """Welch's t, which does not take the classes' variances to be equal."""
    whole, between = _Spread.of(summaries).pooled(summaries.owner, len(summaries))
    gap, n, squares = _two_classes(summaries)
    errors = np.where(n > 1, squares / (n * (n - 1)), np.nan)
    error = errors.sum(axis=0)
    t = np.where((gap == 0) & (error == 0), 0.0, gap / np.sqrt(error))
    dof = np.where(error == 0, whole.n - 2, 1 / ((errors / error) ** 2 / (n - 1)).sum(axis=0))
    total = whole.squares + between
    undefined = [*_reasons(summaries, whole.n, total), (summaries.positive < 0, NOT_TWO_CLASSES)]
    return Scored(t, whole.n, (total == 0) & (whole.n > 0), undefined, lambda: tails.t_test(t, dof))


def corr(summaries: Summaries) -> Scored:
    """Pearson's r. A text label of two classes counts as 0 and 1."""
    whole, between = _Spread.of(summaries).pooled(summaries.owner, len(summaries))
    total = whole.squares + between
    y_squares, products = (
        sums(summaries.owner, summaries.word(w), len(total)) for w in (lay.Y_SQUARES, lay.PRODUCTS)
    )
    gap, _, _ = _two_classes(summaries)
    r = np.where(
        summaries.y_ordered,
        products / np.sqrt(total) / np.sqrt(y_squares),
        np.sign(gap) * np.sqrt(between / total),
    )
    r = np.clip(r, -1, 1)
    undefined = [
        *_reasons(summaries, whole.n, total + y_squares),
        (~summaries.y_ordered & (summaries.positive < 0), UNORDERED_LABEL),
    ]
    constant, flat = (total == 0) & (whole.n > 0), (summaries.y_ordered & (y_squares == 0), ONE_CLASS)
    return Scored(
        np.where(constant | flat[0], np.nan, r),
        whole.n,
        constant,
        undefined,
        lambda: tails.correlation_test(r, whole.n),
        [flat],
    )


def variance(summaries: Summaries) -> Scored:
    """The population variance: of dates in days, and of times in seconds."""
    whole, _ = _Spread.of(summaries).pooled(summaries.owner, len(summaries))
    values = whole.squares / whole.n / summaries.headers["ticks"] ** 2
    return Scored(
        values, whole.n, (whole.squares == 0) & (whole.n > 0), _reasons(summaries, whole.n, whole.squares)
    )
