"""Many contingency tables from few scans, through GROUPING SETS."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import batched
from math import ceil, prod

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.common.groups import rows_by_group
from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.unpivoted import Crosstab, count_unpivoted
from fsql.engines.sql.syntax import DOUBLE, INTEGER, Node, sql
from fsql.engines.sql.table import SqlTable, restored
from fsql_udfs.common.arrays import Floats

Axes = tuple[SqlColumn, ...]  # the columns of one contingency table, and so of one grouping set
Slot = tuple[pa.DataType, int]  # an output column: a type, and the place among a set's axes of that type

_MOST_AXES, _MOST_SETS, _MOST_CELLS = 60, 256, 1_000_000  # in one scan
_SCANS_AT_ONCE = 3  # Postgres does not share one GROUPING SETS among workers, but gives each its own
_UNKNOWN_LEVELS = 30  # assumed for a column that is neither an enum nor bucketed


def count_sets(
    table: SqlTable, purpose: str, sets: Sequence[Axes], weight: Node | None, large: bool = True
) -> Iterator[tuple[int, list[pa.Array], Floats]]:
    """Yield for each set, in any order, its index in `sets` and the values and weights of its nonzero cells.

    The work on a `large` table is cut into scans that can run in parallel.
    """
    if table.dialect.warehouse:
        counted = count_unpivoted(table, purpose, list(map(Crosstab, sets)), weight)
        yield from ((place, cells.values, cells.weights) for place, cells in enumerate(counted))
        return
    requests: dict[frozenset[SqlColumn], list[int]] = {}
    for place, axes in enumerate(sets):
        requests.setdefault(frozenset(axes), []).append(place)
    distinct = [tuple(dict.fromkeys(sets[first])) for first, *_ in requests.values()]
    scans = _scans(distinct, min(_MOST_SETS, ceil(len(distinct) / (_SCANS_AT_ONCE if large else 1))))
    with table.progress.bar("tables", len(distinct)) as advance:
        for together in batched(scans, _SCANS_AT_ONCE, strict=False):
            for axes, values, weights in _counted(table, purpose, together, weight):
                found = dict(zip(axes, restored(axes, values), strict=True))
                for place in requests[frozenset(axes)]:
                    yield place, [found[axis] for axis in sets[place]], weights
                advance(1)


def _scans(sets: Sequence[Axes], most: int) -> list[list[Axes]]:
    """Divide the sets into scans, so that the hash tables of each should fit in the server's memory."""
    scans: list[list[Axes]] = []
    used, cells = set[SqlColumn](), 0.0
    for axes in sets:
        size = prod(_UNKNOWN_LEVELS if axis.choices is None else len(axis.choices) for axis in axes)
        if not scans or len(scans[-1]) == most or len(used.union(axes)) > _MOST_AXES or cells > _MOST_CELLS:
            scans.append([])
            used, cells = set(), 0.0
        scans[-1].append(axes)
        used, cells = used.union(axes), cells + size / 4  # few tables are full
    return scans


def _slots(axes: Axes) -> list[Slot]:
    """The output column of each axis. Sets share columns by type, which keeps the result narrow."""
    seen = Counter[pa.DataType]()
    slots = []
    for axis in axes:
        slots.append((axis.storage, seen[axis.storage]))
        seen[axis.storage] += 1
    return slots


def _counted(
    table: SqlTable, purpose: str, scans: Sequence[Sequence[Axes]], weight: Node | None
) -> Iterator[tuple[Axes, list[pa.Array], Floats]]:
    """Run some scans as one UNION ALL, and split the result by set."""
    sets = [axes for scan in scans for axes in scan]
    slots = list(dict.fromkeys(slot for axes in sets for slot in _slots(axes)))
    firsts = np.cumsum([0, *map(len, scans)]).tolist()
    queries = [_scan(table, scan, first, slots, weight) for scan, first in zip(scans, firsts, strict=False)]
    query = reduce(lambda left, right: exp.union(left, right, distinct=False, copy=False), queries)
    numbers, weights, *values = table.fetch(
        purpose, query, [INTEGER, DOUBLE, *(storage for storage, _ in slots)]
    )
    for axes, rows in zip(sets, rows_by_group(numbers.to_numpy(), len(sets)), strict=True):
        yield axes, [values[slots.index(slot)].take(rows) for slot in _slots(axes)], weights.to_numpy()[rows]


def _scan(
    table: SqlTable, sets: Sequence[Axes], first: int, slots: Sequence[Slot], weight: Node | None
) -> Node:
    """A row for each cell: the number of its set, its weight, and the set's values in their slots."""
    names = {axis: f"k{place}" for place, axis in enumerate(dict.fromkeys(a for axes in sets for a in axes))}
    rows = table.select(*(axis.value.as_(name) for axis, name in names.items()))
    if weight is not None:
        rows.select(weight.as_("w"), copy=False)
    everywhere = set(names).intersection(*sets)
    bits = {axis: 1 << place for place, axis in enumerate(names) if axis not in everywhere}
    absent = [
        sql("GROUPING(:k) * CAST(:bit AS BIGINT)", k=exp.column(names[a]), bit=bit) for a, bit in bits.items()
    ]
    mask = (
        reduce(lambda left, right: exp.Add(this=left, expression=right), absent) if absent else exp.convert(0)
    )
    listed = [exp.Tuple(expressions=[exp.column(names[axis]) for axis in axes]) for axes in sets]
    cells = exp.select(
        mask.as_("mask"), sql("COUNT(*)" if weight is None else "SUM(w)").as_("n"), *names.values()
    )
    cells.from_(syntax.once(rows), copy=False)
    cells.set("group", exp.Group(grouping_sets=[exp.GroupingSets(expressions=listed)]))
    masks = [sum(bit for axis, bit in bits.items() if axis not in axes) for axes in sets]

    def by_set(choices: Sequence[Node | None], storage: pa.DataType) -> Node:
        """An expression that has one of `choices` in the rows of each set, with None for NULL."""
        branches = [(m, c) for m, c in zip(masks, choices, strict=True) if c is not None]
        if not branches:
            return syntax.cast(exp.null(), storage)
        return (
            choices[0]
            if all(c == choices[0] for c in choices)
            else syntax.lookup(exp.column("mask"), branches)
        )

    filled = [{s: exp.column(names[a]) for s, a in zip(_slots(axes), axes, strict=True)} for axes in sets]
    number = by_set([exp.convert(first + place) for place in range(len(sets))], INTEGER)
    values = [by_set([one.get(slot) for one in filled], slot[0]).as_(f"x{n}") for n, slot in enumerate(slots)]
    query = exp.select(number.as_("table_number"), "n", *values)
    return query.from_(cells.subquery("fsql_cells", copy=False))
