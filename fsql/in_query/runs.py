"""One call of a table function, from its arguments to its rows."""

import tempfile
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import duckdb
import pyarrow as pa

from fsql.client import Client
from fsql.engines.memory import MemoryTable
from fsql.methods import registry
from fsql.methods.filters.run import check_options, score_scan
from fsql.progress import Progress
from fsql.request import Request
from fsql.result import Result, Segments
from fsql_udfs.errors import FsqlError
from fsql_udfs.native import hook
from fsql_udfs.native.plans import plan_for
from fsql_udfs.scan import Scan

_HELD_BYTES = 256 << 20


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
        """What `fs_scan` needs, if it takes the rows."""
        return b""

    def feed(self, rows: pa.RecordBatch) -> None:
        """Take some rows."""

    def answer(self, scanned: pa.Scalar) -> Result | Segments | pa.Table:
        """The function's result. `scanned` lists the groups of `fs_scan`: a number, then any `by`."""
        return self._ask_client(self.source)

    def _request_on(self, rows: pa.Table) -> Request:
        options = dict(self.options)
        method = registry.find(options.pop("method", "relevance"))
        return Request.of(method, MemoryTable(rows, self.source), self.target, options, Progress())

    def _ask_client(self, source: Any) -> Any:
        with duckdb.connect() as private:
            return getattr(Client(private), self.function)(source, target=self.target, **self.options)


class Streamed(Run):
    """A one-column score: the rows go straight into summaries."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        self._request = request = self._request_on(pa.Table.from_batches([], schema))
        check_options(request.options)
        task, (self._score,) = request.task, request.method.presets
        if not task.features:
            raise FsqlError(
                f"Every column of {self.source} is nested, so none can be scored. Unnest them first."
            )
        label = task.target if self._score.labelled else None
        self._scan = Scan(task.features, label, task.weight, self._score.family, request.by)
        self._idle = deque([self._scan])  # one scan for each thread that has fed at the same time as another

    def feed(self, rows: pa.RecordBatch) -> None:
        try:
            scan = self._idle.pop()
        except IndexError:
            scan = self._scan.empty()
        scan.update(rows.select(scan.columns))
        self._idle.append(scan)

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        whole = self._idle.pop()
        while self._idle:
            whole.merge(self._idle.pop())
        sheet = score_scan(whole, self._score, **self._request.options)
        return self._request.results(sheet, self.function == "select")


class Scanned(Streamed):
    """A one-column score whose summaries the native `fs_scan` fills."""

    def plan(self) -> bytes:
        found = hook.installed()
        assert found is not None
        return plan_for(self._scan, self.schema.names, found.aggregates.waiting)

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        if scanned.is_valid:
            self._scan.name_segments(pa.RecordBatch.from_struct_array(scanned.values))
        return super().answer(scanned)


class Spooled(Run):
    """A method that may read the rows several times. Past a size, they wait in a nameless temporary file."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        self._held: list[pa.RecordBatch] = []
        self._bytes = 0
        self._spill: tuple[IO[bytes], pa.ipc.RecordBatchFileWriter] | None = None

    def feed(self, rows: pa.RecordBatch) -> None:
        self._held.append(rows)
        self._bytes += rows.get_total_buffer_size()
        if self._bytes > _HELD_BYTES:
            if self._spill is None:
                file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `answer`, or with the run
                self._spill = file, pa.ipc.new_file(file, self.schema)
            for batch in self._held:
                self._spill[1].write_batch(batch)
            self._held.clear()

    def answer(self, scanned: pa.Scalar) -> Any:
        if self._spill is None:
            rows = pa.Table.from_batches(self._held, self.schema).combine_chunks()
            self._held.clear()
            method = self.options.get("method")
            # A method that may sample goes through DuckDB, so that it draws the rows that the client would.
            if method is None or registry.find(method).reads != "counts":
                return self._ask_client(rows)
            return self._request_on(rows).answer(self.function == "select")
        file, writer = self._spill
        with file:
            writer.close()
            return self._ask_client(_Replay(pa.ipc.open_file(file)))


class _Replay:
    """An Arrow stream that starts anew for each reader."""

    def __init__(self, file: pa.ipc.RecordBatchFileReader) -> None:
        self._file = file

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches: Iterator[pa.RecordBatch] = map(self._file.get_batch, range(self._file.num_record_batches))
        return pa.RecordBatchReader.from_batches(self._file.schema, batches).__arrow_c_stream__(
            requested_schema
        )


ROUTES = {"file": Run, "stream": Streamed, "native": Scanned, "spool": Spooled}


def _plain(value: Any) -> Any:
    """SQL values as a Python caller would write them. A NULL option counts as left out."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
