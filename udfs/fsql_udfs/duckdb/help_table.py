"""The table function `fs_help()`, for a database that has no macros."""

from fsql_udfs.compiler.foreign import c_function, constants
from fsql_udfs.compiler.jit import inner
from fsql_udfs.compiler.memory import WORD, calloc, free, int64s, stack
from fsql_udfs.duckdb.descriptions import HELP_COLUMNS, HELP_ROWS
from fsql_udfs.duckdb.linking import VARCHAR, destroy_type, linked, plain_type
from fsql_udfs.duckdb.vectors import set_text, vector_of

_create, _destroy = linked("create_table_function", 0), linked("destroy_table_function", 1, "void")
_set_name = linked("table_function_set_name", 2, "void")
_set_bind = linked("table_function_set_bind", 2, "void")
_set_start = linked("table_function_set_init", 2, "void")
_set_fill = linked("table_function_set_function", 2, "void")
_register = linked("register_table_function", 2, "int32")
_add_column = linked("bind_add_result_column", 3, "void")
_set_state, _state_of = linked("init_set_init_data", 3, "void"), linked("function_get_init_data", 1)
_set_size = linked("data_chunk_set_size", 2, "void")

_names, _rows = constants(*HELP_COLUMNS), constants(*HELP_ROWS)
_WIDTH, _HEIGHT = len(HELP_COLUMNS), len(HELP_ROWS)


@c_function()
def _bind(info: int) -> int:
    text = plain_type(VARCHAR)
    for column in range(_WIDTH):
        _add_column(info, int64s(_names())[column], text)
    destroy_type(text)
    return 0


@c_function()
def _end(state: int) -> int:
    free(state)
    return 0


ending = constants(_end)


@c_function()
def _start(info: int) -> int:
    _set_state(info, calloc(1, WORD), int64s(ending())[0])  # whether the rows have been given
    return 0


@c_function()
def _fill(info: int, chunk: int) -> int:
    given = _state_of(info)
    if given and not int64s(given)[0]:
        for row in range(_HEIGHT):
            for column in range(_WIDTH):
                set_text(vector_of(chunk, column), row, int64s(int64s(_rows())[row])[column])
        _set_size(chunk, _HEIGHT)
        int64s(given)[0] = True
    return 0


_parts = constants("fs_help", _bind, _start, _fill)


@inner
def register(connection: int) -> bool:
    """Add the function, and return whether that worked."""
    handle, parts = stack(WORD), int64s(_parts())
    function = int64s(handle)[0] = _create()
    _set_name(function, parts[0])
    _set_bind(function, parts[1])
    _set_start(function, parts[2])
    _set_fill(function, parts[3])
    failed = _register(connection, function)
    _destroy(handle)
    return not failed
