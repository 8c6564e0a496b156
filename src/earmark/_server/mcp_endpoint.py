"""`/mcp`: lets a caller in, and runs its tools under its own token."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pkgutil import resolve_name
from typing import Any

from starlette.requests import Request
from starlette.types import Receive, Send
from starlette.types import Scope as AsgiScope

from earmark._client.clients import AsyncClient
from earmark._mcp.tool import Reply, Tool
from earmark._queries.access import GetToken
from earmark._rules.base import Caller
from earmark._server.context import Context
from earmark._server.ledger import Overloaded
from earmark._values.scopes import Scope, scope_of
from earmark.errors import EarmarkError, Unavailable

MAX_OPEN_REQUESTS = 512
MAX_OPEN_REQUESTS_OF_A_TOKEN = 64


class McpEndpoint:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self._open: Counter[str | None] = Counter()
        self._answer: Any = None

    async def __call__(self, asgi: AsgiScope, receive: Receive, send: Send) -> None:
        request = Request(asgi, receive)
        caller = await self._context.callers.of(request)
        with self._counted(caller.token):
            scope = await self._scope_of(caller)
            async with self._context.bodies.of(request) as body:
                if self._answer is None:  # The SDK is slow to load and large, and may go unused.
                    name = "earmark._mcp.streamable:answer"
                    self._answer = await asyncio.to_thread(resolve_name, name)
                run = partial(self._run, self._ledger.client_for(caller))
                await self._answer(request, body, send, run, scope)

    @contextmanager
    def _counted(self, token: str | None) -> Iterator[None]:
        is_full = self._open.total() >= MAX_OPEN_REQUESTS
        if is_full or self._open[token] >= MAX_OPEN_REQUESTS_OF_A_TOKEN:
            raise Overloaded("Too many tool calls are open. Try again in a second.")
        self._open[token] += 1
        try:
            yield
        finally:
            self._open -= Counter([token])

    async def _scope_of(self, caller: Caller) -> Scope | None:
        """This also turns away a token that has ended since the server first saw it."""
        try:
            return scope_of((await self._ledger.ask(GetToken(None), caller)).allow)
        except Overloaded:
            raise
        except Unavailable:
            return None  # A commit must still get as far as the spool.

    async def _run(self, em: AsyncClient, tool: Tool, arguments: Mapping[str, Any]) -> Reply:
        note, started = partial(self._context.meters.note, f"mcp/{tool.name}"), time.monotonic()
        call = asyncio.ensure_future(tool.call(em, arguments))
        try:
            if "wait" in tool.parameters:
                await self._stop_at_shutdown(call)
            reply = await call
        except EarmarkError as error:
            note(error, started)
            if isinstance(error, Unavailable):
                raise self._ledger.for_callers(error) from None
            raise
        finally:
            call.cancel()
        note(None, started)
        return reply

    async def _stop_at_shutdown(self, call: "asyncio.Future[Reply]") -> None:
        """A wait could outlast the time that a shutdown gives to open requests."""
        closing = asyncio.ensure_future(self._context.closing.wait())
        try:
            either: list[asyncio.Future[Any]] = [call, closing]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            closing.cancel()
        if not call.done():
            raise Overloaded("The server is shutting down.")
