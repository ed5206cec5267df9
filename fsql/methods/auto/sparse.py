"""Narrowing many sparse features to the few that the search then reads as plain columns."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fsql.core.task import Task
from fsql.engines.nested.table import ExpandedTable
from fsql.execution import ranking
from fsql.execution.keep import beats_chance
from fsql.execution.scans import score_segments
from fsql_udfs.scores import SCORES

_MOST_RELATED, _COMMONEST = 300, 100


def narrow_items(task: Task, k: int | None, named: Collection[str]) -> tuple[Task, dict[str, bool], set[str]]:
    """Keep the items that beat chance by themselves, and the commonest, which may matter beside others.

    With `k`, the 2k most relevant are kept in any case. So are the columns that the user has `named`.

    Returns the narrower task; the items left out, best first, with whether each beats chance; and the items
    that are kept only because of `k`.
    """
    items = tuple(name for name in task.features if name in task.table.items)
    if not isinstance(task.table, ExpandedTable) or len(items) <= _MOST_RELATED + _COMMONEST:
        return task, {}, set()
    scored = score_segments(replace(task, features=items), (), SCORES["relevance"], tested=True)
    records = ranking.rank(scored.records)
    related, names = beats_chance(records)[0], records[0]["feature"]
    best = np.arange(len(names)) < 2 * (k or 0)
    regardless = {*named, *task.table.commonest(items, _COMMONEST)}
    kept = {*regardless, *names[best], *names[related][:_MOST_RELATED]}
    left_out = {
        name: passed for name, passed in zip(names, related.tolist(), strict=True) if name not in kept
    }
    features = tuple(name for name in task.features if name in kept or name not in task.table.items)
    return replace(task, features=features), left_out, {*names[best & ~related]} - regardless
