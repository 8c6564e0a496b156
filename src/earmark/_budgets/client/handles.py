"""The hold and delegation objects that a caller gets back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from earmark._budgets.delegations import CloseDelegation, ExtendDelegation
from earmark._budgets.holds import Extend, Release
from earmark._budgets.renewal import RenewHold
from earmark._budgets.rows import OPEN_STATES
from earmark._budgets.settling import Commit, Doubt
from earmark._core.client.flows import Flow, cause_of
from earmark._core.client.handles import AsyncHandle, BlockingHandle, Handle
from earmark._core.client.heartbeat import Renewal
from earmark._core.client.late_grants import is_late
from earmark._core.client.link import Link
from earmark._core.client.outcomes import DONE, NOT_DONE, ending_of_error
from earmark._core.client.sync_async import client_method
from earmark._core.client.tokens import create_token
from earmark._core.results import DelegationInfo, DelegationState, HoldInfo, HoldState
from earmark._core.values.amounts import Amount, Units, parse_amount, show_amount, to_decimal
from earmark._core.values.names import quoted
from earmark._core.values.times import HOUR, MINUTE, SECOND, Duration, parse_duration
from earmark.errors import AlreadySettled, EarmarkError, Unavailable

# Not `Self`, which Jedi takes for the class that defines the method.
S = TypeVar("S", bound="BlockingHandle")
A = TypeVar("A", bound="AsyncHandle")


def _new_terms(ttl: Duration | None, amount: Amount | None, usual: int) -> tuple[int | None, Any]:
    total = None if amount is None else parse_amount(amount)
    if ttl is None:
        return (usual if total is None else None), total
    return parse_duration(ttl, "ttl"), total


class HoldOptions(Struct, frozen=True, gc=False):
    ttl: int = 30 * MINUTE
    release_on: tuple[type[BaseException], ...] = ()
    has_on_expire: bool = False
    """The ledger already knows what to do if its block dies."""
    asked_at: float | None = None
    """None if the hold was looked up, and not reserved."""


_LOOKED_UP = HoldOptions()
_SHORTEST_RENEWAL = SECOND // 10


class HoldHandle(Handle):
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
    unconfirmed: Decimal
    """The part of `actual` that counts only in this envelope, until a manager confirms it."""
    also: tuple[str, ...]
    is_copy: bool
    cause: str | None
    effect: str | None

    _info: HoldInfo

    def __init__(
        self, link: Link, actor: str, info: HoldInfo, options: HoldOptions = _LOOKED_UP
    ) -> None:
        super().__init__(link, actor)
        self._info, self._options = info, options
        self._renewal: Renewal | None = None
        # These two say who this handle is, so later readings leave them as they are.
        self.attempt, self.replayed = info.attempt, info.replayed
        self._settled = self._wants_release = False

    def __repr__(self) -> str:
        info = self._info
        amount = show_amount(info.amount if info.actual is None else info.actual, info.unit)
        return f"<Hold {info.id}: {amount} {info.unit} in {info.envelope}, {info.state}>"

    @client_method
    def commit(self, actual: Amount | None = None) -> Flow[None]:
        """Record what was spent, in full, even if that is more than the hold or the hold has ended.

        If the store is down, the commit is kept on local disk and delivered later.

        Args:
            actual: What was really spent. Without it, the amount held is booked as an estimate,
                which a later commit with an amount can replace.

        Raises:
            AlreadySettled: The hold is already committed at a different amount.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._commit(None if actual is None else parse_amount(actual, "actual"))

    @client_method
    def release(self) -> Flow[None]:
        """Give the room back because nothing was spent.

        This does nothing if a later attempt with the same key has taken the hold over.

        Raises:
            AlreadySettled: The hold is already committed.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        self._wants_release = True
        try:
            info = yield from self._send(Release(self.id, self.envelope, self.attempt))
        except AlreadySettled:
            self._mark_settled(None)
            raise
        self._mark_settled(info)

    @client_method
    def extend(self, ttl: Duration | None = None, amount: Amount | None = None) -> Flow[None]:
        """Keep the hold for longer, or make it larger. With no argument, its `ttl` starts again.

        Args:
            ttl: The least time from now for which the hold is kept.
            amount: The new total, which must not be less than the present one.

        Raises:
            NoRoom: The added amount does not fit.
            Frozen: A freeze covers this name or this actor.
            Outdated: A usage table that the envelope counts is too old to go by.
            AlreadySettled: The hold has ended.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        terms = _new_terms(ttl, amount, self._options.ttl)
        self._info = yield from self._send(Extend(self.id, self.envelope, *terms))

    def _commit(
        self, actual: Units | None, *, estimated: bool = False, reason: str | None = None
    ) -> Flow[None]:
        info = self._info
        command = Commit(info.id, info.envelope, actual, estimated=estimated, reason=reason)
        answer = yield from self._record(command)
        self._mark_settled(answer)
        if answer is not None or info.card:  # Only the card's transactions commit the latter.
            return
        if info.state != "committed" or (info.estimated and actual is not None):
            spent = info.amount if actual is None else to_decimal(actual)
            self._info = replace(
                info, state="committed", actual=spent, estimated=estimated or actual is None
            )

    def _mark_settled(self, info: HoldInfo | None) -> None:
        self._settled, self._info = True, info or self._info
        self._stop_renewing()

    def _renewal_command(self) -> RenewHold:
        ttl = max(self._options.ttl, _SHORTEST_RENEWAL)
        return RenewHold(self._info.id, self._info.envelope, ttl, not self._options.has_on_expire)

    def _keep_alive(self) -> None:
        if self._info.expires_at is not None:
            command = self._renewal_command()
            self._renewal = self._link.keep_renewing(command, self._actor, command.ttl)

    def _stop_renewing(self) -> None:
        if renewal := self._renewal:
            self._renewal = None
            self._link.heartbeat.cancel(renewal)

    def _confirm(self) -> Flow[object] | None:
        info, options = self._info, self._options
        if info.state not in OPEN_STATES or info.expires_at is None:
            return None
        is_fresh = options.asked_at is not None and not is_late(options.asked_at, options.ttl)
        return None if options.has_on_expire and is_fresh else self._renew()

    def _renew(self) -> Flow[object]:
        self._info = yield from self._send(self._renewal_command())
        return self if self._options.asked_at is not None else None  # To give back, if cancelled.

    def _enter(self) -> None:
        info = self._info
        if info.state not in OPEN_STATES:
            advice = "Don't do it again." if info.state == "committed" else "Reserve again first."
            name = f"{info.id}, with the key {quoted(info.key)}," if info.key else info.id
            raise AlreadySettled(f"Hold {name} is already {info.state}. {advice}", hold=info)
        self._link.open_blocks.add(self)
        self._keep_alive()

    def _exit(self, error: BaseException | None) -> Flow[None]:
        self._link.open_blocks.discard(self)
        self._stop_renewing()
        if self._settled:
            return
        ending = DONE if error is None else ending_of_error(error, self._options.release_on)
        if ending == DONE and not self._wants_release:
            yield from self._commit(None)
            return
        try:
            if self._wants_release:
                yield from self._tell(Release(self.id, self.envelope, self.attempt))
            elif ending == NOT_DONE:
                yield from self._give_back()
            elif error is not None:
                yield from self._doubt(error)
        except EarmarkError as failure:
            if error is None:
                raise
            error.add_note(f"earmark: {failure}")  # The caller's own error matters more.

    def _give_back(self) -> Flow[None]:
        """Unlike `release`, this is kept on disk if the store is down."""
        if self._info.state in OPEN_STATES:
            with suppress(AlreadySettled):
                undo = Release(self.id, self.envelope, self.attempt, self.replayed, True)
                yield from self._tell(undo)
        self._mark_settled(None)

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


class Hold(HoldHandle, BlockingHandle):
    """Room that is set aside until it is committed, released or expires.

    A `with` block renews it in the background. At the end of the block, a hold that wasn't settled
    is committed as an estimate. An exception puts it in doubt instead, unless that is `NotDone` or
    one of `release_on`. So does the death of the process.
    """


class AsyncHold(HoldHandle, AsyncHandle):
    """A `Hold` whose methods are awaited."""


class DelegationHandle(Handle):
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

    @client_method
    def extend(self, ttl: Duration | None = None, amount: Amount | None = None) -> Flow[None]:
        """Keep the delegation open for longer, or make it larger.

        With no argument, its own `ttl` starts again. It still ends no later than a delegation above
        it.

        Args:
            ttl: The least time from now for which it stays open.
            amount: The new total, which must not be less than the present one.

        Raises:
            NoRoom: The added amount does not fit.
            Frozen: A freeze covers this name or this actor.
            Outdated: A usage table that the envelope counts is too old to go by.
            AlreadySettled: The delegation has ended.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        terms = _new_terms(ttl, amount, self._ttl)
        self._info = yield from self._send(ExtendDelegation(self.id, self.path, *terms))

    @client_method
    def close(self) -> Flow[None]:
        """End this delegation and those inside it, and give back what is neither spent nor held.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._close()

    @client_method
    def token(self, actor: str | None = None, *, allow: Sequence[str] = ()) -> Flow[str]:
        """Make a server token with which a worker can spend in this sub-envelope.

        Args:
            actor: The worker's name. The default is the last part of the sub-envelope's path.
            allow: Further permissions, such as "claim:jobs".

        Returns:
            The token. It is a secret, and cannot be read again.

        Raises:
            Forbidden: The new token would allow more than your own does.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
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


class Delegation(DelegationHandle, BlockingHandle):
    """An amount set aside as a sub-envelope. The end of a `with` block closes it."""


class AsyncDelegation(DelegationHandle, AsyncHandle):
    """A `Delegation` whose methods are awaited."""
