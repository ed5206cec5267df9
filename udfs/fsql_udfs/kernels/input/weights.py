"""The weight of each of a block's rows, and their tallies.

A row that does not count has the weight 0. If that is for want of a label it has -0.0, whose sign bit lets
`count_rows` count it as skipped. A block whose weights are all 1 points to a shared array of ones.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.compiler.bits import as_int
from fsql_udfs.compiler.jit import Record, inlined, inner
from fsql_udfs.compiler.memory import WORD, Pointer, float64s, free, int64s, record, stack, uint16s
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.input.columns import BLOCK, BLOCK_ROWS, column_at, key_at, select_rows
from fsql_udfs.kernels.input.groups import groups_at
from fsql_udfs.kernels.input.keys import MISSING, key_of
from fsql_udfs.kernels.input.read_numbers import read_numbers
from fsql_udfs.kernels.requests import INPUT
from fsql_udfs.kernels.state import STATE_BYTES, state_at
from fsql_udfs.kernels.tally import merge_tallies, tally_label, tally_weight

WEIGHTS, weights_at = record(  # the weights lie behind it
    weights=np.int64,
    plain=np.int64,  # whether every weight is 1
)
_HEADER = WEIGHTS.itemsize
_ONES = np.ones(BLOCK_ROWS)


@inlined
def weights_size(rows: int) -> int:
    """The bytes that a `WEIGHTS` needs."""
    return _HEADER + WORD * rows


@inner
def read_weights(rows: Record, label: Record, scratch: Record, start: int, address: int) -> int:
    """Fill the `WEIGHTS` at an address. Returns 0, or a problem."""
    size, header = min(BLOCK_ROWS, rows.count - start), weights_at(address)
    missing = rows.label != 0 and _has_missing(label)
    header.plain = not rows.weight and not missing
    header.weights = as_int(_ONES.ctypes.data) if header.plain else address + _HEADER
    if header.plain:
        return layouts.OK
    weights = float64s(header.weights)
    if rows.weight:
        select_rows(scratch, rows.weight, start, size)
        read_numbers(scratch)
        given, bad = float64s(scratch.values), False
        for i in range(size):
            bad |= (given[i] < 0) | (given[i] == np.inf)
            weights[i] = given[i] if given[i] > 0 else 0.0
        if bad:
            return layouts.BAD_WEIGHT
    else:
        for i in range(size):
            weights[i] = 1.0
    if missing:
        for i in range(size):
            if np.isnan(float64s(label.values)[i]) if label.values else key_at(label, i) == MISSING:
                weights[i] = -0.0
    return layouts.OK


@inlined
def count_rows(state: Record, weights: int, count: int) -> None:
    """Add some rows to a summary's counts of those used and those skipped."""
    used = skipped = 0
    for i in range(count):
        used += int64s(weights)[i] > 0
        skipped += int64s(weights)[i] < 0  # the sign of -0.0
    state.rows += used
    state.skipped += skipped


@inlined
def _label_key(rows: Record, label: Record, row: int) -> int:
    if not rows.label:
        return 0
    return key_of(float64s(label.values)[row]) if label.values else key_at(label, row)


@inner
def _tally_two_labels(state: Record, rows: Record, label: Record, weights: Pointer, count: int) -> bool:
    """Tally a block quickly, if its rows with a weight have one or two labels. Returns whether they do."""
    keys, least, greatest, others = int64s(stack(WORD * BLOCK_ROWS)), MISSING, -MISSING, 0
    for i in range(count):
        keys[i] = _label_key(rows, label, i)
    for i in range(count):
        counts = weights[i] > 0
        least, greatest = (
            min(least, keys[i] if counts else MISSING),
            max(greatest, keys[i] if counts else -MISSING),
        )
    for i in range(count):
        others += (weights[i] > 0) & (keys[i] != least) & (keys[i] != greatest)
    if others or least > greatest:
        return False
    tally_label(state, least, keys, weights, count)
    if greatest != least:
        tally_label(state, greatest, keys, weights, count)
    return True


@inner
def _tally_rows(rows: Record, label: Record, weights: int, summaries: int, order: int, count: int) -> None:
    """Tally some rows once, or the first rows if `order` is 0, and add that to each feature's summary."""
    local = state_at(stack(STATE_BYTES))
    local.tally = local.tallied = 0
    done = not order and _tally_two_labels(local, rows, label, float64s(weights), count)
    for i in range(0 if done else count):
        row = as_int(uint16s(order)[i]) if order else i
        if float64s(weights)[row] > 0:
            tally_weight(local, _label_key(rows, label, row), float64s(weights)[row])
    for position in range(rows.feature_count):
        merge_tallies(state_at(summaries + position * STATE_BYTES), local)
    free(local.tally)


@standalone(INPUT, BLOCK, int, int, int)
def tally_block(rows: Record, label: Record, start: int, weights: int, grouping: int) -> None:
    """Add a block's weights to the tallies of the summaries that its rows go to."""
    size, groups, first = min(BLOCK_ROWS, rows.count - start), groups_at(grouping), 0
    if rows.state:
        _tally_rows(rows, label, weights, rows.state, 0, size)
        return
    for group in range(groups.count):
        stop = int64s(groups.ends)[group]
        _tally_rows(
            rows, label, weights, int64s(groups.states)[group], groups.order + 2 * first, stop - first
        )
        first = stop
    if groups.count:
        return
    for row in range(size):
        weight, summaries = float64s(weights)[row], int64s(rows.states)[start + row]
        if weight > 0:
            for position in range(rows.feature_count):
                tally_weight(
                    state_at(summaries + position * STATE_BYTES), _label_key(rows, label, row), weight
                )


@inlined
def _has_missing(label: Record) -> bool:
    missing = False
    column = column_at(label.column)
    if column.layout <= layouts.UINT128 and not column.valid:
        return False
    if label.values:
        for i in range(label.rows):
            missing |= np.isnan(float64s(label.values)[i])
    else:
        for i in range(label.distinct if label.distinct else label.rows):
            missing |= int64s(label.keys)[i] == MISSING
    return missing
