"""Reading the journal."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from earmark._budgets.approvals import RequestRow
from earmark._budgets.metered.rows import MeteredRow
from earmark._budgets.rows import HoldRow
from earmark._core import args
from earmark._core.audit import StoredEntry
from earmark._core.events import seen_with
from earmark._core.guards import any_token
from earmark._core.operations import MAX_PAGE, Query, operation
from earmark._core.paging import RARE_BELOW, CountUpTo
from earmark._core.results import Event
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.names import EVERYTHING, containing
from earmark._core.values.scopes import Action, Scope, covers
from earmark._core.values.times import Micros, show_time, to_datetime
from earmark.errors import Invalid

_RECENT_BELOW = 100_000
_SPARSENESS = 10
"""An index is tried for at most one event in so many, which bounds the cost of trying in vain."""
_NOT_INDEXED = ("hold", "hold.reserved", "hold.committed")
"""Indexing these kinds would slow every spend, and they are common enough to fill a page soon."""
_MOST_SEARCHED = 250_000


class JournalPage(Struct, frozen=True):
    events: list[Event]
    end: int
    """The cursor up to which the journal was complete."""
    next: int | None = None
    """Where to read on from, if the limit cut this page short."""


class ReadJournal(Query[JournalPage], frozen=True):
    follows_journal = True

    subject: args.Key | None
    actor: args.Word | None
    kind: args.Word | None
    since: args.Moment | None
    within: args.DurationOr0 | None
    after: args.Position = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] | None = 100
    newest: bool = False
    until: args.Position | None = None
    before: args.Moment | None = None
    text: args.Key | None = None
    """Keeps the events that have this, in either case, in their subject, id, key, note, reason,
    cause or trace id. A search that has read 250,000 events without filling its page is refused."""

    def up_to(self, end: int) -> Self:
        return replace(self, until=end if self.until is None else min(end, self.until))

    def read_whole(self, read: Callable[[Any], JournalPage]) -> JournalPage:
        query = self
        events: list[Event] = []
        wanted, end = query.limit, None
        while True:
            size = MAX_PAGE if wanted is None else min(MAX_PAGE, wanted - len(events))
            page = read(replace(query, limit=size))
            end = page.end if end is None else end
            events += page.events[::-1] if query.newest else page.events
            if len(page.events) < size or len(events) == wanted:
                return JournalPage(events[::-1] if query.newest else events, end, page.next)
            if query.newest:
                query = replace(query, until=events[-1].cursor - 1)
            else:
                query = replace(query, after=events[-1].cursor, until=end)


class _Page(Lookup[StoredEntry], frozen=True):
    sql_name = "journal_page"
    returns = StoredEntry

    after: int
    until: int
    subject: str | None
    ref: str | None
    actor: str | None
    by_actor: bool | None
    kind: str | None
    family: str | None
    """A kind with those below it, where their index is of no use."""
    since: Micros | None
    oldest: bool | None
    newest: bool | None
    most: int | None
    before: Micros | None
    pattern: str | None
    rare_subject: str | None
    skipped: int | None = None
    # The stores take the name of a field of `data` only as a parameter.
    key: str = "key"
    note: str = "note"
    reason: str = "reason"
    cause: str = "cause"
    trace_id: str = "trace_id"


class _Kind(Columns, frozen=True):
    kind: str


class _IndexedKinds(Lookup[_Kind], frozen=True):
    sql_name = "indexed_kinds"
    returns = _Kind

    family: str


class _EventsAbout(CountUpTo, frozen=True):
    sql_name = "events_about"

    subject: str


class _Recent(Columns, frozen=True):
    count: int
    first: int | None


class _EventsSince(Lookup[_Recent], frozen=True):
    sql_name = "events_since"
    returns = _Recent

    since: Micros
    most: int


@operation("journal", guard=any_token)
def read_journal(query: ReadJournal, tx: Tx) -> JournalPage:
    """Read the journal, oldest event first. Continuing from a cursor skips no event."""
    return _visible_events(query, tx, tx.token.scope) if tx.token else _read(query, tx)


def _read(query: ReadJournal, tx: Tx) -> JournalPage:
    row = _row_with_id(tx, query.subject, HoldRow, RequestRow)
    end = query.until or 0
    subject = row.envelope if row else query.subject
    since = query.since if query.within is None else tx.now - query.within
    after = query.after if since is None else _skipping_older(tx, since, query.after, end)
    page = _Page(
        after=after,
        until=end,
        subject=subject,
        ref=row.id if row else None,
        actor=query.actor,
        by_actor=bool(query.actor) or None,
        kind=None,
        family=query.kind,
        since=since,
        oldest=not query.newest or None,
        newest=query.newest or None,
        most=query.limit,
        before=query.before,
        pattern=containing(query.text),
        rare_subject=subject if subject and _is_rare(tx, subject, end - after) else None,
    )
    found = [entry for part in _by_kind(tx, page) for entry in _entries(tx, part)]
    found.sort(key=lambda entry: entry.seq, reverse=query.newest)
    events = [_event(entry) for entry in found[: query.limit]]
    if query.newest:
        return JournalPage(events[::-1], end)
    return JournalPage(events, end, events[-1].cursor if len(events) == query.limit else None)


def _by_kind(tx: Tx, page: _Page) -> list[_Page]:
    """The index has each kind's events in order, so a family is read a kind at a time."""
    family = page.family
    if not family or page.rare_subject or family in _NOT_INDEXED:
        return [page]
    kinds = tx.stream(_IndexedKinds(family))
    return [replace(page, kind=each.kind, family=None, by_actor=None) for each in kinds]


def _entries(tx: Tx, page: _Page) -> list[StoredEntry]:
    """No index has the text, so a search stops before it would outlast its caller's patience."""
    if page.pattern and page.until - page.after > _MOST_SEARCHED:
        for beyond in list(tx.stream(replace(page, pattern=None, most=1, skipped=_MOST_SEARCHED))):
            part = {"after": beyond.seq} if page.newest else {"until": beyond.seq - 1}
            if len(found := list(tx.stream(replace(page, **part)))) == page.most:
                return found
            raise Invalid(
                f"A search for text reads at most {_MOST_SEARCHED:,} events, and this one got as "
                f"far as {show_time(beyond.at)}. Narrow it to a time, a subject or an actor.",
                field="text",
            )
    return list(tx.stream(page))


def _skipping_older(tx: Tx, since: Micros, after: int, end: int) -> int:
    """The cursor before the first event since then. Clocks jump, so all of those are looked at."""
    most = min(_RECENT_BELOW, max(0, end - after) // _SPARSENESS)
    [recent] = tx.stream(_EventsSince(since, most))
    if recent.count == most:
        return after
    return end if recent.first is None else max(after, recent.first - 1)


def _is_rare(tx: Tx, subject: str, events: int) -> bool:
    """Whether reading all its events by their index costs less than going through so many.

    A subject with more fills a page soon enough in the journal's own order.
    """
    most = min(RARE_BELOW, events // _SPARSENESS)
    return most > 0 and not _EventsAbout(subject, most=most).is_reached(tx)


def _row_with_id(
    tx: Tx, id: str | None, *kinds: type[HoldRow | MeteredRow | RequestRow]
) -> HoldRow | MeteredRow | RequestRow | None:
    return next(filter(None, (tx.get(kind, id) for kind in kinds)), None) if id else None


def _event(entry: StoredEntry) -> Event:
    data = entry.data if entry.ref is None else {"id": entry.ref, **entry.data}
    if entry.about is not None:
        data = {**data, "about": entry.about}
    at = to_datetime(entry.at)
    return Event(entry.seq, at, entry.actor, entry.host, entry.pid, entry.kind, entry.subject, data)


_METERED_ID = re.compile("m_[0-9a-f]{32}")


_NAMES_IN_EVENTS: dict[str, tuple[Action, ...]] = {"about": ("claim", "write"), "claim": ("claim",)}


def _visible_events(query: ReadJournal, tx: Tx, scope: Scope) -> JournalPage:
    row = _row_with_id(tx, query.subject, HoldRow, MeteredRow, RequestRow)
    name, own = row.envelope if row else query.subject or EVERYTHING, scope.seen_prefixes()
    subjects = [query.subject]
    if not any(covers(prefix, name, "act") for prefix in own):
        subjects = [*scope.own_part(query.subject, own, "act")]
    found = {
        event.cursor: event
        for subject in subjects
        for event in _enough(replace(query, subject=subject), tx, scope)
    }
    events, end = [found[cursor] for cursor in sorted(found)], query.until or 0
    if query.limit is None or len(events) < query.limit:
        return JournalPage(events, end)
    if query.newest:
        return JournalPage(events[-query.limit :], end)
    return JournalPage(events[: query.limit], end, events[query.limit - 1].cursor)


def _enough(query: ReadJournal, tx: Tx, scope: Scope) -> list[Event]:
    found: list[Event] = []
    while True:
        events = _read(query, tx).events
        found += [_without_foreign_names(e, scope) for e in events if _is_visible(e, scope)]
        if len(events) != query.limit or len(found) >= query.limit:
            return found
        if query.newest:
            query = replace(query, until=events[0].cursor - 1)
        else:
            query = replace(query, after=events[-1].cursor)


def _is_visible(event: Event, scope: Scope) -> bool:
    action = seen_with(event.kind)
    # The subject of any other, such as a token's, is no name that a prefix speaks of.
    return scope.sees(action, event.subject) if action else scope.sees("read", EVERYTHING)


def _without_foreign_names(event: Event, scope: Scope) -> Event:
    foreign = {
        field
        for field, actions in _NAMES_IN_EVENTS.items()
        if (name := event.data.get(field)) and not _is_own(name, event, actions, scope)
    }
    return replace(event, data=event.data | dict.fromkeys(foreign)) if foreign else event


def _is_own(name: str, event: Event, actions: tuple[Action, ...], scope: Scope) -> bool:
    """The id of a metered hold or a card stands only on events of its own envelope."""
    is_id = _METERED_ID.fullmatch(name) or name == event.data.get("card")
    return bool(is_id) or any(scope.sees(each, name) for each in actions)
