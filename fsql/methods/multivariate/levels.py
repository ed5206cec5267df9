"""The first scan of a multi-column filter: each column's levels, and its test against chance."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from fsql.core.outcome import FeatureScore, Outcome
from fsql.core.task import Task
from fsql.execution.keep import FALSE_DISCOVERY_RATE, discoveries
from fsql.execution.scans import map_summaries
from fsql_udfs.accumulators.coding import Coding, Rule
from fsql_udfs.accumulators.summaries import Summaries
from fsql_udfs.binning.levels import BALANCED, check_bins, levels_of, mark_level_starts
from fsql_udfs.common.arrays import Bools, Floats, Ints
from fsql_udfs.common.layouts import DEFAULT_BINS, EXACT_CATEGORIES, MOST_WHOLE_NUMBERS
from fsql_udfs.scores import SCORES
from fsql_udfs.scores.scored import chance_p

_LEAST_ROWS_PER_LEVEL = 20
_UNIQUE_SHARE = 0.99
_POOLED = f"over {EXACT_CATEGORIES:,} categories: taken as an identifier"

# A column's grade in the test against chance: it passes Bonferroni's rule, only that of Benjamini and
# Hochberg, or neither.
CLEAR, LIKELY, UNRELATED = range(3)


class _Stats(NamedTuple):
    """What is kept of a column's summary, which may be large."""

    rule: Rule  # maps a value to the code of its level
    weights: Floats  # of its levels
    values: int  # distinct, NULL included
    p_value: float  # the p-value of being unrelated to the label
    rows: int
    skipped: int
    pooled: bool  # whether it has too many categories to list


class ColumnStats:
    """What the first scan finds. Positions are those of the task's features, followed by any label."""

    def __init__(self, task: Task, bins: int | None = None, binning: str = BALANCED) -> None:
        check_bins(bins)
        self.task = task = task.codes_as_levels()
        self.label = len(task.features)  # the label's position
        names = task.features if task.target is None else (*task.features, task.target)
        self._binning = bins, binning
        self._columns = columns = _scan_columns(replace(task, features=names), bins, binning)
        if task.target is not None and self._binning != (None, BALANCED):
            # The label always has the default bins, whatever the features have.
            (columns[-1],) = _scan_columns(replace(task, features=names[-1:]), None, BALANCED)
        self.rows, self.skipped = columns[-1].rows, columns[-1].skipped
        self.weight = float(columns[-1].weights.sum())
        self.coding = Coding(names, tuple(column.rule for column in columns), task.target, task.weight)
        self.ordered: Bools = np.array([task.table.columns[name].ordered for name in names])
        self.levels = np.array([len(column.weights) for column in columns])
        self.values = np.array([column.values for column in columns])
        self.pooled: Bools = np.array([column.pooled for column in columns])
        self.raw_p_values = [column.p_value for column in columns[: self.label]]  # NaN where there is no test
        self.p_values: Floats = np.fmin(self.raw_p_values, 1)

    @cached_property
    def many_levels(self) -> Bools:
        """The columns with so many levels for their rows that chance alone gives them much information."""
        rows, levels = max(self.rows, self.weight), self.levels
        thin = (levels > DEFAULT_BINS + 1) & (levels * _LEAST_ROWS_PER_LEVEL > rows)
        many = thin | (levels > MOST_WHOLE_NUMBERS + 1)
        default_levels = ~self.ordered | (self._binning == (None, BALANCED))
        return np.asarray((many & default_levels) | (~self.ordered & (levels > max(2, rows / 2))))

    @cached_property
    def entropies(self) -> Floats:
        """The entropy of each column's levels, in nats."""
        return np.array([entr(column.weights / self.weight).sum() for column in self._columns])

    @cached_property
    def identifiers(self) -> Bools:
        """The category columns in which hardly a value repeats, or that have too many to list."""
        unique = self.levels >= _UNIQUE_SHARE * max(self.rows, self.weight)
        return self.pooled | (~self.ordered & self.many_levels & unique)

    @property
    def chance_scale(self) -> float:
        """The factor that turns weights into rows for a test, so that the mean row counts at least once.

        Sampling weights already sum to the effective number of rows.
        """
        short = self.rows > self.weight and self.task.weight_kind != "sampling"
        return self.rows / self.weight if short else 1.0

    def grades(self) -> Ints:
        """For each feature: CLEAR, LIKELY or UNRELATED."""
        tested = (self.levels > 1)[: self.label] & ~self.identifiers[: self.label]
        likely = discoveries(self.p_values[None], tested[None], FALSE_DISCOVERY_RATE)[0]
        clear = self.p_values * tested.sum() <= FALSE_DISCOVERY_RATE
        return np.where(likely, np.where(clear, CLEAR, LIKELY), UNRELATED)

    def excluded(self, column: int, note: str, score: float | None = 0.0) -> FeatureScore:
        """The score of a feature that took no part, which ranks after all that did."""
        name = self.task.features[column]
        if not self.rows:
            return FeatureScore(name, note="no rows")
        if self.values[column] == 1:
            return FeatureScore(name, score, note="constant", constant=True)
        return FeatureScore(name, score, note=_POOLED if self.pooled[column] else note)

    def outcome(self, scores: list[FeatureScore]) -> Outcome:
        """An outcome that reports how many rows were used."""
        for row in scores:
            row.n = self.weight
        return Outcome(scores, self.rows, self.skipped)


def _scan_columns(task: Task, bins: int | None, binning: str) -> list[_Stats]:
    return map_summaries(task, partial(_stats_of, task=task, bins=bins, binning=binning))


def _stats_of(batch: Summaries, task: Task, bins: int | None, binning: str) -> list[_Stats]:
    is_start = mark_level_starts(batch, bins, binning)
    p_values = np.ones(len(batch))
    if task.target is not None:
        p_values = chance_p(SCORES["relevance"], batch, bins=bins, weight_kind=task.weight_kind)
    keys = np.split(batch.x_keys, batch.x_starts[1:-1])
    headers = batch.headers[["integers", "rows", "skipped"]]
    return [
        _Stats(Rule.of(levels, own, integers), levels.weights, len(own), p_value, rows, skipped, pooled)
        for levels, own, p_value, (integers, rows, skipped), pooled in zip(
            levels_of(batch, is_start),
            keys,
            p_values.tolist(),
            headers.tolist(),
            batch.pooled.tolist(),
            strict=True,
        )
    ]
