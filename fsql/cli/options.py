"""What several commands share: their options, their database, and how they print."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from fsql.client import Client
from fsql.common.names import is_server
from fsql.engines.duckdb.engine import translated_errors
from fsql.engines.duckdb.native import open_own
from fsql.output import display
from fsql.result import Result, Segments
from fsql_udfs.common.errors import FsqlError

# A method's own options are written like any other: --bins 20, --max-rows 5000.
OPEN_ENDED = {"ignore_unknown_options": True}
_ALWAYS_TEXT = ("groups", "time")
_LISTS = ("features", "exclude", "expand", "by", "fixed", "allow", "missing", "categorical", "text", "keep")
_WRITERS = {"table": display.as_text, "csv": display.as_csv, "json": display.as_json}
FORMATS = list(_WRITERS)


def _parsed(text: str) -> Any:
    """A value as JSON if it is valid JSON, and otherwise as text."""
    with suppress(ValueError):
        return json.loads(text)
    return text


def together[Command: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several decorators as one."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


database = click.option("--db", help="A DuckDB file, or a URL such as postgresql://... or trino://...")
output = click.option("--format", "style", type=click.Choice(FORMATS), default="table", help="How to print.")
method = click.option("--method", "-m", help="See `fsql methods`.")
write = click.option("--write", metavar="TABLE", help="Append the run to this score table in --db.")
max_changes = click.option(
    "--max-changes", type=int, help="Exit with 1 if more columns than this enter or leave the selection."
)
undeclared = click.argument("more", nargs=-1, type=click.UNPROCESSED, metavar="[--OPTION VALUE]...")
about_source = together(
    undeclared,
    database,
    click.option("--target", "-t", help="The column to predict."),
    click.option(
        "--features", multiple=True, help="Only these columns: repeat it, or separate them with commas."
    ),
    click.option("--exclude", multiple=True, help="Not these columns."),
    click.option(
        "--expand",
        multiple=True,
        is_flag=False,
        flag_value="true",
        help="Score the fields, keys or items of this nested column; without a name, of all of them.",
    ),
    click.option("--weight", help="A column of weights."),
    click.option(
        "--weight-kind", help="'frequency' or 'sampling'; by default whole weights are frequencies."
    ),
    click.option("--problem", help="'classification' or 'regression'; by default judged from the data."),
    click.option("--positive", help="The class that AUC, IV, recall, precision and F1 are about."),
    click.option("--categorical", multiple=True, help="A column whose numbers are names."),
    click.option(
        "--missing", multiple=True, help="A code that is no measurement: -999, or age=-1 for one column."
    ),
    click.option("--encoding", help="Of a text file that is not UTF-8."),
    click.option("--delimiter", help="Of a text file: one character, 'tab' or 'space'."),
    click.option("--quote", help="Of a text file."),
    click.option("--header/--no-header", default=None, help="Whether a text file names its columns."),
    click.option("--skip", type=int, help="Lines above a text file's header."),
    click.option("--decimal", help="The decimal mark of a text file."),
    click.option("--date-format", help="Of a text file's dates, such as %d/%m/%Y."),
    click.option("--latest-year", type=int, help="The latest that a text file's two-digit years can be."),
    click.option("--text", multiple=True, help="A column to keep as text."),
    click.option("--sheet", help="Of a workbook; by default the first."),
)
source = together(click.argument("source"), about_source)
segments = click.option("--by", multiple=True, help="One result for each value of this column.")
binning = together(
    click.option("--bins", type=int, help="The most bins of a number."),
    click.option("--binning", help="balanced (the default), monotone, width, mdlp or chimerge."),
    click.option("--min-share", type=float, help="The least share of the rows in a monotone bin."),
    click.option("--rare", type=float, help="Pool the categories that have a smaller share of the rows."),
    click.option("--cuts", type=_parsed, metavar="JSON", help='Your own cut points: {"age": [25, 40]}.'),
)
keeping = together(
    click.option("-k", "--k", "k", type=_parsed, metavar="N", help="Keep this many."),
    click.option("--fraction", type=float, help="Keep this share."),
    click.option("--threshold", type=float, help="Keep scores at least this strong."),
    click.option("--fdr", type=float, help="Keep what a test finds at this false discovery rate."),
    click.option("--cumulative", type=float, help="Keep the columns that hold this share of all importance."),
    click.option("--gap", type=float, help="Stop where importance falls below this share of the one before."),
)


def client_options(more: Sequence[str] = (), **given: Any) -> dict[str, Any]:
    """A command's options as the client takes them.

    `more` holds `--name value`, `--name=value` or `--option name=value`.
    """
    words = [piece for word in more for piece in (word.split("=", 1) if word.startswith("--") else [word])]
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise click.UsageError(
                f"Unexpected argument {word!r}. Put the source before the options, "
                "and quote a query or a file pattern such as '*.csv'."
            )
        name = word[2:].replace("-", "_")
        text = words.pop(0) if words and not words[0].startswith("--") else "true"
        if name == "option":
            name, _, text = text.partition("=")
        if name in _LISTS:
            given[name] = (*given.get(name, ()), text)
        else:
            given[name] = text if name in _ALWAYS_TEXT else _parsed(text)
    for name in set(_LISTS) & set(given) - {"missing"}:
        given[name] = [part for text in given[name] for part in next(csv.reader([text]), [])]
    if given.get("expand") in (["true"], ["false"]):
        given["expand"] = given["expand"] == ["true"]
    given["missing"] = _missing_codes(given.get("missing") or ())
    return {name: value for name, value in given.items() if value not in (None, (), [])}


def _missing_codes(texts: Sequence[str]) -> list[str] | dict[str, list[str]]:
    """Codes for all columns, or each as `column=code`."""
    named = [text.rpartition("=") for text in texts]
    if not any(column for column, _, _ in named):
        return list(texts)
    if not all(column for column, _, _ in named):
        raise click.UsageError("Give every --missing as COLUMN=CODE, or none of them.")
    return {name: [code for column, _, code in named if column == name] for name, _, _ in named}


@contextmanager
def open_client(db: str | None, writing: bool = False) -> Iterator[Client]:
    """A client with progress bars. A DuckDB file is opened read-only unless something is to be written."""
    if writing and db is None:
        raise FsqlError("There is nowhere to write. Add --db with a DuckDB file or a database's URL.")
    if db is not None and is_server(db):
        with Client(db, progress=True) as client:
            yield client
        return
    if db is not None and not writing and not Path(db).exists():
        raise FsqlError(f"There is no database file {db!r}. Check --db.")
    with translated_errors():
        connection = open_own(db or ":memory:", read_only=db is not None and not writing)
    with connection:
        yield Client(connection, progress=True)


def show(table: pa.Table, style: str, title: str = "") -> None:
    """Print a table."""
    click.echo(display.as_text(table, title) if style == "table" else _WRITERS[style](table))


def finish(result: Result | Segments, style: str, write: str | None) -> None:
    """Store a result if asked to, and print it."""
    if write:
        click.echo(f"Wrote run {result.write(write)} to {write}.", err=True)
    show_result(result, style)


def show_result(result: Result | Segments, style: str) -> None:
    """Print a result. CSV and JSON have no heading, so their warnings go to standard error."""
    heading = result.heading()
    if style != "table":
        for warning in heading.splitlines()[1:]:
            click.echo(warning, err=True)
    show(result.to_arrow(), style, heading)
