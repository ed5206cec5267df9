"""A dbt-duckdb plugin that lets models call the fs_ functions. List `module: fsql.dbt` under `plugins`."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from fsql.connection import register


class Plugin(BasePlugin):  # type: ignore[misc]
    """Adds the functions to dbt's connection and to each cursor that runs a model."""

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        """Add the UDFs here: dbt closes its cursors, and a UDF must not outlive the one that added it."""
        register(conn)

    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """Add the macros, which cursors do not share."""
        register(cursor)
