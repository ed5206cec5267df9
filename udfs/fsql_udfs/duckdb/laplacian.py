"""The answer of `fs_laplacian`, whose summary is a sample of whole rows."""

import numpy as np

from fsql_udfs.common.arrays import Floats
from fsql_udfs.common.layouts import COUNT_WIDTH, MOST_LISTS, WEIGHT
from fsql_udfs.compiler.memory import WORD, float64s, int64s
from fsql_udfs.compiler.standalone import standalone
from fsql_udfs.duckdb.vectors import append_list, entries_of, numbers_of, set_number
from fsql_udfs.graphs.laplacian import laplacian_scores
from fsql_udfs.kernels.lists import hash_ranks
from fsql_udfs.kernels.state import state_at


@standalone()
def laplacian(address: int) -> Floats:
    """A score for each entry of the lists in the summary at `address`."""
    state = state_at(address)
    size, width = min(state.count, MOST_LISTS), max(state.width - COUNT_WIDTH, 0)
    columns, weights = np.empty((width, size)), np.empty(size)
    for number, row in enumerate(hash_ranks(state)[0]):
        if row < size:
            cell = float64s(state.cells + number * state.width * WORD)
            weights[row] = cell[WEIGHT]
            for column in range(width):
                columns[column, row] = cell[COUNT_WIDTH + column]
    return laplacian_scores(columns, weights)


@standalone()
def write_laplacians(groups: int, count: int, vector: int, offset: int) -> None:
    """Put the list of each of `count` groups in a vector, from `offset` on."""
    for i in range(count):
        scores = laplacian(int64s(groups)[i])
        first = append_list(vector, offset + i, len(scores), state_at(int64s(groups)[i]).count > 0)
        numbers = numbers_of(entries_of(vector))
        for place, score in enumerate(scores):
            set_number(numbers, first + place, score)
