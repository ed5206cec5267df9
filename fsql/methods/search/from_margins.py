"""Cross-validating a linear model on rows in memory, for a whole batch of subsets, with our own solvers."""

import numpy as np

from fsql.learn.estimators import Model
from fsql.learn.folds import Fold
from fsql.learn.linear_form import LinearForm, with_absent_classes
from fsql.learn.metrics import Metric, of_predictions
from fsql.learn.solvers.design import Design
from fsql.learn.solvers.logistic import fit_logistic
from fsql.learn.training import TrainingRows
from fsql.methods.search.from_rows import RowsObjective
from fsql.methods.search.objective import column_masks, mean_scores
from fsql_udfs.common.arrays import Bools, Cube, Floats, Ints, Matrix, ReadOnly
from fsql_udfs.common.threads import cores, parallel_map
from fsql_udfs.compiler.jit import jit

_CELLS_AT_ONCE = 4_000_000
_TOLERANCE = 3e-6  # in log odds
_WORTH_THREADS = 200_000  # rows times subsets times coefficients
_WORK_AT_ONCE = 10**9  # Ctrl-C waits for a piece of work, so a piece has about this many products


class MarginObjective(RowsObjective):
    """Least squares is solved for a whole batch at once. A logistic fit starts from the last batch's best."""

    def __init__(
        self, model: Model, rows: TrainingRows, folds: list[Fold], form: LinearForm, metric: Metric
    ) -> None:
        super().__init__(model, rows, folds, form.standardise, centre=True)
        self._form, self._metric, self._classes = form, metric, rows.classes
        self.path = "newton" if form.logistic else "least_squares"
        self.rounds = not self._classes or of_predictions(self.name, self._classes) is None
        self.batch = int(np.clip(_CELLS_AT_ONCE * 2 // (len(rows.y) * (self._classes or 1)), 1, 64))
        self._present = [np.unique(rows.y[train]) if self._classes else np.arange(0) for train, _ in folds]
        self._starts = [np.zeros((_outputs(len(some)), len(self.source) + 1)) for some in self._present]

    def __call__(self, subsets: Ints) -> Floats:
        columns, masks = column_masks(subsets, self.source)
        size = int(masks.sum(axis=1).max()) * _outputs(self._classes or 1)
        threads = len(self.rows.y) * len(subsets) * size >= _WORTH_THREADS
        short = len(self.rows.y) * len(subsets) * size**2 // _WORK_AT_ONCE
        pieces = min(len(subsets), max(cores(), short)) if threads and self._form.logistic else 1
        work = [(fold, some) for fold in range(len(self._starts)) for some in np.array_split(masks, pieces)]

        def run(piece: tuple[int, Bools]) -> tuple[Floats, Floats]:
            return self._fit_and_score(piece[0], columns, piece[1])

        scores, fits = zip(*parallel_map(run, work, threads), strict=True)
        folds = np.concatenate(scores).reshape(-1, len(subsets)).T.copy()
        best = int(mean_scores(folds).argmax())
        for fold, start in enumerate(self._starts):
            start[:] = 0
            of_fold = np.concatenate(fits[fold * pieces : (fold + 1) * pieces])
            start[:, np.append(columns, -1)] = np.nan_to_num(of_fold[best])
        return folds

    def _fit_and_score(self, fold: int, columns: Ints, masks: Bools) -> tuple[Floats, Floats]:
        """Scores, and coefficients as subsets by outputs by columns, with the intercept last."""
        train, present = self.folds[fold][0], self._present[fold]
        y, weights = self.rows.y[train], self.rows.weights_at(train)
        test, places = self.matrix(fold, 1, columns)
        if len(present) < self._classes:
            y = np.searchsorted(present, y)
        if self._form.balanced:
            totals = np.bincount(y, weights)
            weights = (totals.mean() / totals)[y] * (1 if weights is None else weights)
        if self._form.logistic:
            start = self._starts[fold][:, np.append(columns, -1)]
            fits = np.zeros((len(masks), *start.shape))
            weights = np.ones(len(y)) if weights is None else weights
            design, _ = self.encoded(Design.of, fold, 0, columns)
            for fit, mask, held in zip(fits, masks, np.column_stack([masks, masks.any(axis=1)]), strict=True):
                fit[:, held] = fit_logistic(
                    design, y, weights, self._form.l2, places[mask], start[:, held], _TOLERANCE
                )
        else:
            (x, _, _), _ = self.matrix(fold, 0, columns)
            fits = self._form.least_squares((x.T[places].T, y, weights), np.arange(len(present)), masks)
        full = np.ascontiguousarray(with_absent_classes(fits, present, self._classes))
        margins = np.empty((*full.shape[:2], len(test[1])))
        _predict(np.ascontiguousarray(test[0].T), places, full, margins)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._metric(margins, *test[1:])
        return np.where(np.isfinite(fits).all(axis=(1, 2)), scores, np.nan), fits


def _outputs(classes: int) -> int:
    return 1 if classes <= 2 else classes


@jit()
def _predict(
    x: ReadOnly[Matrix[np.float64]], places: Ints, fits: Cube[np.float64], margins: Cube[np.float64]
) -> None:
    """Fill `margins`, models by outputs by rows, from `fits` and the columns `places` of `x`.

    `x` is columns by rows. Equal rows get exactly equal margins, as AUC needs; BLAS does not promise that.
    """
    for model in range(fits.shape[0]):
        for output in range(fits.shape[1]):
            margin = margins[model, output]
            margin[:] = fits[model, output, -1]
            for at in range(len(places)):
                factor, column = fits[model, output, at], x[places[at]]
                if factor != 0:
                    for row in range(len(margin)):
                        margin[row] += factor * column[row]
