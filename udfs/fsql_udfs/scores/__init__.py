"""The one-column scores, each declared once. Aggregates, methods and the reference derive from this."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from fsql_udfs.layouts import Family

if TYPE_CHECKING:
    from fsql_udfs.scores.scored import Scored

Direction = Literal["high", "low", "from_zero", "from_half"]


@dataclass(frozen=True)
class Score:
    """`function` is `"module:name"`, within this package, of `f(summaries, *, option=default) -> Scored`."""

    name: str
    family: Family
    function: str
    summary: str
    direction: Direction = "high"
    by_p_value: bool = False  # whether it ranks by log10_p
    labelled: bool = True
    numbers_only: bool = False  # whether it works on counts, but has no value for a category

    def load(self) -> Callable[..., "Scored"]:
        """The function that computes the score."""
        function: Callable[..., Scored] = resolve_name(f"{__name__}.{self.function}")
        return function


_COUNTS, _CLASSES, _PAIRS = Family.COUNTS, Family.CLASSES, Family.PAIRS

SCORES = {
    score.name: score
    for score in (
        Score(
            "relevance",
            _COUNTS,
            "information:relevance",
            "share of the label's entropy explained beyond chance",
        ),
        Score("chi2", _COUNTS, "contingency:chi2", "Pearson's contingency statistic", by_p_value=True),
        Score("cramers_v", _COUNTS, "contingency:cramers_v", "bias-corrected Cramér's V"),
        Score("mi", _COUNTS, "information:mi", "mutual information, in nats"),
        Score("info_gain", _COUNTS, "information:info_gain", "mutual information, in bits"),
        Score(
            "gain_ratio", _COUNTS, "information:gain_ratio", "mutual information over the feature's entropy"
        ),
        Score("su", _COUNTS, "information:su", "symmetric uncertainty"),
        Score("mdl", _COUNTS, "information:mdl", "Kononenko's description length saved, in bits a row"),
        Score("iv", _COUNTS, "contingency:iv", "information value, for two classes"),
        Score(
            "psi", _COUNTS, "contingency:iv", "population stability index; the label says which rows are new"
        ),
        Score(
            "auc",
            _COUNTS,
            "ranks:auc",
            "area under the ROC curve, for two classes",
            "from_half",
            numbers_only=True,
        ),
        Score(
            "ks", _COUNTS, "ranks:ks", "Kolmogorov-Smirnov distance between two classes", numbers_only=True
        ),
        Score("corr", _PAIRS, "moments:corr", "Pearson's correlation", "from_zero"),
        Score(
            "spearman",
            _COUNTS,
            "ranks:spearman",
            "Spearman's rank correlation",
            "from_zero",
            numbers_only=True,
        ),
        Score("anova", _CLASSES, "moments:anova", "one-way analysis of variance: F", by_p_value=True),
        Score(
            "t_test", _CLASSES, "moments:t_test", "Welch's t, for two classes", "from_zero", by_p_value=True
        ),
        Score(
            "fisher", _CLASSES, "moments:fisher", "Fisher score: spread between classes over spread within"
        ),
        Score("variance", _PAIRS, "moments:variance", "population variance", labelled=False),
        Score("mic", _COUNTS, "ranks:mic", "maximal information coefficient"),
        Score("mice", _COUNTS, "ranks:mice", "MICe, the consistent estimator of MIC"),
    )
}


@dataclass(frozen=True)
class Aggregate:
    """A score as a SQL aggregate: a DOUBLE, or the STRUCT of a test."""

    name: str
    score: Score
    test: bool = False


TEST_FIELDS = ("statistic", "dof", "p_value", "log10_p", "n")

AGGREGATES = (
    *(Aggregate(f"fs_{name}", score) for name, score in SCORES.items() if name != "t_test"),
    *(
        Aggregate(f"fs_{name.removesuffix('_test')}_test", SCORES[name], True)
        for name in ("chi2", "anova", "t_test", "corr")
    ),
)
