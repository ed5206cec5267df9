"""The first scan of a warehouse table, which counts its rows and samples them without knowing their number.

The rows are grouped by a hash into a fixed number of slots, and one row of each slot is kept. So the
server needs little memory, and the sample does not depend on the order of the rows. Equal rows count once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.engines.arrow.table import MemoryTable
from fsql.engines.sql import syntax
from fsql.engines.sql.summaries.buckets import ValueSample
from fsql.engines.sql.syntax import DOUBLE, INTEGER, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.common.arrays import Floats

_SLOTS = 8_191  # a prime, so that a row's slot says nothing of its chance within it
# An exponential variable whose rate is the weight. A row has the least one in proportion to its weight.
_WEIGHTED_KEY = "-LN((ABS(h % 1073741824) + 1) / :span) / w"


@dataclass(frozen=True)
class FirstScan:
    """The number of rows with a label and without one, and a sample of the first."""

    used: int
    skipped: int
    sample: dict[str, pa.Array]  # as stored
    weights: Floats  # the sampling weights
    distinct: float  # an estimate of the distinct rows, which errs on the high side

    def values(self, name: str) -> ValueSample:
        """The sample of one ordered column."""
        rate = min(1.0, len(self.weights) / max(self.distinct, 1))
        return ValueSample.of(self.sample[name], self.weights, rate or 1)


def first_scan(table: SqlTable, names: Sequence[str], label: str | None, weight: str | None) -> FirstScan:
    """Sample some columns, in proportion to any weight. Rows that were drawn earlier spare the scan."""
    if found := _from_earlier_draw(table, names, label, weight):
        return found
    columns = [table.stored[name] for name in names]
    aliases = [exp.column(f"c{place}") for place in range(len(columns))]
    read = table.usable(None, weight).select(
        *(column.value.as_(alias.name) for column, alias in zip(columns, aliases, strict=True))
    )
    hashed = syntax.hashed(aliases, [column.storage for column in columns], 0)
    rows = exp.select(*aliases, hashed.as_("h"))
    key, slot = exp.column("h"), sql("ABS(h % :slots)", slots=_SLOTS)
    if label is not None:
        slot = sql("CASE WHEN :y IS NOT NULL THEN :slot END", y=aliases[names.index(label)], slot=slot)
    if weight is not None:
        read.select(table.stored[weight].number.as_("w"), copy=False)
        rows.select("w", copy=False)
        key = sql(_WEIGHTED_KEY, span=2.0**30 + 1)
    rows.from_(read.subquery("fsql_rows", copy=False), copy=False)
    keyed = exp.select("*", slot.as_("slot"), key.as_("k")).from_(rows.subquery("fsql_hashed", copy=False))
    held = "COUNT(*)" if weight is None else "SUM(w)"
    query = exp.select("slot", "COUNT(*)", held, syntax.least_row(aliases, exp.column("k")))
    query = query.from_(keyed.subquery("fsql_slots", copy=False), copy=False).group_by("slot", copy=False)
    types = [INTEGER, INTEGER, DOUBLE, *(column.storage for column in columns)]
    slots, counts, totals, *values = table.fetch("Count the rows, and sample them", query, types)
    order = slots.fill_null(_SLOTS).to_numpy().argsort()[: len(slots) - slots.null_count]
    sizes = counts.to_numpy()[order]
    sample = {name: one.take(order) for name, one in zip(names, values, strict=True)}
    if weight is None and len(order) == _SLOTS and sizes.max() < 5 * sizes.mean():  # few rows are equal
        table.keep_preview(sample, label)
    used = int(sizes.sum())
    weights = np.ones(len(order)) if weight is None else totals.to_numpy()[order]
    skipped, used = int(counts.to_numpy().sum()) - used, round(used * table.scale)
    # Empty slots show how few distinct rows there are, as in linear counting.
    distinct = -_SLOTS * log1p(-len(order) / _SLOTS) if len(order) < _SLOTS else used
    return FirstScan(used, skipped, sample, weights, min(used, distinct))


def _from_earlier_draw(
    table: SqlTable, names: Sequence[str], label: str | None, weight: str | None
) -> FirstScan | None:
    """`first_scan` from an earlier sample of this table, or of the one that it recodes for `missing=`."""
    origin, recodings = table.recoded_from or (table, {})
    if table.drawn_before(names, label):
        origin, recodings = table, {}
    if not isinstance(origin, SqlTable) or label in recodings or not origin.same_rows(table):
        return None
    drawn = origin.drawn_before(names, label)
    if drawn is None or drawn.weight is not table.stored.get(weight or ""):
        return None
    columns = [origin.stored[name] for name in names]
    values, weights = drawn.subsample(columns, 2 * _SLOTS)
    sample = dict(zip(names, values, strict=True))
    for name in recodings.keys() & sample.keys():
        if not table.stored[name].continuous:
            return None
        rows = MemoryTable(pa.table({name: origin.stored[name].restore(sample[name])}))
        recoded = rows.recoded({name: recodings[name]}).draw([name], None, 1.0, 0)
        sample[name] = table.stored[name].store(recoded[name].combine_chunks())
    used, skipped = origin.count(label)
    return FirstScan(used, skipped, sample, weights, used)
