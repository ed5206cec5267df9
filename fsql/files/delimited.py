"""SQL that parses delimited files, and a clean copy of those that DuckDB's strict reader refuses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa

from fsql.common.duckdb_sql import literal
from fsql.common.names import quote
from fsql.files import patterns, sql
from fsql.files.layout import Dialect, Layout
from fsql.files.options import ReadOptions, option, warn
from fsql.files.paths import codec_of, open_text
from fsql_udfs.common.errors import FsqlError

_LONGEST_LINE = 16_000_000
_LINE_ENDS = 1_000  # bytes of empty lines that may follow the last one
_SAFE_DIGITS = 15  # whole numbers up to this long are exact as doubles
# The usual missing markers, which DuckDB's reader matches exactly. `forms` finds the others.
_NULLS = ("", " ", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "?", "\\N")


@dataclass(frozen=True)
class Guess:
    """Column types as the first rows suggest them. A wrong guess costs time, and never changes the result."""

    decimal: str = "."
    numbers: frozenset[str] = frozenset()  # columns that DuckDB's reader can parse by itself
    whole: frozenset[str] = frozenset()  # those of them that show no fractions
    varied: frozenset[str] = frozenset()  # columns whose values seldom repeat
    forms: frozenset[str] = frozenset()  # the forms in `numbers`, which show the file's decimal mark
    nulls: tuple[str, ...] = _NULLS


def column_names(headers: Sequence[Sequence[str]]) -> list[list[str]]:
    """The names of each file's columns, numbered where DuckDB could not tell them apart.

    Files are matched in any letter case, except for names that one file spells in two ways.
    """
    filled = [
        [cell.replace("\0", "") or f"column{at:0{len(str(len(row) - 1))}}" for at, cell in enumerate(row)]
        for row in headers
    ]
    twins = {name for row in filled for name, n in Counter(map(str.lower, set(row))).items() if n > 1}
    written = {cell.lower() for row in filled for cell in row}
    used: set[str] = set()

    def distinct(stem: str) -> str:
        numbered = (name for number in count(1) if (name := f"{stem}_{number}").lower() not in written)
        name = next(name for name in chain([stem], numbered) if name.lower() not in used)
        used.add(name.lower())
        return name

    names: dict[tuple[str, int], str] = {}
    for row in filled:
        seen: Counter[str] = Counter()
        for at, cell in enumerate(row):
            key = cell if cell.lower() in twins else cell.lower()
            seen[key] += 1
            if (key, seen[key]) not in names:
                names[key, seen[key]] = distinct(cell)
            row[at] = names[key, seen[key]]
    return filled


def guess_types(layout: Layout, names: Sequence[str], options: ReadOptions) -> Guess:
    """Guess from the first rows which columns DuckDB can parse as numbers by itself."""
    nulls = {*_NULLS, "NA", *_missing_texts(options)}
    samples = {name: {row[place] for row in layout.sample} - nulls for place, name in enumerate(names)}
    varied = frozenset(name for name, cells in samples.items() if len(cells) > 0.9 * len(layout.sample))

    def matching(pattern: str, names: Iterable[str]) -> set[str]:
        matches = re.compile(pattern).fullmatch
        return {name for name in names if samples[name] and all(map(matches, samples[name]))}

    whole = matching(patterns.WHOLE, names)
    fractions = {}
    for mark in ".,":
        plain = matching(patterns.plain_number(mark), set(names) - whole)
        fractions[mark] = plain - matching(f"{patterns.WHOLE}|{patterns.doubtful_number(mark)}", plain)
    commas = fractions[","] or (layout.dialect.delimiter == ";" and not fractions["."])
    decimal = options.decimal or ("," if commas else ".")
    if decimal == layout.dialect.delimiter or options.date_format:
        return Guess(varied=varied)
    whole -= {name for name in whole if _may_be_codes(samples[name])}
    numbers = (whole | fractions[decimal]) - set(options.text)
    forms = frozenset([f"number{decimal}"] if fractions[decimal] else [])
    na_is_a_value = options.text or matching(patterns.CODE, names) or not all(samples.values())
    markers = _NULLS if na_is_a_value else (*_NULLS, "NA")
    return Guess(decimal, frozenset(numbers), frozenset(whole & numbers), varied, forms, markers)


def _missing_texts(options: ReadOptions) -> list[str]:
    """The user's missing codes that are not numbers, and so are NULL in a column of any type."""
    return [code for code in options.missing.get(None, ()) if not patterns.is_number(code)]


def _may_be_codes(cells: set[str]) -> bool:
    widths = set(map(len, cells))
    padded = any(re.fullmatch(patterns.PADDED, cell) for cell in cells)
    return padded or max(widths) > _SAFE_DIGITS or (len(widths) == 1 and max(widths) > 2)


def settings_of(path: Path, layout: Layout, guess: Guess, options: ReadOptions, hive: bool) -> dict[str, Any]:
    """The arguments of `read_csv` that split a file into cells."""
    dialect = layout.dialect
    escape = "\\" if dialect.backslash else dialect.quote
    reserved = {dialect.delimiter, dialect.quote, escape}
    nulls = [null for null in (*guess.nulls, *_missing_texts(options)) if reserved.isdisjoint(null)]
    return {
        "delim": literal(dialect.delimiter),
        "quote": literal(dialect.quote),
        "escape": literal(escape),
        "comment": "''",
        "nullstr": f"[{sql.texts(nulls)}]",
        "compression": literal(codec_of(path) or "none"),
        "max_line_size": _LONGEST_LINE,
        "buffer_size": 2 * _LONGEST_LINE,
        "hive_partitioning": hive,
        "hive_types_autocast": "false",
    }


def scan(files: str, settings: Mapping[str, Any], layout: Layout, names: Sequence[str], guess: Guess) -> str:
    """SQL for the rows of files with one layout, less empty rows and repeats of the header.

    The guessed numbers are doubles, and a cell that is not one raises; all other columns are text.
    """
    types = ", ".join(f"{literal(n)}: '{'DOUBLE' if n in guess.numbers else 'VARCHAR'}'" for n in names)
    rows = _read_csv(
        files,
        **settings,
        auto_detect=False,
        header=False,
        skip=layout.skip,
        columns=f"{{{types}}}",
        decimal_separator=literal(guess.decimal),
    )
    numbers = [name for name in names if name in guess.numbers]
    filled = _is_filled(numbers, [name for name in names if name not in guess.numbers])
    return (
        f"SELECT * FROM {rows} WHERE {filled} AND {'true' if numbers else _is_not(layout.header, names, 2)}"
    )


def scan_by_name(
    files: str, settings: Mapping[str, Any], names: Mapping[Layout, list[str]], guess: Guess
) -> str:
    """As `scan`, for a view: DuckDB reads the headers anew at each query, and matches columns by name."""
    rows = _read_csv(files, **settings, header=True, all_varchar=True)
    columns = list(dict.fromkeys(chain(*names.values())))
    tests = [_is_filled([], columns)]
    for layout, own in names.items():
        tests += [_is_not(layout.header, own, 2), _is_not(layout.units, own, 1)]
    casts = [
        f"CAST(replace({quote(name)}, {literal(guess.decimal)}, '.') AS DOUBLE) AS {quote(name)}"
        for name in columns
        if name in guess.numbers
    ]
    replaced = f" REPLACE ({', '.join(casts)})" if casts else ""
    return f"SELECT *{replaced} FROM (FROM {rows} WHERE {' AND '.join(tests)})"


def _read_csv(files: str, **settings: Any) -> str:
    return f"read_csv({files}, {', '.join(f'{key} = {value}' for key, value in settings.items())})"


def _is_filled(numbers: Sequence[str], texts: Sequence[str]) -> str:
    """SQL for whether a row has any value."""
    filled = []
    if numbers:
        filled.append(f"coalesce({', '.join(map(quote, numbers))}) IS NOT NULL")
    if texts:
        filled.append(f"{quote(texts[0])} > '!'")  # spares most rows the next test
        filled.append(f"trim(concat({', '.join(map(quote, texts))})) <> ''")
    return f"({' OR '.join(filled)})"


def _is_not(row: Sequence[str], names: Sequence[str], fewest: int) -> str:
    """SQL for whether a row differs from `row`, such as the header. True if that has under `fewest` cells."""
    tests = [
        f"{quote(n)} IS DISTINCT FROM {literal(cell)}" for n, cell in zip(names, row, strict=False) if cell
    ]
    return f"({' OR '.join(tests[:3])})" if len(tests) >= fewest else "true"


def ends_in_long_line(path: Path) -> bool:
    """Whether the last line is past the limit. DuckDB would silently leave it out."""
    with suppress(OSError), pa.input_stream(str(path), compression=codec_of(path)) as stream:
        if stream.seekable():
            stream.seek(max(0, stream.size() - _LONGEST_LINE - _LINE_ENDS))
        while len(block := stream.read(_LONGEST_LINE)) == _LONGEST_LINE:
            if b"\n" not in block and b"\r" not in block:
                return True
    return False  # a file that cannot be read is named later


def _is_sentence(row: Sequence[str]) -> bool:
    """Whether a short row is text, such as "(40 rows)", and not what is left of a row of data."""
    return bool(re.search(patterns.SENTENCE, row[0].strip())) and all(cell[:1].isalpha() for cell in row[1:])


def rewrite(path: Path, layout: Layout, options: ReadOptions, copy: Path) -> Layout:
    """Write a file's rows to `copy` as strict UTF-8 CSV, and return the layout of that.

    Raises at a row that has the wrong number of cells, as no column of it can be trusted.
    """
    width, line = len(layout.header), 0
    delimiter = "\t" if layout.dialect.delimiter == " " else layout.dialect.delimiter
    with open_text(path, options.encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:

        def lines() -> Iterable[str]:
            nonlocal line
            for line, content in enumerate(text, 1):
                if len(content) > _LONGEST_LINE:
                    raise FsqlError(
                        f"Line {line} of {path} is past the limit of {_LONGEST_LINE:,} characters. "
                        "Shorten it, or save the table as Parquet."
                    )
                if not content.startswith("```"):
                    yield content.removeprefix("\ufeff") if line == 1 else content
                elif line == 1:
                    yield "\n"

        content = lines()
        for _ in zip(range(layout.skip), layout.dialect.rows(content), strict=False):
            pass
        write = csv.writer(out, delimiter=delimiter, lineterminator="\n").writerow
        footer, broken = "", None  # a line of text is a footer only if no row follows it
        try:
            for row in layout.dialect.rows(content, strict=True):
                if len(row) >= width and not "".join(row[width:]).strip():
                    if broken and "".join(row).strip():
                        raise broken
                    write(row[:width])
                elif "".join(row).strip() and not row[0].startswith("# "):
                    shown = layout.dialect.delimiter.join(row)[:60]
                    broken = broken or FsqlError(
                        f"Line {line} of {path} has {len(row)} cells where the table has {width}: "
                        f"{shown!r}. Correct the line or, if the table was found wrongly, "
                        "pass delimiter= (--delimiter) or skip= (--skip)."
                    )
                    if len(row) > width or not _is_sentence(row):
                        raise broken
                    footer = footer or shown
        except csv.Error:
            raise FsqlError(
                f"A quoted cell at or above line {line} of {path} is not closed properly. Correct it or, "
                f"if quotes are ordinary characters in this file, pass {option('quote', '')}."
            ) from None
    if footer:
        warn(f"{path.name}: left out the text under the table, from {footer!r}.")
    return replace(layout, dialect=Dialect(delimiter, '"', False), skip=0)
