"""mRMR against fast-select, and the memory of the multi-column filters on a long table."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from fast_select import mRMR
from harness import Comparison, Figure, alone, database, timed

import fsql

LONG_CALLS = {
    "mrmr": "select(path, 'label', 'mrmr', k=10)",
    "mrmr, correlation form": "select(path, 'label', 'mrmr', k=10, form='correlation')",
    "jmi": "select(path, 'label', 'jmi', k=10)",
    "cmim": "select(path, 'label', 'cmim', k=10)",
    "fcbf": "select(path, 'label', 'fcbf')",
    "cfs": "select(path, 'label', 'cfs')",
    "associations": "associations(path)",
    "interactions": "interactions(path, 'label')",
}


def levelled(rows, columns):
    """Columns of 10 levels, of which the first ten are related to a two-class label."""
    rng = np.random.default_rng(0)
    x = rng.integers(10, size=(rows, columns))
    return x, (x[:, :10] @ np.linspace(1, 0.2, 10) + rng.normal(0, 3, rows) > 27).astype(np.int64)


def against_fast_select(rows, columns):
    x, y = levelled(rows, columns)
    con = database(t=pa.table({f"x{j}": x[:, j] for j in range(columns)} | {"label": y}))
    client = fsql.Client(con)
    query = (
        "SELECT feature FROM fs_select('t', 'label', method := 'mrmr', k := 10) WHERE selected ORDER BY rank"
    )
    ours = {
        "client": timed(lambda: client.select("t", "label", "mrmr", k=10).selected),
        "fs_select": timed(lambda: [name for (name,) in con.sql(query).fetchall()]),
    }
    peer_seconds, peer = timed(lambda: mRMR(10, backend="cpu").fit(x, y).top_features_)
    job = f"mRMR, {rows:,} rows by {columns}, k = 10"
    for interface, (seconds, chosen) in ours.items():
        yield Comparison(
            job, interface, seconds, "fast-select", peer_seconds, 3, chosen == [f"x{j}" for j in peer]
        )


def on_a_long_table():
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "long.parquet")
        columns = [f"random()::FLOAT AS x{j}" for j in range(30)]
        columns += [f"(random() * 9)::INT AS x{j}" for j in range(30, 45)]
        columns += [f"'level ' || (random() * 20)::INT AS x{j}" for j in range(45, 50)]
        rows = f"SELECT {', '.join(columns)} FROM range(10000000)"
        duckdb.sql(f"SELECT *, x0 + x1 + x30 / 9 + random() > 2 AS label FROM ({rows})").write_parquet(path)
        for name, call in LONG_CALLS.items():
            seconds, megabytes = alone(f"import fsql\npath = {path!r}\nfsql.Client().{call}")
            yield Figure(f"{name}, 10M rows by 50: time", seconds, "s")
            yield Figure(f"{name}, 10M rows by 50: memory", megabytes, "MB", 2000)


def run():
    for rows, columns in ((50_000, 50), (500_000, 50), (5_000, 500)):
        yield from against_fast_select(rows, columns)
    yield from on_a_long_table()
