"""Columns that hold the same value in every row of the table."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from fsql.engines.base import SummarySource
from fsql_udfs.accumulators.differences import Differences

_MOST_SCANS = 3
_MOST_PAIRS = 500  # in a later scan, unless more columns than that are left


def find_duplicates(table: SummarySource, fingerprints: Mapping[str, Hashable]) -> dict[str, str]:
    """Map each duplicate column to the first column that it equals.

    Only columns with the same fingerprint are compared, and those over all rows. The first scan compares each
    with the first of its group. Those that differ may still equal each other, so later scans compare them
    with as many of the next columns as `_MOST_PAIRS` allows. Any that are left then count as distinct.
    """
    duplicates: dict[str, str] = {}
    for scan in range(_MOST_SCANS):
        most_originals = max(1, _MOST_PAIRS // max(1, len(fingerprints))) if scan else 1
        originals: dict[Hashable, list[str]] = defaultdict(list)
        pairs, undecided = [], {}
        for name, key in fingerprints.items():
            pairs += [(name, original) for original in originals[key]]
            if len(originals[key]) < most_originals:
                originals[key].append(name)
            else:
                undecided[name] = key
        if not pairs:
            break
        differing = table.reduce(Differences(pairs)).found
        for name, original in pairs:
            if (name, original) not in differing:
                duplicates.setdefault(name, original)
        fingerprints = {name: key for name, key in undecided.items() if name not in duplicates}
    return duplicates
