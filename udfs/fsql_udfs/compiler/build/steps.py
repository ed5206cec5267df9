"""The build, from first to last: find the kernels, compile those that the cache lacks, and link."""

import marshal
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

from filelock import FileLock

from fsql_udfs.compiler import library
from fsql_udfs.compiler.build.fingerprints import fingerprint
from fsql_udfs.compiler.build.link import link
from fsql_udfs.compiler.build.targets import Target, target_of
from fsql_udfs.compiler.jit import DECLARED, Declaration
lazy from fsql_udfs.compiler.build.objects import compile_objects

_MOST_WORKERS = 8
_SECONDS_KEPT = 14 * 24 * 3600  # by a file in the cache that no build has used


def main(platform: str = library.PLATFORM) -> None:
    """Build a platform's library in the cache, unless it is there, and print its path."""
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]  # the user's settings are for the user's code
    os.environ["NUMBA_CPU_NAME"] = "generic"
    target, file = target_of(platform), library.cached_path(platform)
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name("lock")):
        if not library.is_current(file):
            _write(file, build(target))
            _remove_unused()
    print(file)


def build(target: Target) -> bytes:
    """The library's file."""
    (folder := library.cache_folder() / "objects").mkdir(parents=True, exist_ok=True)
    files = {name: folder / fingerprint(kernel, target) for name, kernel in _kernels().items()}
    missing = [(name, file) for name, file in files.items() if not file.exists()]
    if missing:
        _say(f"compiling {len(missing)} of {len(files)} kernels")
        modules = [[*own] for _, own in groupby(missing, lambda job: job[0].rpartition(".")[0])]
        workers = min(os.process_cpu_count() or 1, len(modules), _MOST_WORKERS)
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            try:
                running = [pool.submit(_compile, jobs, target) for jobs in modules]
                for done, finished in enumerate(as_completed(running), 1):
                    _say(f"[{done}/{len(modules)}] {finished.result()}")
            finally:
                pool.shutdown(cancel_futures=True)
    for file in files.values():
        os.utime(file)
    return link([content for file in files.values() for content in marshal.loads(file.read_bytes())], target)


@cache
def _kernels() -> dict[str, Declaration]:
    """Each function that is compiled on its own, by name."""
    for module, text in library.sources().items():
        if library.declares_kernels(text) and not module.startswith(__package__):
            import_module(module)
    found = {own.name: own for own in DECLARED.values() if own.kind not in ("helper", "builtin")}
    return dict(sorted(found.items()))


def _compile(jobs: list[tuple[str, Path]], target: Target) -> str:
    """Compile kernels of one module, which share helpers, and return its name."""
    for name, file in jobs:
        kernel = _kernels()[name]
        if fingerprint(kernel, target) != file.name:
            raise SystemExit(f"{name} was edited during the build. Run it again.")
        if not file.exists():  # another checkout's build may have made it by now
            _write(file, marshal.dumps(compile_objects(kernel, target)))
    return kernel.function.__module__


def _write(file: Path, content: bytes) -> None:
    """Make a file appear whole or not at all."""
    partial = file.with_name(f"{file.name}.{os.getpid()}")
    with partial.open("wb") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())
    partial.replace(file)


def _remove_unused() -> None:
    folder, oldest = library.cache_folder(), time.time() - _SECONDS_KEPT
    for file in [*folder.glob("objects/" + "[0-9a-f]" * 32), *folder.glob(f"*/{library.NAME}")]:
        with suppress(OSError):
            if max(file.stat().st_atime, file.stat().st_mtime) < oldest:
                file.unlink()


def _say(message: str) -> None:
    print(f"fsql: {message}", file=sys.stderr, flush=True)
