"""Connects to the database that a usage table is in. No message here repeats its URL."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import errors

from earmark._stores.base import Interrupted, Unusable
from earmark._stores.postgres.store import PostgresStore
from earmark._stores.postgres.wire import first_line
from earmark.adapters.cdc._slot import Busy
from earmark.adapters.cdc._table import Database
from earmark.errors import Invalid, Unavailable

_CONNECT_SECONDS = 10
# A key must be spelled alike on every run, and no policy may hide a row from the copy.
_SESSION = """
SET DateStyle = 'ISO, YMD'; SET TimeZone = UTC; SET IntervalStyle = postgres;
SET extra_float_digits = 1; SET bytea_output = hex; SET row_security = off;
SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
SET default_transaction_isolation = 'read committed'"""
_PASSING = ("08", "40", "53", "55P03", "57")
"""The start of the error codes that trying again can cure."""


class Server:
    def __init__(self, url: str) -> None:
        scheme = re.match(r"\s*postgres(ql)?(\+\w+)?://", url) if isinstance(url, str) else None
        if scheme is None:
            raise Invalid(
                "Give the table's database as postgresql://USER:PASSWORD@HOST/DATABASE.",
                field="database",
            )
        self._store = PostgresStore(f"postgresql://{url[scheme.end() :].strip()}")

    @contextmanager
    def session(self) -> Iterator[Database]:
        address = self._store.address
        try:
            with self._store.open(time.monotonic() + _CONNECT_SECONDS) as db:
                db.execute(_SESSION)
                yield db
        except errors.ObjectInUse:
            raise Busy from None
        except Unusable as error:
            raise Invalid(str(error), field="database") from None
        except (Interrupted, psycopg.Error) as error:
            code, cause = getattr(error, "sqlstate", None), first_line(error)
            if code is None or code.startswith(_PASSING):
                raise Unavailable(f"PostgreSQL at {address} gave no answer: {cause}.") from None
            raise Invalid(f"PostgreSQL at {address} refused: {cause}.", field="database") from None
