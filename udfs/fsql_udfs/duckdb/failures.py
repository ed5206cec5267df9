"""Stopping a window at the budget without a leak.

DuckDB never destroys the states of a window's current rows if a callback fails. Only `finalise` sees all of
them. So a state that does not fit is dropped and marked, and the query fails there, once all are freed.
"""

from fsql_udfs.compiler.jit import inlined, inner
from fsql_udfs.compiler.memory import WORD, Pointer, int64s
from fsql_udfs.duckdb.scans import release_scan
from fsql_udfs.kernels.state import STATE_BYTES, release

GROUP_BYTES = STATE_BYTES + WORD  # the last word holds these marks:
COMBINED, DROPPED = 1, 2  # only a window adds rows to a state that was combined


@inlined
def _marks(groups: int, place: int) -> Pointer:
    return int64s(int64s(groups)[place] + STATE_BYTES)


@inner
def any_marked(groups: int, count: int, mark: int) -> bool:
    """Whether one of some states has a mark."""
    marks = 0
    for i in range(count):
        marks |= _marks(groups, i)[0]
    return bool(marks & mark)


@inner
def mark_combined(sources: int, targets: int, count: int) -> None:
    """Mark each target as combined, and as dropped if its source was."""
    for i in range(count):
        _marks(targets, i)[0] |= _marks(sources, i)[0] | COMBINED


@inner
def drop(groups: int, count: int, whole_rows: bool) -> None:
    """Free some states, and mark them."""
    for i in range(count):
        if whole_rows:
            release_scan(int64s(groups)[i])
        else:
            release(int64s(groups)[i])
        _marks(groups, i)[0] |= DROPPED
