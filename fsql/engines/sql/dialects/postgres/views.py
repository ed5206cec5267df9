"""Replacing a view so that nobody gains or loses a right."""

from collections.abc import Sequence
from contextlib import suppress

import psycopg

from fsql_udfs.common.errors import FsqlError
lazy from fsql.engines.sql.dialects.postgres.session import PostgresSession

_OPTIONS = """
SELECT COALESCE('WITH (' || array_to_string(reloptions, ', ') || ')', ''), relowner::regrole::text
FROM pg_class WHERE oid = to_regclass(%s)
"""
_GRANTEE = "COALESCE(NULLIF(a.grantee, 0)::regrole::text, 'PUBLIC')"
_TABLE_RIGHTS = "aclexplode(COALESCE(c.relacl, acldefault('r', c.relowner)))"

# The statements that give a new view of the same name all else that this one has.
_RESTORING = f"""
WITH c AS (SELECT * FROM pg_class WHERE oid = to_regclass(%s))
SELECT format('GRANT %%s %%s ON %%s TO %%s %%s', a.privilege_type, a.listed, c.oid::regclass, {_GRANTEE},
              CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
FROM c, LATERAL (
    SELECT *, '' AS listed FROM {_TABLE_RIGHTS}
    UNION ALL
    SELECT rights.*, format('(%%I)', attname) FROM pg_attribute, aclexplode(attacl) rights
    WHERE attrelid = c.oid AND attname = ANY(%s)
) a
UNION ALL SELECT format('COMMENT ON VIEW %%s IS %%L', oid::regclass, obj_description(oid, 'pg_class')) FROM c
UNION ALL SELECT pg_get_triggerdef(t.oid) FROM c JOIN pg_trigger t ON t.tgrelid = c.oid
UNION ALL SELECT pg_get_ruledef(r.oid) FROM c JOIN pg_rewrite r ON r.ev_class = c.oid AND r.ev_type <> '1'
"""
_REVOKING = f"""
SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s', c.oid::regclass, {_GRANTEE})
FROM pg_class c, {_TABLE_RIGHTS} a WHERE c.oid = to_regclass(%s)
"""


def replace_view(session: PostgresSession, view: str, select: str, columns: Sequence[str]) -> None:
    """Postgres can only add columns to a view. For any other change it is dropped and created again."""
    ((options, owner),) = session.run(_OPTIONS, view).fetchall()
    definition = f"VIEW {view} {options} AS {select}"
    with suppress(psycopg.errors.InvalidTableDefinition, psycopg.errors.InvalidObjectDefinition):
        with session.connection.transaction():
            session.run(f"CREATE OR REPLACE {definition}", binary=True)
            session.run(f"SELECT FROM {view} LIMIT 0")  # fails if the view now refers to itself
        return
    restoring = session.run(_RESTORING, view, list(columns)).fetchall()
    session.run(f"DROP VIEW {view}")
    try:
        session.run(f"CREATE {definition}", binary=True)
    except psycopg.errors.UndefinedTable:
        raise FsqlError(
            f"The source reads {view}, so the view cannot take that name. Choose another."
        ) from None
    session.run(f"ALTER VIEW {view} OWNER TO {owner}")
    revoking = session.run(_REVOKING, view).fetchall()  # what ALTER DEFAULT PRIVILEGES has just granted
    for (statement,) in (*revoking, *restoring):
        session.run(statement)
