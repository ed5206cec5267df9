"""Scoring inside Trino and ClickHouse, beside fetching the table and scoring it with scikit-learn."""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Comparison, Figure, alone, timed
from sklearn.feature_selection import f_classif, mutual_info_classif

import fsql

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
import servers
import warehouses

ROWS, COLUMNS = 1_000_000, 20
VALUES = {"levels": "CAST(FLOOR({u} * 9 + {v} * y) AS INT)", "numbers": "{u} + {v} * y / 4"}


def create(connection, name, value, rows):
    if hasattr(connection, "client"):
        draws = [
            {"u": f"randCanonical({2 * at})", "v": f"randCanonical({2 * at + 1})"} for at in range(COLUMNS)
        ]
        options, source = "ORDER BY tuple()", f"SELECT number % 2 AS y FROM numbers({rows})"
    else:
        draw = "(RAND({0}) / {0}e0)".format  # Trino computes equal expressions only once
        draws, options = (
            [{"u": draw(10**9 + 2 * at), "v": draw(10**9 + 2 * at + 1)} for at in range(COLUMNS)],
            "",
        )
        source = (
            f"SELECT b % 2 AS y FROM UNNEST(SEQUENCE(1, {rows // 1000})) s(a), UNNEST(SEQUENCE(1, 1000)) t(b)"
        )
    listed = ", ".join(f"{value.format(**draw)} AS x{at}" for at, draw in enumerate(draws))
    warehouses.run(connection, f"CREATE TABLE {name} {options} AS SELECT {listed}, y FROM ({source}) n")


def discrete_mi(x, y):
    return mutual_info_classif(x, y, discrete_features=True)


JOBS = [
    ("MI, 10 levels", "levels", "mi", discrete_mi, 1e-9),
    (
        "MI, continuous",
        "numbers",
        "mi",
        lambda x, y: discrete_mi(x.apply(pd.qcut, q=10, labels=False), y),
        0.02,
    ),
    ("ANOVA F", "numbers", "anova", lambda x, y: f_classif(x, y)[0], 1e-6),
]


def fetched(connection, table, score):
    """By each driver's fastest way to a data frame."""
    if hasattr(connection, "client"):
        frame = connection.client.query_arrow(f"SELECT * FROM {table}").to_pandas()
    else:
        names = [*(f"x{at}" for at in range(COLUMNS)), "y"]
        frame = pd.DataFrame(warehouses.run(connection, f"SELECT * FROM {table}"), columns=names)
    label = frame.pop("y")
    return score(frame, label)


def run_on(title, url, rows=ROWS):
    with closing(warehouses.connect(url)) as connection, fsql.Client(url) as client:
        for name, value in VALUES.items():
            create(connection, name, value, rows)
        for job, table, method, score, close in JOBS:
            ours, result = timed(lambda: client.rank(table, "y", method))  # noqa: B023
            theirs, answer = timed(lambda: fetched(connection, table, score), warm=False)  # noqa: B023
            agree = np.allclose([result.scores[f"x{at}"] for at in range(COLUMNS)], answer, close, 0)
            yield Comparison(
                f"{job}, {rows:,} rows x {COLUMNS}", title, ours, "fetch and scikit-learn", theirs, 2, agree
            )
    for times in (1, 2):  # more would pass the memory limit of the small Trino server
        source = " UNION ALL ".join(["SELECT * FROM numbers"] * times)
        _, peak = alone(f"import fsql; fsql.Client({url!r}).rank({source!r}, 'y', 'mi')")
        yield Figure(
            f"client memory on {title}, {times * rows:,} rows x {COLUMNS} continuous", peak, "MB", 1024
        )


def run():
    for title, server in (("ClickHouse", servers.clickhouse), ("Trino", servers.trino)):
        with server() as url:
            yield from run_on(title, url)
