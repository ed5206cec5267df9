"""The label's rate in each level of a column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fsql.audit.sample import SampledColumn
from fsql.core.rows import commonest, encode, load_rows, pooled
from fsql.core.task import Task
from fsql.output.plots.style import BLUE, GREY, INK, Picture, label, remove_frame
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.values import value_at

_MOST_ROWS = 200_000
_MOST_LEVELS, _BINS = 12, 10
_CLASS_COLOURS = (BLUE, "#d9822b", "#4c9f70", "#8e6bbf", "#c8504f", "#6bb7d6", "#b39b38", GREY)
_FEW_ROWS = 20
_ACROSS = 3


@dataclass(frozen=True)
class Rates:
    """For each column and level: its name, its weight, and the mean of each of the label's series."""

    series: list[str]  # the classes drawn, or none for the mean of a numeric label
    overall: Floats
    columns: dict[str, tuple[list[str], Floats, Floats]]
    rows: int  # drawn
    unit: float  # the table's rows for each unit of weight


def label_rates(task: Task) -> Rates:
    """Rates over all rows or, in a large table, over a sample that is weighted to estimate them."""
    rows = load_rows(task, _MOST_ROWS)
    assert rows.y is not None
    if not np.isfinite(rows.y).all():
        rows = rows.take(np.flatnonzero(np.isfinite(rows.y)))
    weights = np.ones(len(rows.x)) if rows.weights is None else rows.weights
    target = SampledColumn(task.label, task.table.columns[task.label], encode(rows.arrow[task.label]))
    series: list[str] = []
    values = target.values[None]
    if task.classification:
        classes, series = _commonest(
            target, rows.arrow[task.label], weights, len(_CLASS_COLOURS), in_order=True
        )
        values = (classes == np.arange(len(series))[:, None]).astype(float)
        if len(series) == 2:
            series, values = series[1:] if task.positive is None else [_spelt(task.positive)], values[1:]
    columns = {}
    for name, measured in zip(task.features, rows.x.T, strict=True):
        stored = rows.arrow[name]
        column = SampledColumn.of(name, task.table.columns[name], stored, encode(stored))
        levels, spelt = _levels(column, stored, weights, column.present & np.isnan(measured))
        totals = np.bincount(levels, weights).astype(float)
        means = np.array([np.bincount(levels, weights * row) for row in values]) / totals
        columns[name] = spelt, totals, means
    unit = rows.sampled_from / weights.sum() if rows.sampled_from else 1.0
    return Rates(series, values @ weights / (weights.sum() or 1), columns, len(rows.x), unit)


def draw_rates(rates: Rates, width: float) -> Picture:
    """A small bar chart for each column, with each level's rows at the right.

    They share a scale, except that those which a leak would flatten share a finer one.
    """
    names = list(rates.columns)
    lines = [names[start : start + _ACROSS] for start in range(0, len(names), _ACROSS)]
    tallest = [max(len(rates.columns[name][0]) for name in line) for line in lines]
    stacked = len(rates.series) > 1
    picture = Picture(sum(0.8 + 0.2 * levels for levels in tallest) + 0.3 * stacked, width)
    grid = picture.add_gridspec(len(lines), _ACROSS, height_ratios=tallest, wspace=0.06, hspace=0.08)
    bars = [means.sum(axis=0) for _, _, means in rates.columns.values()]
    lows, highs = np.array([(one.min(initial=0), one.max(initial=0)) for one in bars]).T
    flat = highs - lows < (highs.max() - lows.min()) / 4
    for place, name in enumerate(names):
        low, high = lows[flat == flat[place]].min(), highs[flat == flat[place]].max()
        axes = remove_frame(picture.add_subplot(grid[place]), "x")
        axes.set(xlim=(low, high if high > low else 1), ylim=(tallest[place // _ACROSS] - 0.4, -0.6))
        axes.set_title(label(name, 28), loc="left", fontsize=10, fontweight="bold", color=INK)
        _draw_column(axes, rates, *rates.columns[name])
    if stacked:
        keys, series = [Patch(color=c) for c in _CLASS_COLOURS], [label(name, 18) for name in rates.series]
        picture.legend(
            keys[: len(series)],
            series,
            loc="outside upper left",
            ncols=len(series),
            frameon=False,
            fontsize=9,
        )
    return picture


def _draw_column(axes: Axes, rates: Rates, levels: list[str], totals: Floats, means: Floats) -> None:
    places = range(len(levels))
    for share, start, colour in zip(means, np.cumsum(means, axis=0) - means, _CLASS_COLOURS, strict=False):
        bars = axes.barh(places, share, 0.72, start, color=colour)
        for place in np.flatnonzero(totals < _FEW_ROWS):
            bars[place].set_alpha(0.35)
    if len(means) == 1:
        axes.axvline(rates.overall[0], color=INK, linewidth=1, linestyle="--")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if rates.series:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_yticks(places, [label(level, 24) for level in levels])
    axes.tick_params(labelsize=8)
    beside = axes.get_yaxis_transform()
    for row, total in enumerate((rates.unit * totals).tolist()):
        axes.text(
            1.03, row, _spelt(round(total, 1)), transform=beside, va="center", size=7.5, color="#7b8594"
        )


def _levels(
    column: SampledColumn, stored: pa.ChunkedArray, weights: Floats, coded: Bools
) -> tuple[Ints, list[str]]:
    """The level of each row, from 0, and each level's name. Each missing code is a level."""
    if not column.kind.ordered or column.distinct <= _MOST_LEVELS:
        return _commonest(column, stored, weights, _MOST_LEVELS + 1, column.kind.ordered)
    weights = weights * ~coded
    totals = np.bincount(column.codes, weights)[: column.distinct]
    # A value that fills most rows, such as 0, must leave bins for the others.
    shrink = min(1.0, (totals.sum() - totals.max()) / (3 * totals.max()))
    bins = column.bins(_BINS, np.where(column.codes == totals.argmax(), shrink * weights, weights))
    bins = np.unique(np.where(coded | ~column.present, _BINS + column.codes, bins), return_inverse=True)[1]
    in_order = np.lexsort((column.values, bins))
    starts = np.unique(bins[in_order], return_index=True)[1]
    names = []
    for first, last in zip(in_order[starts], in_order[np.append(starts[1:], len(bins)) - 1], strict=True):
        ends = (_spelt(value_at(stored, row) if column.present[row] else None) for row in (first, last))
        names.append(" to ".join(dict.fromkeys(ends)))
    return bins, names


def _commonest(
    column: SampledColumn, stored: pa.ChunkedArray, weights: Floats, most: int, in_order: bool
) -> tuple[Ints, list[str]]:
    """A level for each of the commonest values, and one for all others."""
    totals = np.bincount(column.codes, weights)
    count = most if len(totals) <= most else int(np.clip(np.sum(totals >= _FEW_ROWS), 3, most - 1))
    shown = commonest(totals, count)
    shown = np.sort(shown) if in_order else shown
    examples = np.unique(column.codes, return_index=True)[1][shown]
    names = [_spelt(value_at(stored, row) if column.present[row] else None) for row in examples]
    others = len(totals) - len(shown)
    return pooled(column.codes, shown), names + [f"({others:,} others)"] * bool(others)


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "(missing)" if value is None else str(value)[:10] if hasattr(value, "year") else str(value)
