"""The table functions' names, parameters and result columns, and the macros made from them."""

from dataclasses import dataclass

from fsql.engines.duck_sql import literal, quote
from fsql.methods.registry import METHODS

_COMMON = (
    "features exclude weight encoding delimiter quote header skip decimal date_format missing text options"
)
_RANKING = "by seed k fraction threshold fdr cumulative gap"
# Macros take no arbitrary names. Any option that is not listed here is passed in `options := {...}`.
_OF_METHODS = (
    "bins binning corrected alpha c max_rows neighbors kernel clusters estimator scoring criterion problem cv "
    "groups time fixed tol target_score trees max_depth repeats subsamples base step"
)
_SCORES = (
    "feature VARCHAR, score DOUBLE, importance DOUBLE, rank BIGINT, selected BOOLEAN, p_value DOUBLE, n DOUBLE, "
    "note VARCHAR, log10_p DOUBLE, n_skipped BIGINT, sampled_from BIGINT"
)


@dataclass(frozen=True)
class TableFunction:
    """`fs_<name>(source, target, ...)` is the client's method of that name."""

    name: str
    parameters: str
    columns: str

    @property
    def returns(self) -> str:
        """The type of its `fs_finish` function: the rows, each with the values of `by` as text."""
        return f"STRUCT(fsql_segment VARCHAR[], {self.columns})[]"


TABLE_FUNCTIONS = (
    TableFunction("rank", f"method {_RANKING} {_OF_METHODS}", _SCORES),
    TableFunction("select", f"method {_RANKING} {_OF_METHODS}", _SCORES),
    TableFunction(
        "audit",
        "by seed time max_rows",
        f"{_SCORES}, flags VARCHAR[], stand_in VARCHAR, null_share DOUBLE, psi DOUBLE",
    ),
    TableFunction(
        "associations",
        "measure bins",
        "feature VARCHAR, other VARCHAR, association DOUBLE, measure VARCHAR, correlation DOUBLE, n DOUBLE",
    ),
    TableFunction(
        "interactions",
        "top bins",
        "feature VARCHAR, other VARCHAR, synergy DOUBLE, together DOUBLE, feature_alone DOUBLE, other_alone DOUBLE, n DOUBLE",
    ),
)

_IS_QUERY = r"(?is)^\s*(\(|(select|from|with|values)\s)"
_IS_TEXT_FILE = r"(?i)^[^:]*(:\\)?[^:]*(\.(csv|tsv|jsonl|ndjson)(\.\w+)?|/.*\.(txt|data))$"
_TOKEN = "(SELECT token FROM fsql_run)"
# How the rows reach a run. Each names its route, and `fs_open` prepares the run for it.
_PUMPS = {
    "native": f"SELECT fs_scan({_TOKEN}, fsql_row) FROM fsql_rows fsql_row",
    "stream": f"SELECT max(fs_feed({_TOKEN}, fsql_row)) FROM fsql_rows fsql_row",
    "spool": f"SELECT max(fed) FROM (SELECT fs_feed({_TOKEN}, fsql_row, row_number() OVER ()) AS fed "
    "FROM fsql_rows fsql_row)",  # the window keeps the rows in order
    "file": "SELECT count(*) FROM fsql_rows",
}


def macros(native: bool) -> str:
    """The statements that create the table functions."""
    streamed = literal([method.name for method in METHODS if method.reads == "summaries"])
    pumps = " ".join(f"WHEN '{route}' THEN {literal(pump)}" for route, pump in _PUMPS.items())
    shared = f"""
        CREATE OR REPLACE TEMP MACRO fs_route(source, method, segmented) AS CASE
            WHEN NOT regexp_matches(source, {literal(_IS_QUERY)})
                AND regexp_matches(source, {literal(_IS_TEXT_FILE)}) THEN 'file'
            WHEN NOT list_contains({streamed}, lower(trim(method))) THEN 'spool'
            WHEN {native} AND NOT segmented THEN 'native' ELSE 'stream' END;
        CREATE OR REPLACE TEMP MACRO fs_pump(route) AS TABLE FROM query(CASE route {pumps} END);
        CREATE OR REPLACE TEMP MACRO fs_source(source, route) AS TABLE FROM query(CASE
            WHEN regexp_matches(source, {literal(_IS_QUERY)}) THEN source
            ELSE format('FROM {{}}(''{{}}'')', if(route = 'file', 'glob', 'query_table'), replace(source, '''', ''''''))
            END);
        CREATE OR REPLACE TEMP MACRO fs_names(names) AS
            CASE WHEN typeof(names) LIKE '%]' THEN TRY_CAST(names AS VARCHAR[]) ELSE [names::VARCHAR] END;
        CREATE OR REPLACE TEMP MACRO fs_answer(names) AS concat('SELECT ', list_aggregate(list_transform(
            list_transform(names, lambda name: '"' || replace(name, '"', '""') || '"'),
            lambda name, i: 'cast_to_type(fsql_segment[' || i || '], (SELECT ' || name || ' FROM fsql_rows)) AS '
                || name || ', '
        ), 'string_agg', ''), '* EXCLUDE fsql_segment FROM fsql_found');
    """
    return shared + "\n".join(map(_macro, TABLE_FUNCTIONS))


def _macro(function: TableFunction) -> str:
    names = f"{function.parameters} {_COMMON}".split()
    parameters = ", ".join(f"{quote(name)} := NULL" for name in ["target", *names])
    given = ", ".join(f"{quote(name)}: {quote(name)}" for name in ["source", "target", *names])
    method, by = (
        "coalesce(method, 'relevance')" if "method" in names else "''",
        '"by"' if "by" in names else "NULL",
    )
    route = f"fs_route(source, {method}, {by} IS NOT NULL)"
    return f"""
        CREATE OR REPLACE TEMP MACRO fs_{function.name}(source, {parameters}) AS TABLE
        WITH fsql_rows AS (FROM fs_source(source, {route})),
        fsql_run AS MATERIALIZED (
            SELECT fs_open(
                '{function.name}', {route}, {{{given}}},
                cast_to_type(NULL, (SELECT fsql_row FROM fsql_rows fsql_row)),
                current_connection_id(), current_query_id()
            ) AS token
        ),
        fsql_found AS (
            SELECT unnest(fs_finish_{function.name}(token, (FROM fs_pump({route}))), max_depth := 2) FROM fsql_run
        )
        FROM query(fs_answer(fs_names({by})));
    """
