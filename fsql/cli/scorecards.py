"""The commands for scorecards: `fsql bins`, `fsql periods` and `fsql woe-sql`."""

from pathlib import Path
from typing import Any

import click

from fsql.cli import options
from fsql.cli.options import OPEN_ENDED, client_options, open_client, show
lazy from fsql.output.plots.scorecards import plot_periods

_DEFINITION = ["kind", "type", "low", "high", "members", "codes"]  # these repeat `bin`, for programs


@click.command(context_settings=OPEN_ENDED)
@options.source
@options.binning
@click.option("--write", metavar="TABLE", help="Store the bins in this table in --db.")
@options.output
def bins(source: str, db: str | None, style: str, target: str, **given: Any) -> None:
    """Show the rows, events, weight of evidence and IV of each bin."""
    with open_client(db, bool(given["write"])) as client:
        table = client.bins(source, target, **client_options(**given))
    show(table.drop_columns(_DEFINITION) if style == "table" else table, style)


@click.command(context_settings=OPEN_ENDED)
@options.source
@click.option("--time", required=True, help="A column of dates, or one that names each row's period.")
@click.option("--period", help="day, week, month, quarter or year.")
@click.option("--baseline", help="The period that PSI compares with; by default the first.")
@options.binning
@click.option(
    "--plot", type=click.Path(dir_okay=False), help="Draw a picture in this .png, .svg or .pdf file."
)
@options.output
def periods(source: str, db: str | None, style: str, plot: str | None, **given: Any) -> None:
    """Show each column's strength and PSI in each period."""
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("--plot must name a .png, .svg or .pdf file.")
    with open_client(db) as client:
        table = client.periods(source, **client_options(**given))
    if plot:
        plot_periods(table).savefig(plot)
    show(table, style)


@click.command("woe-sql", context_settings=OPEN_ENDED)
@click.argument("bins")
@click.argument("source")
@options.undeclared
@options.database
@click.option("--features", multiple=True, help="Only these binned columns.")
@click.option("--keep", multiple=True, help="A column to pass on as it is, such as a key.")
@click.option("--output", type=click.Choice(["woe", "bin"]), help="What each column holds; by default woe.")
@click.option("--dialect", help="postgres, snowflake, bigquery, or another that sqlglot knows.")
def woe_sql(bins: str, source: str, db: str | None, **given: Any) -> None:
    """Print the SQL that applies stored bins to the rows of a source."""
    with open_client(db) as client:
        click.echo(client.woe_sql(bins, source, **client_options(**given)))
