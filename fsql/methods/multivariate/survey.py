"""The first pass: each column's levels, and which columns can be taken at face value."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fsql.methods.base import FeatureScore, Outcome, Task
from fsql_udfs.arrays import Bools
from fsql_udfs.coding import Coding, Rule
from fsql_udfs.layouts import DEFAULT_BINS, MOST_WHOLE_NUMBERS
from fsql_udfs.levels import BALANCED, check_bins, levels_of
from fsql_udfs.scan import Scan
from fsql_udfs.scores import SCORES
from fsql_udfs.scores.chance import expected_mi
from fsql_udfs.scores.scored import compute
from fsql_udfs.summaries import values_of

NOISE = "no better than chance"
_FEW_ROWS_A_LEVEL = 20
_UNIQUE_SHARE = 0.99
_STANDARD_ERRORS = 3.0


class Survey:
    """Positions are those of the task's features. The label, if there is one, follows them."""

    def __init__(self, task: Task, bins: int | None = None, binning: str = BALANCED) -> None:
        check_bins(bins)
        self.task = task
        self.label = len(task.features)
        names = task.features if task.target is None else (*task.features, task.target)
        scan = Scan(names, task.target, task.weight)
        self._summaries = summaries = task.table.summarise(scan)
        self._binning = bins, binning
        self._levels = levels = levels_of(summaries, bins, binning)
        if task.target is not None and self._binning != (None, BALANCED):
            (levels[-1],) = levels_of(summaries[self.label])
        self.rows, self.skipped = int(summaries.headers["rows"][-1]), int(summaries.headers["skipped"][-1])
        self.weight = float(levels[-1].weights.sum())
        self.coding = Coding(names, tuple(map(Rule.of, levels)), task.target, task.weight)
        self.ordered: Bools = np.array([task.table.columns[name].ordered for name in names])
        self.levels = np.array([len(column.keys) for column in levels])
        self.values = np.diff(summaries.x_starts)  # distinct, NULL included

    @cached_property
    def thin(self) -> Bools:
        """The columns with so many levels for their rows that chance alone gives them much information."""
        rows, levels = max(self.rows, self.weight), self.levels
        many = (levels > MOST_WHOLE_NUMBERS + 1) | (
            (levels > DEFAULT_BINS + 1) & (levels * _FEW_ROWS_A_LEVEL > rows)
        )
        unbinned = ~self.ordered | (self._binning == (None, BALANCED))
        return np.asarray((many & unbinned) | (~self.ordered & (levels > max(2, rows / 2))))

    @cached_property
    def identifiers(self) -> Bools:
        """The category columns in which hardly a value repeats."""
        return ~self.ordered & self.thin & (self.levels >= _UNIQUE_SHARE * max(self.rows, self.weight))

    @property
    def chance_scale(self) -> float:
        """What to multiply weights by to judge chance: rows whose weights sum to less count as rows."""
        return self.rows / self.weight if self.rows > self.weight else 1.0

    def beats_chance(self, column: int) -> bool:
        """Whether a column tells clearly more about the label than a shuffled copy of it would."""
        (bins, binning), scale = self._binning, self.chance_scale
        (found,) = compute(SCORES["mi"], self._summaries[column], bins=bins, binning=binning)
        expected = expected_mi(self._levels[column].weights * scale, self._levels[self.label].weights * scale)
        error = np.sqrt(expected / (self.weight * scale))  # as for a chi-square statistic
        return bool(found["value"] > expected + _STANDARD_ERRORS * error)

    def with_numbers(self) -> Coding:
        """The coding, with each ordered column's centre and unit: a middle value, and half the range."""
        summaries, rules = self._summaries, list(self.coding.rules)
        for column in np.flatnonzero(self.ordered):
            keys = summaries.x_keys[summaries.x_starts[column] : summaries.x_starts[column + 1]]
            values = values_of(keys, summaries.headers["integers"][column])
            if len(values := values[np.isfinite(values)]):
                unit = float(max(values[-1] / 2 - values[0] / 2, np.finfo(float).tiny))
                rules[column] = replace(rules[column], centre=float(values[len(values) // 2]), unit=unit)
        return replace(self.coding, rules=tuple(rules))

    def set_aside(self, column: int, note: str, score: float | None = 0.0) -> FeatureScore:
        """The row of a feature that took no part, which ranks after all that did."""
        name = self.task.features[column]
        if not self.rows:
            return FeatureScore(name, note="no rows")
        if self.values[column] == 1:
            return FeatureScore(name, score, note="constant", constant=True)
        return FeatureScore(name, score, note=note)

    def outcome(self, scores: list[FeatureScore]) -> Outcome:
        """An outcome that reports how many rows were used."""
        for row in scores:
            row.n = self.weight
        return Outcome(scores, self.rows, self.skipped)
