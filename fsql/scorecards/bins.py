"""The table of bins: rows, events, rate, weight of evidence and information value."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fsql.common.checks import finite, positive
from fsql.common.values import plain
from fsql.core.task import Task
from fsql.engines.base import MOST_CLASSES
from fsql.execution.columns import usual_positive, with_positive
from fsql.execution.scans import check_options
from fsql.scorecards.axes import Axes, Axis, Cuts, seconds
from fsql_udfs.binning.levels import BALANCED
from fsql_udfs.binning.monotone import MIN_SHARE, monotone
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.layouts import DEFAULT_BINS, MOST_BINS

RARE = 0.01
SCHEMA = pa.schema(
    {
        **dict.fromkeys(["feature", "bin"], pa.string()),
        **dict.fromkeys(["rows", "events", "rate", "woe", "iv"], pa.float64()),
        **dict.fromkeys(["kind", "type"], pa.string()),
        **dict.fromkeys(["low", "high"], pa.float64()),
        **dict.fromkeys(["members", "codes"], pa.string()),
    }
)


@dataclass(frozen=True)
class Bin:
    """Some levels of an axis."""

    kind: str  # "range", "values", "other" or "missing"
    label: str
    levels: Sequence[int]
    low: float | None = None
    high: float | None = None
    members: Sequence[Any] = ()


def bins(
    task: Task,
    *,
    bins: int | None = None,
    binning: str = BALANCED,
    min_share: float | None = None,
    rare: float = RARE,
    cuts: Cuts | None = None,
) -> pa.Table:
    """See `Client.bins`."""
    binner = Binner(with_events(task), bins, binning, min_share, rare, cuts)
    tables = []
    for axis, counted in zip(binner.axes, binner.source.count(binner.axes), strict=True):
        found = binner.merge(axis, counted[:, 0])
        counts = add_up(found, counted[:, 0])
        figures = zip(found, counts.tolist(), *(one.tolist() for one in woe_and_iv(counts)), strict=True)
        tables.append([_row(axis, *one) for one in figures])
    tables.sort(key=lambda rows: -round(sum(row["iv"] for row in rows), 12))
    return pa.Table.from_pylist([row for rows in tables for row in rows], SCHEMA)


def _row(axis: Axis, one: Bin, counts: list[float], woe: float, iv: float) -> dict[str, Any]:
    rows = sum(counts)
    figures = rows, counts[1], counts[1] / rows if rows else None, woe, iv
    # All codes of a number are listed, so that one which only new rows hold is not taken for a measurement.
    lists = one.members, () if axis.cuts is None else axis.codes
    texts = (json.dumps(plain(listed), ensure_ascii=False) if listed else None for listed in lists)
    values = axis.name, one.label, *figures, one.kind, axis.type, one.low, one.high, *texts
    return dict(zip(SCHEMA.names, values, strict=True))


def with_events(task: Task) -> Task:
    """The task whose label is whether a row is an event: that is `positive`, or else `usual_positive`."""
    counts = task.table.class_counts(task.label, MOST_CLASSES)
    classes = [one for one in counts or () if one is not None]
    if len(classes) != 2:
        found = "more" if counts is None or len(classes) > 2 else "fewer"
        remedy = "Name the event with positive=, or" if found == "more" else "Check the source, or"
        raise FsqlError(
            f"Weight of evidence needs a label of two classes, and {task.label!r} has {found}. "
            f"{remedy} make such a label in a query."
        )
    return task if task.positive is not None else with_positive(task, usual_positive(task))


def woe_and_iv(counts: Floats) -> tuple[Floats, Floats]:
    """For each row of two counts, ln(share of the first / share of the second), and its part of their PSI.

    Where one count is 0, both shares are raised by half a row of the lesser total, so that the logarithm is
    finite and keeps its sign. Where both are, it is 0.
    """
    totals = counts.sum(axis=0)
    if not totals.all():
        return np.zeros(len(counts)), np.zeros(len(counts))
    first, second = (counts / totals + (counts == 0).any(axis=1, keepdims=True) * 0.5 / totals.min()).T
    woe = np.log(first / second)
    return woe, (first - second) * woe


def add_up(found: Sequence[Bin], counts: Floats) -> Floats:
    """The counts of each bin, from those of each level."""
    return np.array([counts[list(one.levels)].sum(axis=0) for one in found]).reshape(-1, *counts.shape[1:])


class Binner:
    """Checks the options of a binning, finds each feature's axis, and merges an axis's levels into bins."""

    def __init__(
        self,
        task: Task,
        bins: int | None,
        binning: str,
        min_share: float | None,
        rare: float,
        cuts: Cuts | None,
        time: str | None = None,
    ) -> None:
        options: dict[str, Any] = {"bins": bins, "binning": binning}
        check_options(options)
        self._monotone, self._bins = options["binning"] == "monotone", bins
        if min_share is not None and not self._monotone:
            raise FsqlError("min_share is the least size of a monotone bin, so it needs binning='monotone'.")
        self._min_share = MIN_SHARE if min_share is None else positive("min_share", min_share, 0.5)
        self._rare = 0.0 if rare == 0 else positive("rare", rare, 1)
        if cuts is not None and not isinstance(cuts, Mapping):
            raise FsqlError(f"cuts takes a list for each column, such as {{'age': [25, 40]}}, not {cuts!r}.")
        self._given = {choose("feature", name, task.features): own for name, own in (cuts or {}).items()}
        if options["binning"] == BALANCED:  # without it, each of up to 64 whole numbers would be a bin
            options["bins"] = bins or DEFAULT_BINS

        self.source = source = Axes(replace(task, features=(*task.features, *filter(None, [time]))))
        names = [name for name in source.types if name != time]
        if not names:
            raise FsqlError(f"No column of {task.table.name} can be binned.")
        axes = {name: source.of_cuts(name, self._checked_cuts(name)) for name in self._given}
        axes |= {name: source.of_categories(name) for name in names if not source.has_ranges(name)}
        to_learn = [name for name in names if name not in axes]
        axes |= {axis.name: axis for axis in source.learn(to_learn, **options, min_share=self._min_share)}
        self.axes = [axes[name] for name in names]

    def merge(self, axis: Axis, counts: Floats) -> list[Bin]:
        """The bins of an axis, given its counts of levels by classes."""
        found = self._categories(axis, counts) if axis.cuts is None else self._ranges(axis, counts)
        if counts[-1].any():
            found.append(Bin("missing", "missing", [len(counts) - 1]))
        return found

    def _checked_cuts(self, name: str) -> list[float]:
        given = self._given[name]
        if name not in self.source.types or not self.source.has_ranges(name):
            raise FsqlError(f"Column {name!r} holds neither numbers nor dates, so it takes no cuts.")
        listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if len(listed) >= MOST_BINS:
            raise FsqlError(f"cuts gives column {name!r} more than {MOST_BINS:,} bins.")
        if self.source.types[name] == "number":
            return sorted({finite(f"A cut of {name!r}", cut) for cut in listed})
        try:
            return sorted({seconds(datetime.fromisoformat(str(cut))) for cut in listed})
        except ValueError:
            raise FsqlError(
                f"The cuts of {name!r} must be dates such as '2025-01-31', not {given!r}."
            ) from None

    def _ranges(self, axis: Axis, counts: Floats) -> list[Bin]:
        """The bins of a number or a date: ranges, then missing codes."""
        assert axis.cuts is not None
        ranges, rows = len(axis.cuts) + 1, counts.sum(axis=1)
        coded = dict(enumerate(axis.codes, ranges)) if axis.type == "number" else {}
        levels = [[level] for level in range(ranges)]
        if coded:  # infinity has a level after theirs
            levels[-1].append(ranges + len(coded))
        own = np.array([counts[some].sum(axis=0) for some in levels])
        starts = list(range(ranges))
        if axis.name not in self._given:
            # A long column's cuts come from rounded values, so the exact counts may still call for a merge.
            starts = np.flatnonzero(own.sum(axis=1)).tolist()
            steps = np.diff(own[starts, -1] / own[starts].sum(axis=1))
            if self._monotone and steps.min(initial=0) < 0 < steps.max(initial=0):
                numbers = monotone(own[starts], None, 0.0)
                starts = np.array(starts)[np.diff(numbers, prepend=-1) > 0].tolist()
        edges, found = [-np.inf, *axis.cuts, np.inf], []
        for first, stop in pairwise([0, *starts[1:], ranges] if starts else []):
            low, high = edges[first], edges[stop]
            label = f"{'[' if first else '('}{axis.as_text(low)}, {axis.as_text(high)})"
            held = [level for some in levels[first:stop] for level in some]
            found.append(Bin("range", label, held, low if first else None, high if stop < ranges else None))
        present = {level: code for level, code in coded.items() if rows[level]}
        return found + [
            Bin("values", f"code {axis.as_text(c)}", [at], members=[c]) for at, c in present.items()
        ]

    def _categories(self, axis: Axis, counts: Floats) -> list[Bin]:
        """The bins of a category: the common ones, then the pool of rare ones, then missing codes."""
        assert axis.categories is not None
        names, rows = axis.categories, counts.sum(axis=1)
        held = np.flatnonzero(rows[: len(names)]).tolist()
        coded = [level for level in held if names[level] in axis.codes]
        pooled = {level for level in held if rows[level] < self._rare * rows.sum()} - {*coded}
        if len(pooled) == 1 and not rows[len(names)]:  # a pool of one would only hide its name
            pooled = set()
        groups = [[level] for level in held if level not in pooled and level not in coded]
        if self._monotone and len(groups) > 2:
            by_rate = np.array(
                sorted((level for (level,) in groups), key=lambda at: counts[at, 1] / rows[at])
            )
            others = np.delete(counts, by_rate, axis=0).sum(axis=0)
            numbers = monotone(counts[by_rate], self._bins, self._min_share, others)
            groups = [sorted(by_rate[numbers == number].tolist()) for number in range(numbers[-1] + 1)]

        def named(levels: list[int], prefix: str = "") -> Bin:
            members = [names[level] for level in levels]
            texts = [str(one).lower() if isinstance(one, bool) else one for one in members]
            texts = [repr(text) if text in ("", "other", "missing") else text for text in texts]
            return Bin("values", prefix + ", ".join(texts), levels, members=members)

        pool = [Bin("other", "other", [*pooled, len(names)])] if pooled or rows[len(names)] else []
        return [*map(named, groups), *pool, *(named([level], "code ") for level in coded)]
