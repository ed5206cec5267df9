"""A table that is reached only through SQL."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fsql.common.progress import Progress
from fsql.engines.arrow.stream import reduce_batches
from fsql.engines.arrow.table import MemoryTable
from fsql.engines.base import HEAD_ROWS, MOST_CLASSES, Recoding, SampleRates, Summary, Table
from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn, uniform
from fsql.engines.sql.dialect import Dialect
from fsql.engines.sql.drawn import MOST_EQUAL, DrawnRows
from fsql.engines.sql.syntax import Node, sql
from fsql_udfs.accumulators.segments import Key, sizes_of
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.values import to_python
lazy from fsql.engines.sql.summaries import fill  # which imports this module

_SMALL_RESULT = 1 << 16  # bytes
_PREVIEW_ROWS = 5_000
_MOST_SORTED = 20_000_000  # rows times columns, that a warehouse may be asked to sort without need


class NeedsRows(Exception):
    """SQL cannot give this summary, so the rows must be streamed to the client."""


class TooLong(FsqlError):
    """A statement is past the database's limit, and was not sent. The caller may split it."""


@dataclass
class _Cache:
    """What earlier scans of a warehouse fetched. A table shares it with its filtered and recoded copies."""

    drawn: DrawnRows | None = None  # the last sample
    results: dict[Node, list[pa.Array]] = field(default_factory=dict)  # the small ones, by query
    preview: dict[SqlColumn, pa.Array] = field(default_factory=dict)
    previewed: tuple[tuple[Node, ...], str | None] | None = None  # the conditions and label of `preview`


class SqlTable(Table):
    """A table whose every operation is a query. A subclass sets the attributes below and implements `run`."""

    remote = True
    stored: dict[str, SqlColumn]  # every column that is not nested
    source: Node  # what follows FROM
    read_column: Callable[[str], Node]  # SQL that reads a source column as an integer, double or text
    progress: Progress
    scale = 1.0  # the real table's rows for each row here, when `explain` tries the statements on a sample
    _tests: tuple[Node, ...] = ()  # the conditions of WHERE

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.billed, self._cache = dialect, dialect.warehouse, _Cache()

    @abstractmethod
    def run(self, purpose: str, query: Node, types: Sequence[pa.DataType]) -> Generator[list[pa.Array]]:
        """Yield a query's result in batches, as one Arrow array for each of `types`.

        `purpose` is the comment that `explain` shows. A query without aggregates must keep the table's order.
        """

    def statement(self, query: Node) -> str:
        """A query as text. Raises `TooLong` if the database would refuse it."""
        text = self.dialect.render(query, self.source, self.read_column)
        if (size := len(text.encode())) > self.dialect.most_bytes:
            raise TooLong(
                f"This needs a statement of {size:,} bytes, and {self.dialect.title} takes "
                f"{self.dialect.most_bytes:,}. Use fewer columns, with features=, or make the source a view."
            )
        return text

    def select(self, *expressions: Node) -> Node:
        """A SELECT of `expressions` from these rows."""
        query = exp.Select(expressions=[node.copy() for node in expressions])
        query.from_(syntax.source(), copy=False)
        return query.where(syntax.all_of(self._tests), copy=False) if self._tests else query

    def only(self, *tests: Node) -> Self:
        """The rows that meet some conditions."""
        part = self._copy()
        part._tests = (*self._tests, *tests)
        return part

    def same_rows(self, other: SqlTable) -> bool:
        """Whether a copy of this table has the same conditions."""
        return self._tests == other._tests

    def usable(self, label: str | None, weight: str | None = None) -> Self:
        """The rows that have a label and a positive weight."""
        tests = ((":x IS NOT NULL", label), (":x > 0", weight))
        return self.only(*(sql(test, x=self.stored[name].value) for test, name in tests if name is not None))

    def weight(self, name: str | None) -> Node | None:
        """A weight column as a double, or None for rows without weights."""
        return None if name is None else self.stored[name].number

    def row_draw(self, columns: Sequence[SqlColumn], seed: int) -> Node:
        """A uniform number for each row, which is the same in every run.

        It is a hash of the row's position. A warehouse keeps no order, so there it is a hash of the row's
        `columns`, and of its position among the rows that are equal in them.
        """
        if self.dialect.warehouse:
            return _draw_of(syntax.hashed([c.value for c in columns], [c.storage for c in columns], 0), seed)
        return uniform([SqlColumn(sql("ROW_NUMBER() OVER ()"))], seed)

    def fetch(self, purpose: str, query: Node, types: Sequence[pa.DataType]) -> list[pa.Array]:
        """A query's whole result. Where scans are billed, a small result is kept for the rest of the run."""
        if self.billed and query in self._cache.results:
            return self._cache.results[query]
        batches = [[pa.array([], storage) for storage in types], *self.run(purpose, query, types)]
        result = [pa.concat_arrays(list(parts)) for parts in zip(*batches, strict=True)]
        if self.billed and sum(column.nbytes for column in result) < _SMALL_RESULT:
            self._cache.results[query] = result
        return result

    def reduce(self, accumulator: Summary) -> Summary:
        if (rows := self._in_memory(list(accumulator.columns))) is not None:
            return MemoryTable(rows, self.name).reduce(accumulator)
        filled = accumulator.empty()
        try:
            fill(self, filled)
        except NeedsRows:
            return self.stream(accumulator)
        return filled

    def _in_memory(self, columns: Sequence[str]) -> pa.Table | None:
        """Some columns of every row, if the last draw from a warehouse fetched them all."""
        last = self._cache.drawn
        label = next((name for name, one in self.stored.items() if last and one is last.label), None)
        drawn = self.drawn_before(columns, label)
        if drawn is None or drawn.sampling is not None or (label and self.count(label)[1]):
            return None
        return self._draw(columns, label, None)

    def stream(self, accumulator: Summary) -> Summary:
        """Fill an accumulator on the client, from rows that are fetched a batch at a time."""
        names = list(accumulator.columns)
        columns = [self.stored[name] for name in names]
        query = self.select(*(column.value for column in columns))
        purpose = "Stream columns into a summary that the client keeps"
        with closing(self.run(purpose, query, [column.storage for column in columns])) as parts:
            batches = (pa.record_batch(restored(columns, part), names) for part in parts)
            return reduce_batches(accumulator, batches, self.progress)

    def _count(self, label: str | None) -> tuple[int, int]:
        labelled = sql("COUNT(*)") if label is None else sql("COUNT(:x)", x=self.stored[label].value)
        found = self.fetch("Count the rows", self.select(labelled, sql("COUNT(*)")), [syntax.INTEGER] * 2)
        used, everything = (column[0].as_py() for column in found)
        return used, everything - used

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        column = self.stored[label]
        if column.storage == syntax.DOUBLE or (self.billed and column.continuous):  # this may spare a scan
            head = self.select(column.value.as_("x")).limit(HEAD_ROWS).subquery("fsql_rows")
            distinct = exp.select(sql("COUNT(DISTINCT x)")).from_(head)
            (found,) = self.fetch("Count the values in the first rows", distinct, [syntax.INTEGER])
            if found[0].as_py() > most:
                return None
        query = self.select(column.value, sql("COUNT(*)")).group_by("1").limit(most + 1)
        values, counts = self.fetch("Count each class", query, [column.storage, syntax.INTEGER])
        if len(values) > most:
            return None
        return dict(zip(to_python(column.restore(values)), counts.to_pylist(), strict=True))

    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        chosen = [self.stored[name] for name in columns]
        if not self.dialect.warehouse:
            stored = self.fetch(*self._sample(chosen, label, sampling), [c.storage for c in chosen])
            return pa.table(restored(chosen, stored), list(columns))
        weight = self.stored[sampling.weight] if sampling and sampling.weight else None
        drawn = self.drawn_before(columns, label)
        if not (drawn and drawn.covers(sampling, weight)):
            drawn = self._cache.drawn = self._draw_anew(chosen, label, sampling, weight)
        return pa.table(restored(chosen, drawn.take(chosen, sampling, weight)), list(columns))

    def _draw_anew(
        self,
        chosen: Sequence[SqlColumn],
        label: str | None,
        sampling: SampleRates | None,
        weight: SqlColumn | None,
    ) -> DrawnRows:
        """Draw from a warehouse, by a hash of each row and its number among equal rows.

        To number them, the server must sort every row. So a large table is first sampled by the hash alone,
        which takes all or none of a set of equal rows. That sample is used if it shows few equal rows.
        """
        own = None if label is None else self.stored[label]
        read = list(dict.fromkeys(filter(None, [*chosen, own, weight])))
        types = [*(column.storage for column in read), syntax.DOUBLE, syntax.INTEGER]

        def draw(by_hash_alone: bool) -> DrawnRows:
            *stored, draws, hashes = self.fetch(*self._sample(read, label, sampling, by_hash_alone), types)
            order = np.lexsort([hashes.to_numpy(), draws.to_numpy()])  # the same order in every run
            held = {column: values.take(order) for column, values in zip(read, stored, strict=True)}
            return DrawnRows(self._tests, own, weight, sampling, held, draws.to_numpy()[order], hashes)

        rows = self.count(label)[0] if sampling else 0
        if rows * len(read) > _MOST_SORTED:
            drawn = draw(by_hash_alone=True)
            if drawn.few_are_equal() and self._stands_for(drawn, rows):
                return drawn
        return draw(by_hash_alone=False)

    def _stands_for(self, drawn: DrawnRows, rows: int) -> bool:
        """Whether a sample is as large as it should be, and so has missed no large group of equal rows."""
        estimate, error = drawn.table_rows()
        return abs(estimate - rows) <= 4 * error

    def _sample(
        self,
        columns: Sequence[SqlColumn],
        label: str | None,
        sampling: SampleRates | None,
        by_hash_alone: bool = False,
    ) -> tuple[str, Node]:
        """A sample's purpose and query. On a warehouse, it also selects each row's random number and hash."""
        names = [f"c{place}" for place in range(len(columns))]
        query = self.usable(label).select(
            *(c.value.as_(name) for c, name in zip(columns, names, strict=True))
        )
        purpose = "Draw a sample" if sampling else "Read the rows, which are few enough not to need sampling"
        if sampling is None and not self.dialect.warehouse:
            return purpose, query
        rate = syntax.literal(sampling.rate if sampling else 1.0)
        if sampling and label is not None and sampling.rare:
            holds = self.stored[label].holds
            cases = [(holds(value), syntax.literal(own)) for value, own in sampling.rare.items()]
            rate = syntax.case(None, cases, rate)
        if sampling and sampling.weight is not None:
            rate = sql(":rate * :w", rate=rate, w=self.stored[sampling.weight].number)
        query.select(rate.as_("rate"), copy=False)
        seed, hashed = sampling.seed if sampling else 0, exp.column("h")
        if not self.dialect.warehouse:
            query.select(self.row_draw(columns, seed).as_("draw"), copy=False)
            return purpose, _over(query, *names).where("draw < rate", copy=False)
        row = syntax.hashed(list(map(exp.column, names)), [column.storage for column in columns], 0)
        draw = uniform([SqlColumn(hashed)], seed) if by_hash_alone else _draw_of(hashed, seed)
        query = _over(_over(query, "*", row.as_("h")), "*", draw.as_("draw"))
        if not by_hash_alone:
            return purpose, _over(query, *names, "draw", "h").where("draw < rate", copy=False)
        query = _over(query, "*", _number_among(hashed).as_("n")).where("draw < rate", copy=False)
        return purpose, _over(query, *names, "draw", "h").where(f"n <= {MOST_EQUAL}", copy=False)

    def drawn_before(self, columns: Sequence[str], label: str | None) -> DrawnRows | None:
        """The last draw from a warehouse, if it was of these rows and has these columns."""
        drawn = self._cache.drawn
        if drawn and drawn.tests == self._tests and drawn.label is self.stored.get(label or ""):
            return drawn if all(self.stored[name] in drawn.stored for name in columns) else None
        return None

    def keep_preview(self, sample: Mapping[str, pa.Array], label: str | None) -> None:
        """Keep a sample of the rows that have a label, for `preview`."""
        self._cache.preview = {self.stored[name]: values for name, values in sample.items()}
        self._cache.previewed = self._tests, label

    def keep_first_rows(self, columns: Sequence[str], label: str) -> None:
        """Keep the first rows that have a label for `preview`, where a sample would cost a scan."""
        read = [self.stored[name] for name in columns]
        query = self.usable(label).select(*(column.value for column in read)).limit(_PREVIEW_ROWS)
        values = self.fetch("Look at some rows", query, [column.storage for column in read])
        self.keep_preview(dict(zip(columns, values, strict=True)), label)

    def preview(self, columns: Sequence[str], label: str | None) -> Table:
        sample, chosen = self._cache.preview, [self.stored[name] for name in columns]
        if self._cache.previewed != (self._tests, label) or not all(column in sample for column in chosen):
            return self
        return MemoryTable(pa.table(restored(chosen, [sample[c] for c in chosen]), list(columns)), self.name)

    def keep_class_counts(self, label: str, counts: dict[Any, int] | None) -> None:
        """Record what `class_counts` would find."""
        self._counted.setdefault((label, MOST_CLASSES), counts)

    def _recoded(self, recodings: Mapping[str, Recoding]) -> Self:
        copied = self._copy()
        copied.stored = self.stored | {
            name: self.stored[name].recoded(one) for name, one in recodings.items()
        }
        return copied

    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        columns = [self.stored[name] for name in by]
        query = self.select(sql("COUNT(*)"), *(column.value for column in columns))
        query = query.group_by(*map(str, range(2, len(by) + 2)), copy=False)
        counts, *values = self.fetch(
            "Count each segment", query, [syntax.INTEGER, *(c.storage for c in columns)]
        )
        return sizes_of([counts, *restored(columns, values)])

    def segment(self, by: Sequence[str], key: Key) -> Self:
        return self.only(self._in_segment(by, key))

    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Self:
        draw = uniform([self.stored[name] for name in by], 0)
        in_batch = sql("FLOOR(:draw * :count) = :number", draw=draw, count=count, number=number)
        return (self.only(in_batch) if count > 1 else self).without_segments(by, without)

    def without_segments(self, by: Sequence[str], keys: Sequence[Key]) -> Self:
        """The rows of all other segments."""
        return self.only(*(sql("NOT COALESCE(:x, FALSE)", x=self._in_segment(by, key)) for key in keys))

    def _in_segment(self, by: Sequence[str], key: Key) -> Node:
        return syntax.all_of([self.stored[name].holds(value) for name, value in zip(by, key, strict=True)])

    def sample_distinct(self, columns: Sequence[SqlColumn], weight: Node, rate: float) -> list[pa.Array]:
        """Sample the distinct rows of some columns by a hash of their values, so whatever their order.

        Returns the columns, and then the aggregate `weight` of each distinct row.
        """
        values = [column.value for column in columns]
        drawn = self.only(sql(":draw < :rate", draw=uniform(columns, 0), rate=rate))
        query = drawn.select(*values, weight).group_by(*map(str, range(1, len(columns) + 1)), copy=False)
        types = [*(column.storage for column in columns), syntax.DOUBLE]
        return self.fetch("Sample the numeric columns, to see which have many values", query, types)


def _over(query: Node, *expressions: Node) -> Node:
    """A SELECT from a query."""
    return exp.select(*expressions).from_(query.subquery("fsql_rows", copy=False), copy=False)


def _draw_of(hashed: Node, seed: int) -> Node:
    """A uniform number for each row, from its hash and its position among the rows with that hash."""
    return uniform([SqlColumn(hashed), SqlColumn(_number_among(hashed))], seed)


def _number_among(hashed: Node) -> Node:
    return sql("ROW_NUMBER() OVER (PARTITION BY :h ORDER BY :h)", h=hashed)


def restored(columns: Sequence[SqlColumn], stored: Sequence[pa.Array]) -> list[pa.Array]:
    """Some columns of a result, in their Arrow types."""
    return [column.restore(values) for column, values in zip(columns, stored, strict=False)]
