"""Counting the cells of text columns by the form that each is written in, and SQL to parse each form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import duckdb

from fsql.common.duckdb_sql import literal
from fsql.common.names import quote
from fsql.files import patterns, sql
from fsql.files.options import ReadOptions

MISSING_FORMS = ("missing", "na", "placeholder")  # the forms that can stand for no value
_FEW_VALUES = 50  # examples that are kept of each form
_SCANS, _LONG = 40, 50_000  # so few columns of so many rows get a scan each, which is slow to plan but fast
_MAY_BE_NUMBER = r"[^A-Za-z:/]*[0-9][^A-Za-z:/]*([eE][+-]?[0-9]+| [^0-9 ]+)?|[+-]?[Ii]nf(inity)?"
_MAY_BE_DATE = r"^([0-9]{1,4}[-/.: ]|[0-9]{8}T|[A-Za-z]{3,9}[. ]+[0-9]{1,2}[, ])"
_SPACES = " \t\r\n\u00a0\u202f"


@dataclass(frozen=True)
class CellGroup:
    """Statistics of the cells in one column that have the same form and unit."""

    form: str  # one of the names in `_form`, such as "number_whole" or "iso_date"
    unit: str  # such as "$" or "months"
    marker: str | None  # if the cells are `MISSING_FORMS` or a missing code of the user's: their one text
    count: int
    distinct: int  # an upper bound, in a column whose values seldom repeat
    values: list[str]  # some of them; all, if they are few
    shortest: int  # in characters
    longest: int
    untidy: bool  # some have spaces around them, or accents as separate characters
    decorated: bool  # some are numbers with a unit, spaces or an unusual sign
    future: str | None  # a date whose year of two digits would be read as after next year


def tidy(cell: str) -> str:
    """SQL for a cell without the spaces around it, and with its accents composed."""
    return f"nfc_normalize(trim({cell}, {literal(_SPACES)}))"


def bare_number(cell: str) -> str:
    """SQL for a number without its unit and spacing, and with its sign in front."""
    cell = f"regexp_replace(replace({cell}, '\u2212', '-'), {literal(patterns.UNIT)}, '')"
    cell = f"regexp_replace({cell}, '[ \u00a0\u202f''\u2019]([0-9]{{3}})', '\\1', 'g')"
    cell = f"trim({cell}, {literal(_SPACES)})"
    return rf"regexp_replace({cell}, '^\(([0-9.,]+)\)$|^([0-9.,]+)-$', '-\1\2')"


def other_date(cell: str, day_first: bool) -> str:
    """SQL for the timestamp in a cell that matches `patterns.OTHER_DATE`, or NULL."""
    formats = sql.texts(patterns.date_formats(day_first))
    return f"try_strptime(regexp_replace({cell}, '[-/., ]+', ' ', 'g'), [{formats}])"


def extended_iso(cell: str) -> str:
    """SQL that writes 20141013T000000 as 2014-10-13T00:00:00, and leaves other cells as they are."""
    return rf"regexp_replace({cell}, {literal('^' + patterns.ISO_BASIC)}, '\1-\2-\3T\4:\5:\6')"


def has_short_year(cell: str) -> str:
    """SQL for whether a cell that matches `patterns.OTHER_DATE` has a year of two digits."""
    return f"regexp_matches({cell}, {literal(patterns.SHORT_YEAR)})"


def iso_timestamp(cell: str) -> str:
    """SQL for an ISO timestamp, in UTC if it has an offset: a plain cast would drop the offset."""
    offset = literal(f"(:[0-9.]+) ?({patterns.OFFSET})$")
    instant = rf"TRY_CAST(regexp_replace({cell}, {offset}, '\1\2') AS TIMESTAMPTZ)"
    return (
        f"CASE WHEN regexp_matches({cell}, {offset}) THEN make_timestamp(epoch_us({instant})) "
        f"ELSE TRY_CAST({cell} AS TIMESTAMP) END"
    )


def count_forms(
    con: duckdb.DuckDBPyConnection,
    table: str,
    rows: int,
    columns: Sequence[str],
    varied: Collection[str],
    options: ReadOptions,
) -> dict[str, list[CellGroup]]:
    """Group all cells of each column by form. Each value is classified once, except in `varied` columns."""
    parts = []
    for grouped in (True, False):
        places = [place for place, column in enumerate(columns) if (column not in varied) == grouped]
        cells = [f"SELECT {place} AS place, {quote(columns[place])} AS raw FROM {table}" for place in places]
        if len(places) > (_SCANS if rows >= _LONG else 1):
            names = ", ".join(quote(columns[place]) for place in places)
            cells = [f"SELECT unnest({places}) AS place, unnest([{names}]) AS raw FROM {table}"]
        count, group = ("count(*)", "GROUP BY ALL") if grouped else ("1", "")
        parts += [f"SELECT place, raw, {count} AS n FROM ({part}) {group}" for part in cells]
    found: dict[str, list[CellGroup]] = {column: [] for column in columns}
    if not parts:
        return found
    is_tidy = "raw >= '!' AND strlen(raw) = length(raw) AND ascii(right(raw, 1)) > 32"
    query = f"""
        WITH tidied AS (
            SELECT *, if({is_tidy}, raw, {tidy("raw")}) AS v
            FROM ({" UNION ALL ".join(parts)}) WHERE raw IS NOT NULL
        ), stripped AS (
            SELECT *, CASE WHEN NOT {_matches("v", _MAY_BE_NUMBER)} THEN NULL
                WHEN {_matches("v", patterns.plain_number(".,"))} THEN v ELSE {bare_number("v")} END AS bare
            FROM tidied
        ), formed AS (SELECT *, {_form(columns, options)} AS form FROM stripped)
        SELECT place, form,
            CASE WHEN form LIKE 'number%' AND bare <> v
                THEN trim(regexp_extract(v, {literal(patterns.UNIT)})) ELSE '' END AS unit,
            CASE WHEN form IN ({sql.texts(MISSING_FORMS)}) OR {_is_code(columns, options, numbers=True)}
                THEN v END,
            sum(n)::BIGINT, count(*), min(v, {_FEW_VALUES}), min(length(v)), max(length(v)),
            bool_or(v <> raw), coalesce(bool_or(bare <> v), false), min({_future(options)})
        FROM formed GROUP BY ALL ORDER BY ALL"""
    for place, *fields in con.execute(query).fetchall():
        found[columns[place]].append(CellGroup(*fields))
    return found


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {literal(pattern)})"


def _future(options: ReadOptions) -> str:
    """SQL for the cell `v` if it has a year of two digits that strptime would put after next year."""
    years = {"form LIKE 'date%'": f"try_strptime(regexp_extract(v, {literal(patterns.SHORT_YEAR)}, 1), '%y')"}
    if "%y" in (options.date_format or ""):
        years["form = 'given_date'"] = f"try_strptime(v, {literal(options.date_format)})"
    cases = (
        f"WHEN {form} THEN if(year({day}) > {date.today().year + 1}, v, NULL)" for form, day in years.items()
    )
    return f"CASE {' '.join(cases)} END"


def _is_code(columns: Sequence[str], options: ReadOptions, numbers: bool) -> str:
    """SQL for whether `v` is among its column's missing codes: those that are numbers, or the others."""
    tests = ["false"]
    for column, given in options.missing.items():
        codes = [code for code in given if patterns.is_number(code) == numbers]
        if codes and (column is None or column in columns):
            test = f"v IN ({sql.texts(codes)})"
            if numbers:  # by value, unless a comma could set off thousands
                value = "TRY_CAST(replace(v, ',', '.') AS DOUBLE)"
                test += (
                    f" OR form IN ('number_whole', 'number_exponent', 'number.', 'number,')"
                    f" AND {value} IN ({sql.texts(codes)})"
                )
            tests.append(test if column is None else f"place = {columns.index(column)} AND ({test})")
    return " OR ".join(tests)


def _form(columns: Sequence[str], options: ReadOptions) -> str:
    """SQL that names the form of the tidy cell `v`, whose number `bare` is NULL if it has none."""
    day_first, month_first = other_date("v", True), other_date("v", False)

    def number(decimal: str) -> str:
        return _matches("bare", f"{patterns.plain_number(decimal)}|{patterns.grouped_number(decimal)}")

    markers = {
        "missing": f"lower(v) IN ({sql.texts(patterns.MISSING)})",
        "na": "v = 'NA'",
        "placeholder": f"lower(v) IN ({sql.texts(patterns.PLACEHOLDERS)})",
    }
    numbers = {
        "number_padded": _matches("v", patterns.PADDED),
        "number_huge": f"{_matches('v', patterns.WHOLE)} AND TRY_CAST(v AS BIGINT) IS NULL",
        "number_whole": _matches("bare", patterns.WHOLE),
        "number_exponent": _matches("bare", patterns.UNMARKED),
        "number_doubtful.": _matches("bare", patterns.doubtful_number(".")),
        "number_doubtful,": _matches("bare", patterns.doubtful_number(",")),
        "number.": number("."),
        "number,": f"{number(',')} AND NOT {_matches('v', patterns.ADDRESS)}",
    }
    dates = {
        "iso_timestamp": f"{_matches('v', patterns.ISO_TIMESTAMP)} AND TRY_CAST(v AS DATE) IS NOT NULL",
        "iso_date": f"{_matches('v', patterns.ISO_DATE)} AND TRY_CAST(v AS DATE) IS NOT NULL",
        "iso_timestamp_basic": f"{_matches(extended_iso('v'), patterns.ISO_TIMESTAMP)} "
        f"AND TRY_CAST({extended_iso('v')} AS DATE) IS NOT NULL",
        "clock": f"{_matches('v', patterns.CLOCK)} AND TRY_CAST(v AS TIME) IS NOT NULL",
        "text": f"NOT {_matches('v', patterns.OTHER_DATE)} OR coalesce({day_first}, {month_first}) IS NULL",
        # 24/01/31 has its day or its year first.
        "date_doubtful_year": f"if({has_short_year('v')}, year({month_first}) < 100, false)",
        "date_month_first": f"{day_first} IS NULL",
        "date_day_first": f"{month_first} IS NULL",
        "date": f"{day_first} = {month_first}",
        "date_doubtful": "true",
    }
    given = {"missing": f"v = '' OR {_is_code(columns, options, numbers=False)}"}
    if options.date_format:
        given["given_date"] = f"try_strptime(v, {literal(options.date_format)}) IS NOT NULL"
    longest_marker = max(map(len, patterns.ABSENT))
    gates = (  # each spares most cells a whole group of tests
        ("true", given),
        (f"strlen(v) <= {longest_marker}", markers),
        ("bare IS NOT NULL", numbers),
        (f"regexp_matches(v, {literal(_MAY_BE_DATE)})", dates),
    )
    forms = []
    for gate, tests in gates:
        cases = " ".join(f"WHEN {test} THEN '{form}'" for form, test in tests.items())
        forms.append(f"CASE WHEN {gate} THEN CASE {cases} END END")
    return f"coalesce({', '.join(forms)}, 'text')"
