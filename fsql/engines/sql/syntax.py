"""Building queries as sqlglot trees, which a `Dialect` renders."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp

from fsql_udfs.common.arrays import Array

Node = Any  # a sqlglot expression

STORAGES = INTEGER, DOUBLE, TEXT = pa.int64(), pa.float64(), pa.large_string()
_TYPE_NAMES = {INTEGER: "BIGINT", DOUBLE: "DOUBLE", TEXT: "TEXT"}


@cache
def _parsed(template: str) -> Node:
    return sqlglot.parse_one(template)


def sql(template: str, **parts: Any) -> Node:
    """`template`, with an expression, a list of them or a constant in the place of each `:name`."""
    tree = _parsed(template).copy()
    for place in list(tree.find_all(exp.Placeholder)):
        part = parts[place.name]
        place.replace([operand(one) for one in part] if isinstance(part, list) else operand(part))
    return tree


def operand(part: Any, copy: bool = True) -> Node:
    """A constant, or an expression with the parentheses that it needs inside another."""
    if not isinstance(part, exp.Expression):
        return literal(part)
    node = part.copy() if copy else part
    return exp.Paren(this=node) if isinstance(node, exp.Binary) else node


def literal(value: Any) -> Node:
    """A constant."""
    if isinstance(value, float):
        return call("fsql_double", exp.Literal.string(repr(float(value))))
    return exp.convert(value)


def call(function: str, *arguments: Node) -> Node:
    """A call of a function, which sqlglot leaves as it is in every dialect."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def cast(node: Node, storage: pa.DataType) -> Node:
    """An expression as an `INTEGER`, a `DOUBLE` or `TEXT`."""
    return exp.Cast(this=node, to=_data_type(storage).copy())


@cache
def _data_type(storage: pa.DataType) -> Node:
    return exp.DataType.build(_TYPE_NAMES[storage])


def all_of(tests: Sequence[Node]) -> Node:
    """Whether every test holds."""
    return exp.and_(*tests) if tests else exp.true()


def product(factors: Sequence[Node]) -> Node:
    """Columns multiplied together."""
    return reduce(lambda left, right: exp.Mul(this=left, expression=right), factors)


def case(subject: Node | None, branches: Sequence[tuple[Node, Node]], default: Node | None = None) -> Node:
    """A CASE expression."""
    return exp.Case(
        this=subject, ifs=[exp.If(this=when, true=then) for when, then in branches], default=default
    )


def lookup(subject: Node, results: Iterable[tuple[Any, Any]]) -> Node:
    """A CASE that maps some values of `subject` to results, given as pairs of constants or expressions."""
    return case(subject, [(exp.convert(value), exp.convert(result)) for value, result in results])


def once(query: Node, alias: str = "fsql_rows") -> Node:
    """A subquery each of whose expressions should be computed once a row."""
    query.meta["once"] = True
    return query.subquery(alias, copy=False)


# The other functions return placeholders, which `Dialect.render` replaces.


def source() -> Node:
    """The rows that are being scored."""
    return call("fsql_source")


def stored(name: str) -> Node:
    """A column of the source as an integer, a double that is never NaN, or text compared by its bytes."""
    return call("fsql_stored", exp.Literal.string(name))


def bucket(value: Node, cuts: Array) -> Node:
    """How many of the ascending `cuts` are at or below a value; NULL for NULL."""
    listed = exp.Literal.string(",".join(map(repr, cuts.tolist())))
    return call("fsql_bucket", value.copy(), listed, exp.convert(cuts.dtype.kind == "f"))


def hashed(values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
    """An integer that is a hash of some values and a seed."""
    kinds = exp.Literal.string("".join(str(STORAGES.index(storage)) for storage in storages))
    return call("fsql_hash", exp.convert(seed), kinds, *(node.copy() for node in values))


def uniform(values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
    """That hash as a uniform number from 0 up to 1."""
    return call("fsql_uniform", *hashed(values, storages, seed).expressions)


def least_row(values: Sequence[Node], key: Node) -> Node:
    """In a select list, an aggregate for each value, which takes it from the row with the least key."""
    return call("fsql_least_row", *(node.copy() for node in (key, *values)))


def unpivot(rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]], alias: str) -> Node:
    """A subquery that makes several rows of each of `rows`; see `Dialect.unpivot`."""
    named = [exp.Tuple(expressions=[exp.Var(this=name), *entries]) for name, entries in lists.items()]
    made = call("fsql_unpivot", rows, exp.Tuple(expressions=[exp.Var(this=name) for name in kept]), *named)
    return exp.Subquery(this=made, alias=exp.TableAlias(this=exp.to_identifier(alias)))


def partition_key(value: Node, storage: pa.DataType) -> Node:
    """A value by which a window can be partitioned."""
    return call("fsql_partition", value.copy()) if storage == DOUBLE else value.copy()


# What `explain` asks of a query.


def reading_source(query: Node) -> list[Node]:
    """Each SELECT in a query that reads the source."""
    return [node.parent_select for node in _placeholders(query, "fsql_source")]


def columns_read(query: Node) -> set[str]:
    """The columns of the source that a query reads."""
    return {node.expressions[0].name for node in _placeholders(query, "fsql_stored")}


def with_uniform_scaled(query: Node, factor: float) -> Node:
    """A copy of a query, with each of its `uniform` numbers multiplied by a factor."""
    query = query.copy()
    for node in _placeholders(query, "fsql_uniform"):
        node.replace(sql("(:draw * :factor)", draw=node, factor=factor))
    return query


def _placeholders(query: Node, name: str) -> list[Node]:
    return [node for node in query.find_all(exp.Anonymous) if node.name == name]
