"""Columns that name rows and do not describe them."""

import re

import numpy as np

from fsql.audit.sample import Column
from fsql_udfs.kinds import Kind

_UNIQUE, _SELDOM_REPEATED = 0.95, 0.5  # distinct values, as a share of the filled rows
_FEWEST_UNIQUE, _FEWEST_NUMBERED, _FEWEST_TO_JUDGE = 5, 20, 100
_NAMED = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid|pk)$|^id[\W_])|[a-z](Id|ID|Key)$")


def find_text_id(distinct: int, filled: float) -> str | None:
    """Why a column of categories is an identifier, if it is."""
    share = _SELDOM_REPEATED if filled >= _FEWEST_TO_JUDGE else _UNIQUE
    if filled < _FEWEST_UNIQUE or distinct < share * filled:
        return None
    return f"{distinct:,} different values in {filled:,.0f} rows: an identifier or free text"


def find_number_id(column: Column, sampled_share: float, predicts: bool) -> str | None:
    """Why a numeric column is an identifier, if it is.

    Measurements can be unique too, so it must also hold whole numbers that count the rows, that
    are spread evenly and unrelated to the label, or that go by a name such as `user_id`.
    """
    rows = int(column.present.sum())
    if column.kind is not Kind.NUMBER or rows < _FEWEST_NUMBERED:
        return None
    # A sample holds both rows of a repeated value less often than it holds one.
    unique = 1 - (rows - column.distinct) / (rows * sampled_share)
    if unique < _SELDOM_REPEATED or not column.whole:
        return None
    values = np.sort(column.values[column.present])
    span = values[-1] - values[0]
    if unique >= _UNIQUE and span < 1.5 * rows / sampled_share:
        return "numbers the rows: an identifier"
    if _NAMED.search(column.name):
        return "whole numbers that seldom repeat, under the name of an identifier"
    unevenness = np.abs((values - values[0]) / span - np.linspace(0, 1, rows)).max()
    even = rows >= _FEWEST_TO_JUDGE and unevenness < 2 / rows**0.5
    if column.distinct == rows and even and not predicts:
        return "unique whole numbers, spread evenly: an identifier"
    return None
