"""Which files a source names, and their text."""

import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

import pyarrow as pa

from fsql.common.names import is_query
from fsql.files.options import option
from fsql_udfs.common.errors import FsqlError

Format = Literal["delimited", "json", "parquet", "workbook"]

_SUFFIX = re.compile(
    r"\.(csv|tsv|parquet|pq|json|jsonl|ndjson|xls[xm]?)(\.(gz|gzip|zst|bz2))?$", re.IGNORECASE
)
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_UNREADABLE = re.compile(r"\.(xlsb|ods|zip|xz|7z|tar|tgz|feather|arrow|orc|avro|duckdb|db)$", re.I)


def is_file(source: str) -> bool:
    """Whether a source names files (one, a folder or a glob) and not a table or a query."""
    if re.search(r"[./\\]", source) and glob.glob(glob.escape(source)):
        return True
    if is_query(source) or '"' in source or "\n" in source:
        return False
    return bool(_SUFFIX.search(source) or re.search(r"[/\\*]", source))


def is_url(source: str) -> bool:
    """Whether only DuckDB can reach the source."""
    return re.match(r"\w{2,}://", source) is not None


def find(source: str) -> list[Path]:
    """The files of a source, in name order. A path that exists is never taken as a glob."""
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        visible = glob.glob("**/[!_~]*", root_dir=path, recursive=True)  # it skips hidden files and folders
        files = [path / name for name in visible if _SUFFIX.search(name)]
        files = [file for file in files if format_of(file.name) != "workbook"] or files
    elif path.exists():
        files = [path]
    else:
        files = [Path(name).absolute() for name in glob.glob(str(Path(source).expanduser()), recursive=True)]
    files = sorted(file for file in files if file.is_file())
    if not files:
        raise FsqlError(f"No file matches {source!r}. Check the path; a pipe must be saved to a file first.")
    if not any(file.stat().st_size for file in files):
        raise FsqlError(f"{source} is empty.")
    return [file for file in files if file.stat().st_size]


def format_of(name: str) -> Format:
    """A file's format, by its name. Any name that says nothing else is delimited text."""
    if _UNREADABLE.search(name):
        raise FsqlError(f"Cannot read {name} as a table. Unpack it, or save it as CSV or Parquet.")
    suffix = _SUFFIX.search(name)
    kind = suffix[1].lower() if suffix else ""
    if kind.startswith("xls"):
        return "workbook"
    return "parquet" if kind in ("parquet", "pq") else "json" if "json" in kind else "delimited"


def codec_of(path: Path) -> str | None:
    """The compression that a file's name declares."""
    return _CODECS.get(path.suffix.lower())


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """A file's text, decompressed, with every kind of line end as a line feed."""
    try:
        with (
            pa.input_stream(str(path), compression=codec_of(path)) as stream,
            io.TextIOWrapper(stream, encoding=encoding or "utf-8-sig") as text,
        ):
            yield text
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    except LookupError:
        raise FsqlError(f"Unknown encoding {encoding!r}. Use a name such as 'cp1252' or 'utf-16'.") from None
    except OSError as error:
        raise FsqlError(f"Cannot read {path}: {error}") from None


def wrong_encoding(path: Path, encoding: str | None) -> FsqlError:
    """The error for bytes that are not text in the given encoding."""
    return FsqlError(
        f"{path} is not {encoding or 'UTF-8'} text. "
        f"Name its encoding, such as {option('encoding', 'cp1252')} or 'utf-16'."
    )
