"""Small random tables with awkward names, types and values, for comparing a database with fsql's own scores."""

import numpy as np
import pyarrow as pa

import fsql
import reference
from engine_checks import same

NAMES = ["select", "a b", "o'k", "x%s", ":p", "é列", "n", "w", "c0", "k", "count", "label", "value", "weight"]
TEXTS = np.array(["", "a", "A", "a ", "o'k", "\\", "NULL", "unknown", "%s", "é\n"])
FEATURES = [
    lambda z: z,
    lambda z: z.round(),
    lambda z: z.round(1).astype(np.float32),
    lambda z: np.where(np.abs(z) > 2, z * np.inf, z),
    lambda z: np.where(z > 1, np.nan, z),
    lambda z: np.where(z < -1, -999, z * 3).astype(np.int16),
    lambda z: (np.tanh(z) * 2.1e9).astype(np.int32),
    lambda z: 2**60 + z.astype(np.int64),
    lambda z: 1e9 + (z * 64).round() / 64,
    lambda z: z > 0,
    lambda z: TEXTS[(z * 2).astype(int) % len(TEXTS)],
    lambda z: np.datetime64("1970-01-01") + (z * 3000).astype(int),
]
LABELS = [lambda s: 1 * (s > 0), lambda s: np.where(s > 0, "B'", "a"), lambda s: s]


def check(client, load, seed, rows=40):
    """Load a random table, and score it with random methods and options."""
    rng = np.random.default_rng(seed)
    signal, names = rng.normal(size=rows), rng.permutation(NAMES).tolist()
    made = [make(signal + rng.normal(size=rows)) for make in rng.choice(FEATURES, 4)]
    made += [rng.choice(LABELS)(signal), rng.choice(TEXTS[:4], rows)]
    made += [rng.random(rows) if seed % 2 else rng.integers(0, 4, rows)]
    columns = [pa.array(values, mask=rng.random(rows) < rng.choice([0, 0.3])) for values in made]
    load(f"random_{seed}", table := pa.table(columns, names[: len(columns)]))
    offered = {"by": names[5], "weight": names[6], "missing": [-999, "unknown"]}
    for method in rng.choice(reference.METHODS, 2).tolist():
        options = {name: value for name, value in offered.items() if rng.random() < 0.5}
        found, wanted = (
            one.rank(source, names[4], method, features=names[:4], **options)
            for one, source in ((client, f"random_{seed}"), (fsql.Client(), table))
        )
        found, wanted = (one if "by" in options else {None: one} for one in (found, wanted))
        assert list(found) == list(wanted)
        for key in wanted:
            same(found[key], wanted[key], 1e-6)
