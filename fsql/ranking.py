"""Putting a method's scores in order, the same way for every method."""

import math
from collections.abc import Iterable, Sequence

from fsql.methods.base import FeatureScore

_TIE = 1e-11  # merits this close differ by rounding only, which must not decide their order


def rank(scores: Iterable[FeatureScore], columns: Sequence[str]) -> list[FeatureScore]:
    """A row for each column, best first, with its importance. Ties keep the order of `columns`."""
    found = {row.feature: row for row in scores}
    rows = [found.get(column) or FeatureScore(column) for column in columns]
    for row in rows:
        if row.score is not None and math.isnan(row.score):
            row.score = None
        if row.merit is None or math.isnan(row.merit):
            row.merit = row.score
    merits = {i: row.merit for i, row in enumerate(rows) if row.merit is not None and not row.constant}
    _rescale(rows, merits)
    tiers: dict[int, int] = {}
    leader = math.nan
    for place, i in enumerate(sorted(merits, key=merits.__getitem__, reverse=True)):
        if not math.isclose(merits[i], leader, rel_tol=_TIE):
            leader, tier = merits[i], place
        tiers[i] = tier
    order = sorted(range(len(rows)), key=lambda i: tiers.get(i, len(rows) + rows[i].constant))
    return [rows[i] for i in order]


def _rescale(rows: Sequence[FeatureScore], merits: dict[int, float]) -> None:
    """Merit as a share of the best. If no merit is positive, the worst is 0 and the best 1."""
    finite = [merit for merit in merits.values() if math.isfinite(merit)]
    best = max(finite, default=0.0)
    floor = 0.0 if best >= 0 else min(finite)
    for i, row in enumerate(rows):
        if i not in merits:
            row.importance = 0.0
        elif row.importance is None and best > floor:
            row.importance = min(1.0, max(0.0, (merits[i] - floor) / (best - floor)))
        elif row.importance is None:
            row.importance = float(merits[i] > 0 or merits[i] == best != 0)
