"""The client's calls on the ledger as a whole."""

from __future__ import annotations

from datetime import datetime, timedelta

from earmark._client.flows import Flow, blocking
from earmark._client.twins import Acting, operation
from earmark._queries.actors import ListActors
from earmark._queries.audit import RunAudit
from earmark._queries.contention import GetContention
from earmark._queries.journal import JournalPage, ReadJournal
from earmark._queries.listings import ListOverdueRoots
from earmark._queries.shared import ListLapsedEffects
from earmark._results import Audit, Event, Freeze
from earmark._results.insight import Actor, Contention
from earmark._rules.budgets.expiry import Sweep
from earmark._rules.freezes import SetFreeze, Thaw
from earmark._rules.shared.effect_end import NoteLapse
from earmark._values.names import (
    EVERYTHING,
    maybe_note,
    maybe_word,
    parse_actor,
    parse_key,
    parse_name,
)
from earmark._values.times import Duration, Micros, parse_duration, parse_moment
from earmark._wire.arguments import maybe_count, parse_count
from earmark.errors import Invalid


class LedgerCalls(Acting):
    @operation
    def freeze(
        self, name: str | None = None, *, actor: str | None = None, reason: str | None = None
    ) -> Flow[Freeze]:
        """Grant nothing new under `name` ("*" for everything), or to `actor`. Settling goes on.

        With both, only that actor is frozen, and only there. Once this returns, no grant is
        still in flight.
        """
        return self._send(SetFreeze(*_target(name, actor), maybe_note(reason, "reason")))

    @operation
    def thaw(self, name: str | None = None, *, actor: str | None = None) -> Flow[bool]:
        """Lift the freeze that was set with the same arguments. False if there was none."""
        return self._send(Thaw(*_target(name, actor)))

    @operation
    def journal(
        self,
        subject: str | None = None,
        actor: str | None = None,
        since: datetime | Duration | None = None,
        after: int | None = None,
        limit: int | None = None,
        *,
        kind: str | None = None,
    ) -> Flow[list[Event]]:
        """Events, oldest first. Reading on with `after=events[-1].cursor` skips none.

        `subject` is a hold's id, or a name or key with all below it and all that was done under
        a claim on it. `since` is a time, or a
        duration before now. `kind` is one kind or a family of them, such as "alert".
        """
        page = yield from self._journal_page(subject, actor, since, after, limit, kind)
        return page.events

    @operation
    def audit(self) -> Flow[Audit]:
        """Recompute the ledger from its journal, on a snapshot, and list what differs."""
        return self._ask(RunAudit())

    @operation
    def sweep(self) -> Flow[int]:
        """Deliver kept commits, and end what is overdue so that its alerts are raised now.

        Returns how many holds, delegations and runs it ended. No guarantee depends on this.
        """
        yield from blocking(self._link.spool.collect)
        ended = 0
        for root in (yield from self._ask(ListOverdueRoots())):
            more = True
            while more:
                swept = yield from self._send(Sweep(root))
                ended, more = ended + swept.ended, swept.more
        for key in (yield from self._ask(ListLapsedEffects())):
            ended += (yield from self._send(NoteLapse(key))).state == "in_doubt"
        return ended

    @operation
    def contention(self, within: Duration = "1h") -> Flow[Contention]:
        """Who waited for what and for whom lately, and what to try. It looks back up to a week."""
        query = GetContention(parse_duration(within, "within"))
        if own_figures := self._link.reporter.report():
            yield own_figures
        return (yield from self._ask(query))

    @operation
    def actors(self, within: Duration = "1h") -> Flow[list[Actor]]:
        """The agents that are alive or acted lately, with their processes and what they share."""
        return self._ask(ListActors(parse_duration(within, "within")))

    def _journal_page(
        self,
        subject: str | None,
        actor: str | None,
        since: datetime | Duration | None,
        after: int | None,
        limit: int | None,
        kind: str | None,
        newest: bool = False,
    ) -> Flow[JournalPage]:
        start, within = _start(since)
        query = ReadJournal(
            subject=None if subject in (None, EVERYTHING) else parse_key(subject, "subject"),
            actor=maybe_word(actor, "actor"),
            kind=maybe_word(kind, "kind"),
            since=start,
            within=within,
            after=0 if after is None else parse_count(after, "after", least=0),
            limit=maybe_count(limit, "limit"),
            newest=newest,
        )
        return self._ask(query)


def _target(name: str | None, actor: str | None) -> tuple[str, str]:
    if name is None and actor is None:
        raise Invalid("Name a prefix or an actor, or '*' for everything.", field="name")
    return (
        EVERYTHING if name in (None, EVERYTHING) else parse_name(name),
        EVERYTHING if actor is None else parse_actor(actor),
    )


def _start(since: datetime | Duration | None) -> tuple[Micros | None, int | None]:
    """As a time, or as a length that the store's clock turns into one."""
    if since is None:
        return None, None
    if isinstance(since, int | float | timedelta) or (isinstance(since, str) and "-" not in since):
        return None, parse_duration(since, "since", allow_zero=True)
    return parse_moment(since, "since"), None
