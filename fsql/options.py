"""The types of the keyword options that `Client` takes, for editors and type checkers.

An option that is None counts as left out.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

Columns = str | Sequence[str]  # one name or several


class FileOptions(TypedDict, total=False):
    """How to read a text file or a workbook. What is left out is detected."""

    encoding: str | None
    delimiter: str | None
    quote: str | None
    header: bool | None
    skip: int | None
    decimal: str | None
    date_format: str | None
    latest_year: int | None
    text: Columns | None
    sheet: str | None


class ColumnOptions(TypedDict, total=False):
    """What the label, the weight and the other columns are. What is left out is decided from the data."""

    problem: Literal["auto", "classification", "regression"] | None
    positive: Any
    missing: Iterable[Any] | float | None
    categorical: Columns | None
    weight_kind: Literal["frequency", "sampling"] | None


class DataOptions(FileOptions, ColumnOptions, total=False):
    """Which columns to use, and how to read them."""

    features: Columns | None
    exclude: Columns | None
    expand: Columns | bool | None
    weight: str | None


class BinOptions(DataOptions, total=False):
    """The options of `Client.bins`, which `Client.periods` takes too."""

    bins: int | None
    binning: str | None
    min_share: float | None
    rare: float | None
    cuts: Mapping[str, Iterable[Any]] | None
    seed: int | None


class CommonOptions(DataOptions, total=False):
    """What every method takes: the above, a seed, and the keep rules."""

    seed: int | None
    k: float | str | Sequence[int] | None  # a count or a share; for a search, also a range or "best"
    fraction: float | None
    threshold: float | None
    fdr: float | None
    cumulative: float | None
    gap: float | bool | None


class AuditOptions(CommonOptions, total=False):
    """The options of `Client.audit`."""

    time: str | None
    allow: Columns | None
    mostly_null: float | None
    redundancy: float | None
    leak: float | None
    drift: float | None
    max_rows: int | None


class Options(CommonOptions, total=False):
    """The common options and those of all methods. `fsql methods NAME` lists those that one method takes."""

    # Scores on bins, and MIC
    bins: int | None
    binning: str | None
    corrected: bool | None
    c: float | None
    statistic: str | None
    # Several columns at a time
    form: str | None
    screen: bool | None
    steps: int | None
    delta: float | None
    patience: int | None
    locally_predictive: bool | None
    # Neighbours and clusters
    neighbors: int | None
    kernel: str | None
    width: float | None
    self_loops: bool | None
    standardise: bool | None
    clusters: int | str | None
    dimensions: int | None
    gamma: float | None
    restarts: int | None
    # Any model, and how it is tested
    estimator: Any
    scoring: Any
    cv: Any
    groups: str | None
    time: str | None
    max_rows: int | None
    # Linear models and forests
    alpha: float | None
    l1_ratio: float | None
    rule: str | None
    trees: int | None
    min_leaf: int | None
    max_depth: int | None
    max_features: float | str | None
    repeats: int | None
    rounds: int | None
    resolve: bool | None
    min_shadows: int | None
    # Stability selection
    base: str | None
    base_options: Mapping[str, Any] | None
    picks: int | None
    false_picks: float | None
    subsamples: int | None
    pairs: bool | None
    row_fraction: float | None
    column_fraction: float | None
    weakness: float | None
    # Elimination and subset search
    allow: Columns | None
    estimate: bool | None
    fixed: Columns | None
    step: float | None
    min_features: int | None
    criterion: Any
    monotone: bool | None
    tol: float | None
    target_score: float | None
    max_seconds: float | None
    max_evaluations: int | None
    fast: bool | None
    jobs: int | None
    plus: int | None
    minus: int | None
    iterations: int | None
    temperature: float | None
    population: int | None
    generations: int | None
    mutation: float | None


class ValidationOptions(Options, total=False):
    """The options of `Client.validate`."""

    tune: bool | Mapping[str, Sequence[Any]] | None
    test: Any  # a source


class ReportOptions(Options, AuditOptions, total=False):
    """The options of `Client.report`. Each goes to the method, to the audit, or to both."""
