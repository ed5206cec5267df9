"""Summaries stored a partition at a time, and scores over any range of them without the rows."""

from fsql.incremental.partitions import Partitions

__all__ = ["Partitions"]
