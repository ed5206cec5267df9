"""Plans for `_fs_scan(plan, row)`, the aggregate that fills a whole `Scan` from the fields of a row.

A plan names the fields to read. It also holds a random number, by which the aggregate finds its `Scan`.
"""

import secrets
import struct
from collections.abc import Sequence
from weakref import WeakValueDictionary

lazy from fsql_udfs.accumulators.scan import Scan

# A plan is a BLOB of words. From LABEL on they are places in the row, or -1.
RUN, FAMILY, COUNT, NUMBERS_ONLY, BUDGET, LABEL, WEIGHT, FEATURES = range(8)


def plan_for(scan: Scan, fields: Sequence[str], waiting: WeakValueDictionary[int, Scan]) -> bytes:
    """A plan whose groups are handed to `scan`, for as long as that lives."""
    run, places = secrets.randbits(63), {name: place for place, name in enumerate(fields)}
    waiting[run] = scan
    named = [-1 if name is None else places[name] for name in (scan.target, scan.weight, *scan.features)]
    return struct.pack(
        f"={LABEL + len(named)}q",
        run,
        scan.family,
        len(scan.features),
        scan.numbers_only,
        scan.budget,
        *named,
    )
