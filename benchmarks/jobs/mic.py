"""MIC and MICe beside minepy, which needs a Python of its own.

micromamba create -p ./minepy -c conda-forge python=3.10 minepy
FSQL_MINEPY_PYTHON=./minepy/bin/python python benchmarks/run.py mic
"""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
from harness import Comparison, database, timed
from jobs.unsupervised import at_scale

import fsql

MINEPY = """
import sys, time, minepy, numpy
x, y = numpy.frombuffer(sys.stdin.buffer.read()).reshape(2, -1).copy()
mine = minepy.MINE(alpha=0.6, c=15, est=sys.argv[1])
start = time.perf_counter()
mine.compute_score(x, y)
print(mine.mic(), time.perf_counter() - start)
"""
SHAPES = {
    "a noisy sine": lambda x, noise: np.sin(3 * x) + noise,
    "a noisy line": lambda x, noise: 2 * x + noise,
    "two classes": lambda x, noise: (x + noise > 0).astype(float),
}


def compare(python, method, size, shape):
    x, noise = np.random.default_rng(0).normal(size=(2, size))
    y = SHAPES[shape](x, noise)
    command = [python, "-c", MINEPY, {"mic": "mic_approx", "mice": "mic_e"}[method]]
    printed = subprocess.run(command, input=np.array([x, y]).tobytes(), stdout=subprocess.PIPE, check=True)
    expected, peer_seconds = map(float, printed.stdout.split())
    con = database(pair=pa.table({"x": x, "y": y}))
    client = fsql.Client(con)
    ways = {
        "client": lambda: client.rank("pair", "y", method=method).scores["x"],
        "aggregate": lambda: con.sql(f"SELECT fs_{method}(x, y) FROM pair").fetchall()[0][0],
    }
    job = f"{'MIC' if method == 'mic' else 'MICe'}, {size:,} rows, {shape}"
    for interface, call in ways.items():
        seconds, found = timed(call)
        target = 20 if method == "mic" else 2
        yield Comparison(
            job, interface, seconds, "minepy", peer_seconds, target, abs(found - expected) < 1e-9
        )


def run():
    if python := os.environ.get("FSQL_MINEPY_PYTHON"):
        for shape in SHAPES:
            yield from compare(python, "mic", 10_000, shape)
        yield from compare(python, "mic", 50_000, "a noisy sine")
        yield from compare(python, "mice", 50_000, "a noisy sine")
    else:
        print("Set FSQL_MINEPY_PYTHON to a Python that has minepy, to compare with it.", file=sys.stderr)
    for method in ("mic", "mice"):
        yield from at_scale(method, "label")
