import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, ensemble, linear_model
from sklearn.inspection import permutation_importance
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fsql import FsqlError
from fsql.datasets import churn
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.lasso import RowLoss, Solver
from fsql.learn.trees.bins import bin_columns
from fsql.methods.registry import METHODS
from planted import client, planted, table

QUICK = {"boruta": {"rounds": 15, "trees": 40}, "stability": {"subsamples": 20}}
NAMES = [method.name for method in METHODS if method.family in ("model-based", "on top of a model")]


def scores(x, y, method, **options):
    found = client.rank(table(x, y), "y", method, **options).scores
    return np.array([found[f"x{j}"] for j in range(x.shape[1])])


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("method", NAMES)
def test_raw_tables_give_the_planted_columns_first(method, classes):
    x, y = planted(600, 5, classes)
    rng = np.random.default_rng(1)
    x[rng.random(600) < 0.1, 0] = np.nan
    x[:2, 3] = np.inf, -np.inf
    raw = table(
        x, np.array(["a", "b", "c"])[y] if classes else y, same=["k"] * 600, null=pa.nulls(600, pa.int8())
    )
    raw = raw.set_column(
        1, "x1", [np.array(["low", None, "high"])[np.digitize(x[:, 1], np.quantile(x[:, 1], [0.3, 0.7]))]]
    )
    raw = raw.append_column("id", [[f"id{i}" for i in range(600)]])
    raw = raw.append_column("day", [np.datetime64("2026-01-01") + rng.integers(0, 99, 600)])
    result = client.select(raw, "y", method, k=3, **QUICK.get(method, {}))
    assert set(result.selected) == {"x0", "x1", "x2"}
    assert {"same", "null"} <= set(list(result.scores)[-3:])
    assert len(result.scores) == 9
    assert not result.scores["same"]
    assert "NaN" not in result.to_json()
    assert result.scores == client.select(raw, "y", method, k=3, **QUICK.get(method, {})).scores


@pytest.mark.parametrize("method", NAMES)
def test_tiny_wide_and_degenerate_tables(method):
    options = QUICK.get(method, {})
    x, y = planted(12, 30, 0)
    for label in (y, y > 0, np.arange(12) == 0):
        assert len(client.rank(table(x, label), "y", method, **options).scores) == 30
    assert client.select(table(np.ones((12, 2)), y > 0), "y", method, **options).selected == []
    for rows in (table(x, np.ones(12)), table(x, y).slice(0, 0)):
        with pytest.raises(FsqlError, match="two values of the label 'y'"):
            client.rank(rows, "y", method)


@pytest.mark.parametrize("method", NAMES)
def test_weights_decide_which_rows_matter(method):
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=(600, 2)), np.arange(600) < 200
    rows = table(x, np.where(heavy, x[:, 1], x[:, 0]) > 0, w=np.where(heavy, 40, 1))
    assert next(iter(client.rank(rows, "y", method, weight="w", **QUICK.get(method, {})).scores)) == "x1"


@pytest.mark.parametrize("method", NAMES)
def test_a_table_of_counts_is_not_held_out_by_whole_cells(method):
    cells = np.array([(a, b, y, 300 if b == y else 60) for a in (0, 1) for b in (0, 1) for y in (0, 1)])
    rows = table(cells[:, :2], cells[:, 2], w=cells[:, 3])
    result = client.select(rows, "y", method, weight="w", **QUICK.get(method, {}))
    assert (result.selected[0], result.rows) == ("x1", 8)


@pytest.mark.parametrize("method", ["linear", "tree"])
def test_weight_three_is_the_row_three_times(method):
    x, y = planted(300, 4, 0)
    w = np.random.default_rng(0).integers(0, 4, 300)
    weighted = client.rank(table(x, y, w=w), "y", method, weight="w").scores
    assert list(scores(np.repeat(x, w, axis=0), np.repeat(y, w), method)) == pytest.approx(
        [weighted[f"x{j}"] for j in range(4)], abs=1e-3 if method == "tree" else 1e-9
    )


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        ("forest_mdi", "trees", 0),
        ("forest_mdi", "max_features", "half"),
        ("forest_mdi", "max_features", 1.5),
        ("tree", "max_depth", "deep"),
        ("tree", "min_leaf", -1),
        ("lasso", "alpha", -1),
        ("lasso", "rule", "worst"),
        ("lasso", "cv", 1),
        ("lasso", "max_rows", 1.5),
        ("elastic_net", "l1_ratio", 2),
        ("linear", "problem", "ranking"),
        ("model", "estimator", "oak"),
        ("model", "estimator", 3),
        ("boruta", "alpha", 0),
        ("univariate_forest", "scoring", "r2"),
        ("permutation", "scoring", "luck"),
        ("rfe", "step", 0),
        ("rfe", "k", "many"),
    ],
)
def test_bad_options_are_named(method, option, value):
    with pytest.raises(FsqlError, match=option):
        client.rank(table(*planted(40)), "y", method, **{option: value})


@pytest.mark.parametrize(("rows", "columns", "max_rows"), [(300, 8, None), (300, 8, 100), (30, 60, None)])
@pytest.mark.parametrize(
    ("method", "options", "peer"),
    [
        ("linear", {}, linear_model.LinearRegression()),
        ("ridge", {"alpha": 30}, linear_model.Ridge(30)),
        ("lasso", {"alpha": 0.1}, linear_model.Lasso(0.1, tol=1e-12, max_iter=10**5)),
        ("elastic_net", {"alpha": 0.1}, linear_model.ElasticNet(0.1, tol=1e-12, max_iter=10**5)),
    ],
)
def test_least_squares_equals_scikit_learn(method, options, peer, rows, columns, max_rows):
    x, y = planted(rows, columns, 0)
    result = client.rank(table(x, y), "y", method, max_rows=max_rows, **options)
    found = {row["feature"]: row for row in result.to_arrow().to_pylist()}
    for j, expected in enumerate(peer.fit(scale(x), y).coef_):
        assert found[f"x{j}"]["coefficient"] == pytest.approx(expected, abs=1e-6)
        assert found[f"x{j}"]["score"] == pytest.approx(abs(expected), abs=1e-6)
    assert (result.rows, result.sampled_from) == (rows, None)


@pytest.mark.parametrize(("classes", "columns"), [(2, 8), (3, 8), (3, 80)])
def test_logistic_coefficients_equal_scikit_learn(classes, columns):
    x, y = planted(400, columns, classes)
    expected = linear_model.LogisticRegression(tol=1e-10, max_iter=5000).fit(scale(x), y).coef_
    np.testing.assert_allclose(scores(x, y, "linear"), np.linalg.norm(expected, axis=0), atol=5e-3)


@pytest.mark.parametrize(("method", "ratio"), [("lasso", 1), ("elastic_net", 0.5)])
def test_sparse_logistic_equals_scikit_learn(method, ratio):
    x, y = planted()
    peer = linear_model.LogisticRegression(C=1 / 8, l1_ratio=ratio, solver="saga", tol=1e-10, max_iter=10**4)
    np.testing.assert_allclose(
        scores(x, y, method, alpha=0.02), np.abs(peer.fit(scale(x), y).coef_[0]), atol=1e-6
    )


@given(st.integers(0, 1000), st.integers(1, 60), st.booleans(), st.floats(0.003, 0.3))
def test_the_solver_meets_the_conditions_for_an_optimum(seed, columns, logistic, l1):
    rng = np.random.default_rng(seed)
    x = np.asfortranarray(scale(rng.normal(size=(40, columns)) + rng.normal(size=(40, 1))))
    y, shares = 1.0 * (x[:, 0] + rng.normal(size=40) > 0), rng.dirichlet(np.full(40, 5))
    *slopes, intercept = Solver(RowLoss(Design.of_matrix(x), y, shares, logistic), columns).solve(
        l1, 0.0, 1e-8
    )
    fitted = x @ slopes + intercept
    pull = shares * (y - (1 / (1 + np.exp(-fitted)) if logistic else fitted))
    assert abs(pull.sum()) < 1e-6
    np.testing.assert_allclose(
        pull @ x, np.where(slopes, l1 * np.sign(slopes), np.clip(pull @ x, -l1, l1)), atol=1e-6
    )


def test_the_penalty_is_the_one_that_tests_best():
    x, y = planted(120, 20, 0)
    result = client.rank(table(x, y), "y", "lasso", cv=KFold(4))
    path = result.details["path"]
    assert result.details["alpha"] == path["alpha"][np.argmin(path["loss"])]
    peer = make_pipeline(StandardScaler(), linear_model.Lasso(result.details["alpha"], tol=1e-9))
    errors = cross_val_score(peer, x, y, cv=KFold(4), scoring="neg_mean_squared_error")
    assert min(path["loss"]) == pytest.approx(-errors.mean() / 2, rel=2e-3)
    sparse = client.select(table(x, y), "y", "lasso", cv=KFold(4), rule="parsimonious")
    assert sparse.details["alpha"] > result.details["alpha"]
    assert sparse.selected[:3] == ["x0", "x1", "x2"]


@pytest.mark.parametrize("method", ["lasso", "ridge", "elastic_net"])
def test_units_of_the_label_do_not_change_the_choice(method):
    x, y = planted(200, 8, 0)
    np.testing.assert_allclose(scores(x, y * 1e6, method), scores(x, y, method) * 1e6, atol=10)


def test_a_category_scores_the_spread_of_its_effect():
    level = np.arange(300) % 3
    effect = np.array([0.0, 1.0, 5.0])[level]
    rows = pa.table(
        {"kind": np.array(["a", "b", "c"])[level], "huge": np.cos(np.arange(300)) * 1e200, "y": effect}
    )
    found = client.rank(rows, "y", "linear", problem="regression").scores
    assert found == {"kind": pytest.approx(effect.std()), "huge": None}


@pytest.mark.parametrize(
    ("classes", "scoring"), [(2, "roc_auc"), (2, "accuracy"), (3, "roc_auc_ovr"), (0, "r2")]
)
def test_one_column_models_equal_scikit_learn(classes, scoring):
    x, y = planted(300, 4, classes)
    cv = StratifiedKFold(3) if classes else KFold(3)
    last = linear_model.LogisticRegression(tol=1e-10) if classes else linear_model.LinearRegression()
    peer = make_pipeline(StandardScaler(), last)
    expected = [cross_val_score(peer, x[:, [j]], y, cv=cv, scoring=scoring).mean() for j in range(4)]
    np.testing.assert_allclose(
        scores(x, y, "univariate_logistic", cv=cv, scoring=scoring), expected, atol=1e-6
    )


def test_a_one_column_forest_sees_a_curve_that_a_line_misses():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.abs(x[:, 0]) > 1
    assert list(scores(x, y, "univariate_forest")) == pytest.approx([1, 0.5], abs=0.06)
    assert list(scores(x, y, "univariate_logistic")) == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_tree_equals_scikit_learn_when_binning_loses_nothing(classes):
    x, y = planted(250, 5, classes)
    w = np.random.default_rng(0).uniform(0.5, 1, 250)
    peer = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=3).fit(x, y, w)
    found = client.rank(table(x, y, w=w), "y", "tree", max_depth=3, min_leaf=1, weight="w").scores
    np.testing.assert_allclose([found[f"x{j}"] for j in range(5)], peer.feature_importances_, atol=1e-9)


def test_forest_impurity_agrees_with_scikit_learn():
    x, y = planted(1500, 9)
    expected = ensemble.RandomForestClassifier(60, random_state=0).fit(x, y).feature_importances_
    np.testing.assert_allclose(scores(x, y, "forest_mdi"), expected, atol=0.02)


def test_one_frequent_value_leaves_bins_for_the_others():
    column = np.concatenate([np.arange(2000.0), np.full(48_000, 9999), [np.nan]])
    (bins,) = bin_columns(column[:, None], np.array([False]), None)
    assert len(np.unique(bins)) > 250
    assert np.all(np.diff(bins.astype(int)) >= 0)
    assert bins[-2] < bins[-1]


def test_permutation_is_not_fooled_by_many_values_as_impurity_is():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    x = np.column_stack([np.where(rng.random(2000) < 0.7, y, 1 - y), rng.random(2000)])
    flag, noise = scores(x, y, "forest_mda")
    assert flag > 0.1
    assert abs(noise) < 0.02
    assert np.argmax(scores(x, y, "forest_mdi")) == 1


@pytest.mark.parametrize("method", ["forest_mda", "univariate_forest"])
def test_groups_stop_a_forest_from_recognising_customers(method):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(100), 20)
    rows = table(rng.random((100, 1))[who], rng.integers(2, size=100)[who], who=who)
    chance = 0.5 * (method == "univariate_forest")
    assert client.rank(rows, "y", method, exclude="who").scores["x0"] > chance + 0.25
    assert client.rank(rows, "y", method, groups="who").scores["x0"] < chance + 0.15


def test_time_stops_a_forest_from_interpolating():
    day = np.arange(1200) // 4
    rows = table(day[:, None], day // 20 % 2, day=day)
    assert client.rank(rows, "y", "forest_mda", exclude="day").scores["x0"] > 0.4
    assert abs(client.rank(rows, "y", "forest_mda", time="day").scores["x0"]) < 0.01


def test_forests_do_not_depend_on_the_number_of_cores(monkeypatch):
    x, y = planted()
    expected = scores(x, y, "forest_mda")
    monkeypatch.setattr("fsql_udfs.common.threads.cores", lambda: 1)
    assert list(scores(x, y, "forest_mda")) == list(expected)
    assert list(scores(x, y, "forest_mda", seed=1)) != list(expected)


def test_a_long_table_is_sampled_and_says_so():
    result = client.rank(churn(3000), "label", "forest_mdi", max_rows=500)
    assert 450 < result.rows <= 500
    assert result.sampled_from == 3000


def test_an_estimators_own_importances():
    x, y = datasets.load_wine(return_X_y=True)
    forest = ensemble.ExtraTreesClassifier(10, random_state=3)
    np.testing.assert_allclose(scores(x, y, "model", estimator=forest), forest.fit(x, y).feature_importances_)
    x, y = planted(classes=0)
    for ridge in (linear_model.Ridge(), make_pipeline(StandardScaler(), linear_model.Ridge())):
        found, fitted = scores(x, y, "model", estimator=ridge), ridge.fit(x, y)
        np.testing.assert_allclose(found, np.abs((fitted[-1] if hasattr(fitted, "steps") else fitted).coef_))
    with pytest.raises(FsqlError, match="permutation"):
        scores(x, y > 0, "model", estimator=KNeighborsClassifier())


@pytest.mark.parametrize("method", ["permutation", "rfecv", "univariate_logistic", "ridge"])
def test_a_class_with_one_row_fails_no_fold(method):
    x, y = planted(200, 4, 3)
    y[0] = 3
    assert np.argmax(scores(x, y, method)) == 0


def test_class_weights_name_the_labels_own_values():
    x, y = planted()
    tree = DecisionTreeClassifier(max_depth=3, class_weight={1: 9}, random_state=0)
    np.testing.assert_allclose(
        scores(x, y + 1, "model", estimator=tree), tree.fit(x, y + 1).feature_importances_
    )


def test_permutation_of_any_estimator_agrees_with_scikit_learn():
    x, y = planted(2000, 4, 0)
    fitted = linear_model.Ridge().fit(x[:1000], y[:1000])
    expected = permutation_importance(fitted, x[1000:], y[1000:], random_state=0).importances_mean
    np.testing.assert_allclose(
        scores(x, y, "permutation", estimator=linear_model.Ridge()), expected, atol=0.08
    )


@pytest.mark.parametrize("method", ["permutation", "model"])
@pytest.mark.parametrize("target", ["label", "plan", "monthly_fee"])
def test_a_named_linear_model_gives_the_importances_of_scikit_learns(method, target):
    last = (
        linear_model.Ridge()
        if target == "monthly_fee"
        else linear_model.LogisticRegression(tol=1e-10, max_iter=10**4)
    )
    options = (
        {"weight": "tenure"} if method == "model" else {"scoring": "r2" if target == "monthly_fee" else "auc"}
    )
    own = make_pipeline(StandardScaler(), last)
    found, wanted = (
        client.rank(churn(400), target, method, estimator=one, **options).scores for one in (None, own)
    )
    assert found == pytest.approx(wanted, abs=1e-4)


def test_boruta_keeps_interacting_and_redundant_columns_and_no_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 10))
    x[:, 2] = x[:, 0] + rng.normal(0, 0.1, 800)
    result = client.select(table(x, (x[:, 0] > 0) ^ (x[:, 1] > 0)), "y", "boruta", rounds=30)
    assert set(result.selected) == {"x0", "x1", "x2"}
    assert result.to_arrow()["decision"].to_pylist()[:3] == ["confirmed"] * 3
    assert json.loads(result.to_json())["details"]["rounds"] <= 30


def test_boruta_gives_up_on_a_column_that_wins_half_of_the_rounds(monkeypatch):
    def scripted(data, remaining, min_shadows, forest, seed):
        return np.array([True, seed[1] % 2, False, seed[1] % 5 > 0])[remaining] * 2.0, 1.0

    monkeypatch.setattr("fsql.methods.models.boruta._round", scripted)
    for resolve, rounds in ((False, 25), (True, 100)):
        result = client.rank(table(*planted(50, 4)), "y", "boruta", resolve=resolve)
        assert result.to_arrow()["decision"].to_pylist() == ["confirmed"] * 2 + ["tentative", "rejected"]
        assert result.details["rounds"] == rounds


def test_boruta_finds_the_twenty_columns_of_madelon(reference_data):
    first = [28, 48, 64, 105, 128, 153, 241, 281, 318, 336]
    relevant = {f"f{j}" for j in [*first, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493]}
    selected = set(
        client.select(pq.read_table(reference_data / "madelon.parquet"), "label", "boruta").selected
    )
    assert relevant <= selected
    assert len(selected - relevant) <= 2
