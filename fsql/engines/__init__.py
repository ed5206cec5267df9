"""The databases that fsql runs in.

A method never sees a database. It asks a `Table` for a summary or a sample of its rows, and an `Engine` opens
such tables and stores results. `base.py` defines both, and says what a new engine must implement.

    duckdb/    engine.py, table.py   runs fsql's kernels inside DuckDB; also opens files and data frames
    sql/       engine.py, table.py   sends plain SQL, and installs nothing; a dialect for each database
    spark/     engine.py, table.py   runs the kernels on Spark's workers, or sends them plain SQL
    arrow/     table.py              rows in this process: data frames, samples and folds
    nested/    table.py              any of those tables, with its lists, maps and structs as columns
"""

import os
import re
from contextlib import ExitStack, closing
from importlib import import_module
from importlib.util import find_spec
from typing import Any

lazy from duckdb import DuckDBPyConnection

from fsql.common.names import is_server
from fsql.engines.base import Engine
from fsql_udfs.common.errors import FsqlError, choose
lazy from fsql.engines.duckdb.engine import DuckEngine
lazy from fsql.engines.spark.engine import SparkEngine
lazy from fsql.engines.sql import dialects
lazy from fsql.engines.sql.engine import SqlEngine


def engine_for(database: Any, dialect: str | None = None) -> Engine:
    """The engine for a connection, a URL, a DuckDB file or None. Only its own driver is imported."""
    url = database if isinstance(database, str) else ""
    if type(database).__module__.startswith("pyspark.") or dialect == "spark" or url.startswith("sc://"):
        return _spark_engine(database, dialect)
    if dialect is not None or is_server(url):
        return _sql_engine(database, dialect)
    if isinstance(database, str | os.PathLike):
        return DuckEngine(os.fspath(database))
    if database is None or isinstance(database, DuckDBPyConnection):
        return DuckEngine(database)
    return _sql_engine(database, None)


def _spark_engine(database: Any, dialect: str | None) -> Engine:
    """Naming the dialect asks for plain SQL, even where the workers have fsql."""
    if dialect is not None:
        choose("dialect", dialect, ["spark"])
    if not find_spec("pyspark"):
        raise FsqlError("Spark needs its client. Run: pip install 'pyspark[connect]'")
    return SparkEngine(database, only_sql=dialect is not None)


def _sql_engine(database: Any, name: str | None) -> Engine:
    dialect = None if name is None else dialects.named(name)
    if type(database).__module__.startswith("sqlalchemy."):
        return _through_sqlalchemy(database, name or database.dialect.name)
    if isinstance(database, str):
        scheme = url[1] if (url := re.match(r"([\w:]+)(\+\w+)?://", database)) else "postgresql"
        if not (dialect := dialect or dialects.of_scheme(scheme)):
            known = ", ".join(f"{one.schemes[0]}://" for one in dialects.DIALECTS.values() if one.schemes)
            raise FsqlError(f"fsql cannot open a {scheme} URL. Give a DuckDB file, or one of {known}.")
    elif not (dialect := dialect or dialects.of_connection(database)):
        raise FsqlError(
            f"A {type(database).__name__} is not a database that fsql knows. Give a DuckDB connection or "
            f"file, a SparkSession, or a URL or connection for one of {', '.join(dialects.DIALECTS)}; "
            "name it with dialect= if it is wrapped. Sources go to rank and select."
        )
    try:
        if not dialects.of_connection(database):
            import_module(dialect.drivers[0])
    except ImportError:
        raise FsqlError(f"{dialect.title} needs its driver. Run: pip install '{dialect.package}'") from None
    return SqlEngine(dialect.session(database))


def _through_sqlalchemy(database: Any, name: str) -> Engine:
    """An engine on the driver's own connection. One that is taken from a pool goes back at `close`."""
    dialect = dialects.named(name)
    with ExitStack() as borrowed:
        try:
            if hasattr(database, "raw_connection"):  # an Engine
                pooled = borrowed.enter_context(closing(database.raw_connection()))
            else:  # a Connection
                pooled = database.connection
        except Exception as error:  # its text may quote the URL
            raise FsqlError(
                f"SQLAlchemy cannot connect to {dialect.title}: {type(error).__name__}."
            ) from None
        engine = SqlEngine(dialect.session(pooled.driver_connection))
        engine.closing.push(borrowed.pop_all())
    return engine
