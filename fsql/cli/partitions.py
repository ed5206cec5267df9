"""`fsql partitions`: the commands for stored summaries."""

from typing import Any

import click

from fsql.cli import options
from fsql.cli.options import OPEN_ENDED, client_options, finish, open_client, show

_RANGE = "A partition, or FIRST..LAST with either end left open; repeat it for several."
_table = click.argument("table")
_db = click.option("--db", required=True, help="A DuckDB file, or a database's URL.")
_scoring = options.together(_table, options.undeclared, _db, options.keeping, options.write, options.output)


@click.group()
def partitions() -> None:
    """Store summaries in TABLE a partition at a time, and score any range without the rows."""


@partitions.command(context_settings=OPEN_ENDED)
@_table
@options.source
@click.option("--partition", help="The name of this load, such as its date.")
@click.option("--by", "column", help="Or a column that names each row's partition.")
def add(table: str, source: str, db: str | None, column: str | None, **given: Any) -> None:
    """Summarise SOURCE, replacing any partitions of the same names."""
    with open_client(db, writing=True) as client:
        names = client.partitions(table).add(source, by=column, **client_options(**given))
    click.echo(f"Stored {len(names)} partition{'s' * (len(names) != 1)} in {table}.", err=True)


_over_range = options.together(
    _scoring,
    options.method,
    click.option("--over", multiple=True, help=_RANGE),
    click.option("--last", type=int, help="Only this many of the latest partitions."),
)


@partitions.command(context_settings=OPEN_ENDED)
@_over_range
def rank(table: str, db: str, style: str, write: str | None, over: list[str], **given: Any) -> None:
    """Score every column over a range."""
    with open_client(db, bool(write)) as client:
        finish(client.partitions(table).rank(list(over) or None, **client_options(**given)), style, write)


@partitions.command(context_settings=OPEN_ENDED)
@_over_range
def select(table: str, db: str, style: str, write: str | None, over: list[str], **given: Any) -> None:
    """Choose columns over a range."""
    with open_client(db, bool(write)) as client:
        finish(client.partitions(table).select(list(over) or None, **client_options(**given)), style, write)


@partitions.command(context_settings=OPEN_ENDED)
@_scoring
@click.option("--method", "-m", default="psi", show_default=True, help="A score built on counts.")
@click.option("--before", multiple=True, help=f"{_RANGE} By default all before --after.")
@click.option("--after", multiple=True, help="Likewise. By default the last partition.")
def drift(table: str, db: str, style: str, write: str | None, **given: Any) -> None:
    """Show how far each column moved between two ranges."""
    before, after = (list(given.pop(side)) or None for side in ("before", "after"))
    with open_client(db, bool(write)) as client:
        finish(client.partitions(table).drift(before, after, **client_options(**given)), style, write)


@partitions.command("list")
@_table
@_db
@options.output
def listing(table: str, db: str, style: str) -> None:
    """List the stored partitions."""
    with open_client(db) as client:
        show(client.partitions(table).list(), style)
