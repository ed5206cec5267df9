"""Tests that stay right where a few rows can sway a statistic: rare classes, rare levels and heavy tails.

Each kernel here is the careful counterpart of a score's usual test. It writes a statistic (a chi-square for
counts, an F for moments), and the `skew` of the usual statistic under the null, from which `run` decides
which p-value to report. Tail probabilities are saddlepoint approximations: from a cumulant generating
function K comes Barndorff-Nielsen's r*, a normal deviate with the same tail.
"""

from math import lgamma

import numpy as np

from fsql_udfs.common.arrays import Floats
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.contingency import Table, degrees_of_freedom
from fsql_udfs.scores import notes
from fsql_udfs.scores.chance import distinct_totals
from fsql_udfs.scores.effective_rows import rescale_by_class
from fsql_udfs.scores.moments import class_moments, corr, pool
from fsql_udfs.scores.ranks import cells_with_values, correlate_ranks, ks
from fsql_udfs.scores.summary import Summary, label_is_ordered, positive_class, score_kernel
from fsql_udfs.scores.tables import pool_thin, table_of

Reach = tuple[float, float]  # how far a column extends below and above its mean, in standard deviations

_STEPS = 50  # of Newton's method, at the most
_DENSE = 100.0  # a cell whose count has this variance is normal
_UNLIKELY = -40.0  # a log of a chance that does not matter
_FEW_ROWS = 30  # in a class, for its own variance to be trusted


@inlined
def _deviate(exponent: float, spread: float) -> float:
    """r*, from t s - K(t) and t sqrt(K''(t)) at the saddlepoint t. It never passes below Chernoff's."""
    root = np.sqrt(2 * max(exponent, 0.0))
    return float(max(root + np.log(max(spread, 0.4) / root) / root, 0.0) if root > 0.5 else 0.0)


@inlined
def _reach(below: float, above: float, n: float) -> Reach:
    """A reach within what n rows allow. An unknown range is taken as the shortest, that of a fair coin."""
    if not (below > 0 and above > 0 and below * above > 1 - 1e-3):
        return 1.0, 1.0
    return min(below, np.sqrt(n)), min(above, np.sqrt(n))


@inlined
def _normal_reach(n: float) -> float:
    return float(np.sqrt(2 * np.log(max(n, 1.0))))


@inlined
def _flag(share: float) -> Reach:
    """The reach of a flag that a share of the rows have."""
    return np.sqrt(share / (1 - share)), np.sqrt((1 - share) / share)


@inner
def _skew(x: Reach, y: Reach, n: float, harmless: float) -> float:
    """About the skewness of a correlation under the null, or the root of its excess kurtosis if greater.

    It is 0 if either column is normal. A range tells the shape of a column of two values; others are
    taken to be half as skewed, and to have a heavy tail only if they reach further than is `harmless`.
    """
    skew, kurtosis = 1 / np.sqrt(n), 1 / n
    for below, above in (x, y):
        skew *= abs(above - below) * (1.0 if below * above < 1.01 else 0.5)
        kurtosis *= max(below * below - below * above + above * above - 3 - harmless**2, 0.0)
    return float(max(skew, np.sqrt(kurtosis)))


@inner
def _calibrated(z: float, x: Reach, y: Reach, n: float, jump: float) -> float:
    """The normal deviate that is as rare as a correlation of z standard errors.

    The columns get the heaviest tails that their ranges allow, with all their variance at the ends. The
    sum of products is then compound Poisson, which is exact for two rare flags.
    """
    if not abs(z) > 1:
        return abs(z)
    scale, total = np.sign(z) * jump / np.sqrt(n), (x[0] + x[1]) * (y[0] + y[1])
    steps = (x[0] * y[0] * scale, x[1] * y[1] * scale, -x[0] * y[1] * scale, -x[1] * y[0] * scale)
    z, longest = abs(z), max(max(steps[0], steps[1]), max(steps[2], steps[3]))
    t = min(z, np.log1p(z * total / abs(scale) + z * longest) / longest + 1 / longest)
    k0 = k2 = k3 = 0.0
    for _ in range(_STEPS):
        k0 = k1 = k2 = k3 = 0.0
        for step in steps:
            share, grown = abs(step / scale) / total, np.expm1(t * step)
            k0, k1 = k0 + share * (grown - t * step) / step**2, k1 + share * grown / step
            k2, k3 = k2 + share * (grown + 1), k3 + share * (grown + 1) * step
        if abs(k1 - z) < 1e-12 * z:
            break
        t = max(t - np.log(k1 / z) * k1 / k2, t / 4)
    span = max(k3 / k2, 1e-9)  # the sum moves in steps of about this size, as on a lattice
    return min(z, _deviate(t * z - k0, -np.expm1(-t * span) / span * np.sqrt(k2)))


@inlined
def _set_f(result: Record, share: float, dof: float, within: float) -> None:
    """The F test of a share of the variance explained."""
    result.statistic, result.dof, result.within = share / max(1 - share, 0.0) * within / dof, dof, within


@inlined
def _reach_of(low: float, high: float, origin: float, mean: float, squares: float, n: float) -> Reach:
    """The reach from a column's range. It is shrunk if it looks normal, as few values lie near its ends."""
    deviation = np.sqrt(squares / n)
    below, above = ((origin - low) + mean) / deviation, ((high - origin) - mean) / deviation
    normal = min(below, above) > 2 and max(below, above) < _normal_reach(n) + 1
    scale = max(2 / min(below, above), 0.7) if normal else 1.0
    return _reach(below * scale, above * scale, n)


@score_kernel
def classes(summary: Summary, result: Record) -> int:
    """The analysis of variance, with each class's distance from the rest shrunk to what its tail allows."""
    rescale_by_class(summary)
    cells = class_moments(summary)
    n, origin, mean, within, between = pool(cells)
    total, explained = within + between, 0.0
    x = _reach_of(summary.header.x_low, summary.header.x_high, origin, mean, total, n)
    for cell in cells:
        share, gap = cell.weight / n, (cell.origin - origin) + cell.mean - mean
        own = cell.squares + cell.weight * gap**2
        z = cell.weight * gap / np.sqrt(total * share * (1 - share))
        # A sum over the root of its own squares has a normal tail too, however skewed its terms are.
        robust = cell.weight * abs(gap) / np.sqrt(own * (1 - 2 * share) + total * share**2)
        z = max(_calibrated(z, x, _flag(share), n, summary.design.jump), min(abs(z), robust) if gap else 0.0)
        explained += (1 - share) * z * z / n
        result.skew = max(result.skew, _skew(x, _flag(share), n, _normal_reach(n)))
    result.value = result.n = n
    _set_f(result, explained, len(cells) - 1.0, n - len(cells))
    return notes.NONE


@score_kernel
def two_classes(summary: Summary, result: Record) -> int:
    """`classes` for Welch's t, which skew sways more, and which needs each class's own variance."""
    note = classes(summary, result)
    fewer = min(summary.moments[0].weight, summary.moments[1].weight)
    result.skew = np.inf if fewer < min(_FEW_ROWS, result.n / 10) else 3 * result.skew
    return note


@score_kernel
def pairs(summary: Summary, result: Record) -> int:
    """The test of Pearson's correlation."""
    if not label_is_ordered(summary):
        return classes(summary, result)
    note, header, pair = corr(summary, result), summary.header, summary.moments[0]
    n = result.n
    x = _reach_of(header.x_low, header.x_high, pair.origin, pair.mean, pair.squares, n)
    y = _reach_of(header.y_low, header.y_high, pair.y_origin, pair.y_mean, pair.y_squares, n)
    result.skew = _skew(x, y, n, _normal_reach(n))
    _set_f(result, _calibrated(result.value * np.sqrt(n), x, y, n, summary.design.jump) ** 2 / n, 1.0, n - 2)
    return note


@inner
def _reach_of_ranks(ranks: Floats, n: float) -> Reach:
    low = high = 0.0
    for rank in ranks:
        low, high = min(low, rank), max(high, rank)
    return _reach(-low * np.sqrt(n), high * np.sqrt(n), n)


@score_kernel
def ranks(summary: Summary, result: Record) -> int:
    """The test of a trend in ranks: for two classes, that of Mann and Whitney, with ties."""
    rescale_by_class(summary)
    note, x_ranks, y_ranks = correlate_ranks(summary, result)
    n = result.n
    x, y = _reach_of_ranks(x_ranks, n), _reach_of_ranks(y_ranks, n)
    z = result.value * np.sqrt(max(n - 1, 0.0)) * (-1 if positive_class(summary) == 0 else 1)
    result.skew, result.dof = _skew(x, y, n, 0.0), 1.0
    result.statistic = _calibrated(z, x, y, n, summary.design.jump) ** 2
    return note


@inner
def _greatest_skew(totals: Floats, n: float) -> float:
    """The greatest skewness of a flag that marks one level; 0 if there is only one."""
    greatest = 0.0
    for total in totals:
        below, above = _flag(total / n)
        greatest = max(greatest, abs(above - below))
    return greatest if len(totals) > 1 else 0.0


@score_kernel
def independence(summary: Summary, result: Record) -> int:
    """The likelihood ratio test of a contingency table. It is left out unless the skew calls for it."""
    rescale_by_class(summary)
    table = pool_thin(summary, table_of(summary, result))
    result.value, result.statistic, result.dof = 0.0, 0.0, 1.0
    skew = 1 / np.sqrt(table.n) * _greatest_skew(table.row_totals, table.n)
    result.skew = skew * _greatest_skew(table.column_totals, table.n)
    if degrees_of_freedom(table) > 0 and (result.skew > summary.options.most_skew or summary.design.unit):
        result.statistic = _table_deviate(table, summary.design.jump) ** 2
    return notes.NONE


@inner
def _deviance(k: float, a: float, b: float, n: float, jump: float = 1.0) -> float:
    """G of the 2 x 2 table of a cell against the rest. Under sampling weights, rows come `jump` at a time."""
    total, excess = 0.0, k - a * b / n
    for rows, columns, gap in (
        (a, b, excess),
        (a, n - b, -excess),
        (n - a, b, -excess),
        (n - a, n - b, excess),
    ):
        expected = rows * columns / n
        ratio = gap * jump / expected
        if expected > 0:
            relative = (1 + ratio) * np.log1p(ratio) - ratio if ratio > -1 else (1 + ratio**2) / 2
            total += expected / jump**2 * relative
    return 2 * total


@inlined
def _log_ways(n: float, k: float) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@inner
def _doubled(matrix: Floats) -> Floats:
    """The same rows, and as many of zeros."""
    longer = np.zeros((2 * len(matrix), matrix.shape[1]))
    for row, column in np.ndindex(matrix.shape):
        longer[row, column] = matrix[row, column]
    return longer


@standalone(Table, float)
def _table_deviate(table: Table, jump: float) -> float:
    """r* of the sum of each cell's G, weighted so that a full table's has the chi-square distribution.

    Its K is the same sum of the cells' own, which come from their hypergeometric distributions.
    """
    n, observed = table.n, 0.0
    for cell in table.cells:
        k, a, b = cell.weight, table.row_totals[cell.x], table.column_totals[cell.y]
        observed += (1 - a / n) * (1 - b / n) * (_deviance(k, a, b, n, jump) - _deviance(0.0, a, b, n, jump))
    rows, row_repeats = distinct_totals(table.row_totals)
    columns, column_repeats = distinct_totals(table.column_totals)
    dense = 0.0  # the weight of the cells whose count is as good as normal
    # For each count of each other cell: its log chance, its G, and with the last count the cell's weight.
    terms, count = np.zeros((64, 3)), 1
    for row in range(len(rows)):
        for column in range(len(columns)):
            a, b = rows[row], columns[column]
            share = (1 - a / n) * (1 - b / n)
            weight = share * row_repeats[row] * column_repeats[column]
            observed += weight * _deviance(0.0, a, b, n, jump)
            if share * a * b / n >= _DENSE:
                dense += weight
                continue
            a, b, whole = np.ceil(a), np.ceil(b), np.ceil(n)
            k = max(0.0, a + b - whole, np.floor(a * b / whole - 9 * np.sqrt(_DENSE)))
            chance = _log_ways(a, k) + _log_ways(whole - a, b - k) - _log_ways(whole, b)
            while k <= min(a, b) and (chance > _UNLIKELY or k < a * b / whole):
                terms = terms if count < len(terms) else _doubled(terms)
                terms[count, 0], terms[count, 1] = chance, _deviance(k, a, b, whole)
                chance += np.log((a - k) * (b - k) / ((k + 1) * (whole - a - b + k + 1)))
                k, count = k + 1, count + 1
            terms[count - 1, 2] = weight
    low, high, t = 0.0, 0.5, 0.0  # no G has a tail that falls faster than exp(-G / 2) for long
    k0 = k2 = 0.0
    for _ in range(_STEPS):
        k0, k1, k2 = -dense * np.log1p(-2 * t) / 2, dense / (1 - 2 * t), 2 * dense / (1 - 2 * t) ** 2
        mass = first = second = 0.0
        for place in range(1, count):
            chance, value, weight = terms[place, 0], terms[place, 1], terms[place, 2]
            tilted = np.exp(chance + t * value)
            mass, first, second = mass + tilted, first + tilted * value, second + tilted * value**2
            if weight:
                k0, k1 = k0 + weight * np.log(mass), k1 + weight * first / mass
                k2 += weight * max(second / mass - (first / mass) ** 2, 0.0)
                mass = first = second = 0.0
        low, high = (t, high) if k1 < observed else (low, t)
        if abs(k1 - observed) < 1e-11 * observed or high - low < 1e-12:
            break
        step = t + (observed - k1) / k2
        t = step if low < step < high else (low + high) / 2
    return _deviate(t * observed - k0, t * np.sqrt(k2))


@score_kernel
def smirnov(summary: Summary, result: Record) -> int:
    """The Kolmogorov-Smirnov statistic, scaled so that under the null P(statistic > x) <= 2 exp(-x)."""
    rescale_by_class(summary)
    note, ones = ks(summary, result), 0.0
    for cell in cells_with_values(summary, result):
        ones += cell.y * cell.weight
    result.statistic = 2 * result.value**2 * ones * (1 - ones / result.n)
    return note
