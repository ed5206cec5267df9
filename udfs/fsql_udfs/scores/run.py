"""Running a score on summaries, with the rules that hold for every score.

A test first gets its textbook p-value. If that is small and the data are skewed, `saddlepoints` tests again,
and its p-value replaces the first where the two differ much.
"""

from typing import Annotated

import numpy as np

from fsql_udfs.accumulators.sampling_weights import is_sampled
from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Array, CountCells, Ints, MomentCells
from fsql_udfs.compiler.jit import Record, inlined, jit, record_type
from fsql_udfs.compiler.standalone import call_kernel, standalone
from fsql_udfs.kernels.state import STATE
from fsql_udfs.kernels.tally import Tallies
from fsql_udfs.scores import notes
from fsql_udfs.scores.effective_rows import rescale, whole_if_close
from fsql_udfs.scores.summary import DESIGN, OPTIONS, RESULT, Summary
from fsql_udfs.scores.tails import chi2_tail, f_tail
from fsql_udfs.scores.thinning import needs_thinning, thinned

# What to run. Kernels are addresses, and distributions are places in `DISTRIBUTIONS`.
RECIPE = record_type(
    kernel=np.int64,
    distribution=np.int64,
    careful_kernel=np.int64,  # or 0
    careful_distribution=np.int64,
    may_lower=np.int64,  # whether the careful test may also give a smaller p-value
    strict=np.int64,  # whether it replaces the usual one even where the two are close
)
DISTRIBUTIONS = (None, "chi2", "f", "t")
_CHI2, _F, _T = 1, 2, 3

# The skew under the null past which the usual p-value is checked; and, for a strict recipe, dropped.
# The first is that of a cell which expects 11 rows of a rare level and a rare class.
_SKEW_TO_CHECK, SKEW_TO_DROP = 0.3, 0.05
_NO_FINDING = 0.2  # a p-value so large that it needs no check
_CLOSE = (-2.0, 0.5)  # the log10 of a careful p-value over the usual one, where the usual one stands
_BEYOND_DOUBT = -8.0  # a log10 past which only the order of magnitude of the logarithm matters

_Batch = tuple[
    Annotated[Array, STATE], CountCells, MomentCells, Ints, Ints, Ints, Tallies, Ints, Ints, Ints, Ints
]


@standalone(int, Summary, RESULT)
def _score_sampled(kernel: int, summary: Summary, result: Record) -> int:
    """Score a copy whose sampling weights are rescaled to effective rows."""
    header, options, design, counts, moments, x_keys, y_keys, starts, tally = summary
    scaled = Summary(header, options, design, counts.copy(), moments.copy(), x_keys, y_keys, starts, tally)
    kish_rows = rescale(scaled)
    note: int = call_kernel(kernel, scaled, result)
    result.n *= kish_rows
    return note


@inlined
def _score(kernel: int, summary: Summary, result: Record) -> int:
    if is_sampled(summary.tally, summary.options.weight_kind):
        return _score_sampled(kernel, summary, result)
    note: int = call_kernel(kernel, summary, result)
    return note


@standalone(int, Summary, RESULT)
def _score_thinned(kernel: int, summary: Summary, result: Record) -> int:
    """Score the smaller table that stands for a pooled summary."""
    header, options, design, _, moments, _, _, starts, tally = summary
    counts, x_keys, y_keys = thinned(summary)
    smaller = Summary(header, options, design, counts, moments, x_keys, y_keys, starts[:0], tally)
    note = _score(kernel, smaller, result)
    result.n = whole_if_close(result.n * design.thinning)
    return note


@standalone(int, int, Summary, RESULT)
def _run(kernel: int, distribution: int, summary: Summary, result: Record) -> None:
    """Fill a `RESULT`, with the p-value of its statistic in a distribution."""
    header, design = summary.header, summary.design
    result.value = result.statistic = result.dof = result.within = np.nan
    result.skew, design.unit, design.jump, design.heaviest = 0.0, 0.0, 1.0, 0.0
    design.thinning, design.lost_entropy = 1.0, 0.0
    note = (
        _score_thinned(kernel, summary, result)
        if needs_thinning(summary)
        else _score(kernel, summary, result)
    )
    result.bad_label = note in (notes.NOT_TWO_CLASSES, notes.UNORDERED_LABEL) and len(summary.y_keys) > 2
    if header.x_kind == layouts.NESTED:
        note = notes.NESTED
    elif not header.rows:
        note = notes.NO_LABELLED_ROWS if summary.options.labelled else notes.NO_ROWS
    if notes.NONE < note < notes.CONSTANT:
        result.value = np.nan
    elif result.constant:
        note = notes.CONSTANT
    if np.isnan(result.value):
        result.statistic, note = np.nan, note or notes.TOO_FEW_ROWS
    result.note, result.unequal_weights = note, design.heaviest > 0
    result.p_value, result.log10_p = _tail(distribution, result.statistic, result.dof, result.within)


@inlined
def _tail(distribution: int, statistic: float, dof: float, within: float) -> tuple[float, float]:
    if distribution == _CHI2:
        return chi2_tail(statistic, dof)
    if distribution == _F:
        return f_tail(statistic, dof, within)
    return f_tail(statistic**2, 1.0, dof) if distribution == _T else (np.nan, np.nan)


@standalone(RECIPE, Summary, RESULT, RESULT)
def score_one(recipe: Record, summary: Summary, result: Record, careful: Record) -> None:
    """Fill `result`. `careful` is room for a second test."""
    _run(recipe.kernel, recipe.distribution, summary, result)
    if not (recipe.careful_kernel and result.p_value <= _NO_FINDING):
        return
    summary.options.most_skew = SKEW_TO_DROP if recipe.strict else _SKEW_TO_CHECK
    _run(recipe.careful_kernel, recipe.careful_distribution, summary, careful)
    usual, other = result.log10_p, careful.log10_p
    doubted = careful.skew > summary.options.most_skew or result.unequal_weights
    differs = other > usual or (recipe.may_lower and other < usual)
    both_tiny = 2 * usual <= other <= min(usual / 2, _BEYOND_DOUBT)
    close = both_tiny or usual + _CLOSE[0] <= other <= usual + _CLOSE[1]
    if doubted and differs and (recipe.strict or not close):
        result.p_value, result.log10_p = careful.p_value, other


@jit()
def score_each(
    recipe: Annotated[Array, RECIPE],
    options: Annotated[Array, OPTIONS],
    design: Annotated[Array, DESIGN],
    batch: _Batch,
    results: Annotated[Array, RESULT],
) -> None:
    """Score the summaries of a batch, whose arrays hold them all end to end. `results` has one to spare."""
    headers, counts, moments, x_keys, y_keys, level_starts, tallies, cell_at, x_at, y_at, tally_at = batch
    for i in range(len(headers)):
        summary = Summary(
            headers[i],
            options[0],
            design[0],
            counts[cell_at[i] : cell_at[i + 1]],
            moments[cell_at[i] : cell_at[i + 1]],
            x_keys[x_at[i] : x_at[i + 1]],
            y_keys[y_at[i] : y_at[i + 1]],
            level_starts[x_at[i] : x_at[i + 1]],
            tallies[tally_at[i] : tally_at[i + 1]],
        )
        score_one(recipe[0], summary, results[i], results[-1])
