"""Connects to PostgreSQL."""

import re
import time
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from earmark._stores.base import Interrupted, Unusable
from earmark._stores.postgres.connection import PostgresConnection
from earmark._stores.postgres.schema import migrate
from earmark._stores.postgres.wire import Preparation, Wire, first_line
from earmark.errors import Invalid

_OUR_FAULT = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf")
_DEFAULTS = {"application_name": "earmark", "keepalives_idle": 10, "keepalives_interval": 5}
# Otherwise the first host is kept even if it is a standby, and a dead one uses up the timeout.
_AMONG_HOSTS = {"target_session_attrs": "primary", "connect_timeout": 2}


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
        defaults = {**_DEFAULTS, **(_AMONG_HOSTS if "," in shown["host"] else {})}
        self._options: dict[str, Any] = {**defaults, **given, "client_encoding": "UTF8"}
        self._preparation = Preparation()
        self._ready = False

    def connect(self, deadline: float) -> PostgresConnection:
        wire = Wire(self.open(deadline), self.address, self._preparation)
        if not self._ready:
            try:
                migrate(wire, self.address, deadline)
            except BaseException:
                wire.close()
                raise
            self._ready = True
        return PostgresConnection(wire, self.address)

    def open(self, deadline: float) -> psycopg.Connection[Any]:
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
