"""The options for reading a file, and the reader's warnings."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fsql.common.checks import flag, whole
from fsql_udfs.common.errors import FsqlError, choose

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class FileWarning(UserWarning):
    """The reader left something out of a file, or made a choice that is worth a look."""


def warn(message: str) -> None:
    """Issue a `FileWarning`."""
    warnings.warn(message, FileWarning, stacklevel=2)


def option(name: str, value: object) -> str:
    """An option for a message, as it is typed both in Python and on the command line."""
    dashed = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{dashed})"
    return f"{name}={value!r} (--{dashed} {value!r})"


@dataclass(frozen=True)
class ReadOptions:
    """The options for a text file. Where one is None, the reader infers it."""

    encoding: str | None = None  # if it is not UTF-8
    delimiter: str | None = None  # the character between cells
    quote: str | None = None  # the character around cells, or "" for none
    header: bool | None = None  # whether the first row names the columns
    skip: int | None = None  # the number of lines above the table
    decimal: str | None = None  # "." or ",", for numbers such as 1,234 that could have either mark
    date_format: str | None = None  # for strptime, where dates are ambiguous or unusual
    latest_year: int | None = None  # the latest year that two digits can stand for
    # Further codes for a missing value, by column, or under None for all. They become NULL, except numbers
    # in a column of numbers, which are left to be treated as in any other source.
    missing: Mapping[str | None, tuple[str, ...]] = field(default_factory=dict)
    text: tuple[str, ...] = ()  # columns to keep as text
    sheet: str | None = None  # of a workbook

    @classmethod
    def checked(cls, **given: Any) -> ReadOptions:
        """Check a user's values, and make options of them."""
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if name == "missing":
                by_column = value if isinstance(value, Mapping) else {None: value}
                given[name] = {column: _texts(codes) for column, codes in by_column.items()}
            elif name == "text":
                given[name] = _texts(value)
            elif name == "sheet":
                given[name] = str(value)
            elif name == "header":
                given[name] = flag(name, value)
            elif name == "skip":
                given[name] = whole(name, value, 0)
            elif name == "latest_year":
                given[name] = whole(name, value, 1000, 9999)
            elif not isinstance(value, str):
                raise FsqlError(f"{name} must be text, not {value!r}.")
        if given.get("delimiter") in _DELIMITER_NAMES:
            given["delimiter"] = _DELIMITER_NAMES[given["delimiter"]]
        options = cls(**given)
        delimiter, quote = options.delimiter, options.quote
        if delimiter is not None and (len(delimiter) != 1 or delimiter in ('"', "\n", "\r", quote)):
            raise FsqlError(f"delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
        if quote not in (None, "", '"', "'"):
            raise FsqlError(f"quote must be a double quote, a single quote or '' for none, not {quote!r}.")
        if options.decimal not in (None, ".", ","):
            raise FsqlError(f"decimal must be '.' or ',', not {options.decimal!r}.")
        return options

    def matched_to(self, columns: list[str]) -> ReadOptions:
        """These options, with each column name in the letter case that the file uses."""
        return replace(
            self,
            text=tuple(choose("column", name, columns) for name in self.text),
            missing={name and choose("column", name, columns): codes for name, codes in self.missing.items()},
        )


def _texts(value: Any) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(str(item).strip() for item in (value if several else [value]))
