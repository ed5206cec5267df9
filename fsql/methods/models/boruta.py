"""Boruta (Kursa and Rudnicki, 2010): keep every feature that beats shuffled copies of the features."""

from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from fsql.common.checks import flag, positive, whole
from fsql.core.outcome import Outcome
from fsql.core.task import Task
from fsql.learn.copies import without_copies
from fsql.learn.encoding import varies
from fsql.learn.folds import Holdout
from fsql.learn.training import TrainingRows, row_limit
from fsql.learn.trees.forest import Binned, Forest
from fsql.methods.models.forests import tested_forest
from fsql_udfs.common.arrays import Array, Floats, Ints

_MOST_ROWS = 10_000
_FEWEST_TREES = 100
_FEWEST_ROUNDS, _FAIR_CHANCE = 25, 0.1  # for giving up on the undecided features
_FALSE_HIT_RATE = 0.05  # the probability that some unrelated feature scores a hit in a round
_DECISIONS = np.array(["rejected", "tentative", "confirmed"])
_REJECTED, _TENTATIVE, _CONFIRMED = range(3)


def boruta(
    task: Task,
    *,
    scoring: str | None = None,
    rounds: int = 100,
    alpha: float = 0.01,
    resolve: bool = False,
    min_shadows: int = 20,
    trees: int | None = None,
    max_features: Any = None,
    max_depth: int | None = None,
    min_leaf: int | None = None,
    cv: Any = None,
    groups: str | None = None,
    time: str | None = None,
    max_rows: int | None = None,
) -> Outcome:
    """Score each feature by the share of rounds in which it beat every shadow, that is, shuffled copy.

    Importance is that of `forest_mda`, as a Z-score among the shadows. A hit must also exceed what the best
    of all features would reach by chance. A binomial test of the hits confirms or rejects each feature.

    Args:
        scoring: the name of the score that importance is measured by, as in `forest_mda`.
        rounds: the most forests to grow. Without `resolve`, they end once no further confirmation is likely.
        alpha: the level of the test. To confirm, it is divided by the number of features.
        resolve: also keep the undecided features whose median importance beats the shadows'.
        min_shadows: the fewest shadows in a round. Each remaining feature has at least one.
        trees: the trees in each forest; by default 100, and more for many features.
        max_features, max_depth, min_leaf: as in `forest_mda`.
        cv, groups, time: how to hold rows out; see `Holdout`.
        max_rows: the most rows to hold in memory. A larger table is sampled.
    """
    rounds, min_shadows = whole("rounds", rounds, 1, 10_000), whole("min_shadows", min_shadows, 1, 10_000)
    alpha, resolve = positive("alpha", alpha, 0.5), flag("resolve", resolve)
    limit = row_limit(task, max_rows, _MOST_ROWS)
    rows = TrainingRows.load(task, limit, Holdout(cv, groups, time)).as_drawn()
    if not hasattr(cv, "split"):  # a splitter may name rows by their positions
        rows = without_copies(rows)  # a feature agrees across copies, and its shadow would not
    data = Binned.of(rows)
    forest = tested_forest(
        rows, data, scoring, _FEWEST_TREES if trees is None else trees, max_features, min_leaf, max_depth
    )
    count = len(task.features)
    decision = np.where(varies(rows.x), _TENTATIVE, _REJECTED)
    hits, rounds_in = np.zeros(count, np.int64), np.zeros(count, np.int64)
    history, thresholds = [], []
    with task.progress.bar("rounds", rounds) as advance:
        for number in range(1, rounds + 1):
            undecided, remaining = decision == _TENTATIVE, np.flatnonzero(decision != _REJECTED)
            if not undecided.any():
                break
            if trees is None:  # among many features, each needs more trees to be tried often enough
                forest = replace(forest, trees=max(_FEWEST_TREES, 10 * isqrt(len(remaining))))
            importance = np.full(count, np.nan)
            importance[remaining], threshold = _round(
                data, remaining, min_shadows, forest, [task.seed, number]
            )
            history.append(importance)
            thresholds.append(threshold)
            hits += importance > threshold
            rounds_in[remaining] = number
            decision[undecided & (count * bdtr(number - hits, number, 0.5) < alpha)] = _CONFIRMED
            decision[undecided & (bdtr(hits, number, 0.5) < alpha)] = _REJECTED
            advance(1)
            hopeful = _may_be_confirmed(hits[decision == _TENTATIVE], number, rounds, alpha / count)
            if number >= _FEWEST_ROUNDS and not (hopeful or resolve):
                break
    typical = np.zeros(count)
    if history:
        typical[rounds_in > 0] = np.nanmedian(np.array(history)[:, rounds_in > 0], axis=0)
    kept = decision == _CONFIRMED
    if resolve and history:
        kept |= (decision == _TENTATIVE) & (typical > np.median(thresholds))
    share = hits / np.maximum(rounds_in, 1)
    scores = rows.scores(share, decision=_DECISIONS[decision], z_score=typical)
    order = np.lexsort((-typical, -share, -decision, ~kept))
    for place, position in enumerate(order):
        scores[position].merit, scores[position].importance = -place, scores[position].score
    details = {
        "rounds": len(history),
        "tentative": [task.features[j] for j in order if decision[j] == _TENTATIVE],
    }
    return rows.outcome(scores, selected=[task.features[j] for j in order if kept[j]], details=details)


def _may_be_confirmed(hits: Ints, done: int, rounds: int, level: float) -> bool:
    """Whether some feature has a fair chance of being confirmed by the last round, at its rate of hits."""
    most_misses = np.count_nonzero(bdtr(np.arange(rounds + 1), rounds, 0.5) < level) - 1
    left = rounds - done
    allowed = np.minimum(most_misses - (done - hits), left)  # misses in the rounds that are left
    chances = bdtr(np.maximum(allowed, 0), left, 1 - hits / done)
    return bool(np.any((allowed >= 0) & (chances > _FAIR_CHANCE)))


def _round(
    data: Binned, remaining: Ints, min_shadows: int, forest: Forest, seed: list[int]
) -> tuple[Floats, float]:
    """The importances of the remaining features, and the threshold for beating their shadows."""
    copied = np.resize(remaining, max(len(remaining), min_shadows))
    both = data.only(features := np.concatenate([remaining, copied]))
    if isinstance(leaves := forest.growth.min_leaf, np.ndarray):
        forest = replace(forest, growth=replace(forest.growth, min_leaf=leaves[features]))
    shuffled = _shuffled(both.bins[len(remaining) :], forest.groups, np.random.default_rng(seed))
    both = replace(both, bins=np.vstack([both.bins[: len(remaining)], shuffled]))
    by_tree = forest.score_decrease(both, 1, [*seed, 1], lambda trees: None)
    own, shadows = np.split(by_tree.mean(axis=0), [len(remaining)])
    centre, spread = shadows.mean(), max(shadows.std(), 1e-6 * np.abs(own).max(), 1e-300)
    # Shadows are redrawn each round, but a feature's chance relation to the label stays. The strongest
    # such feature would beat the best shadow in half of the rounds, and more often as shadows get fewer.
    by_chance = -ndtri(_FALSE_HIT_RATE / len(data.bins))
    return (own - centre) / spread, float(max((shadows.max() - centre) / spread, by_chance))


def _shuffled(bins: Array, group_of: Ints | None, rng: np.random.Generator) -> Array:
    """Each feature in a random order. A group takes the values of another group of about its size.

    A feature that is constant within groups has few independent values, so its importance varies much by
    chance. Its shadow must vary as much.
    """
    if group_of is None or not group_of.any():
        return rng.permuted(bins, axis=1)

    sizes, members = np.bincount(group_of), np.argsort(group_of + rng.random(len(group_of)))
    group, starts, by_size = group_of[members], np.cumsum(sizes) - sizes, np.argsort(sizes, kind="stable")
    shuffled, donor = np.empty_like(bins), np.empty_like(sizes)
    for values, out in zip(bins, shuffled, strict=True):
        donor[by_size] = np.argsort(np.log(sizes) + rng.normal(size=len(sizes)))
        places = (np.arange(len(group)) + rng.integers(len(group))) % sizes[donor[group]]
        out[members] = values[members[starts[donor[group]] + places]]
    return shuffled
