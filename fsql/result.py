"""What a run found, and the ways to show and store it."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from fsql.audit import FLAGS
from fsql.common.duckdb_sql import as_text
from fsql.common.values import as_list, plain
from fsql.core.outcome import Outcome
from fsql.core.score_grid import ScoreGrid
from fsql.engines.nested.table import ExpandedTable
from fsql.execution.origin import Origin
from fsql.options import Columns
from fsql.output import display
from fsql.run import Run
from fsql.storage import score_tables
from fsql_udfs.accumulators.segments import key_columns
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.values import OddTime, to_arrow
lazy from fsql.output.plots.results import plot
lazy from fsql.output.report.page import write_report


class _Tabular:
    """What `Result` and `Segments` share: both can be shown, exported and stored as a table."""

    run: Run
    origin: Origin | None

    def to_arrow(self) -> pa.Table:
        raise NotImplementedError

    def grid(self) -> ScoreGrid:
        """The scores of all segments, in the form that fsql uses internally."""
        raise NotImplementedError

    def to_pandas(self) -> pd.DataFrame:
        """`to_arrow()` as a pandas data frame."""
        return self.to_arrow().to_pandas()

    def write(self, table: str) -> str:
        """Append this run to a score table, in one transaction.

        Parameters
        ----------
        table : str
            A table in the client's database. It is created if need be. Any other kind of table is refused.

        Returns
        -------
        str
            The `run_id`, for `Client.read` and `Client.compare`.

        Examples
        --------
        >>> client = fsql.Client()
        >>> run_id = client.select(fsql.datasets.churn(), "label", "chi2", k=1).write("scores")
        >>> client.read("scores", run_id).selected
        ['tenure']
        """
        return score_tables.write(self._origin().engine, table, self.run, self.grid())

    def _origin(self) -> Origin:
        if self.origin is None:
            raise FsqlError("This result is not tied to a database. Get it from a Client.")
        return self.origin

    def heading(self) -> str:
        """A line on what was run, on how many rows, and then a line for each warning."""
        return display.heading(self.run, self.grid())

    def __repr__(self) -> str:
        return display.as_text(self.to_arrow(), self.heading(), display.PREVIEW_ROWS)

    def _repr_html_(self) -> str:
        return display.as_html(self.to_arrow(), self.heading())


@dataclass(repr=False, eq=False, kw_only=True)
class Result(_Tabular, Outcome):
    """The columns of a table, best first, and which of them are kept. Print it to see them as a table.

    Attributes
    ----------
    selected : list of str
        The kept columns.
    scores : dict
        The method's own number for each column, best first; None if a column cannot be scored.
    ranking : list of FeatureScore
        Everything that was found about each column, best first. `to_arrow` gives it as a table.
    rows, rows_skipped : int
        The rows used, and those left out because their label is missing.
    sampled_from : int or None
        The rows that could have been used, if the method took a sample.
    subsets : dict
        For a method that scores subsets, the best one of each size: `features`, `score` and `cv_scores`.
    validation : dict or None
        The held-out estimate, if the method or `validate=True` made one.
    details : dict
        The `problem`, any `warnings`, and whatever else the method reports.
    run : Run
        The method, source, target, options, seed and time.

    Examples
    --------
    >>> result = fsql.Client().select(fsql.datasets.churn(), target="label", method="chi2", k=2)
    >>> result.selected, result.rows, result.details["problem"]
    (['tenure', 'support_calls'], 2000, 'classification')
    >>> result.to_arrow().column_names[:5]
    ['feature', 'score', 'importance', 'rank', 'selected']
    """

    selected: list[str]
    run: Run
    segment: dict[str, Any]  # the values of `by`
    origin: Origin | None

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, run: Run, grid: ScoreGrid, origin: Origin | None = None, segment: int = 0) -> Result:
        """One segment of a ranked grid."""
        values = dict(zip(grid.by, grid.keys[segment], strict=True))
        return cls(**vars(grid.outcome(segment)), run=run, segment=values, origin=origin)

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.run.method

    @property
    def scores(self) -> dict[str, float | None]:
        """The method's own number for each column, best first."""
        return {row.feature: row.score for row in self.ranking}

    @property
    def validation(self) -> dict[str, Any] | None:
        """The held-out estimate of how well the selected columns predict, if one was made."""
        return self.details.get("validation")

    def flagged(self, *flags: str) -> list[str]:
        """The columns to which an audit gave any of some flags.

        Parameters
        ----------
        *flags : str
            Such as "unstable" or "drift". Without any, every flag counts.

        Returns
        -------
        list of str

        Examples
        --------
        >>> fsql.Client().audit(fsql.datasets.churn(), "label").flagged("id", "leak")
        ['customer_id']
        """
        wanted = {choose("flag", flag, FLAGS) for flag in flags or FLAGS}
        return [row.feature for row in self.ranking if wanted.intersection(row.extra.get("flags") or ())]

    def grid(self) -> ScoreGrid:
        return ScoreGrid.of([self], list(self.segment), [tuple(self.segment.values())])

    def to_arrow(self) -> pa.Table:
        """The result as a table. `to_pandas` gives the same as a data frame.

        Returns
        -------
        pyarrow.Table
            A row for each column, best first: `feature`, `score`, `importance`, `rank`, `selected`,
            `p_value`, `n`, `note`, `log10_p`, `n_skipped`, `sampled_from`, and any that the method adds.

        Examples
        --------
        >>> fsql.Client().rank(fsql.datasets.churn(), "label", "chi2").to_arrow()["feature"][0].as_py()
        'tenure'
        """
        return self.grid().table()

    def subsets_table(self) -> pa.Table:
        """`subsets` as a table.

        Returns
        -------
        pyarrow.Table
            A row for the best subset of each size: `size`, `features`, `score` and `cv_scores`.

        Examples
        --------
        >>> result = fsql.Client().select(fsql.datasets.churn(), "label", "sfs", k=2)
        >>> result.subsets_table()["features"].to_pylist()
        [['tenure'], ['tenure', 'support_calls']]
        """
        return pa.Table.from_pylist(
            [{"size": size, **plain(best)} for size, best in sorted(self.subsets.items())]
        )

    def to_json(self) -> str:
        """The whole result as JSON.

        Returns
        -------
        str
            An object with the fields of `run`, and `rows`, `selected`, `subsets` and `details`. Its `scores`
            holds the rows of `to_arrow`.

        Examples
        --------
        >>> fsql.Client().rank(fsql.datasets.churn(), "label", "chi2").to_json()
        '{"method": "chi2", ...}'
        """
        whole = {
            **vars(self.run),
            "rows": self.rows,
            "selected": self.selected,
            "scores": self.to_arrow().to_pylist(),
            "subsets": self.subsets,
            "details": self.details,
        }
        return json.dumps(plain(whole), ensure_ascii=False)

    def create_view(self, name: str, keep: Columns = (), replace: bool = True) -> None:
        """Create a view of the source that has only the selected columns and the target.

        Features that `expand=` made are plain columns in the view.

        Parameters
        ----------
        name : str
            The view's name. A table of that name is never replaced.
        keep : str or list of str
            Further columns for the view, such as keys.
        replace : bool
            Whether to replace a view of that name.

        Examples
        --------
        >>> con = fsql.connect()
        >>> con.from_arrow(fsql.datasets.churn()).create("churn")
        >>> fsql.Client(con).select("churn", "label", "chi2", k=1).create_view("slim", keep="customer_id")
        >>> con.table("slim").columns
        ['customer_id', 'tenure', 'label']
        """
        origin, segment = self._origin(), self.segment
        with origin.open() as table:
            asked = [*self.selected, *as_list(self.run.target), *as_list(keep), *segment]
            wanted = {one if one in table.columns else choose("column", one, table.columns) for one in asked}
            if not wanted:
                raise FsqlError("No column is selected, so the view would be empty. Loosen the keep rule.")
            columns = [column for column in table.columns if column in wanted]
            rows = table.in_engine(columns) if isinstance(table, ExpandedTable) else table
            rows = rows.segment(list(segment), tuple(segment.values())) if segment else rows
            origin.engine.create_view(name, rows, columns, replace)

    def plot(
        self, *, kind: Literal["ranking", "subsets"] | None = None, top: int = 25, ax: Axes | None = None
    ) -> Figure:
        """Draw the result.

        Parameters
        ----------
        kind : "ranking" or "subsets", optional
            A bar for each column, or the score against the subset's size. By default "subsets" if the
            method scored subsets of several sizes.
        top : int
            The most bars to draw.
        ax : matplotlib.axes.Axes, optional
            Axes to draw on, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fsql.Client().rank(fsql.datasets.churn(), "label").plot(top=5).savefig("ranking.png")
        """
        return plot(self.run, self, kind, top, ax)

    def report(self, path: str | os.PathLike[str] = "report.html", *, top: int = 20) -> Path:
        """Write the HTML report for this selection, without selecting again.

        The report opens with the selection. The source is read again for the audit and the pictures.

        Parameters
        ----------
        path : str or path
            The file to write. An older one is replaced only when the new one is complete.
        top : int
            The most columns in a picture.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> result = fsql.Client().select(fsql.datasets.churn(300), "label", "mrmr", k=3)
        >>> result.report("churn.html", top=3).name
        'churn.html'
        """
        return write_report(self._origin(), self.run.target, path, top, self)


class Segments(_Tabular, Mapping[Any, Result]):
    """The result of a run with `by=`: a mapping from each segment to its `Result`.

    A key is a value of the `by` column, or a tuple of values for several columns. `scores`, `selected`,
    `to_arrow` and `write` cover all segments at once.

    Examples
    --------
    >>> regions = fsql.Client().select(fsql.datasets.churn(), "label", "chi2", k=1, by="region")
    >>> list(regions)
    ['east', 'north', 'south', 'west']
    >>> regions["north"].selected
    ['support_calls']
    """

    def __init__(self, run: Run, grid: ScoreGrid, origin: Origin | None) -> None:
        self.run, self.origin, self._grid = run, origin, grid
        self._made: dict[int, Result] = {}

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key[0] if len(key) == 1 else key: place for place, key in enumerate(self._grid.keys)}

    def __getitem__(self, segment: Any) -> Result:
        if (place := self._places[segment]) not in self._made:
            self._made[place] = Result.of(self.run, self._grid, self.origin, place)
        return self._made[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._grid.keys)

    @property
    def scores(self) -> dict[Any, dict[str, float | None]]:
        """The scores of each segment."""
        table, segments = self._grid.table(), list(self)
        scores: list[dict[str, float | None]] = [{} for _ in segments]
        columns = (
            self._grid.segment_of_rows.tolist(),
            table["feature"].to_pylist(),
            table["score"].to_pylist(),
        )
        for segment, feature, score in zip(*columns, strict=True):
            scores[segment][feature] = score
        return dict(zip(segments, scores, strict=True))

    @property
    def details(self) -> dict[str, Any]:
        """What was decided for all segments, such as the `problem`."""
        return self._grid.details

    @property
    def selected(self) -> dict[Any, list[str]]:
        """The selected columns of each segment."""
        return dict(zip(self, self._grid.selected(), strict=True))

    def grid(self) -> ScoreGrid:
        return self._grid

    def to_arrow(self) -> pa.Table:
        """The rows of all segments, with the `by` columns in front."""
        table, segment_of_rows = self._grid.table(), self._grid.segment_of_rows
        by = zip(self._grid.by, key_columns(self._grid.keys), strict=False)
        for position, (name, values) in enumerate(by):
            title = f"by_{name}" if name in table.column_names else name
            try:
                column = to_arrow(values)
            except OverflowError:
                column = pa.array(values, pa.uint64())
            table = table.add_column(position, title, column.take(segment_of_rows))
        return table

    def to_pandas(self) -> pd.DataFrame:
        """`to_arrow()` as a pandas data frame. A `by` column with a time that pandas cannot hold is text."""
        table = self.to_arrow()
        for position, values in enumerate(key_columns(self._grid.keys)):
            if OddTime in set(map(type, values)):
                texts = pa.array(map(as_text, values), pa.string()).take(self._grid.segment_of_rows)
                table = table.set_column(position, table.column_names[position], texts)
        return table.to_pandas()


def result_of(run: Run, grid: ScoreGrid, origin: Origin | None = None) -> Result | Segments:
    """A ranked grid as the user gets it."""
    return Segments(run, grid, origin) if grid.by else Result.of(run, grid, origin)
