"""The `fsql` command, and those of its subcommands that are short."""

import json
from typing import Any

import click
import pyarrow as pa

from fsql import __version__
from fsql.audit import FLAGS
from fsql.cli import options, scorecards
from fsql.cli.demo import demo
from fsql.cli.options import OPEN_ENDED, client_options, finish, open_client, show
from fsql.cli.partitions import partitions
from fsql.cli.select import select
from fsql.common.names import is_server
from fsql.common.progress import Progress
from fsql.common.values import plain
from fsql.engines.duckdb.interrupts import awaited
from fsql.engines.duckdb.native import silence
from fsql.known_answers import CheckFailedError
from fsql.methods import registry
from fsql.storage.compare import SelectionChangedError
from fsql_udfs.common.errors import choose
lazy from fsql.connection import connect
lazy from fsql_udfs.compiler.library import extension_path

STOPPED = 1  # the exit status when `check`, --fail-on or --max-changes stops a job


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def fsql() -> None:
    """Feature selection where the data lives. A SOURCE is a file, a pattern, a query, or a table in --db."""


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.method
@options.segments
@options.keeping
@options.write
@options.output
def rank(source: str, db: str | None, style: str, write: str | None, **given: Any) -> None:
    """Score every column."""
    with open_client(db, bool(write)) as client:
        finish(client.rank(source, **client_options(**given)), style, write)


fsql.add_command(select)


@fsql.command()
def extension() -> None:
    """Print the path of the DuckDB extension, for LOAD."""
    click.echo(extension_path())


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.segments
@click.option("--time", help="A column of dates or times, over which to look for changes.")
@click.option(
    "--allow", multiple=True, help="A flag that drops no column, or a column that no flag drops or fails."
)
@click.option("--fail-on", multiple=True, help=f"Exit with 1 on this flag: any, {', '.join(FLAGS)}.")
@options.write
@options.output
def audit(
    source: str, db: str | None, style: str, write: str | None, fail_on: list[str], **given: Any
) -> int:
    """Say which columns to keep, which to drop, and why."""
    fatal = {choose("flag", flag, ("any", *FLAGS)) for flags in fail_on for flag in flags.split(",")}
    given = client_options(**given)
    with open_client(db, bool(write)) as client:
        result = client.audit(source, **given)
        finish(result, style, write)
    allowed = {name.casefold() for name in given.get("allow", ())}
    rows = [row for row in result.grid().table().to_pylist() if row["feature"].casefold() not in allowed]
    found = [f"{row['feature']!r} ({flag})" for row in rows for flag in row["flags"] if fatal & {flag, "any"}]
    if found:
        click.echo(f"The audit failed on {', '.join(dict.fromkeys(found))}.", err=True)
    return STOPPED if found else 0


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.method
@click.option("--output", "-o", "path", default="report.html", show_default=True, help="The file to write.")
def report(source: str, db: str | None, target: str, **given: Any) -> None:
    """Write an HTML report that needs no network."""
    with open_client(db) as client:
        click.echo(client.report(source, target, **client_options(**given)))


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.output
def associations(source: str, db: str | None, style: str, **given: Any) -> None:
    """Show how strongly each column goes with each other one."""
    with open_client(db) as client:
        show(client.associations(source, **client_options(**given)), style)


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.output
def interactions(source: str, db: str | None, style: str, target: str, **given: Any) -> None:
    """Find pairs of columns that predict together but not alone."""
    with open_client(db) as client:
        show(client.interactions(source, target, **client_options(**given)), style)


@fsql.command(context_settings=OPEN_ENDED)
@options.source
@options.method
@options.segments
@options.keeping
@click.option("--dialect", help="Another database that fsql runs in, such as postgres.")
def explain(source: str, db: str | None, **given: Any) -> None:
    """Print the SQL that a method would run, and the number of scans."""
    with open_client(db) as client:
        click.echo(client.explain(source, **client_options(**given)))


@fsql.command()
@options.database
@options.output
def check(db: str | None, style: str) -> int:
    """Have the database compute known answers, with read-only rights. Exit with 1 if any is wrong."""
    with open_client(db) as client:
        try:
            show(client.check(), style)
        except CheckFailedError as error:
            show(error.checks, style)
            return STOPPED
    return 0


@fsql.command()
@click.argument("table")
@options.database
@options.output
def runs(table: str, db: str | None, style: str) -> None:
    """List the runs in a score table."""
    with open_client(db) as client:
        show(client.runs(table), style)


@fsql.command()
@click.argument("table")
@options.database
@click.option("--before", help="A run_id; by default the run before --after.")
@click.option("--after", help="A run_id; by default the last run.")
@options.max_changes
@options.output
def compare(table: str, db: str | None, style: str, **given: Any) -> None:
    """Show what entered, left or moved between two stored runs."""
    with open_client(db) as client:
        try:
            show(client.compare(table, **client_options(**given)), style)
        except SelectionChangedError as error:
            show(error.changes, style)
            raise


@fsql.command()
@click.argument("query")
@click.option("--db", help="A DuckDB file.")
@options.output
def sql(query: str, db: str | None, style: str) -> None:
    """Run SQL in DuckDB, with the fs_ functions."""
    if db and is_server(db):
        raise click.UsageError("The fs_ functions are DuckDB's, so --db must be a DuckDB file here.")
    with connect(db or ":memory:") as connection:

        def run() -> pa.Table | None:
            rows = connection.sql(query)
            return None if rows is None else rows.to_arrow_table()

        silence(connection)
        if (table := awaited(connection, run, Progress(shown=True))) is not None:
            show(table, style)


@fsql.command()
@click.argument("name", required=False)
@options.output
def methods(name: str | None, style: str) -> None:
    """List the methods, or the options of one."""
    if name is None:
        rows = [{"method": m.name, "family": m.family, "summary": m.summary} for m in registry.METHODS]
        return show(pa.Table.from_pylist(rows), style)
    method = registry.find(name)
    own = method.options()
    table = pa.table(
        {"option": pa.array(own, pa.string()), "default": [json.dumps(plain(v)) for v in own.values()]}
    )
    return show(table, style, f"{method.name}: {method.summary}")


fsql.add_command(scorecards.bins)
fsql.add_command(scorecards.periods)
fsql.add_command(scorecards.woe_sql)
fsql.add_command(demo)
fsql.add_command(partitions)
