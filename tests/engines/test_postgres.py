import io
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import column_checks
import contract
import engine_checks
import examples
import fsql
import hard_cases
import random_tables
import scorecard_checks
import servers
from engine_checks import same
from fsql.cli import main
from fsql.common.progress import Progress
from fsql.datasets import churn
from fsql_udfs.accumulators.gram import Gram
from fsql_udfs.accumulators.splits import AtRandom, ByHash, ByRange, ByValue

TYPES = {
    "double": "float8",
    "float": "float4",
    "int64": "int8",
    "int32": "int4",
    "int16": "int2",
    "string": "text",
}
TYPES |= {"bool": "bool", "date32[day]": "date"}
DUCK = fsql.Client()


@pytest.fixture(scope="module")
def url():
    with servers.postgres() as address:
        yield address


@pytest.fixture(scope="module")
def admin(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        load(connection, "awkward", contract.TABLE)
        load(connection, "churn", churn())
        yield connection


@pytest.fixture(scope="module")
def client(url, admin):
    with fsql.Client(url) as opened:
        yield opened


@pytest.fixture
def received(monkeypatch):
    """The rows of each result that reaches the client."""
    from fsql.engines.sql.dialects.postgres import session as connection

    sizes, parse = [], connection._parsed

    def counted(text, types):
        columns = parse(text, types)
        sizes.append(len(columns[0]))
        return columns

    monkeypatch.setattr(connection, "_parsed", counted)
    return sizes


def load(connection, name, rows):
    listed = ", ".join('"' + f.name.replace('"', '""') + '" ' + TYPES[str(f.type)] for f in rows.schema)
    text = io.BytesIO()
    csv.write_csv(rows, text)
    with connection.transaction():  # or later rows may fill gaps in earlier pages, and lose their order
        connection.execute(f"CREATE TABLE {name} ({listed})")
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text.getvalue())


@pytest.mark.parametrize("name", contract.CASES)
def test_contract(client, name):
    case = contract.CASES[name]
    for method in contract.METHODS:
        source = f"SELECT * FROM awkward WHERE {case.where}; -- a comment"
        result = client.rank(source, case.target, method, features=contract.FEATURES, **case.options(method))
        contract.check(method, case, result.scores)


@pytest.mark.parametrize("seed", range(8))
def test_random_tables(client, admin, seed):
    random_tables.check(client, partial(load, admin), seed)


@pytest.mark.parametrize("method", ["corr", "mi", "mrmr", "linear"])
def test_names_that_differ_only_in_case_stay_apart(client, method):
    source = (
        "SELECT i % 2 + 1 AS t, i % 5 + 1 AS {}, i % 5 + i % 3 AS x, i / 7 AS y FROM generate_series(1, 90) i"
    )

    def scores(name, role):
        found = client.rank(source.format(f'"{name}"'), **{"target": "x", "method": method, role: name})
        results = found.values() if role == "by" else [found]
        return [score for result in results for score in result.scores.values()]

    for role in ("target", "features", "exclude", "by", "weight"):
        assert scores("T", role) == pytest.approx(scores("u", role))


@pytest.fixture(scope="module")
def typed(admin):
    admin.execute("""
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE SCHEMA "My Schema";
        CREATE TABLE "My Schema"."Typed" ("Price" numeric(10, 2), "price 2" numeric(18, 0), day date,
            момент timestamptz, local timestamp, wait interval, "a.b`c%s" text COLLATE blind, bytes bytea,
            tags int8[], "Label" int)""")
    with admin.cursor().copy('COPY "My Schema"."Typed" FROM STDIN') as copy:
        for row in engine_checks.typed().to_pylist():
            copy.write_row(list(row.values()))
    return "My Schema.Typed"


def test_types_and_names_whatever_the_session_settings(url, typed):
    import psycopg

    settings = "-c TimeZone=Europe/Berlin -c DateStyle=German -c extra_float_digits=-5"
    with psycopg.connect(url, options=settings, row_factory=psycopg.rows.dict_row) as connection:
        with fsql.Client(connection) as client:
            engine_checks.check_types(client, typed)
        assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        assert connection.execute("SHOW extra_float_digits").fetchone() == {"extra_float_digits": "-5"}


@pytest.mark.parametrize("by", [["day"], ["момент", "a.b`c%s"]])
@pytest.mark.parametrize("method", ["chi2", "t_test", "corr", "mic"])
def test_segments(client, typed, by, method):
    engine_checks.check_segments(client, typed, by, method, features=["Price", "local", "price 2"])


def test_many_small_segments_are_fetched_in_shares(client, admin, monkeypatch):
    engine_checks.check_small_segments(client, "churn", churn(), monkeypatch)


def test_expand_is_refused(client):
    with pytest.raises(fsql.FsqlError, match="expand= works on DuckDB"):
        client.rank("SELECT ARRAY[1] AS tags, 1 AS y", "y", expand="tags")


def test_types_that_only_sql_can_make(client, admin):
    script = """
        CREATE TYPE outcome AS ENUM ('stays', 'leaves');
        CREATE TABLE rare AS SELECT
            CAST(CASE WHEN n % 3 = 0 THEN 'leaves' ELSE 'stays' END AS outcome) AS y,
            CAST(CASE WHEN n % 7 = 0 THEN 'infinity' ELSE '2026-01-0' || (1 + n % 6) END AS date) AS until,
            INTERVAL '5 months' * (n % 6) + INTERVAL '1 day' * (n % 5) AS term,
            TIME '10:00:00' + INTERVAL '1 minute' * (n % 6) AS clock,
            CAST(md5(CAST(n % 6 AS text)) AS uuid) AS token,
            CAST(n % 6 AS float8) * 1e-200 AS tiny, CAST(n % 6 AS float8) * 1e200 AS huge,
            1e9 * (n % 3) + CAST(n % 4 AS float8) / 64 AS apart
        FROM generate_series(1, 100) AS numbers(n)"""
    admin.execute(script)
    with fsql.connect() as con:
        con.execute(script)
        for method, features in [
            *((m, None) for m in ("mi", "auc", "t_test", "variance")),
            ("fisher", "apart"),
        ]:
            same(*(one.rank("rare", "y", method, features=features) for one in (client, fsql.Client(con))))
        for method in ("mi", "mrmr"):
            found, wanted = (one.rank("rare", "y", method, by="until") for one in (client, fsql.Client(con)))
            assert list(found) == list(wanted)
            same(found["infinity"], wanted["infinity"])


@pytest.fixture(scope="module")
def large(admin):
    rows, rng = 130_000, np.random.default_rng(0)
    signal = rng.normal(size=rows)
    noisy = signal + rng.normal(size=rows)
    table = pa.table(
        {
            "nearly": pa.array(signal + rng.normal(size=rows) / 100, mask=rng.random(rows) < 0.05),
            "offset": 1.7e9 + noisy,
            "wide": 2**61 + (noisy * 5000).astype(np.int64),
            "sentinel": np.where(rng.random(rows) < 0.9, -999, noisy),
            "cluster": np.where(
                rng.random(rows) < 0.001, rng.choice([-1e12, 1e12, np.inf], rows), 1 + noisy * 1e-9
            ),
            "few": (noisy * 3).astype(np.int32),
            "text": np.array(list("abcdefg"))[noisy.astype(int) % 7],
            "y": signal > 1,
            "amount": signal,
            "w": np.where(rng.random(rows) < 0.002, 1000.0, 1.0),
            "part": pa.array(np.zeros(rows, np.int32), mask=rng.random(rows) < 0.01),
        }
    )
    load(admin, "large", table)
    return table


LARGE = ["nearly", "offset", "wide", "sentinel", "cluster", "few", "text"]


@pytest.mark.parametrize(("target", "weight"), [("y", None), ("y", "w"), ("amount", None)])
def test_large_tables_stay_within_bounds(client, large, received, target, weight):
    from fsql.execution.scans import score_scan
    from fsql_udfs.accumulators.scan import Scan
    from fsql_udfs.scores import SCORES

    scans = []
    for engine, source in ((client.engine, "large"), (DUCK.engine, large)):
        with engine.open(source, Progress()) as table:
            scans.append(table.reduce(Scan(LARGE, target, weight)))
    for method in ("mi", "chi2", "auc", "ks", "spearman"):
        found, wanted = (
            {r.feature: r.score or 0 for r in score_scan(s, SCORES[method]).outcome().ranking} for s in scans
        )
        assert found == pytest.approx(wanted, **{"rel": 0.02} if method in ("mi", "chi2") else {"abs": 0.002})
        if target == "y":
            assert [found["few"], found["text"]] == pytest.approx([wanted["few"], wanted["text"]], rel=1e-12)
    assert target == "amount" or sum(received) < large.num_rows * 0.7


def test_large_moments_are_exact(client, large, received):
    for target, method in [("y", "anova"), ("amount", "corr"), ("y", "variance")]:
        same(
            *(
                c.rank(s, target, method, features=LARGE, weight="w")
                for c, s in ((client, "large"), (DUCK, large))
            )
        )
    assert sum(received) < 1000
    options = {"features": ["nearly", "offset"], "method": "anova"}
    same(client.rank("large", "amount", **options), DUCK.rank(large, "amount", **options), 0.02)


def test_a_small_segment_beside_a_large_one_is_exact_and_row_order_is_no_matter(client, large):
    options = {"features": ["offset"], "by": "part", "binning": "width"}
    found, wanted = client.rank("large", "y", "mi", **options), DUCK.rank(large, "y", "mi", **options)
    same(found[None], wanted[None])
    same(found[0], wanted[0], 0.02)
    same(client.rank("SELECT * FROM large ORDER BY amount", "y", "mi", **options)[0], found[0])


def test_columns_of_distinct_values_are_exact_up_to_100_000_rows(client, large):
    query = "SELECT * FROM large WHERE amount > 1.5"
    rows = large.filter(pa.compute.field("amount") > 1.5)
    for target, method in [("text", "mi"), ("amount", "spearman"), ("amount", "anova")]:
        same(*(c.rank(s, target, method, by="part")[0] for c, s in ((client, query), (DUCK, rows))))


def test_wider_than_a_select_list(client, admin):
    rng = np.random.default_rng(1)
    rows = pa.table({f"x{place}": rng.integers(0, 3, 40).astype(np.int16) for place in range(1600)})
    load(admin, "wide", rows)
    for method in ("chi2", "anova"):
        same(client.rank("wide", "x0", method), DUCK.rank(rows, "x0", method))


@pytest.mark.parametrize("parts", [AtRandom(), ByValue("three"), ByRange("nulls", (0.0, 1.0))])
def test_gram_matrices(client, received, parts):
    numbers = ("normal", "nans", "infinite", "offset", "constant", "all_null", "flag", "amount")
    gram = Gram(numbers, {"text": ["a", "A", None]}, "with_missing", "times", parts)
    with client.engine.open("awkward", Progress()) as table:
        found = table.reduce(gram)
    wanted, aligned = gram.empty(), gram.empty()
    wanted.update(contract.TABLE.select(gram.columns).to_batches()[0])
    aligned.shift, aligned.terms = wanted.shift, list(wanted.terms)
    aligned.merge(found)
    assert (found.rows, found.skipped, set(found.terms)) == (wanted.rows, wanted.skipped, set(wanted.terms))
    assert set(found.sums) == set(wanted.sums) and sum(received) < 20
    for key, sums in wanted.sums.items():
        for name in ("products", "low", "high"):
            np.testing.assert_allclose(getattr(aligned.sums[key], name), getattr(sums, name), 1e-9, 1e-9)


def test_a_linear_model_uses_every_row_past_max_rows(client):
    options = {"max_rows": 500, "exclude": "customer_id", "cv": "region"}
    found = client.rank("churn", "monthly_fee", "ridge", **options)
    same(found, DUCK.rank(churn(), "monthly_fee", "ridge", **options), 1e-6)
    assert (found.rows, found.sampled_from) == (2000, None)


def test_random_folds_repeat_and_keep_groups_together(client):
    def sizes(parts):
        with client.engine.open("churn", Progress()) as table:
            return {
                key: sums.products[0, 0]
                for key, sums in table.reduce(Gram(("tenure",), parts=parts)).sums.items()
            }

    assert sizes(AtRandom(4, 1)) == sizes(AtRandom(4, 1)) != sizes(AtRandom(4, 2))
    assert sizes(AtRandom(4, 1)) == pytest.approx(dict.fromkeys(range(4), 500), abs=70)
    plans = sorted(count["counts"] for count in churn()["plan"].value_counts().to_pylist())
    assert sorted(sizes(ByHash("plan", 1000)).values()) == plans


@pytest.mark.parametrize("method", ["mrmr", "jmi", "cfs", "fcbf"])
def test_joint_counts(client, method):
    options = {"features": contract.FEATURES, "weight": "times"} | (
        {"k": 3} if method in ("mrmr", "jmi") else {}
    )
    found, wanted = (
        c.select(s, "words", method, **options) for c, s in ((client, "awkward"), (DUCK, contract.TABLE))
    )
    same(found, wanted)
    assert found.selected == wanted.selected


def test_associations_audit_and_rows(client, admin):
    options = {"features": [name for name in contract.FEATURES if name != "wide"], "weight": "times"}
    found, wanted = (c.associations(s, **options) for c, s in ((client, "awkward"), (DUCK, contract.TABLE)))
    for name in ("association", "n"):
        assert found[name].to_pylist() == pytest.approx(wanted[name].to_pylist(), abs=1e-7)
    query = "SELECT *, tenure + 0.0 AS again, plan AS tariff, NULLIF(tenure, 7) AS nearly FROM churn"
    with fsql.connect() as con:
        con.from_arrow(churn()).create("churn")
        same(client.audit(query, "label"), fsql.Client(con).audit(query, "label"))
    for method in ("relieff", "lasso"):
        same(client.rank("churn", "label", method), DUCK.rank(churn(), "label", method))


def test_samples_are_drawn_on_the_server_and_keep_rare_classes(client, received):
    with client.engine.open(
        "SELECT n, n % 5000 = 0 AS y FROM generate_series(1, 50000) n", Progress()
    ) as table:
        first, again, other = (
            table.draw(["n", "y"], "y", {True: 1.0, None: 0.02}, seed) for seed in (0, 0, 1)
        )
    assert first == again != other and first == first.sort_by("n")
    assert sum(first["y"].to_pylist()) == 10 and 900 < first.num_rows < 1120 and max(received) < 1200


def test_a_run_sees_one_snapshot(client, admin):
    admin.execute("CREATE TABLE growing AS SELECT 1 AS x")
    with client.engine.open("growing", Progress()) as table:
        admin.execute("INSERT INTO growing VALUES (2)")
        assert table.count() == (1, 0)


def test_the_callers_transaction_is_seen_and_survives(url):
    import psycopg

    with psycopg.connect(url) as connection:
        connection.execute("CREATE TEMP TABLE mine AS SELECT n AS x, n % 2 AS y FROM generate_series(1, 4) n")
        client = fsql.Client(connection)
        with pytest.raises(fsql.FsqlError, match="division by zero"):
            client.rank("SELECT x / 0 AS x, y FROM mine", "y")
        with pytest.warns(UserWarning, match=r"open transaction.*connection.commit\(\)") as told:
            client.rank("mine", "y").write("undone")
        assert told[0].filename == __file__
        connection.rollback()
        assert connection.execute("SELECT to_regclass('undone')").fetchone() == (None,)


@pytest.mark.filterwarnings("error")
def test_a_write_lasts_unless_the_caller_has_a_transaction_open(url, admin):
    import psycopg

    with closing(psycopg.connect(url)) as connection:
        result = fsql.Client(connection).select("churn", "label", k=1)
        result.write("lasting")
        with connection.transaction():
            result.write("lasting")
        result.create_view("lasting_view")
    assert admin.execute("SELECT count(DISTINCT run_id) FROM lasting, lasting_view").fetchone() == (2,)


def test_a_libpq_string_and_a_sqlalchemy_url(url, admin, tmp_path, monkeypatch):
    import psycopg

    monkeypatch.chdir(tmp_path)
    for database in (
        psycopg.conninfo.make_conninfo(url, sslmode="disable"),
        url.replace("://", "+psycopg://"),
    ):
        with fsql.Client(database) as client:
            assert client.rank("churn", "label").rows == 2000
        assert main(["rank", "churn", "--db", database, "-t", "label", "--write", "by_string"]) == 0
    assert not list(tmp_path.iterdir())


def test_a_name_that_postgres_would_cut_is_refused(client):
    result = client.select("churn", "label", k=1)
    result.create_view("public." + "я" * 31 + "a")
    for attempt in (result.create_view, result.write):
        with pytest.raises(fsql.FsqlError, match="63 bytes"):
            attempt("я" * 32)


def test_column_grants_are_enough(url, client, admin):
    admin.execute(f"CREATE USER partial PASSWORD '{servers.PASSWORD}'")
    admin.execute("GRANT SELECT (plan, tenure, label) ON churn TO partial")
    with fsql.Client(url.replace("fsql:", "partial:")) as limited:
        for method in ("mi", "lasso"):
            same(
                limited.rank("churn", "label", method),
                client.rank("SELECT plan, tenure, label FROM churn", "label", method),
            )


def test_a_replaced_view_gives_and_takes_no_right(client, admin):
    admin.execute("""
        CREATE ROLE keeper; CREATE ROLE tenant; CREATE ROLE narrow; CREATE ROLE newcomer;
        CREATE SCHEMA guarded; GRANT USAGE ON SCHEMA guarded TO PUBLIC;
        CREATE TABLE guarded.t AS SELECT n % 2 AS y, n % 4 AS a, n % 6 AS b, n % 3 AS part FROM generate_series(1, 3000) n;
        ALTER TABLE guarded.t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON guarded.t USING (part = 0);
        GRANT SELECT ON guarded.t TO tenant, keeper;
        CREATE VIEW guarded.v WITH (security_invoker, security_barrier) AS SELECT y, a FROM guarded.t;
        ALTER VIEW guarded.v OWNER TO keeper;
        REVOKE DELETE ON guarded.v FROM keeper;
        GRANT SELECT ON guarded.v TO tenant WITH GRANT OPTION;
        GRANT SELECT (y), UPDATE (y) ON guarded.v TO narrow;
        COMMENT ON VIEW guarded.v IS 'it''s 100% ours';
        CREATE RULE frozen AS ON INSERT TO guarded.v DO INSTEAD NOTHING;
        ALTER DEFAULT PRIVILEGES IN SCHEMA guarded GRANT SELECT ON TABLES TO newcomer""")
    described = """
        SELECT relowner, reloptions, ARRAY(SELECT unnest(relacl)::text ORDER BY 1), attacl::text, obj_description(c.oid),
               ARRAY(SELECT definition FROM pg_rules WHERE tablename = 'v')
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'y' WHERE c.oid = 'guarded.v'::regclass"""
    before = admin.execute(described).fetchall()
    for features in (["a", "b"], ["b"]):  # Postgres can add a column in place, but cannot take one away
        client.rank("guarded.t", "y", features=features).create_view("guarded.v")
        assert admin.execute(described).fetchall() == before
        with admin.transaction():
            admin.execute("SET LOCAL ROLE tenant")
            rows = admin.execute("SELECT * FROM guarded.v").fetchall()
        assert (len(rows), len(rows[0])) == (1000, 1 + len(features))


@pytest.mark.parametrize("by", engine_checks.TYPED_SEGMENTS)
def test_the_view_of_a_segment_holds_that_segment(client, typed, by):
    engine_checks.check_segment_views(client, typed, "Label", by, "Price")


def test_random_folds_hold_when_each_statement_gives_another_order(client, admin):
    """As a join does, whose plan depends on the columns that are read."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(1500, 60))
    rows = pa.table({f"x{at}": x[:, at] for at in range(60)} | {"y": x[:, :3].sum(1) + rng.normal(size=1500)})
    load(admin, "unordered", rows)
    with client.engine.open("SELECT * FROM unordered ORDER BY random()", Progress()) as table:
        gram = table.reduce(Gram(tuple(rows.column_names), parts=AtRandom(30)))
    # Of the same rows, 50 or so, products of 61 columns cannot have a negative eigenvalue.
    assert len(gram.sums) == 30
    assert min(np.linalg.eigvalsh(sums.products)[0] for sums in gram.sums.values()) > -1e-9


def test_no_key_of_a_source_is_stored_or_quoted(client, admin):
    result = client.rank("SELECT strpos(plan, $$hunter2$$) + tenure AS x, label FROM churn", "label")
    assert "hunter2" not in client.read("keyless", result.write("keyless")).to_json()
    with pytest.raises(fsql.FsqlError, match=r'invalid input syntax for type integer: "\*\*\*"'):
        client.rank("SELECT round(1.5, 'hunter2') AS x, label FROM churn", "label")


def test_store_and_partitions(client, admin):
    engine_checks.check_store(client, "churn", "Scores 100%s", "slim")
    engine_checks.check_partitions(client, "churn", churn(), "regions")
    admin.execute("GRANT SELECT ON slim TO PUBLIC")
    client.select("churn", "label", k=1).create_view("slim")
    assert admin.execute("SELECT has_table_privilege('public', 'slim', 'SELECT')").fetchone() == (True,)
    with pytest.raises(fsql.FsqlError, match="cannot take that name"):
        client.rank("slim", "label").create_view("slim")
    assert len(client.rank("slim", "label").scores) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("chrun", "Did you mean 'churn'"),
        ("SELECT 1 AS label; DROP TABLE churn", "one SELECT"),
        ("WITH gone AS (DELETE FROM churn RETURNING *) SELECT * FROM gone", "data-modifying"),
        ("SELECT 1 AS label, 2 AS x, 3 AS x", "2 columns named 'x'"),
        ("SELECT 1 AS label, 1e999 AS x", "too large"),
        (pa.table({"label": [1]}), "cannot be a source on Postgres"),
    ],
)
def test_bad_sources(client, source, message):
    with pytest.raises(fsql.FsqlError, match=message):
        client.rank(source, "label")
    assert client.rank("CHURN", "label").rows == 2000


def test_a_negative_weight(client):
    with pytest.raises(fsql.FsqlError, match="negative"):
        client.rank("churn", "label", weight="noise")


def test_read_only_rights_are_enough_and_a_denial_is_clear(url, admin):
    admin.execute(f"CREATE USER reader PASSWORD '{servers.PASSWORD}'; GRANT SELECT ON churn TO reader")
    admin.execute("REVOKE TEMP ON DATABASE postgres FROM PUBLIC; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with fsql.Client(url.replace("fsql:", "reader:")) as client:
        result = client.select("churn", "label", "mrmr", k=2)
        for attempt in (lambda: result.write("denied"), lambda: client.rank("awkward", "two")):
            with pytest.raises(fsql.FsqlError, match=r"permission denied.*Ask for that right"):
                attempt()


def test_a_lost_connection_is_clear_and_the_next_run_works(client, admin):
    with pytest.raises(fsql.FsqlError, match="connection to Postgres was lost"):
        client.rank("SELECT label, pg_terminate_backend(pg_backend_pid()) AS x FROM churn", "label")
    assert client.rank("churn", "label").rows == 2000


def wait_for(admin, query):
    deadline = time.monotonic() + 60
    while not (row := admin.execute(query).fetchone()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return row[0]


def test_a_killed_writer_leaves_nothing(url, client, admin):
    client.engine.append("kept", pa.table({"part": ["old"]}))
    admin.execute("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
        CREATE TRIGGER stall AFTER INSERT ON kept EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(7)""")
    write = "fsql.Client(sys.argv[1]).engine.append('kept', pa.table({'part': ['new']}), {'part': ['old']})"
    with subprocess.Popen([sys.executable, "-c", f"import sys, fsql, pyarrow as pa; {write}", url]) as writer:
        try:
            wait_for(admin, "SELECT pid FROM pg_locks WHERE NOT granted")
        finally:
            writer.kill()
    admin.execute("SELECT pg_advisory_unlock(7)")
    admin.execute("DROP TRIGGER stall ON kept")  # waits for the writer's transaction to end
    assert admin.execute("SELECT part FROM kept").fetchall() == [("old",)]


def test_writers_of_one_partition_take_turns(url, admin):
    def write():
        with fsql.Client(url) as client:
            for _ in range(5):
                client.engine.append("raced", pa.table({"part": ["a"]}), {"part": ["a"]})

    writers = [threading.Thread(target=write) for _ in range(3)]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert admin.execute("SELECT count(*) FROM raced").fetchone() == (1,)


@pytest.mark.parametrize("password", ["wrong-hunter", "bad%zzhunter", "hunter with spaces"])
def test_no_password_in_an_error(url, password):
    address = url.replace(servers.PASSWORD, password)
    with pytest.raises(fsql.FsqlError, match="Cannot connect") as caught:
        fsql.Client(address)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


def test_the_command_line_stores_no_password(url, admin, capsys):
    query = f"SELECT plan, label FROM churn WHERE plan <> 'host=elsewhere password={servers.PASSWORD}'"
    assert main(["select", query, "--db", url, "--target", "label", "--write", "from_cli"]) == 0
    stored = str(admin.execute("SELECT * FROM from_cli").fetchall())
    assert "plan" in stored and servers.PASSWORD not in stored + "".join(capsys.readouterr())


@pytest.mark.parametrize("method", ["chi2", "anova", "mrmr", "relieff"])
def test_explain_gives_the_statements_that_run(client, admin, monkeypatch, method):
    import sqlglot

    from fsql.engines.sql.dialects.postgres.session import PostgresSession as Session

    explained = sqlglot.parse(client.explain("churn", "label", method), "postgres")
    ran, batches = [], Session.batches
    monkeypatch.setattr(
        Session, "batches", lambda session, query, *rest: ran.append(query) or batches(session, query, *rest)
    )
    client.rank("churn", "label", method)
    statements = [
        one.sql("postgres", comments=False) for one in explained if isinstance(one, sqlglot.exp.Query)
    ]
    assert len(statements) >= 2
    assert set(statements) <= {sqlglot.transpile(query, "postgres")[0] for query in ran}


def test_check_passes(client):
    assert all(client.check()["passed"].to_pylist())


def test_explain_for_a_duckdb_source_runs_on_postgres(admin, large):
    with fsql.connect() as con:
        con.from_arrow(large).create("large")
        script = fsql.Client(con).explain("large", "y", dialect="postgres", features=["offset", "text"])
    assert "WIDTH_BUCKET" in script
    assert admin.execute(script).fetchall()


@pytest.mark.parametrize(("target", "weight"), [("y", "w"), ("y", None), ("amount", "w")])
def test_sampling_weights_and_rare_classes_score_as_on_duckdb(client, admin, target, weight):
    name = f"survey_{target}_{weight}".lower()
    load(admin, name, hard_cases.survey())
    options = {"features": hard_cases.FEATURES, "weight": weight}
    hard_cases.check(lambda method: client.rank(name, target, method, **options), target, weight)


def test_missing_codes_keep_their_levels_in_buckets(client, admin):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=120_000), [-9.0] * 3 + [-8.0] * 2)
    rows = pa.table({"x": x, "y": np.append(rng.random(120_000) < 0.01, [1, 1, 1, 0, 0]), "w": x * 0 + 0.5})
    load(admin, "coded", rows)
    options = {"features": ["x"], "missing": [-9, -8], "weight": "w"}
    for binning in ("balanced", "width"):
        found = client.rank("coded", "y", "chi2", binning=binning, **options)
        same(found, DUCK.rank(rows, "y", "chi2", binning=binning, **options), rel=0.02)
        assert found.scores["x"] == pytest.approx(3 * 99, rel=0.1)


def test_described_columns_and_samples(client, admin):
    load(admin, "described", column_checks.described())
    load(admin, "uneven", column_checks.rare())
    column_checks.check_described_columns(client, "described")
    column_checks.check_sample(client, "uneven")
    assert "'churned'" in client.explain("described", "status", "auc", positive="churned", missing=[-9])


def test_scorecards(client, admin):
    load(admin, "applicants", column_checks.described())
    scorecard_checks.check_scorecards(client, "applicants")
    bins = client.bins("applicants", "status", features=["x", "word"], write="bins")
    assert client.woe_sql("bins", "applicants") == client.woe_sql(bins, "applicants")


def test_the_example_in_the_manual(url, monkeypatch):
    from psycopg.conninfo import conninfo_to_dict

    for name, value in conninfo_to_dict(url).items():
        monkeypatch.setenv("PGDATABASE" if name == "dbname" else f"PG{name.upper()}", value)
    examples.check(examples.DOCS / "postgres.md", "postgres")


def test_a_nightly_job_writes_its_view_and_its_run_together(url, admin, client, monkeypatch):
    job = [
        "select",
        "churn",
        "--db",
        url,
        "-t",
        "label",
        "-m",
        "chi2",
        "--write",
        "nights",
        "--view",
        "tonight",
    ]
    assert main([*job, "--keep", "customer_id", "-k", "1"]) == 0

    def fail(result, table):
        raise fsql.FsqlError("The disk is full.")

    monkeypatch.setattr(fsql.Result, "write", fail)
    assert main([*job, "-k", "3"]) == 2
    columns = [column.name for column in admin.execute("SELECT * FROM tonight LIMIT 0").description]
    assert (columns, len(client.runs("nights"))) == (["customer_id", "tenure", "label"], 1)


def test_validating_on_a_test_source_gives_what_duckdb_gives(client):
    halves = [f"SELECT * FROM churn WHERE tenure {side} 30" for side in ("<", ">=")]
    options = {"target": "label", "method": "chi2", "k": 2, "features": ["plan", "tenure", "usage_gb"]}
    local = duckdb.connect()
    local.register("churn", churn())
    ours, theirs = (
        one.validate(halves[0], test=halves[1], **options) for one in (client, fsql.Client(local))
    )
    assert (ours["test_rows"], ours["score"]) == (theirs["test_rows"], pytest.approx(theirs["score"]))
