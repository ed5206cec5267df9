"""Which columns a model may use, judged on all rows, and the sample on which to choose among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from fsql.audit.run import audit
from fsql.common.checks import whole
from fsql.common.values import as_list
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.sampling import MOST_ROWS, draw
from fsql.core.task import Task
from fsql.engines.base import MOST_CLASSES
from fsql.learn.folds import Holdout
from fsql.learn.training import TrainingRows
from fsql.learn.trees.bins import bin_columns
from fsql.learn.trees.boosting import BINS
from fsql.methods.auto.booster import Booster
from fsql.methods.auto.proposals import find_pairs
from fsql.methods.auto.sparse import narrow_items
from fsql_udfs.common.arrays import Array

_DROPPING = {"leak": "leak", "id": "key", "constant": "constant", "duplicate": "copy"}  # flag: word
_CELLS, _FEWEST_ROWS, _ROWS_BY_CLASSES = 20_000_000, 10_000, 500_000  # limits of the sample
_WIDEST = 400  # columns that are drawn, where more would leave too few rows
_TREND = 0.1  # of the best column's relevance, from which a date may be used
_PERIOD = re.compile(r"(19|20)\d\d[-/]?(\d\d?([-/]\d\d?)?|[QWMH]\d\d?)", re.IGNORECASE)  # 2024-01, 2024Q1


@dataclass(frozen=True)
class Screened:
    """What is left of a table for the search."""

    audit: Outcome
    dropped: dict[str, str]  # the reason for each column that no model should use
    not_drawn: dict[str, bool]  # the weaker columns of a very wide table; False if known not to beat chance
    fillers: set[str]  # sparse features that do not beat chance, and were drawn only to reach `k`
    suspects: list[str]  # far stronger than all others, but not proved leaks
    rows: TrainingRows  # the other columns, in an order that depends only on their values
    bins: Array  # features by rows


def screen(
    task: Task,
    holdout: Holdout,
    k: int | None,
    fixed: Sequence[str],
    allow: Sequence[str],
    max_rows: int | None,
) -> Screened:
    """Audit the table, drop what the audit or the passing of time rules out, and draw the rest."""
    task, not_drawn, fillers = narrow_items(task, k, [*fixed, *allow])
    task = replace(task, features=tuple(sorted(task.features)))  # of two copies, the first name stays
    if task.table.billed:  # the audit's sample and the search's are then both taken from this one
        limit = _row_limit(task, len(task.features)) if max_rows is None else whole("max_rows", max_rows, 2)
        columns = [*task.features, task.label, *as_list(task.weight), *holdout.columns]
        draw(task, list(dict.fromkeys(columns)), max(limit, _FEWEST_ROWS))
        max_rows = limit if len(task.features) <= _WIDEST else max_rows
    found = audit(task, time=holdout.time, redundancy=1, allow=[*allow, "redundant", "mostly_null"])
    ranked = sorted(found.ranking, key=lambda row: -(row.score or 0))
    passed = {*(found.selected or ()), *fixed}
    dropped = {row.feature: _audit_reason(row) for row in ranked if row.feature not in passed}
    ranked = [row for row in ranked if row.feature in passed] or ranked[:1]  # the rows need a column
    suspects = [row.feature for row in ranked if "suspect" in row.extra["flags"]]
    names, narrowed = [row.feature for row in ranked], list[str]()
    if max_rows is None and len(names) > _WIDEST and found.rows > _row_limit(task, len(names)):
        names, narrowed = _narrow(task, holdout, names, fixed)
    rows, bins = _draw(task, holdout, names, max_rows)

    ordinary = max((row.score or 0 for row in ranked if row.feature not in suspects), default=0)
    settled = {*fixed, *allow, *narrowed, *dropped}
    for row in ranked:
        if row.feature in settled:
            continue
        if (row.score or 0) < _TREND * ordinary and _holds_dates(rows.arrow[row.feature]):
            dropped[row.feature] = (
                "date: later rows will fall outside its range, and it shows no strong trend"
            )
        elif "unstable" in row.extra["flags"] and _fails_later(rows, bins, rows.features.index(row.feature)):
            dropped[row.feature] = f"unstable: {row.note}, so it misleads on later rows"
    suspects = [name for name in suspects if name not in dropped]
    not_drawn |= {name: name not in fillers for name in narrowed}
    return Screened(found, dropped, not_drawn, fillers, suspects, rows, bins)


def _audit_reason(row: FeatureScore) -> str:
    return f"{next(word for flag, word in _DROPPING.items() if flag in row.extra['flags'])}: {row.note}"


def _row_limit(task: Task, columns: int) -> int:
    """The default `max_rows`. Unlike in `training.row_limit`, a category counts as one column."""
    classes = len(task.row_table.class_counts(task.label, MOST_CLASSES) or ()) if task.classification else 1
    return max(_FEWEST_ROWS, min(MOST_ROWS, _CELLS // columns, _ROWS_BY_CLASSES // max(classes, 1)))


def _draw(
    task: Task, holdout: Holdout, names: Sequence[str], max_rows: int | None
) -> tuple[TrainingRows, Array]:
    """A sample and its bins. Sorting the columns by their values keeps names and order from breaking ties."""
    limit = _row_limit(task, len(names)) if max_rows is None else max_rows
    rows = TrainingRows.load(replace(task, features=tuple(names)), limit, holdout)
    bins = bin_columns(rows.x, rows.categorical, rows.within_strata, BINS)
    keys = [
        (sha256(column).digest(), values[:100].tobytes())
        for column, values in zip(bins, rows.x.T, strict=True)
    ]
    order = sorted(range(len(names)), key=keys.__getitem__)
    return rows.only(order), bins[order]


def _narrow(
    task: Task, holdout: Holdout, names: list[str], fixed: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The most relevant columns, with those that a small sample shows to matter in pairs; and the others."""
    rows, bins = _draw(task, holdout, names, None)
    position = {name: at for at, name in enumerate(rows.features)}
    pairs = find_pairs(Booster(rows, bins), [position[name] for name in names])
    kept = {*fixed, *names[:_WIDEST], *(rows.features[column] for column in chain(*pairs))}
    return [name for name in names if name in kept], [name for name in names if name not in kept]


def _holds_dates(column: pa.ChunkedArray) -> bool:
    """Whether a column holds dates, or periods written as text."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        return True
    values = pc.drop_null(column[:200]).to_pylist()
    return bool(values) and all(isinstance(value, str) and _PERIOD.fullmatch(value) for value in values)


def _fails_later(rows: TrainingRows, bins: Array, column: int) -> bool:
    """Whether a model of one column, fitted on the past, fails on the rows of some later period."""
    booster = Booster(rows.only([column]), bins[[column]])
    return any(not booster.boost([0], fold)[1].any() for fold in range(len(booster.folds)))
