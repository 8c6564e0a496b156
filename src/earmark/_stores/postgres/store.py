"""Connects to PostgreSQL, and creates or migrates the schema `earmark` there."""

import re
import time
from contextlib import closing
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from earmark._stores.base import FORMAT, Interrupted, Unusable, check_format
from earmark._stores.postgres.connection import PostgresConnection, lock_id
from earmark._stores.postgres.wire import Preparation, Wire, first_line, translated
from earmark._stores.statements import migrations
from earmark.errors import Invalid

OLDEST_SERVER = 14
_OUR_FAULT = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf")
_DEFAULTS = {"application_name": "earmark", "keepalives_idle": 10, "keepalives_interval": 5}


class PostgresStore:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None
        shown = {part: str((given or {}).get(part, "")) for part in ("host", "port", "dbname")}
        # A password with an unescaped @ or / spills into these parts.
        if given is None or "@" in "".join(shown.values()) or shown["port"].strip("0123456789,"):
            raise Invalid(
                "The PostgreSQL URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
                ", with special characters percent-encoded (@ as %40, / as %2F).",
                field="url",
            ) from None
        port = f":{shown['port']}" if shown["port"] else ""
        self.address = f"postgresql://{shown['host']}{port}/{shown['dbname']}"
        self._options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        self._preparation = Preparation()
        self._ready = False

    def connect(self, deadline: float) -> PostgresConnection:
        if not self._ready:
            with closing(self._open(deadline)) as connection:
                try:
                    self._migrate(connection, deadline)
                except psycopg.Error as error:
                    raise translated(error, self.address) from error
            self._ready = True
        wire = Wire(self._open(deadline), self.address, self._preparation)
        return PostgresConnection(wire, self.address)

    def _open(self, deadline: float) -> psycopg.Connection[Any]:
        options = {"connect_timeout": max(2, round(deadline - time.monotonic())), **self._options}
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        except psycopg.Error as error:
            cause = re.sub(r"^.*(FATAL: +|port \d+ failed: )", "", first_line(error))
        if _OUR_FAULT.search(cause):
            raise Unusable(
                f"PostgreSQL at {self.address} refused the connection: {cause}. "
                "Check the user, password and database in the URL."
            )
        raise Interrupted(cause)

    def _migrate(self, connection: psycopg.Connection[Any], deadline: float) -> None:
        if connection.info.server_version < OLDEST_SERVER * 10_000:
            raise Unusable(
                f"earmark needs PostgreSQL {OLDEST_SERVER} or later. Upgrade the server."
            )
        connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        wait = max(1, round((deadline - time.monotonic()) * 1000))
        connection.execute(f"SET LOCAL lock_timeout = {wait}; SET LOCAL search_path = earmark")
        if self._format(connection) != FORMAT:
            # Several processes may start on an empty database at once.
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_id("migration")])
            if not connection.execute(
                "SELECT FROM pg_namespace WHERE nspname = 'earmark'"
            ).rowcount:
                connection.execute("CREATE SCHEMA earmark")
            for number, script in migrations(__package__, after=self._format(connection)):
                connection.execute(f"{script}; UPDATE ledger SET format = {number}")
        connection.execute("COMMIT")

    def _format(self, connection: psycopg.Connection[Any]) -> int:
        """0 for an empty or missing schema."""
        found = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'earmark'")
        tables = {name for (name,) in found}
        if not tables:
            return 0
        if not tables >= {"ledger", "journal", "holds"}:
            raise Unusable(
                f"The schema earmark at {self.address} holds other tables than a ledger's. "
                "Use another database, or rename that schema."
            )
        format: int = connection.execute("SELECT format FROM earmark.ledger").fetchall()[0][0]
        check_format(format, self.address)
        return format
