"""The replication slot and the publication that keep a table's changes until they are counted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import NamedTuple

import psycopg
from psycopg import errors
from psycopg.sql import SQL, Identifier

from earmark.adapters.cdc._table import Database, Table
from earmark.errors import Invalid

_STATE = """
SELECT confirmed_flush_lsn - '0/0', restart_lsn - '0/0', wal_status = 'lost',
    database, database = current_database()
FROM pg_replication_slots WHERE slot_name = %s"""
_PUBLISHES = """
SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot AND EXISTS (
    SELECT FROM pg_publication_rel AS r
    WHERE prpubid = p.oid AND prrelid = %s
        AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL
)
FROM pg_publication AS p WHERE pubname = %s"""
_PUBLISH = SQL("CREATE PUBLICATION {} FOR TABLE {} WITH (publish_via_partition_root = true)")
_PEEK = """
SELECT lsn - '0/0', data FROM pg_logical_slot_peek_binary_changes(
    %(name)s, '0/0'::pg_lsn + %(until)s::numeric, %(most)s::int,
    'proto_version', '1', 'publication_names', %(publication)s)"""
_ADVANCE = """
SELECT pg_replication_slot_advance(slot_name, target)
FROM pg_replication_slots, LATERAL (SELECT '0/0'::pg_lsn + %s::numeric AS target) AS t
WHERE slot_name = %s AND confirmed_flush_lsn < target"""
_ROWS_IN_MEMORY = 200


class Busy(Exception):
    """Another follower of the same source is at work on the slot."""


class SlotState(NamedTuple):
    confirmed: int
    """It holds each transaction that commits from here on."""
    oldest: int
    """No change of those lies before this."""


class Slot:
    def __init__(self, db: Database, ledger_id: str, source: str) -> None:
        digest = blake2b(f"{ledger_id}\n{source}".encode(), digest_size=10).hexdigest()
        self._db, self.name = db, f"earmark_{digest}"

    def end_of_log(self) -> int:
        [(lsn,)] = self._db.execute("SELECT pg_current_wal_flush_lsn() - '0/0'")
        return int(lsn)

    def ensure(self, table: Table) -> SlotState:
        if (state := self._state()) is None:
            self._create(table)
            state = self._state()
        if state is None:
            raise Busy
        if not self._publishes(table):
            raise Invalid(
                f"The publication {self.name} no longer has all changes of {table.shown}. Was the "
                "table replaced? Run `earmark sources unfollow`, then follow it again.",
                field="table",
            )
        return state

    @contextmanager
    def changes(self, until: int, most: int) -> Iterator[Iterator[tuple[int, bytes]]]:
        """Whole transactions, up to `until` or just past `most` messages. This consumes none."""
        given = {"name": self.name, "publication": self.name, "until": until, "most": most}
        with self._db.transaction(), self._db.cursor("changes", binary=True) as cursor:
            cursor.itersize = _ROWS_IN_MEMORY
            yield ((int(lsn), data) for lsn, data in cursor.execute(_PEEK, given))

    def advance(self, lsn: int) -> None:
        # It refuses to go back, when another follower has just moved it further.
        with suppress(errors.ObjectNotInPrerequisiteState, errors.ObjectInUse):
            self._db.execute(_ADVANCE, [lsn, self.name])

    def drop(self) -> bool:
        found = self._db.execute(_STATE, [self.name]).fetchone()
        if found:
            self._refuse_other_database(*found[3:])
            self._db.execute("SELECT pg_drop_replication_slot(%s)", [self.name])
        self._unpublish()
        return found is not None

    def _state(self) -> SlotState | None:
        found = self._db.execute(_STATE, [self.name]).fetchone()
        if found is None:
            return None
        confirmed, oldest, is_lost, *database = found
        self._refuse_other_database(*database)
        if is_lost:
            self._db.execute("SELECT pg_drop_replication_slot(%s)", [self.name])
            return None
        if confirmed is None:
            raise Busy
        return SlotState(int(confirmed), int(oldest))

    def _refuse_other_database(self, name: str, is_this_one: bool) -> None:
        if not is_this_one:
            raise Invalid(
                f"This source's slot is in the database {name}. Connect to that one.",
                field="database",
            )

    def _create(self, table: Table) -> None:
        [(level,)] = self._db.execute("SHOW wal_level")
        if level != "logical":
            raise Invalid(
                f"This server has wal_level={level}. Set it to logical, and restart the server.",
                field="database",
            )
        # The publication comes first, as the slot reads each change with the catalog of its time.
        is_ours = not self._publishes(table)
        if is_ours:
            self._publish(table)
        try:
            self._db.execute(
                "SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self.name]
            )
        except errors.DuplicateObject:
            raise Busy from None
        except psycopg.Error:
            if is_ours and not self._db.closed:
                self._unpublish()
            raise

    def _publishes(self, table: Table) -> bool | None:
        """None if there is no publication."""
        found = self._db.execute(_PUBLISHES, [table.oid, self.name]).fetchone()
        return bool(found[0]) if found else None

    def _publish(self, table: Table) -> None:
        statement = _PUBLISH.format(Identifier(self.name), table.identifier)
        try:
            if self._publishes(table) is False:
                self._unpublish()
            self._db.execute(statement)
        except (errors.DuplicateObject, errors.UniqueViolation):
            raise Busy from None
        except errors.InsufficientPrivilege:
            raise Invalid(
                f"This role may not publish {table.shown}. Have the table's owner run: "
                f"{statement.as_string(self._db)}",
                field="database",
            ) from None

    def _unpublish(self) -> None:
        # One that the table's owner made is theirs to drop. Without a slot it keeps no log.
        with suppress(errors.InsufficientPrivilege):
            self._db.execute(SQL("DROP PUBLICATION IF EXISTS {}").format(Identifier(self.name)))
