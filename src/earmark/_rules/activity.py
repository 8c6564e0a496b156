"""What clients report about themselves: that they are alive, and what they waited for.

These are statistics, not changes: they stay out of the journal and are kept for a week.
"""

from msgspec import Struct
from msgspec.structs import astuple

from earmark._results.insight import Cause
from earmark._rules.base import Command, Key, Locks, Row, Scan, Tx
from earmark._values.times import DAY, SECOND, Micros

KEPT_FOR = 7 * DAY
PRESENCE_LEASE = 30 * SECOND
FIRST_REPORT_AFTER = SECOND
"""A process that ends sooner, such as a command line's, is spared the write."""
MAX_TALLIES = 1000
MAX_ACTORS = 256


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
    """One actor on one client."""

    table = "presence"
    key_columns = ("client", "actor")

    client: str
    actor: str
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


class NoteActivity(Command[None], frozen=True):
    client: str
    actors: tuple[str, ...]
    tallies: tuple[Tally, ...]
    leaving: bool

    def own_locks(self) -> Locks:
        return ((f"presence:{self.client}", True),)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return tuple((PresenceRow, self.client, actor) for actor in self.actors)

    def repeats_safely(self) -> bool:
        return True


def note_activity(command: NoteActivity, tx: Tx) -> None:
    tx.lock(f"presence:{command.client}")
    if len(tx.existing(command.likely_rows(tx.ledger_id))) < len(command.actors):
        for gone in tx.scan(_OldPresence(tx.now - KEPT_FOR)):
            tx.delete(gone)
    until = tx.now if command.leaving else tx.now + PRESENCE_LEASE
    for actor in command.actors:
        tx.put(PresenceRow(command.client, actor, tx.now, tx.caller.host, tx.caller.pid, until))
    if command.tallies and not (tx.resent and tx.get(FrictionRow, f"{tx.request_id}.0")):
        for number, tally in enumerate(command.tallies):
            tx.put(FrictionRow(f"{tx.request_id}.{number}", tx.now, *astuple(tally)))
        for old in tx.scan(_OldFriction(tx.now - KEPT_FOR)):
            tx.delete(old)
