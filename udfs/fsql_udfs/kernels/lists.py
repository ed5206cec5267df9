"""A bounded sample of lists of numbers: the distinct ones of least hash, and how often each came.

A list that is among the least of all rows is among the least of any subset, so its count is exact, and
the sample does not depend on the order of the rows. A cell holds the hash as `X`, the count as `WEIGHT`, and
then the list's entries. `limit` is the greatest hash that can still be kept, or 0 before the first thinning.
"""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.layouts import COUNT_WIDTH, MOST_LISTS, WEIGHT, X
from fsql_udfs.compiler.jit import Record, inlined
from fsql_udfs.compiler.memory import WORD, copy, float64s, int64s
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.sorting import rank
from fsql_udfs.kernels.input.columns import column_at, present
from fsql_udfs.kernels.input.keys import key_of, mixed
from fsql_udfs.kernels.requests import INPUT
from fsql_udfs.kernels.state import STATE, cell_of, reserve, state_at


@inlined
def _wanted(state: Record, key: int) -> bool:
    return bool(not state.limit or key <= state.limit)


@standalone(STATE)
def hash_ranks(state: Record) -> tuple[Ints, Ints]:
    """The place of each list in the order of the hashes, and the hashes in that order."""
    places = np.empty(state.count, np.int64)
    for row in range(state.count):
        places[row] = int64s(state.cells + row * state.width * WORD)[X]
    return places, rank(places)


@standalone(STATE)
def _thin(state: Record) -> None:
    """Keep only the lists of least hash."""
    size, (places, hashes) = state.width * WORD, hash_ranks(state)
    state.limit, state.count = hashes[MOST_LISTS - 1], 0
    for row in range(len(places)):
        if places[row] < MOST_LISTS:
            if row != state.count:
                copy(state.cells + state.count * size, state.cells + row * size, size)
            state.count += 1
    reserve(state, 2 * MOST_LISTS)


@standalone(INPUT)
def update(rows: Record) -> int:
    """The feature holds the start and length of each list, and the label holds their doubles."""
    lists, entries = column_at(rows.features), column_at(rows.label)
    for row in range(rows.count):
        if not present(lists, lists.offset + row):
            continue
        state = state_at(rows.state if rows.state else int64s(rows.states)[row])
        start, size = entries.offset + int64s(lists.data)[2 * row], int64s(lists.data)[2 * row + 1]
        if state.width and state.width != COUNT_WIDTH + size:
            return layouts.MIXED_LISTS
        state.width, key = COUNT_WIDTH + size, 0
        for i in range(start, start + size):
            key = mixed(key + 1, key_of(float64s(entries.data)[i] if present(entries, i) else np.nan))
        if _wanted(state, key):
            cell = float64s(cell_of(state, key, 0, state.width))
            cell[WEIGHT] += 1
            for i in range(size):
                cell[COUNT_WIDTH + i] = (
                    float64s(entries.data)[start + i] if present(entries, start + i) else np.nan
                )
            if state.count >= 2 * MOST_LISTS:
                _thin(state)
    return layouts.OK


@standalone(STATE, STATE)
def merge(target: Record, source: Record) -> None:
    """Add the lists of one sample to another."""
    for address in range(
        source.cells, source.cells + source.count * source.width * WORD, source.width * WORD
    ):
        if _wanted(target, int64s(address)[X]):
            cell = cell_of(target, int64s(address)[X], 0, source.width)
            float64s(cell)[WEIGHT] += float64s(address)[WEIGHT]
            copy(cell + COUNT_WIDTH * WORD, address + COUNT_WIDTH * WORD, (source.width - COUNT_WIDTH) * WORD)
            if target.count >= 2 * MOST_LISTS:
                _thin(target)
