"""The method `auto`: screen, choose, estimate the choice on other rows, and explain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from fsql.common.checks import finite, flag, positive
from fsql.common.values import as_list, plain
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.execution.keep import count_of
from fsql.learn.estimators import Model, choose_model
from fsql.learn.fitting import with_score
from fsql.learn.folds import Fold, Holdout
from fsql.learn.metrics import Metric
from fsql.learn.scorers import named_metric, scoring_name
from fsql.learn.training import TrainingRows
from fsql.methods.auto import reasons
from fsql.methods.auto.booster import test_scores
from fsql.methods.auto.choice import Choice, Constraints
from fsql.methods.auto.other_models import fold_score
from fsql.methods.auto.screening import Screened, screen
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.threads import one_blas_thread

_FEWEST_TO_HOLD_OUT = 50  # rows
_PLENTY = 10_000  # rows of the rarest class; with fewer, the choice is made again with the held-out rows


def auto(
    task: Task,
    *,
    k: Any = None,
    tol: float = 0.005,
    estimator: Any = None,
    scoring: Any = None,
    groups: str | None = None,
    time: str | None = None,
    fixed: Sequence[str] = (),
    allow: str | Sequence[str] = (),
    estimate: bool = True,
    max_seconds: float | None = None,
    max_rows: int | None = None,
) -> Outcome:
    """Choose the shortest list of columns that keeps a model's score.

    Args:
        k: how many columns to choose. Without it, the fewest that will do, which may be none.
        tol: without `k`, the share of the best score's lead over a constant model that may be given up.
        estimator: the model to choose for, by name or from scikit-learn. By default, gradient boosting.
        scoring: the score to report and to judge `tol` by. By default AUC, R2, or for many classes log loss.
        groups: a column of entities, such as customers. Columns are judged on entities not trained on.
        time: a column that orders the rows. Columns are judged on later rows than those trained on.
        fixed: columns that are always chosen.
        allow: flags of the audit that drop no column, and columns that the screening must let through.
        estimate: whether to score the choice on held-out rows. Without, it takes about half as long.
        max_seconds: after this long, finish with the best list so far.
        max_rows: the rows on which to choose. The screening uses all rows.
    """
    deadline = inf if max_seconds is None else monotonic() + positive("max_seconds", max_seconds)
    if not 0 <= finite("tol", tol) < 1:
        raise FsqlError(f"tol must be at least 0 and below 1, not {tol!r}.")
    count = count_of(k, len(task.features))
    if count is not None and count < len(fixed):
        raise FsqlError(f"fixed names {len(fixed)} columns, which is more than k={count}.")
    screened = screen(task, Holdout(None, groups, time), count, fixed, as_list(allow), max_rows)
    kept = screened.rows.positions(set(screened.rows.features) - set(screened.dropped))
    rows, bins = screened.rows.only(kept or [0]), screened.bins[kept or [0]]
    scorer, score_name = _scorer(task, rows, estimator, scoring)
    task = replace(task, features=rows.features)
    required = rows.positions(fixed), rows.positions(screened.suspects)
    asked = Constraints(list(range(len(kept))), *required, count, tol, scorer, lambda: monotonic() > deadline)

    with one_blas_thread(), task.progress.bar("choosing columns", 3) as advance:
        choice, validation = None, None
        if flag("estimate", estimate) and len(rows.y) >= _FEWEST_TO_HOLD_OUT and kept:
            with suppress(TooFewRowsError):  # two periods, or two groups, can be split only once
                fold = rows.folds()[-1]
                choice = Choice(task, rows.take(fold[0]), bins.take(fold[0], axis=1), asked)
                advance(1)
                validation = {"scoring": score_name} | _validation(choice, rows, bins, fold)
                advance(1)
        rarest = np.bincount(rows.y).min() if rows.classes else len(rows.y)
        if choice is None or ((time or rarest < _PLENTY) and not asked.late()):
            choice = Choice(task, rows, bins, asked)
        outcome = _outcome(choice, screened)
    outcome.details |= {"scoring": score_name, "validation": validation, "complete": not asked.late()}
    return outcome


def _scorer(task: Task, rows: TrainingRows, estimator: Any, scoring: Any) -> tuple[Model | Metric, str]:
    """What scores a list, and the name of its score. A scoring function needs scikit-learn's boosting."""
    if estimator is None and not callable(scoring):
        name = scoring or {0: "r2", 2: "roc_auc"}.get(rows.classes, "neg_log_loss")
        return named_metric(name, rows.classes), scoring_name(name, rows.classes > 0)
    model = choose_model(task, "boosting" if estimator is None else estimator, scoring)
    model = with_score(model, rows.classes, True)
    return model, model.score_name


def _validation(choice: Choice, rows: TrainingRows, bins: Any, fold: Fold) -> dict[str, Any]:
    """Scores on a fold's test rows, for a choice that was made on its training rows."""
    scorer, subsets = choice.asked.scorer, [choice.columns, choice.asked.usable, []]
    if isinstance(scorer, Model):
        scores = [fold_score(scorer, rows, columns, fold) for columns in subsets]
    else:
        scores = test_scores(rows, bins, fold, subsets, list(choice.pairs), scorer)
    found = dict(zip(("score", "all_columns_score", "baseline_score"), scores, strict=True))
    chosen = [rows.features[column] for column in choice.shares()]
    return dict(plain(found | {"test_rows": len(fold[1]), "selections": [chosen]}))


def _outcome(choice: Choice, screened: Screened) -> Outcome:
    """Chosen columns by their share of the gain, then the others by their relevance, then those dropped."""
    names, shares = choice.rows.features, choice.shares()
    score_of = {names[column]: share for column, share in shares.items()}
    why = reasons.for_all(screened, choice, shares)
    audited = {row.feature: row for row in screened.audit.ranking}
    others = sorted(audited, key=lambda name: (name in screened.dropped, -(audited[name].score or 0)))
    order = list(dict.fromkeys([*score_of, *others, *screened.not_drawn]))
    constant = {name for name, row in audited.items() if row.constant and name not in score_of}
    greatest = max(shares.values(), default=1) or 1
    ranking = [
        FeatureScore(
            name,
            score_of.get(name, 0.0),
            merit=len(order) - place,
            importance=score_of.get(name, 0.0) / greatest,
            constant=name in constant,
            extra={"reason": why[name]},
        )
        for place, name in enumerate(order)
    ]
    best = {len(columns): columns for columns in reversed([list(shares), *choice.tried]) if columns}
    subsets = {
        size: {
            "features": [names[column] for column in columns],
            "score": plain(choice.score(columns)),
            "cv_scores": plain(choice.fold_scores(columns)),
        }
        for size, columns in sorted(best.items())
    }
    suspects = [names[column] for column in choice.asked.suspects]
    warnings = [f"`{name}` is suspect: {audited[name].note}." for name in suspects]
    if warnings:
        rest = choice.score([column for column in shares if column not in choice.asked.suspects])
        warnings[-1] += f" Without suspects, the chosen columns score {rest:.3f}."
    if isinstance(choice.asked.scorer, Model):  # trees can split a code off, but other models cannot
        coded = [name for name in screened.audit.details["sentinels"] if name in names]
        warnings += [f"`{name}` may mislead the estimator: {audited[name].note}." for name in coded]
    if choice.asked.late():
        warnings.append("The search ran out of max_seconds, so this is the best list so far.")
    if not screened.fillers.isdisjoint(score_of):
        warnings.append(
            "Some chosen sparse features do not beat chance. They were screened on all rows, "
            "so the held-out score is too good."
        )
    found = screened.rows.outcome(ranking, subsets=subsets, details={"warnings": warnings})
    return replace(found, selected=list(score_of), barred=frozenset(screened.dropped))
