"""What a method is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Self

from fsql.common.progress import Progress
from fsql.engines.base import Recoding, SummarySource, Table
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.layouts import CODE_VALUES


@dataclass(frozen=True)
class Task:
    """One run's data. Every column name is checked, and spelt as the table spells it."""

    table: SummarySource
    features: tuple[str, ...]  # in table order; never nested, never empty
    target: str | None = None
    weight: str | None = None
    seed: int = 0
    k: int | None = None  # how many features the user will keep, if that is a count or a fraction
    progress: Progress = field(default_factory=Progress)
    # `fsql.execution.columns` decides the rest. For a one-column score, the first two may stay None.
    problem: str | None = None  # "classification" or "regression"
    weight_kind: str | None = None  # "frequency" or "sampling"
    positive: Any = None  # if set, the label has been recoded to whether it is this class
    missing: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # the codes of each feature
    # What `load_rows` fetched last. Copies of the task share it, so that a later step need not fetch again.
    loaded: list[Any] = field(default_factory=list, compare=False, repr=False)

    @property
    def label(self) -> str:
        """The target of a supervised method."""
        assert self.target is not None
        return self.target

    @property
    def classification(self) -> bool:
        """Whether the label holds classes."""
        return self.problem == "classification"

    @property
    def row_table(self) -> Table:
        """`table`, for a step that needs the rows themselves and not only their summaries."""
        if not isinstance(self.table, Table):
            raise FsqlError(
                "Stored summaries hold no rows, and cannot be recoded. Use a one-column method, "
                "and give missing=, categorical=, positive= and problem= to add."
            )
        return self.table

    def recoded(self, recodings: Mapping[str, Recoding]) -> Self:
        """The task with some columns changed as they are read."""
        return replace(self, table=self.row_table.recoded(recodings)) if recodings else self

    def codes_as_nulls(self) -> Self:
        """The task for a method that measures values: each missing code is NULL."""
        recodings = {name: Recoding(dict.fromkeys(codes)) for name, codes in self._codes().items()}
        return replace(self.recoded(recodings), missing={})

    def codes_as_levels(self) -> Self:
        """The task for a method that counts levels: each missing code is a level of its own.

        A number becomes one of `CODE_VALUES`, which no binning pools. A date becomes NULL.
        """
        recodings = {}
        for name, codes in self._codes().items():
            if (kind := self.table.columns[name]).ordered:
                replacements = CODE_VALUES if kind is Kind.NUMBER else repeat(None)
                recodings[name] = Recoding(dict(zip(codes, replacements, strict=False)))
        return replace(self.recoded(recodings), missing={})

    def _codes(self) -> dict[str, tuple[Any, ...]]:
        return {name: self.missing[name] for name in self.features if name in self.missing}
