"""One-column scores on 2M rows by 50 columns, through each interface."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import polars_ds as pds
import pyarrow as pa
import pyarrow.csv
from harness import Comparison, Figure, alone, database, timed
from sklearn.feature_selection import f_classif, mutual_info_classif

import fsql

ROWS, COLUMNS = 2_000_000, 50
NAMES = [f"x{i}" for i in range(COLUMNS)]


def table(discrete, rows=ROWS):
    rng = np.random.default_rng(11)
    y = rng.integers(0, 2, rows).astype(np.int32)
    columns = (rng.normal(size=rows) + y * (0.1 + 0.01 * i) for i in range(COLUMNS))
    if discrete:
        columns = (np.clip(x * 2 + 5, 0, 9).astype(np.int32) for x in columns)
    return pa.table(dict(zip(NAMES, columns, strict=True)) | {"y": y})


def ours(con, method, table_function=False):
    """The time and the scores of each interface."""
    client = fsql.Client(con)
    calls = {
        "aggregate": lambda: con.sql(f"SELECT fs_{method}(COLUMNS(* EXCLUDE y), y) FROM t").fetchall()[0],
        "client": lambda: list(map(client.rank("t", "y", method).scores.get, NAMES)),
    }
    if table_function:
        sql = f"SELECT feature, score FROM fs_rank('t', 'y', method := '{method}')"
        calls["fs_rank"] = lambda: list(map(dict(con.sql(sql).fetchall()).get, NAMES))
    return {name: timed(call, repeats=9) for name, call in calls.items()}


def compare(job, found, peer, call, target, rel=1e-6):
    seconds, wanted = timed(call, warm=False)
    for interface, (time_taken, scores) in found.items():
        goal = min(target, 5) if interface == "fs_rank" else target
        yield Comparison(
            job, interface, time_taken, peer, seconds, goal, np.allclose(scores, wanted, rtol=rel)
        )


def chi2_by_group(con, name):
    cells = con.sql(f"SELECT {name} AS x, y, count(*) AS n FROM t GROUP BY ALL").fetchnumpy()
    rows, columns = (np.bincount(cells[side], cells["n"])[cells[side]] for side in "xy")
    return cells["n"].sum() * ((cells["n"] ** 2 / (rows * columns)).sum() - 1)


def polars_chi2(frame, prepare=lambda column: column):
    with warnings.catch_warnings(action="ignore"):
        tests = frame.select([pds.chi2(prepare(pl.col(name)), "y").alias(name) for name in NAMES]).row(0)
    return [test["statistic"] for test in tests]


def discrete():
    rows = table(discrete=True)
    frame, job = pl.from_arrow(rows), "chi2, 10 levels"
    with database(t=rows) as con:
        found = ours(con, "chi2", table_function=True)
        yield from compare(
            job, found, "a GROUP BY for each column", lambda: [chi2_by_group(con, n) for n in NAMES], 2
        )
        del found["fs_rank"]
        yield from compare(job, found, "polars-ds", lambda: polars_chi2(frame), 10)
        x, y = frame.select(NAMES).to_numpy(), rows["y"].to_numpy()
        yield from compare(
            "MI, 10 levels",
            ours(con, "mi"),
            "scikit-learn",
            lambda: mutual_info_classif(x, y, discrete_features=True),
            30,
        )


def continuous():
    rows = table(discrete=False)
    frame = pl.from_arrow(rows)
    x, y = frame.select(NAMES).to_numpy(order="c"), rows["y"].to_numpy()
    with database(t=rows) as con:
        binned = lambda: polars_chi2(frame, lambda column: column.qcut(10))  # noqa: E731
        yield from compare(
            "chi2, continuous", ours(con, "chi2", True), "Polars `qcut`, polars-ds", binned, 10, rel=0.02
        )
        yield from compare("ANOVA F", ours(con, "anova"), "scikit-learn", lambda: f_classif(x, y)[0], 4)
        found = ours(con, "corr")
        fetched = lambda: con.table("t").pl().select([pl.corr(name, "y") for name in NAMES]).row(0)  # noqa: E731
        yield from compare("Pearson", found, "Polars, with its fetch", fetched, 2)
        built_in = lambda: con.sql("SELECT corr(COLUMNS(* EXCLUDE y), y) FROM t").fetchall()[0]  # noqa: E731
        yield from compare("Pearson", found, "DuckDB `corr`", built_in, 4)
        areas = lambda: frame.select([pds.query_roc_auc("y", name).alias(name) for name in NAMES]).row(0)  # noqa: E731
        yield from compare("AUC", ours(con, "auc"), "polars-ds", areas, 10, rel=0.002)


def without_native_aggregates():
    """On a connection that was opened without fsql, rows reach the kernels through Arrow."""
    with fsql.register(duckdb.connect()) as con:
        con.from_arrow(table(discrete=True)).create("t")
        found = {f"{name}, `fsql.register`": one for name, one in ours(con, "chi2", True).items()}
        by_group = lambda: [chi2_by_group(con, name) for name in NAMES]  # noqa: E731
        yield from compare("chi2, 10 levels", found, "a GROUP BY for each column", by_group, 1)


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(table(discrete=False, rows=1000), Path(folder) / "small.csv")
        commands = {
            "`import fsql`, with Python's own start": (["-c", "import fsql"], 0.3),
            "`fsql rank` on a CSV of 1,000 rows": (
                ["-m", "fsql", "rank", f"{folder}/small.csv", "-t", "y"],
                2,
            ),
        }
        for job, (arguments, limit) in commands.items():
            seconds, _ = timed(
                lambda a=arguments: subprocess.run([sys.executable, *a], capture_output=True, check=True),
                budget=8,
            )
            yield Figure(job, seconds, "s", limit)


def memory():
    columns = ", ".join(
        f"hash(i + {n}) / 1e9 AS x{n}" if n % 2 else f"hash(i + {n}) % 10 AS x{n}" for n in range(10)
    )
    rows = f"SELECT {columns}, i % 2 AS y FROM range(1_000_000_000) r(i)"
    seconds, peak = alone(f"import fsql; assert fsql.Client().rank({rows!r}, 'y').rows == 10**9")
    yield Figure("rank a billion generated rows by 10 columns: time", seconds, "s")
    yield Figure("rank a billion generated rows by 10 columns: peak memory", peak, "MB", 1000)
    groups = (
        "SELECT fs_chi2(hash(i) % 10, hash(i + 1) % 2) AS s FROM range(10_000_000) r(i) GROUP BY i % 100_000"
    )
    _, peak = alone(f"import fsql; fsql.connect().sql('SELECT sum(s) FROM ({groups})').fetchall()")
    yield Figure("`fs_chi2` on 10M rows in 100,000 groups: peak memory", peak, "MB", 1000)
    queries = """
import duckdb, fsql
con = fsql.connect()
for turn in range({}):
    try:
        con.sql(f"SELECT fs_mi(i, i % 2, NULL, i - {{turn % 2}}) FROM range(5000) r(i)").fetchall()
        if turn % 10 == 0:
            con.sql("FROM fs_rank('SELECT i, i % 2 AS y FROM range(5000) r(i)', 'y')").fetchall()
    except duckdb.InvalidInputException:
        pass"""
    growth = alone(queries.format(11_000))[1] - alone(queries.format(1_000))[1]
    yield Figure("growth of peak memory over 10,000 queries, half of them failing", growth, "MB", 20)


def run():
    for part in (discrete, continuous, without_native_aggregates, start_up, memory):
        yield from part()
