"""Trino and ClickHouse, on the real engines."""

import re
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest

import column_checks
import contract
import engine_checks
import examples
import fsql
import hard_cases
import random_tables
import servers
import warehouses
from engine_checks import same
from fsql.cli import main
from fsql.common.progress import Progress
from fsql.datasets import churn
from fsql.execution.scans import score_scan
from fsql_udfs.accumulators.scan import Scan
from fsql_udfs.scores import SCORES
from warehouses import load, run

DUCK = fsql.Client()


@pytest.fixture(scope="module", params=["clickhouse", "trino"])
def url(request):
    quick = "-XX:TieredStopAtLevel=1"  # short queries gain nothing from Java's slower compiler
    with servers.trino("2G", quick) if request.param == "trino" else servers.clickhouse() as address:
        yield address


@pytest.fixture(scope="module")
def admin(url):
    with closing(warehouses.connect(url)) as connection:
        load(connection, "awkward", contract.TABLE)
        load(connection, "churn", churn())
        yield connection


@pytest.fixture
def client(url, admin):
    with fsql.Client(url) as opened:
        yield opened


@pytest.fixture
def remembering(client):
    engine_checks.remember(client.engine.session)
    return client


@pytest.fixture
def sent(client):
    """The text of each query that reads rows, and the number of rows that it returned."""
    queries, batches = [], client.engine.session.batches

    def recorded(query, *rest):
        found = list(batches(query, *rest))
        queries.append((query, sum(len(batch[0]) for batch in found)))
        yield from found

    client.engine.session.batches = recorded
    return queries


@pytest.mark.parametrize("name", contract.CASES)
def test_contract(remembering, name):
    case = contract.CASES[name]
    for method in contract.METHODS:
        source = f"SELECT * FROM awkward WHERE {case.where}; -- a comment"
        result = remembering.rank(
            source, case.target, method, **case.options(method), features=contract.FEATURES
        )
        spelt = {one.lower(): one for one in contract.FEATURES}  # Trino's names are in lower case
        contract.check(method, case, {spelt[one.lower()]: score for one, score in result.scores.items()})


def test_types_names_and_segments(remembering, admin):
    rows = engine_checks.typed().drop_columns("wait")  # neither stores an interval of microseconds
    rows = rows.rename_columns([name.lower() for name in rows.column_names])
    load(admin, "typed", rows)
    for method in ("mi", "auc", "anova"):
        same(remembering.rank("typed", "label", method), DUCK.rank(rows, "label", method))
    for by, method in [(["day"], "chi2"), (["момент", "a.b`c%s"], "corr")]:
        options = {"by": by, "features": ["price", "local", "price 2"]}
        found, wanted = (
            c.rank(s, "label", method, **options) for c, s in ((remembering, "typed"), (DUCK, rows))
        )
        assert list(found) == list(wanted)
        for key in wanted:
            same(found[key], wanted[key], 1e-7)


@pytest.mark.parametrize("seed", range(8, 10))
def test_random_tables(client, admin, seed):
    random_tables.check(client, partial(load, admin), seed)


def test_the_sampler(remembering, admin):
    load(admin, "rare", column_checks.rare())
    column_checks.check_sample(remembering, "rare")


def test_described_columns(remembering, admin):
    load(admin, "described", column_checks.described())
    column_checks.check_described_columns(remembering, "described", in_order=False)


def test_sampling_weights(remembering, admin):
    load(admin, "survey", hard_cases.survey())
    hard_cases.check(
        lambda method: remembering.rank("survey", "y", method, features=hard_cases.FEATURES, weight="w")
    )


def test_methods_that_compare_columns_or_fit_models(client):
    for method, options in [("mrmr", {"k": 3}), ("ridge", {"max_rows": 500, "cv": "region"})]:
        options |= {"exclude": "customer_id"}
        same(
            *(c.rank(s, "monthly_fee", method, **options) for c, s in ((client, "churn"), (DUCK, churn()))),
            1e-6,
        )
    found, wanted = (
        c.associations(s, exclude="customer_id") for c, s in ((client, "churn"), (DUCK, churn()))
    )
    assert found["association"].to_pylist() == pytest.approx(wanted["association"].to_pylist(), abs=1e-7)
    query = "SELECT *, tenure + 0e0 AS again, plan AS tariff, NULLIF(tenure, 7) AS nearly FROM churn"
    with fsql.connect() as con:
        con.from_arrow(churn()).create("churn")
        same(client.audit(query, "label"), fsql.Client(con).audit(query, "label"))


def test_runs_and_views_are_stored(client):
    engine_checks.check_store(client, "churn", "scores", "chosen")


def test_the_manual(url, admin, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", url)
    examples.check(examples.DOCS / "warehouses.md", "warehouse")


def test_partitions(client, url):
    if url.startswith("clickhouse"):
        return engine_checks.check_partitions(client, "churn", churn(), "summaries")
    stored = client.partitions("summaries")
    stored.add("churn", "label", by="region")
    with pytest.raises(
        fsql.FsqlError, match="does not support modifying"
    ):  # the memory connector has no DELETE
        stored.add("SELECT * FROM churn WHERE region = 'west' AND tenure < 50", "label", by="region")
    same(stored.rank(), DUCK.rank(churn(), "label", exclude="region"))
    return assert_no_scratch_table(client)


def assert_no_scratch_table(client):
    assert not [name for name in client.engine.session.tables() if "fsql" in name]


@pytest.fixture(scope="module")
def large(admin):
    """Too many rows for exact scores, in columns that are hard to round. The server makes them."""
    trino = not hasattr(admin, "client")
    numbers = (
        "(SELECT a * 400 + b AS number FROM UNNEST(SEQUENCE(0, 299)) x(a), UNNEST(SEQUENCE(0, 399)) y(b))"
        if trino
        else "numbers(120000)"
    )
    u, v = (f"(CAST(number AS BIGINT) * {step} % 1000003 + 1) / 1000004e0" for step in (618034, 414213))
    select = f"""
        SELECT x, 1.7e9 + x AS shifted, EXP(3 * x) AS skewed, CAST(FLOOR(x * 9000) AS BIGINT) + 2305843009213693952 AS wide,
          CASE WHEN n % 10 > 0 THEN -999e0 ELSE x END AS sentinel, CASE WHEN n % 20 > 0 THEN x END AS holes,
          CASE WHEN n % 1000 = 0 THEN 1e12 ELSE 1 + x * 1e-9 END AS cluster, n % 7 AS few, x AS again,
          CAST(CAST(FLOOR(ABS(x)) AS BIGINT) AS VARCHAR) AS word, CASE WHEN s > 2 THEN 1 ELSE 0 END AS y, s AS amount,
          CAST(FLOOR(ABS(s) * 3) AS BIGINT) AS visits, CASE WHEN n % 500 = 0 THEN 1000 ELSE 1 END AS w,
          CASE WHEN n % 100 = 0 THEN 'small' ELSE 'large' END AS part
        FROM (SELECT n, LN(u / (1 - u)) AS s, LN(u / (1 - u)) + LN(v / (1 - v)) AS x
              FROM (SELECT CAST(number AS BIGINT) AS n, {u} AS u, {v} AS v FROM {numbers}) a) b"""
    run(admin, f"CREATE TABLE large {'' if trino else 'ORDER BY tuple()'} AS {select}")
    cursor = admin.cursor()
    cursor.execute("SELECT * FROM large")
    columns = zip(*cursor.fetchall(), strict=True)
    return pa.table(dict(zip((name for name, *_ in cursor.description), columns, strict=True)))


LARGE = ["shifted", "skewed", "wide", "sentinel", "holes", "cluster", "few", "word"]


def scans(sent):
    """The queries that read every row."""
    return [
        query for query, _ in sent if not re.search(r"LIMIT \d+\)|^(?!.*GROUP BY).*LIMIT \d+$", query, re.S)
    ]


def stated(script):
    return int(re.search(r"take (\d+) full scan", script)[1])


@pytest.mark.parametrize(("target", "weight"), [("y", None), ("y", "w"), ("amount", None)])
def test_large_tables_stay_within_bounds(client, large, sent, target, weight):
    summaries = []
    for engine, source in ((client.engine, "large"), (DUCK.engine, large)):
        with engine.open(source, Progress()) as table:
            summaries.append(table.reduce(Scan(LARGE, target, weight)))
    for method in ("mi", "chi2", "auc", "ks", "spearman"):
        found, wanted = (
            {r.feature: r.score or 0 for r in score_scan(s, SCORES[method]).outcome().ranking}
            for s in summaries
        )
        if target == "amount":  # `few` has no signal, and so no relative bound
            del found["few"], wanted["few"]
        # One heavy row may fall on the other side of a bin's edge, or share a bucket with another.
        relative, absolute = (0.1, 0.01) if weight else (0.02, 0.002)
        assert found == pytest.approx(
            wanted, **{"rel": relative} if method in ("mi", "chi2") else {"abs": absolute}
        )
        if target == "y":
            assert [found["few"], found["word"]] == pytest.approx([wanted["few"], wanted["word"]], rel=1e-9)
    assert sum("skewed" in query for query, _ in sent) == 2
    assert target == "amount" or sum(rows for _, rows in sent) < len(large) / 5


@pytest.mark.parametrize(
    ("target", "method"), [("y", "relevance"), ("visits", "chi2"), ("visits", "corr"), ("amount", "anova")]
)
def test_a_one_column_score_takes_two_scans_as_explain_says(client, large, sent, target, method):
    options = {"features": ["skewed", "few", "word"]}
    found, wanted = (
        client.rank("large", target, method, **options),
        DUCK.rank(large, target, method, **options),
    )
    assert len(scans(sent)) == 2 and found.details["problem"] == wanted.details["problem"]
    assert found.scores["skewed"] == pytest.approx(
        wanted.scores["skewed"], rel=1e-9 if method == "corr" else 0.2
    )
    assert stated(DUCK.explain(large, target, method, dialect=client.engine.dialect, **options)) == 2


def test_a_small_segment_beside_a_large_one_is_exact(client, large, sent):
    options = {"features": ["shifted"], "by": "part"}
    found, wanted = client.rank("large", "y", "mi", **options), DUCK.rank(large, "y", "mi", **options)
    same(found["small"], wanted["small"])
    same(found["large"], wanted["large"], 0.02)
    assert len(scans(sent)) == stated(
        DUCK.explain(large, "y", "mi", dialect=client.engine.dialect, **options)
    )


@pytest.mark.parametrize("method", ["chi2", "mrmr", "relieff"])
def test_explain_gives_the_statements_that_run(client, sent, method):
    options = {"features": ["plan", "tenure", "usage_gb"]} | ({"k": 2} if method == "mrmr" else {})
    script = client.explain("SELECT * FROM churn", "label", method, **options)
    sent.clear()
    client.rank("SELECT * FROM churn", "label", method, **options)
    assert [part.split("\n", 1)[1].rstrip(";") for part in script.split("\n\n")[1:]] == [q for q, _ in sent]
    assert stated(script) == len(scans(sent))


def test_explain_for_rows_in_duckdb_runs_on_the_warehouse(client, admin, large):
    with fsql.connect() as con:
        con.from_arrow(large).create("large")
        script = fsql.Client(con).explain(
            "large", "y", dialect=client.engine.dialect, features=["holes", "word"]
        )
    assert all(run(admin, statement.rstrip(";")) for statement in script.split("\n\n")[1:])


@pytest.mark.parametrize(
    ("columns", "draws"), [("x", 1), ("few", 2), ("CASE WHEN few < 2 THEN 0 ELSE x END", 2)]
)
def test_a_large_table_is_sorted_for_a_sample_only_if_rows_are_equal(
    client, large, sent, monkeypatch, columns, draws
):
    monkeypatch.setattr("fsql.engines.sql.table._MOST_SORTED", 1000)
    samples = []
    for seed in (0, 0, 1)[: 3 if draws == 1 else 1]:
        with client.engine.open(f"SELECT {columns} AS v FROM large", Progress()) as table:
            samples.append(table.draw(["v"], None, 0.02, seed))
    assert len(samples[0]) == pytest.approx(2400, abs=200)
    assert sum("draw" in query for query, _ in sent) == draws * len(samples)
    assert draws == 2 or samples[0] == samples[1] != samples[2]


def test_wider_than_one_statement(client, admin, sent):
    """The columns are too many for an array in Trino, and their names too long for a statement in ClickHouse."""
    rng = np.random.default_rng(1)
    rows = pa.table({f"column_{at}_{'x' * 500}": rng.integers(0, 3, 30) / 2 for at in range(260)})
    load(admin, "wide", rows)
    label = rows.column_names[0]
    same(client.rank("wide", label, "chi2"), DUCK.rank(rows, label, "chi2"))
    with client.engine.open("wide", Progress()) as table:
        assert table.draw(rows.column_names, None, 0.9, 0).num_columns == 260


def test_select_takes_four_scans_as_explain_says(client, large, sent):
    options = {"features": ["x", "again", "few", "word"], "max_rows": 12_000, "missing": {"few": [6]}}
    result = client.select("large", "y", **options)
    reasons = dict(zip(*result.to_arrow().select(["feature", "reason"]).to_pydict().values(), strict=True))
    assert result.selected[0] == "again" and reasons["x"].startswith("copy")
    assert len(scans(sent)) == 4
    assert stated(DUCK.explain(large, "y", "auto", dialect=client.engine.dialect, **options)) == 4


def test_a_table_that_changes_gives_no_impossible_figure(client, large):
    source = "SELECT x, x + few AS near, word, y FROM large WHERE RAND() % 2 < 0.9"
    source = source if client.engine.dialect == "trino" else source.replace("RAND() % 2", "randCanonical()")
    for method, most in [("mi", np.log(2)), ("auc", 1), ("corr", 1)]:
        result = client.rank(source, "y", method)
        assert all(0 <= abs(score or 0) <= most for score in result.scores.values())
        assert {row.n for row in result.ranking if row.feature == "x"} == {result.rows}


def test_check_needs_only_read_rights(url, admin, capsys):
    assert main(["check", "--db", url.replace("fsql", "reader", 1), "--format", "csv"]) == 0
    assert capsys.readouterr().out.count(",True,") == 8


def test_each_kind_of_connection(url, admin):
    servers.require(find_spec("sqlalchemy"), "SQLAlchemy: pip install sqlalchemy")
    import sqlalchemy

    class Wrapped:
        cursor, client = admin.cursor, getattr(admin, "client", None)

    engine = sqlalchemy.create_engine(url.replace("clickhouse:", "clickhousedb:"))
    wanted = DUCK.rank(churn(), "label", "anova", features="tenure")
    for database, dialect in [(admin, None), (engine, None), (Wrapped(), url.partition(":")[0])]:
        with fsql.Client(database, dialect=dialect) as client:
            same(client.rank("churn", "label", "anova", features="tenure"), wanted)
    assert run(admin, "SELECT COUNT(*) FROM churn")[0][0] == 2000 and not engine.pool.checkedout()
    engine.dispose()


def test_chdb_in_this_process(tmp_path):
    servers.require(find_spec("chdb"), "ClickHouse's engine: pip install chdb")
    program = """if True:
        import fsql
        from chdb import dbapi
        connection = dbapi.connect()
        connection.cursor().execute("CREATE TABLE t ORDER BY y AS SELECT CAST(number % 4 + 1 AS Enum('d' = 1, 'c', 'b', 'a')) AS x, number % 2 AS y FROM numbers(40)")
        client = fsql.Client(connection)
        print(client.read("s", client.rank("t", "y", "chi2").write("s")).scores)"""
    found = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert found.stdout == "{'x': 40.0}\n", found.stderr


def test_a_denied_right_leaves_nothing_behind(url, client):
    with fsql.Client(url.replace("fsql", "reader", 1)) as reader:
        result = reader.rank("churn", "label", "anova", features="tenure")
        for write in (result.write, result.create_view):
            with pytest.raises(fsql.FsqlError, match=r"(Access Denied|readonly).*Ask for that right"):
                write("denied")
        if url.startswith("trino"):
            client.engine.session.execute("CREATE TABLE secret AS SELECT 1 AS x, 1 AS y")
            for source in ("secret", "SELECT * FROM secret"):
                with pytest.raises(fsql.FsqlError, match=r"lack the right|Ask for that right"):
                    reader.rank(source, "y")
    assert "denied" not in client.engine.session.tables()
    with pytest.raises(fsql.FsqlError, match="Did you mean 'churn'"):
        client.rank("chrun", "label")


def test_a_statement_past_the_limit_is_not_sent(url, admin):
    padded = f"SELECT tenure, label FROM churn /* {'x' * 1_000_000} */"
    with (
        fsql.Client(url.replace("fsql", "reader", 1)) as reader,
        pytest.raises(fsql.FsqlError, match=r"limit of the server|statement of [\d,]+ bytes"),
    ):
        reader.rank(padded, "label")


@contextmanager
def breakable(url):
    """The URL of a TCP proxy for a server, and a function that makes it drop every connection."""
    port, sockets = int(url.split(":")[-1].split("/")[0]), [socket.create_server(("127.0.0.1", 0))]

    def carry(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while pair := (sockets[0].accept()[0], socket.create_connection(("127.0.0.1", port))):
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    def drop():
        for one in sockets:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield url.replace(f":{port}/", f":{sockets[0].getsockname()[1]}/"), drop
    finally:
        drop()


def test_a_lost_connection(url, admin):
    with breakable(url) as (address, drop), fsql.Client(address) as client:
        batches = client.engine.session.batches
        client.engine.session.batches = lambda *arguments: drop() or batches(*arguments)
        with pytest.raises(fsql.FsqlError, match="failed or was lost") as caught:
            client.rank("churn", "label")
    assert servers.PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_no_credential_reaches_a_message_a_log_or_a_table(url, client, caplog, capsys):
    caplog.set_level("INFO")
    secret = "wrong%2Fsesame"  # Trino's driver refuses to send a password, since this server has no HTTPS
    wrong = re.sub("//.*@", f"//fsql:{secret}@", url)
    assert main(["rank", "churn", "--db", wrong, "--target", "label"]) == 2
    assert main(["rank", "churn", "--db", wrong.replace("wrong%2F", "sesame/"), "--target", "label"]) == 2
    key = "it\\'s a sesame key" if url.startswith("clickhouse") else "it''s a sesame key"
    source = f"SELECT tenure, CONCAT(plan, '{key}') AS plan, label FROM churn"
    client.rank(source, "label", "anova").write("redacted")
    with pytest.raises(fsql.FsqlError) as caught:
        client.rank(source.replace("tenure", "tenuer"), "label")
    shown = [*capsys.readouterr(), caplog.text, str(caught.value), str(client.runs("redacted").to_pylist())]
    assert "Error: " in shown[1] and "tenuer" in shown[3] and "sesame" not in "".join(shown)
