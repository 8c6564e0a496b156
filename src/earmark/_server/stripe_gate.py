"""Lets in only what Stripe has signed. Each of the two endpoints has a secret of its own."""

import asyncio
import os
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Literal, TypeAlias, get_args

from earmark._queries.access import RevealSecret
from earmark._server.ledger import Ledger
from earmark._server.shared_read import SharedRead
from earmark.errors import Invalid, NotFound, Unavailable

Endpoint: TypeAlias = Literal["requests", "events"]


class NotSetUp(Unavailable):
    pass


class StripeGate:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._reads = {each: SharedRead(partial(self._stored, each)) for each in get_args(Endpoint)}
        self._signatures: ModuleType | None = None

    async def verify(self, endpoint: Endpoint, body: bytes, signature: str | None) -> None:
        secret = await self.secret(endpoint)
        (await self.library()).verify(body, signature, secret)

    async def secret(self, endpoint: Endpoint) -> str:
        """Never kept, so that a new one counts at once."""
        return os.environ.get(_variable(endpoint), "").strip() or await self._reads[endpoint]()

    async def library(self) -> ModuleType:
        if self._signatures is None:
            name = "earmark.adapters.stripe._signatures"
            try:
                self._signatures = await asyncio.to_thread(import_module, name)
            except ModuleNotFoundError:
                raise NotSetUp("Cards need `pip install 'earmark[stripe]'`.") from None
        return self._signatures

    async def _stored(self, endpoint: Endpoint) -> str:
        name = f"earmark/stripe-{endpoint}"
        try:
            return (await self._ledger.ask(RevealSecret(name, None))).secret
        except NotFound:
            raise NotSetUp(
                f"/stripe/{endpoint} has no signing secret. Store it as the credential {name}, "
                f"or set {_variable(endpoint)}."
            ) from None
        except Invalid as error:
            raise NotSetUp(str(error)) from None


def _variable(endpoint: Endpoint) -> str:
    return f"EARMARK_STRIPE_{endpoint.upper()}_SECRET"
