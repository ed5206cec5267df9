"""The audit's entry point, which runs each check and gives a verdict for each column."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fsql.audit import FLAGS, WARNINGS, leaks
from fsql.audit.drift import Timeline
from fsql.audit.duplicates import find_duplicates
from fsql.audit.identifiers import find_id
from fsql.audit.profile import Profile, profile
from fsql.audit.redundancy import find_redundant
from fsql.audit.sample import SampledColumn, repeats
from fsql.audit.sentinels import find_sentinels
from fsql.common.checks import positive, whole
from fsql.common.values import as_list
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.rows import Rows, load_rows
from fsql.core.task import Task
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.common.arrays import Bools, Floats
from fsql_udfs.common.errors import FsqlError, TooFewRowsError, choose
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import MOST_WHOLE_NUMBERS
from fsql_udfs.common.values import value_at

MOST_COLUMNS = 20_000  # since every pair is compared
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 10_000, 1_000
_SAMPLE_VALUES = 10_000_000  # rows times columns; a wider table gets a smaller sample
_SMALL_TABLE = 100  # with fewer rows, a table with frequency weights is taken for a table of counts
_FEWEST_UNUSUAL = 10  # sampled rows that a marker or a correlation must rest on


@dataclass
class _Verdict:
    """One column, and the reason for each of its flags."""

    row: FeatureScore
    profile: Profile
    column: SampledColumn  # a value for each row drawn; sentinels are missing
    reasons: dict[str, str] = field(default_factory=dict)
    stand_in: str | None = None

    def note(self, flag: str, reason: str | None) -> None:
        if reason:
            self.reasons[flag] = reason


@dataclass(frozen=True)
class _Sample:
    """The sampled rows."""

    task: Task
    rows: Rows
    size: int
    sentinels: dict[str, list[Any]] = field(default_factory=dict)  # found so far, as `missing=` takes them

    @property
    def table_rows(self) -> int:
        """The number of rows that the sample was drawn from."""
        return self.rows.sampled_from or len(self.rows.x)

    def without_sentinels(self, column: SampledColumn) -> SampledColumn:
        """The column with its sentinel values set to missing. They are recorded in `sentinels`."""
        codes = find_sentinels(column)
        for code in codes:
            value = self.value(column.name, column.values == code)
            code = float(f"{code:.7g}") if code % 1 else int(code) if abs(code) < 2**63 else code
            plain = code if column.kind is Kind.NUMBER and not column.from_text else str(value)
            self.sentinels.setdefault(column.name, []).append(plain)
        return column.without(codes)

    def unweighted(self, columns: Sequence[SampledColumn], weights: Floats | None) -> list[SampledColumn]:
        """The columns with each row repeated in proportion to its weight."""
        each = repeats(weights, len(self.rows.x), self.size)
        return [column if weights is None else column.take(each) for column in columns]

    def at_level(self, name: str, marker: leaks.Marker) -> Bools:
        """Which rows hold a marker's level."""
        keys = keys_of(self.rows.arrow[name])
        return (keys >= marker.keys.start) & (keys <= marker.keys.stop - 1)

    def value(self, name: str, where: Bools) -> Any:
        """The stored value in the first row that `where` picks."""
        return value_at(self.rows.arrow[name], int(where.argmax()))

    def formatted(self, name: str, where: Bools) -> str:
        """That value, as text for a message."""
        if not where.any():
            return "a rare value"
        value = self.value(name, where)
        if isinstance(value, float):
            return f"{value:.7g}" if value % 1 else f"{value:.16g}"
        return repr(str(value)) if isinstance(value, str) or hasattr(value, "year") else str(value)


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
    """Flag each column's faults, and keep the columns that have none or only warnings.

    Args:
        time: the column over which to look for drift and for unstable relations.
        mostly_null: the share of missing values from which a column is flagged.
        redundancy: the association from which one column stands in for another.
        leak: the share of a class label's variation from which a column that explains it is a leak.
        drift: the population stability index from which a column has drifted.
        allow: flags that drop no column, and columns that no flag drops.
        max_rows: the rows in which to look for sentinels, redundancy and changes over time.
    """
    mostly_null, drift = positive("mostly_null", mostly_null, 1), positive("drift", drift)
    redundancy, leak = positive("redundancy", redundancy, 1), positive("leak", leak, 1)
    names = dict.fromkeys([*FLAGS, *task.table.columns])
    allowed = {choose("flag or column", name, names) for name in as_list(allow)}
    if time is not None and not isinstance(time, str):
        raise FsqlError(f"time must be the name of a column, not {time!r}.")
    if len(task.features) > MOST_COLUMNS:
        raise FsqlError(f"The audit compares at most {MOST_COLUMNS:,} columns. Narrow them with features=.")
    fitting = max(_FEWEST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_VALUES // len(task.features)))
    max_rows = fitting if max_rows is None else whole("max_rows", max_rows, 2)

    rows = load_rows(task, max_rows, also=as_list(time))
    if not len(rows.x):
        raise TooFewRowsError(f"{task.table.name} has no rows{' with a label' if task.target else ''}.")
    sample, label, unlabelled = _Sample(task, rows, max_rows), None, np.arange(0)
    if rows.y is not None:
        label = sample.without_sentinels(SampledColumn(task.label, task.table.columns[task.label], rows.y))
        unlabelled = np.unique(keys_of(rows.arrow[task.label].filter(~label.present)))
    verdicts = [
        _judge_alone(sample, found, values, mostly_null, label)
        for found, values in zip(profile(task, mostly_null, unlabelled), rows.x.T, strict=True)
    ]
    outcome = Outcome([verdict.row for verdict in verdicts], sample.table_rows, rows.skipped)
    varying = [verdict for verdict in verdicts if not verdict.row.constant]
    if label is not None:
        _judge_against_label(sample, varying, label, leak)
    if time is not None:
        _judge_over_time(sample, [v for v in varying if "id" not in v.reasons], label, time, drift)
    _judge_together(sample, varying, redundancy, allowed)

    for verdict in verdicts:
        flags = [flag for flag in FLAGS if flag in verdict.reasons]
        found = {"flags": flags, "stand_in": verdict.stand_in, "null_share": verdict.profile.missing}
        verdict.row.extra = found | ({} if time is None else {"psi": verdict.row.extra.get("psi")})
        reasons = dict.fromkeys(verdict.reasons[flag] for flag in flags)
        verdict.row.note = "; ".join(reasons) or verdict.row.note
    outcome.selected = [v.row.feature for v in _best_first(verdicts) if _stays(v, allowed)]
    outcome.details = {"rows_examined": len(rows.x), "sentinels": sample.sentinels}
    return outcome


def _stays(verdict: _Verdict, allowed: Collection[str]) -> bool:
    harmless = {*WARNINGS, *allowed}
    if verdict.profile.related is not False:
        harmless.add("mostly_null")
    return verdict.row.feature in allowed or harmless.issuperset(verdict.reasons)


def _judge_alone(
    sample: _Sample, found: Profile, values: Floats, mostly_null: float, label: SampledColumn | None
) -> _Verdict:
    """Flag what one column shows by itself: constant, mostly null, id, sentinel and numbers as text."""
    row, name, missing = found.row, found.row.feature, found.missing
    raw = SampledColumn.of(name, sample.task.table.columns[name], sample.rows.arrow[name], values)
    verdict, sentinels = _Verdict(row, found, sample.without_sentinels(raw)), sample.sentinels.get(name)
    if row.constant:
        verdict.note("constant", "missing in every row" if missing else "the same value in every row")
    if missing >= mostly_null:
        share = "every row" if row.constant else f"{np.floor(1000 * missing) / 10:g}% of rows"
        tie = {
            True: ", but related to the label",
            False: ", with no sign of a relation to the label",
            None: "",
        }
        verdict.note("mostly_null", f"missing in {share}{tie[None if row.constant else found.related]}")
    if row.constant:
        return verdict
    coded = raw.present & ~verdict.column.present
    coded_share = float(np.average(coded, weights=sample.rows.weights)) if sentinels else 0.0
    if missing < mostly_null:
        filled, predicts = sample.table_rows * (1 - missing - coded_share), (row.score or 0) > leaks.PREDICTS
        verdict.note("id", find_id(verdict.column, found.distinct, filled, predicts))
    if sentinels:
        codes = ", ".join(map(repr, sentinels))
        where = "apart from all other values"
        if label is not None and 2 * np.sum(coded & ~label.present) > coded.sum():
            where += ", as does the label"
        advice = f"if that is no measurement, pass missing={{{name!r}: [{codes}]}}"
        verdict.note("sentinel", f"{100 * coded_share:.2g}% of rows hold {codes}, {where}: {advice}")
    if raw.from_text and "id" not in verdict.reasons:
        verdict.note("numbers_as_text", "numbers stored as text, so scored as categories: cast it")
    return verdict


def _judge_against_label(
    sample: _Sample, verdicts: Sequence[_Verdict], label: SampledColumn, threshold: float
) -> None:
    """Flag leaks and suspects: over all rows for a label of classes, and in the sample for a numeric one."""
    # An identifier predicts the label of its own rows, if they are repeated or weighted.
    by_name = {v.row.feature: v for v in verdicts if v.column.kind.ordered or "id" not in v.reasons}
    if sample.task.classification:
        known = label
        evidence = {name: _class_evidence(sample, verdict, label) for name, verdict in by_name.items()}
    else:
        columns = [label, *(verdict.column for verdict in by_name.values())]
        known, *columns = sample.unweighted(columns, sample.rows.weights)
        if not known.present.all():
            known, *columns = (column.take(known.present) for column in (known, *columns))
        evidence = {column.name: leaks.of_quantity(column, known) for column in columns}

    def describe(name: str, marker: leaks.Marker) -> str:
        level = sample.formatted(name, sample.at_level(name, marker)) if marker.has_level else ""
        return marker.describe(level, sample.task.label, _class_name(sample, marker, label, known))

    relevance = {name: verdict.row.score or 0.0 for name, verdict in by_name.items()}
    judged = {name: found for name, found in evidence.items() if found}
    for name, flag, reason in leaks.judge(judged, relevance, threshold, describe):
        by_name[name].note(flag, reason)


def _class_evidence(sample: _Sample, verdict: _Verdict, label: SampledColumn) -> leaks.Evidence | None:
    """The evidence from the scan of all rows, with two corrections that need the sample."""
    column, found, weights = verdict.column, verdict.profile.evidence, sample.rows.weights
    if found and column.from_text and column.distinct > MOST_WHOLE_NUMBERS:  # the scan saw only categories
        units = np.where(label.present, 1.0 if weights is None else weights, 0.0)
        if parsed := leaks.of_classes(column.against(label.codes, units)):
            found = replace(parsed, marker=found.marker)
    if found and found.marker and _rests_on_few(sample, column, found.marker):
        return replace(found, marker=None)
    return found


def _class_name(sample: _Sample, marker: leaks.Marker, label: SampledColumn, known: SampledColumn) -> str:
    """A marker's class, for a message. `known` is the label in the rows that gave the evidence."""
    task = sample.task
    if not task.classification:
        codes = leaks.quantity_classes(known)
        several = len(np.unique(known.values[codes == marker.label])) > 1
        example = known.values[codes == (0 if several else marker.label)][0]
        return ("not " if several else "") + sample.formatted(task.label, label.values == example)
    own = keys_of(sample.rows.arrow[task.label]) == marker.label
    if task.positive is None:
        return sample.formatted(task.label, own)
    return repr(task.positive) if sample.value(task.label, own) else f"not {task.positive!r}"


def _rests_on_few(sample: _Sample, column: SampledColumn, marker: leaks.Marker) -> bool:
    """Whether a few heavy rows make up a marker. In a small table of counts, one row may rightly do so."""
    rows, task = sample.rows, sample.task
    if task.weight is None or (rows.frequencies and len(rows.x) < _SMALL_TABLE):
        return False
    level, filled = sample.at_level(column.name, marker), column.present
    picked = {"filled": filled, "missing": ~filled, "is": level}
    marked = picked.get(marker.state, filled & ~level)
    return bool(np.sum(marked & (keys_of(rows.arrow[task.label]) == marker.label)) < _FEWEST_UNUSUAL)


def _judge_over_time(
    sample: _Sample, verdicts: Sequence[_Verdict], label: SampledColumn | None, time: str, threshold: float
) -> None:
    """Flag drift and instability.

    Drift uses the sample weighted back to the table. Instability uses it as drawn, with more of the rare
    classes.
    """
    rows, columns = sample.rows, [verdict.column for verdict in verdicts]

    def timeline(weights: Floats | None) -> Timeline:
        times = rows.arrow[time].take(repeats(weights, len(rows.x), sample.size))
        return Timeline(time, sample.task.table.columns[time], times)

    periods = timeline(rows.weights)
    for verdict, column in zip(verdicts, sample.unweighted(columns, rows.weights), strict=True):
        verdict.row.extra["psi"], reason = periods.find_drift(column, threshold)
        verdict.note("drift", reason)
    if label is not None:
        weights = rows.as_drawn().weights
        periods, (label, *columns) = timeline(weights), sample.unweighted([label, *columns], weights)
        unstable = dict(periods.find_unstable(columns, label))
        for verdict in verdicts:
            verdict.note("unstable", unstable.get(verdict.row.feature))


def _judge_together(
    sample: _Sample, verdicts: Sequence[_Verdict], threshold: float, allowed: Collection[str]
) -> None:
    """Flag duplicates, and then redundancy among the columns that stay. A suspect replaces no column."""
    fingerprints = {verdict.row.feature: _fingerprint(verdict) for verdict in verdicts}
    duplicates = find_duplicates(sample.task.table, fingerprints)
    staying = [v for v in _best_first(verdicts) if _stays(v, allowed) and v.row.feature not in duplicates]
    trusted = [verdict.column for verdict in staying if "suspect" not in verdict.reasons]
    columns = sample.unweighted(trusted, sample.rows.weights)
    if sample.rows.sampled_from:
        columns = [one for one in columns if len(one.values) - one.counts.max() >= _FEWEST_UNUSUAL]
    replaced: Mapping[str, tuple[str, str]] = find_redundant(columns, threshold)
    for verdict in verdicts:
        original = duplicates.get(verdict.row.feature, verdict.row.feature)
        if original != verdict.row.feature:
            verdict.stand_in = original
            verdict.note("duplicate", f"the same values as {original!r}")
        if original in replaced:
            verdict.stand_in, relation = replaced[original]
            verdict.note("redundant", f"redundant with {verdict.stand_in!r} ({relation})")


def _fingerprint(verdict: _Verdict) -> Hashable:
    """A value that is equal for duplicate columns, and seldom for others."""
    column = verdict.column
    values = np.where(column.present, column.values + 0.0, np.nan)  # the same bits for every zero and NaN
    rare = len(column.counts) == 1  # the sample shows nothing, so go by the counts
    counts = (verdict.profile.distinct, round(verdict.row.score or 0, 12)) if rare else None
    return column.kind.ordered and not column.from_text, hash(values.tobytes()), counts


def _best_first(verdicts: Sequence[_Verdict]) -> list[_Verdict]:
    """The most relevant first, then the fullest; ties keep the table's order."""
    return sorted(verdicts, key=lambda v: (-round(v.row.score or 0, 10), v.profile.missing))
