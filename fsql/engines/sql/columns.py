"""Columns as SQL expressions. Every type is read as an integer, a double or text, and restored in Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fsql.engines.base import Recoding
from fsql.engines.sql import syntax
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, sql
from fsql_udfs.common.arrays import Array
from fsql_udfs.common.kinds import Kind, kind_of
from fsql_udfs.common.values import to_arrow


@dataclass(frozen=True, eq=False)
class SqlColumn:
    """A SQL expression, and the Arrow type that its values stand for.

    With `choices`, the expression is an index into them: an enum's labels, or the edge of each bucket.
    """

    value: Node
    arrow: pa.DataType = INTEGER
    choices: pa.Array | None = None

    @property
    def storage(self) -> pa.DataType:
        """The type in which the database returns it: `INTEGER`, `DOUBLE` or `TEXT`."""
        if self.choices is None and self.arrow in (DOUBLE, TEXT):
            return self.arrow
        return INTEGER

    @property
    def continuous(self) -> bool:
        """Whether neighbouring values may share a bucket."""
        return kind_of(self.arrow) in (Kind.NUMBER, Kind.TIME)

    @property
    def number(self) -> Node:
        """An ordered column as a double."""
        return self.value if self.storage == DOUBLE else syntax.cast(self.value.copy(), DOUBLE)

    @property
    def finite(self) -> Node:
        """As `number`, with NULL for the infinities."""
        if self.storage != DOUBLE:
            return self.number
        return sql("NULLIF(NULLIF(:x, :low), :high)", x=self.value, low=-np.inf, high=np.inf)

    def restore(self, stored: pa.Array) -> pa.Array:
        """Convert values from `storage` to the column's Arrow type."""
        if self.choices is not None:
            return self.choices.take(stored)
        return (stored.cast(pa.int32()) if self.arrow == pa.date32() else stored).cast(self.arrow)

    def store(self, values: pa.Array) -> pa.Array:
        """The inverse of `restore`, for a column of the source."""
        if pa.types.is_dictionary(self.arrow):
            return values.indices.cast(INTEGER)
        return (values.cast(pa.int32()) if self.arrow == pa.date32() else values).cast(self.storage)

    def holds(self, value: Any) -> Node:
        """SQL for whether the column equals a Python value, or is NULL for None."""
        if value is None:
            return sql(":x IS NULL", x=self.value)
        if self.choices is not None:
            labels = self.choices.to_pylist()
            return sql(":x = :place", x=self.value, place=labels.index(value) if value in labels else -1)
        return sql(":x = :value", x=self.value, value=self.store(to_arrow([value], self.arrow))[0].as_py())

    def recoded(self, recoding: Recoding) -> SqlColumn:
        """The column with a `Recoding` applied."""
        column = self
        if recoding.replacements:
            numbers = SqlColumn(self.number, DOUBLE)
            compared = numbers if kind_of(self.arrow) is Kind.NUMBER else self
            cases = [(compared.holds(old), syntax.literal(new)) for old, new in recoding.replacements.items()]
            column = numbers if recoding.gives_doubles else self
            column = replace(column, value=syntax.case(None, cases, column.value.copy()))
        if recoding.equals is not None:
            test = column.holds(recoding.equals)
            return SqlColumn(sql("CASE WHEN :test THEN 1 WHEN NOT :test THEN 0 END", test=test), pa.bool_())
        if recoding.factor is not None:
            return SqlColumn(sql("(:x * :factor)", x=column.number, factor=recoding.factor), DOUBLE)
        if recoding.text and column.storage == DOUBLE:
            column = replace(column, value=sql("(:x + 0)", x=column.value))  # which turns -0 into 0
        return SqlColumn(syntax.cast(column.value.copy(), TEXT), TEXT) if recoding.text else column

    def bucketed(self, edges: Array) -> Self:
        """The column with each value rounded down to one of `edges`, which ascend, in type `storage`."""
        return replace(
            self, value=syntax.bucket(self.value, edges[1:]), choices=self.restore(pa.array(edges))
        )


def uniform(columns: Sequence[SqlColumn], seed: int) -> Node:
    """A uniform number from 0 up to 1, which is a hash of the columns' values and the seed."""
    return syntax.uniform([column.value for column in columns], [column.storage for column in columns], seed)


def source_column(name: str, arrow: pa.DataType, labels: pa.Array | None = None) -> SqlColumn:
    """A column of the source; `labels` are those of an enum."""
    if labels is None:
        return SqlColumn(syntax.stored(name), arrow)
    choices = pa.DictionaryArray.from_arrays(np.arange(len(labels), dtype=np.int32), labels)
    return SqlColumn(syntax.stored(name), choices.type, choices)
