"""Finds the token behind a call. Only a digest is stored, never the token itself."""

import re
from hmac import compare_digest
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from earmark._core import args
from earmark._core.operations import Command, Query, operation
from earmark._core.results import Token
from earmark._core.rows import Locks, Lookup, Row, TokenRow, Tx
from earmark._core.values.scopes import MAX_PERMISSIONS, parse_permissions
from earmark._core.values.secrets import token_id
from earmark._core.values.times import maybe_datetime, show_time, to_datetime
from earmark.errors import Forbidden, Invalid, NotFound

TOKENS_LOCK = "tokens"


_SHA_256 = "^[0-9a-f]{64}$"


_ALLOWED = Annotated[
    list[Annotated[str, Meta(examples=["spend:proj-17"])]], Meta(max_length=MAX_PERMISSIONS)
]


class AllTokens(Lookup[TokenRow], frozen=True):
    sql_name = "token_list"
    returns = TokenRow

    prefix: str | None = None
    after: str | None = None
    most: int | None = None


def _digest(value: Any, field: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(_SHA_256, value):
        raise Invalid(f"The {field} is a token's SHA-256, in lower-case hex.", field=field)
    return value


_Permissions: TypeAlias = Annotated[
    tuple[str, ...], args.Parsed(_ALLOWED, lambda given, _: parse_permissions(given))
]
_OWN_TOKEN = Meta(
    pattern=_SHA_256, description="The SHA-256 of a token that you generated, which is never sent."
)
_Digest: TypeAlias = Annotated[str, args.Parsed(Annotated[str, _OWN_TOKEN], _digest)]


class CreateToken(Command[Token], frozen=True):
    actor: args.Actor
    allow: _Permissions
    ttl: args.Duration | None
    note: args.Note | None
    digest: _Digest = ""

    def own_locks(self) -> Locks:
        return ((TOKENS_LOCK, True),)


def guard_own_token(operation: Any, tx: Tx, token: TokenRow) -> None:
    row = tx.get(TokenRow, operation.id or token.id)
    if row is None or token.id not in (row.id, *row.ancestors):
        raise Forbidden("That is neither your token nor one that was minted from it.")


def live_token(tx: Tx, digest: str) -> TokenRow:
    row = tx.get(TokenRow, token_id(digest))
    if row is None or not compare_digest(row.digest, digest):
        raise Forbidden("This ledger doesn't know your token. Ask for a new one.", bad_token=True)
    if (state := _state(tx, row)) != "active":
        ended = "has expired" if state == "expired" else "was revoked"
        raise Forbidden(f"Your token {row.id} {ended}. Ask for a new one.", bad_token=True)
    return row


def is_same_party(tx: Tx, one: TokenRow, other: TokenRow) -> bool:
    """Whether both come from one token, or from two sign-ins of one person."""
    first, second = tx.need(TokenRow, one.party), tx.need(TokenRow, other.party)
    is_a_person = first.is_from_sign_in or second.is_from_sign_in
    return first.id == second.id or (is_a_person and first.actor == second.actor)


def find_token(tx: Tx, id: str) -> TokenRow:
    row = tx.get(TokenRow, id)
    if row is None:
        # Not repeated, as it may be the token itself.
        raise NotFound("No token has that id. `earmark token list` shows them; they start t_.")
    return row


def token_info(tx: Tx, row: TokenRow) -> Token:
    state, reach = _state(tx, row), row.scope.in_words()
    if row.delegations:
        reach.append(
            f"It is granted only what {row.created_by} has delegated to it. Spend that it reports "
            "far above that is recorded, and waits for a manager to confirm it."
        )
    if state != "active":
        reach = [f"It is {state}, and can do nothing."]
    elif row.expires_at is None:
        reach.append("It works until it is revoked.")
    else:
        reach.append(f"It works until {show_time(row.expires_at, tx.now)}.")
    parent = row.ancestors[-1] if row.ancestors else None
    times = to_datetime(row.created_at), maybe_datetime(row.expires_at)
    return Token(
        row.id, row.actor, row.allow, state, row.note, parent, row.created_by, *times, reach
    )


def _state(tx: Tx, row: TokenRow) -> Literal["active", "expired", "revoked"]:
    if row.revoked_at or any(_is_cut_off(tx, id) for id in row.ancestors):
        return "revoked"
    return "expired" if row.expires_at is not None and row.expires_at <= tx.now else "active"


def _is_cut_off(tx: Tx, ancestor: str) -> bool:
    row = tx.get(TokenRow, ancestor)
    return row is None or row.revoked_at is not None  # Pruning removes only dead tokens.


class GetToken(Query[Token], frozen=True):
    id: args.Word | None
    """None means the caller's own."""


@operation("tokens/get", guard=guard_own_token, rate_limited=False)
def get_token(query: GetToken, tx: Tx) -> Token:
    """Show what a token can do. Without `id`, it shows your own token."""
    if (id := query.id or tx.token_id) is None:
        raise Invalid("A direct connection has no token, and all rights. Name one.", field="id")
    return token_info(tx, find_token(tx, id))


class DelegatedPathRow(Row, frozen=True, gc=False):
    """The latest delegation at a path."""

    table = "delegated_paths"
    key_columns = ("path",)
    standing = True

    path: str
    delegation: str
