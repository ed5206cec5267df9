"""A `Scan` from SQL: exact for a segment of up to 100,000 rows, and through buckets for a larger one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.aggregates import Measure, aggregate, indicator, total
from fsql.engines.sql.summaries.buckets import (
    balanced_edges,
    finer_edges,
    initial_edges,
    sample_values,
    values_at,
)
from fsql.engines.sql.summaries.grouping_sets import count_sets
from fsql.engines.sql.summaries.moments import add_moments
from fsql.engines.sql.summaries.snapshots import add_counts, by_segment
from fsql.engines.sql.syntax import INTEGER, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.accumulators.scan import Scan, Snapshot
from fsql_udfs.accumulators.segments import Key, segment_keys
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.binning.levels import mark_level_starts
from fsql_udfs.common import layouts as lay
from fsql_udfs.common.arrays import Array
from fsql_udfs.common.errors import BadWeightError
from fsql_udfs.common.layouts import Family
from fsql_udfs.kernels.input.keys import MISSING, WIDE
from fsql_udfs.kernels.tally import TALLY

FEW_VALUES = 4_096  # a column with no more is grouped by value, however many rows there are
_BUCKETS, _LABEL_BUCKETS = 2_048, 80  # for a feature and a label with more
_SAMPLE_ROWS = 16 * _BUCKETS  # the sample that places the buckets
_LEAST_WEIGHT = 1e-50  # of the heaviest weight; the fourth power of less would underflow
_MOST_ROUNDS = 8  # of splitting buckets; each shrinks the heaviest about 2,000-fold


def fill_scan(table: SqlTable, scan: Scan) -> None:
    """Summarise each feature in each segment."""
    sizes = count_rows(table, scan)
    rows = table.usable(scan.target, scan.weight)
    large = [key for key, size in sizes.items() if size > lay.EXACT_CELLS] if continuous(table, scan) else []
    for key in large:
        _bucketed(rows.segment(scan.by, key) if scan.by else rows, scan, sizes.pop(key))
    if size := sum(sizes.values()):
        _exact(rows.without_segments(scan.by, large), scan, size)


def count_rows(table: SqlTable, scan: Scan) -> dict[Key, int]:
    """Record in the scan how many rows each segment uses and skips, and return the numbers used.

    Without weights, the rows used are recorded with the cells instead, so that the two agree even if the
    table changes between statements.
    """
    label = exp.convert(1) if scan.target is None else table.stored[scan.target].value
    weight = exp.convert(1) if scan.weight is None else table.stored[scan.weight].number
    tests = (":y IS NOT NULL AND :w > 0", ":y IS NULL", ":w < 0 OR :w = :infinity")
    measures = [total(None, indicator(sql(test, y=label, w=weight, infinity=np.inf))) for test in tests]
    measures += [] if scan.weight is None else [Measure([weight], exp.Max)]
    values, counts = aggregate(table, "Count the rows", [table.stored[name] for name in scan.by], measures)
    if counts[:, 2].any():
        raise BadWeightError(lay.PROBLEMS[lay.BAD_WEIGHT])
    segments = segment_keys(pa.table(values, list(scan.by))) if scan.by else [()]
    scan.add_segments(segments)
    rows = int(counts[:, 0].sum())
    tallies = _tallies(table, scan, rows, float(counts[:, 3].max())) if scan.weight and rows else {}
    for segment, (used, skipped) in zip(segments, counts[:, :2].astype(np.int64).tolist(), strict=True):
        header = {"rows": used if scan.weight else 0, "skipped": skipped}
        snapshot = Snapshot(header, np.empty((0, 0), np.int64), tally=tallies.get(segment))
        for position in range(len(scan.features)):
            scan.absorb(position, snapshot, segment)
    return dict(zip(segments, np.rint(counts[:, 0] * table.scale).astype(np.int64).tolist(), strict=True))


def _tallies(table: SqlTable, scan: Scan, rows: int, heaviest: float) -> dict[Key, Array]:
    """Each segment's sums of powers of the weights: for each class, unless there are too many classes."""
    table, weight = table.usable(scan.target, scan.weight), table.stored[scan.weight or ""].number
    by = [table.stored[name] for name in scan.by]
    label = [] if scan.target is None else [table.stored[scan.target]]
    if label and rows > lay.EXACT_CELLS:
        groups = table.select(*(column.value.as_(f"g{i}") for i, column in enumerate([*by, *label])))
        some = groups.distinct().limit(lay.EXACT_CELLS + 1).subquery("fsql_groups")
        (count,) = table.fetch("Count the label's values", exp.select("COUNT(*)").from_(some), [INTEGER])
        label = label if count[0].as_py() <= lay.EXACT_CELLS else []
    limits = {"least": heaviest * _LEAST_WEIGHT, "most": heaviest, "little": _LEAST_WEIGHT}
    share = sql("CASE WHEN :w > :least THEN :w / :most ELSE :little END", w=weight, **limits)
    fractional = indicator(sql(":w <> FLOOR(:w) OR :w >= :wide", w=weight, wide=WIDE))
    measures = [Measure([share], exp.Max), *(total(None, *[share] * power) for power in (1, 2, 4))]
    values, sums = aggregate(
        table, "Sum the weights' powers", [*by, *label], [*measures, total(None, fractional)]
    )
    tally, most = np.empty(len(sums), TALLY), sums[:, 0]
    tally["key"], tally["heaviest"] = keys_of(values[-1]) if label else MISSING, most * heaviest
    for place, (field, power) in enumerate({"sum": 1, "squares": 2, "fourths": 4}.items(), 1):
        tally[field] = sums[:, place] / most**power
    tally["fractional"] = sums[:, 4] > 0
    return {segment: tally[members] for segment, members in by_segment(values[: len(by)], len(tally))}


def continuous(table: SqlTable, scan: Scan) -> list[str]:
    """The numbers and times whose distinct values the summary lists, and which may have very many."""
    by_family = {Family.COUNTS: [*scan.features, scan.target], Family.CLASSES: [scan.target]}
    listed = by_family.get(scan.family, [])
    return [name for name in dict.fromkeys(listed) if name is not None and table.stored[name].continuous]


def _exact(table: SqlTable, scan: Scan, rows: int) -> None:
    """Summarise exactly. Columns with nearly a value for each row are streamed, as grouping saves nothing."""
    names = continuous(table, scan) if rows > FEW_VALUES else []
    sampled = sample_values(table, names, None, FEW_VALUES / rows)
    many = {name for name, some in sampled.items() if some.expected > FEW_VALUES}
    streamed = [place for place, name in enumerate(scan.features) if {name, scan.target} & many]
    if streamed:
        stream_features(table, scan, streamed)
    label = None if scan.target is None else table.stored[scan.target]
    grouped = sorted(set(range(len(scan.features))) - set(streamed))
    if scan.family == Family.COUNTS:
        _add_counts(table, scan, grouped, label, {}, _BUCKETS, rows > lay.EXACT_CELLS)
    elif grouped:
        add_moments(table, scan, label, table.weight(scan.weight))


def stream_features(table: SqlTable, scan: Scan, positions: Sequence[int]) -> None:
    """Summarise some features on the client."""
    features = [scan.features[place] for place in positions]
    part = table.stream(Scan(features, scan.target, scan.weight, scan.family, scan.by))
    places = ((segment, place) for segment in part.segments for place in positions)
    for (segment, place), snapshot in zip(places, part.snapshots(), strict=True):
        snapshot.header.update({"skipped": 0} | ({"rows": 0} if scan.weight else {}))
        scan.absorb(place, replace(snapshot, tally=None), segment)


def _bucketed(table: SqlTable, scan: Scan, rows: int) -> None:
    """Summarise one large segment, with the columns that have many values cut into buckets."""
    sampled = sample_values(table, continuous(table, scan), table.weight(scan.weight), _SAMPLE_ROWS / rows)
    label = None if scan.target is None else table.stored[scan.target]
    counting = scan.family == Family.COUNTS
    if scan.target in sampled and sampled[scan.target].expected > 2 * _LABEL_BUCKETS:
        label = _bucketed_label(table, scan.target, scan.weight, _LABEL_BUCKETS if counting else _BUCKETS)
    if not counting:
        return add_moments(table, scan, label, table.weight(scan.weight))
    buckets = _BUCKETS // (2 if label is not None and label.continuous and label.choices is not None else 1)
    many = {
        name: sampled[name]
        for name in scan.features
        if name in sampled and sampled[name].expected > FEW_VALUES
    }
    return _add_counts(
        table, scan, range(len(scan.features)), label, initial_edges(table, many, buckets), buckets
    )


def _bucketed_label(table: SqlTable, name: str, weight: str | None, buckets: int) -> SqlColumn:
    """The label in buckets whose edges include those of its default bins, so that those bins stay exact."""
    column, summary = table.stored[name], table.reduce(Scan([name], None, weight)).summaries()
    values = values_at(column, summary.x_keys)
    if values is None or len(values) <= 2 * buckets:
        return column
    even = balanced_edges(values, summary.x_mass, buckets)
    levels = values[mark_level_starts(summary) == 1]
    return column.bucketed(np.union1d(even, levels))


def _add_counts(
    table: SqlTable,
    scan: Scan,
    positions: Sequence[int],
    label: SqlColumn | None,
    edges: dict[str, Array],
    buckets: int,
    large: bool = True,
) -> None:
    """Count the features at `positions`. Those in `edges` are bucketed, more finely until none is crowded."""
    by, weight = [table.stored[name] for name in scan.by], table.weight(scan.weight)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        names = [scan.features[position] for position in positions]
        axes = [table.stored[n].bucketed(edges[n]) if n in edges else table.stored[n] for n in names]
        sets = [(axis, label or axis, *by) for axis in axes]
        again, refined = [], {}
        counted = count_sets(table, "Count each feature by label", sets, weight, large)
        for place, (x, y, *values), weights in counted:
            name, position = names[place], positions[place]
            if name in edges and rounds_left:
                more = finer_edges(table, table.stored[name], edges[name], x, weights, weight, buckets)
                if more is not None:
                    again.append(position)
                    refined[name] = more
                    continue
            add_counts(scan, position, values, x, label and y, weights)
        positions, edges = again, refined
