"""The entry points that merge, export and free many summaries at once, and read a column as keys.

Every argument is an int; most are the address of an array of summaries' addresses.
"""

from fsql_udfs.common import layouts
from fsql_udfs.compiler.jit import Record, inlined
from fsql_udfs.compiler.memory import WORD, copy, free, int64s, resized
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels import lists
from fsql_udfs.kernels.budget import charge, exceeded
from fsql_udfs.kernels.counts import summary as counts
from fsql_udfs.kernels.input.columns import BLOCK_ROWS, block_at, block_size, init_block, key_at, select_rows
from fsql_udfs.kernels.input.read_keys import read_keys
from fsql_udfs.kernels.moments import summary as moments
from fsql_udfs.kernels.requests import export_at
from fsql_udfs.kernels.state import STATE_BYTES, merge_headers, prefetch_summaries, release, state_at
from fsql_udfs.kernels.tally import TALLY_BYTES

_COUNTS, _CLASSES, _PAIRS, _LISTS = map(int, layouts.Family)


@standalone(int, int, int)
def write_keys(column: int, count: int, keys: int) -> None:
    """Write the key of each of a column's rows."""
    buffer = resized(0, block_size(BLOCK_ROWS))
    init_block(buffer, BLOCK_ROWS)
    block = block_at(buffer)
    for start in range(0, count, BLOCK_ROWS):
        select_rows(block, column, start, min(BLOCK_ROWS, count - start))
        read_keys(block)
        for i in range(block.rows):
            int64s(keys)[start + i] = key_at(block, i)
    free(buffer)


@standalone(int, int, int, int, int)
def merge(family: int, count: int, targets: int, sources: int, budget: int) -> int:
    """Merge summaries into others; both are arrays of addresses. Returns 0, or a problem."""
    for i in range(count):
        prefetch_summaries(targets, i, count)
        prefetch_summaries(sources, i, count)
        target, source = state_at(int64s(targets)[i]), state_at(int64s(sources)[i])
        problem = layouts.FAILED if exceeded(budget) else merge_headers(target, source)
        if problem:
            return problem
        if family == _COUNTS and (source.count or source.grid):
            counts.merge(target, source)
        elif family == _LISTS and source.count:
            lists.merge(target, source)
        elif family in (_CLASSES, _PAIRS):
            moments.merge(target, source)
    return layouts.OK


@inlined
def export_one(family: int, state: Record, out: Record) -> None:
    """Append one summary."""
    if family == _COUNTS and (state.count or state.grid):
        counts.export(state, out)
    elif family != _COUNTS and state.count:
        moments.export(state, out)


@standalone(int, int, int, int, int, int)
def export(family: int, count: int, states: int, headers: int, ends: int, address: int) -> int:
    """Append summaries to the `EXPORT` at an address until it has enough, and return how many.

    Each one's header goes to `headers`, and the three sizes of the `EXPORT` after it to `ends`.
    """
    out = export_at(address)
    for i in range(count):
        prefetch_summaries(states, i, count)
        export_one(family, state_at(int64s(states)[i]), out)
        copy(headers + i * STATE_BYTES, int64s(states)[i], STATE_BYTES)
        sizes = int64s(ends + 3 * WORD * i)
        sizes[0], sizes[1], sizes[2] = out.cells_size, out.x_size, out.y_size
        if out.cells_size >= out.enough:
            return i + 1
    return count


@standalone(int, int, int)
def copy_tallies(count: int, headers: int, target: int) -> None:
    """Copy the tallies of an array of headers to `target`, end to end."""
    for i in range(count):
        header = state_at(headers + i * STATE_BYTES)
        copy(target, header.tally, header.tallied * TALLY_BYTES)
        target += header.tallied * TALLY_BYTES


@standalone(int, int)
def release_all(count: int, states: int) -> None:
    """Free the summaries at an array of addresses, and leave them empty."""
    for i in range(count):
        release(int64s(states)[i])


@standalone(int, int, int, int, int)
def collect(count: int, sources: int, words: int, target: int, clear: int) -> None:
    """Put the `words` at each of an array of addresses one after the other, and perhaps zero them."""
    for i in range(count):
        source = int64s(int64s(sources)[i])
        for word in range(words):
            int64s(target)[i * words + word] = source[word]
            source[word] = 0 if clear else source[word]


@standalone(int)
def charge_bytes(size: int) -> int:
    """`budget.charge`, for the headers that Python holds."""
    return charge(size)


@standalone(int)
def free_words(address: int) -> None:
    """Free one of the arrays of an `EXPORT`."""
    free(address)
