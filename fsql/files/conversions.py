"""Choosing the type of each text column from all of its cells, and the SQL that converts it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from fsql.common.duckdb_sql import literal
from fsql.common.names import quote
from fsql.files import forms, patterns, sql
from fsql.files.forms import MISSING_FORMS, CellGroup
from fsql.files.options import ReadOptions, option, warn
from fsql_udfs.common.errors import FsqlError

_DATES = ("iso_", "date", "given_date")
_ORDERS = ("date_day_first", "date_month_first")
_WHOLE = ("number_whole", "number_padded", "number_huge")
_FEW_CATEGORIES = 12
_LETTERED = r"[A-Z]+[0-9][0-9.]*"  # a code such as V57.1, among diagnoses such as 250.83


@dataclass(frozen=True)
class Conventions:
    """What the whole file shows of its decimal mark and date order, for columns that are ambiguous alone."""

    forms: frozenset[str]  # of all cells
    semicolons: bool


def conversions(
    found: Mapping[str, Sequence[CellGroup]], conventions: Conventions, options: ReadOptions, source: str
) -> dict[str, str]:
    """SQL that converts each column to its type. Raises if a column could be read in two ways."""
    return {
        name: _TextColumn(name, groups, conventions, options, source).read() for name, groups in found.items()
    }


def _count(groups: Sequence[CellGroup]) -> int:
    return sum(group.count for group in groups)


def _distinct(groups: Sequence[CellGroup]) -> int:
    return sum(group.distinct for group in groups)


def _is_numeric_code(group: CellGroup) -> bool:
    """Whether the cells are a missing code such as -999, which a column of numbers keeps as a number."""
    return group.marker is not None and group.form.startswith("number")


@dataclass(frozen=True)
class _TextColumn:
    """The cells of one column, by form."""

    name: str
    groups: Sequence[CellGroup]
    conventions: Conventions
    options: ReadOptions
    source: str

    @property
    def where(self) -> str:
        return f"Column {self.name!r} of {self.source}"

    @property
    def present(self) -> list[CellGroup]:
        """The groups of cells that hold values, and not missing markers."""
        return [group for group in self.groups if group.marker is None]

    def having(self, *prefixes: str) -> list[CellGroup]:
        """The groups of values whose form starts with one of these."""
        return [group for group in self.present if group.form.startswith(prefixes)]

    def cell(self, *absent: str) -> str:
        """SQL for the tidy cell, with NULL for the `absent` forms and for the user's missing codes."""
        cell = quote(self.name)
        if any(group.untidy for group in self.groups):
            cell = forms.tidy(cell)
        kept = set(MISSING_FORMS) - set(absent)
        markers = [g.marker for g in self.groups if g.marker is not None and g.form not in kept]
        return f"CASE WHEN {cell} NOT IN ({sql.texts(markers)}) THEN {cell} END" if markers else cell

    def read(self) -> str:
        """SQL for the column as numbers, dates or times if all values are such, and else as categories."""
        if self.name in self.options.text:
            return self.cell("missing")
        if not self.present:
            return self.numbers() if any(map(_is_numeric_code, self.groups)) else self.categories()
        numbers = self.having("number")
        units = Counter[str]()
        for group in numbers:
            units[group.unit] += group.count
        unit = max(units, key=units.__getitem__, default="")
        money = [symbol for symbol in units if re.fullmatch(patterns.CURRENCY, symbol)]
        alike = ("", money[0]) if len(money) == 1 and unit in ("", *money) else (unit,)
        numbers = [group for group in numbers if group.unit in alike]
        for kind, groups, read in (
            ("numbers", numbers, self.numbers),
            ("dates", self.having(*_DATES), self.dates),
            ("times", self.having("clock"), lambda: f"CAST({self.cell(*MISSING_FORMS)} AS TIME)"),
        ):
            odd = [group for group in self.present if group not in groups]
            if not odd:
                return read()
            if _count(groups) > _count(odd) and kind != "times":  # durations pass 24:00
                self.check_mixture(kind, groups, odd)
                return self.categories()
        if len(units) > 1 and len(self.having("number")) == len(self.present):
            warn(f"{self.where} is read as text, as its numbers have different units.")
        return self.categories()

    def check_mixture(self, kind: str, usual: Sequence[CellGroup], odd: Sequence[CellGroup]) -> None:
        """Raise at `odd` text in a column of numbers or dates, unless it holds categories or codes."""
        value, count = odd[0].values[0], _count(odd)
        finding = f"{self.where} holds {kind}, but also text such as {value!r} in {count:,} of its rows."
        ranges = kind == "numbers" and any(re.search("[0-9]", v) for g in odd for v in g.values)  # 10+ years
        remedy = "" if ranges else f" If that stands for no value, pass {option('missing', value)}."
        few = _distinct(usual) <= min(_FEW_CATEGORIES, _count(usual) / 2)
        whole = all(g.form in ("number_whole", "number_padded") for g in usual)
        lettered = kind == "numbers" and all(re.fullmatch(_LETTERED, v) for g in odd for v in g.values)
        codes = _distinct(odd) >= 3 and (whole or lettered)
        if not (few or codes):
            raise FsqlError(
                f"{finding} Correct the file, or pass {option('text', self.name)} "
                f"to read the column as categories.{remedy}"
            )
        if few or 9 * count < _count(usual):
            warn(f"{finding} It is read as categories.{remedy}")

    def categories(self) -> str:
        """SQL for the column as text, or as booleans if it holds a pair such as yes and no."""
        values = {value for group in self.present for value in group.values}
        complete = all(group.distinct == len(group.values) for group in self.present)
        lowered = {value.lower() for value in values}
        for true, false in patterns.TRUTH_PAIRS:
            is_one_of_pair = len(true) > 1 and lowered and lowered < {true, false}
            others = [g for g in self.groups if g.form == "placeholder" and g.values[0].isalpha()]
            if complete and not others and (lowered == {true, false} or is_one_of_pair):
                return f"CAST({self.cell(*MISSING_FORMS)} AS BOOLEAN)"
        normalised: dict[str, str] = {}
        for value in sorted(values) if complete else ():
            other = normalised.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
            if other != value and len(value) > 1:
                warn(f"{self.where} holds both {other!r} and {value!r}, which count as two categories.")
                break
        codes = values and all(re.fullmatch(patterns.CODE, value) for value in values)
        return self.cell("missing") if codes else self.cell("missing", "na")

    def numbers(self) -> str:
        """SQL for the column as numbers; or as text, if they would lose leading zeros or last digits."""
        groups, padded = self.present, self.having("number_padded")
        whole = all(group.form in _WHOLE for group in groups)
        one_width = len({width for group in groups for width in (group.shortest, group.longest)}) == 1
        if whole and padded and (one_width or 20 * _count(padded) >= _count(groups)):
            warn(f"{self.where} is read as text, to keep the leading zeros of {padded[0].values[0]!r}.")
            return self.cell(*MISSING_FORMS)
        if whole and self.having("number_huge"):
            return self.cell(*MISSING_FORMS)
        with_codes = [replace(g, marker=None) if _is_numeric_code(g) else g for g in self.groups]
        return replace(self, groups=with_codes).cast_to_number()

    def cast_to_number(self) -> str:
        """SQL for the column as integers if all are whole, and else as doubles."""
        cell = self.cell(*MISSING_FORMS)
        if any(group.decorated for group in self.present):
            cell = forms.bare_number(cell)
        if all(group.form in ("number_whole", "number_padded") for group in self.present):
            fraction = literal(f"{self.where} has gained fractions. Create the view again.")
            return f"CAST(if(contains({cell}, '.'), error({fraction}), {cell}) AS BIGINT)"  # it would round
        if self.decimal_mark() == ",":
            cell = f"replace(replace({cell}, '.', ''), ',', '.')"
        else:
            cell = f"replace({cell}, ',', '')"
        return f"CAST({cell} AS DOUBLE)"

    def decimal_mark(self) -> str:
        """The mark that the user named, or else that the column shows, or else that the file shows."""
        shown = {group.form[-1]: group.values[0] for group in self.having("number.", "number,")}
        if len(shown) == 2:
            raise FsqlError(
                f"{self.where} mixes decimal points and commas: {shown['.']!r} and {shown[',']!r}. "
                f"Correct the file, or pass {option('text', self.name)} to read the column as categories."
            )
        if shown:  # these cells can be read in one way only
            return next(iter(shown))
        if self.options.decimal:
            return self.options.decimal
        elsewhere = [mark for mark in ".," if f"number{mark}" in self.conventions.forms]
        if len(elsewhere) == 1:
            return elsewhere[0]
        doubtful = {group.form[-1]: group.values[0] for group in self.having("number_doubtful")}
        usual = "," if self.conventions.semicolons else "."
        only_scale_at_stake = list(doubtful) == ["."] and len(self.present) == 1
        if not doubtful:
            return usual
        if not elsewhere and (list(doubtful) == [usual] or only_scale_at_stake):
            return next(iter(doubtful))
        raise FsqlError(
            f"{self.where} holds {next(iter(doubtful.values()))!r}, in which the mark could set off "
            f"decimals or thousands. Name the decimal mark: {option('decimal', '.')} or ','."
        )

    def dates(self) -> str:
        """SQL for the column as dates, or as timestamps if any has a time of day."""
        cell, readings = self.cell(*MISSING_FORMS), []
        if self.having("given_date"):
            assert self.options.date_format is not None
            given = f"try_strptime({cell}, {literal(self.options.date_format)})"
            readings.append(self.in_century(given, "true") if "%y" in self.options.date_format else given)
        if self.having("date"):
            readings.append(
                self.in_century(forms.other_date(cell, self.day_first()), forms.has_short_year(cell))
            )
        if self.having("iso_timestamp"):
            readings.append(
                forms.iso_timestamp(forms.extended_iso(cell) if self.having("iso_timestamp_basic") else cell)
            )
        readings.append(f"CAST({cell} AS TIMESTAMP)")  # under a view, a date in a new form raises here
        timed = self.having("iso_timestamp", "given_date") or any(
            ":" in value or group.longest > len("30 September, 2024")
            for group in self.present
            for value in group.values
        )
        return f"CAST(coalesce({', '.join(readings)}) AS {'TIMESTAMP' if timed else 'DATE'})"

    def in_century(self, timestamp: str, is_short: str) -> str:
        """A timestamp whose year, if it has two digits, is in the 100 years that end with `latest_year`."""
        if latest := self.options.latest_year:
            centuries = f"floor(({latest} - year({timestamp})) / 100)::INTEGER"
            return f"{timestamp} + to_centuries(if({is_short}, {centuries}, 0))"
        if future := next((group.future for group in self.present if group.future), None):
            year = date.today().year
            raise FsqlError(
                f"{self.where} holds dates such as {future!r}, whose year of two digits could be past or "
                f"future. Give the latest year that it can be: {option('latest_year', year)} for dates of "
                f"birth, or {year + 50} for due dates. If the year comes first, give date_format= instead."
            )
        return timestamp

    def day_first(self) -> bool:
        """Whether the day comes before the month, as the column shows or else as the file does."""
        shown = self.having(*_ORDERS)
        if len(shown) == 2:
            raise FsqlError(
                f"{self.where} mixes dates with the day first and the month first: {shown[0].values[0]!r} "
                f"and {shown[1].values[0]!r}. Correct the file, or pass {option('text', self.name)}."
            )
        orders = {group.form for group in shown} or self.conventions.forms.intersection(_ORDERS)
        year_or_day = self.having("date_doubtful_year")
        doubtful = year_or_day or self.having("date_doubtful")
        if doubtful and (len(orders) != 1 or (year_or_day and "date_day_first" not in orders)):
            value = doubtful[0].values[0]
            parts = iter(["%d", "%m", "%Y" if re.search(r"\d{4}", value) else "%y", "%H", "%M", "%S", "%f"])
            example = re.sub(r"\d+", lambda _: next(parts), value)
            raise FsqlError(
                f"{self.where} holds dates such as {value!r}, in which the day or the "
                f"{'year' if year_or_day else 'month'} could come first. "
                f"Say which, such as {option('date_format', example)}."
            )
        return "date_day_first" in orders
