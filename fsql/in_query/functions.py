"""The scalar functions behind the table functions, and the runs that are under way."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from fsql.in_query.macros import TABLE_FUNCTIONS, TableFunction
from fsql_udfs.errors import FsqlError

if TYPE_CHECKING:
    from fsql.in_query.runs import Run


class Runs:
    """The open runs of one database.

    DuckDB does not tell a function that its query failed elsewhere, or was interrupted. What such a
    query leaves is dropped when its connection next calls a table function, or the database closes.
    """

    def __init__(self) -> None:
        self._open: dict[bytes, tuple[int, int, Run]] = {}  # by token: connection, query, run

    def functions(self) -> dict[str, tuple[Callable[..., Any], str]]:
        """Each function, and the type that it returns."""
        finishing = {f"fs_finish_{f.name}": (partial(self._finish, f), f.returns) for f in TABLE_FUNCTIONS}
        return {"fs_open": (self._start, "BLOB"), "fs_feed": (self._feed, "DOUBLE"), **finishing}

    def _start(self, *arguments: pa.ChunkedArray) -> pa.Array:
        from fsql.in_query.runs import ROUTES

        functions, routes, settings, empty, connections, queries = arguments
        tokens = []
        for function, route, given, connection, query in zip(
            *(column.to_pylist() for column in (functions, routes, settings, connections, queries)),
            strict=True,
        ):
            for token, (own, earlier, _) in list(self._open.items()):
                if own == connection and earlier != query:
                    self._open.pop(token, None)
            run = ROUTES[route](function, given, pa.schema(empty.type))
            tokens.append(run.plan() or secrets.token_bytes(8))
            self._open[tokens[-1]] = connection, query, run
        return pa.array(tokens, pa.binary())

    def _feed(self, tokens: pa.ChunkedArray, rows: pa.ChunkedArray, *order: pa.ChunkedArray) -> pa.Array:
        distinct = pc.unique(tokens)
        for token in distinct:
            with self._using(token.as_py()) as run:
                for chunk in (rows if len(distinct) == 1 else rows.filter(pc.equal(tokens, token))).chunks:
                    run.feed(pa.RecordBatch.from_struct_array(chunk))
        return pa.nulls(len(tokens), pa.float64())

    def _finish(self, function: TableFunction, tokens: pa.ChunkedArray, scanned: pa.ChunkedArray) -> pa.Array:
        answers = []
        for token, number in zip(tokens.to_pylist(), scanned.to_pylist(), strict=True):
            with self._using(token) as run:
                del self._open[token]
                answers.append(_as_list(run.answer(number), function))
        return pa.concat_arrays(answers)

    @contextmanager
    def _using(self, token: bytes) -> Iterator["Run"]:
        if token not in self._open:
            raise FsqlError("This run of a table function has already failed or ended.")
        try:
            yield self._open[token][2]
        except BaseException:
            self._open.pop(token, None)
            raise


def _as_list(answer: Any, function: TableFunction) -> pa.Array:
    """A result as one list of rows of the function's own type."""
    from fsql.store import scores_table

    if isinstance(answer, pa.Table):
        table, segments = answer, [None] * answer.num_rows
    else:
        table = scores_table(answer.parts())
        texts = [
            [None if value is None else str(value) for value in part.segment.values()]
            for part in answer.parts()
        ]
        segments = [text for text, part in zip(texts, answer.parts(), strict=True) for _ in part.ranking]
    names = [column.split()[0] for column in function.columns.split(", ")]
    columns = [
        table[name].combine_chunks() if name in table.column_names else pa.nulls(len(table)) for name in names
    ]
    rows = pa.StructArray.from_arrays(
        [pa.array(segments, pa.list_(pa.string())), *columns], ["fsql_segment", *names]
    )
    return pa.ListArray.from_arrays([0, len(rows)], rows)
