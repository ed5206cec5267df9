"""ClickHouse. It needs the `clickhouse` extra, or chDB."""

import re
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql.dialect import SOURCE, ColumnType, Dialect
from fsql.engines.sql.dialects.clickhouse.session import ClickHouseSession
from fsql.engines.sql.session import Session
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call

_WRAPPED = re.compile(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.S)
_LABEL = re.compile(r"'((?:[^'\\]|\\.)*)' = (-?\d+)", re.S)


class ClickHouse(Dialect):
    name, title = "clickhouse", "ClickHouse"
    schemes = ("clickhouse", "clickhousedb", "clickhouses", "chdb")
    drivers, package = ("clickhouse_connect", "chdb"), "clickhouse-connect"
    most_bytes = 262_000  # max_query_size; statements of this length also stay within max_ast_elements
    reads = {
        r"U?Int(8|16|32)|Int64|Decimal\((\d|1[0-8]), 0\)": (INTEGER, "toInt64({x})"),
        r"Float\d+|BFloat16": (DOUBLE, "if(isNaN({x}), NULL, toFloat64({x}) + 0)"),
        r"U?Int\d+|Decimal.*": (DOUBLE, "toFloat64({x})"),
        "Bool": (pa.bool_(), "toInt64({x})"),
        "Date|Date32": (pa.date32(), "toInt64(toInt32({x}))"),
        r"DateTime.*'\)": (pa.timestamp("us", "UTC"), "toUnixTimestamp64Micro(toDateTime64({x}, 6))"),
        "DateTime.*": (pa.timestamp("us"), "toUnixTimestamp64Micro(toDateTime64({x}, 6))"),
        "String|FixedString.*": (TEXT, "if(isValidUTF8({x}), CAST({x} AS Nullable(String)), hex({x}))"),
        "UUID|IPv[46]|Time.*|Nothing": (TEXT, "CAST({x} AS Nullable(String))"),
    }
    definitions = {
        pa.string(): "Nullable(String)",
        pa.binary(): "String",  # which may hold any bytes
        pa.bool_(): "Nullable(Bool)",
        pa.int64(): "Nullable(Int64)",
        pa.float64(): "Nullable(Float64)",
        pa.date32(): "Nullable(Date32)",
        pa.timestamp("us"): "Nullable(DateTime64(6, 'UTC'))",
        pa.timestamp("us", "UTC"): "Nullable(DateTime64(6, 'UTC'))",
        pa.list_(pa.string()): "Array(Nullable(String))",
    }

    def session(self, database: Any) -> Session:
        return ClickHouseSession(self, database)

    def column(self, name: str, type_name: str) -> ColumnType | None:
        while wrapped := _WRAPPED.fullmatch(type_name):
            type_name = wrapped[1]
        if not type_name.startswith("Enum"):
            return super().column(name, type_name)
        labels, numbers = zip(*_LABEL.findall(type_name), strict=True)
        place = f"(toInt64(indexOf([{', '.join(numbers)}], toInt64({self.reference(name)}))) - 1)"
        value = exp.Var(this=f"nullIf({place}, -1)")
        return ColumnType(TEXT, value, pa.array([re.sub(r"\\(.)", r"\1", label) for label in labels]))

    def reference(self, name: str) -> str:
        """Qualified, since ClickHouse would take an alias of the same name first."""
        return f"{SOURCE}.{self.quote(name)}"

    def quote(self, name: str) -> str:
        return '"' + name.replace("\\", "\\\\").replace('"', '""') + '"'

    def double(self, value: float) -> Node:
        return super().double(value) if isfinite(value) else exp.Var(this=f"({value})")

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        """A hash of NULL would be NULL, so an unlikely value takes its place."""
        for_null = {INTEGER: "-4611686018427387905", DOUBLE: "1.5e-300", TEXT: "'\\x01NULL'"}
        parts = [
            call("ifNull", value, exp.Var(this=for_null[storage]))
            for value, storage in zip(values, storages, strict=True)
        ]
        hashed = call("cityHash64", exp.convert(seed), *parts)
        return call("toInt64", call("intHash64", hashed))

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        if len(cuts) < 3:
            return super().bucket(value, cuts, storage)
        x = value.sql(self.name)
        listed = f"CAST([{self.numbers(cuts)}] AS Array({'Float64' if storage == DOUBLE else 'Int64'}))"
        place = f"transform(roundDown({x}, {listed}), {listed}, range(1, {len(cuts) + 1}), 0)"
        return exp.Var(this=f"toInt64(({x} >= {self.numbers(cuts[:1])}) * {place})")

    def least_row(self, values: Sequence[Node], key: Node) -> list[Node]:
        """One argMin of a tuple is far faster than many, and does not skip NULL."""
        listed = ", ".join(value.sql(self.name) for value in values)
        first = f"(argMin(tuple({listed}), {key.sql(self.name)}) AS fsql_row)"
        return [exp.Var(this=f"{'fsql_row' if at else first}.{at + 1}") for at in range(len(values))]

    def unpivot(self, rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]]) -> Node:
        arrays = [
            f"[{', '.join(one.sql(self.name) for one in own)}] AS {name}" for name, own in lists.items()
        ]
        places = f"range({len(next(iter(lists.values())))}) AS place"
        join = exp.Join(this=exp.Var(this=", ".join([places, *arrays])), kind="ARRAY")
        return exp.select(*kept, "place", *lists).from_(rows, copy=False).join(join, copy=False)
