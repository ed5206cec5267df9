"""Trino, through its own Python client."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from getpass import getuser
from itertools import batched
from math import ceil, inf
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
from sqlglot import exp
lazy from trino import auth, dbapi

from fsql.engines.sql import sources
from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.session import Relation, Session
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call, sql
from fsql_udfs.common.errors import FsqlError, choose

_MICROS = (  # DATE_DIFF stops at milliseconds
    "(DATE_DIFF('second', {0}, DATE_TRUNC('second', {{x}})) * 1000000"
    " + CAST(COALESCE(RPAD(REGEXP_EXTRACT(CAST({{x}} AS VARCHAR), '\\.(\\d+)', 1), 6, '0'), '0') AS BIGINT))"
)
_BYTES = {INTEGER: "TO_BIG_ENDIAN_64(:x)", DOUBLE: "TO_IEEE754_64(:x)", TEXT: "XXHASH64(TO_UTF8(:x))"}
_MOST_ARGUMENTS = 32  # a call may have 127
_MOST_HASHED = 250  # an expression is compiled into one Java method, whose size is limited


class Trino(Dialect):
    name, title = "trino", "Trino"
    schemes, drivers, package = ("trino",), ("trino",), "trino"
    most_bytes = 1_000_000  # query.max-length
    most_unpivoted = 250  # an array constructor takes 254 values
    reads = {
        r"tinyint|smallint|integer|bigint|decimal\((\d|1[0-8]), ?0\)": (INTEGER, "CAST({x} AS BIGINT)"),
        "double": (DOUBLE, "IF(NOT IS_NAN({x}), {x} + 0)"),
        "real": (DOUBLE, "IF(NOT IS_NAN({x}), CAST({x} AS DOUBLE) + 0)"),
        "decimal.*": (DOUBLE, "CAST({x} AS DOUBLE)"),
        "boolean": (pa.bool_(), "CAST({x} AS BIGINT)"),
        "date": (pa.date32(), "DATE_DIFF('day', DATE '1970-01-01', {x})"),
        "timestamp.* with time zone": (
            pa.timestamp("us", "UTC"),
            _MICROS.format("TIMESTAMP '1970-01-01 00:00:00 UTC'"),
        ),
        "timestamp.*": (pa.timestamp("us"), _MICROS.format("TIMESTAMP '1970-01-01 00:00:00'")),
        r"time(\(\d+\))?": (pa.time64("us"), _MICROS.format("TIME '00:00:00'")),
        "interval day to second": (pa.duration("us"), "(TO_MILLISECONDS({x}) * 1000)"),
        "varbinary": (TEXT, "LOWER(TO_HEX({x}))"),
        "json": (TEXT, "JSON_FORMAT({x})"),
        "(var)?char.*|uuid|ipaddress|time.*|interval.*|unknown": (TEXT, "CAST({x} AS VARCHAR)"),
    }
    definitions = {
        pa.string(): "varchar",
        pa.binary(): "varbinary",
        pa.bool_(): "boolean",
        pa.int64(): "bigint",
        pa.float64(): "double",
        pa.date32(): "date",
        pa.timestamp("us"): "timestamp(6)",
        pa.timestamp("us", "UTC"): "timestamp(6) with time zone",
        pa.list_(pa.string()): "array(varchar)",
    }

    def session(self, database: Any) -> Session:
        return TrinoSession(self, database)

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        """Of very many values, only some are hashed. A sample must cope with equal hashes in any case."""
        step = ceil(len(values) / _MOST_HASHED)
        parts = [
            sql("COALESCE(:part, TO_UTF8('?'))", part=sql(_BYTES[storage], x=value))
            for value, storage in zip(values[::step], storages[::step], strict=True)
        ]
        salt = exp.Var(this=f"TO_UTF8('{seed}')")
        while True:
            groups = batched(parts, _MOST_ARGUMENTS, strict=False)
            parts = [call("XXHASH64", call("CONCAT", *some, salt.copy())) for some in groups]
            if len(parts) == 1:
                return call("FROM_BIG_ENDIAN_64", *parts)

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        """WIDTH_BUCKET takes only finite doubles."""
        if len(cuts) < 3 or max(map(abs, cuts)) >= (2**53 if storage == INTEGER else inf):
            return super().bucket(value, cuts, storage)
        groups = batched(map(float, cuts), self.most_unpivoted, strict=False)
        arrays = (f"ARRAY[{self.numbers(some)}]" for some in groups)
        return call("WIDTH_BUCKET", value, exp.Var(this=" || ".join(arrays)))

    def unpivot(self, rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]]) -> Node:
        """Each entry is named twice, so that Trino does not inline it.

        An array of whole expressions becomes a method too long for Java to compile, and runs far more slowly.
        """
        twice = "IF({0} IS NOT NULL, {0})".format
        arrays = ", ".join(
            f"ARRAY[{', '.join(twice(one.sql(self.name)) for one in own)}]" for own in lists.values()
        )
        unnest = exp.Var(this=f"UNNEST({arrays}) WITH ORDINALITY AS fsql_lists({', '.join(lists)}, ordinal)")
        query = exp.select(*kept, "ordinal - 1 AS place", *lists).from_(rows, copy=False)
        return query.join(exp.Join(this=unnest, kind="CROSS"), copy=False)


class TrinoSession(Session):
    def connect(self, url: str) -> Any:
        """trino://user:password@host:port/catalog/schema. Credentials are sent only over HTTPS."""
        parts = urlsplit(url)
        options: dict[str, Any] = dict(parse_qsl(parts.query))
        for name in options:
            choose("option of a Trino URL", name, ("access_token", "http_scheme", "source", "verify"))
        user = unquote(parts.username or "") or getuser()
        if token := options.pop("access_token", None):
            options["auth"] = auth.JWTAuthentication(token)
        elif parts.password:
            options["auth"] = auth.BasicAuthentication(user, unquote(parts.password))
        verify = options.get("verify", "true")  # or the path of a certificate
        options["verify"] = {"true": True, "false": False}.get(verify, verify)
        options = {"source": "fsql"} | ({"http_scheme": "https"} if "auth" in options else {}) | options
        options |= zip(("catalog", "schema"), map(unquote, filter(None, parts.path.split("/"))), strict=False)
        return dbapi.connect(parts.hostname, parts.port, user, **options)

    def reason(self, error: Exception) -> str:
        return str(getattr(error, "message", None) or super().reason(error))

    def find(self, name: str) -> Relation:
        """Trino ignores the case of names."""
        written = sources.table_of(name.lower())
        catalog, schema = self._default_schema()
        catalog, schema = written.catalog or catalog, written.db or schema
        if not (catalog and schema):
            raise FsqlError(f"The connection has no default schema. Write {name!r} as catalog.schema.table.")
        kinds = self._listed(
            "table_type", catalog, {"table_schema": [schema.lower()], "table_name": [written.name]}
        )
        node = exp.table_(written.name, schema.lower(), catalog.lower(), quoted=True)
        return Relation(node, next(("view" if "VIEW" in kind else "table" for kind in kinds), None))

    def tables(self) -> list[str]:
        catalog, schema = self._default_schema()
        return self._listed("table_name", catalog, {"table_schema": [schema]}) if catalog and schema else []

    def _default_schema(self) -> Sequence[str]:
        """The catalog and the schema. A connection that wraps the driver's may not show them."""
        with suppress(AttributeError):
            return self.connection.catalog, self.connection.schema
        return self.execute("SELECT current_catalog, current_schema")[0]

    def _listed(self, column: str, catalog: str, where: Mapping[str, list[str]]) -> list[str]:
        tables = f"{self.dialect.quote(catalog)}.information_schema.tables"
        return [value for (value,) in self.execute(f"SELECT {column} FROM {tables}{self.where(where)}")]
