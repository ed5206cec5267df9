"""One pass over a table that summarises each feature, for the whole table or for each segment."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fsql_udfs.accumulators import states
from fsql_udfs.accumulators.segments import Key, Numbering, ascending, segment_keys
from fsql_udfs.accumulators.summaries import Summaries
from fsql_udfs.common import budgets, layouts
from fsql_udfs.common.arrays import Array, Ints
from fsql_udfs.common.kinds import as_numbers
from fsql_udfs.common.layouts import Family
from fsql_udfs.common.threads import cores, parallel_map

_MOST_ROWS_AT_ONCE = 1 << 17
_WORTH_A_THREAD = 1 << 15  # cells
_KEPT_FIELDS = (
    "width",
    "rows",
    "skipped",
    "top_key",
    "ticks",
    "x_kind",
    "y_kind",
    "integers",
    "x_shift",
    "y_shift",
    "rounded",
    "ranged",
    "x_low",
    "x_high",
    "y_low",
    "y_high",
)


@dataclass(frozen=True)
class Snapshot:
    """One summary as plain data: all that a later merge needs."""

    header: dict[str, Any]  # fields of `kernels.state.STATE`; any that is left out is 0
    cells: Ints  # rows of `header["width"]` words as `layouts` names them; X and Y are keys, the rest doubles
    top_text: bytes | None = None  # the greatest label, if labels are text
    tally: Array | None = None  # rows of `kernels.tally.TALLY`, if the rows have weights


class Scan:
    """A summary for each feature and segment. Without a target, all rows are of one class."""

    def __init__(
        self,
        features: Sequence[str],
        target: str | None = None,
        weight: str | None = None,
        family: Family = Family.COUNTS,
        by: Sequence[str] = (),
        numbers_only: bool = False,
    ) -> None:
        self.features, self.target, self.weight = tuple(features), target, weight
        self.family, self.by, self.numbers_only = family, tuple(by), numbers_only
        self.budget = budgets.current()
        self._segments: dict[Key, int] = {}  # the address of each one's first summary
        self._headers: list[Array] = []
        self._numbering = Numbering()  # of the segments that `update` saw
        self._firsts = np.empty(0, np.int64)  # for each of those numbers, its first summary's address
        weakref.finalize(self, _release, self._headers).atexit = False
        self.add_segments([] if by else [()])

    @property
    def columns(self) -> list[str]:
        """The columns that `update` reads, the features first."""
        return list(dict.fromkeys([*self.features, *filter(None, [self.target, self.weight]), *self.by]))

    @property
    def segments(self) -> list[Key]:
        """The values of `by` that were seen, in the order of the summaries."""
        return list(self._segments)

    def empty(self) -> Self:
        """A new scan with the same settings."""
        with budgets.limited_to(self.budget):
            return type(self)(*self._settings())

    def add_segments(self, keys: Sequence[Key]) -> Ints:
        """The address of each segment's first summary, adding those that are new."""
        if new := [key for key in dict.fromkeys(keys) if key not in self._segments]:
            firsts = states.addresses_of(self._add_headers(len(new)))[:: len(self.features)]
            self._segments.update(zip(new, firsts.tolist(), strict=True))
        return np.array([self._segments[key] for key in keys], np.int64)

    def adopt(self, firsts: Ints) -> Ints:
        """Take over some segments' summaries, leaving them empty. Returns numbers for `name_segments`."""
        headers = self._add_headers(len(firsts))
        states.collect(firsts, headers, clear=True)
        return states.addresses_of(headers)[:: len(self.features)]

    def merge_into(self, segments: Ints, firsts: Ints) -> None:
        """Move more summaries into some adopted segments, which must all differ, on all cores."""

        def move(pairs: Ints) -> None:
            targets, sources = pairs.copy()
            states.merge(self.family, targets, sources, self.budget)
            states.release(sources)

        pairs = np.stack([self._each_feature(segments), self._each_feature(firsts)])
        parallel_map(move, np.array_split(pairs, 4 * cores(), axis=1))

    def name_segments(self, groups: pa.Table | pa.RecordBatch) -> None:
        """Say which adopted segment is which: the first column has its number, and the others its key."""
        adopted = [states.addresses_of(headers)[:: len(self.features)] for headers in self._headers]
        known = np.isin(as_numbers(groups.column(0)), np.concatenate([[], *adopted]))
        groups = groups if known.all() else groups.filter(known)  # `filter` imports a slow module
        numbers = as_numbers(groups.column(0)).astype(np.int64)
        keys = segment_keys(groups.remove_column(0)) if self.by else [()] * len(numbers)
        named = dict(zip(keys, numbers.tolist(), strict=True))
        if len(named) < len(keys):  # NaN and NULL are two groups, but one segment
            targets = np.array([named[key] for key in keys])
            twins = targets != numbers
            kept, added = self._each_feature(targets[twins]), self._each_feature(numbers[twins])
            states.merge(self.family, kept, added, self.budget)
        self._segments |= named

    def sort_segments(self) -> None:
        """Put the segments in ascending order, with NULL last."""
        keys = self.segments
        if (order := ascending(keys)) != list(range(len(keys))):
            self._segments = {keys[at]: self._segments[keys[at]] for at in order}

    def update(self, batch: pa.RecordBatch) -> None:
        """Add rows."""
        names, others = self.columns, {"label": self.target, "weight": self.weight}
        roles = {"features": 0} | {role: names.index(name) for role, name in others.items() if name}
        settings = {
            "feature_count": len(self.features),
            "numbers_only": self.numbers_only,
            "budget": self.budget,
        }
        for start in range(0, batch.num_rows, _MOST_ROWS_AT_ONCE):
            rows = batch.slice(start, _MOST_ROWS_AT_ONCE)
            addresses = self._addresses(rows) if self.by else self.add_segments([()])
            states.feed_columns(self.family, rows.columns, roles, addresses, **settings)

    def merge(self, other: Self) -> None:
        """Add the rows that another scan has seen."""
        targets, sources = self._each_feature(self.add_segments(other.segments)), other._all()
        parallel_map(
            lambda chunk: states.merge(self.family, targets[chunk], sources[chunk], self.budget),
            other._chunks(),
        )

    def summaries(self) -> Summaries:
        """All summaries in one batch: the features of the first segment, then those of the next."""
        (batch,) = states.export(self.family, self._all(), enough=1 << 62)
        return batch

    def map[Answer](self, function: Callable[[Summaries], Answer]) -> list[Answer]:
        """`function` of each of some batches that make up `summaries()`, on all cores, in bounded memory."""
        everything = self._all()
        chunks = parallel_map(
            lambda chunk: list(map(function, states.export(self.family, everything[chunk]))), self._chunks()
        )
        return [answer for chunk in chunks for answer in chunk]

    def snapshots(self) -> Iterator[Snapshot]:
        """Each summary, in the order of `summaries()`."""
        for batch in states.export(self.family, self._all(), final=False):
            cells = batch.cells.copy()
            cells[:, layouts.Y] = batch.y_keys[batch.y]
            if self.family == Family.COUNTS:
                cells[:, layouts.X] = batch.x_keys[batch.x]
            for i, header in enumerate(batch.headers):
                fields = {name: header[name].item() for name in _KEPT_FIELDS}
                own = cells[batch.cell_starts[i] : batch.cell_starts[i + 1], : header["width"]]
                tally = batch.tallies[batch.tally_starts[i] : batch.tally_starts[i + 1]]
                yield Snapshot(fields, own, states.top_text_of(header), tally if len(tally) else None)

    def absorb(self, position: int, snapshot: Snapshot, segment: Key = ()) -> None:
        """Add a snapshot to the summary of the feature at `position`."""
        source, cells = states.new_states(1), snapshot.cells
        source[list(snapshot.header)] = tuple(snapshot.header.values())
        counts = self.family == Family.COUNTS
        widths = (layouts.COUNT_WIDTH,) if counts else (layouts.CLASS_WIDTH, layouts.PAIR_WIDTH)
        is_feature = 0 <= position < len(self.features)
        if len(cells) and not (is_feature and source["width"][0] == cells.shape[1] in widths):
            raise ValueError("the snapshot does not fit this scan")
        target = self.add_segments([segment]) + position * source.itemsize
        states.merge_plain(self.family, target, source, cells, snapshot.top_text, snapshot.tally, self.budget)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._settings(), (self.segments, list(self.snapshots()))

    def __setstate__(self, state: tuple[list[Key], list[Snapshot]]) -> None:
        segments, snapshots = state
        self.add_segments(segments)
        for place, snapshot in enumerate(snapshots):
            self.absorb(place % len(self.features), snapshot, segments[place // len(self.features)])

    def _settings(self) -> tuple[Any, ...]:
        return self.features, self.target, self.weight, self.family, self.by, self.numbers_only

    def _add_headers(self, segments: int) -> Array:
        self._headers.append(headers := states.new_states(segments * len(self.features)))
        states.charge(headers.nbytes)
        return headers

    def _addresses(self, rows: pa.RecordBatch) -> Ints:
        """For each row, the address of its segment's first summary."""
        numbers = self._numbering.number(rows.select(self.by))
        if new := self._numbering.keys[len(self._firsts) :]:
            self._firsts = np.append(self._firsts, self.add_segments(new))
        return self._firsts[numbers]

    def _each_feature(self, firsts: Ints) -> Ints:
        return (firsts[:, None] + states.STATE.itemsize * np.arange(len(self.features))).ravel()

    def _all(self) -> Ints:
        return self._each_feature(np.fromiter(self._segments.values(), np.int64))

    def _chunks(self) -> list[slice]:
        """The summaries in runs of about equal work, or in one run if threads would not pay."""
        count = sum(headers.size for headers in self._headers)
        cells = sum(
            int(headers["count"].sum()) + headers.size + _WORTH_A_THREAD * np.count_nonzero(headers["grid"])
            for headers in self._headers
        )
        step = max(1, -(-count // min(4 * cores(), 1 + cells // _WORTH_A_THREAD)))
        return [slice(start, start + step) for start in range(0, count, step)]


def _release(arrays: list[Array]) -> None:
    for headers in arrays:
        states.charge(-headers.nbytes)
        if headers["width"].any():
            states.release(states.addresses_of(headers))
