"""The rule that turns a column's values into levels."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.errors import FsqlError, choose
from fsql_udfs.jit import jit
from fsql_udfs.kernels.keys import MISSING, value_of
from fsql_udfs.kernels.memory import float_of
from fsql_udfs.summaries import Summaries, sums, values_of

DEFAULT_BINS = 10
MOST_WHOLE_NUMBERS = 64
BALANCED = "balanced"
_DRAW = 1 - 1e-12  # fractional weights that draw exactly must not be parted by rounding


@dataclass(frozen=True)
class Levels:
    """One column's levels, ascending by key. NULL, where it occurs, is the last one."""

    ordered: bool
    keys: Ints  # a category's key; or the first key of a level that runs up to the next level's
    values: Floats  # the same as numbers, for an ordered column
    weights: Floats


def check_bins(bins: object) -> None:
    """Refuse a `bins` that is neither None nor a count in range."""
    if bins is not None and (not isinstance(bins, Integral) or not 2 <= int(bins) <= lay.MOST_BINS):
        raise FsqlError(f"bins must be a whole number from 2 to {lay.MOST_BINS:,}, not {bins!r}.")


@jit()
def assign(keys: Ints, starts: Ints, cells: Ints, axis: int, kinds: Ints, bins: Ints) -> tuple[Ints, Ints]:
    """The level of every key of a batch, and where each column's levels start.

    Where `bins` is not positive, the default holds.
    """
    mass = np.zeros(len(keys))
    for i in range(len(cells)):
        mass[cells[i, axis]] += float_of(cells[i, lay.WEIGHT])
    levels, level_starts = np.empty(len(keys), np.int64), np.zeros(len(starts), np.int64)
    level = 0
    for column in range(len(kinds)):
        first, end = starts[column], starts[column + 1]
        stop = end - (end > first and keys[end - 1] == MISSING)
        groups = bins[column] if bins[column] > 0 else DEFAULT_BINS
        apart = kinds[column] == lay.CATEGORY or stop - first <= groups
        if not apart and bins[column] <= 0 and stop - first <= MOST_WHOLE_NUMBERS:
            apart = True
            for i in range(first, stop):
                apart &= value_of(keys[i]) == np.floor(value_of(keys[i]))
        left = held = 0.0
        for i in range(first, stop):
            left += mass[i]
        for i in range(first, end):
            # A bin takes a value if the middle of its rows lies within the bin's fair share.
            if i > first and (
                apart or i == stop or (groups > 1 and (2 * held + mass[i]) * groups >= 2 * left * _DRAW)
            ):
                level, groups, left, held = level + 1, groups - 1, left - held, 0.0
            levels[i] = level
            held += mass[i]
        level += end > first
        level_starts[column + 1] = level
    return levels, level_starts


def label_levels(summaries: Summaries) -> tuple[Ints, Ints]:
    """`assign` for the labels, which `bins` never touches."""
    kinds = summaries.headers["y_kind"].astype(np.int64)
    return assign(summaries.y_keys, summaries.y_starts, summaries.cells, lay.Y, kinds, np.zeros_like(kinds))


def feature_levels(
    summaries: Summaries, bins: int | None = None, binning: str = BALANCED
) -> tuple[Ints, Ints]:
    """`assign` for the features. Without `bins`, each summary's own holds."""
    check_bins(bins)
    headers = summaries.headers
    counts = headers["bins"].astype(np.int64) if bins is None else np.full(len(summaries), bins, np.int64)
    levels, starts = assign(
        summaries.x_keys,
        summaries.x_starts,
        summaries.cells,
        lay.X,
        headers["x_kind"].astype(np.int64),
        counts,
    )
    return (levels, starts) if binning == BALANCED else _rebinned(summaries, levels, starts, bins, binning)


def levels_of(summaries: Summaries, bins: int | None = None, binning: str = BALANCED) -> list[Levels]:
    """The levels of each feature of a batch of counts. For a label's, summarise it as a feature."""
    levels, starts = feature_levels(summaries, bins, binning)
    firsts = summaries.x_keys[np.flatnonzero(np.diff(levels, prepend=-1))]
    weights = sums(levels[summaries.x], summaries.weights, len(firsts))
    return [
        Levels(
            bool(ordered), firsts[start:stop], values_of(firsts[start:stop], integers), weights[start:stop]
        )
        for start, stop, ordered, integers in zip(
            starts[:-1], starts[1:], summaries.x_ordered, summaries.headers["integers"], strict=True
        )
    ]


def _rebinned(
    summaries: Summaries, levels: Ints, starts: Ints, bins: int | None, binning: str
) -> tuple[Ints, Ints]:
    """Levels by another binning. An unsupervised one spares columns of few values, like the default."""
    from fsql_udfs.binning import BINNINGS, SUPERVISED

    binning = choose("binning", binning, [BALANCED, *BINNINGS])
    found = []
    for position in range(len(summaries)):
        one = summaries[position]
        own = levels[summaries.x_starts[position] : summaries.x_starts[position + 1]] - starts[position]
        present = np.count_nonzero(one.x_keys != MISSING)
        if (
            binning != BALANCED
            and one.x_ordered[0]
            and present
            and (binning in SUPERVISED or own[-1] + 1 < len(own))
        ):
            classes, (_, width) = label_levels(one) if binning in SUPERVISED else (0 * one.y_keys, (0, 1))
            counts = sums(one.x * width + classes[one.y], one.weights, len(own) * width).reshape(-1, width)
            values = values_of(one.x_keys[:present], one.headers["integers"][0])
            own[:present] = BINNINGS[binning](values, counts[:present], bins)
            own[present:] = own[present - 1] + 1
        found.append(own)
    starts = np.cumsum([0, *(own[-1] + 1 if len(own) else 0 for own in found)])
    return np.concatenate([own + start for own, start in zip(found, starts, strict=False)]), starts
