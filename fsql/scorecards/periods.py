"""Each column's strength and population stability index in each period of time."""

from typing import Any

import numpy as np
import pyarrow as pa

from fsql.core.task import Task
from fsql.scorecards.axes import DAY, Axes, Axis, Cuts
from fsql.scorecards.bins import RARE, Binner, add_up, with_events, woe_and_iv
from fsql_udfs.accumulators.joint import MOST_TABLE_CELLS
from fsql_udfs.binning.levels import BALANCED
from fsql_udfs.common.arrays import Array, Floats
from fsql_udfs.common.errors import FsqlError, choose

MOST_PERIODS = 300
_USUAL_PERIODS = 12  # the most that the default gives
_LENGTHS = {"day": ("D", 1), "week": ("D", 7), "month": ("M", 1), "quarter": ("M", 3), "year": ("Y", 1)}
_FIRST_MONDAY = 4  # in days since 1970
_FIGURES = ("rows", "events", "rate", "iv", "gini", "psi")
SCHEMA = pa.schema(dict.fromkeys(["feature", "period"], pa.string()) | dict.fromkeys(_FIGURES, pa.float64()))


def periods(
    task: Task,
    *,
    time: str | None = None,
    period: str | None = None,
    baseline: Any = None,
    bins: int | None = None,
    binning: str = BALANCED,
    min_share: float | None = None,
    rare: float = RARE,
    cuts: Cuts | None = None,
) -> pa.Table:
    """See `Client.periods`."""
    if time is None:
        raise FsqlError("periods needs time=: a column of dates, or one that names each row's period.")
    period = period and choose("period", period, _LENGTHS)
    if task.target is None and str(binning).lower() not in (BALANCED, "width"):
        raise FsqlError(f"binning={binning!r} needs a target.")
    binner = Binner(with_events(task) if task.target else task, bins, binning, min_share, rare, cuts, time)
    timeline, names = _timeline(binner.source, time, period)
    if widest := [a.name for a in binner.axes if 3 * a.rule.size * timeline.rule.size > MOST_TABLE_CELLS]:
        raise FsqlError(f"Column {widest[0]!r} has too many bins for so many periods. Ask for fewer.")
    tables = binner.source.count(binner.axes, timeline)
    sizes = tables[0].sum(axis=(0, 2))
    used = np.flatnonzero(sizes[: len(names)])
    if not len(used):
        raise FsqlError(f"Column {time!r} cannot be the time: it is missing in every row.")
    names = [names[at] for at in used]
    base = 0 if baseline is None else names.index(choose("baseline period", str(baseline), names))
    found = []
    for axis, levels in zip(binner.axes, tables, strict=True):
        counts = add_up(binner.merge(axis, levels.sum(axis=1)), levels)
        woe, iv = woe_and_iv(counts.sum(axis=1)) if task.target else (None, np.zeros(1))
        rows = [
            {"feature": axis.name, "period": name, **_figures(counts[:, at], counts[:, used[base]], woe)}
            for name, at in zip(names, used, strict=True)
        ]
        found.append((-round(iv.sum(), 12), rows))
    found.sort(key=lambda pair: pair[0])
    return pa.Table.from_pylist([row for _, rows in found for row in rows], SCHEMA)


def _figures(counts: Floats, baseline: Floats, woe: Floats | None) -> dict[str, float]:
    """One period's figures, from counts of bins by classes. `woe` is that of all periods together."""
    totals, sizes = counts.sum(axis=0), np.stack([counts.sum(axis=1), baseline.sum(axis=1)], axis=1)
    found: dict[str, float] = {"rows": totals.sum(), "psi": woe_and_iv(sizes)[1].sum()}
    if woe is not None:
        found |= {"events": totals[1], "rate": totals[1] / totals.sum()}
    if woe is not None and totals.all():
        places = np.unique(woe.round(12), return_inverse=True)[1]  # the riskiest first
        others, events = (np.bincount(places, shares) for shares in (counts / totals).T)
        auc = others @ (np.cumsum(events) - events / 2)
        found |= {"iv": woe_and_iv(counts)[1].sum(), "gini": 2 * auc - 1}
    return found


def _timeline(source: Axes, time: str, period: str | None) -> tuple[Axis, list[str]]:
    """An axis with a level for each period, and their names."""
    kind = source.types.get(time, "")
    if kind.startswith(("date", "timestamp")):
        return _calendar(source, time, period)
    if period or not kind:
        raise FsqlError(f"Column {time!r} holds no dates, so it has no {period or 'period'}s. Cast it first.")
    values = [value for (value,) in source.task.row_table.segment_sizes([time]) if value is not None]
    if len(values) > MOST_PERIODS:
        raise FsqlError(
            f"Column {time!r} has more than {MOST_PERIODS} values, too many to be periods. "
            "Cast it to a date, or round it in a query."
        )
    if source.has_ranges(time):
        ascending = sorted(map(float, values))
        axis = source.of_cuts(time, ascending[1:])
        return axis, list(map(axis.as_text, ascending))
    axis = source.of_categories(time, sorted(values, key=float if kind == "number" else None))
    return axis, list(map(str, axis.categories or ()))


def _calendar(source: Axes, time: str, period: str | None) -> tuple[Axis, list[str]]:
    """`_timeline` for dates. Without `period`, it takes the shortest that gives few enough periods."""
    days = (source.times(time) // DAY).astype(np.int64).astype("M8[D]")
    starts: Array = days
    for length in [period] if period else _LENGTHS:
        unit, step = _LENGTHS[length]
        numbers = days.astype(f"M8[{unit}]").astype(np.int64)
        origin = _FIRST_MONDAY if length == "week" else 0
        starts = np.unique(numbers - (numbers - origin) % step).astype(f"M8[{unit}]")
        if len(starts) <= _USUAL_PERIODS:
            break
    if len(starts) > MOST_PERIODS:
        raise FsqlError(f"Column {time!r} spans more than {MOST_PERIODS} {length}s. Choose a longer period=.")
    names = [str(start) for start in starts]
    if length == "quarter":
        names = [f"{name[:-3]}-Q{int(name[-2:]) // 3 + 1}" for name in names]
    return source.of_cuts(time, starts[1:].astype("M8[s]").astype(float).tolist()), names
