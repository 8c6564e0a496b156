"""Tokens. Only a digest is stored, and the token itself never reaches the ledger."""

from hmac import compare_digest
from typing import Literal

from msgspec.structs import replace

from earmark._results.access import Token
from earmark._rules.base import LEDGER_LOCK, Command, Locks, Lookup, Row, Scan, Tx
from earmark._rules.budgets.places import Place, find_place
from earmark._values.names import EVERYTHING, is_under, parse_actor, quoted
from earmark._values.scopes import ADMIN, Scope, scope_of
from earmark._values.secrets import token_id
from earmark._values.times import Micros, maybe_datetime, show_time, to_datetime
from earmark.errors import Forbidden, KeyConflict, NotFound

MAX_ANCESTORS = 8
_TOKENS_LOCK = "tokens"


class TokenRow(Row, frozen=True):
    table = "tokens"
    key_columns = ("id",)
    standing = True

    id: str
    digest: str
    actor: str
    allow: tuple[str, ...]
    note: str | None
    ancestors: tuple[str, ...]
    """The tokens that it was minted from, outermost first. It dies with any of them."""
    delegations: tuple[str, ...]
    """A minted token spends only in these, and not in a later one of the same name."""
    created_by: str
    created_at: Micros
    expires_at: Micros | None
    revoked_at: Micros | None = None

    @property
    def scope(self) -> Scope:
        return scope_of(self.allow)

    def may_take_room_in(self, place: Place) -> bool:
        if not self.ancestors or self.scope.allows("manage", place.path):
            return True
        return not set(self.delegations).isdisjoint(place.delegations)


class _TokensOf(Scan[TokenRow], frozen=True):
    sql_name = "tokens_of_actor"
    returns = TokenRow
    standing = False

    actor: str

    def matches(self, row: TokenRow, now: Micros) -> bool:
        return row.actor == self.actor


class AllTokens(Lookup[TokenRow], frozen=True):
    sql_name = "token_list"
    returns = TokenRow

    prefix: str | None = None
    after: str | None = None


class CreateToken(Command[Token], frozen=True):
    actor: str
    allow: tuple[str, ...]
    ttl: int | None
    note: str | None
    digest: str

    def own_locks(self) -> Locks:
        return ((_TOKENS_LOCK, True),)


class CreateFirstToken(Command[Token | None], frozen=True):
    """Makes an admin's token, unless the ledger has ever had one."""

    digest: str

    def own_locks(self) -> Locks:
        return ((_TOKENS_LOCK, True),)


class RevokeToken(Command[Token], frozen=True):
    id: str

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


def create_token(command: CreateToken, tx: Tx) -> Token:
    tx.lock(_TOKENS_LOCK)
    id, expires_at = token_id(command.digest), command.ttl and tx.now + command.ttl
    if tx.get(TokenRow, id):
        raise KeyConflict("A token with that digest exists. Make a new one at random.")
    row = TokenRow(
        id, command.digest, command.actor, command.allow, command.note, (), (),
        tx.caller.actor, tx.now, expires_at,
    )  # fmt: skip
    if lead := narrow_token(tx):
        row = _minted(tx, row, lead)
    tx.put(row)
    data = {"allow": row.allow, "expires_at": maybe_datetime(row.expires_at)}
    tx.emit("token.created", row.actor, data, row.id)
    return token_info(tx, row)


def create_first_token(command: CreateFirstToken, tx: Tx) -> Token | None:
    tx.lock(_TOKENS_LOCK)
    if any(row.scope.is_admin for row in list(tx.stream(AllTokens()))):
        return None
    note = "made at the server's first start"
    return create_token(CreateToken(ADMIN, (ADMIN,), None, note, command.digest), tx)


def revoke_token(command: RevokeToken, tx: Tx) -> Token:
    tx.lock(LEDGER_LOCK)  # Once this has answered, nothing of that token is still in flight.
    row = find_token(tx, command.id)
    if row.revoked_at is None:
        tx.put(row := replace(row, revoked_at=tx.now))
        tx.emit("token.revoked", row.actor, {}, row.id)
    return token_info(tx, row)


def live_token(tx: Tx, digest: str) -> TokenRow:
    row = tx.get(TokenRow, token_id(digest))
    if row is None or not compare_digest(row.digest, digest):
        raise Forbidden("This ledger doesn't know your token. Ask for a new one.", bad_token=True)
    if (state := _state(tx, row)) != "active":
        ended = "has expired" if state == "expired" else "was revoked"
        raise Forbidden(f"Your token {row.id} {ended}. Ask for a new one.", bad_token=True)
    return row


def narrow_token(tx: Tx) -> TokenRow | None:
    """The caller's token, unless the caller has all rights."""
    row = tx.need(TokenRow, tx.token_id) if tx.token_id else None
    return None if row is None or row.scope.is_admin else row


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
            "is booked in full, even above that."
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
    if row.revoked_at or any(tx.need(TokenRow, id).revoked_at for id in row.ancestors):
        return "revoked"
    return "expired" if row.expires_at is not None and row.expires_at <= tx.now else "active"


def _minted(tx: Tx, row: TokenRow, lead: TokenRow) -> TokenRow:
    if row.scope.is_admin:
        raise lead.scope.refusal("Only an admin can make an admin's token")
    for permission in row.scope.permissions:
        lead.scope.require(*permission)
    if len(lead.ancestors) >= MAX_ANCESTORS:
        raise Forbidden(f"Tokens can be minted from each other at most {MAX_ANCESTORS} deep.")
    below = row.actor != lead.actor and is_under(row.actor, lead.actor)
    actor = row.actor if below else parse_actor(f"{lead.actor}/{row.actor}")
    namesakes = tx.scan(_TokensOf(actor))
    if any(not other.ancestors or other.created_by != lead.actor for other in namesakes):
        raise Forbidden(f"The name {quoted(actor)} belongs to another agent. Pick another.")
    spending = [prefix for action, prefix in row.scope.permissions if action in ("spend", "call")]
    return replace(
        row,
        actor=actor,
        ancestors=(*lead.ancestors, lead.id),
        delegations=tuple(_delegation_at(tx, path, lead) for path in spending),
        expires_at=min(filter(None, (row.expires_at, lead.expires_at)), default=None),
    )


def _delegation_at(tx: Tx, path: str, lead: TokenRow) -> str:
    """Anywhere else, a new actor would get per-actor limits of its own."""
    place = None if path == EVERYTHING else find_place(tx, path)
    if place is None or place.delegation is None or not lead.may_take_room_in(place):
        raise Forbidden(
            f"A worker's token can spend only in a delegation, and {path} isn't one. "
            "Delegate an amount first, and name its path."
        )
    return place.delegation
