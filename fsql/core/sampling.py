"""Sampling: which rows a method gets when the table has more than `max_rows`.

Rows are drawn in proportion to their weight. A rare class is a stratum of its own, drawn at a higher rate.
The rows are then weighted back, so that each stratum has the share that it has in the table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fsql.core.task import Task
from fsql.engines.arrow.table import places_among
from fsql.engines.base import MOST_CLASSES
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.accumulators.summaries import sums
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.kinds import as_numbers
from fsql_udfs.common.layouts import Family

MOST_ROWS = 100_000  # no method's `max_rows` is greater by default
RARE = 0.2  # of the mean size of a class
_EVERY_ROW = 1e30  # a rate that keeps a row of any weight, and that SQL can multiply


class Total(NamedTuple):
    """The count and the weight of some rows that have a label and a positive weight."""

    rows: int
    weight: float


@dataclass(frozen=True)
class Drawn:
    """Rows that have a label and a positive weight."""

    rows: pa.Table
    weights: Floats | None = None  # with them, the rows estimate the whole table
    within_strata: Floats | None = None  # the weights, but with rare classes as common as they were drawn
    sampled_from: int | None = None


def draw(task: Task, columns: Sequence[str], size: int) -> Drawn:
    """All rows, or a sample of at most `size`. `columns` must include the label and the weight.

    The weights of a sample are scaled so that a row of a common class counts about 1.
    """
    stratified = task.target is not None and (task.classification or two_valued(task))
    classes = class_totals(task) if stratified else {}
    whole = _sum(list(classes.values()) or list(_totals(task, by_class=False).values()))
    if whole.rows <= size:
        rows, weights = _with_weight(task, task.row_table.draw(columns, task.target, 1.0, task.seed))
        found = None if task.weight is None else weights / _unit(task, weights, 1.0)
        return Drawn(rows, found, found)

    rare = _rows_for_rare_classes(classes, whole, size)
    rest = _sum([total for value, total in classes.items() if value not in rare] or [whole])
    totals = [rest, *(classes[value] for value in rare)]
    wanted = [with_margin(size) - sum(rare.values()), *rare.values()]
    rates = np.array([_rate(*pair) for pair in zip(wanted, totals, strict=True)])
    by_class = dict(zip([None, *rare], rates.tolist(), strict=True))
    sample = task.row_table.draw(columns, task.target, by_class, task.seed, task.weight)
    rows, weights = _with_weight(task, sample)
    stratum = _strata(task, rows, list(rare))
    certain = weights * rates[stratum] >= 1

    # Chance decides how many rows are drawn. Those that are too many are cut from the common classes.
    order = np.random.default_rng(task.seed).random(len(weights)) + (stratum == 0) + 2 * ~certain
    kept = np.sort(np.argsort(order)[:size])
    rows, weights, stratum, certain = rows.take(kept), weights[kept], stratum[kept], certain[kept]

    units = np.ones(len(totals))
    for number in np.unique(stratum):
        own = stratum == number
        if (by_chance := own & ~certain).any():  # these share the weight that the certain rows leave
            left = (totals[number].weight - weights[own & certain].sum()) / by_chance.sum()
            weights[by_chance] = units[number] = max(left, weights[by_chance].mean())
        units[number] = _unit(task, weights[own], units[number])
    overall, within_strata = weights / units[0], weights / units[stratum]
    return Drawn(rows, _none_if_all_ones(overall), _none_if_all_ones(within_strata), whole.rows)


def two_valued(task: Task) -> bool:
    """Whether the label has at most two values. They are classes even to a model that regresses on them."""
    counts = task.table.class_counts(task.label, 3)
    return counts is not None and len(counts.keys() - {None}) <= 2


def with_margin(size: float) -> float:
    """How many rows to ask for, so that chance seldom gives fewer than `size`."""
    return float(size + 4 * size**0.5)


def class_totals(task: Task) -> dict[Any, Total]:
    """The rows and the weight of each class; none if the label has over 1,000 values."""
    counts = task.table.class_counts(task.label, MOST_CLASSES)
    if counts is None or task.weight is None:
        return {value: Total(rows, rows) for value, rows in (counts or {}).items() if value is not None}
    return _totals(task, by_class=True)


def _totals(task: Task, by_class: bool) -> dict[Any, Total]:
    if task.weight is None:
        rows, _ = task.table.count(task.target)
        return {None: Total(rows, rows)}
    by, label = ([task.label], None) if by_class else ([], task.target)
    scan = task.table.reduce(Scan([task.weight], label, task.weight, Family.PAIRS, by))
    found = scan.summaries()
    weights = sums(found.owner, found.weights, len(found)).tolist()
    totals = zip(scan.segments, map(Total, found.headers["rows"].tolist(), weights), strict=True)
    return {key[0] if by else None: total for key, total in totals if total.rows and None not in key}


def _sum(totals: Sequence[Total]) -> Total:
    return Total(sum(total.rows for total in totals), sum(total.weight for total in totals))


def _rows_for_rare_classes(classes: Mapping[Any, Total], whole: Total, size: int) -> dict[Any, float]:
    """Rare classes share half of the sample equally. What one cannot fill goes to the larger ones."""
    rare = [value for value, total in classes.items() if total.weight < RARE * whole.weight / len(classes)]
    left, rows = size / 2, {}
    for done, value in enumerate(sorted(rare, key=lambda value: classes[value].rows)):
        rows[value] = min(classes[value].rows, left / (len(rare) - done))
        left -= rows[value]
    return rows


def _rate(wanted: float, total: Total) -> float:
    """The chance of being drawn, for each unit of weight."""
    return _EVERY_ROW if wanted >= total.rows else wanted / total.weight


def _with_weight(task: Task, rows: pa.Table) -> tuple[pa.Table, Floats]:
    """The rows whose weight is positive, and their weights."""
    if task.weight is None:
        return rows, np.ones(rows.num_rows)
    weights = as_numbers(rows[task.weight])
    return rows.filter(weights > 0), weights[weights > 0]


def _strata(task: Task, rows: pa.Table, rare: list[Any]) -> Ints:
    """For each row, 0 in a common class, and 1, 2, ... in the rare ones."""
    if not rare:
        return np.zeros(rows.num_rows, np.int64)
    return places_among(rows[task.label].combine_chunks(), rare) + 1


def _unit(task: Task, weights: Floats, of_frequencies: float) -> float:
    """The weight that is worth one row. Sampling weights divided by it sum to the effective rows."""
    if task.weight_kind != "sampling" or not len(weights):
        return of_frequencies
    return float(weights @ weights / weights.sum())


def _none_if_all_ones(weights: Floats) -> Floats | None:
    return None if np.all(weights == 1) else weights
