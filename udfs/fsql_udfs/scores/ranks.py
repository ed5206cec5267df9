"""Scores that use only the order of a feature's values. Rows without a value are left out."""

from functools import partial
from typing import Literal

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.jit import jit
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.kernels.memory import float_of
from fsql_udfs.scores.scored import NOT_TWO_CLASSES, ONE_CLASS, Scored, needs_numbers
from fsql_udfs.summaries import Summaries, sums
from fsql_udfs.threads import parallel_map

_WORTH_A_THREAD = 500  # cells in each summary
UNORDERED_LABEL = "needs a numeric label, or one with two classes"


def _present_values(summaries: Summaries) -> Ints:
    """How many distinct values each feature has."""
    counts = np.diff(summaries.x_starts)
    counts[counts > 0] -= summaries.x_keys[summaries.x_starts[1:][counts > 0] - 1] == MISSING
    return counts


@jit()
def _two_classes(cells: Ints, starts: Ints, x_keys: Ints, positive: Ints) -> Floats:
    """For each summary: the weight, the AUC and the KS distance."""
    found = np.empty((3, len(positive)))
    for summary in range(len(positive)):
        first, stop = starts[summary], starts[summary + 1]
        while stop > first and x_keys[cells[stop - 1, lay.X]] == MISSING:
            stop -= 1
        good = bad = 0.0
        for i in range(first, stop):
            weight, is_good = float_of(cells[i, lay.WEIGHT]), cells[i, lay.Y] == positive[summary]
            good, bad = good + weight * is_good, bad + weight * (not is_good)
        good_below = bad_below = good_here = bad_here = area = distance = 0.0
        for i in range(first, stop):
            weight, is_good = float_of(cells[i, lay.WEIGHT]), cells[i, lay.Y] == positive[summary]
            good_here, bad_here = good_here + weight * is_good, bad_here + weight * (not is_good)
            if i + 1 == stop or cells[i + 1, lay.X] != cells[i, lay.X]:
                area += good_here * (bad_below + bad_here / 2)
                good_below, bad_below, good_here, bad_here = (
                    good_below + good_here,
                    bad_below + bad_here,
                    0.0,
                    0.0,
                )
                distance = max(distance, abs(good_below * bad - bad_below * good))
        found[0, summary], found[1, summary], found[2, summary] = (
            good + bad,
            area / (good * bad),
            distance / (good * bad),
        )
    return found


def _separation(which: int, summaries: Summaries) -> Scored:
    found = _two_classes(summaries.cells, summaries.cell_starts, summaries.x_keys, summaries.positive)
    undefined = [(summaries.positive < 0, NOT_TWO_CLASSES), *needs_numbers(summaries, found[0])]
    one_sided = (np.isnan(found[1]), "only one class has values")
    return Scored(
        np.minimum(found[which], 1), found[0], _present_values(summaries) == 1, undefined, remarks=[one_sided]
    )


auc = partial(_separation, 1)
ks = partial(_separation, 2)


@jit()
def _rank_correlation(cells: Ints, starts: Ints, x_keys: Ints, x_starts: Ints, y_starts: Ints) -> Floats:
    """For each summary: the weight, and the correlation of mid-ranks."""
    found = np.empty((2, len(starts) - 1))
    x_ranks, y_ranks = np.zeros(x_starts[-1]), np.zeros(y_starts[-1])
    for summary in range(len(starts) - 1):
        first, stop = starts[summary], starts[summary + 1]
        while stop > first and x_keys[cells[stop - 1, lay.X]] == MISSING:
            stop -= 1
        n, spread, products = 0.0, 1.0, 0.0
        for i in range(first, stop):
            weight = float_of(cells[i, lay.WEIGHT])
            x_ranks[cells[i, lay.X]] += weight
            y_ranks[cells[i, lay.Y]] += weight
            n += weight
        for ranks, own in ((x_ranks, x_starts), (y_ranks, y_starts)):
            below, squares, values = -n / 2, 0.0, 0
            for i in range(own[summary], own[summary + 1]):
                weight = ranks[i]
                ranks[i], below, values = below + weight / 2, below + weight, values + (weight > 0)
                squares += weight * ranks[i] ** 2
            spread *= np.sqrt(squares) if values > 1 else np.nan
        for i in range(first, stop):
            products += float_of(cells[i, lay.WEIGHT]) * x_ranks[cells[i, lay.X]] * y_ranks[cells[i, lay.Y]]
        found[0, summary], found[1, summary] = n, products / spread
    return found


def spearman(summaries: Summaries) -> Scored:
    """Pearson's correlation of mid-ranks."""
    from fsql_udfs.scores.tails import correlation_test

    n, r = _rank_correlation(
        summaries.cells, summaries.cell_starts, summaries.x_keys, summaries.x_starts, summaries.y_starts
    )
    r = np.clip(np.where(summaries.positive == summaries.y_starts[:-1], -r, r), -1, 1)
    undefined = [
        (~summaries.y_ordered & (summaries.positive < 0), UNORDERED_LABEL),
        *needs_numbers(summaries, n),
    ]
    constant = _present_values(summaries) == 1
    return Scored(r, n, constant, undefined, lambda: correlation_test(r, n), [(np.isnan(r), ONE_CLASS)])


def _maximal_information(estimator: Literal["mic", "mice"], summaries: Summaries) -> Scored:
    from fsql_udfs.mic import mic as of_cells

    present = summaries.x_keys[summaries.x] != MISSING
    x = (summaries.x - summaries.x_starts[summaries.owner])[present]
    weights, starts = (
        summaries.weights[present],
        np.searchsorted(summaries.owner[present], np.arange(len(summaries) + 1)),
    )
    used = np.cumsum(np.bincount(summaries.y[present], minlength=len(summaries.y_keys)) > 0)
    y = used[summaries.y[present]] - 1 - np.append(0, used)[summaries.y_starts[summaries.owner[present]]]
    x_ordered, y_ordered = summaries.x_ordered.tolist(), summaries.y_ordered.tolist()

    def score(i: int) -> float:
        own = slice(starts[i], starts[i + 1])
        return of_cells(x[own], y[own], weights[own], x_ordered[i], y_ordered[i], estimator=estimator)

    each = range(len(summaries))
    values = np.array(
        parallel_map(score, each) if len(x) > _WORTH_A_THREAD * len(each) else list(map(score, each))
    )
    n = sums(summaries.owner[present], weights, len(each))
    return Scored(values, n, _present_values(summaries) == 1)


mic = partial(_maximal_information, "mic")
mice = partial(_maximal_information, "mice")
