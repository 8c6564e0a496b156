"""The client's calls on the ledger as a whole."""

from __future__ import annotations

from datetime import datetime

from earmark._budgets.queries.listings import ListOverdueRoots
from earmark._budgets.sweeping import Sweep
from earmark._core.client.flows import Flow, blocking
from earmark._core.client.sync_async import Acting, client_method
from earmark._core.freezes import SetFreeze, Thaw
from earmark._core.results import Audit, Event, Freeze
from earmark._core.values.arguments import maybe_count, parse_count
from earmark._core.values.names import (
    EVERYTHING,
    maybe_note,
    maybe_word,
    parse_actor,
    parse_key,
    parse_name,
)
from earmark._core.values.times import Duration, maybe_moment, parse_duration, parse_moment_or_age
from earmark._effects.ending import NoteLapse
from earmark._effects.queries import ListLapsedEffects
from earmark._features.activity.actors import ListActors
from earmark._features.activity.contention import GetContention
from earmark._features.activity.results import Actor, Contention
from earmark._features.journal.audit import RunAudit
from earmark._features.journal.queries import JournalPage, ReadJournal
from earmark.errors import Invalid


class LedgerCalls(Acting):
    @client_method
    def freeze(
        self, name: str | None = None, *, actor: str | None = None, reason: str | None = None
    ) -> Flow[Freeze]:
        """Stop new grants under a name or to an actor, until `thaw`.

        Existing holds can still be committed and released. Once this returns, no grant is still in
        flight. With both `name` and `actor`, only that actor is frozen, and only under that name.

        Args:
            name: The path or name to freeze, with all below it. "*" freezes everything.
            actor: The actor to freeze.
            reason: An explanation for those who are refused.

        Returns:
            The freeze that is now in force.

        Raises:
            Invalid: Neither `name` nor `actor` was given.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._send(SetFreeze(*parse_target(name, actor), maybe_note(reason, "reason")))

    @client_method
    def thaw(self, name: str | None = None, *, actor: str | None = None) -> Flow[bool]:
        """Lift the freeze that was set with the same arguments.

        Args:
            name: The name that was frozen.
            actor: The actor that was frozen.

        Returns:
            False if there was no such freeze.

        Raises:
            Invalid: Neither `name` nor `actor` was given.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._send(Thaw(*parse_target(name, actor)))

    @client_method
    def journal(
        self,
        subject: str | None = None,
        actor: str | None = None,
        since: datetime | Duration | None = None,
        after: int | None = None,
        limit: int | None = None,
        *,
        kind: str | None = None,
        text: str | None = None,
        before: datetime | str | None = None,
    ) -> Flow[list[Event]]:
        """Read the journal, which has an event for each change to the ledger.

        Args:
            subject: The id of a hold or a request, or a name or key. A name also matches all below
                it, and all that was done under a claim on it.
            actor: Keeps only this actor's events.
            since: Where to start: a time, or a duration before now such as "1h".
            after: The `cursor` of the last event that you read. Reading on from it skips no event.
            limit: The most events to return.
            kind: Keeps only one kind of event, or one family of kinds such as "alert".
            text: Keeps only the events that have this text, in either case, in their subject, id,
                key, note, reason, cause or trace id. A search that has read 250,000 events
                without reaching `limit` raises `Invalid`.
            before: Keeps only the events before this time.

        Returns:
            The events, oldest first.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        page = yield from self._journal_page(
            subject, actor, since, after, limit, kind, text, before
        )
        return page.events

    @client_method
    def audit(self) -> Flow[Audit]:
        """Recompute the ledger from its journal, on a snapshot, and compare the two.

        Returns:
            The outcome, which lists every difference.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._ask(RunAudit())

    @client_method
    def sweep(self) -> Flow[int]:
        """Deliver the commits that were kept on disk, and end whatever is overdue.

        This raises the alerts for overdue work now. No guarantee depends on calling it.

        Returns:
            How many holds, delegations and runs of effects it ended.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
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

    @client_method
    def contention(self, within: Duration = "1h") -> Flow[Contention]:
        """Find out who has waited for what and for whom lately, and what might help.

        Args:
            within: How far to look back, up to a week.

        Returns:
            The waits and refusals, worst first.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        query = GetContention(parse_duration(within, "within"))
        if own_figures := self._link.reporter.report():
            yield own_figures
        return (yield from self._ask(query))

    @client_method
    def actors(self, within: Duration = "1h") -> Flow[list[Actor]]:
        """List the agents that are alive or have acted lately.

        Args:
            within: How far to look back.

        Returns:
            Each actor, with its processes and the names that it shares with others.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._ask(ListActors(parse_duration(within, "within")))

    def _journal_page(
        self,
        subject: str | None,
        actor: str | None,
        since: datetime | Duration | None,
        after: int | None,
        limit: int | None,
        kind: str | None,
        text: str | None,
        before: datetime | str | None,
        newest: bool = False,
    ) -> Flow[JournalPage]:
        start, within = parse_moment_or_age(since, "since")
        query = ReadJournal(
            subject=None if subject in (None, EVERYTHING) else parse_key(subject, "subject"),
            actor=maybe_word(actor, "actor"),
            kind=maybe_word(kind, "kind"),
            since=start,
            within=within,
            after=0 if after is None else parse_count(after, "after", least=0),
            limit=maybe_count(limit, "limit"),
            newest=newest,
            before=maybe_moment(before, "before"),
            text=None if text is None else parse_key(text, "text"),
        )
        return self._ask(query)


def parse_target(name: str | None, actor: str | None) -> tuple[str, str]:
    if name is None and actor is None:
        raise Invalid("Name a prefix or an actor, or '*' for everything.", field="name")
    return (
        EVERYTHING if name in (None, EVERYTHING) else parse_name(name),
        EVERYTHING if actor is None else parse_actor(actor),
    )
