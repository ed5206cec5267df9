"""A `Scan` from a warehouse, which bills each time that the features are read.

The first scan counts and samples the rows. The second counts all features at once, and rounds those that have
many values; or it streams them, if there are so few rows that the scores must be exact. Weights and segments
are counted before that, by statements that read no feature.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.engines.base import MOST_CLASSES
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.buckets import ValueSample, balanced_edges, values_at
from fsql.engines.sql.summaries.first_scan import FirstScan, first_scan
from fsql.engines.sql.summaries.moments import add_moments
from fsql.engines.sql.summaries.rounding import bucket_key, bucket_values
from fsql.engines.sql.summaries.scan import FEW_VALUES, continuous, count_rows, stream_features
from fsql.engines.sql.summaries.snapshots import add_counts
from fsql.engines.sql.summaries.unpivoted import Crosstab, count_unpivoted
from fsql.engines.sql.syntax import TEXT, sql
from fsql.engines.sql.table import SqlTable
from fsql_udfs.accumulators.scan import Scan, Snapshot
from fsql_udfs.accumulators.summaries import sums
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.layouts import EXACT_CELLS, Family
from fsql_udfs.common.values import to_python

_FEWEST_BUCKETS, _MOST_BUCKETS, _CELLS = 200, 640, 16_000  # for a feature; the more labels, the fewer buckets
_LABEL_BUCKETS, _LABEL_BUCKETS_FOR_MOMENTS = 80, 1_000
_MOST_KEYS = 20_000_000  # rows, each with a text of its own that the client would have to hold


def fill_scan(table: SqlTable, scan: Scan) -> None:
    """Summarise each feature in each segment."""
    read = [*(scan.features if scan.family == Family.COUNTS else ()), *filter(None, [scan.target])]
    sampled = list(dict.fromkeys(read)) if continuous(table, scan) else []
    if scan.by or scan.weight:
        _fill_in_parts(table, scan, sampled)
    else:
        _fill_whole(table, scan, sampled)


def _fill_in_parts(table: SqlTable, scan: Scan, sampled: Sequence[str]) -> None:
    """Each large segment has buckets of its own, and so its own scans. The others are summarised together."""
    sizes = count_rows(table, scan)
    large = [key for key, size in sizes.items() if size > EXACT_CELLS] if sampled else []
    parts = [(table.segment(scan.by, key) if scan.by else table, sizes.pop(key), False) for key in large]
    rest = table.without_segments(scan.by, large if scan.by else [])
    for part, size, exact in [*parts, (rest, sum(sizes.values()), True)]:
        found = first_scan(part, sampled, scan.target, scan.weight) if sampled and size > FEW_VALUES else None
        if size:
            _summarise(part.usable(scan.target, scan.weight), scan, found, exact)


def _fill_whole(table: SqlTable, scan: Scan, sampled: Sequence[str]) -> None:
    """Without weights or segments. It also caches the label's class counts, which later steps ask for."""
    counting, label = scan.family == Family.COUNTS, scan.target
    numeric = label is not None and table.stored[label].continuous
    if label and numeric and not counting and (classes := table.class_counts(label, MOST_CLASSES)):
        sampled = sampled if len(classes) > 2 * _LABEL_BUCKETS else []
        if len(classes.keys() - {None}) > 3:  # deciding the `problem` will need some rows
            table.keep_first_rows([*scan.features, label], label)
    found = first_scan(table, sampled, label, None) if sampled else None
    used, skipped = (found.used, found.skipped) if found else table.count(label)
    for position in range(len(scan.features)):
        scan.absorb(position, Snapshot({"skipped": skipped}, np.empty((0, 0), np.int64)))
    exact_label = used and _summarise(table.usable(label), scan, found, used <= EXACT_CELLS)
    if found and label and numeric:
        if len(found.values(label).values) > MOST_CLASSES:
            table.keep_class_counts(label, None)
        elif counting and exact_label:
            _keep_classes(table, scan, label, skipped)


def _summarise(table: SqlTable, scan: Scan, found: FirstScan | None, exact: bool) -> bool:
    """Add the cells of some rows, with no rounding if `exact`. Returns whether the label was not rounded."""
    samples = {name: found.values(name) for name in continuous(table, scan)} if found else {}
    many = {name: some for name, some in samples.items() if some.expected > FEW_VALUES}
    if exact and many:
        stream_features(table, scan, range(len(scan.features)))
        return True
    counting = scan.family == Family.COUNTS
    label = own = None if scan.target is None else table.stored[scan.target]
    labels = pc.count_distinct(found.sample[scan.target]).as_py() if found and scan.target else 1
    if own and not exact and scan.target in samples and (scan.target in many or labels > 2 * _LABEL_BUCKETS):
        labels = _LABEL_BUCKETS if counting else _LABEL_BUCKETS_FOR_MOMENTS
        some = samples[scan.target]
        label = own.bucketed(balanced_edges(some.values, some.weights, labels))
    if not counting:
        add_moments(table, scan, label, table.weight(scan.weight))
        return label is own
    if found and found.used > _MOST_KEYS:
        _refuse_keys(table, scan.features, found)
    buckets = int(np.clip(_CELLS // max(labels, 1), _FEWEST_BUCKETS, _MOST_BUCKETS))
    _add_counts(table, scan, label, many, buckets)
    return label is own


def _refuse_keys(table: SqlTable, names: Sequence[str], found: FirstScan) -> None:
    """Raise if a text column has a different value in each sampled row."""
    texts = [name for name in names if table.stored[name].storage == TEXT]
    keys = [
        name
        for name in texts
        if pc.count_distinct(found.sample[name]).as_py() >= len(found.weights) - 1 > 5000
    ]
    if keys:
        raise FsqlError(
            f"Column {keys[0]!r} has a different text in nearly each of {found.used:,} rows, "
            f"and all of those would be fetched. Leave it out with exclude={keys}."
        )


def _add_counts(
    table: SqlTable, scan: Scan, label: SqlColumn | None, many: dict[str, ValueSample], buckets: int
) -> None:
    """Count every feature. One whose bucket turns out crowded is counted again, with that bucket by value."""
    by, weight = [table.stored[name] for name in scan.by], table.weight(scan.weight)
    others = [*by, *filter(None, [label])]
    waiting = {}
    for position, name in enumerate(scan.features):
        column = table.stored[name]
        key = bucket_key(column, many[name], buckets) if name in many else None
        waiting[position] = Crosstab([key or column, *others], key and column)
    for purpose in ("Count each feature by label", "Count again the features that have crowded buckets"):
        counted, waiting = waiting, {}
        found = count_unpivoted(table, purpose, list(counted.values()), weight)
        for cells, (position, (axes, rounded)) in zip(found, counted.items(), strict=True):
            x, *values = cells.values
            if rounded:
                stored, crowded = bucket_values(cells, many[scan.features[position]])
                x = rounded.restore(stored)
                if len(values) > len(others):  # a second count, with the values inside crowded buckets
                    x = pc.coalesce(values.pop(), x)
                elif len(crowded):
                    test = sql(":key IN (:crowded)", key=axes[0].value, crowded=crowded.tolist())
                    inside = sql("CASE WHEN :test THEN :x END", test=test, x=rounded.value)
                    waiting[position] = Crosstab([*axes, SqlColumn(inside, rounded.arrow)], rounded)
                    continue
            add_counts(scan, position, values[: len(by)], x, values[-1] if label else None, cells.weights)


def _keep_classes(table: SqlTable, scan: Scan, label: str, skipped: int) -> None:
    """Give the table the size of each class of a numeric label, which spares it a query."""
    summary, column = scan.summaries()[0], table.stored[label]
    values = None if summary.headers["y_shift"][0] else values_at(column, summary.y_keys)
    if values is not None:
        sizes = sums(summary.y, summary.weights, len(values)).astype(np.int64).tolist()
        counts = dict(zip(to_python(column.restore(pa.array(values))), sizes, strict=True))
        counts |= {None: skipped} if skipped else {}
        table.keep_class_counts(label, counts if len(counts) <= MOST_CLASSES else None)
