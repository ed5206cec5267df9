import bz2
import csv
import gzip
import io
import json
import warnings
from datetime import date, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fsql
from fsql.files import FileWarning, is_file, read_sql, view_sql
from fsql_udfs.common.errors import FsqlError

pytestmark = pytest.mark.filterwarnings("error::fsql.files.FileWarning")

CLEAN = """id,day,region,amount,label
1,2024-01-31,north,1.5,0
2,2024-02-01,south,,1
3,2024-03-15,north,-2.25,1
"""
TABLE = {
    "id": [1, 2, 3],
    "day": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 3, 15)],
    "region": ["north", "south", "north"],
    "amount": [1.5, None, -2.25],
    "label": [0, 1, 1],
}
RECORDS = "".join(json.dumps(row, default=str) + "\n" for row in pa.table(TABLE).to_pylist())
PAST_THE_SAMPLE = 25_000
CON = duckdb.connect()


def load(path, **options):
    with read_sql(CON, str(path), **options) as query:
        return CON.sql(query).to_arrow_table().to_pydict()


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / name, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, delimiter=",", **options):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("x", "y"), *((cell, 1) for cell in cells)])
        return read(text.getvalue(), **options)["x"]

    return column


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "spaces after separators": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,,\n2") + "\n,,,,\n",
    "a row of spaces": CLEAN.replace("\n2", "\n   \n2"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "a rule under the header": CLEAN.replace(",", " | ").replace("\n", "\n---+---+---+---+---\n", 1),
    "markdown": "".join(
        f"|{x.replace(',', '|')}|\n" for x in CLEAN.replace("\n", "\n" + ":---," * 4 + "---\n", 1).split()
    ),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "repeated header": CLEAN.replace("\n3", "\nid,day,region,amount,label\n3"),
    **{f"missing as {m!r}": CLEAN.replace(",,", f",{m},") for m in (" ", "  ", "NA", "Null", "-", "#DIV/0!")},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_saved_another_way_gives_the_same_table(read, content):
    assert read(content) == TABLE


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Sales report\n\n" + CLEAN, "title above line 3"),
        ("Sales report,,,,\n,,,,\n" + CLEAN, "title above line 3"),
        ("Sales, by region\nExported:,2024,,,\n" + CLEAN, "title above line 3"),
        ("# a, b, c, d, e\n" + CLEAN, "title above line 2"),
        ("Who,,,What,\n" + CLEAN, "title above line 2"),
        (CLEAN.replace("\n", "\n,,,kg,\n", 1), "units"),
        (CLEAN + "(3 rows)\n\n", "under the table"),
        (CLEAN + "\nSource: the 2024 census, revised\n3 rows selected.", "under the table"),
        (CLEAN + ",,,,\nSource: the census,,,,\nAll rights reserved,,,,\n", "under the table"),
        (CLEAN + "Total,,,-0.75,2\nSource: the census,,,,\n", "totals|under the table"),
        (CLEAN + "Total,,,-0.75,2\n", "totals"),
    ],
)
def test_rows_that_are_not_data_are_left_out_aloud(read, content, said):
    with pytest.warns(FileWarning, match=said):
        assert read(content) == TABLE


def test_skip_and_header_overrule_the_guesses(read):
    assert read("a,b,c,d,e\n" + CLEAN, skip=1) == TABLE
    assert read("5,3\n1,2\n", header=True) == {"5": [1], "3": [2]}
    assert read("a,b\nc,d\n", header=False) == {"column0": ["a", "c"], "column1": ["b", "d"]}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",a\n0,1.5\n1,2.5\n", ["column0", "a"]),
        ('"land","2013","2015",\n"A","5","7",\n"B","6","9",\n', ["land", "2013", "2015"]),
        ("2020,2010,2005\n1,2,3\n4,5,6\n", ["2020", "2010", "2005"]),
        ("0,1,2\n5,3,4\n7,1,1\n", ["0", "1", "2"]),
        ("name,2021,2022,2023\nx,1,2,4\ny,3,1,2\n", ["name", "2021", "2022", "2023"]),
        ("a,b\nx,y\nz,w\n", ["a", "b"]),
        ("a,b\nNA,NA\n1,2\n", ["a", "b"]),
        ("x\n1\n2\n", ["x"]),
        ("full name\nAda L\nAlan T\n", ["full name"]),
        ('"it\'s ""x""",<script>,=1+1\n1,2,3\n', ['it\'s "x"', "<script>", "=1+1"]),
    ],
)
def test_headers(read, content, names):
    assert list(read(content)) == names


@pytest.mark.parametrize(
    "content",
    ['A1  6\t"x"\nA2  48\t"y"\n', "A1 6 x\nA2 48 y\n", "  A1   6  x\n  A2  48  y\n", "A1,6,x\nA2,48,y\n"],
)
def test_a_file_without_a_header_keeps_its_first_row(read, content):
    with pytest.warns(FileWarning, match="no header"):
        assert read(content) == {"column0": ["A1", "A2"], "column1": [6, 48], "column2": ["x", "y"]}


@pytest.mark.parametrize("rows", ["r1,1,2\nr2,3,4\n", '"1",1,2\n"2",3,4\n'])
def test_row_names_as_r_writes_them(read, rows):
    with pytest.warns(FileWarning, match="row's name"):
        table = read("a,b\n" + rows)
    assert (list(table), table["a"], table["b"]) == (["column0", "a", "b"], [1, 3], [2, 4])


@pytest.mark.parametrize("rows", ["x,1,2\nx,3,4\n", "1,1,2\n2,3,4\n", "2024-01-01,1,2\n2024-01-02,3,4\n"])
def test_any_other_cell_without_a_name_is_refused(read, rows):
    with pytest.raises(FsqlError, match="3 cells in each row, but 2 names"):
        read("a,b\n" + rows)


def test_repeated_names_are_numbered_aloud_and_take_no_other_column_s_name(read, tmp_path):
    with pytest.warns(FileWarning, match="'A' is read as 'A_2'"):
        assert read("a,A, a ,a_1\n1,2,3,4\n") == {"a": [1], "A_2": [2], "a_3": [3], "a_1": [4]}
    (tmp_path / "1.txt").write_text("t,T\n1,2\n")
    (tmp_path / "2.txt").write_text("T,t\n2,1\n")
    with pytest.warns(FileWarning, match="'T_1'"):
        assert load(tmp_path / "*.txt") == {"t": [1, 1], "T_1": [2, 2]}


@pytest.mark.parametrize(
    ("spelling", "options"),
    [("%d/%m/%y", {}), ("%d-%b-%y %H:%M", {}), ("%y%m%d", {"date_format": "%y%m%d"})],
)
def test_a_year_of_two_digits_that_could_be_ahead_needs_its_century(column, spelling, options):
    cells = [day.strftime(spelling) for day in (date(1968, 2, 29), date(1970, 1, 31), date(2001, 5, 6))]
    with pytest.raises(FsqlError, match=r"two digits.*--latest-year"):
        column(cells, **options)
    assert [day.year for day in column(cells, latest_year=2001, **options)] == [1968, 1970, 2001]
    assert [day.year for day in column(cells, latest_year=2090, **options)] == [2068, 2070, 2001]


def test_a_year_of_four_digits_keeps_its_century(column):
    assert column(["31/01/2045", "31/01/45"], latest_year=2000) == [date(2045, 1, 31), date(1945, 1, 31)]


def test_an_unusual_separator_is_asked_for(read):
    with pytest.raises(FsqlError, match=r"single column.*--delimiter '~'"):
        read(CLEAN.replace(",", "~"))
    assert read(CLEAN.replace(",", "~"), delimiter="~") == TABLE


def test_quotes(read):
    assert read('a,b\n1,"say \\"hi\\" now"\n')["b"] == ['say "hi" now']
    assert read('a,b\n1,"two\nlines, ""quoted"""\n')["b"] == ['two\nlines, "quoted"']
    stray = 'a\tb\n1\t"Heroes\n2\tx\n'
    with pytest.raises(FsqlError, match="--quote ''"):
        read(stray)
    assert read(stray, quote="")["b"] == ['"Heroes', "x"]


@pytest.mark.parametrize(
    "row", ["4,2024-01-01", "4", "no data\n4,2024-01-01,north,1,0", "4,2024-01-01,north,1,5,0"]
)
def test_a_row_of_the_wrong_length_is_named(read, row):
    with pytest.raises(FsqlError, match=r"Line 5 .* where the table has 5"):
        read(CLEAN + row)


def test_decimal_comma_in_a_tiny_file(read):
    assert read("a;b\nx;1,5\n") == {"a": ["x"], "b": [1.5]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\u00a0234,5", "1 000"], [1234.5, 1000]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["$1.50", "-$2", "0", "($3.25)"], [1.5, -2, 0, -3.25]),
        (["\u22121.5", "2.5-"], [-1.5, -2.5]),
        (["12%", "7.5%"], [12, 7.5]),
        (["36 months", "60 months"], [36, 60]),
        (["1e3", "inf", "NaN"], [1000, float("inf"), None]),
        (["1.234", "5"], [1.234, 5]),
        (["01", "12"], [1, 12]),
        (["9007199254740993", "9007199254740992"], [9007199254740993, 9007199254740992]),
        (["1" * 25, "1" * 24 + "2"], ["1" * 25, "1" * 24 + "2"]),
        (["A11", "A12"], ["A11", "A12"]),
        (["2020_01", "2020_02"], ["2020_01", "2020_02"]),
        (["192.168.100.101", "192.168.100.102"], ["192.168.100.101", "192.168.100.102"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["Yes", "no", "NA"], [True, False, None]),
        (["yes", "no", "unknown"], ["yes", "no", "unknown"]),
        (["10:30", "25:10", "11:00"], ["10:30", "25:10", "11:00"]),
        (["F", "F"], ["F", "F"]),
        (["red", " red ", "NA", "?", "None", "-"], ["red", "red", None, None, "None", "-"]),
        (["EU", "NA", ""], ["EU", "NA", None]),
        (["caf\u00e9", "cafe\u0301"], ["caf\u00e9", "caf\u00e9"]),
    ],
)
def test_cells(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%B %d, %Y"]
)
def test_dates(column, spelling):
    assert column([day.strftime(spelling) for day in TABLE["day"]]) == TABLE["day"]


def test_timestamps_keep_their_instant(column):
    cells = [
        "2024-01-31T15:30:00Z",
        "2024-01-31 21:00:00+05:30",
        "2024-01-31T10:30:00-0500",
        "1/31/2024 3:30 PM",
        "20240131T153000",
        "20240131T163000+0100",
    ]
    assert column(cells) == [datetime(2024, 1, 31, 15, 30)] * 6


@pytest.mark.parametrize(
    ("cells", "said", "options", "values"),
    [
        (["1,234", "5"], "--decimal", {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], "--decimal", {"decimal": ","}, [1.234, 5]),
        (["<5", "11", "12.5"], "--text 'x'", {"missing": "<5"}, [None, 11, 12.5]),
        (["1.5", "2,5"], "mixes decimal", {"text": "X"}, ["1.5", "2,5"]),
        (["1.5", "2.5", "refused"], "--missing 'refused'", {"missing": "refused"}, [1.5, 2.5, None]),
        (["01/02/2024"], "--date-format '%d/%m/%Y'", {"date_format": "%d/%m/%Y"}, [datetime(2024, 2, 1)]),
        (["99/01/31"], "or the year", {"date_format": "%y/%m/%d"}, [datetime(1999, 1, 31)]),
        (["01/31/24", "13/01/24"], "or the year", {"text": "x"}, ["01/31/24", "13/01/24"]),
        (["13/01/2024", "01/13/2024"], "mixes dates", {"text": ["x"]}, ["13/01/2024", "01/13/2024"]),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(column, cells, said, options, values):
    with pytest.raises(FsqlError, match=f"Column 'x'.*{said}"):
        column(cells)
    assert column(cells, **options) == values


@pytest.mark.parametrize("missing", ["-200", [-200], [-200.0], {"X": -200}])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-200,0", "-200"], [1.5, -200, -200]),
        (["12%", "-200.0", "7.5%"], [12, -200, 7.5]),
        (["-200", "-200"], [-200, -200]),
        (["red", "-200", "-200,0"], ["red", None, None]),
        (["yes", "-200.0", "no"], [True, None, False]),
        (["2024-01-31", "-200"], [date(2024, 1, 31), None]),
    ],
)
def test_a_numeric_code_stays_among_numbers_and_is_null_elsewhere(column, cells, values, missing):
    assert column(cells, ";", missing=missing) == values


def test_missing_words_can_be_given_by_column(read):
    content = "a,b\n1.5,refused\nrefused,x\n2,x\n"
    assert read(content, missing={"a": ["refused"]}) == {"a": [1.5, None, 2], "b": ["refused", "x", "x"]}
    with pytest.raises(FsqlError, match="Unknown column 'c'"):
        read(content, missing={"c": ["refused"]})


def test_missing_is_an_option_of_every_source(tmp_path):
    rows = pa.table({"x": [0, 0, 1, 1], "y": [0, 0, 1, 1]})
    pq.write_table(rows, tmp_path / "t.parquet")
    for source in (rows, tmp_path / "t.parquet", f"FROM '{tmp_path}/t.parquet'"):
        assert fsql.Client().rank(source, "y", "info_gain", missing=[-9]).scores == {"x": 1}


def test_a_rare_marker_is_found_beside_a_common_one(column):
    values = column([*range(1000), *["-"] * 60, "none"])
    assert values == [*range(1000), *[None] * 61]


def test_a_range_is_not_taken_for_a_missing_value(column):
    with pytest.warns(FileWarning, match=r"'10\+ years'.* read as categories\.$"):
        assert column(["2 years", "3 years"] * 5 + ["10+ years"])[-1] == "10+ years"


def test_other_columns_settle_what_one_cannot(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;13/02/2024\n5;1;01/03/2024;14/02/2024\n")
    assert (table["a"], table["c"][0]) == ([1234, 5], date(2024, 2, 1))
    with pytest.raises(FsqlError, match="--decimal"):
        read("a;b\n1.234;x\n5;y\n")


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["01234", "98765"], "leading zeros"),
        (["0", "1", "2"] * 5 + ["3+"], "read as categories"),
        (["5 kg", "300 g"], "different units"),
        (["North", "north"], "two categories"),
        (["north.", "north"], "two categories"),
    ],
)
def test_a_doubtful_text_column_is_kept_and_mentioned(column, cells, said):
    with pytest.warns(FileWarning, match=said):
        assert column(cells) == cells


@pytest.mark.parametrize(
    ("usual", "late", "value"),
    [
        ("1", "1.5", 1.5),
        ("1", "1,5", 1.5),
        ("1", "#REF!", None),
        ("", "7", 7),
        ("1", str(2**53 + 1), 2**53 + 1),
    ],
)
def test_a_late_value_is_read_like_an_early_one(column, usual, late, value):
    values = column([usual] * PAST_THE_SAMPLE + [late])
    assert (values[0], values[-1]) == (1 if usual else None, value)


def test_a_late_word_or_day_is_noticed(column):
    with pytest.raises(FsqlError, match="'oops' in 1 of its rows"):
        column([*range(PAST_THE_SAMPLE), "oops"])
    assert column(["01/02/2024"] * PAST_THE_SAMPLE + ["01/13/2024"])[0] == date(2024, 1, 2)


@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE * 4])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_read_only_when_named(read, encoding, rows_before):
    content = ("a,b\n" + "1,x\n" * rows_before + "2,5 \u20ac caf\u00e9\n").encode(encoding)
    with pytest.raises(FsqlError, match=r"not UTF-8.*--encoding"):
        read(content)
    assert read(content, encoding=encoding)["b"][-1] == "5 \u20ac caf\u00e9"


def test_compressed_files_and_json(read):
    zstd = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    assert read(gzip.compress(CLEAN.encode()), "t.CSV.GZ") == read(zstd, "t.csv.zst") == TABLE
    assert read(bz2.compress(CLEAN.encode()), "t.csv.bz2") == TABLE
    assert read(RECORDS, "t.jsonl") == read("\ufeff" + RECORDS, "t.ndjson") == TABLE
    assert read(gzip.compress(RECORDS.encode()), "t.jsonl.gz") == TABLE
    assert read(f"[{','.join(RECORDS.splitlines())}]", "t.json") == TABLE


def test_json_is_typed_from_every_record(read):
    table = read('{"a": 1, "b": 1}\n' * PAST_THE_SAMPLE + '{"a": 1.5, "b": "NA", "c": [1]}\n', "t.jsonl")
    assert [values[-1] for values in table.values()] == [1.5, None, [1]]
    with pytest.raises(FsqlError, match="--date-format"):
        read('{"a": "01-02-2024"}\n', "t.jsonl")
    latin = ('{"a": "x"}\n' * PAST_THE_SAMPLE + '{"a": "caf\u00e9"}\n').encode("cp1252")
    with pytest.raises(FsqlError, match="--encoding"):
        read(latin, "t.jsonl")
    assert read(latin, "t.jsonl", encoding="cp1252")["a"][-1] == "caf\u00e9"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_hidden_folders_are_skipped(tmp_path, suffix):
    con = duckdb.connect()
    for number, name in enumerate(["a", "later/b", ".ipynb_checkpoints/a-checkpoint", "later/.old/b"]):
        (path := tmp_path / f"{name}.{suffix}").parent.mkdir(exist_ok=True)
        con.execute(f"COPY (SELECT {number} AS x, 'k' AS y) TO '{path}'")
    with read_sql(con, tmp_path) as query:
        assert con.sql(query).fetchall() == [(0, "k"), (1, "k")]
    assert sorted(con.sql(view_sql(con, tmp_path)).fetchall()) == [(0, "k"), (1, "k")]


def test_globs_match_columns_by_name(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv").write_text("B;a\ny;2,5\n")
    (tmp_path / "3.csv").write_text("")
    assert load(tmp_path / "*.csv") == {"a": [1, 2.5], "b": ["x", "y"]}
    (tmp_path / "4.csv").write_text("a,c\n3,z\n")
    with pytest.warns(FileWarning, match="different columns"):
        assert load(tmp_path / "*.csv")["c"] == [None, None, "z"]
    pq.write_table(pa.table({"a": [1], "b": ["1"]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"b": ["2"], "a": [2.5]}), tmp_path / "2.parquet")
    assert load(tmp_path / "*.parquet") == {"a": [1, 2.5], "b": ["1", "2"]}
    with pytest.raises(FsqlError, match="several formats"):
        load(tmp_path / "*")


@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_a_partitioned_folder(tmp_path, encoding):
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}" / "part.csv").write_text("a,b\n1,2\n")
    (tmp_path / "_SUCCESS").write_text("done")
    assert load(tmp_path, encoding=encoding) == {"a": [1, 1], "b": [2, 2], "year": [2023, 2024]}


def test_odd_paths_and_urls(read, tmp_path):
    (tmp_path / "it's 1.csv").write_text("other\n1\n")
    assert read(CLEAN, "it's [1].csv") == TABLE
    assert read(CLEAN) == load(f"file://{tmp_path}/t.csv")


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("t.csv", "", {}, "is empty"),
        ("t.csv", "\n\n", {}, "no rows"),
        ("t.csv", "a,b\n", {}, "no rows"),
        ("t.csv", CLEAN, {"latest_year": 30}, "latest_year must be a whole number from 1000"),
        ("t.xlsx", "PK", {}, "save it as CSV"),
        ("t.parquet", CLEAN, {}, "Cannot read"),
        ("t.parquet", CLEAN, {"header": True}, "for text files"),
        ("t.csv.gz", CLEAN, {}, "Cannot read"),
        ("t.jsonl", '{"a": 1}\n{"a"', {}, "Cannot read"),
        ("t.csv", CLEAN, {"encoding": "klingon"}, "Unknown encoding"),
        ("t.csv", CLEAN, {"delimiter": ";;"}, "one character"),
        ("t.csv", CLEAN, {"decimal": ";"}, "decimal must be"),
        ("t.csv", CLEAN, {"skip": "1"}, "skip must be"),
        ("t.csv", CLEAN, {"skip": 9}, "no rows"),
        ("t.csv", CLEAN, {"text": "regoin"}, "Did you mean 'region'"),
        ("t.csv", CLEAN, {"date_format": "%Q"}, "%Q"),
    ],
)
def test_bad_input(read, name, content, options, said):
    with pytest.raises(FsqlError, match=said):
        read(content, name, **options)


def test_a_missing_file():
    with pytest.raises(FsqlError, match="No file matches"):
        load("nowhere/*.csv")


def test_a_second_attempt_leaves_the_transaction_and_the_database_alone(tmp_path):
    (tmp_path / "t.csv").write_text(SAME["a row of spaces"])
    con = duckdb.connect()
    con.execute("BEGIN; CREATE TABLE mine AS SELECT 1")
    with read_sql(con, str(tmp_path / "t.csv")) as query:
        assert len(con.sql(query).fetchall()) == 3
    con.execute("COMMIT")
    assert con.sql("SELECT table_name FROM information_schema.tables").fetchall() == [("mine",)]


def test_a_view_reads_the_file_itself(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(SAME["decimal commas"])
    query = view_sql(CON, str(path))
    assert CON.sql(query).to_arrow_table().to_pydict() == TABLE
    with pytest.raises(FsqlError, match="load it into a table"):
        view_sql(CON, str(path), encoding="latin-1")


@pytest.mark.parametrize("above", ["", "Sales report\n\n"])
@pytest.mark.parametrize("units", ["", ",,,kg,\n"])
def test_a_view_follows_columns_by_name(tmp_path, above, units):
    path, content = tmp_path / "t.csv", CLEAN.replace("\n", "\n" + units, 1)
    path.write_text(above + content)
    with warnings.catch_warnings(action="ignore"):
        query = view_sql(CON, str(path))
    path.write_text(above + "".join(",".join(line.split(",")[::-1]) + "\n" for line in content.split()))
    assert CON.sql(query).to_arrow_table().to_pydict() == TABLE


@pytest.mark.parametrize("source", ["days [1]", "days */*"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet"])
def test_a_view_gains_the_files_that_its_folder_gains(tmp_path, monkeypatch, source, suffix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "days [1]").mkdir()
    CON.execute(f"COPY (SELECT 1 AS a, 2 AS b) TO 'days [1]/1.{suffix}'")
    query = view_sql(CON, source)
    CON.execute(f"COPY (SELECT 4 AS b, 3 AS a) TO 'days [1]/2.{suffix}'")
    monkeypatch.chdir(tmp_path.parent)
    assert CON.sql(query).fetchall() == [(1, 2), (3, 4)]


def test_a_view_over_files_that_differ(tmp_path):
    (tmp_path / "0.csv").write_text("")
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv").write_text("B;a\ny;2\n")
    assert CON.sql(view_sql(CON, str(tmp_path))).fetchall() == [(1, "x"), (2, "y")]


@pytest.mark.parametrize(
    "later",
    [
        "n,ok,day\n100.5,yes,31/01/2024\n",
        "n,ok,day\n100,maybe,31/01/2024\n",
        "n,ok,day\n100,yes,01/31/2024\n",
        "n;ok;day\n100;yes;31/01/2024\n",
        "m,ok,day\n100,yes,31/01/2024\n",
    ],
)
def test_a_view_raises_at_a_file_that_it_would_misread(tmp_path, later):
    (tmp_path / "1.csv").write_text("n,ok,day\n100,yes,31/01/2024\n200,no,30/01/2024\n")
    query = view_sql(CON, str(tmp_path))
    assert len(CON.sql(query).fetchall()) == 2
    (tmp_path / "2.csv").write_text(later)
    with pytest.raises(duckdb.Error):
        CON.sql(query).fetchall()


def test_a_row_of_data_with_only_a_name_is_kept(read):
    table = read("name,a,b\nAda L,,\nAlan T,1,2\nAl K,3,4\nGrace H,,\n")
    assert table["name"] == ["Ada L", "Alan T", "Al K", "Grace H"]


def test_each_file_may_end_in_totals(tmp_path):
    for name in "12":
        (tmp_path / f"{name}.csv").write_text("shop,n\na,1\nb,2\nTotal,3\n")
    with pytest.warns(FileWarning, match="totals"):
        assert load(tmp_path)["n"] == [1, 2, 1, 2]


def test_what_counts_as_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("german.data", "churn", "select me.csv"):
        (tmp_path / name).touch()
    assert all(map(is_file, ["a.csv", "A.TSV.gz", "x/*.parquet", "s3://b/k", "german.data", "select me.csv"]))
    others = ["churn", "raw.data", '"a/b"', "FROM 'a.csv'", "select * from t", "SELECT a / b FROM x.csv"]
    assert not any(map(is_file, others))


@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.text("ab ,;\t|\"'\n\\\u00e9", max_size=8).map("<{}>".format),
        ),
        min_size=1,
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("i", "f", "s"), *rows])
    assert list(zip(*load(path).values(), strict=True)) == rows


def test_public_files(reference_data):
    charges = load(reference_data / "Telco-Customer-Churn.csv")["TotalCharges"]
    assert (charges[0], charges.count(None)) == (29.85, 11)
    with pytest.warns(FileWarning, match="no header"):
        german = load(reference_data / "german.data")
    assert (len(german), len(german["column20"])) == (21, 1000)
    assert load(reference_data / "titanic.csv")["Ticket"][:2] == ["A/5 21171", "PC 17599"]
    assert load(reference_data / "bank-additional.csv")["cons.price.idx"][0] == 92.893


def test_diagnoses_with_decimals_are_codes(read):
    codes = [f"{250 + n}.{n % 9}" for n in range(20)] + ["V57", "V45.1", "E909"]
    assert read("\n".join(["diagnosis,n", *(f"{code},1" for code in codes)]))["diagnosis"] == codes


def test_an_exponent_says_nothing_of_the_decimal_mark(read):
    assert read("a;b\n1,234;1,5\n2e-07;inf\n") == {"a": [1.234, 2e-7], "b": [1.5, float("inf")]}
