"""Rows in memory, for the methods that summaries cannot serve: all of them, or a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf, nextafter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.engines.base import MOST_CLASSES
from fsql.methods.base import FeatureScore, Outcome, Task
from fsql_udfs.arrays import Bools, Floats
from fsql_udfs.errors import FsqlError, bad_weight
from fsql_udfs.kinds import as_numbers, kind_of
from fsql_udfs.threads import cores, parallel_map

RARE_CLASS_ROWS = 100
_WORTH_THREADS = 10_000  # rows
_WORTH_FITTING_ON_THREADS = 250_000  # cells


@dataclass(frozen=True)
class Rows:
    """Rows that have a label and a positive weight."""

    features: tuple[str, ...]
    x: Floats  # rows by features, column-major; NaN is missing; categories are 0, 1, ... in sorted order
    categorical: Bools
    y: Floats | None  # coded like a feature
    weights: Floats | None
    arrow: pa.Table  # the same rows as stored: features, label, weight and the columns asked for
    skipped: int
    sampled_from: int | None

    def worth_threads(self, outputs: int = 1) -> bool:
        """Whether linear models of these rows are fitted sooner side by side."""
        return self.x.size * outputs > _WORTH_FITTING_ON_THREADS

    def outcome(self, scores: list[FeatureScore], **findings: Any) -> Outcome:
        """An outcome that reports how many rows were used."""
        return Outcome(scores, len(self.x), self.skipped, self.sampled_from, **findings)


def load_rows(task: Task, max_rows: int, also: Sequence[str] = ()) -> Rows:
    """The task's rows; past `max_rows`, a sample drawn in the database that keeps rare classes."""
    if isinstance(max_rows, bool) or not isinstance(max_rows, int) or max_rows < 2:
        raise FsqlError(f"max_rows must be a whole number of at least 2, not {max_rows!r}.")
    names = list(dict.fromkeys(filter(None, [*task.features, task.target, task.weight, *also])))
    max_rows = task.table.sample_size(max_rows)
    available, skipped = task.table.count(task.target)
    sampling = available > max_rows
    arrow = (
        _sample(task, names, max_rows, available)
        if sampling
        else task.table.draw(names, task.target, 1.0, task.seed)
    )
    weights = None
    if task.weight is not None:
        weights = as_numbers(arrow[task.weight])
        if np.any((weights < 0) | np.isinf(weights)):
            raise bad_weight(task.weight)
        arrow, weights = arrow.filter(weights > 0), weights[weights > 0]
    x = np.empty((arrow.num_rows, len(task.features)), order="F")
    categorical = np.array([not task.table.columns[feature].ordered for feature in task.features], bool)
    columns = arrow.columns  # the features come first

    def fill(positions: Sequence[int]) -> None:
        for position in positions:
            x[:, position] = encode(columns[position])

    shares = cores() if len(x) > _WORTH_THREADS else 1
    parallel_map(fill, [range(first, x.shape[1], shares) for first in range(shares)])
    y = None if task.target is None else _encode_label(arrow[task.target])
    return Rows(task.features, x, categorical, y, weights, arrow, skipped, available if sampling else None)


def encode(column: pa.ChunkedArray) -> Floats:
    """A column as doubles: numbers as they are, categories as their place in sorted order, NULL as NaN."""
    if kind_of(column.type).ordered:
        return as_numbers(column)
    if pa.types.is_dictionary(column.type):
        return as_numbers(column.combine_chunks().indices)
    coded = column.dictionary_encode().combine_chunks()
    return as_numbers(pc.rank(coded.dictionary).take(coded.indices)) - 1


def _encode_label(column: pa.ChunkedArray) -> Floats:
    """Whole numbers too large for doubles count from the least of them, so that no two classes merge."""
    y = encode(column)
    column = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    if (pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)) and np.any(np.abs(y) >= 2**53):
        distinct = pc.unique(column).sort()
        (least, *others), places = distinct.to_pylist(), pc.index_in(column, distinct).to_numpy()
        apart = (float(value - least) for value in others)
        y = np.array([*accumulate(apart, lambda a, b: max(nextafter(a, inf), b), initial=0.0)])[places]
    return y


def rows_to_draw(size: int) -> float:
    """A few more than a sample should have, since chance decides how many are drawn."""
    return float(size + 4 * size**0.5)


def _sample(task: Task, names: Sequence[str], size: int, available: int) -> pa.Table:
    """Exactly `size` rows or just under: those that the database draws too many are cut here."""
    counts = task.table.class_counts(task.target, MOST_CLASSES) if task.target else None
    wanted = rows_to_draw(size)
    rates: dict[Any, float] | float = min(1.0, wanted / available)
    if counts is not None:
        counts.pop(None, None)
        floor = min(RARE_CLASS_ROWS, size / (2 * len(counts)))
        rates = {value: min(1.0, max(wanted / available, floor / n)) for value, n in counts.items()}
    drawn = task.table.draw(names, task.target, rates, task.seed)
    order = np.random.default_rng(task.seed).permutation(drawn.num_rows)
    if counts is not None:
        classes = _encode_label(drawn[task.label])[order]
        _, place, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        order = order[np.argsort(sizes[place] > floor, kind="stable")]  # rare classes are cut last
    return drawn.take(np.sort(order[:size]))
