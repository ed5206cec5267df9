"""Opening sources and storing results in Spark."""

import re
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot import exp

from fsql.common.names import is_query, name_taken
from fsql.common.progress import Progress
from fsql.engines.base import DatabaseError, Engine, Filter, Table
from fsql.engines.spark.session import SparkSqlSession, table_of
from fsql.engines.spark.table import SparkTable, constant, quoted
from fsql.engines.sql import sources
from fsql.engines.sql.dialects.spark import SparkSql
from fsql.engines.sql.engine import SessionTable
from fsql_udfs.common.errors import FsqlError, unknown
from fsql_udfs.common.kinds import Kind

_BACKUP = "_fsql_backup"
_WRITING = threading.Lock()  # two jobs that write to one table share a staging folder
_NO_FSQL = re.compile(r"No module named '(fsql\w*|pyarrow|pandas|numpy)")


class SparkEngine(Engine):
    """Works on the caller's own session, so it sees temporary views; or on a new one for a Connect URL."""

    dialect = "spark"

    def __init__(self, database: SparkSession | str, only_sql: bool = False) -> None:
        self._sql, self._only_sql = SparkSqlSession(SparkSql(), database), only_sql
        self.session = self._sql.connection

    def close(self) -> None:
        self._sql.close()

    @cached_property
    def _uses_workers(self) -> bool:
        """Whether the workers have this release of fsql."""

        def release(batches: Any) -> Iterator[pa.RecordBatch]:  # local, so that it is pickled by value
            try:
                import_module("fsql.engines.spark.workers")
                yield pa.record_batch({"release": [import_module("fsql").__version__]})
            except ImportError:
                return

        if self._only_sql:
            return False
        try:
            found = self.session.range(0, 1, 1, 1).mapInArrow(release, "release string").collect()
        except Exception:  # they lack Python or pyarrow, or may run no Python; other faults will show again
            return False
        return [tuple(row) for row in found] == [(import_module("fsql").__version__,)]

    @contextmanager
    def _open(self, source: Any, progress: Progress, **read_options: Any) -> Iterator[Table]:
        with _translated_errors(), ExitStack() as views:
            session = self._sql
            if isinstance(source, DataFrame):
                sources.check("Spark", "", read_options)
                if source.isStreaming:
                    raise FsqlError("A stream cannot be a source. Score each batch in foreachBatch.")
                if self._uses_workers:
                    yield SparkTable("Spark DataFrame", source, None)
                    return
                name, select = "Spark DataFrame", f"SELECT * FROM {views.enter_context(_as_view(source))}"
                session = SparkSqlSession(session.dialect, source.sparkSession)
            else:
                sources.check("Spark", source, read_options)
                if is_query(source):
                    name, select = source, sources.one_statement(source, "spark")
                elif self._exists(source):
                    name, select = source, f"SELECT * FROM {_qualified(source)}"
                else:
                    raise unknown("table or view", source, self._sql.tables())
            rows = sources.as_typed(select, "spark")
            if self._uses_workers:
                yield SparkTable(name, self.session.sql(f"SELECT * FROM {rows.name}"), select)
            else:
                yield SessionTable(name, rows, session, progress)

    def describe(self, name: str) -> dict[str, Kind] | None:
        with _translated_errors():
            kind = self._sql.find(name).kind
            if kind == "view":
                raise name_taken(name, "view")
            return SparkTable(name, self.session.table(_qualified(name)), None).columns if kind else None

    def append(self, name: str, rows: pa.Table, replacing: Filter | None = None) -> None:
        """The rows are written as one file, so all or none arrive.

        Spark's own tables cannot delete rows. So the table is partitioned by the column of `replacing`, which
        must list exactly the partitions of `rows`.
        """
        with _translated_errors(), _WRITING:
            frame = self.session.createDataFrame(
                rows, from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
            )
            if replacing and self._exists(name):
                self._replace(name, frame, replacing)
            else:
                _add(frame, _qualified(name), list(replacing or ()))

    def _replace(self, name: str, frame: DataFrame, replacing: Filter) -> None:
        """Spark deletes a partition before it writes the new one, so a backup table holds the old rows."""
        target, backup = _qualified(name), _qualified(name, _BACKUP)
        (key,) = replacing
        if _partitioning(self.session, target) != [key]:
            raise FsqlError(f"Table {name!r} is not partitioned by {key}. Choose another name.")
        if self.session.catalog.tableExists(backup):  # a load has failed
            _add(_lost(self.session, target, backup), target, [key])
            self.session.sql(f"DROP TABLE {backup}")
        old = _having(_current(self.session, target), replacing)
        present = [row[0] for row in old.select(key).distinct().collect()]
        if present:
            _add(old, backup, [key])
        if new := [value for value in replacing[key] if value not in present]:
            _add(_having(frame, {key: new}), target, [key])
        for value in present:
            _overwrite(_having(frame, {key: [value]}), target, key, value)
        if present:
            self.session.sql(f"DROP TABLE {backup}")

    def fetch(self, name: str, where: Filter | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        with _translated_errors(), _WRITING:
            target, backup = _qualified(name), _qualified(name, _BACKUP)
            frame = _current(self.session, target)
            if self.session.catalog.tableExists(backup):
                frame = frame.unionByName(_lost(self.session, target, backup))
            return _having(frame, where or {}).select(*columns or ["*"]).toArrow()

    def create_view(self, name: str, table: Table, columns: Sequence[str], replace: bool) -> None:
        """The view is temporary if the source is: a DataFrame, or a query of temporary views."""
        if isinstance(table, SessionTable):
            select = table.statement(table.select(*(exp.column(one, quoted=True) for one in columns)))
        else:
            assert isinstance(table, SparkTable)
            select = f"SELECT {', '.join(map(quoted, columns))} FROM (\n{table.select}\n) WHERE {table.where}"
        with _translated_errors():
            kind = self._sql.find(name).kind
            if kind == "table":
                raise name_taken(name, "table")
            if kind and not replace:
                raise FsqlError(f"View {name!r} exists already. Choose another name, or pass replace=True.")
            if isinstance(table, SparkTable) and table.select is None:
                table.frame.where(table.where).select(*map(quoted, columns)).createOrReplaceTempView(
                    _qualified(name)
                )
                return
            try:
                self.session.sql(f"CREATE OR REPLACE VIEW {_qualified(name)} AS {select}")
            except PySparkException as error:
                if "INVALID_TEMP_OBJ_REFERENCE" not in str(error):
                    raise
                self.session.sql(select).createOrReplaceTempView(_qualified(name))
            else:
                self.session.catalog.dropTempView(name)  # one of ours would hide the new view

    def _exists(self, name: str) -> bool:
        return self.session.catalog.tableExists(_qualified(name))


def _qualified(name: str, suffix: str = "") -> str:
    table = table_of(name)
    table.this.set("this", table.name + suffix)
    return str(table.sql("spark"))


@contextmanager
def _as_view(frame: DataFrame) -> Iterator[str]:
    """The name of a temporary view. Its filter keeps Spark from uncaching the frame when it is dropped."""
    name = f"fsql_{uuid.uuid4().hex}"
    frame.where(f"'{name}' IS NOT NULL").createTempView(name)
    try:
        yield name
    finally:
        frame.sparkSession.catalog.dropTempView(name)


def _partitioning(session: SparkSession, table: str) -> list[str]:
    return [column.name for column in session.catalog.listColumns(table) if column.isPartition]


def _current(session: SparkSession, table: str) -> DataFrame:
    """A table with what other sessions have written. Serverless compute refuses to refresh, and need not."""
    try:
        session.catalog.refreshTable(table)
    except PySparkException as error:
        if "NOT_SUPPORTED_WITH_SERVERLESS" not in str(error):
            raise
    return session.table(table)


def _lost(session: SparkSession, table: str, backup: str) -> DataFrame:
    """The partitions that a failed load deleted, and did not replace."""
    keys = _partitioning(session, backup)
    return _current(session, backup).join(_current(session, table).select(*keys).distinct(), keys, "anti")


def _having(frame: DataFrame, where: Filter) -> DataFrame:
    for column, values in where.items():
        frame = frame.where(frame[column].isin(list(values)))
    return frame


def _add(frame: DataFrame, table: str, partitioning: list[str]) -> None:
    """Add rows to a table, which may be new, as one file for each partition."""
    if frame.sparkSession.catalog.tableExists(table):
        _laid_out(frame, table).write.insertInto(table)
    else:
        frame.coalesce(1).write.partitionBy(*partitioning).saveAsTable(table, mode="append")


def _overwrite(frame: DataFrame, table: str, key: str, value: Any) -> None:
    """Replace one partition. Since it is named, the session's partitionOverwriteMode does not matter."""
    with _as_view(_laid_out(frame, table).drop(key)) as view:
        frame.sparkSession.sql(
            f"INSERT OVERWRITE {table} PARTITION ({quoted(key)} = {constant(value)}) TABLE {view}"
        )


def _laid_out(frame: DataFrame, table: str) -> DataFrame:
    """The rows in one task, with the columns of a table in its order."""
    given, names = frame.columns, frame.sparkSession.table(table).columns
    return frame.coalesce(1).selectExpr(
        *(f"{quoted(n) if n in given else 'NULL'} AS {quoted(n)}" for n in names)
    )


@contextmanager
def _translated_errors() -> Iterator[None]:
    """Raise Spark's errors as `DatabaseError`, without their plans and Java stacks."""
    try:
        yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]  # a Connect client may come without py4j
        if library not in ("pyspark", "py4j", "grpc") and not isinstance(error, ConnectionError):
            raise
        cause = getattr(error, "java_exception", None)
        while cause is not None and cause.getCause() is not None and "awaitResult" in cause.toString():
            cause = cause.getCause()
        text = str(error if cause is None else cause.toString())
        if missing := _NO_FSQL.search(text):
            message = f"Some workers lack {missing[1]}. Install fsql on them all, or pass dialect='spark'."
        elif "StatusCode.UNAVAILABLE" in text:
            message = "Spark: the connection failed or was lost. Check the server, and run it again."
        else:
            message = "Spark: " + re.split(r";\n|\n\s+at |\n\nJVM stacktrace|\n+== SQL", text.strip())[0]
        raise DatabaseError(message) from None
