"""Pictures of one result."""

from collections.abc import Collection, Mapping
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fsql.common.checks import whole
from fsql.core.outcome import Outcome
from fsql.output.plots.style import BLUE, GREY, INK, ORANGE, Picture, label, remove_frame
from fsql.run import Run
from fsql_udfs.common.errors import FsqlError, choose

_MOST_BARS = 200
SUBSETS_HEIGHT = 3.6


def plot(run: Run, result: Outcome, kind: str | None, top: int, ax: Axes | None) -> Figure:
    """See `Result.plot`."""
    default = "subsets" if len(result.subsets) > 1 else "ranking"
    kind = choose("kind", kind or default, ("ranking", "subsets"))
    top = whole("top", top, 1, _MOST_BARS)
    if kind == "subsets" and not result.subsets:
        raise FsqlError(f"Method {run.method!r} scores no subsets. Use kind='ranking', or a subset search.")
    height = SUBSETS_HEIGHT if kind == "subsets" else bars_height(result, top) + 0.3
    axes = ax or Picture(height).subplots()
    if kind == "subsets":
        draw_subsets(axes, result.subsets, "score", len(result.selected or ()))
    else:
        draw_ranking(axes, result, top, result.selected or ())
    target = f" for {label(run.target)}" if run.target else ""
    cut_short = kind == "ranking" and len(result.ranking) > top
    rest = f", top {top} of {len(result.ranking):,}" if cut_short else ""
    axes.set_title(f"{run.method}{target}{rest}", loc="left", fontsize=11, color=INK)
    return cast(Figure, axes.get_figure(root=True))


def bars_height(result: Outcome, top: int) -> float:
    """The inches that a ranking needs."""
    return 0.7 + 0.25 * min(top, len(result.ranking))


def draw_ranking(
    axes: Axes,
    result: Outcome,
    top: int,
    kept: Collection[str],
    flags: Mapping[str, Any] | None = None,
    kept_as: str = "kept",
) -> None:
    """A bar for each of the best columns. Its length is the importance, which always grows with merit."""
    rows = result.ranking[:top]
    flags = flags or {row.feature: row.extra.get("flags") for row in rows}
    roles = {kept_as: BLUE, f"not {kept_as}": GREY, "flagged": ORANGE}
    drawn = [
        "flagged" if flags.get(r.feature) else kept_as if r.feature in kept else f"not {kept_as}"
        for r in rows
    ]
    bars = axes.barh(
        range(len(rows)), [row.importance or 0 for row in rows], 0.72, color=[roles[role] for role in drawn]
    )
    frequencies = "stability_index" in result.details  # only stability selection scores in percentages
    texts = []
    for row in rows:
        score = "no score" if row.score is None else format(row.score, ".0%" if frequencies else ".3g")
        texts.append(f"{score} ({', '.join(flags[row.feature])})" if flags.get(row.feature) else score)
    axes.bar_label(bars, texts, padding=4, fontsize=8.5, color=INK)
    remove_frame(axes, "x" if frequencies else None)
    axes.set_yticks(range(len(rows)), [label(row.feature) for row in rows])
    axes.set(xlim=(0, 1.2), ylim=(len(rows) - 0.4, -0.6), xticks=np.linspace(0, 1, 5) if frequencies else [])
    if frequencies:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.axvline(result.details.get("threshold", 0), color=INK, linewidth=1, linestyle="--", zorder=0.9)
    if len(set(drawn)) > 1:
        handles = [Patch(color=colour, label=role) for role, colour in roles.items() if role in drawn]
        axes.legend(handles=handles, loc="lower right", frameon=False, fontsize=9, labelcolor=INK)


def draw_subsets(
    axes: Axes, subsets: Mapping[int, Mapping[str, Any]], scoring: str, chosen: int, chosen_as: str = "kept"
) -> None:
    """The score of each subset size, over a band from its worst fold to its best."""
    sizes = sorted(subsets)
    scores = np.array([subsets[size]["score"] for size in sizes], dtype=float)
    folds = [np.array(subsets[size].get("cv_scores") or [np.nan], dtype=float) for size in sizes]
    if any(len(fold) > 1 for fold in folds):
        low, high = [fold.min() for fold in folds], [fold.max() for fold in folds]
        axes.fill_between(sizes, low, high, color=BLUE, alpha=0.15, linewidth=0, label="worst to best fold")
    axes.plot(sizes, scores, color=BLUE, marker="o" if len(sizes) <= 50 else None, markersize=4)
    if chosen in subsets:
        axes.plot(chosen, scores[sizes.index(chosen)], "o", color=ORANGE, markersize=8, label=chosen_as)
    remove_frame(axes, "y")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("columns", fontsize=9, color=INK)
    axes.set_ylabel(label(scoring), fontsize=9, color=INK)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", frameon=False, fontsize=9, labelcolor=INK)
