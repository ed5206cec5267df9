"""Input past a limit is refused clearly, within a cap on memory and processor time, and the process lives on."""

import json
import os
import subprocess
import sys

import pytest

import past_limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits on a process")


@pytest.fixture(scope="module")
def said():
    done = subprocess.run([sys.executable, past_limits.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", past_limits.CASES)
def test_the_refusal_names_the_limit(said, name):
    assert past_limits.CASES[name][0] in said[name]


SHORT_OF_MEMORY = """
import pathlib, resource, duckdb, fsql
con, query = fsql.connect(), "SELECT fs_variance(range) FROM range(5)"
used = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
for spare in (2, 15, 40, None):
    resource.setrlimit(resource.RLIMIT_DATA, (used + (spare << 20) if spare else -1, -1))
    try:
        print(con.sql(query).fetchall())
    except duckdb.Error as error:
        print("memory" in str(error))
"""


def test_too_little_memory_to_compile_fails_only_the_query(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SHORT_OF_MEMORY], env=environment, capture_output=True, text=True
    )
    assert (done.stdout.split("\n")[:3], done.stdout.split()[-1], done.stderr) == (
        ["True"] * 3,
        "[(2.0,)]",
        "",
    )
