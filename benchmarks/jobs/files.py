"""The command line on files, with its start, and how the time of a ranking grows with the rows."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Comparison, Figure, database, timed
from tables import Shape, digits, loans

import fsql


def output(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def files():
    peer = (
        "import sys, pandas; from sklearn.feature_selection import mutual_info_classif as mi; "
        "rows = getattr(pandas, 'read_' + sys.argv[1].rpartition('.')[2])(sys.argv[1]); "
        "print(mi(rows.drop(columns='y'), rows['y'], discrete_features=True).max())"
    )
    with tempfile.TemporaryDirectory() as folder, database(t=Shape(2_000_000, 20, digits).table()) as con:
        for kind in ("parquet", "csv"):
            path = f"{folder}/t.{kind}"
            con.execute(f"COPY t TO '{path}'").fetchall()
            seconds, wanted = timed(partial(output, "-c", peer, path), warm=False)
            ours, found = timed(
                partial(output, "-m", "fsql", "rank", path, "-t", "y", "-m", "mi", "--format", "csv")
            )
            agree = np.isclose(float(found.splitlines()[1].split(",")[1]), float(wanted))
            yield Comparison(
                f"a {kind} file, 2M rows by 20",
                "command line",
                ours,
                "pandas, scikit-learn",
                seconds,
                1,
                agree,
            )


def loans_file():
    peer = (
        "import sys, pandas; from sklearn.metrics import mutual_info_score as mi; "
        "rows = pandas.read_parquet(sys.argv[1]); y = rows.pop('bad'); "
        "cut = lambda x: pandas.qcut(x, 10, False, duplicates='drop') if x.dtype.kind in 'if' and x.nunique() > 64 else x; "
        "print(max(rows, key=lambda name: mi(cut(rows[name]).factorize()[0], y)))"
    )
    with tempfile.TemporaryDirectory() as folder:
        loans().table("clean").write_parquet(path := f"{folder}/loans.parquet")
        seconds, wanted = timed(partial(output, "-c", peer, path), warm=False)
        ours, found = timed(
            partial(output, "-m", "fsql", "rank", path, "-t", "bad", "-m", "mi", "--format", "csv")
        )
    agree = found.splitlines()[1].split(",")[0] == wanted.strip()
    yield Comparison(
        "a parquet file of 500,000 loans", "command line", ours, "pandas, scikit-learn", seconds, 2, agree
    )


def start():
    """A whole process on a small file, where the imports are most of the time."""
    if not (path := Path(os.environ.get("FSQL_REFERENCE_DATA", ""), "Telco-Customer-Churn.csv")).exists():
        return
    peer = (
        "import sys, pandas; from sklearn.feature_selection import mutual_info_classif as mi; "
        "rows = pandas.read_csv(sys.argv[1]); y = rows.pop('Churn'); "
        "print(mi(rows.apply(lambda column: column.factorize()[0]), y, discrete_features=True).max())"
    )
    seconds, wanted = timed(partial(output, "-c", peer, path))
    command = partial(output, "-m", "fsql", "rank", path, "-t", "Churn", "-m", "mi", "--format", "csv")
    ours, found = timed(command)
    agree = np.isclose(float(found.splitlines()[1].split(",")[1]), float(wanted))
    yield Comparison("the Telco file", "command line", ours, "pandas, scikit-learn", seconds, 4, agree)


def growth():
    for job, column in (("discrete", digits), ("continuous", Shape.odd)):
        times = []
        for rows in (2_000_000, 20_000_000):
            with database(t=Shape(rows, 10, column).table()) as con:
                times.append(timed(lambda con=con: fsql.Client(con).rank("t", "y"))[0])
        yield Figure(f"time for 20M rows over that for 2M, {job}", times[1] / times[0], "times", 12)


def run():
    yield from files()
    yield from loans_file() if loans() else ()
    yield from start()
    yield from growth()
