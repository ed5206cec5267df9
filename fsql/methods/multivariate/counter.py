"""Counting contingency tables: from codes kept in memory where they fit, or else by scanning."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from fsql.methods.multivariate.levels import ColumnStats
from fsql_udfs.accumulators.coding import CodedBatch, CodedRows
from fsql_udfs.accumulators.joint import ABSENT, MOST_TABLE_CELLS, JointCounts, cells_of, shapes_of
from fsql_udfs.common.arrays import Ints
from fsql_udfs.common.threads import cores, parallel_map
from fsql_udfs.compiler.simd import LANES

MEMORY_BYTES = 512 << 20
_SCAN_CELLS = 1 << 25  # of the tables that all cores fill in one scan
_STEP_WORK = 1 << 28  # cells and rows times tables in one step, which Ctrl-C waits for
_WORTH_THREADS = 1 << 20


def batches(costs: Ints, most: float) -> list[slice]:
    """Split consecutive items into batches that cost at most `most`, not counting each one's last item."""
    before = np.cumsum(costs) - costs
    starts = np.flatnonzero(np.diff(before // most, prepend=-1))
    return [slice(start, stop) for start, stop in pairwise([*starts, len(costs)])]


def scan_batches(cells: Ints) -> list[slice]:
    """Split summaries of these sizes into batches that one scan can hold."""
    return batches(cells, max(_SCAN_CELLS // cores(), MOST_TABLE_CELLS))


def groups_of(first: Ints | int, second: Ints | int = ABSENT, *, against: Ints | int) -> Ints:
    """The column triples that `JointCounts` takes, from broadcast positions."""
    return np.stack(np.broadcast_arrays(first, second, against), axis=-1).reshape(-1, 3)


class TableCounter:
    """Counts tables of the columns at some ascending positions.

    If `keep`, it reads their codes once, provided that they fit and need not cross a network.
    """

    def __init__(self, stats: ColumnStats, positions: Ints, keep: bool = True) -> None:
        self._stats, self._positions = stats, positions
        self._blocks: list[CodedBatch] | None = None
        if keep and len(positions) > 1 and not stats.task.table.remote:
            coding = stats.coding
            weighted = coding.weight is not None
            row_bytes = len(positions) * coding.code_type(positions).itemsize + 8 * weighted
            if stats.rows * row_bytes <= MEMORY_BYTES:
                tile_bytes = len(positions) + LANES
                tiled = not weighted and stats.rows * (row_bytes + tile_bytes) <= MEMORY_BYTES
                self._blocks = stats.task.table.reduce(CodedRows(coding, positions, tiled)).blocks

    @property
    def scans(self) -> bool:
        """Whether each request reads the table."""
        return self._blocks is None

    def map[Answer](self, function: Callable[[JointCounts], Answer], groups: Ints) -> Iterator[Answer]:
        """`function` of the counts of each batch of `groups`, in bounded memory."""
        stats, blocks = self._stats, self._blocks
        cells = cells_of(shapes_of(stats.coding, groups))
        if blocks is None:
            for batch in scan_batches(cells):
                yield function(stats.task.table.reduce(JointCounts(stats.coding, groups[batch])))
            return

        def count(batch: slice) -> Answer:
            counts = JointCounts(stats.coding, groups[batch])
            for block in blocks:
                counts.add(block, self._positions)
            return function(counts)

        work = stats.rows + cells * (_STEP_WORK // MOST_TABLE_CELLS)
        parts = batches(work, np.clip(work.sum() / cores(), _WORTH_THREADS, _STEP_WORK))
        for start in range(0, len(parts), cores()):
            yield from parallel_map(count, parts[start : start + cores()])
