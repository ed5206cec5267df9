"""A table of bins as a query that gives new rows their weight of evidence, or their bin."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import exp

from fsql import files
from fsql.common.names import is_query
from fsql.common.progress import Progress
from fsql.engines.base import Engine
from fsql.engines.duckdb.engine import DuckEngine
from fsql.engines.sql import sources
from fsql.engines.sql.engine import SqlEngine
from fsql.engines.sql.syntax import DOUBLE, TEXT, Node, cast
from fsql.scorecards.axes import as_text, seconds
from fsql.scorecards.bins import SCHEMA
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.kernels.input.keys import WIDE

Row = Mapping[str, Any]

_NEEDED = ("feature", "bin", "woe", "kind", "type", "low", "high", "members", "codes")
_TEXTS = tuple(field.name for field in SCHEMA if field.type == pa.string())
_TYPES = ("number", "text", "boolean", "date", "timestamp", "timestamptz")
# In these, NaN is greater than any number and equals itself. Elsewhere it fails every comparison.
_NAN_IS_GREATEST = ("duckdb", "postgres", "redshift", "spark", "databricks", "snowflake")


def store(engine: Engine, name: str, bins: pa.Table) -> None:
    """Write bins to a table, in place of any earlier bins of the same columns."""
    engine.has_table(name, SCHEMA, "a table of bins")
    engine.append(name, bins, {"feature": bins["feature"].unique().to_pylist()})


def read(engine: Engine, bins: Any, progress: Progress) -> list[Row]:
    """The rows of a table of bins, from any source."""
    if not isinstance(bins, pa.Table):
        path = os.fspath(bins) if isinstance(bins, str | os.PathLike) else None
        is_file = path is not None and files.is_file(path)
        options = {"text": _TEXTS} if is_file and not str(path).endswith((".parquet", ".pq")) else {}
        opener = closing(DuckEngine(None)) if is_file or path is None else nullcontext(engine)
        with opener as own, own.open(bins, progress, **options) as table:
            names = [name for name in table.columns if name.lower() in _NEEDED]  # Snowflake's are upper-case
            bins = table.draw(names, None, 1.0, 0).rename_columns([name.lower() for name in names])
    if lacking := [name for name in _NEEDED if name not in bins.column_names]:
        raise FsqlError(
            f"This is not a table of bins: it has no column {lacking[0]!r}. Make one with bins()."
        )
    if not bins.num_rows:
        raise FsqlError("The table of bins has no rows.")
    return list(bins.to_pylist())


def query(
    engine: Engine,
    bins: Sequence[Row],
    source: Any,
    features: Sequence[str],
    keep: Sequence[str],
    output: str,
    dialect: str | None,
    read_options: Mapping[str, Any],
) -> str:
    """See `Client.woe_sql`."""
    output, dialect = choose("output", output, ("woe", "bin")), dialect or engine.dialect
    dialect = choose("dialect", dialect, [one.value for one in sqlglot.Dialects if one.value])
    by_feature: dict[str, list[Row]] = {}
    for row in bins:
        by_feature.setdefault(row["feature"], []).append(row)
    names = list(dict.fromkeys(choose("binned column", name, by_feature) for name in features) or by_feature)
    if both := set(keep) & set(names):
        raise FsqlError(f"Column {min(both)!r} is binned, so it cannot be kept as it is too. Use features=.")
    listed = [exp.column(name, quoted=True).sql(dialect) for name in keep]
    for name in names:
        try:
            branches, default = _branches(name, by_feature[name], output, dialect)
        except (ValueError, TypeError, OverflowError) as error:
            raise FsqlError(f"The bins of {name!r} are damaged: {error}") from None
        lines = [f"WHEN {test.sql(dialect)} THEN {value.sql(dialect)}" for test, value in branches]
        body = "\n    ".join(["CASE", *lines, f"ELSE {default.sql(dialect)}"])
        listed.append(f"{body}\n  END AS {exp.column(name, quoted=True).sql(dialect)}")
    columns = ",\n  ".join(listed)
    return f"SELECT\n  {columns}\nFROM {_rows(engine, source, dialect, read_options)}"


def _rows(engine: Engine, source: Any, dialect: str, read_options: Mapping[str, Any]) -> str:
    """The source as SQL to follow FROM. A query stays as it was typed."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(source, str):
        raise FsqlError(
            f"SQL cannot refer to a {type(source).__name__}. Give the name of a table, or a query."
        )
    if isinstance(engine, DuckEngine) and files.is_file(source):
        if dialect != engine.dialect:
            raise FsqlError(f"Only DuckDB reads files. For {dialect}, give the name of a table, or a query.")
        return f"(\n{files.view_sql(engine.connection, source, **read_options)}\n) AS fsql_rows"
    sources.check(dialect, source, read_options)
    if is_query(source):
        return f"(\n{sources.one_statement(source, dialect)}\n) AS fsql_rows"
    if isinstance(engine, SqlEngine) and dialect == engine.dialect and engine.session.dialect.warehouse:
        return engine.session.text(engine.session.find(source).node)  # it has its own rules for names
    return str(sources.table_of(source).sql(dialect))


def _branches(
    name: str, bins: Sequence[Row], output: str, dialect: str
) -> tuple[list[tuple[Node, Node]], Node]:
    """A CASE's tests and results, and its default: missing values, then categories and codes, then ranges."""
    column_type, column = choose("type of bin", bins[0]["type"], _TYPES), exp.column(name, quoted=True)
    kinds: dict[str, list[Row]] = {"missing": [], "values": [], "other": [], "range": []}
    for row in bins:
        kinds[choose("kind of bin", row["kind"], kinds)].append(row)

    def result(rows: Sequence[Row]) -> Node:
        """What the first of some bins gives. A value that has no bin is no evidence either way."""
        if output == "bin":
            return exp.convert(rows[0]["bin"] if rows else None)
        return _number(rows[0]["woe"] if rows else 0)

    absent: Node = column.is_(exp.null())
    if column_type == "number" and dialect in _NAN_IS_GREATEST:
        absent = absent.or_(cast(column.copy(), DOUBLE).eq(cast(exp.convert("NaN"), DOUBLE)))
    branches = [(absent, result(kinds["missing"]))]
    codes = json.loads(bins[0]["codes"] or "[]")
    for row in kinds["values"]:
        members = json.loads(row["members"])
        codes = [code for code in codes if code not in members]
        branches.append((_is_among(column, column_type, members), result([row])))
    if codes:
        branches.append((_is_among(column, column_type, codes), result(kinds["missing"])))
    value = cast(column.copy(), DOUBLE) if column_type == "number" else column
    for row in sorted(kinds["range"], key=lambda row: float("inf" if row["high"] is None else row["high"])):
        if row["high"] is not None:
            branches.append((value < _constant(column_type, row["high"]), result([row])))
        elif row["low"] is not None:
            branches.append((value >= _constant(column_type, row["low"]), result([row])))
        else:
            branches.append((value.eq(value), result([row])))
    return branches, result(kinds["missing"] if kinds["range"] else kinds["other"])


def _is_among(column: Node, column_type: str, members: Sequence[Any]) -> Node:
    if column_type == "text":
        return cast(column.copy(), TEXT).isin(*(exp.Literal.string(one) for one in members))
    if column_type == "boolean":
        return column.isin(*map(bool, members))
    if column_type != "number":
        moments = (seconds(datetime.fromisoformat(one)) for one in members)
        return column.isin(*(_constant(column_type, moment) for moment in moments))
    if all(isinstance(one, str) and one.lstrip("-").isdecimal() for one in members):
        return column.isin(*map(int, members))  # a double would confuse long integers
    # The category "0.1" may be that of a four-byte float, which is another number as a double.
    with np.errstate(over="ignore"):
        singles = [float(np.float32(one)) for one in members if str(np.float32(one)) == one]
    numbers = dict.fromkeys([*map(float, members), *singles])
    return cast(column.copy(), DOUBLE).isin(*(_constant("number", one) for one in numbers))


def _constant(column_type: str, number: float) -> Node:
    if column_type == "number":
        return exp.convert(int(number)) if number % 1 == 0 and abs(number) < WIDE else _number(number)
    zone = "+00:00" if column_type == "timestamptz" else ""
    sql_type = "TIMESTAMPNTZ" if column_type == "timestamp" else column_type
    return exp.cast(exp.Literal.string(as_text(column_type, float(number)) + zone), sql_type)


def _number(value: Any) -> Node:
    """A double. It has an exponent, so that it is not read as a decimal."""
    text = repr(float(value))
    if text in ("inf", "-inf", "nan"):
        return cast(exp.Literal.string(text.replace("inf", "Infinity")), DOUBLE)
    return exp.Var(this=text if "e" in text else f"{text}e0")
