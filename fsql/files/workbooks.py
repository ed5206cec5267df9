"""A workbook's sheet as CSV, which is then read like any other text file."""

import csv
import re
import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

lazy import python_calamine as calamine

from fsql.files.options import ReadOptions, option, warn
from fsql.files.patterns import doubtful_number
from fsql_udfs.common.errors import FsqlError, choose

MOST_CELLS = 50_000_000
_DOUBTFUL = re.compile(doubtful_number("."))
_EXTENT = re.compile(rb'<dimension ref="[A-Z0-9]*:([A-Z]+)([0-9]+)"')


def save_as_csv(path: Path, options: ReadOptions, copy: Path) -> None:
    """Write one sheet to `copy`: that of `options.sheet`, or else the first visible one with a table."""
    try:
        if zipfile.is_zipfile(path):  # the older format, .xls, is small enough by design
            _check_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            wanted = [choose("sheet", options.sheet, book.sheet_names)] if options.sheet else names
            if (sheet := _first_table(book, wanted)) is None:
                raise FsqlError(f"{path} holds no rows.")
            rows = sheet.to_python(skip_empty_area=options.skip is None)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise FsqlError(
            f"Cannot read {path} as a workbook: {error}. Remove any password, or save it as CSV."
        ) from None
    if not options.sheet and (others := [name for name in names if name != sheet.name]):
        warn(f"{path.name}: read the sheet {sheet.name!r}. For another, pass {option('sheet', others[-1])}.")
    with copy.open("w", encoding="utf-8", newline="") as out:
        decimal = options.decimal or "."
        csv.writer(out, lineterminator="\n").writerows([_text(cell, decimal) for cell in row] for row in rows)


def _first_table(book: calamine.CalamineWorkbook, names: list[str]) -> calamine.CalamineSheet | None:
    """The first sheet with several rows and columns, which a cover lacks; or else the first with any cell."""
    filled = None
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if min(sheet.height, sheet.width) > 1:
            return sheet
        if filled is None and sheet.height:
            filled = sheet
    return filled


def _check_size(path: Path) -> None:
    """Refuse a sheet that would fill the memory: all cells up to its last row and column take room."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                found = _EXTENT.search(part.read(4096)) if "worksheets/" in name else None
            if found:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(found[1][::-1]))
                if columns * int(found[2]) > MOST_CELLS:
                    raise FsqlError(
                        f"A sheet of {path} reaches cell {(found[1] + found[2]).decode()}, past the limit of "
                        f"{MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
                    )


def _text(cell: Any, decimal: str) -> Any:
    """A cell as it would be typed. A workbook holds all numbers as doubles, and durations count hours."""
    if isinstance(cell, timedelta):
        cell = cell / timedelta(hours=1)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if isinstance(cell, float):  # 1.234 is written 1.2340, so that its mark cannot be taken for thousands
        return (f"{cell}0" if _DOUBTFUL.fullmatch(str(cell)) else str(cell)).replace(".", decimal)
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
