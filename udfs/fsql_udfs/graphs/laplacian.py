"""The Laplacian score (He, Cai and Niyogi 2005): how little a column changes between neighbouring rows."""

import numpy as np

from fsql_udfs.common.arrays import Floats, Ints, Matrix
from fsql_udfs.compiler.jit import inner
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.graphs.graph import Graph, neighbour_graph
from fsql_udfs.graphs.points import Points, points_of

_NO_SPREAD = 1e-24  # of a column's sum of squares: rounding error


@standalone()
def laplacian_scores(columns: Matrix[np.float64], weights: Floats) -> Floats:
    """A score from 0 to 2 for each of a table's columns, smaller is better, and NaN where there is none.

    NaN and infinities are missing values, and weights are positive. The order of the rows plays no part.
    """
    groups = np.arange(len(columns))
    points = points_of(columns, weights, groups, True)
    if points.x.size == 0:
        return np.full(len(columns), np.nan)
    return graph_scores(points, neighbour_graph(points), groups)


@standalone()
def graph_scores(points: Points, graph: Graph, groups: Ints) -> Floats:
    """The score of each group of the columns that the points were made from. `groups` is in order."""
    change, spread = _change_and_spread(points, graph)
    scores, spreads = np.zeros(groups[-1] + 1), np.zeros(groups[-1] + 1)
    for column, place in enumerate(points.place):
        if place >= 0:
            scores[groups[column]] += change[place]
            spreads[groups[column]] += spread[place]
    for group in range(len(scores)):
        scores[group] /= spreads[group]
    return scores


def point_scores(points: Points, graph: Graph) -> Floats:
    """The score of each column of the points; 2, the worst, where there is none."""
    return np.nan_to_num(graph_scores(points, graph, np.arange(len(points.place)))[points.original], nan=2)


@inner
def _change_and_spread(points: Points, graph: Graph) -> tuple[Floats, Floats]:
    """Each column's squared change along the edges, and its squared spread over their ends.

    An edge counts for a column only if both ends have a value in it.
    """
    x, missing, (heads, tails, weights) = points.x, points.missing, graph
    width = x.shape[1]
    change, spread, means, degrees = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    for edge in range(len(weights)):
        head, tail = heads[edge], tails[edge]
        for column in range(width):
            weight = weights[edge] * (not (missing[head, column] | missing[tail, column]))
            means[column] += weight * (x[head, column] + x[tail, column])
            degrees[column] += 2 * weight
    for column in range(width):
        means[column] /= degrees[column]
    for edge in range(len(weights)):
        head, tail = heads[edge], tails[edge]
        for column in range(width):
            weight = weights[edge] * (not (missing[head, column] | missing[tail, column]))
            one, other = x[head, column] - means[column], x[tail, column] - means[column]
            change[column] += weight * (one - other) ** 2
            spread[column] += weight * (one**2 + other**2)
    for column in range(width):
        if not spread[column] > _NO_SPREAD * degrees[column] * means[column] ** 2:
            change[column] = spread[column] = 0.0
    return change, spread
