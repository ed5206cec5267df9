"""What a benchmark job is made of.

A module in `jobs/` offers `run()`, which yields a `Comparison` or a `Figure` for each row of the report.
"""

import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

lazy from joblib import parallel_config

import fsql


@dataclass
class Comparison:
    job: str
    interface: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float  # the ratio to reach
    agree: bool  # whether both sides gave the same answer


@dataclass
class Figure:
    job: str
    value: float
    unit: str
    limit: float | None = None  # the most that it may be


def timed(function, repeats=5, budget=3.0, warm=True):
    """The best time of a few calls, and the answer. Calls stop once `budget` seconds are spent.

    `warm` makes one untimed call first, so that importing is not counted.
    """
    if warm:
        function()
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        answer = function()
        times.append(time.perf_counter() - start)
    return min(times), answer


def database(**tables):
    """An in-memory DuckDB database that holds copies of some Arrow tables."""
    con = fsql.connect()
    for name, rows in tables.items():
        con.from_arrow(rows).create(name)
    return con


def alone(code):
    """Run Python code in a process of its own; return its seconds and its peak memory in MB."""
    report = "\nprint([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code + report], cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True
    )
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024


def with_mlxtend():
    """A context in which mlxtend's searches run, also in its workers."""
    _mend_mlxtend()
    return parallel_config("loky", initializer=_mend_mlxtend)


def _mend_mlxtend():
    """mlxtend 0.25 compares versions as text, and so takes scikit-learn 1.10 for older than 1.4."""
    import_module("mlxtend.feature_selection.utilities").sklearn_version = "1.7"
