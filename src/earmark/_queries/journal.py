"""Reading the journal."""

from msgspec import Struct
from msgspec.structs import replace

from earmark._results import Event
from earmark._rules.base import Entry, Lookup, Query, Tx
from earmark._rules.budgets.rows import HoldRow
from earmark._values.times import Micros, to_datetime


class StoredEntry(Entry, frozen=True):
    seq: int


class JournalPage(Struct, frozen=True):
    events: list[Event]
    end: int
    """The cursor up to which the journal was complete."""
    next: int | None = None
    """Where to read on from, if the limit cut this page short."""


class ReadJournal(Query[JournalPage], frozen=True):
    subject: str | None
    actor: str | None
    kind: str | None
    since: Micros | None
    within: int | None
    after: int
    limit: int | None
    newest: bool
    until: int | None = None

    def up_to(self, end: int) -> "ReadJournal":
        return replace(self, until=end if self.until is None else min(end, self.until))


class _Page(Lookup[StoredEntry], frozen=True):
    sql_name = "journal_page"
    returns = StoredEntry

    after: int
    until: int
    subject: str | None
    ref: str | None
    actor: str | None
    kind: str | None
    since: Micros | None
    newest: bool | None
    most: int | None


def read_journal(query: ReadJournal, tx: Tx) -> JournalPage:
    hold = tx.get(HoldRow, query.subject) if query.subject else None
    end = query.until or 0
    page = _Page(
        after=query.after,
        until=end,
        subject=hold.envelope if hold else query.subject,
        ref=hold.id if hold else None,
        actor=query.actor,
        kind=query.kind,
        since=query.since if query.within is None else tx.now - query.within,
        newest=query.newest or None,
        most=query.limit,
    )
    events = [_event(entry) for entry in tx.stream(page)]
    if query.newest:
        return JournalPage(events[::-1], end)
    return JournalPage(events, end, events[-1].cursor if len(events) == query.limit else None)


def _event(entry: StoredEntry) -> Event:
    data = entry.data if entry.ref is None else {"id": entry.ref, **entry.data}
    if entry.about is not None:
        data = {**data, "about": entry.about}
    at = to_datetime(entry.at)
    return Event(entry.seq, at, entry.actor, entry.host, entry.pid, entry.kind, entry.subject, data)
