"""What the unsupervised methods share: a raw table as points, and scores back on its columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fsql.common.checks import flag, positive, whole
from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.rows import Rows, load_rows
from fsql.core.task import Task
from fsql.learn.encoding import MOST_LEVELS, common_levels
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.graphs.graph import KERNELS, Graph, neighbour_graph
from fsql_udfs.graphs.points import Points, as_points

MOST_CLUSTERS = 200
_MOST_NEIGHBORS = 1_000
_CATEGORY_STRETCH = 1 / 3
_LEVEL_CELLS = 16_000_000  # rows times 0/1 columns; past this, each category keeps fewer levels
_FEWEST_LEVELS = 3


@dataclass(frozen=True)
class GraphOptions:
    """A user's description of a neighbour graph, checked."""

    neighbors: int
    kernel: str
    width: float | None
    self_loops: bool

    @classmethod
    def of(cls, neighbors: Any, kernel: Any, width: Any, self_loops: Any) -> GraphOptions:
        """Check each option."""
        kernel = choose("kernel", kernel, KERNELS)
        if width is not None and kernel != "heat":
            raise FsqlError(f"width belongs to the heat kernel; leave it out with kernel={kernel!r}.")
        return cls(
            whole("neighbors", neighbors, 1, _MOST_NEIGHBORS),
            kernel,
            None if width is None else positive("width", width),
            flag("self_loops", self_loops),
        )

    def graph(self, points: Points) -> Graph:
        """The graph of two or more points."""
        kernel = KERNELS.index(self.kernel)
        graph = neighbour_graph(points, self.neighbors, kernel, self.width or 0.0, self.self_loops)
        if self.width is not None and not np.any(graph.heads != graph.tails):
            raise FsqlError(f"With width={self.width:g} every edge has weight 0; raise it or leave it out.")
        return graph


@dataclass(frozen=True)
class PointSet:
    """A table's rows as points. A category is a 0/1 column for each of its commonest levels."""

    rows: Rows
    points: Points
    source: Ints  # for each column that the points were made from, the position of its feature

    @classmethod
    def load(cls, task: Task, standardise: Any, max_rows: int) -> PointSet:
        """The task's rows, or a sample of them."""
        standardise = flag("standardise", standardise)
        rows = load_rows(task, max_rows)
        x, source = rows.x, np.arange(len(task.features))
        if rows.categorical.any():
            most = max(_FEWEST_LEVELS, _LEVEL_CELLS // max(1, len(x) * int(rows.categorical.sum())))
            most, categories = min(most, MOST_LEVELS), np.flatnonzero(rows.categorical)
            levels = {at: np.array(common_levels(x[:, at], rows.weights, most)) for at in categories}
            source = np.repeat(source, [len(levels.get(at, [0])) for at in source])
            x = x.T[source].T
            for at, codes in levels.items():
                x[:, source == at] = _marks(rows.x[:, at], codes)
        return cls(rows, as_points(x, rows.weights, source, standardise), source)

    @property
    def owner(self) -> Ints:
        """For each column of the points, the position of the first feature that has it."""
        return self.source[self.points.original]

    def for_distances(self) -> Points:
        """The points for measuring distances, in which a category counts for less than a number.

        At full size, any category would be a set of perfect clusters, whatever the other columns say.
        """
        categorical = self.rows.categorical[self.owner]
        if not categorical.any():
            return self.points
        return self.points._replace(x=self.points.x * np.where(categorical, _CATEGORY_STRETCH, 1))

    def lengths(self, loadings: Floats) -> Floats:
        """For each feature, the Euclidean length of the loadings of its columns."""
        return np.sqrt(np.bincount(self.owner, loadings**2, len(self.rows.features)))

    def outcome(self, values: Floats | None, **details: Any) -> Outcome:
        """Report a value for each feature, with notes on those that have none or repeat another."""
        names, place, owner = self.rows.features, self.points.place, self.owner
        varies = np.zeros(len(names), np.bool_)
        varies[self.source[place >= 0]] = True
        stand_in = np.arange(len(names))
        stand_in[self.source[place >= 0]] = owner[place[place >= 0]]
        stand_in[owner] = owner
        scores = []
        for at, name in enumerate(names):
            if values is None or not varies[at]:
                unique = self.rows.categorical[at] and len(np.unique(self.rows.x[:, at])) > 1
                note = "no category occurs twice" if unique else "constant"
                scores.append(FeatureScore(name, note=note, constant=not unique))
            elif np.isnan(values[at]):
                scores.append(FeatureScore(name, note="does not vary among the rows that the graph joins"))
            else:
                repeats = None if stand_in[at] == at else f"duplicate of {names[stand_in[at]]}"
                scores.append(FeatureScore(name, float(values[at]), note=repeats))
        return self.rows.outcome(scores, details={"distinct_rows": len(self.points.x), **details})


def _marks(column: Floats, codes: Floats) -> Bools:
    """Which rows hold each code; NaN is one."""
    return np.asarray((column[:, None] == codes) | (np.isnan(column[:, None]) & np.isnan(codes)))
