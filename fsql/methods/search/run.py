"""Any strategy with any objective, as a method."""

import inspect
from collections.abc import Callable, Sequence
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from fsql.common.checks import flag, positive, whole
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.learn.estimators import choose_model
from fsql.learn.folds import Holdout
from fsql.learn.training import CONSTANT
from fsql.methods.search import exact, sequential, stochastic
from fsql.methods.search.choose import criterion_objective, model_objective
from fsql.methods.search.criteria import DISTANCES
from fsql.methods.search.sizes import SizeRule
from fsql.methods.search.state import Budget, OutOfBudgetError, Search
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.threads import cores, one_blas_thread

Strategy = Callable[..., None]


def search_subsets(
    task: Task,
    strategy: Strategy,
    *,
    k: Any = None,
    estimator: Any = None,
    scoring: Any = None,
    criterion: Any = None,
    monotone: bool = False,
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    fixed: Sequence[str] = (),
    tol: float | None = None,
    target_score: float | None = None,
    max_seconds: float | None = None,
    max_evaluations: int | None = None,
    max_rows: int | None = None,
    fast: bool = True,
    jobs: int | None = None,
    **settings: Any,
) -> Outcome:
    """Find the subset that maximises a cross-validated estimator's score, or a criterion.

    Args:
        strategy: proposes the subsets; `settings` are its own options.
        k: the size to keep: a count, a share, a range such as (2, 8), "best" or "parsimonious".
        estimator: a name such as "forest", or a scikit-learn estimator; by default logistic or ridge.
        scoring: the name of a scikit-learn scorer, or a function `scorer(estimator, x, y)`.
        criterion: in place of an estimator: a distance such as "mahalanobis", "cfs", or a function of a tuple
            of column names.
        monotone: whether that function never falls when a column is added.
        cv, groups, time: how to hold rows out; see `Holdout`. `cv=0` scores on the training rows.
        fixed: columns that are always kept.
        tol: stop when a column adds no more than this.
        target_score: stop at the smallest subset that reaches this.
        max_seconds, max_evaluations: stop after so long or so many subsets, with the best so far.
        max_rows: the most rows to hold in memory. Least squares still uses every row, by a scan.
        fast: whether to use fsql's own solvers for the estimators that it recognises.
        jobs: how many fits of an estimator to run at once; by default one for each core.
    """
    size_rule = SizeRule.of(k, tol, target_score, len(task.features))
    budget = Budget(
        inf if max_evaluations is None else whole("max_evaluations", max_evaluations),
        inf if max_seconds is None else monotonic() + positive("max_seconds", max_seconds),
    )
    if criterion is not None and (estimator is not None or scoring is not None):
        raise FsqlError("Give either a criterion, or an estimator and its scoring, not both.")
    if strategy is exact.branch_and_bound:
        criterion = "scatter" if criterion is None and estimator is None and scoring is None else criterion
        if criterion is None or str(criterion).lower() == "cfs" or (callable(criterion) and not monotone):
            raise FsqlError(
                "branch_and_bound needs a monotone criterion, which never falls when a column is added: "
                f"{', '.join(DISTANCES)}, or your own function with monotone=True. Cross-validated scores "
                "and cfs are not monotone; use sffs or exhaustive for those."
            )
    if criterion is not None:
        objective = criterion_objective(task, criterion, flag("monotone", monotone))
    else:
        jobs = cores() if jobs is None else whole("jobs", jobs, 1, 1024)
        model, holdout = choose_model(task, estimator, scoring), Holdout(cv, groups, time)
        timed = max_seconds is not None
        objective = model_objective(task, model, holdout, max_rows, flag("fast", fast), jobs, timed)
    always = [at for at, name in enumerate(task.features) if name in fixed]
    stopped = None
    threads = one_blas_thread(objective.path not in ("estimator", "function"))
    with task.progress.bar("subsets") as advance, threads:
        search = Search(objective, size_rule, budget, len(task.features), always, task.seed, advance)
        try:
            if search.size_rule.high:
                strategy(search, **settings)
            elif always:
                search.scores(np.zeros((1, 0), np.int64))
        except OutOfBudgetError as error:
            stopped = str(error)
    return _outcome(task, search, always, stopped)


def _outcome(task: Task, search: Search, fixed: Sequence[int], stopped: str | None) -> Outcome:
    """Rank the chosen columns first, and then by the smallest size whose best subset holds the column."""
    objective, size_rule, records = search.objective, search.size_rule, search.records
    size = size_rule.choose(records, search.step, objective.rounding, objective.monotone) if records else None
    if size is not None and records[size].score == -inf:
        raise TooFewRowsError(
            f"{objective.name} is undefined for every subset tried; check the folds and the scoring."
        )
    low, high = 0 if search.step > 0 else size_rule.low, search.count if search.step < 0 else size_rule.high
    shown = {
        at: search.features(search.best(at)[None])[0].tolist()
        for at in sorted(records)
        if at == size or (low <= at <= high and records[at].score > -inf)
    }
    chosen = set() if size is None else set(shown[size])
    entry = {feature: at for at in reversed(shown) for feature in shown[at]}
    tried = [feature for feature, peak in enumerate(search.best_with) if peak > -inf]

    def standing(feature: int) -> tuple[bool, bool, float, float]:
        peak = 0.0 if feature in entry else float(f"{search.best_with[feature]:.10e}")
        return feature not in chosen, feature not in fixed, entry.get(feature, inf), -peak

    order = sorted(tried, key=standing)
    cut_short = stopped and f"best so far: the search ran out of {stopped}"
    scores = [
        FeatureScore(
            task.features[feature],
            records[entry[feature]].score if feature in entry else float(search.best_with[feature]),
            merit=len(order) - place,
            note="fixed" if feature in fixed else cut_short if feature in chosen else None,
        )
        for place, feature in enumerate(order)
    ]
    for feature in np.flatnonzero(search.best_with == -inf).tolist():
        note = objective.unusable.get(feature, "in no subset that was scored")
        scores.append(FeatureScore(task.features[feature], note=note, constant=note.startswith(CONSTANT)))
    subsets = {}
    for at, features in shown.items():
        folds = records[at].folds.tolist() if objective.cross_validated else []
        subsets[len(features)] = {
            "features": [task.features[feature] for feature in features],
            "score": records[at].score,
            "cv_scores": [None if np.isnan(score) else score for score in folds],
        }
    score = None if size is None else records[size].score
    details = {
        "objective": objective.name,
        "score": score,
        "path": objective.path,
        "evaluations": search.evaluations,
        "complete": stopped is None,
        "stopped_by": stopped,
    }
    if size_rule.target is not None:
        details["target_reached"] = score is not None and size_rule.reached(score, objective.rounding)
    selected = [task.features[feature] for feature in order if feature in chosen]
    return objective.counts.outcome(scores, selected=selected, subsets=subsets, details=details)


def _as_method(strategy: Strategy) -> Callable[..., Outcome]:
    """A method whose options are those of every search, and then the strategy's own."""

    def method(task: Task, **options: Any) -> Outcome:
        return search_subsets(task, strategy, **options)

    signatures = inspect.signature(search_subsets), inspect.signature(strategy)
    options = [
        p for signature in signatures for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY
    ]
    vars(method)["__signature__"] = inspect.Signature(options)
    method.__doc__ = f"{inspect.getdoc(strategy)}\n\n{inspect.getdoc(search_subsets)}"
    return method


FUNCTIONS = {
    "sfs": _as_method(sequential.sfs),
    "sbs": _as_method(sequential.sbs),
    "sffs": _as_method(sequential.sffs),
    "sbfs": _as_method(sequential.sbfs),
    "plus_l_minus_r": _as_method(sequential.plus_l_minus_r),
    "bidirectional": _as_method(sequential.bidirectional),
    "beam": _as_method(sequential.beam),
    "exhaustive": _as_method(exact.exhaustive),
    "branch_and_bound": _as_method(exact.branch_and_bound),
    "random_restarts": _as_method(stochastic.random_restarts),
    "annealing": _as_method(stochastic.annealing),
    "genetic": _as_method(stochastic.genetic),
}
