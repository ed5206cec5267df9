"""Columns whose distribution, or whose relation to the label, changes over time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.special import chdtrc, chdtri

from fsql.audit.sample import SampledColumn
from fsql.core.rows import commonest, encode, pooled
from fsql_udfs.common.arrays import Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.values import value_at

_PERIODS = 10  # the rows are cut in two between each period and the next
_FEWEST_ROWS = 30  # on each side of a cut

# Drift
_BINS = 10  # of a number
_MOST_CATEGORIES = 20  # rarer ones are pooled

# Instability
_COARSE_BINS, _COARSE_CATEGORIES = 4, 6  # fewer, as a table of time by column by label needs fuller cells
_FALSE_ALARMS = 0.01  # the chance of a false flag, over all columns and cuts
_FEWEST_FOR_CONTROL = 10  # columns, for their median statistic to estimate the inflation
_LARGE_CHANGE = 0.5  # the least change that is flagged, as a share of the stronger side's relation


class Timeline:
    """The sampled rows in up to 10 periods of about equal size. Rows with the same time share a period."""

    def __init__(self, name: str, kind: Kind, stored: pa.ChunkedArray) -> None:
        column = SampledColumn.of(name, kind, stored, encode(stored))
        if not column.kind.ordered:
            stored = stored.cast(pa.large_string()) if pa.types.is_dictionary(stored.type) else stored
            year_first = (
                "string" in str(stored.type)
                and pc.all(pc.match_substring_regex(stored, r"^\d{4}\D{1,2}(\d\d|\d$)"), min_count=0).as_py()
            )
            if not year_first:
                raise FsqlError(
                    f"Column {name!r} cannot be the time: its text has no order. Cast it to a date."
                )
            column = SampledColumn(name, Kind.TIME, encode(stored))
        self._name = name
        self._dated = np.flatnonzero(column.present)
        self._periods = np.unique(column.bins(_PERIODS)[self._dated], return_inverse=True)[1]
        in_order = np.argsort(column.values[self._dated])
        firsts = self._dated[in_order[np.unique(self._periods[in_order], return_index=True)[1]]]
        self._starts = [str(value_at(stored, row)) for row in firsts]

    def find_drift(self, column: SampledColumn, threshold: float) -> tuple[float | None, str | None]:
        """The PSI between earlier and later rows, and a reason if it shows drift.

        The formula is that of the score `psi`. The rows are cut where it most exceeds its mean without drift.
        It shows drift if it reaches `threshold`, and lies far beyond chance.
        """
        levels = _levels(column, _BINS, _MOST_CATEGORIES)[self._dated]
        width, periods = int(levels.max(initial=0)) + 1, len(self._starts)
        counts = np.bincount(self._periods * width + levels, minlength=periods * width).reshape(-1, width)
        counts = counts[:, counts.any(axis=0)]
        width = counts.shape[1]
        before = np.cumsum(counts, axis=0)[:-1]
        after = counts.sum(axis=0) - before
        cuts = np.flatnonzero(np.minimum(before.sum(axis=1), after.sum(axis=1)) >= _FEWEST_ROWS)
        if not len(cuts):
            return None, None
        sides = np.stack([before[cuts], after[cuts]])
        smoothed = sides + 0.5 * (sides == 0).any(axis=(0, 2), keepdims=True)
        old, new = smoothed / smoothed.sum(axis=2, keepdims=True)
        each = ((new - old) * np.log(new / old)).sum(axis=1)
        noise = (1 / sides.sum(axis=2)).sum(axis=0)  # without drift, PSI / noise is about chi-squared
        excess = each - (width - 1) * noise
        sure = excess > (5 * np.sqrt(2 * (width - 1)) + 12) * noise
        worst = int(np.argmax(np.where(sure, excess, -np.inf) if sure.any() else excess))
        psi = float(each[worst])
        if not sure.any() or psi < threshold:
            return psi, None
        start = self._starts[cuts[worst] + 1]
        return psi, f"its distribution differs before and after {self._name} = {start} (PSI {psi:.2f})"

    def find_unstable(
        self, columns: Sequence[SampledColumn], label: SampledColumn
    ) -> Iterator[tuple[str, str]]:
        """The columns whose odds ratios with the label differ before and after some period, and a reason.

        Odds ratios stay as they are when only the label's rate or the column drifts.
        """
        if len(self._starts) < 2 or not columns:
            return
        tests = np.array([self._woolf(column, label) for column in columns])
        change, dof, old, new, agreement = tests.transpose(1, 0, 2)  # each is columns by cuts
        tested, dof = dof > 0, np.maximum(dof, 1)
        # Repeated customers inflate every statistic. As in genomic control, the median shows how much.
        ratios = (change / chdtri(dof, 0.5))[tested]
        inflation = max(1, np.median(ratios)) if tested.any(axis=1).sum() >= _FEWEST_FOR_CONTROL else 1
        sure = tested & (chdtrc(dof, change / inflation) * tested.sum() < _FALSE_ALARMS)
        sure &= change - dof >= _LARGE_CHANGE**2 * np.maximum(old, new)
        reverses = (agreement < 0) & (np.minimum(old, new) > change / 16)
        fades = new < _LARGE_CHANGE**2 * old
        for at in np.flatnonzero(sure.any(axis=1)).tolist():
            cut = int(np.argmax(np.where(sure[at], change[at] - dof[at], -np.inf)))
            how = "reverses" if reverses[at, cut] else "fades" if fades[at, cut] else "changes"
            when = self._starts[cut + 1]
            yield columns[at].name, f"its relation to the label {how} at about {self._name} = {when}"

    def _woolf(self, column: SampledColumn, label: SampledColumn) -> list[Floats]:
        """Woolf's test that the odds ratios with the label are the same before and after each cut.

        Returns five arrays with a value for each cut: the statistic, its degrees of freedom, the weighted
        sums of squared log odds ratios before and after the cut, and the weighted sum of their products.
        """
        x, y = (_levels(one, _COARSE_BINS, _COARSE_CATEGORIES)[self._dated] for one in (column, label))
        shape = len(self._starts), int(x.max(initial=0)) + 1, int(y.max(initial=0)) + 1
        counts = np.bincount(np.ravel_multi_index((self._periods, x, y), shape), minlength=np.prod(shape))
        before = np.cumsum(counts.reshape(shape), axis=0)
        sides = np.stack([before[:-1], before[-1] - before[:-1]]).astype(float)
        # A level or a class that one side all but lacks cannot be compared.
        rows, classes = (sides.sum(axis=axis, keepdims=True).min(axis=0) >= 5 for axis in (3, 2))
        dof = np.maximum(rows.sum(axis=(1, 2)) - 1, 0) * np.maximum(classes.sum(axis=(1, 2)) - 1, 0)
        # An empty cell is filled in proportion to what both sides together lead one to expect there.
        pooled_counts, class_totals = before[-1], sides.sum(axis=2, keepdims=True)
        expected = pooled_counts * class_totals / np.maximum(pooled_counts.sum(axis=0), 1) + 1e-9
        expected *= (sides.sum(axis=3, keepdims=True) + 1e-9) / expected.sum(axis=3, keepdims=True)
        sides += expected / expected.sum(axis=0)
        weights = rows * classes / (1 / sides).sum(axis=0)
        old, new = _interactions(np.log(sides), weights)
        change, *others = (
            (weights * part).sum(axis=(1, 2)) for part in ((new - old) ** 2, old**2, new**2, old * new)
        )
        return [change, dof, *others]


def _interactions(tables: Floats, weights: Floats) -> Floats:
    """The residuals of tables, after row and column effects are fitted by weighted least squares."""
    totals = {axis: weights.sum(axis=axis, keepdims=True) + 1e-300 for axis in (-1, -2)}
    for axis in (-1, -2) * 8:
        tables = tables - (weights * tables).sum(axis=axis, keepdims=True) / totals[axis]
    return tables


def _levels(column: SampledColumn, bins: int, categories: int) -> Ints:
    """Bins of a number; or the commonest categories, with the rest as one."""
    if len(column.counts) <= categories:
        return column.codes
    if column.kind.ordered:
        return column.bins(bins)
    return pooled(column.codes, commonest(column.counts, categories))
