"""DuckDB as a dialect, only for `explain`, which tries its statements there."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call, sql

_BINARY_SEARCH = """
F((fsql_low, fsql_step) -> CASE WHEN LIST_EXTRACT(:cuts, fsql_low + fsql_step) <= :value
                                THEN fsql_low + fsql_step ELSE fsql_low END)
"""


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"
    warehouse, most_bytes, most_columns = False, 1 << 29, 1_500
    reads = {
        "bigint": (INTEGER, "CAST({x} AS BIGINT)"),
        "double": (DOUBLE, "NULLIF(CAST({x} AS DOUBLE), 'NaN')"),
        "boolean": (pa.bool_(), "CAST({x} AS BIGINT)"),
        "date": (pa.date32(), "({x} - DATE '1970-01-01')"),
        "timestamp|timestamptz|time|interval": (pa.timestamp("us"), "EPOCH_US({x})"),
        "text": (TEXT, "CAST({x} AS TEXT)"),
    }
    definitions = {
        pa.string(): "text",
        pa.bool_(): "boolean",
        pa.int64(): "bigint",
        pa.float64(): "double",
        pa.date32(): "date",
        pa.timestamp("us"): "timestamp",
        pa.timestamp("us", "UTC"): "timestamptz",
        pa.duration("us"): "interval",
    }

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        return sql("CAST(HASH(HASH(:parts, :seed)) >> 1 AS BIGINT)", parts=list(values), seed=seed)

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        steps = exp.convert([1 << bit for bit in reversed(range(len(cuts).bit_length()))])
        step = sql(_BINARY_SEARCH, cuts=exp.Var(this=f"[{self.numbers(cuts)}]"), value=value).expressions[0]
        search = call("LIST_REDUCE", steps, step, exp.convert(0))
        return sql("CASE WHEN :value IS NOT NULL THEN :search END", value=value, search=search)

    def min_by(self, value: Node, key: Node) -> Node:
        return call("ARG_MIN_NULL", value, key)
