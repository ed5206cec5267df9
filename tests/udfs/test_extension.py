"""The extension, in DuckDB's own command line with no Python in the process; in Node; and through `register`."""

import json
import os
import shutil
import subprocess
from importlib.resources import files

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import fsql
import random_queries
from contract import CASES, FEATURES, METHODS, TABLE, calls, check, is_refused
from fsql.cli import main
from fsql.common.duckdb_sql import literal
from fsql.datasets import churn
from fsql.engines.duckdb.native import is_native
from fsql_udfs.scores import AGGREGATES, SCORES

UNSIGNED = {"allow_unsigned_extensions": True}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs SQL in the command line, on a copy of the extension. The last query's rows come back."""
    folder = tmp_path_factory.mktemp("shell")
    shutil.copy(fsql.extension_path(), folder)
    pq.write_table(TABLE, folder / "t.parquet")
    pq.write_table(churn(), folder / "churn.parquet")
    (program,) = files("duckdb_cli").glob("duckdb*")

    def run(query):
        script = f"""LOAD './fsql.duckdb_extension'; CREATE VIEW t AS FROM 't.parquet';
            CREATE VIEW churn AS FROM 'churn.parquet'; COPY ({query}) TO 'answer.parquet';"""
        done = subprocess.run(
            [program, "-unsigned", "-bail"], input=script, cwd=folder, env={}, capture_output=True, text=True
        )
        if done.returncode:
            raise duckdb.Error(done.stderr)
        return pq.read_table(folder / "answer.parquet").to_pylist()

    return run


@pytest.mark.parametrize("name", CASES)
def test_the_contract_holds_in_the_command_line(shell, name):
    case = CASES[name]
    methods = [method for method in METHODS if not is_refused(method, case)]
    listed = ", ".join(f"[{calls(method, case)}] AS {method}" for method in methods)
    (found,) = shell(f"SELECT {listed} FROM t WHERE {case.where}")
    for method in methods:
        check(method, case, dict(zip(FEATURES, found[method], strict=True)))


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_queries_in_the_command_line(shell, first):
    queries, checks = zip(*map(random_queries.query, range(first, first + 20)), strict=True)
    parts = (
        f"SELECT {at} AS place, score, rows::DOUBLE[][] AS rows FROM ({one})"
        for at, one in enumerate(queries)
    )
    found = shell(f"WITH r AS MATERIALIZED ({random_queries.table(300)}) {' UNION ALL '.join(parts)}")
    assert sum(row["score"] is not None for row in found) > 20
    for at, check_rows in enumerate(checks):
        check_rows((row["score"], row["rows"]) for row in found if row["place"] == at)


def test_every_aggregate_gives_what_it_gives_from_python(shell, routed):
    routed.from_arrow(churn()).create("churn")
    listed = ", ".join(
        f"{one.name}(tenure{', label' * one.score.labelled}) AS {one.name}" for one in AGGREGATES
    )
    query = f"SELECT {listed}, fs_mic(region, plan) AS of_categories FROM churn"
    (found,), (wanted,) = shell(query), routed.sql(query).to_arrow_table().to_pylist()
    assert found == {name: pytest.approx(value, rel=1e-9) for name, value in wanted.items()}


def test_the_command_line_gets_help_and_clear_errors(shell):
    public = shell(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE starts_with(function_name, 'fs_')"
    )
    assert {row["function"] for row in shell("FROM fs_help()")} == {row["function_name"] for row in public}
    for call, message in {
        "fs_laplacian(range(label + 1))": "one length",
        "fs_auc(tenure, plan)": "two classes",
    }.items():
        with pytest.raises(duckdb.Error, match=message):
            shell(f"SELECT {call} FROM churn")


def test_laplacian_scores_in_the_command_line_are_the_clients(shell):
    names = ["tenure", "monthly_fee", "usage_gb", "noise"]
    call = f"fs_laplacian([{', '.join(names)}])"
    grouped = shell(f"SELECT region, {call} AS scores FROM churn GROUP BY ROLLUP (region) ORDER BY region")
    for row in grouped:
        rows = churn().filter(pc.field("region") == row["region"]) if row["region"] else churn()
        wanted = fsql.Client().rank(rows, method="laplacian", features=names).scores
        assert row["scores"] == pytest.approx([*map(wanted.get, names)], rel=1e-9)
    windowed = (
        f"SELECT DISTINCT region, {call} OVER (PARTITION BY region) AS scores FROM churn ORDER BY region"
    )
    assert shell(windowed) == grouped[:-1]


def test_laplacian_scores_of_next_to_nothing(routed):
    calls = "fs_laplacian([i]), fs_laplacian([]), fs_laplacian(if(i < 0, [i], NULL)), fs_laplacian([NULL, i])"
    assert routed.sql(f"SELECT {calls} FROM range(2) t(i)").fetchall() == [([2], [], None, [None, 2])]
    assert routed.sql(f"SELECT {calls} FROM range(1) t(i)").fetchall() == [([None], [], None, [None, None])]
    assert routed.sql(f"SELECT {calls} FROM range(0) t(i)").fetchall() == [(None,) * 4]


@pytest.mark.parametrize("weight", [None, "support_calls"])
@pytest.mark.parametrize("method", SCORES)
def test_a_ranking_is_the_clients(routed, method, weight):
    routed.from_arrow(churn(300)).project(
        "*, 7 AS constant, 2 * tenure AS tied, NULL::DOUBLE AS nothing"
    ).create("t")
    query = f"SELECT unnest(fs_ranking(t, 'LABEL', '{method}', {literal(weight)}), recursive := true) FROM t"
    found = routed.sql(query).to_arrow_table()
    wanted = (
        fsql.Client(routed).rank("t", "label", method, weight=weight).to_arrow().select(found.column_names)
    )
    if SCORES[method].search:  # the client takes these from the rows, and treats an empty column otherwise
        found, wanted = found[:-2], wanted[:-2]
    assert_frame_equal(found.to_pandas(), wanted.to_pandas(), rtol=1e-9, atol=1e-12)


def test_rankings_of_groups_and_windows_in_the_command_line(shell):
    ranking = "fs_ranking(churn, 'label', 'auc')"
    best = "[{0}[1].score, {0}[2].score]"
    grouped = shell(
        f"SELECT region, {best.format(ranking)} AS best FROM churn GROUP BY ROLLUP (region) ORDER BY region"
    )
    for frame in ("", "ORDER BY tenure ROWS BETWEEN 9999 PRECEDING AND 9999 FOLLOWING"):
        over = f"({ranking} OVER (PARTITION BY region {frame}))"
        assert (
            shell(f"SELECT DISTINCT region, {best.format(over)} AS best FROM churn ORDER BY region")
            == grouped[:-1]
        )
    for row in grouped:
        rows = churn().filter(pc.field("region") == row["region"]) if row["region"] else churn()
        assert row["best"] == pytest.approx([*fsql.Client().rank(rows, "label", "auc").scores.values()][:2])
    assert shell(f"SELECT {ranking} AS ranking FROM churn WHERE false") == [{"ranking": None}]


def installed(variable, meaning):
    if not os.environ.get(variable):
        stop = pytest.fail if os.environ.get("FSQL_REQUIRE_SERVICES") == "1" else pytest.skip
        stop(f"set {variable} to {meaning}")
    return os.environ[variable]


def test_an_older_duckdb_is_refused_and_goes_on():
    program = installed("FSQL_OLD_DUCKDB", "the command line of DuckDB 1.4 or 1.5")
    script = f"""LOAD {literal(fsql.extension_path())};
        SELECT count(*) FROM duckdb_functions() WHERE function_name SIMILAR TO '_?fs_.*';"""
    done = subprocess.run(
        [program, "-unsigned", "-csv", "-noheader"], input=script, capture_output=True, text=True
    )
    assert "fsql needs DuckDB 2.0 or later" in done.stderr
    assert done.stdout == "0\n"


def test_node_runs_a_query():
    project = installed("FSQL_NODE_PROJECT", "a folder where npm has installed @duckdb/node-api")
    script = f"""
        import {{ DuckDBInstance }} from "@duckdb/node-api";
        const database = await DuckDBInstance.create(":memory:", {{ allow_unsigned_extensions: "true" }});
        const connection = await database.connect();
        await connection.run({json.dumps(f"LOAD {literal(fsql.extension_path())}")});
        console.log(String((await connection.runAndReadAll("SELECT fs_variance(range) FROM range(5)")).getRows()));
    """
    done = subprocess.run(
        ["node", "--input-type=module", "-e", script], cwd=project, capture_output=True, text=True
    )
    assert done.stdout == "2\n", done.stderr


def test_register_loads_the_extension_only_where_that_is_allowed(tmp_path):
    for config, native in [
        (UNSIGNED, True),
        ({}, False),
        (UNSIGNED | {"enable_external_access": False}, False),
    ]:
        with duckdb.connect(config=config) as con:
            con.from_arrow(churn(50)).create("churn")
            assert is_native(fsql.register(con)) == native
            assert con.sql("SELECT max(n) FROM fs_rank('churn', 'label')").fetchall() == [(50,)]
            assert len(con.sql("SELECT fs_laplacian([tenure, noise]) FROM churn").fetchall()[0][0]) == 2


def test_register_inside_a_transaction_leaves_it_open():
    with duckdb.connect(config=UNSIGNED) as con:
        con.execute("BEGIN; CREATE TABLE t AS FROM range(5)")
        assert fsql.register(con).sql("SELECT fs_variance(range) FROM t").fetchall() == [(2,)]
        con.cursor().close()
        con.rollback()
        assert con.sql("SHOW TABLES").fetchall() == []


def test_the_printed_path_loads_even_where_the_functions_are_there(capsys):
    assert main(["extension"]) == 0
    with fsql.connect(config=UNSIGNED) as con:
        con.load_extension(capsys.readouterr().out.strip())
        assert con.sql("SELECT fs_variance(range) FROM range(5)").fetchall() == [(2,)]
