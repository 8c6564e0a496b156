"""Delivers alerts to webhooks, in order and at least once. The ledger keeps how far each got."""

import asyncio
import hmac
import html
import time
from base64 import b64encode
from functools import partial
from typing import Any

import httpx2

from earmark._engine.jobs import new_request_id
from earmark._queries.access import ListWebhooks
from earmark._queries.journal import JournalPage, ReadJournal
from earmark._results.access import Webhook
from earmark._rules.webhooks import Destination, NoteDelivery, TakeDelivery
from earmark._server.context import Context
from earmark._server.rounds import keep_doing, logging_failures
from earmark._values.amounts import encode_json
from earmark._values.secrets import signing_key
from earmark._values.times import to_micros

_ROUND_SECONDS = 0.5
_ANSWER_SECONDS = 10
_AT_ONCE = 100
_LONGEST_RESCAN = 10_000


class Courier:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._name = context, context.ledger, new_request_id()
        self._busy: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as deliveries:
            await keep_doing(partial(self._round, deliveries), _ROUND_SECONDS, "Sending alerts")

    async def _round(self, deliveries: asyncio.TaskGroup) -> None:
        self._busy = {name: task for name, task in self._busy.items() if not task.done()}
        for hook in await self._ledger.ask(ListWebhooks()):
            if hook.name not in self._busy and await self._context.journal.end() > hook.cursor:
                work = logging_failures(partial(self._catch_up, hook), "Sending alerts")
                self._busy[hook.name] = deliveries.create_task(work)

    async def _catch_up(self, hook: Webhook) -> None:
        page = await self._alerts_after(hook.cursor)
        if not page.events and page.end - hook.cursor < _LONGEST_RESCAN:
            return
        to = await self._ledger.send(TakeDelivery(hook.name, self._name))
        if to is None:
            return
        note = partial(NoteDelivery, hook.name, self._name)
        page, position = await self._alerts_after(to.position), to.position
        async with httpx2.AsyncClient(timeout=_ANSWER_SECONDS) as http:
            for event in page.events:
                # With the time, since a restored ledger hands out cursors again.
                id = f"{self._ledger.mark}_{event.cursor}_{to_micros(event.at)}"
                failure = await self._post(
                    http, to, id, await self._context.journal.in_words(event)
                )
                position = position if failure else event.cursor
                if not await self._ledger.send(note(position, not failure, failure)):
                    return
        await self._ledger.send(note(page.next or page.end, last=True))

    async def _alerts_after(self, cursor: int) -> JournalPage:
        query = ReadJournal(None, None, "alert", None, None, cursor, _AT_ONCE, newest=False)
        return await self._ledger.ask(query)

    async def _post(
        self, http: httpx2.AsyncClient, to: Destination, id: str, alert: dict[str, Any]
    ) -> str | None:
        """Why it failed, in words that can't hold the address."""
        body = encode_json(_slack_message(alert) if to.slack else _message(alert))
        headers = _signed(id, body, to.secret)
        try:
            async with (
                asyncio.timeout(_ANSWER_SECONDS),
                http.stream("POST", to.url, content=body, headers=headers) as reply,
            ):
                return None if reply.is_success else f"HTTP {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError) as error:
            return type(error).__name__


def _message(alert: dict[str, Any]) -> dict[str, Any]:
    return {"type": alert["kind"], "timestamp": alert["at"], "data": alert}


def _slack_message(alert: dict[str, Any]) -> dict[str, Any]:
    """An agent's words must not become a mention or a link's label."""
    return {"text": html.escape(f"earmark: {alert['text']}", quote=False), "mrkdwn": False}


def _signed(id: str, body: bytes, secret: str) -> dict[str, str]:
    """As Standard Webhooks asks, so that its libraries can verify it."""
    now = str(int(time.time()))
    signature = hmac.digest(signing_key(secret), f"{id}.{now}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": "v1," + b64encode(signature).decode(),
    }
