"""The interface between the methods and a database.

To add a database, make a folder with these two classes, and return the first from `engines.engine_for`.

1. An `Engine`. It sets `dialect`, and implements:
   - `_open` and `close`, to read sources;
   - `describe`, `append` and `fetch`, for score tables and stored summaries;
   - `create_view`.
2. A `Table`. It sets `name` and `columns`, and implements:
   - `reduce`, `_count` and `_class_counts`, which summarise all rows;
   - `_draw`, which fetches a sample;
   - `_recoded`, for options such as `missing=` and `positive=`;
   - `segment_sizes`, `segment` and `segment_batch`, for `by=`.
   For `expand=`, it may also implement `arrow_type` and `with_parts`.

A database that takes SQL needs neither, but only a module in `sql/dialects`. `arrow.table.ArrowTable` has all
of the second list, given a function that reads batches of rows.

NaN counts as NULL throughout. Raise the driver's errors as `DatabaseError`, so that credentials are cut from
them. `tests/support/engine_checks.py` holds checks that compare an engine's results with DuckDB's.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import pyarrow as pa

from fsql.common.progress import Progress
from fsql.common.secrets import redact_message, redact_source, redact_urls
from fsql_udfs.accumulators.base import Accumulator
from fsql_udfs.accumulators.segments import Key
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind

Summary = TypeVar("Summary", bound=Accumulator)
Filter = Mapping[str, Sequence[Any]]  # picks the rows in which each column holds one of its listed values
HEAD_ROWS = 16_384  # the first rows, which are enough to show that a label is continuous
MOST_CLASSES = 1_000  # a label with more values suits no classifier, and is sampled without regard to them
_NO_EXPANDING = (
    "expand= works on DuckDB, on data frames, and on Spark with fsql on its workers, but not here. "
    "Select the fields or items as plain columns in a query."
)
_EXPRESSION = re.compile(r"^\(|\w\(|'")  # in the name of a column that has no AS


@dataclass(frozen=True)
class Recoding:
    """How to change a column as it is read: first `replacements`, then at most one of the other fields."""

    replacements: Mapping[Any, float | None] = field(default_factory=dict)  # None is NULL
    text: bool = False  # numbers become categories
    equals: Any = None  # the column becomes whether it holds this value
    factor: float | None = None  # numbers are multiplied by it

    @property
    def gives_doubles(self) -> bool:
        """Whether some value is replaced by a number. Otherwise the replacements keep the column's type."""
        return any(value is not None for value in self.replacements.values())


@dataclass(frozen=True)
class Part:
    """A field of a struct, the value of a key in a map, or how often a list holds an item."""

    column: str
    container: str  # "struct", "list", "map", or "pairs": a list of structs with the fields key and value
    key: str  # as text, whatever its type
    absent: int | bool | None = None  # the value for a map that lacks the key


@dataclass(frozen=True)
class SampleRates:
    """Poisson sampling: a row's probability is the rate of its class times its weight."""

    rate: float
    rare: Mapping[Any, float]  # the classes that have a rate of their own
    seed: int
    weight: str | None


class DatabaseError(FsqlError):
    """An error from the database, whose text may quote the source or a connection string."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_urls(message))


class SummarySource(ABC):
    """Anything that can give summaries and counts of some rows: a table, or summaries stored earlier."""

    name: str  # how to find the source again; `Engine.open` cuts credentials from it
    columns: dict[str, Kind]  # in table order
    remote = False  # whether rows would have to cross a network to reach this process
    billed = False  # whether each scan is paid for; if so, a draw also serves later draws at lower rates
    categories: Sequence[str] = ()  # columns that the source marks as categories, whatever their type
    children: Mapping[str, Sequence[str]] = {}  # the columns that `expand=` made of each nested one
    items: Collection[str] = ()  # those of them that stand for a list's item or a map's key

    @abstractmethod
    def reduce(self, accumulator: Summary) -> Summary:
        """Return a new accumulator, with the settings of this empty one, that has seen every row."""

    @abstractmethod
    def _count(self, label: str | None) -> tuple[int, int]:
        """`count`, without the cache."""

    @abstractmethod
    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        """`class_counts`, without the cache."""

    def count(self, label: str | None = None) -> tuple[int, int]:
        """The number of rows that have a label, and the number whose label is NULL or NaN."""
        if (label, 0) not in self._counted:
            if classes := self._counted.get((label, MOST_CLASSES)):
                self._counted[label, 0] = sum(classes.values()) - classes.get(None, 0), classes.get(None, 0)
            else:
                self._counted[label, 0] = self._count(label)
        return cast(tuple[int, int], self._counted[label, 0])

    def class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        """The number of rows for each value of `label` (None for NULL and NaN); None past `most` values."""
        asked = label, max(most, MOST_CLASSES)
        if asked not in self._counted:
            self._counted[asked] = self._class_counts(*asked)
        counts = self._counted[asked]
        return None if counts is None or len(counts) > most else dict(counts)

    def with_children(self, column: str) -> list[str]:
        """A column, and all that `expand=` made of it."""
        found = [column]
        for name in found:
            found += self.children.get(name, ())
        return found

    @cached_property
    def _counted(self) -> dict[tuple[str | None, int], Any]:
        """Cached counts, by label and most classes, since several steps of a run ask for the same ones."""
        return {}


class Table(SummarySource):
    """Rows in one database, which can also be sampled, recoded and split into segments."""

    unredacted_name: str  # with any credentials, so only for SQL that has to run
    recoded_from: tuple[Table, Mapping[str, Recoding]] | None = None

    def draw(
        self,
        columns: Sequence[str],
        label: str | None,
        rates: Mapping[Any, float] | float,
        seed: int,
        weight: str | None = None,
    ) -> pa.Table:
        """Fetch a sample of the rows that have a label. A row's probability is its rate times its weight.

        `rates` is one number for all rows, or maps classes to rates, with the rate of all other classes under
        None. The same table and seed give the same rows, in the table's order where it has one.
        """
        rare = dict(rates) if isinstance(rates, Mapping) else {None: rates}
        rate = float(rare.pop(None))
        if weight is None and min([rate, *rare.values()]) >= 1:
            return self._draw(columns, label, None)
        return self._draw(columns, label, SampleRates(rate, rare, seed, weight))

    def preview(self, columns: Sequence[str], label: str | None) -> Table:
        """A table for a rough look at some columns: a sample that an earlier scan left, or else this one."""
        return self

    def recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        """The same rows with some columns changed as they are read. Nothing is fetched or written."""
        if not recodings:
            return self
        copied = self._recoded(recodings)
        copied.recoded_from = self, recodings
        copied.columns = self.columns | {
            name: Kind.CATEGORY if one.text else Kind.BOOLEAN
            for name, one in recodings.items()
            if one.text or one.equals is not None
        }
        return copied

    def arrow_type(self, column: str) -> pa.DataType:
        """The type in which `reduce` and `draw` give a nested column."""
        raise FsqlError(_NO_EXPANDING)

    def with_parts(self, parts: Mapping[str, Part]) -> Table:
        """The same rows, with a further column for each of some parts of nested columns.

        It is called before any recoding, and before the table is split into segments.
        """
        raise FsqlError(_NO_EXPANDING)

    @abstractmethod
    def segment_sizes(self, by: Sequence[str]) -> dict[Key, int]:
        """The number of rows for each combination of values in `by`, with None for NULL and NaN."""

    @abstractmethod
    def segment(self, by: Sequence[str], key: Key) -> Table:
        """The rows whose `by` columns hold the values in `key`."""

    @abstractmethod
    def segment_batch(self, by: Sequence[str], number: int, count: int, without: Sequence[Key]) -> Table:
        """Batch `number` of `count` batches, into which the segments are divided about evenly.

        No segment is split, and those in `without` are left out.
        """

    @abstractmethod
    def _draw(self, columns: Sequence[str], label: str | None, sampling: SampleRates | None) -> pa.Table:
        """Fetch some columns of the rows that have a label: all of them, or the sample that is described."""

    @abstractmethod
    def _recoded(self, recodings: Mapping[str, Recoding]) -> Table:
        """A copy of the table that reads some columns as `recodings` say. `recoded` sets their kinds."""

    def _copy(self) -> Self:
        """A copy without the cached counts, for a subclass to filter or recode."""
        copied = copy(self)
        vars(copied).pop("_counted", None)
        return copied


class Engine(ABC):
    """A database: finds sources, and stores results."""

    dialect: str  # as sqlglot names it

    @abstractmethod
    def close(self) -> None:
        """Close what this engine opened, and nothing that it was given."""

    @contextmanager
    def open(self, source: Any, progress: Progress, **read_options: Any) -> Iterator[Table]:
        """Open a source for the length of one run. Credentials are cut from its name and its errors."""
        text, opened = source if isinstance(source, str) else "", False
        try:
            with self._open(source, progress, **read_options) as table:
                text = table.unredacted_name = table.name
                table.name = redact_source(text, self.dialect)
                for column in table.columns:  # without AS, a column is named after its expression
                    if _EXPRESSION.search(column) and redact_message(column, text, self.dialect) != column:
                        raise FsqlError(f"The name of column {column} would be stored. Name it with AS.")
                opened = True
                yield table
        except FsqlError as error:
            if opened and not isinstance(error, DatabaseError):
                raise
            raise FsqlError(redact_urls(redact_message(str(error), text, self.dialect))) from None

    @abstractmethod
    def _open(self, source: Any, progress: Progress, **read_options: Any) -> AbstractContextManager[Table]:
        """Open a table name, a query or an object of this database.

        The table's `name` is the source as given. `read_options` are those of `fsql.files.ReadOptions`; see
        `refuse_file_options`.
        """

    def transaction(self) -> AbstractContextManager[None]:
        """Make the writes in a block all or nothing, if the database can. No other may be open."""
        return nullcontext()

    @abstractmethod
    def describe(self, name: str) -> dict[str, Kind] | None:
        """The columns of a stored table, or None if nothing has that name. A view is an error."""

    def has_table(self, name: str, schema: pa.Schema, what: str) -> bool:
        """Whether a table has this name. One that lacks a column of `schema` raises: it is not `what`."""
        columns = self.describe(name)
        if columns is not None and not set(schema.names) <= set(columns):
            raise FsqlError(f"Table {name!r} is not {what}, and is left as it is. Choose another name.")
        return columns is not None

    @abstractmethod
    def append(self, name: str, rows: pa.Table, replacing: Filter | None = None) -> None:
        """Add rows to a table, creating it if need be, all or nothing.

        The rows that `replacing` picks are deleted in the same transaction.
        """

    @abstractmethod
    def fetch(self, name: str, where: Filter | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of a stored table that `where` picks; by default with all columns."""

    @abstractmethod
    def create_view(self, name: str, table: Table, columns: Sequence[str], replace: bool) -> None:
        """Create a view of some columns of a table that this engine opened."""


def refuse_file_options(read_options: Mapping[str, Any]) -> None:
    """Raise if a source that is not a file was given an option of the file reader."""
    if given := read_options.keys() - {"missing"}:
        raise FsqlError(f"Option {min(given)!r} is for files in DuckDB, and this source is not one.")
