"""Random queries of the aggregates, which also list each group's rows, so that the reference can score them."""

import random

import pytest

import reference
from column_types import CATEGORIES, NUMBERS, ORDERED

_SOURCES = [
    "r",
    "(FROM r WHERE i % 3 = 1)",
    "(FROM r WHERE false)",
    "(SELECT * REPLACE (4 AS k) FROM r)",  # a constant vector
    "(SELECT r.* REPLACE (d.k AS k) FROM r JOIN (SELECT range AS k FROM range(8)) d ON r.k = d.k)",
    "(SELECT *, unnest([1, 2]) FROM r)",  # dictionary vectors
    "(FROM r UNION ALL FROM r WHERE g = 1)",  # on two threads
]
_GROUPS = ["", "GROUP BY g", "GROUP BY g, h", "GROUP BY CUBE (g, h)", "GROUP BY GROUPING SETS ((g), (g), ())"]
_FRAMES = [
    "PARTITION BY g",
    "ORDER BY g",
    "ORDER BY i RANGE BETWEEN 40 PRECEDING AND 3 PRECEDING",
    "PARTITION BY h ORDER BY g GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP",
]


def table(rows):
    """A query for the table `r`: whole numbers `k`, doubles `z`, labels, weights and groups."""
    return f"""SELECT i, i % 3 AS g, nullif(i % 4, 3) AS h,
        nullif((hash(i) % 10)::INT, 9) AS k, nullif((hash(-i) % 5)::INT, 4) AS w,
        if(i % 17 = 0, 'nan'::DOUBLE, k + hash(i + 1) / 1e19) AS z,
        if(i % 13 = 0, NULL, coalesce(k, 0) + hash(i + 2) % 9 > 8)::INT AS two, (two + i % 2)::INT AS three
        FROM range({rows}) t(i)"""


def query(seed):
    """A query of the columns `score` and `rows`, and a function that checks its result."""
    rng = random.Random(seed)
    method, ranking = rng.choice(reference.METHODS), rng.random() < 0.25
    on_levels = method in reference.ON_LEVELS
    types = [f"({{}})::{name}" for name in NUMBERS] if method == "variance" else ORDERED[:-6]
    plain = rng.choice("kkz")
    x = "z" if plain == "z" else rng.choice(types + CATEGORIES * (on_levels and method not in ("iv", "psi")))
    many = method in ("relevance", "chi2", "mi", "anova", "fisher", "spearman")
    label = rng.choice(["two", "three"]) if many else "two"
    y = rng.choice(["{}", "{}::DOUBLE", "{}::DECIMAL(20,2)", *["{}::VARCHAR"] * on_levels]).format(label)
    weight, bins = rng.choice([None, "w"]), rng.choice([None, 3]) if on_levels and plain == "z" else None

    before, after = rng.choice([("", ""), ("", " ORDER BY -i"), ("" if ranking else "DISTINCT ", "")])
    tail, groups = rng.choice(["", " FILTER (i % 5 > 1)", " FILTER (g = 1)"]), rng.choice(_GROUPS)
    if rng.random() < 0.3:
        tail, groups = f"{tail} OVER ({rng.choice(_FRAMES)})", "QUALIFY i % 67 = 1"
    arguments = ["x"] if method == "variance" else ["x", "y", f"{bins or 'NULL'}"]
    call = f"(fs_{method}({before}{', '.join([*arguments, weight or '1'])}{after}){tail})"
    call += ".statistic" * (method == "t_test")
    if ranking:
        row, bins = f"{{x: x, y: y{', w: w' * bool(weight)}}}", None
        call = f"(fs_ranking({row}, 'y', '{method}'{", 'w'" * bool(weight)}{after}){tail})[1].score"
    rows = f"list({before}[{plain}, {0 if method == 'variance' else label}, {weight or 1}]){tail}"
    source = f"(SELECT *, {x.format('k')} AS x, {y} AS y FROM {rng.choice(_SOURCES)})"
    text = f"SELECT {call} AS score, {rows} AS rows FROM {source} {groups}"

    def check(found):
        for score, listed in found:
            values, labels, weights = map(list, zip(*listed, strict=True)) if listed else ([], [], [])
            wanted = reference.score(method, values, labels, weights, bins)
            assert score == (wanted if wanted is None else pytest.approx(wanted, rel=1e-7, abs=1e-9)), text

    return text, check
