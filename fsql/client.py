"""The Python client."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from fsql import files, store
from fsql.engines.base import Engine
from fsql.engines.duck import DuckEngine
from fsql.methods import registry
from fsql.methods.base import Method
from fsql.progress import Progress
from fsql.request import Request
from fsql.result import Result, gather
from fsql.run import Origin

READ_OPTIONS = tuple(
    p.name for p in inspect.signature(files.read_sql).parameters.values() if p.kind is p.KEYWORD_ONLY
)


class Client:
    """Runs methods where the data lives."""

    def __init__(self, database: Any = None, *, progress: bool = False) -> None:
        self._progress = Progress(progress)
        if not isinstance(database, duckdb.DuckDBPyConnection):
            database = duckdb.connect(os.fspath(database or ":memory:"))
        self.engine: Engine = DuckEngine(database)

    def rank(self, source: Any, target: str | None = None, method: str = "relevance", **options: Any) -> Any:
        with self._request(registry.find(method), source, target, options) as (request, origin):
            return request.answer(False, origin)

    def select(
        self, source: Any, target: str | None = None, method: str = "relevance", **options: Any
    ) -> Any:
        with self._request(registry.find(method), source, target, options) as (request, origin):
            return request.answer(True, origin)

    def runs(self, table: str) -> pa.Table:
        return store.runs(self.engine, table)

    def read(self, table: str, run: str | int = -1) -> Any:
        stored, fields = store.read(self.engine, table, run)
        origin = Origin(self.engine)
        parts = [Result(stored, **part, origin=origin) for part in fields]
        return gather(stored, parts, origin) if parts[0].segment else parts[0]

    @contextmanager
    def _request(
        self, method: Method, source: Any, target: str | None, options: Mapping[str, Any]
    ) -> Iterator[tuple[Request, Origin]]:
        reading = {
            name: value for name, value in options.items() if name in READ_OPTIONS and value is not None
        }
        rest = {name: value for name, value in options.items() if name not in READ_OPTIONS}
        with self.engine.open(source, self._progress, **reading) as table:
            yield (
                Request.of(method, table, target, rest, self._progress),
                Origin(self.engine, source, reading),
            )
