"""Stability selection (Meinshausen and Buhlmann, 2010) over a randomised lasso or any other method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil, floor, sqrt
from typing import Any

import numpy as np

from fsql.common.checks import positive, whole
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.rows import standard_ranks
from fsql.core.task import Task
from fsql.execution import runner
from fsql.execution.keep import RULES, count_of
from fsql.learn.folds import Holdout
from fsql.learn.training import TrainingRows
from fsql.methods import registry
from fsql.methods.stability.bounds import false_picks_bound, stability_index, unimodal_bound
from fsql.methods.stability.randomised_lasso import entry_places
from fsql.methods.stability.subsamples import Subsamples
from fsql_udfs.common.arrays import Bools, Floats
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.threads import one_blas_thread

_BUILT_IN = ("lasso", "logistic")
_CHOOSE_FOR_THEMSELVES = ("boruta", "cfs", "fcbf", "rfecv")
_THRESHOLD = 0.75
_NEAR_COPY, _ROWS_FOR_CORRELATIONS = 0.8, 2_000


def stability(
    task: Task,
    *,
    base: str | None = None,
    base_options: Mapping[str, Any] | None = None,
    estimator: Any = None,
    k: Any = None,
    threshold: float | None = None,
    picks: int | None = None,
    false_picks: float | None = None,
    subsamples: int = 100,
    pairs: bool = True,
    row_fraction: float = 0.5,
    column_fraction: float = 1.0,
    weakness: float = 0.8,
    cv: Any = None,
    groups: str | None = None,
    time: str | None = None,
    max_rows: int | None = None,
) -> Outcome:
    """Score each feature by the share of subsamples in which a base method picks it.

    Args:
        base: "lasso" (least squares, also for classes), "logistic", or the name of any method.
        base_options: options for that method.
        estimator: passed to the base method, which then defaults to "model".
        k: the most features to keep. Without `threshold`, the `k` most frequent are kept.
        threshold: the share of subsamples that a feature needs to be kept; by default 0.75.
        picks: how many features each run picks; by default `k`, or as many as the base finds by itself.
        false_picks: sets `picks` so that the expected number of false picks is at most this.
        subsamples: the number of runs.
        pairs: whether runs come in pairs that share no row.
        row_fraction, column_fraction: the shares of the rows and of the columns that a run sees.
        weakness: the lasso divides each feature's penalty by this in a random half of the runs.
        cv, groups, time: passed to the base method. A subsample keeps each of the `groups` whole.
        max_rows: the most rows to hold in memory. A larger table is sampled.
    """
    features = len(task.features)
    plan = Subsamples(subsamples, pairs, row_fraction, column_fraction)
    names = dict.fromkeys(
        [*_BUILT_IN, *(method.name for method in registry.METHODS if method.name != "stability")]
    )
    base = choose("base", base or ("lasso" if estimator is None else "model"), names)
    if not isinstance(base_options or {}, Mapping):
        raise FsqlError(f"base_options must be a mapping of options to values, not {base_options!r}.")
    if base in _BUILT_IN and (base_options or estimator is not None):
        raise FsqlError(f"The base {base!r} takes no base_options or estimator. Leave them out.")
    count, weakness = count_of(k, features), positive("weakness", weakness, 1)
    cutoff = _THRESHOLD if threshold is None else positive("threshold", threshold, 1)
    by_default = (k, threshold, picks, false_picks) == (None,) * 4
    picks = _picks(picks, false_picks, plan, features, cutoff) or count
    holdout = Holdout(cv, groups, time)
    rows = TrainingRows.load(task, max_rows, holdout).as_drawn()
    rng = np.random.default_rng(task.seed)
    offered = plan.columns(features, rng)
    with task.progress.bar("subsamples", subsamples) as advance, one_blas_thread():
        if base in _BUILT_IN:
            places = entry_places(rows, plan, offered, base == "logistic", weakness, picks, rng, advance)
        else:
            shared = holdout._asdict()
            given = {**(base_options or {}), **({} if estimator is None else {"estimator": estimator})}
            places = _method_places(task, rows, plan, offered, base, shared, given, picks, rng, advance)

    picked, offers = np.isfinite(places), np.maximum(offered.sum(axis=0), 1)
    frequency = picked.sum(axis=0) / offers
    earliness = (1 / (1 + places)).sum(axis=0) / offers
    scores = rows.scores(frequency)
    for row, share, early in zip(scores, frequency.tolist(), earliness.tolist(), strict=True):
        row.merit, row.importance = share + early / (4 * subsamples**2), share  # earliness only breaks ties
    ranked = sorted((row for row in scores if not row.constant), key=lambda row: -(row.merit or 0))
    least = 0.0 if threshold is None and count else cutoff - 1e-12
    selected = [row.feature for row in ranked if (row.score or 0) >= least][:count]
    if by_default:
        selected += _correlated_groups(rows, picked, ranked, selected)
    return rows.outcome(scores, selected=selected, details={"base": base, **_details(picked, plan, cutoff)})


def _correlated_groups(
    rows: TrainingRows, picked: Bools, ranked: Sequence[FeatureScore], selected: Sequence[str]
) -> list[str]:
    """Near-copies split their picks. Keep the most frequent of each set that most runs pick from."""
    voted = np.flatnonzero(picked.any(axis=0) & ~rows.categorical)
    names = [rows.features[column] for column in voted]
    x = rows.x[:: -(-len(rows.x) // _ROWS_FOR_CORRELATIONS), voted]
    ranks = np.array([standard_ranks(column) for column in x.T]).reshape(len(voted), len(x))
    covered, added = np.isin(names, selected), []
    for row in (row for row in ranked if row.feature in names):
        near = np.abs(ranks @ ranks[names.index(row.feature)]) >= _NEAR_COPY * len(x)
        if not covered[near].any() and picked[:, voted[near]].any(axis=1).mean() >= _THRESHOLD:
            covered |= near
            row.note = f"shares its votes with {near.sum() - 1} near-copies"
            added.append(row.feature)
    return added


def _picks(picks: Any, false_picks: Any, plan: Subsamples, features: int, threshold: float) -> int | None:
    if false_picks is None:
        return None if picks is None else min(features, whole("picks", picks))
    if picks is not None or threshold <= 0.5 or not plan.bounded:
        raise FsqlError(
            "false_picks needs a threshold above 0.5, and picks, row_fraction and column_fraction left out."
        )
    allowed = floor(sqrt(positive("false_picks", false_picks) * (2 * threshold - 1) * features) + 1e-9)
    if allowed == 0:
        raise FsqlError("Even one pick a run would pass that many false_picks; raise it, or the threshold.")
    return min(features, allowed)


def _method_places(
    task: Task,
    rows: TrainingRows,
    plan: Subsamples,
    offered: Bools,
    base: str,
    shared: Mapping[str, Any],
    given: Mapping[str, Any],
    picks: int | None,
    rng: np.random.Generator,
    advance: Callable[[float], object],
) -> Floats:
    """Runs by features: each feature's place in what a method selects, or infinity.

    The method gets all `given` options, and those of the `shared` ones that it takes.
    """
    method = registry.find(base)
    options = {name: value for name, value in shared.items() if name in method.options()} | dict(given)
    if picks is None and not (base in _CHOOSE_FOR_THEMSELVES or set(given) & set(RULES)):
        picks = ceil(sqrt(0.8 * len(task.features)))
    options |= {} if picks is None else {"k": min(picks, int(offered[0].sum()))}
    position = {feature: j for j, feature in enumerate(task.features)}
    places = np.full(offered.shape, np.inf)
    for run, mask in enumerate(plan.rows(rows.y, rows.groups(), rows.classes > 0, rng)):
        if len(np.unique(rows.y[mask])) > 1:
            part = rows.as_task(task, np.flatnonzero(mask))
            features = tuple(task.features[j] for j in np.flatnonzero(offered[run]))
            part = replace(part, features=features, seed=int(rng.integers(2**32)))
            chosen = runner.select(method, part, **options).selected or []
            places[run, [position[feature] for feature in chosen]] = np.arange(len(chosen))
        advance(1)
    return places


def _details(picked: Bools, plan: Subsamples, threshold: float) -> dict[str, Any]:
    features, picks = picked.shape[1], float(picked.sum(axis=1).mean())
    index, interval = stability_index(picked)
    paired = plan.bounded and plan.pairs
    unimodal = unimodal_bound(features, picks, threshold, plan.count // 2) if paired else None
    return {
        "threshold": threshold,
        "picks": picks,
        "false_picks_bound": false_picks_bound(features, picks, threshold) if plan.bounded else None,
        "false_picks_bound_unimodal": unimodal,
        "stability_index": index,
        "stability_index_interval": interval,
    }
