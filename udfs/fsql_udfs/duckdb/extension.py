"""Registering the functions in a database: what `LOAD` runs, and `fsql.connect` too.

Python lays out what to register as constants of the library, and compiled code walks through them.
"""

from typing import Any

import numpy as np

from fsql_udfs.common.layouts import Family
from fsql_udfs.compiler.foreign import c_function, call, constants, external
from fsql_udfs.compiler.jit import inner
from fsql_udfs.compiler.library import C_API
from fsql_udfs.compiler.memory import WORD, cloned, int64s, record, stack, uint8s
from fsql_udfs.duckdb import callbacks, help_table
from fsql_udfs.duckdb.linking import ANY, BLOB, DOUBLE, VARCHAR, destroy_type, linked, plain_type, use_table
from fsql_udfs.duckdb.memory_limit import read_budget
from fsql_udfs.duckdb.ranking import RANKING_FIELDS
from fsql_udfs.scores import AGGREGATES, TEST_FIELDS
from fsql_udfs.scores.scored import recipe_of

_version = linked("library_version", 0)
_connect, _disconnect = linked("connect", 2, "int32"), linked("disconnect", 1, "void")
_prepare, _destroy_prepared = linked("prepare", 3, "int32"), linked("destroy_prepare", 1, "void")
_list_type = linked("create_list_type", 1)
_struct_type = linked("create_struct_type", 3)
_create = linked("create_aggregate_function", 0)
_set_name = linked("aggregate_function_set_name", 2, "void")
_add_parameter = linked("aggregate_function_add_parameter", 2, "void")
_set_result = linked("aggregate_function_set_return_type", 2, "void")
_pass_nulls = linked("aggregate_function_set_special_handling", 1, "void")
_set_info = linked("aggregate_function_set_extra_info", 3, "void")
_set_stages = linked("aggregate_function_set_functions", 6, "void")
_set_destructor = linked("aggregate_function_set_destructor", 2, "void")
_destroy = linked("destroy_aggregate_function", 1, "void")
_create_set = linked("create_aggregate_function_set", 1)
_add_to_set = linked("add_aggregate_function_to_set", 2, "int32")
_register_set = linked("register_aggregate_function_set", 2, "int32")
_destroy_set = linked("destroy_aggregate_function_set", 1, "void")
_processor_level = external("fsql_processor_level", 0)

# A type: DuckDB's number for a plain one; or else a struct of plain ones. Either may be inside a list.
_, _type_at = record(number=np.int64, listed=np.int64, fields=np.int64, names=np.int64, numbers=np.int64)
_, _overload_at = record(call=np.int64, count=np.int64, parameters=np.int64)
_, _aggregate_at = record(
    name=np.int64, result=np.int64, destructor=np.int64, count=np.int64, overloads=np.int64
)

_MOST_FIELDS, _CALL_BYTES = len(RANKING_FIELDS), callbacks.CALL.itemsize
_DOT, _TWO = b".2"

# The places of label, bins and weight among the arguments, for each overload.
_LABELLED = ((1, 0, 0), (1, 2, 0), (1, 2, 3))
_UNLABELLED = ((0, 0, 0), (0, 0, 1), (0, 1, 2))


def _type(kind: int | dict[str, int], listed: bool = False) -> tuple[Any, ...]:
    return (0, listed, len(kind), (*kind,), (*kind.values(),)) if isinstance(kind, dict) else (kind, listed)


def _overload(parameters: list[Any], **fields: Any) -> tuple[Any, ...]:
    return tuple(fields.get(name, 0) for name in callbacks.CALL.names or ()), len(parameters), (*parameters,)


def _aggregates() -> list[tuple[Any, ...]]:
    anything, text, numbers = _type(ANY), _type(VARCHAR), _type(DOUBLE, True)
    scan = [_overload([_type(BLOB), anything], kind=callbacks.SCAN)]
    ranking = [
        _overload([anything, *[text] * names], kind=callbacks.RANKING, names=names) for names in (1, 2, 3)
    ]
    laplacian = [_overload([numbers], kind=callbacks.LAPLACIAN, family=Family.LISTS)]
    found = [
        ("_fs_scan", _type(DOUBLE), callbacks.destroy_scans, scan),
        ("fs_ranking", _type(RANKING_FIELDS, True), callbacks.destroy_scans, ranking),
        ("fs_laplacian", numbers, callbacks.destroy, laplacian),
    ]
    for aggregate in AGGREGATES:
        score, kind = aggregate.score, callbacks.TEST if aggregate.test else callbacks.SCORE
        shared = {
            "family": score.family,
            "numbers_only": score.numbers_only,
            "recipe": recipe_of(score, aggregate.test),
        }
        overloads = [
            _overload(
                [anything] * (max(label, bins, weight) + 1),
                kind=kind,
                label=label,
                bins=bins,
                weight=weight,
                **shared,
            )
            for label, bins, weight in (_LABELLED if score.labelled else _UNLABELLED)
        ]
        result = _type(dict.fromkeys(TEST_FIELDS, DOUBLE) if aggregate.test else DOUBLE)
        found.append((aggregate.name, result, callbacks.destroy, overloads))
    return [(*head, len(overloads), (*overloads,)) for *head, overloads in found]


_listed = constants(*_aggregates(), 0)
_trial = constants("SELECT fs_corr_test(1, 1), fs_ranking({x: 1}, NULL) FROM fs_help()")
_stages = constants(
    callbacks.state_size, callbacks.initialise, callbacks.update, callbacks.combine, callbacks.finalise
)


@inner
def _make_type(address: int) -> int:
    """A type that the caller must destroy."""
    kind, held = _type_at(address), stack(WORD * (_MOST_FIELDS + 1))
    count = 0 if kind.number else kind.fields
    for field in range(count):
        int64s(held)[field] = plain_type(int64s(kind.numbers)[field])
    made: int = plain_type(kind.number) if kind.number else _struct_type(held, kind.names, count)
    if kind.listed:
        int64s(held)[count], made, count = made, _list_type(made), count + 1
    for part in range(count):
        destroy_type(int64s(held)[part])
    return made


@inner
def _add_aggregate(connection: int, address: int, budget: int) -> bool:
    aggregate, stages, handles = _aggregate_at(address), int64s(_stages()), stack(2 * WORD)
    group = int64s(handles)[0] = _create_set(aggregate.name)
    for number in range(aggregate.count):
        overload = _overload_at(int64s(aggregate.overloads)[number])
        function = int64s(handles)[1] = _create()
        _set_name(function, aggregate.name)
        for place in range(overload.count):
            parameter = _make_type(int64s(overload.parameters)[place])
            _add_parameter(function, parameter)
            destroy_type(parameter)
        result = _make_type(aggregate.result)
        _set_result(function, result)
        destroy_type(result)
        _pass_nulls(function)
        own = cloned(overload.call, _CALL_BYTES)
        callbacks.call_at(own).budget = budget
        _set_info(function, own, int64s(help_table.ending())[0])
        _set_stages(function, stages[0], stages[1], stages[2], stages[3], stages[4])
        _set_destructor(function, aggregate.destructor)  # also what keeps running windows right
        _add_to_set(group, function)
        _destroy(handles + WORD)
    failed = _register_set(connection, group)
    _destroy_set(handles)
    return not failed


@c_function()
def register(database: int) -> int:
    """Add every function to a database, and return whether that worked. `use_table` comes first."""
    handle, place = stack(WORD), 0
    if _connect(database, handle):
        return False
    added, budget = help_table.register(int64s(handle)[0]), read_budget(int64s(handle)[0])
    while int64s(_listed())[place]:
        added &= _add_aggregate(int64s(handle)[0], int64s(_listed())[place], budget)
        place += 1
    if not added:  # DuckDB refuses a second copy, as when `fsql.connect` is followed by LOAD
        statement = stack(WORD)
        added = not _prepare(int64s(handle)[0], int64s(_trial())[0], statement)
        _destroy_prepared(statement)
    _disconnect(handle)
    return int(added)


_narrow, _wide = constants(register, level=0), constants(register, level=1)
_texts = constants(
    C_API,
    "fsql needs DuckDB 2.0 or later. In earlier releases, an extension's aggregates can crash DuckDB.",
    "DuckDB refused to register fsql's functions.",
)
_SET_ERROR, _GET_DATABASE, _GET_API = range(3)  # the fields of `duckdb_extension_access`


@c_function("fsql_init_c_api")
def load(info: int, access: int) -> int:
    """The entry point that `LOAD` calls. It returns whether it worked."""
    offered, texts = int64s(access), int64s(_texts())
    table = call(offered[_GET_API], info, texts[0])
    if not table:
        return False
    use_table(table)
    version = uint8s(_version())  # such as v1.5.6
    if version[1] < _TWO and version[2] == _DOT:
        call(offered[_SET_ERROR], info, texts[1])
        return False
    database = call(offered[_GET_DATABASE], info)
    if not database:
        return False
    added: int = call(int64s(_wide() if _processor_level() else _narrow())[0], int64s(database)[0])
    if not added:
        call(offered[_SET_ERROR], info, texts[2])
    return added
