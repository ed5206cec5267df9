"""Rows that were drawn from a warehouse, and are kept so that a later step need not scan it again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fsql.engines.arrow.table import places_among
from fsql.engines.base import SampleRates
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.syntax import Node
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.kinds import as_numbers

MOST_EQUAL = 100  # equal rows that a sample by the hash alone may hold
_DESIGN_EFFECT = 1.1  # by which equal rows may raise the variance of such a sample


@dataclass(frozen=True)
class DrawnRows:
    """The rows with a label that pass `tests`, and whose uniform number is below their probability."""

    tests: tuple[Node, ...]
    label: SqlColumn | None
    weight: SqlColumn | None
    sampling: SampleRates | None  # None for every row
    stored: dict[SqlColumn, pa.Array]  # has the label and the weight
    draws: Floats  # the uniform numbers, ascending
    hashes: pa.Array  # of each row's values, in any order

    def few_are_equal(self) -> bool:
        """Whether equal rows are so few that drawing them together adds little variance."""
        sizes = np.unique(self.hashes.to_numpy(), return_counts=True)[1]
        return bool(sizes.max(initial=0) < MOST_EQUAL and sizes @ sizes <= _DESIGN_EFFECT * sizes.sum())

    def table_rows(self) -> tuple[float, float]:
        """The Horvitz-Thompson estimate of the rows that these were drawn from, and its standard error."""
        each = 1 / np.minimum(self._chances(self.sampling, self.weight), 1)
        return float(each.sum()), float(np.sqrt(each @ (each - 1)))

    def covers(self, sampling: SampleRates | None, weight: SqlColumn | None) -> bool:
        """Whether every row of another sample is among these."""
        own = self.sampling
        if own is None:
            return weight is None or weight in self.stored
        if sampling is None or weight is not self.weight or sampling.seed != own.seed:
            return False
        classes = {*own.rare, *sampling.rare}
        rates = [(sampling.rare.get(one, sampling.rate), own.rare.get(one, own.rate)) for one in classes]
        return all(asked <= held for asked, held in [(sampling.rate, own.rate), *rates])

    def take(
        self, columns: Sequence[SqlColumn], sampling: SampleRates | None, weight: SqlColumn | None
    ) -> list[pa.Array]:
        """Some columns of a sample that these rows cover, as stored."""
        at = np.flatnonzero(self.draws < self._chances(sampling, weight))
        return [self.stored[column].take(at) for column in columns]

    def subsample(self, columns: Sequence[SqlColumn], most: int) -> tuple[list[pa.Array], Floats]:
        """A subsample of at most `most` rows, as stored, and its sampling weights up to a common factor."""
        chances = self._chances(self.sampling, self.weight)
        with np.errstate(divide="ignore", invalid="ignore"):
            at = np.argsort(self.draws / np.minimum(chances, 1), kind="stable")[:most]
        weights = np.ones(len(at)) if self.weight is None else as_numbers(self.stored[self.weight].take(at))
        return [self.stored[column].take(at) for column in columns], weights / np.minimum(chances[at], 1)

    def _chances(self, sampling: SampleRates | None, weight: SqlColumn | None) -> Floats:
        """Each row's probability of being in a sample. It may be above 1."""
        if sampling is None:
            return np.ones(len(self.draws))
        rates = np.array([sampling.rate, *sampling.rare.values()])
        places = np.zeros(len(self.draws), np.int64)
        if self.label is not None and sampling.rare:
            places = places_among(self.label.restore(self.stored[self.label]), list(sampling.rare)) + 1
        return np.asarray(rates[places] * (1.0 if weight is None else as_numbers(self.stored[weight])))
