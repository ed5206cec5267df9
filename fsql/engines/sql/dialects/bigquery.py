"""BigQuery, through Google's client. It needs the `bigquery` extra."""

import json
from collections.abc import Generator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
from sqlglot import exp
lazy from google.api_core.exceptions import NotFound
lazy from google.cloud.bigquery import Client, QueryJobConfig

from fsql.common.names import parts_of
from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.session import Relation, Session, as_stored
from fsql.engines.sql.syntax import DOUBLE, INTEGER, TEXT, Node, call
from fsql_udfs.common.errors import FsqlError, choose

_KINDS = {"VIEW": "view", "MATERIALIZED_VIEW": "materialized view"}
_TYPE_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}  # the API has older names than SQL


class BigQuery(Dialect):
    name, title = "bigquery", "BigQuery"
    schemes, drivers, package = ("bigquery",), ("google.cloud.bigquery",), "google-cloud-bigquery"
    most_bytes, most_columns = 1_000_000, 10_000
    partitions_by_doubles = False
    reads = {
        "int64": (INTEGER, "{x}"),
        "float64": (DOUBLE, "IF(IS_NAN({x}), NULL, {x} + 0)"),
        "(big)?numeric": (DOUBLE, "CAST({x} AS FLOAT64)"),
        "bool": (pa.bool_(), "CAST({x} AS INT64)"),
        "date": (pa.date32(), "UNIX_DATE({x})"),
        "datetime": (pa.timestamp("us"), "UNIX_MICROS(TIMESTAMP({x}, 'UTC'))"),
        "timestamp": (pa.timestamp("us", "UTC"), "UNIX_MICROS({x})"),
        "time": (pa.time64("us"), "TIME_DIFF({x}, TIME '00:00:00', MICROSECOND)"),
        "bytes": (TEXT, "TO_HEX({x})"),
        "string": (TEXT, "COLLATE({x}, '')"),
    }
    definitions = {
        pa.string(): "STRING",
        pa.binary(): "BYTES",
        pa.bool_(): "BOOL",
        pa.int64(): "INT64",
        pa.float64(): "FLOAT64",
        pa.date32(): "DATE",
        pa.timestamp("us"): "DATETIME",
        pa.timestamp("us", "UTC"): "TIMESTAMP",
        pa.time64("us"): "TIME",
        pa.list_(pa.string()): "JSON",  # an array would come back empty in place of NULL
    }

    def session(self, database: Any) -> Session:
        return BigQuerySession(self, database)

    def constant(self, value: Any, arrow: pa.DataType) -> Node:
        if isinstance(value, list):
            return exp.Var(this=f"JSON {exp.convert(json.dumps(value)).sql(self.name)}")
        return super().constant(value, arrow)

    def hash(self, values: Sequence[Node], storages: Sequence[pa.DataType], seed: int) -> Node:
        row = call("STRUCT", *values, exp.convert(seed))
        return call("FARM_FINGERPRINT", call("TO_JSON_STRING", row))

    def bucket(self, value: Node, cuts: Sequence[float], storage: pa.DataType) -> Node:
        return call("RANGE_BUCKET", value, exp.Var(this=f"[{self.numbers(cuts)}]"))

    def min_by(self, value: Node, key: Node) -> Node:
        """BigQuery defines MIN_BY as this."""
        return exp.AnyValue(this=exp.HavingMax(this=value, expression=key, max=False))

    def unpivot(self, rows: Node, kept: Sequence[str], lists: Mapping[str, Sequence[Node]]) -> Node:
        """An array of structs, whose fields are named by the first."""
        names = ["place", *lists]
        first, *others = ([exp.convert(at), *row] for at, row in enumerate(zip(*lists.values(), strict=True)))
        named = [exp.alias_(value, name) for value, name in zip(first, names, strict=True)]
        structs = [call("STRUCT", *row) for row in (named, *others)]
        each = call("UNNEST", exp.Array(expressions=structs)).as_("fsql_places")
        query = exp.select(*kept, *(exp.column(name, "fsql_places") for name in names))
        return query.from_(rows, copy=False).join(exp.Join(this=each, kind="CROSS"), copy=False)


class BigQuerySession(Session):
    """`connection` is a `bigquery.Client`. Its DB-API wrapper would change %% in a text."""

    def connect(self, url: str) -> Any:
        """bigquery://project/dataset, with Google's default credentials."""
        parts = urlsplit(url)
        options, dataset = dict(parse_qsl(parts.query)), parts.path.strip("/")
        for name in options:
            choose("option of a BigQuery URL", name, ("location", "maximum_bytes_billed"))
        if "@" in parts.netloc:
            raise FsqlError("A BigQuery URL has no user. Sign in with: gcloud auth application-default login")
        client = Client(parts.netloc or None, location=options.pop("location", None))
        defaults = {"default_dataset": f"{client.project}.{dataset}"} if dataset else {}
        client.default_query_job_config = QueryJobConfig(**defaults, **options)
        return client

    def adopt(self, connection: Any) -> Any:
        client = getattr(connection, "_client", connection)
        if not hasattr(client, "query_and_wait"):
            raise FsqlError(f"A {type(connection).__name__} is not a BigQuery Client or DB-API connection.")
        return client

    def reason(self, error: Exception) -> str:
        """Without the request's URL, which the client puts first."""
        said = [one.get("message", "") for one in getattr(error, "errors", None) or []]
        return " ".join(said) or super().reason(error)

    def execute(self, statement: str) -> list[Sequence[Any]]:
        with self.errors():
            return [row.values() for row in self.connection.query_and_wait(statement)]

    def batches(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        with self.errors():
            for batch in self.connection.query_and_wait(query).to_arrow_iterable():
                yield as_stored(batch, types)

    def find(self, name: str) -> Relation:
        parts = parts_of(name.replace("`", "") if isinstance(name, str) else name)
        default = self._default_dataset()
        if len(parts) == 1 and default:
            parts = [default.project, default.dataset_id, *parts]
        if len(parts) == 1:
            raise FsqlError(f"The connection has no default dataset. Write {name} as dataset.table.")
        *project, dataset, table = parts
        project_id = ".".join(project) or (default or self.connection).project
        node = exp.table_(table, dataset, project_id, quoted=True)
        with self.errors():
            try:
                found = self.connection.get_table(f"{project_id}.{dataset}.{table}")
            except NotFound:
                return Relation(node, None)
        return Relation(node, _KINDS.get(found.table_type, "table"))

    def tables(self) -> list[str]:
        if not (default := self._default_dataset()):
            return []
        with self.errors():
            return [one.table_id for one in self.connection.list_tables(default, max_results=1_000)]

    def _default_dataset(self) -> Any:
        return getattr(self.connection.default_query_job_config, "default_dataset", None)

    def types(self, rows: Node) -> list[tuple[str, str]]:
        with self.errors():
            schema = self.connection.query_and_wait(f"SELECT * FROM {self.text(rows)} LIMIT 0").schema
        kinds = ("ARRAY" if field.mode == "REPEATED" else field.field_type for field in schema)
        return [(field.name, _TYPE_NAMES.get(kind, kind)) for field, kind in zip(schema, kinds, strict=True)]

    def execute_together(self, statements: Sequence[str]) -> None:
        """As one job, which BigQuery rolls back if any part fails."""
        self.execute(";\n".join(["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"]))
