"""Find identifiers: columns that name rows and do not describe them."""

import re

import numpy as np

from fsql.audit.sample import SampledColumn
from fsql_udfs.common.kinds import Kind

# Distinct values as a share of the filled rows:
_UNIQUE = 0.95  # a row number, or text in a small table
_SELDOM_REPEATED = 0.5  # text in a larger table
_KEY_REPEATED = 0.2  # a column that is also named like a key

_FEWEST_UNIQUE = 5  # rows, before text can be an identifier
_FEWEST_NUMBERED = 20  # rows and values, before a number can be one
_FEWEST_TO_JUDGE = 100  # rows or values, from which the lower shares apply
_TOO_MANY_LEVELS = 1_000  # values that make a number an identifier, if named like one and not predictive
_FEWEST_NEIGHBOURS = 40  # values 1 apart; with as many, a measurement has no ties once in ten million times
_NAMED = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid|guid|pk|sku|upc|ean|gtin|isbn|ssn|imei|msisdn)$|^id[\W_]|[\W_](no|nbr|number)$"
    r"|^(user|customer|client|member|account|order|item|product|session)id$)|[a-z](Id|ID|Key)$"
)


def find_id(column: SampledColumn, distinct: int | None, filled: float, predicts: bool) -> str | None:
    """The reason why a column is an identifier, or None.

    `distinct` and `filled` count values and non-missing rows in the whole table. `predicts` says whether the
    column is related to the label.
    """
    numbers = column.kind.ordered
    if numbers and distinct is not None and distinct < min(_FEWEST_NUMBERED, _SELDOM_REPEATED * filled):
        return None
    if numbers and (
        column.kind is not Kind.NUMBER or column.present.sum() < _FEWEST_NUMBERED or not column.whole
    ):
        return None
    values = _estimate_distinct(column, filled) if distinct is None else distinct
    counted = f"{values:,}{' or more' * (distinct is None)} different values in {filled:,.0f} rows"
    share = _SELDOM_REPEATED if filled >= _FEWEST_TO_JUDGE else _UNIQUE
    if not numbers and filled >= _FEWEST_UNIQUE and values >= share * filled:
        return f"{counted}: an identifier or free text"
    if numbers and values >= _UNIQUE * filled and np.ptp(column.uniques[: column.distinct]) < 1.5 * filled:
        return "numbers the rows: an identifier"
    key_share = _KEY_REPEATED if values >= _FEWEST_TO_JUDGE else _SELDOM_REPEATED
    seldom = values >= max(_FEWEST_NUMBERED, filled * key_share)
    if _NAMED.search(column.name) and (seldom or (numbers and values >= _TOO_MANY_LEVELS and not predicts)):
        return f"{counted}, under the name of an identifier"
    return _spread_as_keys(column, predicts) if numbers and values >= _SELDOM_REPEATED * filled else None


def _estimate_distinct(column: SampledColumn, filled: float) -> int:
    """Chao and Lin's lower estimate of the table's distinct values, from those sampled once and twice."""
    once, twice = (int(np.sum(column.counts[: column.distinct] == times)) for times in (1, 2))
    share = column.present.sum() / filled
    unseen = once**2 / (2 * twice + once * share / (1 - share)) if once and share < 1 else 0
    return int(float(f"{column.distinct + unseen:.2g}"))


def _spread_as_keys(column: SampledColumn, predicts: bool) -> str | None:
    """The reason why nearly unique whole numbers are keys: they are dense without ties, or uniform."""
    values = np.sort(column.values[column.present])
    steps, rows = np.diff(values), len(values)
    # A measurement has a tie for every two pairs of values that differ by 1.
    if np.sum(steps == 1) >= _FEWEST_NEIGHBOURS * (1 + np.sum(steps == 0)):
        return "whole numbers that lie close together yet do not repeat: an identifier"
    unevenness = np.abs((values - values[0]) / (np.ptp(values) or 1) - np.linspace(0, 1, rows)).max()
    if steps.all() and rows >= _FEWEST_TO_JUDGE and unevenness < 2 / rows**0.5 and not predicts:
        return "unique whole numbers, spread evenly: an identifier"
    return None
