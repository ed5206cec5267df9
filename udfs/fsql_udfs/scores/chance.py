"""The mutual information that chance alone gives, for tables with fixed margins."""

import numpy as np

from fsql_udfs.arrays import Floats, Ints
from fsql_udfs.jit import jit
from fsql_udfs.kernels.memory import inner

_SERIES_FROM = 300.0  # a cell that expects this many rows is off by under 1e-8 of its share
_NEGLIGIBLE = 1e-15


def expected_mi(row_totals: Floats, column_totals: Floats) -> float:
    """E[MI] in nats over all permutations, for one table."""
    return float(
        expected_mis(
            row_totals, np.array([0, len(row_totals)]), column_totals, np.array([0, len(column_totals)])
        )[0]
    )


def expected_mis(rows: Floats, row_starts: Ints, columns: Floats, column_starts: Ints) -> Floats:
    """`expected_mi` for a batch. Equal totals are worked out once, so a million levels cost little."""
    return _expect(
        _sorted_runs(rows, row_starts), row_starts, _sorted_runs(columns, column_starts), column_starts
    )


def _sorted_runs(totals: Floats, starts: Ints) -> Floats:
    totals = np.array(totals, np.float64)
    for table in np.flatnonzero(np.diff(starts) > 32):
        totals[starts[table] : starts[table + 1]].sort()
    return totals


@inner
def _cell(a: float, b: float, n: float) -> float:
    """E[k ln(k / mean)] for the hypergeometric count k of a cell with margins a and b."""
    mean = a * b / n
    if mean >= _SERIES_FROM:
        variance = mean * (n - a) * (n - b) / (n * (n - 1))
        skew = variance * (n - 2 * a) * (n - 2 * b) / (n * (n - 2))
        return variance / (2 * mean) - skew / (6 * mean**2) + variance**2 / (4 * mean**3)
    least, most = max(0.0, a + b - n), min(a, b)
    start = least + max(0.0, np.floor(mean - least))
    mass = total = 0.0
    for step in (1.0, -1.0):
        k, chance = start, 1.0
        while chance > _NEGLIGIBLE and least - 1e-9 <= k <= most + 1e-9:
            if step > 0 or k != start:
                mass += chance
                total += chance * ((k * np.log(k / mean) if k > 0 else 0.0) - (k - mean))
            if step > 0:
                chance *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
            else:
                chance *= k * (n - a - b + k) / ((a - k + 1) * (b - k + 1))
            k += step
    return total / mass if mass else 0.0


@jit()
def _expect(rows: Floats, row_starts: Ints, columns: Floats, column_starts: Ints) -> Floats:
    expected = np.zeros(len(row_starts) - 1)
    for table in range(len(expected)):
        n = row_sum = cell = 0.0
        for column in range(column_starts[table], column_starts[table + 1]):
            n += columns[column]
        for row in range(row_starts[table], row_starts[table + 1]):
            if row == row_starts[table] or rows[row] != rows[row - 1]:
                row_sum = 0.0
                for column in range(column_starts[table], column_starts[table + 1]):
                    if column == column_starts[table] or columns[column] != columns[column - 1]:
                        cell = _cell(rows[row], columns[column], n) if rows[row] * columns[column] else 0.0
                    row_sum += cell
            expected[table] += row_sum / n
    return expected
