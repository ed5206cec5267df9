"""The one-column scores: each is a function of one summary, written over arrays.

`SCORES` declares them, and the SQL aggregates, the client's methods and the reference all derive from it.
To add one, write a `@score_kernel`, declare it here, and list it in `scored.KERNELS`. The two lists stand
apart so that this module can be imported without the kernels.

Reading order: `summary` (what a score reads and writes); `tables`, `information`, `contingency`, `ranks` and
`moments` (the formulas); `run` and `scored` (how they are called); `tails` and `saddlepoints` (p-values);
`thinning` (millions of categories).
"""

from dataclasses import dataclass
from typing import Any, Literal

from fsql_udfs.common.layouts import Family

Direction = Literal["high", "low", "from_zero", "from_half"]  # which values are best


@dataclass(frozen=True)
class Score:
    """What callers need to know of a score."""

    name: str
    family: Family  # the kind of summary that it reads
    summary: str  # its one-line description
    direction: Direction = "high"
    test: Literal["chi2", "f", "t"] | None = None  # the distribution of its statistic
    by_p_value: bool = False  # whether it ranks by log10_p
    labelled: bool = True
    numbers_only: bool = False  # whether it reads counts, but has no value for a category
    options: tuple[str, ...] = ()  # those of `scored.compute` that it takes
    search: Literal["mic", "mice"] | None = None  # set if it searches grids, on a sample in the client


def _on_levels(name: str, summary: str, *options: str, **more: Any) -> Score:
    return Score(name, Family.COUNTS, summary, options=("bins", "binning", *options), **more)


def _on_ranks(name: str, summary: str, direction: Direction = "high", **more: Any) -> Score:
    return Score(name, Family.COUNTS, summary, direction, numbers_only=True, **more)


SCORES = {
    score.name: score
    for score in (
        _on_levels("relevance", "share of the label's entropy explained beyond chance"),
        _on_levels("chi2", "Pearson's contingency statistic", test="chi2", by_p_value=True),
        _on_levels("cramers_v", "bias-corrected Cramér's V", "corrected", test="chi2"),
        _on_levels("mi", "mutual information, in nats"),
        _on_levels("info_gain", "mutual information, in bits"),
        _on_levels("gain_ratio", "mutual information over the feature's entropy"),
        _on_levels("su", "symmetric uncertainty"),
        _on_levels("mdl", "Kononenko's description length saved, in bits a row"),
        _on_levels("iv", "information value, for two classes"),
        _on_levels("psi", "population stability index; the label says which rows are new"),
        _on_ranks("auc", "area under the ROC curve, for two classes", "from_half"),
        _on_ranks("ks", "Kolmogorov-Smirnov distance between two classes"),
        Score("corr", Family.PAIRS, "Pearson's correlation", "from_zero", test="t"),
        _on_ranks("spearman", "Spearman's rank correlation", "from_zero", test="t"),
        Score("anova", Family.CLASSES, "one-way analysis of variance: F", test="f", by_p_value=True),
        Score("t_test", Family.CLASSES, "Welch's t, for two classes", "from_zero", test="t", by_p_value=True),
        Score("fisher", Family.CLASSES, "Fisher score: spread between classes over spread within", test="f"),
        Score("variance", Family.PAIRS, "population variance", labelled=False),
        Score("mic", Family.COUNTS, "maximal information coefficient", search="mic"),
        Score("mice", Family.COUNTS, "MICe, the consistent estimator of MIC", search="mice"),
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
