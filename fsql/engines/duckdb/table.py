"""Rows inside DuckDB."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation, InvalidInputException

from fsql.common.duckdb_sql import kind_of_type, literal, portable, uniform
from fsql.common.names import quote
from fsql.common.progress import Progress
from fsql.engines.arrow.frames import computable
from fsql.engines.arrow.stream import batch_rows, reduce_batches
from fsql.engines.base import HEAD_ROWS, Part, Recoding, SampleRates, Summary, Table
from fsql.engines.duckdb.interrupts import awaited
from fsql.engines.duckdb.native import is_native
from fsql_udfs.accumulators.segments import Key, sizes_of
from fsql_udfs.common.errors import FsqlError, OverBudgetError
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import FAILED, PROBLEMS, Family
from fsql_udfs.common.values import to_python
from fsql_udfs.duckdb import hook
from fsql_udfs.duckdb.plans import plan_for
lazy from fsql_udfs.accumulators.scan import Scan

Query = Callable[[str], DuckDBPyRelation]


class DuckTable(Table):
    """The rows of `source`, a table's name or a query in brackets. `query` runs SQL that can see them."""

    def __init__(
        self, name: str, source: str, query: Query, progress: Progress, connection: DuckDBPyConnection | None
    ) -> None:
        self.name = name
        self.view_query: Callable[[], str] | None = None  # gives the SELECT for a view of these rows
        self._connection = connection  # that of `query`, where it is known
        self._query = query
        self._progress = progress
        self._from = f"{source} AS fsql_rows"
        relation = query(f"FROM {source}")
        self._types = dict(zip(relation.columns, relation.types, strict=True))
        self.columns = {column: kind_of_type(sql_type) for column, sql_type in self._types.items()}

    def reduce(self, accumulator: Summary) -> Summary:
        native = self._connection and is_native(self._connection) and hook.installed()
        if native and isinstance(accumulator, Scan):
            return cast(Summary, self._scan(accumulator.empty(), native))
        relation = self._query(f"SELECT {self._list(accumulator.columns)} FROM {self._from}")
        with relation.to_arrow_reader(batch_rows(len(accumulator.columns))) as batches:
            return reduce_batches(accumulator, map(computable, batches), self._progress)

    def to_arrow(self) -> pa.Table:
        """All of the rows."""
        return self._fetch(f"SELECT {self._list(list(self.columns))} FROM {self._from}")

    def _count(self, label: str | None) -> tuple[int, int]:
        sql = f"SELECT count(*) FILTER ({self._has(label)}), count(*) FROM {self._from}"
        ((labelled, everything),) = self._await(self._query(sql).fetchall)
        return labelled, everything - labelled

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        key = f"SELECT {self._without_nan(label)} AS class FROM {self._from}"
        for rows in (f"{key} LIMIT {HEAD_ROWS}", key):
            counts = self._fetch(f"SELECT class, count(*) AS n FROM ({rows}) GROUP BY ALL LIMIT {most + 1}")
            if len(counts) > most:
                return None
            if counts["n"].to_numpy().sum() < HEAD_ROWS:
                break
        return dict(zip(to_python(counts["class"]), counts["n"].to_pylist(), strict=True))

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        sql = f"SELECT {self._list(columns)} FROM {self._from} WHERE {self._has(label)}"
        if sampling is None:
            return self._fetch(sql)
        rate = f"{sampling.rate:.17e}"
        if label is not None and sampling.rare:
            cases = (
                f"WHEN {self._literal(label, one)} THEN {own:.17e}" for one, own in sampling.rare.items()
            )
            rate = f"CASE {self._without_nan(label)} {' '.join(cases)} ELSE {rate} END"
        if sampling.weight is not None:
            rate += f" * {quote(sampling.weight)}::DOUBLE"
        return self._fetch(f"{sql} QUALIFY {uniform('row_number() OVER ()', sampling.seed)} < {rate}")

    def _recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        listed = ", ".join(f"{self._recoding(name, one)} AS {quote(name)}" for name, one in recodings.items())
        copied = self._copy()
        copied._from = f"(SELECT * REPLACE ({listed}) FROM {self._from}) AS fsql_rows"
        copied._types = dict(zip(self._types, self._query(f"FROM {copied._from}").types, strict=True))
        return copied

    def _recoding(self, name: str, recoding: Recoding) -> str:
        """SQL for a recoded column."""
        value = self._without_nan(name) if recoding.text or recoding.equals is not None else quote(name)
        if recoding.replacements:
            # Times are compared as instants in UTC, whatever the session's zone.
            forms = {Kind.NUMBER: "{}::DOUBLE", Kind.TIME: "epoch_us({})"}
            compared = forms.get(self.columns[name], "{}::VARCHAR")
            cast_to = "::TIMESTAMP" if self.columns[name] is Kind.TIME else ""
            cases = " ".join(
                f"WHEN {compared.format(literal(str(old)) + cast_to)} "
                f"THEN {'NULL' if new is None else f'{new:.17e}'}"
                for old, new in recoding.replacements.items()
            )
            value = f"CASE {compared.format(quote(name))} {cases} ELSE {value} END"
        if recoding.equals is not None:
            return f"({value} = {self._literal(name, recoding.equals)})"
        if recoding.factor is not None:
            return f"{value}::DOUBLE * {recoding.factor:.17e}"
        if recoding.text and self._floating(name):
            value = f"({value} + 0)"  # which turns -0 into 0
        return f"{value}::VARCHAR" if recoding.text else value

    def arrow_type(self, column: str) -> pa.DataType:
        if self._types[column].id not in ("struct", "list", "array", "map"):
            return pa.null()  # which cannot be expanded
        return self._fetch(f"SELECT {quote(column)} FROM {self._from} LIMIT 0").schema[0].type

    def with_parts(self, parts: Mapping[str, Part]) -> Table:
        listed = ", ".join(f"{_part(part)} AS {quote(name)}" for name, part in parts.items())
        wider, whole = self._copy(), self.view_query
        wider._from = f"(SELECT *, {listed} FROM {self._from}) AS fsql_rows"
        wider.view_query = (lambda: f"SELECT *, {listed} FROM (\n{whole()}\n)") if whole else None
        relation = self._query(f"FROM {wider._from}")
        for name, given in zip([*self._types, *parts], relation.columns, strict=True):
            if name != given:
                raise FsqlError(
                    f"To DuckDB, {name!r} is the name of another column, as it ignores letter case. "
                    "Lower-case the items in a query, or leave one out with exclude=."
                )
        wider._types = dict(zip(relation.columns, relation.types, strict=True))
        wider.columns = self.columns | {name: kind_of_type(wider._types[name]) for name in parts}
        return wider

    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        listed = ", ".join(map(self._without_nan, by))
        return sizes_of(self._fetch(f"SELECT count(*), {listed} FROM {self._from} GROUP BY ALL").columns)

    def segment(self, by: Sequence[str], key: Key) -> Table:
        return self._only(self._in_segment(by, key))

    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Table:
        in_batch = f"hash({', '.join(map(self._without_nan, by))}) % {count} = {number}"
        return self._only(in_batch, *(f"NOT ({self._in_segment(by, key)})" for key in without))

    def _in_segment(self, by: Sequence[str], key: Key) -> str:
        return " AND ".join(
            f"{self._without_nan(name)} IS NOT DISTINCT FROM {self._literal(name, value)}"
            for name, value in zip(by, key, strict=True)
        )

    def _only(self, *tests: str) -> Table:
        part = self._copy()
        where, whole = " AND ".join(tests), self.view_query
        part._from = f"(SELECT * FROM {self._from} WHERE {where}) AS fsql_rows"
        part.view_query = (lambda: f"FROM (\n{whole()}\n) WHERE {where}") if whole else None
        return part

    def _scan(self, scan: Scan, found: hook.Hook) -> Scan:
        """Fill a scan with the `_fs_scan` aggregate, on DuckDB's own threads."""
        names = [name for name in scan.columns if name in (scan.target, scan.weight) or name not in scan.by]
        values = [self._scanned(name, scan) for name in names]
        whole = len(names) == len(self.columns) and "fsql_rows" not in map(str.lower, names)
        whole &= values == list(map(quote, names))
        plan = plan_for(scan, list(self.columns) if whole else names, found.answers.waiting)
        fields = (f"c{place}: {value}" for place, value in enumerate(values))
        row = "fsql_rows" if whole else f"{{{', '.join(fields)}}}"  # thousands of names are slow to plan
        keys = "".join(f", {self._without_nan(name)}" for name in scan.by)
        sql = f"SELECT _fs_scan(from_hex('{plan.hex()}'), {row}){keys} FROM {self._from} GROUP BY ALL"
        try:
            scan.name_segments(self._fetch(sql + (" ORDER BY 2" if keys else "")))  # spares Python a sort
        except InvalidInputException as error:
            if PROBLEMS[FAILED] in str(error):  # an aggregate can give DuckDB only a text
                raise OverBudgetError(PROBLEMS[FAILED]) from None
            raise
        return scan

    def _scanned(self, name: str, scan: Scan) -> str:
        """SQL for a column as the scan reads it. A category whose values it ignores is passed as NULL."""
        if self.columns[name].ordered:
            return quote(name)
        counted = name == scan.target or (scan.family == Family.COUNTS and not scan.numbers_only)
        return portable(name, self._types[name]) if counted else "NULL::VARCHAR"

    def _fetch(self, sql: str) -> pa.Table:
        return computable(self._await(self._query(sql).to_arrow_table))

    def _await[Answer](self, query: Callable[[], Answer]) -> Answer:
        return query() if self._connection is None else awaited(self._connection, query, self._progress)

    def _list(self, columns: Sequence[str]) -> str:
        listed = ((quote(name), portable(name, self._types[name])) for name in columns)
        return ", ".join(name if value == name else f"{value} AS {name}" for name, value in listed)

    def _has(self, label: str | None) -> str:
        """SQL for whether a row has a label."""
        if label is None:
            return "true"
        return f"NOT isnan({quote(label)})" if self._floating(label) else f"{quote(label)} IS NOT NULL"

    def _without_nan(self, label: str) -> str:
        """SQL for a column, with NULL for NaN."""
        value = portable(label, self._types[label])
        return f"CASE WHEN {self._has(label)} THEN {value} END" if self._floating(label) else value

    def _floating(self, column: str) -> bool:
        return self._types[column].id in ("float", "double")

    def _literal(self, column: str, value: Any) -> str:
        return f"cast_to_type({literal(value)}, {portable(column, self._types[column])})"


def _part(part: Part) -> str:
    """SQL for a part of a nested column."""
    column, key = quote(part.column), literal(part.key)
    if part.container == "struct":
        return f"struct_extract({column}, {key})"
    if part.container == "list":
        return f"coalesce(len(list_filter({column}, lambda item: item::VARCHAR COLLATE C = {key})), 0)"
    pairs = f"map_entries({column})" if part.container == "map" else column
    found = f"list_filter({pairs}, lambda item: item['key']::VARCHAR COLLATE C = {key})"
    return f"CASE WHEN len({found}) > 0 THEN {found}[1]['value'] ELSE {literal(part.absent)} END"
