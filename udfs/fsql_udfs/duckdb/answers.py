"""Finishing `_fs_scan` in Python, by handing each group's summaries to the `Scan` that waits for them."""

import atexit
import ctypes
import time
from collections.abc import Mapping
from weakref import WeakValueDictionary

import numpy as np

from fsql_udfs.accumulators import states
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.common import layouts
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.compiler.lifetimes import interrupts_kept
from fsql_udfs.duckdb import api
from fsql_udfs.duckdb.callbacks import ANSWER, PYTHON, python_address
from fsql_udfs.duckdb.scans import SCANNED

_SECONDS_TO_LEAVE = 30


class Answers:
    """Lets the library call Python. There is one for each process, and it never goes."""

    def __init__(self) -> None:
        self.waiting: WeakValueDictionary[int, Scan] = WeakValueDictionary()
        self._finisher = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._finish)
        self._shared = states.view(python_address(), 1, PYTHON)
        self._shared["finish"] = ctypes.cast(self._finisher, api.Handle).value
        atexit.register(self._close)

    def _close(self) -> None:
        """Let no more of DuckDB's threads into Python, which would kill them there as it shuts down."""
        self._shared["exiting"] = True
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        while self._shared["inside"][0] and time.monotonic() < deadline:
            time.sleep(0.005)

    def _finish(self, request: int) -> None:
        with interrupts_kept():
            _serve(request, self.waiting)


def _serve(address: int, waiting: Mapping[int, Scan]) -> None:
    """Serve one `ANSWER`."""
    request = states.view(address, 1, ANSWER)
    info, groups, numbers, count, _ = request[0].tolist()
    try:
        found = _hand_over(states.view(groups, count, np.dtype(np.int64)), waiting)
        states.view(numbers, count, found.dtype)[:] = found
    except Exception as error:
        message = str(error) if isinstance(error, FsqlError) else f"fsql failed: {error!r}"
        api.call("aggregate_function_set_error", info, message.encode(errors="replace"), returns=api.VOID)
    request["done"] = True


def _hand_over(groups: Ints, waiting: Mapping[int, Scan]) -> Floats:
    """Move each group's summaries into a new segment of the waiting scan; the answers are their numbers."""
    scanned, numbers = _read(groups), np.full(len(groups), np.nan)
    for run in set(scanned["run"][scanned["count"] > 0].tolist()):
        scan, own = waiting.get(run), (scanned["run"] == run) & (scanned["count"] > 0)
        links = scanned[own]
        if scan is None or np.any((links["count"] != len(scan.features)) | (links["family"] != scan.family)):
            raise FsqlError(layouts.PROBLEMS[layouts.BAD_PLAN])
        numbers[own] = segments = scan.adopt(links["summaries"])
        while (chained := links["next"] > 0).any():
            segments, links = segments[chained], _read(links["next"][chained])
            scan.merge_into(segments, links["summaries"])
    return numbers


def _read(addresses: Ints) -> Array:
    scanned = np.empty(len(addresses), SCANNED)
    states.collect(addresses, scanned)
    return scanned
