"""The search for the best subset under gradient boosting.

Forward selection finds columns that complement each other, and backward elimination finds those that work
only as a set. The better of the two is then improved by swaps, or shortened by dropping columns.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from fsql.methods.auto.booster import MANY_ROWS, Booster, Fit, Pair
from fsql.methods.auto.proposals import Proposals, find_pairs, split_gains
from fsql_udfs.common.arrays import Floats

POOL = 200  # columns that a search looks at
_ELIMINATION_START = 48  # columns
_SINGLE_STEPS = 10  # columns that are added one at a time, and the longest list that gets swaps
_KEEP_Z, _NEAR_COPY_Z = 1.0, 2.5  # standard errors by which a column must lower the loss, to stay in a list
_ALIKE, _NEAR_COPY = 0.5, 0.8  # squared rank correlations
_SWAP_Z = 0.5  # standard errors by which a swap must win


def most_promising_first(booster: Booster) -> tuple[list[int], dict[Pair, float]]:
    """All columns in order, and the pairs that matter only together. It also sets `booster.pairs`.

    Those pairs come first, then the columns that a model of all columns uses most, then the best alone.
    """
    alone = split_gains(booster, np.ascontiguousarray(booster.bins.T), booster.fit(()))
    by_own_gain = np.argsort(-alone, kind="stable").tolist()
    pairs = find_pairs(booster, by_own_gain)
    booster.pairs = list(pairs)
    gains = booster.boost(range(len(alone)), len(booster.folds) - 1)[1]
    used = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), POOL // 2)].tolist()
    return list(dict.fromkeys(chain(*pairs, used, by_own_gain))), pairs


class Search:
    """Searches the subsets of `pool` that hold `start`. Once `late()` is true, it finishes at once."""

    def __init__(
        self,
        booster: Booster,
        start: Sequence[int],
        pool: Sequence[int],
        pairs: Mapping[Pair, float],
        late: Callable[[], bool],
    ) -> None:
        self._booster, self._start, self._late = booster, start, late
        self._pool = list(dict.fromkeys([*start, *pool]))
        self._pairs = {pair: statistic for pair, statistic in pairs.items() if set(pair) <= set(self._pool)}
        self._proposals, self._large = Proposals(booster, self._pool), len(booster.weights) > MANY_ROWS
        self.tried: list[Fit] = []

    def best(self, k: int) -> Fit:
        """The best `k` columns."""
        self.tried += [*self._forward(k), *self._backward(k)]
        best = min(self.tried, key=lambda fit: (abs(len(fit.columns) - k), fit.loss))
        return self._swapped(best) if k <= _SINGLE_STEPS else best

    def shortest(self, score: Callable[[Sequence[int]], float], tol: float, most: int) -> Fit:
        """The fewest columns whose score is within `tol` of the best that up to `most` columns reach."""
        tried, without_columns = self.tried, self._booster.fit(()).loss
        for fit in self._forward(most):
            tried.append(fit)
            if len(tried) > 3:  # stop when three steps together have gained less than the tolerance
                earlier, latest = (min(fit.loss for fit in part) for part in (tried[:-3], tried[-3:]))
                if earlier - latest <= tol * max(without_columns - earlier, 0):
                    break
        tried += self._backward(len(min(tried, key=lambda fit: fit.loss).columns) // 2 + 1)
        if not any(score(fit.columns) > score(()) for fit in tried):  # as with the F1 of a very rare class
            score = self._booster.negative_loss
        scores = {fit.columns: score(fit.columns) for fit in tried if 0 < len(fit.columns) <= most}
        enough = good_enough(score(()), scores.values(), tol)
        passing = [fit for fit in tried if scores.get(fit.columns, -np.inf) >= enough]
        best = min(passing, key=lambda fit: (len(fit.columns), fit.loss), default=tried[0])
        for column in self._weakest(best, _SINGLE_STEPS):
            rest = [other for other in best.columns if other != column]
            if rest and (score(rest) >= enough or self._adds_by_luck(column, best, rest)):
                best = self._booster.fit(rest)
        return self._with_undecided(best, tol, min(most, 2 * len(best.columns)))

    def _adds_by_luck(self, column: int, fit: Fit, rest: Sequence[int]) -> bool:
        """Whether a column's gain may be chance. A near-copy must gain more, as it smooths its original."""
        needed = _NEAR_COPY_Z if self._overlap(column, rest) > _NEAR_COPY else _KEEP_Z
        return self._booster.z(fit, self._booster.fit(rest)) < needed

    def _overlap(self, column: int, others: Sequence[int]) -> float:
        """A column's greatest squared rank correlation with some others."""
        return float(self._proposals.overlap(column)[np.isin(self._pool, others)].max(initial=0))

    def _with_undecided(self, fit: Fit, tol: float, most: int) -> Fit:
        """Add each column for which there are too few rows to show that it adds less than `tol`.

        A list that was tuned to a small table scores better there than it will on new rows, so it ends
        too soon. Only a column that is clearly related to the label, and unlike those in the list, is added.
        """
        columns, estimates = list(fit.columns), self._proposals.estimates(fit, fit.columns)
        # By how many standard errors each gain is above `tol`. If by many, a refit has turned it down.
        lead = np.sqrt(np.maximum(estimates[0], 0)) - np.sqrt(max(tol * self._booster.chi_square(fit), 0))
        undecided = np.isfinite(estimates[0]) & (lead > -1) & (lead < 3)
        alone = self._proposals.estimates(self._booster.fit(()), ())[0]
        alone /= 1 + self._booster.rows.categorical[self._pool]  # target encoding doubles it by chance
        undecided &= alone > self._booster.by_chance
        for place in np.argsort(-sum(estimates), kind="stable"):
            column = self._pool[place]
            if undecided[place] and len(columns) < most and self._overlap(column, columns) < _ALIKE:
                columns.append(column)
        return self._booster.fit(columns)

    def _forward(self, most: int) -> Iterator[Fit]:
        """Longer and longer subsets. Each step refits a few proposals, and takes the most gain per column."""
        yield (fit := self._booster.fit(self._start))
        while (room := min(most, len(self._pool)) - len(fit.columns)) > 0:
            fits = self._booster.fit_each([*fit.columns, *move] for move in self._moves(fit, room))
            fit = min(fits, key=lambda new: (new.loss - fit.loss) / (len(new.columns) - len(fit.columns)))
            yield fit

    def _moves(self, fit: Fit, room: int) -> list[list[int]]:
        """Sets of at most `room` columns that are worth a refit beside those of `fit`."""
        size, estimates = len(fit.columns), self._proposals.estimates(fit, fit.columns)
        if self._late():
            return [self._batch(estimates[0], room)]
        step = size // 3 if self._large else size // 5 if size >= _SINGLE_STEPS else 1
        if step > 1:
            moves = [self._batch(one, min(step, room)) for one in estimates]
        else:
            moves = [[column] for column in self._leaders(estimates, 2 if self._large else 4 - size // 5)]
        for pair, statistic in self._pairs.items():
            new = [column for column in pair if column not in fit.columns]
            if 0 < len(new) <= room and statistic / len(new) > estimates[0].max():
                self._pairs[pair] /= 2  # if it loses, it waits until the other columns have less to offer
                return [*moves, new]
        return moves

    def _leaders(self, estimates: list[Floats], count: int) -> list[int]:
        """The best columns by each kind of estimate, taken in turn."""
        places = np.array([np.argsort(-one, kind="stable")[:count] for one in estimates]).T.ravel()
        leaders = dict.fromkeys(self._pool[at] for at in places if np.isfinite(estimates[0][at]))
        return list(islice(leaders, count))

    def _batch(self, estimates: Floats, count: int) -> list[int]:
        """The best columns, each discounted for its correlation with those taken before it."""
        batch, left = list[int](), estimates.copy()
        for _ in range(count):
            batch.append(self._pool[taken := int(left.argmax())])
            left -= np.maximum(left, 0) * self._proposals.overlap(batch[-1])
            left[taken] = -np.inf
        return batch

    def _backward(self, fewest: int) -> Iterator[Fit]:
        """Shorter and shorter subsets, down to `fewest` columns, by dropping those with the least gain."""
        fewest = max(fewest, len(self._start))
        columns = self._pool[: max(_ELIMINATION_START, 2 * fewest)]
        while not self._late():
            yield (fit := self._booster.fit(columns))
            if len(columns) <= fewest:
                return
            size = max(int(len(columns) * (0.5 if self._large else 0.7)), fewest)
            columns = list(dict.fromkeys([*self._start, *fit.best_first()]))[:size]

    def _swapped(self, fit: Fit) -> Fit:
        """Try to replace each of the weakest few columns."""
        for column in self._weakest(fit, 5 if len(fit.columns) <= 5 else 3):
            rest = self._booster.fit(other for other in fit.columns if other != column)
            new = self._leaders(self._proposals.estimates(rest, fit.columns), 2)
            for other in self._booster.fit_each([*rest.columns, one] for one in new):
                fit = other if self._booster.z(other, fit) > _SWAP_Z else fit
        return fit

    def _weakest(self, fit: Fit, count: int) -> Iterator[int]:
        """The columns with the least gain that may be dropped, for as long as there is time."""
        columns = [column for column in fit.best_first()[::-1] if column not in self._start]
        return (column for column in columns[: 2 if self._large else count] if not self._late())


def good_enough(baseline: float, scores: Iterable[float], tol: float) -> float:
    """The score that gives up the share `tol` of the best score's lead over the `baseline`."""
    best = max((score for score in scores if not np.isnan(score)), default=baseline)
    return best - tol * abs(best - baseline)
