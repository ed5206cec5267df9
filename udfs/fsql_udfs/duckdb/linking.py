"""DuckDB's C API, for compiled code. The library links to no DuckDB, but calls through a table."""

from collections.abc import Callable
from typing import Any

from fsql_udfs.compiler.foreign import in_table, static
from fsql_udfs.compiler.jit import inner
from fsql_udfs.compiler.memory import WORD, int64s, stack
from fsql_udfs.compiler.standalone import standalone

BIGINT, DOUBLE, VARCHAR, BLOB, ANY = 5, 11, 17, 18, 34  # DUCKDB_TYPE

# Places in the table of `library.C_API`, which is `duckdb_ext_api_v1` in duckdb_extension.h.
PLACES = {
    "connect": 3,
    "disconnect": 6,
    "library_version": 7,
    "query": 13,
    "destroy_result": 14,
    "free": 25,
    "prepare": 46,
    "destroy_prepare": 47,
    "create_logical_type": 156,
    "create_list_type": 159,
    "create_struct_type": 163,
    "get_type_id": 166,
    "decimal_scale": 168,
    "decimal_internal_type": 169,
    "enum_internal_type": 170,
    "struct_type_child_count": 178,
    "struct_type_child_name": 179,
    "destroy_logical_type": 184,
    "data_chunk_get_vector": 190,
    "data_chunk_get_size": 191,
    "data_chunk_set_size": 192,
    "vector_get_column_type": 193,
    "vector_get_data": 194,
    "vector_get_validity": 195,
    "vector_ensure_validity_writable": 196,
    "vector_assign_string_element": 197,
    "list_vector_get_child": 199,
    "list_vector_get_size": 200,
    "list_vector_set_size": 201,
    "list_vector_reserve": 202,
    "struct_vector_get_child": 203,
    "create_aggregate_function": 226,
    "destroy_aggregate_function": 227,
    "aggregate_function_set_name": 228,
    "aggregate_function_add_parameter": 229,
    "aggregate_function_set_return_type": 230,
    "aggregate_function_set_functions": 231,
    "aggregate_function_set_destructor": 232,
    "aggregate_function_set_special_handling": 234,
    "aggregate_function_set_extra_info": 235,
    "aggregate_function_get_extra_info": 236,
    "aggregate_function_set_error": 237,
    "create_aggregate_function_set": 238,
    "destroy_aggregate_function_set": 239,
    "add_aggregate_function_to_set": 240,
    "register_aggregate_function_set": 241,
    "create_table_function": 242,
    "destroy_table_function": 243,
    "table_function_set_name": 244,
    "table_function_set_bind": 248,
    "table_function_set_init": 249,
    "table_function_set_function": 251,
    "register_table_function": 253,
    "bind_add_result_column": 255,
    "init_set_init_data": 264,
    "function_get_init_data": 271,
    "value_int64": 367,
}
WORDS = 368  # every release's table is at least this long
_table = static("duckdb", WORDS)


def linked(name: str, arguments: int, returns: str = "int64") -> Callable[..., Any]:
    """`duckdb_<name>`."""
    return in_table("duckdb", WORDS, PLACES[name], arguments, returns)


plain_type, type_of = linked("create_logical_type", 1), linked("vector_get_column_type", 1)
_destroy_type = linked("destroy_logical_type", 1, "void")


@inner
def destroy_type(sql_type: int) -> None:
    """Free a type that DuckDB has made."""
    handle = stack(WORD)
    int64s(handle)[0] = sql_type
    _destroy_type(handle)


@standalone(int)
def use_table(table: int) -> None:
    """Keep a copy of DuckDB's table."""
    for place in range(WORDS):
        int64s(_table())[place] = int64s(table)[place]
