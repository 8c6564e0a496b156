"""`em.credential`: a provider's key, for as long as it is leased."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from earmark._client.flows import Call, Flow, NeverCalled
from earmark._client.handles import AsyncScope, BlockingScope, Scope
from earmark._client.heartbeat import Renewal
from earmark._client.link import Link
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, operation, scoped_operation
from earmark._engine.jobs import new_request_id
from earmark._results.access import Rejection
from earmark._rules.credentials.loans import Borrow, Loan, RenewLoan, ReportRejection, ReturnLoan
from earmark._rules.credentials.refreshing import EndRefresh, RenewRefresh, StartRefresh
from earmark._values.names import parse_name
from earmark._values.secrets import parse_secret
from earmark._values.times import Duration, parse_lease
from earmark._wire.arguments import Exceptions, parse_exceptions, parse_function
from earmark.errors import InProgress, Invalid, NotDone, Unavailable

_TRIES_TO_STORE = 6


class CredentialHandle(Scope):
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

    @operation
    def rejected(self) -> Flow[Rejection]:
        """Report a 401, and learn who rotated or revoked this key, and when.

        If it was `replaced`, `secret` is now the current key. If not, its owner gets an alert.
        """
        rejection = yield from self._send(ReportRejection(self.name, self.version))
        if rejection.replaced:
            yield from self._move_on()
        return rejection

    @operation
    def refresh(
        self, fn: Callable[[str], Any], *, wait: Duration = "60s", release_on: Exceptions = ()
    ) -> Flow[str]:
        """Trade a single-use `secret` for `fn(secret)`, once for all agents, and return it.

        If another agent has done so, or does within `wait`, `fn` isn't called. If `fn` raises,
        the token may be used up and later refreshes get `InDoubt`, unless it raised `NotDone` or
        one of `release_on`.
        """
        parse_function(fn, "fn")
        proofs, patience = parse_exceptions(release_on), self._patience(parse_wait(wait))
        start = StartRefresh(self.name, self.version, new_request_id(), self._lease)
        while (turn := (yield from self._send(start))) == "wait":
            if patience.is_spent:
                raise InProgress(f"Another agent is refreshing {self.name}. Ask again later.")
            yield from patience.pause(None)
        if turn == "yours":
            yield from self._trade(fn, start.refresher, proofs)
        yield from self._move_on()
        return self.secret

    @operation
    def release(self) -> Flow[None]:
        """End the lease, so that a rotation needn't wait for it."""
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
        current = yield from self._send(Borrow(self.name, self._lease))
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


class Credential(CredentialHandle, BlockingScope):
    """A lease on a provider's key, which a heartbeat renews. A `with` block's end releases it."""


class AsyncCredential(CredentialHandle, AsyncScope):
    """A `Credential` whose methods are awaited."""


K = TypeVar("K", bound=CredentialHandle)


class BorrowingCalls(Acting, Generic[K]):
    _credential: type[K]

    @scoped_operation
    def credential(self, name: str, *, lease: Duration = "60s") -> Flow[K]:
        """Lease the current version of a provider's key. No rotation revokes it meanwhile.

        `lease` is how long a rotation waits for this process if it dies.
        """
        command = Borrow(parse_name(name), parse_lease(lease))
        loan = yield from self._send(command)
        return self._credential(self._link, self._actor, loan, command.lease)
