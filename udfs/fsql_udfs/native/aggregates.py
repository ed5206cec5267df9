"""Registering the aggregates in a database."""

import _thread
import atexit
import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import numpy as np

from fsql_udfs import layouts as lay
from fsql_udfs import states
from fsql_udfs.arrays import Array
from fsql_udfs.kernels import driver
from fsql_udfs.kernels.memory import compiled
from fsql_udfs.layouts import Family
from fsql_udfs.native import api, callbacks
from fsql_udfs.native.answers import finish
from fsql_udfs.scan import Scan
from fsql_udfs.scores import AGGREGATES, TEST_FIELDS

_FROM_KERNELS = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
# The places of label, bins and weight among the arguments, for each overload.
_LABELLED = ((1, 0, 0), (1, 2, 0), (1, 2, 3))
_UNLABELLED = ((0, 0, 0), (0, 0, 1), (0, 1, 2))


class Aggregates:
    """The callbacks and all that they point to. There is one for each process, and it never goes."""

    def __init__(self) -> None:
        self.waiting: WeakValueDictionary[int, Scan] = WeakValueDictionary()
        stages = (
            callbacks.state_size,
            callbacks.initialise,
            callbacks.update,
            callbacks.combine,
            callbacks.finalise,
        )
        self._stages = [compiled(stage) for stage in stages]
        self._destroy = compiled(callbacks.destroy)
        self._python = _FROM_KERNELS(self._load), _FROM_KERNELS(self._finish)
        self._families = np.zeros(len(Family), np.int64)
        self._messages = (ctypes.c_char_p * (len(lay.PROBLEMS) + 1))(
            b"", *(text.encode() for _, text in sorted(lay.PROBLEMS.items()))
        )
        load, answer = (ctypes.cast(function, api.Handle).value for function in self._python)
        self._shared = np.array(
            [(load, answer, False, 0, self._families.ctypes.data, ctypes.addressof(self._messages))],
            callbacks.SHARED,
        )
        self._calls: dict[tuple[int, ...], Array] = {}
        atexit.register(self._shared.__setitem__, "exiting", True)

    def register(self, connection: int) -> bool:
        """Add every aggregate to the database of a C connection."""
        anything, number, blob = (
            api.call("create_logical_type", kind) for kind in (api.ANY, api.DOUBLE, api.BLOB)
        )
        size = len(TEST_FIELDS)
        names = (ctypes.c_char_p * size)(*(name.encode() for name in TEST_FIELDS))
        test = api.call("create_struct_type", (api.Handle * size)(*[number] * size), names, size)
        added = self._add(connection, "fs_scan", number, {(callbacks.SCAN, 0, 0, 0, 0): [blob, anything]})
        numbers = api.call("create_list_type", number)
        added &= self._add(
            connection, "fs_laplacian", numbers, {(callbacks.LAPLACIAN, Family.LISTS, 0, 0, 0): [numbers]}
        )
        for place, aggregate in enumerate(AGGREGATES):
            forms = _LABELLED if aggregate.score.labelled else _UNLABELLED
            overloads = {
                (place, int(aggregate.score.family), *form): [anything] * (max(form) + 1) for form in forms
            }
            added &= self._add(connection, aggregate.name, test if aggregate.test else number, overloads)
        for sql_type in (anything, number, numbers, blob, test):
            api.destroy("logical_type", sql_type)
        return added

    def _add(
        self, connection: int, name: str, returns: int, overloads: dict[tuple[int, ...], list[int]]
    ) -> bool:
        group = api.call("create_aggregate_function_set", name.encode())
        for spec, parameters in overloads.items():
            info = self._calls.setdefault(spec, np.array([(self._shared.ctypes.data, *spec)], callbacks.CALL))
            function = api.call("create_aggregate_function")
            for setting, *values in (
                ("set_name", name.encode()),
                *(("add_parameter", parameter) for parameter in parameters),
                ("set_return_type", returns),
                ("set_special_handling",),
                ("set_extra_info", info.ctypes.data, None),
                ("set_functions", *(stage.address for stage in self._stages)),
                ("set_destructor", self._destroy.address),  # also what keeps running windows right
            ):
                api.call(f"aggregate_function_{setting}", function, *values, returns=api.VOID)
            api.call("add_aggregate_function_to_set", group, function, returns=ctypes.c_int)
            api.destroy("aggregate_function", function)
        failed = api.call("register_aggregate_function_set", connection, group, returns=ctypes.c_int)
        api.destroy("aggregate_function_set", group)
        return not failed

    def _load(self, family: int, *unused: int) -> int:
        with _interrupts_kept():
            self._shared["driver"] = compiled(driver.serve).address
            self._families[family] = states.entry_of(Family(family))
        return 0

    def _finish(self, request: int, *unused: int) -> int:
        with _interrupts_kept():
            finish(request, self.waiting)
        return 0


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Ctrl-C cannot pass through DuckDB's frames. The query fails, and the interrupt comes again after it."""
    try:
        yield
    except KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
