"""What clients report about themselves: that they are alive, and what they waited for.

These are statistics, not changes: they stay out of the journal and are kept for a week. Any token
may report, so only the newest rows of each sender are kept.
"""

from hashlib import blake2b
from typing import Annotated, ClassVar, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from earmark._core import args
from earmark._core.operations import Command, operation
from earmark._core.rows import Columns, Locks, Lookup, Row, Scan, TokenRow, Tx
from earmark._core.values.names import SCRATCH
from earmark._core.values.times import DAY, SECOND, Micros
from earmark.errors import Forbidden

Cause: TypeAlias = Literal[
    "envelope", "lock", "file", "room", "claim", "effect", "stale", "rate", "fact", "freeze"
]
"""The first three are waits: for a budget's lock, for another lock, and for a SQLite file."""

KEPT_FOR = 7 * DAY
PRESENCE_LEASE = 30 * SECOND
FIRST_REPORT_AFTER = SECOND
"""A process that ends sooner, such as a command line's, is spared the write."""
MAX_COUNTS = 1000
MAX_ACTORS = 256
MAX_ROWS_OF_A_SENDER = 10_000
MAX_SUBJECT_BYTES = 300


_Many: TypeAlias = Annotated[int, Meta(ge=0, le=2**30)]


class FrictionCount(Struct, frozen=True):
    subject: args.Note
    cause: Cause
    actor: args.Actor
    blocked_by: args.Word | None
    waits: _Many = 0
    waited: args.DurationOr0 = 0
    refusals: _Many = 0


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


class _FrictionKey(Columns, frozen=True):
    id: str


class _PresenceKey(Columns, frozen=True):
    client: str
    actor: str


class _PastNewest(Lookup[Columns], frozen=True):
    row: ClassVar[type[Row]]

    sender: str
    kept: int
    most: int


class _FrictionPastNewest(_PastNewest, frozen=True):
    sql_name = "friction_past_newest"
    returns = _FrictionKey
    row = FrictionRow


class _PresencePastNewest(_PastNewest, frozen=True):
    sql_name = "presence_past_newest"
    returns = _PresenceKey
    row = PresenceRow


class NoteActivity(Command[None], frozen=True):
    client: args.Word
    actors: Annotated[tuple[args.Actor, ...], Meta(max_length=MAX_ACTORS)]
    counts: Annotated[
        tuple[FrictionCount, ...], Meta(max_length=MAX_COUNTS), args.Called("tallies")
    ] = ()
    leaving: bool = False

    def own_locks(self) -> Locks:
        return ((f"presence:{self.client}", True),)

    def repeats_safely(self) -> bool:
        return True

    def must_not_come_late(self) -> bool:
        return False  # It reports what has happened, and a new id would count that twice.


def _guard_note_activity(command: NoteActivity, tx: Tx, token: TokenRow) -> None:
    own = tx.need(TokenRow, token.id).actor
    others = {*command.actors, *(count.actor for count in command.counts)} - {own}
    if not all(token.scope.allows("as", actor) for actor in others):
        raise Forbidden(f"Your token reports only for {own}.")


@operation("activity", guard=_guard_note_activity)
def note_activity(command: NoteActivity, tx: Tx) -> None:
    """Report that you are alive, and what you waited for."""
    tx.lock(f"presence:{command.client}")
    sender = _sender(tx)
    client, report = f"{sender}/{command.client}", f"{sender}/{tx.request_id}"
    known = tx.existing([(PresenceRow, client, actor) for actor in command.actors])
    if new := len(command.actors) - len(known):
        _make_room(tx, _PresencePastNewest, sender, new)
        for gone in tx.scan(_OldPresence(tx.now - KEPT_FOR)):
            tx.delete(gone)
    until = tx.now if command.leaving else tx.now + PRESENCE_LEASE
    for actor in command.actors:
        tx.put(PresenceRow(client, actor, tx.now, tx.caller.host, tx.caller.pid, until))
    # A drill's waits and refusals are no contention, and a server reports them after it has ended.
    counts = [each for each in command.counts if not SCRATCH.search(each.subject)]
    if counts and not (tx.resent and tx.get(FrictionRow, f"{report}.0")):
        _make_room(tx, _FrictionPastNewest, sender, len(counts))
        for number, count in enumerate(counts):
            tx.put(FrictionRow(f"{report}.{number}", tx.now, *astuple(_shortened(count))))
        for old in tx.scan(_OldFriction(tx.now - KEPT_FOR)):
            tx.delete(old)


def _sender(tx: Tx) -> str:
    """A token counts with the one that it was minted from, or minting would lift the limit."""
    if tx.token_id is None:
        return blake2b(tx.caller.actor.encode(), digest_size=8).hexdigest()
    return tx.need(TokenRow, tx.token_id).party


def _make_room(tx: Tx, lookup: type[_PastNewest], sender: str, new: int) -> None:
    """A tenth more than is needed, so that few reports take the sender's lock."""
    spare = MAX_ROWS_OF_A_SENDER // 10
    kept = max(0, MAX_ROWS_OF_A_SENDER - spare - new)
    oldest = list(tx.stream(lookup(sender, kept, MAX_ROWS_OF_A_SENDER)))
    if len(oldest) > spare:
        tx.lock(f"reports:{sender}")
        for row in tx.existing([(lookup.row, *astuple(key)) for key in oldest]):
            tx.delete(row)


def _shortened(count: FrictionCount) -> FrictionCount:
    if len(subject := count.subject.encode()) <= MAX_SUBJECT_BYTES:
        return count
    return replace(count, subject=subject[:MAX_SUBJECT_BYTES].decode(errors="ignore") + "…")
