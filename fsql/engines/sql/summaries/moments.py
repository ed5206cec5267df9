"""Means and variances from SQL, without cancellation when the mean is large.

Each column is summed about a typical value. If a group's variance is still lost in rounding, the column is
summed again, about the mean of each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.aggregates import Measure, aggregate, indicator, total
from fsql.engines.sql.summaries.snapshots import add_cells, by_segment
from fsql.engines.sql.syntax import DOUBLE, Node, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.common import layouts as lay
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.kinds import kind_of
from fsql_udfs.common.layouts import Family

_FIRST_ROWS = 101  # whose median is the typical value
_SAFE = 1e-3  # the least ratio of the centred sum of squares to the raw one; less loses too many digits
_SAFE_IF_BILLED = 1e-5  # the same for a segment's pooled sum of squares, where a second scan costs money
_AT_ONCE = 150  # columns, when each has windows of its own


@dataclass(frozen=True)
class _Variable:
    """A numeric column, prepared for summing."""

    value: Node  # the column minus `base`, as a double
    base: float  # 0, except for integers so large that a double would lose their last digits
    middle: float  # a typical `value`, about which the sums are taken


def add_moments(table: SqlTable, scan: Scan, label: SqlColumn | None, weight: Node | None) -> None:
    """Add the moments of every feature. Without a label, each feature is its own."""
    columns = [table.stored[name] for name in scan.features]
    paired = scan.family == Family.PAIRS and (label is None or kind_of(label.arrow).ordered)
    groups = [*(table.stored[name] for name in scan.by), *([] if paired or label is None else [label])]
    numeric = [place for place, column in enumerate(columns) if kind_of(column.arrow).ordered]
    partner = [label] if paired and label is not None else []
    variables = _variables(table, [*(columns[place] for place in numeric), *partner])
    sums = {
        place: [variable, *variables[len(numeric) :]]
        for place, variable in zip(numeric, variables, strict=False)
    }

    def add(some: Sequence[int], recentred: bool) -> list[int]:
        """Add the features at these positions, and return those whose sums lost too many digits."""
        measures = [
            m for place in some for m in _measures(sums[place], weight, groups if recentred else None)
        ]
        purpose = (
            "Sum again, about each group's own middle" if recentred else "Sum each feature and its square"
        )
        ranged = [*(sums[place][0] for place in some), *variables[len(numeric) :]] if label else []
        ends = [Measure([variable.value], function) for variable in ranged for function in (exp.Min, exp.Max)]
        values, found = aggregate(table, purpose, groups, [total(None), *measures, *ends])
        found, extremes = np.hsplit(found, [1 + len(measures)])
        extremes = extremes + np.repeat([variable.base for variable in ranged], 2)
        ranges = {
            place: np.hstack([extremes[:, 2 * i : 2 * i + 2], extremes[:, 2 * len(some) :]])
            for i, place in enumerate(some if label else [])
        }
        segments = by_segment(values[: len(scan.by)], len(found))
        classes = values[-1] if len(values) > len(scan.by) else None
        pools = [members for _, members in segments] if table.billed else None
        unsafe, blocks = [], dict(zip(some, np.hsplit(found[:, 1:], len(some) or 1), strict=False))
        for place in some if recentred else range(len(columns)):
            numbers, safe = np.zeros((len(found), (lay.PAIR_WIDTH if paired else lay.CLASS_WIDTH) - 2)), True
            if place in blocks:
                numbers, safe = _moments(
                    blocks[place], sums[place], paired, recentred, ranges.get(place), pools
                )
            if safe or recentred:
                x = columns[place].restore(pa.array([], columns[place].storage))
                y_type = (label or columns[place]).arrow
                add_cells(scan, place, segments, x, classes, numbers, y_type, found[:, 0], ranges.get(place))
            else:
                unsafe.append(place)
        return unsafe

    unsafe = add(numeric, recentred=False)
    for some in batched(unsafe, _AT_ONCE, strict=False):
        add(some, recentred=True)


def _variables(table: SqlTable, columns: Sequence[SqlColumn]) -> list[_Variable]:
    if not columns:
        return []
    query = table.select(*(column.finite for column in columns)).limit(_FIRST_ROWS)
    first_rows = table.fetch("Find a typical value of each column", query, [DOUBLE] * len(columns))
    variables = []
    for column, some in zip(columns, first_rows, strict=True):
        values = np.sort(some.drop_null().to_numpy())
        middle = float(values[len(values) // 2]) if len(values) else 0.0
        if column.storage != DOUBLE and 2**52 <= abs(middle) < 2**63:
            near = syntax.cast(sql(":x - :base", x=column.value, base=int(middle)), DOUBLE)
            variables.append(_Variable(near, middle, 0.0))
        else:
            variables.append(_Variable(column.number, 0.0, middle))
    return variables


def _measures(
    variables: Sequence[_Variable], weight: Node | None, groups: Sequence[SqlColumn] | None
) -> list[Measure]:
    """One feature's aggregates: weight, sums, squares, cross-product and, with `groups`, their means."""
    x, *others = (variable.value for variable in variables)
    values = [x, *(sql("CASE WHEN :x IS NOT NULL THEN :y END", x=x, y=y) for y in others)]
    origins = [
        variable.middle if groups is None else _middle(v, groups)
        for variable, v in zip(variables, values, strict=True)
    ]
    deviations = [
        sql(":x - :origin", x=value, origin=origin) for value, origin in zip(values, origins, strict=True)
    ]
    count = (
        Measure(deviations[:1], exp.Count)
        if weight is None
        else total(weight, indicator(sql(":x IS NOT NULL", x=x)))
    )
    measures = [count, *(total(weight, *[deviation] * power) for deviation in deviations for power in (1, 2))]
    measures += [total(weight, *deviations)] if others else []
    return measures + ([] if groups is None else [Measure([origin], exp.Max) for origin in origins])


def _middle(value: Node, groups: Sequence[SqlColumn]) -> Node:
    """A group's mean, held within its range so that a constant comes out exactly."""
    mean, low, high = (
        exp.Window(
            this=function(this=value.copy()),
            partition_by=[syntax.partition_key(group.value, group.storage) for group in groups],
            over="OVER",
        )
        for function in (exp.Avg, exp.Min, exp.Max)
    )
    clamped = "CASE WHEN :mean < :low THEN :low WHEN :mean > :high THEN :high ELSE :mean END"
    return sql(clamped, mean=mean, low=low, high=high)


def _moments(
    found: Floats,
    variables: Sequence[_Variable],
    paired: bool,
    recentred: bool,
    extremes: Floats | None,
    pools: Sequence[Ints] | None,
) -> tuple[Floats, bool]:
    """The results of `_measures` as the fields of a summary's cells, and whether they kept enough digits.

    `extremes` holds each group's least and greatest value. Where a second scan would be billed, `pools` lists
    the groups of each segment, and only their pooled variance must keep its digits.
    """
    weight, safe = found[:, 0], True
    numbers = [weight]
    with np.errstate(all="ignore"):
        for place, variable in enumerate(variables):
            first, second = found[:, 1 + 2 * place], found[:, 2 + 2 * place]
            about = found[:, place - len(variables)] if recentred else np.full(len(found), variable.middle)
            origin, squares = variable.base + about, second - first * (first / weight)
            mean, lost = first / weight + (about - (origin - variable.base)), squares < _SAFE * second
            if extremes is not None and not paired and not variable.base:  # a constant needs no second scan
                low, high = extremes[:, :2].T
                constant = (low == high) & np.isfinite(low)
                origin, lost = np.where(constant, low, origin), lost & ~constant
                mean, squares = np.where(constant, 0, mean), np.where(constant, 0, squares)
            for members in pools or ():
                lost[members] &= np.nansum(squares[members]) < _SAFE_IF_BILLED * second[members]
            safe &= not np.any(lost)
            numbers += [origin, mean, np.maximum(squares, 0)]
        if len(variables) == 2:
            numbers.append(found[:, 5] - found[:, 1] * (found[:, 3] / weight))
        elif paired:
            numbers += [*numbers[1:], numbers[-1]]
    return np.stack(numbers, axis=1), safe
