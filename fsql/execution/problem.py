"""Whether a label holds classes or a quantity.

Only whole numbers are in doubt: 1 to 26 may be letters, or ages. If they are a quantity, the other columns
change gradually from one value of the label to the next.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fsql.core.rows import load_rows, standard_ranks
from fsql.core.sampling import class_totals
from fsql.core.task import Task
from fsql.engines.base import MOST_CLASSES, Table
from fsql_udfs.accumulators.summaries import Summaries, weighting
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import DEFAULT_BINS, MOST_WHOLE_NUMBERS, WEIGHT, Y_MEAN, Y_ORIGIN, Y_SQUARES

PROBLEMS = CLASSIFICATION, REGRESSION = "classification", "regression"
SAMPLE_ROWS, _SAMPLE_COLUMNS = 5_000, 200
_CLASS_SCORINGS = ("accuracy", "auc", "brier", "f1", "jaccard", "log_loss", "matthews", "precision", "recall")
_FEWEST_OF_A_QUANTITY = 4  # values
_ROUNDING = 1e-12
_TREND_SHARE = 0.75
_STANDARD_ERRORS = 4.0


def infer_problem(task: Task, scoring: Any = None) -> str:
    """Judge by the label's values; where they leave a doubt, by `scoring`, and then by the other columns."""
    kind = task.table.columns[task.label]
    if kind in (Kind.CATEGORY, Kind.BOOLEAN):
        return CLASSIFICATION
    counts = task.table.class_counts(task.label, MOST_CLASSES)
    if counts is None:
        return REGRESSION
    counts.pop(None, None)
    if len(counts) <= 2:
        return CLASSIFICATION
    if kind is Kind.TIME or not all(float(value).is_integer() for value in counts):
        return REGRESSION
    if isinstance(scoring, str):
        return CLASSIFICATION if any(word in scoring.lower() for word in _CLASS_SCORINGS) else REGRESSION
    weights = {value: total.weight for value, total in class_totals(task).items()}
    if not 0 < len(weights) <= MOST_WHOLE_NUMBERS or sum(weights.values()) < 3 * len(weights):
        return REGRESSION
    values, rows = np.array(sorted(weights.items()), np.float64).T
    even = values[0] in (0, 1) and np.ptp(np.sqrt(rows)) < _STANDARD_ERRORS  # a root's error is 1/2
    if len(values) < _FEWEST_OF_A_QUANTITY or (even and len(values) <= DEFAULT_BINS):
        return CLASSIFICATION
    gradual = _changes_gradually(task) if isinstance(task.table, Table) else None
    if gradual is None:
        gradual = not even and _has_one_peak(values, rows)
    return REGRESSION if gradual else CLASSIFICATION


def problem_from_moments(summaries: Summaries) -> str | None:
    """What `infer_problem` would say, if the summaries of a correlation show it.

    A variance is at most (mean - least) * (greatest - mean), and equals that only if there are just those two
    values (Bhatia and Davis).
    """
    if not summaries.y_ordered.all() or not len(summaries.cells):
        return None
    fullest = int(summaries.weights.argmax())  # the feature that is missing least
    moments, header = summaries.cells[fullest].view(np.float64), summaries.headers[summaries.owner[fullest]]
    least, greatest, weight = header["y_low"], header["y_high"], moments[WEIGHT]
    with np.errstate(all="ignore"):
        above_least = moments[Y_ORIGIN] - least + moments[Y_MEAN]
        share_of_bound = moments[Y_SQUARES] / weight / (above_least * (greatest - least - above_least))
        if share_of_bound < 0.99 and (least % 1 or greatest % 1):
            return REGRESSION
        every_row = weight >= weighting(summaries[0]).total * (1 - _ROUNDING)
        two_values = greatest - least <= 2 and abs(share_of_bound - 1) < _ROUNDING
    return CLASSIFICATION if every_row and two_values else None


def _has_one_peak(values: Floats, rows: Floats) -> bool:
    """Whether neighbouring values have counts that rise and then fall, as those of ages and grades do."""
    roots, peak = np.sqrt(rows), int(rows.argmax())
    dips = [np.maximum.accumulate(side) - side for side in (roots[: peak + 1], roots[peak:][::-1])]
    steps = np.diff(values)
    return bool(np.median(steps) == steps.min() and np.concatenate(dips).max() < _STANDARD_ERRORS / 2)


def _changes_gradually(task: Task) -> bool | None:
    """Whether a trend explains the columns' mean ranks at each value of the label; None if nothing differs.

    This is the one-way analysis of variance, with its sum of squares split into a trend and the rest.
    """
    features = task.features[:: -(-len(task.features) // _SAMPLE_COLUMNS) or 1]
    table = task.table if task.weight else task.row_table.preview([*features, task.label], task.label)
    rows = load_rows(replace(task, table=table, features=features, problem=REGRESSION), SAMPLE_ROWS)
    assert rows.y is not None
    label = np.unique(rows.y, return_inverse=True)[1]
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    sizes = np.bincount(label, weights)
    roots, dof = np.sqrt(sizes), len(sizes) - 1
    if dof < _FEWEST_OF_A_QUANTITY - 1 or not features:
        return None
    place = np.cumsum(sizes) - sizes / 2
    degree = 1 if dof < DEFAULT_BINS else 3
    powers = np.vander(place / sizes.sum(), degree + 1, increasing=True)
    trends = np.linalg.qr(powers * roots[:, None]).Q[:, 1:]  # orthogonal polynomials, without the constant
    means = np.array(
        [np.bincount(label, weights * standard_ranks(column, weights)) / roots for column in rows.x.T]
    )
    between, trend = (means**2).sum(axis=1), ((means @ trends) ** 2).sum(axis=1)
    differs = (_z_of_chi2(between, dof) > _STANDARD_ERRORS) | (_z_of_chi2(trend, degree) > _STANDARD_ERRORS)
    if not differs.any():
        return None
    between, trend, columns = between[differs].sum(), trend[differs].sum(), int(differs.sum())
    irregular = _z_of_chi2(between - trend, columns * (dof - degree)) > _STANDARD_ERRORS
    return not irregular or bool(trend - columns * degree > _TREND_SHARE * (between - columns * dof))


def _z_of_chi2(statistic: Any, dof: int) -> Any:
    """Wilson and Hilferty's normal approximation."""
    return (np.cbrt(statistic / dof) - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof))
