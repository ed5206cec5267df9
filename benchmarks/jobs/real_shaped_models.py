"""Models and multi-column filters on awkward tables: loans of mixed types, many classes, and many columns."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import Figure, database, timed
from tables import loans

import fsql


def once(function):
    return timed(function, repeats=1, warm=False)


def on_loans(con):
    client, size = fsql.Client(con), "500,000 loans by 292 columns"
    scan, _ = timed(lambda: con.sql("SELECT max(COLUMNS(*)) FROM clean").fetchall())
    seconds, result = timed(lambda: client.select("clean", "bad", "cmim", k=30), repeats=1)
    assert result.selected[0] == "bureau_score"
    yield Figure(f"cmim, k = 30, {size}", seconds / scan, "scans", 15)
    for method in ("lasso", "boruta"):
        seconds, result = once(lambda method=method: client.select("clean", "bad", method))
        assert result.selected[0] == "bureau_score"
        yield Figure(f"{method}, {size}", seconds, "s", 5)
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = once(lambda: client.report("clean", "bad", Path(folder, "r.html"), method="relevance"))
    yield Figure(f"report of relevance, {size}", seconds, "s", 5)


def client_of(x, y):
    return fsql.Client(database(t=pa.table({f"x{j}": column for j, column in enumerate(x.T)} | {"y": y})))


def validate_faces():
    """Ten pictures of each of 40 people, with pixels as correlated as a photograph's."""
    rng, person = np.random.default_rng(0), np.arange(400) % 40
    traits = (rng.normal(size=(40, 60))[person] + 0.8 * rng.normal(size=(400, 60))) / np.arange(1, 61) ** 0.7
    pixels = 20 * traits @ rng.normal(size=(60, 1024)) + 8 * rng.normal(size=(400, 1024))
    client = client_of(pixels.round(), person.astype(str))
    seconds, found = timed(lambda: client.validate("t", "y", "relevance", k=50))
    assert found["score"] > 0.9
    return Figure("validate relevance, 400 rows by 1,024, 40 classes", seconds, "s", 32 / 5)


def wide_interactions():
    x = np.random.default_rng(0).normal(size=(10_000, 2000)).T
    client = client_of(x, x[:, 3] * x[:, 9000] > 0)
    seconds, pairs = once(lambda: client.interactions("t", "y").to_pylist())
    assert (pairs[0]["feature"], pairs[0]["other"]) == ("x3", "x9000")
    return Figure("interactions, 2,000 rows by 10,000", seconds, "s", 166 / 5)


def run():
    if con := loans():
        yield from on_loans(con)
    yield validate_faces()
    yield wide_interactions()
