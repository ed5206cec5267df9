"""The hook through which DuckDB hands over a database as it opens."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import _duckdb
import duckdb

from fsql_udfs.compiler.library import C_API
from fsql_udfs.compiler.lifetimes import immortal
from fsql_udfs.duckdb import api
lazy from fsql_udfs.compiler.standalone import address_of
lazy from fsql_udfs.duckdb import extension, linking
lazy from fsql_udfs.duckdb.answers import Answers

# DuckDB refuses to open any database once a name is registered twice. So the one hook is kept on
# DuckDB's own module, where it outlives a reload of fsql.
_HOME = "_fsql_hook"
_INSTALLING = threading.Lock()
_MAJOR_VERSION = "2"  # before it, C aggregates crash under ORDER BY
_KNOWN_LAYOUTS = (1, 2)  # of the descriptor; each starts with the fields of `_Descriptor`, which is layout 1


class _Access(ctypes.Structure):
    _fields_ = (
        ("set_error", api.Handle),
        ("get_database", ctypes.CFUNCTYPE(ctypes.POINTER(api.Handle), api.Handle)),
        ("get_api", api.Handle),
    )


class _Descriptor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("set_error", api.Handle),
        ("internal", api.Handle),
        ("name", ctypes.c_char_p),
        ("extension_version", ctypes.c_char_p),
        ("api_version", ctypes.c_char_p),
        ("entry_cpp", api.Handle),
        ("entry_capi_v1", api.Handle),
        ("entry_capi_v2", api.Handle),
    )


class Hook:
    """Adds the native functions to a database that opens while `open` waits for it, on the same thread."""

    def __init__(self) -> None:
        table = (api.Handle * linking.WORDS)()  # DuckDB offers none to a hook
        for name, place in linking.PLACES.items():
            table[place] = api.address_of(name)
        linking.use_table(ctypes.addressof(table))
        self.register = ctypes.CFUNCTYPE(ctypes.c_int64, api.Handle)(address_of(extension.register))
        self.answers = Answers()
        self._thread = threading.local()
        self._entry = ctypes.CFUNCTYPE(ctypes.c_bool, api.Handle, ctypes.POINTER(_Access))(self._enter)
        self._describer = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(_Descriptor))(self._describe)
        self._layout = 0  # the one that DuckDB offers
        api.call("register_static_extension", self._describer, returns=ctypes.c_int32)

    def open(
        self, connect: Callable[[], duckdb.DuckDBPyConnection]
    ) -> tuple[duckdb.DuckDBPyConnection, str | None]:
        """A connection, and why its database did not gain the aggregates just now; None if it did."""
        if self._layout not in _KNOWN_LAYOUTS:
            cause = f"DuckDB offers extension descriptor layout {self._layout}, which fsql does not know"
            return connect(), cause
        self._thread.waiting, self._thread.failure = True, "the database was already open in this process"
        try:
            return connect(), self._thread.failure
        finally:
            self._thread.waiting = False

    def _describe(self, pointer: Any) -> int:
        """Never refuse, as DuckDB would then open no database at all. `open` stands back instead."""
        descriptor = pointer[0]
        self._layout = descriptor.version
        descriptor.version, descriptor.name = 1, b"fsql_python"  # as "fsql", it would make LOAD do nothing
        descriptor.extension_version, descriptor.api_version = b"1", C_API.encode()
        descriptor.entry_capi_v1 = ctypes.cast(self._entry, api.Handle)
        return 0

    def _enter(self, info: int, access: Any) -> bool:
        if getattr(self._thread, "waiting", False):
            self._thread.failure = "DuckDB refused to register them"
            if self.register(access[0].get_database(info)[0]):
                self._thread.failure = None
        return True


def installed() -> Hook | None:
    """The hook, if this process has one."""
    return getattr(_duckdb, _HOME, None)


def install() -> Hook:
    """The process's one hook. Raises `api.UnsupportedError` if this DuckDB cannot have one."""
    with _INSTALLING:
        if found := installed():
            return found
        if duckdb.__version__.split(".")[0] != _MAJOR_VERSION:
            raise api.UnsupportedError(
                f"they need DuckDB {_MAJOR_VERSION}.x, and this is {duckdb.__version__}"
            )
        api.address_of("register_static_extension")
        setattr(_duckdb, _HOME, found := immortal(Hook()))
        return found
