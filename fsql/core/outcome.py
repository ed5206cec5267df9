"""What a method returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class FeatureScore:
    """What a method found about one source column."""

    feature: str
    score: float | None = None  # the method's own number; None if the column cannot be scored
    merit: float | None = None  # the sort key, largest first, if that is not `score`
    importance: float | None = None  # 0 to 1; by default the merit as a share of the best merit
    p_value: float | None = None
    log10_p: float | None = None
    n: float | None = None  # the (weighted) rows behind the score, if that is not `Outcome.rows`
    note: str | None = None
    chance: float | None = None  # the p-value of "unrelated to the label", if `select` asked for it
    constant: bool = False  # ranks after every column that varies
    extra: dict[str, Any] = field(default_factory=dict)  # further result columns


@dataclass
class Outcome:
    """What a method found about a table. The `Result` that users get is an `Outcome` too."""

    # A method may list the columns in any order, and leave out those that it cannot score.
    ranking: list[FeatureScore]
    rows: int  # the rows used
    rows_skipped: int = 0  # the rows left out because their label is missing
    sampled_from: int | None = None  # the rows that could have been used, if `rows` are a sample
    selected: list[str] | None = None  # a method leaves this to the keep rules, unless it chooses for itself
    subsets: dict[int, dict[str, Any]] = field(default_factory=dict)  # size: features, score, cv_scores
    details: dict[str, Any] = field(default_factory=dict)  # anything else, as plain JSON
    barred: frozenset[str] = frozenset()  # columns that no keep rule may select, such as leaks
