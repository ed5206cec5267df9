"""Postgres. It needs the `postgres` extra, and nothing on the server.

Postgres has snapshots, transactions and a catalog of its own, so its `session` overrides most of the base.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql import syntax
from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.session import Session
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call, sql
lazy from fsql.engines.sql.dialects.postgres.session import PostgresSession

_MICROS = "CAST(EXTRACT(EPOCH FROM {x}) * 1000000 AS BIGINT)"
_OR_INFINITE = (
    "CASE WHEN ISFINITE({{x}}) THEN {0} WHEN {{x}} > 'epoch' THEN {1} WHEN {{x}} < 'epoch' THEN -{1} END"
)
_TIMESTAMP = _OR_INFINITE.format(_MICROS, 2**63 - 1)


class Postgres(Dialect):
    name, title = "postgres", "Postgres"
    schemes, drivers, package = ("postgresql", "postgres"), ("psycopg",), "psycopg[binary]"
    warehouse = False
    most_bytes, most_columns = 1 << 29, 1_500  # a select list may have 1,664
    reads = {
        "int2|int4|int8|oid": (INTEGER, "CAST({x} AS BIGINT)"),
        r"numeric\((\d|1[0-8]),0\)": (INTEGER, "CAST(NULLIF({x}, 'NaN') AS BIGINT)"),
        r"float4|float8|numeric(\(.*)?": (DOUBLE, "NULLIF(CAST({x} AS DOUBLE PRECISION), 'NaN')"),
        "money": (DOUBLE, "CAST(CAST({x} AS DECIMAL) AS DOUBLE PRECISION)"),
        "bool": (pa.bool_(), "CAST({x} AS INT)"),
        "date": (pa.date32(), _OR_INFINITE.format("CAST({x} - CAST('epoch' AS DATE) AS BIGINT)", 2**31 - 1)),
        "timestamp": (pa.timestamp("us"), _TIMESTAMP),
        "timestamptz": (pa.timestamp("us", "UTC"), _TIMESTAMP),
        "time": (pa.time64("us"), _MICROS),
        "timetz": (pa.time64("us"), _MICROS.replace("{x}", "CAST({x} AS TIME)")),
        # EPOCH takes a year as 365.25 days; as 12 months of 30 it agrees with how intervals compare.
        "interval": (
            pa.duration("us"),
            "CAST((EXTRACT(EPOCH FROM {x}) - EXTRACT(YEAR FROM {x}) * 453600) * 1000000 AS BIGINT)",
        ),
        "bytea": (TEXT, "(ENCODE({x}, 'hex') COLLATE \"C\")"),
        ".*": (TEXT, '(CAST({x} AS TEXT) COLLATE "C")'),
    }
    definitions = {
        pa.string(): "text",
        pa.binary(): "bytea",
        pa.bool_(): "bool",
        pa.int64(): "int8",
        pa.float64(): "float8",
        pa.date32(): "date",
        pa.timestamp("us"): "timestamp",
        pa.timestamp("us", "UTC"): "timestamptz",
        pa.time64("us"): "time",
        pa.duration("us"): "interval",
        pa.list_(pa.string()): "text[]",
    }

    def session(self, database: Any) -> Session:
        return PostgresSession(self, database)

    def double(self, value: float) -> Node:
        return syntax.cast(exp.Literal.string(repr(value)), DOUBLE)

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        return sql("HASH_RECORD_EXTENDED(ROW(:parts), :seed)", parts=list(values), seed=seed)

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        array = "CAST(:cuts AS ARRAY<DOUBLE>)" if storage == DOUBLE else "CAST(:cuts AS ARRAY<BIGINT>)"
        listed = sql(array, cuts=f"{{{','.join(map(repr, cuts))}}}")
        return call("WIDTH_BUCKET", value, listed)

    def barrier(self, query: Node) -> None:
        """OFFSET 0. Only an offset that is a bigint constant leaves the plan free to run in parallel."""
        query.set("offset", exp.Offset(expression=syntax.cast(exp.Literal.string("0"), INTEGER)))
