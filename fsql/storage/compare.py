"""What changed between two runs."""

from typing import Any

import pyarrow as pa

from fsql.common.checks import whole
from fsql_udfs.common.errors import FsqlError

CHANGES = ("entered", "left", "added", "removed", "flags", "moved", "same")

_FLAGS = pa.list_(pa.string())
_SCHEMA = pa.schema(
    {
        "feature": pa.string(),
        "change": pa.string(),
        "rank_before": pa.int64(),
        "rank_after": pa.int64(),
        "moved": pa.int64(),
        "score_before": pa.float64(),
        "score_after": pa.float64(),
        "flags_gained": _FLAGS,
        "flags_lost": _FLAGS,
    }
)


class SelectionChangedError(FsqlError):
    """More columns entered or left the selection than `max_changes` allows. `changes` is the comparison."""

    changes: pa.Table


def compare(before: pa.Table | None, after: pa.Table, max_changes: int | None = None) -> pa.Table:
    """A row for each column in either of two results' tables, the greatest changes first.

    `change` is the first of these that holds: the column `entered` or `left` the selection; it was
    `added` to or `removed` from the table; its audit `flags` changed; it `moved` among the columns
    that both runs have; it is the `same`. The column `moved` counts those places, upwards.
    Without `before`, every column is new.
    """
    old, new = ({row["feature"]: row for row in rows.to_pylist()} if rows else {} for rows in (before, after))
    old_places = {name: place for place, name in enumerate(name for name in old if name in new)}
    new_places = {name: place for place, name in enumerate(name for name in new if name in old)}
    moved = {name: old_places[name] - new_places[name] for name in old_places}
    rows = [_row(name, old.get(name, {}), new.get(name, {}), moved.get(name)) for name in new | old]
    rows.sort(key=lambda row: (CHANGES.index(row["change"]), -abs(row["moved"] or 0)))
    changes = pa.Table.from_pylist(rows, _SCHEMA)
    changed = [f"{row['feature']!r} {row['change']}" for row in rows if row["change"] in ("entered", "left")]
    if max_changes is not None and len(changed) > whole("max_changes", max_changes, 0) and before is not None:
        error = SelectionChangedError(
            f"The selection changed by more than max_changes={max_changes}: {', '.join(changed)}."
        )
        error.changes = changes
        raise error
    return changes


def _row(name: str, old: dict[str, Any], new: dict[str, Any], moved: int | None) -> dict[str, Any]:
    old_flags, new_flags = old.get("flags") or [], new.get("flags") or []
    holds = (
        new.get("selected") and not old.get("selected"),
        old.get("selected") and not new.get("selected"),
        not old,
        not new,
        "flags" in old and "flags" in new and old_flags != new_flags,
        moved,
        True,
    )
    return {
        "feature": name,
        "change": next(change for change, true in zip(CHANGES, holds, strict=True) if true),
        "rank_before": old.get("rank"),
        "rank_after": new.get("rank"),
        "moved": moved,
        "score_before": old.get("score"),
        "score_after": new.get("score"),
        "flags_gained": [flag for flag in new_flags if flag not in old_flags] if "flags" in new else None,
        "flags_lost": [flag for flag in old_flags if flag not in new_flags] if "flags" in old else None,
    }
