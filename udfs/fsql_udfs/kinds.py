"""The kinds of column, and Arrow columns as plain numbers."""

from enum import IntEnum

import numpy as np
import pyarrow as pa

from fsql_udfs.arrays import Floats


class Kind(IntEnum):
    """How a column's values are treated, whatever their storage type."""

    NUMBER = 1
    TIME = 2  # dates, times and intervals: ordered like numbers
    BOOLEAN = 3  # two categories, which also count as 0 and 1
    CATEGORY = 4  # text, enums, UUIDs and blobs
    NESTED = 5  # lists, structs and maps: no method scores them

    @property
    def ordered(self) -> bool:
        """Whether values can be taken as numbers."""
        return self <= Kind.BOOLEAN


def kind_of(arrow_type: pa.DataType) -> Kind:
    """The kind of an Arrow type."""
    types = pa.types
    if types.is_boolean(arrow_type):
        return Kind.BOOLEAN
    if types.is_temporal(arrow_type):
        return Kind.TIME
    if types.is_nested(arrow_type):
        return Kind.NESTED
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    return Kind.NUMBER if any(test(arrow_type) for test in numeric) else Kind.CATEGORY


def as_numbers(column: pa.Array | pa.ChunkedArray) -> Floats:
    """An ordered column as doubles, with NaN for NULL. Dates count days; times count their own ticks."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
