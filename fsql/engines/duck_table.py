"""Rows inside DuckDB."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fsql.engines.base import Summary, Table
from fsql.engines.duck_native import is_native
from fsql.engines.duck_sql import kind_of_type, literal, portable, quote
from fsql.engines.duck_wait import Answer, awaited
from fsql.engines.stream import reduce_batches
from fsql.progress import Progress
from fsql_udfs.native import hook
from fsql_udfs.native.plans import plan_for
from fsql_udfs.segments import segment_keys

if TYPE_CHECKING:
    from fsql_udfs.scan import Scan

Query = Callable[[str], DuckDBPyRelation]
_BATCH_CELLS = 1 << 21


class DuckTable(Table):
    """The rows of `select`, which `query` runs on the connection that can see them."""

    def __init__(
        self, name: str, select: str, query: Query, progress: Progress, connection: DuckDBPyConnection | None
    ) -> None:
        self.name = name
        self.lasting_select: Callable[[], str] | None = None  # gives a SELECT that a view can keep
        self._connection = connection  # that of `query`, where it is known
        self._query = query
        self._progress = progress
        self._from = f"(\n{select}\n) AS fsql_rows"
        relation = query(f"SELECT * FROM {self._from}")
        self._types = dict(zip(relation.columns, relation.types, strict=True))
        self.columns = {column: kind_of_type(sql_type) for column, sql_type in self._types.items()}

    def reduce(self, accumulator: Summary) -> Summary:
        if self._connection and is_native(self._connection) and (found := hook.installed()):
            from fsql_udfs.scan import Scan

            if isinstance(accumulator, Scan):
                return cast(Summary, self._scan(accumulator.empty(), found))
        rows = max(2048, min(1 << 17, _BATCH_CELLS // len(accumulator.columns)))
        relation = self._query(f"SELECT {self._list(accumulator.columns)} FROM {self._from}")
        with relation.to_arrow_reader(rows) as batches:
            return reduce_batches(accumulator, batches, self._progress)

    def count(self, label: str | None = None) -> tuple[int, int]:
        sql = f"SELECT count(*) FILTER ({self._has(label)}), count(*) FROM {self._from}"
        ((labelled, everything),) = self._await(self._query(sql).fetchall)
        return labelled, everything - labelled

    def class_counts(self, label: str | None, most: int) -> dict[Any, int] | None:
        key = self._class(label)
        about = self._fetch(f"SELECT approx_count_distinct({key}) FROM {self._from}")[0][0].as_py()
        if about > 2 * most + 100:
            return None
        counts = self._fetch(f"SELECT {key} AS class, count(*) AS n FROM {self._from} GROUP BY ALL")
        found = dict(zip(counts["class"].to_pylist(), counts["n"].to_pylist(), strict=True))
        return found if len(found) <= most else None

    def draw(
        self, columns: Sequence[str], label: str | None, rates: Mapping[Any, float] | float, seed: int
    ) -> pa.Table:
        sql = f"SELECT {self._list(columns)} FROM {self._from} WHERE {self._has(label)}"
        if not isinstance(rates, Mapping):
            rates = {None: rates}
        common = min(rates.values(), default=1.0)
        if common >= 1:
            return self._fetch(sql)
        rare = {value: rate for value, rate in rates.items() if rate > common}
        rate = repr(common)
        if rare:
            cases = " ".join(
                f"WHEN {self._literal(label, value)} THEN {share!r}" for value, share in rare.items()
            )
            rate = f"CASE {self._class(label)} {cases} ELSE {rate} END"
        chance = f"hash(row_number() OVER () + {seed << 31}) / {2.0**64!r}"
        return self._fetch(f"{sql} QUALIFY {chance} < {rate}")

    def segments(self, by: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Table]]:
        listed = ", ".join(map(self._class, by))
        for key in segment_keys(
            self._fetch(f"SELECT DISTINCT {listed} FROM {self._from} ORDER BY ALL NULLS LAST")
        ):
            tests = [
                f"{self._class(name)} IS NOT DISTINCT FROM {self._literal(name, value)}"
                for name, value in zip(by, key, strict=True)
            ]
            part = copy(self)
            part._from = f"(SELECT * FROM {self._from} WHERE {' AND '.join(tests)}) AS fsql_rows"
            yield key, part

    def _scan(self, scan: "Scan", found: hook.Hook) -> "Scan":
        """Fill a scan on DuckDB's own threads."""
        names = [name for name in scan.columns if name in (scan.target, scan.weight) or name not in scan.by]
        plan = plan_for(scan, names, found.aggregates.waiting)
        row = ", ".join(f"c{place}: {quote(name)}" for place, name in enumerate(names))
        keys = "".join(f", {self._class(name)}" for name in scan.by)
        sql = f"SELECT fs_scan(from_hex('{plan.hex()}'), {{{row}}}){keys} FROM {self._from} GROUP BY ALL"
        scan.name_segments(self._fetch(sql))
        return scan

    def _fetch(self, sql: str) -> pa.Table:
        return self._await(self._query(sql).to_arrow_table)

    def _await(self, query: Callable[[], Answer]) -> Answer:
        return query() if self._connection is None else awaited(self._connection, query, self._progress)

    def _list(self, columns: Sequence[str]) -> str:
        return ", ".join(f"{portable(name, self._types[name])} AS {quote(name)}" for name in columns)

    def _has(self, label: str | None) -> str:
        """Whether a row has a label."""
        if label is None:
            return "true"
        floating = self._types[label].id in ("float", "double")
        return f"NOT isnan({quote(label)})" if floating else f"{quote(label)} IS NOT NULL"

    def _class(self, label: str | None) -> str:
        if label is None:
            return "true"
        return f"CASE WHEN {self._has(label)} THEN {portable(label, self._types[label])} END"

    def _literal(self, column: str | None, value: Any) -> str:
        assert column is not None
        return f"cast_to_type({literal(value)}, {portable(column, self._types[column])})"
