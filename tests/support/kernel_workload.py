"""Seeded queries that take each path through the kernels. Run as a script, it prints their answers as JSON."""

import json

import fsql
from fsql_udfs.scores import AGGREGATES

TABLE = """
CREATE TABLE t AS SELECT
    i,
    hash(i, 0) / 2 ** 64 AS real,
    CASE WHEN i % 9 THEN hash(i, 1) % 3000 / 7 + real::INTEGER END AS repeating,
    (hash(i, 2) % 40)::SMALLINT AS small,
    CASE WHEN i % 7 THEN repeat('ab', (hash(i, 3) % 200)::INTEGER) END AS word,
    hash(i, 4)::HUGEINT AS wide,
    md5((i % 3)::VARCHAR)::UUID AS uuid,
    real + hash(i, 5) / 2 ** 64 > 1 AS flag,
    real > 0.99 AND i % 3 = 0 AS rare,
    CASE WHEN i % 11 THEN (real * 3)::INTEGER + i % 5 END AS class,
    real + hash(i, 6) / 2 ** 64 AS amount,
    (0.1 + hash(i, 7) % 50 / 7) * if(flag, 3, 1) AS weight
FROM range(260000) r(i)
"""
PAIRS = [
    *("real, flag", "repeating, class", "small, rare", "word, flag", "wide, uuid", "real, amount"),
    *("real ** 40, rare", "small, if(flag, 'yes', 'no')", "NULL, flag", "1, 1"),
]


def takes(aggregate, pair):
    """Whether the aggregate can take the pair's label."""
    two_classes = aggregate in ("fs_auc", "fs_ks", "fs_iv", "fs_psi", "fs_t_test")
    ordered = aggregate in ("fs_corr", "fs_corr_test", "fs_spearman")
    return not (
        (two_classes and pair.endswith(("class", "amount", "uuid"))) or (ordered and pair.endswith("uuid"))
    )


def queries():
    every = [
        aggregate.name for aggregate in AGGREGATES if aggregate.score.labelled and not aggregate.score.search
    ]
    for names, rows, groups in [
        (every, 2500, ("i < 0", "i % 3", "i % 400")),  # one group, a few, and nearly one for each row
        (["fs_mi", "fs_spearman", "fs_anova", "fs_corr"], 260000, ("i < 0",)),  # enough to be rounded
    ]:
        for pair in PAIRS:
            for group in groups:
                for weight in ("", ", NULL, weight"):
                    calls = ", ".join(f"{name}({pair}{weight})" for name in names if takes(name, pair))
                    yield f"SELECT {calls} FROM t WHERE i < {rows} GROUP BY {group} ORDER BY {group} LIMIT 20"
    yield "SELECT fs_auc(real, flag) OVER w, fs_fisher(real, class) OVER w, fs_variance(real) OVER w FROM t WHERE i < 300 WINDOW w AS (ORDER BY i ROWS 90 PRECEDING)"
    for pair in PAIRS:
        yield f"SELECT fs_mic({pair}), fs_mice({pair}, NULL, weight) FROM t WHERE i < 600 GROUP BY i < 5 ORDER BY i < 5"
    yield "SELECT fs_su('u' || if(i % 9, i, 0), i % 3) FROM range(1200000) r(i)"  # enough to be pooled
    for rows, group in ((700, "i < 0"), (700, "i % 40"), (20, "i")):
        yield f"SELECT fs_laplacian([real, -real, weight, 1, NULL]) FROM t WHERE i < {rows} GROUP BY {group} ORDER BY {group}"
    for method in ("chi2", "auc", "variance"):
        yield f"SELECT fs_ranking(t, 'flag', '{method}', 'weight') FROM t WHERE i < 5000 GROUP BY ROLLUP (class) ORDER BY ALL"
    for method in ("relevance", "ks", "t_test"):
        yield f"SELECT feature, score FROM fs_rank('FROM t WHERE i < 9000', 'flag', method := '{method}') ORDER BY ALL"


def answers():
    with fsql.connect(config={"threads": 1}) as connection:
        connection.execute(TABLE)
        return {query: connection.sql(query).fetchall() for query in queries()}


if __name__ == "__main__":
    print(json.dumps(answers()))
