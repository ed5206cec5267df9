"""The exceptions that fsql raises for bad input, and their "did you mean" messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_NAMES_LISTED = 12


class FsqlError(ValueError):
    """Bad input or usage. The message names the column or option, and the remedy."""


class TooFewRowsError(FsqlError):
    """The rows are too few, or too alike, to fit and test a model."""


def unknown(what: str, name: object, valid: Iterable[str]) -> FsqlError:
    """The error for a name that is not among `valid`, pointing to the nearest one that is."""
    names = list(valid)
    by_lower = {known.lower(): known for known in names}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.4)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return FsqlError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names[:_NAMES_LISTED])}{more}.")


def bad_weight(column: str | None) -> FsqlError:
    """The error for a weight that is no frequency."""
    return FsqlError(f"Column {column!r} holds a negative or infinite weight; filter those rows out.")


def choose(what: str, name: str, valid: Iterable[str]) -> str:
    """`name` as `valid` spells it: the exact match, or else the only one in another letter case."""
    names = list(valid)
    if name in names:
        return name
    matches = [known for known in names if known.casefold() == str(name).strip().casefold()]
    if len(matches) != 1:
        raise unknown(what, name, names)
    return matches[0]
