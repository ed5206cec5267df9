"""The decorator for Numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[Function], Function]:
    """Compile on first call, keep the result on disk, and release the GIL while running."""

    def compile_lazily(function: Function) -> Function:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))

    return compile_lazily
