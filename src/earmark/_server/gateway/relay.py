"""One upstream's calls, from the hold to the last byte of the reply."""

from contextlib import aclosing
from typing import Any

import httpx2

from earmark._server.gateway.cutoffs import Cutoff
from earmark._server.gateway.keys import Key, Keyed
from earmark._server.gateway.refusals import BadSetup, failure_of
from earmark._server.gateway.replies import Reply, passed_headers, without_key, without_key_hints
from earmark._server.gateway.requests import Route
from earmark._server.gateway.storage import Owners
from earmark._server.gateway.upstreams import Upstream
from earmark._server.ledger import Ledger
from earmark.adapters.meter._accounts import Account
from earmark.adapters.meter._attempts import Attempt
from earmark.adapters.meter._transports import is_stream, send_admitted

_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30)


class Relay:
    def __init__(self, upstream: Upstream, ledger: Ledger) -> None:
        self.upstream, self.key = upstream, Key(ledger, upstream.credential)
        self._owners = Owners()
        # A bare transport follows no redirect, keeps no cookie and takes no proxy.
        self._http = httpx2.AsyncHTTPTransport(limits=_POOL)

    def check_references(self, fields: dict[str, Any], actor: str) -> None:
        if not self.upstream.shared_storage:
            self._owners.check(fields, actor)

    async def pass_on(
        self,
        request: httpx2.Request,
        route: Route,
        body: bytes,
        account: Account,
        reply: Reply,
        cutoff: Cutoff,
    ) -> None:
        keyed, attempt = Keyed(self._http, self.key, self.upstream.header), None
        if route.paid_api:
            attempt = await self.upstream.meter.admit(account, route.paid_api, route.address, body)
        cutoff.reach("sent")
        try:
            async with aclosing(await _send(request, keyed, attempt)) as answer:
                if attempt and answer.is_success and is_stream(attempt, answer):
                    await self._stream(answer, attempt, account, keyed.secret, reply, cutoff)
                else:
                    if attempt:
                        self._owners.note(attempt.reader.reply, account.em.actor)
                    await self._whole(answer, keyed.secret, reply)
        except httpx2.HTTPError as error:
            raise failure_of(error) from None
        finally:
            keyed.put_keys_back()

    async def close(self) -> None:
        await self._http.aclose()
        await self.key.close()

    async def _whole(self, answer: httpx2.Response, secret: str, reply: Reply) -> None:
        if answer.status_code == 401:  # Passed on, it would blame the agent's token.
            raise self.key.unusable(f"The provider rejects {self.upstream.credential} with a 401.")
        if 300 <= answer.status_code < 400:
            raise BadSetup(
                "The provider answers with a redirect, which the gateway doesn't follow. Ask its "
                f"operator to check the url of {self.upstream.name}."
            )
        content = without_key(await answer.aread(), secret)
        if not answer.is_success:
            content = without_key_hints(content)
        await reply.whole(answer.status_code, passed_headers(answer.headers), content)

    async def _stream(
        self,
        answer: httpx2.Response,
        attempt: Attempt,
        account: Account,
        secret: str,
        reply: Reply,
        cutoff: Cutoff,
    ) -> None:
        cutoff.reach("streaming")
        await reply.begin(answer.status_code, passed_headers(answer.headers))
        async with aclosing(answer.aiter_bytes()) as chunks:
            async for events in chunks:
                if attempt.reader.is_over:
                    cutoff.reach("sent")  # Its end is near, and the connection is worth keeping.
                    self._owners.note(attempt.reader.reply, account.em.actor)
                await reply.more(without_key(events, secret))
        await reply.end()


async def _send(request: httpx2.Request, keyed: Keyed, attempt: Attempt | None) -> httpx2.Response:
    try:
        await keyed.take_key()  # Only now, so that no rotation waits for a call that only waits.
    except BaseException:
        if attempt:
            await attempt.release()
        raise
    if attempt:
        return await send_admitted(attempt, keyed, request)
    return await keyed.handle_async_request(request)
