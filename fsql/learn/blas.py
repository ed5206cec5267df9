"""Keeping BLAS's own threads out of the way."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    """A context for many small products, or for products that are already spread over the cores."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _pools() -> Any:
    return ThreadpoolController()  # finding the libraries takes milliseconds
