"""The two clients, and how to get one."""

from __future__ import annotations

import os
from typing import Self

from earmark._client.act_calls import ActCalls
from earmark._client.bills import AsyncBills, Bills, ReconcileCalls
from earmark._client.budget_calls import BudgetCalls
from earmark._client.cards import AsyncCards, Cards
from earmark._client.claims import AsyncClaim, AsyncClaims, C, Claim, Claims, TakingCalls
from earmark._client.credentials.keeping import AsyncCredentials, Credentials
from earmark._client.credentials.loans import AsyncCredential, BorrowingCalls, Credential, K
from earmark._client.effects import AsyncEffects, Effects
from earmark._client.envelopes import AsyncEnvelopes, Envelopes
from earmark._client.facts import AsyncFacts, Facts
from earmark._client.flows import blocking
from earmark._client.handles import AsyncDelegation, AsyncHold, Delegation, Hold
from earmark._client.ledger_calls import LedgerCalls
from earmark._client.link import Link
from earmark._client.lookups import AsyncDelegations, AsyncHolds, D, Delegations, H, Holds
from earmark._client.metered.calls import AsyncMetered, Metered
from earmark._client.rates import AsyncRates, Rates, ThrottleCalls
from earmark._client.records import AsyncRecords, Records
from earmark._client.requests import AsyncRequests, Requests
from earmark._client.sources import AsyncSources, Sources
from earmark._client.tokens import AsyncTokens, Tokens
from earmark._client.transport import server_at
from earmark._client.twins import Awaiting, Blocking, Entering, Part, async_driver
from earmark._client.webhooks import AsyncWebhooks, Webhooks
from earmark._engine.access.gate import acting_as_another
from earmark._results.access import Token
from earmark._values.names import parse_actor
from earmark._values.scopes import ADMIN
from earmark._values.times import Duration
from earmark.errors import Invalid


class _Client(
    BudgetCalls[H, D],
    ReconcileCalls,
    TakingCalls[C],
    BorrowingCalls[K],
    ActCalls,
    ThrottleCalls,
    LedgerCalls,
):
    _is_view = False

    @property
    def actor(self) -> str:
        """The name that stands on every change that this client makes."""
        return self._actor

    def acting_as(self, actor: str) -> Self:
        """A view on the same connection, in another name. Closing a view closes nothing."""
        view = type(self)(self._link, parse_actor(actor))
        view._is_view = True
        return view

    def __repr__(self) -> str:
        return f"<earmark.{type(self).__name__} {self._link.engine.address} as {self._actor}>"


class Client(_Client[Hold, Delegation, Claim, Credential], Blocking):
    """A connection to a ledger, from `connect`. Safe across threads and after a fork."""

    _hold, _delegation, _claim, _credential = Hold, Delegation, Claim, Credential

    envelopes = Part(Envelopes)
    holds = Part(Holds)
    bills = Part(Bills)
    metered = Part(Metered)
    delegations = Part(Delegations)
    cards = Part(Cards)
    effects = Part(Effects)
    claims = Part(Claims)
    records = Part(Records)
    rates = Part(Rates)
    facts = Part(Facts)
    sources = Part(Sources)
    requests = Part(Requests)
    credentials = Part(Credentials)
    tokens = Part(Tokens)
    webhooks = Part(Webhooks)

    def close(self) -> None:
        """Finish the calls under way, and let go of the store."""
        if not self._is_view:
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncHold, AsyncDelegation, AsyncClaim, AsyncCredential], Awaiting):
    """A `Client` whose calls are awaited, from `aconnect`."""

    _hold, _delegation, _claim = AsyncHold, AsyncDelegation, AsyncClaim
    _credential = AsyncCredential

    envelopes = Part(AsyncEnvelopes)
    holds = Part(AsyncHolds)
    bills = Part(AsyncBills)
    metered = Part(AsyncMetered)
    delegations = Part(AsyncDelegations)
    cards = Part(AsyncCards)
    effects = Part(AsyncEffects)
    claims = Part(AsyncClaims)
    records = Part(AsyncRecords)
    rates = Part(AsyncRates)
    facts = Part(AsyncFacts)
    sources = Part(AsyncSources)
    requests = Part(AsyncRequests)
    credentials = Part(AsyncCredentials)
    tokens = Part(AsyncTokens)
    webhooks = Part(AsyncWebhooks)

    async def close(self) -> None:
        """Finish the calls under way, and let go of the store."""
        if not self._is_view:
            await async_driver()(self._link, blocking(self._link.close))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *outcome: object) -> None:
        await self.close()


def connect(
    url: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = None,
    token: str | None = None,
    timeout: Duration | None = None,
) -> Client:
    """Open a ledger, and create it if it is new.

    `url` is a file path, `sqlite:///…`, `postgresql://…` or a server's `http(s)://…`. It defaults
    to `EARMARK_URL`, then to one file in the user's data folder. `actor` (or `EARMARK_ACTOR`)
    names the caller on every change. A server needs a `token` (or `EARMARK_TOKEN`), which decides
    the actor unless it is an admin's. A call that the store hasn't answered within `timeout` (or
    `EARMARK_TIMEOUT`, or 10 seconds) raises `Unavailable`.
    """
    named = os.environ.get("EARMARK_ACTOR") or None if actor is None else actor
    if named is None and not server_at(url):
        raise Invalid(
            "Say who is acting: pass actor= to connect, or set EARMARK_ACTOR.", field="actor"
        )
    name = "" if named is None else parse_actor(named)
    link = Link(url, timeout, token)
    link.open()
    own: Token | None = getattr(link.engine, "token", None)
    if own is None or (name and ADMIN in own.allow):
        return Client(link, name)
    if actor not in (None, own.actor):
        link.close()
        raise acting_as_another(own.actor)
    return Client(link, own.actor)


def aconnect(
    url: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = None,
    token: str | None = None,
    timeout: Duration | None = None,
) -> Entering[AsyncClient]:
    """`connect` for asyncio. Await it, or use it in `async with`."""

    async def opened() -> AsyncClient:
        import asyncio

        client = await asyncio.to_thread(connect, url, actor=actor, token=token, timeout=timeout)
        return AsyncClient(client._link, client.actor)

    return Entering(opened())
