"""The aggregates on any connection: macros around `list()`, and Arrow functions that score the lists."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.layouts import BAD_METHOD, BAD_NAME, BAD_ROW, MIXED_NAMES, PROBLEMS, Family
from fsql_udfs.scores import AGGREGATES, SCORES, TEST_FIELDS, Aggregate, notes
lazy from fsql_udfs.accumulators import states
lazy from fsql_udfs.accumulators.scan import Scan
lazy from fsql_udfs.duckdb import ranking
lazy from fsql_udfs.duckdb.laplacian import laplacian
lazy from fsql_udfs.duckdb.linking import BIGINT, DOUBLE, VARCHAR
lazy from fsql_udfs.kernels.input.arrow import ArrowColumns
lazy from fsql_udfs.scores.scored import checked, compute, evaluate

_ROWS_AT_ONCE = 1 << 17
_LABELLED = [("features", "label", "bins", "weight")[:count] for count in (2, 3, 4)]
_UNLABELLED = [("features",), ("features", "weight"), ("features", "bins", "weight")]
_NAMES = ("target", "method", "weight")
_RANKING_TYPE = """STRUCT(
    feature VARCHAR, score DOUBLE, rank BIGINT, p_value DOUBLE, n DOUBLE, note VARCHAR, log10_p DOUBLE)[]"""
_TEST_TYPE = f"STRUCT({', '.join(f'{name} DOUBLE' for name in TEST_FIELDS)})"


def macros() -> str:
    """The statements that stand in for the native aggregates. Each holds one aggregate, so OVER works.

    Native aggregates take their arguments only by position. So that a query works on both routes, these
    macros' parameters have names that no one would write.
    """
    statements = [
        "CREATE OR REPLACE TEMP MACRO fs_laplacian(_x) AS _fs_laplacian_lists(list(_x::DOUBLE[]));",
        _macro("fs_ranking", "_fs_ranking_lists(", [("row", *_NAMES[:count]) for count in (1, 2, 3)]),
    ]
    for number, aggregate in enumerate(AGGREGATES):
        call = f"{'_fs_test_lists' if aggregate.test else '_fs_score_lists'}({number}, "
        statements.append(
            _macro(aggregate.name, call, _LABELLED if aggregate.score.labelled else _UNLABELLED)
        )
    return "\n".join(statements)


def _macro(name: str, call: str, forms: Sequence[Sequence[str]]) -> str:
    overloads = (
        f"({', '.join(f'_{role}' for role in roles)}) AS "
        f"{call}list({{{', '.join(f'{role!r}: _{role}' for role in roles)}}}))"
        for roles in forms
    )
    return f"CREATE OR REPLACE TEMP MACRO {name}{', '.join(overloads)};"


def _score_lists(number: pa.ChunkedArray, lists: pa.ChunkedArray) -> pa.Array:
    return pa.array(_evaluate(AGGREGATES[number[0].as_py()], lists.combine_chunks())[0], from_pandas=True)


def _test_lists(number: pa.ChunkedArray, lists: pa.ChunkedArray) -> pa.Array:
    fields = _evaluate(AGGREGATES[number[0].as_py()], lists.combine_chunks())
    arrays = [pa.array(values, from_pandas=True) for values in fields]
    return pa.StructArray.from_arrays(arrays, TEST_FIELDS, mask=arrays[0].is_null())


def _evaluate(aggregate: Aggregate, lists: pa.Array) -> list[Floats]:
    """An aggregate of each list. The fields of the lists' rows are named for their roles in `INPUT`."""
    family, numbers_only, rows = aggregate.score.family, aggregate.score.numbers_only, lists.flatten()
    roles = {field.name: index for index, field in enumerate(rows.type)}
    summaries = states.new_states(len(lists))
    addresses, ends = states.addresses_of(summaries), np.cumsum(lists.value_lengths().fill_null(0).to_numpy())
    try:
        start = 0
        while start < len(rows):
            group = np.searchsorted(ends, start, "right")
            alone = ends[group] - start >= 2048  # a long list takes the kernels' path for a single summary
            stop = min(start + _ROWS_AT_ONCE, int(ends[group]) if alone else len(rows))
            owners = addresses[np.searchsorted(ends, np.arange(start, start + 1 if alone else stop), "right")]
            columns = rows.slice(start, stop - start).flatten()
            states.feed_columns(family, columns, roles, owners, feature_count=1, numbers_only=numbers_only)
            start = stop
        batches = [evaluate(aggregate, batch) for batch in states.export(family, addresses)]
    finally:
        states.release(addresses)
    return [np.concatenate(values) for values in zip(*batches, strict=True)]


def _laplacian(groups: pa.ChunkedArray) -> pa.Array:
    answers = []
    for group in groups:
        lists = group.values.drop_null() if group.is_valid else pa.array([], group.type.value_type)
        lengths = lists.value_lengths().to_numpy().astype(np.int64)
        spans = pa.array(np.column_stack([np.cumsum(lengths) - lengths, lengths]).ravel())
        columns, summary = ArrowColumns([spans, lists.flatten()]), states.new_states(1)
        address = states.addresses_of(summary)
        try:
            fields = {"features": columns.address(0), "label": columns.address(1), "state": address[0]}
            states.feed(Family.LISTS, len(lists), **fields)
            answers.append(laplacian(int(address[0])) if len(lists) else None)
        finally:
            states.release(address)
    return pa.array(answers, pa.list_(pa.float64()), from_pandas=True)


def _rankings(groups: pa.ChunkedArray) -> pa.Array:
    lists = [_ranking(group.values) if group.is_valid else None for group in groups]
    types = {VARCHAR: pa.string(), DOUBLE: pa.float64(), BIGINT: pa.int64()}
    entry = pa.struct({name: types[kind] for name, kind in ranking.RANKING_FIELDS.items()})
    return pa.array(lists, pa.list_(entry), from_pandas=True)


def _ranking(given: pa.StructArray) -> list[dict[str, Any]]:
    """`fs_ranking` of one group."""
    names = [given.field(role).unique().to_pylist() for role in _NAMES[: given.type.num_fields - 1]]
    if any(len(distinct) > 1 for distinct in names):
        raise FsqlError(PROBLEMS[MIXED_NAMES])
    target, method, weight, *_ = [*(name for (name,) in names), None, None]
    score = SCORES.get("relevance" if method is None else str(method).lower())
    if score is None or not pa.types.is_struct(given.type.field("row").type):
        raise FsqlError(PROBLEMS[BAD_ROW if score else BAD_METHOD])
    rows = pa.RecordBatch.from_struct_array(given.field("row"))
    known = {None: None} | {name.lower(): name for name in rows.column_names}
    wanted = [None if name is None else str(name).lower() for name in (target, weight)]
    if not known.keys() >= {*wanted} or (score.labelled and target is None):
        raise FsqlError(PROBLEMS[BAD_NAME])
    target, weight = (known[name] for name in wanted)
    if not (features := [name for name in rows.column_names if name not in (target, weight)]):
        raise FsqlError(PROBLEMS[BAD_ROW])
    label = target if score.labelled else None
    scan = Scan(features, label, weight, score.family, numbers_only=score.numbers_only)
    scan.update(rows.select(scan.columns))
    results = checked(compute(score, scan.summaries()))
    entries = []
    for rank, place in enumerate(ranking.best_first(results, ranking.order_of(score)), 1):
        result = results[place]
        entry = {"feature": features[place], "score": result["value"], "rank": rank}
        entry |= {field: result[field] for field in ("p_value", "n", "log10_p")}
        entries.append(entry | {"note": notes.TEXTS[result["note"]]})
    return entries


FUNCTIONS: dict[str, tuple[Callable[..., pa.Array], str]] = {
    "_fs_score_lists": (_score_lists, "DOUBLE"),
    "_fs_test_lists": (_test_lists, _TEST_TYPE),
    "_fs_ranking_lists": (_rankings, _RANKING_TYPE),
    "_fs_laplacian_lists": (_laplacian, "DOUBLE[]"),
}
