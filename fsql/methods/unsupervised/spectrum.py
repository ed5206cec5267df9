"""The smoothest functions on a neighbour graph: the solutions of L y = λ D y with the least λ."""

from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from fsql_udfs.common.arrays import Array, Floats
from fsql_udfs.graphs.graph import Graph

_DENSE_ROWS = 400
_RESTARTS = 150
_ACCURACY = 1e-7
_ROUGH_ACCURACY = 1e-3
_SHIFT = 1e-9
_NARROW_BAND = 4  # mean bandwidth, in square roots of the rows


def smoothest(graph: Graph, size: int, count: int) -> tuple[Floats, Floats]:
    """Up to `count` eigenvalues, ascending, and their vectors, as columns with mean 0 and variance 1.

    Means and variances are weighted by degree. The constant is left out. A graph of several connected
    components has λ = 0 many times: those vectors contrast each component, largest first, with all smaller.
    """
    half = sparse.csr_array((graph.weights, (graph.heads, graph.tails)), shape=(size, size))
    degrees: Floats = half.sum(axis=0) + half.sum(axis=1)
    joined = np.flatnonzero(degrees)
    if len(joined) < 2:
        return np.zeros(0), np.zeros((size, 0))
    roots = np.sqrt(degrees[joined])
    scaling = sparse.diags_array(1 / roots)
    affinity = sparse.csr_array(scaling @ (half + half.T)[joined][:, joined] @ scaling)
    components, component = connected_components(affinity, directed=False)
    volumes = np.bincount(component, degrees[joined])
    count = min(count, len(joined) - 1)
    flat = _contrasts(volumes, min(count, components - 1))[component]
    values, vectors = np.zeros(count), np.zeros((size, count))
    vectors[joined, : flat.shape[1]] = flat
    if count > flat.shape[1]:
        level = roots / np.sqrt(volumes[component])
        values[components - 1 :], others = _nonzero_eigenpairs(
            affinity, component, level, count - flat.shape[1]
        )
        vectors[joined, components - 1 :] = others * (np.sqrt(volumes.sum()) / roots)[:, None]
    return values, vectors


def _contrasts(volumes: Array, count: int) -> Floats:
    """Helmert's contrasts between components, as columns."""
    order = np.argsort(-volumes, kind="stable")
    contrasts = np.zeros((len(volumes), count))
    for step in range(count):
        contrasts[order[step], step] = 1 / volumes[order[step]]
        contrasts[order[step + 1 :], step] = -1 / volumes[order[step + 1 :]].sum()
    contrasts /= np.abs(contrasts).max(axis=0)
    return np.asarray(contrasts / np.sqrt(volumes @ contrasts**2 / volumes.sum()))


def _nonzero_eigenpairs(
    affinity: sparse.csr_array, component: Array, level: Floats, count: int
) -> tuple[Floats, Floats]:
    """The least eigenpairs of I - `affinity`, apart from the unit vector `level` of each component."""
    size = len(component)
    if size <= max(_DENSE_ROWS, 4 * count):
        # Eigenvalues are at most 2, so this moves each component's constant vector to the end.
        constants = 3 * np.outer(level, level) * (component[:, None] == component)
        laplacian = np.eye(size) - affinity.toarray() + constants
        return linalg.eigh(laplacian, subset_by_index=(0, count - 1))

    def levels_in(vector: Floats) -> Floats:
        return np.asarray(level * np.bincount(component, level * vector)[component])

    start = np.random.default_rng(0).normal(size=size)
    if _is_banded(affinity):
        shifted = sparse.csc_array((1 + _SHIFT) * sparse.eye_array(size) - affinity)
        factors = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

        def inverse(vector: Floats) -> Floats:
            solved = factors.solve(vector - levels_in(vector))
            return np.asarray(solved - levels_in(solved))

        operator = LinearOperator((size, size), inverse, dtype=np.float64)
        inverted, basis = eigsh(operator, count, which="LA", v0=start, tol=_ACCURACY)
        return 1 / inverted[::-1] - _SHIFT, basis[:, ::-1]

    operator = LinearOperator((size, size), lambda v: affinity @ v - 3 * levels_in(v), dtype=np.float64)
    solve = partial(eigsh, operator, count, which="LA", v0=start, ncv=max(2 * count + 1, 30))
    try:
        found, vectors = solve(tol=_ACCURACY, maxiter=_RESTARTS)
    except ArpackNoConvergence:  # eigenvalues crowd, so any mixture of their vectors is as smooth
        found, vectors = solve(tol=_ROUGH_ACCURACY)
    return 1 - np.asarray(found, np.float64)[::-1], np.asarray(vectors, np.float64)[:, ::-1]


def _is_banded(affinity: sparse.csr_array) -> bool:
    """Whether the matrix reorders to a narrow band, where eigenvalues crowd but factors are sparse."""
    place = np.argsort(reverse_cuthill_mckee(affinity, symmetric_mode=True))
    earliest = np.minimum.reduceat(place[affinity.indices], affinity.indptr[:-1])
    return bool(np.maximum(place - earliest, 0).mean() <= _NARROW_BAND * np.sqrt(len(place)))
