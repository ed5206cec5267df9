"""Find leaks: columns that give the label away.

A column leaks as a whole if it explains nearly all of the label's variation. It leaks through a *marker* if
it picks out a set of rows that nearly all have one class, as `recovery_amount IS NOT NULL` picks out
defaults. `of_classes` and `of_quantity` gather this evidence for one column, and `judge` weighs it against
that of the others.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
lazy from scipy.special import rel_entr

from fsql.audit.counts import Counts, equal_weight_bins, unbiased
from fsql.audit.sample import SampledColumn
from fsql_udfs.accumulators.summaries import sums
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.layouts import MOST_WHOLE_NUMBERS

_ADVICE = "check that it is known before the label is"

# The share of the label that a column explains
_FEWEST_ROWS, _FEWEST_EVENTS = 20, 5  # for any evidence: in all, and outside the largest class
_FEW_VALUES, _MOST_BINS = 10, 100  # the fewest and most bins of a number
_VALUES_A_BIN = 4  # fewer would let a column that merely tells customers apart look like a leak
_NUMBER_STRICTNESS = 12  # a numeric label must be this many times closer to fully explained than a class

# Markers
_FEWEST_HITS = 10  # rows of the class
_BY_CHANCE = 1e-9  # the greatest p-value
_COVER = 0.1  # the least share of its class that a marker holds
_WIDE_COVER = 1 / 3  # the share from which a nearly pure marker is conclusive
_SIZEABLE = 0.01  # the least share of a class in a level that can help to define a marker
_MAJORITY = 0.75  # the share of the rows from which a class is expected anyway
_USUAL_VALUES = 5  # the most common values that "is not" can leave out
_UNIFORM = 0.95  # the share of the other classes that must hold one value, for `others_uniform`

# Comparison with the other columns
_FEW_COLUMNS = 5  # the most that can stand out, or have markers, before that is the nature of the table
_FAR_STRONGER = 3  # times the relevance of the ordinary columns, to stand out
_STRONG, _NOTABLE = 0.2, 0.05  # the least relevance of a suspect, and the least share that it explains
_HITS_A_PEER, _IMPURE_HITS_A_PEER = 25, 250  # hits that a marker needs, for each other column that has one
PREDICTS = 0.01  # a relevance that is clearly above none


class Purity(IntEnum):
    """How nearly a set of rows belongs to one class."""

    MIXED = 0
    LEANING = 1
    MOSTLY = 2
    NEARLY = 3
    ONLY = 4


# For each purity from LEANING on: the class's least share of the set, and the least likelihood ratio.
_SHARES, _RATIOS = np.array([[0.75, 0.9, 0.95, 0.995], [10, 40, 40, 200]])


@dataclass(frozen=True)
class Marker:
    """A set of rows that one column picks out, and the class that most of them have."""

    state: str  # "filled", "missing", or how the column compares with `level`: "is", "is not" or "is above"
    level: int
    several: bool  # whether further levels go with `level`
    label: int  # the class
    purity: Purity
    hits: float  # rows of the class in the set
    rows: float  # all rows in the set
    cover: float  # the hits as a share of the class
    majority: bool  # whether most rows of the table have the class anyway
    abrupt: bool  # whether the column's other values say little of the class
    others_uniform: bool  # whether the other classes nearly always hold one value
    keys: range = range(0)  # the summary keys that `level` stands for

    @property
    def has_level(self) -> bool:
        """Whether the set is defined by a value, and not by being filled or missing."""
        return self.state not in ("filled", "missing")

    def describe(self, level: str, target: str, label: str) -> str:
        """A sentence about the set, given its level and its class as text."""
        rows, nulls = self.state, ", so its NULLs give the label away"
        if self.has_level:
            rows, nulls = f"{self.state} {level}", ""
        if self.several:
            rows += ", or a value like it," if self.state == "is" else ", nor another common value,"
        only = "only" if self.hits >= self.rows else "almost only"
        return (
            f"{rows} {only} where {target!r} is {label} "
            f"({self.hits:,.0f} of {self.rows:,.0f} rows, {self.cover:.0%} of that class){nulls}"
        )

    @property
    def conclusive(self) -> bool:
        """Whether it is pure enough to be a consequence of the class, and is not just the end of a trend."""
        wide = self.purity is Purity.NEARLY and self.cover >= _WIDE_COVER
        wide = wide and _upper_limit(self.rows - self.hits) <= (1 - _SHARES[1]) * self.rows
        return self.abrupt and (self.purity is Purity.ONLY or wide)

    @property
    def close(self) -> bool:
        """Whether it is nearly conclusive."""
        nearly = self.abrupt and self.purity >= Purity.NEARLY
        return not self.majority and (nearly or (self.others_uniform and self.purity >= Purity.MOSTLY))

    def proves(self, peers: int) -> bool:
        """Whether a conclusive marker is a leak, given that `peers` other columns also have markers.

        A level that merely lacks the rare class proves nothing, as that class may be unable to occur there.
        """
        only, filled = self.purity is Purity.ONLY, self.state == "filled"
        needed = peers * (_HITS_A_PEER if only or filled else _IMPURE_HITS_A_PEER)
        return (only and filled) or (not self.majority and self.hits >= needed)


@dataclass(frozen=True)
class Evidence:
    """How much of the label one column explains, and its best marker."""

    left: float  # the label's variation that the column leaves unexplained
    total: float  # all of the label's variation
    of_classes: bool  # false for a numeric label
    marker: Marker | None

    @property
    def share(self) -> float:
        """The share of the label's variation that the column explains."""
        return max(0.0, 1 - self.left / self.total)

    def reaches(self, threshold: float) -> bool:
        """Whether the share explained reaches `threshold`, beyond what luck could give."""
        if not self.of_classes:
            return self.left <= (1 - threshold) * self.total / _NUMBER_STRICTNESS
        exact = self.left <= 1e-6 and self.total >= _FEWEST_ROWS / 2
        return exact or _upper_limit(self.left) <= (1 - threshold) * self.total


def of_classes(counts: Counts) -> Evidence | None:
    """The evidence on a label of classes, or None if the table is too small or has nearly one class."""
    classes, values = int(np.count_nonzero(counts.totals)), int(np.count_nonzero(~counts.absent))
    rows = counts.totals.sum()
    if rows < _FEWEST_ROWS or rows - counts.totals.max() < _FEWEST_EVENTS:
        return None
    binned = counts
    if counts.ordered and values > max(MOST_WHOLE_NUMBERS, classes):  # each class fills as many bins
        mass = sums(counts.levels, counts.weights / counts.totals[counts.classes], len(counts.absent))
        bins = classes * -(-_bins_for(values) // classes)
        of_absent = bins + np.arange(len(mass) - values)
        binned = counts.pooled(np.append(equal_weight_bins(mass[:values], bins), of_absent))
    marker = _best_marker(counts)
    if marker and binned is not counts:
        left, total = counts.unexplained()
        if left < _COVER * total:  # nearly every value is pure, so values stand for rows that were copied
            marker = _best_marker(counts, nulls_only=True)
    return Evidence(*binned.unexplained(), True, marker)


def of_quantity(column: SampledColumn, label: SampledColumn) -> Evidence | None:
    """The evidence on a numeric label, by its ranks. Only being filled or missing can be a marker."""
    if len(label.values) < _FEWEST_ROWS or label.distinct < 2:
        return None
    few = column.distinct <= max(_FEW_VALUES, label.distinct * (label.distinct <= MOST_WHOLE_NUMBERS))
    groups = column.codes if few or not column.kind.ordered else column.bins(2 * _bins_for(column.distinct))
    centred, sizes = label.ranks - label.ranks.mean(), np.bincount(groups).astype(float)
    within = np.bincount(groups, centred**2) - np.bincount(groups, centred) ** 2 / np.maximum(sizes, 1)
    marker = None
    if not column.present.all():
        nulls = replace(column, values=np.where(column.present, 0, np.nan))
        marker = _best_marker(nulls.against(quantity_classes(label)), nulls_only=True)
    return Evidence(*unbiased(sizes, within, float(centred @ centred)), False, marker)


def quantity_classes(label: SampledColumn) -> Ints:
    """A numeric label as classes: its dominant value (as 0 in claims) and the rest, or else each value."""
    if 2 * label.counts.max() >= len(label.codes):
        return np.asarray(label.codes != label.counts.argmax(), np.int64)
    return label.codes


def judge(
    evidence: Mapping[str, Evidence],
    relevance: Mapping[str, float],
    threshold: float,
    describe: Callable[[str, Marker], str],
) -> Iterator[tuple[str, str, str]]:
    """Yield (column, "leak" or "suspect", reason) for each column that is flagged.

    Where many columns lean to one class each, as words do in a table of documents, a few are pure by nature.
    So each such column raises the rows that a pure level needs before it proves anything.
    """
    markers = {name: found.marker for name, found in evidence.items() if found.marker}
    conclusive = {name for name, marker in markers.items() if marker.conclusive}
    leaks = {name for name, found in evidence.items() if found.reaches(threshold)}
    apart = conclusive | leaks | _outstanding(_without(relevance, conclusive | leaks))
    peers = sum(not marker.majority for marker in _without(markers, apart).values())
    peers += max(0, len(conclusive - leaks) - _FEW_COLUMNS)
    leaks |= {name for name in conclusive if markers[name].proves(peers)}

    # What falls short of that is still a leak if no ordinary column comes near it.
    rest = _without(relevance, leaks)
    outstanding = _outstanding(rest) & {name for name, found in evidence.items() if found.share >= _NOTABLE}
    close = {name for name, marker in _without(markers, leaks).items() if marker.close}
    usual = max(_without(rest, outstanding | close).values(), default=math.inf)
    # Close markers count only if no other column has a marker.
    lone = close if peers == len(close - apart) <= _FEW_COLUMNS else set()
    far = outstanding | {name for name in lone if rest[name] >= _FAR_STRONGER * usual}
    leaks |= far & close

    doubtful = {name for name in lone if rest[name] > usual or markers[name].purity >= Purity.NEARLY}
    if len(conclusive) <= _FEW_COLUMNS:
        doubtful |= {name for name in conclusive if not (markers[name].majority and peers)}
    for name in filter((leaks | outstanding | doubtful).__contains__, evidence):
        reasons = [f"explains {math.floor(1000 * evidence[name].share) / 10:g}% of the label alone"]
        if name in conclusive | close | doubtful:
            reasons.append(describe(name, markers[name]))
        if name in far and usual < math.inf:
            reasons.append(
                f"its relevance is {rest[name]:.2f}, and that of the ordinary columns at most {usual:.2f}"
            )
        yield name, "leak" if name in leaks else "suspect", f"{'; '.join(reasons)}: {_ADVICE}"


def _without[Value](found: Mapping[str, Value], names: set[str]) -> dict[str, Value]:
    return {name: value for name, value in found.items() if name not in names}


def _outstanding(relevance: Mapping[str, float]) -> set[str]:
    """The few strong columns whose relevance is far above that of all others.

    If the others are mere noise, several strong columns are simply the ones that matter, and none is
    returned.
    """
    names = sorted(relevance, key=relevance.__getitem__, reverse=True)
    for count in range(min(_FEW_COLUMNS, len(names) // 2), 0, -1):
        last, following = relevance[names[count - 1]], relevance[names[count]]
        if last >= max(_STRONG, _FAR_STRONGER * following) and (count == 1 or following > PREDICTS):
            return set(names[:count])
    return set()


def _upper_limit(errors: float) -> float:
    """About the upper confidence limit of a count of errors, since a few rows can fall right by luck."""
    return errors + 2 * math.sqrt(max(errors, 0)) + 2


def _bins_for(values: int) -> int:
    return max(_FEW_VALUES, min(_MOST_BINS, values // _VALUES_A_BIN))


def _best_marker(counts: Counts, nulls_only: bool = False) -> Marker | None:
    """The strongest marker among the candidate sets of levels, if any is one."""
    totals, rows = counts.totals, counts.totals.sum()
    if len(counts.sizes) <= MOST_WHOLE_NUMBERS and not _may_have_marker(counts):
        return None
    found = []
    for state, level, several, inside in _candidates(counts, nulls_only):
        if not inside.any():
            continue
        hits = counts.within(inside)
        label, size = int(hits.argmax()), float(hits.sum())
        own, total = float(hits[label]), float(totals[label])
        if own < max(_FEWEST_HITS, _COVER * total, _SHARES[0] * size) or total >= rows:
            continue
        purity = Purity(int(_purity(hits[label], size, total, rows)))
        if not purity or _minus_log_p(own, size, total / rows) < -math.log(_BY_CHANCE):
            continue
        of_class = sums(counts.levels, counts.weights * (counts.classes == label), len(inside))
        prior, abrupt = total / rows, _abrupt(counts, of_class, inside)
        majority = bool(prior > _MAJORITY)
        uniform = _others_uniform(counts.sizes - of_class, counts.absent, inside)
        cover = own / total
        found.append(
            Marker(state, level, several, label, purity, own, size, cover, majority, abrupt, uniform)
        )
    return max(found, key=lambda one: (one.conclusive, not one.majority, one.purity, one.cover), default=None)


def _may_have_marker(counts: Counts) -> bool:
    """A quick bound that rules out most columns, and never one that has a marker.

    To lean to a class, a set needs so many rows of it for each row of another class. A level that falls short
    by more than all other levels can make up is in no such set, and the remaining levels limit the hits.
    """
    hits, classes, totals = counts.weights, counts.classes, counts.totals
    prior = (totals / totals.sum()).clip(1e-300, 1 - 1e-16)
    needed = np.maximum(_SHARES[0] / (1 - _SHARES[0]), _RATIOS[0] * prior / (1 - prior)) * (1 - 1e-9)
    surplus = hits - needed[classes] * (counts.sizes[counts.levels] - hits)
    possible = surplus + np.bincount(classes, np.maximum(surplus, 0))[classes] >= 0
    most = np.bincount(classes, hits * possible, len(totals)) * (1 + 1e-9)
    significant = most * np.log(prior) <= math.log(_BY_CHANCE)
    return bool((significant & (most >= np.maximum(_FEWEST_HITS, _COVER * totals))).any())


def _abrupt(counts: Counts, of_class: Floats, inside: Bools) -> bool:
    """Whether the class drops off sharply outside the set: few other rows are even halfway to pure."""
    sizes, own = counts.sizes, float(of_class @ inside)
    leaning = of_class - (1 + of_class.sum() / sizes.sum()) / 2 * sizes
    places, values = np.flatnonzero(inside), np.count_nonzero(~counts.absent)
    if counts.ordered and values > _FEW_VALUES and len(places) == 1 and places[0] < values:
        for side in (np.arange(places[0] + 1, values), np.arange(places[0])[::-1]):
            nearest = side[: np.searchsorted(np.cumsum(sizes[side]), max(_FEWEST_HITS, own / 10)) + 1]
            if leaning[nearest].sum() > -sizes[nearest].sum() / 4 and len(nearest):
                return False
    return bool(4 * of_class[~inside & (leaning >= 0) & (sizes >= _FEWEST_HITS)].sum() < own)


def _others_uniform(others: Floats, absent: Bools, inside: Bools) -> bool:
    """Whether nearly all rows of the other classes are missing or hold one value."""
    return bool(others @ (absent & ~inside) + others[~absent].max(initial=0) >= _UNIFORM * others.sum())


def _candidates(counts: Counts, nulls_only: bool) -> Iterator[tuple[str, int, bool, Bools]]:
    """Yield the sets of levels to try, each as `Marker.state`, `level`, `several` and a mask of levels.

    They are the filled levels, the missing ones, those that are pure one by one, and all but the commonest.
    """
    sizes, totals, absent = counts.sizes, counts.totals, counts.absent
    if absent.any():
        yield "filled", 0, False, ~absent
        yield "missing", 0, False, absent
    if nulls_only:
        return
    large = np.flatnonzero(counts.weights >= np.maximum(_SIZEABLE * totals, 2)[counts.classes])
    levels, classes, hits = counts.levels[large], counts.classes[large], counts.weights[large]
    if not len(large):
        return
    pure = _purity(hits, sizes[levels], totals[classes], totals.sum()) >= Purity.NEARLY
    for label in np.unique(classes[pure]):
        own = pure & (classes == label)
        evidence = _minus_log_p(hits[own], sizes[levels[own]], totals[label] / totals.sum())
        own = levels[own][evidence > math.log(100 * len(sizes))]  # Bonferroni's rule, at 1%
        # A run of pure values is what a measurement shows when the classes lie far apart.
        if len(own) == 1 or (len(own) and (not counts.ordered or len(sizes) <= _FEW_VALUES)):
            yield "is", int(own[sizes[own].argmax()]), len(own) > 1, np.isin(np.arange(len(sizes)), own)
    repeated = np.unique(levels[~absent[levels]])
    usual = repeated[np.argsort(-sizes[repeated], kind="stable")][:_USUAL_VALUES]
    for count in range(1, len(usual) + 1):
        unusual = ~absent
        unusual[usual[:count]] = False
        if count == 1:
            yield "is not", int(usual[0]), False, unusual
        elif 2 * (sizes @ unusual) <= sizes.sum():
            if counts.ordered and usual[:count].max() < count:  # the usual values are the lowest
                yield "is above", count - 1, False, unusual
            else:
                yield "is not", int(usual[0]), True, unusual


def _purity(hits: Floats, size: Floats | float, total: Floats | float, rows: float) -> Ints:
    """The `Purity` of sets of `size` rows, which hold `hits` of a class's `total`."""
    shares = np.multiply.outer(_SHARES, size) <= hits
    ratios = np.multiply.outer(_RATIOS, (size - hits) * total) <= hits * (rows - total)
    return np.asarray(np.sum(shares & ratios, axis=0))


def _minus_log_p(hits: Floats | float, size: Floats | float, prior: Floats | float) -> Floats:
    """Minus the logarithm of Chernoff's bound on the chance of so many hits."""
    return np.asarray(rel_entr(hits, size * prior) + rel_entr(np.maximum(size - hits, 0), size * (1 - prior)))
