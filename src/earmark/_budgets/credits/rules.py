"""Granting and revoking credits."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from earmark._budgets.credits.drawing import pay_what_is_owed, roll_over
from earmark._budgets.credits.events import CREDIT_GRANTED, CREDIT_REVOKED
from earmark._budgets.credits.results import Credit
from earmark._budgets.credits.rows import CreditRow, active_credits, credit_id, store_credit
from earmark._budgets.keys import other_use
from earmark._budgets.places import find_place, lock_tree, tree_locks
from earmark._budgets.rows import EnvelopeRow
from earmark._budgets.sweeping import sweep_first
from earmark._core import args
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, Scan, TokenRow, Tx, fields_set
from earmark._core.values.amounts import amount_text, show_units
from earmark._core.values.names import is_under
from earmark._core.values.times import Micros, maybe_datetime, show_time
from earmark.errors import Invalid, NotFound

MAX_ACTIVE = 1000
MAX_PRIORITY = 100
USUAL_PRIORITY = 50


class GrantCredit(Command[Credit], frozen=True):
    path: args.Envelope
    amount: args.Amount
    key: args.Key
    note: args.Note | None
    expires_at: args.Moment | None = None
    ttl: args.Duration | None = None
    priority: Annotated[int, Meta(ge=0, le=MAX_PRIORITY)] = USUAL_PRIORITY

    def __post_init__(self) -> None:
        if not self.amount:
            raise Invalid("A credit must be more than 0.", field="amount")
        if self.priority > MAX_PRIORITY:
            raise Invalid(f"priority is over the limit of {MAX_PRIORITY}.", field="priority")
        if self.ttl is not None and self.expires_at is not None:
            raise Invalid("Give expires_at or ttl, not both.", field="ttl")

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class RevokeCredit(Command[Credit], frozen=True):
    id: args.Word
    reason: args.Note | None

    def repeats_safely(self) -> bool:
        return True


class CreditsUnder(Scan[CreditRow], frozen=True):
    sql_name = "credits_under"
    returns = CreditRow
    standing = False

    path: str | None

    def matches(self, row: CreditRow, now: Micros) -> bool:
        return self.path is None or is_under(row.envelope, self.path)


@operation("credits/grant", guard=needs("manage", "path"))
def grant_credit(command: GrantCredit, tx: Tx) -> Credit:
    """Give an envelope a prepaid amount, which pays for spend beyond its cap."""
    lock_tree(tx, command.path)
    place = find_place(tx, command.path, create=True)
    id, envelope = credit_id(tx, place.root, command.key), place.home
    if earlier := tx.get(CreditRow, id):
        if (earlier.envelope, earlier.amount) == (place.path, command.amount):
            return earlier.info(place.unit, tx.now, replayed=True)
        terms = f"a credit of {show_units(earlier.amount, place.unit)} for {earlier.envelope}"
        is_seen = tx.token is None or tx.token.scope.sees("spend", earlier.envelope)
        raise other_use(command.key, terms if is_seen else "another credit")
    if place.delegations:
        raise Invalid(f"{place.path} is a delegation. Extend it instead.", field="envelope")
    if archived := next((each.path for each in place.envelopes if each.archived), None):
        raise Invalid(
            f"{archived} is archived, so it couldn't use a credit. Bring it back first.",
            field="envelope",
        )
    if envelope.cap is None:
        raise Invalid(
            f"{place.path} has no cap, so it would never draw on a credit. Give it one first; "
            "with a cap of 0, credits pay for everything.",
            field="envelope",
        )
    expires_at = tx.now + command.ttl if command.ttl else command.expires_at
    if expires_at is not None and expires_at <= tx.now:
        raise Invalid(
            f"The credit would have expired at {show_time(expires_at, tx.now)}. Check the date.",
            field="expires_at",
        )
    sweep_first(tx, place.path)
    roll_over(tx, envelope)
    if len(active_credits(tx, place.path)) >= MAX_ACTIVE:
        raise Invalid(f"An envelope has at most {MAX_ACTIVE:,} active credits.", field="envelope")
    tx.put(replace(envelope, has_credits=True))
    row = CreditRow(
        id=id,
        envelope=place.path,
        key=command.key,
        amount=command.amount,
        remaining=command.amount,
        priority=command.priority,
        granted_by=tx.caller.actor,
        granted_at=tx.now,
        expires_at=expires_at,
        note=command.note,
    )
    store_credit(tx, row)
    data = {"amount": amount_text(row.amount), "expires_at": maybe_datetime(expires_at)}
    tx.emit(CREDIT_GRANTED, place.path, data | fields_set(row, "key", "priority", "note"), id)
    pay_what_is_owed(tx, envelope)
    return tx.need(CreditRow, id).info(place.unit, tx.now)


def _guard_revoke_credit(command: RevokeCredit, tx: Tx, token: TokenRow) -> None:
    if not token.scope.allows("manage", _find(tx, command.id).envelope):
        raise token.scope.refusal(f"Revoking {command.id} needs manage: on its envelope")


@operation("credits/revoke", guard=_guard_revoke_credit)
def revoke_credit(command: RevokeCredit, tx: Tx) -> Credit:
    """Take back what is left of a credit. What it has paid for stays paid."""
    row = _find(tx, command.id)
    if row.key is None:
        raise Invalid("This is allowance that has rolled over, and no grant.", field="id")
    if not row.revoked:
        sweep_first(tx, row.envelope)
        store_credit(tx, row := replace(row, revoked=True))
        data = {"remaining": amount_text(row.remaining), "reason": command.reason}
        tx.emit(CREDIT_REVOKED, row.envelope, data, row.id)
    return row.info(tx.need(EnvelopeRow, row.envelope).unit, tx.now)


def _find(tx: Tx, id: str) -> CreditRow:
    row = tx.get(CreditRow, id)
    if row is None:
        raise NotFound(f"There is no credit {id}. See `earmark credits list --all`.", name=id)
    lock_tree(tx, row.envelope)
    return row
