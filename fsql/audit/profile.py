"""What one pass over all rows says about each column."""

from dataclasses import dataclass

import numpy as np

from fsql.methods.base import FeatureScore, Outcome, Task
from fsql.methods.filters.run import column_batches, score_scan
from fsql_udfs.kernels.keys import MISSING
from fsql_udfs.scan import Scan
from fsql_udfs.scores import SCORES
from fsql_udfs.summaries import Summaries, sums


@dataclass(frozen=True)
class Profile:
    """One column, over the rows that have a label."""

    missing: float  # as a share of the rows' weight
    distinct: int  # not counting missing; exact for categories, and whenever it is small


def profile(task: Task) -> tuple[Outcome, dict[str, Profile]]:
    """Each feature's relevance, if there is a target, and its profile."""
    outcome, profiles = Outcome([], 0), []
    for features in column_batches(task):
        scan = task.table.reduce(Scan(features, task.target, task.weight))
        profiles += [found for batch in scan.map(_profiles) for found in batch]
        part = score_scan(scan, SCORES["relevance"]).outcome(0)
        if task.target is None:
            part.scores = [FeatureScore(row.feature, n=row.n, constant=row.constant) for row in part.scores]
        outcome = Outcome(outcome.scores + part.scores, part.rows, part.rows_skipped)
    return outcome, dict(zip(task.features, profiles, strict=True))


def _profiles(summaries: Summaries) -> list[Profile]:
    size, absent = len(summaries), summaries.x_keys[summaries.x] == MISSING
    missing = sums(summaries.owner[absent], summaries.weights[absent], size)
    total = sums(summaries.owner, summaries.weights, size)
    shares = missing / np.where(total > 0, total, 1)
    distinct = np.diff(summaries.x_starts) - (missing > 0)
    return list(map(Profile, shares.tolist(), distinct.tolist()))
