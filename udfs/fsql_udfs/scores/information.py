"""Scores built on entropy."""

import numpy as np

from fsql_udfs.arrays import Floats
from fsql_udfs.levels import BALANCED
from fsql_udfs.scores.chance import expected_mis
from fsql_udfs.scores.scored import ONE_CLASS, Scored
from fsql_udfs.scores.tables import Margin, Tables, tabulate
from fsql_udfs.summaries import Summaries

_ROUNDING = 1e-9  # of the mutual information: an excess this small is no excess


def _mi(tables: Tables) -> Floats:
    values = tables.per_table(tables.weights * np.log(tables.weights / tables.expected)) / tables.n
    return np.where(tables.dof > 0, np.maximum(values, 0), 0.0)


def _entropy(margin: Margin, n: Floats) -> Floats:
    shares = margin.totals / n[margin.owner]
    return np.where(margin.counts > 1, -margin.per_table(shares * np.log(shares)), 0.0)


def _share(part: Floats, whole: Floats) -> Floats:
    return np.where(whole > 0, np.minimum(part / whole, 1), 0.0)


def relevance(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """max(0, MI - E[MI]) / H(label)."""
    tables = tabulate(summaries, bins, binning)
    rows, columns, found = tables.rows, tables.columns, _mi(tables)
    excess = found - expected_mis(rows.totals, rows.starts, columns.totals, columns.starts)
    values = _share(np.where(excess > _ROUNDING * found, excess, 0.0), _entropy(columns, tables.n))
    return tables.scored(values, undefined=[(columns.counts == 1, ONE_CLASS)])


def mi(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """Plug-in mutual information, in nats."""
    tables = tabulate(summaries, bins, binning)
    return tables.scored(_mi(tables))


def info_gain(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """Plug-in mutual information, in bits."""
    tables = tabulate(summaries, bins, binning)
    return tables.scored(_mi(tables) / np.log(2))


def gain_ratio(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """MI / H(feature)."""
    tables = tabulate(summaries, bins, binning)
    return tables.scored(_share(_mi(tables), _entropy(tables.rows, tables.n)))


def su(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """2 MI / (H(feature) + H(label))."""
    tables = tabulate(summaries, bins, binning)
    return tables.scored(
        _share(2 * _mi(tables), _entropy(tables.rows, tables.n) + _entropy(tables.columns, tables.n))
    )


def mdl(summaries: Summaries, *, bins: int | None = None, binning: str = BALANCED) -> Scored:
    """The bits a row that coding the label within each level saves; not above 0 for a useless column."""
    from scipy.special import gammaln

    tables = tabulate(summaries, bins, binning)
    rows, columns, classes = tables.rows, tables.columns, tables.columns.counts
    whole = gammaln(tables.n + classes) - gammaln(classes) - columns.per_table(gammaln(columns.totals + 1))
    within = rows.per_table(gammaln(rows.totals + classes[rows.owner]) - gammaln(classes)[rows.owner])
    saved = whole - within + tables.per_table(gammaln(tables.weights + 1))
    return tables.scored(np.where(tables.dof > 0, saved / tables.n / np.log(2), 0.0))
