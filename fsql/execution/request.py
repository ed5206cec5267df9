"""Checking a call's options against the method and the table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fsql.common.checks import positive, whole
from fsql.common.progress import Progress
from fsql.common.values import as_list, plain
from fsql.core.method import Method
from fsql.core.task import Task
from fsql.engines.base import SummarySource
from fsql.engines.nested.table import ExpandedTable
from fsql.execution import columns
from fsql.execution.keep import RULES, Keep
from fsql.run import Run
from fsql_udfs.common.errors import FsqlError, choose, unknown
from fsql_udfs.common.kinds import Kind

MOST_FEATURES = 100_000
_COMMON = ("features", "exclude", "expand", "weight", "by", "seed", *columns.OPTIONS)
# Methods' own options that say what to keep.
_OWN_RULES = ("k", "threshold", "picks", "false_picks", "tol", "target_score")


@dataclass(frozen=True)
class Request:
    """One method on one table, with checked options. `runner` runs it."""

    method: Method
    task: Task
    options: dict[str, Any]  # the method's own
    keep: Keep
    columns: tuple[str, ...]  # the features, and the nested columns, which are listed but not scored
    by: tuple[str, ...]
    settings: dict[str, Any]  # all options as plain JSON, to be stored with the run
    selecting: bool = False  # whether the call is `select` rather than `rank`

    @classmethod
    def of(
        cls,
        method: Method,
        table: SummarySource,
        target: str | None,
        given: Mapping[str, Any],
        progress: Progress,
        selecting: bool = False,
    ) -> Self:
        """Check every name and rule in `given`. An option that is None counts as left out."""
        own = method.options()
        for name in given:
            if name not in (*own, *_COMMON, *RULES):
                raise unknown(f"{method.name} option", name, [*own, *_COMMON, *RULES])
        given = {name: value for name, value in given.items() if value is not None}
        if target is None and method.supervised:
            raise FsqlError(f"Method {method.name!r} needs a target: the column to predict.")
        if given.get("expand") and not isinstance(table, ExpandedTable):
            raise FsqlError(
                "expand= is an option of a Client's calls, and not of a Selector or of partitions."
            )
        options = {name: value for name, value in given.items() if name in own}
        if "k" in own and "k" not in given and "fraction" in given:
            options["k"] = positive("fraction", given.pop("fraction"), 1)
        keep = Keep(**{name: value for name, value in given.items() if name in RULES and name not in own})
        seed = whole("seed", given.get("seed", 0), 0, 2**32 - 1)

        def find(role: str, names: Any) -> list[str]:
            return [_column(table, role, name) for name in as_list(names)]

        target, weight = (
            None if name is None else _column(table, role, name)
            for role, name in (("target", target), ("weight", given.get("weight")))
        )
        if weight is not None and table.columns[weight] not in (Kind.NUMBER, Kind.BOOLEAN):
            raise FsqlError(
                f"Column {weight!r} cannot be the weight: it does not hold numbers. Cast it first."
            )
        by = find("by", given.get("by"))
        named = named_columns(table, options)
        options |= named | ({"fixed": find("fixed", options["fixed"])} if "fixed" in options else {})
        taken = {target, weight, *by, *named.values(), *_any_columns(table, given.get("exclude"))}
        taken |= table.children.keys()
        asked = _any_columns(table, given["features"]) if "features" in given else table.columns
        scored = tuple(name for name in table.columns if name in asked and name not in taken)
        features = tuple(name for name in scored if table.columns[name] is not Kind.NESTED)
        if not scored:
            raise FsqlError(f"No column is left to score in {table.name}. Check features= and exclude=.")
        if outside := [name for name in options.get("fixed", ()) if name not in features]:
            raise FsqlError(
                f"The fixed column {outside[0]!r} is not among the features; check features= and exclude=."
            )
        if len(scored) - len(table.items) > MOST_FEATURES:
            raise FsqlError(
                f"{len(scored):,} columns are past the limit of {MOST_FEATURES:,}. Use features=."
            )
        task = Task(table, features, target, weight, seed, keep.count(len(features)), progress)
        of_label = _label_options(given)
        task = columns.describe(task, of_label, by)
        if method.reads != "summaries":
            task = columns.settle(task, of_label.get("scoring"))
        settings = plain({name: value for name, value in {**given, **options}.items() if name != "seed"})
        return cls(method, task, options, keep, scored, tuple(dict.fromkeys(by)), settings, selecting)

    @classmethod
    def on(cls, method: Method, task: Task, options: Mapping[str, Any]) -> Self:
        """Another method on a task whose columns are already described."""
        described = {
            name: getattr(task, name) for name in ("features", "weight", "seed", "problem", "weight_kind")
        }
        # A sample may lack some columns that have codes.
        described["missing"] = {name: own for name, own in task.missing.items() if name in task.table.columns}
        return cls.of(method, task.table, task.target, described | dict(options), task.progress)

    @property
    def tests_chance(self) -> bool:
        """Whether to keep only what beats chance, as `select` does if no option says what to keep."""
        told = self.keep.rules or self.options.keys() & _OWN_RULES or callable(self.options.get("criterion"))
        return self.selecting and self.method.supervised and not (told or self.method.tests_chance)

    def record(self, **more_settings: Any) -> Run:
        """The record of this run."""
        task = self.task
        settings = self.settings | plain(more_settings)
        return Run(self.method.name, task.table.name, task.target, settings, task.seed)


def _label_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that describe the label, including those of the method that stability selection runs."""
    inner = given.get("base_options")
    logistic = {"estimator": "logistic"} if str(given.get("base")).lower() == "logistic" else {}
    return {**(inner if isinstance(inner, Mapping) else {}), **logistic, **given}


def _column(table: SummarySource, role: str, name: Any) -> str:
    if np.iterable(name) and not isinstance(name, str):
        raise FsqlError(f"{role} takes the name of one column of the source, not a {type(name).__name__}.")
    found = choose(f"{role} column", name, table.columns)
    if table.columns[found] is Kind.NESTED:
        raise FsqlError(
            f"Column {found!r} has a nested type, so it cannot serve as {role}. Use one of its fields."
        )
    if found in table.items and role != "fixed":
        raise FsqlError(
            f"{found!r} is an item of a list or map, so it cannot serve as {role}. Select it with AS."
        )
    return found


def _any_columns(table: SummarySource, names: Any) -> set[str]:
    """Some columns, with all that `expand=` made of them."""
    found = (
        name if name in table.columns else choose("column", name, table.columns) for name in as_list(names)
    )
    return {part for name in found for part in table.with_children(name)}


def named_columns(table: SummarySource, options: Mapping[str, Any]) -> dict[str, str]:
    """The options that name a column, each with that column. `cv` does so only if it is text."""
    names = [name for name in ("groups", "time") if options.get(name) is not None]
    names += ["cv"] * isinstance(options.get("cv"), str)
    return {name: _column(table, name, options[name]) for name in names}
