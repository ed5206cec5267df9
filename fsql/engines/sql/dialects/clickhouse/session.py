"""The session on ClickHouse, through clickhouse-connect or in chDB. Results and writes travel as Arrow."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from copy import copy
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from sqlglot import exp
lazy import clickhouse_connect

from fsql.engines.base import Filter
from fsql.engines.sql import sources
from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.session import Relation, Session, as_stored
from fsql.engines.sql.syntax import Node
from fsql_udfs.common.errors import FsqlError

_FORMAT = "ArrowStream"
# The settings for a long statement.
_RAISED = dict.fromkeys(["max_query_size", "max_ast_elements", "max_expanded_ast_elements"], 8_000_000)
_NO_LIST = [None]  # stands for NULL, which an array cannot be


class ClickHouseSession(Session):
    """Holds the driver's `Client`, which is also what its DB-API connections wrap."""

    def __init__(self, dialect: Dialect, database: Any) -> None:
        """Statements may be longer than the server takes by default, if the user may raise that limit."""
        super().__init__(copy(dialect), database)
        self._most_by_default, settings = dialect.most_bytes, self.connection.server_settings
        if all(name in settings and not settings[name].readonly for name in _RAISED):
            self.dialect.most_bytes = _RAISED["max_query_size"] - 1_000

    def connect(self, url: str) -> Any:
        """clickhouse://user:password@host:port/database, over HTTP; clickhouses:// is over HTTPS."""
        secure = {"interface": "https"} if url.lower().startswith("clickhouses:") else {}
        return clickhouse_connect.get_client(dsn=url, **secure)

    def adopt(self, connection: Any) -> Any:
        if type(connection).__module__.startswith("chdb."):
            return _InProcess(connection)
        client = getattr(connection, "client", connection)
        if not hasattr(client, "raw_stream"):
            raise FsqlError(
                f"A {type(connection).__name__} is not a connection of clickhouse-connect or chDB. "
                "Give one, or a URL."
            )
        return client

    def reason(self, error: Exception) -> str:
        return re.sub(r".*?DB::Exception: | \((version|for url) .*", "", super().reason(error), flags=re.S)

    def execute(self, statement: str) -> list[Sequence[Any]]:
        if statement.startswith(("SELECT", "DESCRIBE")):
            return [tuple(row.values()) for batch in self._read(statement) for row in batch.to_pylist()]
        with self._lock, self.errors():
            self.connection.command(statement)
        return []

    def batches(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        with closing(self._read(query)) as batches:
            for batch in batches:
                yield as_stored(batch, types)

    def find(self, name: str) -> Relation:
        written = sources.table_of(name)
        database = self.text(exp.convert(written.db)) if written.db else "currentDatabase()"
        tests = f"database IN ({database}, '') AND name = {self.text(exp.convert(written.name))}"
        found = self.execute(f"SELECT database, engine FROM system.tables WHERE {tests} ORDER BY 1")
        for own, engine in found:
            if own or not written.db:  # a temporary table is in no database
                kind = {"View": "view", "MaterializedView": "materialized view"}.get(engine, "table")
                return Relation(exp.table_(written.name, own or None, quoted=True), kind)
        return Relation(written, None)

    def tables(self) -> list[str]:
        listed = self.execute("SELECT name FROM system.tables WHERE database = currentDatabase()")
        return [name for (name,) in listed]

    def types(self, rows: Node) -> list[tuple[str, str]]:
        return [(name, own) for name, own, *_ in self.execute(f"DESCRIBE (SELECT * FROM {self.text(rows)})")]

    def fetch(self, table: Node, columns: Sequence[str] | None, where: Filter) -> pa.Table:
        types = {name: self.dialect.written_type(own) for name, own in self.types(table)}
        listed = ", ".join(map(self.dialect.quote, columns or types))
        batches = list(self._read(f"SELECT {listed} FROM {self.text(table)}{self.where(where)}"))
        found = {
            name: pa.chunked_array(
                [one[name].cast(types[name] or one[name].type) for one in batches], types[name]
            )
            for name in columns or types
        }
        return _lists_replaced(pa.table(found), _NO_LIST, None)

    def create_table(self, table: Node, schema: pa.Schema, options: str = "") -> None:
        super().create_table(table, schema, "ENGINE = MergeTree ORDER BY tuple()")

    def insert(self, table: Node, rows: pa.Table, replacing: Filter) -> None:
        """One block of rows becomes one part, which is all or nothing."""
        with pa.ipc.new_stream(sink := BytesIO(), rows.schema) as writer:
            writer.write_table(_lists_replaced(rows, None, _NO_LIST).combine_chunks())
        if replacing and len(self.fetch(table, list(replacing), replacing)):
            self.execute(f"DELETE FROM {self.text(table)}{self.where(replacing)}")
        with self._lock, self.errors():
            self.connection.raw_insert(self.text(table), rows.column_names, sink.getvalue(), fmt=_FORMAT)

    def _read(self, query: str) -> Generator[pa.RecordBatch]:
        settings = _RAISED if self._most_by_default < len(query.encode()) <= self.dialect.most_bytes else None
        with (
            self._lock,
            self.errors(),
            closing(self.connection.raw_stream(query, settings=settings, fmt=_FORMAT)) as stream,
        ):
            yield from pa.ipc.open_stream(stream)
            stream.read()  # to the end, so that the connection can be used again


class _InProcess:
    """A connection or session of chDB, with the methods of clickhouse-connect's `Client` that fsql calls."""

    server_settings: dict[str, Any] = {}

    def __init__(self, connection: Any) -> None:
        self.command = connection.query

    def raw_stream(self, query: str, settings: None, fmt: str) -> BytesIO:
        return BytesIO(self.command(query, fmt).bytes())

    def raw_insert(self, table: str, names: Sequence[str], block: bytes, fmt: str) -> None:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "rows")).write_bytes(block)
            self.command(
                f"INSERT INTO {table} FROM INFILE {exp.convert(str(path)).sql('clickhouse')} FORMAT {fmt}"
            )


def _lists_replaced(rows: pa.Table, old: Any, new: Any) -> pa.Table:
    for at, field in enumerate(rows.schema):
        if pa.types.is_list(field.type):
            lists = [new if one == old else one for one in rows[at].to_pylist()]
            rows = rows.set_column(at, field, pa.array(lists, field.type))
    return rows
