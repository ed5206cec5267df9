"""The wheel runs without a compiler; a checkout compiles what has changed, and never runs stale code."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest

from fsql_udfs.compiler import library
from fsql_udfs.compiler.build import wheel as backend
from fsql_udfs.compiler.build.fingerprints import fingerprint
from fsql_udfs.compiler.build.targets import target_of
from fsql_udfs.compiler.jit import Declaration

ROOT = Path(__file__).parents[2]


def run(script, folder, **environment):
    """Run Python in a folder, whose packages come before all others."""
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The files of a wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    script = f"from {backend.__name__} import build_wheel; print(build_wheel({str(folder)!r}))"
    done = run(script, ROOT, PYTHONPATH=str(ROOT / "udfs"))
    assert re.fullmatch(r"duckdb_fsql-.*-py3-none-(?!any).*\.whl\n", done.stdout), done.stderr
    with ZipFile(folder / done.stdout.strip()) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


WITHOUT_TOOLS = """
import os, sys
sys.modules.update(dict.fromkeys(["numba", "llvmlite", "ziglang", "filelock"]))
import fsql, fsql.datasets
assert fsql.__file__.startswith(os.getcwd())
con = fsql.connect()
con.from_arrow(fsql.datasets.churn()).create("churn")
print(con.sql("SELECT round(fs_chi2(plan, label), 3) FROM churn").fetchall())
print("plan" in fsql.Client(con).select("churn", "label").selected)
"""


def test_the_wheel_needs_no_compiler_and_no_folder_to_write_to(installed):
    before, nowhere = set(installed.rglob("*")), str(installed / "fsql" / "__init__.py")
    done = run(WITHOUT_TOOLS, installed, HOME=nowhere, XDG_CACHE_HOME=nowhere, FSQL_CACHE_DIR=nowhere)
    assert (done.stdout, done.stderr) == ("[(129.373,)]\nTrue\n", "")
    assert set(installed.rglob("*")) == before
    assert "numba" not in next(installed.glob("*.dist-info/METADATA")).read_text().split("\n\n")[0]
    assert str(ROOT).encode() not in (installed / "fsql_udfs" / library.NAME).read_bytes()


def test_a_wheel_whose_kernels_were_edited_says_so(installed, tmp_path):
    shutil.copytree(installed, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "fsql_udfs/common/layouts.py").open("a") as layouts:
        layouts.write("DEFAULT_BINS = 5\n")
    assert "Install fsql again" in run(WITHOUT_TOOLS, tmp_path).stderr


def test_the_build_asks_for_every_library_that_it_imports(installed, monkeypatch):
    script = "import sys; from fsql_udfs.compiler.build.steps import _kernels; before = set(sys.modules); _kernels(); print(*set(sys.modules) - before)"
    owners = packages_distributions()
    names = {name.partition(".")[0] for name in run(script, installed).stdout.split()}
    imported = {owner for name in names if not name.startswith("fsql") for owner in owners.get(name, ())}
    monkeypatch.chdir(ROOT)
    asked = {re.match(r"[\w-]+", line)[0] for line in backend.get_requires_for_build_wheel()}
    assert "pyarrow" in imported
    assert imported - {"cloudpickle"} <= asked  # PyArrow uses that one only if it is there


KERNELS = """
from fsql_udfs.compiler.jit import jit
from fsql.size import doubled

@jit()
def size() -> int:
    return doubled()

@jit()
def other() -> int:
    return 7
"""
SIZE = "from fsql_udfs.compiler.jit import inner\nfrom fsql import base\n\n@inner\ndef doubled():\n    return 2 * base.BASE\n"


@pytest.fixture
def checkout(tmp_path):
    """The compiler and two kernels, one of which gets a constant through two other files."""
    for part in ("common", "compiler"):
        shutil.copytree(ROOT / "udfs/fsql_udfs" / part, tmp_path / "fsql_udfs" / part)
    (tmp_path / "fsql_udfs/__init__.py").touch()
    (tmp_path / "fsql").mkdir()
    for name, text in {"__init__": "", "base": "BASE = 1", "size": SIZE, "kernels": KERNELS}.items():
        (tmp_path / f"fsql/{name}.py").write_text(text)
    return tmp_path


def call(checkout):
    """The first kernel's answer, and how many kernels were compiled."""
    done = run(
        "from fsql.kernels import size; print(size())", checkout, FSQL_CACHE_DIR=str(checkout / "cache")
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), sum(map(int, re.findall(r"compiling (\d+)", done.stderr)))


def test_an_edit_compiles_what_it_reaches_and_nothing_else(checkout):
    assert call(checkout)[0] == 2
    (checkout / "fsql/base.py").write_text("BASE = 2")
    assert call(checkout) == (4, 1)
    (checkout / "fsql/size.py").write_text("# A comment moves every line.\n" + SIZE)
    assert call(checkout) == (4, 0)
    (checkout / "fsql/size.py").write_text(SIZE.replace("2 *", "3 *"))
    assert call(checkout) == (6, 1)
    for file in checkout.glob(f"cache/*/{library.NAME}"):
        file.write_bytes(file.read_bytes()[:1000])
    assert call(checkout) == (6, 0)


def test_a_function_is_compiled_again_when_python_may_now_call_it():
    def half(value: float) -> float:
        return value / 2

    target, for_kernels = target_of(library.PLATFORM), Declaration("standalone", half, {}, (float,))
    assert fingerprint(for_kernels, target) != fingerprint(replace(for_kernels, parameters=None), target)


def test_a_kernel_with_vague_types_is_named(checkout):
    vague = "from fsql_udfs.common.arrays import Array\n" + KERNELS.replace("other()", "other(x: Array)")
    (checkout / "fsql/kernels.py").write_text(vague)
    done = run("from fsql.kernels import size; size()", checkout, FSQL_CACHE_DIR=str(checkout / "cache"))
    assert "fsql.kernels.other: cannot compile for the type" in done.stderr
