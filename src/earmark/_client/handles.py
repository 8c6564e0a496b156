"""Holds and delegations in the caller's hands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from earmark._client.flows import Flow, Grant, cause_of
from earmark._client.link import Link
from earmark._client.tokens import create_token
from earmark._client.twins import Acting, Awaiting, Blocking, async_driver, operation
from earmark._results import DelegationInfo, DelegationState, HoldInfo, HoldState
from earmark._rules.budgets.delegations import CloseDelegation, ExtendDelegation
from earmark._rules.budgets.holds import Extend
from earmark._rules.budgets.rows import OPEN_STATES
from earmark._rules.budgets.settling import Commit, Doubt, Release
from earmark._values.amounts import Amount, Units, parse_amount, show_amount, to_decimal
from earmark._values.times import HOUR, MINUTE, Duration, parse_duration
from earmark.errors import AlreadySettled, EarmarkError, NotDone, Unavailable


class Scope(Acting, Grant):
    """A handle that shows the fields of its latest reading, and settles at the end of a `with`."""

    _info: Any
    _entered_by: int | None = None
    """A forked child that exits through its parent's block must settle nothing."""

    def _enter(self) -> None:
        pass

    def _exit(self, error: BaseException | None) -> Flow[None]:
        raise NotImplementedError

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self._info, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._info.__struct_fields__]


class BlockingScope(Blocking, Scope):
    def __enter__(self) -> Self:
        self._enter()
        self._entered_by = os.getpid()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._entered_by in (None, os.getpid()):
            self._link.run(self._exit(error))


class AsyncScope(Awaiting, Scope):
    async def __aenter__(self) -> Self:
        self._enter()
        self._entered_by = os.getpid()
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._entered_by in (None, os.getpid()):
            await async_driver()(self._link, self._exit(error))


def _new_terms(ttl: Duration | None, amount: Amount | None, usual: int) -> tuple[int | None, Any]:
    total = None if amount is None else parse_amount(amount)
    if ttl is None:
        return (usual if total is None else None), total
    return parse_duration(ttl, "ttl"), total


class HoldHandle(Scope):
    id: str
    """Pass this to the provider as its idempotency key."""
    envelope: str
    state: HoldState
    amount: Decimal
    requested: Decimal
    unit: str
    actual: Decimal | None
    estimated: bool
    overage: Decimal
    attempt: int
    replayed: bool
    actor: str
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]
    granted_at: datetime
    expires_at: datetime | None
    settled_at: datetime | None
    padding: Decimal
    """The part of `amount` that the envelope added to your estimate. `notice` says why."""
    notice: str | None
    card: str | None

    _info: HoldInfo

    def __init__(
        self,
        link: Link,
        actor: str,
        info: HoldInfo,
        ttl: int = 30 * MINUTE,
        release_on: tuple[type[BaseException], ...] = (),
    ) -> None:
        super().__init__(link, actor)
        self._info, self._ttl, self._release_on = info, ttl, release_on
        # These two say who this handle is, so later readings leave them as they are.
        self.attempt, self.replayed = info.attempt, info.replayed
        self._settled = self._wants_release = False

    def __repr__(self) -> str:
        info = self._info
        amount = show_amount(info.amount if info.actual is None else info.actual, info.unit)
        return f"<Hold {info.id}: {amount} {info.unit} in {info.envelope}, {info.state}>"

    @operation
    def commit(self, actual: Amount | None = None) -> Flow[None]:
        """Record what was spent, in full, even above the hold or after it ended.

        Without `actual`, the amount held is booked as an estimate, which a stated amount can
        replace. If the store is down, the commit is kept on local disk and delivered later.
        """
        return self._commit(None if actual is None else parse_amount(actual, "actual"))

    @operation
    def release(self) -> Flow[None]:
        """Give the room back, as nothing was spent. Does nothing once a later attempt has it."""
        self._wants_release = True
        try:
            self._info = yield from self._send(Release(self.id, self.envelope, self.attempt))
        except AlreadySettled:
            self._settled = True
            raise
        self._settled = True

    @operation
    def extend(self, ttl: Duration | None = None, amount: Amount | None = None) -> Flow[None]:
        """Keep the hold for at least `ttl` from now, or grow it to the new total `amount`.

        With neither, its own `ttl` starts again. Growth needs room, like a new hold.
        """
        terms = _new_terms(ttl, amount, self._ttl)
        self._info = yield from self._send(Extend(self.id, self.envelope, *terms))

    def _commit(self, actual: Units | None) -> Flow[None]:
        info = self._info
        answer = yield from self._record(Commit(info.id, info.envelope, actual))
        self._settled = True
        if answer is not None:
            self._info = answer
        elif info.card:
            pass  # Only the card's transactions commit it.
        elif info.state != "committed" or (info.estimated and actual is not None):
            spent = info.amount if actual is None else to_decimal(actual)
            self._info = replace(info, state="committed", actual=spent, estimated=actual is None)

    def _enter(self) -> None:
        info = self._info
        if info.state not in OPEN_STATES:
            advice = "Don't do it again." if info.state == "committed" else "Reserve again first."
            raise AlreadySettled(f"Hold {info.id} is already {info.state}. {advice}", hold=info)
        self._link.open_blocks.add(self)

    def _exit(self, error: BaseException | None) -> Flow[None]:
        self._link.open_blocks.discard(self)
        if self._settled:
            return
        if error is None and not self._wants_release:
            yield from self._commit(None)
            return
        try:
            if self._wants_release:
                yield from self._tell(Release(self.id, self.envelope, self.attempt))
            elif isinstance(error, (NotDone, *self._release_on)):
                yield from self._give_back()
            elif error is not None:
                yield from self._doubt(error)
        except EarmarkError as failure:
            if error is None:
                raise
            error.add_note(f"earmark: {failure}")  # The caller's own error matters more.

    def _give_back(self) -> Flow[None]:
        if self._info.state in OPEN_STATES:
            with suppress(AlreadySettled):
                undo = Release(self.id, self.envelope, self.attempt, self.replayed, True)
                yield from self._tell(undo)

    def _doubt(self, error: BaseException) -> Flow[None]:
        yield from self._tell(Doubt(self.id, self.envelope, cause_of(error)))
        if self._info.card:
            return  # The card's issuer will tell whether anything was spent.
        if self._info.state in OPEN_STATES:
            self._info = replace(self._info, state="in_doubt")
            retry = "retry with the same key, or run" if self.key else "run"
            error.add_note(
                f"earmark: hold {self.id} is in doubt and keeps "
                f"{show_amount(self.amount, self.unit)} {self.unit} of {self.envelope}, since this "
                f"error doesn't prove that nothing was spent. To settle it, {retry} "
                f"`earmark commit {self.id} AMOUNT` or `earmark release {self.id}`."
            )
        elif self._info.state == "released":
            error.add_note(
                f"earmark: somebody has released hold {self.id}. If this attempt spent anything, "
                f"run `earmark commit {self.id} AMOUNT`."
            )

    def _tell(self, command: Release | Doubt) -> Flow[None]:
        self._info = (yield from self._record(command)) or self._info


class Hold(HoldHandle, BlockingScope):
    """Room that is set aside until it is committed, released or expires.

    At the end of a `with` block, a hold that wasn't settled is committed as an estimate. An
    exception puts it in doubt instead, unless that is `NotDone` or one of `release_on`.
    """


class AsyncHold(HoldHandle, AsyncScope):
    """A `Hold` whose methods are awaited."""


class DelegationHandle(Scope):
    id: str
    path: str
    """Reserve here, or delegate further."""
    state: DelegationState
    amount: Decimal
    unit: str
    replayed: bool
    actor: str
    key: str | None
    granted_at: datetime
    expires_at: datetime

    _info: DelegationInfo

    def __init__(self, link: Link, actor: str, info: DelegationInfo, ttl: int = HOUR) -> None:
        super().__init__(link, actor)
        self._info, self._ttl, self.replayed = info, ttl, info.replayed

    def __repr__(self) -> str:
        amount = show_amount(self.amount, self.unit)
        return f"<Delegation {self.path}: {amount} {self.unit}, {self.state}>"

    @operation
    def extend(self, ttl: Duration | None = None, amount: Amount | None = None) -> Flow[None]:
        """Keep it open for at least `ttl` from now, or grow it to the new total `amount`.

        With neither, its own `ttl` starts again. It still ends no later than the delegation or
        the period above it.
        """
        terms = _new_terms(ttl, amount, self._ttl)
        self._info = yield from self._send(ExtendDelegation(self.id, self.path, *terms))

    @operation
    def close(self) -> Flow[None]:
        """End it and those inside it, and give back what is neither spent nor held."""
        return self._close()

    @operation
    def token(self, actor: str | None = None, *, allow: Sequence[str] = ()) -> Flow[str]:
        """A token for a worker: it spends in this sub-envelope, and does what `allow` adds.

        The worker is named after the sub-envelope, unless you give an `actor`.
        """
        more = [allow] if isinstance(allow, str) else allow
        name = self.path.rpartition("/")[2] if actor is None else actor
        made = yield from create_token(self, name, [f"spend:{self.path}", *more], None, None)
        return made.token or ""

    def _close(self) -> Flow[None]:
        self._info = yield from self._send(CloseDelegation(self.id, self.path))

    def _exit(self, error: BaseException | None) -> Flow[None]:
        try:
            yield from self._close()
        except Unavailable as failure:
            if error is None:
                raise
            error.add_note(f"earmark: {self.path} stays open until it expires. {failure}")

    def _give_back(self) -> Flow[None]:
        if not self.replayed:
            yield from self._close()


class Delegation(DelegationHandle, BlockingScope):
    """An amount set aside as a sub-envelope. The end of a `with` block closes it."""


class AsyncDelegation(DelegationHandle, AsyncScope):
    """A `Delegation` whose methods are awaited."""
