"""The Laplacian score and MCFS beside skfeature-chappers, and the unsupervised methods at scale."""

import numpy as np
import pyarrow as pa
from harness import Comparison, Figure, alone, database, timed

import fsql

ROWS, COLUMNS, PLANTED = 5_000, 50, 5
AT_SCALE = """
import fsql
columns = ", ".join(f"hash(50 * i + {{at}}) / 2e19 + i % 2 * {{int(at < 5)}} AS f{{at}}" for at in range(50))
source = f"SELECT {{columns}}, i % 2 AS label FROM range(10_000_000) AS t(i)"
names = [f"f{{at}}" for at in range(50)]
result = fsql.Client().select(source, {target!r}, method={method!r}, k=5, features=names)
assert result.sampled_from == 10_000_000 and set(result.selected) == set(names[:5])
"""


def at_scale(method, target=None):
    """Time and memory on a generated table, in which the method must find the five planted columns."""
    seconds, megabytes = alone(AT_SCALE.format(method=method, target=target))
    yield Figure(f"{method}, 10M rows by 50 columns: time", seconds, "s")
    yield Figure(f"{method}, 10M rows by 50 columns: peak memory", megabytes, "MB", 2000)


def run():
    from skfeature.function.similarity_based.lap_score import lap_score
    from skfeature.function.sparse_learning_based.MCFS import mcfs
    from skfeature.utility.construct_W import construct_W

    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, COLUMNS))
    x[:, :PLANTED] += 8 * np.eye(PLANTED + 1)[random.integers(PLANTED + 1, size=ROWS), :PLANTED]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    names = [f"f{at}" for at in range(COLUMNS)]
    con = database(points=pa.table(list(x.T), names))
    client = fsql.Client(con)

    def graph():
        return construct_W(x.copy(), metric="euclidean", weight_mode="heat_kernel", k=5, t=10)

    def selected(method):
        return [names.index(name) for name in client.select("points", method=method, k=PLANTED).selected]

    def aggregate():
        return np.argsort(con.sql(f"SELECT fs_laplacian([{', '.join(names)}]) FROM points").fetchall()[0][0])

    def compare(job, peer, ways, peer_is_right=True):
        peer_seconds, order = timed(peer, warm=False)
        for interface, call in ways.items():
            seconds, found = timed(call)
            agree = set(found[:PLANTED]) == set(order[:PLANTED] if peer_is_right else range(PLANTED))
            yield Comparison(
                f"{job}, {ROWS:,} rows", interface, seconds, "skfeature", peer_seconds, 10, agree
            )

    yield from compare(
        "Laplacian score",
        lambda: lap_score(x, mode="index", W=graph()),
        {"client": lambda: selected("laplacian"), "aggregate": aggregate},
    )
    yield from compare(
        "MCFS",
        lambda: mcfs(x, n_selected_features=PLANTED, mode="index", W=graph()),
        {"client": lambda: selected("mcfs")},
        peer_is_right=False,  # it drops negative coefficients, so the planted columns are the answer
    )
    for method in ("laplacian", "mcfs", "track"):
        yield from at_scale(method)
