"""Where the table is in a delimited file: its separator, title rows and header, from the first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path

from fsql.files import patterns
from fsql.files.options import ReadOptions, option, warn
from fsql.files.paths import open_text, wrong_encoding
from fsql_udfs.common.errors import FsqlError

Row = list[str]

_HEAD_LINES = 500
_HEAD_CHARACTERS = 200_000
_FEWEST_HEAD_LINES = 30
_LONGEST_CELL = 2**30
_DELIMITERS = "\t;|,"  # a tie goes to the earlier one: commas also turn up in numbers and names
_NUMBER = re.compile(
    rf"[-+(\u2212]?{patterns.CURRENCY}?-?[.,]?\d[\d.,\u00a0\u202f]*([eE][+-]?\d+)?"
    rf"[-)]? ?({patterns.CURRENCY}|%)?"
)
_RULE = re.compile(r"[-+:=]*(-{3}|={3})[-+:=]*")  # under the header, as psql and Markdown draw it
_ALIGNED = re.compile(r"[0-9.]  +-?[0-9]")  # numbers with a run of spaces between them
_YEAR = re.compile("(19|20)[0-9][0-9]")


@dataclass(frozen=True)
class Dialect:
    """How a line splits into cells."""

    delimiter: str
    quote: str
    backslash: bool  # a quote inside a cell is written \" and not ""
    aligned: bool = False  # runs of spaces or tabs stand for one space, which DuckDB's reader cannot do

    def rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[Row]:
        """The cells of each record. Spaces as a delimiter may come in runs, and with tabs."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        return csv.reader(
            (line.strip().replace("\t", " ") + "\n" for line in lines) if self.delimiter == " " else lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash else None,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True)
class Layout:
    """A delimited file's table. Files with equal layouts can be read together."""

    dialect: Dialect
    skip: int  # the records above the first row of data
    header: tuple[str, ...]  # one cell for each column; blank where it has no name
    sample: list[Row] = field(compare=False)  # the first rows of data
    above_header: int = 0  # the records above the header
    units: tuple[str, ...] = ()  # the line between the header and the data, if there is one


def find_layout(path: Path, options: ReadOptions) -> Layout:
    """The layout of a file, from its first lines and whatever the user said."""
    lines, complete = _head(path, options)
    declared = re.fullmatch(r'"?sep=(.)"?\n', lines[0])
    dialect = _dialect(path, lines[options.skip or 0 :], options, declared[1] if declared else None)
    dialect = replace(dialect, aligned=dialect.delimiter == " " and bool(re.search("\t|  ", "".join(lines))))
    records = [[cell.strip() for cell in row] for row in dialect.rows(lines)]
    if not complete and len(records) > 1:
        records.pop()  # it may end inside a quoted cell
    first = options.skip if options.skip is not None else int(bool(declared))
    places = [place for place in range(first, len(records)) if any(records[place])]
    if not places:
        raise FsqlError(f"{path} holds no rows{' below those skipped' if options.skip else ''}.")
    rows = [records[place] for place in places]
    width = _usual_width(rows)
    numeric = _numeric_columns([row for row in rows[1:] if len(row) == width], width)
    start = 0 if options.skip is not None else _table_start(rows, places, width, numeric)
    if start:
        warn(
            f"{path.name}: left out the title above line {places[start] + 1}. "
            "If the table starts elsewhere, pass skip= (--skip)."
        )
    top, *body = rows[start:]
    body = [row for row in body if len(row) == width]
    if not (_is_header(top, body, numeric) if options.header is None else options.header):
        if options.header is None:
            warn(
                f"{path.name} seems to have no header, so its columns are numbered. "
                f"If line {places[start] + 1} names them, pass {option('header', True)}."
            )
        return Layout(dialect, places[start], ("",) * width, [top, *body] if len(top) == width else body)
    if len(top) == width - 1:
        top = _with_unnamed_column(path, top, body, first_line=lines[places[start + 1]])
    above_header, units = places[start], []
    if len(rows) > start + 1 and _RULE.fullmatch("".join(rows[start + 1])):
        start += 1
        units, body = rows[start], [row for row in body if row is not rows[start]]
    elif len(body) > 1 and body[0] is rows[start + 1] and _is_units(body[0], numeric):
        start += 1
        warn(
            f"{path.name}: left out line {places[start] + 1}, which seems to hold units. "
            f"If it names the columns, pass {option('skip', places[start])}."
        )
        units, *body = body
    sample = body if len(top) == width else []
    return Layout(dialect, places[start] + 1, tuple(top), sample, above_header, tuple(units))


def _with_unnamed_column(path: Path, header: Row, body: Sequence[Row], first_line: str) -> Row:
    """Complete a header that is a cell short, as rows end with a separator or begin with R's row name."""
    if not any(row[-1] for row in body):
        return [*header, ""]
    finding = f"{path.name} has {len(header) + 1} cells in each row, but {len(header)} names in its header"
    if len({row[0] for row in body}) < len(body) or not re.match(r'\s*("|[^\W\d])', first_line):
        raise FsqlError(f"{finding}. Add a name for the column that lacks one.")
    warn(
        f"{finding}, so the first cell is read as the row's name. If it is not, add the name that is lacking."
    )
    return ["", *header]


def _head(path: Path, options: ReadOptions) -> tuple[list[str], bool]:
    """The first lines of a file, and whether they are the whole of it."""
    with open_text(path, options.encoding) as text:
        lines = list(islice(text, (options.skip or 0) + _FEWEST_HEAD_LINES))
        lines += text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
        complete = len(lines) < _FEWEST_HEAD_LINES + (options.skip or 0)
    if not lines:
        raise FsqlError(f"{path} is empty.")
    if lines[0].count("\0") > 1:
        raise wrong_encoding(path, options.encoding)
    lines[0] = lines[0].removeprefix("\ufeff")
    return lines, complete


def _dialect(path: Path, lines: list[str], options: ReadOptions, declared: str | None) -> Dialect:
    """The dialect under which most lines have the same number of cells."""
    quote = '"' if options.quote is None else options.quote
    backslash = bool(quote and re.search(rf"\\{quote}[^,;|\t\n{quote}]", "".join(lines)))
    if given := options.delimiter or declared:
        return Dialect(given, quote, backslash)

    def fit(delimiter: str) -> tuple[float, int]:
        rows = [row for row in Dialect(delimiter, quote, backslash).rows(lines) if "".join(row).strip()]
        width = _usual_width(rows)
        if width < 2 or (delimiter == " " and not any(map(_NUMBER.fullmatch, rows[len(rows) // 2]))):
            return 0, 0
        stray_quotes = sum("".join(row).count('"') for row in rows)
        return sum(len(row) == width for row in rows) / len(rows), -stray_quotes

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS if any(delimiter in x for x in lines)}
    best = max(fits, key=fits.__getitem__, default=",")
    if best == "\t" and _ALIGNED.search(lines[len(lines) // 2]) and fit(" ")[0] >= fits[best][0]:
        return Dialect(" ", quote, backslash)
    if fits.get(best, (0, 0))[0] == 0:
        if fit(" ")[0] > 0.8:
            return Dialect(" ", quote, backslash)
        filled = [set(re.findall(r"[^\w\s\"'.-]", line)) for line in lines if line.strip()]
        if len(filled) > 1 and (shared := set.intersection(*filled)):
            raise FsqlError(
                f"{path} reads as a single column. Name its separator, such as "
                f"{option('delimiter', min(shared))}."
            )
    return Dialect(best, quote, backslash)


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Lines of one cell, such as titles, count for less."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: counts[width] / (4 if width == 1 else 1), default=0)


def _filled(row: Row) -> int:
    return sum(cell.lower() not in patterns.ABSENT for cell in row)


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that mostly hold numbers."""
    columns = ([row[i] for row in rows[-20:] if row[i].lower() not in patterns.ABSENT] for i in range(width))
    return [
        place
        for place, cells in enumerate(columns)
        if cells and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= len(cells)
    ]


def _numbers_and_texts(row: Row, numeric: Sequence[int]) -> tuple[int, int]:
    """How many of the numeric columns hold a number in this row, and how many hold other text."""
    cells = [
        row[place] for place in numeric if place < len(row) and row[place].lower() not in patterns.ABSENT
    ]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers, len(cells) - numbers


def _table_start(rows: Sequence[Row], places: Sequence[int], width: int, numeric: Sequence[int]) -> int:
    """The index of the first row below any titles: the fullest above the data, or else its first."""
    used = sum(map(any, zip(*(row for row in rows if len(row) == width), strict=True)))
    best, most = None, 0
    for index, row in enumerate(rows):
        filled = sum(map(bool, row))
        spans = 2 * filled > used or (not row[0] and filled == used - 1)
        if not spans or len(row) < width - 1 or (row[0].startswith("#") and len(row) != width):
            continue
        numbers, texts = _numbers_and_texts(row, numeric)
        if len(row) == width and (numbers > texts or not numeric):
            return index if best is None or not numeric else best
        apart = index > 0 and (places[index] > places[index - 1] + 1 or rows[index - 1][0].startswith("#"))
        if _filled(row) > most or (apart and _filled(row) == most and texts):
            best, most = index, _filled(row)
    return best or 0


def _is_header(top: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the top row names the columns, which it does unless it resembles the rows below it."""
    numbers, texts = _numbers_and_texts(top, numeric)
    if texts or not body or len(top) != len(body[0]):
        return True
    columns = {
        place: {row[place] for row in body}
        for place in range(len(top))
        if top[place] and place not in numeric
    }
    categories = [top[place] in values for place, values in columns.items() if 3 * len(values) <= len(body)]
    if categories and not any(categories):
        return True
    if not numbers:
        return not categories or 2 * sum(categories) <= len(categories)
    if any(categories) or not all(top[place].isdecimal() for place in numeric):
        return False
    if all(_YEAR.fullmatch(top[place]) for place in numeric):
        below = [row[place] for row in body for place in numeric]
        if len(numeric) > 1 and 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in below) < len(below):
            return True
    steps = {int(top[right]) - int(top[left]) for left, right in pairwise(numeric)}
    return len(numeric) > 2 and len(steps) == 1 and steps.pop() > 0  # such as 0, 1, 2


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    """Whether a row has text where the numbers should be, and no digits, as a row of units does."""
    texts = _numbers_and_texts(row, numeric)[1]
    return not re.search("[0-9]", "".join(row)) and (texts > 1 or texts == _filled(row) == 1 < len(row))
