"""Least squares on many subsets of the same columns, from their cross-products.

Subsets that a search asks about together differ in a few columns. The work on the columns that they all
hold, or on all the columns that any holds, is therefore done once.
"""

from collections.abc import Iterator

import numpy as np

from fsql_udfs.common.arrays import Bools, Floats, Ints

_INDEPENDENT = 1e-10  # the share of a column's scatter that the others must leave unexplained
_NO_VARIANCE = 1e-13  # an eigenvalue of a correlation matrix that is only rounding
_CELLS_AT_ONCE = 2_000_000


def solve_subsets(scatter: Floats, cross: Floats, masks: Bools, cutoff: float = 0.0) -> Floats:
    """Coefficients, as problems by subsets by columns by targets, that are 0 outside each subset.

    `scatter` is problems by columns by columns, with any ridge already on its diagonal; `cross` is problems
    by columns by targets; `masks` is subsets by columns. Dependent columns get the solution of least norm.
    With a `cutoff`, an eigenvalue under that share of the largest counts as dependence.
    """
    scatter = scatter.copy()
    diagonal = np.einsum("pii->pi", scatter)
    largest = diagonal.max(axis=1, keepdims=True)
    constant = diagonal <= 0
    floor = np.maximum(_INDEPENDENT * diagonal, cutoff * diagonal.sum(axis=1, keepdims=True))
    if not positive_definite(scatter, np.where(constant, -np.maximum(largest, 1), floor)):
        return _least_norm(scatter, cross, masks, cutoff)
    diagonal[constant] = 1
    shared = np.asarray(masks.all(axis=0))
    if (~masks).sum() < masks[:, ~shared].sum():
        return _by_dropping(scatter, cross, masks)
    return _by_adding(scatter, cross, masks, shared)


def positive_definite(matrices: Floats, floor: Floats) -> bool:
    """Whether all of some matrices stay positive definite with `floor` taken off their diagonals."""
    lowered = matrices.copy()
    np.einsum("...ii->...i", lowered)[:] -= floor
    try:
        np.linalg.cholesky(lowered)
    except np.linalg.LinAlgError:
        return False
    return True


def by_width(masks: Bools, copies: int = 1) -> Iterator[tuple[Ints, Ints]]:
    """Groups of subsets with equally many columns: their positions, and those columns.

    A group is small enough to hold `copies` square blocks for each of its subsets.
    """
    widths = masks.sum(axis=1)
    for width in set(widths.tolist()) - {0}:
        members = np.flatnonzero(widths == width)
        step = max(1, _CELLS_AT_ONCE // (copies * width * width))
        for first in range(0, len(members), step):
            some = members[first : first + step]
            yield some, np.nonzero(masks[some])[1].reshape(len(some), width)


def blocks(matrices: Floats, columns: Ints) -> Floats:
    """For each matrix, the square block of each row of `columns`."""
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return np.asarray(np.take(flat, columns[:, :, None] * matrices.shape[-1] + columns[:, None, :], axis=-1))


def _each(scatter: Floats, cross: Floats, masks: Bools) -> Floats:
    """Solve each subset by itself."""
    found = np.zeros((len(scatter), *masks.shape, cross.shape[2]))
    for some, columns in by_width(masks, len(scatter)):
        left, right = blocks(scatter, columns), cross[:, columns]
        found[:, some[:, None], columns] = (
            right / left if columns.shape[1] == 1 else np.linalg.solve(left, right)
        )
    return found


def _times(matrices: Floats, coefficients: Floats) -> Floats:
    """Each problem's matrix times each of its subsets' coefficients, as one product."""
    problems, subsets, columns, targets = coefficients.shape
    stacked = coefficients.swapaxes(2, 3).reshape(problems, subsets * targets, columns)
    return (stacked @ matrices.swapaxes(1, 2)).reshape(problems, subsets, targets, -1).swapaxes(2, 3)


def _by_adding(scatter: Floats, cross: Floats, masks: Bools, shared: Bools) -> Floats:
    """Regress everything on the shared columns, and solve for the others on what is left."""
    if not shared.any():
        return _each(scatter, cross, masks)
    common, rest = np.flatnonzero(shared), np.flatnonzero(~shared)
    both = np.concatenate([scatter[:, :, rest], cross], axis=2)
    explained = np.linalg.solve(scatter[:, common[:, None], common], both[:, common])
    left = both[:, rest] - scatter[:, rest[:, None], common] @ explained
    added = _each(left[:, :, : len(rest)], left[:, :, len(rest) :], masks[:, rest])
    found = np.empty((len(scatter), *masks.shape, cross.shape[2]))
    found[:, :, rest] = added
    found[:, :, common] = explained[:, None, :, len(rest) :] - _times(explained[:, :, : len(rest)], added)
    return found


def _by_dropping(scatter: Floats, cross: Floats, masks: Bools) -> Floats:
    """Solve for every column, and then force the dropped ones to zero."""
    inverse = np.asarray(np.linalg.inv(scatter), np.float64)
    full = np.asarray(np.linalg.solve(scatter, cross), np.float64)
    return (full[:, None] - _times(inverse, _each(inverse, full, ~masks))) * masks[:, :, None]


def _least_norm(scatter: Floats, cross: Floats, masks: Bools, cutoff: float) -> Floats:
    """Solve each subset by its eigenvectors, leaving out those without variance."""
    diagonal = np.einsum("pii->pi", scatter)
    scale = np.ones_like(diagonal) if cutoff else np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scatter, cross = scatter / scale[:, :, None] / scale[:, None, :], cross / scale[:, :, None]
    found = np.zeros((len(scatter), *masks.shape, cross.shape[2]))
    for some, columns in by_width(masks, len(scatter)):
        left, right = blocks(scatter, columns), cross[:, columns]
        values, vectors = np.linalg.eigh(left)
        kept = values > max(cutoff, _NO_VARIANCE) * values[..., -1:]
        solved = vectors @ (vectors.swapaxes(2, 3) @ right / np.where(kept, values, np.inf)[..., None])
        regular = kept.all(axis=2)
        solved[regular] = np.linalg.solve(left[regular], right[regular])  # more exact on unequal scales
        found[:, some[:, None], columns] = solved
    return found / scale[:, None, :, None]
