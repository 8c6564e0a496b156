"""Lists and the journal, read only where a token may look."""

import re
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from earmark._engine.operations import RULES
from earmark._queries import access, listings, metered, planning, shared
from earmark._queries.bills import ListBills
from earmark._queries.cards import ListCards
from earmark._queries.estimates import ListEstimates
from earmark._queries.journal import JournalPage, ReadJournal, read_journal
from earmark._queries.sources import ListSources
from earmark._queries.status import ListStatuses
from earmark._results import Event
from earmark._rules.base import Tx
from earmark._rules.budgets.rows import HoldRow
from earmark._rules.metered.rows import MeteredRow
from earmark._values.names import EVERYTHING
from earmark._values.scopes import Action, Scope, covers
from earmark.errors import NotFound

LISTED: dict[type, Action] = {
    ListStatuses: "spend",
    ListCards: "spend",
    ListEstimates: "spend",
    ListBills: "spend",
    ListSources: "spend",
    listings.ListEnvelopes: "spend",
    listings.ListHolds: "spend",
    listings.ListDelegations: "spend",
    metered.ListMetered: "spend",
    planning.ListRequests: "spend",
    shared.ListEffects: "act",
    shared.ListClaims: "claim",
    shared.ListRecords: "write",
    shared.ListRates: "throttle",
    shared.ListFacts: "observe",
    access.ListCredentials: "borrow",
}

_KINDS: dict[Action, str] = {
    "spend": "envelope limit hold spend refund delegation shadow request freeze usage metered "
    "bill alert.outside "
    "source card alert.overage alert.expired alert.threshold alert.budget_request alert.unreaped "
    "alert.flagged_usage alert.card_unapproved alert.card_unbooked",
    "act": "effect alert.in_doubt alert.late_effect",
    "claim": "claim",
    "write": "record",
    "throttle": "rate",
    "observe": "fact",
    "borrow": "credential alert.credential_dead alert.credential_rejected alert.refresh_in_doubt",
}
_METERED_ID = re.compile("m_[0-9a-f]{32}")
_ACTION_OF = {kind: action for action, kinds in _KINDS.items() for kind in kinds.split()}
_NAMES_IN_EVENTS: dict[str, tuple[Action, ...]] = {"about": ("claim", "write"), "claim": ("claim",)}


def visible_items(query: Any, tx: Tx, scope: Scope) -> list[Any]:
    action, rule = LISTED[type(query)], RULES[type(query)]
    if scope.sees(action, query.prefix or EVERYTHING):
        return list(rule(query, tx))
    found = []
    for prefix in _own_part(query.prefix, scope.seen_prefixes(action), action, scope):
        with suppress(NotFound):  # A token may name an envelope that isn't there yet.
            found += rule(replace(query, prefix=prefix), tx)
    return sorted(found, key=query.position, reverse=query.descends)[: query.limit]


def visible_events(query: ReadJournal, tx: Tx, scope: Scope) -> JournalPage:
    id = query.subject
    hold = (tx.get(HoldRow, id) or tx.get(MeteredRow, id)) if id else None
    name, own = hold.envelope if hold else query.subject or EVERYTHING, scope.seen_prefixes()
    subjects = [query.subject]
    if not any(covers(prefix, name, "act") for prefix in own):
        subjects = [*_own_part(query.subject, own, "act", scope)]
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


def _own_part(asked: str | None, own: list[str], action: Action, scope: Scope) -> list[str]:
    """The outermost of a token's prefixes that lie below what was asked for."""
    inside = {prefix for prefix in own if covers(asked or EVERYTHING, prefix, action)}
    if not inside:
        raise scope.refusal(f"This needs the permission read:{asked or EVERYTHING}")
    return [one for one in inside if not any(covers(up, one, action) for up in inside - {one})]


def _enough(query: ReadJournal, tx: Tx, scope: Scope) -> list[Event]:
    found: list[Event] = []
    while True:
        events = read_journal(query, tx).events
        found += [_without_foreign_names(e, scope) for e in events if _is_visible(e, scope)]
        if len(events) != query.limit or len(found) >= query.limit:
            return found
        if query.newest:
            query = replace(query, until=events[0].cursor - 1)
        else:
            query = replace(query, after=events[-1].cursor)


def _is_visible(event: Event, scope: Scope) -> bool:
    action = _ACTION_OF.get(event.kind) or _ACTION_OF.get(event.kind.partition(".")[0])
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
