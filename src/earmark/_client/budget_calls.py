"""The client's calls on money."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Generic, Literal

from earmark._client.flows import Flow
from earmark._client.lookups import D, H
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, operation, scoped_operation
from earmark._queries.estimates import ListEstimates
from earmark._queries.report import GetReport
from earmark._queries.status import GetStatus
from earmark._results import HoldInfo, Report, Status
from earmark._results.planning import Estimate
from earmark._rules.budgets.delegations import Delegate
from earmark._rules.budgets.holds import Reserve
from earmark._rules.budgets.settling import Book, Commit, Release
from earmark._values.amounts import Amount, parse_amount
from earmark._values.names import (
    maybe_key,
    maybe_note,
    maybe_word,
    parse_labels,
    parse_name,
    parse_word,
)
from earmark._values.times import Duration, maybe_moment, parse_duration
from earmark._wire.arguments import (
    Exceptions,
    maybe_count,
    maybe_path,
    parse_choice,
    parse_exceptions,
)
from earmark.errors import Invalid


class BudgetCalls(Acting, Generic[H, D]):
    _hold: type[H]
    _delegation: type[D]

    @scoped_operation
    def reserve(
        self,
        envelope: str,
        amount: Amount,
        *,
        key: str | None = None,
        ttl: Duration = "30m",
        wait: Duration = 0,
        at_least: Amount | None = None,
        release_on: Exceptions = (),
        on_expire: Literal["release", "doubt"] = "release",
        kind: str | None = None,
        note: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Flow[H]:
        """Check that `amount` fits and set it aside, in one step. Raises `NoRoom` or `Frozen`.

        Give a `key` that names the job, and a retry gets the same hold. `wait` waits for room,
        and `at_least` accepts a smaller grant. If the caller dies, the hold expires after `ttl`;
        `on_expire="doubt"` keeps its room instead. `release_on` names the exceptions that prove
        that nothing was spent.
        """
        lifetime = parse_duration(ttl, "ttl")
        command = Reserve(
            parse_name(envelope, "envelope"),
            parse_amount(amount),
            maybe_key(key),
            maybe_word(kind, "kind"),
            maybe_note(note),
            parse_labels(labels),
            lifetime,
            None if at_least is None else parse_amount(at_least, "at_least"),
            parse_choice(on_expire, "on_expire", ("release", "doubt")),
        )
        if (command.at_least or 0) > command.amount:
            raise Invalid("at_least must not be more than the amount.", field="at_least")
        proofs = () if release_on == () else parse_exceptions(release_on)
        if wait == 0:
            info = yield from self._send(command)
        else:
            info = yield from self._send_patiently(command, parse_wait(wait))
        return self._hold(self._link, self._actor, info, lifetime, proofs)

    @operation
    def commit(self, id: str, actual: Amount | None = None) -> Flow[H | None]:
        """Record what a hold spent, from any process. Without `actual`, as an estimate.

        Returns None if the store is down: the commit is then kept on disk and delivered later.
        """
        spent = None if actual is None else parse_amount(actual, "actual")
        info = yield from self._record(Commit(parse_word(id, "id"), None, spent))
        self._note_settled(id, info)
        return None if info is None else self._hold(self._link, self._actor, info)

    @operation
    def release(self, id: str, attempt: int | None = None) -> Flow[H]:
        """Give a hold's room back. With `attempt`, only if no later attempt has taken it over."""
        command = Release(parse_word(id, "id"), None, maybe_count(attempt, "attempt"))
        info = yield from self._send(command)
        self._note_settled(id, info, attempt or info.attempt)
        return self._hold(self._link, self._actor, info)

    @operation
    def book(
        self,
        envelope: str,
        amount: Amount,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        kind: str | None = None,
        note: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Flow[H | None]:
        """Record spend that has happened, whether or not it fits. A negative amount is a refund.

        Returns None if the store is down: the booking is then kept on disk and delivered later.
        """
        command = Book(
            parse_name(envelope, "envelope"),
            parse_amount(amount, signed=True),
            maybe_key(key),
            maybe_word(kind, "kind"),
            maybe_note(note),
            parse_labels(labels),
            maybe_moment(at, "at"),
        )
        info = yield from self._record(command)
        return None if info is None else self._hold(self._link, self._actor, info)

    @scoped_operation
    def delegate(
        self,
        envelope: str,
        name: str,
        amount: Amount,
        *,
        key: str | None = None,
        ttl: Duration = "1h",
    ) -> Flow[D]:
        """Set `amount` aside as the sub-envelope `envelope/name`, for a worker to spend from.

        What is unused comes back when it is closed, or after `ttl`.
        """
        if "/" in parse_name(name):
            raise Invalid("A delegation's name is one part of a path, with no '/'.", field="name")
        path = parse_name(f"{parse_name(envelope, 'envelope')}/{name}", "path")
        lifetime = parse_duration(ttl, "ttl")
        info = yield from self._send(Delegate(path, parse_amount(amount), maybe_key(key), lifetime))
        return self._delegation(self._link, self._actor, info, lifetime)

    @operation
    def status(self, envelope: str, at: datetime | str | None = None) -> Flow[Status]:
        """What is spent, reserved and available, in the current period or the one around `at`.

        This is for reading. Only `reserve` gives leave to spend.
        """
        return self._ask(GetStatus(parse_name(envelope, "envelope"), maybe_moment(at, "at")))

    @operation
    def report(
        self, envelope: str, *, period: str | None = None, by: str = "actor"
    ) -> Flow[Report]:
        """Spend by "actor", "kind", "envelope" or a label's name, with estimates apart.

        `period` is such as "2026-10", "2026-Q4", "2026-10-01..2026-10-15" or "all", in the
        envelope's time zone. It defaults to the envelope's current period.
        """
        path = parse_name(envelope, "envelope")
        return self._ask(GetReport(path, maybe_word(period, "period"), parse_word(by, "by")))

    @operation
    def estimates(
        self, envelope: str | None = None, *, within: Duration = "30d"
    ) -> Flow[list[Estimate]]:
        """How far each actor's estimates of each kind were off, and how they are padded."""
        return self._ask(ListEstimates(maybe_path(envelope), parse_duration(within, "within")))

    def _note_settled(self, id: str, info: HoldInfo | None, attempt: int | None = None) -> None:
        """A `with` block on this hold then has nothing left to settle."""
        for hold in list(self._link.open_blocks):
            if hold.id == id and attempt in (None, hold.attempt):
                hold._settled, hold._info = True, info or hold._info
