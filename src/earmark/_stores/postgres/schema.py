"""Creates or migrates the schema `earmark`."""

import time

from earmark._stores.base import FORMAT, Unusable, check_format
from earmark._stores.postgres.connection import lock_id
from earmark._stores.postgres.wire import Wire
from earmark._stores.statements import migrations

OLDEST_SERVER = 14
_MIGRATION_SECONDS = 3600
_COLUMNS = """SELECT to_json(ARRAY(
    SELECT relname || '.' || attname
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = 'earmark' AND relkind = 'r'))"""
_CREATE_SCHEMA = """IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'earmark')
    THEN CREATE SCHEMA earmark; END IF"""


def migrate(wire: Wire, address: str, deadline: float) -> None:
    def run(*statements: str) -> None:
        wire.run([(sql, ()) for sql in statements], deadline)

    if wire.server_version < OLDEST_SERVER * 10_000:
        raise Unusable(f"earmark needs PostgreSQL {OLDEST_SERVER} or later. Upgrade the server.")
    run(
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        f"SET LOCAL lock_timeout = {max(1, round((deadline - time.monotonic()) * 1000))}",
        "SET LOCAL search_path = earmark",
    )
    if _format(wire, address, deadline) != FORMAT:
        # Several processes may start on an empty database at once.
        run(_block(f"PERFORM pg_advisory_xact_lock({lock_id('migration')})"))
        found = _format(wire, address, deadline)
        if found:
            deadline += _MIGRATION_SECONDS  # It may have to index a long history.
        run(_block(_CREATE_SCHEMA))
        for number, script in migrations(__package__, after=found):
            run(_block(f"{script} UPDATE ledger SET format = {number}"))
    run("COMMIT")


def _block(statements: str) -> str:
    """A pipeline takes one statement at a time."""
    return f"DO $script$ BEGIN {statements}; END $script$"


def _format(wire: Wire, address: str, deadline: float) -> int:
    """0 for an empty or missing schema."""
    columns = set(wire.value(_COLUMNS, (), deadline))
    if not columns:
        return 0
    if not columns >= {"ledger.format", "ledger.test_outage", "journal.seq"}:
        raise Unusable(
            f"The schema earmark at {address} holds other tables than a ledger's. "
            "Use another database, or rename that schema."
        )
    found: int = wire.value("SELECT max(format) FROM earmark.ledger", (), deadline) or FORMAT
    check_format(found, address)
    return found
