import json
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fsql
from fsql.cli import main
from fsql.datasets import churn
from fsql_udfs.common.errors import FsqlError
from subsets import STRATEGIES, client, planted, positions, select, table

ROWS = table(*planted())


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"k": 2}, {2}),
        ({"k": "2"}, {2}),
        ({"k": 0.5}, {4}),
        ({"fraction": 0.25}, {2}),
        ({"k": 50}, {8}),
        ({"k": (1, 2)}, {2}),
        ({"k": "5-6"}, {5, 6}),
        ({"k": range(1, 3)}, {2}),
        ({"k": "parsimonious"}, {3}),
        ({}, {3}),
        ({"tol": 0.01}, {3}),
        ({"tol": 0.01, "k": 2}, {2}),
        ({"tol": 0.01, "k": 6}, {3}),
        ({"target_score": 0.7}, {2}),
    ],
)
@pytest.mark.parametrize("method", ["sfs", "sbs", "sffs", "sbfs", "exhaustive"])
def test_ways_to_give_the_size(method, options, sizes):
    result = select(ROWS, method, **options)
    assert len(result.selected) in sizes
    assert set(result.selected[:3]) <= {"f1", "f3", "f4"} or len(result.selected) > 3


@pytest.mark.parametrize("method", ["sfs", "sbs"])
def test_best_is_the_best_of_all_sizes(method):
    result = select(ROWS, method, k="best")
    assert sorted(result.subsets) == list(range(1, 9))
    assert result.details["score"] == max(best["score"] for best in result.subsets.values())


@pytest.mark.parametrize("method", [name for name in STRATEGIES if name != "branch_and_bound"])
@pytest.mark.parametrize("estimator", ["ridge", "linear"])
def test_tol_can_keep_every_column(method, estimator):
    x = np.random.default_rng(0).normal(size=(100, 3))
    assert len(select(table(x, x.sum(axis=1)), method, tol=0.01, estimator=estimator).selected) == 3


@pytest.mark.parametrize("scoring", ["r2", "mse", "rmse", "mae"])
def test_a_perfect_fit_gains_nothing_from_more_columns(scoring):
    x = np.random.default_rng(0).normal(size=(100, 7))
    result = select(table(x, x[:, 2:5].sum(axis=1)), "sfs", k="best", estimator="linear", scoring=scoring)
    assert positions(result.selected) == [2, 3, 4]


def test_tol_and_a_target_end_a_search_early():
    assert max(select(ROWS, "sfs", tol=0.01).subsets) == 4
    reached, missed = (select(ROWS, "sfs", target_score=target) for target in (0.7, 1))
    assert (max(reached.subsets), reached.details["target_reached"]) == (2, True)
    assert (max(missed.subsets), missed.details["target_reached"]) == (8, False)


def test_without_k_a_forward_search_ends_when_it_stops_gaining():
    result = select(table(*planted(rows=5000, columns=60)), "sfs")
    assert max(result.subsets) == 13
    assert result.selected == ["f1", "f3", "f4"]


@pytest.mark.parametrize("method", STRATEGIES)
def test_a_budget_returns_the_best_so_far_and_says_so(method):
    result = select(table(*planted(classes=2)), method, k=3, criterion="scatter", max_evaluations=10)
    assert result.details["evaluations"] == 10
    assert (result.details["complete"], result.details["stopped_by"]) == (False, "max_evaluations")
    assert result.selected == [] or "best so far" in result.to_arrow()["note"][0].as_py()
    assert set(result.selected) == set(result.subsets[len(result.selected)]["features"])


def test_a_deadline_ends_even_an_endless_search(monkeypatch):
    clock = count()
    for module in ("run", "state"):
        monkeypatch.setattr(f"fsql.methods.search.{module}.monotonic", lambda: next(clock))
    result = select(table(*planted(columns=60)), "exhaustive", k=20, criterion=len, max_seconds=5)
    assert (len(result.selected), result.details["stopped_by"]) == (20, "max_seconds")


def test_an_exhaustive_search_that_cannot_finish_is_refused(monkeypatch):
    wide = table(*planted(columns=60))
    with pytest.raises(FsqlError, match=r"10\^15 subsets"):
        select(wide, "exhaustive", k=20, criterion=lambda names: pytest.fail("scored a subset"))
    clock = count()
    monkeypatch.setattr("fsql.methods.search.exact.monotonic", lambda: next(clock))
    with pytest.raises(FsqlError, match="34,220 subsets, which would take"):
        select(wide, "exhaustive", k=3, criterion=len)


def test_results_name_source_columns_and_are_plain_json():
    rows = churn().append_column("same", pa.array([1] * 2000))
    result = client().select(rows, "label", "sffs", k=4, fixed="noise", cv=3)
    assert result.selected[0] == "noise"
    assert {"tenure", "support_calls"} < set(result.selected)
    assert list(result.scores)[-2:] == ["customer_id", "same"]
    assert (
        json.loads(json.dumps(result.subsets, allow_nan=False))["4"]["cv_scores"]
        == result.subsets[4]["cv_scores"]
    )
    assert result.subsets_table()["size"].to_pylist() == [1, 2, 3, 4]


@pytest.mark.parametrize("spelling", ["--{} {}", "--option {}={}"])
def test_options_from_sql_and_the_command_line(tmp_path, capsys, spelling):
    con, file = fsql.connect(), tmp_path / "rows.parquet"
    con.from_arrow(ROWS).create("t")
    pq.write_table(ROWS, file)
    expected = select(ROWS, "beam", k=(2, 3), estimator="linear", scoring="mae", fixed="f0", width=2).selected
    options = "{estimator: 'linear', scoring: 'mae', fixed: ['f0'], width: 2}"
    query = f"SELECT feature FROM fs_select('t', 'y', method := 'beam', k := '2-3', options := {options})"
    assert [name for (name,) in con.sql(f"{query} WHERE selected ORDER BY rank").fetchall()] == expected
    words = "--target y --method beam -k 2-3 --format csv "
    given = {"estimator": "linear", "scoring": "mae", "fixed": "f0", "width": 2}
    words += " ".join(spelling.format(*pair) for pair in given.items())
    assert main(["select", str(file), *words.split()]) == 0
    printed = capsys.readouterr().out
    assert (
        [line.split(",")[0].strip('"') for line in printed.splitlines()[1:4]]
        == expected
        == ["f0", "f1", "f3"]
    )


def test_the_default_score_sees_a_rare_class():
    x, y = planted(rows=4000)
    rare = np.random.default_rng(0).random(4000) < 0.05 / (1 + np.exp(-y))
    assert select(table(x, rare), "sfs", k=1).selected == ["f1"]


@pytest.mark.parametrize(
    "options", [{}, {"criterion": "scatter"}, {"estimator": "tree"}, {"estimator": "ridge"}]
)
@pytest.mark.parametrize("method", ["sffs", "sbs", "genetic"])
def test_awkward_tables(method, options):
    y = [0, 0, 0, 0, 1, 1, 1, 1]
    useless = {"same": [0.1] * 8, "empty": pa.nulls(8, pa.float64()), "id": list("abcdefgh")}
    assert select(pa.table({**useless, "y": y}), method, k=2, **options).selected == []
    good = [1e9 + step for step in (1, 2, 3, 4, 9, 10, 11, 12)]
    odd = [np.inf, 1, None, -np.inf, np.nan, 1, np.inf, None]
    rows = pa.table({**useless, "odd": odd, "huge": [1e300, -1e300] * 4, "good": good, "y": y})
    assert select(rows, method, k=1, cv=2, **options).selected == ["good"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"k": k}, "k must") for k in (0, -1, 1.5, True, "most", (3, 2), (1, 2, 3))),
        ({"k": 1, "fixed": ["f0", "f1"]}, "at least 2"),
        ({"fixed": ["f0"], "exclude": ["f0"]}, "not among the features"),
        ({"tol": "small"}, "tol must"),
        ({"max_seconds": 0}, "max_seconds"),
        ({"criterion": "scater"}, "Did you mean 'scatter'"),
        ({"criterion": "scatter", "estimator": "ridge"}, "not both"),
        ({"criterion": lambda names: "good"}, "must return a number"),
        ({"criterion": lambda names: np.nan}, "undefined"),
        ({"scoring": "r3"}, "Unknown scoring"),
        ({"scoring": "accuracy"}, "does not suit"),
        ({"cv": 1}, "cv must"),
        ({"cv": 0, "groups": "f0"}, "cv=0"),
        ({"width": 3}, "Unknown .* 'width'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FsqlError, match=message):
        select(ROWS, "sfs", **options)
