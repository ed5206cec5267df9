"""The summaries of items, as a `Scan` of the dense columns would give them.

Only the entries are counted. The rows that lack an item are the label's totals, less the rows that have it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fsql.common.groups import rows_by_group
from fsql.engines.nested.items import Items
from fsql_udfs.accumulators.base import FromSettings
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.accumulators.segments import Key, Numbering
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.accumulators.summaries import Summaries, sums, values_of
from fsql_udfs.binning.levels import label_level_starts
from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import MOMENT_CELL, Array, Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import as_numbers, kind_of
from fsql_udfs.common.layouts import Family
from fsql_udfs.kernels.input.keys import MISSING
from fsql_udfs.scores import Score

_CELLS_AT_ONCE = 1 << 20
_UNBINNED_CELLS = 1 << 22  # items times label values, past which a label is binned before it is counted
_MOST_CELLS = 500_000_000  # items times label values, where the label cannot be binned
_ROUNDING = 1e-12  # a difference of sums below this share of them is a rounding error


class Cells(NamedTuple):
    """The weight of each combination of item, value and label. Values and labels are keys."""

    item: Ints
    x: Ints
    y: Ints
    weight: Floats

    def take(self, at: Array | slice) -> Cells:
        """Some of the cells."""
        return Cells._make(column[at] for column in self)


_NO_CELLS = Cells(*np.empty((3, 0), np.int64), np.empty(0))  # type: ignore[call-arg]


@dataclass
class SparseScan(FromSettings):
    """An accumulator that gives the same summaries as a `Scan` of `items`, whose names are `features`."""

    features: Sequence[str]
    items: Items
    score: Score
    target: str | None
    weight: str | None
    by: Sequence[str]

    def __post_init__(self) -> None:
        self.family = self.score.family
        # A scan of a column of zeros supplies the label's totals, and the fields of each summary's header.
        self._zeros = Scan([self.items.layout.column], self.target, self.weight, self.family, self.by)
        self._cells: dict[Key, list[Cells]] = {}
        self._lightest = np.inf  # the least positive weight of a row

    @property
    def columns(self) -> list[str]:
        """The columns that `update` reads, the nested one first."""
        return self._zeros.columns

    @property
    def segments(self) -> list[Key]:
        """The values of `by` that were seen."""
        return self._zeros.segments

    def sort_segments(self) -> None:
        """Put the segments in ascending order, with NULL last."""
        self._zeros.sort_segments()

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        self._zeros.update(batch.set_column(0, self.columns[0], pa.array(np.zeros(len(batch)))))
        labels = np.zeros(len(batch), np.int64)
        if self.target:
            paired = self.family == Family.PAIRS and kind_of(batch[self.target].type).ordered
            labels = keys_of(pa.array(as_numbers(batch[self.target])) if paired else batch[self.target])
        weights = as_numbers(batch[self.weight]) if self.weight else np.ones(len(batch))
        weights = np.where((labels != MISSING) & (weights > 0), weights, 0.0)
        self._lightest = weights.min(where=weights > 0, initial=self._lightest)
        y_keys, y = _ranked(labels)
        for key, rows in self._split(batch):
            column = batch[0].take(rows) if self.by else batch[0]
            for found in self.items.entries(column):
                at = rows[found.rows] if self.by else found.rows
                x_keys, x = _ranked(keys_of(found.values))
                self._add(key, [_summed(Cells(found.items, x, y[at], weights[at]), x_keys, y_keys)])

    def merge(self, other: Self) -> None:
        """Add the rows that another scan has seen."""
        self._zeros.merge(other._zeros)
        self._lightest = min(self._lightest, other._lightest)
        for key, cells in other._cells.items():
            self._add(key, cells)

    def map[Answer](self, function: Callable[[Summaries], Answer]) -> list[Answer]:
        """`function` of each batch of summaries: the items of the first segment, then those of the next."""
        zeros = self._zeros.summaries()
        return [
            function(batch)
            for place, key in enumerate(self.segments)
            for batch in self._summaries(zeros[place], _joined(self._cells.get(key, [_NO_CELLS])))
        ]

    def _split(self, batch: pa.RecordBatch) -> Iterator[tuple[Key, Ints]]:
        """The key and the rows of each segment."""
        if not self.by:
            return iter([((), np.arange(len(batch)))])
        numbers = (numbering := Numbering()).number(batch.select(self.by))
        return zip(numbering.keys, rows_by_group(numbers), strict=False)

    def _add(self, key: Key, cells: list[Cells]) -> None:
        """Add cells to a segment. They are summed only when their number has doubled."""
        held = self._cells[key] = self._cells.get(key, []) + cells
        if sum(len(one.item) for one in held[1:]) > len(held[0].item) + _CELLS_AT_ONCE // len(self._cells):
            self._cells[key] = [_joined(held)]

    def _summaries(self, zeros: Summaries, cells: Cells) -> Iterator[Summaries]:
        """The summaries of one segment's items, in batches of bounded size."""
        paired, count = zeros.headers["width"][0] == layouts.PAIR_WIDTH, len(self.features)
        y_keys, totals = self._label_levels(zeros)
        step = max(1, _CELLS_AT_ONCE // max(len(y_keys), 1))
        for start, stop in pairwise([*range(0, count, step), count]):
            some = cells.take(slice(*np.searchsorted(cells.item, [start, stop])))
            some, size = some._replace(item=some.item - start), stop - start
            headers = np.repeat(zeros.headers, size)
            headers["x_kind"] = kind_of(self.items.absent.type)
            level = np.zeros_like(some.y) if paired else np.searchsorted(y_keys, some.y, "right") - 1
            absent = self._absent(some._replace(y=level), size, totals)
            if self.family == Family.COUNTS:
                found = _counts(_joined([some._replace(y=level), absent]), size, y_keys)
            elif paired:
                found = _pairs(
                    some, absent, headers, zeros.cells.ravel().view(MOMENT_CELL), bool(self.target)
                )
            else:
                found = _classes(_stacked([some._replace(y=level), absent]), headers, y_keys)
            yield Summaries(self.family, headers, *found, np.tile(zeros.tallies, size))

    def _label_levels(self, zeros: Summaries) -> tuple[Ints, Floats]:
        """The first key and the weight of each of the label's values; or of its bins, if those are too many.

        The scores bin such a label anyway, except for those on ranks and those that need two classes.
        """
        keys, weights = zeros.y_keys, zeros.weights
        if len(keys) <= layouts.MOST_WHOLE_NUMBERS or len(keys) * len(self.features) <= _UNBINNED_CELLS:
            return keys, weights
        if self.score.name in ("auc", "ks", "t_test"):
            starts = np.arange(3)  # which show that these are not two classes
        elif self.score.name == "spearman":
            starts = np.arange(len(keys))
        else:
            starts = np.flatnonzero(label_level_starts(zeros))
        if len(starts) * len(self.features) > _MOST_CELLS:
            raise FsqlError(
                f"{self.target!r} has too many values ({len(keys):,}) for {self.score.name} on "
                f"{len(self.features):,} sparse features. Use corr, or merge its values in a query."
            )
        return keys[starts], np.add.reduceat(weights, starts)

    def _absent(self, cells: Cells, size: int, totals: Floats) -> Cells:
        """The cells of the rows that lack each item. Here `y` is a position in `totals`."""
        levels = len(totals)
        left = totals - sums(cells.item * levels + cells.y, cells.weight, size * levels).reshape(size, levels)
        item, y = np.nonzero(left > np.maximum(self._lightest / 2, _ROUNDING * totals))
        return Cells(item, np.repeat(keys_of(self.items.absent), len(item)), y, left[item, y])


def _ranked(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in ascending order, and each key's position among them."""
    coded = pa.array(keys).dictionary_encode()
    distinct, places = np.unique(coded.dictionary.to_numpy(), return_inverse=True)
    return distinct, places[coded.indices.to_numpy()]


def _summed(cells: Cells, x_keys: Ints, y_keys: Ints) -> Cells:
    """Add up equal combinations, and sort them. `x` and `y` go in as positions, and come out as keys."""
    pair, pairs, width = cells.x * len(y_keys) + cells.y, None, len(x_keys) * len(y_keys)
    if width > 1 << 40:  # or the codes could overflow
        pairs, pair = np.unique(pair, return_inverse=True)
        width = len(pairs)
    codes = cells.item * np.int64(width) + pair
    distinct = None
    if codes.max(initial=0) > 4 * len(codes):
        distinct, codes = np.unique(codes, return_inverse=True)
    weights = sums(codes, cells.weight, 0)
    filled = np.flatnonzero(weights > 0)
    item, pair = np.divmod(filled if distinct is None else distinct[filled], max(width, 1))
    x, y = np.divmod(pair if pairs is None else pairs[pair], max(len(y_keys), 1))
    return Cells(item, x_keys[x], y_keys[y], weights[filled])


def _stacked(parts: Sequence[Cells]) -> Cells:
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def _joined(parts: Sequence[Cells]) -> Cells:
    """The sum of some cells. A single part must be a result of `_summed`."""
    if len(parts) == 1:
        return parts[0]
    cells = _stacked(parts)
    (x_keys, x), (y_keys, y) = _ranked(cells.x), _ranked(cells.y)
    return _summed(cells._replace(x=x, y=y), x_keys, y_keys)


def _starts(owners: Ints, size: int) -> Ints:
    """The offset at which each of `size` items starts, given the ascending item of each cell."""
    return np.append(0, np.cumsum(np.bincount(owners, minlength=size)))


# Each of the next three returns the fields of `Summaries` from `cells` to `y_starts`.
Fields = tuple[Ints, Ints, Ints, Ints, Ints, Ints]


def _counts(cells: Cells, size: int, y_keys: Ints) -> Fields:
    """Contingency tables, from sorted cells."""
    new = (np.diff(cells.item, prepend=-1) != 0) | (cells.x != np.roll(cells.x, 1))
    x_starts = _starts(cells.item[new], size)
    words = np.stack(
        [np.cumsum(new) - 1 - x_starts[cells.item], cells.y, cells.weight.view(np.int64)], axis=1
    )
    y_starts = len(y_keys) * np.arange(size + 1)
    return words, cells.x[new], np.tile(y_keys, size), _starts(cells.item, size), x_starts, y_starts


def _classes(cells: Cells, headers: Array, y_keys: Ints) -> Fields:
    """The moments of each item in each class."""
    cells = cells.take(_has_number(cells, headers))
    groups, group = np.unique(cells.item * len(y_keys) + cells.y, return_inverse=True)
    owners, y = np.divmod(groups, max(len(y_keys), 1))
    return _moment_fields(_moments(cells, group, len(groups), headers)[0], owners, y_keys[y], len(headers))


def _pairs(cells: Cells, absent: Cells, headers: Array, total: Array, labelled: bool) -> Fields:
    """The moments of each item with a numeric label.

    The label is centred, so its sum over the rows that lack an item is minus its sum over the others.
    """
    origin, mean, squares = (total[name].sum() * labelled for name in ("y_origin", "y_mean", "y_squares"))
    with np.errstate(all="ignore"):
        y = (values_of(cells.y) - origin) - mean
        y_sums, y_squares = cells.weight * y, cells.weight * y * y
        y_sums = np.append(y_sums, -sums(cells.item, y_sums, len(headers))[absent.item])
        y_squares = np.append(y_squares, squares - sums(cells.item, y_squares, len(headers))[absent.item])
        cells = _stacked([cells, absent])
        known = _has_number(cells, headers)
        cells, y_sums, y_squares = cells.take(known), y_sums[known], y_squares[known]
        owners, group = np.unique(cells.item, return_inverse=True)
        moments, deviations = _moments(cells, group, len(owners), headers)
        shift = sums(group, y_sums, len(owners)) / moments["weight"]
        spread = sums(group, y_squares, len(owners)) - shift**2 * moments["weight"]
        moments["y_origin"], moments["y_mean"] = origin, mean + shift
        moments["y_squares"] = np.where(spread < _ROUNDING * squares, 0.0, spread)
        moments["products"] = sums(group, deviations * y_sums, len(owners))
    return _moment_fields(moments, owners, np.zeros_like(owners), len(headers))


def _has_number(cells: Cells, headers: Array) -> Array:
    return np.asarray((cells.x != MISSING) & (headers["x_kind"][0] != layouts.CATEGORY))


def _moments(cells: Cells, group: Ints, count: int, headers: Array) -> tuple[Array, Floats]:
    """The moments of x in each group of cells, and each cell's deviation. It sets the headers' extremes."""
    moments, x = np.zeros(count, MOMENT_CELL), values_of(cells.x)
    headers["x_low"], headers["x_high"] = np.inf, -np.inf
    np.minimum.at(headers["x_low"], cells.item, x)
    np.maximum.at(headers["x_high"], cells.item, x)
    moments["weight"], moments["origin"][group] = sums(group, cells.weight, count), x
    with np.errstate(all="ignore"):
        x -= moments["origin"][group]
        moments["mean"] = sums(group, cells.weight * x, count) / moments["weight"]
        x -= moments["mean"][group]
        moments["squares"] = sums(group, cells.weight * x * x, count)
    return moments, x


def _moment_fields(moments: Array, owners: Ints, y_keys: Ints, size: int) -> Fields:
    starts = _starts(owners, size)
    moments["y"] = np.arange(len(owners)) - starts[owners]
    words = moments.view(np.int64).reshape(-1, layouts.PAIR_WIDTH)
    return words, y_keys[:0], y_keys, starts, np.zeros_like(starts), starts
