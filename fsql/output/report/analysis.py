"""The runs behind a report, all on one opened table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fsql.common.progress import Progress
from fsql.common.values import as_list
from fsql.core.method import Method
from fsql.core.outcome import Outcome
from fsql.core.rows import Rows, load_rows
from fsql.core.sampling import two_valued
from fsql.core.task import Task
from fsql.engines.base import Table
from fsql.execution import columns, runner
from fsql.execution.request import Request
from fsql.learn.estimators import Model, choose_model
from fsql.learn.fitting import FoldModel, cross_validation
from fsql.learn.folds import Fold, Holdout
from fsql.learn.training import TrainingRows
from fsql.methods import registry
from fsql.methods.registry import AUDIT
from fsql.scorecards.bins import bins
from fsql.scorecards.periods import periods
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.threads import one_blas_thread

_SHARED = ("features", "exclude", "weight", "seed", *columns.OPTIONS)
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 1_000, 2_000_000
_LARGEST_SUBSET = 15
_MOST_ITEMS = 200


@dataclass
class Curve:
    """Held-out scores by subset size."""

    subsets: dict[int, dict[str, Any]]
    scoring: str
    model: str


class Analysis:
    """A selection and an audit; then, when asked, models on a sample of the columns worth keeping."""

    def __init__(
        self,
        table: Table,
        target: str,
        method: Method,
        options: Mapping[str, Any],
        progress: Progress,
        answer: Outcome | None = None,
    ) -> None:
        """Each option goes to the audit or the method, whichever takes it. A given `answer` is kept."""
        options = {name: value for name, value in options.items() if value is not None}
        if "by" in options:
            raise FsqlError("A report covers one table. In place of by=, give a query for one segment.")
        self.time, self.groups = (
            choose(f"{role} column", options.pop(role), table.columns) if role in options else None
            for role in ("time", "groups")
        )
        shared = {name: options.pop(name) for name in _SHARED if name in options}
        takes = method.options()
        for_audit = {name: options[name] for name in AUDIT.options() if name in options}
        own = {name: value for name, value in options.items() if name in takes or name not in for_audit}
        own |= {role: name for role, name in (("time", self.time), ("groups", self.groups)) if role in takes}
        shared["exclude"] = [*as_list(shared.get("exclude")), *as_list(self.time), *as_list(self.groups)]
        if answer is not None:
            shared["features"] = [row.feature for row in answer.ranking]
        audit = Request.of(AUDIT, table, target, shared | for_audit | {"time": self.time}, progress)
        selection = Request.of(method, table, target, shared | own, progress, selecting=True)
        self._binning = {name: options[name] for name in ("bins", "binning") if name in options}
        self.answer, audit = _without_weak_items(answer or runner.run(selection).outcome(), audit)
        self.method, self.run, self.audit = method, audit.record(), runner.run(audit).outcome()
        self.task = _with_sentinels(audit.task, self.audit.details["sentinels"])
        self.flags = {row.feature: row.extra.get("flags") or [] for row in self.audit.ranking}

    def best(self, count: int, without: Sequence[str] = ("constant", "id")) -> tuple[str, ...]:
        """The highest-ranked columns that can be drawn."""
        scorable = set(self.task.features)
        names = (row.feature for row in self.answer.ranking if row.feature in scorable)
        return tuple(name for name in names if set(without).isdisjoint(self.flags[name]))[:count]

    def bins(self, top: int) -> dict[str, list[dict[str, Any]]]:
        """The rows of the table of bins for each of the best columns, binned as the method was told to."""
        names = self.best(top)
        if not names:
            raise FsqlError("Every column is a constant or an identifier.")
        found: dict[str, list[dict[str, Any]]] = {}
        for row in bins(replace(self.task, features=names), **self._binning).to_pylist():
            found.setdefault(row["feature"], []).append(row)
        return found

    def periods(self, top: int) -> pa.Table:
        """The table of periods for the best columns and those that change. Only two classes have a Gini."""
        changing = [
            name for name in self.best(len(self.flags)) if {"unstable", "drift"} & {*self.flags[name]}
        ]
        task = replace(self.task, features=tuple(dict.fromkeys([*changing[:top], *self.best(top)])))
        if not task.features:
            raise FsqlError("Every column is a constant or an identifier.")
        if two_valued(task):
            return periods(task, time=self.time, **self._binning)
        return periods(replace(task, target=None), time=self.time)

    @cached_property
    def kept(self) -> Task:
        """The task, less the columns that the audit drops."""
        selected = set(self.audit.selected or ())
        if not selected:
            raise FsqlError("The audit keeps no column.")
        features = tuple(name for name in self.task.features if name in selected)
        missing = {name: codes for name, codes in self.task.missing.items() if name in selected}
        return replace(self.task, features=features, missing=missing)

    @cached_property
    def sample(self) -> Rows:
        """Rows for the models."""
        size = max(_FEWEST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.kept.features)))
        return load_rows(self.kept, size, also=[name for name in (self.time, self.groups) if name])

    def on_sample(self, name: str, at: Ints | None = None, **options: Any) -> Outcome:
        """A method's result for the kept columns, on the sample or on its rows at `at`."""
        if name == "stability":
            options["groups"] = self.groups
        return runner.rank(registry.find(name), self.sample.as_task(self.kept, at), **options)

    def curve(self) -> Curve:
        """How a linear model does on the first columns in CMIM's order.

        The order is chosen anew on each fold's training rows. Chosen once on all rows, it would make
        noise look predictive in a wide table.
        """
        rows = TrainingRows.of(self.kept, self.sample, Holdout(5, self.groups, self.time))
        model = choose_model(self.kept, scoring="balanced_accuracy" if rows.classes > 2 else None)
        model, folds = cross_validation(model, rows)
        with one_blas_thread():  # on fits this small, BLAS threads mostly wait for each other
            by_fold = [self._fold_scores(model, rows, fold) for fold in folds if np.ptp(rows.y[fold[1]])]
        if len(by_fold) < 2:
            raise FsqlError("There are too few rows of each label to cross-validate.")
        subsets = {
            size: {"score": float(np.mean(scores)), "cv_scores": list(scores)}
            for size, scores in enumerate(zip(*by_fold, strict=True), 1)
        }
        name = "logistic regression" if model.classification else "ridge regression"
        return Curve(subsets, model.score_name, name)

    def _fold_scores(self, model: Model, rows: TrainingRows, fold: Fold) -> list[float]:
        largest = min(_LARGEST_SUBSET, len(rows.features))
        order = self.on_sample("cmim", fold[0], k=largest).ranking[:largest]
        fitted = FoldModel(model, rows.only([rows.features.index(row.feature) for row in order]), fold)
        return [fitted.fit(range(size)).score() for size in range(1, largest + 1)]


def _without_weak_items(answer: Outcome, audit: Request) -> tuple[Outcome, Request]:
    """Only the best sparse features are shown, since the audit reads them as plain columns."""
    items = [row.feature for row in answer.ranking if row.feature in audit.task.table.items]
    if not (weak := set(items[_MOST_ITEMS:]) - set(answer.selected or ())):
        return answer, audit
    warning = f"The {len(weak):,} weakest of {len(items):,} sparse features are left out of this report."
    details = answer.details | {"warnings": [*answer.details.get("warnings", ()), warning]}
    ranking = [row for row in answer.ranking if row.feature not in weak]
    task = replace(audit.task, features=tuple(name for name in audit.task.features if name not in weak))
    shown = tuple(name for name in audit.columns if name not in weak)
    return replace(answer, ranking=ranking, details=details), replace(audit, task=task, columns=shown)


def _with_sentinels(task: Task, sentinels: Mapping[str, Sequence[Any]]) -> Task:
    """The task with the features' sentinels as missing codes, so that they distort no picture."""
    codes = {
        name: [*task.missing.get(name, ()), *found]
        for name, found in sentinels.items()
        if name != task.target
    }
    return replace(task, missing={**task.missing, **columns.describe(task, {"missing": codes}).missing})
