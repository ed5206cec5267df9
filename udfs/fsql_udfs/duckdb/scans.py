"""The state of an aggregate over whole rows: for each group, an array of summaries, one for each feature."""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.compiler.bits import as_int
from fsql_udfs.compiler.jit import Record, inlined
from fsql_udfs.compiler.memory import (
    WORD,
    calloc,
    cloned,
    copy,
    free,
    int64s,
    prefetch,
    record,
    stack,
    uint32s,
    zero,
)
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.duckdb.plans import BUDGET, COUNT, FAMILY, FEATURES, LABEL, NUMBERS_ONLY, RUN, WEIGHT
from fsql_udfs.duckdb.vectors import describe, field_of
from fsql_udfs.kernels import driver, feeding
from fsql_udfs.kernels.budget import charge
from fsql_udfs.kernels.input.columns import COLUMN, column_at
from fsql_udfs.kernels.requests import input_at
from fsql_udfs.kernels.state import AHEAD, STATE_BYTES, release, state_at

SCANNED, scanned_at = record(
    summaries=np.int64,
    count=np.int64,
    family=np.int64,
    run=np.int64,  # the plan's
    budget=np.int64,
    names=np.int64,  # only `fs_ranking` keeps them
    names_size=np.int64,
    next=np.int64,  # a `SCANNED` on the heap with more of the group's rows, or 0
)
_COLUMN_BYTES, _SCANNED_BYTES = COLUMN.itemsize, SCANNED.itemsize
_WORTH_CHAINING = 30_000  # rows


@inlined
def _open_scan(scanned: Record, count: int, family: int, run: int, budget: int) -> int:
    """Give a group its summaries, unless it has them."""
    if not scanned.summaries:
        scanned.summaries = calloc(count, STATE_BYTES)
        scanned.count, scanned.family, scanned.run = count if scanned.summaries else 0, family, run
        scanned.budget = budget
        charge(scanned.count * STATE_BYTES)
    if not scanned.summaries:
        return layouts.FAILED
    return (
        layouts.OK
        if (scanned.count, scanned.family, scanned.run) == (count, family, run)
        else layouts.BAD_PLAN
    )


@inlined
def plan_in(vector: int, fields: int) -> int:
    """The address of the plan in a BLOB vector's first row, or 0 unless it fits a row of `fields` fields."""
    described = stack(_COLUMN_BYTES)
    describe(vector, described)
    column = column_at(described)
    if column.layout != layouts.TEXT_VIEW or (column.valid and not int64s(column.valid)[0] & 1):
        return 0
    size, address = as_int(uint32s(column.data)[0]), int64s(column.data)[1]
    if size <= WORD * FEATURES:
        return 0
    plan = int64s(address)
    fits = plan[COUNT] == size // WORD - FEATURES and 0 <= plan[FAMILY] <= 2
    fits &= min(plan[LABEL], plan[WEIGHT]) >= -1 and max(plan[LABEL], plan[WEIGHT]) < fields
    for word in range(FEATURES, size // WORD):
        fits &= 0 <= plan[word] < fields
    return address if fits else 0


@standalone(int, int, int, int)
def feed_scan(row: int, address: int, groups: int, request: int) -> int:
    """Add the fields of a vector of rows to each group's summaries, by the plan at an address."""
    rows, plan = input_at(request), int64s(address)
    count, group_count = plan[COUNT], 1 if rows.state else rows.count
    buffer = calloc(_COLUMN_BYTES * (count + 2) + WORD * group_count, 1)
    if not buffer:
        return layouts.FAILED
    rows.family, rows.numbers_only, rows.bins = plan[FAMILY], plan[NUMBERS_ONLY], 0
    rows.budget = plan[BUDGET]
    rows.label = buffer if plan[LABEL] >= 0 else 0
    rows.weight = buffer + _COLUMN_BYTES if plan[WEIGHT] >= 0 else 0
    rows.features, rows.feature_count = buffer + 2 * _COLUMN_BYTES, count
    for place in range(count + 2):  # the label, the weight, the features
        if plan[LABEL + place] >= 0:
            describe(field_of(row, plan[LABEL + place]), buffer + _COLUMN_BYTES * place)
    rows.states, problem = rows.features + _COLUMN_BYTES * count, layouts.OK
    for i in range(group_count):
        prefetch(int64s(groups)[min(i + AHEAD, group_count - 1)])
        scanned = scanned_at(int64s(groups)[i])
        problem = max(problem, _open_scan(scanned, count, plan[FAMILY], plan[RUN], rows.budget))
        int64s(rows.states)[i] = scanned.summaries
    rows.state = int64s(rows.states)[0] if rows.state else 0
    problem = problem if problem else feeding.feed(request)
    free(buffer)
    return problem


@standalone(int, int, int)
def merge_scans(sources: int, targets: int, count: int) -> int:
    """Add each source to its target. The sources stay as they are."""
    pair = stack(2 * WORD)
    for i in range(count):
        source = scanned_at(int64s(sources)[i])
        target = scanned_at(int64s(targets)[i])
        if source.names and not target.names:
            target.names, target.names_size = cloned(source.names, source.names_size), source.names_size
        problem = layouts.OK
        if source.count:
            problem = _open_scan(target, source.count, source.family, source.run, source.budget)
        for offset in range(0, source.count * STATE_BYTES, STATE_BYTES):
            int64s(pair)[0], int64s(pair)[1] = target.summaries + offset, source.summaries + offset
            problem = problem if problem else driver.merge(source.family, 1, pair, pair + WORD, source.budget)
        if problem:
            return problem
    return layouts.OK


@standalone(int, int, int)
def move_scans(sources: int, targets: int, count: int) -> int:
    """`merge_scans` that empties the sources.

    DuckDB combines states on one thread. So a large source is only chained to its target, and Python merges
    the chain on all cores.
    """
    for i in range(count):
        origin, address = int64s(sources)[i], int64s(targets)[i]
        source, target = scanned_at(origin), scanned_at(address)
        large = source.count > 0 and (source.next != 0 or state_at(source.summaries).rows > _WORTH_CHAINING)
        if not target.summaries:
            copy(address, origin, _SCANNED_BYTES)
        elif large and (source.count, source.family, source.run) == (target.count, target.family, target.run):
            while scanned_at(address).next:
                address = scanned_at(address).next
            scanned_at(address).next = cloned(origin, _SCANNED_BYTES)
        else:
            problem = merge_scans(sources + WORD * i, targets + WORD * i, 1)
            if problem:
                return problem
            release_scan(origin)
        zero(origin, _SCANNED_BYTES)
    return layouts.OK


@standalone(int)
def release_scan(first: int) -> None:
    """Free what a group holds."""
    address = first
    while address:
        scanned = scanned_at(address)
        for place in range(scanned.count):
            release(scanned.summaries + place * STATE_BYTES)
        charge(-scanned.count * STATE_BYTES)
        free(scanned.summaries)
        free(scanned.names)
        following = scanned.next
        free(0 if address == first else address)
        address = following
    zero(first, _SCANNED_BYTES)
