"""Monotone binning: the bins of greatest information value whose event rate only rises, or only falls.

If bins could be of any size, they would be the blocks of an isotonic regression. So the candidate cuts are
the ends of its blocks and the percentiles, and dynamic programming finds the best choice among them. Further
rounds try the places near those cuts. Place i lies just before the i-th distinct value, counting from 0.
"""

from operator import itemgetter

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.compiler.jit import jit

MIN_SHARE = 0.05
_PERCENTILES = 100
_REACHES = (0.01, 0.002)  # as shares of the rows: how far each further round may move a cut
_TRACE = 1e-9  # the weight of the other class that a row gets, so that no bin has only one class
_SLACK = 1 - 1e-12  # rounding error must not decide between equal sizes or rates


def monotone(
    counts: Floats, bins: int | None, min_share: float = MIN_SHARE, missing: Floats | float = 0.0
) -> Ints:
    """Each value's bin. `counts` has a row for each value, ascending, and a column for each class.

    A bin holds at least `min_share` of the rows, and both classes unless no such bins exist. A column of two
    values keeps both, however rare one is.
    `missing` holds each class's rows that are outside these bins. They count towards the shares.
    """
    if counts.shape[1] > 2:
        raise FsqlError("binning='monotone' needs a label of two classes. Name one of them with positive=.")
    starts = np.ones(int(len(counts) == 2), np.int64)  # the cuts: [1] for two values, otherwise none yet
    if len(counts) > 2 and counts.shape[1] == 2:
        below = np.zeros((2, len(counts) + 1))  # each class's rows before each place
        for label in (0, 1):
            np.cumsum(counts[:, label], out=below[label, 1:])
        totals = below[:, -1] + missing
        least = min_share * totals.sum() * _SLACK
        if below[:, -1].all():
            starts = _cuts(below, totals, least, bins)
            if not len(starts):  # the column may separate the classes, so give each row a trace of the other
                starts = _cuts(below + _TRACE * below[::-1], totals, least, bins)
    return np.repeat(np.arange(len(starts) + 1), np.diff(starts, prepend=0, append=len(counts)))


def _cuts(below: Floats, totals: Floats, least: float, bins: int | None) -> Ints:
    """The places of the best cuts. A falling rate is a rising rate of the other class.

    `below` holds each class's rows before each place, and `least` is the fewest rows that a bin may have.
    """
    rows = below[0] + below[1]

    def solve(event: int, places: Ints) -> tuple[float, int, Ints]:
        places = np.unique(places.clip(0, len(rows) - 1))
        others, events = (below[label, places] / totals[label] for label in (1 - event, event))
        chosen = np.zeros(len(places), np.int64)
        value = _best_cuts(rows[places], others, events, least, 0, chosen)
        if bins and chosen.sum() >= bins:
            value = _best_cuts(rows[places], others, events, least, int(bins), chosen)
        return round(value, 14), event, places[chosen > 0]

    def blocks(event: int, first: int, last: int) -> Ints:
        ends = np.empty(last + 1 - first, np.int64)
        count = _isotonic_ends(below[1 - event, first : last + 1], below[event, first : last + 1], ends)
        return first + ends[: count : 1 + count // _PERCENTILES]

    if len(rows) <= _PERCENTILES:
        return max((solve(event, np.arange(len(rows))) for event in (0, 1)), key=itemgetter(0))[2]
    first = min(int(rows.searchsorted(least)), len(rows) - 1)
    last = max(int(rows.searchsorted(rows[-1] - least, "right")) - 1, first)
    ends = np.array([0, first, last, len(rows) - 1])
    grid = np.append(ends, rows.searchsorted(np.linspace(0, rows[-1], _PERCENTILES + 1)))
    found = (solve(event, np.append(grid, blocks(event, first, last))) for event in (0, 1))
    _, event, cuts = max(found, key=itemgetter(0))
    for reach in _REACHES:
        # An odd number of steps, so that the middle one leaves the cut where it is.
        steps = np.linspace(-reach, reach, _PERCENTILES // (len(cuts) + 1) | 1) * rows[-1]
        nearby = rows.searchsorted(np.add.outer(rows[cuts], steps).ravel())
        cuts = solve(event, np.concatenate([ends, cuts, nearby]))[2]
    return cuts


@jit()
def _isotonic_ends(others: Floats, events: Floats, ends: Ints) -> int:
    """Put in `ends` the corners of the lower convex hull of two cumulative counts, and return how many."""
    count = 0
    for place in range(len(others)):
        while count > 1:
            a, b = ends[count - 2], ends[count - 1]
            before = (events[b] - events[a]) * (others[place] - others[b])
            after = (events[place] - events[b]) * (others[b] - others[a])
            if before < after:  # the slope rises at b, so it is a corner
                break
            count -= 1
        ends[count] = place
        count += 1
    return count


@jit()
def _best_cuts(rows: Floats, others: Floats, events: Floats, least: float, most: int, chosen: Ints) -> float:
    """The greatest information value with a rising event rate. `chosen` gets 1 at its inner cuts.

    The first three arrays are cumulative: rows, and shares of the two classes. `most` limits the number of
    bins, unless it is 0. `best[k, j, i]` is the best value up to place j with a last bin from place i, and k
    bins before that one; without a limit k is always 0.
    """
    size, step = len(rows), min(most, 1)
    odds = np.full((size, size), np.inf)
    best = np.full((max(most, 1), size, size), -np.inf)
    before = np.zeros(best.shape, np.int64)
    value, layer, start = 0.0, 0, 0
    for j in range(1, size):
        for i in range(j):
            p, q = events[j] - events[i], others[j] - others[i]
            if rows[j] - rows[i] < least or p <= 0 or q <= 0:
                break
            odds[j, i] = p / q
            own, limit = (p - q) * np.log(p / q), p / q * _SLACK
            if i == 0:
                best[0, j, 0] = own
            for k in range(step, len(best)):
                top, top_at = -np.inf, 0
                for h in range(i):
                    if best[k - step, i, h] > top and odds[i, h] < limit:
                        top, top_at = best[k - step, i, h], h
                if i:
                    best[k, j, i], before[k, j, i] = top + own, top_at
    for k in range(len(best)):
        for i in range(size - 1):
            if best[k, size - 1, i] > value:
                value, layer, start = best[k, size - 1, i], k, i
    for i in range(size):
        chosen[i] = 0
    stop = size - 1
    while start:
        chosen[start] = 1
        layer, stop, start = layer - step, start, before[layer, stop, start]
    return value
