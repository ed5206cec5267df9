"""A digest of everything that decides a kernel's machine code.

Numba freezes the globals that a function reads, and copies in the helpers that it calls. So the digest covers
their values and their bytecode, but no comment, docstring or line number.
"""

import ast
import builtins
import dis
import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from enum import EnumType
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fsql_udfs.compiler import library
from fsql_udfs.compiler.build.targets import Target
from fsql_udfs.compiler.jit import DECLARED, Declaration
from fsql_udfs.compiler.standalone import call_compiled


def fingerprint(declaration: Declaration, target: Target) -> str:
    """The name under which a kernel's object files are kept."""
    own: tuple[Any, ...] = declaration.name, declaration.kind, declaration.options, _interface(declaration)
    if declaration.kind == "standalone" and declaration.parameters is None:
        own += ("with an entry for Python",)
    return _digest((_compiler(), tuple(target), library.CHECKED, own, _of_function(declaration.function)))


@cache
def _compiler() -> str:
    files = [Path(__file__).with_name(f"{name}.py") for name in ("translate", "entries", "objects")]
    steps = [ast.dump(ast.parse(file.read_bytes(), optimize=2)) for file in files]
    return _digest((steps, call_compiled, sys.version_info[:2], [*map(version, ("numba", "llvmlite"))]))


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()[:32]


def _interface(declaration: Declaration) -> Any:
    return declaration.exported, [(own.symbol, own.parameters, own.result) for own in declaration.signatures]


def _is_ours(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0] in library.PACKAGES


def _plain(value: Any) -> Any:
    """Something whose `repr` changes whenever `value` does, and is the same in every process."""
    match value:
        case None | int() | float() | str() | bytes() | slice() | range() | np.generic() | np.dtype():
            return repr(value)
        case np.ndarray():
            return repr(value.dtype), value.shape, value.tobytes()
        case tuple() | list():
            return _plain(type(value)), [*map(_plain, value)]
        case set() | frozenset():
            return sorted(map(repr, value))
        case dict():
            return _plain([*value.items()])
        case CodeType():
            steps = [(step.opname, step.argval) for step in dis.get_instructions(value)]
            shape = value.co_varnames, value.co_argcount, value.co_flags & 0xFF, value.co_exceptiontable
            return _plain((steps, shape))
        case FunctionType() if _is_ours(value):
            return _of_call(value)
        case EnumType():
            return repr([*value])
        case type() if hasattr(value, "_fields"):
            return value.__qualname__, value._fields, _plain(vars(value)["_field_defaults"])
        case _ if is_dataclass(value) and not isinstance(value, type):
            return type(value).__name__, _plain(vars(value))
        case _ if not _is_ours(value) and hasattr(value, "__name__"):  # a library's module or function
            return value.__name__
    raise TypeError(f"A kernel reads {value!r}, and the build cannot tell when such a value changes.")


def _of_call(function: Callable[..., Any]) -> Any:
    declared = DECLARED.get(function)
    if declared is None:
        return _of_function(function)
    if declared.kind == "standalone":
        return _plain(_interface(declared))
    return _plain(declared.options), _of_function(declared.function)


@cache
def _of_function(function: FunctionType) -> str:
    steps = [*_instructions(function.__code__)]
    attributes = sorted({step.argval for step in steps if step.opname == "LOAD_ATTR"})

    def read(value: Any) -> Any:
        if isinstance(value, ModuleType) and _is_ours(value):
            return [(name, read(getattr(value, name))) for name in attributes if name in vars(value)]
        return None if value is function else value  # it may call itself

    names = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
    module = sys.modules[function.__module__]
    found = [read(getattr(module if name in vars(module) else builtins, name)) for name in names]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return _digest((function.__code__, function.__defaults__, found, cells))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
