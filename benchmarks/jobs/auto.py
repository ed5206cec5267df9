"""The time and memory of `select`'s default method. `benchmarks/selection.py` measures how well it chooses."""

import lightgbm
from harness import Comparison, Figure, alone, timed
from tables import loans

import fsql

ON_100M_ROWS = """
import fsql
numbers = ", ".join(f"hash(i * 64 + {j}) % 1000 AS x{j}" for j in range(50))
rows = f"SELECT *, x0 + x1 + hash(-i) % 2000 > 2500 AS y FROM (SELECT i, {numbers} FROM range(100_000_000) t(i))"
assert sorted(fsql.Client().select(rows, "y", exclude="i").selected) == ["x0", "x1"]
"""


def on_loans(con):
    def one_fit():
        x = con.table("clean").df()
        y, texts = x.pop("bad"), x.select_dtypes(["str", "boolean"]).columns
        return lightgbm.LGBMClassifier(verbose=-1).fit(x.astype(dict.fromkeys(texts, "category")), y)

    peer_seconds, _ = timed(one_fit, warm=False)
    for table in ("clean", "raw"):
        seconds, result = timed(lambda table=table: fsql.Client(con).select(table, "bad"))
        chosen = set(result.selected)
        right = {"xor_a", "xor_b", "prior_bankruptcy"} <= chosen and not any(
            "noise" in name for name in chosen
        )
        job = f"select, 500,000 loans by 300 columns, {table}"
        yield Comparison(
            job, "client", seconds, "one LightGBM fit of 100 trees, with its fetch", peer_seconds, 2, right
        )


def run():
    if loans():
        yield from on_loans(loans())
    yield Figure(
        "select on 100M generated rows by 50 columns: peak memory", alone(ON_100M_ROWS)[1], "MB", 2048
    )
