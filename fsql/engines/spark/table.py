"""Rows inside Spark.

Expressions are SQL text, since `pyspark.sql.functions` builds them for only one kind of session in a process.
"""

import pickle
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import batched
from typing import Any, Self, cast

import pyarrow as pa
from pyspark.sql import DataFrame, types
from sqlglot import exp

from fsql.engines.base import HEAD_ROWS, Part, Recoding, SampleRates, Summary, Table
from fsql.engines.spark import merging, workers
from fsql.engines.spark.nested import arrow_type_of, part_sql
from fsql.engines.sql import sources
from fsql.engines.sql.dialects.spark import text
from fsql_udfs.accumulators.segments import Key, sizes_of
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.values import to_python

_ARRAY_COLUMNS = 64  # sent as one array; the JVM does not compile a much longer method
_ARRAY_TYPES = (types.IntegralType, types.FloatType, types.DoubleType)
_TIMES = ("date", "time", "daytime", "yearmonth")  # how their names start; Spark 4.0 has no common class


class SparkTable(Table):
    """A DataFrame. Its columns are renamed c0, c1, ..., so that no name needs quoting or depends on case."""

    remote = True

    def __init__(self, name: str, frame: DataFrame, select: str | None) -> None:
        self.name, self.frame = name, frame
        self.select = select  # the SELECT for a view of the source; None for a DataFrame
        self.where = "true"  # the condition for a view of these rows
        fields = frame.schema.fields
        sources.check_names([field.name for field in fields])
        self.columns = {field.name: kind_of_type(field.dataType) for field in fields}
        self._fields = {field.name: (f"c{place}", field.dataType) for place, field in enumerate(fields)}
        self._rows = frame.toDF(*(f"c{place}" for place in range(len(fields))))

    def reduce(self, accumulator: Summary) -> Summary:
        bundles = self._bundles(accumulator.columns)
        summarise = partial(workers.summarise, pickle.dumps(accumulator.empty()), bundles)
        listed = [", ".join(map(self._portable, names)) for names in bundles]
        sent = (
            f"array({some})" if len(names) > 1 else some for names, some in zip(bundles, listed, strict=True)
        )
        rows = self._rows.selectExpr(*(f"{value} AS v{at}" for at, value in enumerate(sent)))
        found = merging.merged(rows.mapInArrow(summarise, workers.PIECES))
        if isinstance(found, FsqlError):
            raise found
        return accumulator.empty() if found is None else cast(Summary, found)

    def _count(self, label: str | None) -> tuple[int, int]:
        ((labelled, everything),) = self._rows.selectExpr(
            f"count({self._column(label)})", "count(*)"
        ).collect()
        return labelled, everything - labelled

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        classes = self._rows.selectExpr(f"{self._column(label)} AS class")
        fractional = isinstance(self._fields[label][1], types.FractionalType)
        if fractional and len(classes.limit(HEAD_ROWS).toArrow()["class"].unique()) > most:
            return None  # the first rows spare a shuffle
        counts = classes.groupBy("class").count().limit(most + 1).toArrow()
        found = dict(zip(to_python(counts["class"]), counts["count"].to_pylist(), strict=True))
        return found if len(found) <= most else None

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        rows = self._rows.where(f"{self._column(label)} IS NOT NULL")
        if sampling is not None:
            rate = constant(sampling.rate)
            if label is not None and sampling.rare:
                cases = (
                    f"WHEN {self._holds(label, one)} THEN {constant(own)}"
                    for one, own in sampling.rare.items()
                )
                rate = f"CASE {' '.join(cases)} ELSE {rate} END"
            if sampling.weight is not None:
                rate += f" * CAST({self._column(sampling.weight)} AS DOUBLE)"
            # Spark adds the partition's number to the seed, so near seeds would share their draws.
            rows = rows.where(f"rand({sampling.seed << 24}) < {rate}")
        rows = rows.selectExpr(*(f"{self._portable(name)} AS v{at}" for at, name in enumerate(columns)))
        return rows.toArrow().rename_columns(list(columns))

    def _recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        copied = self._copy()
        copied._rows = self._rows.selectExpr(
            *(
                f"{self._recoding(name, recodings[name])} AS {column}" if name in recodings else column
                for name, (column, _) in self._fields.items()
            )
        )
        fields = ((field.name, field.dataType) for field in copied._rows.schema.fields)
        copied._fields = dict(zip(self._fields, fields, strict=True))
        return copied

    def _recoding(self, name: str, recoding: Recoding) -> str:
        value = self._column(name)
        if recoding.replacements:
            cases = (
                f"WHEN {self._holds(name, old)} THEN {constant(new)}"
                for old, new in recoding.replacements.items()
            )
            value = f"CASE {' '.join(cases)} ELSE {value} END"
        if recoding.equals is not None:
            return f"IF({value} IS NULL, NULL, {self._holds(name, recoding.equals)})"
        if recoding.factor is not None:
            return f"CAST({value} AS DOUBLE) * {constant(recoding.factor)}"
        if recoding.text and self._floating(name):
            value = f"{value} + 0"  # which turns -0 into 0
        return f"CAST({value} AS STRING)" if recoding.text else value

    def arrow_type(self, column: str) -> pa.DataType:
        return arrow_type_of(self._fields[column][1])

    def with_parts(self, parts: Mapping[str, Part]) -> Table:
        listed = [
            f"{part_sql(part, quoted(part.column), text(part.key))} AS {quoted(name)}"
            for name, part in parts.items()
        ]
        select = self.select and f"SELECT *, {', '.join(listed)} FROM (\n{self.select}\n)"
        return SparkTable(self.name, self.frame.selectExpr("*", *listed), select)

    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        keys = {f"k{at}": self._column(name) for at, name in enumerate(by)}
        rows = self._rows.selectExpr(*(f"{value} AS {key}" for key, value in keys.items()))
        *values, counts = rows.groupBy(*keys).count().toArrow().columns
        return sizes_of([counts, *values])

    def segment(self, by: Sequence[str], key: Key) -> Table:
        part = self._only(self._in_segment(by, key))
        tests = (self._holds(name, value, quoted(name)) for name, value in zip(by, key, strict=True))
        part.where = " AND ".join([self.where, *tests])
        return part

    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Table:
        in_batch = f"pmod(hash({', '.join(map(self._column, by))}), {count}) = {number}"
        return self._only(
            " AND ".join([in_batch, *(f"NOT ({self._in_segment(by, key)})" for key in without)])
        )

    def _in_segment(self, by: Sequence[str], key: Key) -> str:
        return " AND ".join(map(self._holds, by, key))

    def _only(self, test: str) -> Self:
        part = self._copy()
        part._rows = self._rows.where(test)
        return part

    def _bundles(self, columns: Sequence[str]) -> list[list[str]]:
        """Group numeric columns by type. Spark converts an array to Arrow much faster than its columns."""
        bundles: dict[Any, list[str]] = defaultdict(list)
        for name in columns:
            data_type = self._fields[name][1]
            bundles[data_type if isinstance(data_type, _ARRAY_TYPES) else name].append(name)
        return [list(some) for own in bundles.values() for some in batched(own, _ARRAY_COLUMNS, strict=False)]

    def _portable(self, name: str, column_sql: str = "") -> str:
        """A column in a type that Arrow carries, and that compares as it does in DuckDB."""
        column, data_type = column_sql or self._fields[name][0], self._fields[name][1]
        if isinstance(data_type, types.YearMonthIntervalType):
            return f"make_dt_interval(30 * CAST(CAST({column} AS INTERVAL MONTH) AS INT))"
        if isinstance(data_type, types.NullType):
            return f"CAST({column} AS DOUBLE)"
        if self.columns[name] is Kind.CATEGORY and not isinstance(data_type, types.BinaryType):
            return f"CAST({column} AS STRING COLLATE UTF8_BINARY)"
        return column

    def _column(self, name: str | None, column_sql: str = "") -> str:
        """A column with NULL for NaN."""
        if name is None:
            return "true"
        value = self._portable(name, column_sql)
        return f"IF(isnan({value}), NULL, {value})" if self._floating(name) else value

    def _floating(self, name: str) -> bool:
        return isinstance(self._fields[name][1], types.FloatType | types.DoubleType)

    def _holds(self, name: str, value: Any, column_sql: str = "") -> str:
        """Whether a column has a value. As text, a time keeps its zone and calendar."""
        if isinstance(value, bytes | timedelta | int | float | None) or self.columns[name] is Kind.CATEGORY:
            other = constant(value)
        else:
            other = f"CAST({constant(str(value))} AS {self._fields[name][1].simpleString()})"
        return f"{self._column(name, column_sql)} <=> {other}"


def quoted(name: str) -> str:
    """One identifier."""
    return exp.to_identifier(name, quoted=True).sql("spark")


def constant(value: Any) -> str:
    """A value in SQL."""
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, timedelta):
        return f"INTERVAL {value // timedelta(microseconds=1)} MICROSECOND"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return f"CAST('{value}' AS DOUBLE)"
    return text(str(value))


def kind_of_type(data_type: types.DataType) -> Kind:
    """The kind of a Spark type."""
    if isinstance(data_type, types.NumericType | types.NullType):
        return Kind.NUMBER
    if data_type.typeName().startswith(_TIMES):
        return Kind.TIME
    if isinstance(data_type, types.BooleanType):
        return Kind.BOOLEAN
    texts = types.StringType | types.CharType | types.VarcharType | types.BinaryType
    return Kind.CATEGORY if isinstance(data_type, texts) else Kind.NESTED
