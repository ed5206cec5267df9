"""The audit's cost as a multiple of a ranking's, and the cost of reading a text file with care."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import Figure, database, timed
from tables import digits

import fsql
from fsql.files import read_sql

ROWS, COLUMNS = 2_000_000, 50


def table(continuous):
    """Weak predictors, with a duplicate and a leak to find."""
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, ROWS, dtype=np.int32)
    columns = {f"x{i}": rng.standard_normal(ROWS) + 0.3 * label * (i % 5 == 0) for i in range(COLUMNS - 2)}
    columns = columns if continuous else {name: digits(x, rng) for name, x in columns.items()}
    day = rng.integers(0, 365, ROWS, dtype=np.int32)
    return pa.table({**columns, "copy": columns["x0"], "leak": 1 - label, "day": day, "label": label})


def audit_over_rank(kind):
    client = fsql.Client(database(t=table(kind == "continuous")))
    ranking, _ = timed(lambda: client.rank("t", "label", exclude="day"))
    auditing, result = timed(lambda: client.audit("t", "label", time="day"))
    assert {row.feature for row in result.ranking if row.extra["flags"]} == {"copy", "leak"}
    return Figure(f"audit with drift, 2M rows by 50 {kind} columns", auditing / ranking, "times rank", 5)


def careful_over_plain_read():
    con = database(t=table(True).slice(0, 200_000))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "t.csv"))
        con.table("t").write_csv(path)

        def careful():
            with read_sql(con, path) as select:
                return con.sql(select).to_arrow_table()

        plain, _ = timed(lambda: con.read_csv(path).to_arrow_table())
        return Figure(
            "reading a CSV of 200,000 rows by 52 numbers", timed(careful)[0] / plain, "times read_csv"
        )


def run():
    yield audit_over_rank("discrete")
    yield audit_over_rank("continuous")
    yield careful_over_plain_read()
