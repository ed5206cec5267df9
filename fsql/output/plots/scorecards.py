"""The picture of a table of periods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fsql.common.checks import whole
from fsql.output.plots.style import BLUE, GREY, INK, ORANGE, Picture, label, remove_frame
from fsql_udfs.common.errors import FsqlError

_ACROSS, _MOST_COLUMNS, _MOST_TICKS = 3, 60, 4
_LARGE_PSI, _TALLEST_PSI = 0.25, 0.5


def plot_periods(periods: pa.Table, *, top: int = 9) -> Figure:
    """Draw each column's strength and PSI over time.

    Parameters
    ----------
    periods : pyarrow.Table
        What `Client.periods` returned.
    top : int
        The most columns to draw. Those that change most come first.

    Returns
    -------
    matplotlib.figure.Figure
        For each column, a line for its Gini coefficient and bars for its PSI.

    Examples
    --------
    >>> periods = fsql.Client().periods(fsql.datasets.loans(), "bad", time="applied", exclude="loan_id")
    >>> fsql.plot_periods(periods, top=3).savefig("periods.png")
    """
    if not {"feature", "period", "gini", "psi"} <= set(getattr(periods, "column_names", ())) or not periods:
        raise FsqlError("plot_periods takes the table that periods() returns.")
    columns: dict[str, list[dict[str, Any]]] = {}
    for row in periods.to_pylist():
        columns.setdefault(row["feature"], []).append(row)
    names = sorted(columns, key=lambda name: -_change(columns[name]))[: whole("top", top, 1, _MOST_COLUMNS)]
    lines, across = -(-len(names) // _ACROSS), min(len(names), _ACROSS)
    drawn = [row for name in names for row in columns[name]]
    ginis = [row["gini"] for row in drawn if row["gini"] is not None]
    heights = [3, 2] if ginis else [3]
    picture = Picture(0.2 + lines * (0.5 + 0.36 * sum(heights)), 0.4 + 3.2 * across)
    grid = picture.add_gridspec(lines * len(heights), across, height_ratios=heights * lines)
    for place, name in enumerate(names):
        rows, (line, side) = columns[name], divmod(place, across)
        panels = [
            remove_frame(picture.add_subplot(grid[line * len(heights) + at, side]))
            for at in range(len(heights))
        ]
        gap = "\n" if line else ""  # sets a line of panels off from the one above
        panels[0].set_title(gap + label(name, 28), loc="left", fontsize=10, fontweight="bold", color=INK)
        if ginis:
            _draw_gini(panels[0], rows, min(0, *ginis), max(0, *ginis))
        _draw_psi(panels[-1], rows, max(_LARGE_PSI, *(row["psi"] for row in drawn)))
        for panel in panels:
            panel.set_xlim(-0.6, len(rows) - 0.4)
            panel.tick_params(labelsize=8)
            panel.yaxis.label.set(visible=not side, fontsize=9)
    return picture


def _draw_gini(ax: Axes, rows: Sequence[dict[str, Any]], low: float, high: float) -> None:
    ax.axhline(0, color=INK, linewidth=0.6, linestyle="--")
    ax.plot(np.array([row["gini"] for row in rows], float), ".-", color=BLUE)
    ax.set(ylim=(low - 0.04, high + 0.04), xticks=[], ylabel="Gini")
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))


def _draw_psi(ax: Axes, rows: Sequence[dict[str, Any]], high: float) -> None:
    """A bar past `_TALLEST_PSI` is cut off and labelled, so that it does not flatten all others."""
    psis, top = [row["psi"] for row in rows], min(high, _TALLEST_PSI)
    ax.bar(range(len(rows)), psis, 0.7, color=[ORANGE if psi >= _LARGE_PSI else GREY for psi in psis])
    if (greatest := max(psis)) > top:
        ax.text(psis.index(greatest), top / 2, f"{greatest:.1f}", ha="center", va="center", fontsize=7)
    ticks = range(0, len(rows), -(-len(rows) // _MOST_TICKS))
    ax.set_xticks(ticks, [label(rows[at]["period"], 10) for at in ticks])
    ax.set(ylim=(0, top), yticks=[0, _LARGE_PSI], ylabel="PSI")


def _change(rows: Sequence[dict[str, Any]]) -> float:
    """How much a column changes: the spread of its Gini coefficient and of its PSI, weighted by rows."""
    spread = 0.0
    for figure in ("gini", "psi"):
        if known := [(row[figure], row["rows"]) for row in rows if row[figure] is not None]:
            values, weights = np.array(known).T
            mean = np.average(values, weights=weights)
            spread += np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return float(spread)
