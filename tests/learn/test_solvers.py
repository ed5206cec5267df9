from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer

from fsql.core.rows import load_rows
from fsql.core.task import Task
from fsql.datasets import churn
from fsql.engines.arrow.table import MemoryTable
from fsql.learn.encoding import Encoder
from fsql.learn.metrics import of_margins
from fsql.learn.solvers import logistic, quasi_newton
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.least_squares import solve_subsets


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("steps", ["newton", "blocks", "diagonal"])
def test_logistic_regression_reaches_the_optimum_from_any_start(load, start, steps, monkeypatch):
    monkeypatch.setattr(logistic, "_FEW_COEFFICIENTS", 1000 if steps == "newton" else 0)
    monkeypatch.setattr(logistic, "_LITTLE_WORK", 0)
    monkeypatch.setattr(quasi_newton, "_WIDEST_BLOCK", 1000 if steps == "blocks" else 0)
    x, y = load(return_X_y=True)
    x, weights = x - x.mean(axis=0), np.arange(len(y)) % 3 + 0.5
    expected = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-13).fit(x[:, 1:], y, weights).coef_
    far = np.random.default_rng(0).normal(size=(len(expected), x.shape[1])) * start
    found = logistic.fit_logistic(Design.of_matrix(x), y, weights, 0.1, np.arange(1, x.shape[1]), far)
    np.testing.assert_allclose(found[:, :-1], expected, atol=1e-6 if steps == "newton" else 1e-3)


@pytest.mark.parametrize("classes", [2, 7])
def test_logistic_regression_on_more_columns_than_rows(classes):
    rng = np.random.default_rng(0)
    x, y = (
        rng.normal(size=(90, 5)) @ rng.normal(size=(5, 400)) + rng.normal(size=(90, 400)),
        np.arange(90) % classes,
    )
    x[1], x[:, 0] = x[0], 0
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(x, y, weights := rng.random(90))
    start = rng.normal(size=(len(peer.coef_), 401))
    found = logistic.fit_logistic(Design.of_matrix(x), y, weights, start=start)
    np.testing.assert_allclose(found, np.column_stack([peer.coef_, peer.intercept_]), atol=1e-4)


@given(st.integers(0, 1000))
def test_a_design_with_codes_computes_as_its_full_matrix(seed):
    rng, table = np.random.default_rng(seed), churn(150, seed)
    table = table.append_column(
        "rare", pa.array(rng.choice(["a", "b", "c", "d", None], 150, p=[0.8, 0.1, 0.02, 0.02, 0.06]))
    )
    rows = load_rows(Task(MemoryTable(table), tuple(table.column_names)), 150)
    train, at = rng.permutation(150)[:40], rng.permutation(150)[:70]
    encoder = Encoder.fit(rows, train, standardise=True)
    kept = np.flatnonzero(encoder.varies & (rng.random(len(encoder.source)) < 0.8))
    design = Design.of(encoder, rows.x, at).only(kept)
    full = np.column_stack([encoder.transform(rows.x, at)[:, kept], np.ones(70)])
    beta, weights = rng.normal(size=(3, len(kept) + 1)), rng.random((3, 70))
    some = np.flatnonzero(rng.random(len(kept) + 1) < 0.7)
    close = partial(np.testing.assert_allclose, atol=1e-9)
    close(design.matrix(), full[:, :-1])
    close(design.margins(beta), beta @ full.T)
    close(
        design.gradient(beta, lambda margins, rows: np.sin(margins, out=margins)),
        np.sin(beta @ full.T) @ full,
    )
    close(design.products(weights[0], some), full[:, some].T * weights[0] @ full[:, some])
    for one in (design, design.only(design.places[:2])):
        whole = np.column_stack([one.matrix(), np.ones(70)])
        close(one.all_products(weights), np.einsum("cr,ri,rj->cij", weights, whole, whole))
    close(design.squares(weights), weights @ full**2)


@given(st.integers(0, 1000), st.sampled_from([0.15, 0.5, 0.9]), st.sampled_from([5, 30]))
def test_subsets_solve_like_least_squares_on_their_own_columns(seed, share, rows):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, 8)) * rng.choice([0, 1, 1, 1, 10], 8), rng.normal(size=(rows, 2))
    masks = (rng.random((4, 8)) < share) | (np.arange(8) == seed % 9)
    found = solve_subsets((x.T @ x)[None], (x.T @ y)[None], masks, 1e-12)[0]
    for slopes, mask in zip(found, masks, strict=True):
        np.testing.assert_allclose(slopes, np.linalg.lstsq(x * mask, y, 1e-6)[0], atol=1e-6)


CLASS_SCORES = [
    "accuracy",
    "balanced_accuracy",
    "neg_log_loss",
    "f1_macro",
    "recall_weighted",
    "precision_macro",
]
NUMBER_SCORES = ["squared_error", "absolute_error", "absolute_percentage_error"]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "name"),
    [
        *((2, name) for name in [*CLASS_SCORES, "f1", "recall", "precision", "roc_auc", "average_precision"]),
        *((3, name) for name in [*CLASS_SCORES, "roc_auc_ovr"]),
        *((None, f"neg_mean_{name}") for name in NUMBER_SCORES),
        (None, "neg_root_mean_squared_error"),
        (None, "r2"),
    ],
)
def test_scores_equal_scikit_learns(classes, name, weighted):
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(200, 2)).astype(float)  # many ties
    y = x[:, 0] + rng.normal(size=200)
    y = y if classes is None else np.digitize(y, [1, 2][: classes - 1])
    weights = rng.random(200) if weighted else None
    model = (LogisticRegression() if classes else LinearRegression()).fit(x, y)
    margins = (model.decision_function(x) if classes else model.predict(x)).reshape(200, -1).T
    found = of_margins(name, classes or 0, classes is not None)(margins[None], y, weights)
    assert found == pytest.approx([get_scorer(name)(model, x, y, sample_weight=weights)], rel=1e-12)
