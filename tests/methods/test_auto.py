"""`auto` on tables whose true columns are known."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.neighbors import KNeighborsClassifier

import fsql
from fsql import FsqlError
from fsql.methods.auto import run, screening

client = fsql.Client()


def table(rows=3000, noise=8, seed=0, classes=2, risk=lambda x: 0, **more):
    """The label follows `a`, a step in `b`, and `risk`. `a_again` is a noisy copy."""
    rng = np.random.default_rng(seed)
    x = {name: rng.normal(size=rows) for name in ("a", "b", "u", "v", *(f"noise_{j}" for j in range(noise)))}
    x["a_again"] = x["a"] + 0.4 * rng.normal(size=rows)
    for name, make in more.items():
        x[name] = make(rng, x)
    y = 1.2 * x["a"] + 2 * (x["b"] > 0) + risk(x) + rng.logistic(size=rows)
    return pa.table(
        x | {"y": np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y}
    )


def reasons(result):
    found = result.to_arrow()
    return dict(zip(found["feature"].to_pylist(), found["reason"].to_pylist(), strict=True))


@pytest.mark.parametrize("classes", [0, 2, 4, 12])
def test_it_keeps_the_true_columns_and_says_why(classes):
    result = client.select(table(classes=classes), "y", problem="classification" if classes else None)
    assert result.method == "auto" and sorted(result.selected) == ["a", "b"]
    why = reasons(result)
    assert why["a_again"].startswith("adds nothing beside `a`") and why["noise_0"] == "no better than chance"
    assert "of the gain" in why["a"] and all(why.values())
    assert result.subsets[2]["features"] == result.selected
    assert result.subsets[1]["score"] < result.subsets[2]["score"]
    found = result.validation
    lead = found["all_columns_score"] - found["baseline_score"]
    assert lead > 0 and found["score"] > found["all_columns_score"] - 0.05 * lead


def test_without_signal_it_keeps_nothing_and_k_gets_an_honest_estimate():
    scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = pa.table({f"x{j}": rng.normal(size=300) for j in range(150)} | {"y": rng.integers(0, 2, 300)})
        assert (
            client.select(rows, "y").selected == client.select(rows, "y", estimator="logistic").selected == []
        )
        forced = client.select(rows, "y", k=4)
        assert len(forced.selected) == 4 and forced.subsets[4]["score"] > 0.6
        scores.append(forced.validation["score"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("k", [None, 4])
def test_columns_that_matter_only_together(k):
    result = client.select(table(noise=150, risk=lambda x: np.sign(x["u"] * x["v"])), "y", k=k)
    assert sorted(result.selected) == ["a", "b", "u", "v"]
    assert reasons(result)["u"].endswith("together with `v`")


def test_three_columns_that_matter_only_together():
    bits = np.random.default_rng(0).integers(0, 2, (8, 4000))
    rows = pa.table({f"x{j}": bit for j, bit in enumerate(bits)} | {"y": bits[1] ^ bits[4] ^ bits[6]})
    assert sorted(client.select(rows, "y").selected) == ["x1", "x4", "x6"]


def test_a_very_wide_table_is_narrowed_without_losing_a_pair(monkeypatch):
    for name, value in {"_WIDEST": 10, "_FEWEST_ROWS": 2000, "_CELLS": 100_000}.items():
        monkeypatch.setattr(screening, name, value)
    result = client.select(table(6000, 80, risk=lambda x: np.sign(x["u"] * x["v"])), "y")
    assert sorted(result.selected) == ["a", "b", "u", "v"] and result.rows == 6000
    assert sum("so wide a table" in reason for reason in reasons(result).values()) > 60


def test_a_fixed_column_that_is_named_like_a_flag_turns_off_no_flag():
    rows = table()
    rows = rows.append_column("leak", pa.array(np.arange(len(rows)))).append_column("later", rows["y"])
    result = client.select(rows, "y", fixed=["LEAK"], estimate=False)
    assert "leak" in result.selected and reasons(result)["later"].startswith("leak:")


def test_keys_leaks_copies_constants_and_dates_are_dropped():
    rows = table()
    day = np.datetime64("2025-01-01") + np.arange(3000) // 9
    added = {
        "id": np.arange(3000), "outcome": np.where(rows["y"], "bad", "good"), "b_copy": rows["b"], "one": np.ones(3000),
        "day": day, "month": np.datetime_as_string(day, "M"),
    }  # fmt: skip
    result = client.select(pa.table(rows.to_pydict() | added), "y", k=30)
    words = {name: reasons(result)[name].partition(":")[0] for name in added}
    assert words == {
        "id": "key",
        "outcome": "leak",
        "b_copy": "copy",
        "one": "constant",
        "day": "date",
        "month": "date",
    }
    assert set(result.selected) == set(rows.column_names) - {"y"}
    assert "outcome" in client.select(pa.table(rows.to_pydict() | added), "y", allow="leak").selected


@pytest.mark.parametrize("k", [None, 3])
def test_a_suspect_stays_and_hides_no_other_column(k):
    rng = np.random.default_rng(0)
    x = {name: rng.normal(size=20_000) for name in ("a", "b", "n1", "n2", "n3")}
    y = 0.4 * x["a"] + 0.3 * x["b"] + rng.logistic(size=20_000) > 1
    result = client.select(pa.table(x | {"refreshed": 3 * y + rng.normal(size=20_000), "y": y}), "y", k=k)
    assert result.selected == ["refreshed", "a", "b"] and reasons(result)["refreshed"].startswith("suspect")
    assert "`refreshed` is suspect" in repr(result).splitlines()[1]


def test_time_drops_a_column_whose_effect_reverses():
    rows = table(
        8000, risk=lambda x: np.where(x["t"] < 0.6, 1.5, -1) * x["u"], t=lambda rng, x: rng.random(8000)
    )
    assert "u" in client.select(rows, "y", exclude="t").selected
    result = client.select(rows, "y", time="t")
    assert sorted(result.selected) == ["a", "b"] and reasons(result)["u"].startswith("unstable")


def test_groups_drop_a_column_that_only_tells_entities_apart():
    effects = np.random.default_rng(1).normal(0, 1.5, (2, 150))
    rows = table(
        6000, who=lambda rng, x: rng.integers(0, 150, 6000), badge=lambda rng, x: np.char.add("b", x["who"].astype(str)),
        risk=lambda x: effects[0, x["who"]],
    )  # fmt: skip
    assert "badge" in client.select(rows, "y", exclude="who").selected
    assert sorted(client.select(rows, "y", groups="who").selected) == ["a", "b"]


def test_a_rare_class_a_rare_flag_and_many_levels_in_a_sample():
    rng = np.random.default_rng(0)
    a, flag, area = rng.normal(size=200_000), rng.random(200_000) < 0.004, rng.integers(0, 200, 200_000)
    y = a + 3 * flag + rng.normal(0, 0.8, 200)[area] + rng.logistic(size=200_000) > 5.5
    rows = pa.table(
        {
            "a": a,
            "flag": flag,
            "area": area.astype(str),
            "dealer": rng.integers(0, 2000, 200_000).astype(str),
            "y": y,
        }
    )
    result = client.select(rows, "y", max_rows=15_000, scoring="log_loss")
    assert sorted(result.selected) == ["a", "area", "flag"] and result.sampled_from == 200_000
    entropy = -(y.mean() * np.log(y.mean()) + (1 - y.mean()) * np.log(1 - y.mean()))
    assert result.validation["baseline_score"] == pytest.approx(-entropy, rel=0.05)


def test_weights_decide_which_rows_count():
    rows = table(
        6000,
        w=lambda rng, x: np.where(rng.random(6000) < 0.5, 1.5, 1e-4),
        risk=lambda x: 2 * (x["w"] < 1) * x["u"],
    )
    assert "u" in client.select(rows, "y", exclude="w").selected
    assert sorted(client.select(rows, "y", weight="w").selected) == ["a", "b"]


def test_a_table_of_counts():
    counts = [(a, b, y, 900 if a == y else 300) for a in (0, 1) for b in (0, 1) for y in (0, 1)]
    rows = pa.table(list(zip(*counts, strict=True)), ["a", "b", "y", "n"])
    assert client.select(rows, "y", weight="n").selected == ["a"]


@pytest.mark.parametrize("k", [None, 7])
def test_names_and_order_do_not_matter(k):
    rows = table(600, 20, kind=lambda rng, x: rng.choice(list("pqr"), 600), flag=lambda rng, x: x["a"] > 1)
    names = list(np.random.default_rng(0).permutation(rows.column_names[:-1]))
    renamed = rows.select([*names, "y"]).rename_columns([*(f"c{j}" for j in range(len(names))), "y"])
    again = [names[int(name[1:])] for name in client.select(renamed, "y", k=k).selected]
    assert again == client.select(rows, "y", k=k).selected


@pytest.mark.parametrize(
    ("estimator", "classes", "bends"),
    [("logistic", 2, False), ("ridge", 0, False), (KNeighborsClassifier(25), 2, True)],
)
@pytest.mark.parametrize("k", [None, 3])
def test_it_chooses_for_the_estimator(estimator, classes, bends, k):
    rows = table(2000, classes=classes, risk=lambda x: 2 * x["u"] ** 2 + 0.7 * x["v"])
    result = client.select(rows, "y", estimator=estimator, k=k)
    assert {"a", "b", "u" if bends else "v"} <= set(result.selected) <= {"a", "b", "v", "u" if bends else "v"}
    assert result.validation["score"] > result.validation["baseline_score"] + 0.1


def test_fixed_tol_fraction_and_scoring():
    rows = table(risk=lambda x: 0.6 * x["u"])
    assert sorted(client.select(rows, "y").selected) == ["a", "b", "u"]
    assert sorted(client.select(rows, "y", tol=0.3).selected) == ["a", "b"]
    result = client.select(rows, "y", k=3, fixed=["noise_1"], scoring="accuracy")
    assert sorted(result.selected) == ["a", "b", "noise_1"] and reasons(result)["noise_1"].startswith("fixed")
    assert result.validation["scoring"] == "accuracy"
    assert len(client.select(rows, "y", fraction=0.3).selected) == 4
    assert sorted(
        client.select(table(400, 0), "y", k=2, scoring=make_scorer(matthews_corrcoef)).selected
    ) == ["a", "b"]


@pytest.mark.parametrize("k", [None, 5])
def test_max_seconds_gives_the_best_list_so_far(monkeypatch, k):
    clock = iter(range(10**6))
    monkeypatch.setattr(run, "monotonic", lambda: next(clock))
    result = client.select(table(), "y", k=k, max_seconds=0.5)
    assert {"a", "b"} <= set(result.selected) and len(result.selected) <= 5
    assert not result.details["complete"] and "max_seconds" in result.details["warnings"][0]


def test_each_segment_gets_its_own_list():
    rows = table(5000, side=lambda rng, x: rng.integers(0, 2, 5000), risk=lambda x: 2 * x["side"] * x["u"])
    found = client.select(rows, "y", by="side").selected
    assert {side: sorted(names) for side, names in found.items()} == {0: ["a", "b"], 1: ["a", "b", "u"]}


def test_sql_the_selector_and_the_client_agree():
    rows = table()
    wanted = client.select(rows, "y")
    with fsql.connect() as con:
        con.execute("CREATE TABLE t AS FROM rows")
        found = con.sql("SELECT feature, reason FROM fs_select('t', 'y') WHERE selected").fetchall()
    assert found == [(name, reasons(wanted)[name]) for name in wanted.selected]
    selector = fsql.Selector().fit(rows.drop_columns("y").to_pandas(), rows["y"].to_numpy())
    assert sorted(selector.get_feature_names_out()) == sorted(wanted.selected)


@pytest.mark.parametrize("rows", [2, 3, 8, 30])
@pytest.mark.parametrize("classes", [0, 2])
def test_tiny_tables(rows, classes):
    found = client.select(table(rows, classes=classes), "y", k=2)
    assert len(found.selected) <= 2 and all(reasons(found).values()) and found.validation is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "recode",
    [
        lambda x: np.where(np.abs(x) > 2, x * np.inf, x),
        lambda x: np.tanh(x) * 1.7e308,
        lambda x: x * 1e-300,
        lambda x: pa.array(x, mask=np.arange(len(x)) % 3 == 0),
    ],
)
def test_extreme_and_missing_values(recode):
    rows = table(1500, 2).drop_columns("a_again").to_pydict()
    rows |= {name: recode(np.array(rows[name])) for name in ("a", "u")}
    assert sorted(client.select(pa.table(rows), "y").selected) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "parts", "estimated"),
    [
        ({"groups": "p"}, lambda at: at * (at % 4 == 0), True),  # most rows are in one group
        ({"groups": "p"}, lambda at: at % 2, False),
        ({"time": "p"}, lambda at: at % 2, False),
        ({"time": "p"}, lambda at: np.char.add("2026-Q", (at % 4 + 1).astype(str)), True),
        ({"time": "p", "groups": "who"}, lambda at: at % 12, True),
    ],
)
def test_awkward_groups_and_periods(options, parts, estimated):
    rows = table(noise=0, p=lambda *_: parts(np.arange(3000)), who=lambda *_: np.arange(3000) // 12)
    result = client.select(rows, "y", features=["a", "b", "u", "v"], **options)
    assert sorted(result.selected) == ["a", "b"]
    assert result.validation["score"] > 0.7 if estimated else result.validation is None


@pytest.mark.parametrize("seed", range(6))
def test_recent_rows_without_events_drop_no_column(seed):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=(4, 5000)), rng.integers(0, 24, 5000)
    y = (x[0] + x[1] + rng.logistic(size=5000) > 0) & (t < 19)
    rows = pa.table([*x, t, y], list("abuvty"))
    result = client.select(rows, "y", time="t")
    assert sorted(result.selected) == ["a", "b"] and result.validation["score"] > 0.6
    with pytest.raises(FsqlError, match="only in the latest rows"):
        client.select(rows.set_column(5, "y", [y & (t > 17)]).filter(t < 20), "y", time="t")


def test_a_score_that_no_list_improves_does_not_shorten_the_list():
    rows = table(5000, classes=0).to_pydict()
    rows |= {"y": np.array(rows["y"]) > 7, "tags": [[1]] * 5000}
    result = client.select(pa.table(rows), "y", scoring="f1", exclude="a_again")
    assert sorted(result.selected) == ["a", "b"] and "expand=" in reasons(result)["tags"]


def test_an_estimator_is_warned_of_codes_and_can_be_told_of_them():
    rows = table(1500, 0, id=lambda *_: np.arange(1500)).drop_columns("a_again").to_pydict()
    rows = pa.table(rows | {"a": np.where(np.random.default_rng(1).random(1500) < 0.1, -999, rows["a"])})
    assert "missing={'a': [-999]}" in client.select(rows, "y", estimator="logistic").details["warnings"][0]
    told = client.select(rows, "y", estimator="logistic", missing=[-999])
    assert sorted(told.selected) == ["a", "b"] and not told.details["warnings"]


def test_a_segment_without_labels_gets_no_list():
    rows = table(1000, 0, new=lambda *_: np.arange(1000) >= 900).to_pydict()
    rows["y"][900:] = [None] * 100
    found = client.select(pa.table(rows), "y", by="new").selected
    assert {"a", "b"} <= set(found[False]) and found[True] == []


def test_a_column_that_stands_out_by_luck_is_no_suspect():
    flagged = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = {f"x{j}": rng.normal(size=60) for j in range(4)}
        rows = pa.table(x | {"n": rng.integers(0, 150, 60), "w": rng.lognormal(size=60)})
        rows = rows.append_column("y", [rng.integers(0, 30, 60).astype(str)])
        flagged += bool(client.audit(rows, "y", weight="w").flagged("suspect"))
        result = client.select(rows, "y", weight="w")
        assert result.selected == result.details["warnings"] == []
    assert flagged


def test_a_single_event_selects_nothing():
    for seed in range(8):
        rows = table(40, seed=seed).drop_columns("y").append_column("y", [np.arange(40) == 0])
        assert client.select(rows, "y").selected == []


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_label_whose_squares_are_out_of_range_is_refused(scale):
    rows = table(100, classes=0)
    with pytest.raises(FsqlError, match="rescale"):
        client.select(rows.drop_columns("y").append_column("y", [rows["y"].to_numpy() * scale]), "y")


def test_nothing_usable():
    result = client.select(
        pa.table({"id": range(500), "one": [1] * 500, "y": np.random.default_rng(0).integers(0, 2, 500)}),
        "y",
        k=1,
    )
    assert result.selected == [] and reasons(result)["id"].startswith("key")


@pytest.mark.parametrize(
    "options",
    [{"tol": 1}, {"k": 1, "fixed": ["a", "b"]}, {"max_seconds": 0}, {"scoring": "r2"}, {"allow": "lek"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(FsqlError, match=f"{next(iter(options))}|lek"):
        client.select(table(200), "y", **options)


def test_madelon_keeps_only_planted_columns(reference_data):
    planted = {
        28,
        48,
        64,
        105,
        128,
        153,
        241,
        281,
        318,
        336,
        338,
        378,
        433,
        442,
        451,
        453,
        455,
        472,
        475,
        493,
    }
    result = client.select(pq.read_table(reference_data / "madelon.parquet"), "label")
    assert len(result.selected) >= 5 and {int(name[1:]) for name in result.selected} <= planted
    assert result.validation["score"] > 0.9


@pytest.mark.parametrize("rule", [{"fraction": 1.0}, {"threshold": 0}])
def test_a_dropped_column_scores_0_and_no_rule_keeps_it(rule):
    churn = fsql.datasets.churn(600)
    result = fsql.Client().select(churn.append_column("leak", churn["label"]), "label", **rule)
    assert result.scores["customer_id"] == result.scores["leak"] == 0
    assert "tenure" in result.selected and not {"customer_id", "leak"} & set(result.selected)
