"""Fill fsql's accumulators from SQL aggregates, so that the rows stay in the database.

- `scan`: one column against the label, with help from `buckets`, `moments` and `snapshots`.
- `two_scans`: the same on a warehouse, with help from `first_scan` and `rounding`.
- `products`: Gram matrices and correlations.
- `pairs`: joint counts, sums by category, and comparisons of columns.
- `aggregates` packs many sums into few statements; `grouping_sets` and `unpivoted` do so for many tables.
"""

from fsql.engines.sql.summaries import pairs, products, scan, two_scans
from fsql.engines.sql.table import NeedsRows, SqlTable
from fsql_udfs.accumulators.base import Accumulator
from fsql_udfs.accumulators.cross_sums import LevelSums, NumberSums
from fsql_udfs.accumulators.differences import Differences
from fsql_udfs.accumulators.gram import Gram
from fsql_udfs.accumulators.joint import JointCounts
from fsql_udfs.accumulators.scan import Scan


def fill(table: SqlTable, accumulator: Accumulator) -> None:
    """Fill an empty accumulator. Raises `NeedsRows` if it needs the rows themselves."""
    match accumulator:
        case Scan() if table.dialect.warehouse:
            two_scans.fill_scan(table, accumulator)
        case Scan():
            scan.fill_scan(table, accumulator)
        case Gram():
            products.fill_gram(table, accumulator)
        case NumberSums():
            products.fill_number_sums(table, accumulator)
        case LevelSums():
            pairs.fill_level_sums(table, accumulator)
        case JointCounts():
            pairs.fill_joint_counts(table, accumulator)
        case Differences():
            pairs.fill_differences(table, accumulator)
        case _:
            raise NeedsRows
