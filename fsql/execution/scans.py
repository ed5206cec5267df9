"""The one-column scores: every column of every segment is scored from one scan."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import ceil
from typing import Any

import numpy as np

from fsql.common.checks import flag
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.score_grid import ScoreGrid, as_records
from fsql.core.task import Task
from fsql.engines.base import Table
from fsql.engines.nested.scan import SparseScan
from fsql.engines.nested.table import ExpandedTable
from fsql.execution.columns import settle
from fsql.execution.problem import CLASSIFICATION, problem_from_moments
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.accumulators.segments import ascending
from fsql_udfs.accumulators.summaries import Summaries, weighting
from fsql_udfs.binning.levels import BALANCED, check_bins
from fsql_udfs.common import budgets
from fsql_udfs.common.arrays import Array
from fsql_udfs.common.errors import FsqlError, OverBudgetError, choose
from fsql_udfs.common.layouts import Family
from fsql_udfs.scores import Score, notes
from fsql_udfs.scores.scored import chance_p, compute
lazy from fsql_udfs.binning.rules import BINNINGS, SUPERVISED

_NOTES = np.array([text for _, text in sorted(notes.TEXTS.items())], object)
_ALWAYS_AT_ONCE, _BILLED_AT_ONCE = 128, 240  # columns
_VALUES_AT_ONCE = 25_000_000  # that exact summaries may hold: about 1 GB
_VALUES_A_COLUMN = 200_000
_MOST_SEGMENT_BATCHES = 256


def score_segments(
    task: Task, by: Sequence[str], score: Score, tested: bool = False, **options: Any
) -> ScoreGrid:
    """One score of every feature in every segment; if `tested`, with its test against chance."""
    check_options(options)
    task = task.codes_as_levels() if "bins" in score.options else task.codes_as_nulls()
    first, *others = grids = _grids(task, by, score, tested, options)
    if any(other.keys != first.keys for other in others):
        raise FsqlError(f"The segments of {task.table.name} changed while it was read. Store its rows first.")
    if not others:
        return first
    records = np.hstack([one.records for one in grids])
    if task.table.items and len(records):
        place = {name: at for at, name in enumerate(records["feature"][0])}
        records = records.take([place[name] for name in task.features], axis=1)
    return replace(first, records=records)


def _grids(
    task: Task, by: Sequence[str], score: Score, tested: bool, options: dict[str, Any]
) -> list[ScoreGrid]:
    """The grids of scans that cover all features between them."""
    table, segment_batches = task.table, 1

    def scored(scan: Scan | SparseScan, weight_kind: str | None = task.weight_kind) -> ScoreGrid:
        return score_scan(scan, score, tested, weight_kind=weight_kind, **options)

    def grid_of(features: Sequence[str]) -> ScoreGrid:
        """If the segments of a single feature do not fit, it takes a pass for each batch of them."""
        nonlocal segment_batches
        scan = scan_for(replace(task, features=tuple(features)), by, score)
        divisible = by and len(features) == 1 and isinstance(table, Table) and not table.billed
        while True:
            try:
                if segment_batches == 1:
                    return scored(table.reduce(scan))
                return _in_segment_batches(task, scan, segment_batches, scored)
            except OverBudgetError:
                if not divisible or segment_batches == _MOST_SEGMENT_BATCHES:
                    raise
            segment_batches *= 2
            gc.collect()

    plain = tuple(name for name in task.features if name not in table.items)
    grids = in_passes(replace(task, features=plain), grid_of)
    if isinstance(table, ExpandedTable):
        label = task.target if score.labelled else None
        for names, items in table.grouped(task.features):
            sparse = SparseScan(names, items, score, label, task.weight, by)
            grids.append(scored(table.base.reduce(sparse)))
    return grids


def _in_segment_batches(task: Task, scan: Scan, count: int, scored: Callable[..., ScoreGrid]) -> ScoreGrid:
    """The grid of an empty scan, from `count` passes. No one pass can tell what the label or weights are."""
    kind = task.weight_kind or (task.weight and settle(task).weight_kind)
    batches = (task.row_table.segment_batch(scan.by, number, count, ()) for number in range(count))
    grids = [scored(batch.reduce(scan), weight_kind=kind) for batch in batches]
    keys = [key for one in grids for key in one.keys]
    outcomes = [own for one in grids for own in one.outcomes]
    order = ascending(keys)
    records = np.vstack([one.records for one in grids])[order]
    return ScoreGrid(scan.by, [keys[at] for at in order], records, [outcomes[at] for at in order])


def scan_for(task: Task, by: Sequence[str], score: Score) -> Scan:
    """An empty scan of what a score needs."""
    label = task.target if score.labelled else None
    return Scan(task.features, label, task.weight, score.family, by, score.numbers_only)


def check_options(options: dict[str, Any]) -> None:
    """Refuse bad options before any row is read, and put the others in their standard form, in place."""
    check_bins(options.get("bins"))
    if "binning" in options:
        options["binning"] = choose("binning", options["binning"], [BALANCED, *BINNINGS])
    if "corrected" in options:
        options["corrected"] = flag("corrected", options["corrected"])


def score_scan(scan: Scan | SparseScan, score: Score, tested: bool = False, **options: Any) -> ScoreGrid:
    """The scores of a finished scan, with its segments in order and its columns not yet ranked."""
    if "binning" in options:
        score = replace(score, test=None, by_p_value=False) if options["binning"] in SUPERVISED else score
    if scan.weight and scan.by and not options.get("weight_kind"):  # one kind for all segments
        kinds = scan.map(lambda summaries: weighting(summaries).kind)
        options["weight_kind"] = "sampling" if "sampling" in kinds else "frequency"
    scan.sort_segments()
    records = np.tile(as_records([FeatureScore("")]), (len(scan.segments), len(scan.features)))
    records["feature"] = np.array(scan.features, object)
    counts = {name: np.empty(records.size, np.int64) for name in ("rows", "skipped")}
    labels: set[int] = set()
    details: dict[str, Any] = {"weight_kind": options["weight_kind"]} if options.get("weight_kind") else {}
    start = 0

    def examine(summaries: Summaries) -> dict[str, Array]:
        """Score a batch. Also note what it shows of the label and weights, which spares later queries."""
        if scan.weight:
            details.setdefault("weight_kind", weighting(summaries).kind)
        if scan.family != Family.PAIRS:
            few = np.diff(summaries.y_starts).max(initial=0) <= 2
            labels.update(summaries.y_keys.tolist() if few else range(3))
        elif scan.target and not scan.by and (problem := problem_from_moments(summaries)):
            details["problem"] = problem
        return _fields(summaries, score, tested, options)

    for batch in scan.map(examine):
        for name, values in batch.items():
            (counts[name] if name in counts else records.ravel()[name])[start : start + len(values)] = values
        start += len(values)
    rows, skipped = (each[:: len(scan.features)].tolist() for each in counts.values())
    outcomes = list(map(cache(partial(Outcome, [])), rows, skipped))  # equal ones are shared, to save time
    details |= {"problem": CLASSIFICATION} if len(labels) == 2 else {}
    return ScoreGrid(scan.by, scan.segments, records, outcomes, details)


def _fields(summaries: Summaries, score: Score, tested: bool, options: dict[str, Any]) -> dict[str, Array]:
    """For each summary: the fields of its record, and the rows used and skipped."""
    found = compute(score, summaries, **options)
    values, p_value, log10_p = found["value"], found["p_value"], found["log10_p"]
    merits = {"from_zero": np.abs(values), "from_half": np.abs(2 * values - 1)}.get(score.direction, values)
    return {
        "score": values,
        "merit": 0.0 - log10_p if score.by_p_value else merits,
        "p_value": p_value,
        "log10_p": log10_p,
        "chance": chance_p(score, summaries, **options) if tested else np.full(len(values), np.nan),
        "n": found["n"],
        "note": _NOTES[found["note"]],
        "constant": found["constant"],
        "rows": summaries.headers["rows"],
        "skipped": summaries.headers["skipped"],
    }


def in_passes[Answer](task: Task, read: Callable[[Sequence[str]], Answer]) -> list[Answer]:
    """`read` of each batch of the features. It should scan them, and keep no summary.

    A batch whose summaries outgrow the budget is read again in halves, unless scans are billed.
    """
    answers: list[Answer] = []
    left, size = task.features, _columns_at_once(task)
    while left:
        try:
            answers.append(read(left[:size]))
            left = left[size:]
            continue
        except OverBudgetError:
            if min(size, len(left)) == 1 or task.table.billed:
                break
        size = ceil(min(size, len(left)) / 2)
        gc.collect()  # the traceback of a thread's error holds the scan in a cycle
    if left:
        raise OverBudgetError(
            f"The summaries of column {left[0]!r} do not fit in {budgets.current() / 2**20:,.0f} MiB, which "
            "all running queries share. Score fewer columns or segments at a time, use fewer threads, or "
            "raise DuckDB's memory_limit."
        )
    return answers


def map_summaries[Answer](task: Task, function: Callable[[Summaries], list[Answer]]) -> list[Answer]:
    """An answer for each feature, given a function that has one for each count summary of a batch."""

    def read(features: Sequence[str]) -> list[Answer]:
        scan = task.table.reduce(Scan(features, task.target, task.weight))
        return [answer for batch in scan.map(function) for answer in batch]

    return [answer for answers in in_passes(task, read) for answer in answers]


def _columns_at_once(task: Task) -> int:
    """All features, unless their exact summaries could be very large."""
    least = _BILLED_AT_ONCE if task.table.billed else _ALWAYS_AT_ONCE
    if len(task.features) <= least:
        return least
    rows = _VALUES_A_COLUMN if task.table.billed else sum(task.table.count())
    return max(least, _VALUES_AT_ONCE // max(1, min(rows, _VALUES_A_COLUMN)))
