"""Which DuckDB connections have the native aggregates."""

from typing import Any
from weakref import WeakKeyDictionary

import duckdb

from fsql_udfs.native import hook

_KNOWN: WeakKeyDictionary[duckdb.DuckDBPyConnection, bool] = WeakKeyDictionary()


def open_native(*args: Any, **kwargs: Any) -> tuple[duckdb.DuckDBPyConnection, bool]:
    """`duckdb.connect`, and whether this call opened the database and added the aggregates."""
    found = hook.install()
    connection, added = (
        found.open(lambda: duckdb.connect(*args, **kwargs))
        if found
        else (duckdb.connect(*args, **kwargs), False)
    )
    if added:
        _KNOWN[connection] = True
    return connection, added


def is_native(connection: duckdb.DuckDBPyConnection) -> bool:
    """Whether the aggregates are there. Trying one would, if it failed, abort the caller's transaction."""
    if connection not in _KNOWN:
        asked = "FROM duckdb_functions() WHERE function_name = 'fs_scan' LIMIT 1"
        _KNOWN[connection] = hook.installed() is not None and bool(connection.sql(asked).fetchall())
    return _KNOWN[connection]
