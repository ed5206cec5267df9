"""Rounding a continuous column on a warehouse, to bound the size of its summary.

A list of edges for each of 200 columns would not fit in a statement. So the buckets come from a formula: they
are narrow near a centre, and widen with the logarithm of the distance from it. A sample chooses the formula's
constants, and adds edges where it fits badly. A bucket then stands for the least value that it holds.
"""

from math import ceil, log

import numpy as np
import pyarrow as pa

from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn
from fsql.engines.sql.summaries.buckets import ValueSample, balanced_edges
from fsql.engines.sql.summaries.unpivoted import Cells
from fsql.engines.sql.syntax import DOUBLE, sql
from fsql_udfs.accumulators.summaries import sums
from fsql_udfs.common.arrays import Array, Bools, Floats
from fsql_udfs.common.layouts import CODE_VALUES

_FORMULA = "SIGN(:x - :centre) * FLOOR(LN(ABS(:x - :centre) + :scale) * :density + :offset)"
_QUANTILES = 128  # on which a formula is judged
_MOST_SHARES = 6  # a bucket of the sample may hold this many times its fair share
_CROWDED = 0.01  # of all weight, from which a bucket that the sample missed is counted again


def bucket_key(column: SqlColumn, sample: ValueSample, buckets: int) -> SqlColumn:
    """A double that rises with the column, and takes about `buckets` values."""
    numbers = sample.values.astype(np.float64)
    centre, scale, density = _fit(numbers[np.abs(numbers) < CODE_VALUES[0]], buckets)
    offset = ceil(-density * log(scale)) + 1  # so that only the centre itself has the key 0
    key = sql(_FORMULA, x=column.number, centre=centre, scale=scale, density=density, offset=offset)
    with np.errstate(all="ignore"):
        keys = np.sign(numbers - centre) * np.floor(
            np.log(np.abs(numbers - centre) + scale) * density + offset
        )
    places = np.unique(keys, return_inverse=True)[1]
    full = sums(places, sample.weights, 0) > _MOST_SHARES * sample.weights.sum() / buckets
    split = (full & (np.bincount(places) > 1))[places]
    if split.any():
        count = ceil(buckets / 3 * sample.weights[split].sum() / sample.weights.sum())
        edges = balanced_edges(sample.values[split], sample.weights[split], count)
        key = sql(":key + :more", key=key, more=syntax.bucket(column.value, edges))
    return SqlColumn(syntax.operand(key, copy=False), DOUBLE)


def _fit(values: Floats, buckets: int) -> tuple[float, float, float]:
    """The centre, scale and density that spread some ascending values most evenly over the buckets."""
    inner = np.linspace(0, len(values) - 1, _QUANTILES + 1)[1:-1].round().astype(np.int64)
    quantiles = np.unique(values[inner]) if len(values) else values
    if len(quantiles) < 3:
        return float(values[0]) if len(values) else 0.0, 1e-9, 100.0
    candidates = []
    for centre in (values[len(values) // 2], values[0], values[-1]):
        distances = np.sort(np.abs(quantiles[quantiles != centre] - centre))
        for distance in distances[[0, len(distances) // 8, len(distances) // 2]]:
            scale = max(float(f"{distance:.3g}"), 1e-300)
            gaps = np.diff(
                np.sign(quantiles - centre) * (np.log(np.abs(quantiles - centre) + scale) - log(scale))
            )
            density = float(f"{buckets / max(gaps.sum(), 0.1):.3g}")
            candidates.append((np.sum(1 / (gaps * density + 0.1)), float(centre), scale, density))
    return min(candidates)[1:]


def bucket_values(cells: Cells, sample: ValueSample) -> tuple[pa.Array, Floats]:
    """The stored value that each cell stands for, and the keys of the crowded buckets.

    The first axis of the cells is the key. A bucket is crowded if it has far more weight than in the sample.
    """
    present: Bools = cells.values[0].is_valid().to_numpy(zero_copy_only=False)
    keys, places = np.unique(cells.values[0].drop_null().to_numpy(), return_inverse=True)
    lows, highs = (ends.filter(present).to_numpy() for ends in cells.ends)
    order = np.argsort(places, kind="stable")
    starts = np.searchsorted(places[order], np.arange(len(keys)))
    low, high = np.minimum.reduceat(lows[order], starts), np.maximum.reduceat(highs[order], starts)

    shares = sums(places, cells.weights[present], len(keys)) / (cells.weights[present].sum() or 1)
    below = np.append(0, np.cumsum(sample.weights)) / (sample.weights.sum() or 1)
    sampled = (
        below[np.searchsorted(sample.values, high, "right")] - below[np.searchsorted(sample.values, low)]
    )
    crowded = keys[(low < high) & (shares > _CROWDED) & (shares > 4 * sampled)]

    values: Array = np.zeros(len(present), low.dtype)
    values[present] = np.append(low[:-1], high[-1:])[places]  # the greatest value keeps the range exact
    return pa.array(values, mask=~present), crowded
