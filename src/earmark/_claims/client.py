"""The claim object that a caller gets back, and `em.claims`."""

from __future__ import annotations

import builtins
import logging
import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from earmark._claims.queries import GetClaim, ListClaims
from earmark._claims.results import ClaimStatus
from earmark._claims.rules import (
    MAX_NAMES_AT_ONCE,
    MAX_SLOTS,
    EndClaim,
    Lease,
    Proof,
    RenewClaim,
    Reopen,
    ResumeClaim,
    Take,
    TakeAny,
    Terms,
)
from earmark._core.client.backoff import parse_wait
from earmark._core.client.flows import Flow
from earmark._core.client.handles import AsyncHandle, BlockingHandle, Handle
from earmark._core.client.heartbeat import Renewal
from earmark._core.client.late_grants import in_time
from earmark._core.client.link import Link
from earmark._core.client.sync_async import (
    Acting,
    Awaiting,
    Blocking,
    client_method,
    scoped_operation,
)
from earmark._core.operations import Command
from earmark._core.values.arguments import maybe_count, maybe_path, parse_count
from earmark._core.values.names import parse_flag, parse_name, quoted
from earmark._core.values.times import Duration, parse_duration, parse_lease
from earmark.errors import ClaimLost, Frozen, Invalid, Unavailable

T = TypeVar("T")
L = TypeVar("L", bound=Lease | None)

_log = logging.getLogger("earmark")
_TOKEN = re.compile(r"(\d{1,18})\.([0-9a-f]{32})\.(.+)", re.ASCII)


class ClaimHandle(Handle):
    name: str
    fence: int
    """Higher for each new holder. A system that refuses lower ones is safe from a paused holder."""
    expires_at: datetime
    """As of the last `check`. The heartbeat moves it on."""

    _info: Lease

    def __init__(self, link: Link, actor: str, lease: Lease, secret: str) -> None:
        super().__init__(link, actor)
        self._info, self._proof = lease, Proof(lease.name, lease.fence, secret)
        self._renewal: Renewal | None = None
        self._ended = self._is_done = self._knows_it_lost = False

    def __repr__(self) -> str:
        return f"<Claim {self.name}, fence {self.fence}>"

    @property
    def token(self) -> str:
        """Lets another process take part, with `em.claims.resume`. Treat it as a secret."""
        return f"{self.fence}.{self._proof.secret}.{self.name}"

    @client_method
    def check(self) -> Flow[None]:
        """Check that the claim is still yours, and start its lease again.

        Raises:
            ClaimLost: The claim has run out, or has gone to somebody else.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        self._info = yield from self._under_claim(self, RenewClaim(self._proof))

    @client_method
    def release(self) -> Flow[None]:
        """Give the claim up, so that others can take it.

        Raises:
            ClaimLost: The claim has run out, or has gone to somebody else.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        if not self._ended:
            yield from self._end(done=False)

    @client_method
    def done(self) -> Flow[None]:
        """Mark the work as finished. Nobody can claim the name again until `em.claims.reopen`.

        Raises:
            ClaimLost: The claim has run out, or has gone to somebody else.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        if not self._is_done:
            yield from self._end(done=True)

    def _keep_alive(self) -> None:
        command = RenewClaim(self._proof)
        self._renewal = self._link.keep_renewing(command, self._actor, self._info.length)

    def _under_claim(self, sender: Acting, command: Command[T]) -> Flow[T]:
        try:
            return (yield from sender._send(command))
        except ClaimLost:
            self._knows_it_lost, self._renewal = True, None
            raise

    def _end(self, *, done: bool) -> Flow[None]:
        if not done:
            self._renewal = None  # If the store is down, it then ends by running out.
        self._info = yield from self._under_claim(self, EndClaim(self._proof, done))
        self._ended, self._is_done, self._renewal = True, done, None

    def _exit(self, error: BaseException | None) -> Flow[None]:
        if self._ended or self._knows_it_lost:
            return
        try:
            yield from self._end(done=False)
        except ClaimLost as lost:
            if not lost.given_up:
                if error is None:
                    raise  # The block may have overlapped another holder's.
                error.add_note(f"earmark: {lost}")
        except Unavailable as failure:
            _log.warning("The claim on %s stays until its lease ends. %s", self.name, failure)

    def _give_back(self) -> Flow[None]:
        with suppress(ClaimLost):
            yield from self._end(done=False)


class Claim(ClaimHandle, BlockingHandle):
    """A name that you have to yourself. A heartbeat renews it for as long as you keep this object.

    The end of a `with` block releases it, and raises `ClaimLost` if it ran out unnoticed.
    """


class AsyncClaim(ClaimHandle, AsyncHandle):
    """A `Claim` whose methods are awaited."""


C = TypeVar("C", bound=ClaimHandle)


def new_secret() -> str:
    return secrets.token_hex(16)


def _terms(lease: Duration, slots: int, max_runtime: Duration | None) -> Terms:
    if parse_count(slots, "slots", least=1) > MAX_SLOTS:
        raise Invalid(f"A claim has at most {MAX_SLOTS:,} slots.", field="slots")
    longest = None if max_runtime is None else parse_duration(max_runtime, "max_runtime")
    return Terms(new_secret(), parse_lease(lease), slots, longest)


class _Claiming(Acting, Generic[C]):
    _claim: type[C]

    def _holding(self, lease: Lease, secret: str) -> C:
        claim = self._claim(self._link, self._actor, lease, secret)
        claim._keep_alive()
        return claim

    def _in_time(self, take: Callable[[], Flow[L]], terms: Terms) -> Flow[L]:
        """A grant that is heard of late is renewed first, as another may have taken over."""

        def proof(lease: Any) -> Proof:
            return Proof(lease.name, lease.fence, terms.secret)

        def renew(lease: Any) -> Flow[Any]:
            try:
                return (yield from self._send(RenewClaim(proof(lease))))
            except ClaimLost:
                return None

        return in_time(take, renew, lambda lease: self._send(EndClaim(proof(lease))), terms.lease)


class TakingCalls(_Claiming[C]):
    @scoped_operation
    def claim(
        self,
        name: str,
        *,
        lease: Duration = "60s",
        wait: Duration = 0,
        slots: int = 1,
        max_runtime: Duration | None = None,
    ) -> Flow[C]:
        """Take a name for yourself, so that no other agent works on the same thing.

        The claim is renewed in the background for as long as you keep the object.

        Args:
            name: What to claim, such as "tickets/17".
            lease: How long the name stays taken after this process dies.
            wait: How long to wait for the name to become free.
            slots: How many agents may have the name at once.
            max_runtime: The longest that the claim lasts, which frees it from a holder that hangs.

        Returns:
            The claim. The end of a `with` block releases it.

        Raises:
            Taken: Others still have the name after `wait`, or it was marked done.
            Frozen: A freeze covers this name or this actor.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        command = Take(parse_name(name), _terms(lease, slots, max_runtime))
        take = partial(self._send_and_wait, command, parse_wait(wait))
        granted = yield from self._in_time(take, command.terms)
        return self._holding(granted, command.terms.secret)

    @client_method
    def claim_any(
        self,
        names: Iterable[str],
        *,
        lease: Duration = "60s",
        slots: int = 1,
        max_runtime: Duration | None = None,
    ) -> Flow[C | None]:
        """Take the first of several names that is neither taken nor done.

        Args:
            names: The names to try, in order.
            lease: How long the name stays taken after this process dies.
            slots: How many agents may have the name at once.
            max_runtime: The longest that the claim lasts, which frees it from a holder that hangs.

        Returns:
            The claim, or None if no name is free.

        Raises:
            Frozen: Only frozen names are left.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise Invalid(f"claim_any takes a list of names, not {quoted(names)}.", field="names")
        terms, rest, frozen = _terms(lease, slots, max_runtime), iter(names), None
        while some := tuple(map(parse_name, islice(rest, MAX_NAMES_AT_ONCE))):
            try:
                take = partial(self._send, TakeAny(some, terms))
                if granted := (yield from self._in_time(take, terms)):
                    return self._holding(granted, terms.secret)
            except Frozen as refusal:
                frozen = refusal
        if frozen:
            raise frozen
        return None


class ClaimCalls(_Claiming[C]):
    @scoped_operation
    def resume(self, token: str) -> Flow[C]:
        """Go on in this process with a claim that another process took.

        Args:
            token: The `token` of that claim.

        Returns:
            The claim, which this process now renews.

        Raises:
            ClaimLost: The claim has run out, or has gone to somebody else.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        found = _TOKEN.fullmatch(token.strip()) if isinstance(token, str) else None
        if found is None:
            raise Invalid("That is not a claim's token. Pass claim.token whole.", field="token")
        proof = Proof(parse_name(found[3]), int(found[1]), found[2])
        return self._holding((yield from self._send(ResumeClaim(proof))), proof.secret)

    @client_method
    def reopen(self, name: str) -> Flow[bool]:
        """Let a name that was marked done be claimed again.

        Args:
            name: The claim's name.

        Returns:
            False if the name was not marked done.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._send(Reopen(parse_name(name)))

    @client_method
    def get(self, name: str) -> Flow[ClaimStatus]:
        """Read who has a name now.

        That can change at any moment, so call `em.claim` before you start work.

        Args:
            name: The claim's name.

        Returns:
            The holders, if any, and whether the name is marked done.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        return self._ask(GetClaim(parse_name(name)))

    @client_method
    def list(
        self, prefix: str | None = None, *, done: bool = False, limit: int | None = 1000
    ) -> Flow[builtins.list[ClaimStatus]]:
        """List the names that are claimed.

        Args:
            prefix: Keeps only those whose name is under this prefix.
            done: Lists the names that were marked done instead.
            limit: The most items to return. None returns all.

        Returns:
            The status of each name.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        most = maybe_count(limit, "limit")
        return self._ask(ListClaims(maybe_path(prefix), parse_flag(done, "done"), most))


class Claims(ClaimCalls[Claim], Blocking):
    """Finds, resumes and reopens claims."""

    _claim = Claim


class AsyncClaims(ClaimCalls[AsyncClaim], Awaiting):
    """Finds, resumes and reopens claims."""

    _claim = AsyncClaim
