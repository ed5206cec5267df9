"""Adding one day to the stored summaries of 100, beside scanning all 101 again."""

import tempfile

import numpy as np
from harness import Comparison, Figure, timed

import fsql

DAYS, ROWS_A_DAY, COLUMNS = 100, 500_000, 8
VALUES = {
    "10 levels": "CAST(random() * 8 + random() * y AS INT)",
    "continuous": "random() + random() * y / 4",
}


def compare(client, folder, job):
    days = client.partitions(job)
    for day in range(DAYS):
        days.add(f"{folder}/{day}.parquet", "y", partition=day)
    adding, _ = timed(lambda: days.add(f"{folder}/{DAYS}.parquet", "y", partition=DAYS))
    ranking, result = timed(lambda: days.rank(method="mi"))
    rescan, wanted = timed(lambda: client.rank(f"{folder}/*.parquet", "y", "mi"))
    agree = np.allclose(
        [result.scores[name] for name in wanted.scores], list(wanted.scores.values()), 0.02, 0
    )
    size = f"{ROWS_A_DAY:,} rows x {COLUMNS}, {job}"
    yield Comparison(f"add a day of {size}", "partitions", adding, "fsql on 101 days", rescan, 20, agree)
    yield Comparison(
        f"add it and rank 101 days, {job}",
        "partitions",
        adding + ranking,
        "fsql on 101 days",
        rescan,
        1,
        agree,
    )
    yield Figure(f"stored summaries of a day of {size}", days.list()["bytes"][0].as_py() / 1024, "kB")


def run():
    for job, value in VALUES.items():
        with tempfile.TemporaryDirectory() as folder, fsql.connect(f"{folder}/summaries.duckdb") as con:
            listed = ", ".join(f"{value} AS x{place}" for place in range(COLUMNS))
            rows = f"SELECT {listed}, y FROM (SELECT CAST(n % 2 AS INT) AS y FROM range({ROWS_A_DAY}) t(n))"
            for day in range(DAYS + 1):
                con.sql(rows).write_parquet(f"{folder}/{day}.parquet")
            yield from compare(fsql.Client(con), folder, job)
