"""What a run found, and the ways to show and store it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fsql import display, store
from fsql.methods.base import FeatureScore
from fsql.run import Origin, Run, plain
from fsql_udfs.errors import FsqlError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Shown:
    """Whatever can be a table can be shown, exported and stored."""

    run: Run
    origin: Origin | None

    def to_arrow(self) -> pa.Table:
        raise NotImplementedError

    def parts(self) -> Sequence["Result"]:
        """The result of each segment; without `by=`, the only one."""
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """`to_arrow()` as a pandas data frame."""
        return self.to_arrow().to_pandas()

    def write(self, table: str) -> str:
        """Append this run to a score table, in one transaction, and return its `run_id`."""
        return store.write(self._origin().engine, table, self.run, self.parts())

    def _origin(self) -> Origin:
        if self.origin is None:
            raise FsqlError("This result is not tied to a database. Get it from a Client to store it.")
        return self.origin

    def _heading(self) -> str:
        return display.heading(self.run, self.parts())

    def __repr__(self) -> str:
        return display.as_text(self.to_arrow(), self._heading(), display.PREVIEW_ROWS)

    def _repr_html_(self) -> str:
        return display.as_html(self.to_arrow(), self._heading())


@dataclass(repr=False, eq=False)
class Result(_Shown):
    """The columns of a table, best first."""

    run: Run
    ranking: list[FeatureScore]
    selected: list[str]
    rows: int  # the rows used
    rows_skipped: int = 0  # the rows left out because their label is missing
    sampled_from: int | None = None  # the rows that could have been used, if `rows` are a sample
    subsets: dict[int, dict[str, Any]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    segment: dict[str, Any] = field(default_factory=dict)
    origin: Origin | None = None

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.run.method

    @property
    def scores(self) -> dict[str, float | None]:
        """The method's own number for each column, best first."""
        return {row.feature: row.score for row in self.ranking}

    @property
    def validation(self) -> dict[str, Any] | None:
        """The held-out estimate of a run made with `validate=True`."""
        return self.details.get("validation")

    def parts(self) -> Sequence["Result"]:
        return [self]

    def to_arrow(self) -> pa.Table:
        """A row for each column, best first."""
        return store.scores_table([self])

    def subsets_table(self) -> pa.Table:
        """A row for the best subset of each size, with its fold scores."""
        return pa.Table.from_pylist(
            [{"size": size, **plain(best)} for size, best in sorted(self.subsets.items())]
        )

    def to_json(self) -> str:
        """The whole result as JSON."""
        whole = {
            **self.run.describe(),
            "rows": self.rows,
            "selected": self.selected,
            "scores": self.to_arrow().to_pylist(),
            "subsets": self.subsets,
            "details": self.details,
        }
        return json.dumps(plain(whole), ensure_ascii=False)

    def create_view(self, name: str, keep: Sequence[str] = (), replace: bool = True) -> None:
        """Create a view of the source with the selected columns, the target and the columns in `keep`.

        An existing view is replaced unless `replace` is false. A table never is.
        """
        self._origin().create_view(name, self.selected, self.run.target, keep, self.segment, replace)

    def plot(self, **options: Any) -> "Figure":
        """A matplotlib picture of the result."""
        from fsql.report import plot

        return plot(self, **options)


@dataclass(repr=False, eq=False)
class Segments(_Shown, Mapping[Any, Result]):
    """A `Result` for each segment of a run with `by=`, keyed by its value (a tuple, for several columns)."""

    run: Run
    results: dict[Any, Result]
    origin: Origin | None = None

    def __getitem__(self, segment: Any) -> Result:
        return self.results[segment]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def scores(self) -> dict[Any, dict[str, float | None]]:
        """The scores of each segment."""
        return {segment: result.scores for segment, result in self.items()}

    @property
    def selected(self) -> dict[Any, list[str]]:
        """The selected columns of each segment."""
        return {segment: result.selected for segment, result in self.items()}

    def parts(self) -> Sequence[Result]:
        return list(self.results.values())

    def to_arrow(self) -> pa.Table:
        """The rows of all segments, behind the `by` columns."""
        parts = self.parts()
        table = store.scores_table(parts)
        for position, name in enumerate(parts[0].segment if parts else ()):
            values = pa.array([part.segment[name] for part in parts for _ in part.ranking])
            table = table.add_column(position, f"by_{name}" if name in table.column_names else name, values)
        return table


def gather(run: Run, parts: Sequence[Result], origin: Origin | None) -> Segments:
    """The results of a run's segments as one."""
    keys = [tuple(part.segment.values()) for part in parts]
    by_key = {key[0] if len(key) == 1 else key: part for key, part in zip(keys, parts, strict=True)}
    return Segments(run, by_key, origin)
