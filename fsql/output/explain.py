"""The SQL that a request would run, in any of the SQL engine's dialects.

Later statements depend on what earlier ones return. So this is a dry run: the method's statements are
recorded, and run on a sample in a private DuckDB, until the method has fetched all that it needs.
"""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePath
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from fsql import files
from fsql.common.names import is_query
from fsql.common.progress import Progress
from fsql.common.secrets import redact_urls
from fsql.engines.base import Engine, SampleRates
from fsql.engines.duckdb.native import silence
from fsql.engines.sql import sources, syntax
from fsql.engines.sql.columns import SqlColumn, source_column
from fsql.engines.sql.dialect import SOURCE, Dialect
from fsql.engines.sql.dialects import DIALECTS
from fsql.engines.sql.dialects.duckdb import DuckDB
from fsql.engines.sql.drawn import DrawnRows
from fsql.engines.sql.syntax import INTEGER, TEXT, Node
from fsql.engines.sql.table import NeedsRows, SqlTable
from fsql.execution import runner
from fsql.execution.request import Request
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.kinds import Kind, as_numbers, kind_of
from fsql_udfs.common.layouts import EXACT_CELLS

_SAMPLE_ROWS = EXACT_CELLS * 11 // 10  # enough to be treated as a large table
_MOST_STATEMENTS = 60
_LONGEST_INDENTED = 20_000  # characters; indenting could take a longer statement past a limit
_DUCKDB = DuckDB()


class _ScriptComplete(BaseException):
    """Ends the dry run once the method has fetched its data, since the rest of it needs no SQL."""


def explain(request: Request, given: Mapping[str, Any], engine: Engine, dialect: str | None) -> str:
    """A script of commented statements. `given` holds the request's options as the user gave them.

    Without `dialect`, the script is in that of the engine.
    """
    if request.task.table.children:
        raise FsqlError("explain takes no expand=, as fsql counts the items itself and not in SQL.")
    own, method = engine.dialect, request.method
    asked = "postgres" if dialect == "postgresql" else dialect or own
    name = choose("dialect", asked, [*DIALECTS, "duckdb", own])
    hurried = {"max_seconds": 1e-9} if "max_seconds" in method.options() else {}  # its search needs no SQL
    with duckdb.connect() as sample:
        silence(sample)
        dry_run = _DryRun(request, own, DIALECTS.get(name, _DUCKDB), sample)
        script = dry_run.script
        with suppress(_ScriptComplete):
            request = Request.of(method, dry_run, request.task.target, {**given, **hurried}, Progress())
            script.ends_with_sample = method.reads not in ("summaries", "counts") and not request.by
            runner.run(request)
    notes = [
        f"The statements behind {method.name}. Scores are worked out from their results.",
        *script.cost(),
    ]
    if not isinstance(dry_run.real, SqlTable) and name == own:
        notes.append(f"On {own}, fsql gets the same summaries from its own accumulators, in fewer scans.")
    if dry_run.scale > 1:
        notes.append("Constants, such as the bounds of buckets, come from a sample here.")
    return "\n\n".join(["\n".join(f"-- {note}" for note in notes), *script.statements])


@dataclass
class _Script:
    """The statements so far, and how often they read every row."""

    features: set[str]
    statements: list[str] = field(default_factory=list)
    scans: int = 0
    narrow_scans: int = 0  # those of them that read no feature
    ends_with_sample: bool = False

    def add(self, purpose: str, query: Node, text: str) -> None:
        """Record a statement."""
        if len(self.statements) == _MOST_STATEMENTS:
            self.statements.append("-- More statements like these follow.")
            raise _ScriptComplete
        selects = syntax.reading_source(query)
        scans = sum(
            not one.args.get("limit") or bool(one.args.get("group") or one.args.get("distinct"))
            for one in selects
        )
        self.scans += scans
        self.narrow_scans += 0 if self.features & syntax.columns_read(query) else scans
        self.statements.append(f"-- {purpose}{'' if scans else ' (reads only the first rows)'}\n{text};")

    def cost(self) -> list[str]:
        """The number of scans, in words."""
        over = "over " if len(self.statements) > _MOST_STATEMENTS else ""
        lines = [f"They take {over}{self.scans} full scan{'s' * (self.scans != 1)} of the source."]
        return lines + [f"No feature is read in {self.narrow_scans} of them."] * bool(self.narrow_scans)


class _DryRun(SqlTable):
    """Records each statement as it would run on the request's table, and runs it on a sample."""

    _sampling = False  # whether the statement draws at a rate that is meant for the whole table

    def __init__(
        self, request: Request, own: str, dialect: Dialect, sample: duckdb.DuckDBPyConnection
    ) -> None:
        task, real = request.task, request.task.row_table
        while real.recoded_from:
            real, _ = real.recoded_from
        at_home = real if isinstance(real, SqlTable) and dialect.name == own else None
        super().__init__(at_home.dialect if at_home else dialect)
        self.name, self.columns, self.categories = real.name, real.columns, real.categories
        self.real, self._duckdb = real, sample
        self.script, self.progress = _Script(set(task.features)), Progress()
        options = [value for value in request.options.values() if isinstance(value, str)]
        used = {*task.features, task.target, task.weight, *request.by, *options}
        names = [name for name, kind in self.columns.items() if name in used and kind is not Kind.NESTED]
        size = real.count(task.target)[0]
        label, rate = (task.target, _SAMPLE_ROWS / size) if size > _SAMPLE_ROWS else (None, 1.0)
        rows = real.draw(names, label, rate, 0) if names else pa.table({"none": [0]})
        self.scale = size / len(rows) if rate < 1 else 1.0
        columns = {name: rows[name].combine_chunks() for name in names}
        if isinstance(real, SqlTable):
            self.stored = real.stored
        else:
            columns = {name: _plain(values) for name, values in columns.items()}
            self.stored = {name: source_column(name, values.type) for name, values in columns.items()}
        self._places = {name: exp.column(f"fsql_{place}") for place, name in enumerate(names)}
        stored = {self._places[name].name: self.stored[name].store(one) for name, one in columns.items()}
        sample.from_arrow(pa.table(stored) if stored else rows).create("sample")
        if at_home:
            self.source, self.read_column = at_home.source, at_home.read_column
        else:
            self.source = _source(real.unredacted_name, own)
            self.read_column = cache(lambda name: _spelt(name, self.stored[name], dialect))

    def run(self, purpose: str, query: Node, types: Sequence[pa.DataType]) -> Generator[list[pa.Array]]:
        text = self.statement(query)
        if len(text) < _LONGEST_INDENTED and not isinstance(self.source, exp.Var):  # a query stays as typed
            text = self.dialect.render(query, self.source, self.read_column, pretty=True)
        self.script.add(purpose, query, text)
        if self._sampling:
            query = syntax.with_uniform_scaled(query, 1 / self.scale)
        try:
            result = self._duckdb.sql(_DUCKDB.render(query, exp.table_("sample"), self._places.__getitem__))
            columns = result.to_arrow_table().columns
        except duckdb.OutOfRangeException:
            raise NeedsRows from None
        yield [column.combine_chunks().cast(storage) for column, storage in zip(columns, types, strict=True)]

    @contextmanager
    def _as_many_as_from_the_table(self) -> Iterator[None]:
        self._sampling = True
        yield
        self._sampling = False

    def sample_distinct(self, columns: Sequence[SqlColumn], weight: Node, rate: float) -> list[pa.Array]:
        with self._as_many_as_from_the_table():
            return super().sample_distinct(columns, weight, rate)

    def _count(self, label: str | None) -> tuple[int, int]:
        used, skipped = super()._count(label)
        return round(used * self.scale), skipped

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        sampled = super()._class_counts(label, most)
        return sampled and {value: round(count * self.scale) for value, count in sampled.items()}

    def _stands_for(self, drawn: DrawnRows, rows: int) -> bool:
        return True

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        if sampling and sampling.weight:  # the weights were summed over the sample
            rare = {value: rate / self.scale for value, rate in sampling.rare.items()}
            sampling = replace(sampling, rate=sampling.rate / self.scale, rare=rare)
        with self._as_many_as_from_the_table() if sampling else nullcontext():
            rows = super()._draw(columns, label, sampling)
        if self.script.ends_with_sample and self.script.features <= set(columns):
            raise _ScriptComplete
        return rows


def _source(name: str, own: str) -> Node:
    """The source in SQL. A file, or rows in memory, become a table named after them."""
    is_file = own == "duckdb" and files.is_file(name)
    if is_query(name) and not is_file:
        try:
            query: Node = sqlglot.parse_one(sources.one_statement(name, own), own)
        except sqlglot.errors.ParseError:
            return sources.as_typed(name, own)
        return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(SOURCE)))
    if is_file:
        name = re.sub(r"\W+", "_", PurePath(redact_urls(name)).name.partition(".")[0]).strip("_") or "source"
    elif re.fullmatch(r"\w+ (\w*Table|\w*Frame|RecordBatch\w*)", name):
        name = "source"
    return exp.alias_(sources.table_of(name), SOURCE, table=True)


def _plain(values: pa.Array) -> pa.Array:
    """A column in one of the few Arrow types that a `SqlColumn` stands for."""
    kind, types = kind_of(values.type), pa.types
    if kind is Kind.CATEGORY:
        spelt = values.cast(pa.large_binary()).to_pylist()
        return pa.array([value and value.decode(errors="backslashreplace") for value in spelt], TEXT)
    if types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", values.type.tz), safe=False)
    if kind is Kind.BOOLEAN or types.is_date32(values.type):
        return values
    if types.is_integer(values.type) and values.type != pa.uint64():
        return values.cast(INTEGER)
    numbers = pa.array(as_numbers(values), from_pandas=True)
    return pc.cast(numbers, INTEGER, safe=False).cast(pa.duration("us")) if kind is Kind.TIME else numbers


def _spelt(name: str, column: SqlColumn, dialect: Dialect) -> Node:
    """The SQL that would read a column if it were copied to another database."""
    arrow = TEXT if column.choices is not None else column.arrow
    if pa.types.is_timestamp(arrow) and arrow.tz:
        arrow = pa.timestamp("us", "UTC")
    known = arrow in (TEXT, *dialect.definitions)
    read = dialect.column(name, dialect.definition(arrow if known else INTEGER))
    assert read is not None
    if column.choices is None:
        return read.value
    labels = column.choices.to_pylist()
    return syntax.case(read.value, [(exp.convert(label), exp.convert(at)) for at, label in enumerate(labels)])
