"""Puts a name to a request's token. Whether the token still counts is the engine's to say."""

from urllib.parse import unquote

from starlette.requests import HTTPConnection

from earmark._queries.access import GetToken
from earmark._rules.base import Caller
from earmark._server.ledger import Ledger
from earmark._values.secrets import digest_of
from earmark._wire.kinds import ACTOR
from earmark.errors import Forbidden

_REMEMBERED = 10_000


class Callers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._actors: dict[str, str] = {}

    async def of(self, request: HTTPConnection) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        caller = await self.with_token(token if scheme.lower() == "bearer" else "", request)
        if other := request.headers.get("earmark-actor"):
            return Caller(ACTOR.read(unquote(other), "Earmark-Actor"), caller.host, 0, caller.token)
        return caller

    async def with_token(self, token: str, request: HTTPConnection) -> Caller:
        if not (token := token.strip()):
            raise Forbidden(
                "Send a token, as in `Authorization: Bearer emk_…`. `earmark token create` makes "
                "one.",
                bad_token=True,
            )
        digest, client = digest_of(token), request.scope.get("client")
        if (actor := self._actors.get(digest)) is None:
            actor = (await self._ledger.ask(GetToken(None), Caller("", "", 0, digest))).actor
            if len(self._actors) >= _REMEMBERED:
                self._actors.clear()
            self._actors[digest] = actor
        return Caller(actor, client[0] if client else "", 0, digest)
