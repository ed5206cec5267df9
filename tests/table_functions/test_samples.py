"""A table function keeps little more than its sample, and draws the one that the client would."""

import numpy as np
import pyarrow as pa
import pytest

import fsql
from fsql.methods.registry import METHODS
from fsql.table_functions import candidates

ROWS = 150_000
LABELS = {
    "two classes": "y",
    "boolean": "y = 1",
    "missing": "CASE WHEN i % 3 = 0 THEN NULL WHEN i % 7 = 0 THEN 'NaN'::DOUBLE ELSE y END",
    "missing at first": "if(i > 70000, y, NULL)",
    "text with late and rare classes": "CASE WHEN i % 9001 = 0 THEN 'rare' WHEN i > 149990 THEN 'late' ELSE 'class ' || y END",
    "hundreds of classes": "'a rather long name ' || (y * 300 + i % 300)",
    "enum": "y::VARCHAR::ENUM('1', '0')",
    "uuid": "md5(y::VARCHAR)::UUID",
    "decimal": "(y / 4)::DECIMAL(20, 2)",
    "huge": "y::HUGEINT",
    "continuous": "a + b",
}


@pytest.fixture(scope="module")
def con():
    rng = np.random.default_rng(5)
    a, b = rng.normal(size=(2, ROWS))
    rows = {"i": np.arange(ROWS), "a": a, "b": b, "c": rng.choice(["p", "q", "r"], ROWS)}
    with fsql.connect() as con:
        con.from_arrow(pa.table(rows | {"y": (a + rng.normal(size=ROWS) > 0).astype(int)})).create("t")
        yield con


@pytest.fixture
def dropped(monkeypatch):
    """The sizes of the batches that are dropped as they pass."""
    sizes, sift = [], candidates.Candidates._filter

    def counting(own, batch):
        sizes.append(len(batch) - len(found := sift(own, batch)))
        return found

    monkeypatch.setattr(candidates.Candidates, "_filter", counting)
    monkeypatch.setattr("fsql.table_functions.spool._BATCH_BYTES", 1 << 18)
    return sizes


def both(con, source, method, **options):
    given = "".join(f', "{name}" := {value!r}' for name, value in options.items())
    text = source.replace("'", "''")
    found = con.sql(f"FROM fs_select('{text}', method := '{method}'{given})").to_arrow_table()
    wanted = fsql.Client(con).select(source, method=method, **options).to_arrow()
    exact = ["feature", "selected", "n", "n_skipped", "sampled_from"]
    assert found.select(exact).to_pylist() == wanted.select(exact).to_pylist()
    assert found["score"].to_pandas().tolist() == pytest.approx(
        wanted["score"].to_pandas().tolist(), rel=1e-9, nan_ok=True
    )
    return found


@pytest.mark.parametrize("label", LABELS)
def test_any_label_gives_the_clients_sample(con, dropped, label):
    source = f"SELECT a, b, c, [i] AS nested, {LABELS[label]} AS label FROM t"
    both(con, source, "tree", target="label", max_rows=2000, seed=7)
    assert sum(dropped) > ROWS / 4 or "hundreds" in label


@pytest.mark.parametrize(
    "method", [m for m in METHODS if "max_rows" in m.options()], ids=lambda method: method.name
)
def test_every_method_that_samples_gives_the_clients_table(con, dropped, method):
    options = {"target": "y"} if method.supervised else {}
    options |= {"criterion": "scatter"} if method.name == "branch_and_bound" else {}
    both(con, "t", method.name, features=["a", "b", "c"], k=2, max_rows=300, **options)
    assert sum(dropped) > ROWS / 2 if method.reads == "rows" else not dropped


@pytest.mark.parametrize(
    "method",
    [
        m.name
        for m in METHODS
        if m.reads in ("rows", "gram") and m.supervised and m.name != "univariate_logistic"
    ],
)
def test_a_numeric_label_gives_the_clients_table(con, method):
    """Least squares scans all rows, where a model of classes takes a sample."""
    options = {"criterion": "scatter"} if method == "branch_and_bound" else {}
    both(
        con, "SELECT a, b, c, a + y AS z FROM t LIMIT 40000", method, target="z", k=2, max_rows=300, **options
    )


@pytest.mark.parametrize(
    ("label", "order", "options"),
    [
        ("a + b", "i", {"method": "ridge"}),
        ("y", "i", {"method": "sfs", "criterion": "scatter", "k": 1}),
        ("y", "i", {"method": "tree", "by": "c"}),
        ("if(i < 140000, y, y + b / 100)", "i", {"method": "ridge"}),
        ("if(i < 90000, i // 45000, i // 100)", "label", {"method": "ridge"}),
    ],
    ids=[
        "least squares",
        "a criterion",
        "segments",
        "classes that turn into a regression",
        "a sorted label that starts like two classes",
    ],
)
def test_a_method_that_reads_every_row_gets_them(con, dropped, label, order, options):
    con.execute(
        f"CREATE OR REPLACE TABLE u AS SELECT a, c, {label} AS label FROM t ORDER BY {order}, i"
    ).fetchall()
    both(con, "u", target="label", max_rows=1000, **options)
    assert not dropped


def test_a_search_that_fits_rows_samples_a_continuous_label(con):
    both(con, "SELECT a, b, a + b AS y FROM t", "sfs", target="y", estimator="tree", k=1, max_rows=300)


@pytest.mark.parametrize(
    "weight", ["1 + i % 5", "if(i % 9000 = 0, 50000, i % 3)", "exp(b) / 1e6", "if(y = 1, NULL, 0.5) + y"]
)
@pytest.mark.parametrize("label", ["y", "a > 2.5", "a + b", "round(2 * a)"])
def test_weights_give_the_clients_sample(con, label, weight):
    source = f"SELECT a, b, {label} AS label, coalesce({weight}, 0.25) AS w FROM t ORDER BY label, i"
    both(con, source, "tree", target="label", weight="w", max_rows=6000)


def test_a_stream_is_read_once_and_a_filter_keeps_its_order(con):
    rows = con.sql("SELECT a, b, y FROM t WHERE i % 50 = 0 OR i > 60000").to_arrow_table()
    con.register("once", pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches(5000)))
    wanted = fsql.Client().rank(rows, "y", "tree", max_rows=900).scores
    for source in ("once", "SELECT a, b, y FROM t WHERE i % 50 = 0 OR i > 60000"):
        asked = f"SELECT feature, score FROM fs_rank('{source}', 'y', method := 'tree', max_rows := 900)"
        assert dict(con.sql(asked).fetchall()) == wanted


def test_a_lateral_join_counts_each_label_apart(con):
    con.execute(
        "CREATE OR REPLACE TABLE u AS SELECT a, y, if(i % 3 > 0, b > 0, NULL) AS z, b FROM t"
    ).fetchall()
    found = con.sql(
        """SELECT name, feature, n_skipped, sampled_from FROM (VALUES ('y'), ('z')) v(name),
        fs_rank('u', name, method := 'tree', max_rows := 500) WHERE rank = 1 ORDER BY name"""
    ).fetchall()
    assert found == [("y", "a", 0, ROWS), ("z", "b", ROWS / 3, 2 * ROWS / 3)]


@pytest.mark.parametrize("settings", [{"memory_limit": "24MB"}, {"temp_directory": ""}, {}])
def test_the_sample_needs_none_of_duckdbs_memory(settings):
    columns = ", ".join(f"(hash(i, {j}) % 1000)::DOUBLE AS x{j}" for j in range(30))
    source = f"SELECT *, x0 + x1 > 1000 AS y FROM (SELECT {columns} FROM range(400000) r(i))"
    with fsql.connect(config=settings) as con:
        asked = (
            f"SELECT feature, n FROM fs_select('{source}', 'y', method := 'tree', k := 2, max_rows := 50000)"
        )
        assert sorted(con.sql(f"{asked} WHERE selected").fetchall()) == [("x0", 50_000), ("x1", 50_000)]
