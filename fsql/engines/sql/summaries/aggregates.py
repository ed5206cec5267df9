"""Many aggregates over one grouping, in as few statements as a select list allows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.syntax import DOUBLE, Node, sql
from fsql.engines.sql.table import NeedsRows, SqlTable, TooLong, restored
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.errors import FsqlError

_IF_EMPTY: dict[type, float] = {exp.Min: np.inf, exp.Max: -np.inf}


class Measure(NamedTuple):
    """An aggregate of the product of some doubles. A shared factor is computed once for each row."""

    factors: Sequence[Node]
    function: type[exp.Expression] = exp.Sum


def total(weight: Node | None, *factors: Node) -> Measure:
    """The weighted sum of a product, over the rows in which no factor is NULL."""
    listed = [*([] if weight is None else [weight]), *factors]
    return Measure(listed, exp.Sum if listed else exp.Count)


def indicator(test: Node) -> Node:
    """1 where a test holds, and NULL elsewhere."""
    return sql("CASE WHEN :test THEN :one END", test=test, one=1.0)


def aggregate(
    table: SqlTable, purpose: str, groups: Sequence[SqlColumn], measures: Sequence[Measure]
) -> tuple[list[pa.Array], Floats]:
    """Run a GROUP BY. Returns the groups, ascending, and a row of measures for each. An empty sum is 0."""
    most = table.dialect.most_columns - len(groups) - 1
    while True:
        try:
            return _aggregate(table, purpose, groups, list(_batches(measures, most)))
        except TooLong:
            if (most := min(most, len(measures)) // 2) < 1:
                raise


def _aggregate(
    table: SqlTable, purpose: str, groups: Sequence[SqlColumn], batches: Sequence[Sequence[Measure]]
) -> tuple[list[pa.Array], Floats]:
    numbered = not table.dialect.warehouse and any(group.value.find(exp.RowNumber) for group in groups)
    if len(batches) > 1 and numbered:
        raise NeedsRows  # each statement may have its own plan, and so number the rows differently
    # Each statement also counts its rows, since sums over different rows could be impossible together.
    counted = [total(None)] if len(batches) > 1 else []
    queries = [_statement(table, groups, [*some, *counted]) for some in batches]
    if table.dialect.warehouse:  # none is paid for until all are known to fit
        for query in queries[1:]:
            table.statement(query)
    keys: list[pa.Array] = []
    found: list[Floats] = []
    for some, query in zip(batches, queries, strict=True):
        types = [*(group.storage for group in groups), *[DOUBLE] * (len(some) + len(counted))]
        result = table.fetch(purpose, query, types)
        end = len(groups) + len(some)
        if found and result[: len(groups)] + result[end:] != keys:
            raise FsqlError(
                f"The rows of {table.name} changed between two scans. Store them in a table first."
            )
        keys = result[: len(groups)] + result[end:]
        found += [
            values.fill_null(_IF_EMPTY.get(measure.function, 0.0)).to_numpy()
            for measure, values in zip(some, result[len(groups) : end], strict=True)
        ]
    return restored(groups, keys), np.array(found).T


def _batches(measures: Sequence[Measure], most: int) -> Iterator[Sequence[Measure]]:
    """Split the measures so that no batch has much over `most` of them, or of their distinct factors."""
    start, factors = 0, set[int]()
    for place, measure in enumerate(measures):
        if max(place - start, len(factors)) >= most:
            yield measures[start:place]
            start, factors = place, set()
        factors.update(map(id, measure.factors))
    yield measures[start:]


def _statement(table: SqlTable, groups: Sequence[SqlColumn], measures: Sequence[Measure]) -> Node:
    factors = {id(factor): factor for measure in measures for factor in measure.factors}
    names = {key: f"v{place}" for place, key in enumerate(factors)}
    keys = [f"g{place}" for place in range(len(groups))]
    inner = [group.value.as_(key) for group, key in zip(groups, keys, strict=True)]
    inner += [factor.as_(names[key]) for key, factor in factors.items()]
    aggregates = [
        function(this=syntax.product([exp.column(names[id(f)]) for f in listed]) if listed else exp.Star())
        for listed, function in measures
    ]
    query = exp.Select(expressions=[*map(exp.column, keys), *aggregates])
    query.from_(syntax.once(table.select(*inner or [exp.convert(1).as_("one")])), copy=False)
    order = [exp.Ordered(this=exp.convert(place + 1), nulls_first=False) for place in range(len(keys))]
    return query.group_by(*keys, copy=False).order_by(*order, copy=False) if keys else query
