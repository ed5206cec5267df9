"""The session on Postgres: snapshots, results through COPY, the catalog, and writes in transactions."""

import re
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from pyarrow import csv
from sqlglot import exp

from fsql.common.names import quote
from fsql.engines.base import DatabaseError, Filter
from fsql.engines.sql import sources, syntax
from fsql.engines.sql.dialect import SOURCE, ColumnType
from fsql.engines.sql.dialects.postgres.views import replace_view
from fsql.engines.sql.session import Relation, Session
from fsql.engines.sql.syntax import TEXT, Node
from fsql.engines.sql.table import NeedsRows
from fsql_udfs.common.errors import FsqlError

_BATCH_BYTES = 4 << 20
_IN_URL = re.compile(r"://[^:/@]*:(.*)@", re.S)

# Doubles print every digit, scans start at the first row, and short queries are not compiled.
_SETTINGS = """
SET LOCAL transaction_read_only = on;
SET LOCAL extra_float_digits = 3;
SET LOCAL synchronize_seqscans = off;
SET LOCAL jit = off;
SELECT set_config(name, GREATEST(setting::bigint, 65536)::text, true) FROM pg_settings WHERE name = 'work_mem'
"""
_LOOKUP = """
SELECT n.nspname::text, c.relname::text, c.relkind::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass(%s)
"""
_VISIBLE = """
SELECT table_name::text FROM information_schema.tables
WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
"""
_READABLE = """
SELECT attname::text, has_column_privilege(attrelid, attnum, 'SELECT') FROM pg_attribute
WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_TYPES = """
SELECT t.oid, t.typname::text, t.typcategory::text IN ('A', 'C', 'P'),
       (SELECT array_agg(e.enumlabel::text ORDER BY e.enumsortorder) FROM pg_enum e WHERE e.enumtypid = t.oid)
FROM pg_type t WHERE t.oid = ANY(%s::oid[])
"""
_KINDS = {"v": "view", "m": "materialized view"}


class OutOfRange(NeedsRows, FsqlError):
    """Postgres stops at an overflow or underflow, where the kernels carry on with infinity or 0."""


class PostgresSession(Session):
    """A psycopg connection. If it was opened here, from a URL or libpq string, it is reopened when lost."""

    connection: psycopg.Connection[Any]
    _depth = 0  # of transactions

    def connect(self, url: str) -> psycopg.Connection[Any]:
        return _connect(re.sub(r"^[\w+]+://", "postgresql://", url))

    def adopt(self, connection: Any) -> psycopg.Connection[Any]:
        if not isinstance(connection, psycopg.Connection):
            raise FsqlError(
                f"A {type(connection).__name__} is not a psycopg 3 Connection. Give one, or a URL."
            )
        return connection

    @contextmanager
    def transaction(self, undo: bool = False) -> Iterator[None]:
        """A transaction, or a savepoint within the one that is open. With `undo`, it is rolled back."""
        if self._url is not None and self.connection.broken and not self._depth:
            self.connection = self.connect(self._url)
        self._depth += 1
        try:
            with self.connection.transaction(force_rollback=undo):
                yield
        except psycopg.Error as error:
            raise DatabaseError(self._reason(error)) from None
        finally:
            self._depth -= 1

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """A read-only, repeatable-read transaction; or a read-only savepoint in the caller's own."""
        own = self.connection.info.transaction_status != TransactionStatus.INTRANS
        with self.transaction(undo=True):
            self.run(("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;" if own else "") + _SETTINGS)
            yield

    def _in_implicit_transaction(self) -> bool:
        """Whether psycopg has begun a transaction that the caller may not know of."""
        connection = self.connection
        explicit = connection.autocommit or getattr(connection, "_num_transactions", None)
        return not explicit and connection.info.transaction_status == TransactionStatus.INTRANS

    def cursor(self) -> psycopg.Cursor[tuple[Any, ...]]:
        """A plain cursor, whatever factories the connection has."""
        return psycopg.Cursor(self.connection, row_factory=tuple_row)

    def run(self, statement: str, *values: Any, binary: bool = False) -> psycopg.Cursor[tuple[Any, ...]]:
        """Run a statement. A `binary` one goes by the extended protocol, which takes only one command."""
        return self.cursor().execute(
            statement.encode(self.connection.info.encoding), values or None, binary=binary, prepare=False
        )

    def execute(self, statement: str) -> list[Sequence[Any]]:
        cursor = self.run(statement, binary=True)
        return list(cursor) if cursor.description else []

    def batches(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        try:
            yield from self._copied(query, types, in_order)
        except psycopg.errors.NumericValueOutOfRange:
            raise OutOfRange(
                "The source holds a number too large or too small for a double. Filter it out."
            ) from None

    def find(self, name: str) -> Relation:
        """As written, then in lower case as in unquoted SQL, then with its dots as part of the name."""
        written = sources.table_of(name)
        lowered = [] if '"' in name else [sources.table_of(name.lower())]
        for node in (written, *lowered, exp.table_(name, quoted=True)):
            if not node.catalog or node.catalog == self.connection.info.dbname:
                for schema, table, kind in self.run(_LOOKUP, node.sql("postgres")):
                    return Relation(exp.table_(table, schema, quoted=True), _KINDS.get(kind, "table"))
        return Relation(written, None)

    def tables(self) -> list[str]:
        return [name for (name,) in self.run(_VISIBLE)]

    def readable(self, table: Node) -> Node:
        """Only some of the columns, if the user was granted no others."""
        rights = self.run(_READABLE, self.text(table)).fetchall()
        granted = [exp.column(column, quoted=True) for column, allowed in rights if allowed]
        return (
            table if len(granted) in (0, len(rights)) else exp.select(*granted).from_(table).subquery(SOURCE)
        )

    def columns(self, rows: Node) -> list[tuple[str, ColumnType | None]]:
        """Arrays and composites are not scored, and unknown types are read as text."""
        described = self.run(f"SELECT * FROM {self.text(rows)} LIMIT 0", binary=True).description or []
        types = {oid: rest for oid, *rest in self.run(_TYPES, list({c.type_code for c in described}))}
        found = []
        for column in described:
            name, nested, labels = types[column.type_code]
            name += f"({column.precision},{column.scale})" if name == "numeric" else ""
            read = None if nested else self.dialect.column(column.name, name)
            if read and labels:
                places = ((label, place) for place, label in enumerate(labels))
                read = ColumnType(TEXT, syntax.lookup(read.value, places), pa.array(labels))
            found.append((column.name, read))
        return found

    def fetch(self, table: Node, columns: Sequence[str] | None, where: Filter) -> pa.Table:
        listed = ", ".join(map(quote, columns)) if columns else "*"
        cursor = self._filtered(f"SELECT {listed} FROM {self.text(table)}", where)
        rows, definitions = cursor.fetchall(), self.dialect.definitions.items()
        types = {psycopg.postgres.types.get_oid(written): arrow for arrow, written in definitions}
        described = enumerate(cursor.description or [])
        return pa.table(
            {c.name: pa.array([row[at] for row in rows], types.get(c.type_code)) for at, c in described}
        )

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """A transaction that locks `name`, so that two writers cannot both create or replace it."""
        if self._in_implicit_transaction():
            warnings.warn(
                f"{name!r} is written in your connection's open transaction, which psycopg begins at any "
                "statement. Call connection.commit() to keep it, or connect with autocommit=True.",
                stacklevel=6,
            )
        with self.transaction():
            own = sources.table_of(name).name
            if self.run("SELECT %s::text::name::text", own).fetchall() != [(own,)]:
                raise FsqlError(f"Postgres would cut the name {own!r} to 63 bytes. Choose a shorter one.")
            self.run("SELECT pg_advisory_xact_lock(hashtext('fsql'), hashtext(%s))", own.lower())
            yield

    def insert(self, table: Node, rows: pa.Table, replacing: Filter) -> None:
        if replacing:
            self._filtered(f"DELETE FROM {self.text(table)}", replacing)
        statement = f"COPY {self.text(table)} ({', '.join(map(quote, rows.column_names))}) FROM STDIN"
        with self.cursor().copy(psycopg.sql.SQL(statement)) as copy:  # type: ignore[arg-type,unused-ignore]
            for batch in rows.to_batches(256):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    copy.write_row(row)

    def replace_view(self, view: Node, select: str, columns: Sequence[str]) -> None:
        replace_view(self, self.text(view), select, columns)

    def _filtered(self, statement: str, where: Filter) -> psycopg.Cursor[tuple[Any, ...]]:
        if where:
            tests = " AND ".join(f"{quote(name).replace('%', '%%')} = ANY(%s)" for name in where)
            statement = f"{statement.replace('%', '%%')} WHERE {tests}"
        return self.run(statement, *map(list, where.values()), binary=True)

    def _copied(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        """Yield a query's result in batches. COPY streams like a cursor, but allows parallel plans."""
        with self._lock, self.connection.transaction(force_rollback=True):
            self.run("SET LOCAL standard_conforming_strings = on")
            if in_order:
                self.run("SET LOCAL max_parallel_workers_per_gather = 0")
            header = ",".join(f"c{place}" for place in range(len(types))).encode() + b"\n"
            statement = f"COPY ({query}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"
            with self.cursor().copy(statement.encode(self.connection.info.encoding)) as lines:
                text = bytearray(header)
                for line in lines:
                    text += line
                    if len(text) > _BATCH_BYTES:
                        yield _parsed(text, types)
                        text = bytearray(header)
            if len(text) > len(header):
                yield _parsed(text, types)

    def _reason(self, error: psycopg.Error) -> str:
        message = (error.diag.message_primary or str(error)).strip()
        if self.connection.broken or self.connection.closed:
            return f"The connection to Postgres was lost, and the run was given up. Run it again. ({message})"
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return f"Postgres: {message}. Ask for that right, or connect as another user."
        return f"Postgres: {message}. {error.diag.message_detail or error.diag.message_hint or ''}".strip()


def _connect(url: str) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(url, autocommit=True, client_encoding="UTF8", fallback_application_name="fsql")
    except psycopg.OperationalError as error:
        found = _IN_URL.search(url)
        reason = None if found and re.search("[@/?#]", found[1]) else " ".join(str(error).split())
    except psycopg.Error, UnicodeError:
        reason = None  # the driver's message would quote the URL
    advice = (
        "Check the URL, and percent-encode any of @ / ? # % and space in its password."
        if "://" in url
        else "Write key=value pairs as libpq takes them, and quote any value that has a space."
    )
    raise DatabaseError(f"Cannot connect to Postgres. {reason or advice}")


def _parsed(text: bytearray, types: Sequence[pa.DataType]) -> list[pa.Array]:
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={f"c{place}": storage for place, storage in enumerate(types)},
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.combine_chunks() for column in table.columns]
