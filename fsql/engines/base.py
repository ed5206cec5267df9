"""What the methods ask of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from fsql.progress import Progress
from fsql_udfs.accumulator import Accumulator
from fsql_udfs.kinds import Kind

if TYPE_CHECKING:
    from fsql_udfs.scan import Scan
    from fsql_udfs.summaries import Summaries

Summary = TypeVar("Summary", bound=Accumulator)


class Table(ABC):
    """A source of rows inside one database."""

    name: str  # how to find the source again; stored with a run, so it never holds a credential
    columns: dict[str, Kind]  # in table order
    remote = False  # whether rows would have to cross a network to reach this process

    @abstractmethod
    def reduce(self, accumulator: Summary) -> Summary:
        """An accumulator like this empty one that has seen every row."""

    @abstractmethod
    def class_counts(self, label: str | None, most: int) -> dict[Any, int] | None:
        """Rows for each value of `label`, with None for NULL and NaN; None past `most` values.

        Without a label, all rows are counted under the key True.
        """

    @abstractmethod
    def draw(
        self, columns: Sequence[str], label: str | None, rates: Mapping[Any, float] | float, seed: int
    ) -> pa.Table:
        """Rows that have a label, each kept with the rate of its class, or with one rate for all.

        The same table and seed give the same rows, in the table's order where it has one.
        """

    @abstractmethod
    def count(self, label: str | None = None) -> tuple[int, int]:
        """The rows that have a label, and the rows whose label is NULL or NaN."""

    @abstractmethod
    def segments(self, by: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], "Table"]]:
        """Each combination of values in `by`, ascending with NULL last, and its rows."""

    def summarise(self, scan: "Scan") -> "Summaries":
        """One summary for each feature of an empty `scan`."""
        return self.reduce(scan).summaries()


class Engine(ABC):
    """A database: finds sources, and stores results."""

    @abstractmethod
    def close(self) -> None:
        """Close what this engine opened, and nothing that it was given."""

    @abstractmethod
    def open(self, source: Any, progress: Progress, **read_options: Any) -> AbstractContextManager[Table]:
        """A source as a table, for the length of one run."""

    @abstractmethod
    def describe(self, name: str) -> dict[str, Kind] | None:
        """The columns of a stored table, or None if nothing has that name. A view is an error."""

    @abstractmethod
    def append(self, name: str, rows: pa.Table, replacing: Mapping[str, Sequence[Any]] | None = None) -> None:
        """Add rows to a table, creating it if need be, all or nothing.

        Rows whose columns hold one of the values listed in `replacing` are deleted in the same transaction.
        """

    @abstractmethod
    def fetch(
        self,
        name: str,
        where: Mapping[str, Sequence[Any]] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pa.Table:
        """The rows of a stored table whose columns hold one of the values listed in `where`."""

    @abstractmethod
    def create_view(self, name: str, table: Table, columns: Sequence[str], replace: bool) -> None:
        """Create a view of some columns of a table that this engine opened."""
