"""`fs_ranking(row, target, method, weight)`: every field of a row, scored and sorted in one aggregate.

Its arguments become a plan, by which it fills summaries as `_fs_scan` does. The plan's `RUN` is the
address of the method, and each group keeps the names of its features.
"""

from typing import Annotated

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Array, Ints
from fsql_udfs.compiler.bits import as_int
from fsql_udfs.compiler.foreign import constants
from fsql_udfs.compiler.jit import Record, inlined, inner, jit
from fsql_udfs.compiler.memory import WORD, copy, free, int64s, record, resized, stack, uint8s, uint32s, zero
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.duckdb import vectors
from fsql_udfs.duckdb.linking import BIGINT, DOUBLE, VARCHAR, destroy_type, linked, type_of
from fsql_udfs.duckdb.plans import BUDGET, COUNT, FAMILY, FEATURES, LABEL, NUMBERS_ONLY, RUN, WEIGHT
from fsql_udfs.duckdb.scans import feed_scan, scanned_at
from fsql_udfs.duckdb.scoring import SCORER_BYTES, close_scorer, score_summary, scorer_at
from fsql_udfs.duckdb.vectors import (
    data_of,
    field_of,
    numbers_of,
    set_number,
    set_text,
    set_valid,
    validity_of,
    vector_of,
)
from fsql_udfs.kernels.counts.sorting import rank, stable_order
from fsql_udfs.kernels.input.columns import COLUMN
from fsql_udfs.kernels.input.keys import key_of, value_of
from fsql_udfs.kernels.requests import input_at
from fsql_udfs.kernels.state import STATE_BYTES
from fsql_udfs.scores import SCORES, Score, notes
from fsql_udfs.scores.scored import recipe_of
from fsql_udfs.scores.summary import RESULT

RANKING_FIELDS = {
    "feature": VARCHAR,
    "score": DOUBLE,
    "rank": BIGINT,
    "p_value": DOUBLE,
    "n": DOUBLE,
    "note": VARCHAR,
    "log10_p": DOUBLE,
}
_FEATURE, _SCORE, _RANK, _P_VALUE, _N, _NOTE, _LOG10_P = range(len(RANKING_FIELDS))

_field_name, _free_name = linked("struct_type_child_name", 2), linked("free", 1, "void")

_, _method_at = record(
    name=np.int64, family=np.int64, numbers_only=np.int64, labelled=np.int64, order=np.int64, recipe=np.int64
)
_ORDERS = ("high", "from_zero", "from_half", "by_p_value")
_HIGH, _FROM_ZERO, _FROM_HALF, _BY_P_VALUE = range(len(_ORDERS))


def order_of(score: Score) -> int:
    """How `best_first` compares a score's results."""
    return _BY_P_VALUE if score.by_p_value else _ORDERS.index(score.direction)


def _method(score: Score) -> tuple[object, ...]:
    return score.name, score.family, score.numbers_only, score.labelled, order_of(score), recipe_of(score)


_methods, _METHOD_COUNT = constants(*map(_method, SCORES.values())), len(SCORES)  # the default is the first
_notes = constants(*(notes.TEXTS[note] or 0 for note in range(len(notes.TEXTS))))
_COLUMN_BYTES, _INLINE = COLUMN.itemsize, 12  # DuckDB keeps text of up to 12 bytes in the vector itself
_NO_TEXT = (0, -1)
_UPPER_A, _UPPER_Z = b"AZ"

Text = tuple[int, int]  # an address and a size


@inner
def _text_at(vector: int, row: int) -> Text:
    valid, entry = validity_of(vector), data_of(vector) + 2 * WORD * row
    if valid and not uint8s(valid)[row >> 3] >> (row & 7) & 1:
        return _NO_TEXT
    size = as_int(uint32s(entry)[0])
    return entry + 4 if size <= _INLINE else int64s(entry)[1], size


@inner
def _whole(string: int) -> Text:
    """A C string as text."""
    size = 0
    while uint8s(string)[size]:
        size += 1
    return string, size


@inlined
def _lower(byte: int) -> int:
    return as_int(byte) + 32 * (_UPPER_A <= byte <= _UPPER_Z)


@inner
def _equal(one: Text, other: Text) -> bool:
    """As DuckDB compares names: without regard to the case of ASCII letters."""
    same = one[1] == other[1]
    for place in range(min(one[1], other[1])):
        same &= _lower(uint8s(one[0])[place]) == _lower(uint8s(other[0])[place])
    return same


@inner
def _is_constant(vector: int, count: int) -> bool:
    first, words = _text_at(vector, 0), int64s(data_of(vector))
    suspect = validity_of(vector)
    for row in range(count):
        suspect |= (words[2 * row] ^ words[0]) | (words[2 * row + 1] ^ words[1])
    same = True
    if suspect:
        for row in range(count):
            same &= _equal(_text_at(vector, row), first)
    return same


@inner
def _write_plan(address: int, sql_type: int, fields: int, target: Text, method: Text, weight: Text) -> int:
    """Returns 0, or a problem."""
    plan = int64s(address)
    plan[RUN], plan[COUNT], plan[LABEL], plan[WEIGHT] = 0, 0, -1, -1
    for place in range(_METHOD_COUNT):
        known = int64s(_methods())[place]
        if _equal(_whole(_method_at(known).name), method) or (method == _NO_TEXT and place == 0):
            plan[RUN] = known
    if not plan[RUN]:
        return layouts.BAD_METHOD
    for field in range(fields):
        name = _field_name(sql_type, field)
        is_label, is_weight = _equal(_whole(name), target), _equal(_whole(name), weight)
        _free_name(name)
        plan[LABEL], plan[WEIGHT] = field if is_label else plan[LABEL], field if is_weight else plan[WEIGHT]
        if not (is_label or is_weight):
            plan[FEATURES + plan[COUNT]] = field
            plan[COUNT] += 1
    chosen = _method_at(plan[RUN])
    if not plan[COUNT]:
        return layouts.BAD_ROW
    lacks_label = plan[LABEL] < 0 and (chosen.labelled != 0 or target != _NO_TEXT)
    lacks_weight = plan[WEIGHT] < 0 and weight != _NO_TEXT
    if lacks_label or lacks_weight:
        return layouts.BAD_NAME
    plan[FAMILY], plan[NUMBERS_ONLY] = chosen.family, chosen.numbers_only
    plan[LABEL] = plan[LABEL] if chosen.labelled else -1
    return layouts.OK


@inner
def _keep_names(scanned: Record, sql_type: int, plan: int) -> None:
    """Give a group its features' names, as C strings end to end."""
    for place in range(scanned.count):
        name = _field_name(sql_type, int64s(plan)[FEATURES + place])
        size = _whole(name)[1] + 1
        scanned.names = resized(scanned.names, scanned.names_size + size)
        copy(scanned.names + scanned.names_size, name, size)
        scanned.names_size += size
        _free_name(name)


@standalone(int, int, int, int)
def feed_ranking(chunk: int, names: int, groups: int, request: int) -> int:
    """Add rows. The row is followed by `names` arguments of text. Returns 0, or a problem."""
    rows, row = input_at(request), vector_of(chunk, 0)
    for argument in range(1, names + 1):
        if not _is_constant(vector_of(chunk, argument), rows.count):
            return layouts.MIXED_NAMES
    method = _text_at(vector_of(chunk, 2), 0) if names > 1 else _NO_TEXT
    weight = _text_at(vector_of(chunk, 3), 0) if names > 2 else _NO_TEXT
    fields = vectors.describe(row, stack(_COLUMN_BYTES))
    plan = resized(0, WORD * (FEATURES + fields))
    sql_type = type_of(row)
    problem = _write_plan(plan, sql_type, fields, _text_at(vector_of(chunk, 1), 0), method, weight)
    if not problem:
        int64s(plan)[BUDGET] = rows.budget
        problem = feed_scan(row, plan, groups, request)
    for i in range(1 if rows.state else rows.count):
        if not (problem or scanned_at(int64s(groups)[i]).names):
            _keep_names(scanned_at(int64s(groups)[i]), sql_type, plan)
    destroy_type(sql_type)
    free(plan)
    return layouts.MIXED_NAMES if problem == layouts.BAD_PLAN else problem


@inlined
def _merit(result: Record, order: int) -> float:
    if order == _BY_P_VALUE:
        return float(result.value if np.isnan(result.log10_p) else -result.log10_p)
    if order == _FROM_HALF:
        return float(abs(2 * result.value - 1))
    return float(abs(result.value) if order == _FROM_ZERO else result.value)


@jit()
def best_first(results: Annotated[Array, RESULT], order: int) -> Ints:
    """Ties keep their order. Columns without a score come last but for the constant ones."""
    tiers = np.empty(len(results), np.int64)
    for place, result in enumerate(results):
        tiers[place] = key_of(np.nan if result.constant else -_merit(result, order))
    keys = rank(tiers)
    joined = np.zeros_like(keys)
    for place in range(1, len(keys)):
        before, here = value_of(keys[place - 1]), value_of(keys[place])
        tied = np.isfinite(before) and abs(here - before) <= layouts.TIE * abs(before)
        joined[place] = joined[place - 1] + (not tied)
    for place, result in enumerate(results):
        tiers[place] = len(keys) if result.constant else joined[tiers[place]]
    return stable_order(tiers, len(keys) + 1, np.arange(len(results)))


@inner
def _write_ranking(scanned: Record, own: Record, entries: int, first: int) -> int:
    """Score a group's features, and write them to the list's entries from `first` on."""
    method = _method_at(scanned.run)
    results, names = np.empty(scanned.count, RESULT), np.empty(scanned.count, np.int64)
    own.options.labelled, name = method.labelled, scanned.names
    for place in range(scanned.count):
        score_summary(own, method.recipe, scanned.family, scanned.summaries + place * STATE_BYTES)
        if own.result.bad_label:
            return layouts.BAD_LABEL
        results[place], names[place] = own.result, name
        name += _whole(name)[1] + 1
    for place, feature in enumerate(best_first(results, method.order)):
        row, result = first + place, results[feature]
        set_text(field_of(entries, _FEATURE), row, names[feature])
        int64s(data_of(field_of(entries, _RANK)))[row] = place + 1
        for field, value in (
            (_SCORE, result.value),
            (_P_VALUE, result.p_value),
            (_N, result.n),
            (_LOG10_P, result.log10_p),
        ):
            set_number(numbers_of(field_of(entries, field)), row, value)
        set_valid(vectors.writable_validity(field_of(entries, _NOTE)), row, result.note != notes.NONE)
        if result.note:
            set_text(field_of(entries, _NOTE), row, int64s(_notes())[result.note])
    return layouts.OK


@standalone(int, int, int, int)
def write_rankings(groups: int, count: int, vector: int, offset: int) -> int:
    """Put the list of each of `count` groups in a vector, from `offset` on. Returns 0, or a problem."""
    own, problem = scorer_at(zero(stack(SCORER_BYTES), SCORER_BYTES)), layouts.OK
    for i in range(count):
        scanned = scanned_at(int64s(groups)[i])
        first = vectors.append_list(vector, offset + i, scanned.count, scanned.count > 0)
        if scanned.count and not problem:
            problem = _write_ranking(scanned, own, vectors.entries_of(vector), first)
    close_scorer(own)
    return problem
