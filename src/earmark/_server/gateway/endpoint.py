"""`/gateway/NAME/…`"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from earmark._server.context import Context
from earmark._server.exchange import Bodies
from earmark._server.gateway.cutoffs import Cutoffs
from earmark._server.gateway.payers import Payers
from earmark._server.gateway.refusals import refusal_of
from earmark._server.gateway.relay import Relay
from earmark._server.gateway.replies import Reply
from earmark._server.gateway.requests import MAX_BODY_BYTES, fields_in, outgoing, route_of
from earmark._server.gateway.upstreams import Dialect, Upstream
from earmark._server.ledger import Overloaded
from earmark._server.rounds import keep_doing, logging_failures
from earmark._values.names import quoted
from earmark.errors import EarmarkError, NotFound

MAX_CALLS = 400
MAX_CALLS_OF_AN_AGENT = 200
MAX_BYTES_IN_FLIGHT = 128_000_000
_TEND_SECONDS = 1
_LAST_WORDS_SECONDS = 3


class Gateway:
    """An ASGI app. It writes its own replies, since it must see each one to its end."""

    def __init__(self, context: Context, upstreams: Sequence[Upstream]) -> None:
        self._ledger, self._payers = context.ledger, Payers(context)
        self._relays = {each.name: Relay(each, context.ledger) for each in upstreams}
        self._cutoffs = Cutoffs(context.closing)
        # Its own, so that long calls don't crowd out the ledger's API.
        self._bodies = Bodies(MAX_BYTES_IN_FLIGHT)
        self._calls: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, reply = Request(scope, receive), Reply(send)
        relay = self._relays.get(request.path_params["upstream"])
        try:
            await self._serve(request, relay, reply)
        except EarmarkError as error:
            refusal = refusal_of(error, _dialect(request, relay), self._ledger)
            with suppress(TimeoutError):  # The agent may have stopped reading.
                async with asyncio.timeout(_LAST_WORDS_SECONDS):
                    await reply.refuse(refusal)

    async def run(self) -> None:
        """Until it is cancelled, after the server's last request."""
        try:
            async with asyncio.TaskGroup() as jobs:
                jobs.create_task(self._cutoffs.await_shutdown())
                for relay in self._relays.values():
                    jobs.create_task(logging_failures(relay.key.check, "Finding a key"))
                    jobs.create_task(keep_doing(relay.key.tend, _TEND_SECONDS, "Leasing a key"))
        finally:
            await asyncio.gather(*(relay.close() for relay in self._relays.values()))

    async def _serve(self, request: Request, relay: Relay | None, reply: Reply) -> None:
        caller = await self._payers.caller(request)
        if relay is None:
            raise NotFound(
                f"The gateway has no upstream {quoted(request.path_params['upstream'])}. Use "
                f"one of {', '.join(self._relays)}."
            )
        upstream, route = relay.upstream, route_of(request, relay.upstream)
        is_paid = route.paid_api is not None
        account = await self._payers.account(request, caller, upstream, is_paid=is_paid)
        with self._counted(caller.actor):
            async with self._bodies.of(request, MAX_BODY_BYTES) as body:
                fields = fields_in(body) if request.method == "POST" else None
                relay.check_references(fields or {}, caller.actor)
                sent = outgoing(request, route, upstream, fields)
                del fields  # The call may take minutes, and the meter has a copy.
                async with self._cutoffs.watching(request.receive) as cutoff:
                    await relay.pass_on(sent, route, body, account, reply, cutoff)

    @contextmanager
    def _counted(self, actor: str) -> Iterator[None]:
        if self._calls[actor] >= MAX_CALLS_OF_AN_AGENT:
            raise Overloaded(f"You have {self._calls[actor]} calls under way. Let some end first.")
        if self._calls.total() >= MAX_CALLS:
            raise Overloaded(f"The gateway has {MAX_CALLS} calls under way. Try again.")
        self._calls[actor] += 1
        try:
            yield
        finally:
            self._calls[actor] -= 1
            if not self._calls[actor]:
                del self._calls[actor]


def _dialect(request: Request, relay: Relay | None) -> Dialect:
    if relay:
        return relay.upstream.api
    return "anthropic" if "anthropic-version" in request.headers else "openai"
