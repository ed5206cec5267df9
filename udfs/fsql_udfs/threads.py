"""Running kernels that release the GIL on all cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`map` on one thread for each core. Unlike Numba's own pools, it is safe to nest and to fork after."""
    work = list(items)
    if len(work) < 2 or cores() < 2:
        return [function(item) for item in work]
    with ThreadPoolExecutor(min(cores(), len(work))) as pool:
        return list(pool.map(function, work))
