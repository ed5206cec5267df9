"""A column as one axis of a contingency table. Its levels are ranges or categories, missing codes and NULL.

A level is the finest unit that is counted. `bins` then merges levels into the bins that users see.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import floor, isfinite, log10
from typing import Any

import numpy as np
import pyarrow as pa

from fsql.core import sampling
from fsql.core.rows import commonest
from fsql.core.task import Task
from fsql.engines.base import Table
from fsql.execution.scans import map_summaries
from fsql_udfs.accumulators.coding import Coding, Rule
from fsql_udfs.accumulators.joint import ABSENT, JointCounts
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.accumulators.summaries import Summaries, values_of
from fsql_udfs.binning.default import count_measured
from fsql_udfs.binning.levels import mark_level_starts
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import CODE_VALUES, Family
from fsql_udfs.common.values import TICKS_A_SECOND
from fsql_udfs.kernels.input.keys import MISSING, WIDE

Cuts = Mapping[str, Sequence[Any]]

MOST_CATEGORIES = 2_000  # that get a level of their own
_LEAST_KEY = -MISSING - 1
_WIDEST = 4e18  # the keys of larger integers are not in order
_EPOCH, DAY = datetime(1970, 1, 1), 86_400
_CALENDAR = tuple((moment - _EPOCH).total_seconds() for moment in (datetime.min, datetime.max))


@dataclass(frozen=True)
class Axis:
    """One column's levels. Either `cuts` or `categories` is set."""

    name: str
    type: str  # "number", "text", "boolean", "date", "timestamp" or "timestamptz"
    rule: Rule
    cuts: Sequence[float] | None = None  # where each range but the first starts; for times, in seconds
    categories: Sequence[Any] | None = None  # all others share the level after these
    codes: Sequence[Any] = ()  # the missing codes

    def as_text(self, cut: float) -> str:
        """A cut as text."""
        return as_text(self.type, cut)


def as_text(column_type: str, number: float) -> str:
    """A number as the shortest text that gives it back; for a date or timestamp, its seconds as ISO text."""
    if column_type == "number" or not isfinite(number):
        return repr(float(number)).removesuffix(".0")
    moment = _EPOCH + timedelta(seconds=number)
    return str(moment.date() if column_type == "date" else moment)


def seconds(moment: datetime) -> float:
    """A time as seconds since 1970, in UTC."""
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


class Axes:
    """Makes the axes of a task's columns, and counts its rows on them. The label, if any, is a boolean."""

    def __init__(self, task: Task) -> None:
        self._codes, self.task = task.missing, task.codes_as_levels()
        table = task.table
        # Summaries hold neither the text of a category nor the unit of a time, so those come from a sample.
        unknown = [name for name in task.features if table.columns[name] in (Kind.CATEGORY, Kind.TIME)]
        names = list(dict.fromkeys(filter(None, [*unknown, task.target, task.weight])))
        self._sample = sampling.draw(task, names, sampling.MOST_ROWS) if unknown else None
        self.types = {name: found for name in task.features if (found := self._type(name))}
        if odd := [name for name in task.features if name not in self.types]:
            warnings.warn(
                f"Left out {', '.join(map(repr, odd))}: only numbers, text, booleans, dates and timestamps "
                "are binned. Cast them first.",
                stacklevel=2,
            )

    def has_ranges(self, name: str) -> bool:
        """Whether a column is cut into ranges."""
        return self.task.table.columns[name] in (Kind.NUMBER, Kind.TIME)

    def of_categories(self, name: str, given: Sequence[Any] | None = None) -> Axis:
        """A level for each of the given categories, or else for each of the commonest."""
        stored = pa.array([False, True] if given is None else given)
        if given is None and self.types[name] != "boolean":
            assert self._sample is not None
            coded = self._sample.rows[name].cast(pa.large_string()).combine_chunks().dictionary_encode()
            size = len(coded.dictionary)
            weights = np.bincount(coded.indices.fill_null(size), self._sample.weights, size + 1)[:size]
            stored = coded.dictionary.take(commonest(weights, MOST_CATEGORIES)).sort()
        keys, other = keys_of(stored), len(stored)
        codes = dict.fromkeys([_LEAST_KEY, *(keys + 1).tolist()], other)
        codes |= {key: code for code, key in enumerate(keys.tolist())} | {MISSING: other + 1}
        firsts, numbers = np.ascontiguousarray(np.array(sorted(codes.items()), np.int64).T)
        rule = Rule(firsts, numbers, other + 2)
        return Axis(name, self.types[name], rule, None, stored.to_pylist(), self._codes.get(name, ()))

    def of_cuts(self, name: str, cuts: Sequence[float], integers: bool = False) -> Axis:
        """A level for each range. Infinity sorts after the missing codes, so it needs a level of its own."""
        codes, ticks = self._codes.get(name, ()), np.array(cuts, float)
        if self.types[name] != "number":
            ticks, integers = np.ceil(ticks / DAY if self._unit(name) < 1 else ticks * self._unit(name)), True
        keys = keys_of(pa.array(ticks))
        if integers and (wide := np.abs(ticks) >= WIDE).any():
            keys[wide] = keys_of(pa.array(ticks[wide].clip(-_WIDEST, _WIDEST).astype(np.int64)))
        apart = [*CODE_VALUES[: len(codes)], np.inf] if codes and self.types[name] == "number" else []
        keys = np.concatenate([[_LEAST_KEY], keys, keys_of(pa.array(apart, pa.float64())), [MISSING]])
        return Axis(name, self.types[name], Rule(keys, np.arange(len(keys)), len(keys)), cuts, None, codes)

    def learn(self, names: Sequence[str], **binning: Any) -> Iterator[Axis]:
        """The axes of some columns that have ranges, by a binning of `mark_level_starts`."""
        task = self.task

        def neighbours(batch: Summaries) -> list[tuple[Floats, bool]]:
            """For each column, the values on both sides of each cut."""
            is_start, found = mark_level_starts(batch, **binning), []
            for first, stop, integers in zip(
                batch.x_starts, batch.x_starts[1:], batch.headers["integers"].tolist(), strict=False
            ):
                keys = batch.x_keys[first:stop]
                places = np.flatnonzero(is_start[first : first + count_measured(keys)])[1:]
                found.append((values_of(keys[np.add.outer(places, [-1, 0])], integers), bool(integers)))
            return found

        found = map_summaries(replace(task, features=tuple(names)), neighbours)
        for name, (pairs, integers) in zip(names, found, strict=True):
            yield self.of_cuts(name, self._round_cuts(name, pairs), integers)

    def times(self, name: str) -> Floats:
        """The values of a date or a timestamp in seconds, less those that no calendar holds.

        Past 100,000 distinct values they are rounded down, but the least and the greatest are exact.
        """
        table = self.task.table
        counts = table.reduce(Scan([name], None)).summaries()
        moments = table.reduce(Scan([name], name, None, Family.PAIRS)).summaries()
        low, high = moments.headers["x_low"][0], moments.headers["x_high"][0]
        ticks = values_of(counts.x_keys, counts.headers["integers"][0])
        found = np.append(ticks.clip(low, high), high) / self._unit(name)
        return np.asarray(found[(found >= _CALENDAR[0]) & (found < _CALENDAR[1])].round(3))

    def count(self, axes: Sequence[Axis], periods: Axis | None = None) -> list[Floats]:
        """For each axis, the weight of all rows, as an array of levels by periods by the two classes."""
        task, rules = self.task, [(axis.name, axis.rule) for axis in (*axes, periods) if axis]
        if task.target:
            rules.append((task.target, Rule(np.append(keys_of(pa.array([0, 1])), MISSING), np.arange(3), 3)))
        names, each = zip(*rules, strict=True)
        others = [ABSENT, *range(len(axes), len(rules))][-2:]
        groups: Ints = np.array([[place, *others] for place in range(len(axes))], np.int64)
        joint = task.table.reduce(JointCounts(Coding(names, each, task.target, task.weight), groups))
        tables = map(joint.table, range(len(axes)))
        return [table[..., :2] if task.target else table.transpose(0, 2, 1) for table in tables]

    def _type(self, name: str) -> str | None:
        table = self.task.table
        if table.columns[name] in (Kind.NUMBER, Kind.BOOLEAN):
            return table.columns[name].name.lower()
        assert self._sample is not None
        stored = self._sample.rows[name].type
        stored = stored.value_type if pa.types.is_dictionary(stored) else stored
        if pa.types.is_timestamp(stored):
            return "timestamptz" if stored.tz else "timestamp"
        while isinstance(table, Table) and table.recoded_from:  # `categorical=` reads numbers as text
            table = table.recoded_from[0]
        if "string" in str(stored):
            return "number" if table.columns[name] is Kind.NUMBER else "text"
        return "date" if pa.types.is_date(stored) else None

    def _unit(self, name: str) -> float:
        """How many of a date's or a timestamp's stored units make a second."""
        assert self._sample is not None
        stored = self._sample.rows[name].type
        return 1 / DAY if stored == pa.date32() else TICKS_A_SECOND[getattr(stored, "unit", "ms")]

    def _round_cuts(self, name: str, pairs: Floats) -> list[float]:
        if self.types[name] == "number":
            return sorted({_shortest_between(below, above) for below, above in pairs.tolist()})
        step = DAY if self.types[name] == "date" else 1
        cuts = np.unique(np.floor(np.round(pairs[:, 1] / self._unit(name), 3) / step) * step)
        return list(cuts[(cuts > _CALENDAR[0]) & (cuts < _CALENDAR[1])].tolist())


def _shortest_between(below: float, above: float) -> float:
    """A number of as few digits as possible that is greater than `below`, and no greater than `above`."""
    if below < 0 <= above:
        return 0.0
    if not isfinite(above - below):
        return above if isfinite(above) else float(np.nextafter(below, np.inf))
    middle = below + (above - below) * 0.501
    coarsest = -floor(log10(above - below)) - 1 if above > below else 0
    rounded = (round(middle, digits) for digits in range(coarsest, coarsest + 3))
    return next((cut for cut in rounded if below < cut <= above), above)
