"""A batch of finished summaries, as flat arrays. Every score works on a whole batch at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.arrays import Array, Bools, Floats, Ints
from fsql_udfs.kernels.keys import MISSING, WIDE, WIDE_KEY
from fsql_udfs.layouts import Family


def owners(starts: Ints) -> Ints:
    """For each item of some runs that begin at `starts`, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def sums(ids: Array, values: Array, size: int) -> Floats:
    """The sum of the values that have each id."""
    return np.bincount(ids, values, size).astype(np.float64, copy=False)


def values_of(keys: Ints, integers: bool = False) -> Floats:
    """The number that each key stands for, or NaN. Keys of `integers` are read right up to 4e18."""
    negative, size = keys < 0, np.where(keys < 0, ~keys, keys)
    values = np.minimum(size, np.float64(np.inf).view(np.int64)).view(np.float64)
    if integers:
        values = np.where(size > WIDE_KEY, WIDE + (size - WIDE_KEY), values)
    return np.where(keys == MISSING, np.nan, np.where(negative, -values, values))


@dataclass(frozen=True)
class Summaries:
    """Summary i owns the cells, feature keys and label keys from its start to that of summary i + 1.

    Keys ascend, so a missing feature comes last. Cells are sorted by feature, then by label.
    """

    family: Family
    headers: Array  # `kernels.state.STATE`: `rows`, `skipped`, `x_kind`, `y_kind`, `bins`, `rounded` ...
    cells: Ints  # words as `layouts` names them; X and Y are places in `x_keys` and `y_keys`
    x_keys: Ints
    y_keys: Ints
    cell_starts: Ints
    x_starts: Ints
    y_starts: Ints

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, position: int) -> "Summaries":
        """One summary, as a batch of its own."""
        cell, x, y = (
            starts[position : position + 2] for starts in (self.cell_starts, self.x_starts, self.y_starts)
        )
        cells = self.cells[cell[0] : cell[1]].copy()
        cells[:, lay.X] -= x[0]
        cells[:, lay.Y] -= y[0]
        keys = self.x_keys[x[0] : x[1]], self.y_keys[y[0] : y[1]]
        header = self.headers[position : position + 1]
        return Summaries(self.family, header, cells, *keys, cell - cell[0], x - x[0], y - y[0])

    def word(self, which: int) -> Floats:
        """The weight, or one of the moments, of every cell."""
        return self.cells[:, which].view(np.float64)

    @property
    def x(self) -> Ints:
        """Each cell's place in `x_keys`."""
        return self.cells[:, lay.X]

    @property
    def y(self) -> Ints:
        """Each cell's place in `y_keys`."""
        return self.cells[:, lay.Y]

    @property
    def weights(self) -> Floats:
        """Each cell's weight."""
        return self.word(lay.WEIGHT)

    @cached_property
    def owner(self) -> Ints:
        """Each cell's summary."""
        return owners(self.cell_starts)

    @property
    def x_ordered(self) -> Bools:
        """Whether each summary's feature can be taken as numbers."""
        return np.asarray(self.headers["x_kind"] <= lay.BOOLEAN)

    @property
    def y_ordered(self) -> Bools:
        """Whether each summary's label can be taken as numbers."""
        return np.asarray(self.headers["y_kind"] <= lay.BOOLEAN)

    @cached_property
    def positive(self) -> Ints:
        """The place in `y_keys` of the greater class of each two-class label, and -1 for other labels."""
        places = np.where(np.diff(self.y_starts) == 2, self.y_starts[:-1] + 1, -1)
        texts = np.flatnonzero((places >= 0) & (self.headers["top_text"] != 0))
        second, top = places[texts], self.headers["top_key"][texts]
        places[texts] = np.where(
            self.y_keys[second] == top, second, np.where(self.y_keys[second - 1] == top, second - 1, -1)
        )
        return places
