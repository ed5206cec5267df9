"""A matrix over pairs of columns, computed a row at a time."""

from collections.abc import Callable

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints


class LazyMatrix:
    """Caches the rows of `compute(pivots, others)`, which gives a pivots-by-others matrix without NaN.

    An entry may be several numbers, on a third axis. Where each call costs a scan, it computes `batch` rows
    at once: the one asked for, and those likely to be asked for next.
    """

    def __init__(self, compute: Callable[[Ints, Ints], Floats], size: int, batch: int) -> None:
        self._compute = compute
        self._size = size
        self._batch = batch
        self._rows: dict[int, Floats] = {}

    def row(self, pivot: int, others: Ints) -> Floats:
        """The entries of `pivot` with `others`. The first of those are expected to be the next pivots."""
        if pivot not in self._rows:
            likely = [other for other in others[: 2 * self._batch].tolist() if other not in self._rows]
            self._fill(list(dict.fromkeys([pivot, *likely]))[: self._batch], others)
        elif len(missing := others[np.isnan(self._rows[pivot].reshape(self._size, -1)[others, 0])]):
            self._fill([pivot], missing)
        return self._rows[pivot][others]

    def _fill(self, pivots: list[int], others: Ints) -> None:
        others = np.sort(others)  # adjacent columns are counted together
        for pivot, found in zip(pivots, self._compute(np.array(pivots), others), strict=True):
            self._rows.setdefault(pivot, np.full((self._size, *found.shape[1:]), np.nan))[others] = found
