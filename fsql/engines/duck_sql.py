"""Names, values and types as DuckDB spells them."""

from typing import Any

from duckdb import ConstantExpression
from duckdb.sqltypes import DuckDBPyType

from fsql_udfs.kinds import Kind

_NUMBERS = (
    "tinyint",
    "smallint",
    "integer",
    "bigint",
    "hugeint",
    "float",
    "double",
    "decimal",
    "bignum",
    "null",
)
_NESTED = ("list", "array", "struct", "map", "union", "variant", "tuple")

# Types that Arrow would carry wrongly or not at all, and the expression that stands in for them.
_PORTABLE = {
    "bignum": "{}::DOUBLE",
    "bit": "{}::VARCHAR",
    "geometry": "{}::VARCHAR",
    "time with time zone": "{}::TIME",
    "uuid": "{}::VARCHAR",
}


def quote(name: str) -> str:
    """One identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """A Python value as SQL."""
    return str(ConstantExpression(value))


def kind_of_type(sql_type: DuckDBPyType) -> Kind:
    """The kind of a DuckDB type."""
    name = str(sql_type.id)
    if name in _NESTED:
        return Kind.NESTED
    if name in _NUMBERS or name.removeprefix("u") in _NUMBERS:
        return Kind.NUMBER
    if name.startswith(("date", "time", "interval")):
        return Kind.TIME
    return Kind.BOOLEAN if name == "boolean" else Kind.CATEGORY


def portable(name: str, sql_type: DuckDBPyType) -> str:
    """A column in a type that Arrow carries faithfully."""
    return _PORTABLE.get(str(sql_type.id), "{}").format(quote(name))
