"""Registering `fs_sieve` in a database, and lending its sieves to runs."""

import ctypes
import secrets
import struct
import threading
import weakref
from typing import Any

import numpy as np

from fsql_udfs.arrays import Array, Ints
from fsql_udfs.native import api, sifting
from fsql_udfs.native.vectors import c_function


class Sieve:
    """One run's sieve. It only counts, until `narrow` is called."""

    def __init__(self, memory: Array, which: int, label: int) -> None:
        memory[...] = 0
        self._memory, self._header = memory, memory["header"]
        self._header["label"], self._header["run"] = label, secrets.randbits(62) + 1
        self.token = struct.pack("=2q", which, self._header["run"].item())
        weakref.finalize(self, self._header["run"].fill, 0)

    def narrow(self, wanted: float, floor: float, seed: int) -> None:
        """From now on, keep what a sample of about `wanted` rows, and `floor` of each class, can hold."""
        self._header["seed"], self._header["floor"] = seed, floor
        self._header["wanted"] = wanted

    def rows(self) -> tuple[int, int]:
        """The rows that had a label, and those that had none."""
        return self._header["labelled"].item(), self._header["skipped"].item()

    def classes(self) -> tuple[Ints, Ints]:
        """For each place, the key of its class and the rows that had it, which may be 0."""
        return self._memory["keys"].copy(), self._memory["counts"].copy()


class Sieves:
    """There is one for each process. Its memory never goes, since a failed query may still be counting."""

    def __init__(self) -> None:
        self._memory = np.zeros(sifting.SIEVES, sifting.SIEVE)
        self._callback = c_function(sifting.sift)
        self._lending = threading.Lock()

    def register(self, connection: int) -> bool:
        """Add `fs_sieve` to the database of a C connection."""
        blob, anything, whole = (
            api.call("create_logical_type", kind) for kind in (api.BLOB, api.ANY, api.BIGINT)
        )
        function = api.call("create_scalar_function")
        settings: tuple[tuple[Any, ...], ...] = (
            ("set_name", b"fs_sieve"),
            *(("add_parameter", parameter) for parameter in (blob, anything, whole)),
            ("set_return_type", whole),
            ("set_special_handling",),
            ("set_volatile",),
            ("set_extra_info", self._memory.ctypes.data, None),
            ("set_function", self._callback.address),
        )
        for setting, *values in settings:
            api.call(f"scalar_function_{setting}", function, *values, returns=api.VOID)
        failed = api.call("register_scalar_function", connection, function, returns=ctypes.c_int)
        api.destroy("scalar_function", function)
        for sql_type in (blob, anything, whole):
            api.destroy("logical_type", sql_type)
        return not failed

    def lend(self, label: int) -> Sieve | None:
        """A sieve for rows whose label is the field at this place, or -1; None if all are in use."""
        with self._lending:
            for which, header in enumerate(self._memory["header"]):
                if not header["run"] and not header["busy"]:
                    return Sieve(self._memory[which, ...], which, label)
        return None
