"""`em.tokens`"""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from msgspec.structs import replace

from earmark._client.flows import Flow
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.access import GetToken, ListTokens
from earmark._results.access import Token
from earmark._rules.tokens import CreateToken, RevokeToken
from earmark._values.names import maybe_note, maybe_word, parse_actor, parse_word
from earmark._values.scopes import parse_permissions
from earmark._values.secrets import digest_of, new_token, parse_token, token_id
from earmark._values.times import Duration, parse_duration
from earmark._wire.arguments import maybe_count


def create_token(
    sender: Acting, actor: str, allow: str | Sequence[str], ttl: Duration | None, note: str | None
) -> Flow[Token]:
    secret, lifetime = new_token(), None if ttl is None else parse_duration(ttl, "ttl")
    terms = parse_actor(actor), parse_permissions(allow), lifetime, maybe_note(note)
    made = yield from sender._send(CreateToken(*terms, digest_of(secret)))
    return replace(made, token=str.__str__(secret))


class TokenCalls(Acting):
    @operation
    def create(
        self,
        actor: str,
        allow: str | Sequence[str],
        *,
        ttl: Duration | None = None,
        note: str | None = None,
    ) -> Flow[Token]:
        """Make a token that allows only such as "spend:proj-17". Its `token` shows only now.

        Made with an agent's token, it is at most as wide as that one, ends with it, acts as
        `lead/actor`, and can spend only in that agent's delegations.
        """
        return create_token(self, actor, allow, ttl, note)

    @operation
    def revoke(self, id: str) -> Flow[Token]:
        """End a token, given its id or itself, with all that were minted from it."""
        return self._send(RevokeToken(_id(id)))

    @operation
    def get(self, id: str | None = None) -> Flow[Token]:
        """A token's state and, in `reach`, what it can do. Without `id`, your own."""
        return self._ask(GetToken(None if id is None else _id(id)))

    @operation
    def list(
        self, actor: str | None = None, *, limit: int | None = 1000
    ) -> Flow[builtins.list[Token]]:
        """All tokens or, under an agent's token, that one and those minted from it."""
        return self._ask(ListTokens(maybe_word(actor, "actor"), maybe_count(limit, "limit")))


def _id(given: object) -> str:
    if isinstance(given, str) and "emk_" in given:
        return token_id(digest_of(parse_token(given)))
    return parse_word(given, "id")


class Tokens(TokenCalls, Blocking):
    """What agents show a server: each as narrow as its job."""


class AsyncTokens(TokenCalls, Awaiting):
    """What agents show a server: each as narrow as its job."""
