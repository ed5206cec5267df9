"""Score tables: runs written to and read from a database."""

import json
import uuid
from contextlib import suppress
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa

from fsql.common.values import plain
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.score_grid import FLAGS, RECORD, RESULT_COLUMNS, ScoreGrid, as_records
from fsql.engines.base import Engine
from fsql.run import Run
from fsql_udfs.accumulators.segments import ascending
from fsql_udfs.common.errors import FsqlError, unknown

FORMAT = 1

SCHEMA = pa.schema(
    [
        ("run_id", pa.string()),
        ("method", pa.string()),
        ("time", pa.timestamp("us")),  # UTC
        ("source", pa.string()),
        ("target", pa.string()),
        ("segment", pa.string()),  # JSON, as are `settings`, `extra` and `details`
        *RESULT_COLUMNS,
        FLAGS,
        ("extra", pa.string()),
        ("settings", pa.string()),
        ("seed", pa.int64()),
        ("rows", pa.int64()),
        ("details", pa.string()),  # on the first row of each segment
        ("fsql_format", pa.int64()),
    ]
)


def write(engine: Engine, name: str, run: Run, grid: ScoreGrid) -> str:
    """Append a run to a score table, which is created if nothing has its name."""
    exists(engine, name)
    rows = as_rows(run, grid)
    engine.append(name, rows)
    return str(rows["run_id"][0])


def as_rows(run: Run, grid: ScoreGrid) -> pa.Table:
    """A run as the rows of a score table, under a new `run_id`."""
    run_id, table, segment = str(uuid.uuid4()), grid.table(), grid.segment_of_rows
    extras = [extra or {} for extra in grid.records["extra"][grid.filled()]]
    details = [
        _json({"selected": selected, "subsets": one.subsets, "details": grid.details | one.details})
        for selected, one in zip(grid.selected(), grid.outcomes, strict=True)
    ]
    segments = [_json(dict(zip(grid.by, key, strict=True))) for key in grid.keys]
    columns = {name: table[name] for name in RESULT_COLUMNS.names} | {
        "segment": pa.array(segments, pa.string()).take(segment),
        "rows": pa.array(grid.each("rows")).take(segment),
        "details": pa.array(details, pa.string()).take(pa.array(segment, mask=table["rank"].to_numpy() > 1)),
        "flags": [extra.get("flags") for extra in extras],
        "extra": [
            _json({k: v for k, v in extra.items() if k != "flags"}) if extra else None for extra in extras
        ],
    }
    same = vars(run) | {"run_id": run_id, "settings": _json(run.settings) or "{}", "fsql_format": FORMAT}
    for key, value in same.items():
        columns[key] = pa.repeat(pa.scalar(value, SCHEMA.field(key).type), len(table))
    return pa.table(columns, schema=SCHEMA)


def runs(engine: Engine, name: str) -> pa.Table:
    """The runs in a score table, oldest first."""
    if not exists(engine, name):
        raise FsqlError(f"There is no score table named {name!r}. Create it with result.write({name!r}).")
    described = ["run_id", "time", "method", "source", "target"]
    return engine.fetch(name, {"rank": [1]}, described).group_by(described).aggregate([]).sort_by("time")


def read(engine: Engine, name: str, run: str | int) -> tuple[Run, ScoreGrid]:
    """A run, by its id or its place in time (-1 is the latest), and its scores."""
    ids = runs(engine, name)["run_id"].to_pylist()
    if isinstance(run, str) and run not in ids:
        raise unknown("run", run, ids)
    if isinstance(run, int) and not -len(ids) <= run < len(ids):
        raise FsqlError(f"Table {name!r} holds {len(ids)} runs, so there is no run {run}.")
    rows = engine.fetch(name, {"run_id": [ids[run] if isinstance(run, int) else run]})
    (first,) = rows.slice(0, 1).to_pylist()
    if first["fsql_format"] != FORMAT:
        raise FsqlError(f"This run has format {first['fsql_format']}; upgrade fsql to read it from {name!r}.")
    try:
        settings, time = json.loads(first["settings"]), first["time"].replace(tzinfo=UTC)
        grid = _grid(rows.drop_columns(["run_id", "method", "source", "target", "settings"]))
    except (ValueError, TypeError, KeyError) as error:
        raise FsqlError(f"Run {first['run_id']} in {name!r} is damaged; run it again. ({error})") from error
    return Run(first["method"], first["source"], first["target"], settings, first["seed"], time), grid


def _grid(rows: pa.Table) -> ScoreGrid:
    """The scores, from the rows of one run."""
    rows = rows.sort_by([("segment", "ascending"), ("rank", "ascending")])
    segment = rows["segment"].combine_chunks().dictionary_encode("encode").indices.to_numpy()
    starts = np.flatnonzero(np.diff(segment, prepend=-1))
    heads = rows.select(["segment", "details", "rows", "n_skipped", "sampled_from"]).take(starts).to_pylist()
    segments = [dict(json.loads(head["segment"] or "{}")) for head in heads]
    outcomes = list(map(_outcome, heads))
    places = segment, np.arange(len(rows)) - starts[segment]
    records = np.tile(as_records([FeatureScore("")]), (len(starts), places[1].max() + 1))
    records["feature"] = None
    for name in set(RECORD.names or ()) & set(RESULT_COLUMNS.names):
        records[name][places] = rows[name].to_numpy()
    records["extra"][places] = list(map(_extra, rows["extra"].to_pylist(), rows["flags"].to_pylist()))
    keys = [tuple(one[name] for name in segments[0]) for one in segments]
    with suppress(TypeError):  # an infinite key is text among numbers
        order = ascending(keys)
        keys, outcomes, records = [keys[at] for at in order], [outcomes[at] for at in order], records[order]
    return ScoreGrid(list(segments[0]), keys, records, outcomes)


def _extra(text: str | None, flags: list[str] | None) -> dict[str, Any]:
    return ({} if flags is None else {"flags": flags}) | (dict(json.loads(text)) if text else {})


def _outcome(head: dict[str, Any]) -> Outcome:
    """What a segment's first row says of the whole segment."""
    found = json.loads(head["details"])
    counts = head["rows"], head["n_skipped"], head["sampled_from"]
    subsets = {int(size): best for size, best in found["subsets"].items()}
    return Outcome([], *counts, found["selected"], subsets, found["details"])


def exists(engine: Engine, name: str) -> bool:
    """Whether a score table has this name. Anything else that has it is an error."""
    return engine.has_table(name, SCHEMA, "an fsql score table")


def _json(value: dict[str, Any]) -> str | None:
    return json.dumps(plain(value), ensure_ascii=False) if value else None
