"""Adding the fs_ functions to DuckDB."""

from typing import Any

import duckdb

import fsql_macros


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the fs_ functions."""
    return register(duckdb.connect(*args, **kwargs))


def register(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Add the fs_ functions to a connection."""
    for script in fsql_macros.scripts():
        connection.execute(script)
    return connection
