"""The names of partitions, their order, and ranges of them."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

from fsql.common.checks import whole
from fsql_udfs.common.errors import FsqlError, unknown

THROUGH = ".."
_LONGEST = 200
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def _as_text(value: Any) -> str:
    """A value as text that does not depend on its type: 3.0 is 3, and midnight is a date."""
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return str(moment.date() if moment.time() == time() else moment)
    if isinstance(value, float | Decimal) and abs(float(value)) < 2**63 and value == int(value):
        return str(int(value))
    return str(value)


def name_of(value: Any) -> str:
    """The name of the partition for a value."""
    name = _as_text(value)
    if value is None or not name.strip() or THROUGH in name or len(name) > _LONGEST or not name.isprintable():
        raise FsqlError(
            f"{value!r} cannot name a partition. A name is a date, a number, or up to {_LONGEST} characters "
            f"without {THROUGH!r}; filter out the rows that have none."
        )
    return name


def order(name: str) -> tuple[Any, ...]:
    """A sort key: numbers by value, and then text, in which runs of digits count as numbers."""
    if _NUMBER.fullmatch(name):
        return 0, Decimal(name)
    return 1, [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def chosen(stored: Collection[str], over: Any, last: int | None = None) -> list[str]:
    """The names that `over` covers, in order, or the `last` few of them.

    `over` is None for all, a name, "first..last" with either end left open, or a list of those.
    """
    names = sorted(stored, key=lambda name: (order(name), name))
    if over is not None:
        wanted = {name for item in _items(over) for name in _covered(names, _as_text(item))}
        if not wanted:
            raise FsqlError(f"No partition lies in {over!r}. They run from {names[0]!r} to {names[-1]!r}.")
        names = [name for name in names if name in wanted]
    return names if last is None else names[-whole("last", last, 1) :]


def _items(over: Any) -> Collection[Any]:
    if isinstance(over, tuple):
        raise FsqlError(f"A tuple could be a range or a list. Write 'first{THROUGH}last', or give a list.")
    return over if isinstance(over, list | set | range) else [over]


def _covered(names: Sequence[str], item: str) -> list[str]:
    first, through, last = item.partition(THROUGH)
    if not through and item not in names:
        raise unknown("partition", item, names)
    if not through:
        return [item]
    return [
        name
        for name in names
        if (not first or order(name) >= order(first))
        and (not last or _order_of_prefix(name, last) <= order(last))
    ]


def _order_of_prefix(name: str, last: str) -> tuple[Any, ...]:
    """The sort key of a name, cut to `last` if it starts so: a range to 2026-01 includes 2026-01-31."""
    inside = name.startswith(last) and name[len(last) : len(last) + 1] in ("-", " ", "T", "/")
    return order(last if inside else name)
