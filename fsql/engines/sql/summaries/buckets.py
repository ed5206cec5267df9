"""Cutting a continuous column into buckets of about equal weight, to bound the size of its summary.

A sample places the edges, and the counts over all rows check them. So a tight cluster, a sentinel or a heavy
row that the sample missed costs another scan and no accuracy. Nothing depends on the order of the rows. A
bucket's edge is its least value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.aggregates import Measure, aggregate
from fsql.engines.sql.syntax import DOUBLE, Node, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.accumulators.summaries import sums, values_of
from fsql_udfs.common.arrays import Array, Bools, Floats, Ints
from fsql_udfs.common.layouts import CODE_VALUES

_MOST_SHARES = 4  # a bucket may hold this many times its fair share
_EVEN_CUTS = 120  # evenly spaced, for binnings that go by value; most counts of bins divide it
_LARGEST = np.iinfo(np.int64).max
_IN_ORDER = 3.9e18  # the keys of larger integers keep only some of their bits
_TILES = """
SELECT MIN(v), MAX(v) FROM (
  SELECT v, FLOOR((SUM(n) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING) - n) / :share) AS tile
) AS fsql_tiles GROUP BY tile
"""


@dataclass(frozen=True)
class ValueSample:
    """The distinct values of a column in a sample, ascending and as stored."""

    values: Array
    weights: Floats
    expected: float  # an estimate of the distinct values in all rows, which errs on the high side

    @classmethod
    def of(cls, sampled: pa.Array, weights: Floats, rate: float) -> Self:
        """Summarise a sample. Each value that was drawn once stands for 1 / `rate` distinct values."""
        values, places, counts = np.unique(
            sampled.drop_null().to_numpy(), return_inverse=True, return_counts=True
        )
        held = sums(places, weights[sampled.is_valid().to_numpy(zero_copy_only=False)], len(values))
        return cls(values, held, len(values) + np.count_nonzero(counts == 1) * (1 / rate - 1))


def sample_values(
    table: SqlTable, names: Sequence[str], weight: Node | None, rate: float
) -> dict[str, ValueSample]:
    """Sample the values of some continuous columns, at `rate`."""
    if not names:
        return {}
    rate = min(1.0, rate)
    *sampled, weights = table.sample_distinct([table.stored[name] for name in names], weight_of(weight), rate)
    return {n: ValueSample.of(one, weights.to_numpy(), rate) for n, one in zip(names, sampled, strict=True)}


def weight_of(weight: Node | None) -> Node:
    """The aggregate that gives a group's weight."""
    return sql("COUNT(*)") if weight is None else sql("SUM(:w)", w=weight)


def balanced_edges(values: Array, weights: Floats, buckets: int) -> Array:
    """The edges of about `buckets` buckets of equal weight. A heavy value gets a bucket of its own."""
    share = _share(weights, np.ones(len(weights), bool), buckets)
    held = np.minimum(weights, share)
    opens = np.diff((np.cumsum(held) - held) // share, prepend=-1) > 0
    heavy = values[weights >= share]
    return np.unique(np.concatenate([values[opens], heavy, _after(heavy)]))


def initial_edges(table: SqlTable, samples: dict[str, ValueSample], buckets: int) -> dict[str, Array]:
    """The initial edges for each column: the sample's quantiles, an even grid, and each missing code."""
    if not samples:
        return {}
    numbers = [
        sql("CASE WHEN :x < :code THEN :x END", x=table.stored[name].finite, code=CODE_VALUES[0])
        for name in samples
    ]
    measures = [Measure([number], function) for number in numbers for function in (exp.Min, exp.Max)]
    _, extremes = aggregate(table, "Find the range of each column that has many values", [], measures)
    found = {}
    for (name, some), (low, high) in zip(samples.items(), extremes.reshape(-1, 2), strict=True):
        steps = np.linspace(0, 1, _EVEN_CUTS + 1) if low <= high else np.empty(0)
        even = low * (1 - steps) + high * steps
        doubles = some.values.dtype.kind == "f"
        ends = [-np.inf, *CODE_VALUES, *_after(np.array(CODE_VALUES)), np.inf] if doubles else [-_LARGEST - 1]
        if not doubles:
            even = np.ceil(np.clip(even, -(2.0**63), np.nextafter(2.0**63, 0))).astype(np.int64)
        edges = np.unique(np.concatenate([ends, even, balanced_edges(some.values, some.weights, buckets)]))
        if not doubles:  # only a value that no double holds can lie below the least
            edges[0] = max(int(edges[1]) - 1, -_LARGEST - 1)
        found[name] = edges
    return found


def finer_edges(
    table: SqlTable,
    column: SqlColumn,
    edges: Array,
    cells: pa.Array,
    weights: Floats,
    weight: Node | None,
    buckets: int,
) -> Array | None:
    """Edges that split the buckets which hold too much, or None if the counted `cells` show none."""
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    places = np.searchsorted(edges, column.store(cells).drop_null().to_numpy())
    held = sums(places, weights[present], len(edges))
    single = _after(edges) == np.append(edges[1:], np.inf if edges.dtype.kind == "f" else _LARGEST)
    share = _share(held, single, buckets)
    crowded = np.flatnonzero(~single & (held > _MOST_SHARES * share))
    if not len(crowded):
        return None
    inside = sql(":bucket IN (:crowded)", bucket=column.bucketed(edges).value, crowded=crowded.tolist())
    values = table.only(inside).select(column.value.as_("v"), weight_of(weight).as_("n")).group_by("1")
    query = sql(_TILES, share=share)
    query.find(exp.Window).parent_select.from_(values.subquery("fsql_values"), copy=False)
    found = table.fetch("Split the buckets that hold too much", query, [column.storage] * 2)
    low, high = (ends.to_numpy() for ends in found)
    return np.unique(np.concatenate([edges, low, high, _after(high)]))


def values_at(column: SqlColumn, keys: Ints) -> Array | None:
    """For each key, the least stored value whose key is not below it; None if the keys cannot tell."""
    if column.storage == DOUBLE:
        return values_of(keys)
    low, high = np.full(len(keys), -_LARGEST - 1), np.full(len(keys), _LARGEST)
    for _ in range(64):  # a binary search over all integers
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        enough = keys_of(pa.array(middle)) >= keys
        low, high = np.where(enough, low, _after(middle)), np.where(enough, middle, high)
    return high if np.all(np.abs(high.astype(float)) < _IN_ORDER) else None


def _share(weights: Floats, capped: Bools, buckets: int) -> float:
    """The target weight of a bucket. A `capped` value fills only one bucket, however heavy it is."""
    share = float(weights.sum()) / buckets
    for _ in range(20):
        share = max(float(np.where(capped, np.minimum(weights, share), weights).sum()) / buckets, 1e-300)
    return share


def _after(values: Array) -> Array:
    """The next value that could be stored."""
    if values.dtype.kind != "f":
        return np.asarray(np.minimum(values, _LARGEST - 1) + 1)
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(np.nextafter(values, np.inf))
