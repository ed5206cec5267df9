"""Summaries stored a partition at a time, and scores over any range of them without the rows."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsql.incremental.partitions import Partitions

__all__ = ["Partitions"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line does not pay for Numba to list its commands."""
    if name != "Partitions":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fsql.incremental.partitions import Partitions

    return Partitions
