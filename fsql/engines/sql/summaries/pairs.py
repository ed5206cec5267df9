"""Summaries of pairs and triples of columns from SQL."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.aggregates import aggregate, indicator, total
from fsql.engines.sql.summaries.buckets import values_at
from fsql.engines.sql.summaries.grouping_sets import count_sets
from fsql.engines.sql.summaries.products import scaled
from fsql.engines.sql.syntax import Node, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.accumulators.coding import Coding
from fsql_udfs.accumulators.cross_sums import LevelSums
from fsql_udfs.accumulators.differences import Differences
from fsql_udfs.accumulators.joint import ABSENT, JointCounts
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.kinds import kind_of
from fsql_udfs.kernels.input.keys import MISSING


def _axis(table: SqlTable, coding: Coding, position: int) -> tuple[SqlColumn, Callable[[pa.Array], Ints]]:
    """The column to group by, and a function from its groups to codes. Categories are coded on the client."""
    column, rule = table.stored[coding.names[position]], coding.rules[position]
    cuts = values_at(column, rule.keys[rule.keys != MISSING][1:]) if column.continuous else None
    if cuts is not None:
        places = SqlColumn(syntax.bucket(column.value, cuts), choices=pa.array(np.arange(len(cuts) + 1)))
        return places, lambda groups: groups.fill_null(rule.size - 1).to_numpy()

    def codes(groups: pa.Array) -> Ints:
        found = np.empty(len(groups), np.uint16)
        rule.write(groups, found)
        return found.astype(np.int64)

    return column, codes


def fill_joint_counts(table: SqlTable, joint: JointCounts) -> None:
    """Count each contingency table with one grouping set."""
    coding = joint.coding
    rows, weight = table.usable(coding.label, coding.weight), table.weight(coding.weight)
    axes = {place: _axis(table, coding, place) for place in set(joint.groups.ravel().tolist()) - {ABSENT}}
    groups = [[place for place in group if place != ABSENT] for group in joint.groups.tolist()]
    sets = [tuple(axes[place][0] for place in group) for group in groups]
    for number, values, weights in count_sets(rows, "Count columns against each other", sets, weight):
        codes = {place: axes[place][1](one) for place, one in zip(groups[number], values, strict=True)}
        cells = tuple(
            np.minimum(codes.get(place, 0), size - 1)
            for place, size in zip(joint.groups[number].tolist(), joint.shapes[number], strict=True)
        )
        np.add.at(joint.table(number), cells, weights)


def fill_level_sums(table: SqlTable, sums: LevelSums) -> None:
    """Sum the numbers within each level, with one scan for each category column."""
    coding = sums.coding
    rows, weight = table.usable(coding.label, coding.weight), table.weight(coding.weight)
    starts = np.append(0, np.cumsum(coding.sizes[sums.pairs[:, 0]]))
    for category in np.unique(sums.pairs[:, 0]).tolist():
        axis, codes = _axis(table, coding, category)
        pairs = np.flatnonzero(sums.pairs[:, 0] == category)
        measures = [
            total(weight, *factors)
            for x in (scaled(table, coding, number) for number in sums.pairs[pairs, 1])
            for factors in ([indicator(sql(":x IS NOT NULL", x=x))], [x], [x, x])
        ]
        (groups,), found = aggregate(rows, "Sum each number for each category", [axis], measures)
        for pair, block in zip(pairs, np.hsplit(found, len(pairs)), strict=True):
            np.add.at(sums.sums, starts[pair] + codes(groups), block)


def fill_differences(table: SqlTable, differences: Differences) -> None:
    """Find the pairs of columns that differ in some row, in one scan."""
    measures = []
    for pair in differences.pairs:
        a, b = (table.stored[name] for name in pair)
        alike = a.storage == b.storage or not kind_of(a.arrow).ordered
        left, right = (_comparable(column) if alike else column.number for column in (a, b))
        measures.append(
            total(None, indicator(sql(":a <> :b OR (:a IS NULL) <> (:b IS NULL)", a=left, b=right)))
        )
    _, (found,) = aggregate(table, "Compare columns that look alike", [], measures)
    differences.found |= {pair for pair, count in zip(differences.pairs, found, strict=True) if count}


def _comparable(column: SqlColumn) -> Node:
    """SQL for a column's value; for an enum, its label and not its index."""
    if column.choices is None:
        return column.value
    return syntax.lookup(column.value.copy(), enumerate(column.choices.to_pylist()))
