"""DuckDB's vectors: describing them to the kernels as `COLUMN` records, and writing results."""

import numpy as np

from fsql_udfs.common import layouts
from fsql_udfs.compiler.bits import as_int
from fsql_udfs.compiler.jit import inlined, inner
from fsql_udfs.compiler.memory import WORD, float64s, int64s, uint8s
from fsql_udfs.duckdb.linking import destroy_type, linked, type_of
from fsql_udfs.kernels.input.columns import column_at

size_of = linked("data_chunk_get_size", 1)
vector_of = linked("data_chunk_get_vector", 2)
field_of = linked("struct_vector_get_child", 2)
data_of = linked("vector_get_data", 1)
validity_of = linked("vector_get_validity", 1)
entries_of = linked("list_vector_get_child", 1)
set_text = linked("vector_assign_string_element", 3, "void")
_list_size = linked("list_vector_get_size", 1)
_reserve = linked("list_vector_reserve", 2, "int32")
_set_list_size = linked("list_vector_set_size", 2, "int32")
_allow_nulls = linked("vector_ensure_validity_writable", 1, "void")
_type_id = linked("get_type_id", 1, "int32")
_decimal_storage = linked("decimal_internal_type", 1, "int32")
_decimal_scale = linked("decimal_scale", 1, "uint8")
_enum_storage = linked("enum_internal_type", 1, "int32")
_field_count = linked("struct_type_child_count", 1)

_DECIMAL, _ENUM, _STRUCT, _NULL = 19, 23, 25, 36
_SCALARS = {  # DUCKDB_TYPE: layout, kind, ticks in a second
    1: (layouts.UINT8, layouts.BOOLEAN, 1),
    2: (layouts.INT8, layouts.NUMBER, 1),
    3: (layouts.INT16, layouts.NUMBER, 1),
    4: (layouts.INT32, layouts.NUMBER, 1),
    5: (layouts.INT64, layouts.NUMBER, 1),
    6: (layouts.UINT8, layouts.NUMBER, 1),
    7: (layouts.UINT16, layouts.NUMBER, 1),
    8: (layouts.UINT32, layouts.NUMBER, 1),
    9: (layouts.UINT64, layouts.NUMBER, 1),
    10: (layouts.FLOAT32, layouts.NUMBER, 1),
    11: (layouts.FLOAT64, layouts.NUMBER, 1),
    12: (layouts.INT64, layouts.TIME, 10**6),  # TIMESTAMP
    13: (layouts.INT32, layouts.TIME, 1),  # DATE
    14: (layouts.INT64, layouts.TIME, 10**6),  # TIME
    15: (layouts.INTERVAL_MICROS, layouts.TIME, 10**6),
    16: (layouts.INT128, layouts.NUMBER, 1),
    17: (layouts.TEXT_VIEW, layouts.CATEGORY, 1),  # VARCHAR
    18: (layouts.TEXT_VIEW, layouts.CATEGORY, 1),  # BLOB
    _DECIMAL: (layouts.INT64, layouts.NUMBER, 1),
    20: (layouts.INT64, layouts.TIME, 1),  # TIMESTAMP_S
    21: (layouts.INT64, layouts.TIME, 10**3),  # TIMESTAMP_MS
    22: (layouts.INT64, layouts.TIME, 10**9),  # TIMESTAMP_NS
    _ENUM: (layouts.UINT8, layouts.CATEGORY, 1),
    27: (layouts.UUID, layouts.CATEGORY, 1),
    29: (layouts.TEXT_VIEW, layouts.CATEGORY, 1),  # BIT
    30: (layouts.TIME_WITH_ZONE, layouts.TIME, 10**6),
    31: (layouts.INT64, layouts.TIME, 10**6),  # TIMESTAMPTZ
    32: (layouts.UINT128, layouts.NUMBER, 1),
    35: (layouts.BIGNUM_VIEW, layouts.NUMBER, 1),
    _NULL: (layouts.NOTHING, layouts.NUMBER, 1),
    39: (layouts.INT64, layouts.TIME, 10**9),  # TIME_NS
    40: (layouts.TEXT_VIEW, layouts.CATEGORY, 1),  # GEOMETRY
    42: (layouts.INT64, layouts.TIME, 10**9),  # TIMESTAMPTZ_NS
}
# Any other type, one from a later DuckDB too, is never read.
_FORMS = np.array(
    [_SCALARS.get(number, (layouts.NOTHING, layouts.NESTED, 1)) for number in range(max(_SCALARS) + 1)]
)


@inner
def describe(vector: int, address: int) -> int:
    """Fill the column at `address`. Returns the number of fields of a struct, and 0 for any other type."""
    column, sql_type = column_at(address), type_of(vector)
    number = as_int(_type_id(sql_type))
    number = number if 0 <= number < len(_FORMS) else 0
    storage, divisor, fields = number, 1.0, 0
    if number == _DECIMAL:
        storage, divisor = as_int(_decimal_storage(sql_type)), 10.0 ** np.float64(_decimal_scale(sql_type))
    elif number == _ENUM:
        storage = as_int(_enum_storage(sql_type))
    elif number == _STRUCT:
        fields = _field_count(sql_type)
    destroy_type(sql_type)
    column.layout, column.kind, column.ticks = _FORMS[storage, 0], _FORMS[number, 1], _FORMS[number, 2]
    column.divisor, column.offset, column.text = divisor, 0, 0
    readable = column.layout != layouts.NOTHING
    column.data, column.valid = (data_of(vector), validity_of(vector)) if readable else (0, 0)
    return fields


@inlined
def writable_validity(vector: int) -> int:
    """The address of a result's bitmap of the rows that are not NULL."""
    _allow_nulls(vector)
    bitmap: int = validity_of(vector)
    return bitmap


@inlined
def set_valid(bitmap: int, row: int, valid: bool) -> None:
    """Say whether a row has a value."""
    bits, bit = uint8s(bitmap), 1 << (row & 7)
    bits[row >> 3] = bits[row >> 3] | bit if valid else bits[row >> 3] & ~bit


@inlined
def numbers_of(vector: int) -> tuple[int, int]:
    """The data and the bitmap of a result of doubles."""
    return data_of(vector), writable_validity(vector)


@inlined
def set_number(numbers: tuple[int, int], row: int, value: float) -> None:
    """Write a row of `numbers_of` a vector. NaN is NULL."""
    float64s(numbers[0])[row] = value
    set_valid(numbers[1], row, not np.isnan(value))


@inner
def append_list(vector: int, row: int, size: int, valid: bool) -> int:
    """Give a row of a result a list, and return the place of its first entry. That may move the entries."""
    first: int = _list_size(vector)
    if _reserve(vector, first + size) or _set_list_size(vector, first + size):
        raise MemoryError
    span = int64s(data_of(vector) + 2 * WORD * row)
    span[0], span[1] = first, size
    set_valid(writable_validity(vector), row, valid)
    return first
