"""Opening sources and storing results in DuckDB."""

import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, cast

import duckdb
import pyarrow as pa

from fsql import files
from fsql.common.duckdb_sql import kind_of_type, literal
from fsql.common.names import is_query, name_taken, parts_of, quote
from fsql.common.progress import Progress
from fsql.engines.arrow.frames import categories, computable, names_lost_in_duckdb, plain_rows, readable
from fsql.engines.arrow.table import MemoryTable
from fsql.engines.base import DatabaseError, Engine, Filter, Table, refuse_file_options
from fsql.engines.duckdb.native import open_own, plain_cursor
from fsql.engines.duckdb.table import DuckTable, Query
from fsql_udfs.common import budgets
from fsql_udfs.common.errors import BadWeightError, FsqlError, unknown
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import BAD_WEIGHT, PROBLEMS

_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds before each retry of a write that met a conflict


class DuckEngine(Engine):
    """Works on the caller's own connection, so it sees temp tables and the open transaction."""

    dialect = "duckdb"

    def __init__(self, database: duckdb.DuckDBPyConnection | str | None) -> None:
        self._owned = not isinstance(database, duckdb.DuckDBPyConnection)
        self._budgets: dict[str, int] = {}  # by memory_limit; working one out takes a millisecond
        if database is not None:
            with translated_errors():
                self.connection = open_own(database) if isinstance(database, str) else database

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The connection. With no database given, one in memory is opened when it is first needed."""
        return open_own()

    def close(self) -> None:
        if self._owned and "connection" in vars(self):
            self.connection.close()

    @contextmanager
    def _open(self, source: Any, progress: Progress, **read_options: Any) -> Iterator[Table]:
        source = os.fspath(source) if isinstance(source, os.PathLike) else source
        with translated_errors(), budgets.limited_to(self._budget()):
            if isinstance(source, str) and files.is_file(source):
                with files.read_sql(self.connection, source, **read_options) as query:
                    table = self._table(source, f"({query})", progress)
                    table.view_query = partial(files.view_sql, self.connection, source, **read_options)
                    yield table
                return
            refuse_file_options(read_options)
            if not isinstance(source, str):
                found = source if isinstance(source, Table) else self._object_table(source, progress)
                found.categories = categories(source)
                yield found
            elif is_query(source):
                yield self._table(source, f"(\n{self._query(source)}\n)", progress)
            else:
                yield self._existing(source, progress)

    def _budget(self) -> int | None:
        """The bytes that summaries may hold; None if nobody can have set a limit."""
        if not self._owned:  # a query on the connection itself would end the caller's pending result
            with suppress(duckdb.Error), plain_cursor(self.connection) as cursor:
                ((limit,),) = cursor.execute("SELECT current_setting('memory_limit')").fetchall()
                if limit not in self._budgets:
                    ((self._budgets[limit],),) = cursor.execute(f"SELECT {budgets.BUDGET_SQL}").fetchall()
                return self._budgets[limit]
        return None

    def _table(self, name: str, rows: str, progress: Progress) -> DuckTable:
        """The table of `rows`, which is SQL to follow FROM."""
        table = DuckTable(name, rows, self._sql, progress, self.connection)
        table.view_query = lambda: f"FROM {rows}"
        return table

    def _object_table(self, source: Any, progress: Progress) -> Table:
        """A relation or a data frame as a table. Frames of plain types are read without DuckDB."""
        name = f"{type(source).__module__.partition('.')[0]} {type(source).__name__}"
        if isinstance(source, pa.RecordBatchReader):
            source = source.read_all()  # a method may need several passes
        source = readable(source)
        if (rows := plain_rows(source)) is not None:
            return MemoryTable(rows, name, progress)
        relation = self._relation(source)
        # A relation of the caller's runs on its own connection, which may not be ours.
        ours = relation is not source or getattr(source, "_con", None) is self.connection
        query = cast(Query, partial(relation.query, "fsql_source"))
        name = source.sql_query() if relation is source else name
        table = DuckTable(name, "fsql_source", query, progress, self.connection if ours else None)
        if relation is not source and (names := names_lost_in_duckdb(source)):
            return MemoryTable(table.to_arrow().rename_columns(names), name, progress)
        table.view_query = source.sql_query if ours and relation is source else None
        return table

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with translated_errors():
            self.connection.begin()
            try:
                yield
                self.connection.commit()
            except BaseException:
                with suppress(duckdb.Error):  # a failed commit has already ended the transaction
                    self.connection.rollback()
                raise

    def describe(self, name: str) -> dict[str, Kind] | None:
        with translated_errors():
            kinds = self._lookup(name)
            if not kinds:
                return None
            if "VIEW" in kinds:
                raise name_taken(name, "view")
            relation = self._sql(f"FROM {_qualified(name)}")
            return dict(zip(relation.columns, map(kind_of_type, relation.types), strict=True))

    def append(self, name: str, rows: pa.Table, replacing: Filter | None = None) -> None:
        target, staged = _qualified(name), f"fsql_{uuid.uuid4().hex}"
        with translated_errors():
            self.connection.register(staged, rows)
            try:
                self._atomically(
                    f"CREATE TABLE IF NOT EXISTS {target} AS FROM {staged} LIMIT 0",
                    *([f"DELETE FROM {target} WHERE {_where(replacing)}"] if replacing else []),
                    f"INSERT INTO {target} BY NAME FROM {staged}",
                )
            finally:
                with suppress(duckdb.TransactionException, duckdb.FatalException):
                    self.connection.unregister(staged)

    def fetch(self, name: str, where: Filter | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        listed = ", ".join(map(quote, columns)) if columns else "*"
        with translated_errors():
            rows = self._sql(f"SELECT {listed} FROM {_qualified(name)} WHERE {_where(where or {})}")
            return computable(rows.to_arrow_table())

    def create_view(self, name: str, table: Table, columns: Sequence[str], replace: bool) -> None:
        with translated_errors():
            if set(self._lookup(name)) - {"VIEW"}:
                raise name_taken(name, "table")
            if not isinstance(table, DuckTable) or table.view_query is None:
                raise FsqlError(
                    "A view cannot refer to rows held in Python. Store them as a table, and run on that."
                )
            select = f"SELECT {', '.join(map(quote, columns))} FROM (\n{table.view_query()}\n)"
            self._atomically(
                f"CREATE {'OR REPLACE' if replace else ''} VIEW {_qualified(name)} AS {select}",
                f"FROM {_qualified(name)} LIMIT 0",  # fails if the view now refers to itself
            )

    # DuckDB looks for unknown tables among the caller's variables, so these arguments have unlikely names.

    def _sql(self, fsql_statement: str) -> duckdb.DuckDBPyRelation:
        return self.connection.sql(fsql_statement)

    def _run(self, fsql_statement: str) -> None:
        self.connection.execute(fsql_statement).fetchall()

    def _query(self, text: str) -> str:
        """A source that is a query, without its closing semicolon."""
        statements = self.connection.extract_statements(text)
        selects = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)  # a PIVOT first finds its values
        if len(statements) != 1 or statements[0].type not in selects:
            raise FsqlError("A source that is a query must be one SELECT statement.")
        ends = [start for start, kind in duckdb.tokenize(text) if kind == duckdb.token_type.operator]
        raw = text.encode()
        return raw[: min((start for start in ends if raw[start : start + 1] == b";"), default=None)].decode()

    def _existing(self, name: str, progress: Progress) -> DuckTable:
        """A table or view. Dots in `name` are tried as separators first."""
        for qualified in dict.fromkeys([_qualified(name), quote(name)]):
            with suppress(duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException):
                return self._table(name, qualified, progress)
        known = [
            table for (table,) in self._sql("SELECT table_name FROM information_schema.tables").fetchall()
        ]
        if parts_of(name)[-1] in known:
            self._sql(f"FROM {_qualified(name)}").columns  # noqa: B018 - raises DuckDB's own reason
        raise unknown("table, view or file", name, known)

    def _lookup(self, name: str) -> list[str]:
        """The `table_type` of each table or view that the name could mean."""
        *scope, table = (part.lower() for part in parts_of(name))
        found = self._sql(
            "SELECT table_type, lower(table_catalog), lower(table_schema), "
            "table_catalog = current_database(), in_search_path(table_catalog, table_schema) "
            f"FROM information_schema.tables WHERE lower(table_name) = {literal(table)}"
        )
        return [
            kind
            for kind, catalog, schema, current, searched in found.fetchall()
            if scope == [catalog, schema]
            or (scope == [schema] and current)
            or (scope == [catalog] and schema == "main")
            or (not scope and searched)
        ]

    def _relation(self, source: Any) -> duckdb.DuckDBPyRelation:
        if isinstance(source, duckdb.DuckDBPyRelation):
            return source
        if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
            return self.connection.from_df(source)
        try:
            return self.connection.from_arrow(source)
        except (duckdb.InvalidInputException, TypeError) as error:
            raise FsqlError(
                f"A {type(source).__name__} cannot be a source. Give a table name, a query, a file, "
                "a DuckDB relation, or an Arrow, pandas or Polars table."
            ) from error

    def _atomically(self, *statements: str) -> None:
        """Run statements in the caller's transaction, or in our own, which is retried after a conflict."""
        ask = "SELECT current_transaction_id()"
        if self._sql(ask).fetchall() == self._sql(ask).fetchall():
            return self._run(";".join(statements))
        for pause in (*_PAUSES, None):
            try:
                return self._run(";".join(["BEGIN", *statements, "COMMIT"]))
            except BaseException as error:
                with suppress(duckdb.Error):  # a failed commit has already ended the transaction
                    self.connection.rollback()
                if pause is None or not (
                    isinstance(error, duckdb.TransactionException) and "onflict" in str(error)
                ):
                    raise
                time.sleep(pause)
        return None


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise DuckDB's errors as `DatabaseError`, without the SQL that fsql generated."""
    try:
        yield
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        message = str(error).partition("\n\nLINE ")[0].removeprefix("Invalid Input Error: ")
        if message == PROBLEMS[BAD_WEIGHT]:  # a native aggregate can give DuckDB only a text
            raise BadWeightError(message) from None
        raise DatabaseError(message) from None


def _qualified(name: str) -> str:
    return ".".join(map(quote, parts_of(name)))


def _where(values: Filter) -> str:
    tests = [
        f"{quote(name)} IN ({', '.join(map(literal, listed)) or 'NULL'})" for name, listed in values.items()
    ]
    return " AND ".join(tests) or "true"
