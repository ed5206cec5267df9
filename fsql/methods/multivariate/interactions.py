"""The search for pairs of columns that predict the label together but not alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from fsql.common.checks import whole
from fsql.core.task import Task
from fsql.methods.multivariate.counter import TableCounter, batches, groups_of
from fsql.methods.multivariate.information import chance_bits
from fsql.methods.multivariate.levels import ColumnStats
from fsql_udfs.accumulators.joint import JointCounts
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError

MOST_COLUMNS = 10_000
_PAIRS_AT_ONCE = 1 << 19
_SHORTLIST = 4  # times `top`
_WELL_FILLED = 5  # rows in every cell


def interactions(task: Task, *, top: int = 20, bins: int | None = None) -> pa.Table:
    """The pairs of features with most `synergy`: what they explain together, less what each does alone.

    Each figure is a share of the label's entropy beyond chance, like the default score. Every pair is
    counted. A quick estimate of chance picks a shortlist, for which chance is then computed exactly.

    Args:
        top: how many pairs to return.
        bins: how many bins to cut numbers into.
    """
    top = whole("top", top)
    if task.target is None:
        raise FsqlError("The search for interactions needs a target: the column to predict.")
    if len(task.features) > MOST_COLUMNS:
        raise FsqlError(
            f"{len(task.features):,} columns are past the pair search's {MOST_COLUMNS:,}. Use features=."
        )
    stats = ColumnStats(task, bins)
    label = stats.label
    usable = (stats.levels > 1) & ~stats.identifiers
    columns = np.flatnonzero(usable[:label] & usable[label])
    counter = TableCounter(stats, np.append(columns, label))

    def explained(groups: Ints, measure: Callable[[ColumnStats, JointCounts], Floats] = _explained) -> Floats:
        return np.concatenate([[], *counter.map(partial(measure, stats), groups)])

    alone = np.zeros(label)
    alone[columns] = explained(groups_of(columns, against=label))
    shortlist, estimates = np.zeros((0, 3), np.int64), np.zeros(0)
    partners, size = np.arange(len(columns))[::-1], _SHORTLIST * top + 200
    with task.progress.bar("pairs", int(partners.sum())) as advance:
        for batch in batches(partners, _PAIRS_AT_ONCE):
            pivots = range(batch.start, batch.stop)
            groups = np.vstack([groups_of(columns[i + 1 :], columns[i], against=label) for i in pivots])
            rough = explained(groups, _roughly_explained) - alone[groups[:, 0]] - alone[groups[:, 1]]
            better = rough > (estimates.min() if len(estimates) == size else -np.inf)
            estimates = np.append(estimates, rough[better])
            best = np.sort(np.argsort(-estimates, kind="stable")[:size])
            shortlist, estimates = np.vstack([shortlist, groups[better]])[best], estimates[best]
            advance(len(groups))

    second, first, _ = shortlist.T
    stronger_second = np.where((alone[second] > alone[first])[:, None], shortlist[:, [1, 0, 2]], shortlist)
    together = np.maximum(explained(stronger_second), 0)
    alone = np.maximum(alone, 0)
    synergy = together - alone[first] - alone[second]
    names = pa.array(task.features, pa.string())
    found = {
        "feature": names.take(first),
        "other": names.take(second),
        "synergy": synergy,
        "together": together,
        "feature_alone": alone[first],
        "other_alone": alone[second],
        "n": np.full(len(first), stats.weight),
    }
    return pa.table(found).take(np.argsort(-synergy.round(12), kind="stable")[:top])


def _explained(stats: ColumnStats, counts: JointCounts) -> Floats:
    """The share of the label's entropy that each table explains, less chance."""
    found = counts.measures()
    bits = [_chance(counts.table(number), stats.chance_scale) for number in range(len(found.rows))]
    return np.asarray((found.information - np.log(2) * np.array(bits)) / found.column_entropy)


def _roughly_explained(stats: ColumnStats, counts: JointCounts) -> Floats:
    """`_explained`, with chance from the degrees of freedom."""
    nats, rows = counts.conditional_entropies()
    chance = (rows - 1) * (stats.levels[stats.label] - 1) / (2 * stats.chance_scale)
    return np.asarray(1 - (nats + chance) / (stats.weight * stats.entropies[stats.label]))


def _chance(table: Floats, scale: float) -> float:
    """The bits that chance adds to a table whose second axis is its stronger column.

    What it adds for the weaker column depends on how mixed the labels are at each level of the stronger: a
    rare flag that gathers a rare class gives a noise code much to explain. So the weaker is shuffled within
    those levels. In a well-filled table that comes to the same as shuffling the label.
    """
    cells = table[table.any(axis=2)][:, table.any(axis=(0, 1))]
    if table.shape[1] == 1 or cells.min() * scale >= _WELL_FILLED:
        return chance_bits(table, scale)
    strata = table.sum(axis=0)
    shares = strata.sum(axis=1) / strata.sum()
    mixed = np.flatnonzero(np.count_nonzero(strata, axis=1) > 1)
    within = sum(shares[level] * chance_bits(table[:, level], scale) for level in mixed)
    return float(chance_bits(strata, scale) + within)
