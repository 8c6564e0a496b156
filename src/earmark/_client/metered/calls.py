"""`em.metered`"""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Callable, Mapping

from earmark._client.flows import Flow
from earmark._client.metered.handles import AsyncMeteredHold, MeteredHold
from earmark._client.metered.reaping import M, Reaping, parse_reapers
from earmark._client.patience import parse_wait
from earmark._client.twins import Awaiting, Blocking, operation, scoped_operation
from earmark._queries.metered import GetMetered, ListMetered, ListReapers
from earmark._results.metered import ReaperInfo
from earmark._rules.metered.granting import ReserveMetered
from earmark._values.amounts import Amount, parse_amount
from earmark._values.names import (
    maybe_key,
    maybe_note,
    maybe_word,
    parse_flag,
    parse_labels,
    parse_name,
    parse_word,
)
from earmark._values.times import Duration, parse_duration, parse_lease
from earmark._wire.arguments import Exceptions, maybe_count, maybe_path, parse_exceptions


class MeteredCalls(Reaping[M]):
    @scoped_operation
    def reserve(
        self,
        envelope: str,
        per_hour: Amount,
        max_runtime: Duration,
        *,
        reaper: str,
        key: str | None = None,
        wait: Duration = 0,
        release_on: Exceptions = (),
        kind: str | None = None,
        note: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Flow[M]:
        """Set aside `per_hour` for `max_runtime` from now, in every period that this touches.

        At the deadline the reaper of this name stops the resource, which it finds by the hold's
        id. Give a `key` that names the job, and a retry gets the same hold while it runs, and
        `AlreadySettled` after that. `release_on` names the exceptions that prove that nothing
        was launched.
        """
        command = ReserveMetered(
            parse_name(envelope, "envelope"),
            parse_amount(per_hour, "per_hour"),
            parse_duration(max_runtime, "max_runtime"),
            parse_word(reaper, "reaper"),
            maybe_key(key),
            maybe_word(kind, "kind"),
            maybe_note(note),
            parse_labels(labels),
        )
        proofs = parse_exceptions(release_on)
        info = yield from self._send_patiently(command, parse_wait(wait))
        return self._handle(self._link, self._actor, info, proofs, is_new=not info.replayed)

    @operation
    def get(self, id: str) -> Flow[M]:
        """A metered hold as it stands now."""
        info = yield from self._ask(GetMetered(parse_word(id, "id")))
        return self._handle(self._link, self._actor, info)

    @operation
    def list(
        self, envelope: str | None = None, *, all: bool = False, limit: int | None = 1000
    ) -> Flow[builtins.list[M]]:
        """Those whose stop is not confirmed yet, or `all`, newest first."""
        query = ListMetered(
            maybe_path(envelope), parse_flag(all, "all"), maybe_count(limit, "limit")
        )
        found = yield from self._ask(query)
        return [self._handle(self._link, self._actor, info) for info in found]

    @operation
    def reap(
        self,
        reapers: Mapping[str, Callable[[M], bool | Awaitable[bool]]],
        *,
        every: Duration = "5s",
        lease: Duration = "30s",
    ) -> Flow[builtins.list[M]]:
        """Try each stop that is due, once, and return those holds. Call it again after `every`.

        Each function stops the resource of the hold that it is given, and returns True only
        once that is gone. Otherwise a later round tries again. If this process dies, another
        takes over after `lease`.
        """
        known, length = parse_reapers(reapers), parse_lease(lease)
        tried = []
        for due in (yield from self._due(known, parse_duration(every, "every"))):
            if hold := (yield from self._visit(due, known, length)):
                tried.append(hold)
        return tried

    @operation
    def reapers(self) -> Flow[builtins.list[ReaperInfo]]:
        """Each kind of reaper that has run or that a hold counts on, and when it was last alive."""
        return self._ask(ListReapers())


class Metered(MeteredCalls[MeteredHold], Blocking):
    """Holds for things that cost by the hour, and the reapers that stop them."""

    _handle = MeteredHold


class AsyncMetered(MeteredCalls[AsyncMeteredHold], Awaiting):
    """Holds for things that cost by the hour, and the reapers that stop them."""

    _handle = AsyncMeteredHold
