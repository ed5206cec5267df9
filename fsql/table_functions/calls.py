"""One call of a table function, from its arguments to its rows."""

from collections import deque
from decimal import Decimal
from typing import Any

import pyarrow as pa

from fsql.client import Client
from fsql.common.checks import flag, whole
from fsql.common.progress import Progress
from fsql.common.secrets import redact_source
from fsql.core.sampling import MOST_ROWS
from fsql.engines.arrow.frames import computable
from fsql.engines.arrow.table import MemoryTable
from fsql.execution import runner
from fsql.execution.problem import SAMPLE_ROWS
from fsql.execution.request import Request
from fsql.execution.scans import check_options, scan_for, score_scan
from fsql.methods import registry
from fsql.result import Result, Segments, result_of
from fsql.storage import score_tables
from fsql.table_functions.candidates import Candidates
from fsql.table_functions.macros import VALIDATION_COLUMNS, default_method
from fsql.table_functions.spool import Spool
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.common import budgets
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.kinds import Kind, kind_of
from fsql_udfs.duckdb import hook
from fsql_udfs.duckdb.plans import plan_for
from fsql_udfs.scores import SCORES

_BATCHES_AT_ONCE, _LARGE_BATCH = 16, 4 << 20  # each update costs Python some time for each column


class Call:
    """A call on a text file, which the client reads by itself. The subclasses get their rows from DuckDB."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        self.function, self.options = function, _plain(given)
        more = self.options.pop("options", {})
        if not isinstance(more, dict):
            raise FsqlError("options must be a struct, such as options := {trees: 200}.")
        if "as_run" in more:
            raise FsqlError("as_run changes the columns, so write it outside options: as_run := true.")
        self.options |= more
        self.source, self.target = self.options.pop("source"), self.options.pop("target", None)
        self._budget = budgets.current()
        self.schema, self._as_run = schema, flag("as_run", self.options.pop("as_run", False))

    def plan(self) -> bytes:
        """The settings for `_fs_scan`, if that is what reads the rows."""
        return b""

    def feed(self, rows: pa.StructArray) -> None:
        """Take some rows."""

    def output(self, scanned: pa.Scalar) -> Result | Segments | pa.Table:
        """The answer; with `as_run`, as the rows of a score table."""
        with budgets.limited_to(self._budget):
            answer = self.answer(scanned)
        return score_tables.as_rows(answer.run, answer.grid()) if self._as_run else answer

    def answer(self, scanned: pa.Scalar) -> Result | Segments | pa.Table:
        """The function's result. `scanned` lists the groups of `_fs_scan`: a number, then any `by`."""
        with Client() as private:
            return self._ask(private, self.source)

    def _ask(self, client: Client, source: Any) -> Any:
        answer = getattr(client, self.function)(source, self.target, **self.options)
        if isinstance(answer, str):
            return pa.table({"sql": [answer]})
        if self.options.get("validate"):
            for row in answer.ranking:
                row.extra |= {column: answer.validation[key] for column, key in VALIDATION_COLUMNS.items()}
        return answer


class Streamed(Call):
    """A one-column score: the rows go straight into summaries."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        options, name = dict(self.options), redact_source(self.source, "duckdb")
        empty = MemoryTable(pa.Table.from_batches([], schema), name)
        method = registry.find(options.pop("method", default_method(function)))
        selecting = function == "select"
        self._request = request = Request.of(method, empty, self.target, options, Progress(), selecting)
        check_options(request.options)
        task, self._score = request.task, SCORES[method.name]
        if not task.features:
            raise FsqlError(f"Every column of {name} is nested, so none can be scored. Unnest them first.")
        self._scan = scan_for(task, request.by, self._score)
        # A scan, and the rows that wait for it, for each thread that has fed at the same time as another.
        self._idle: deque[tuple[Scan, list[pa.StructArray]]] = deque([(self._scan, [])])

    def feed(self, rows: pa.StructArray) -> None:
        try:
            scan, waiting = self._idle.pop()
        except IndexError:
            scan, waiting = self._scan.empty(), []
        waiting.append(rows)
        if len(waiting) == _BATCHES_AT_ONCE or rows.get_total_buffer_size() > _LARGE_BATCH:
            _update(scan, waiting)
        self._idle.append((scan, waiting))

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        merged = _update(*self._idle.pop())
        while self._idle:
            merged.merge(_update(*self._idle.pop()))
        request = self._request
        grid = score_scan(merged, self._score, request.tests_chance, **request.options)
        return result_of(request.record(), runner.finish(request, grid))


def _update(scan: Scan, waiting: list[pa.StructArray]) -> Scan:
    if waiting:
        rows = waiting[0] if len(waiting) == 1 else pa.concat_arrays(waiting)
        scan.update(computable(pa.RecordBatch.from_struct_array(rows).select(scan.columns)))
        waiting.clear()
    return scan


class Scanned(Streamed):
    """A one-column score whose summaries the native `_fs_scan` fills."""

    def plan(self) -> bytes:
        return plan_for(self._scan, self.schema.names, _hook().answers.waiting)

    def answer(self, scanned: pa.Scalar) -> Result | Segments:
        if scanned.is_valid:
            self._scan.name_segments(computable(pa.RecordBatch.from_struct_array(scanned.values)))
        return super().answer(scanned)


class Spooled(Call):
    """A method that may read the rows several times."""

    def __init__(self, function: str, given: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(function, given, schema)
        self._rows = self._candidates() or Spool(schema)

    def feed(self, rows: pa.StructArray) -> None:
        self._rows.add(rows)

    def answer(self, scanned: pa.Scalar) -> Any:
        with self._rows.table(self.source) as table:
            return self._ask(Client(), table)

    def _candidates(self) -> Candidates | None:
        """A spool for a method that reads only a sample; None if an option changes which rows are drawn."""
        options = self.options
        if "method" not in options or registry.find(options["method"]).reads != "rows":
            return None
        if options.keys() & {"by", "expand", "validate", "missing", "positive"}:
            return None
        label, weight = (
            None if name is None else choose(f"{role} column", name, self.schema.names)
            for role, name in (("target", self.target), ("weight", options.get("weight")))
        )
        if weight and kind_of(self.schema.field(weight).type) is not Kind.NUMBER:
            return None
        if label and kind_of(self.schema.field(label).type) is Kind.NESTED:
            return None
        size = max(SAMPLE_ROWS, whole("max_rows", options.get("max_rows", MOST_ROWS), 2))
        seed = whole("seed", options.get("seed", 0), 0, 2**32 - 1)
        return Candidates(self.schema, label, weight, size, seed)


def _hook() -> hook.Hook:
    found = hook.installed()
    assert found is not None
    return found


ROUTES = {"file": Call, "stream": Streamed, "native": Scanned, "spool": Spooled}


def _plain(value: Any) -> Any:
    """SQL values as a Python caller would write them. A NULL option counts as left out."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
