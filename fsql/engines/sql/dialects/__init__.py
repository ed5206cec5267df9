"""The databases that the SQL engine knows. To add one, write its module and list it here.

A module holds a `Dialect`, and the `Session` that it returns. Its driver must be a lazy import.
"""

from typing import Any

from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.dialects.bigquery import BigQuery
from fsql.engines.sql.dialects.clickhouse import ClickHouse
from fsql.engines.sql.dialects.postgres import Postgres
from fsql.engines.sql.dialects.snowflake import Snowflake
from fsql.engines.sql.dialects.spark import SparkSql
from fsql.engines.sql.dialects.trino import Trino
from fsql_udfs.common.errors import choose

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in [Postgres(), Trino(), ClickHouse(), Snowflake(), BigQuery(), SparkSql()]
}


def of_scheme(scheme: str) -> Dialect | None:
    """The dialect of a URL's scheme, which may name a driver after a plus sign."""
    return next((one for one in DIALECTS.values() if scheme.partition("+")[0].lower() in one.schemes), None)


def of_connection(connection: Any) -> Dialect | None:
    """The dialect of a driver's connection."""
    modules = [f"{base.__module__}." for base in type(connection).__mro__]
    for dialect in DIALECTS.values():
        if any(module.startswith(f"{driver}.") for module in modules for driver in dialect.drivers):
            return dialect
    return None


def named(name: str) -> Dialect:
    """The dialect that a user named."""
    return of_scheme(str(name)) or DIALECTS[choose("dialect", name, DIALECTS)]
