"""Adding the fs_ functions to DuckDB."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import duckdb

import fsql_macros
from fsql.engines.duck_native import open_native
from fsql.in_query import macros
from fsql.in_query.functions import Runs
from fsql_udfs import prepare, udf_route

_REGISTERING = threading.RLock()


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the fs_ functions. The aggregates are native ones unless the database was open."""
    connection, fresh = open_native(*args, **kwargs)
    with _REGISTERING:
        return _complete(connection, {"fs_scan"}) if fresh else register(connection)


def register(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Add the fs_ functions to a connection or cursor. It stores nothing in the database, and is safe to repeat."""
    with _REGISTERING:
        known = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE database_name = 'system'"
        return _complete(connection, {name for (name,) in connection.sql(known).fetchall()})


def _complete(connection: duckdb.DuckDBPyConnection, present: set[str]) -> duckdb.DuckDBPyConnection:
    """Add the functions that the database lacks, and the macros, which each connection holds for itself."""
    volatile = Runs().functions()
    for name, (function, returns) in (udf_route.FUNCTIONS | prepare.FUNCTIONS | volatile).items():
        if name not in present:
            with suppress(duckdb.Error):  # a rolled-back transaction took the function, but not its name
                _create(connection, name, function, returns, name in volatile)
                continue
            connection.remove_function(name)
            _create(connection, name, function, returns, name in volatile)
    connection.execute(_macros("fs_scan" in present)).fetchall()
    return connection


def _create(connection: Any, name: str, function: Callable[..., Any], returns: str, volatile: bool) -> None:
    def untyped(*columns: Any) -> Any:
        return function(*columns)

    untyped.__annotations__.clear()  # or DuckDB would take them for SQL types
    connection.create_function(
        name, untyped, None, returns, type="arrow", null_handling="special", side_effects=volatile
    )


@cache
def _macros(native: bool) -> str:
    return "\n".join(["" if native else udf_route.macros(), *fsql_macros.scripts(), macros.macros(native)])
