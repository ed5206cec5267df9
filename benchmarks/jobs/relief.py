"""ReliefF beside fast-select, both with 10 neighbours and all cores."""

import numpy as np
import pyarrow as pa
from harness import Comparison, database, timed
from jobs.unsupervised import at_scale

import fsql

ROWS, COLUMNS = 5_000, 50


def run():
    from fast_select import ReliefF

    x = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
    y = (x[:, 0] * x[:, 1] + x[:, 2] > 0).astype(int)
    client = fsql.Client(database(points=pa.table([*x.T, y], [*map(str, range(COLUMNS)), "label"])))
    seconds, result = timed(lambda: client.select("points", "label", method="relieff", k=3))
    peer_seconds, peer = timed(lambda: ReliefF(3, n_neighbors=10, backend="cpu").fit(x, y))
    agree = set(map(int, result.selected)) == set(np.argsort(peer.feature_importances_)[-3:])
    yield Comparison(f"ReliefF, {ROWS:,} rows", "client", seconds, "fast-select", peer_seconds, 2, agree)
    yield from at_scale("relieff", "label")
