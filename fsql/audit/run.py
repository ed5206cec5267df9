"""The audit: counts over all rows, a close look at a sample, and a verdict for each column."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fsql.audit import FLAGS
from fsql.audit.drift import Timeline
from fsql.audit.duplicates import find_duplicates
from fsql.audit.identifiers import find_number_id, find_text_id
from fsql.audit.leaks import find_leak, presence_matters
from fsql.audit.profile import Profile, profile
from fsql.audit.redundancy import find_redundant
from fsql.audit.sample import Column, repeats
from fsql.methods.base import FeatureScore, Outcome, Task
from fsql.options import positive, whole
from fsql.rows import Rows, load_rows
from fsql.run import as_list
from fsql_udfs.arrays import Ints
from fsql_udfs.errors import FsqlError, choose
from fsql_udfs.values import value_at

MOST_COLUMNS = 20_000
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 1_000, 10_000_000
_KEPT_DESPITE = ("drift", "numbers_as_text")
_PREDICTS = 0.01  # a relevance that is clearly above none


@dataclass
class _Verdict:
    """One column, and the reason for each flag that it has earned."""

    row: FeatureScore
    profile: Profile
    stored: Column  # a row for each row drawn
    column: Column  # a row for each unit of weight
    reasons: dict[str, str] = field(default_factory=dict)
    stand_in: str | None = None

    def note(self, flag: str, reason: str | None) -> None:
        if reason:
            self.reasons[flag] = reason

    def dropped(self, allowed: Sequence[str]) -> bool:
        return any(flag not in allowed for flag in self.reasons)


def audit(
    task: Task,
    *,
    time: str | None = None,
    mostly_null: float = 0.7,
    redundancy: float = 0.95,
    leak: float = 0.88,
    drift: float = 0.2,
    allow: str | Sequence[str] = (),
    max_rows: int | None = None,
) -> Outcome:
    """Flag each column's faults, and keep the columns that have none but drift or numbers stored as text.

    Args:
        time: the column over which to look for drift.
        mostly_null: the share of missing values from which a column is flagged.
        redundancy: the association from which one column stands in for another.
        leak: the share of a class label's variation from which a column that explains it is a leak.
        drift: the population stability index from which a column has drifted.
        allow: further flags that do not drop a column.
        max_rows: the rows in which to look for leaks, redundancy, drift and numeric identifiers.
    """
    mostly_null, drift = positive("mostly_null", mostly_null, 1), positive("drift", drift)
    redundancy, leak = positive("redundancy", redundancy, 1), positive("leak", leak, 1)
    allowed = [*_KEPT_DESPITE, *(choose("flag", flag, FLAGS) for flag in as_list(allow))]
    if time is not None and not isinstance(time, str):
        raise FsqlError(f"time must be the name of a column, not {time!r}.")
    if len(task.features) > MOST_COLUMNS:
        raise FsqlError(f"The audit compares at most {MOST_COLUMNS:,} columns. Narrow them with features=.")
    fitting = max(_FEWEST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(task.features)))
    max_rows = fitting if max_rows is None else whole("max_rows", max_rows, 2)

    outcome, profiles = profile(task)
    rows = load_rows(task, max_rows, also=as_list(time)) if outcome.rows else None
    if rows is None or not len(rows.x):
        raise FsqlError(f"{task.table.name} has no rows{' with a label' if task.target else ''} to audit.")
    kinds = task.table.columns
    each = None if rows.weights is None else repeats(rows.weights, max_rows)

    def weighted(column: Column) -> Column:
        return column if each is None else column.take(each)

    verdicts = []
    for row in outcome.scores:
        stored = Column.of(row.feature, kinds[row.feature], rows.arrow[row.feature])
        verdicts.append(_Verdict(row, profiles[row.feature], stored, weighted(stored)))
        _judge_alone(verdicts[-1], outcome.rows, len(rows.x) / outcome.rows, mostly_null)
    varying = [verdict for verdict in verdicts if not verdict.row.constant]
    if task.target is not None and rows.y is not None:
        label = weighted(Column(task.target, kinds[task.target], rows.y))
        _judge_against_label(varying, label, rows, each, leak)
    if time is not None:
        timeline = Timeline(
            time, kinds[time], rows.arrow[time] if each is None else rows.arrow[time].take(each)
        )
        for verdict in varying:
            if "id" not in verdict.reasons:
                verdict.row.extra["psi"], reason = timeline.find_drift(verdict.column, drift)
                verdict.note("drift", reason)
    _judge_together(task, varying, redundancy, allowed)

    for verdict in verdicts:
        flags = [flag for flag in FLAGS if flag in verdict.reasons]
        found = {"flags": flags, "stand_in": verdict.stand_in, "null_share": verdict.profile.missing}
        verdict.row.extra = found | ({} if time is None else {"psi": verdict.row.extra.get("psi")})
        verdict.row.note = (
            "; ".join(dict.fromkeys(map(verdict.reasons.__getitem__, flags))) or verdict.row.note
        )
    outcome.selected = [v.row.feature for v in _best_first(verdicts) if not v.dropped(allowed)]
    outcome.details = {"rows_examined": len(rows.x)}
    return outcome


def _judge_alone(verdict: _Verdict, rows: int, sampled_share: float, mostly_null: float) -> None:
    """Flags that need no other column."""
    missing, stored = verdict.profile.missing, verdict.stored
    if verdict.row.constant:
        verdict.note("constant", "missing in every row" if missing else "the same value in every row")
    if missing >= mostly_null:
        share = "every row" if verdict.row.constant else f"{np.floor(1000 * missing) / 10:g}% of rows"
        verdict.note("mostly_null", f"missing in {share}")
    elif verdict.row.constant:
        pass
    elif stored.kind.ordered:
        verdict.note("id", find_number_id(stored, sampled_share, (verdict.row.score or 0) > _PREDICTS))
    else:
        verdict.note("id", find_text_id(verdict.profile.distinct, rows * (1 - missing)))
    if stored.from_text and not {"id", "constant"} & set(verdict.reasons):
        verdict.note("numbers_as_text", "numbers stored as text, so scored as categories: cast it")


def _judge_against_label(
    verdicts: Sequence[_Verdict], label: Column, rows: Rows, each: Ints | None, threshold: float
) -> None:
    def spell(row: int) -> str:
        value = value_at(rows.arrow[label.name], row if each is None else each[row])
        return repr(value) if isinstance(value, str) else str(value)

    for verdict in verdicts:
        column = verdict.column
        if each is not None and not column.kind.ordered and "id" in verdict.reasons:
            continue  # a weight repeats the identifier along with its label
        verdict.note("leak", find_leak(column, label, threshold, spell))
        if set(verdict.reasons) == {"mostly_null"} and presence_matters(column, label):
            verdict.reasons["mostly_null"] += ", but whether it is filled is related to the label"


def _judge_together(
    task: Task, verdicts: Sequence[_Verdict], threshold: float, allowed: Sequence[str]
) -> None:
    """Duplicates, and then redundancy among the columns that would stay."""
    duplicates = find_duplicates(task.table, {verdict.row.feature: _look(verdict) for verdict in verdicts})
    staying = [
        verdict.column
        for verdict in _best_first(verdicts)
        if not verdict.dropped(allowed) and verdict.row.feature not in duplicates
    ]
    replaced: Mapping[str, tuple[str, str]] = find_redundant(staying, threshold)
    for verdict in verdicts:
        original = duplicates.get(verdict.row.feature, verdict.row.feature)
        if original != verdict.row.feature:
            verdict.stand_in = original
            verdict.note("duplicate", f"the same values as {original!r}")
        if original in replaced:
            verdict.stand_in, relation = replaced[original]
            verdict.note("redundant", f"redundant with {verdict.stand_in!r} ({relation})")


def _look(verdict: _Verdict) -> Hashable:
    """Something that is equal for duplicates, and seldom otherwise."""
    column = verdict.stored
    values = np.where(column.present, column.values + 0.0, np.nan)  # one spelling of zero and of NaN
    rare = len(column.counts) == 1  # the sample shows nothing, so go by the counts
    counts = (verdict.profile.distinct, round(verdict.row.score or 0, 12)) if rare else None
    return column.kind.ordered and not column.from_text, hash(values.tobytes()), counts


def _best_first(verdicts: Sequence[_Verdict]) -> list[_Verdict]:
    """The most relevant first, then the fullest; ties keep the table's order."""
    return sorted(verdicts, key=lambda v: (-round(v.row.score or 0, 10), v.profile.missing))
