"""Making, listing and revoking tokens."""

from itertools import islice

from msgspec.structs import replace

from earmark._budgets.places import find_place
from earmark._core import args
from earmark._core.access.tokens import (
    TOKENS_LOCK,
    AllTokens,
    CreateToken,
    find_token,
    guard_own_token,
    token_info,
)
from earmark._core.events import event
from earmark._core.guards import any_token
from earmark._core.operations import Command, Listing, operation
from earmark._core.results import Token
from earmark._core.rows import LEDGER_LOCK, Locks, Scan, TokenRow, Tx
from earmark._core.values.names import EVERYTHING, is_under, parse_actor, quoted
from earmark._core.values.scopes import ADMIN
from earmark._core.values.secrets import token_id
from earmark._core.values.times import Micros, maybe_datetime
from earmark.errors import Forbidden, KeyConflict

TOKEN_CREATED = event(
    "token.created",
    None,
    lambda e: f"made token {e['id']} for {e.subject}: {', '.join(e['allow'])}",
)
TOKEN_REVOKED = event("token.revoked", None, lambda e: f"revoked token {e['id']} of {e.subject}")

MAX_ANCESTORS = 8
LAUNCH_NOTE = "earmark launch"


class _TokenOfAnother(Scan[TokenRow], frozen=True):
    """One in the name `actor` that `lead` didn't mint."""

    sql_name = "token_of_another"
    returns = TokenRow
    standing = False
    limit = 1

    actor: str
    lead: str

    def matches(self, row: TokenRow, now: Micros) -> bool:
        return row.actor == self.actor and (not row.ancestors or row.created_by != self.lead)


class CreateFirstToken(Command[Token | None], frozen=True):
    """Makes an admin's token, unless the ledger has ever had one."""

    digest: str

    def own_locks(self) -> Locks:
        return ((TOKENS_LOCK, True),)


class RevokeToken(Command[Token], frozen=True):
    id: args.Word

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


@operation("tokens/create", guard=any_token)
def create_token(command: CreateToken, tx: Tx) -> Token:
    """Make a token. Its secret is shown only now."""
    tx.lock(TOKENS_LOCK)
    id, expires_at = token_id(command.digest), command.ttl and tx.now + command.ttl
    if tx.get(TokenRow, id):
        raise KeyConflict("A token with that digest exists. Make a new one at random.")
    row = TokenRow(
        id=id,
        digest=command.digest,
        actor=command.actor,
        allow=command.allow,
        note=command.note,
        ancestors=(),
        delegations=(),
        created_by=tx.caller.actor,
        created_at=tx.now,
        expires_at=expires_at,
    )
    if lead := tx.token:
        row = _minted(tx, row, lead)
    tx.put(row)
    data = {"allow": row.allow, "expires_at": maybe_datetime(row.expires_at)}
    tx.emit(TOKEN_CREATED, row.actor, data, row.id)
    return token_info(tx, row)


@operation(None)
def create_first_token(command: CreateFirstToken, tx: Tx) -> Token | None:
    tx.lock(TOKENS_LOCK)
    if any(row.scope.is_admin for row in list(tx.stream(AllTokens()))):
        return None
    note = "made at the server's first start"
    return create_token(CreateToken(ADMIN, (ADMIN,), None, note, command.digest), tx)


@operation("tokens/revoke", guard=guard_own_token, queue="stop")
def revoke_token(command: RevokeToken, tx: Tx) -> Token:
    """Revoke a token, and all the tokens that were made with it."""
    tx.lock(LEDGER_LOCK)  # Once this has answered, nothing of that token is still in flight.
    row = find_token(tx, command.id)
    if row.revoked_at is None:
        tx.put(row := replace(row, revoked_at=tx.now))
        tx.emit(TOKEN_REVOKED, row.actor, {}, row.id)
    return token_info(tx, row)


def _minted(tx: Tx, row: TokenRow, lead: TokenRow) -> TokenRow:
    if row.scope.is_admin:
        raise lead.scope.refusal("Only an admin can make an admin's token")
    for permission in row.scope.permissions:
        lead.scope.require(*permission)
    if len(lead.ancestors) >= MAX_ANCESTORS:
        raise Forbidden(f"Tokens can be minted from each other at most {MAX_ANCESTORS} deep.")
    below = row.actor != lead.actor and is_under(row.actor, lead.actor)
    actor = row.actor if below else parse_actor(f"{lead.actor}/{row.actor}")
    if tx.scan(_TokenOfAnother(actor, lead.actor)):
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
    if (
        place is None
        or place.delegation is None
        or not lead.may_take_room_in(place.path, place.delegations)
    ):
        raise Forbidden(
            f"A worker's token can spend only in a delegation, and {path} isn't one. "
            "Delegate an amount first, and name its path."
        )
    return place.delegation


class ListTokens(Listing[list[Token]], frozen=True):
    actor: args.Word | None
    limit: int | None

    @staticmethod
    def position(item: Token) -> str:
        return item.id


@operation("tokens/list", guard=any_token)
def list_tokens(query: ListTokens, tx: Tx) -> list[Token]:
    """List tokens, without their secrets."""
    own = tx.token
    rows = tx.stream(AllTokens(query.actor, query.after, None if own else query.limit))
    seen = (row for row in rows if own is None or own.id in (row.id, *row.ancestors))
    return [token_info(tx, row) for row in list(islice(seen, query.limit))]
