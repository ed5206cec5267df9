"""For each method, the fastest way that we know to the same job without fsql, starting from a DuckDB table.

A peer is `f(con, table, shape, rows)`. Where fsql sampled, `rows` says how many, and the peer samples as many.
Some do less than fsql: they ignore the weights, or stop at the counts that a score needs.
"""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from fast_select import CFS, ReliefF, mRMR
from harness import with_mlxtend
from mlxtend.feature_selection import ExhaustiveFeatureSelector, SequentialFeatureSelector
from scipy import sparse
from skfeature.function.information_theoretical_based import CMIM, FCBF, JMI
from skfeature.function.similarity_based.lap_score import lap_score
from skfeature.function.sparse_learning_based.MCFS import mcfs
from skfeature.utility.construct_W import construct_W
from sklearn import ensemble, linear_model, tree
from sklearn.feature_selection import RFE, RFECV
from sklearn.inspection import permutation_importance
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

K = 3
FOLDS = KFold(5, shuffle=True, random_state=0)
DECILES = np.arange(1, 10) / 10
WIDE = 1000  # columns; past this, one fetch is quicker than a query for each


class Job:
    """A table, and the steps that several peers share."""

    def __init__(self, con, table, shape, rows):
        self.con, self.table, self.rows = con, table, rows
        self.weight = "w" if "weight" in shape.options else None
        self.by = "g, " if "by" in shape.options else ""
        self.wide = shape.columns > WIDE and table == "t"
        if "." in table:  # text is parsed once
            self.table, kind = "loaded", "TABLE" if shape.file == "csv" else "VIEW"
            con.execute(f"CREATE OR REPLACE TEMP {kind} loaded AS FROM '{table}'").fetchall()
        self.relation = con.table(self.table)
        self.types = dict(zip(self.relation.columns, map(str, self.relation.types), strict=True))
        self.names = [name for name in self.types if name[0] == "x"]
        self.numbers = [name for name in self.names if self.types[name] != "VARCHAR"]
        self.classes = self.types["y"] != "DOUBLE"

    def run(self, select):
        return self.con.sql(f"SELECT {self.by}{select} FROM {self.table} GROUP BY ALL").to_arrow_table()

    def level(self, name):
        """SQL for a column's levels: its deciles, if it is continuous."""
        if self.types[name] != "DOUBLE":
            return name
        (cuts,) = self.run(f"quantile_disc({name}, {DECILES.tolist()})")[0].to_pylist()
        return " + ".join(f"({name} > {cut!r}::DOUBLE)::INTEGER" for cut in cuts)

    def load(self):
        """Fetch the rows, as `frame`, `y` and `weights`."""
        rows = self.relation
        if self.rows:
            ((total,),) = self.con.sql(f"SELECT count(*) FROM {self.table}").fetchall()
            rows = self.con.sql(
                f"FROM {self.table} USING SAMPLE {100 * self.rows / total} PERCENT (bernoulli)"
            )
        self.frame = rows.df()
        self.y = pd.factorize(self.frame["y"], sort=True)[0] if self.classes else self.frame["y"].to_numpy()
        self.weights = self.frame[self.weight].to_numpy(float) if self.weight else None
        return self

    def plain(self):
        """A column for each feature: text as codes, and 0 for NULL."""
        texts = {
            name: pd.factorize(self.frame[name])[0] for name in self.names if self.types[name] == "VARCHAR"
        }
        return np.nan_to_num(self.frame.assign(**texts)[self.names].to_numpy(float), copy=True)

    def encoded(self):
        """Standardised numbers, marks for NULL, and 0/1 columns for common levels; and each feature's columns."""
        x = self.frame[self.numbers].to_numpy(float)
        missing, parts, source = np.isnan(x), [], list(range(len(self.numbers)))
        if self.numbers:
            parts = [np.nan_to_num(scale(x)), missing[:, missing.any(axis=0)]]
            source += np.flatnonzero(missing.any(axis=0)).tolist()
        for name in set(self.names) - set(self.numbers):
            codes = pd.factorize(self.frame[name])[0]
            marks = sparse.csc_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
            parts.append(marks[:, np.argsort(-np.bincount(codes))[:32]])
            source += [max(source, default=-1) + 1] * parts[-1].shape[1]
        self.groups = pd.Series(source).groupby(source).indices
        if not any(map(sparse.issparse, parts)):
            return np.hstack(parts)
        found = sparse.csr_matrix(sparse.hstack(list(map(sparse.csc_array, parts))))
        return sparse.csr_matrix(
            (found.data, found.indices.astype(np.int32), found.indptr.astype(np.int32)), found.shape
        )

    def binned(self, most=None):
        """Small whole numbers for the features, and for the label. A peer that cannot be stopped gets `most`."""
        x = self.plain()[:, :most]
        cuts = np.quantile(x, DECILES, axis=0)
        x = np.column_stack(
            [np.searchsorted(edges, column) for edges, column in zip(cuts.T, x.T, strict=True)]
        )
        return x, self.y if self.classes else np.searchsorted(np.quantile(self.y, DECILES), self.y)

    def model(self):
        return linear_model.LogisticRegression(max_iter=1000) if self.classes else linear_model.Ridge()

    def forest(self, trees=100, **options):
        if self.classes:
            return ensemble.RandomForestClassifier(trees, n_jobs=-1, **options)
        return ensemble.RandomForestRegressor(trees, max_features=1 / 3, n_jobs=-1, **options)

    def scoring(self):
        return "r2" if not self.classes else "roc_auc" if self.y.max() == 1 else "neg_log_loss"


def counts(job):
    if job.wide:
        x, y = job.load().binned()
        return [np.bincount(column * (y.max() + 1) + y) for column in x.T]
    label, total = job.level("y"), "sum(w)" if job.weight else "count(*)"
    if not job.by:
        return [job.run(f"{job.level(name)}, {label}, {total}") for name in job.names]
    margins = "SELECT g, n, sum(n) OVER (PARTITION BY g) t, sum(n) OVER (PARTITION BY g, x) r, sum(n) OVER (PARTITION BY g, y) c"
    score = f"SELECT g, sum(n * n * t / (r * c)) FROM ({margins} FROM (SELECT g, {{}} x, y, count(*)::DOUBLE n FROM {job.table} GROUP BY ALL)) GROUP BY g"
    return [job.con.sql(score.format(name)).to_arrow_table() for name in job.names]


def ranks(job):
    """Polars ranks each column, which AUC, KS and Spearman all need."""
    frame = job.relation.pl()
    label = pl.col("y").rank() if not job.classes else pl.col("y")
    measures = [pl.corr(pl.col(name).rank(), label).alias(name) for name in job.numbers]
    return frame.group_by("g").agg(measures) if job.by else frame.select(measures)


def moments(select, job):
    if job.wide:
        x = job.load().frame[job.names].to_numpy()
        return x.var(axis=0), job.y @ x
    label = job.level("y") if "{y}" in select else ""
    return job.run(select.format(x=f"COLUMNS({job.numbers})", y=label))


def on_rows(function):
    return lambda job: function(job.load())


def graph(job):
    x = job.encoded()
    x = x.toarray() if sparse.issparse(x) else x
    return x, construct_W(x.copy(), metric="euclidean", weight_mode="heat_kernel", k=5, t=10)


def relief(job):
    y = job.y if job.classes else job.y > np.median(job.y)
    return ReliefF(K, n_neighbors=10, backend="cpu").fit(job.plain(), y.astype(int))


def alone(model, job, x):
    return [cross_val_score(model, x[:, [j]], job.y, cv=FOLDS, n_jobs=-1) for j in range(len(job.names))]


def penalised(ratio, job):
    x = job.encoded()
    if not job.classes:
        return (linear_model.ElasticNetCV(l1_ratio=ratio) if ratio else linear_model.RidgeCV()).fit(x, job.y)
    model = linear_model.LogisticRegressionCV(l1_ratios=[ratio], scoring="neg_log_loss", n_jobs=-1, cv=FOLDS)
    return (OneVsRestClassifier(model) if ratio and job.y.max() > 1 else model).fit(x, job.y)


def one_tree(job):
    model = tree.DecisionTreeClassifier if job.classes else tree.DecisionTreeRegressor
    return model(min_samples_leaf=0.01).fit(job.plain(), job.y, job.weights)


def permuted(model, job, x, folds):
    x = x.toarray() if sparse.issparse(x) else x
    for train, test in list(FOLDS.split(x))[:folds]:
        fitted = model.fit(x[train], job.y[train])
        permutation_importance(fitted, x[test], job.y[test], n_repeats=2, n_jobs=-1)


def boruta(job):
    """The forests of the 12 rounds before which Boruta can decide nothing."""
    x, rng = job.plain(), np.random.default_rng(0)
    return [
        job.forest(min_samples_leaf=5).fit(np.hstack([x, rng.permuted(x, axis=0)]), job.y) for _ in range(12)
    ]


def lasso_loop(job):
    x, rng = job.encoded(), np.random.default_rng(0)
    y = np.eye(job.y.max() + 1)[job.y] if job.classes and job.y.max() > 1 else job.y
    for _ in range(100):
        half = rng.permutation(len(y))[: len(y) // 2]
        linear_model.Lasso(alpha=0.05).fit(x[half], y[half])


def eliminate(tested, job):
    """As many steps as there are features; on a wide table, 50."""
    x = job.encoded()
    step = x.shape[1] // (50 if job.wide else len(job.names))
    if tested:
        return RFECV(job.model(), step=step, cv=5, scoring=job.scoring(), n_jobs=-1).fit(x, job.y)
    return RFE(job.model(), n_features_to_select=1, step=step).fit(x, job.y)


def search(selector, job, **options):
    x = job.encoded()
    groups = [some.tolist() for some in job.groups.values()]
    x = x.toarray() if sparse.issparse(x) else x  # mlxtend takes no sparse matrix
    options |= {"scoring": job.scoring(), "cv": 5, "n_jobs": -1, "feature_groups": groups}
    with with_mlxtend():
        return selector(job.model(), **options).fit(x, job.y)


def sequential(forward, floating):
    return on_rows(
        partial(search, SequentialFeatureSelector, k_features=K, forward=forward, floating=floating)
    )


_OF_COUNTS = ["relevance", "chi2", "cramers_v", "mi", "info_gain", "gain_ratio", "su", "mdl", "iv", "psi"]
_PEERS = {
    **dict.fromkeys(_OF_COUNTS, counts),
    **dict.fromkeys(["auc", "ks", "spearman"], ranks),
    **dict.fromkeys(
        ["anova", "t_test", "fisher"], partial(moments, "{y}, count({x}), avg({x}), var_pop({x})")
    ),
    "corr": partial(moments, "corr({x}, y)"),
    "variance": partial(moments, "var_pop({x})"),
    "laplacian": on_rows(lambda job: lap_score((found := graph(job))[0], W=found[1])),
    "mcfs": on_rows(lambda job: mcfs((found := graph(job))[0], n_selected_features=K, W=found[1])),
    "mrmr": on_rows(lambda job: mRMR(K, backend="cpu").fit(*job.binned(WIDE))),
    "jmi": on_rows(lambda job: JMI.jmi(*job.binned(), n_selected_features=K)),
    "cmim": on_rows(lambda job: CMIM.cmim(*job.binned(), n_selected_features=K)),
    "fcbf": on_rows(lambda job: FCBF.fcbf(*job.binned())),
    "cfs": on_rows(lambda job: CFS(backend="cpu").fit(*job.binned(WIDE))),
    "relieff": on_rows(relief),
    "univariate_logistic": on_rows(lambda job: alone(job.model(), job, job.plain())),
    "univariate_forest": on_rows(
        lambda job: alone(job.forest(20, min_samples_leaf=int(len(job.y) ** 0.5)), job, job.plain())
    ),
    "linear": on_rows(lambda job: job.model().fit(job.encoded(), job.y, job.weights)),
    "lasso": on_rows(partial(penalised, 1)),
    "ridge": on_rows(partial(penalised, 0)),
    "elastic_net": on_rows(partial(penalised, 0.5)),
    "tree": on_rows(one_tree),
    "forest_mdi": on_rows(lambda job: job.forest().fit(job.plain(), job.y, job.weights)),
    "forest_mda": on_rows(lambda job: permuted(job.forest(min_samples_leaf=5), job, job.plain(), 1)),
    "model": on_rows(lambda job: job.model().fit(job.encoded(), job.y, job.weights)),
    "permutation": on_rows(lambda job: permuted(job.model(), job, job.encoded(), 5)),
    "boruta": on_rows(boruta),
    "stability": on_rows(lasso_loop),
    "rfe": on_rows(partial(eliminate, False)),
    "rfecv": on_rows(partial(eliminate, True)),
    "sfs": sequential(True, False),
    "sbs": sequential(False, False),
    "sffs": sequential(True, True),
    "sbfs": sequential(False, True),
    "exhaustive": on_rows(
        partial(search, ExhaustiveFeatureSelector, min_features=K, max_features=K, print_progress=False)
    ),
}
PEERS = {name: lambda *given, peer=peer: peer(Job(*given)) for name, peer in _PEERS.items()}
