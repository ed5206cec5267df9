import base64
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from fsql import FsqlError, Selector
from fsql.datasets import churn
from planted import client, planted, table


@estimator_checks.parametrize_with_checks(
    [Selector(), Selector("mrmr", k=2), Selector("variance", k=1), Selector("forest_mdi", k=2, trees=5)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learns_checks_of_column_names(check):
    check("Selector", Selector("linear", k=2))


@pytest.mark.parametrize("method", ["mi", "anova", "auc", "mrmr", "lasso", "tree", "relieff", "mic"])
def test_an_array_in_any_order_scores_as_a_table(method, monkeypatch):
    monkeypatch.setattr("fsql_udfs.common.transpose._CELLS_AT_ONCE", 50)
    monkeypatch.setattr("fsql.selector._WORTH_THREADS", 800)
    rows = churn(300).to_pandas()
    x = rows[["tenure", "usage_gb", "noise", "monthly_fee"]].astype(np.float32)
    wanted = Selector(method).fit(x, rows["label"]).scores_
    for array in (np.ascontiguousarray(x), np.asfortranarray(x), np.repeat(x.to_numpy(), 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(Selector(method).fit(array, rows["label"]).scores_, wanted)


@pytest.mark.parametrize("convert", [lambda rows: rows, lambda rows: rows.to_pandas(), pl.from_arrow])
def test_raw_tables_keep_their_names_and_types(convert):
    rows = churn().drop_columns("monthly_fee")
    x, kept = convert(rows.drop_columns("label")), ["plan", "tenure", "support_calls"]
    selector = Selector("lasso", k=3).fit(x, rows["label"].to_numpy())
    assert list(selector.get_feature_names_out()) == kept
    assert pickle.loads(pickle.dumps(selector)).transform(x).equals(convert(rows.select(kept)))
    assert selector.result_.scores == pytest.approx(client.select(rows, "label", "lasso", k=3).scores)


def test_categoricals_mixed_columns_and_a_column_called_y():
    label = pd.Series(["no", "yes"] * 20, dtype="category")
    x = pd.DataFrame(
        {"mixed": [1, 1, "a", "a", None] * 8, "y": label.cat.rename_categories(["b", "a"]), "Y": 0}
    )
    assert list(Selector("tree", k=1).fit_transform(x, label).columns) == ["y"]
    assert Selector("tree", k=1).fit_transform([[1, "a"], [1, "b"]] * 9, [0, 1] * 9)[:2].tolist() == [
        ["a"],
        ["b"],
    ]


def test_each_kind_of_missing_value_in_a_mixed_column_is_the_same():
    x = pd.DataFrame({"mixed": pd.Series([1, "a", None, float("nan"), pd.NA, pd.NaT] * 10, dtype=object)})
    y = [0, 1, 0, 1, 0, 1] * 10
    plain = pd.DataFrame({"mixed": ["1", "a", None, None, None, None] * 10})
    assert Selector("chi2").fit(x, y).scores_ == Selector("chi2").fit(plain, y).scores_


def test_options_are_parameters_that_a_search_can_tune():
    x, y = planted()
    selector = Selector("rfe", estimator=LogisticRegression(C=1, max_iter=1000))
    assert clone(selector).set_params(estimator__C=3, step=2).get_params()["estimator__C"] == 3
    assert selector.get_params()["estimator__C"] == 1
    grid = {"selector__k": [1, 3], "selector__step": [2]}
    search = GridSearchCV(make_pipeline(Selector("rfe"), Ridge()), grid, cv=2).fit(x, y)
    assert list(search.best_estimator_[0].get_support(indices=True)) == [0, 1, 2]
    with pytest.raises(FsqlError, match="stride"):
        Selector("rfe", stride=2).fit(x, y)


def test_weights_and_groups_reach_the_method():
    x, y = planted()
    w, who = np.arange(400) % 3, np.arange(400) // 4
    expected = client.rank(table(x, y, w=w, who=who), "y", "forest_mda", weight="w", groups="who").scores
    found = Selector("forest_mda").fit(x, y, sample_weight=w, groups=who).scores_
    assert list(found) == [expected[f"x{j}"] for j in range(8)]


def test_a_selector_pickled_by_0_1_3_still_works():
    stored = Path(__file__).parent / "fixtures" / "selector_0.1.3.pickle.base64"
    selector = pickle.loads(base64.decodebytes(stored.read_bytes()))
    rows = pa.table({"signal": [0, 1], "noise": [1, 1], "plan": ["a", "b"]})
    assert selector.transform(rows) == rows.select(["signal", "plan"])
    assert selector.result_.scores == pytest.approx({"signal": 40, "plan": 40 / 3, "noise": 0})
    heading, _, best, *_ = repr(selector.result_).splitlines()
    assert heading == "chi2 on rows in memory, target y: 40 rows"
    assert best.split()[:5] == ["signal", "40", "1", "1", "yes"]
    assert clone(selector).get_params() == {"method": "chi2", "k": 2}
