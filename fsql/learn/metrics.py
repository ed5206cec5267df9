"""scikit-learn's common scores, for many sets of predictions at once and without its checks of the input.

Predictions have one row for each model. Classes are 0, 1, ...; with two, 1 is the positive class, and with
more, F1, recall, precision and AUC are plain means over the classes. A score that is undefined is NaN.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fsql_udfs.common.arrays import Array, Floats, Ints, Matrix
from fsql_udfs.compiler.jit import jit

Metric = Callable[[Array, Array, Floats | None], Floats]  # predictions, labels, weights


def of_predictions(name: str, classes: int) -> Metric | None:
    """The score `name` of predicted classes, or of numbers if `classes` is 0; None if it is not here."""
    if not classes:
        return _OF_NUMBERS.get(name)
    measure, _, average = name.partition("_")
    if measure in ("f1", "recall", "precision") and average in ("", "macro", "weighted"):
        return partial(_by_class, classes, measure, average or ("macro" if classes > 2 else "binary"))
    if name == "balanced_accuracy":
        return partial(_by_class, classes, "recall", "balanced")
    return _accuracy if name == "accuracy" else None


def of_margins(name: str, classes: int, probabilities: bool) -> Metric | None:
    """The score `name` of a linear model's output, models by outputs by rows; None if it is not here.

    Two classes, like a number, have one output. `probabilities` says that the outputs are log odds.
    """
    if (metric := of_predictions(name, classes)) is not None:
        return lambda margins, y, weights: metric(_predict(margins, classes), y, weights)
    if classes == 2 and name in ("roc_auc", "average_precision"):
        which = 0 if name == "roc_auc" else 1
        return lambda margins, y, weights: _auc_and_precision(margins[:, 0], y == 1, weights)[which]
    if probabilities and name in ("roc_auc", "roc_auc_ovr"):
        return lambda margins, y, weights: mean_auc(_softmax(margins), y, weights)
    return _log_loss if probabilities and name == "neg_log_loss" else None


def mean_auc(probabilities: Floats, y: Ints, weights: Floats | None) -> Floats:
    """The mean one-against-the-rest AUC of the classes in `y`, from models by classes by rows."""
    each = [_auc_and_precision(probabilities[:, code], y == code, weights)[0] for code in np.unique(y)]
    return np.asarray(np.mean(each, axis=0))


def standard_error(values: Floats) -> Floats:
    """The standard error of the mean over the first axis; 0 for a single value."""
    return np.asarray(values.std(axis=0) / np.sqrt(max(len(values) - 1, 1)))


def _predict(margins: Floats, classes: int) -> Array:
    if not classes:
        return margins[:, 0]
    return margins[:, 0] > 0 if classes == 2 else margins.argmax(axis=1)


def _mean(values: Array, weights: Floats | None) -> Floats:
    return np.asarray(np.average(values, axis=-1, weights=weights))


def _r2(predicted: Floats, y: Floats, weights: Floats | None) -> Floats:
    """As in scikit-learn: NaN for one row; for a constant label, 1 if it is predicted exactly and else 0."""
    errors = _mean((predicted - y) ** 2, weights)
    if y.min() == y.max():
        return np.where(len(y) < 2, np.nan, errors == 0)
    return 1 - errors / _mean((y - _mean(y, weights)) ** 2, weights)


_OF_NUMBERS: dict[str, Metric] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda predicted, y, w: -_mean((predicted - y) ** 2, w),
    "neg_root_mean_squared_error": lambda predicted, y, w: -np.sqrt(_mean((predicted - y) ** 2, w)),
    "neg_mean_absolute_error": lambda predicted, y, w: -_mean(np.abs(predicted - y), w),
    "neg_mean_absolute_percentage_error": lambda predicted, y, w: (
        -_mean(np.abs(predicted - y) / np.maximum(np.abs(y), np.finfo(float).eps), w)
    ),
}


def _accuracy(predicted: Array, y: Ints, weights: Floats | None) -> Floats:
    return _mean(predicted == y, weights)


def _by_class(
    classes: int, measure: str, average: str, predicted: Array, y: Ints, weights: Floats | None
) -> Floats:
    """F1, recall or precision of each class, averaged as `average` says."""
    actual = np.bincount(y, weights, classes)
    predicted_as = np.array([np.bincount(row, weights, classes) for row in predicted])
    hits = np.array(
        [np.bincount(y, (row == y) * (1 if weights is None else weights), classes) for row in predicted]
    )
    out_of = {"f1": (predicted_as + actual) / 2, "recall": actual, "precision": predicted_as}[measure]
    scores = hits / np.where(out_of > 0, out_of, 1)
    shares = {
        "binary": np.arange(classes) == 1,
        "macro": predicted_as + actual > 0,
        "weighted": actual,
        "balanced": actual > 0,
    }[average]
    return np.asarray((scores * shares).sum(axis=1) / shares.sum(axis=-1))


def _softmax(margins: Floats) -> Floats:
    if margins.shape[1] == 1:
        margins = np.concatenate([np.zeros_like(margins), margins], axis=1)
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _log_loss(margins: Floats, y: Ints, weights: Floats | None) -> Floats:
    tiny = np.finfo(float).eps
    return _mean(np.log(np.clip(_softmax(margins)[:, y, np.arange(len(y))], tiny, 1 - tiny)), weights)


def _auc_and_precision(scores: Floats, positive: Array, weights: Floats | None) -> Floats:
    """AUC and average precision, 2 by models."""
    found = np.empty((2, len(scores)))
    _sweep_thresholds(*_ascending(scores, positive, weights), *_ascending(scores, ~positive, weights), found)
    return found


def _ascending(scores: Floats, among: Array, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each model's sorted scores for some rows, and their weights; if none, one shared row of ones."""
    scores = np.compress(among, scores, axis=1)
    if weights is None:
        scores.sort(axis=1)
        return scores, np.ones((1, scores.shape[1]))
    order = scores.argsort(axis=1)
    return np.take_along_axis(scores, order, 1), weights[among][order]


@jit()
def _sweep_thresholds(
    ones: Matrix[np.float64],
    one_weights: Matrix[np.float64],
    zeros: Matrix[np.float64],
    zero_weights: Matrix[np.float64],
    found: Matrix[np.float64],
) -> None:
    """Lower a threshold through the sorted scores of positives and negatives, summing both areas."""
    for model in range(len(ones)):
        one, one_weight = ones[model], one_weights[model % len(one_weights)]
        zero, zero_weight = zeros[model], zero_weights[model % len(zero_weights)]
        true = false = area = precision = 0.0
        i, j = len(one) - 1, len(zero) - 1
        while i >= 0:
            score, tied = one[i], one_weight[i]
            i -= 1
            while i >= 0 and one[i] == score:
                tied += one_weight[i]
                i -= 1
            while j >= 0 and zero[j] >= score:
                false += zero_weight[j]
                area += zero_weight[j] * (true + tied / 2 if zero[j] == score else true)
                j -= 1
            true += tied
            precision += tied * true / (true + false)
        below = zero_weight[: j + 1].sum()
        found[0, model] = (area + below * true) / (true * (false + below))
        found[1, model] = precision / true if true > 0 else 0.0
