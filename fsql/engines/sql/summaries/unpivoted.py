"""Many contingency tables from one scan of a warehouse: each row becomes a row for each table.

Warehouses allow few grouping sets, or copy the whole row for each. This needs one narrow GROUP BY.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.common.groups import rows_by_group
from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.syntax import DOUBLE, INTEGER, Node, sql
from fsql.engines.sql.table import SqlTable, TooLong, restored
from fsql_udfs.common.arrays import Floats


class Crosstab(NamedTuple):
    """A contingency table to count."""

    axes: Sequence[SqlColumn]
    ranged: SqlColumn | None = None  # a column whose least and greatest value in each cell are wanted


class Cells(NamedTuple):
    """The nonzero cells of a contingency table."""

    values: list[pa.Array]  # of each axis
    weights: Floats
    ends: list[pa.Array]  # the least and greatest value of the `ranged` column, as stored; or nothing


def count_unpivoted(
    table: SqlTable, purpose: str, tables: Sequence[Crosstab], weight: Node | None
) -> Iterator[Cells]:
    """Yield the cells of each table, in order."""
    start, step = 0, table.dialect.most_unpivoted
    with table.progress.bar("tables", len(tables)) as advance:
        while some := tables[start : start + step]:
            try:
                found = _count(table, purpose, some, weight)
            except TooLong:
                if len(some) == 1:
                    raise
                step = (len(some) + 1) // 2
                continue
            yield from found
            start += len(some)
            advance(len(some))


def _count(table: SqlTable, purpose: str, tables: Sequence[Crosstab], weight: Node | None) -> list[Cells]:
    """Count some tables in one statement. Each source column is `k0`, `k1`, ... before it is unpivoted."""
    used = dict.fromkeys(column for axes, ranged in tables for column in (*axes, ranged) if column)
    names = {column: f"k{place}" for place, column in enumerate(used)}
    shared = [axis for axis in dict.fromkeys(tables[0].axes) if all(axis in one.axes for one in tables)]

    # The other axes share output columns by type, which keeps the result narrow.
    outputs = [{axis: names[axis] for axis in shared} for _ in tables]
    storages, lists = {names[axis]: axis.storage for axis in shared}, dict[str, dict[int, str]]()
    for place, (axes, ranged) in enumerate(tables):
        seen = Counter[pa.DataType]()
        for axis in dict.fromkeys(axis for axis in axes if axis not in shared):
            name = outputs[place][axis] = f"x{syntax.STORAGES.index(axis.storage)}_{seen[axis.storage]}"
            lists.setdefault(name, {})[place], storages[name] = names[axis], axis.storage
            seen[axis.storage] += 1
        if ranged:
            name = _range_name(ranged)
            lists.setdefault(name, {})[place], storages[name] = names[ranged], ranged.storage
    if not lists:  # every axis is shared, but `unpivot` needs a list
        lists["unused"], storages["unused"] = {}, INTEGER

    listed = [column.value.as_(name) for column, name in names.items()]
    rows = syntax.once(table.select(*listed, *([] if weight is None else [weight.as_("w")])))
    entries = {
        name: [
            exp.column(own[place]) if place in own else syntax.cast(exp.null(), storages[name])
            for place in range(len(tables))
        ]
        for name, own in lists.items()
    }
    kept = [*(names[axis] for axis in shared), *([] if weight is None else ["w"])]
    cells = syntax.unpivot(rows, kept, entries, "fsql_cells")
    ranges = [name for name in storages if name.startswith("r")]
    groups = [name for name in storages if name not in ranges]
    ends = [function(this=exp.column(name)) for name in ranges for function in (exp.Min, exp.Max)]
    query = exp.select("place", sql("COUNT(*)" if weight is None else "SUM(w)"), *groups, *ends)
    query = query.from_(cells, copy=False).group_by("place", *groups, copy=False)
    types = [storages[name] for name in (*groups, *np.repeat(ranges, 2))]
    places, weights, *values = table.fetch(purpose, query, [INTEGER, DOUBLE, *types])

    members = rows_by_group(places.to_numpy(), len(tables))
    found = []
    for (axes, ranged), own, at in zip(tables, outputs, members, strict=True):
        stored = [values[groups.index(own[axis])].take(at) for axis in axes]
        first = len(groups) + 2 * ranges.index(_range_name(ranged)) if ranged else len(values)
        extremes = [one.take(at) for one in values[first : first + 2]]
        found.append(Cells(restored(axes, stored), weights.to_numpy()[at], extremes))
    return found


def _range_name(column: SqlColumn) -> str:
    return f"r{syntax.STORAGES.index(column.storage)}"
