"""One call of a table function, from its arguments to its rows."""

import threading
from collections import deque
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from fsql.client import Client
from fsql.engines.base import Table
from fsql.engines.memory import ArrowTable, MemoryTable, Read
from fsql.in_query.spool import Spool
from fsql.methods import registry
from fsql.methods.filters.run import check_options, scan_for, score_scan
from fsql.progress import Progress
from fsql.request import Request
from fsql.result import Result, Segments
from fsql_udfs.errors import FsqlError, choose
from fsql_udfs.kinds import Kind, kind_of
from fsql_udfs.native import hook
from fsql_udfs.native.plans import plan_for
from fsql_udfs.scan import Scan

_BATCHES_AT_ONCE, _LARGE_BATCH = 16, 4 << 20  # each update costs Python some time for each column


class Run:
    """A run on a file, which the client reads by itself; the base of those that are fed their rows."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        self.function, self.options = function, _plain(given)
        more = self.options.pop("options", {})
        if not isinstance(more, dict):
            raise FsqlError("options must be a struct, such as options := {trees: 200}.")
        self.options |= more
        self.source, self.target = self.options.pop("source"), self.options.pop("target", None)
        self.schema = schema

    def plan(self) -> bytes:
        """What `fs_scan` or `fs_sieve` needs, if it takes the rows."""
        return b""

    def feed(self, rows: pa.StructArray, marks: pa.Array | None = None) -> None:
        """Take some rows, with what `fs_sieve` said of them."""

    def answer(self, scanned: pa.Scalar) -> Result | Segments | pa.Table:
        """The function's result. `scanned` lists the groups of `fs_scan`: a number, then any `by`."""
        with Client() as private:
            return self._ask(private, self.source)

    def _ask(self, client: Client, source: Any) -> Any:
        return getattr(client, self.function)(source, target=self.target, **self.options)


class Streamed(Run):
    """A one-column score: the rows go straight into summaries."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        options, empty = dict(self.options), MemoryTable(pa.Table.from_batches([], schema), self.source)
        method = registry.find(options.pop("method", "relevance"))
        self._request = request = Request.of(method, empty, self.target, options, Progress())
        check_options(request.options)
        task, (self._score,) = request.task, request.method.presets
        if not task.features:
            raise FsqlError(
                f"Every column of {self.source} is nested, so none can be scored. Unnest them first."
            )
        self._scan = scan_for(task, request.by, self._score)
        # A scan, and the rows that wait for it, for each thread that has fed at the same time as another.
        self._idle: deque[tuple[Scan, list[pa.StructArray]]] = deque([(self._scan, [])])

    def feed(self, rows: pa.StructArray, marks: pa.Array | None = None) -> None:
        try:
            scan, waiting = self._idle.pop()
        except IndexError:
            scan, waiting = self._scan.empty(), []
        waiting.append(rows)
        if len(waiting) == _BATCHES_AT_ONCE or rows.get_total_buffer_size() > _LARGE_BATCH:
            _update(scan, waiting)
        self._idle.append((scan, waiting))

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        whole = _update(*self._idle.pop())
        while self._idle:
            whole.merge(_update(*self._idle.pop()))
        sheet = score_scan(whole, self._score, **self._request.options)
        return self._request.results(sheet, self.function == "select")


def _update(scan: Scan, waiting: list[pa.StructArray]) -> Scan:
    if waiting:
        rows = waiting[0] if len(waiting) == 1 else pa.concat_arrays(waiting)
        scan.update(pa.RecordBatch.from_struct_array(rows).select(scan.columns))
        waiting.clear()
    return scan


class Scanned(Streamed):
    """A one-column score whose summaries the native `fs_scan` fills."""

    def plan(self) -> bytes:
        return plan_for(self._scan, self.schema.names, _hook().aggregates.waiting)

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        if scanned.is_valid:
            self._scan.name_segments(pa.RecordBatch.from_struct_array(scanned.values))
        return super().answer(scanned)


class Spooled(Run):
    """A method that may read the rows several times."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        self._spool = Spool(schema)

    def feed(self, rows: pa.StructArray, marks: pa.Array | None = None) -> None:
        self._spool.add(rows)

    def answer(self, scanned: pa.Scalar) -> Any:
        with self._spool.reading() as read:
            return self._ask(Client(), self._table(read))

    def _table(self, read: Read) -> Table:
        return ArrowTable(self._spool.schema, read, self.source)


class Sifted(Spooled):
    """Rows that first pass the native `fs_sieve`, which drops most of them if the method samples."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        from fsql.in_query.sifted import Sifting

        super().__init__(function, given, schema)
        label = None if self.target is None else choose("target column", self.target, schema.names)
        sieve = _hook().sieves.lend(-1 if label is None else schema.get_field_index(label))
        numbers = label is not None and kind_of(schema.field(label).type) in (Kind.NUMBER, Kind.TIME)
        fickle = numbers and registry.find(self.options.get("method", "relevance")).reads == "gram"
        seed = self.options.get("seed", 0)
        self._sifting = sieve and Sifting(sieve, self._spool.schema, self.source, seed, fickle)
        self._feeding = threading.Lock()

    def plan(self) -> bytes:
        return self._sifting.sieve.token if self._sifting else b""

    def feed(self, rows: pa.StructArray, marks: pa.Array | None = None) -> None:
        with self._feeding:
            self._spool.add(rows)
            if self._sifting and marks is not None:
                self._sifting.note(marks, partial(self._ask, Client()))

    def _table(self, read: Read) -> Table:
        return self._sifting.table(read) if self._sifting else super()._table(read)


def _hook() -> hook.Hook:
    found = hook.installed()
    assert found is not None
    return found


ROUTES = {"file": Run, "stream": Streamed, "native": Scanned, "spool": Spooled, "sieve": Sifted}


def _plain(value: Any) -> Any:
    """SQL values as a Python caller would write them. A NULL option counts as left out."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
