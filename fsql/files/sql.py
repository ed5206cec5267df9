"""Lists of strings and of files, in DuckDB's SQL."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from fsql.common.duckdb_sql import literal


def texts(values: Iterable[str]) -> str:
    """String literals, separated by commas."""
    return ", ".join(map(literal, values))


def files(paths: Iterable[Path]) -> str:
    """A list of exactly these files: DuckDB would take brackets and stars in their names as a glob."""
    return f"[{texts(glob.escape(str(path)) for path in paths)}]"


def globs(source: str, paths: Sequence[Path]) -> str:
    """A list that finds the `paths` of a source, and also the files that its folder or glob gains later."""
    path = Path(source).expanduser()
    if path.is_file():
        return files(paths)
    if not path.is_dir():
        return literal(str(Path(glob.escape(str(Path.cwd())), path)))
    folder = Path(glob.escape(str(path.absolute())))
    has_hidden = any(path.rglob(".*/"))  # DuckDB's ** would enter those folders
    patterns = set()
    for file in paths:
        between = ["[!.]*"] * (len(file.parts) - len(folder.parts) - 1) if has_hidden else ["**"]
        patterns.add(str(folder.joinpath(*between, f"[!._]*{file.suffix}")))
    return f"[{texts(sorted(patterns))}]"
