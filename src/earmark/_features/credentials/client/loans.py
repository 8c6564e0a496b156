"""`em.credential`: a provider's key, for as long as it is leased."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from earmark._core.client.backoff import parse_wait
from earmark._core.client.flows import Call, Flow, NeverCalled
from earmark._core.client.handles import AsyncHandle, BlockingHandle, Handle
from earmark._core.client.heartbeat import Renewal
from earmark._core.client.late_grants import in_time
from earmark._core.client.link import Link
from earmark._core.client.sync_async import Acting, client_method, scoped_operation
from earmark._core.engine.jobs import new_request_id
from earmark._core.values.arguments import Exceptions, parse_exceptions, parse_function
from earmark._core.values.names import parse_name
from earmark._core.values.secrets import parse_secret
from earmark._core.values.times import Duration, parse_lease
from earmark._features.credentials.loans import Borrow, Loan, RenewLoan, ReportRejection, ReturnLoan
from earmark._features.credentials.refreshing import EndRefresh, RenewRefresh, StartRefresh
from earmark._features.credentials.results import Rejection
from earmark.errors import InProgress, Invalid, NotDone, Unavailable

_TRIES_TO_STORE = 6


def _borrow(send: Callable[[Any], Flow[Any]], command: Borrow) -> Flow[Loan]:
    """A loan that is heard of late is renewed first, as a rotation may have revoked its key."""

    def renew(loan: Loan) -> Flow[Loan | None]:
        return loan if (yield from send(RenewLoan(loan.name, loan.id))) else None

    def give_back(loan: Loan) -> Flow[bool]:
        return send(ReturnLoan(loan.name, loan.id))

    return in_time(lambda: send(command), renew, give_back, command.lease)


class CredentialHandle(Handle):
    name: str
    version: int
    secret: str
    """The key. Whoever has it can spend outside any budget."""

    _info: Loan

    def __init__(self, link: Link, actor: str, loan: Loan, lease: int) -> None:
        super().__init__(link, actor)
        self._lease, self._is_released = lease, False
        self._keep(loan)

    def __repr__(self) -> str:
        return f"<Credential {self.name}, version {self.version}>"

    @client_method
    def rejected(self) -> Flow[Rejection]:
        """Report that the provider answered 401 to this key, and learn why.

        If the key was replaced, `secret` is now the current key. If not, its owner gets an alert.

        Returns:
            Whether the key was `replaced`, and who rotated or revoked it, and when.

        Raises:
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        rejection = yield from self._send(ReportRejection(self.name, self.version))
        if rejection.replaced:
            yield from self._move_on()
        return rejection

    @client_method
    def refresh(
        self, fn: Callable[[str], Any], *, wait: Duration = "60s", release_on: Exceptions = ()
    ) -> Flow[str]:
        """Trade a single-use secret, such as a refresh token, for a new one, once for all agents.

        If another agent has already done so, or does so within `wait`, `fn` is not called. If `fn`
        raises, the secret may be used up, and later refreshes get `InDoubt`.

        Args:
            fn: A function that is passed the present secret and returns the new one.
            wait: How long to wait for another agent's refresh.
            release_on: The exception types that prove, like `NotDone`, that the secret was not
                used.

        Returns:
            The new secret, which is also in `secret` from now on.

        Raises:
            InProgress: Another agent is still refreshing it after `wait`.
            InDoubt: An earlier refresh ended without an answer.
            Frozen: A freeze covers this name or this actor.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        parse_function(fn, "fn")
        proofs, backoff = parse_exceptions(release_on), self._backoff(parse_wait(wait))
        start = StartRefresh(self.name, self.version, new_request_id(), self._lease)
        while (answer := (yield from self._send(start))) == "wait":
            if backoff.is_spent:
                raise InProgress(f"Another agent is refreshing {self.name}. Ask again later.")
            yield from backoff.pause(None)
        if answer == "yours":
            yield from self._trade(fn, start.refresher, proofs)
        yield from self._move_on()
        return self.secret

    @client_method
    def release(self) -> Flow[None]:
        """Give the key back, so that a rotation need not wait for you.

        If the store is down, this returns all the same, and the lease ends by running out.

        Raises:
            Forbidden: The server does not accept your token.
        """
        return self._give_back()

    def _trade(
        self, fn: Callable[[str], Any], refresher: str, proofs: tuple[type[BaseException], ...]
    ) -> Flow[None]:
        renew, pid = RenewRefresh(self.name, refresher, self._lease), os.getpid()
        renewal = self._link.keep_renewing(renew, self._actor, self._lease)
        try:
            try:
                fresh = parse_secret((yield Call(fn, (self.secret,))), "refresh's result")
            except GeneratorExit:
                raise
            except BaseException as error:
                unused = isinstance(error, (NotDone, NeverCalled, *proofs))
                with suppress(Unavailable):
                    if pid == os.getpid():
                        yield from self._send(EndRefresh(self.name, refresher, None, unused))
                if isinstance(error, NeverCalled):
                    raise Invalid(str(error), field="fn") from None
                raise
            yield from self._store(EndRefresh(self.name, refresher, fresh))
        finally:
            self._link.heartbeat.cancel(renewal)

    def _store(self, command: EndRefresh) -> Flow[None]:
        """This is the only copy, and a secret doesn't go to the spool."""
        for _ in range(_TRIES_TO_STORE - 1):
            with suppress(Unavailable):
                return (yield from self._send(command))
        return (yield from self._send(command))

    def _keep(self, loan: Loan) -> None:
        self._info, renew = loan, RenewLoan(loan.name, loan.id)
        self._renewal: Renewal | None = self._link.keep_renewing(renew, self._actor, self._lease)

    def _move_on(self) -> Flow[None]:
        current = yield from _borrow(self._send, Borrow(self.name, self._lease))
        yield from self._end_loan()
        self._keep(current)
        if self._is_released:  # Perhaps just now, while a cancelled call was being wound up.
            yield from self._end_loan()

    def _exit(self, error: BaseException | None) -> Flow[None]:
        return self._give_back()

    def _give_back(self) -> Flow[None]:
        self._is_released = True
        return self._end_loan()

    def _end_loan(self) -> Flow[None]:
        if self._renewal is not None:
            self._renewal, id = None, self._info.id
            with suppress(Unavailable):  # It then ends by running out.
                yield from self._send(ReturnLoan(self.name, id))


class Credential(CredentialHandle, BlockingHandle):
    """A lease on a provider's key, which a heartbeat renews. A `with` block's end releases it."""


class AsyncCredential(CredentialHandle, AsyncHandle):
    """A `Credential` whose methods are awaited."""


K = TypeVar("K", bound=CredentialHandle)


class BorrowingCalls(Acting, Generic[K]):
    _credential: type[K]

    @scoped_operation
    def credential(self, name: str, *, lease: Duration = "60s") -> Flow[K]:
        """Borrow a provider's current key. A rotation does not revoke it while you have it.

        Args:
            name: The credential's name.
            lease: How long a rotation waits for this process if it dies.

        Returns:
            The borrowed key, in `secret`. The end of a `with` block gives it back.

        Raises:
            Outdated: The credential has no key to lend.
            Frozen: A freeze covers this name or this actor.
            NotFound: There is no such credential.
            EarmarkError: Any call can raise `Invalid`, `Forbidden` or `Unavailable`.
        """
        command = Borrow(parse_name(name), parse_lease(lease))
        loan = yield from _borrow(self._send, command)
        return self._credential(self._link, self._actor, loan, command.lease)
