"""A metered hold in the caller's hands."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from earmark._client.flows import Flow
from earmark._client.handles import AsyncScope, BlockingScope, Scope
from earmark._client.link import Link
from earmark._client.patience import parse_wait
from earmark._client.twins import operation
from earmark._queries.metered import GetMetered
from earmark._results.metered import MeteredInfo, MeteredState
from earmark._rules.metered.granting import ExtendMetered, refuse_unless_running
from earmark._rules.metered.rows import OPEN
from earmark._rules.metered.stopping import AskToStop, ConfirmStop
from earmark._values.amounts import show_amount
from earmark._values.names import parse_flag
from earmark._values.times import Duration, parse_duration
from earmark.errors import EarmarkError, Forbidden, NotDone


class MeteredHandle(Scope):
    id: str
    """The provider's idempotency key, and the tag or name that the reaper looks for."""
    envelope: str
    state: MeteredState
    per_hour: Decimal
    unit: str
    amount: Decimal
    accrued: Decimal
    overage: Decimal
    reaper: str
    attempt: int
    replayed: bool
    actor: str
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]
    started_at: datetime
    deadline: datetime
    stop_at: datetime
    stopped_at: datetime | None
    tries: int
    failure: str | None
    read_at: datetime

    _info: MeteredInfo

    def __init__(
        self,
        link: Link,
        actor: str,
        info: MeteredInfo,
        release_on: tuple[type[BaseException], ...] = (),
        *,
        is_new: bool = False,
    ) -> None:
        super().__init__(link, actor)
        self._info, self._release_on = info, release_on
        self._may_have_launched = not is_new
        """Apart from what the caller's own block did."""
        # These two say who this handle is, so later readings leave them as they are.
        self.attempt, self.replayed = info.attempt, info.replayed

    def __repr__(self) -> str:
        rate = f"{show_amount(self.per_hour, self.unit)} {self.unit} an hour"
        return f"<MeteredHold {self.id}: {rate} in {self.envelope}, {self.state}>"

    @operation
    def extend(self, max_runtime: Duration, *, wait: Duration = 0) -> Flow[None]:
        """Get room for a new total runtime, before the deadline. `wait` waits for room."""
        command = ExtendMetered(self.id, self.envelope, parse_duration(max_runtime, "max_runtime"))
        self._info = yield from self._send_patiently(command, parse_wait(wait))

    @operation
    def stop(self, *, wait: Duration = 0) -> Flow[None]:
        """Ask the reaper to stop the resource, and `wait` for that. See `state`.

        It costs until the stop is confirmed.
        """
        patience = self._patience(parse_wait(wait))
        self._info = yield from self._send(AskToStop(self.id, self.envelope))
        while self.state in OPEN and not patience.is_spent:
            yield from patience.pause(None)
            yield from self._refresh()

    @operation
    def confirm(self, *, never_ran: bool = False) -> Flow[None]:
        """State that the resource is gone: book what has accrued, and give the rest back.

        `never_ran` books no more, and frees the key. A token needs `manage` for this call.
        """
        command = ConfirmStop(self.id, self.envelope, None, parse_flag(never_ran, "never_ran"))
        self._info = yield from self._send(command)

    def _refresh(self) -> Flow[None]:
        self._info = yield from self._ask(GetMetered(self.id))

    def _enter(self) -> None:
        refuse_unless_running(self._info)

    def _exit(self, error: BaseException | None) -> Flow[None]:
        if self.state != "running":
            return
        try:
            yield from self._end(never_ran=isinstance(error, (NotDone, *self._release_on)))
        except EarmarkError as failure:
            (error or failure).add_note(f"earmark: {self.id} may run until its deadline. {failure}")
            if error is None:
                raise

    def _give_back(self) -> Flow[None]:
        if not self._may_have_launched:
            yield from self._end(never_ran=True)

    def _end(self, *, never_ran: bool) -> Flow[None]:
        if never_ran and not self._may_have_launched:
            with suppress(Forbidden):  # An agent's word isn't enough, so the reaper looks.
                command = ConfirmStop(self.id, self.envelope, self.attempt, never_ran=True)
                self._info = yield from self._send(command)
                return
        self._info = yield from self._send(AskToStop(self.id, self.envelope, self.attempt))


class MeteredHold(MeteredHandle, BlockingScope):
    """Room for a resource that costs by the hour, until its stop is confirmed.

    The end of a `with` block asks the reaper to stop it, unless a later attempt has taken over.
    """


class AsyncMeteredHold(MeteredHandle, AsyncScope):
    """A `MeteredHold` whose methods are awaited."""
