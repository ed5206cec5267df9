"""What differs between databases in the SQL that fsql writes. A dialect needs no connection and no driver."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from math import isfinite
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import sqlglot
from sqlglot import exp

from fsql.engines.sql import syntax
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call, sql
lazy from fsql.engines.sql.session import Session

SOURCE = "fsql_source"  # the alias of the rows that are scored
_UNIFORM_VALUES = 1 << 30  # the distinct values that `syntax.uniform` can take
_WRITTEN_LIKE = {pa.large_binary(): pa.binary(), TEXT: pa.string()}


class ColumnType(NamedTuple):
    """A column's Arrow type, the SQL that reads it as an integer, double or text, and an enum's labels."""

    arrow: pa.DataType
    value: Node
    labels: pa.Array | None = None


class Dialect:
    """A subclass sets the attributes, implements `session`, and overrides any SQL that differs."""

    name: ClassVar[str]  # as sqlglot names it
    title: ClassVar[str]  # for messages
    schemes: ClassVar[Sequence[str]] = ()  # of its URLs
    drivers: ClassVar[Sequence[str]] = ()  # the modules that define its connections
    package: ClassVar[str] = ""  # what pip installs for the first of them

    # A warehouse bills each scan, and keeps neither an order of rows nor a snapshot between statements.
    warehouse: ClassVar[bool] = True
    most_bytes: int = 1_000_000  # in one statement; a longer one is split, or else refused
    most_columns: ClassVar[int] = 2_000  # in one select list
    most_unpivoted: ClassVar[int] = 250  # rows that `unpivot` makes of one
    partitions_by_doubles: ClassVar[bool] = True  # if not, a window is partitioned by their text

    # For each pattern of type names: the Arrow type, and SQL that reads a column {x}. That SQL must give a
    # 64-bit integer (days for a date, microseconds for a time, 0 or 1), a double that is never NaN, or text
    # that is compared by its bytes. The first full match counts, in any case. Other types are not scored.
    reads: ClassVar[Mapping[str, tuple[pa.DataType, str]]] = {}
    # The database's name for each Arrow type that fsql writes or explains: string, binary, bool, int64,
    # float64, date32, timestamp("us") without a zone and in UTC, and a list of strings.
    definitions: ClassVar[Mapping[pa.DataType, str]] = {}

    def session(self, database: Any) -> Session:
        """A session on a connection, or on a new one for a URL. Only this may import the driver."""
        raise NotImplementedError

    def definition(self, arrow: pa.DataType) -> str:
        """The database's name for an Arrow type."""
        return self.definitions[_WRITTEN_LIKE.get(arrow, arrow)]

    def written_type(self, type_name: str) -> pa.DataType | None:
        """The inverse of `definition`; None for a type that fsql does not write."""
        return next((one for one, own in self.definitions.items() if own.lower() == type_name.lower()), None)

    def column(self, name: str, type_name: str) -> ColumnType | None:
        """How to read a column of the source; None if its type is not scored."""
        for pattern, (arrow, template) in self.reads.items():
            if re.fullmatch(pattern, type_name, re.I | re.S):
                return ColumnType(arrow, exp.Var(this=template.replace("{x}", self.reference(name))))
        return None

    def reference(self, name: str) -> str:
        """SQL for a column of the source."""
        return self.quote(name)

    def quote(self, name: str) -> str:
        """A name as a quoted identifier."""
        return str(exp.to_identifier(name, quoted=True).sql(self.name))

    def double(self, value: float) -> Node:
        """A constant. It has an exponent, so that it is not read as a decimal."""
        if not isfinite(value):
            return syntax.cast(exp.Literal.string(repr(value).replace("inf", "Infinity")), DOUBLE)
        text = repr(value).removesuffix(".0")
        text = text if "e" in text else f"{text}e0"
        return exp.Var(this=f"({text})" if text.startswith("-") else text)

    def constant(self, value: Any, arrow: pa.DataType) -> Node:
        """A value that is written to a column of some type."""
        if isinstance(value, float):
            return self.double(value)
        if isinstance(value, bytes):
            return exp.Unhex(this=exp.Literal.string(value.hex()))
        if isinstance(value, str | int):
            return exp.convert(value)
        plain = exp.convert(value.isoformat(" ", "microseconds") if isinstance(value, datetime) else value)
        return exp.Var(this=f"CAST({plain.sql(self.name)} AS {self.definition(arrow)})")

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        """A well-mixed integer of 32 bits or more, of either sign, and never NULL.

        There may be as many values as a table has columns. Each is an `INTEGER`, `DOUBLE` or `TEXT`, or NULL.
        """
        return call("HASH", *values, exp.convert(seed))

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        """How many of one or more ascending cuts are at or below a value; NULL for NULL."""
        if len(cuts) == 1:
            one = "CASE WHEN :x >= :cut THEN 1 WHEN :x < :cut THEN 0 END"
            return sql(one, x=value, cut=self._number(cuts[0]))
        below = [sql(":x < :cut", x=value, cut=self._number(cut)) for cut in cuts]
        last = sql(":x IS NOT NULL", x=value)
        return syntax.case(None, [(test, exp.convert(at)) for at, test in enumerate([*below, last])])

    def numbers(self, values: Sequence[float]) -> str:
        """Integers or doubles with commas between them, for an array."""
        return ", ".join(self._number(value).sql(self.name) for value in values)

    def min_by(self, value: Node, key: Node) -> Node:
        """The aggregate that gives a value, even if it is NULL, from the row with the least key."""
        return exp.ArgMin(this=value, expression=key)

    def least_row(self, values: Sequence[Node], key: Node) -> list[Node]:
        """`min_by` of each value."""
        return [self.min_by(value, key.copy()) for value in values]

    def unpivot(self, rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]]) -> Node:
        """A SELECT that reads the subquery `rows` once, and makes several rows of each.

        It has the `kept` columns, a column `place` that counts from 0, and a column for each of `lists`,
        which holds that list's entry at `place`. The lists are equally long, and each is of one type.
        """
        count = len(next(iter(lists.values())))
        picked = [syntax.lookup(exp.column("place"), enumerate(own)).as_(name) for name, own in lists.items()]
        numbers = exp.values([(place,) for place in range(count)], "fsql_places", ["place"])
        return exp.select(*kept, "place", *picked).from_(rows, copy=False).join(numbers, join_type="cross")

    def barrier(self, query: Node) -> None:
        """Change a subquery so that it is not inlined, if inlining would compute its expressions again."""

    def render(
        self, query: Node, rows: Node, read_column: Callable[[str], Node], pretty: bool = False
    ) -> str:
        """A query as text. `rows` replaces `syntax.source()`, and `read_column(name)` each `stored(name)`."""
        tree = query.copy()
        for node in reversed(list(tree.find_all(exp.Anonymous, exp.Select))):
            if isinstance(node, exp.Select):
                if node.meta.get("once"):
                    self.barrier(node)
            elif node.name == "fsql_source":
                node.replace(rows.copy())
            elif node.name == "fsql_stored":
                node.replace(syntax.operand(read_column(node.expressions[0].name)))
            elif node.name == "fsql_least_row":
                node.replace(self.least_row(node.expressions[1:], node.expressions[0]))
            elif node.name.startswith("fsql_"):
                node.replace(syntax.operand(self._placeholder_sql(node.name, *node.expressions), copy=False))
        return str(
            tree.sql(self.name, copy=False, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.IGNORE)
        )

    def _placeholder_sql(self, placeholder: str, first: Node, *others: Node) -> Node:
        """The SQL for a placeholder of `syntax` that `render` does not replace itself."""
        match placeholder:
            case "fsql_double":
                return self.double(float(first.name))
            case "fsql_unpivot":
                kept, *lists = (one.expressions for one in others)
                return self.unpivot(first, [one.name for one in kept], {n.name: rest for n, *rest in lists})
            case "fsql_partition":
                return first if self.partitions_by_doubles else syntax.cast(first, TEXT)
            case "fsql_bucket":
                listed, doubles = (node.this for node in others)
                if not listed:
                    return sql("CASE WHEN :value IS NOT NULL THEN 0 END", value=first)
                cuts = list(map(float if doubles else int, listed.split(",")))
                return self.bucket(first, cuts, DOUBLE if doubles else INTEGER)
        storages = [syntax.STORAGES[int(digit)] for digit in others[0].name]
        hashed = self.hash(others[1:], storages, int(first.sql()))
        if placeholder == "fsql_hash":
            return hashed
        span = self.double(float(_UNIFORM_VALUES))
        return sql(f"ABS(:hash % {_UNIFORM_VALUES}) / :span", hash=hashed, span=span)

    def _number(self, value: float) -> Node:
        return self.double(value) if isinstance(value, float) else exp.convert(value)
