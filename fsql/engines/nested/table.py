"""A table whose nested columns are expanded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from typing import Any, Self

import pyarrow as pa

from fsql.common.values import as_list
from fsql.engines.arrow.stream import batch_rows
from fsql.engines.base import Part, Recoding, SampleRates, Summary, Table
from fsql.engines.nested.items import Items, Occurrences, Vocabulary, layout_of
from fsql_udfs.accumulators.segments import Key
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.kinds import Kind, kind_of

_MOST_DENSE = 2_000  # items that a method may read as plain columns

Group = tuple[list[str], Items]  # some items, and the name of each as a column


def expanded(table: Table, expand: Any, exclude: Any = None, like: Any = None) -> Table:
    """The table that the option `expand` asks for. If `like` is an expanded table, its items are used."""
    if expand is None or expand is False:
        return table
    asked = [] if expand is True else [choose("column", name, table.columns) for name in as_list(expand)]
    if plain := [name for name in asked if table.columns[name] is not Kind.NESTED]:
        raise FsqlError(
            f"Column {plain[0]!r} is no struct, map or list, so it cannot be expanded. "
            "To score the words of a text, split it into a list in a query."
        )
    left_out = {str(name).casefold() for name in as_list(exclude)}
    waiting = list(dict.fromkeys(asked)) if expand is not True else list(table.columns)
    children: dict[str, list[str]] = {}
    layouts = []
    for name in waiting:  # which grows by the fields of each struct
        if table.columns[name] is not Kind.NESTED or name.casefold() in left_out:
            continue
        arrow = table.arrow_type(name)
        if pa.types.is_struct(arrow) and arrow.num_fields and all(arrow.names):
            children[name] = _new_names(table.columns, name, arrow.names)
            fields = (Part(name, "struct", field) for field in arrow.names)
            table = table.with_parts(dict(zip(children[name], fields, strict=True)))
            waiting += children[name]
        elif layout := layout_of(name, arrow):
            layouts.append(layout)
        elif name in asked:
            raise FsqlError(
                f"Column {name!r} cannot be expanded. Items and keys must be text, integers or dates, and a "
                "map's values numbers, booleans or text. Convert it in a query."
            )
    if isinstance(like, ExpandedTable):
        found = {items.layout.column: items.keys for _, items in like.groups}
    else:
        found = table.reduce(Vocabulary([layout.column for layout in layouts])).found if layouts else {}
    groups, taken = [], set(table.columns)
    for layout in layouts:
        keys = found.get(layout.column, pa.array([], pa.string())).sort()
        children[layout.column] = names = _new_names(taken, layout.column, keys.cast(pa.string()).to_pylist())
        taken.update(names)
        groups += [(names, Items(layout, keys))] if names else []
    return ExpandedTable(table, groups, children)


def _new_names(taken: Iterable[str], column: str, keys: Sequence[str]) -> list[str]:
    names = [f"{column}.{key}" for key in keys]
    if len(set(names)) < len(names) or not set(names).isdisjoint(taken):
        ((name, _),) = Counter([*taken, *names]).most_common(1)
        raise FsqlError(f"Expanding {column!r} would give two columns the name {name!r}. Rename one with AS.")
    return names


class ExpandedTable(Table):
    """The columns of `base`, which has the fields of its structs already, and then a column for each item."""

    def __init__(self, base: Table, groups: Sequence[Group], children: Mapping[str, Sequence[str]]) -> None:
        self.base, self.groups, self.children = base, groups, children
        self.name, self.categories = base.name, base.categories
        self.remote, self.billed = base.remote, base.billed
        self.items: dict[str, Kind] = {}
        for names, items in groups:
            self.items |= dict.fromkeys(names, kind_of(items.absent.type))
        self.columns = base.columns | self.items
        self._recodings: dict[str, tuple[Recoding, ...]] = {}  # of items

    def grouped(self, columns: Iterable[str]) -> Iterator[Group]:
        """The items among some columns, in groups that share their source column and their recodings."""
        wanted = set(columns)
        for names, items in self.groups:
            if not self._recodings and wanted.issuperset(names):
                yield names, items
                continue
            alike = defaultdict(list)
            for position, name in enumerate(names):
                if name in wanted:
                    alike[repr(self._recodings.get(name))].append(position)
            for positions in alike.values():
                recodings = self._recodings.get(names[positions[0]], ())
                yield [names[position] for position in positions], items.only(positions, recodings)

    def commonest(self, columns: Iterable[str], most: int) -> list[str]:
        """Of the items among some columns, those that most rows have."""
        counts: dict[str, int] = {}
        for names, items in self.grouped(columns):
            counts.update(zip(names, self.base.reduce(Occurrences(items)).counts.tolist(), strict=True))
        return nlargest(most, counts, key=counts.__getitem__)

    def in_engine(self, columns: Sequence[str]) -> Table:
        """`base`, with the items among some columns computed by its engine, as a view needs them."""
        parts = {
            name: replace(items.layout, key=key)
            for names, items in self._densifier(columns).groups
            for name, key in zip(names, items.keys.cast(pa.string()).to_pylist(), strict=True)
        }
        return self.base.with_parts(parts) if parts else self.base

    def reduce(self, accumulator: Summary) -> Summary:
        densifier = self._densifier(accumulator.columns)
        if not densifier.groups:
            return self.base.reduce(accumulator)
        filled: Summary = self.base.reduce(_DenseAccumulator(densifier, accumulator)).inner
        return filled

    def preview(self, columns: Sequence[str], label: str | None) -> Table:
        return self if self.groups else self.base.preview(columns, label)

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        densifier = self._densifier(columns)
        rows = self.base._draw(densifier.sources, label, sampling)
        if not densifier.groups:
            return rows
        empty = pa.record_batch([pa.nulls(0, field.type) for field in rows.schema], rows.schema)
        return pa.Table.from_batches(map(densifier.apply, rows.combine_chunks().to_batches() or [empty]))

    def _densifier(self, columns: Sequence[str]) -> _Densifier:
        if (count := sum(name in self.items for name in columns)) > _MOST_DENSE:
            raise FsqlError(
                f"This would write out {count:,} sparse features as plain columns, and the limit is "
                f"{_MOST_DENSE:,}. Narrow them first with auto or a one-column score such as chi2, "
                "and pass its choice as features=."
            )
        return _Densifier(columns, list(self.grouped(columns)) if count else [])

    def _count(self, label: str | None) -> tuple[int, int]:
        return self.base.count(label)

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        return self.base.class_counts(label, most)

    def _recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        copied = self._on(self.base.recoded({n: one for n, one in recodings.items() if n not in self.items}))
        copied._recodings = self._recodings | {
            name: (*self._recodings.get(name, ()), one)
            for name, one in recodings.items()
            if name in self.items
        }
        return copied

    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        return self.base.segment_sizes(by)

    def segment(self, by: Sequence[str], key: Key) -> Table:
        return self._on(self.base.segment(by, key))

    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Table:
        return self._on(self.base.segment_batch(by, number, count, without))

    def _on(self, base: Table) -> Self:
        copied = self._copy()
        copied.base = base
        return copied


@dataclass
class _Densifier:
    """Turns rows of `sources` into rows of `columns`, in which the items are plain columns."""

    columns: Sequence[str]
    groups: Sequence[Group]

    @cached_property
    def sources(self) -> list[str]:
        source_of = {name: items.layout.column for names, items in self.groups for name in names}
        return list(dict.fromkeys(source_of.get(name, name) for name in self.columns))

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = dict(zip(self.sources, batch.columns, strict=True))
        for names, items in self.groups:
            arrays.update(zip(names, items.dense(arrays[items.layout.column]), strict=True))
        return pa.record_batch([arrays[name] for name in self.columns], list(self.columns))


@dataclass
class _DenseAccumulator:
    """Passes rows to another accumulator, making their items dense a few rows at a time."""

    densifier: _Densifier
    inner: Any

    @property
    def columns(self) -> list[str]:
        return self.densifier.sources

    def empty(self) -> Self:
        return replace(self, inner=self.inner.empty())

    def update(self, batch: pa.RecordBatch) -> None:
        size = batch_rows(len(self.densifier.columns))
        for start in range(0, len(batch), size):
            self.inner.update(self.densifier.apply(batch.slice(start, size)))

    def merge(self, other: Self) -> None:
        self.inner.merge(other.inner)
