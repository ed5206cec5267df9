"""Mutual information on other shapes of table, beside the fastest way to the same counts without fsql."""

import subprocess
import sys
import tempfile
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
from harness import Comparison, Figure, timed
from sklearn.feature_selection import mutual_info_classif

import fsql

RANDOM = "(hash(i, {n}) % 1000003) / 1000003"
REAL, DIGIT, TWO = (
    f"exp({RANDOM} + i % 2) + hash(i, {{n}}, 1) / 1e30",
    f"(({RANDOM} + i % 2 / 4) * 8)::INTEGER",
    "(i % 2)::INTEGER",
)
SHAPES = {  # rows, columns, a column, the label
    "1,000 rows by 50 columns": (1_000, 50, REAL, TWO),
    "20M rows by 10 columns": (20_000_000, 10, DIGIT, TWO),
    "2,000 rows by 10,000 columns": (2_000, 10_000, DIGIT, TWO),
    "text of 10 levels": (2_000_000, 10, f"'level ' || {DIGIT}", TWO),
    "text of 1M levels": (2_000_000, 4, "'customer ' || hash(i, {n}) % 1000000", TWO),
    "half NULL": (2_000_000, 10, f"if(hash(i, {{n}}, 2) % 2 = 0, {REAL}, NULL)", TWO),
    "sorted": (2_000_000, 10, "i / 3 + {n}", "(i // 150000 % 2)::INTEGER"),
    "100 classes": (2_000_000, 10, REAL, "'class ' || i % 100"),
    "a continuous label": (2_000_000, 10, REAL, REAL.format(n=-1)),
    "weights": (2_000_000, 10, DIGIT, TWO),
}


def information(cells):
    """MI from the counts of a GROUP BY."""
    n = cells["n"].astype(float)
    rows, columns = (np.bincount(cells[side], n)[cells[side]] for side in "xy")
    return (n * np.log(n * n.sum() / (rows * columns))).sum() / n.sum()


def by_sql(con, names, weight, table="t"):
    """For each column: deciles if it is continuous, then one GROUP BY."""
    types = dict(
        zip(names := [*names, "y"], con.sql(f"SELECT {', '.join(names)} FROM {table}").types, strict=True)
    )

    def level(name):
        if types[name] != "DOUBLE":
            return name
        ((cuts,),) = con.sql(
            f"SELECT quantile_disc({name}, [{', '.join(str(q / 10) for q in range(1, 10))}]) FROM {table}"
        ).fetchall()
        return " + ".join(f"({name} > {cut!r}::DOUBLE)::INTEGER" for cut in cuts)

    label, scores = level("y"), []
    for name in names[:-1]:
        counts = f"SELECT {level(name)} AS x, {label} AS y, {'sum(w)::DOUBLE' if weight else 'count(*)'} AS n FROM {table} GROUP BY ALL"
        cells = con.sql(counts).to_arrow_table().combine_chunks()
        codes = {
            side: cells[side].chunk(0).dictionary_encode(null_encoding="encode").indices.to_numpy()
            for side in "xy"
        }
        scores.append(information(codes | {"n": cells["n"].to_numpy()}))
    return scores


def create(con, rows, columns, column, label):
    names = [f"x{n}" for n in range(columns)]
    listed = ", ".join(f"{column.format(n=n)} AS x{n}" for n in range(columns))
    if columns > 1000:  # DuckDB plans thousands of expressions slowly
        random, y = np.random.default_rng(0), np.arange(rows) % 2
        con.from_arrow(
            pa.table({name: random.integers(0, 9, rows) + y for name in names} | {"y": y, "w": y})
        ).create("t")
    else:
        con.sql(f"SELECT {listed}, {label} AS y, (1 + i % 3)::INTEGER AS w FROM range({rows}) r(i)").create(
            "t"
        )
    return names


def shape(job, *form):
    with fsql.connect() as con:
        names, weight = create(con, *form), "w" if job == "weights" else None
        peer, other = "DuckDB GROUP BY", partial(by_sql, con, names, weight)
        if len(names) > 1000:  # a query for each column would take minutes
            frame = con.table("t").df()
            peer, other = (
                "scikit-learn",
                partial(mutual_info_classif, frame[names], frame["y"], discrete_features=True),
            )
        seconds, wanted = timed(other, warm=False)
        more, named = (", NULL, w", ", weight := 'w'") if weight else ("", ", exclude := 'w'")
        calls = {
            "aggregate": lambda: con.sql(f"SELECT fs_mi(COLUMNS('^x'), y{more}) FROM t").fetchall()[0],
            "fs_rank": lambda: list(
                map(
                    dict(
                        con.sql(
                            f"SELECT feature, score FROM fs_rank('t', 'y', method := 'mi'{named})"
                        ).fetchall()
                    ).get,
                    names,
                )
            ),
            "client": lambda: list(
                map(fsql.Client(con).rank("t", "y", "mi", weight=weight, exclude="w").scores.get, names)
            ),
        }
        for interface, call in calls.items():
            ours, found = timed(call)
            yield Comparison(
                job,
                interface,
                ours,
                peer,
                seconds,
                1,
                np.allclose(found, wanted, rtol=0.02, atol=1e-4),
            )


def groups():
    with fsql.connect() as con:
        con.execute(
            f"CREATE TABLE t AS SELECT hash(i, 9) % 100000 AS g, {DIGIT.format(n=0)} AS x, {TWO} AS y FROM range(5000000) r(i)"
        ).fetchall()
        margins = (
            "SELECT g, n, sum(n) OVER (PARTITION BY g) AS total, sum(n) OVER (PARTITION BY g, x) AS r, "
            "sum(n) OVER (PARTITION BY g, y) AS c FROM (SELECT g, x, y, count(*)::DOUBLE AS n FROM t GROUP BY ALL)"
        )
        by_hand = f"SELECT sum(n / total * ln(n * total / (r * c))) AS mi FROM ({margins}) GROUP BY g"
        seconds, wanted = timed(lambda: con.sql(f"SELECT sum(mi) FROM ({by_hand})").fetchall()[0][0])
        calls = {
            "aggregate": lambda: con.sql(
                "SELECT sum(mi) FROM (SELECT fs_mi(x, y) AS mi FROM t GROUP BY g)"
            ).fetchall()[0][0],
            "fs_rank": lambda: con.sql(
                "SELECT sum(score) FROM fs_rank('t', 'y', method := 'mi', by := 'g')"
            ).fetchall()[0][0],
            "client": lambda: (
                fsql.Client(con).rank("t", "y", "mi", by="g").to_arrow()["score"].to_numpy().sum()
            ),
        }
        for interface, call in calls.items():
            ours, found = timed(call)
            yield Comparison(
                "5M rows in 100,000 groups",
                interface,
                ours,
                "DuckDB SQL",
                seconds,
                1,
                np.isclose(found, wanted),
            )


def output(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def files():
    peer = (
        "import sys, pandas; from sklearn.feature_selection import mutual_info_classif as mi; "
        "rows = getattr(pandas, 'read_' + sys.argv[1].rpartition('.')[2])(sys.argv[1]).drop(columns='w'); "
        "print(mi(rows.drop(columns='y'), rows['y'], discrete_features=True).max())"
    )
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as con:
        create(con, 2_000_000, 20, DIGIT, TWO)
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


def growth():
    for job, column in (("discrete", DIGIT), ("continuous", REAL)):
        times = []
        for rows in (2_000_000, 20_000_000):
            with fsql.connect() as con:
                create(con, rows, 10, column, TWO)
                times.append(timed(lambda con=con: fsql.Client(con).rank("t", "y"))[0])
        yield Figure(f"time for 20M rows over that for 2M, {job}", times[1] / times[0], "times", 12)


def run():
    for job, form in SHAPES.items():
        yield from shape(job, *form)
    for part in (groups, files, growth):
        yield from part()
