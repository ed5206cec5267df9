"""Forests, permutation, stability selection, penalised models and RFE, against scikit-learn."""

import numpy as np
import pyarrow as pa
from harness import Comparison, Figure, alone, database, timed
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.preprocessing import scale

import fsql
from fsql_udfs.common.threads import cores

EFFECTS = [1.0, -0.9, 0.8, -0.7, 0.6]
PLANTED = {f"x{j}" for j in range(len(EFFECTS))}

LONG_LASSO = """
import fsql
columns = ", ".join(f"(hash(i, {j}) % 1000)::DOUBLE AS x{j}" for j in range(50))
rows = f"SELECT *, x0 - x1 + hash(x2, x3) % 500 AS y FROM (SELECT {columns} FROM range(10000000) t(i))"
result = fsql.Client().select(rows, "y", "lasso", k=2)
assert set(result.selected) == {"x0", "x1"} and result.rows == 10_000_000
"""


def planted(rows, classes=True):
    """50 columns of which five drive the label, as arrays and as a client whose table `t` holds them."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, 50))
    y = x[:, : len(EFFECTS)] @ EFFECTS + rng.normal(size=rows)
    y = (y > 0).astype(np.int32) if classes else y
    table = pa.table({**{f"x{j}": column for j, column in enumerate(x.T)}, "y": y})
    return x, y, fsql.Client(database(t=table))


def compare(job, ours, peer, theirs, target):
    """Both sides agree if each puts the planted columns first."""
    seconds, result = timed(ours)
    peer_seconds, importances = timed(theirs, warm=False)
    leaders = {f"x{j}" for j in np.argsort(-np.abs(importances))[: len(PLANTED)]}
    agree = set(list(result.scores)[: len(PLANTED)]) == leaders == PLANTED
    return Comparison(job, "client", seconds, peer, peer_seconds, target, agree)


def forest(x, y):
    return RandomForestClassifier(100, n_jobs=cores(), random_state=0).fit(x, y)


def lasso_loop(x, y):
    """The randomised lasso on 100 halves, at one penalty that is known to suit: the cheapest such loop."""
    rng, x, picks = np.random.default_rng(0), scale(x), np.zeros(x.shape[1])
    for _ in range(100):
        half = rng.permutation(len(y))[: len(y) // 2]
        picks += Lasso(alpha=0.01).fit(x[half] * rng.choice([0.8, 1], x.shape[1]), y[half]).coef_ != 0
    return picks


def sparse_logistic(x, y):
    model = LogisticRegressionCV(l1_ratios=[1], scoring="neg_log_loss", n_jobs=cores())
    return model.fit(scale(x), y).coef_[0]


def by_segment(count=1000):
    x, y, client = planted(500_000)
    part = np.arange(len(y)) % count
    source = f"SELECT *, rowid % {count} AS part FROM t"

    def loop():
        members = np.split(np.argsort(part, kind="stable"), count)
        return np.array([LogisticRegression().fit(scale(x[at]), y[at]).coef_[0] for at in members])

    seconds, segments = timed(lambda: client.rank(source, "y", "linear", by="part"))
    peer_seconds, slopes = timed(loop, warm=False)
    ours = [[scores[f"x{j}"] for j in range(x.shape[1])] for scores in segments.scores.values()]
    job = f"logistic regression in each of {count:,} segments, 500,000 rows"
    agree = np.allclose(ours, np.abs(slopes), atol=0.02)
    return Comparison(job, "client", seconds, "a loop over scikit-learn", peer_seconds, 2, agree)


def run():
    x, y, client = planted(50_000)
    yield compare(
        "forest importance, 100 trees, 50,000 rows",
        lambda: client.rank("t", "y", "forest_mdi"),
        "scikit-learn",
        lambda: forest(x, y).feature_importances_,
        3,
    )
    yield compare(
        "stability selection, lasso, 100 subsamples, 50,000 rows",
        lambda: client.rank("t", "y", "stability"),
        "a loop over scikit-learn's Lasso",
        lambda: lasso_loop(x, y),
        20,
    )
    yield compare(
        "logistic lasso, 5 folds, 50,000 rows",
        lambda: client.rank("t", "y", "lasso"),
        "scikit-learn LogisticRegressionCV",
        lambda: sparse_logistic(x, y),
        2,
    )
    yield compare(
        "RFE, logistic, 50,000 rows",
        lambda: client.rank("t", "y", "rfe"),
        "scikit-learn",
        lambda: 1 / RFE(LogisticRegression(), n_features_to_select=1).fit(scale(x), y).ranking_,
        2,
    )

    x, y, client = planted(10_000)
    fitted = forest(x, y).set_params(n_jobs=1)
    yield compare(
        "permutation importance, 10,000 rows, 5 repeats (the peer's forest is already fitted)",
        lambda: client.rank("t", "y", "forest_mda", repeats=5, min_leaf=1),
        "scikit-learn",
        lambda: permutation_importance(fitted, x, y, n_repeats=5, n_jobs=cores()).importances_mean,
        5,
    )

    x, y, client = planted(50_000, classes=False)
    yield compare(
        "lasso, 5 folds, 50,000 rows",
        lambda: client.rank("t", "y", "lasso"),
        "scikit-learn LassoCV",
        lambda: LassoCV().fit(scale(x), y).coef_,
        2,
    )
    yield compare(
        "RFE, ridge, 50,000 rows",
        lambda: client.rank("t", "y", "rfe", estimator=Ridge()),
        "scikit-learn",
        lambda: 1 / RFE(Ridge(), n_features_to_select=1).fit(x, y).ranking_,
        2,
    )
    yield by_segment()
    yield Figure("lasso on 10M rows by 50 columns: peak memory", alone(LONG_LASSO)[1], "MB", 1024)
