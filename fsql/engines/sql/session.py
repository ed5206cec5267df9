"""A connection to a database: running statements, finding names, writing, and errors without credentials.

This base speaks DB-API and standard SQL, and assumes no transactions.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from threading import RLock
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
from sqlglot import exp

from fsql.common.secrets import CUT
from fsql.engines.base import DatabaseError, Filter
from fsql.engines.sql.dialect import SOURCE, ColumnType, Dialect
from fsql.engines.sql.syntax import Node
from fsql.engines.sql.table import TooLong
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind

_BATCH_VALUES = 1 << 18
_LONGEST_MESSAGE = 600
_PASSWORDS = re.compile(
    r"://[^:/@]*:(.+)@|(?:passw|pwd|secret|token|key|credential|jwt)\w*=([^&]+)", re.I | re.S
)
_UNESCAPED_PASSWORD = re.compile(r"[^/]*//[^:/@]*:(?!\d+[/?].*=)[^@]*[/?#].*@", re.S)  # it has / ? or #
_ADVICE = {  # for the first pattern that a driver's error, or the name of its class, has
    "access.denied|permission|privilege|not authorized|read.?only mode": (
        "Ask for that right, or connect as another user."
    ),
    "authenticat|unauthorized|invalid credentials": "Check the user and the password.",
    "connection|timed out|max retries": "The connection failed or was lost. Run it again.",
    "exceed|too (many|large|long|big|deep|complex)": (
        "That is a limit of the server. Use fewer columns, with features=, or have it raised."
    ),
}


class Relation(NamedTuple):
    """A name in the database, and the kind of object that has that name."""

    node: Node  # a table with quoted parts
    kind: str | None  # "table", "view" or "materialized view"; None if nothing has the name


class Session(ABC):
    """A subclass implements `connect`, `find` and `tables`, and overrides what its driver does better."""

    def __init__(self, dialect: Dialect, database: Any) -> None:
        self.dialect, self._lock = dialect, RLock()
        self._url = database if isinstance(database, str) else None
        self.connection = self.adopt(database) if self._url is None else self._connected(self._url)

    @abstractmethod
    def connect(self, url: str) -> Any:
        """A new connection. The scheme of the URL may name a driver after a plus sign."""

    def adopt(self, connection: Any) -> Any:
        """Check a connection that the user gave, and return what `connection` should hold."""
        if not hasattr(connection, "cursor"):
            raise FsqlError(
                f"A {type(connection).__name__} is not a DB-API connection to {self.dialect.title}."
            )
        return connection

    def close(self) -> None:
        """Close the connection if it was opened here."""
        if self._url is not None:
            self.connection.close()

    def snapshot(self) -> AbstractContextManager[None]:
        """A block whose statements all see the same rows, if the database can do that."""
        return nullcontext()

    def transaction(self) -> AbstractContextManager[None]:
        """A block whose writes are all or nothing, if the database can do that."""
        return nullcontext()

    def writing(self, name: str) -> AbstractContextManager[None]:
        """A block that creates or changes the table or view of this name."""
        return self.transaction()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Raise what the driver raises as a `DatabaseError`, with advice and without credentials."""
        try:
            yield
        except FsqlError, MemoryError:
            raise
        except Exception as error:  # drivers also let out the errors of their HTTP libraries
            message = " ".join(self.reason(error).split())
            for secret in map("".join, _PASSWORDS.findall(self._url or "")):
                message = message.replace(secret, CUT).replace(unquote(secret), CUT)
            text = f"{type(error).__name__} {message[:_LONGEST_MESSAGE]}"
            advice = next((said for pattern, said in _ADVICE.items() if re.search(pattern, text, re.I)), "")
            message = f"{self.dialect.title}: {message[:_LONGEST_MESSAGE].rstrip('.')}. {advice}"
            raise DatabaseError(message.strip()) from None

    def reason(self, error: Exception) -> str:
        """What a driver's error says."""
        return str(error) or type(error).__name__

    def text(self, node: Node) -> str:
        """A sqlglot tree without placeholders, in this dialect."""
        return str(node.sql(self.dialect.name))

    def execute(self, statement: str) -> list[Sequence[Any]]:
        """Run a statement, and return its rows, if it has any."""
        with self._cursor(statement) as cursor:
            return list(cursor.fetchall()) if cursor.description else []

    def batches(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        """Yield a query's result in batches, as an array for each of `types`: integers, doubles or text.

        With `in_order`, a database that keeps its rows in an order must read them in it.
        """
        with self._cursor(query) as cursor:
            while rows := cursor.fetchmany(max(1, _BATCH_VALUES // len(types))):
                yield list(map(_array, zip(*rows, strict=True), types))

    def execute_together(self, statements: Sequence[str]) -> None:
        """Run some statements that change rows; all or none, if the database can do that."""
        for statement in statements:
            self.execute(statement)

    @abstractmethod
    def find(self, name: str) -> Relation:
        """Look up a name as a user wrote it. If nothing has it, the node is where to create it."""

    @abstractmethod
    def tables(self) -> list[str]:
        """Names to suggest in place of one that was not found."""

    def readable(self, table: Node) -> Node:
        """What follows FROM to read a table or view."""
        return exp.alias_(table, SOURCE, table=True)

    def types(self, rows: Node) -> list[tuple[str, str]]:
        """The name and SQL type of each column of `rows`, which is a table or subquery. No row is read."""
        with self._cursor(f"SELECT * FROM {self.text(rows)} LIMIT 0") as cursor:
            cursor.fetchall()
            return [(name, str(type_name)) for name, type_name, *_ in cursor.description]

    def columns(self, rows: Node) -> list[tuple[str, ColumnType | None]]:
        """The name of each column, and how to read it."""
        return [(name, self.dialect.column(name, type_name)) for name, type_name in self.types(rows)]

    def fetch(self, table: Node, columns: Sequence[str] | None, where: Filter) -> pa.Table:
        """Some rows of a table that fsql wrote."""
        types = {name: self.dialect.written_type(type_name) for name, type_name in self.types(table)}
        names = list(columns or types)
        listed = ", ".join(map(self.dialect.quote, names))
        rows = self.execute(f"SELECT {listed} FROM {self.text(table)}{self.where(where)}")
        return pa.table(
            {name: self.fetched([row[at] for row in rows], types[name]) for at, name in enumerate(names)}
        )

    def fetched(self, values: list[Any], arrow: pa.DataType | None) -> pa.Array:
        """A column for `fetch`, from the driver's values."""
        return pa.array(values, arrow)

    def as_written(self, columns: dict[str, Kind]) -> dict[str, Kind]:
        """The columns of a stored table, under the names that were given to `create_table`."""
        return columns

    def where(self, where: Filter) -> str:
        """A filter as a WHERE clause, with a space before it."""
        tests = [exp.column(name, quoted=True).isin(*values) for name, values in where.items()]
        return f" WHERE {self.text(exp.and_(*tests))}" if tests else ""

    def create_table(self, table: Node, schema: pa.Schema, options: str = "") -> None:
        """Create a table, unless another writer just has. `options` follow the list of columns."""
        listed = ", ".join(
            f"{self.dialect.quote(one.name)} {self.dialect.definition(one.type)}" for one in schema
        )
        self.execute(f"CREATE TABLE IF NOT EXISTS {self.text(table)} ({listed}) {options}".strip())

    def insert(self, table: Node, rows: pa.Table, replacing: Filter) -> None:
        """Delete the rows that `replacing` picks, if it is not empty, and add others in one statement.

        Rows that need several statements, or that replace others, are first gathered in a scratch table.
        """
        replaces = bool(replacing) and len(self.fetch(table, list(replacing), replacing)) > 0
        first, *others = self._values(rows)
        listed = ", ".join(map(self.dialect.quote, rows.column_names))
        if not replaces and not others:
            self.execute(f"INSERT INTO {self.text(table)} ({listed}) {first}")
            return
        scratch = table.copy()
        scratch.set("this", exp.to_identifier(f"fsql_scratch_{uuid4().hex}", quoted=True))
        try:
            self.create_table(scratch, rows.schema)
            for values in (first, *others):
                self.execute(f"INSERT INTO {self.text(scratch)} ({listed}) {values}")
            moving = f"INSERT INTO {self.text(table)} ({listed}) SELECT {listed} FROM {self.text(scratch)}"
            if replaces:
                self.execute_together([f"DELETE FROM {self.text(table)}{self.where(replacing)}", moving])
            else:
                self.execute(moving)
        finally:
            with suppress(DatabaseError):  # the first error says more
                self.execute(f"DROP TABLE IF EXISTS {self.text(scratch)}")

    def replace_view(self, view: Node, select: str, columns: Sequence[str]) -> None:
        """Give an existing view another query, which has these columns."""
        self.execute(f"CREATE OR REPLACE VIEW {self.text(view)} AS {select}")

    def _values(self, rows: pa.Table) -> list[str]:
        """The rows as VALUES clauses, each of which fits in a statement."""
        room, constant = self.dialect.most_bytes - 4_000, self.dialect.constant
        clauses: list[list[str]] = [[]]
        used = 0
        for row in zip(*(column.to_pylist() for column in rows.columns), strict=True):
            text = self.text(exp.Tuple(expressions=list(map(constant, row, rows.schema.types))))
            size = len(text.encode()) + 2
            if size > room:
                raise TooLong(
                    f"A row of {size:,} bytes is too long for {self.dialect.title}. Use fewer columns."
                )
            if used + size > room:
                clauses.append([])
                used = 0
            clauses[-1].append(text)
            used += size
        return [f"VALUES {', '.join(clause)}" for clause in clauses]

    @contextmanager
    def _cursor(self, statement: str) -> Iterator[Any]:
        """A cursor that has run a statement. Closing it cancels what is left."""
        with self._lock, self.errors(), closing(self.connection.cursor()) as cursor:
            cursor.execute(statement)
            yield cursor

    def _connected(self, url: str) -> Any:
        if self.dialect.warehouse and _UNESCAPED_PASSWORD.match(url):  # the driver would show it as a host
            raise FsqlError("Cannot read the URL. Percent-encode any of / ? # @ in its password.")
        with self.errors():
            return self.connect(url)


def as_stored(batch: pa.RecordBatch, types: Sequence[pa.DataType]) -> list[pa.Array]:
    """A driver's Arrow batch as `Session.batches` yields it."""
    return [column.cast(one, safe=False) for column, one in zip(batch.columns, types, strict=True)]


def _array(values: Sequence[Any], storage: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, storage)
    except pa.ArrowInvalid, pa.ArrowTypeError:  # as for decimals
        return pa.array(values).cast(storage, safe=False)
