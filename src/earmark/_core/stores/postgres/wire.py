"""Sends several statements to PostgreSQL in one round trip, and never waits past a deadline.

This uses psycopg's libpq layer because its cursors can't time out on a server that has gone
silent, and cost more than the statements themselves.
"""

import secrets
import selectors
import time
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeAlias

import msgspec
import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from earmark._core.stores.base import Blocked, Collision, Interrupted, Unusable, WrongGuess
from earmark.errors import Unavailable

Statement: TypeAlias = tuple[str, Sequence[bytes | None]]

COMMIT: Statement = ("COMMIT", ())
WRONG_GUESS = "earmark: the rows have changed, so the client reads them again"
_MAX_PREPARED = 200
_REUSED = ("SELECT", "WITH", "BEGIN", "COMMIT")
_PREPARED_ELSEWHERE = ("26000", "42P05")
_IS_PREPARED = "SELECT to_json(EXISTS (SELECT FROM pg_prepared_statements WHERE name = $1))"
_CUT_SHORT = "SyncRepWaitForLSN"  # Its warning has no code of its own, and the text is translated.
_SYNC, _ERROR = pq.ExecStatus.PIPELINE_SYNC, pq.ExecStatus.FATAL_ERROR
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Preparation:
    """Whether a store's connections prepare their statements.

    It is chosen at set-up, and ends for good when one goes missing: a pooler is then switching
    server connections.
    """

    works = False


class Wire:
    def __init__(
        self, connection: psycopg.Connection[Any], address: str, preparation: Preparation
    ) -> None:
        self._connection, self._pg, self._address = connection, connection.pgconn, address
        self._preparation = preparation
        self._prepared: set[bytes] = set()
        self._unanswered = 0
        self._notices_from = sources = set[str | None]()
        connection.add_notice_handler(lambda notice: sources.add(notice.source_function))
        self._selector = _Selector()
        self._selector.register(self._pg.socket, selectors.EVENT_READ)
        self._pg.enter_pipeline_mode()

    def send(self, statements: Sequence[Statement], deadline: float) -> None:
        """Let the server start. The next `run` raises what went wrong."""
        try:
            for sql, parameters in statements:
                self._send(sql, parameters)
            self._pg.pipeline_sync()
            self._unanswered += 1
            self._flush(deadline)
        except psycopg.OperationalError as error:
            raise Interrupted(first_line(error)) from error

    def run(self, statements: Sequence[Statement], deadline: float) -> list[PGresult]:
        """The results of the statements that return rows."""
        self.send(statements, deadline)
        try:
            results = self._receive(deadline)
        except psycopg.OperationalError as error:
            raise Interrupted(first_line(error)) from error
        for result in results:
            if result.status == _ERROR:
                failure = psycopg.errors.error_from_result(result)
                if failure.sqlstate in _PREPARED_ELSEWHERE:
                    self._preparation.works = False
                raise translated(failure, self._address)
        if _CUT_SHORT in self._notices_from:
            raise Interrupted("its wait for the standby was cancelled")
        if statements[-1:] == [COMMIT] and results[-1].command_status != b"COMMIT":
            raise Interrupted("it rolled the transaction back")
        return [result for result in results if result.nfields]

    def value(self, sql: str, parameters: Sequence[bytes | None], deadline: float) -> Any:
        """The result of a statement that selects one JSON value."""
        result = self.run([(sql, parameters)], deadline)[-1]
        return msgspec.json.decode(result.get_value(0, 0) or b"null")

    def choose_preparation(self, deadline: float) -> None:
        """Prepare, unless a pooler would leave the statements to its next client.

        A pooler reports a process id of its own, and one that manages prepared statements renames
        them. This must run within a transaction.
        """
        stays_behind = False
        if self.value("SELECT pg_backend_pid()", (), deadline) != self._pg.backend_pid:
            name = f"earmark_{secrets.token_hex(12)}"
            self._pg.send_prepare(name.encode(), b"SELECT")
            if stays_behind := self.value(_IS_PREPARED, [name.encode()], deadline):
                self.run([(f"DEALLOCATE {name}", ())], deadline)
        self._preparation.works = not stays_behind

    def would_prepare(self, sql: str) -> bool:
        has_room = self._preparation.works and len(self._prepared) < _MAX_PREPARED
        return has_room and _encoded(sql)[1] not in self._prepared and sql.startswith(_REUSED)

    @property
    def server_version(self) -> int:
        return self._pg.server_version

    @property
    def in_transaction(self) -> bool:
        return bool(self._pg.transaction_status != pq.TransactionStatus.IDLE)

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _send(self, sql: str, parameters: Sequence[bytes | None]) -> None:
        text, name = _encoded(sql)
        if not (self._preparation.works and name in self._prepared):
            if not self.would_prepare(sql):
                self._pg.send_query_params(text, parameters)
                return
            self._pg.send_prepare(name, text)
            self._prepared.add(name)
        self._pg.send_query_prepared(name, parameters)

    def _flush(self, deadline: float) -> None:
        while self._pg.flush():
            self._selector.modify(self._pg.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._wait(deadline)
            self._selector.modify(self._pg.socket, selectors.EVENT_READ)

    def _receive(self, deadline: float) -> list[PGresult]:
        results: list[PGresult] = []
        while self._unanswered:
            while self._pg.is_busy():
                self._wait(deadline)
            result = self._pg.get_result()
            if result is None:
                if self._pg.status == pq.ConnStatus.BAD:
                    raise Interrupted("the connection was lost")
            elif result.status == _SYNC:
                self._unanswered -= 1
            else:
                results.append(result)
        return results

    def _wait(self, deadline: float) -> None:
        if not self._selector.select(max(0, deadline - time.monotonic())):
            raise Interrupted("it went silent")
        self._pg.consume_input()


@lru_cache(maxsize=512)
def _encoded(sql: str) -> tuple[bytes, bytes]:
    # Named by content, so the same name can never mean another statement on a pooled connection.
    text = sql.encode()
    return text, b"earmark_" + blake2b(text, digest_size=12).hexdigest().encode()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def translated(error: psycopg.Error, address: str) -> Exception:
    state, cause = error.sqlstate or "08", first_line(error)
    if state == "55P03":
        return Blocked()
    if state in ("23505", "40001", "40P01"):
        return Collision()
    if state == "22P02" and WRONG_GUESS in cause:
        return WrongGuess()
    if state == "42P01":
        return Unusable(f"The ledger's tables are gone from {address}. Restore a backup.")
    if state == "2BP01":
        return Unusable(f"The ledger at {address} can't be upgraded, since {cause}")
    if state == "42501":
        return Unusable(
            f"PostgreSQL at {address} said: {cause}. Grant this role the use of the schema "
            "earmark and its tables, or CREATE on the database for a first start."
        )
    if state == "53100":
        return Unavailable(
            f"The disk of {address} is full, so nothing is permitted. Free some space there."
        )
    if state == "53200":
        return error  # The batch wants more locks than are left, so the engine splits it.
    if state[:2] in ("08", "25", "53", "57", "58") or state in _PREPARED_ELSEWHERE:
        return Interrupted(cause)
    return error
