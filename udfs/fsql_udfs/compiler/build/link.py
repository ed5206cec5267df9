"""Linking the object files into a library that DuckDB can load. Zig's linker needs nothing of the system."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fsql_udfs.compiler import library
from fsql_udfs.compiler.build.targets import Target


def link(objects: list[bytes], target: Target) -> bytes:
    """The library's file."""
    with TemporaryDirectory() as folder:
        names = [f"{number}.o" for number in range(len(objects))]
        for name, content in zip(names, objects, strict=True):
            Path(folder, name).write_bytes(content)
        options = ["-dynamic", "-target", target.zig, "-lc", "-OReleaseFast", "-fno-allow-shlib-undefined"]
        options += ["--name", "fsql", "-femit-bin=library"]
        options += ["--global-cache-dir", str(library.cache_folder() / "zig")]
        if "linux" in target.zig:  # glibc's memcpy and logarithm are faster than Zig's
            options += ["-fno-compiler-rt", "-Bsymbolic", "-z", "defs"]
        Path(folder, "objects").write_text("\n".join(names))  # Windows limits the length of a command
        if subprocess.call([sys.executable, "-m", "ziglang", "build-lib", *options, "@objects"], cwd=folder):
            raise SystemExit(
                "The kernels could not be linked. An undefined symbol is a part of Numba that needs Python, "
                "such as a list: rewrite the kernel that uses it."
            )
        return Path(folder, "library").read_bytes() + _footer(target)


def _footer(target: Target) -> bytes:
    """DuckDB's eight fields, last first, and room for a signature."""
    fields = "", "", "", "C_STRUCT", library.digest(), library.C_API, target.duckdb, "4"
    return b"".join(field.encode().ljust(32, b"\0") for field in fields).ljust(library.FOOTER, b"\0")
