"""Loading the result of a GROUP BY into a `Scan`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.common.groups import rows_by_group
from fsql_udfs.accumulators.scan import Scan, Snapshot
from fsql_udfs.accumulators.segments import Key, segment_keys
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.common import layouts as lay
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.kinds import kind_of
from fsql_udfs.kernels.input.arrow import ArrowColumns


def by_segment(values: Sequence[pa.Array], size: int) -> list[tuple[Key, Ints]]:
    """Each segment's key, and the indices of its rows in a result of `size` rows."""
    if not size:
        return []
    if not values:
        return [((), np.arange(size))]
    coded = np.stack([keys_of(one) for one in values], axis=1)
    _, firsts, places = np.unique(coded, return_index=True, return_inverse=True, axis=0)
    keys = segment_keys(pa.table([one.take(firsts) for one in values], [""] * len(values)))
    return list(zip(keys, rows_by_group(places.ravel()), strict=True))


def add_counts(
    scan: Scan, position: int, by: Sequence[pa.Array], x: pa.Array, y: pa.Array | None, weights: Floats
) -> None:
    """Add the weight of each combination of segment, feature value and label to one feature's summaries."""
    y_type = pa.float64() if y is None else y.type
    add_cells(scan, position, by_segment(by, len(x)), x, y, weights[:, None], y_type, weights)


def add_cells(
    scan: Scan,
    position: int,
    segments: Sequence[tuple[Key, Ints]],
    x: pa.Array,
    y: pa.Array | None,
    numbers: Floats,
    y_type: pa.DataType,
    rows: Floats,
    extremes: Floats | None = None,
) -> None:
    """Add a result's rows to one feature's summaries. `numbers` holds each cell's fields, from the weight on.

    `rows` is the number of rows in each cell, and counts only without weights.
    A summary of moments has no feature values, so `x` is empty; with a numeric label it has no `y` either.
    Its `extremes` are each group's least and greatest feature value, and then those of a numeric label.
    """
    cells = np.zeros((len(numbers), lay.WEIGHT + numbers.shape[1]), np.int64)
    cells[:, lay.WEIGHT :] = np.ascontiguousarray(numbers).view(np.int64)
    if len(x):
        cells[:, lay.X] = keys_of(x)
    if y is not None:
        cells[:, lay.Y] = keys_of(y)
    header = {
        "width": cells.shape[1],
        "x_kind": kind_of(x.type),
        "y_kind": kind_of(y_type),
        "integers": not pa.types.is_floating(x.type),
        "ticks": ArrowColumns([x]).records["ticks"][0],
    }
    texts = y is not None and scan.target is not None and pa.types.is_large_string(y_type)
    for segment, members in segments:
        top = pc.max(y.take(members)).as_py() if y is not None and texts else None
        known = header if top is None else header | {"top_key": keys_of(pa.array([top]))[0]}
        if scan.weight is None:
            known = known | {"rows": int(rows[members].sum())}
        if extremes is not None:
            lows, highs = extremes[members, ::2].min(axis=0), extremes[members, 1::2].max(axis=0)
            known = known | {"ranged": True, "x_low": lows[0], "x_high": highs[0]}
            known |= {"y_low": lows[-1], "y_high": highs[-1]}
        kept = cells[members[numbers[members, 0] > 0]]
        scan.absorb(position, Snapshot(known, kept, None if top is None else top.encode()), segment)
