import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, entropy, f_oneway

import fsql
from fsql.datasets import churn
from fsql_udfs.accumulators.coding import CodedRows, Coding, Rule
from fsql_udfs.accumulators.joint import ABSENT, JointCounts
from fsql_udfs.common.errors import FsqlError

associations, interactions = fsql.Client.associations, fsql.Client.interactions


def run(function, rows, target=None, weight=None, **options):
    return function(fsql.Client(), rows, target, weight=weight, **options).to_pandas()


def matrix(rows, column="association", **options):
    return run(associations, rows, **options).pivot(index="feature", columns="other", values=column)


def test_numbers_match_pandas_over_the_rows_that_they_share():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150_000, 4)) @ rng.normal(size=(4, 4)), columns=list("abcd"))
    frame.loc[frame.a > 1, "b"] = np.nan
    frame.loc[:999, "c"] = np.nan
    raw = frame.assign(a=frame.a + 1e6, c=frame.c.fillna(np.inf), d=frame.d * 1e200)
    assert matrix(raw, "correlation").to_numpy() == pytest.approx(frame.corr().to_numpy(), rel=1e-9)
    assert (matrix(raw, "n").to_numpy() == frame.notna().astype(int).T @ frame.notna()).all(axis=None)


def test_categories_match_scipy():
    frame = churn().to_pandas()
    frame["tier"] = np.where(
        frame.monthly_fee > 60, None, np.where(frame.monthly_fee > 30, "mid", frame.region)
    )
    frame.loc[:99, "monthly_fee"] = np.nan
    found = matrix(frame)

    counts = pd.crosstab(frame.tier.fillna("none"), frame.plan)
    n, (r, c) = len(frame), np.array(counts.shape) - 1
    effect = chi2_contingency(counts)[0] / n - r * c / (n - 1)
    assert found.tier.plan == pytest.approx(np.sqrt(effect / min(r - r * r / (n - 1), c - c * c / (n - 1))))

    f = f_oneway(*(fees.dropna() for _, fees in frame.groupby("plan").monthly_fee)).statistic
    assert found.monthly_fee.plan == pytest.approx(np.sqrt((f - 1) / (f + (1900 - 3) / 2)))
    assert found.equals(found.T.rename_axis(index="feature", columns="other"))
    assert found.customer_id.isna().all()
    assert set(np.diag(found.drop(index="customer_id", columns="customer_id"))) == {1}
    assert list(matrix(frame, "measure").plan[["region", "tenure"]]) == ["cramers_v", "correlation_ratio"]


def test_binning_sees_a_curve():
    x = np.linspace(-1, 1, 1000)
    table = pa.table({"x": x, "square": x * x, "one": np.full(1000, 0.1)})
    assert matrix(table).x.square < 1e-9
    assert matrix(table, measure="cramers_v").x.square > 0.6
    assert matrix(table).one.isna().all()


@pytest.mark.parametrize(("function", "target"), [(associations, None), (interactions, "label")])
def test_weights_are_frequencies(function, target):
    table, weights = churn(600).drop_columns("customer_id"), np.arange(600) % 4
    table = table.append_column("gappy", pa.array(table["plan"].to_pylist(), mask=np.arange(600) % 3 == 0))
    weighted = run(function, table.append_column("w", pa.array(weights)), target, "w")
    pd.testing.assert_frame_equal(weighted, run(function, table.take(np.repeat(range(600), weights)), target))


@pytest.mark.parametrize("kind", ["flags", "numbers", "regression"])
@pytest.mark.parametrize("seed", range(3))
def test_an_xor_pair_is_found_among_100_noise_columns(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(102, 1000))
    y = ((x[17] > 0) ^ (x[80] > 0)) ^ (rng.random(1000) < 0.15)
    columns = {f"x{j}": column for j, column in enumerate(x)}
    if kind == "flags":
        columns |= {"x17": x[17] > 0, "x80": np.where(x[80] > 0, "yes", None)}
    columns |= {"id": np.arange(1000).astype(str), "alone": y + 2 * rng.normal(size=1000)}
    columns["y"] = y + rng.normal(0, 0.2, 1000) if kind == "regression" else y
    found = run(interactions, pa.table(columns), "y", top=5)
    assert (found.feature[0], found.other[0], len(found)) == ("x17", "x80", 5)
    assert found.synergy[0] > 2.5 * found.synergy[1]
    assert found.feature_alone[0] < 0.03


@pytest.mark.parametrize("order", [1, -1])
def test_a_rare_flag_has_no_synergy_with_a_noise_code(order):
    rng = np.random.default_rng(0)
    flag, code = rng.random(50_000) < 0.002, rng.integers(60, size=50_000).astype(str)
    columns = dict([("flag", flag), ("code", code)][::order])
    y = rng.random(50_000) < np.where(flag, 0.5, 0.001)
    (synergy,) = run(interactions, pa.table(columns | {"y": y}), "y").synergy
    assert abs(synergy) < 0.012  # shuffling the label alone leaves 0.04


def test_interactions_are_on_the_scale_of_the_default_score():
    frame = churn().to_pandas()[["plan", "region", "label"]]
    (pair,) = run(interactions, frame, "label").itertuples()
    scores = fsql.Client().rank(frame.assign(both=frame.plan + frame.region), "label").scores
    assert [pair.feature_alone, pair.other_alone, pair.together] == pytest.approx(
        [scores["plan"], scores["region"], scores["both"]]
    )


def test_no_pairs():
    for rows in (churn(100).select(["plan", "label"]), churn(1)):
        assert run(interactions, rows, "label").empty
    with pytest.raises(FsqlError, match="target"):
        run(interactions, churn(100))


def test_sql_gives_what_the_client_gives():
    con = fsql.connect()
    con.from_arrow(churn(500)).create("t")
    client = fsql.Client(con)
    for query, expected in {
        "fs_associations('t')": client.associations("t"),
        "fs_interactions('t', 'label')": client.interactions("t", "label"),
        "(SELECT feature, score FROM fs_select('t', 'label', method := 'jmi', k := 3))": (
            client.select("t", "label", "jmi", k=3).to_arrow().select(["feature", "score"]).slice(0, 3)
        ),
    }.items():
        found = con.sql(f"FROM {query}").to_arrow_table().slice(0, len(expected))
        pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas())


@given(st.integers(0, 1000), st.sampled_from([40, 1500, 9000]), st.booleans())
def test_tables_counted_in_tiles_equal_numpys(seed, rows, has_second):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 12, 13, 300], 70, p=[0.1, 0.3, 0.3, 0.2, 0.08, 0.02])
    x = (rng.random((70, rows)) ** 3 * sizes[:, None]).astype(int)
    names = tuple(f"x{j}" for j in range(70))
    coding = Coding(names, tuple(Rule(np.arange(size), np.arange(size), size) for size in sizes))
    kept = CodedRows(coding, np.arange(70), tiled=True)
    kept.update(pa.record_batch(list(x.view(float)), names))  # a small integer's bits are its key
    b, c = rng.choice(np.flatnonzero(sizes < 300), 2)
    groups = np.array([(a, b if has_second else ABSENT, c) for a in np.flatnonzero(rng.random(70) < 0.8)])
    counts = JointCounts(coding, groups)
    counts.add(kept.blocks[0], kept.positions)
    for number, (nats, filled) in enumerate(counts.conditional_entropies().T):
        expected = np.zeros(counts.shapes[number])
        np.add.at(expected, (x[groups[number, 0]], x[b] * has_second, x[c]), 1)
        np.testing.assert_array_equal(counts.table(number), expected)
        margin = expected.sum(axis=2).ravel()
        assert nats / rows == pytest.approx(entropy(expected.ravel()) - entropy(margin), abs=1e-9)
        assert filled == np.count_nonzero(margin)
