"""The rows of a second table, coded like the training rows, so that a model can be tested on them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.core.rows import load_rows
from fsql.core.task import Task
from fsql.engines.base import Table
from fsql.learn.training import TrainingRows, row_limit
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind, as_numbers

_NUMERIC = {Kind.NUMBER, Kind.BOOLEAN}


def load_test_rows(task: Task, train: TrainingRows, table: Table, max_rows: int | None) -> TrainingRows:
    """The rows of `table`, or a sample of them. A level that `train` lacks gets a code that no model uses."""
    needed = [*task.features, task.label, *filter(None, [task.weight])]
    if lacking := [name for name in needed if name not in table.columns]:
        raise FsqlError(
            f"The test source {table.name} has no column {', '.join(map(repr, lacking[:5]))}. It needs the "
            "label, any weight and every feature; leave a feature out of both with exclude=."
        )
    test_task = replace(task, table=_recoded_like(task.row_table, table, needed))
    rows = load_rows(test_task, row_limit(task, max_rows))
    assert rows.y is not None
    if not len(rows.y):
        raise FsqlError(f"The test source {table.name} has no rows with a value in {task.label!r}.")

    def recode(name: str, own: Floats, trained: Array, categorical: bool) -> Floats:
        if categorical:
            own_codes = _codes_among(rows.arrow[name], train.arrow[name], trained)
            return np.where(np.isnan(own), np.nan, own_codes)
        if task.table.columns[name] is Kind.TIME:  # a date counts days, and a timestamp its own unit
            try:
                in_unit = as_numbers(rows.arrow[name].cast(train.arrow[name].type, safe=False))
            except pa.ArrowException:
                raise _other_type(name) from None
            return np.where(np.isnan(own), np.nan, in_unit)
        return own

    x = np.array(list(map(recode, task.features, rows.x.T, train.x.T, train.categorical))).T
    y: Array = recode(task.label, rows.y, train.y, task.classification)
    if (unknown := y >= train.classes if task.classification else np.isinf(y)).any():
        value = rows.arrow[task.label][int(unknown.argmax())].as_py()
        raise FsqlError(
            f"The test source holds {value!r} in {task.label!r}, which a model of the source cannot predict; "
            "filter those rows out."
        )
    return replace(train, **vars(replace(rows, x=x, y=y.astype(train.y.dtype))))


def _recoded_like(source: Table, table: Table, names: list[str]) -> Table:
    """`table` with the recodings that options such as `positive` and `categorical` made in `source`."""
    if source.recoded_from is not None:
        inner, recodings = source.recoded_from
        wanted = {name: recoding for name, recoding in recodings.items() if name in names}
        return _recoded_like(inner, table, names).recoded(wanted)
    for name in names:
        if len(kinds := {source.columns[name], table.columns[name]}) > 1 and kinds != _NUMERIC:
            raise _other_type(name)
    return table


def _other_type(name: str) -> FsqlError:
    return FsqlError(f"Column {name!r} has another type in the test source; cast it to that in the source.")


def _codes_among(column: pa.ChunkedArray, trained: pa.ChunkedArray, codes: Array) -> Floats:
    """For each value, the code that it has in the training rows, or else one greater than all of those."""
    kind = trained.type.value_type if pa.types.is_dictionary(trained.type) else trained.type
    kind = kind if column.type == trained.type or not pa.types.is_integer(kind) else pa.float64()
    first = pc.index_in(column.cast(kind, safe=False), trained.cast(kind, safe=False).combine_chunks())
    places: Ints = first.fill_null(len(codes)).to_numpy()
    return np.append(codes, np.nanmax(codes, initial=-1) + 1.0)[places]
