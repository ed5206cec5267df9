"""The maximal information coefficient (Reshef et al. 2011) and its variant MICe (2016), over weighted cells.

A cell is a pair of values with the number of rows that hold it. Values are given as ids, which for an
ordered variable are their ranks from 0; missing values have been removed. Cells may come in any order.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.compiler.jit import inner, jit
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.kernels.counts.sorting import rank
from fsql_udfs.mic.categories import put_in_order, table_score
from fsql_udfs.mic.grids import Axis, all_scores, axis, best_score

EXACT_ROWS = 100_000  # grids grow no finer past this many rows
_ALPHA, _C = 0.6, 15.0
_MOST_GRID_CELLS = 6_000
_MOST_CLUMPS = 200_000
_TABULATED = 1 << 17
_COUNT_BITS = 44  # leaves room to multiply a count by a number of clumps
_WORK_BETWEEN_INTERRUPTS = 1_000_000


@dataclass(frozen=True)
class Pair:
    """The cells of a feature x and a label y, and how to search them.

    Past `most_rows` of weight every cell still counts in full, on the grids of `most_rows` rows.
    """

    x_ids: Ints
    y_ids: Ints
    weights: Floats
    x_ordered: bool = True
    y_ordered: bool = True
    alpha: float = _ALPHA
    c: float = _C
    estimator: str = "mic"  # or "mice"
    most_rows: int = EXACT_ROWS

    def mic(self) -> float:
        """The best score of any grid: 0 for a constant, NaN without rows."""
        grids = self._grids()
        if isinstance(grids, float):
            return grids
        x, y, cells = grids
        best, last, mice = 0.0, cells // 2, self.estimator == "mice"
        # In steps, so that Ctrl-C can stop it.
        step = max(1, _WORK_BETWEEN_INTERRUPTS // (len(self.weights) + cells * cells))
        for first in range(2, last + 1, step):
            stop = min(last, first + step - 1)
            best = best_score(x, y, _phi(), cells, float(self.c), mice, first, stop, best)
        return min(best, 1.0)

    def characteristic_matrix(self) -> Floats:
        """Every grid's score, at [bins of x - 2, bins of y - 2]; NaN where there is no such grid."""
        grids = self._grids()
        if isinstance(grids, float):
            return np.array([[grids]])
        x, y, cells = grids
        return all_scores(x, y, _phi(), cells, float(self.c), self.estimator == "mice")

    def _grids(self) -> tuple[Axis, Axis, int] | float:
        """Both axes and the most cells in a grid, or the score if there are no grids to search."""
        x_ids, y_ids = np.ascontiguousarray(self.x_ids, np.int64), np.ascontiguousarray(self.y_ids, np.int64)
        weights = np.ascontiguousarray(self.weights, np.float64)
        rows = math.fsum(weights.tolist())
        if rows == 0:
            return math.nan
        cells = grid_cells(min(rows, self.most_rows), self.alpha, self.c)
        x, y, score = _prepare(x_ids, y_ids, weights, self.x_ordered, self.y_ordered, rows, cells)
        return (x, y, cells) if math.isnan(score) else score


@standalone()
def _prepare(
    x_ids: Ints, y_ids: Ints, weights: Floats, x_ordered: bool, y_ordered: bool, rows: float, cells: int
) -> tuple[Axis, Axis, float]:
    """Both axes, and NaN; or, if there are no grids to search, the score. `rows` is the total weight."""
    whole = rows < 2.0**_COUNT_BITS
    for weight in weights:
        whole &= weight == np.floor(weight)
    shift = 0 if whole else _COUNT_BITS - math.frexp(rows)[1]
    x_ids, y_ids, weights, counts, size = x_ids.copy(), y_ids.copy(), weights.copy(), np.empty_like(x_ids), 0
    for cell in range(len(weights)):
        x_ids[size], y_ids[size], weights[size] = x_ids[cell], y_ids[cell], weights[cell]
        counts[size] = np.rint(math.ldexp(weights[cell], shift))
        size += counts[size] > 0
    if size < len(counts):
        x_ids, y_ids, weights, counts = x_ids[:size], y_ids[:size], weights[:size], counts[:size]
        rank(x_ids)
        rank(y_ids)
    score = np.nan
    if not ((x_ordered or x_ids.max() < 2) and (y_ordered or (x_ordered and y_ids.max() < 2))):
        x_ids, y_ids, ordered = put_in_order(x_ids, y_ids, weights, x_ordered, y_ordered, cells)
        score = np.nan if ordered else table_score(x_ids, y_ids, weights)
    x, y = axis(x_ids, y_ids, counts), axis(y_ids, x_ids, counts)
    return x, y, score if len(x[0]) > 2 and len(y[0]) > 2 else 0.0


@inner
def default_mic(
    x_ids: Ints, y_ids: Ints, weights: Floats, x_ordered: bool, y_ordered: bool, mice: bool
) -> float:
    """`Pair.mic` with the default options, for compiled code."""
    rows = weights.sum()
    if rows == 0:
        return np.nan
    cells = _cells(min(rows, EXACT_ROWS), _ALPHA)
    x, y, score = _prepare(x_ids, y_ids, weights, x_ordered, y_ordered, rows, cells)
    if np.isnan(score):
        phi = _tabulate(int(min(rows + 1, _TABULATED)))
        score = best_score(x, y, phi, cells, _C, mice, 2, cells // 2, 0.0)
    return min(score, 1.0)


@inner
def _cells(rows: float, alpha: float) -> int:
    return max(4, int(rows**alpha if alpha <= 1 else min(alpha, rows)))


def grid_cells(rows: float, alpha: float, c: float) -> int:
    """The most cells in a grid: rows ** alpha, or alpha itself if that is 4 or more."""
    if not (0 < alpha <= 1 or alpha >= 4):
        raise FsqlError(f"alpha must be above 0 and at most 1, or a number of cells from 4 up, not {alpha}.")
    cells = _cells(rows, alpha)
    if cells > _MOST_GRID_CELLS or min(c * cells / 2, rows) > _MOST_CLUMPS:
        raise FsqlError(
            f"alpha={alpha} and c={c} on {rows:,.0f} rows ask for grids of {cells:,} cells; the limits are "
            f"{_MOST_GRID_CELLS:,} cells and {_MOST_CLUMPS:,} clumps. Lower alpha, c or max_rows."
        )
    return cells


@jit()
def _tabulate(size: int) -> Floats:
    """m ln m for each count below `size`."""
    phi = np.zeros(size)
    for count in range(2, size):
        phi[count] = count * np.log(count)
    return phi


@cache
def _phi() -> Floats:
    """The table for every count that unweighted rows can reach."""
    return _tabulate(_TABULATED)
