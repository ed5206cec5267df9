"""The outcomes of all segments of a run, with their scores in one array so that many segments are cheap."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fsql.core.outcome import FeatureScore, Outcome
from fsql_udfs.accumulators.segments import Key
from fsql_udfs.common.arrays import Array, Bools, Ints

RESULT_COLUMNS = pa.schema(
    {
        "feature": pa.string(),
        "score": pa.float64(),
        "importance": pa.float64(),
        "rank": pa.int64(),
        "selected": pa.bool_(),
        "p_value": pa.float64(),
        "n": pa.float64(),
        "note": pa.string(),
        "log10_p": pa.float64(),
        "n_skipped": pa.int64(),
        "sampled_from": pa.int64(),
    }
)
FLAGS = pa.field("flags", pa.list_(pa.string()))

_FIELDS = [one.name for one in fields(FeatureScore)]
_TYPES = {"feature": object, "note": object, "extra": object, "constant": bool, "selected": bool}
RECORD = np.dtype([(name, _TYPES.get(name, float)) for name in (*_FIELDS, "selected")])


def as_records(scores: Sequence[FeatureScore], selected: Sequence[str] = ()) -> Array:
    """Scores as an array of `RECORD`, in which NaN stands for None."""
    values, chosen = attrgetter(*_FIELDS), set(selected)
    return np.array([(*values(row), row.feature in chosen) for row in scores], RECORD)


@dataclass(frozen=True)
class ScoreGrid:
    """A run without `by` has one segment, whose key is the empty tuple."""

    by: Sequence[str]
    keys: Sequence[Key]  # the values of `by` in each segment
    records: Array  # segments by features; a record whose feature is None pads a short row
    outcomes: Sequence[Outcome]  # one for each segment; `records` takes the place of their `ranking`
    details: dict[str, Any] = field(default_factory=dict)  # those that hold for all segments

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], by: Sequence[str] = (), keys: Sequence[Key] = ((),)) -> Self:
        """A grid with the segments, and their scores, in the order given."""
        records = np.empty((len(outcomes), max((len(one.ranking) for one in outcomes), default=0)), RECORD)
        for row, one in zip(records, outcomes, strict=True):
            row[: len(one.ranking)] = as_records(one.ranking, one.selected or ())
        return cls(by, keys, records, outcomes)

    def outcome(self, segment: int = 0) -> Outcome:
        """The whole outcome of one segment, which shares nothing with the others."""
        records = self.records[segment]
        records = records[np.not_equal(records["feature"], np.array(None))]
        columns = (records[name] for name in _FIELDS if name != "extra")
        values = (np.where(one == one, one, np.array(None)).tolist() for one in columns)  # NaN becomes None
        ranking = list(map(FeatureScore, *values, [extra or {} for extra in records["extra"]]))
        own, (selected,) = self.outcomes[segment], self.selected(slice(segment, segment + 1))
        details = self.details | own.details
        return replace(own, ranking=ranking, selected=selected, subsets=dict(own.subsets), details=details)

    def each(self, name: str) -> list[Any]:
        """One field of `Outcome`, for each segment."""
        return list(map(attrgetter(name), self.outcomes))

    def selected(self, segments: slice = slice(None)) -> list[list[str]]:
        """The kept columns of each segment: in the order that its method listed them, or else best first."""
        records = self.records[segments]
        names = records["feature"][records["selected"]].tolist()
        ends = np.cumsum(records["selected"].sum(axis=1)).tolist()
        return [
            names[start:end] if one.selected is None else list(one.selected)
            for one, start, end in zip(self.outcomes[segments], [0, *ends], ends, strict=False)
        ]

    def filled(self) -> Bools:
        """Which records are not padding."""
        return np.asarray(np.not_equal(self.records["feature"], np.array(None)))

    @cached_property
    def segment_of_rows(self) -> Ints:
        """The segment of each row of `table`."""
        return np.nonzero(self.filled())[0]

    def table(self) -> pa.Table:
        """A row for each feature of each segment: `RESULT_COLUMNS`, and then the method's extra columns."""
        segment = self.segment_of_rows
        records = self.records.ravel() if len(segment) == self.records.size else self.records[self.filled()]
        rows, skipped, sampled_from = (
            np.array(self.each(name), float)[segment] for name in ("rows", "rows_skipped", "sampled_from")
        )
        first_rows = np.searchsorted(segment, np.arange(len(self.keys)))
        columns = {name: records[name] for name in RECORD.names or ()} | {
            "rank": np.arange(1, len(records) + 1) - first_rows[segment],
            "n": np.where(np.isnan(records["n"]), rows, records["n"]),
            "n_skipped": skipped,
            "sampled_from": sampled_from,
        }
        arrays = [pa.array(columns[one.name], one.type, from_pandas=True) for one in RESULT_COLUMNS]
        table = pa.table(arrays, schema=RESULT_COLUMNS)
        extras = records["extra"].tolist()
        for name in dict.fromkeys(name for extra in filter(None, extras) for name in extra):
            values = [extra.get(name) if extra else None for extra in extras]
            table = table.append_column(name, pa.array(values, FLAGS.type if name == FLAGS.name else None))
        return table
