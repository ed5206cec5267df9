"""Snowflake and BigQuery, through the vendors' own clients, on emulators.

ZetaSQL's evaluator takes a third of a millisecond for each value, so most tables here are tiny.
"""

import datetime as dt
import itertools
import re
import traceback
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
lazy import snowflake.connector as connector
lazy from google.cloud.bigquery import dbapi

import bigquery_emulator
import column_checks
import contract
import engine_checks
import examples
import fsql
import random_tables
import scorecard_checks
import servers
from engine_checks import same
from fsql.cli import main
from fsql.datasets import churn
from fsql.engines.sql.dialects import bigquery as bigquery_dialect

DUCK = fsql.Client()
CHURN = churn().slice(0, 120)
SNOWFLAKE, BIGQUERY = (
    pytest.mark.parametrize("warehouse", [name], indirect=True) for name in ("snowflake", "bigquery")
)
BOTH = pytest.mark.parametrize("warehouse", ["snowflake", "bigquery"], indirect=True)


@dataclass
class Warehouse:
    url: str
    load: object = None  # makes a table of Arrow rows
    check: object = None  # raises unless a statement is valid
    denial: Exception = None  # what the service answers without a right
    denied: object = None  # says which statements get that answer
    sent: list = field(default_factory=list)

    def watch(self, statement):
        self.sent.append(statement)
        if self.denied and self.denied(statement):
            raise self.denial


def snowflake_type(arrow):
    names = {"^int": "NUMBER", "^float|^double": "FLOAT", "^decimal": "NUMBER(10, 2)", "^bool": "BOOLEAN"}
    names |= {"^date": "DATE", "tz=": "TIMESTAMP_TZ", "^timestamp": "TIMESTAMP_NTZ", "^time": "TIME"}
    names |= {"^list": "ARRAY", "binary": "BINARY", "string": "TEXT"}
    return next(name for pattern, name in names.items() if re.search(pattern, str(arrow)))


def check_snowflakes_rules(statement):
    """What Snowflake asks of a statement, and fakesnow does not."""
    assert len(statement.encode()) <= 1_000_000 and statement.count("), (") < 16_384
    assert "GROUPING SETS" not in statement  # of which it takes 128
    assert all(
        "ORDER BY" in window for window in re.findall(r"ROW_NUMBER\(\) OVER (.{0,4000}?) AS ", statement)
    )


@pytest.fixture(scope="module")
def snowflake(tmp_path_factory):
    with servers.snowflake() as url, fsql.Client(url) as admin, pytest.MonkeyPatch.context() as patch:
        session, execute = admin.engine.session, connector.cursor.SnowflakeCursor.execute

        def load(name, rows):
            pq.write_table(rows, path := tmp_path_factory.mktemp("rows") / "rows.parquet")
            columns = (f"{session.dialect.quote(one.name)} {snowflake_type(one.type)}" for one in rows.schema)
            session.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            session.execute(f"INSERT INTO {name} SELECT * FROM READ_PARQUET('{path}')")  # which is DuckDB's

        def watched(cursor, statement):
            check_snowflakes_rules(statement)
            found.watch(statement)
            return execute(cursor, statement)

        denial = connector.ProgrammingError("Insufficient privileges to operate on table")
        found = Warehouse(url, load, session.execute, denial)
        patch.setattr(connector.cursor.SnowflakeCursor, "execute", watched)
        load("churn", CHURN)
        load("awkward", contract.TABLE)
        yield found


@pytest.fixture(scope="module")
def emulator():
    return bigquery_emulator.Emulator()


@pytest.fixture(scope="module")
def bigquery(emulator):
    denial = bigquery_emulator.Refused("Access Denied: User does not have permission.", 403, "accessDenied")
    found = Warehouse("bigquery://my-project/sales", emulator.load, emulator.parse, denial)
    emulator.watch = found.watch
    emulator.load("churn", CHURN)
    emulator.load("awkward", contract.TABLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(bigquery_dialect), "Client", emulator.client)
        yield found


@pytest.fixture
def warehouse(request):
    found = request.getfixturevalue(request.param)
    found.sent, found.denied = [], None
    return found


@pytest.fixture
def client(warehouse):
    with fsql.Client(warehouse.url) as opened:
        yield opened


@pytest.fixture
def all_are_large(monkeypatch):
    """Tiny tables get the statements of large ones."""
    monkeypatch.setattr("fsql.engines.sql.summaries.two_scans.EXACT_CELLS", 3)
    monkeypatch.setattr("fsql.engines.sql.summaries.two_scans.FEW_VALUES", 3)
    monkeypatch.setattr("fsql.engines.sql.table._MOST_SORTED", 0)


@BOTH
@pytest.mark.parametrize("name", ["missing labels", "bins"])
def test_contract(client, name):
    case = contract.CASES[name]
    engine_checks.remember(client.engine.session)
    for method in contract.METHODS:
        result = client.rank(
            "awkward", case.target, method, features=contract.FEATURES, **case.options(method)
        )
        contract.check(method, case, result.scores)


@BOTH
def test_types_names_and_segments(warehouse, client):
    odd = "it's 100%% select"
    rows = (
        engine_checks.typed().slice(0, 60).drop_columns(["wait", "price 2"]).rename_columns({"a.b`c%s": odd})
    )
    rows = rows.append_column("clock", pa.array([dt.time(n % 24, 0, 0, n) for n in range(len(rows))]))
    warehouse.load("typed", rows)
    for method in ("mi", "anova"):
        same(client.rank("typed", "Label", method), DUCK.rank(rows, "Label", method))
    options = {"by": ["day", "момент", odd], "features": ["Price"]}
    found, wanted = (c.rank(s, "Label", "chi2", **options) for c, s in ((client, "typed"), (DUCK, rows)))
    assert list(found) == list(wanted)
    for key in wanted:
        same(found[key], wanted[key])
    engine_checks.check_segment_views(client, "typed", "Label", [odd], "Price", 3)


@BOTH
def test_check(warehouse, all_are_large, monkeypatch, capsys):
    """It has each kind of statement."""
    if warehouse.url.startswith("bigquery"):
        monkeypatch.setattr("fsql.known_answers._SIDE", 10)
    assert main(["check", "--db", warehouse.url, "--format", "csv"]) == 0, capsys.readouterr()
    assert any("LN(ABS(" in statement for statement in warehouse.sent)  # which rounds a column


@BOTH
def test_select_and_audit(client):
    assert client.select("churn", "label").selected == DUCK.select(CHURN, "label").selected
    same(client.audit("churn", "label", time="signup_date"), DUCK.audit(CHURN, "label", time="signup_date"))


@SNOWFLAKE
def test_the_sampler(warehouse, client):
    warehouse.load("rare", column_checks.rare())
    column_checks.check_sample(client, "rare")


@BOTH
def test_runs_views_and_partitions_are_stored(warehouse, client):
    warehouse.load("narrow", rows := CHURN.select(["region", "plan", "tenure", "label"]))
    engine_checks.check_store(client, "narrow", "scores", "slim")
    engine_checks.check_partitions(client, "narrow", rows, "regions", client.engine.session.dialect.quote)


@BOTH
def test_bins_are_stored_and_applied(client):
    options = {"features": ["plan", "usage_gb", "signup_date"], "bins": 3}
    bins = client.bins("churn", "label", write="bins", **options)
    scorecard_checks.same_rows(bins, DUCK.bins(CHURN, "label", **options))
    scorecard_checks.check_applied(client, bins, "churn")
    assert len(client.woe_sql("bins", "churn")) == len(client.woe_sql(bins, "churn"))
    if client.engine.dialect == "bigquery":  # where a view has no default dataset
        assert client.woe_sql(bins, "`churn`") == client.woe_sql(bins, "churn")
        assert re.search(r"FROM `?[\w-]+`?\.`?\w+`?\.`?churn`$", client.woe_sql(bins, "churn"))


@BOTH
def test_two_thousand_columns_stay_within_the_limits(warehouse, client, all_are_large):
    """The emulators would take minutes, so they only check the longest statement of each kind."""
    rng = np.random.default_rng(1)
    columns = {f"a_long_name_of_column_{at}": rng.normal(size=8) for at in range(1999)}
    warehouse.load("WIDE", (rows := pa.table(columns | {"y": [0, 1] * 4})).slice(0, 0))
    for method in ("auc", "tree"):
        statements = explained(client, "WIDE", rows, "y", method)
        assert set(re.findall(r"a_long_name_of_column_\d+", str(statements))) == set(columns)
        assert max(len(text.encode()) for _, text in statements) < 1_000_000
        for text in dict(sorted(statements, key=lambda one: len(one[1]))).values():
            warehouse.check(text)


def explained(client, name, rows, *arguments):
    """The comment and the text of each statement that a table in DuckDB would get in a client's dialect."""
    with fsql.connect() as con:
        con.from_arrow(rows).create(name)
        script = fsql.Client(con).explain(name, *arguments, dialect=client.engine.dialect)
    return [statement.rstrip(";").split("\n", 1) for statement in script.split("\n\n")[1:]]


@BOTH
def test_explain_for_rows_in_duckdb_gives_sql_that_runs(warehouse, client):
    warehouse.load("COPIED", CHURN)
    statements = explained(client, "COPIED", CHURN, "label", "chi2")
    assert statements and all(client.engine.session.execute(text) for _, text in statements)


@BOTH
def test_a_write_that_is_denied_halfway_leaves_nothing(warehouse, client, monkeypatch):
    result = client.rank("churn", "label", "anova")
    first = result.write("halves")
    monkeypatch.setattr(client.engine.session.dialect, "most_bytes", 5_000)
    inserts = itertools.count()
    warehouse.denied = lambda statement: statement.startswith("INSERT") and next(inserts) == 1
    with pytest.raises(fsql.FsqlError, match=r"(Access Denied|Insufficient privileges).*Ask for that right"):
        client.rank("churn", "label", "anova", features=["tenure", "noise", "usage_gb", "plan"]).write(
            "halves"
        )
    assert client.runs("halves")["run_id"].to_pylist() == [first]
    assert not [name for name in client.engine.session.tables() if "fsql" in name.lower()]


@BOTH
def test_a_denied_replacement_keeps_the_old_rows(warehouse, client):
    def store(value):
        client.engine.append("kept", pa.table({"part": ["a"], "x": [value]}), {"part": ["a"]})

    store(1)
    warehouse.denied = lambda statement: re.match(r"INSERT INTO \S*kept", statement, re.I)
    with pytest.raises(fsql.FsqlError, match="Ask for that right"):
        store(2)
    assert client.engine.fetch("kept").to_pylist() == [{"part": "a", "x": 1}]


@BOTH
def test_a_misspelt_name_and_a_statement_past_the_limit(client, monkeypatch):
    with pytest.raises(fsql.FsqlError, match=r"(?i)Did you mean 'churn'"):
        client.rank("chrun", "label")
    monkeypatch.setattr(client.engine.session.dialect, "most_bytes", 100)
    with pytest.raises(fsql.FsqlError, match=r"statement of [\d,]+ bytes"):
        client.rank("churn", "label")


@pytest.mark.parametrize(
    ("warehouse", "keys"),
    [
        ("snowflake", r"'it\'s a sesame', $$open ' sesame$$ // sesame's"),
        ("bigquery", r''' 'it\'s a sesame', "sesame", """open " sesame""" # sesame's'''),
    ],
    indirect=["warehouse"],
)
def test_no_credential_reaches_a_message_a_log_or_a_table(warehouse, client, caplog, keys):
    caplog.set_level("INFO")
    source = f"SELECT *, CONCAT({keys}\n) AS k FROM churn"
    client.rank(source, "label", "chi2", features=["plan"]).write("redacted")
    with pytest.raises(fsql.FsqlError, match=r"(?i)tenuer") as caught:
        client.rank(source.replace("*", "tenuer"), "label")
    shown = [
        caplog.text,
        *traceback.format_exception_only(caught.value),
        str(client.runs("redacted").to_pylist()),
    ]
    assert "sesame" not in "".join(shown)


@SNOWFLAKE
def test_snowflakes_names_are_in_upper_case_unless_quoted(client):
    session = client.engine.session
    session.execute('CREATE TABLE plain AS SELECT "tenure" AS tenure, "label" AS label FROM churn')
    session.execute('CREATE TABLE "small" AS SELECT * FROM plain')
    for name in ("plain", "PLAIN", "shop.sales.plain", "small", 'sales."small"'):
        result = client.rank(name, "LABEL", "anova")
        assert list(result.scores) == ["TENURE"]
    result.write("unquoted")
    assert session.execute("SELECT feature, score FROM unquoted") == list(result.scores.items())


@SNOWFLAKE
def test_a_snowflake_connection_stays_open(client):
    with fsql.Client(client.engine.session.connection) as borrowing:
        same(borrowing.rank("churn", "label", "anova"), DUCK.rank(CHURN, "label", "anova"))
    assert client.engine.session.execute("SELECT 1") == [(1,)]


def test_a_lost_connection_to_snowflake(capsys, caplog):
    with servers.snowflake() as url:
        client = fsql.Client(url)
    with pytest.raises(fsql.FsqlError, match="failed or was lost"), client:
        client.rank("churn", "label")
    assert main(["check", "--db", url]) == 2
    assert (
        "failed or was lost" in (shown := capsys.readouterr().err)
        and servers.PASSWORD not in shown + caplog.text
    )


@BIGQUERY
def test_each_kind_of_connection_to_bigquery(warehouse, emulator):
    wanted = DUCK.rank(CHURN, "label", "anova", features="tenure")
    for database in (emulator.client(), dbapi.Connection(emulator.client(), prefer_bqstorage_client=False)):
        for name in ("sales.churn", "`my-project.sales.churn`"):
            same(fsql.Client(database).rank(name, "label", "anova", features="tenure"), wanted)
        with pytest.raises(fsql.FsqlError, match=r"Write churn as dataset\.table"):
            fsql.Client(database).rank("churn", "label")
    capped = fsql.Client(f"{warehouse.url}?maximum_bytes_billed=1000&location=EU").engine.session.connection
    assert (capped.default_query_job_config.maximum_bytes_billed, capped.location) == (1000, "EU")
    with pytest.raises(fsql.FsqlError, match="Did you mean 'location'"):
        fsql.Client(f"{warehouse.url}?locaton=EU")


@BOTH
def test_the_example_in_the_manual(warehouse, client, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_URL", warehouse.url)
    examples.check(examples.DOCS / f"{client.engine.dialect}.md", client.engine.dialect)


@SNOWFLAKE
def test_described_columns(warehouse, client):
    warehouse.load("described", column_checks.described())
    column_checks.check_described_columns(client, "described", in_order=False)


@BOTH
@pytest.mark.parametrize("seed", range(11, 14))
def test_random_tables(warehouse, client, seed):
    random_tables.check(client, warehouse.load, seed)
