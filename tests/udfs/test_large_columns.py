"""Past 100,000 rows: the bounded summaries stay near the exact scores, whatever the order or the threads."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

import fsql
from fsql_udfs.accumulators.scan import Scan

ROWS = 400_000


def shapes(z, rng):
    """Columns of every awkward kind, each an increasing function of `z` but for its oddities."""
    some = lambda share: rng.random(ROWS) < share  # noqa: E731
    return {
        "normal": z,
        "shifted": 1.7e12 + z,
        "whole": np.round(z * 1e6).astype(np.int64) + 2**60,
        "lognormal": np.exp(8 * z),
        "cauchy": 100 + stats.cauchy.ppf(stats.norm.cdf(z)),
        "sentinel": np.where(some(0.6), 0.25, z),
        "far_sentinel": np.where(some(0.3), -1e300, z),
        "few_outliers": np.where(some(0.001), rng.normal(size=ROWS) * 1e12, 1000 + z * 1e-6),
        "many_outliers": np.where(some(0.3), rng.uniform(0, 4e9, ROWS), 1.7e9 + z * 1e-2),
        "clusters": np.where(
            some(0.1), rng.normal(size=ROWS) * 1e9, rng.choice([-5e3, 7e5], ROWS) + z * 1e-5
        ),
        "half_missing": np.where(some(0.5), np.nan, z),
    }


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    z = rng.normal(size=ROWS)
    labels = {
        "even": (z + rng.normal(size=ROWS) > 0).astype(np.int32),
        "step": (z > 1.29).astype(np.int32),
        "amount": z + rng.normal(size=ROWS),
        "twin": np.exp(z),
        "hundred": (stats.norm.cdf((z + rng.normal(size=ROWS)) / 2**0.5) * 60).astype(np.int32),
    }
    return shapes(z, rng), labels


@pytest.fixture(scope="module")
def con(data):
    with fsql.connect() as connection:
        connection.from_arrow(pa.table(data[0] | data[1])).create("t")
        yield connection


def balanced(values, bins=10):
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= 64:
        return places
    counts = counts[~np.isnan(distinct)]
    middles, cuts, done = np.cumsum(counts) - counts / 2, [0], 0
    for left in range(bins, 1, -1):
        cuts.append(max(cuts[-1] + 1, np.searchsorted(middles, done + (counts.sum() - done) / left)))
        done = counts[: cuts[-1]].sum()
    return np.searchsorted([*cuts, len(counts)], places, "right")


def exact(method, x, y):
    if method == "mi":
        return metrics.mutual_info_score(balanced(x), balanced(y))
    if method == "chi2":
        return stats.chi2_contingency(stats.contingency.crosstab(balanced(x), balanced(y)).count).statistic
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    if method == "anova":
        x, levels = (x - x[0]) / np.abs(x - x[0]).max(), balanced(y)
        return stats.f_oneway(*(x[levels == level] for level in np.unique(levels))).statistic
    x = np.unique(x, return_inverse=True)[1]
    if method == "ks":
        return stats.ks_2samp(x[y == 0], x[y == 1]).statistic
    return metrics.roc_auc_score(y, x) if method == "auc" else stats.spearmanr(x, y).statistic


def scores(con, method, features, label, source="t"):
    (row,) = con.sql(
        f"SELECT {', '.join(f'fs_{method}({x}, {label})' for x in features)} FROM {source}"
    ).fetchall()
    return dict(zip(features, row, strict=True))


@pytest.mark.parametrize(
    ("method", "label"),
    [
        *(("mi", label) for label in ("even", "step", "amount", "twin", "hundred")),
        *(("chi2", "step"), ("auc", "even"), ("ks", "even"), ("ks", "step")),
        *(("spearman", "amount"), ("spearman", "twin")),
    ],
)
def test_scores_stay_within_their_bounds(con, data, method, label):
    features, labels = data
    wanted = {name: exact(method, x, labels[label]) for name, x in features.items()}
    bound = {"rel": 0.02} if method in ("mi", "chi2") else {"abs": 0.002}
    assert scores(con, method, features, label) == pytest.approx(wanted, **bound)


def test_anova_is_exact_for_classes_and_close_for_a_continuous_label(con, data):
    features = {name: data[0][name] for name in ("normal", "shifted", "whole", "sentinel", "half_missing")}
    for label, rel in (("even", 1e-9), ("hundred", 1e-9), ("amount", 0.02)):
        wanted = {name: exact("anova", x, data[1][label]) for name, x in features.items()}
        assert scores(con, "anova", features, label) == pytest.approx(wanted, rel=rel)


@pytest.mark.parametrize(
    ("method", "label"), [("mi", "even"), ("auc", "step"), ("mi", "amount"), ("chi2", "hundred")]
)
def test_order_threads_and_interface_change_nothing(con, data, method, label):
    features = list(data[0])
    first = pytest.approx(scores(con, method, features, label), rel=1e-9)
    for order in ("hash(normal)", "normal DESC", f"{label}, hash(amount)"):
        con.execute(f"CREATE OR REPLACE TABLE reordered AS FROM t ORDER BY {order}").fetchall()
        assert scores(con, method, features, label, "reordered") == first, order
    with fsql.register(duckdb.connect(config={"threads": 1})) as plain:
        rows = con.table("t").to_arrow_table()
        plain.register("t", rows)
        assert fsql.Client(plain).rank(rows, label, method, features=features).scores == first
        assert scores(plain, method, features, label) == first


def test_exactly_100_000_rows_are_exact(con, data):
    x, y = data[0]["normal"][:100_000], data[1]["amount"][:100_000]
    for method in ("mi", "spearman", "anova"):
        found = scores(con, method, ["normal"], "amount", "(FROM t LIMIT 100000)")
        assert found["normal"] == pytest.approx(exact(method, x, y), rel=1e-9)


def test_a_weight_equals_repeated_rows(con):
    weighted = "(SELECT normal, even, 1 + hundred % 3 AS w FROM t)"
    ((once,),) = con.sql(f"SELECT fs_chi2(normal, even, NULL, w) FROM {weighted}").fetchall()
    repeated = f"(SELECT normal, even, unnest(range(w)) FROM {weighted})"
    assert scores(con, "chi2", ["normal"], "even", repeated)["normal"] == pytest.approx(once, rel=1e-9)


def test_a_million_distinct_texts_are_counted_exactly(routed):
    numbers = np.arange(1_500_000)
    x, y = numbers % 1_000_000, (numbers * 7919 % 1009) % 3
    routed.execute(
        "CREATE TABLE t AS SELECT 'customer number ' || i % 1000000 AS x, i * 7919 % 1009 % 3 AS y FROM range(1500000) r(i)"
    ).fetchall()
    wanted = pytest.approx(metrics.mutual_info_score(x, y), rel=1e-9)
    assert scores(routed, "mi", ["x"], "y")["x"] == wanted
    assert fsql.Client(routed).rank("t", "y", "mi").scores["x"] == wanted


def test_a_summary_stays_small(data):
    scan = Scan(["normal", "many_outliers"], "even")
    for batch in pa.table(data[0] | data[1]).select(scan.columns).to_batches(50_000):
        scan.update(batch)
    assert max(len(snapshot.cells) for snapshot in scan.snapshots()) < ROWS / 4


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("values", [60_000, 100_000])
def test_labels_that_repeat_only_after_many_rows_stay_exact(threads, values):
    rng = np.random.default_rng(values)
    y = np.tile(rng.normal(size=values), 4)
    rows = pa.table({"x": y + rng.normal(size=len(y)), "y": y})
    with fsql.connect(config={"threads": threads}) as con:
        con.from_arrow(rows).create("t")
        (found,) = con.sql("SELECT fs_anova(x, y), fs_mi(y, y) FROM t").fetchall()
    tenths = np.argsort(np.argsort(y, kind="stable")) * 10 // len(y)
    wanted = stats.f_oneway(*(rows["x"].to_numpy()[tenths == tenth] for tenth in range(10))).statistic
    assert found == pytest.approx((wanted, np.log(10)), rel=1e-9)


@pytest.mark.parametrize(
    ("values", "rows"), [(99_999, 150_000), (99_999, 500_000), (45_000, 300_000), (100_000, 250_000)]
)
def test_100_000_distinct_pairs_is_the_one_limit_of_exactness(values, rows):
    """With its NULLs, the column has one pair more than `values`. Lists and hash tables must agree on that."""
    rng = np.random.default_rng(rows)
    amounts, classes = rng.lognormal(size=values), rng.random(values) < 0.3
    drawn = rng.permutation(np.concatenate([np.arange(values), rng.integers(0, values, rows - values)]))
    x, y = (
        np.insert(amounts[drawn], np.arange(0, rows, 2), np.nan),
        np.insert(classes[drawn], np.arange(0, rows, 2), False),
    )
    table, found = pa.table({"x": x, "y": y}), []
    for parts in (1, 2, 7):
        scans = [Scan(["x"], "y") for _ in range(parts)]
        for number, batch in enumerate(table.to_batches(5000)):
            scans[number % parts].update(batch)
        for other in scans[1:]:
            scans[0].merge(other)
        summary = scans[0].summaries()
        assert bool(summary.headers["x_shift"][0]) == (values == 100_000)
        found.append(summary.cells.tolist())
    assert found[0] == found[1] == found[2]
    if values < 100_000:
        assert summary.weights[:-1].tolist() == np.unique(amounts[drawn], return_counts=True)[1].tolist()


@pytest.mark.parametrize("method", ["mi", "anova"])
def test_the_client_merges_the_large_and_small_segments_of_many_threads(data, method):
    segment = np.random.default_rng(0).choice(4, ROWS, p=[0.6, 0.35, 0.04, 0.01])
    rows = pa.table(
        {"x": data[0]["sentinel"], "z": data[0]["half_missing"], "y": data[1]["even"], "g": segment}
    )
    with fsql.connect(config={"threads": 8}) as con:
        con.from_arrow(rows).create("t")
        wanted = con.sql(f"SELECT g, fs_{method}(x, y), fs_{method}(z, y) FROM t GROUP BY g").fetchall()
        found = fsql.Client(con).rank("t", "y", method, by="g")
    for key, x, z in wanted:
        assert found[key].scores == pytest.approx({"x": x, "z": z}, rel=1e-9)
