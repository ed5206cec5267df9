"""Every method. Option checking, `fsql methods` and the reference page derive from this list."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fsql.core.method import Method, keyword_options
from fsql_udfs.common.errors import choose
from fsql_udfs.scores import SCORES, Score
lazy from fsql.audit.run import audit
lazy from fsql.methods.auto.run import auto
lazy from fsql.methods.models.boruta import boruta
lazy from fsql.methods.models.estimator import model, permutation
lazy from fsql.methods.models.forests import forest_mda, forest_mdi, tree
lazy from fsql.methods.models.linear import elastic_net, lasso, linear, ridge
lazy from fsql.methods.models.univariate import univariate_forest, univariate_logistic
lazy from fsql.methods.multivariate.cfs import cfs
lazy from fsql.methods.multivariate.fcbf import fcbf
lazy from fsql.methods.multivariate.greedy import cmim, jmi, mrmr
lazy from fsql.methods.multivariate.vif import vif
lazy from fsql.methods.relief.relieff import relieff
lazy from fsql.methods.rfe.elimination import rfe, rfecv
lazy from fsql.methods.search.run import FUNCTIONS as SEARCHES
lazy from fsql.methods.stability.selection import stability
lazy from fsql.methods.univariate.mic import mic_scores
lazy from fsql.methods.unsupervised.laplacian import laplacian
lazy from fsql.methods.unsupervised.mcfs import mcfs
lazy from fsql.methods.unsupervised.track import track
lazy from fsql_udfs.scores.scored import compute

DEFAULT_FOR_RANK = "relevance"  # also for `explain` and stored partitions
DEFAULT_FOR_SELECT = "auto"  # also for `validate` and `Selector`

_ONE, _SEVERAL, _UNSUPERVISED = "one column at a time", "several columns at a time", "unsupervised"
_MODEL, _REPEATED = "model-based", "on top of a model"
_ERROR, _COEFFICIENT = {"std_error": "DOUBLE"}, {"coefficient": "DOUBLE"}
_GREEDY = {"relevance": "DOUBLE", "step": "BIGINT"}


@dataclass(frozen=True)
class _OnSummaries(Method):
    """`fsql.execution.scans` computes the score of its name, for all segments at once."""

    def options(self) -> dict[str, Any]:
        defaults = keyword_options(self.function)
        return {name: defaults[name] for name in SCORES[self.name].options}


def on_summaries(score: Score) -> Method:
    """The method that computes a score from each column's summary."""
    family = _ONE if score.labelled else _UNSUPERVISED
    return _OnSummaries(
        score.name,
        family,
        score.summary,
        lambda: compute,
        "summaries",
        score.labelled,
        direction=score.direction,
    )


def _search(name: str, summary: str) -> Method:
    return Method(name, "subset search", summary, lambda: SEARCHES[name], "gram")


METHODS = (
    Method(
        "auto",
        "the default",
        "The shortest list of columns that keeps a model's score, with a reason for each column",
        lambda: auto,
        "counts",
        tests_chance=True,
        estimator="boosting",
        extras={"reason": "VARCHAR"},
    ),
    *(on_summaries(score) for score in SCORES.values() if not score.search),
    Method(
        "mic",
        _ONE,
        "Maximal information coefficient: dependence of any shape",
        lambda: partial(mic_scores, "mic"),
        "rows",
    ),
    Method(
        "mice", _ONE, "MICe: like MIC, but nearer 0 on noise", lambda: partial(mic_scores, "mice"), "rows"
    ),
    Method(
        "laplacian",
        _UNSUPERVISED,
        "Laplacian score: how little a column changes between neighbouring rows; smaller is better",
        lambda: laplacian,
        "rows",
        supervised=False,
        direction="low",
    ),
    Method(
        "mcfs",
        _UNSUPERVISED,
        "Multi-cluster feature selection: lasso on the eigenvectors of the neighbour graph",
        lambda: mcfs,
        "rows",
        supervised=False,
    ),
    Method(
        "track",
        _UNSUPERVISED,
        "TRACK: k-means and a sparse trace-ratio projection, fitted together",
        lambda: track,
        "rows",
        supervised=False,
    ),
    Method(
        "mrmr",
        _SEVERAL,
        "Adds the column of most relevance and least redundancy with those chosen",
        lambda: mrmr,
        "counts",
        extras=_GREEDY,
    ),
    Method(
        "jmi",
        _SEVERAL,
        "Adds the column that tells most about the label when paired with each one chosen",
        lambda: jmi,
        "counts",
        extras=_GREEDY,
    ),
    Method(
        "cmim",
        _SEVERAL,
        "Adds the column that tells most beyond any one column chosen",
        lambda: cmim,
        "counts",
        extras=_GREEDY,
    ),
    Method(
        "fcbf",
        _SEVERAL,
        "Drops each column that a more relevant one stands in for; chooses how many to keep",
        lambda: fcbf,
        "counts",
    ),
    Method(
        "cfs",
        _SEVERAL,
        "Searches for a subset tied to the label but not to itself; chooses how many to keep",
        lambda: cfs,
        "counts",
    ),
    Method(
        "vif",
        _SEVERAL,
        "Variance inflation factor: how well the other columns predict each one; smaller is better",
        lambda: vif,
        "counts",
        supervised=False,
        extras={"step": "BIGINT"},
        direction="low",
    ),
    Method(
        "relieff",
        _SEVERAL,
        "ReliefF: separates near rows with different labels; finds interactions",
        lambda: relieff,
        "rows",
    ),
    Method(
        "univariate_logistic",
        _MODEL,
        "Held-out score of a logistic regression on the column alone",
        lambda: univariate_logistic,
        "rows",
        extras=_ERROR,
    ),
    Method(
        "univariate_forest",
        _MODEL,
        "Held-out score of a random forest on the column alone",
        lambda: univariate_forest,
        "rows",
        extras=_ERROR,
    ),
    Method(
        "linear",
        _MODEL,
        "Size of the standardised linear or logistic coefficient",
        lambda: linear,
        "gram",
        extras=_COEFFICIENT,
    ),
    Method(
        "lasso",
        _MODEL,
        "Size of the lasso coefficient, with a cross-validated penalty",
        lambda: lasso,
        "gram",
        extras=_COEFFICIENT,
    ),
    Method(
        "ridge",
        _MODEL,
        "Size of the ridge coefficient, with a cross-validated penalty",
        lambda: ridge,
        "gram",
        extras=_COEFFICIENT,
    ),
    Method(
        "elastic_net",
        _MODEL,
        "Size of the elastic net coefficient, with a cross-validated penalty",
        lambda: elastic_net,
        "gram",
        extras=_COEFFICIENT,
    ),
    Method("tree", _MODEL, "Share of the decrease in impurity in one decision tree", lambda: tree, "rows"),
    Method(
        "forest_mdi",
        _MODEL,
        "Share of the decrease in impurity in a random forest",
        lambda: forest_mdi,
        "rows",
        extras=_ERROR,
    ),
    Method(
        "forest_mda",
        _MODEL,
        "Fall in a forest's score on unseen rows when the column is shuffled",
        lambda: forest_mda,
        "rows",
        extras=_ERROR,
    ),
    Method("model", _MODEL, "Any estimator's own importances or coefficients", lambda: model, "rows"),
    Method(
        "permutation",
        _MODEL,
        "Fall in any estimator's held-out score when the column is shuffled",
        lambda: permutation,
        "rows",
        extras=_ERROR,
    ),
    Method(
        "boruta",
        _MODEL,
        "Every column that beats shuffled copies in repeated forests",
        lambda: boruta,
        "rows",
        extras={"decision": "VARCHAR", "z_score": "DOUBLE"},
    ),
    Method(
        "stability",
        _REPEATED,
        "How often a lasso, or any method, picks a column across subsamples",
        lambda: stability,
        "rows",
    ),
    Method(
        "rfe",
        _REPEATED,
        "Recursive elimination of the column that an estimator finds least important",
        lambda: rfe,
        "gram",
    ),
    Method(
        "rfecv",
        _REPEATED,
        "Recursive elimination, with the number of columns chosen by cross-validation",
        lambda: rfecv,
        "gram",
    ),
    _search("sfs", "Forward selection: add the best column, again and again"),
    _search("sbs", "Backward selection: drop the column that is missed least, again and again"),
    _search("sffs", "Floating forward selection: after each addition, drop columns while that sets a record"),
    _search("sbfs", "Floating backward selection: after each drop, add columns while that sets a record"),
    _search("plus_l_minus_r", "Add some columns and drop some, in turn"),
    _search("bidirectional", "Forward and backward selection that must agree, until they meet"),
    _search("exhaustive", "Every subset"),
    _search("branch_and_bound", "The best subset for a monotone criterion, without trying them all"),
    _search("beam", "Forward selection that keeps several subsets of each size"),
    _search("random_restarts", "Hill climbing from several random subsets"),
    _search("annealing", "Simulated annealing"),
    _search("genetic", "A genetic algorithm"),
)
# The audit runs like a method, but has a call of its own.
AUDIT = Method(
    "audit",
    "audit",
    "Keep or drop for each column, with flags and a reason",
    lambda: audit,
    "counts",
    supervised=False,
)


def find(name: str) -> Method:
    """The method of this name."""
    by_name = {method.name: method for method in METHODS}
    return by_name[choose("method", name, by_name)]
