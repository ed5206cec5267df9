"""A SparkSession as the SQL engine uses it, for reading where the workers do not have fsql."""

from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
lazy from pyspark.sql.connect.client.retries import DefaultPolicy
lazy from pyspark.sql.connect.session import SparkSession as ConnectSession

from fsql.engines.sql import sources
from fsql.engines.sql.session import Relation, Session, as_stored
from fsql.engines.sql.syntax import Node
from fsql_udfs.common.errors import FsqlError

_RETRIES = 4  # which take 5 seconds; by default, the client waits 10 minutes for a server that is not there


class SparkSqlSession(Session):
    """Only reads. `SparkEngine` writes, and translates the errors."""

    connection: SparkSession

    def connect(self, url: str) -> Any:
        """sc://host:port/;token=..., as Spark Connect defines it. It does not become the active session."""
        session = ConnectSession(url)
        session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
        return session

    def adopt(self, connection: Any) -> Any:
        if not hasattr(connection, "createDataFrame"):  # classic and Connect sessions have no common class
            raise FsqlError(
                f"A {type(connection).__name__} is not a SparkSession. A DataFrame goes to rank or select."
            )
        return connection

    def close(self) -> None:
        if self._url is not None:
            self.connection.stop()

    def find(self, name: str) -> Relation:
        table, catalog = table_of(name), self.connection.catalog
        if not catalog.tableExists(self.text(table)):
            return Relation(table, None)
        is_view = catalog.getTable(self.text(table)).tableType in ("VIEW", "TEMPORARY")
        return Relation(table, "view" if is_view else "table")

    def tables(self) -> list[str]:
        return [one.name for one in self.connection.catalog.listTables()]

    def types(self, rows: Node) -> list[tuple[str, str]]:
        return self.connection.sql(f"SELECT * FROM {self.text(rows)}").dtypes

    def batches(self, query: str, types: Sequence[pa.DataType], in_order: bool) -> Generator[list[pa.Array]]:
        """Spark has no public way to stream Arrow, so spark.driver.maxResultSize bounds a result."""
        frame = self.connection.sql(query)
        for batch in frame.toDF(*(f"c{place}" for place in range(len(types)))).toArrow().to_batches():
            yield as_stored(batch, types)


def table_of(name: str) -> Node:
    """A name whose parts may be in backticks."""
    return sources.table_of(name.replace("`", '"') if isinstance(name, str) else name)
