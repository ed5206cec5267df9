"""Generated tables: loans, and the shapes of the sweep, in which three of x0, x1, ... drive the label y."""

import os
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import database

TOO_LONG = (
    "sbs",
    "sbfs",
    "bidirectional",
    "exhaustive",
    "branch_and_bound",
    "rfecv",
    "boruta",
    "univariate_forest",
)  # on 10,000 columns, many minutes for either side


@cache
def loans():
    """A connection with 500,000 loans by 300 columns, or None without the reference data.

    The label is `bad`. The table `raw` has keys and leaks, and `clean` has not.
    """
    if not (folder := os.environ.get("FSQL_REFERENCE_DATA")):
        return None
    credit = runpy.run_path(str(Path(folder, "credit.py")))
    con = database(raw=credit["credit"]())
    con.execute(
        f"CREATE TABLE clean AS SELECT * EXCLUDE ({', '.join(credit['KEYS'] + credit['LEAKS'])}) FROM raw"
    )
    return con


def digits(x, rng):
    return np.clip(x * 2 + 5, 0, 9).astype(np.int32)


def words(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), " ")


@dataclass(frozen=True)
class Shape:
    rows: int = 1_000_000
    columns: int = 10
    odd: Callable = lambda x, rng: x  # makes the columns x1, x3, ... from normal ones
    even: Callable | None = None  # the others, if they differ
    label: Callable = lambda signal: (signal > 0).astype(np.int32)
    options: dict = field(default_factory=dict)
    file: str | None = None  # the format, if the table is on disk
    max_rows: int | None = None  # for the methods that sample

    def table(self, small=False):
        rng = np.random.default_rng(2027)
        rows, columns = (min(self.rows, 1500), 4) if small else (self.rows, self.columns)
        x = rng.normal(size=(columns, rows))
        found = {f"x{j}": (self.odd if j % 2 else self.even or self.odd)(x[j], rng) for j in range(columns)}
        found["y"] = self.label(x[0] - 0.8 * x[1] + 0.6 * x[2] + rng.normal(size=rows))
        if "weight" in self.options:
            found["w"] = rng.integers(1, 6, rows)
        if "by" in self.options:
            found["g"] = rng.integers(0, rows // 50, rows)
        return pa.table(found)

    def suits(self, method):
        if "by" in self.options:
            return method.reads == "summaries"
        return self.columns < 2000 or method.name not in TOO_LONG


SHAPES = {
    "small": Shape(1000, 30),
    "long": Shape(20_000_000, even=digits),
    "wide": Shape(2000, 10_000),
    "text": Shape(odd=lambda x, rng: words("level", digits(x, rng))),
    "ids": Shape(
        2_000_000, 4, lambda x, rng: words("customer", rng.integers(0, 10**6, len(x))), lambda x, rng: x
    ),
    "nulls": Shape(odd=lambda x, rng: pa.array(x, mask=rng.random(len(x)) < 0.5)),
    "classes": Shape(
        label=lambda signal: words("class", signal.argsort().argsort() * 100 // len(signal)), max_rows=10_000
    ),
    "continuous": Shape(label=lambda signal: signal),
    "weights": Shape(options={"weight": "w"}),
    "groups": Shape(5_000_000, 3, digits, options={"by": "g"}),
    "parquet": Shape(500_000, even=digits, file="parquet"),
    "csv": Shape(500_000, even=digits, file="csv"),
}
