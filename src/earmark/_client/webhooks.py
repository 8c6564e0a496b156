"""`em.webhooks`"""

from __future__ import annotations

import builtins

from msgspec.structs import replace

from earmark._client.flows import Flow
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.access import ListWebhooks
from earmark._results.access import Webhook
from earmark._rules.webhooks import RaiseTestAlert, RemoveWebhook, SetWebhook
from earmark._values.names import parse_flag, parse_name
from earmark._values.secrets import new_signing_secret, parse_secret, parse_web_address, signing_key


class WebhookCalls(Acting):
    @operation
    def set(
        self, name: str, url: str, *, secret: str | None = None, slack: bool = False
    ) -> Flow[Webhook]:
        """Have a running server post each alert from now on to `url`, signed with `secret`.

        Without one a secret is made, and shows only in this answer. `slack` sends the body that
        Slack's incoming webhooks take.
        """
        key = new_signing_secret() if secret is None else parse_secret(secret)
        signing_key(key)
        address = parse_secret(parse_web_address(url, "url"))
        command = SetWebhook(parse_name(name), address, key, parse_flag(slack, "slack"))
        hook = yield from self._send(command)
        return replace(hook, secret=str.__str__(key)) if secret is None else hook

    @operation
    def remove(self, name: str) -> Flow[None]:
        """Stop sending alerts there. What it hasn't got yet is dropped."""
        return self._send(RemoveWebhook(parse_name(name)))

    @operation
    def test(self) -> Flow[str]:
        """Raise an alert that means nothing, and return the id that it carries."""
        return self._send(RaiseTestAlert())

    @operation
    def list(self) -> Flow[builtins.list[Webhook]]:
        """Where alerts go, with the failures since each one's last delivery."""
        return self._ask(ListWebhooks())


class Webhooks(WebhookCalls, Blocking):
    """Where a server sends alerts."""


class AsyncWebhooks(WebhookCalls, Awaiting):
    """Where a server sends alerts."""
