"""Reading CSV, JSON and Parquet files, and workbooks, as people save them.

DuckDB parses the files. This package finds the table in a text file, and types each column from all of its
cells, where DuckDB would go by a sample. `reader` runs these steps:

1. `paths` lists the files, and `layout` finds the separator and the header in their first lines.
2. `delimited` has DuckDB parse them once, into a temporary Parquet file.
3. `forms` counts the cells of each text column by the form in which they are written: whole number, ISO
   date, missing value, ...
4. `conversions` chooses each column's type from those counts, and writes the SQL that converts it.

`workbooks` first saves a sheet as CSV.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from fsql.common.duckdb_sql import literal
from fsql.common.secrets import redact_urls
from fsql.files import sql
from fsql.files.options import FileWarning, ReadOptions
from fsql.files.paths import find, format_of, is_file, is_url
from fsql.files.reader import Reader
from fsql_udfs.common.errors import FsqlError

__all__ = ["READ_OPTIONS", "FileWarning", "is_file", "read_sql", "split_options", "view_sql"]

READ_OPTIONS = tuple(field.name for field in fields(ReadOptions))


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split options into those that are set for the reader, and the others. `missing` goes to both."""
    reading = {name: options[name] for name in READ_OPTIONS if options.get(name) is not None}
    return reading, {name: options[name] for name in options if name == "missing" or name not in READ_OPTIONS}


@contextmanager
def read_sql(con: duckdb.DuckDBPyConnection, path: str, **options: Any) -> Iterator[str]:
    """Yield a SELECT for the table in a file, folder or glob. It is valid until the block ends.

    `options` are the fields of `ReadOptions`.
    """
    with TemporaryDirectory(prefix="fsql-") as folder:
        yield _select(con, str(path), ReadOptions.checked(**options), Path(folder), for_view=False)


def view_sql(con: duckdb.DuckDBPyConnection, path: str, **options: Any) -> str:
    """A SELECT like that of `read_sql` which reads the files themselves, and so can define a view."""
    with TemporaryDirectory(prefix="fsql-") as folder:
        return _select(con, str(path), ReadOptions.checked(**options), Path(folder), for_view=True)


def _select(
    con: duckdb.DuckDBPyConnection, source: str, options: ReadOptions, folder: Path, for_view: bool
) -> str:
    remote = is_url(source)
    shown = redact_urls(source) if remote else source
    paths = [] if remote else find(source)
    names = [re.sub(r"\?.*=.*", "", source)] if remote else [path.name for path in paths]  # without a query
    formats = set(map(format_of, names))
    if len(formats) > 1:
        raise FsqlError(f"{shown} matches files of several formats. Narrow it, as in '*.csv'.")
    if "workbook" in formats and (remote or for_view):
        raise FsqlError(f"SQL cannot read the workbook {shown} in place. Save its sheet as CSV.")
    if options.sheet is not None and "workbook" not in formats:
        raise FsqlError(f"The option sheet is for workbooks; leave it out for {shown}.")
    files = literal(source) if remote else sql.globs(source, paths) if for_view else sql.files(paths)
    with closing(duckdb.DuckDBPyConnection.cursor(con)) as cursor:  # fsql's own `cursor` is slower
        reader = Reader(cursor, shown, options, folder, files if for_view else None)
        try:
            if "parquet" in formats:
                return _parquet(cursor, files, options)
            if remote:
                _stage_url(reader, source, "json" in formats)
            elif "json" in formats:
                reader.stage_json(paths)
            elif "workbook" in formats:
                reader.stage_workbooks(paths)
            else:
                reader.stage_delimited(paths)
            return reader.select()
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            cause = str(error).split("\n")[0].replace(source, shown)
            raise FsqlError(f"Cannot read {shown}. {cause}") from None


def _parquet(con: duckdb.DuckDBPyConnection, files: str, options: ReadOptions) -> str:
    """Parquet declares its types, so it is read as it is."""
    if given := [
        name for name, value in vars(options).items() if name != "missing" and value not in (None, ())
    ]:
        raise FsqlError(f"The option {given[0]} is for text files; leave it out for Parquet.")
    query = f"SELECT * FROM read_parquet({files}, union_by_name = true)"
    con.sql(query)  # binds it, so that a broken file is named now
    return query


def _stage_url(reader: Reader, url: str, json: bool) -> None:
    """Parse a remote file. Only DuckDB can open a URL, so it finds the layout; typing is as for any file."""
    if json:
        return reader.stage_records(literal(url))
    options = reader.options
    given = {"delim": options.delimiter, "quote": options.quote, "encoding": options.encoding}
    settings = [f"{key} = {literal(value)}" for key, value in given.items() if value is not None]
    settings += [
        f"{key} = {value}" for key in ("header", "skip") if (value := vars(options)[key]) is not None
    ]
    return reader.stage(f"FROM read_csv({', '.join([literal(url), 'all_varchar = true', *settings])})")
