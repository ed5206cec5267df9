"""Running kernels that release the GIL on all cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from threadpoolctl import ThreadpoolController


def cores() -> int:
    """The number of cores that this process may use."""
    return os.process_cpu_count() or 1


def parallel_map[Item, Answer](
    function: Callable[[Item], Answer], items: Iterable[Item], when: bool = True
) -> list[Answer]:
    """`map` on one thread for each core. Unlike Numba's own pools, it is safe to nest and to fork after.

    Threads slow down work on short arrays, since they keep handing over the GIL: `when` says if they pay.
    """
    work = list(items)
    if not when or len(work) < 2 or cores() < 2:
        return [function(item) for item in work]
    with ThreadPoolExecutor(min(cores(), len(work))) as pool:
        return list(pool.map(function, work))


class _OneBlasThread:
    """The limit holds for the whole process, so it lasts until the last thread that wants it has left."""

    def __init__(self) -> None:
        self._lock, self._users, self._modules = threading.Lock(), 0, 0
        self._pools: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                if self._modules != len(sys.modules):  # an import may bring a BLAS, and a search takes long
                    self._pools, self._modules = ThreadpoolController(), len(sys.modules)
                self._limit = self._pools.limit(limits=1, user_api="blas")
                self._let_go()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                self._let_go()

    def _let_go(self) -> None:
        """Once a thread has set a limit, threadpoolctl 3.8 ignores all others until it leaves a context."""
        with self._pools.limit(limits=None):
            pass


_ONE_BLAS_THREAD = _OneBlasThread()


def one_blas_thread(wanted: bool = True) -> AbstractContextManager[None]:
    """A context for many small products, or for products that are already spread over the cores."""
    return _ONE_BLAS_THREAD if wanted else nullcontext()
