"""The Python client."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, Unpack, overload

import pyarrow as pa

from fsql import files
from fsql.common.progress import Progress
from fsql.common.values import as_list
from fsql.core.method import Method
from fsql.engines import engine_for
from fsql.execution import runner, validation
from fsql.execution.origin import Origin
from fsql.execution.request import Request
from fsql.methods.registry import AUDIT, DEFAULT_FOR_RANK, DEFAULT_FOR_SELECT, find
from fsql.options import (
    AuditOptions,
    BinOptions,
    Columns,
    DataOptions,
    FileOptions,
    Options,
    ReportOptions,
    ValidationOptions,
)
from fsql.result import Result, Segments, result_of
from fsql.storage import score_tables
from fsql.storage.compare import compare
from fsql_udfs.common.errors import BadWeightError, FsqlError, bad_weight, unknown
lazy from fsql.known_answers import check
lazy from fsql.methods.multivariate.associations import associations
lazy from fsql.methods.multivariate.interactions import interactions
lazy from fsql.output.explain import explain
lazy from fsql.output.report.page import write_report
lazy from fsql.partitions import Partitions
lazy from fsql.scorecards import apply
lazy from fsql.scorecards.bins import bins
lazy from fsql.scorecards.periods import periods


class Client:
    """Scores and selects the columns of a table, inside the database that holds it.

    Parameters
    ----------
    database : optional
        A DuckDB connection or file; a SparkSession; or a URL, DB-API connection or SQLAlchemy engine for
        Postgres or a warehouse. By default, DuckDB in memory, which reads files and data frames.
    dialect : str, optional
        The kind of database, such as "trino", for a connection that is not recognised.
    progress : bool
        Whether to draw progress bars on standard error, in a terminal or a notebook.

    Examples
    --------
    >>> with fsql.Client() as client:
    ...     client.select(fsql.datasets.churn(), target="label", method="mrmr", k=3).selected
    ['tenure', 'plan', 'support_calls']
    """

    def __init__(self, database: Any = None, *, dialect: str | None = None, progress: bool = False) -> None:
        self.engine = engine_for(database, dialect)
        self._progress = Progress(progress)

    def close(self) -> None:
        """Close a database that the client opened. A connection that it was given stays open."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @overload
    def rank(
        self,
        source: Any,
        target: str | None = ...,
        method: str = ...,
        *,
        by: None = ...,
        **options: Unpack[Options],
    ) -> Result: ...
    @overload
    def rank(
        self,
        source: Any,
        target: str | None = ...,
        method: str = ...,
        *,
        by: Columns,
        **options: Unpack[Options],
    ) -> Segments: ...
    def rank(
        self,
        source: Any,
        target: str | None = None,
        method: str = DEFAULT_FOR_RANK,
        *,
        by: Columns | None = None,
        **options: Unpack[Options],
    ) -> Result | Segments:
        """Score every column.

        Parameters
        ----------
        source
            The name of a table or view, a query, a file or glob, a DuckDB relation, or an Arrow, pandas,
            Polars or Spark table.
        target : str, optional
            The column to predict. Unsupervised methods need none.
        method : str
            The score or algorithm. The command `fsql methods` lists them.
        by : str or list of str, optional
            Score the rows of each value of these columns separately.
        features, exclude : str or list of str, optional
            Use only these columns, or all but these.
        weight : str, optional
            A column of row weights.
        expand : str, list of str or True, optional
            Nested columns to score inside, or True for all. Each field of a struct, key of a map and item of
            a list becomes a feature, named like `tags.item`.
        seed : int, default 0
            For samples and random methods.
        **options
            The keep rules of `select`; the method's own options, such as `bins`; what the columns are
            (`problem`, `positive`, `missing`, `categorical`, `weight_kind`); and how to read a file.

        Returns
        -------
        Result or Segments
            The columns, best first. With `by`, a `Result` for each segment.

        Examples
        --------
        >>> result = fsql.Client().rank(fsql.datasets.churn(), target="label", method="chi2")
        >>> list(result.scores)[:2], round(result.scores["tenure"])
        (['tenure', 'support_calls'], 182)
        """
        with self._request(find(method), source, target, {**options, "by": by}) as (request, origin):
            return _run(request, origin)

    @overload
    def select(
        self,
        source: Any,
        target: str | None = ...,
        method: str = ...,
        *,
        by: None = ...,
        validate: bool | Mapping[str, Any] = ...,
        **options: Unpack[Options],
    ) -> Result: ...
    @overload
    def select(
        self,
        source: Any,
        target: str | None = ...,
        method: str = ...,
        *,
        by: Columns,
        **options: Unpack[Options],
    ) -> Segments: ...
    def select(
        self,
        source: Any,
        target: str | None = None,
        method: str = DEFAULT_FOR_SELECT,
        *,
        by: Columns | None = None,
        validate: bool | Mapping[str, Any] = False,
        **options: Unpack[Options],
    ) -> Result | Segments:
        """Choose the columns to keep.

        The default method, "auto", drops keys, leaks and copies, and keeps the fewest columns that a boosted
        model needs. It also takes `estimator`, `time`, `groups`, `fixed`, `tol` and `max_seconds`.

        A column is kept if it passes every rule that is given. Without a rule, the method's columns are kept
        if they beat chance, so the selection may be empty.

        Parameters
        ----------
        source, target, method, by, **options
            As for `rank`.
        k : int or float, optional
            Keep this many columns; if below 1, this share of them.
        fraction : float, optional
            Keep this share of the columns.
        threshold : float, optional
            Keep the scores that are at least this strong.
        fdr : float, optional
            Keep what the method's test finds at this false discovery rate.
        cumulative : float, optional
            Keep the fewest columns that hold this share of all importance.
        gap : float or True, optional
            Stop where importance falls below this share of the one before; if True, at the largest fall.
        validate : bool or dict
            Whether to add a held-out estimate as `result.validation`; a dict holds options of `validate`.

        Returns
        -------
        Result or Segments
            All columns, best first. Those that are kept are in `selected`.

        Examples
        --------
        >>> fsql.Client().select(fsql.datasets.churn(), target="label").selected
        ['tenure', 'support_calls', 'plan']
        >>> fsql.Client().select(fsql.datasets.churn(), target="label", method="chi2", fdr=0.01).selected
        ['tenure', 'support_calls', 'plan', 'monthly_fee']
        """
        with self._request(find(method), source, target, {**options, "by": by}, True) as (request, origin):
            result = _run(request, origin)
            if validate:
                given = validate if isinstance(validate, Mapping) else {}
                selected = result.selected if isinstance(result, Result) else None
                result.details["validation"] = _validate(request, origin, given, selected)
            return result

    def validate(
        self, source: Any, target: str, method: str = DEFAULT_FOR_SELECT, **options: Unpack[ValidationOptions]
    ) -> dict[str, Any]:
        """Estimate how well a method's selection predicts new rows.

        The selection is made again inside each fold, and scored on rows that played no part in it. The
        options below also go to the method, if it takes them.

        Parameters
        ----------
        source, target, method, **options
            As for `select`.
        estimator : str or scikit-learn estimator, optional
            The model to test with. By default boosting for "auto", and otherwise logistic or ridge.
        scoring : str or callable, optional
            The metric, as in scikit-learn.
        cv : int, splitter or str, default 5
            The number of folds, a scikit-learn splitter, or a column that holds each row's fold.
        groups : str, optional
            A column of entities, each of which stays on one side of a fold.
        time : str, optional
            A column of times. Each fold then trains on earlier rows than it tests on.
        tune : bool or dict, optional
            A grid of the estimator's parameters to search inside each fold, or True for a usual one.
        test : optional
            Another source. In place of folds, select and fit on `source`, and score on these rows.

        Returns
        -------
        dict
            `score` for the selection, `all_columns_score`, `baseline_score` for no columns, and the
            scores and selections of each fold.

        Examples
        --------
        >>> found = fsql.Client().validate(fsql.datasets.churn(), "label", "mrmr", k=3, scoring="roc_auc")
        >>> round(found["score"], 2), found["baseline_score"]
        (0.8, 0.5)
        """
        found = find(method)
        own = {name: value for name, value in options.items() if name in validation.OPTIONS}
        takes = (*found.options(), "problem")
        rest = {name: value for name, value in options.items() if name not in own or name in takes}
        with self._request(found, source, target, rest) as (request, origin):
            return _validate(request, origin, own)

    @overload
    def audit(
        self, source: Any, target: str | None = ..., *, by: None = ..., **options: Unpack[AuditOptions]
    ) -> Result: ...
    @overload
    def audit(
        self, source: Any, target: str | None = ..., *, by: Columns, **options: Unpack[AuditOptions]
    ) -> Segments: ...
    def audit(
        self,
        source: Any,
        target: str | None = None,
        *,
        by: Columns | None = None,
        **options: Unpack[AuditOptions],
    ) -> Result | Segments:
        """Find faulty columns: constants, identifiers, copies, leaks and more.

        Parameters
        ----------
        source, target, by, **options
            As for `rank`. Leaks are found only with a `target`.
        time : str, optional
            A column of times, over which to look for drift and for unstable relations.
        allow : str or list of str, optional
            Flags that drop no column, and columns that no flag drops.
        mostly_null, redundancy, leak, drift : float, optional
            The threshold of each of these flags.

        Returns
        -------
        Result or Segments
            `selected` lists the columns to keep. The table has each column's `flags`, explained in `note`.

        Examples
        --------
        >>> rows = fsql.Client().audit(fsql.datasets.churn(), target="label").to_arrow().to_pylist()
        >>> {row["feature"]: row["flags"] for row in rows if not row["selected"]}
        {'customer_id': ['id']}
        """
        with self._request(AUDIT, source, target, {**options, "by": by}) as (request, origin):
            return _run(request, origin)

    def associations(
        self,
        source: Any,
        target: str | None = None,
        *,
        measure: str | None = None,
        bins: int | None = None,
        **options: Unpack[DataOptions],
    ) -> pa.Table:
        """Measure how strongly each column goes with each other one, for any mix of types.

        Parameters
        ----------
        source, **options
            As for `rank`.
        target : str, optional
            A column to leave out.
        measure : "auto" or "cramers_v", default "auto"
            "auto" takes Pearson's r, the correlation ratio or Cramér's V, by the types of the two columns.
        bins : int, optional
            The bins of a number, for Cramér's V.

        Returns
        -------
        pyarrow.Table
            A row for each ordered pair: `feature`, `other`, and their `association` from 0 to 1.

        Examples
        --------
        >>> pairs = fsql.Client().associations(fsql.datasets.churn(), features=["plan", "monthly_fee"])
        >>> [round(value, 2) for value in pairs["association"].to_pylist()]
        [1.0, 0.96, 0.96, 1.0]
        """
        return self._table(associations, source, target, {**options, "measure": measure, "bins": bins})

    def interactions(
        self,
        source: Any,
        target: str,
        *,
        top: int | None = None,
        bins: int | None = None,
        **options: Unpack[DataOptions],
    ) -> pa.Table:
        """Find the pairs of columns that predict the target together but not alone.

        Parameters
        ----------
        source, target, **options
            As for `rank`.
        top : int, default 20
            The most pairs to return.
        bins : int, optional
            The bins of each number.

        Returns
        -------
        pyarrow.Table
            `feature`, `other` and their `synergy`, the strongest pair first.

        Examples
        --------
        >>> xor = "SELECT range % 2 AS a, range // 2 % 2 AS b, a <> b AS y FROM range(400)"
        >>> fsql.Client().interactions(xor, target="y").select(["feature", "other"]).to_pylist()
        [{'feature': 'a', 'other': 'b'}]
        """
        return self._table(interactions, source, target, {**options, "top": top, "bins": bins})

    def bins(
        self, source: Any, target: str, *, write: str | None = None, **options: Unpack[BinOptions]
    ) -> pa.Table:
        """Bin each column, and give the rows, events, weight of evidence and information value of each bin.

        Parameters
        ----------
        source, **options
            As for `rank`. Each code in `missing` gets a bin of its own, and so does NULL.
        target : str
            A label of two classes. The event is the `positive` class; by default the greater of two numbers,
            or the rarer of two texts.
        binning : str, default "balanced"
            "monotone" gives the greatest information value for which the event rate only rises or only falls.
            The other binnings of `rank` work too.
        bins : int, optional
            The most bins of a number. By default 10, but monotone bins are limited only by their size.
        min_share : float, default 0.05
            The least share of the rows in a monotone bin.
        rare : float, default 0.01
            Categories with a smaller share of the rows are pooled as "other".
        cuts : dict, optional
            Your own cut points for some columns, such as `{"age": [25, 40]}`. Each starts a bin.
        write : str, optional
            A table in which to store the bins. They replace any earlier bins of the same columns.

        Returns
        -------
        pyarrow.Table
            `feature`, `bin`, `rows`, `events`, `rate`, `woe` and `iv`, the strongest column first. `woe` is
            ln(share of non-events / share of events). The other columns define the bin, for `woe_sql`.

        Examples
        --------
        >>> churn = fsql.datasets.churn()
        >>> bins = fsql.Client().bins(churn, "label", features="tenure", cuts={"tenure": [24]})
        >>> [(row["bin"], round(row["woe"], 1)) for row in bins.to_pylist()]
        [('(-inf, 24)', -0.8), ('[24, inf)', 0.2)]
        """
        if target is None:
            raise FsqlError("bins needs a target: the column to predict.")
        table = self._table(bins, source, target, options)
        if write is not None:
            apply.store(self.engine, write, table)
        return table

    def woe_sql(
        self,
        bins: Any,
        source: Any,
        *,
        features: Columns = (),
        keep: Columns = (),
        output: str = "woe",
        dialect: str | None = None,
        **options: Unpack[FileOptions],
    ) -> str:
        """Write a query that applies learnt bins to any rows. It is plain SQL, which runs without fsql.

        Parameters
        ----------
        bins
            What `bins` returned, or a table, query or file that holds it.
        source : str
            The rows: the name of a table or view, a query or a file.
        features : str or list of str, optional
            Only these of the binned columns.
        keep : str or list of str, optional
            Columns to pass on as they are, such as keys and the label.
        output : "woe" or "bin"
            Whether each column holds its weight of evidence, or the name of its bin.
        dialect : str, optional
            "postgres", "snowflake", or another dialect that sqlglot writes. By default, this database's.
        **options
            How to read a `source` that is a file.

        Returns
        -------
        str
            A SELECT, which is also a source for any other call. A value that has no bin gets a WoE of 0.

        Examples
        --------
        >>> con = fsql.connect()
        >>> con.from_arrow(fsql.datasets.churn()).create("churn")
        >>> client = fsql.Client(con)
        >>> bins = client.bins("churn", "label", features=["plan", "tenure"])
        >>> con.sql(client.woe_sql(bins, "churn", keep="label")).columns
        ['label', 'tenure', 'plan']
        """
        reading, others = files.split_options(options)
        if others:
            raise unknown("woe_sql option", min(others), ["features", "keep", "output", "dialect"])
        rows = apply.read(self.engine, bins, self._progress)
        return apply.query(
            self.engine, rows, source, as_list(features), as_list(keep), output, dialect, reading
        )

    def periods(
        self,
        source: Any,
        target: str | None = None,
        *,
        time: str | None = None,
        period: str | None = None,
        baseline: Any = None,
        **options: Unpack[BinOptions],
    ) -> pa.Table:
        """Measure each column's strength and its population stability index in each period of time.

        Parameters
        ----------
        source, target, **options
            As for `bins`. The bins are learnt once, on all rows. Without a `target` there is only PSI.
        time : str
            A column of dates or timestamps, or one whose values are the periods. It is required.
        period : "day", "week", "month", "quarter" or "year", optional
            For dates. By default the shortest that gives at most 12 periods.
        baseline : str, optional
            The period that PSI compares each one with, such as "2024-Q3". By default the first.

        Returns
        -------
        pyarrow.Table
            `feature`, `period`, `rows`, `events`, `rate`, `iv`, `gini` and `psi`. `gini` is how well the WoE
            of all rows orders this period's; it is negative where the relation reverses.
            `fsql.plot_periods` draws the table.

        Examples
        --------
        >>> loans = fsql.datasets.loans()
        >>> found = fsql.Client().periods(loans, "bad", time="applied", features="promo")
        >>> [round(gini, 1) for gini in found["gini"].to_pylist()]
        [0.2, 0.2, 0.3, 0.2, 0.2, -0.1, -0.1, -0.1]
        """
        return self._table(
            periods, source, target, {**options, "time": time, "period": period, "baseline": baseline}
        )

    def report(
        self,
        source: Any,
        target: str,
        path: str | os.PathLike[str] = "report.html",
        *,
        method: str = DEFAULT_FOR_SELECT,
        top: int = 20,
        **options: Unpack[ReportOptions],
    ) -> Path:
        """Select columns, audit them, and write both up in one HTML file that needs no network.

        For a selection that is already made, use `Result.report`.

        Parameters
        ----------
        source, target, method, **options
            As for `select` and `audit`.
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
        >>> fsql.Client().report(fsql.datasets.churn(300), "label", "churn.html", method="chi2", top=3).name
        'churn.html'
        """
        origin = Origin(self.engine, self._progress, source, find(method), options)
        return write_report(origin, target, path, top)

    def explain(
        self,
        source: Any,
        target: str | None = None,
        method: str = DEFAULT_FOR_RANK,
        *,
        dialect: str | None = None,
        by: Columns | None = None,
        **options: Unpack[Options],
    ) -> str:
        """Show the SQL that `rank` would run, and how many times it would scan the source.

        Parameters
        ----------
        source, target, method, by, **options
            As for `rank`.
        dialect : str, optional
            Another database that fsql runs in, such as "postgres" or "trino". By default, this one.

        Returns
        -------
        str
            A script of commented statements.

        Examples
        --------
        >>> print(fsql.Client().explain(fsql.datasets.churn(), "label", "corr", dialect="postgres"))
        -- The statements behind corr...
        """
        given = {**options, "by": by}
        with self._request(find(method), source, target, given) as (request, _):
            return explain(request, files.split_options(given)[1], self.engine, dialect)

    def check(self) -> pa.Table:
        """Have the database compute known answers, to confirm that fsql works on it.

        The rows are literals, so no table is read, and nothing is written.

        Returns
        -------
        pyarrow.Table
            A row for each check: `check`, `passed`, `seconds` and `note`.

        Raises
        ------
        CheckFailedError
            If an answer is wrong, or a statement is refused. Its `checks` is that table.

        Examples
        --------
        >>> set(fsql.Client().check()["passed"].to_pylist())
        {True}
        """
        return check(self.engine)

    def partitions(self, table: str) -> Partitions:
        """Store summaries of a table a partition at a time, to score them later without reading the rows.

        Parameters
        ----------
        table : str
            The table that holds the summaries. The first `add` creates it.

        Returns
        -------
        Partitions

        Examples
        --------
        >>> fsql.Client().partitions("summaries").add(fsql.datasets.churn(), "label", by="region")
        ['east', 'north', 'south', 'west']
        """
        return Partitions(self.engine, table, self._progress)

    def runs(self, table: str) -> pa.Table:
        """List the runs in a score table.

        Parameters
        ----------
        table : str
            A table that `Result.write` made.

        Returns
        -------
        pyarrow.Table
            `run_id`, `time`, `method`, `source` and `target`, oldest first.

        Examples
        --------
        >>> client = fsql.Client()
        >>> run_id = client.rank(fsql.datasets.churn(), "label", "mi").write("scores")
        >>> client.runs("scores")["method"].to_pylist()
        ['mi']
        """
        return score_tables.runs(self.engine, table)

    def read(self, table: str, run: str | int = -1) -> Result | Segments:
        """Read a stored run.

        Parameters
        ----------
        table : str
            A table that `Result.write` made.
        run : str or int
            A `run_id`, or a position in order of time: 0 is the first run, and -1 the latest.

        Returns
        -------
        Result or Segments
            `Segments` if the run was made with `by`.

        Examples
        --------
        >>> client = fsql.Client()
        >>> run_id = client.select(fsql.datasets.churn(), "label", "chi2", k=2).write("scores")
        >>> client.read("scores", run_id).selected
        ['tenure', 'support_calls']
        """
        return result_of(*score_tables.read(self.engine, table, run), Origin(self.engine))

    def compare(
        self,
        table: str,
        before: str | int | None = None,
        after: str | int | Result = -1,
        *,
        max_changes: int | None = None,
    ) -> pa.Table:
        """Show which columns entered or left the selection, or moved, between two runs of one target.

        Parameters
        ----------
        table : str
            A table that `Result.write` made.
        before : str or int, optional
            A run, as for `read`. By default the one before `after`. If there is none, every column is new.
        after : str, int or Result
            A run, as for `read`; or a result that is not stored yet, and that follows the latest run.
        max_changes : int, optional
            Raise `SelectionChangedError` if more columns than this entered or left. A first run never does.

        Returns
        -------
        pyarrow.Table
            A row for each column, the greatest `change` first, with its rank and score in both runs.

        Examples
        --------
        >>> client, churn = fsql.Client(), fsql.datasets.churn()
        >>> run_ids = [client.select(churn, "label", "chi2", k=k).write("scores") for k in (2, 3)]
        >>> client.compare("scores", max_changes=1).select(["feature", "change"]).to_pylist()[0]
        {'feature': 'plan', 'change': 'entered'}
        """
        later: Result | Segments
        if isinstance(after, Result | Segments):
            stored = score_tables.exists(self.engine, table)
            later, place = after, len(self.runs(table)) if stored else 0
        else:
            later, ids = self.read(table, after), self.runs(table)["run_id"].to_pylist()
            place = ids.index(after) if isinstance(after, str) else after % len(ids)
        if before is None and place:
            before = place - 1
        earlier = None if before is None else self.read(table, before)
        if isinstance(earlier, Segments) or isinstance(later, Segments):
            raise FsqlError("Runs made with by= cannot be compared. Write each segment to its own table.")
        if earlier and earlier.run.target != later.run.target:
            raise FsqlError(
                f"The runs have different targets, {earlier.run.target!r} and {later.run.target!r}. "
                "Choose two runs of one target with before= and after=."
            )
        return compare(earlier and earlier.to_arrow(), later.to_arrow(), max_changes)

    def _table(
        self, function: Callable[..., pa.Table], source: Any, target: str | None, options: Mapping[str, Any]
    ) -> pa.Table:
        """Run a function of a task that returns a table of its own, and no ranking."""
        name = function.__name__
        method = Method(name, "tables", name, lambda: function, "counts", supervised=False)
        with self._request(method, source, target, options) as (request, _):
            if request.by or request.keep.rules or not request.task.features:
                raise FsqlError(
                    f"{name} needs columns that are not nested, and takes neither by= nor a keep rule."
                )
            if not request.task.table.count(request.task.target)[0]:
                raise FsqlError(f"{request.task.table.name} has no rows, so there is nothing to score.")
            return function(request.task, **request.options)

    @contextmanager
    def _request(
        self,
        method: Method,
        source: Any,
        target: str | None,
        options: Mapping[str, Any],
        selecting: bool = False,
    ) -> Iterator[tuple[Request, Origin]]:
        origin = Origin(self.engine, self._progress, source, method, options)
        try:
            with origin.open() as table:
                _, rest = files.split_options(options)
                yield Request.of(method, table, target, rest, self._progress, selecting), origin
        except BadWeightError:
            raise bad_weight(options["weight"]) from None  # the kernels do not know the column's name


def _validate(
    request: Request, origin: Origin, options: Mapping[str, Any], selected: list[str] | None = None
) -> dict[str, Any]:
    """Validate a request. A `test` source is opened here; a file is read with the source's options."""
    if (test := options.get("test")) is None:
        return validation.validate(request, options, selected)
    is_file = isinstance(test, str | os.PathLike) and files.is_file(os.fspath(test))
    with origin.engine.open(test, request.task.progress, **(origin.read_options if is_file else {})) as table:
        test = origin.expanded(table, like=request.task.table)
        return validation.validate(request, {**options, "test": test}, selected)


def _run(request: Request, origin: Origin) -> Result | Segments:
    grid = runner.run(request)
    return result_of(request.record(**origin.read_options), grid, origin)
