"""Who pays for a request, from which envelope, and with which rights."""

from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace
from starlette.requests import Request

from earmark._client.clients import AsyncClient
from earmark._client.flows import Flow
from earmark._client.link import Link
from earmark._queries.access import GetToken
from earmark._queries.status import GetStatus
from earmark._rules.base import Caller, Command, Query
from earmark._rules.budgets.holds import Reserve
from earmark._server.context import Context
from earmark._server.gateway.upstreams import Upstream, parse_call_wait
from earmark._values.names import EVERYTHING, MAX_LABELS, parse_labels, parse_name, quoted
from earmark._values.scopes import Scope, scope_of
from earmark.adapters.meter._accounts import Account
from earmark.errors import Forbidden, Invalid

_REMEMBERED = 10_000
_OWN_LABELS = ("model", "upstream")


class _Steward(AsyncClient):
    """Takes room under the agent's token, and does all else in its name with the server's rights.

    So the agent can't settle the hold, and the end of its token doesn't keep spend off the books.
    """

    def __init__(self, link: Link, agent: AsyncClient) -> None:
        super().__init__(link, agent.actor)
        self._agent = agent

    def _send(self, command: Command[Any]) -> Flow[Any]:
        if isinstance(command, Reserve):
            return self._agent._send(replace(command, guarded=True))
        return super()._send(command)

    def _send_patiently(self, command: Command[Any], wait: int) -> Flow[Any]:
        if isinstance(command, Reserve):
            return self._agent._send_patiently(replace(command, guarded=True), wait)
        return super()._send_patiently(command, wait)

    def _ask(self, query: Query[Any]) -> Flow[Any]:
        return self._agent._ask(query) if isinstance(query, GetStatus) else super()._ask(query)


class Payers:
    def __init__(self, context: Context) -> None:
        self._callers, self._ledger = context.callers, context.ledger
        self._link = context.ledger.link.unreported()
        self._scopes: dict[str | None, Scope] = {}

    async def caller(self, request: Request) -> Caller:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = request.headers.get("x-api-key", "")
        if scheme.lower() == "bearer" and not token.startswith("emk_"):
            token = bearer
        return await self._callers.with_token(token, request)

    async def account(
        self, request: Request, caller: Caller, upstream: Upstream, *, is_paid: bool
    ) -> Account:
        """A paid call's token is checked when it reserves. Any other's is checked here."""
        if not is_paid or (scope := self._scopes.get(caller.token)) is None:
            scope = scope_of((await self._ledger.ask(GetToken(None), caller)).allow)
            if len(self._scopes) >= _REMEMBERED:
                self._scopes.clear()
            self._scopes[caller.token] = scope
        wait = _header(request, "earmark-wait")
        return Account(
            _Steward(self._link, self._ledger.client_for(caller)),
            _envelope(_header(request, "earmark-envelope"), scope, upstream),
            _labels(request) | {"upstream": upstream.name},
            upstream.wait_seconds if wait is None else parse_call_wait(wait, "Earmark-Wait"),
        )


def _envelope(named: str | None, scope: Scope, upstream: Upstream) -> str:
    if named is not None:
        scope.require("call", path := parse_name(named, "Earmark-Envelope"))
        if not upstream.is_open_to(path):
            raise Forbidden(
                f"{upstream.name} can't be paid for from {path}. Name another envelope, or ask "
                "the gateway's operator."
            )
        return path
    given = {prefix for action, prefix in scope.permissions if action in ("call", "spend")}
    usable = sorted(path for path in given if path == EVERYTHING or upstream.is_open_to(path))
    if len(usable) == 1 and usable != [EVERYTHING]:
        return usable[0]
    if not usable and not scope.is_admin:
        raise scope.refusal(f"This needs call: on an envelope that may pay for {upstream.name}")
    raise Invalid(
        f"Your token can pay from more than one envelope ({', '.join(usable) or EVERYTHING}). "
        "Name one in the header Earmark-Envelope.",
        field="Earmark-Envelope",
    )


def _labels(request: Request) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in filter(str.strip, ",".join(request.headers.getlist("earmark-labels")).split(",")):
        name, equals, text = (_text(part.strip()) for part in pair.partition("="))
        if not equals or name in labels or len(labels) + len(_OWN_LABELS) >= MAX_LABELS:
            raise Invalid(
                f"Write Earmark-Labels like ticket=4471,team=search, with up to "
                f"{MAX_LABELS - len(_OWN_LABELS)} names, each once.",
                field="Earmark-Labels",
            )
        if name in _OWN_LABELS:
            raise Invalid(
                f"The gateway sets the label {quoted(name)}. Leave it out.", field="Earmark-Labels"
            )
        labels[name] = text
    return parse_labels(labels)


def _header(request: Request, name: str) -> str | None:
    value = request.headers.get(name)
    return None if value is None else _text(value)


def _text(value: str) -> str:
    """A header's UTF-8, percent-encoded or not. The parsers of names refuse any other bytes."""
    raw = value.encode("latin-1").decode(errors="surrogateescape")
    return unquote(raw, errors="surrogateescape")
