"""A count summary as a contingency table: rows are the feature's levels, and columns the label's."""

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs.kernels.default_bins import open_levels
from fsql_udfs.kernels.memory import WORD, Pointer, Record, float64s, inlined, int64s, record
from fsql_udfs.kernels.separate import separate
from fsql_udfs.kernels.state import state_at
from fsql_udfs.scores import notes
from fsql_udfs.scores.summary import FOUND, SUMMARY, count_cell

TABLE, _table_at = record(
    cells=np.int64,  # those that are not empty, row by row: row, column and weight
    count=np.int64,
    row_totals=np.int64,
    rows=np.int64,
    column_totals=np.int64,
    columns=np.int64,
    n=np.float64,
    dof=np.float64,  # 0 if either side has one level
    spare=np.int64,  # a word for each row and each column
)
_TABLE_BYTES = TABLE.itemsize


@inlined
def table_of(summary: Record, found: Record) -> Record:
    """The table, which lies in the summary's room. It also fills `found.n` and `found.constant`."""
    _tabulate(summary, found)
    return _table_at(summary.room)


@inlined
def table_cell(table: Record, cell: int) -> tuple[float, float]:
    """A cell's weight, and the weight that independence would give it."""
    row, column, weight = count_cell(table, cell)
    return weight, float64s(table.row_totals)[row] * (float64s(table.column_totals)[column] / table.n)


@inlined
def remark(table: Record) -> int:
    """The note of a score that is 0 against a label of one class."""
    return notes.ONE_CLASS if table.columns == 1 else notes.NONE


@inlined
def _number_levels(levels: Pointer, totals: Pointer, size: int) -> int:
    """Turn which keys open a level into each key's level, and the keys' weights into the levels'."""
    level = -1
    for key in range(size):
        level += levels[key]
        totals[level] = totals[key] if levels[key] else totals[level] + totals[key]
        levels[key] = level
    return level + 1


@separate(SUMMARY, FOUND)
def _tabulate(summary: Record, found: Record) -> None:
    table, header = _table_at(summary.room), state_at(summary.header)
    x_size, y_size, keys = summary.x_size, summary.y_size, summary.x_size + summary.y_size
    table.row_totals = summary.room + _TABLE_BYTES
    table.column_totals, table.spare = table.row_totals + WORD * x_size, table.row_totals + WORD * keys
    table.cells = table.spare + WORD * (keys + y_size)
    x_mass, y_mass = float64s(table.row_totals), float64s(table.column_totals)
    x_levels, y_levels = int64s(table.spare), int64s(table.spare + WORD * x_size)
    for key in range(keys):
        x_mass[key] = 0.0
    for cell in range(summary.count):
        x, y, weight = count_cell(summary, cell)
        x_mass[x] += weight
        y_mass[y] += weight

    if summary.opens:
        for key in range(x_size):
            x_levels[key] = int64s(summary.opens)[key]
    else:
        open_levels(summary.x_keys, table.row_totals, x_size, header.x_kind, summary.bins, table.spare)
    open_levels(summary.y_keys, table.column_totals, y_size, header.y_kind, 0, table.spare + WORD * x_size)
    table.rows, table.columns = (
        _number_levels(x_levels, x_mass, x_size),
        _number_levels(y_levels, y_mass, y_size),
    )

    latest, table.n = int64s(table.spare + WORD * keys), 0.0  # where each column's latest cell starts
    for column in range(table.columns):
        latest[column] = -1
        table.n += y_mass[column]
    words, weights, end = int64s(table.cells), float64s(table.cells), 0
    for cell in range(summary.count):
        x, y, weight = count_cell(summary, cell)
        row, column = x_levels[x], y_levels[y]
        if latest[column] < 0 or words[latest[column] + lay.X] != row:
            words[end + lay.X], words[end + lay.Y], weights[end + lay.WEIGHT] = row, column, 0.0
            latest[column], end = end, end + lay.COUNT_WIDTH
        weights[latest[column] + lay.WEIGHT] += weight
    table.count, table.dof = end // lay.COUNT_WIDTH, (table.rows - 1.0) * (table.columns - 1.0)
    found.n, found.constant = table.n, x_size == 1
