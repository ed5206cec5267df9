"""The types that a kernel is compiled for, and how Python's values reach it and come back.

A call passes a row of words: one for each number, and for each array the address of its NumPy object, whose
data and shape the machine code reads. Every value is checked first, since the machine code checks nothing.
"""

import ctypes
import pickle
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from types import NoneType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from fsql_udfs.common.arrays import Array, Cube, Matrix, ReadOnly, Vector
from fsql_udfs.compiler import library

_HEADER = object.__basicsize__  # an array's own fields follow those of every Python object
_DIMENSIONS = {np.typing.NDArray: 1, Vector: 1, Matrix: 2, Cube: 3}
_NUMBERS = {  # for each kind, the values that it takes and its code in `struct`
    int: ((int, np.integer), "q"),
    float: ((float, int, np.floating, np.integer), "d"),
    bool: ((bool, np.bool_), "?7x"),
}
# Each is an argument, the copy that is passed, and that copy as it was before the call.
type Copies = list[tuple[Array, Array, Array]]


class CopyWarning(ResourceWarning):
    """A kernel was given a copy of an array. That is only slower, so Python hides it; the tests do not."""


@dataclass(frozen=True)
class Number:
    """An `int`, `float` or `bool`."""

    kind: type

    @property
    def layout(self) -> str:
        return _NUMBERS[self.kind][1]

    result_layout = layout

    def put(self, value: Any, words: list[Any]) -> bool:
        words.append(value)
        return type(value) is self.kind or isinstance(value, _NUMBERS[self.kind][0])

    def take(self, words: Iterator[Any]) -> Any:
        return next(words)


@dataclass(frozen=True)
class Nothing:
    """None."""

    layout = result_layout = ""

    def put(self, value: Any, words: list[Any]) -> bool:
        return value is None

    def take(self, words: Iterator[Any]) -> None:
        return None


@dataclass(frozen=True)
class Dense:
    """An array in C order. With no dimensions, it is a record, which only compiled code can pass."""

    dtype: np.dtype[Any]
    dimensions: int
    writable: bool = True
    layout = "q"

    @property
    def result_layout(self) -> str:
        return "qq" + "q" * self.dimensions  # its owner, its data and its shape

    def put(self, value: Any, words: list[Any]) -> bool:
        words.append(id(value) + _HEADER)
        if not isinstance(value, np.ndarray) or value.ndim != self.dimensions or value.dtype != self.dtype:
            return False
        flags = value.flags
        return flags.carray or (not self.writable and flags.c_contiguous and flags.aligned)

    def take(self, words: Iterator[Any]) -> Array:
        owner, data = next(words), next(words)
        array = np.empty([next(words) for _ in range(self.dimensions)], self.dtype)
        library.function("fsql_move_array", 4)(id(array) + _HEADER, data, array.nbytes, owner)
        return array


@dataclass(frozen=True)
class Items:
    """A tuple, or a `NamedTuple` of the class `named`."""

    items: tuple[Form, ...]
    named: Any = None

    @property
    def layout(self) -> str:
        return "".join(item.layout for item in self.items)

    @property
    def result_layout(self) -> str:
        return "".join(item.result_layout for item in self.items)

    def put(self, value: Any, words: list[Any]) -> bool:
        if not isinstance(value, self.named or tuple) or len(value) != len(self.items):
            return False
        for form, item in zip(self.items, value):  # noqa: B905, SIM110 (this is every call's overhead)
            if not form.put(item, words):
                return False
        return True

    def take(self, words: Iterator[Any]) -> Any:
        items = [item.take(words) for item in self.items]
        return self.named(*items) if self.named else tuple(items)


type Form = Number | Nothing | Dense | Items


def forms_of(kind: Any) -> list[Form]:
    """What an annotation stands for: one form, or one for each member of a union.

    A type is `int`, `float`, `bool` or `None`; an array of `common.arrays` that names its items, such as
    `Floats` or `Matrix[np.uint8]`; `Annotated[Array, a record_type]`; or a tuple or `NamedTuple` of these.
    """
    origin, given = get_origin(kind), get_args(kind)
    if isinstance(kind, np.dtype):
        return [Dense(kind, 0)]
    if kind in (None, NoneType):
        return [Nothing()]
    if kind in (int, float, bool):
        return [Number(kind)]
    if origin is Union:
        return [form for member in given for form in forms_of(member)]
    if origin is Annotated:
        return [Dense(given[1], int(given[0] is not Any))]
    if origin is ReadOnly:
        return [replace(form, writable=False) for form in forms_of(given[0]) if isinstance(form, Dense)]
    if origin in _DIMENSIONS and given[0] is not Any:
        return [Dense(np.dtype(item), _DIMENSIONS[origin]) for item in get_args(given[0]) or given]
    if origin is tuple:
        return [Items(items) for items in product(*map(forms_of, given))]
    if hasattr(kind, "_fields"):
        fields = get_type_hints(kind, include_extras=True).values()
        return [Items(items, kind) for items in product(*map(forms_of, fields))]
    raise TypeError(
        f"cannot compile for the type {kind}. Name an array's items and dimensions, as in Floats or "
        "Matrix[np.uint8]; or, if Python never calls the function, declare it with @inner or @helper."
    )


class Signature:
    """One compiled version of a function."""

    def __init__(self, symbol: str, parameters: tuple[Form, ...], result: Form) -> None:
        self.symbol, self.parameters, self.result = symbol, Items(parameters), result
        self._given = struct.Struct(f"={self.parameters.layout}")
        self._returned = struct.Struct(f"={result.result_layout}")
        self._buffer = ctypes.c_char * self._returned.size

    @cached_property
    def _entry(self) -> Callable[..., int]:
        return library.function(library.for_this_processor(f"{self.symbol}.python"), 2)

    def words_of(self, arguments: tuple[Any, ...]) -> list[Any] | None:
        """What to pass, if these arguments are of the right types. They must outlive the call."""
        words: list[Any] = []
        return words if self.parameters.put(arguments, words) else None

    def call(self, words: list[Any]) -> Any:
        """Run the machine code."""
        returned = self._buffer()
        if raised := self._entry(self._given.pack(*words), returned):
            address, size = struct.unpack("Pi", ctypes.string_at(raised, struct.calcsize("Pi")))
            error, details, _ = pickle.loads(ctypes.string_at(address, size))  # a constant in the library
            raise error(*details)
        return self.result.take(iter(self._returned.unpack(returned)))

    @staticmethod
    def call_with_copies(signatures: Sequence[Signature], arguments: tuple[Any, ...]) -> Any:
        """Call with copies of the arrays that are strided, read-only or of a narrower type."""
        for signature in signatures:
            copies: Copies = []
            converted = _converted(signature.parameters, arguments, copies)
            if (words := signature.words_of(converted)) is not None:
                found = ", ".join(_described(original) for original, _, _ in copies)
                warnings.warn(f"{signature.symbol} was not compiled for {found}.", CopyWarning, stacklevel=3)
                result = signature.call(words)
                for original, copy, before in copies:
                    if copy.tobytes() != before.tobytes():  # other threads may be writing the other items
                        bits = np.dtype((np.void, copy.itemsize))
                        changed = copy.view(bits) != before.view(bits)
                        original[changed] = copy[changed]
                return result
        raise TypeError(f"{signatures[0].symbol} was not compiled for the arguments {_described(arguments)}.")


def _converted(form: Form, value: Any, copies: Copies) -> Any:
    if form.put(value, []):
        return value
    if isinstance(form, Items) and isinstance(value, form.named or tuple) and len(value) == len(form.items):
        items = [_converted(own, item, copies) for own, item in zip(form.items, value, strict=True)]
        return form.named(*items) if form.named else tuple(items)
    if not isinstance(form, Dense) or not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == form.dtype.kind and np.can_cast(value.dtype, form.dtype):
        copy = np.array(value, form.dtype, order="C")
        copies.append((value, copy, copy.copy()))
        return copy
    return value


def _described(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    if isinstance(value, np.ndarray):
        flags = "strided " * (not value.flags.c_contiguous) + "read-only " * (not value.flags.writeable)
        return f"{flags}{value.ndim}-D {value.dtype}"
    return type(value).__name__
