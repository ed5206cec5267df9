import pickle

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

import fsql
from fsql.audit.sample import SampledColumn
from fsql.datasets import churn
from fsql.storage.compare import compare
from fsql_udfs.accumulators.differences import Differences
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind

ROWS = 3000
CLIENT = fsql.Client()


def audit(columns, target="y", **options):
    result = CLIENT.audit(pa.table(columns), target, **options)
    return {row["feature"]: row for row in result.to_arrow().to_pylist()}


def flags(columns, target="y", **options):
    return {name: row["flags"] for name, row in audit(columns, target, **options).items() if row["flags"]}


def having(flag, columns, target="y", **options):
    return {name for name, found in flags(columns, target, **options).items() if flag in found}


def nulled(values, where):
    return pa.array(values, mask=np.asarray(where, dtype=bool))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def y(rng):
    return (rng.random(ROWS) < 0.3).astype(int)


def test_a_clean_table_loses_only_its_identifier():
    result = CLIENT.audit(churn(), "label", time="signup_date", redundancy=0.99)
    assert set(churn().column_names) - set(result.selected) == {"customer_id", "signup_date", "label"}
    assert result.scores == CLIENT.rank(churn(), "label", exclude="signup_date").scores


@pytest.mark.parametrize("rows", [ROWS, 60_000])
def test_each_fault_gets_its_flag_and_a_verdict(rng, rows):
    y, x, day = rng.integers(0, 2, rows), rng.normal(size=rows), rng.integers(0, 365, rows)
    found = audit(
        {
            "honest": x + y,
            "copy": x + y,
            "scaled": 3 - 2 * (x + y),
            "same": np.full(rows, 0.1),
            "empty": pa.nulls(rows, pa.float64()),
            "sparse": nulled(rng.normal(size=rows), rng.random(rows) < 0.9),
            "text": [f"u{i}" for i in range(rows)],
            "counter": rng.permutation(rows) + 10**9,
            "answer": np.where(y, "gone", "here"),
            "rising": rng.normal(size=rows) + day / 200,
            "typed": [" " if v > 2.5 else f"{v:.3f}" for v in rng.normal(size=rows)],
            "zip": [f"{v:05d}" for v in rng.integers(0, 300, rows) * 97],
            "day": np.datetime64("2026-01-01") + day,
            "y": y,
        },
        time="day",
    )
    assert {name: row["flags"] for name, row in found.items()} == {
        "honest": [],
        "copy": ["duplicate"],
        "scaled": ["redundant"],
        "same": ["constant"],
        "empty": ["constant", "mostly_null"],
        "sparse": ["mostly_null"],
        "text": ["id"],
        "counter": ["id"],
        "answer": ["leak"],
        "rising": ["drift"],
        "typed": ["numbers_as_text"],
        "zip": [],
    }
    assert {name for name, row in found.items() if row["selected"]} == {"honest", "rising", "typed", "zip"}
    assert all(bool(row["note"]) == bool(row["flags"]) for row in found.values())
    assert all(
        found[name]["stand_in"] == "honest" and "'honest'" in found[name]["note"]
        for name in ("copy", "scaled")
    )


def test_unique_text_is_an_identifier_even_in_eight_rows():
    found = audit({"name": list("abcdefgh"), "x": [0, 0, 0, 1, 1, 1, 1, 1], "y": [0] * 4 + [1] * 4})
    assert [(name, row["flags"]) for name, row in found.items()] == [("x", []), ("name", ["id"])]
    assert found["name"]["score"] == pytest.approx(0, abs=1e-9)


def test_unique_measurements_are_not_identifiers(rng, y):
    columns = {
        "float": rng.normal(size=ROWS) + y,
        "cents": (rng.lognormal(20, 1, ROWS)).astype(np.int64),
        "moment": np.datetime64("2026-01-01T00:00:00") + rng.permutation(ROWS),
        "store_id": rng.integers(0, 200, ROWS),
        "hashed": rng.integers(0, 2**62, ROWS),
        "userId": rng.lognormal(20, 1, ROWS).astype(np.int64),
    }
    assert flags({**columns, "y": y}) == {"hashed": ["id"], "userId": ["id"]}


def test_a_category_with_more_levels_than_the_sample_has_rows_is_no_identifier(rng):
    rows = 60_000
    columns = {"town": [f"t{v}" for v in rng.integers(0, 5000, rows)], "n": rng.integers(0, 5000, rows)}
    assert flags(columns, None, max_rows=1000) == {}


def test_leaks_in_disguise(rng, y):
    columns = {
        "blurred": y + rng.normal(0, 0.1, ROWS),
        "nearly": y ^ (rng.random(ROWS) < 0.01),
        "two_sided": (y + 0.1 * rng.random(ROWS)) * rng.choice([-1, 1], ROWS),
        "refund": y * rng.lognormal(size=ROWS),
        "status": np.where(y, rng.choice(["moved", "price"], ROWS), rng.choice(["new", "old"], ROWS)),
        "as_text": [f"{v:.6f}" for v in y + rng.normal(0, 0.1, ROWS)],
        "cancelled_on": nulled(rng.integers(1, 30, ROWS), y == 0),
        "exit_survey": nulled(rng.integers(1, 5, ROWS), (y == 0) | (rng.random(ROWS) < 0.6)),
        "next_bill": nulled(rng.integers(1, 3, ROWS), y == 1),
    }
    found = audit({**columns, "y": y})
    assert all("leak" in row["flags"] and not row["selected"] for row in found.values())
    assert "filled only where 'y' is 1" in found["exit_survey"]["note"]
    assert "NULL" in found["next_bill"]["note"]


def test_a_leak_of_a_rare_label_is_found_in_a_sample(rng):
    y = (rng.random(200_000) < 0.001).astype(int)
    columns = {"leak": y + rng.normal(0, 0.05, len(y)), "honest": 3 * y + rng.normal(size=len(y)), "y": y}
    assert flags(columns) == {"leak": ["leak"]}


def test_a_null_pattern_needs_enough_rows():
    x, y = [None] * 4 + [1, 2, 1, 2], [0] * 4 + [1] * 4
    assert flags({"x": x, "y": y}) == {}
    assert flags({"x": x * 5, "y": y * 5}) == {"x": ["leak"]}


def test_strong_honest_predictors_are_not_leaks(rng, y):
    columns = {
        "auc_98": 3 * y + rng.normal(size=ROWS),
        "right_93": y ^ (rng.random(ROWS) < 0.07),
        "often_missing_for_one": nulled(rng.normal(size=ROWS), rng.random(ROWS) < 0.1 + 0.5 * y),
    }
    assert flags({**columns, "y": y}) == {}
    customers = {"income": np.repeat(rng.normal(size=200), 5), "y": np.repeat(rng.integers(0, 2, 200), 5)}
    assert flags(customers) == {}


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_well_known_data_has_no_leak_or_identifier(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    found = flags({**{f"x{i}": column for i, column in enumerate(x.T)}, "y": y})
    assert not {"leak", "id"} & {flag for column in found.values() for flag in column}


def test_leaks_of_a_numeric_label(rng):
    y = rng.normal(size=ROWS)
    columns = {
        "logged": np.exp(y),
        "taxed": 1.2 * y + rng.normal(0, 0.02, ROWS),
        "size": y + rng.normal(0, 0.2, ROWS),
    }
    assert flags({**columns, "y": y}) == {"logged": ["leak"], "taxed": ["leak"]}


@given(names=st.permutations(["a", "m", "z"]))
def test_pruning_does_not_depend_on_names(names):
    u, v = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
    found = audit(dict(zip(names, (u, v, u + v), strict=True)), None, redundancy=0.7)
    assert [found[name]["selected"] for name in names] == [True, True, False]
    assert found[names[2]]["stand_in"] == names[0]


def test_a_stand_in_always_stays(rng):
    chain = np.cumsum(np.vstack([rng.normal(size=ROWS), rng.normal(0, 0.22, (12, ROWS))]), axis=0)
    found = audit({**{f"c{i}": link for i, link in enumerate(chain)}, "twin": chain[1]}, None)
    assert 1 < sum(row["selected"] for row in found.values()) < len(chain)
    assert found["twin"]["flags"] == ["duplicate", "redundant"]
    for name, row in found.items():
        if not row["selected"] and name != "twin":
            assert found[row["stand_in"]]["selected"]
            assert np.corrcoef(chain[int(name[1:])], chain[int(row["stand_in"][1:])])[0, 1] >= 0.95


def test_kinds_of_redundancy(rng):
    x, code = rng.normal(size=ROWS), rng.integers(0, 6, ROWS)
    columns = {
        "x": x,
        "monotone": np.exp(3 * x),
        "patchy": nulled(2 * x, rng.random(ROWS) < 0.4),
        "word": np.array(list("qwerty"))[code],
        "code": code,
        "typos": np.array(list("abcdef"))[np.where(rng.random(ROWS) < 0.02, 0, code)],
        "coarse": np.where(code % 2, "odd", "even"),
    }
    stand_ins = {name: row["stand_in"] for name, row in audit(columns, None).items() if row["flags"]}
    assert stand_ins == {"monotone": "x", "patchy": "x", "code": "word", "typos": "word", "coarse": "word"}


def test_columns_that_only_seem_alike_stay(rng):
    never, month = rng.random(ROWS) < 0.95, rng.integers(0, 24, ROWS)
    outlier = np.arange(ROWS) == 7
    pairs = {
        "zero": lambda: np.where(never, 0, rng.integers(500, 530, ROWS)),
        "often_zero": lambda: np.where(month < 10, 0, rng.integers(500, 900, ROWS)),
        "outlier": lambda: rng.normal(size=ROWS) + 1e6 * outlier,
        "monthly": lambda: rng.normal(size=24)[month],
        "one_hot": lambda: rng.random(ROWS) < 0.005,
    }
    assert flags({f"{name}{i}": make() for name, make in pairs.items() for i in (1, 2)}, None) == {}
    assert flags({f"x{i}": rng.normal(size=10) for i in range(1000)}, None) == {}


def test_duplicates_are_checked_on_every_row(rng):
    x = rng.integers(0, 1000, 50_000)
    off, rare = x.copy(), np.arange(len(x)) == 12_345
    off[-1] += 1
    columns = {
        "x": x,
        "off": off,
        "as_float": x * 1.0,
        "off_too": off,
        "rare": rare,
        "other": np.roll(rare, 1),
        "rare_too": rare,
    }
    found = audit(columns, None, max_rows=500)
    duplicates = {name for name, row in found.items() if "duplicate" in row["flags"]}
    assert duplicates == {"as_float", "off_too", "rare_too"}


def test_duplicates_among_rare_flags_that_the_sample_cannot_tell_apart():
    columns = {f"flag{i}": np.arange(50_000) == 1_000 * i for i in range(30)}
    columns |= {f"copy{i}": columns[f"flag{i}"] for i in (0, 7, 29)} | {"again": columns["flag7"]}
    found = audit(columns, None, max_rows=100)
    originals = {name: row["stand_in"] for name, row in found.items() if "duplicate" in row["flags"]}
    assert originals == {"copy0": "flag0", "copy7": "flag7", "copy29": "flag29", "again": "flag7"}


def test_differences_survive_a_trip_to_a_worker():
    copy = pickle.loads(pickle.dumps(Differences([("a", "b"), ("a", "c")]).empty()))
    copy.update(
        pa.record_batch(
            {"a": [2**60, None], "b": pa.array([2**60, None], pa.uint64()), "c": [2**60 + 1, None]}
        )
    )
    assert copy.found == {("a", "c")}


def test_drift(rng):
    day = rng.integers(0, 100, ROWS)
    columns = {
        "last_weeks": rng.normal(size=ROWS) + 2 * (day >= 90),
        "went_missing": nulled(rng.normal(size=ROWS), (day > 50) & (rng.random(ROWS) < 0.5)),
        "new_level": np.where((day > 70) & (rng.random(ROWS) < 0.5), "c", rng.choice(["a", "b"], ROWS)),
        "slight": rng.normal(size=ROWS) + 0.1 * (day > 50),
        "many": [f"t{v}" for v in rng.integers(0, 500, ROWS)],
    }
    drifting = {name: ["drift"] for name in ("last_weeks", "went_missing", "new_level")}
    dates = np.datetime64("2026-01-01") + day
    for time in (day, nulled(dates, day % 17 == 0), dates.astype(str)):
        assert flags({**columns, "t": time}, None, time="t") == drifting
    assert flags(columns, None) == {}
    with pytest.raises(FsqlError, match=r"'many'.*Cast"):
        audit(columns, None, time="many")


@pytest.mark.parametrize("later", [[200, 300, 500], [0, 400, 600]])
def test_the_audits_psi_is_that_of_the_score(later):
    columns = {"x": np.repeat(list("abcabc"), [500, 300, 200, *later]), "t": np.repeat([0, 1], 1000)}
    scored = CLIENT.rank(pa.table(columns), "t", "psi").scores["x"]
    assert audit(columns, None, time="t")["x"]["psi"] == pytest.approx(scored)


@pytest.mark.parametrize("rows", [70, 300])
def test_chance_is_not_drift(rng, rows):
    columns = {f"x{i}": rng.normal(size=rows) for i in range(200)}
    assert flags({**columns, "t": np.arange(rows), "y": rng.random(rows) < 0.2}, time="t") == {}


def test_a_weight_counts_as_repeated_rows():
    counted = {"x": [0, 0, 1, 1], "z": [0, 1, None, 1], "y": [0, 1, 0, 1], "w": [500, 1, 2, 500]}
    repeated = {name: np.repeat(counted[name], counted["w"]).tolist() for name in "xzy"}
    weighted = audit(counted, weight="w")
    assert weighted["x"]["flags"] == ["leak"]
    for name, row in audit(repeated).items():
        assert (row["flags"], row["note"]) == (weighted[name]["flags"], weighted[name]["note"])
        assert row["null_share"] == pytest.approx(weighted[name]["null_share"])


def test_allow_takes_flags_and_columns(y):
    table = pa.table({"x": y, "z": np.where(y, "a", "b"), "same": y * 0, "y": y})
    assert CLIENT.audit(table, "y", allow=["constant", "Z"]).selected == ["z", "same"]
    assert CLIENT.audit(table, "y", allow="leak").selected == ["x"]
    con = fsql.connect()
    con.register("t", table)
    assert con.sql("SELECT feature FROM fs_audit('t', 'y', allow := ['z']) WHERE selected").fetchall() == [
        ("z",)
    ]


def loans(rng, rows, rate):
    """A label, and ordinary columns that say a little about it."""
    x = rng.normal(size=(6, rows))
    risk = 0.4 * x[:4].sum(axis=0) + rng.logistic(size=rows)
    y = risk > np.quantile(risk, 1 - rate)
    return y, {**{f"x{i}": column for i, column in enumerate(x)}, "y": y}


@pytest.mark.parametrize(("rows", "rate"), [(1500, 0.3), (20_000, 0.03), (150_000, 0.002)])
@pytest.mark.parametrize("weights", [None, "counts", "survey"])
def test_a_level_that_one_class_has_is_a_leak_whatever_the_rest_is(rng, rows, rate, weights):
    y, columns = loans(rng, rows, rate)

    def marked(stray=0.0):
        return rng.random(rows) < np.where(y, 0.45, stray * rate)

    amount, words = rng.lognormal(6, 1, rows), rng.choice(["open", "closed", "dormant"], rows)
    leaking = {
        "null": nulled(amount, ~marked(0.004)),
        "zero": amount * marked(),
        "zero_or_code": np.where(rng.random(rows) < 0.2, -999, amount * marked()),
        "word": np.where(marked(0.004), "charged_off", words),
        "words": np.where(marked(), rng.choice(list("abcde"), rows), words),
        "code": np.where(marked(), 2, rng.choice([1, 3, 4], rows)),
        "sentinel": np.where(marked(), -999, amount),
    }
    extra = {"counts": rng.integers(1, 4, rows), "survey": rng.lognormal(0, 0.5, rows) / rows}
    columns |= leaking | ({"w": extra[weights]} if weights else {})
    found = audit(columns, weight=weights and "w")
    assert {name for name, row in found.items() if "leak" in row["flags"]} == set(leaking)
    assert {name for name, row in found.items() if not row["selected"]} == set(leaking)
    assert "is 'charged_off' " in found["word"]["note"]
    assert "is not 0 only where 'y' is True" in found["zero"]["note"]


def test_a_column_that_is_nearly_only_filled_for_one_class_is_a_leak():
    saved = [1] * 477 + [0] * 9 + [1] * 23 + [0] * 800
    assert having("leak", {"boat": [f"b{i % 20}" for i in range(486)] + [None] * 823, "y": saved}) == {"boat"}


def test_a_leak_of_one_class_among_several_names_it(rng):
    y = rng.choice(["paid", "late", "lost"], ROWS, p=[0.7, 0.2, 0.1])
    columns = {"fee": (y == "lost") * rng.poisson(1, ROWS), "x": rng.normal(size=ROWS), "y": y}
    assert "only where 'y' is 'lost'" in audit(columns)["fee"]["note"]
    assert "only where 'y' is 'lost'" in audit(columns, positive="lost")["fee"]["note"]


def test_what_is_far_stronger_than_the_rest_is_a_leak_only_with_a_pure_level(rng):
    y, columns = loans(rng, 30_000, 0.03)
    columns["calls"] = rng.poisson(np.where(y, 3, 1.5)) * (rng.random(len(y)) < np.where(y, 0.7, 0.01))
    columns["score"] = rng.normal(size=len(y)) - 3 * y
    found = audit(columns)
    assert flags(columns) == {"calls": ["leak"], "score": ["suspect"]}
    assert found["score"]["selected"]
    assert flags({**columns, "twice": 2 * columns["score"]})["twice"] == ["suspect"]
    assert flags({**columns, "strong": rng.normal(size=len(y)) + 1.45 * y}) == {"calls": ["suspect"]}


def test_a_small_nearly_pure_level_is_a_leak_beside_weak_columns_only(rng):
    y, columns = loans(rng, 60_000, 0.03)
    columns["status"] = np.where(rng.random(len(y)) < np.where(y, 0.17, 0.0001), "lost", "open")
    assert flags(columns) == {"status": ["leak"]}
    assert flags({**columns, "strong": rng.normal(size=len(y)) + 1.2 * y}) == {"status": ["suspect"]}


def test_an_honest_flag_of_a_very_rare_class_has_the_figure_of_the_whole_table(rng):
    y = np.arange(500_000) % 7000 == 0
    flag = y | (rng.random(len(y)) < 0.00065)
    found = audit({"flag": flag, "x": rng.normal(size=len(y)), "y": y})["flag"]
    assert (found["flags"], found["selected"]) == (["suspect"], True)
    explained = float(found["note"].split()[1].rstrip("%")) / 100
    assert explained == pytest.approx(np.corrcoef(flag, y)[0, 1] ** 2, abs=0.004)


def test_pure_levels_that_come_by_nature_are_not_leaks(rng):
    rows = 30_000
    x = rng.normal(size=rows)
    y = 4 * x + rng.logistic(size=rows) > 1
    grade = np.clip(np.round(2 * x), -4, 4)
    for column in (grade, np.char.add("g", grade.astype(str)), np.clip(x, -1.5, 1.5), np.maximum(x, 0)):
        assert having("leak", {"x": column, "noise": rng.normal(size=rows), "y": y}) == set()

    kind = rng.integers(0, 4, rows)  # only two kinds of payment can be frauds
    assert having("leak", {"kind": kind, "y": rng.random(rows) < 0.02 * (kind < 2)}) == set()

    topic = rng.integers(0, 8, 1200)
    strays = rng.choice([0, 0.002, 0.01], 60)
    words = {f"w{i}": rng.random(1200) < np.where(topic == i % 8, 0.4, p) for i, p in enumerate(strays)}
    assert having("leak", {**words, "y": topic.astype(str)}) == set()


@pytest.mark.parametrize("whole", [False, True])
def test_a_heavy_row_is_no_pure_level(rng, whole):
    weights = rng.lognormal(5, 1.5, ROWS)
    columns = {"x": rng.normal(size=ROWS), "n": (3 * rng.standard_t(2, ROWS)).round()}
    columns |= {"w": np.ceil(weights) if whole else weights, "y": rng.integers(0, 40, ROWS).astype(str)}
    assert having("leak", columns, weight="w") == set()


def test_rows_that_repeat_are_not_unstable(rng):
    columns = {f"x{i}": rng.normal(size=1000) for i in range(20)} | {"t": np.arange(1000)}
    columns["y"] = rng.random(1000) < 0.3
    assert having("unstable", {name: np.repeat(one, 8) for name, one in columns.items()}, time="t") == set()


def test_a_column_that_is_filled_only_where_an_amount_is_not_zero_is_a_leak(rng):
    y = rng.lognormal(size=ROWS) * (rng.random(ROWS) < 0.2)
    found = audit({"cause": nulled(rng.integers(0, 5, ROWS), (y == 0) | (rng.random(ROWS) < 0.4)), "y": y})
    assert "filled only where 'y' is not 0" in found["cause"]["note"]
    assert not found["cause"]["selected"]


def test_sentinels_are_named_and_kept_until_they_are_declared(rng, y):
    def coded(values, *codes):
        return np.where(rng.random(ROWS) < 0.06, rng.choice(codes, ROWS), values)

    days = np.datetime64("2026-01-01") + rng.integers(0, 900, ROWS)
    table = pa.table(
        {
            "balance": coded(rng.lognormal(8, 1, ROWS), -999),
            "change": coded(rng.normal(0, 2000, ROWS), -999),
            "celsius": coded(rng.normal(15, 9, ROWS).round(1), -200),
            "months": coded(rng.integers(0, 200, ROWS), -9, -8, -7),
            "since": coded(rng.integers(0, 400, ROWS), -1),
            "answer": coded(rng.integers(1, 6, ROWS), 98, 99),
            "single": coded(rng.normal(size=ROWS), -99.9).astype("f4"),
            "until": coded(days, np.datetime64("9999-12-31")),
            "y": y,
        }
    )
    result = CLIENT.audit(table, "y")
    assert result.details["sentinels"] == {
        "balance": [-999],
        "change": [-999],
        "celsius": [-200],
        "months": [-9, -8, -7],
        "since": [-1],
        "answer": [98, 99],
        "single": [-99.9],
        "until": ["9999-12-31"],
    }
    assert all(row.extra["flags"] == ["sentinel"] and "missing=" in row.note for row in result.ranking)
    assert len(result.selected) == 8
    declared = CLIENT.audit(table, "y", missing=result.details["sentinels"])
    assert all(not row.extra["flags"] and 0.04 < row.extra["null_share"] < 0.08 for row in declared.ranking)


def test_common_shapes_have_no_sentinel(rng):
    columns = {
        "zeros": rng.normal(500, 20, ROWS) * (rng.random(ROWS) < 0.5),
        "capped": np.minimum(rng.lognormal(4, 1, ROWS), 200).round(),
        "percent": rng.integers(0, 100, ROWS),
        "digit": rng.integers(0, 10, ROWS),
        "sign": rng.integers(-1, 2, ROWS),
        "prices": rng.choice([199, 299, 499, 699, 999], ROWS),
        "powers": 2 ** rng.integers(0, 14, ROWS),
        "tail": rng.zipf(1.7, ROWS),
        "cold": rng.normal(9, 3.3, ROWS).round(),
    }
    assert having("sentinel", columns, None) == set()


@pytest.mark.parametrize("share", [0.04, 0.45, 0.97])
@pytest.mark.parametrize("missing", [None, [-999]])
def test_a_shared_sentinel_makes_no_redundancy_and_no_leak(rng, share, missing):
    off = rng.random(20_000) < share
    a, b, c = np.where(off, -999, rng.random((3, len(off))))
    columns = {"a": a, "b": b, "twice_a": np.where(off, -999, 2 * a)}
    for label in (c, np.where(off, -999, c > 0.5)):
        found = audit({**columns, "y": label}, missing=missing, allow="mostly_null")
        assert {name for name, row in found.items() if not row["selected"]} == {"twice_a"}
        assert ("as does the label" in (found["b"]["note"] or "")) == (missing is None)


def test_a_mostly_missing_column_is_dropped_only_if_it_carries_nothing(rng):
    rows = 30_000
    filled, x = rng.random((4, rows)) < 0.15, rng.normal(size=(4, rows))
    y = rng.random(rows) < 0.05 + 0.03 * filled[0] + 0.04 * filled[1] * np.sign(x[1])
    columns = {name: nulled(x[i], ~filled[i]) for i, name in enumerate(["presence", "values", "noise"])}
    columns["names"] = nulled(rng.integers(0, 3000, rows).astype(str), ~filled[0])
    for label in (y, y + rng.normal(0, 0.05, rows)):
        found = audit({**columns, "y": label})
        assert all("mostly_null" in row["flags"] for row in found.values())
        assert {name for name, row in found.items() if not row["selected"]} == {"noise"}
    assert all(row["selected"] for row in audit(columns, None).values())


@pytest.mark.parametrize("rows", [ROWS, 250_000])
def test_keys_that_repeat_or_lie_unevenly(rng, rows):
    uneven = 10**6 + np.cumsum(rng.geometric(np.linspace(0.9, 0.1, rows)))
    columns = {
        "customer_id": rng.integers(0, rows * 2 // 3, rows),
        "CustomerKey": rng.integers(0, rows // 3, rows).astype(str),
        "sku": 10**7 + rng.integers(0, 2000, rows) ** 2,
        "article": rng.permutation(uneven),
        "income": rng.lognormal(10, 1, rows).round(),
        "paid": rng.integers(0, rows, rows),
    }
    assert having("id", columns, None) == {"customer_id", "CustomerKey", "sku", "article"}


@pytest.mark.parametrize("label", ["rare", "classes", "number"])
def test_a_relation_that_changes_over_time_is_unstable(rng, label):
    rows = 60_000
    day, x, shop = rng.integers(0, 100, rows), rng.normal(size=(14, rows)), rng.integers(0, 3, rows)
    late = day >= 60
    risk = np.where(late, -0.5, 0.5) * x[0] + 0.9 * ~late * x[1] + x[2] + 0.6 * x[3] + 1.2 * (shop == late)
    risk += late + rng.logistic(size=rows)  # the label itself drifts
    y = {"rare": risk > 5, "classes": np.array(list("abc"))[np.digitize(risk, [0, 2])], "number": risk}[label]
    columns = {f"x{i}": column for i, column in enumerate(x)} | {"x3": x[3] + late, "shop": shop.astype(str)}
    found = audit({**columns, "day": day, "y": y}, time="day")
    assert {name for name, row in found.items() if "unstable" in row["flags"]} == {"x0", "x1", "shop"}
    assert "reverses" in found["x0"]["note"]
    assert "fades" in found["x1"]["note"]
    assert all(row["selected"] for row in found.values())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"allow": "leek"}, "'leak'"),
        ({"redundancy": 2}, "redundancy"),
        ({"max_rows": 1}, "max_rows"),
        ({"time": 3}, "time"),
    ],
)
def test_bad_options(options, said):
    with pytest.raises(FsqlError, match=said):
        audit({"x": [1, 2], "y": [0, 1]}, **options)


def test_a_table_without_rows_stops_the_job():
    with pytest.raises(FsqlError, match="no rows"):
        audit({"x": [1, 2], "y": pa.nulls(2, pa.int64())})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("target", [None, "one", "u", "inf", "t", "e"])
def test_awkward_columns_give_no_error_and_no_nan(rows, target):
    con = duckdb.connect()
    con.execute(
        f"""CREATE TABLE t AS SELECT 1 AS one, md5(i::VARCHAR)::UUID u, u u2, [i] l, NULL n, NULL::VARCHAR s,
        ['inf', '-inf', 'nan', '1e308', '-1e308'][1 + i % 5]::DOUBLE inf, 1e-320 * i tiny,
        i::HUGEINT << 100 big, (i / 7)::DECIMAL(9, 2) d, i % 2 = 0 flag, (i % 3)::VARCHAR::BLOB b, b b2,
        (i % 2)::VARCHAR::ENUM('0', '1') e, (i % 2)::VARCHAR e2, DATE '2026-01-01' + i::INT t,
        to_days(i::INT) span, TIMESTAMPTZ '2026-01-01' + span stamp FROM range({rows}) r(i)"""
    )
    table = fsql.Client(con).audit("t", target, time="stamp").to_arrow()
    assert table.num_rows == 17 - (target is not None)
    assert all(value == value for row in table.to_pylist() for value in row.values())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2, max_size=30))
def test_unexplained_variation_equals_a_count_of_pairs(rows):
    groups, classes = np.array(rows).T

    def differing(values):
        return np.sum(values[:, None] != values) / (len(values) - 1)

    total = differing(classes)
    parts = [classes[groups == group] for group in set(groups)]
    left = sum(differing(part) if len(part) > 1 else total / len(rows) for part in parts)
    table = SampledColumn("x", Kind.CATEGORY, groups * 1.0).against(classes)
    assert table.unexplained() == pytest.approx((left, total))


@pytest.mark.filterwarnings("ignore::fsql.files.FileWarning")
@pytest.mark.parametrize(
    ("file", "target", "expected"),
    [
        (
            "titanic.csv",
            "survived",
            {"PassengerId": "id", "Name": "id", "Ticket": "id", "Cabin": "mostly_null"},
        ),
        ("Telco-Customer-Churn.csv", "Churn", {"customerID": "id", "PhoneService": "redundant"}),
        ("bank-additional.csv", "y", {"emp.var.rate": "redundant", "pdays": "sentinel"}),
        ("german.data", "column20", {}),
        ("adult.parquet", "label", {"education_num": "redundant", "capital_gain": "sentinel"}),
    ],
)
def test_public_files(reference_data, file, target, expected):
    result = CLIENT.audit(reference_data / file, target)
    assert {
        row.feature: " ".join(row.extra["flags"]) for row in result.ranking if row.extra["flags"]
    } == expected


def test_no_public_table_has_a_leak(reference_data):
    found = {}
    for path in [*reference_data.glob("selection/*.parquet"), *reference_data.glob("weka_*.parquet")]:
        result = CLIENT.audit(path, "y" if path.parent.name == "selection" else "label")
        found[path.stem] = [row.feature for row in result.ranking if {"leak", "id"} & set(row.extra["flags"])]
    assert len(found) > 15
    assert not any(found.values()), found


def test_numbers_that_duckdb_left_as_text(reference_data):
    result = CLIENT.audit(f"FROM read_csv('{reference_data / 'Telco-Customer-Churn.csv'}')", "Churn")
    assert next(row for row in result.ranking if row.feature == "TotalCharges").extra["flags"] == [
        "numbers_as_text"
    ]


def test_two_stored_runs_are_compared(rng, y):
    def column(strength):
        return strength * y + rng.normal(size=ROWS)

    client = fsql.Client()
    old = {"a": column(3), "b": column(2), "c": column(1), "d": column(0.5), "gone": column(0), "y": y}
    new = {"a": column(3), "b": column(0.5), "c": column(2), "d": column(1), "fresh": column(0), "y": y}
    for table in (old, new):
        client.select(pa.table(table), "y", k=2).write("runs")
    changes = client.compare("runs").to_pylist()
    assert [(row["feature"], row["change"], row["moved"]) for row in changes] == [
        ("c", "entered", 1),
        ("b", "left", -2),
        ("fresh", "added", None),
        ("gone", "removed", None),
        ("d", "moved", 1),
        ("a", "same", 0),
    ]


def test_a_first_run_is_all_new_and_other_targets_are_not_compared(rng, y):
    client, table = (
        fsql.Client(),
        pa.table({"a": 3 * y + rng.normal(size=ROWS), "b": np.arange(ROWS) % 2, "y": y}),
    )
    first = client.select(table, "y", k=1).write("runs")
    assert client.compare("runs")["change"].to_pylist() == ["entered", "added"]
    second = client.select(table, "y", k=1).write("runs")
    client.select(table, "b", k=1).write("runs")
    with pytest.raises(fsql.FsqlError, match="different targets, 'y' and 'b'"):
        client.compare("runs")
    assert client.compare("runs", after=second) == client.compare("runs", first, 1)
    assert client.compare("runs", after=second)["change"].to_pylist() == ["same", "same"]


def test_a_comparison_of_audits_shows_flags(rng, y):
    x = rng.normal(size=ROWS)
    before, after = (CLIENT.audit(pa.table({"x": values, "y": y}), "y") for values in (x, x.astype(str)))
    (row,) = compare(before.to_arrow(), after.to_arrow()).to_pylist()
    assert (row["change"], row["flags_gained"], row["flags_lost"]) == ("flags", ["numbers_as_text"], [])
