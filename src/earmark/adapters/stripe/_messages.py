"""Turns Stripe's events into commands, and a grant into the answer that Stripe takes."""

from typing import Any, TypeVar

import msgspec

from earmark._rules.cards.authorizing import Authorize
from earmark._rules.cards.news import TakeNews
from earmark._rules.cards.rows import AuthState, Purchase, Report, TransactionRow
from earmark._values.amounts import ONE, Units
from earmark._values.times import SECOND
from earmark.adapters.stripe._currencies import minor_unit
from earmark.adapters.stripe._objects import (
    Authorization,
    Event,
    Expanded,
    Heading,
    Merchant,
    Transaction,
)
from earmark.errors import Invalid

T = TypeVar("T")

ANSWER_HEADERS = {"stripe-version": "2026-12-16.endive"}
DECLINE = {"approved": False}

_FUEL_PUMP = "5542"
_FULL_TANK = 100 * ONE
_ENDED: dict[str, AuthState] = {"closed": "closed", "expired": "expired", "reversed": "reversed"}


def read_request(body: bytes) -> Authorize:
    is_request = _decoded(body, Heading).type == "issuing_authorization.request"
    event = _decoded(body, Event[Authorization]) if is_request else None
    if event is None or (asked := event.data.object.pending_request) is None:
        raise Invalid(
            "This endpoint takes only issuing_authorization.request. Send other events to "
            "/stripe/events.",
            field="type",
        )
    auth, step = event.data.object, minor_unit(asked.currency)
    cashback = asked.amount_details.cashback_amount if asked.amount_details else None
    is_increment = bool(auth.request_history or (auth.approved and auth.amount))
    return Authorize(
        _id(auth.card),
        _purchase(auth, asked.currency),
        event.id,
        asked.amount * step if is_increment else _at_risk(auth, asked.amount * step),
        so_far=_report(auth, event.created) if is_increment else None,
        at_least=max(1, cashback or 0) * step if asked.is_amount_controllable else None,
        step=step,
    )


def answer_to(request: Authorize, granted: Units | None) -> dict[str, Any]:
    if granted is None:
        return DECLINE
    if request.at_least is None or not granted:
        return {"approved": True}
    return {"approved": True, "amount": granted // request.step}


def read_event(body: bytes) -> TakeNews | None:
    """None for an event that moves no card's money."""
    match _decoded(body, Heading).type.partition("."):
        case "issuing_transaction", _, "created" | "updated":
            row = _transaction(_decoded(body, Event[Transaction]).data.object)
            return TakeNews(row.card, (row,))
        case "issuing_authorization", _, "created" | "updated" as change:
            event = _decoded(body, Event[Authorization])
            auth = event.data.object
            report = _report(auth, event.created if change == "updated" else 0)
            return TakeNews(_id(auth.card), _listed(auth), (_purchase(auth, auth.currency), report))
    return None


def _decoded(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise Invalid(f"This is no event of Stripe Issuing. {error}.", field="body") from None


def _purchase(auth: Authorization, currency: str) -> Purchase:
    return Purchase(auth.id, currency.upper(), _name(auth.merchant_data), auth.created * SECOND)


def _report(auth: Authorization, changed_at: int) -> Report:
    step = minor_unit(auth.currency)
    amount, decisions = auth.amount * step, max(1, len(auth.request_history))
    approvals = [each.amount * step for each in auth.request_history if each.approved]
    if not auth.approved and not approvals:
        return Report("declined", amount, decisions, changed_at * SECOND)
    state = _ENDED.get(auth.status, "pending")  # A status that is new to us keeps its room.
    if state == "pending":
        # Stripe doesn't say whether `amount` shrinks with a capture. This covers both.
        captured = sum(row.amount for row in _listed(auth) if row.is_capture)
        amount = _at_risk(auth, min(amount + captured, max(amount, sum(approvals))))
    return Report(state, amount, decisions, changed_at * SECOND)


def _at_risk(auth: Authorization, amount: Units) -> Units:
    """A fuel pump asks for 1, and Stripe lets it take 100."""
    is_pump = auth.merchant_data and auth.merchant_data.category_code == _FUEL_PUMP
    return _FULL_TANK if is_pump and amount == ONE else amount


def _listed(auth: Authorization) -> tuple[TransactionRow, ...]:
    rows = (_transaction(each) for each in auth.transactions if isinstance(each, Transaction))
    return tuple(row for row in rows if row.card == _id(auth.card))


def _transaction(given: Transaction) -> TransactionRow:
    spent = -given.amount * minor_unit(given.currency)
    return TransactionRow(
        given.id,
        _id(given.card),
        _id(given.authorization) if given.authorization else None,
        given.type != "refund" and spent > 0,
        spent,
        given.currency.upper(),
        _name(given.merchant_data),
        given.created * SECOND,
    )


def _id(reference: str | Expanded) -> str:
    return reference if isinstance(reference, str) else reference.id


def _name(merchant: Merchant | None) -> str | None:
    """A merchant chooses its name, and no name may keep its charge out of the ledger."""
    name = (merchant.name if merchant else None) or ""
    return "".join(c if c.isprintable() else " " for c in name[:100]).strip() or None
