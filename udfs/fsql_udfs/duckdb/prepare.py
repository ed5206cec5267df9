"""The scalar function behind the macros that learn cut points."""

from collections.abc import Callable
from typing import Any

lazy import pyarrow as pa

lazy from fsql_udfs.binning.cuts import cut_points


def cuts(groups: pa.ChunkedArray, binnings: pa.ChunkedArray, bins: pa.ChunkedArray) -> pa.Array:
    """The cut points of each list of rows {x} or {x, y}."""
    found: list[Any] = [
        cut_points(rows.values, binning, count) if rows.is_valid else []
        for rows, binning, count in zip(groups, binnings.to_pylist(), bins.to_pylist(), strict=True)
    ]
    return pa.array(found, pa.list_(pa.float64()))


FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {"_fs_udf_cuts": (cuts, "DOUBLE[]")}
