"""Adding partitions, and scoring ranges of them."""

import builtins
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import pyarrow as pa

from fsql.common.progress import Progress
from fsql.common.values import plain
from fsql.core.method import Method
from fsql.core.outcome import FeatureScore
from fsql.core.score_grid import as_records
from fsql.engines.base import Engine
from fsql.execution import columns, runner
from fsql.execution.origin import Origin
from fsql.execution.request import Request
from fsql.files import READ_OPTIONS, split_options
from fsql.methods import registry
from fsql.options import DataOptions, Options
from fsql.result import Result
from fsql.storage.partitions import ranges
from fsql.storage.partitions.merged import DriftTable, StoredTable
from fsql.storage.partitions.summarise import ABSENT, Summariser
from fsql.storage.partitions.summary_table import Manifest, SummaryTable
from fsql_udfs.common.errors import FsqlError, choose, unknown
from fsql_udfs.scores import SCORES

_ADD_OPTIONS = ("features", "exclude", "weight", *columns.OPTIONS)
_LISTED = pa.schema(
    {
        "partition": pa.string(),
        "rows": pa.int64(),
        "unlabelled": pa.int64(),
        "features": pa.int64(),
        "bytes": pa.int64(),
        "target": pa.string(),
    }
)


class Partitions:
    """Summaries of a table, stored a partition at a time. Any range of them is scored without the rows.

    Get one from `Client.partitions`. All partitions in one table have the same target and weight.

    A range is a partition's name; or `"first..last"`, with both ends included and either left open; or a
    list of those.

    Examples
    --------
    >>> days = fsql.Client().partitions("days")
    >>> days.add("FROM (VALUES (0, 0), (1, 1)) t(x, y)", "y", partition="2026-01-01")
    ['2026-01-01']
    >>> days.add("FROM (VALUES (0, 1), (1, 0)) t(x, y)", "y", partition="2026-01-02")
    ['2026-01-02']
    >>> days.rank(method="info_gain", last=1).scores, days.rank(method="info_gain").scores
    ({'x': 1.0}, {'x': 0.0})
    """

    def __init__(self, engine: Engine, table_name: str, progress: Progress) -> None:
        self._table, self._progress = SummaryTable(engine, table_name), progress

    def add(
        self,
        source: Any,
        target: str | None = None,
        *,
        partition: Any = None,
        by: str | None = None,
        **options: Unpack[DataOptions],
    ) -> builtins.list[str]:
        """Summarise a source, and store it in one write. A stored partition of the same name is replaced.

        Parameters
        ----------
        source, **options
            As for `Client.rank`: `features`, `exclude`, `weight`, what the columns are, and file options.
        target : str, optional
            The column to predict. Without one, only `variance` and `drift` work.
        partition : optional
            The name under which to store the whole source, such as its date.
        by : str, optional
            In place of `partition`, a column that holds each row's partition.

        Returns
        -------
        list of str
            The names of the partitions stored.

        Examples
        --------
        >>> fsql.Client().partitions("summaries").add(fsql.datasets.churn(), "label", by="plan")
        ['basic', 'plus', 'premium']
        """
        if (partition is None) == (by is None):
            raise FsqlError(
                "Give either partition=, the name of this load, or by=, a column that holds the names."
            )
        if not isinstance(by, str | None):
            raise FsqlError(f"by must be the name of one column, not {by!r}.")
        for option in options.keys() - {*_ADD_OPTIONS, *READ_OPTIONS}:
            raise unknown("option of add", option, [*_ADD_OPTIONS, *READ_OPTIONS])
        name = None if partition is None else ranges.name_of(partition)
        stored = self._table.manifests()
        reading, _ = split_options(options)
        given = {key: options.get(key) for key in _ADD_OPTIONS} | {"by": by}
        positive = self._stored_positive(stored, name, given["positive"])
        if positive is not None:  # this load may lack the class, so it is not looked for
            given["positive"] = None
        with self._table.engine.open(source, self._progress, **reading) as table:
            request = Request.of(_method("variance"), table, target, given, self._progress)
            task = request.task if positive is None else columns.with_positive(request.task, positive)
            task = task.codes_as_nulls()
            described = plain(columns.decisions(task))
            if ABSENT in task.features:
                raise FsqlError("A column has no name. Give it one, or leave it out with exclude=.")
            summariser = task.table.reduce(
                Summariser(task.features, task.target, task.weight, next(iter(request.by), None))
            )
        names = {key: name or ranges.name_of(key[0]) for key in summariser.scans["spread"].segments}
        for part in sorted(stored.keys() - set(names.values()))[:1]:
            kept = self._table.manifest(part, stored[part])
            if (kept.target, kept.weight, kept.described) != (task.target, task.weight, described):
                loaded = {"target": kept.target, "weight": kept.weight, **kept.described}
                listed = ", ".join(f"{option}={value!r}" for option, value in loaded.items())
                raise FsqlError(
                    f"{self._table.name!r} was loaded with {listed}. Give the same, or use another table."
                )
        self._table.write(summariser, names, described)
        return ranges.chosen(names.values(), None)

    def rank(
        self,
        over: Any = None,
        method: str = registry.DEFAULT_FOR_RANK,
        *,
        last: int | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Score every column over a range of partitions.

        Parameters
        ----------
        over : optional
            The range. By default, all partitions.
        method : str
            Any one-column score.
        last : int, optional
            Use only this many of the range's latest partitions.
        **options
            `features`, `exclude`, the keep rules and the method's own options, as for `Client.rank`.

        Returns
        -------
        Result

        Examples
        --------
        >>> days = fsql.Client().partitions("days")
        >>> names = days.add(fsql.datasets.churn(), "label", by="signup_date")
        >>> days.rank("2026-01..2026-03", "chi2", k=2).selected
        ['tenure', 'support_calls']
        """
        return self._scored(over, method, last, options, selecting=False)

    def select(
        self,
        over: Any = None,
        method: str = registry.DEFAULT_FOR_RANK,
        *,
        last: int | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Choose columns over a range of partitions. Without a keep rule, those that beat chance.

        Parameters
        ----------
        over, method, last, **options
            As for `rank`.

        Returns
        -------
        Result

        Examples
        --------
        >>> regions = fsql.Client().partitions("regions")
        >>> names = regions.add(fsql.datasets.churn(), "label", by="region")
        >>> regions.select().selected
        ['tenure', 'support_calls', 'plan', 'monthly_fee']
        """
        return self._scored(over, method, last, options, selecting=True)

    def drift(
        self, before: Any = None, after: Any = None, method: str = "psi", **options: Unpack[Options]
    ) -> Result:
        """Measure how far each column's distribution moved between two ranges. Unlabelled rows count too.

        Parameters
        ----------
        before : optional
            The earlier range. By default, all partitions before `after`.
        after : optional
            The later range. By default, the last partition.
        method : str
            Any score that is built on counts, such as "psi", "ks" or "chi2".
        **options
            As for `rank`.

        Returns
        -------
        Result
            The column that moved most comes first.

        Examples
        --------
        >>> plans = fsql.Client().partitions("plans")
        >>> names = plans.add(fsql.datasets.churn(), by="plan")
        >>> plans.drift("basic", "premium", "ks", k=1).selected
        ['monthly_fee']
        """
        found = _method(method)
        if SCORES[found.name].family != SCORES["psi"].family:
            raise FsqlError(f"Drift is measured on counts, which {found.name} is not. Use psi, ks or chi2.")
        stored = self._stored()
        later = ranges.chosen(stored, after, 1 if after is None else None)
        everything = ranges.chosen(stored, None)
        earlier = (
            everything[: everything.index(later[0])] if before is None else ranges.chosen(stored, before)
        )
        if not earlier or set(earlier) & set(later):
            raise FsqlError(
                "Drift needs two ranges of partitions that do not overlap. Set before= and after=."
            )
        table = DriftTable(self._table, self._manifests(stored, [*earlier, *later]), self._progress, later)
        return self._answer(table, table.side, found, options, False, {"before": earlier, "after": later})

    def list(self) -> pa.Table:
        """List the stored partitions.

        Returns
        -------
        pyarrow.Table
            A row for each, in order: `partition`, `rows`, `unlabelled`, `features`, `bytes` and `target`.

        Examples
        --------
        >>> plans = fsql.Client().partitions("plans")
        >>> names = plans.add(fsql.datasets.churn(), "label", by="plan")
        >>> plans.list()["partition"].to_pylist()
        ['basic', 'plus', 'premium']
        """
        stored = self._table.manifests()
        rows = [
            (part, one.rows, one.unlabelled, len(one.forms), sum(one.sizes.values()), one.target)
            for part, one in self._manifests(stored, ranges.chosen(stored, None)).items()
        ]
        return pa.Table.from_pylist([dict(zip(_LISTED.names, row, strict=True)) for row in rows], _LISTED)

    def _stored_positive(
        self, stored: dict[str, builtins.list[bytes]], replaced: str | None, given: Any
    ) -> Any:
        """The positive class of the earlier loads, if it is the one `given`; otherwise None."""
        others = stored.keys() - {replaced}
        if given is None or not others:
            return None
        positive = self._table.manifest(first := min(others), stored[first]).described.get("positive")
        return positive if str(positive) == str(given) else None

    def _stored(self) -> dict[str, builtins.list[bytes]]:
        if stored := self._table.manifests():
            return stored
        raise FsqlError(f"There are no partitions in {self._table.name!r}. Add one first.")

    def _manifests(
        self, stored: dict[str, builtins.list[bytes]], parts: builtins.list[str]
    ) -> dict[str, Manifest]:
        return {part: self._table.manifest(part, stored[part]) for part in parts}

    def _scored(
        self, over: Any, method: str, last: int | None, options: Mapping[str, Any], selecting: bool
    ) -> Result:
        found, stored = _method(method), self._stored()
        parts = ranges.chosen(stored, over, last)
        table = StoredTable(self._table, self._manifests(stored, parts), self._progress)
        if found.supervised and table.target is None:
            raise FsqlError(
                f"{found.name} needs a target, and {table.name!r} was loaded without one. Use variance."
            )
        return self._answer(table, table.target, found, options, selecting, {"partitions": parts})

    def _answer(
        self,
        table: StoredTable,
        target: str | None,
        method: Method,
        options: Mapping[str, Any],
        selecting: bool,
        covered: dict[str, Any],
    ) -> Result:
        for name in ("target", "weight", "by"):
            if options.get(name) is not None:
                raise FsqlError(f"{name}= is fixed when a partition is added, so it cannot be given here.")
        request = Request.of(method, table, target, options, self._progress, selecting)
        described = table.described
        if target != table.target:  # drift has a label of its own
            described = {"weight_kind": described.get("weight_kind")}
        decided: dict[str, Any] = {
            name: getattr(request.task, name) or value for name, value in described.items()
        }
        task = replace(request.task, **decided)
        request = replace(request, task=task)
        grid = runner.score(request)
        for name, note in table.type_changes.items():
            grid.records[grid.records["feature"] == name] = as_records([FeatureScore(name, n=0, note=note)])
        grid = runner.finish(request, replace(grid, details=columns.decisions(columns.settle(task))))
        return Result.of(request.record(**covered), grid, Origin(self._table.engine))


def _method(name: str) -> Method:
    """A one-column method that works on summaries. On a table, MIC reads rows instead."""
    name = choose("method", name, [method.name for method in registry.METHODS])
    if name not in SCORES:
        raise FsqlError(f"{name} needs the rows. Stored summaries serve: {', '.join(SCORES)}.")
    return registry.on_summaries(SCORES[name])
