"""Running a checked request: score each segment, then rank the scores and apply the keep rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fsql.common.values import plain
from fsql.core.method import Method
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.score_grid import ScoreGrid, as_records
from fsql.core.task import Task
from fsql.engines.segments import segments
from fsql.execution import columns, ranking, scans
from fsql.execution.keep import NOISE, beats_chance
from fsql.execution.request import Request, named_columns
from fsql_udfs.accumulators.segments import Key, ascending
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.kinds import NESTED_NOTE, Kind
from fsql_udfs.scores import SCORES
lazy from fsql.execution.significance import related_columns


def rank(method: Method, task: Task, **options: Any) -> Outcome:
    """Run a method, or the audit, from inside another one, with the options of `Client.rank`.

    The outcome's `ranking` holds every feature, best first, and its `selected` is never None.
    """
    return outcome_of(Request.on(method, task, options))


def select(method: Method, task: Task, **options: Any) -> Outcome:
    """As `rank`, but like `Client.select`: without a keep rule, only what beats chance is kept."""
    return outcome_of(replace(Request.on(method, task, options), selecting=True))


def outcome_of(request: Request) -> Outcome:
    """The ranked outcome of a request without `by`."""
    return _rank_and_keep(request, score(request)).outcome()


def run(request: Request) -> ScoreGrid:
    """Everything that a user's call returns."""
    grid, task = score(request), request.task
    if request.method.reads == "summaries":  # what the scan did not show takes another query
        task = replace(task, **{name: getattr(task, name) or found for name, found in grid.details.items()})
        if (task.target and not task.problem) or (task.weight and not task.weight_kind):
            task = columns.settle(task)
    return finish(request, replace(grid, details=plain(columns.decisions(task))))


def score(request: Request) -> ScoreGrid:
    """The method's scores in each segment, in the order of the features."""
    task, by = request.task, request.by
    if request.method.reads == "summaries" and task.features:
        one_column = SCORES[request.method.name]
        return scans.score_segments(task, by, one_column, request.tests_chance, **request.options)
    return _grid(_call_on_segments(request) if by else {(): _call(request, task)}, by, task.features)


def finish(request: Request, grid: ScoreGrid) -> ScoreGrid:
    """Add the nested columns to the scores, rank them, and apply the keep rules."""
    task = request.task
    if not any(one.rows for one in grid.outcomes):
        labelled = f" with a value in {task.target!r}" if any(grid.each("rows_skipped")) else ""
        raise FsqlError(f"{task.table.name} has no rows{labelled}, so there is nothing to score.")
    return _rank_and_keep(request, _with_nested(request, grid))


def _call(request: Request, task: Task) -> Outcome:
    """Call the method's function on the whole table, or on one segment."""
    if not task.features:
        return Outcome([], *task.table.count(task.target))
    outcome = request.method.function(task, **request.options)
    return _without_noise(request, task, outcome) if request.tests_chance else outcome


def _call_on_segments(request: Request) -> dict[Key, Outcome]:
    """A segment with too few rows gets a note in place of scores. If all have too few, the run fails."""
    task, outcomes, failures = request.task, {}, []
    named = named_columns(task.table, request.options).values()
    needed = [*task.features, *filter(None, [task.target, task.weight]), *named]
    for key, table in segments(task.row_table, request.by, needed):
        try:
            own = replace(task, table=table)  # sampling weights are scaled to its own effective rows
            outcomes[key] = _call(request, columns.settle(own) if task.weight_kind == "sampling" else own)
        except FsqlError as error:
            failures.append(FsqlError(f"In segment {dict(zip(request.by, key, strict=True))}: {error}"))
            if not isinstance(error, TooFewRowsError):
                raise failures[-1] from error
            unscored = [FeatureScore(name, note=str(error)) for name in task.features]
            outcomes[key] = Outcome(unscored, *table.count(task.target), selected=[])
    if failures and len(failures) == len(outcomes):
        raise failures[0]
    return outcomes


def _grid(outcomes: Mapping[Key, Outcome], by: Sequence[str], features: Sequence[str]) -> ScoreGrid:
    """The segments in ascending order, each with a score for every feature."""
    keys, complete = list(outcomes), []
    keys = [keys[at] for at in ascending(keys)]
    for key in keys:
        found = {row.feature: row for row in outcomes[key].ranking}
        scores = [found.get(name) or FeatureScore(name) for name in features]
        complete.append(replace(outcomes[key], ranking=scores))
    return ScoreGrid.of(complete, by, keys)


def _without_noise(request: Request, task: Task, outcome: Outcome) -> Outcome:
    """The outcome, with only those of the method's columns selected that beat chance."""
    grid = _rank_and_keep(request, _grid({(): outcome}, (), task.features))
    (wanted,), ranked = grid.selected(), grid.records[0]
    related = set(request.options.get("fixed", ()))
    if set(wanted) - related:
        sample_only = request.method.reads == "rows"
        related |= related_columns(task, ranked, wanted, request.options.get("max_rows"), sample_only)
    noise = set(wanted) - related
    scores = [replace(row, note=NOISE) if row.feature in noise else row for row in outcome.ranking]
    return replace(outcome, ranking=scores, selected=[name for name in wanted if name in related])


def _with_nested(request: Request, grid: ScoreGrid) -> ScoreGrid:
    """Add a record with a note for each nested column, since no method scores those."""
    scored = np.array([request.task.table.columns[name] is not Kind.NESTED for name in request.columns])
    if scored.all() or not grid.keys:
        return grid
    given = {name for extra in grid.records["extra"][0] for name in extra or ()}
    extra = {name: value for name, value in {"flags": [], "reason": NESTED_NOTE}.items() if name in given}
    nested = as_records([FeatureScore(name, n=0, note=NESTED_NOTE, extra=extra) for name in request.columns])
    records = np.tile(nested, (len(grid.keys), 1))
    records[:, scored] = grid.records
    return replace(grid, records=records)


def _rank_and_keep(request: Request, grid: ScoreGrid) -> ScoreGrid:
    """Sort each segment's scores, and mark what is kept. Keep rules override a method's own choice."""
    records, outcomes = ranking.rank(grid.records), grid.outcomes
    kept = request.keep.apply(records, request.method.direction)
    if request.keep.rules:
        for at, one in enumerate(outcomes):
            if one.barred:
                kept[at] &= [name not in one.barred for name in records["feature"][at]]
        outcomes = [one if one.selected is None else replace(one, selected=None) for one in outcomes]
    elif request.selecting:
        kept &= records["importance"] != 0
        if request.method.reads == "summaries" and request.tests_chance:
            by_chance = kept & ~beats_chance(records)
            records["note"][by_chance & np.equal(records["note"], np.array(None))] = NOISE
            kept &= ~by_chance
    chosen_by_method = [at for at, one in enumerate(outcomes) if one.selected is not None]
    kept[chosen_by_method] = records["selected"][chosen_by_method]
    records["selected"] = kept
    return replace(grid, records=records, outcomes=outcomes)
