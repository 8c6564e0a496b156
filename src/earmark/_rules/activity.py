"""What clients report about themselves: that they are alive, and what they waited for.

These are statistics, not changes: they stay out of the journal and are kept for a week.
"""

from earmark._results.insight import Cause
from earmark._rules.base import Command, Key, Row, Scan, Tx
from earmark._values.times import DAY, SECOND, Micros
from msgspec import Struct

KEPT_FOR = 7 * DAY
PRESENCE_LEASE = 30 * SECOND


class Tally(Struct, frozen=True):
    subject: str
    cause: Cause
    actor: str
    blocked_by: str | None
    waits: int
    waited: int
    refusals: int


class FrictionRow(Row, frozen=True, gc=False):
    table = "friction"
    key_columns = ("id",)

    id: str
    at: Micros
    subject: str
    cause: Cause
    actor: str
    blocked_by: str | None
    waits: int
    waited: int
    refusals: int


class PresenceRow(Row, frozen=True, gc=False):
    """One client. A process is alive while any of its clients is."""

    table = "presence"
    key_columns = ("id",)

    id: str
    at: Micros
    host: str
    pid: int
    alive_until: Micros


class _OldFriction(Scan[FrictionRow], frozen=True):
    sql_name = "old_friction"
    returns = FrictionRow
    limit = 2000
    standing = sees_new_rows = False

    before: Micros

    def matches(self, row: FrictionRow, now: Micros) -> bool:
        return True


class _OldPresence(Scan[PresenceRow], frozen=True):
    sql_name = "old_presence"
    returns = PresenceRow
    limit = 100
    standing = sees_new_rows = False

    before: Micros

    def matches(self, row: PresenceRow, now: Micros) -> bool:
        return row.at < self.before


class NoteFriction(Command[None], frozen=True):
    tallies: tuple[Tally, ...]

    def repeats_safely(self) -> bool:
        return True


class NotePresence(Command[bool], frozen=True):
    client: str
    leaving: bool

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((PresenceRow, self.client),)

    def repeats_safely(self) -> bool:
        return True


def note_friction(command: NoteFriction, tx: Tx) -> None:
    if tx.resent and tx.get(FrictionRow, f"{tx.request_id}.0"):
        return
    for number, t in enumerate(command.tallies):
        figures = (t.subject, t.cause, t.actor, t.blocked_by, t.waits, t.waited, t.refusals)
        tx.put(FrictionRow(f"{tx.request_id}.{number}", tx.now, *figures))
    for old in tx.scan(_OldFriction(tx.now - KEPT_FOR)):
        tx.delete(old)


def note_presence(command: NotePresence, tx: Tx) -> bool:
    if tx.get(PresenceRow, command.client) is None:
        for old in tx.scan(_OldPresence(tx.now - KEPT_FOR)):
            tx.delete(old)
    until = tx.now if command.leaving else tx.now + PRESENCE_LEASE
    tx.put(PresenceRow(command.client, tx.now, tx.caller.host, tx.caller.pid, until))
    return True
