import datetime as dt
import json
from decimal import Decimal
from itertools import combinations, pairwise

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

import column_checks
import fsql
from fsql.cli import main
from fsql.datasets import loans
from fsql_udfs.binning.monotone import monotone
from scorecard_checks import DESCRIBED, check_applied, check_scorecards, same_rows

CLIENT = fsql.Client()
LOANS = loans(4000)


@pytest.fixture(scope="module")
def con():
    with fsql.connect() as connection:
        connection.from_arrow(LOANS).create("loans")
        yield connection


def iv_of(counts):
    p, q = (counts / counts.sum(axis=0)).T
    return ((p - q) * np.log(p / q)).sum()


def by_bin(table, column):
    return dict(zip(table["bin"].to_pylist(), table[column].to_pylist(), strict=True))


def test_the_table_equals_a_cross_tabulation():
    frame = LOANS.to_pandas()
    frame.loc[::7, "bureau_score"] = np.nan
    score, cuts = frame["bureau_score"], [600, 680.5, 750]
    levels = np.where(score.isna(), 5, np.where(score == -999, 4, np.digitize(score, cuts)))
    counts = pd.crosstab(levels, frame["bad"]).to_numpy()
    good, bad = (counts / counts.sum(axis=0)).T
    found = CLIENT.bins(
        frame, "bad", features="bureau_score", cuts={"bureau_score": cuts}, missing=[-999, -1]
    )
    ranges = ["(-inf, 600)", "[600, 680.5)", "[680.5, 750)", "[750, inf)"]
    assert found["bin"].to_pylist() == [*ranges, "code -999", "missing"]
    assert found["rows"].to_pylist() == counts.sum(axis=1).tolist()
    assert found["events"].to_pylist() == counts[:, 1].tolist()
    assert found["rate"].to_numpy() == pytest.approx(counts[:, 1] / counts.sum(axis=1))
    assert found["woe"].to_numpy() == pytest.approx(np.log(good / bad))
    assert found["iv"].to_numpy() == pytest.approx((good - bad) * np.log(good / bad))


def test_rare_categories_are_pooled():
    sizes = LOANS.to_pandas()["channel"].value_counts().to_dict()
    assert by_bin(CLIENT.bins(LOANS, "bad", features="channel", rare=0), "rows") == sizes
    sizes["other"] = sizes.pop("phone") + sizes.pop("post")
    assert by_bin(CLIENT.bins(LOANS, "bad", features="channel"), "rows") == sizes


@pytest.mark.parametrize(
    ("labels", "options", "events"),
    [
        ([2, 2, 1], {}, 2),
        ([True, True, False], {}, 2),
        (["good", "good", "bad"], {}, 1),
        (list("aabc"), {"positive": "a"}, 2),
    ],
)
def test_which_class_is_the_event(labels, options, events):
    found = CLIENT.bins(pa.table({"x": [1] * len(labels), "y": labels}), "y", **options)
    assert found["events"].to_pylist() == [events]


def test_a_bin_of_one_class_has_a_finite_woe_of_the_right_sign():
    rows = pa.table({"x": list("aaabbbbbbc"), "y": [0, 0, 0, 0, 0, 0, 0, 1, 1, 1]})
    woe = by_bin(CLIENT.bins(rows, "y"), "woe")
    assert np.inf > woe["a"] > 0 > woe["b"] > woe["c"] > -np.inf


@pytest.mark.parametrize("binning", ["balanced", "monotone"])
def test_weights_count_as_repeated_rows_and_unlabelled_rows_do_not_count(binning):
    n = np.arange(len(LOANS)) % 3
    options = {"features": ["income", "channel"], "binning": binning}
    wanted = CLIENT.bins(LOANS.take(np.repeat(np.arange(len(n)), n)), "bad", **options)
    weighted = LOANS.drop_columns("bad").append_column("bad", pa.array(LOANS["bad"].to_numpy(), mask=n == 0))
    found = CLIENT.bins(
        weighted.append_column("n", pa.array(np.where(n, n, 5))), "bad", weight="n", **options
    )
    assert found.select(range(7)) == wanted.select(range(7))


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 15)), min_size=3, max_size=9),
    st.sampled_from([None, 2, 3]),
    st.sampled_from([0.01, 0.15, 0.3]),
)
def test_monotone_bins_are_the_best_of_all(cells, bins, share):
    counts, best = np.array(cells, float), 0.0
    for size in range(1, bins or len(counts)):
        for cuts in combinations(range(1, len(counts)), size):
            merged = np.add.reduceat(counts, [0, *cuts])
            steps = np.diff(merged[:, 1] / merged.sum(axis=1))
            if merged.sum(axis=1).min() >= share * counts.sum() - 1e-9 and abs(np.sign(steps).sum()) == size:
                best = max(best, iv_of(merged))
    numbers = monotone(counts, bins, share)
    assert iv_of(np.add.reduceat(counts, np.unique(numbers, return_index=True)[1])) == pytest.approx(best)


@pytest.mark.parametrize("rows", [20_000, 150_000])  # the second is past the size of an exact summary
def test_monotone_bins_of_a_continuous_column(rows):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=rows))
    y = x + 0.5 * np.sin(4 * x) + rng.logistic(size=rows) > 2
    table = pa.table({"up": x, "down": -np.exp(x), "y": y})
    found = CLIENT.bins(table, "y", binning="monotone").to_pandas()
    twentieths = np.array([[(~part).sum(), part.sum()] for part in np.split(y, 20)], float)
    isotonic = np.add.reduceat(twentieths, isotonic_regression(twentieths[:, 1]).blocks[:-1])
    for name, sign in (("up", 1), ("down", -1)):
        own = found[found["feature"] == name]
        assert (sign * np.diff(own["rate"]) > 0).all()
        assert own["rows"].min() >= 0.049 * rows
        assert own["iv"].sum() >= iv_of(isotonic)
        levels = np.digitize(table[name], own["low"][1:])
        assert own["events"].tolist() == np.bincount(levels, y).tolist()
    assert len(CLIENT.bins(table, "y", features="up", binning="monotone", bins=4)) == 4
    assert min(CLIENT.bins(table, "y", binning="monotone", min_share=0.2)["rows"].to_pylist()) >= 0.199 * rows


def test_the_score_iv_takes_the_same_binning():
    options = {"features": ["bureau_score", "income"], "binning": "monotone", "bins": 6, "missing": [-999]}
    sums = CLIENT.bins(LOANS, "bad", **options).to_pandas().groupby("feature")["iv"].sum().to_dict()
    assert CLIENT.rank(LOANS, "bad", "iv", **options).scores == pytest.approx(sums)


def awkward(rows=600):
    rng = np.random.default_rng(5)
    y = rng.integers(0, 2, rows)
    level, fine = (y + rng.integers(0, 6, rows)).tolist(), (900 * y + rng.integers(0, 3000, rows)).tolist()
    start = dt.datetime(1969, 12, 31, 23)
    return pa.table(
        {
            'it\'s "x"; --': [("a'b", "other", "", "\\", 'line\n"two"', "missing", None)[n] for n in level],
            "extreme": [(-np.inf, -1e300, -0.0, 5e-324, 1e300, np.inf, np.nan)[n] for n in level],
            "single": np.float32(fine) / np.float32(7),
            "long": [2**60 + 4096 * n for n in fine],
            "price": pa.array([Decimal(n) / 100 for n in fine], pa.decimal128(10, 2)),
            "flag": [(True, False, None)[n % 3] for n in level],
            "day": [start.date() + dt.timedelta(n - 2000) for n in fine],
            "moment": [start + dt.timedelta(seconds=n * 1.7) for n in fine],
            "zoned": [start.replace(tzinfo=dt.UTC) + dt.timedelta(minutes=n) for n in fine],
            "kind": pa.array([f"k{n}" for n in level]).dictionary_encode(),
            "nothing": pa.nulls(rows, pa.float64()),
            "constant": [7] * rows,
            "y": y,
        }
    )


@pytest.mark.parametrize("binning", ["balanced", "monotone", "width", "mdlp", "chimerge"])
def test_plain_sql_puts_each_row_in_its_bin(binning):
    with duckdb.connect() as plain:
        plain.execute("SET TimeZone = 'Asia/Kolkata'").from_arrow(awkward()).create("t")
        client = fsql.Client(plain)
        bins = client.bins("t", "y", binning=binning, missing={"extreme": [-5]})
        assert set(bins["feature"].to_pylist()) == set(awkward().column_names) - {"y"}
        check_applied(client, bins, "t")


def test_described_columns(con):
    con.from_arrow(column_checks.described()).create("described")
    check_scorecards(fsql.Client(con), "described")
    bins = fsql.Client(con).bins("described", "status", **DESCRIBED)
    assert {"code -9", "code -8", "code unknown"} < set(bins["bin"].to_pylist())


def test_four_byte_floats_as_categories(con):
    con.execute(
        "CREATE OR REPLACE TABLE t AS SELECT (i % 7 / 10)::FLOAT AS rate, i % 3 = 0 AS y FROM range(100) r(i)"
    )
    client = fsql.Client(con)
    check_applied(client, client.bins("t", "y", categorical=["rate"]), "t")


@pytest.mark.parametrize("binning", ["balanced", "monotone"])
def test_nested_columns_give_the_tables_of_their_plain_columns(con, binning):
    con.execute("""
        CREATE OR REPLACE TABLE t AS SELECT bad, applied, [channel] AS via, {score: bureau_score} AS bureau,
            CASE WHEN utilisation > 0.3 THEN MAP {'used': utilisation} END AS card FROM loans;
        CREATE OR REPLACE TABLE flat AS SELECT bad, applied, (channel = 'web')::INT AS "via.web",
            bureau_score AS "bureau.score", IF(utilisation > 0.3, utilisation, 0) AS "card.used" FROM loans""")
    client, features = fsql.Client(con), ["via.web", "bureau.score", "card.used"]
    options = {"features": features, "missing": [-999], "binning": binning}
    bins = client.bins("t", "bad", expand=True, **options)
    same_rows(bins, client.bins("flat", "bad", **options))
    options["time"] = "applied"
    same_rows(client.periods("t", "bad", expand=True, **options), client.periods("flat", "bad", **options))
    client.rank("t", "bad", expand=True, features=features).create_view("wide")
    check_applied(client, bins, "wide")


def test_values_that_only_new_rows_hold(con):
    client = fsql.Client(con)
    features = ["income", "promo", "channel"]
    bins = client.bins(
        "loans", "bad", features=features, missing=[-1e6], cuts={"income": [30_000], "promo": 0}
    )
    new = "FROM (VALUES (1, -1e6, -1e6, 'fax'), (2, 'nan'::DOUBLE, NULL, NULL), (3, 1e9, -50, 'web')) v(id, income, promo, channel);"
    found = con.sql(client.woe_sql(bins, new, features=features, keep="id", output="bin")).fetchall()
    assert found == [
        (1, "missing", None, "other"),
        (2, "missing", None, None),
        (3, "[30000, inf)", "(-inf, 0)", "web"),
    ]
    assert con.sql(client.woe_sql(bins, new, features="promo")).fetchall()[:2] == [(0,), (0,)]


@pytest.mark.parametrize("dialect", ["postgres", "spark", "snowflake", "bigquery", "trino", "clickhouse"])
def test_other_dialects_keep_names_and_texts_whole(dialect):
    bins = CLIENT.bins(awkward(), "y")
    query = sqlglot.parse_one(CLIENT.woe_sql(bins, "shop.t", dialect=dialect), dialect)
    assert query.named_selects == bins["feature"].unique().to_pylist()
    assert {"a'b", "\\", 'line\n"two"'} < {one.name for one in query.find_all(sqlglot.exp.Literal)}


def test_stored_bins_are_replaced_column_by_column(con):
    client = fsql.Client(con)
    client.bins("loans", "bad", features=["income", "channel"], write="card")
    client.bins("loans", "bad", features="income", cuts={"income": [30_000]}, write="card")
    sizes = con.sql("SELECT feature, count(*) FROM card GROUP BY 1 ORDER BY 1").fetchall()
    assert sizes == [("channel", 4), ("income", 3)]
    assert con.sql("FROM fs_woe_sql('card', 'loans', keep := ['bad'])").fetchall() == [
        (client.woe_sql("card", "loans", keep="bad"),)
    ]
    with pytest.raises(fsql.FsqlError, match="not a table of bins"):
        client.bins("loans", "bad", features="income", write="loans")


def test_the_table_function_equals_the_client(routed):
    routed.from_arrow(LOANS).create("loans")
    query = (
        "FROM fs_bins('loans', 'bad', binning := 'monotone', missing := [-999], cuts := {promo: [0, 0.5]})"
    )
    wanted = CLIENT.bins(LOANS, "bad", binning="monotone", missing=[-999], cuts={"promo": [0, 0.5]})
    same_rows(routed.sql(query).to_arrow_table(), wanted)


@pytest.mark.parametrize("style", ["csv", "json"])
def test_bins_that_the_command_line_printed_can_be_applied(con, tmp_path, monkeypatch, capsys, style):
    monkeypatch.chdir(tmp_path)
    con.execute(f"COPY (FROM loans) TO '{tmp_path}/loans.parquet'")
    options = ["--missing", "-999", "--cuts", json.dumps({"promo": [0]}), "--exclude", "loan_id"]
    assert main(["bins", "loans.parquet", "--target", "bad", *options, "--format", style]) == 0
    (tmp_path / f"bins.{style}").write_text(capsys.readouterr().out)
    assert main(["woe-sql", f"bins.{style}", "loans.parquet", "--keep", "loan_id"]) == 0
    bins = CLIENT.bins(LOANS, "bad", missing=[-999], cuts={"promo": [0]}, exclude="loan_id")
    wanted = con.sql(fsql.Client(con).woe_sql(bins, "loans", keep="loan_id")).fetchall()
    assert duckdb.sql(capsys.readouterr().out).fetchall() == wanted


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        ("channel", {}, "two classes.*positive="),
        (None, {}, "needs a target"),
        ("bad", {"cuts": {"incme": [1]}}, "income"),
        ("bad", {"cuts": {"channel": [1]}}, "takes no cuts"),
        ("bad", {"cuts": {"income": ["high"]}}, "A cut of 'income'"),
        ("bad", {"cuts": {"applied": [3]}}, "must be dates"),
        ("bad", {"cuts": [1, 2]}, "a list for each column"),
        ("bad", {"min_share": 0.1}, "binning='monotone'"),
        ("bad", {"rare": 2}, "rare"),
        ("bad", {"by": "channel"}, "neither by="),
    ],
)
def test_bad_options(target, options, said):
    with pytest.raises(fsql.FsqlError, match=said):
        CLIENT.bins(LOANS, target, **options)


def test_bad_options_of_woe_sql():
    bins = CLIENT.bins(LOANS, "bad", features="income")
    for arguments, options, said in [
        ((LOANS, "t"), {}, "not a table of bins"),
        ((bins, LOANS), {}, "name of a table"),
        ((bins, "t"), {"keep": "income"}, "is binned"),
        ((bins, "t"), {"features": "promo"}, "binned column"),
        ((bins, "SELECT 1; SELECT 2"), {}, "one SELECT"),
    ]:
        with pytest.raises(fsql.FsqlError, match=said):
            CLIENT.woe_sql(*arguments, **options)


def test_ranges_leave_no_gaps():
    found = CLIENT.bins(LOANS, "bad", features="income").to_pylist()[:-1]
    assert len(found) == 10 and found[0]["low"] is None and found[-1]["high"] is None
    assert all(one["high"] == following["low"] for one, following in pairwise(found))
