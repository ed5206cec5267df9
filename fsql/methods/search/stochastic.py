"""Strategies that draw random numbers. Each ends by climbing from the best subset that it has seen."""

from collections.abc import Iterator, Sequence
from math import exp

import numpy as np

from fsql.common.checks import positive, whole
from fsql.methods.search.state import Search
from fsql_udfs.common.arrays import Floats, Ints

_STARTING_SIZES = 20  # a random subset has one of this many smallest sizes
_PROBES = 20  # moves whose effect sets the first temperature
_COOLING = 1e-3  # the last temperature, as a share of the first
_TOURNAMENT = 3


def random_restarts(search: Search, *, restarts: int = 10) -> None:
    """Hill climbing from each of `restarts` random subsets."""
    for _ in range(whole("restarts", restarts)):
        _climb(search, _random_subset(search))
        if _on_target(search):
            break
    _finish(search)


def annealing(search: Search, *, iterations: int = 1000, temperature: float | None = None) -> None:
    """Simulated annealing: try random moves, and accept a loss of d with probability exp(-d / temperature).

    Over the `iterations`, the temperature falls a thousandfold. By default `temperature` starts at the median
    change that a move makes.
    """
    iterations = whole("iterations", iterations)
    start_temperature = None if temperature is None else positive("temperature", temperature)
    subset = _random_subset(search)
    score = float(_scores(search, [subset])[0])
    if start_temperature is None:
        nearby = _scores(search, [_moved(search, subset) for _ in range(_PROBES)]).tolist()
        changes = [change for other in nearby if 0 < (change := abs(other - score)) < np.inf]
        start_temperature = float(np.median(changes)) if changes else 1e-3
    for done in range(iterations):
        if _on_target(search):
            break
        other = _moved(search, subset)
        rival, draw = float(_scores(search, [other])[0]), search.random.random()
        cooled = start_temperature * _COOLING ** (done / iterations)
        if rival >= score or draw < exp((rival - score) / cooled):
            subset, score = other, rival
    _finish(search)


def genetic(search: Search, *, population: int = 40, generations: int = 25, mutation: float = 0.5) -> None:
    """A genetic algorithm: `population` subsets breed for `generations`, with parents chosen by tournament.

    A child has the columns that its parents share and some of the others. `mutation` is the share of children
    that also make a random move. The best tenth always survive.
    """
    population, generations = whole("population", population, 2, 100_000), whole("generations", generations)
    mutation = mutation if mutation == 0 else positive("mutation", mutation, 1)
    members = [_random_subset(search) for _ in range(population)]
    for _ in range(generations):
        ranked = [members[at] for at in np.argsort(-_scores(search, members), kind="stable")]
        if _on_target(search):
            break
        members = ranked[: max(1, population // 10)]
        while len(members) < population:
            mother, father = search.random.integers(population, size=(2, _TOURNAMENT)).min(axis=1)
            child = _crossed(search, ranked[mother], ranked[father])
            members.append(_moved(search, child) if search.random.random() < mutation else child)
    _finish(search)


def _scores(search: Search, subsets: Sequence[Ints]) -> Floats:
    sizes = np.array([len(subset) for subset in subsets])
    scores = np.empty(len(subsets))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        scores[alike] = search.scores(np.array([subsets[at] for at in alike.tolist()]))
    return scores


def _on_target(search: Search) -> bool:
    return search.size_rule.target is not None and any(search.enough(size) for size in search.records)


def _random_subset(search: Search) -> Ints:
    low, high = search.size_rule.low, search.size_rule.high
    size = search.random.integers(low, min(high + 1, low + _STARTING_SIZES))
    return np.sort(search.random.choice(search.count, size, replace=False))


def _moved(search: Search, subset: Ints) -> Ints:
    """A subset after one random addition, drop or swap that keeps its size in range."""
    size = len(subset)
    allowed = (size < search.size_rule.high, size > search.size_rule.low, 0 < size < search.count)
    moves = [move for move, legal in zip(("add", "drop", "swap"), allowed, strict=True) if legal]
    if not moves:
        return subset
    move = moves[search.random.integers(len(moves))]
    kept = subset if move == "add" else np.delete(subset, search.random.integers(size))
    if move == "drop":
        return kept
    return np.sort(np.append(kept, search.random.choice(np.delete(np.arange(search.count), subset))))


def _crossed(search: Search, mother: Ints, father: Ints) -> Ints:
    shared = np.intersect1d(mother, father, assume_unique=True)
    others = search.random.permutation(np.setxor1d(mother, father, assume_unique=True))
    size = search.random.integers(min(len(mother), len(father)), max(len(mother), len(father)) + 1)
    return np.sort(np.append(shared, others[: size - len(shared)]))


def _neighbours(search: Search, subset: Ints) -> Iterator[Ints]:
    """Batches of subsets one move away. Swaps, which are many, are for sizes that rule out other moves."""
    can_drop, can_add = len(subset) > search.size_rule.low, len(subset) < search.size_rule.high
    if can_drop:
        yield search.shrunk(subset)
    if can_add:
        yield search.grown(subset)
    if not (can_drop and can_add) and 0 < len(subset) < search.count:
        for rest in search.random.permutation(search.shrunk(subset)):
            yield search.grown(rest)


def _climb(search: Search, subset: Ints) -> Ints:
    """Move to a better neighbour until there is none."""
    score = float(search.scores(subset[None])[0])
    while not _on_target(search):
        rivals = map(search.best_of, _neighbours(search, subset))
        better = next((rival for rival in rivals if search.beats(rival[1], score)), None)
        if better is None:
            break
        subset, score = better
    return subset


def _finish(search: Search) -> None:
    """Climb from the best subset, then shrink it, so that smaller sizes have good records too."""
    subset = _climb(search, search.best(max(search.records, key=search.record)))
    while len(subset) > search.size_rule.low:
        subset = search.best_of(search.shrunk(subset))[0]
