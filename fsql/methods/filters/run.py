"""Scoring every column of a table from one scan."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fsql.methods.base import FeatureScore, Outcome, Task
from fsql_udfs.errors import FsqlError, choose
from fsql_udfs.levels import BALANCED, check_bins
from fsql_udfs.scan import Key, Scan
from fsql_udfs.scores import Score
from fsql_udfs.scores.scored import compute
from fsql_udfs.summaries import Summaries

_ALWAYS_AT_ONCE = 128  # columns
_VALUES_AT_ONCE = 25_000_000  # that exact summaries may hold: about 1 GB
_VALUES_A_COLUMN = 200_000


def score_table(task: Task, score: Score, **options: Any) -> Outcome:
    """One score of every feature."""
    ((_, outcome),) = score_segments(task, (), score, **options)
    return outcome


def score_segments(task: Task, by: Sequence[str], score: Score, **options: Any) -> list[tuple[Key, Outcome]]:
    """One score of every feature in every segment."""
    check_options(options)
    outcomes: dict[Key, Outcome] = {}
    for features in column_batches(task):
        scan = task.table.reduce(
            Scan(features, task.target if score.labelled else None, task.weight, score.family, by)
        )
        for key, outcome in score_scan(scan, score, **options):
            if outcomes.setdefault(key, outcome) is not outcome:
                outcomes[key].scores += outcome.scores
    return list(outcomes.items())


def check_options(options: dict[str, Any]) -> None:
    """Refuse bad options before any row is read."""
    check_bins(options.get("bins"))
    if "binning" in options:
        from fsql_udfs.binning import BINNINGS

        options["binning"] = choose("binning", options["binning"], [BALANCED, *BINNINGS])
    if not isinstance(options.get("corrected", True), bool):
        raise FsqlError(f"corrected must be true or false, not {options['corrected']!r}.")


def score_scan(scan: Scan, score: Score, **options: Any) -> Iterator[tuple[Key, Outcome]]:
    """The outcome of each segment of a finished scan."""
    tested = True
    if "binning" in options:
        from fsql_udfs.binning import SUPERVISED

        tested = options["binning"] not in SUPERVISED
    rows = (row for part in scan.map(lambda batch: _rows(batch, score, tested, options)) for row in part)
    for key in scan.segments:
        found = list(zip(scan.features, rows, strict=False))
        yield key, Outcome([FeatureScore(name, *row[2:]) for name, row in found], *found[0][1][:2])


def _rows(summaries: Summaries, score: Score, tested: bool, options: dict[str, Any]) -> list[tuple[Any, ...]]:
    """For each summary: the rows used and skipped, then the fields of a `FeatureScore` after its name."""
    scored = compute(score, summaries, **options)
    if not tested:
        scored.test = None
    test, values = scored.tested(), scored.values
    merits = {"from_zero": np.abs(values), "from_half": np.abs(2 * values - 1)}.get(score.direction, values)
    if score.by_p_value and tested:
        merits = 0.0 - test.log10_p
    numbers = (values, merits, np.full(len(values), np.nan), test.p_value, test.log10_p, scored.n)
    nullable = ([None if math.isnan(value) else value for value in column.tolist()] for column in numbers)
    counts = (summaries.headers[name].tolist() for name in ("rows", "skipped"))
    return list(zip(*counts, *nullable, scored.notes(), scored.constant.tolist(), strict=True))


def column_batches(task: Task) -> list[Sequence[str]]:
    """All features at once, unless their exact summaries could outgrow memory."""
    size = len(task.features)
    if size > _ALWAYS_AT_ONCE:
        rows = sum(task.table.count())
        size = max(_ALWAYS_AT_ONCE, _VALUES_AT_ONCE // max(1, min(rows, _VALUES_A_COLUMN)))
    return [task.features[start : start + size] for start in range(0, len(task.features), size)]
