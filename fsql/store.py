"""Score tables: the columns of a result, and runs written to and read from a database."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fsql.engines.base import Engine
from fsql.methods.base import FeatureScore
from fsql.run import Run, plain
from fsql_udfs.errors import FsqlError, unknown

if TYPE_CHECKING:
    from fsql.result import Result

FORMAT = 1

SCORES = pa.schema(
    {
        "feature": pa.string(),
        "score": pa.float64(),
        "importance": pa.float64(),
        "rank": pa.int64(),
        "selected": pa.bool_(),
        "p_value": pa.float64(),
        "n": pa.float64(),
        "note": pa.string(),
        "log10_p": pa.float64(),
        "n_skipped": pa.int64(),
        "sampled_from": pa.int64(),
    }
)
FLAGS = pa.field("flags", pa.list_(pa.string()))

_STORED = pa.schema(
    [
        ("run_id", pa.string()),
        ("method", pa.string()),
        ("time", pa.timestamp("us")),  # UTC
        ("source", pa.string()),
        ("target", pa.string()),
        ("segment", pa.string()),  # JSON, as are `settings`, `extra` and `details`
        *SCORES,
        FLAGS,
        ("extra", pa.string()),
        ("settings", pa.string()),
        ("seed", pa.int64()),
        ("rows", pa.int64()),
        ("details", pa.string()),  # on the first row of each segment
        ("fsql_format", pa.int64()),
    ]
)


def scores_table(parts: Sequence["Result"]) -> pa.Table:
    """The rows of some results, with a column for each extra finding."""
    rows = [row for part in parts for row in part.ranking]
    table = pa.table(_score_columns(parts), schema=SCORES)
    for name in dict.fromkeys(name for row in rows for name in row.extra):
        values = [row.extra.get(name) for row in rows]
        table = table.append_column(name, pa.array(values, FLAGS.type if name == FLAGS.name else None))
    return table


def _score_columns(parts: Sequence["Result"]) -> dict[str, list[Any]]:
    rows = [row for part in parts for row in part.ranking]
    own = ("feature", "score", "importance", "p_value", "note", "log10_p")
    columns: dict[str, list[Any]] = {name: [getattr(row, name) for row in rows] for name in own}
    columns |= {name: [] for name in SCORES.names if name not in own}
    for part in parts:
        selected, size = set(part.selected), len(part.ranking)
        columns["rank"] += range(1, size + 1)
        columns["selected"] += [row.feature in selected for row in part.ranking]
        columns["n"] += [part.rows if row.n is None else row.n for row in part.ranking]
        columns["n_skipped"] += [part.rows_skipped] * size
        columns["sampled_from"] += [part.sampled_from] * size
    return columns


def write(engine: Engine, name: str, run: Run, parts: Sequence["Result"]) -> str:
    """Append a run to a score table, which is created if nothing has its name."""
    _check(engine, name)
    run_id = str(uuid.uuid4())
    columns = _score_columns(parts)
    columns |= {name: [] for name in ("segment", "rows", "details", "flags", "extra")}
    for part in parts:
        size = len(part.ranking)
        found = {"selected": part.selected, "subsets": part.subsets, "details": part.details}
        columns["segment"] += [_json(part.segment)] * size
        columns["rows"] += [part.rows] * size
        columns["details"] += [_json(found), *[None] * (size - 1)]
        columns["flags"] += [row.extra.get("flags") for row in part.ranking]
        columns["extra"] += [
            _json({k: v for k, v in row.extra.items() if k != "flags"}) for row in part.ranking
        ]
    same = run.describe() | {"run_id": run_id, "settings": _json(run.settings) or "{}", "fsql_format": FORMAT}
    columns |= {key: [value] * len(columns["feature"]) for key, value in same.items()}
    engine.append(name, pa.table(columns, schema=_STORED))
    return run_id


def runs(engine: Engine, name: str) -> pa.Table:
    """The runs in a score table, oldest first."""
    if not _check(engine, name):
        raise FsqlError(f"There is no score table named {name!r}. Create it with result.write({name!r}).")
    described = ["run_id", "time", "method", "source", "target"]
    return engine.fetch(name, {"rank": [1]}, described).group_by(described).aggregate([]).sort_by("time")


def read(engine: Engine, name: str, run: str | int) -> tuple[Run, list[dict[str, Any]]]:
    """A run, by its id or its place in time (-1 is the latest), and the fields of each segment's result."""
    ids = runs(engine, name)["run_id"].to_pylist()
    if isinstance(run, str) and run not in ids:
        raise unknown("run", run, ids)
    if isinstance(run, int) and not -len(ids) <= run < len(ids):
        raise FsqlError(f"Table {name!r} holds {len(ids)} runs, so there is no run {run}.")
    rows = engine.fetch(name, {"run_id": [ids[run] if isinstance(run, int) else run]}).to_pylist()
    first = rows[0]
    if first["fsql_format"] != FORMAT:
        raise FsqlError(f"This run has format {first['fsql_format']}; upgrade fsql to read it from {name!r}.")
    rows.sort(key=lambda row: (row["segment"] or "", row["rank"]))
    try:
        settings, time = json.loads(first["settings"]), first["time"].replace(tzinfo=UTC)
        parts = [_part(list(part)) for _, part in groupby(rows, lambda row: row["segment"])]
    except (ValueError, TypeError, KeyError) as error:
        raise FsqlError(f"Run {first['run_id']} in {name!r} is damaged; run it again. ({error})") from error
    return Run(first["method"], first["source"], first["target"], settings, first["seed"], time), parts


def _part(rows: list[dict[str, Any]]) -> dict[str, Any]:
    ranking = []
    for row in rows:
        extra = json.loads(row["extra"] or "{}") | ({} if row["flags"] is None else {"flags": row["flags"]})
        own = {key: row[key] for key in ("score", "importance", "p_value", "log10_p", "n", "note")}
        ranking.append(FeatureScore(row["feature"], **own, extra=extra))
    first = rows[0]
    found = json.loads(first["details"])
    return {
        "ranking": ranking,
        "selected": found["selected"],
        "rows": first["rows"],
        "rows_skipped": first["n_skipped"],
        "sampled_from": first["sampled_from"],
        "subsets": {int(size): best for size, best in found["subsets"].items()},
        "details": found["details"],
        "segment": json.loads(first["segment"] or "{}"),
    }


def _check(engine: Engine, name: str) -> bool:
    """Whether a score table has this name. Anything else that has it is an error."""
    columns = engine.describe(name)
    if columns is not None and not set(_STORED.names) <= set(columns):
        raise FsqlError(
            f"Table {name!r} is not an fsql score table, and is left as it is. Choose another name."
        )
    return columns is not None


def _json(value: dict[str, Any]) -> str | None:
    return json.dumps(plain(value), ensure_ascii=False) if value else None
