"""Columns that give the label away, by their values or by where they are missing."""

import math
from collections.abc import Callable

import numpy as np

from fsql.audit.sample import Column, unexplained
from fsql_udfs.arrays import Ints

_MOST_CLASSES = 64
_FEW_VALUES = 10
_MOST_BINS = 100
_VALUES_A_BIN = 4  # fewer would let a column that merely tells customers apart look like a leak
_NUMBER_STRICTNESS = 12  # honest columns explain far more of a number than of a class
_FEWEST_ROWS = 20
_PURE = 0.995
_BY_CHANCE = 1e-9
_COVER_IF_FILLED, _COVER_IF_MISSING = 0.1, 0.5


def find_leak(column: Column, label: Column, threshold: float, spell: Callable[[int], str]) -> str | None:
    """Why the column looks like a leak, if it does. `spell` gives a row's label as the user writes it."""
    if len(label.values) < _FEWEST_ROWS or label.distinct < 2:
        return None
    classes = not label.kind.ordered or label.distinct <= _MOST_CLASSES
    numbers = label.kind.ordered and label.distinct > _FEW_VALUES
    advice = "check that it is known before the label is"
    if classes and (pattern := _telling_pattern(column, label, spell)):
        return f"{pattern}: {advice}"
    for as_classes in [True] * classes + [False] * numbers:
        left, total = unexplained(_groups(column, label, as_classes), label, as_classes)
        if as_classes:  # a few rows can fall right by luck, so allow for more errors than were seen
            doubt = 2 * math.sqrt(left) + 2 if left or total < _FEWEST_ROWS / 2 else 0
            leaks = left + doubt <= (1 - threshold) * total
        else:
            leaks = left <= (1 - threshold) * total / _NUMBER_STRICTNESS
        if leaks:
            by_nulls = unexplained(column.present.astype(np.int64), label, as_classes)[0] < total / 4
            share = math.floor(1000 * (1 - left / total)) / 10
            return f"explains {share:g}% of the label alone{', through its NULLs' * by_nulls}: {advice}"
    return None


def _groups(column: Column, label: Column, as_classes: bool) -> Ints:
    """The column's values, or fine bins of them that give each class an equal share."""
    if not column.kind.ordered or column.distinct <= _FEW_VALUES:
        return column.codes
    if column.distinct <= max(_MOST_CLASSES, label.distinct) and as_classes:
        return column.codes
    bins = max(_FEW_VALUES, min(_MOST_BINS, column.distinct // _VALUES_A_BIN))
    if not as_classes:
        return column.codes if column.distinct <= label.distinct <= _MOST_CLASSES else column.bins(2 * bins)
    return column.bins(label.distinct * -(-bins // label.distinct), 1 / label.counts[label.codes])


def _telling_pattern(column: Column, label: Column, spell: Callable[[int], str]) -> str | None:
    """A column that is filled, or missing, for one class only."""
    sides = (("filled", column.present, _COVER_IF_FILLED), ("missing", ~column.present, _COVER_IF_MISSING))
    for state, rows, cover in sides:
        counts = np.bincount(label.codes[rows], minlength=1)
        usual, size = int(counts.argmax()), int(counts.sum())
        prior = label.counts[usual] / len(rows)
        pure = size - counts[usual] <= (1 - _PURE) * size * (1 - prior)
        if pure and prior**size < _BY_CHANCE and counts[usual] >= cover * label.counts[usual]:
            value = spell(int(np.argmax(label.codes == usual)))
            only = "only" if counts[usual] == size else "almost only"
            return f"{state} {only} where {label.name!r} is {value}, so its NULLs give the label away"
    return None


def presence_matters(column: Column, label: Column) -> bool:
    """Whether the label clearly differs between the rows where the column is filled and the rest."""
    as_classes = not label.kind.ordered or label.distinct <= _FEW_VALUES
    left, total = unexplained(column.present.astype(np.int64), label, as_classes)
    return total - left > total * max(0.02, 15 / len(label.values))
