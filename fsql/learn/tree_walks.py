"""Kernels that send rows down a tree from `fsql.learn.trees`."""

import numpy as np

from fsql_udfs.arrays import Array, Floats, Ints
from fsql_udfs.jit import jit


@jit()
def _child(nodes: Array, node: int, at: int) -> int:
    place = np.uint64(node)
    return int(nodes[place, 3] + (np.uint32(at - nodes[place, 1]) > np.uint32(nodes[place, 2])))


@jit()
def leaves(nodes: Array, by_row: Array) -> Ints:
    """The leaf that each row reaches. `by_row` holds the bins, rows by features."""
    reached = np.zeros(len(by_row), np.int64)
    for row in range(len(by_row)):
        while nodes[reached[row], 0] >= 0:
            reached[row] = _child(nodes, reached[row], by_row[row, nodes[reached[row], 0]])
    return reached


@jit()
def added_loss(
    nodes: Array,
    predictions: Floats,
    by_row: Array,
    y: Floats,
    classes: int,
    rows: Ints,
    weights: Floats,
    donors: Ints,
) -> Floats:
    """For each feature, the weighted loss that is added when each row takes its value from its donor rows.

    The loss is 0 or 1 for classes, and otherwise the squared error. A swapped value matters only from the
    first node at which it leaves the row's own path, so only those detours are walked.
    """
    added = np.zeros(by_row.shape[1])
    swapped_at = np.full(by_row.shape[1], -1)
    path = np.empty(len(nodes), np.int64)
    for i in range(len(rows)):
        row, depth, node = rows[i], 0, 0
        while nodes[node, 0] >= 0:
            path[depth] = node
            node = _child(nodes, node, by_row[row, nodes[node, 0]])
            depth += 1
        path[depth] = node
        loss = _loss(predictions[node], y[row], classes)
        for repeat in range(len(donors)):
            turn = i * len(donors) + repeat
            for step in range(depth):
                feature = nodes[path[step], 0]
                other = by_row[donors[repeat, i], feature]
                node = _child(nodes, path[step], other)
                if node == path[step + 1] or swapped_at[feature] == turn:
                    continue
                swapped_at[feature] = turn
                while nodes[np.uint64(node), 0] >= 0:
                    tested = nodes[np.uint64(node), 0]
                    own = by_row[np.uint64(row), np.uint64(tested)]
                    node = _child(nodes, node, other if tested == feature else own)
                added[feature] += weights[row] * (_loss(predictions[node], y[row], classes) - loss)
    return added


@jit()
def _loss(prediction: float, truth: float, classes: int) -> float:
    return 1.0 * (prediction != truth) if classes else (prediction - truth) ** 2
