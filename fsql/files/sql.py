"""Lists of the user's text as DuckDB SQL."""

import glob
from collections.abc import Iterable
from pathlib import Path

from fsql.duck_sql import literal


def texts(values: Iterable[str]) -> str:
    """String literals, separated by commas."""
    return ", ".join(map(literal, values))


def files(paths: Iterable[Path]) -> str:
    """A list of exactly these files: DuckDB would take brackets and stars in their names as a glob."""
    return f"[{texts(glob.escape(str(path)) for path in paths)}]"
