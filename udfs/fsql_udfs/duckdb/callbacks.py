"""What DuckDB calls, on its own threads and without the GIL.

DuckDB keeps `GROUP_BYTES` for each group, and may move them. For a score they are a summary's header. For an
aggregate over whole rows they are a `SCANNED`. No exception may reach DuckDB, so each callback turns any into
the query's error.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.compiler.foreign import c_function, call, constants, static
from fsql_udfs.compiler.jit import Record, inlined, inner, jit
from fsql_udfs.compiler.memory import WORD, add_atomically, float64s, int64s, record, stack, zero
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.duckdb.failures import COMBINED, DROPPED, GROUP_BYTES, any_marked, drop, mark_combined
from fsql_udfs.duckdb.laplacian import write_laplacians
from fsql_udfs.duckdb.linking import linked
from fsql_udfs.duckdb.ranking import feed_ranking, write_rankings
from fsql_udfs.duckdb.scans import feed_scan, merge_scans, move_scans, plan_in, release_scan
from fsql_udfs.duckdb.scoring import write_scores
from fsql_udfs.duckdb.vectors import (
    data_of,
    describe,
    entries_of,
    numbers_of,
    set_number,
    size_of,
    validity_of,
    vector_of,
)
from fsql_udfs.kernels import driver, feeding
from fsql_udfs.kernels.input.columns import COLUMN, column_at
from fsql_udfs.kernels.requests import INPUT, input_at
from fsql_udfs.kernels.state import release

_info_of = linked("aggregate_function_get_extra_info", 1)
_set_error = linked("aggregate_function_set_error", 2, "void")
_messages = constants("", *(text for _, text in sorted(layouts.PROBLEMS.items())))

SCORE, TEST, RANKING, SCAN, LAPLACIAN = range(5)  # the kinds of aggregate
# One overload of an aggregate. Label, bins and weight are places among its arguments, or 0.
CALL, call_at = record(
    kind=np.int64,
    family=np.int64,
    numbers_only=np.int64,
    label=np.int64,
    bins=np.int64,
    weight=np.int64,
    recipe=np.int64,  # an address
    names=np.int64,  # the arguments of `fs_ranking` that follow its row
    budget=np.int64,  # its database's
)
_MOST_ARGUMENTS = 4  # feature, label, bins and weight

PYTHON, _python_at = record(
    inside=np.int64,  # the threads that are in Python, or on their way there
    finish=np.int64,  # the function that serves an `ANSWER`; 0 in a process without Python
    exiting=np.int64,  # set once Python may no longer be called
)
_python = static("python", PYTHON.itemsize // WORD)
# A request that Python take the scans of `count` groups, and write a double for each at `numbers`.
ANSWER, _answer_at = record(info=np.int64, groups=np.int64, numbers=np.int64, count=np.int64, done=np.int64)

_COLUMN_BYTES, _INPUT_BYTES, _ANSWER_BYTES = COLUMN.itemsize, INPUT.itemsize, ANSWER.itemsize


@jit()
def python_address() -> int:
    """Where the process's one `PYTHON` lies."""
    return _python()


@inlined
def _report(info: int, problem: int) -> int:
    if problem:
        _set_error(info, int64s(_messages())[problem])
    return 0


@inlined
def _drop(info: int, groups: int, count: int) -> int:
    kind = call_at(_info_of(info)).kind
    drop(groups, count, (kind == RANKING) | (kind == SCAN))
    return 0


@inlined
def _all_same(addresses: int, count: int) -> bool:
    differing = 0
    for i in range(count):
        differing |= int64s(addresses)[i] ^ int64s(addresses)[0]
    return differing == 0


@inner
def _describe_arguments(spec: Record, chunk: int, rows: Record, columns: int) -> None:
    rows.family, rows.features, rows.feature_count = spec.family, columns, 1
    rows.label = columns + _COLUMN_BYTES * spec.label if spec.label else 0
    rows.bins = columns + _COLUMN_BYTES * spec.bins if spec.bins else 0
    rows.weight = columns + _COLUMN_BYTES * spec.weight if spec.weight else 0
    for argument in range(max(spec.label, spec.bins, spec.weight) + 1):
        describe(vector_of(chunk, argument), columns + _COLUMN_BYTES * argument)


@inner
def _describe_lists(spec: Record, chunk: int, rows: Record, columns: int) -> None:
    vector, lists = vector_of(chunk, 0), column_at(columns)
    rows.family, rows.features, rows.label = spec.family, columns, columns + _COLUMN_BYTES
    lists.data, lists.valid, lists.offset = data_of(vector), validity_of(vector), 0
    describe(entries_of(vector), rows.label)


@c_function()
def state_size(info: int) -> int:
    return GROUP_BYTES


@c_function()
def initialise(info: int, group: int) -> int:
    zero(group, GROUP_BYTES)
    return 0


@standalone(CALL, int, int)
def _update(spec: Record, chunk: int, groups: int) -> int:
    request, columns = stack(_INPUT_BYTES), stack(_MOST_ARGUMENTS * _COLUMN_BYTES)
    rows = input_at(request)
    rows.count = size_of(chunk)
    if not rows.count:
        return layouts.OK
    rows.state, rows.states = int64s(groups)[0] if _all_same(groups, rows.count) else 0, groups
    rows.numbers_only, rows.untested, rows.budget = spec.numbers_only, spec.kind == SCORE, spec.budget
    if spec.kind == RANKING:
        return feed_ranking(chunk, spec.names, groups, request)
    if spec.kind == SCAN:
        row = vector_of(chunk, 1)
        plan = plan_in(vector_of(chunk, 0), describe(row, columns))
        return feed_scan(row, plan, groups, request) if plan else layouts.BAD_PLAN
    if spec.kind == LAPLACIAN:
        _describe_lists(spec, chunk, rows, columns)
    else:
        _describe_arguments(spec, chunk, rows, columns)
    return feeding.feed(request)


@c_function()
def update(info: int, chunk: int, groups: int) -> int:
    try:
        problem = _update(call_at(_info_of(info)), chunk, groups)
    except Exception:
        problem = layouts.FAILED
    if problem == layouts.FAILED and any_marked(groups, size_of(chunk), COMBINED):
        return _drop(info, groups, size_of(chunk))
    return _report(info, problem)


@c_function()
def combine(info: int, sources: int, targets: int, count: int) -> int:
    try:
        spec = call_at(_info_of(info))
        if spec.kind == RANKING:
            problem = merge_scans(sources, targets, count)
            problem = layouts.MIXED_NAMES if problem == layouts.BAD_PLAN else problem
        elif spec.kind == SCAN:  # only a window reads a source again, and a scan is never one
            problem = move_scans(sources, targets, count)
        else:
            problem = driver.merge(spec.family, count, targets, sources, spec.budget)
    except Exception:
        problem = layouts.FAILED
    mark_combined(sources, targets, count)
    return _drop(info, targets, count) if problem == layouts.FAILED else _report(info, problem)


@c_function()
def finalise(info: int, groups: int, vector: int, count: int, offset: int) -> int:
    try:
        spec = call_at(_info_of(info))
        if any_marked(groups, count, DROPPED):
            problem = layouts.FAILED
        elif spec.kind <= TEST:
            problem = write_scores(spec.recipe, spec.family, spec.kind == TEST, groups, count, vector, offset)
        elif spec.kind == RANKING:
            problem = write_rankings(groups, count, vector, offset)
        elif spec.kind == SCAN:
            problem = _hand_to_python(info, groups, vector, count, offset)
        else:
            write_laplacians(groups, count, vector, offset)
            problem = layouts.OK
    except Exception:
        problem = layouts.FAILED
    if problem:
        _drop(info, groups, count)
    return _report(info, problem)


@inlined
def _hand_to_python(info: int, groups: int, vector: int, count: int, offset: int) -> int:
    """Finish `_fs_scan`. If Python does not say that it did, the query fails."""
    request, numbers = stack(_ANSWER_BYTES), numbers_of(vector)
    python, answer = _python_at(_python()), _answer_at(request)
    if not python.finish:
        return layouts.BAD_PLAN
    answer.info, answer.groups, answer.numbers = info, groups, numbers[0] + WORD * offset
    answer.count, answer.done = count, False
    add_atomically(_python(), 1)
    if not python.exiting:
        call(python.finish, request)
    add_atomically(_python(), -1)
    for i in range(count):
        set_number(numbers, offset + i, float64s(answer.numbers)[i])
    return layouts.OK if answer.done else layouts.INTERRUPTED


@c_function()
def destroy(groups: int, count: int) -> int:
    for i in range(count):
        release(int64s(groups)[i])
    return 0


@c_function()
def destroy_scans(groups: int, count: int) -> int:
    for i in range(count):
        release_scan(int64s(groups)[i])
    return 0
