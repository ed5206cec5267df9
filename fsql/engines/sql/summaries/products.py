"""Cross-products of columns from SQL: Gram matrices, and the sums behind correlations."""

from collections.abc import Hashable, Sequence
from itertools import combinations_with_replacement

import numpy as np
from sqlglot import exp

from fsql.engines.sql import syntax
from fsql.engines.sql.columns import SqlColumn, uniform
from fsql.engines.sql.summaries.aggregates import Measure, aggregate, indicator, total
from fsql.engines.sql.syntax import INTEGER, Node, sql
from fsql.engines.sql.table import NeedsRows, SqlTable
from fsql_udfs.accumulators.coding import Coding
from fsql_udfs.accumulators.cross_sums import NumberSums
from fsql_udfs.accumulators.gram import MOST_PARTS, Gram, Sums, Term
from fsql_udfs.accumulators.splits import AtRandom, ByHash, ByRange, Parts
from fsql_udfs.common.errors import bad_weight
from fsql_udfs.common.values import to_python

MOST_PRODUCTS = 6_000  # they grow with the square of the width; past this, streaming is far cheaper


def fill_gram(table: SqlTable, gram: Gram) -> None:
    """Fill a Gram matrix: one scan finds means and NULLs, and then one sums every 1,500 products."""
    weight = table.weight(gram.weight)
    numbers = {name: table.stored[name].finite for name in gram.numbers}
    rows = table.usable(gram.label, gram.weight)
    _prepare(table, gram, numbers, weight)
    terms = [_term(table, gram, term) for term in gram.terms]
    pairs = [
        (i, j) for i, j in combinations_with_replacement(range(len(terms)), 2) if _can_meet(gram.terms, i, j)
    ]
    by_value = not isinstance(gram.parts, AtRandom | ByHash | ByRange)
    column = gram.parts.column or ""
    if len(pairs) > MOST_PRODUCTS or (by_value and rows.class_counts(column, MOST_PARTS) is None):
        raise NeedsRows
    measures = [total(weight, *(terms[place] for place in pair if place)) for pair in pairs]
    measures += [
        Measure([number], function) for function in (exp.Min, exp.Max) for number in numbers.values()
    ]
    part = _part(table, gram.parts, gram.columns)
    keys, found = aggregate(rows, "Sum the cross-products of each fold or class", part, measures)
    parts: Sequence[Hashable] = to_python(keys[0]) if part else [0]
    for key, row in zip(parts, found, strict=True):
        if row[0] > 0:
            products = np.zeros((len(terms), len(terms)))
            upper = tuple(zip(*pairs, strict=True))
            products[upper] = products.T[upper] = row[: len(pairs)]
            low, high = np.split(row[len(pairs) :], 2)
            gram.sums[key] = Sums(products, low, high)


def _prepare(table: SqlTable, gram: Gram, numbers: dict[str, Node], weight: Node | None) -> None:
    """Set the row counts and the centre of each number, and add an indicator for each that has NULLs."""
    labelled = table.usable(gram.label)
    if weight is not None and labelled.only(sql(":w < 0 OR :w = :inf", w=weight, inf=np.inf)).count()[0]:
        raise bad_weight(gram.weight)
    gram.skipped = table.count(gram.label)[1]
    measures = [
        Measure([x], function)
        for function in (exp.Count, exp.Avg, exp.Min, exp.Max)
        for x in numbers.values()
    ]
    rows = table.usable(gram.label, gram.weight)
    _, ((size, *found),) = aggregate(rows, "Find each number's mean and NULLs", [], [total(None), *measures])
    counts, means, low, high = np.reshape(found, (4, -1))
    gram.rows = int(size)
    gram.shift = np.where(counts > 0, np.minimum(np.maximum(means, low), high), np.nan)
    gram.terms += [Term("missing", name) for name, count in zip(numbers, counts, strict=True) if count < size]


def _term(table: SqlTable, gram: Gram, term: Term) -> Node:
    """SQL for one column of the design matrix, with NULL for 0, which a sum skips."""
    if term.kind == "one":
        return None
    column = table.stored[term.column]
    if term.kind == "value":
        shift = np.nan_to_num(gram.shift[gram.numbers.index(term.column)])
        return sql(":x - :shift", x=column.finite, shift=float(shift))
    return indicator(column.holds(term.level) if term.kind == "level" else sql(":x IS NULL", x=column.finite))


def _can_meet(terms: Sequence[Term], first: int, second: int) -> bool:
    """Whether a product can be nonzero. Two different terms of one column are never nonzero in one row."""
    return first in (0, second) or terms[first].column != terms[second].column


def _part(table: SqlTable, parts: Parts, columns: Sequence[str]) -> list[SqlColumn]:
    """The column that gives a row's fold or class; none if there is only one."""
    if isinstance(parts, AtRandom | ByHash):
        if parts.column is None:
            draw = table.row_draw([table.stored[name] for name in columns], parts.seed)
        else:
            draw = uniform([table.stored[parts.column]], parts.seed)
        drawn = sql("FLOOR(:draw * :count)", draw=draw, count=parts.count)
        return [SqlColumn(syntax.cast(drawn, INTEGER))] if parts.count > 1 else []
    column = table.stored[parts.column]
    if isinstance(parts, ByRange):
        return [SqlColumn(syntax.bucket(column.number, np.array(parts.cuts, np.float64)))]
    return [column]


def scaled(table: SqlTable, coding: Coding, position: int) -> Node:
    """A column as `Coding.numbers` gives it, with NULL for NaN."""
    rule, column = coding.rules[position], table.stored[coding.names[position]]
    return sql(
        "(:x - :centre) * :factor", x=column.finite, centre=float(rule.centre), factor=1 / float(rule.unit)
    )


def fill_number_sums(table: SqlTable, pairs: NumberSums) -> None:
    """Sum the products behind pairwise correlations. Columns without NULLs share their sums."""
    coding = pairs.coding
    if pairs.sums[0].size > 2 * MOST_PRODUCTS:
        raise NeedsRows
    rows = table.usable(coding.label, coding.weight)
    weight = table.weight(coding.weight)
    values = {place: scaled(table, coding, place) for place in np.union1d(pairs.left, pairs.right).tolist()}
    counts = [total(None), *(Measure([value], exp.Count) for value in values.values())]
    _, ((size, *counted),) = aggregate(rows, "Find the numbers that have NULLs", [], counts)
    present = {
        place: [indicator(sql(":x IS NOT NULL", x=value))] if count < size else []
        for (place, value), count in zip(values.items(), counted, strict=True)
    }
    wanted: dict[tuple[int, ...], tuple[int, Measure]] = {}
    places = np.empty(pairs.sums.shape, np.int64)
    for i, j in np.ndindex(places.shape[1:]):
        (x, has_x), (y, has_y) = ((values[p], present[p]) for p in (int(pairs.left[i]), int(pairs.right[j])))
        products = ([*has_x, *has_y], [x, *has_y], [x, x, *has_y], [y, *has_x], [y, y, *has_x], [x, y])
        for number, factors in enumerate(products):
            key = tuple(sorted(map(id, factors)))
            places[number, i, j] = wanted.setdefault(key, (len(wanted), total(weight, *factors)))[0]
    if len(wanted) > MOST_PRODUCTS:
        raise NeedsRows
    _, (found,) = aggregate(
        rows, "Sum the products of pairs", [], [measure for _, measure in wanted.values()]
    )
    pairs.sums += found[places]
