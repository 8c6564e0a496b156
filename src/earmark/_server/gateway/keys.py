"""A provider's key, on one lease that all calls share, so that a call adds no write for it."""

import asyncio
import time
from contextlib import suppress

import httpx2

from earmark._queries.access import GetCredential
from earmark._queries.listings import ListFreezes
from earmark._rules.credentials.loans import Borrow, Loan, RenewLoan, ReportRejection, ReturnLoan
from earmark._server.gateway.refusals import BadSetup
from earmark._server.ledger import Ledger
from earmark._server.quiet_log import QuietLog
from earmark._values.names import EVERYTHING, is_under
from earmark._values.secrets import Secret
from earmark._values.times import SECOND
from earmark.errors import EarmarkError, Invalid, NotFound, Outdated

LEASE_SECONDS = 60
_RENEW_SECONDS = LEASE_SECONDS / 3
_IDLE_SECONDS = 300


class Lease:
    def __init__(self, loan: Loan, asked_at: float) -> None:
        self.id, self.version, self.secret = loan.id, loan.version, Secret(loan.secret.strip())
        self.renewed_at = self.used_at = asked_at
        self.calls = 0

    @property
    def may_run_out(self) -> bool:
        return time.monotonic() - self.renewed_at > LEASE_SECONDS - _RENEW_SECONDS


class Key:
    """New calls join the current lease. An earlier one is kept until its last call has ended."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name
        self._current: Lease | None = None
        self._leases: list[Lease] = []
        self._borrowing = asyncio.Lock()
        self._log = QuietLog()

    async def take(self) -> Lease:
        async with self._borrowing:
            if self._current is None or self._current.may_run_out:
                self._current = await self._borrow()
            lease = self._current
        if not (lease.secret.isascii() and lease.secret.isprintable()):
            raise self.unusable(f"The key of {self._name} can't stand in a header. Store it anew.")
        lease.calls += 1
        return lease

    def put_back(self, lease: Lease) -> None:
        lease.calls, lease.used_at = lease.calls - 1, time.monotonic()

    async def was_replaced(self, lease: Lease) -> bool:
        """Reports a 401."""
        rejection = await self._ledger.send(ReportRejection(self._name, lease.version))
        if rejection.replaced:
            self._retire(lease)
        return rejection.replaced

    def unusable(self, why: str) -> BadSetup:
        self._log.warn(f"The gateway has no working key. {why}")
        return BadSetup(
            "The gateway has no key that the provider accepts, so nothing was spent. Tell its "
            "operator; the server's log has the cause."
        )

    async def check(self) -> None:
        try:
            await self._ledger.ask(GetCredential(self._name))
        except NotFound as error:
            self.unusable(str(error))

    async def tend(self) -> None:
        if (current := self._current) and await self._is_over(current):
            self._retire(current)
        for lease in self._leases.copy():
            if lease is not self._current and not lease.calls:
                await self._ledger.send(ReturnLoan(self._name, lease.id))
                self._leases.remove(lease)
            elif (now := time.monotonic()) - lease.renewed_at >= _RENEW_SECONDS:
                if not await self._ledger.send(RenewLoan(self._name, lease.id)):
                    self._retire(lease)
                lease.renewed_at = now

    async def close(self) -> None:
        with suppress(EarmarkError):  # They then end by running out.
            for lease in self._leases:
                await self._ledger.send(ReturnLoan(self._name, lease.id))

    async def _borrow(self) -> Lease:
        asked_at = time.monotonic()
        try:
            loan = await self._ledger.send(Borrow(self._name, LEASE_SECONDS * SECOND))
        except (NotFound, Outdated, Invalid) as error:
            raise self.unusable(str(error)) from None
        self._leases.append(lease := Lease(loan, asked_at))
        return lease

    async def _is_over(self, lease: Lease) -> bool:
        if not lease.calls and time.monotonic() - lease.used_at > _IDLE_SECONDS:
            return True
        if (await self._ledger.ask(GetCredential(self._name))).version != lease.version:
            return True
        return any(
            (freeze.prefix == EVERYTHING or is_under(self._name, freeze.prefix))
            and (freeze.actor is None or is_under(self._ledger.own.actor, freeze.actor))
            for freeze in await self._ledger.ask(ListFreezes())
        )

    def _retire(self, lease: Lease) -> None:
        if self._current is lease:
            self._current = None


class Keyed(httpx2.AsyncBaseTransport):
    """Sends one call with the key, and again if the key turns out to have been replaced."""

    def __init__(self, http: httpx2.AsyncBaseTransport, key: Key, header: str) -> None:
        self._http, self._key = http, key
        self._header, _, self._template = header.partition(":")
        self._leases: list[Lease] = []

    @property
    def secret(self) -> str:
        return self._leases[-1].secret

    async def take_key(self) -> None:
        self._leases.append(await self._key.take())

    def put_keys_back(self) -> None:
        for lease in self._leases:
            self._key.put_back(lease)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        for is_last_try in (False, True):
            request.headers[self._header] = self._template.strip().replace("{secret}", self.secret)
            reply = await self._http.handle_async_request(request)
            if reply.status_code != 401:
                return reply
            await reply.aclose()
            try:
                if not await self._key.was_replaced(self._leases[-1]) or is_last_try:
                    break
                await self.take_key()
            except EarmarkError:
                break  # The meter must still see the 401, which proves that nothing was spent.
        return httpx2.Response(401)
