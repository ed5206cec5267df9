"""Files as people save them, read as clean tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from sqlglot import exp

_FILE = re.compile(r"\.(csv|tsv|tab|txt|dat|data|parquet|pq|json|jsonl|ndjson)(\.(gz|zst))?$", re.IGNORECASE)


def is_file(source: str) -> bool:
    """Whether a source names a file or a glob."""
    return bool(_FILE.search(source))


@contextmanager
def read_sql(
    con: duckdb.DuckDBPyConnection,
    path: str,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> Iterator[str]:
    """Yield a SELECT that gives the file's table."""
    options = {"encoding": encoding, "delim": delimiter, "header": header, "decimal_separator": decimal}
    given = [f"{k} = {exp.convert(v).sql('duckdb')}" for k, v in options.items() if v is not None]
    quoted = exp.convert(path).sql("duckdb")
    yield f"SELECT * FROM read_csv({', '.join([quoted, *given])})" if given else f"SELECT * FROM {quoted}"
