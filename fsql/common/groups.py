"""Splitting rows into groups."""

import numpy as np

from fsql_udfs.common.arrays import Ints


def rows_by_group(groups: Ints, count: int = 0) -> list[Ints]:
    """The ascending row positions of each group, given each row's group as 0, 1, ...

    There are at least `count` groups, so some may be empty.
    """
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=count))[:-1])
