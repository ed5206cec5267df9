"""Folding a stream of Arrow batches on all cores."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import pyarrow as pa

from fsql.engines.base import Summary
from fsql.progress import Progress
from fsql_udfs.threads import cores


def batch_rows(columns: int) -> int:
    """The rows of a batch. A scan's random folds follow the batches, so every local source uses this."""
    return max(2048, min(1 << 17, (1 << 21) // columns))


def reduce_batches(accumulator: Summary, batches: Iterable[pa.RecordBatch], progress: Progress) -> Summary:
    """Deal the batches in turn to one accumulator for each core, and merge those.

    Only the calling thread reads, so Ctrl-C reaches the database. A few batches are held at a time.
    """
    stream = iter(batches)
    first = list(islice(stream, 2))
    parts = [accumulator.empty() for _ in range(cores() if len(first) > 1 else 1)]
    if len(parts) == 1:
        for batch in chain(first, stream):
            parts[0].update(batch)
        return parts[0]
    workers = [ThreadPoolExecutor(1) for _ in parts]
    pending: deque[Future[None]] = deque()
    try:
        with progress.bar("rows") as advance:
            for turn, batch in enumerate(chain(first, stream)):
                pending.append(workers[turn % len(parts)].submit(parts[turn % len(parts)].update, batch))
                advance(batch.num_rows)
                if len(pending) > len(parts):
                    pending.popleft().result()
        for update in pending:
            update.result()
    finally:
        for worker in workers:
            worker.shutdown(cancel_futures=True)
    for part in parts[1:]:
        parts[0].merge(part)
    return parts[0]
