"""Spark SQL, for clusters whose workers do not have fsql. Its session is in `engines.spark`."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
from sqlglot import exp

from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call

_MICROS = "CAST(CAST(CAST({} AS INTERVAL SECOND) AS DECIMAL(25, 6)) * 1000000 AS BIGINT)"
_BINARY_SEARCH = (
    "IF({x} IS NULL, NULL, AGGREGATE(ARRAY({steps}), 0, (fsql_low, fsql_step) -> "
    "IF(GET({cuts}, fsql_low + fsql_step - 1) <= {x}, fsql_low + fsql_step, fsql_low)))"
)


class SparkSql(Dialect):
    name, title = "spark", "Spark"
    schemes = ("sc",)
    most_bytes, most_columns = 16_000_000, 10_000  # Databricks takes 16 MiB
    reads = {
        r"(tiny|small|big)?int|decimal\((\d|1[0-8]),0\)": (INTEGER, "CAST({x} AS BIGINT)"),
        "float|double": (DOUBLE, "NANVL(CAST({x} AS DOUBLE), NULL)"),
        "decimal.*|void": (DOUBLE, "CAST({x} AS DOUBLE)"),
        "boolean": (pa.bool_(), "CAST({x} AS BIGINT)"),
        "date": (pa.date32(), "CAST(UNIX_DATE({x}) AS BIGINT)"),
        "timestamp": (pa.timestamp("us", "UTC"), "UNIX_MICROS({x})"),
        "timestamp_ntz": (pa.timestamp("us"), _MICROS.format("{x} - TIMESTAMP_NTZ '1970-01-01'")),
        r"time(\(\d\))?": (pa.time64("us"), _MICROS.format("{x} - TIME '00:00:00'")),
        "interval (year|month).*": (
            pa.duration("us"),
            "(CAST(CAST({x} AS INTERVAL MONTH) AS BIGINT) * 2592000000000)",
        ),
        "interval .*": (pa.duration("us"), _MICROS.format("{x}")),
        "binary": (TEXT, "HEX({x})"),
        "(string|char|varchar).*": (TEXT, "CAST({x} AS STRING COLLATE UTF8_BINARY)"),
    }
    definitions = {
        pa.string(): "string",
        pa.binary(): "binary",
        pa.bool_(): "boolean",
        pa.int64(): "bigint",
        pa.float64(): "double",
        pa.date32(): "date",
        pa.timestamp("us"): "timestamp_ntz",
        pa.timestamp("us", "UTC"): "timestamp",
        pa.duration("us"): "interval day to second",
    }

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        """XXHASH64 skips NULL. With the seed after each value, (NULL, 1) still differs from (1, NULL)."""
        return call("XXHASH64", *(part for value in values for part in (value, exp.convert(seed))))

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        """The cuts are one text, which Spark parses and plans much faster than as many constants."""
        steps = ", ".join(str(1 << bit) for bit in reversed(range(len(cuts).bit_length())))
        listed = f"CAST(SPLIT('{','.join(map(repr, cuts))}', ',') AS ARRAY<{self.definition(storage)}>)"
        return exp.Var(this=_BINARY_SEARCH.format(x=value.sql(self.name), steps=steps, cuts=listed))

    def unpivot(self, rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]]) -> Node:
        """STACK would refuse an INT beside a BIGINT."""
        made = (
            {"place": exp.convert(at)} | dict(zip(lists, row, strict=True))
            for at, row in enumerate(zip(*lists.values(), strict=True))
        )
        structs = (", ".join(f"{one.sql(self.name)} AS {name}" for name, one in row.items()) for row in made)
        named = exp.Var(this=f"INLINE(ARRAY({', '.join(f'STRUCT({fields})' for fields in structs)}))")
        return exp.Select(expressions=[*map(exp.column, kept), named]).from_(rows, copy=False)

    def render(
        self, query: Node, rows: Node, read_column: Callable[[str], Node], pretty: bool = False
    ) -> str:
        if any("${" in node.name for node in query.find_all(exp.Literal)):
            query = query.transform(
                lambda n: exp.Var(this=text(n.name)) if n.is_string and "${" in n.name else n
            )
        return super().render(query, rows, read_column, pretty)


def text(value: str) -> str:
    """A text constant. Spark would take `${...}` in it for a variable."""
    return str(exp.Literal.string(value).sql("spark")).replace("${", r"$\{")
