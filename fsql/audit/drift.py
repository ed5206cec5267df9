"""Columns whose distribution changes over time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.audit.sample import Column
from fsql.rows import encode
from fsql_udfs.arrays import Ints
from fsql_udfs.errors import FsqlError
from fsql_udfs.kinds import Kind
from fsql_udfs.values import value_at

_PERIODS = 10
_BINS = 10
_MOST_CATEGORIES = 20
_FEWEST_ROWS = 30  # on each side of a cut


class Timeline:
    """Rows in periods of about equal size, none of which splits a moment."""

    def __init__(self, name: str, kind: Kind, stored: pa.ChunkedArray) -> None:
        column = Column.of(name, kind, stored)
        if not column.kind.ordered:
            stored = stored.cast(pa.large_string()) if pa.types.is_dictionary(stored.type) else stored
            year_first = (
                "string" in str(stored.type)
                and pc.all(pc.match_substring_regex(stored, r"^\d{4}\D{1,2}(\d\d|\d$)"), min_count=0).as_py()
            )
            if not year_first:
                raise FsqlError(
                    f"Column {name!r} cannot be the time: its text has no order. Cast it to a date."
                )
            column = Column(name, Kind.TIME, encode(stored))
        self._name = name
        self._dated = np.flatnonzero(column.present)
        self._periods = np.unique(column.bins(_PERIODS)[self._dated], return_inverse=True)[1]
        in_order = np.argsort(column.values[self._dated])
        firsts = self._dated[in_order[np.unique(self._periods[in_order], return_index=True)[1]]]
        self._starts = [str(value_at(stored, row)) for row in firsts]

    def find_drift(self, column: Column, threshold: float) -> tuple[float | None, str | None]:
        """The greatest PSI between the rows before a period and the rest, and a reason if it is drift.

        What chance adds to the PSI of so many rows and levels is taken off.
        """
        levels = _levels(column)[self._dated]
        width, periods = int(levels.max(initial=0)) + 1, len(self._starts)
        counts = np.bincount(self._periods * width + levels, minlength=periods * width).reshape(-1, width)
        counts = counts[:, counts.any(axis=0)]
        width = counts.shape[1]
        before = np.cumsum(counts, axis=0)[:-1]
        after = counts.sum(axis=0) - before
        cuts = np.flatnonzero(np.minimum(before.sum(axis=1), after.sum(axis=1)) >= _FEWEST_ROWS)
        if not len(cuts):
            return None, None
        sides = np.stack([before[cuts], after[cuts]])
        sizes = sides.sum(axis=2, keepdims=True)
        old, new = (sides + counts.sum(axis=0) / len(levels) * width / 2) / (sizes + width / 2)
        noise = (1 / sizes).sum(axis=0)[:, 0]  # without drift, PSI / noise is about chi-squared
        excess = ((new - old) * np.log(new / old)).sum(axis=1) - (width - 1) * noise
        sure = excess > (5 * np.sqrt(2 * (width - 1)) + 12) * noise
        worst = int(np.argmax(np.where(sure, excess, -np.inf) if sure.any() else excess))
        psi = max(0.0, float(excess[worst]))
        if not sure.any() or psi < threshold:
            return psi, None
        start = self._starts[cuts[worst] + 1]
        return psi, f"its distribution differs before and after {self._name} = {start} (PSI {psi:.2f})"


def _levels(column: Column) -> Ints:
    """Bins of a number; or the commonest categories, with the rest as one."""
    if len(column.counts) <= _MOST_CATEGORIES:
        return column.codes
    if column.kind.ordered:
        return column.bins(_BINS)
    places: Ints = np.argsort(np.argsort(-column.counts, kind="stable"))
    return np.minimum(places, _MOST_CATEGORIES)[column.codes]
