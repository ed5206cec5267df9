"""Statistics of each column over all rows, from the same scan that gives its relevance."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fsql.audit import leaks
from fsql.audit.counts import Counts, equal_weight_bins
from fsql.core.outcome import FeatureScore
from fsql.core.task import Task
from fsql.execution.scans import map_summaries
from fsql_udfs.accumulators.summaries import Summaries
from fsql_udfs.common.arrays import Bools, Ints
from fsql_udfs.common.layouts import CODE_VALUES, X, Y
from fsql_udfs.kernels.counts.pooling import AFTER_POOLS, stand_for
from fsql_udfs.kernels.input.keys import MISSING
from fsql_udfs.scores import SCORES, notes
from fsql_udfs.scores.scored import chance_p, compute

_BY_CHANCE = 0.001  # the p-value under which a mostly missing column is related to the label
_CODE_KEYS = np.array(CODE_VALUES).view(np.int64)  # a positive double is its own key


@dataclass(frozen=True)
class Profile:
    """Statistics of one column, over the rows that have a label."""

    row: FeatureScore  # its relevance, if there is a target
    missing: float  # NULLs and missing codes, as a share of the rows' weight
    distinct: int | None  # not counting missing; None if a number has too many values to count
    related: bool | None  # whether a mostly missing column is related to the label; None if not tested
    evidence: leaks.Evidence | None  # only for a label of classes; its marker's `label` is a summary key


def profile(task: Task, mostly_null: float, unlabelled: Ints) -> list[Profile]:
    """The profile of each feature.

    `unlabelled` holds the summary keys of the label's sentinel values. Their rows are no evidence of a leak.
    """
    task = task.codes_as_levels()
    found = map_summaries(task, partial(_profiles, task, mostly_null, unlabelled))
    for name, one in zip(task.features, found, strict=True):
        one.row.feature = name
    return found


def _profiles(task: Task, mostly_null: float, unlabelled: Ints, batch: Summaries) -> list[Profile]:
    scored = compute(SCORES["relevance"], batch, weight_kind=task.weight_kind)
    return [_profile(task, mostly_null, unlabelled, batch[at], found) for at, found in enumerate(scored)]


def _profile(task: Task, mostly_null: float, unlabelled: Ints, one: Summaries, scored: np.void) -> Profile:
    ordered, absent = bool(one.x_ordered[0]), one.x_keys == MISSING
    if ordered:
        last = np.searchsorted(one.x_keys, _CODE_KEYS.min())
        absent[last:] = [key == MISSING or key in _CODE_KEYS for key in one.x_keys[last:]]
    counts = Counts(one.cells[:, X], one.cells[:, Y], one.weights, np.logical_or.accumulate(absent), ordered)
    missing = float(counts.sizes[absent].sum() / (counts.sizes.sum() or 1))
    distinct = None if one.headers["x_shift"][0] else int(np.count_nonzero(~absent))
    if one.pooled[0]:
        estimate = np.count_nonzero(one.x_keys[~absent] >= AFTER_POOLS) * stand_for(one.x_keys)
        distinct = min(int(float(f"{estimate:.2g}")), int(one.headers["rows"][0]))
    tested = task.target is not None and missing >= mostly_null
    related = _related(task, one, counts.absent) if tested else None
    if len(unlabelled):
        kept = ~np.isin(one.y_keys, unlabelled)[counts.classes]
        counts = Counts(
            counts.levels[kept], counts.classes[kept], counts.weights[kept], counts.absent, ordered
        )
    evidence = leaks.of_classes(counts) if task.classification else None
    if evidence and (marker := evidence.marker):
        bounds = [*one.x_keys[marker.level : marker.level + 2].tolist(), MISSING + 1]
        keys = range(bounds[0], bounds[1])  # up to the next level's key
        evidence = replace(evidence, marker=replace(marker, keys=keys, label=int(one.y_keys[marker.label])))
    row = FeatureScore("", n=float(scored["n"]), constant=bool(scored["constant"]))
    if task.target is not None:
        row.score = None if np.isnan(scored["value"]) else float(scored["value"])
        row.note = notes.TEXTS[scored["note"]]
    return Profile(row, missing, distinct, related, evidence)


def _related(task: Task, one: Summaries, absent: Bools) -> bool:
    """Whether the label depends on the column being filled, on its upper half, or on its level."""
    cuts = [equal_weight_bins(one.x_mass[~absent], bins) for bins in ((1, 2) if one.x_ordered[0] else (1,))]
    opens = [np.append(np.diff(bins, prepend=-1) > 0, absent[absent]).astype(np.int64) for bins in cuts]
    chi2, kind = SCORES["chi2"], task.weight_kind
    tests = [compute(chi2, one, some, weight_kind=kind)["p_value"] for some in opens]
    tests.append(chance_p(SCORES["relevance"], one, weight_kind=kind))
    return bool(np.any(np.concatenate(tests) < _BY_CHANCE))
