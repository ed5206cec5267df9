"""Scores and the audit on tables of mixed types with NULLs and a rare class, in bare scans and beside NumPy."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import Comparison, Figure, database, timed
from scipy import stats
from tables import SHAPES, Shape, loans

import fsql


def scan(con, table):
    return timed(lambda: con.sql(f"SELECT max(COLUMNS(*)) FROM {table}").fetchall())[0]


def interfaces(con, table, label):
    """Calls that give each column's chi2."""
    aggregate = f"SELECT fs_chi2(COLUMNS(* EXCLUDE {label}), {label}) FROM {table}"
    function = f"SELECT feature, score FROM fs_rank('{table}', '{label}', method := 'chi2')"
    return {
        "aggregate": lambda: con.sql(aggregate).to_arrow_table().to_pylist()[0],
        "fs_rank": lambda: dict(con.sql(function).fetchall()),
        "client": lambda: fsql.Client(con).rank(table, label, "chi2").scores,
    }


def levels(column):
    """A code for each row. Numbers with many values are cut into deciles, and NULL is a level."""
    if (
        column.type in (pa.float32(), pa.float64(), pa.int32(), pa.int64())
        and len(column[:10_000].unique()) > 64
    ):
        x = column.to_numpy()
        missing = np.isnan(x)
        return sum(x > cut for cut in np.quantile(x[~missing], np.arange(1, 10) / 10)) + 10 * missing
    return column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()


def with_numpy(con, table, label):
    """Each column's chi2, from the fetched table, on all cores. That is many times faster than polars-ds."""
    rows = con.table(table).to_arrow_table()
    y, names = levels(rows[label]), [name for name in rows.column_names if name != label]
    classes = int(y.max()) + 1

    def chi2(name):
        x = levels(rows[name])
        counts = np.bincount(x * classes + y, minlength=(x.max() + 1) * classes).reshape(-1, classes)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(x)
        return ((counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum()

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return dict(zip(names, pool.map(chi2, names), strict=True))


def alike(found, wanted):
    """Whether two sets of scores order the columns much alike. They cut numbers differently."""
    pairs = np.nan_to_num(np.array([(found[name], wanted[name]) for name in wanted], float))
    return stats.spearmanr(pairs).statistic > 0.9


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def on_loans(con):
    job, calls, client = "500,000 loans by 292 columns", interfaces(con, "clean", "bad"), fsql.Client(con)
    peer_seconds, wanted = timed(lambda: with_numpy(con, "clean", "bad"))
    for interface, call in calls.items():
        seconds, found = timed(call)
        yield Comparison(f"chi2, {job}", interface, seconds, "NumPy", peer_seconds, 2, alike(found, wanted))

    def in_scans(setting):
        bare = scan(con, "clean")
        yield Figure(f"a scan of {job}{setting}", bare, "s")
        yield Figure(f"rank{setting}", timed(lambda: client.rank("clean", "bad"))[0] / bare, "scans", 6)
        yield Figure(f"audit{setting}", timed(lambda: client.audit("clean", "bad"))[0] / bare, "scans", 12)

    yield from in_scans("")
    with busy_process():
        yield from in_scans(", beside a busy process")
    for threads in (1, 64):
        con.execute(f"SET threads = {threads}")
        yield from in_scans(f", threads = {threads}")
    con.execute("RESET threads")


def on_public_tables(paths):
    """The times are sums over the tables."""
    totals, agree = dict.fromkeys(["NumPy", "aggregate", "fs_rank", "client"], 0.0), True
    for path in paths:
        with database() as con:
            con.read_parquet(str(path)).create("t")
            seconds, wanted = timed(lambda con=con: with_numpy(con, "t", "y"))
            totals["NumPy"] += seconds
            for interface, call in interfaces(con, "t", "y").items():
                seconds, found = timed(call)
                totals[interface], agree = totals[interface] + seconds, agree and alike(found, wanted)
    peer_seconds = totals.pop("NumPy")
    for interface, seconds in totals.items():
        yield Comparison(
            f"chi2, {len(paths)} public tables", interface, seconds, "NumPy", peer_seconds, 2, agree
        )


def on_generated_tables():
    with database(t=Shape(2_000_000, 50).table()) as con:
        seconds = timed(interfaces(con, "t", "y")["aggregate"])[0]
        yield Figure("`fs_chi2`, 2M rows by 50 continuous columns", seconds / scan(con, "t"), "scans", 4)
    with database(t=SHAPES["small"].table()) as con:
        yield Figure("a scan of 1,000 rows by 30 columns", 1000 * scan(con, "t"), "ms")
        for interface, call in interfaces(con, "t", "y").items():
            yield Figure(f"chi2 on those, {interface}", 1000 * timed(call, repeats=30)[0], "ms", 3)


def run():
    if loans():
        yield from on_loans(loans())
        yield from on_public_tables(
            sorted(Path(os.environ["FSQL_REFERENCE_DATA"], "selection").glob("*.parquet"))
        )
    yield from on_generated_tables()
