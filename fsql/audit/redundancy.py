"""Columns for which another column can stand in.

Columns are taken best first, and one goes only in favour of a column that stays. So the outcome
does not depend on names, and no chain of near copies drops a column that nothing replaces.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fsql.audit.sample import Column, unexplained
from fsql_udfs.arrays import Array, Bools, Floats, Ints

_BLOCK = 128
_SLACK = 0.02  # the screen only approximates the correlation of columns with missing values
_SAME_ORDER = 0.99
_FEWEST_RANKS = 15
_ROUGHLY = 0.8  # of the threshold: what ranks, and rows off the commonest value, must also show
_COVERED = 0.95
_FEW_CATEGORIES = 12
_ROWS_A_LEVEL = 4
_SCREENS = (64, 512, 4096)
_FEWEST_DIFFERENCES = 8


def find_redundant(columns: Sequence[Column], threshold: float) -> dict[str, tuple[str, str]]:
    """For each redundant column, the earlier one that stands in for it, and how the two are related."""
    if len(columns) < 2:
        return {}
    numbers, levels = _Numbers(columns, threshold), _Levels(columns, threshold)
    undecided = np.ones(len(columns), dtype=bool)
    found = {}
    for place, kept in enumerate(columns):
        if not undecided[place]:
            continue
        undecided[place] = False
        for search in (numbers, levels):
            for other, relation in search.replaced_by(place, undecided):
                undecided[other] = False
                found[columns[other].name] = (kept.name, relation)
    return found


class _Numbers:
    """Correlated numbers. Matrix products screen the pairs, a block of columns at a time."""

    def __init__(self, columns: Sequence[Column], threshold: float) -> None:
        self._columns = columns
        self._places = np.flatnonzero([column.kind.ordered for column in columns])
        ordered = [columns[place] for place in self._places]
        self._values = np.array([_standard(column.values) for column in ordered], dtype=np.float32)
        self._ranks = np.array([_standard(column.ranks) for column in ordered], dtype=np.float32)
        complete = all(column.present.all() for column in ordered)
        self._present = None if complete else np.array([c.present for c in ordered], dtype=np.float32)
        self._start, self._close = -1, np.empty((0, 0), dtype=bool)
        pairs, rows = len(ordered) ** 2 / 2, len(columns[0].values)
        # With many columns and few rows, some pairs correlate by chance.
        luck = math.sqrt(1 - (0.01 / pairs) ** (2 / max(rows - 2, 1))) if pairs > 50 else 0
        self._threshold = max(threshold, min(luck, 1 - 1e-9))

    def replaced_by(self, place: int, undecided: Bools) -> Iterator[tuple[int, str]]:
        """The undecided columns for which the one at `place` can stand in."""
        if not self._columns[place].kind.ordered:
            return
        index = int(np.searchsorted(self._places, place))
        start = index - index % _BLOCK
        if start != self._start:
            r, rho = self._screen(self._values, start), self._screen(self._ranks, start)
            close = (r >= self._threshold - _SLACK) & (rho >= _ROUGHLY * self._threshold - _SLACK)
            self._start, self._close = start, close | (rho >= max(_SAME_ORDER, self._threshold) - _SLACK)
        later = self._places[start:]
        for other in later[self._close[index - start] & undecided[later]]:
            if relation := self._relation(self._columns[place], self._columns[other]):
                yield int(other), relation

    def _screen(self, z: Array, start: int) -> Array:
        """Absolute correlations of a block's columns with themselves and all later ones."""
        block, later = z[start : start + _BLOCK], z[start:]
        products: Array = np.abs(block @ later.T)
        if self._present is not None:
            present = self._present[start:]
            products /= np.sqrt((block**2 @ present.T) * (present[:_BLOCK] @ (later**2).T)) + 1e-12
        return products

    def _relation(self, kept: Column, other: Column) -> str | None:
        both = kept.present & other.present
        if both.sum() < max(3, _COVERED * other.present.sum()):
            return None
        if not both.all():
            kept, other = kept.take(both), other.take(both)
        r, rho = _correlation(kept.values, other.values), _correlation(kept.ranks, other.ranks)
        if abs(r) >= self._threshold and abs(rho) >= _ROUGHLY * self._threshold:
            relation = f"correlation {r:.3f}"
        elif abs(rho) >= max(_SAME_ORDER, self._threshold) and len(kept.values) >= _FEWEST_RANKS:
            relation = f"rank correlation {rho:.3f}"
        else:
            return None
        # A shared zero or sentinel value makes columns correlate whose other values are unrelated.
        rest = other.codes != other.counts.argmax()
        if other.distinct > 2 and other.counts.max() > len(rest) / 2:
            agreement = _correlation(kept.ranks[rest], other.ranks[rest])
            if abs(agreement) < _ROUGHLY * self._threshold:
                return None
        return relation


class _Levels:
    """Categories that follow from other categories. Pairs of rows that agree in one screen the others."""

    def __init__(self, columns: Sequence[Column], threshold: float) -> None:
        self._columns = columns
        self._left = 1 - threshold**2  # the share of variation that may stay unexplained
        rows = len(columns[0].values)
        self._usable = np.array([len(column.counts) * _ROWS_A_LEVEL <= rows for column in columns])
        self._chance = np.array([1 - np.sum((column.counts / rows) ** 2) for column in columns])
        self._codes = np.array([column.codes for column in columns], dtype=np.int32)
        self._shuffled = np.random.default_rng(0).permutation(rows)

    def replaced_by(self, place: int, undecided: Bools) -> Iterator[tuple[int, str]]:
        """The undecided columns for which the one at `place` can stand in."""
        kept = self._columns[place]
        others = np.flatnonzero(
            undecided & self._usable & (self._chance * len(kept.values) > _FEWEST_DIFFERENCES)
        )
        if not self._usable[place] or not len(others):
            return
        left, right = self._agreeing_rows(kept)
        for size in _SCREENS:
            if not len(others):
                return
            rows = others[:, None]
            differing = (self._codes[rows, left[:size]] != self._codes[rows, right[:size]]).sum(axis=1)
            allowed = self._left * self._chance[others] * len(left[:size])
            others = others[differing <= allowed + 4 * np.sqrt(allowed) + 2]
        for other in others:
            column = self._columns[other]
            # Two measurements taken at the same times also pair off, yet say different things.
            measurements = kept.kind.ordered and column.kind.ordered and not (kept.whole and column.whole)
            if measurements or not self._follows(column, kept):
                continue
            if self._follows(kept, column):
                yield int(other), "the same categories under other names"
            elif not kept.kind.ordered and len(kept.counts) <= _FEW_CATEGORIES:
                yield int(other), "which determines it"

    def _agreeing_rows(self, column: Column) -> tuple[Ints, Ints]:
        """Pairs of rows that share a value, in random order."""
        narrow = column.codes[self._shuffled].astype(np.min_scalar_type(len(column.counts)))  # sorts faster
        rows = self._shuffled[np.argsort(narrow, kind="stable")]
        places = self._shuffled[: _SCREENS[-1]]
        left, right = rows[places], rows[places - 1]
        agree = column.codes[left] == column.codes[right]
        return left[agree], right[agree]

    def _follows(self, column: Column, given: Column) -> bool:
        left, total = unexplained(given.codes, column, as_classes=True)
        if left > self._left * total:
            return False
        rest = column.codes != column.counts.argmax()  # as for numbers, one shared value is not enough
        if len(column.counts) <= 2 or 2 * rest.sum() > len(rest):
            return True
        left, total = unexplained(given.codes[rest], column.take(rest), as_classes=True)
        return left <= 2 * self._left * total


def _standard(values: Floats) -> Floats:
    """Centred and of length 1, with 0 for what is missing or infinite."""
    finite = np.isfinite(values)
    scaled = np.where(finite, values, 0.0)
    scaled /= max(np.abs(scaled).max(initial=0), np.finfo(float).tiny)
    centred = np.where(finite, scaled - scaled.sum() / max(finite.sum(), 1), 0.0)
    return centred / (math.sqrt(centred @ centred) or 1.0)


def _correlation(a: Floats, b: Floats) -> float:
    return float(np.clip(_standard(a) @ _standard(b), -1, 1))
