"""Keeping only a sample's worth of a table function's rows, for a method that will ask for no more."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from fsql.engines.base import HEAD_ROWS, MOST_CLASSES, RowsGoneError, Summary, Table
from fsql.engines.memory import ArrowTable, Read, as_classes
from fsql.rows import RARE_CLASS_ROWS, rows_to_draw
from fsql_udfs.arrays import Ints
from fsql_udfs.errors import FsqlError
from fsql_udfs.native.sieves import Sieve
from fsql_udfs.native.sifting import PLACES
from fsql_udfs.summaries import values_of
from fsql_udfs.values import to_python

_LAST_LOOK = 1 << 22  # rows
_ANY_NUMBER = 1 << 40  # of rows


class Sifting:
    """Watches the first rows, and narrows a sieve once it is clear which sample the method will draw.

    A `fickle` method would want every row if later values of its label turned classes into a regression.
    """

    def __init__(self, sieve: Sieve, schema: pa.Schema, name: str, seed: int, fickle: bool) -> None:
        self.sieve, self._schema, self._name, self._seed, self._fickle = sieve, schema, name, seed, fickle
        self._marks: list[Ints] | None = []  # of the rows that were kept; None if all will be
        self._size, self._next_look, self._counts = 0, HEAD_ROWS // 2, np.zeros(PLACES, np.int64)

    def note(self, marks: pa.Array, run: Callable[[Table], Any]) -> None:
        """Take what the sieve said of the next rows that it kept. `run` starts the method on a table."""
        if self._marks is None:
            return
        self._marks.append(np.abs(marks.to_numpy()))  # a view would keep the whole batch alive
        if self._size or sum(self.sieve.rows()) < self._next_look:
            return
        before, (_, self._counts) = self._counts, self.sieve.classes()
        size = _Rehearsal(self._schema, self.sieve).sample_asked_by(run)
        self._next_look *= 2
        if size and (not self._fickle or _settled(before, self._counts)):
            self._size = size
            self.sieve.narrow(rows_to_draw(size), RARE_CLASS_ROWS, self._seed)
        elif not size or self._next_look > _LAST_LOOK:
            self._marks = None

    def table(self, read: Read) -> Table:
        """What the method runs on, given the rows that were kept."""
        if not (self._marks and self._size):
            return ArrowTable(self._schema, read, self._name)
        marks = np.concatenate(self._marks)
        return _Sifted(self._schema, read, self._name, self.sieve, marks, self._size)


def _settled(before: Ints, now: Ints) -> bool:
    """Whether labels are too many for classes, or two or more have all come again and no new one has."""
    classes = int(np.count_nonzero(now))
    return classes > MOST_CLASSES or (classes > 1 and np.array_equal(before > 0, now > before))


class _AskedError(Exception):
    """Ends a rehearsal."""


class _Rehearsal(ArrowTable):
    """A very long table with the classes seen so far, which stops a method that asks for rows."""

    def __init__(self, schema: pa.Schema, sieve: Sieve) -> None:
        super().__init__(schema, self._stop, "")
        self._sieve, self._size = sieve, 0

    def sample_asked_by(self, run: Callable[[Table], Any]) -> int:
        """The size of the method's sample; 0 if it needs every row, or fails."""
        with suppress(_AskedError, FsqlError):
            run(self)
        return self._size

    def count(self, label: str | None = None) -> tuple[int, int]:
        return _ANY_NUMBER, 0

    def sample_size(self, most: int) -> int:
        self._size = most
        raise _AskedError

    def need_every_row(self) -> None:
        raise _AskedError

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        keys, counts = self._sieve.classes()
        values = values_of(keys) if self.columns[label].ordered else keys
        found = dict(zip(values[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
        return found if len(found) <= most else None

    @staticmethod  # a bound method would make a cycle, which would keep the sieve from the next run
    def _stop(names: list[str]) -> list[pa.RecordBatch]:
        raise _AskedError


class _Sifted(ArrowTable):
    """Counts the whole table and draws the samples that it would, of up to `size` rows."""

    def __init__(
        self, schema: pa.Schema, read: Read, name: str, sieve: Sieve, marks: Ints, size: int
    ) -> None:
        super().__init__(schema, read, name)
        self._sieve, self._marks, self._size = sieve, marks, size
        self._labelled = np.flatnonzero(marks >= PLACES)

    def sample_size(self, most: int) -> int:
        return min(most, self._size)

    def need_every_row(self) -> NoReturn:
        raise RowsGoneError(f"Only a sample of {self.name} was kept. Use the client instead.")

    def reduce(self, accumulator: Summary) -> Summary:
        self.need_every_row()

    def _count(self, label: str | None) -> tuple[int, int]:
        return self._sieve.rows() if label else (sum(self._sieve.rows()), 0)

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        (_, counts), (_, skipped) = self._sieve.classes(), self._sieve.rows()
        if len(places := np.flatnonzero(counts)) > most:
            return None
        examples = np.zeros(PLACES, np.int64)
        examples[self._marks[self._labelled] & (PLACES - 1)] = self._labelled
        labels = pa.chunked_array([as_classes(batch[0]) for batch in self._read([label])])
        values, found = to_python(labels.take(examples[places])), Counter[Any]({None: skipped})
        for value, count in zip(values, counts[places].tolist(), strict=True):
            found[value] += count
        return dict(+found)

    def _numbers(self, start: int, count: int) -> Ints:
        return self._marks[self._labelled[start : start + count]] // PLACES
