"""Multi-cluster feature selection (Cai, Zhang and He 2010)."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path

from fsql.common.checks import whole
from fsql.core.outcome import Outcome
from fsql.core.task import Task
from fsql.methods.unsupervised.points import MOST_CLUSTERS, GraphOptions, PointSet
from fsql.methods.unsupervised.spectrum import smoothest
from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.threads import one_blas_thread
from fsql_udfs.graphs.graph import MAX_ROWS
from fsql_udfs.graphs.laplacian import point_scores
from fsql_udfs.graphs.points import Points

_AUTO_VECTORS = 20
_LEAST_STRETCH = 0.6
_USUAL_SIZE = 50  # columns in each lasso, when the user names no k
_GRAM_COLUMNS = 2_000
_SCREENED = 16  # columns tried first on a wider table, for each step of the path
_RIDGE = 1e-6  # of a column's sum of squares; keeps collinear columns solvable


def mcfs(
    task: Task,
    *,
    clusters: int | str = "auto",
    neighbors: int = 5,
    kernel: str = "heat",
    width: float | None = None,
    self_loops: bool = False,
    standardise: bool = True,
    max_rows: int = MAX_ROWS,
) -> Outcome:
    """Score each column by its largest coefficient in lasso fits to the graph's smoothest eigenvectors.

    Args:
        clusters: a number gives the published method, on that many eigenvectors. "auto" down-weights noisy
            columns in the graph, and weights 20 eigenvectors by how much smoother they are than the next.
        neighbors, kernel, width, self_loops, standardise, max_rows: as in `laplacian`.
    """
    count = None if clusters == "auto" else whole('clusters, if not "auto",', clusters, 1, MOST_CLUSTERS)
    options = GraphOptions.of(neighbors, kernel, width, self_loops)
    data = PointSet.load(task, standardise, max_rows)
    points = data.points
    if points.x.size == 0:
        return data.outcome(None)
    graph = options.graph(data.for_distances() if count else _sharpened(data.for_distances(), options))
    with one_blas_thread():  # threads only slow down so many small products
        values, vectors = smoothest(graph, len(points.x), count or _AUTO_VECTORS + 1)
    if count is None and len(values) > 1 and values[0] < 0.999 * values[-1]:
        vectors = vectors[:, :-1] * (1 - values[:-1] / values[-1]) ** 2
    roots = np.sqrt(points.weights)[:, None]
    x = (points.x - np.average(points.x, axis=0, weights=points.weights)) * roots
    squares = np.einsum("ij,ij->j", x, x)
    x *= np.sqrt(np.bincount(data.owner, squares)[data.owner] / squares)  # a level competes as a column
    with one_blas_thread(), task.progress.bar("mcfs", vectors.shape[1]) as advance:
        scores = np.zeros(len(task.features))
        for coefficients in _lassos(x, vectors * roots, task.k or _USUAL_SIZE):
            scores = np.maximum(scores, data.lengths(coefficients / points.unit))
            advance(1)
    return data.outcome(scores, eigenvalues=values.tolist())


def _sharpened(points: Points, options: GraphOptions) -> Points:
    """The points with their rougher columns shrunk, so that noise joins fewer rows of different clusters."""
    roughness = np.fmax(point_scores(points, options.graph(points)), np.finfo(np.float64).eps)
    return points._replace(x=points.x * np.maximum((roughness.min() / roughness) ** 2, _LEAST_STRETCH))


def _lassos(x: Floats, targets: Floats, size: int) -> Iterator[Floats]:
    """For each target, the coefficients at the last point of the lasso path with at most `size` columns."""
    gram, steps = None, size + size // 2 + 5
    if x.shape[1] <= _GRAM_COLUMNS:
        gram = x.T @ x
        gram[np.diag_indices_from(gram)] *= 1 + _RIDGE
    for target in targets.T:
        scale = np.sqrt(np.mean(target**2)) or 1.0  # the path's tolerances are absolute
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if gram is None:
                path = _wide_path(x, target / scale, steps)
            else:
                path = lars_path(x, target / scale, Gram=gram, method="lasso", max_iter=steps)[2]
        too_many = np.count_nonzero(path, axis=0) > size
        yield scale * path[:, np.argmax(too_many) - 1]


def _wide_path(x: Floats, target: Floats, steps: int) -> Floats:
    """The lasso path on the likeliest columns, and again with any other that would have joined it."""
    working = np.argsort(-np.abs(target @ x))[: _SCREENED * steps]
    while True:
        working = np.sort(working)
        penalties, _, some = lars_path(x[:, working], target, method="lasso", max_iter=steps)
        correlations = np.abs((target - some.T @ x[:, working].T) @ x) / len(x)
        excess = (correlations - penalties[:, None]).max(axis=0)
        excess[working] = 0
        missed = np.argsort(-excess)[: np.count_nonzero(excess > 0)]
        if not len(missed):
            path = np.zeros((x.shape[1], len(penalties)))
            path[working] = some
            return path
        working = np.append(working, missed[: len(working)])
