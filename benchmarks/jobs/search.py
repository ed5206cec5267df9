"""Subset search beside mlxtend, on the same folds."""

import numpy as np
import pyarrow as pa
from harness import Comparison, Figure, alone, database, timed, with_mlxtend
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import fsql

LARGE_SEARCH = """
import fsql
columns = ", ".join(f"(hash(i * 64 + {j}) >> 44)::DOUBLE AS x{j}" for j in range(50))
label = " + ".join(f"x{j}" for j in range(0, 50, 5))
rows = f"SELECT i, {columns} FROM range(100000000) t(i)"
source = f"SELECT *, {label} + (hash(i * 64 + 63) >> 44)::DOUBLE AS y FROM ({rows})"
result = fsql.Client().select(source, target="y", exclude=["i"], method="sfs", k=10, estimator="ridge")
assert result.rows == 100_000_000 and set(result.selected) == {f"x{j}" for j in range(0, 50, 5)}
"""


def compare(job, estimator, scoring, target, rows=50_000, columns=50, k=10, forward=True):
    """Twelve columns, of falling strength, decide the label."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns))
    y = x[:, rng.permutation(columns)[:12]] @ np.linspace(1, 0.2, 12) + 2 * rng.normal(size=rows)
    y = y if scoring == "r2" else (y > 0).astype(int)
    client = fsql.Client(database(t=pa.table({f"x{j}": x[:, j] for j in range(columns)} | {"y": y})))
    shared = {"estimator": estimator, "scoring": scoring, "cv": KFold(5, shuffle=True, random_state=0)}
    seconds, ours = timed(lambda: client.select("t", "y", "sfs" if forward else "sbs", k=k, **shared))
    peer = SequentialFeatureSelector(k_features=k, forward=forward, n_jobs=-1, **shared)
    with with_mlxtend():
        SequentialFeatureSelector(n_jobs=-1, **shared).fit(x[:500, :4], y[:500])  # starts its workers
        peer_seconds, _ = timed(lambda: peer.fit(x, y), repeats=1, warm=False)
    same_subset = set(ours.selected) == {f"x{j}" for j in peer.k_feature_idx_}
    same_scores = np.allclose(ours.subsets[k]["cv_scores"], peer.subsets_[k]["cv_scores"], atol=1e-4)
    title = f"{job}, {rows:,} rows, {k} of {columns} columns"
    return Comparison(title, "client", seconds, "mlxtend", peer_seconds, target, same_subset and same_scores)


def run():
    yield compare("forward search, ridge", Ridge(), "r2", 200)
    yield compare("forward search, logistic, AUC", LogisticRegression(), "roc_auc", 10)
    yield compare("forward search, logistic, accuracy", LogisticRegression(), "accuracy", 2, 1000, 30)
    yield compare("backward search, linear", LinearRegression(), "r2", 2, 5000, 30, forward=False)
    yield compare(
        "forward search, tree", DecisionTreeClassifier(max_depth=4, random_state=0), "accuracy", 2, 500, 30
    )
    yield compare("forward search, neighbours", KNeighborsClassifier(), "accuracy", 2, 500, 30)
    seconds, memory = alone(LARGE_SEARCH)
    yield Figure("forward search, ridge, 100M generated rows by 50 columns: peak memory", memory, "MB", 1024)
    yield Figure("forward search, ridge, 100M generated rows by 50 columns", seconds, "s")
