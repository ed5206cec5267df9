"""The client: sources, options, keep rules and results."""

import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import fsql
from fsql.core.outcome import FeatureScore
from fsql.core.score_grid import as_records
from fsql.datasets import churn
from fsql.execution.ranking import rank

DRIVERS = {"plan", "tenure", "support_calls", "monthly_fee"}


@pytest.fixture
def client(routed):
    routed.from_arrow(churn()).create("churn")
    return fsql.Client(routed)


def test_every_kind_of_source_gives_the_same_scores(routed, client, tmp_path):
    rows, wanted = churn(), client.rank("churn", "label").scores
    pq.write_table(rows.slice(0, 900), tmp_path / "a.parquet")
    pq.write_table(rows.slice(900), tmp_path / "b.parquet")
    routed.execute(
        f"""COPY churn TO '{tmp_path}/churn.csv'; CREATE TEMP VIEW "a.b c" AS FROM churn;
        CREATE SCHEMA "My Schema"; CREATE TABLE "My Schema".t AS FROM churn"""
    ).fetchall()
    elsewhere = duckdb.connect().from_arrow(rows)
    frames = [rows, rows.to_reader(), rows.to_pandas(), pl.from_arrow(rows), pl.from_arrow(rows).lazy()]
    names = ["CHURN", "main.churn", "a.b c", '"My Schema".t', "-- all\nSELECT *, FROM churn; -- é;"]
    for source in [
        *names,
        tmp_path / "churn.csv",
        f"{tmp_path}/*.parquet",
        *frames,
        routed.table("churn"),
        elsewhere,
    ]:
        assert client.rank(source, "label").scores == pytest.approx(wanted), source


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("tree", {"max_rows": 300, "seed": 7}),
        ("mic", {"max_rows": 300, "by": "plan"}),
        ("lasso", {"max_rows": 300, "target": "monthly_fee", "exclude": "signup_date"}),
        ("jmi", {}),
        ("auc", {"by": ["plan", "region"]}),
    ],
)
def test_rows_held_in_python_give_the_results_of_a_stored_table(routed, method, options):
    """The label has gaps and a rare class, so a sample must skip the one and keep the other."""
    label = "CASE WHEN tenure = 5 THEN NULL WHEN tenure = 7 AND label = 1 THEN 2 ELSE label END::DOUBLE"
    routed.from_arrow(churn(5000)).query("c", f"SELECT * REPLACE ({label} AS label) FROM c").create("t")
    rows, client, options = (
        routed.table("t").to_arrow_table(),
        fsql.Client(routed),
        {"target": "label"} | options,
    )
    wanted = client.rank("t", method=method, **options).to_arrow()
    for source in (pa.Table.from_batches(rows.to_batches(700)), pl.from_arrow(rows), routed.table("t").df()):
        found = client.rank(source, method=method, **options).to_arrow()
        assert found.select(["feature", "n", "n_skipped"]) == wanted.select(["feature", "n", "n_skipped"])
        assert found["score"].to_pylist() == pytest.approx(wanted["score"].to_pylist())


@pytest.mark.parametrize("name", ["Table 1.csv", "(old) churn.csv", "values 2026.csv"])
def test_a_file_whose_name_reads_like_a_query(routed, client, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    routed.table("churn").write_csv(name)
    assert client.rank(name, "label").rows == 2000


def test_columns_named_in_options_are_never_features(client):
    result = client.rank(
        "churn", "LABEL", weight="support_calls", exclude="noise", features=["plan", "noise", "label"]
    )
    assert list(result.scores) == ["plan"]
    assert "region" not in client.rank("churn", "label", by="region")["east"].scores


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"k": 2}, ["a", "b"]),
        ({"k": 9}, ["a", "b", "c", "d"]),
        ({"fraction": 0.6}, ["a", "b", "c"]),
        ({"k": 0.6}, ["a", "b", "c"]),
        ({"threshold": 9}, ["a", "b"]),
        ({"cumulative": 0.5}, ["a"]),
        ({"cumulative": 0.9}, ["a", "b", "c"]),
        ({"gap": 0.5}, ["a", "b"]),
        ({"gap": True}, ["a"]),
        ({"threshold": 1, "k": 3}, ["a", "b", "c"]),
    ],
)
def test_keep_rules(rule, kept):
    spreads = {"d": 1, "b": 3, "flat": 0, "a": 4, "c": 1.5}
    rows = pa.table({name: [-spread, spread] for name, spread in spreads.items()})
    assert fsql.Client().select(rows, method="variance", **rule).selected == kept


def test_threshold_follows_the_direction_of_the_score(client):
    assert set(client.select("churn", "label", "corr", threshold=0.2).selected) == DRIVERS - {"plan"}
    assert set(client.select("churn", "label", "auc", threshold=0.6).selected) == DRIVERS - {"plan"}


def test_fdr_is_benjamini_hochberg(client):
    for rate in (0.001, 0.3, 0.7):
        result = client.select("churn", "label", "chi2", fdr=rate)
        adjusted = stats.false_discovery_control([row.p_value for row in result.ranking])
        assert result.selected == [
            row.feature for row, p in zip(result.ranking, adjusted, strict=True) if p <= rate
        ]


def test_without_a_rule_select_keeps_what_beats_chance(client):
    selected = client.select("churn", "label", "relevance").selected
    assert set(selected) >= DRIVERS and "customer_id" not in selected


def test_ties_keep_column_order_and_constants_come_last():
    rows = [FeatureScore("flat", 0.0, constant=True), FeatureScore("none"), FeatureScore("bad", -1.0)]
    rows += [FeatureScore("a", 0.3), FeatureScore("b", 0.1 + 0.2)]
    (ranked,) = rank(as_records(rows)[None])
    assert list(ranked["feature"]) == ["a", "b", "bad", "none", "flat"]
    assert list(ranked["importance"]) == pytest.approx([1, 1, 0, 0, 0])


@pytest.mark.parametrize("method", ["mi", "mrmr"])
def test_segments_equal_filtered_runs(routed, client, method):
    routed.execute("UPDATE churn SET region = NULL WHERE region = 'west'").fetchall()
    segments = client.select("churn", "label", method, k=2, by=["region", "plan"])
    assert len(segments) == 12 and list(segments)[-1] == (None, "premium")
    alone = client.select(
        "SELECT * EXCLUDE (region, plan) FROM churn WHERE region IS NULL AND plan = 'plus'",
        "label",
        method,
        k=2,
    )
    assert segments[None, "plus"].scores == pytest.approx(alone.scores)
    assert segments.to_arrow().column_names[:3] == ["region", "plan", "feature"]
    in_sql = routed.sql(
        f"FROM fs_select('churn', 'label', method := '{method}', k := 2, by := ['region', 'plan'])"
    )
    shown = ["region", "plan", "feature", "selected"]
    assert in_sql.to_arrow_table().select(shown).equals(segments.to_arrow().select(shown))


@pytest.mark.parametrize(
    "rule",
    [{}, {"fraction": 0.3}, {"fdr": 0.2}, {"cumulative": 0.8}, {"gap": True}, {"gap": 0.6}, {"threshold": 2}],
)
def test_each_of_many_segments_is_ranked_and_cut_by_itself(routed, client, rule):
    routed.execute(
        "CREATE TABLE t AS SELECT *, [1] AS nested, hash(noise) % 40 AS part FROM churn"
    ).fetchall()
    segments = client.select("t", "label", "anova", by="part", **rule)
    stored = client.read("scores", segments.write("scores"))
    assert list(segments) == list(range(40))
    for part in (0, 17, 39):
        alone = client.select(f"FROM t WHERE part = {part}", "label", "anova", exclude="part", **rule)
        for found in (segments, stored):
            assert found.selected[part] == found[part].selected == alone.selected
            assert list(found.scores[part]) == list(found[part].scores) == list(alone.scores)
            assert found.scores[part] == pytest.approx(alone.scores)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"target": "lable"}, "Did you mean 'label'"),
        ({"target": None}, "needs a target"),
        ({"method": "chi"}, "Did you mean 'chi2'"),
        ({"bns": 3}, "Did you mean 'bins'"),
        ({"features": ["tenur"]}, "Did you mean 'tenure'"),
        ({"source": "chrun"}, "Did you mean 'churn'"),
        ({"source": "FROM churn; DROP TABLE churn"}, "one SELECT"),
        ({"target": pd.Series([0, 1])}, "target takes the name of one column"),
        ({"weight": pd.Series([1, 2]).to_numpy()}, "weight takes the name of one column"),
        ({"method": "lasso", "groups": pd.Series([0, 1])}, "groups takes the name of one column"),
        ({"exclude": 7}, "Unknown column '7'"),
        ({"source": 3}, "cannot be a source"),
        ({"bins": 1}, "bins must be"),
        ({"binning": "mdpl"}, "Did you mean 'mdlp'"),
        ({"k": 0}, "k must be"),
        ({"fraction": 2}, "fraction must be"),
        ({"fdr": 0.05}, "needs p-values"),
        ({"seed": -1}, "seed must be"),
        ({"weight": "plan"}, "'plan' cannot be the weight"),
        ({"weight": "noise"}, "'noise'.*negative"),
        ({"features": ["label"]}, "No column is left"),
        ({"encoding": "latin-1"}, "is for files"),
    ],
)
def test_bad_input_names_the_cause(client, given, message):
    with pytest.raises(fsql.FsqlError, match=message):
        client.select(**{"source": "churn", "target": "label", "method": "relevance"} | given)
    assert client.rank("churn", "label").rows == 2000


def test_a_result_is_readable_and_keeps_text_as_text():
    rows = pd.DataFrame({"<b>\x1b": [0, 0, 1, 1, 0], "y": [0, 0, 1, 1, None]})
    result = fsql.Client().rank(rows, "y", "info_gain")
    assert str(result).splitlines() == [
        "info_gain on pandas DataFrame, target y (classification): 4 rows, 1 more left out for a missing label",
        "feature  score  importance  rank  selected  n",
        r"<b>\x1b      1           1     1  yes       4",
    ]
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert json.loads(result.to_json())["selected"] == ["<b>\x1b"]


def test_many_columns_are_scored_in_several_scans(monkeypatch):
    monkeypatch.setattr("fsql.execution.scans._VALUES_AT_ONCE", 1)
    rows = pa.table({f"x{i}": [-i, i] for i in range(300)})
    assert fsql.Client().rank(rows, method="variance").scores == {f"x{i}": i * i for i in range(300)}


@pytest.mark.parametrize("method", ["mi", "mrmr"])
def test_the_repeated_autumn_hour_is_two_segments_and_nan_joins_null(routed, method):
    routed.execute(
        """SET TimeZone = 'Europe/Berlin';
        CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-10-25 00:30:00+00' + to_hours(i % 2) AS hour,
            [NULL, 'NaN'::DOUBLE, 1][i % 3 + 1] AS part, i % 5 AS x, i % 7 AS y FROM range(60) r(i)"""
    ).fetchall()
    for by, rows in (("hour", [30, 30]), ("part", [20, 40])):
        assert [
            part.rows for part in fsql.Client(routed).rank("t", "y", method, by=by, features="x").values()
        ] == rows
