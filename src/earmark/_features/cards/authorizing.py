"""The issuer's question, while the merchant waits: may this card pay that much?"""

from functools import partial

from msgspec.structs import replace

from earmark._budgets.admission import admit
from earmark._budgets.approvals import Purpose
from earmark._budgets.gauges import end_of_periods
from earmark._budgets.rows import HoldRow
from earmark._core.freezes import refuse_if_frozen
from earmark._core.operations import operation
from earmark._core.rows import Caller, Key, RunFirst, Tx
from earmark._core.values.amounts import Units, parse_amount, to_decimal
from earmark._features.cards.accounts import (
    Account,
    account_of,
    acting_for,
    obstacle,
    open_hold,
    subject_of,
)
from earmark._features.cards.authorizations import (
    auth_for,
    fold,
    follow,
    holds_of,
    is_news,
    resize,
    still_open,
)
from earmark._features.cards.events import CARD_APPROVED, CARD_DECLINED, CARD_WITHDRAWN
from earmark._features.cards.reservations import adopt, reservation_for
from earmark._features.cards.rows import Answer, AuthRow, CardRow, OnCard, Purchase, Report
from earmark.errors import Frozen, NeedsApproval, NoRoom, Outdated


class Authorize(OnCard[Units | None], frozen=True):
    """Answers with the amount granted, or with None to decline."""

    purchase: Purchase
    request: str
    amount: Units
    """For an increment, only the extra."""
    so_far: Report | None = None
    """For an increment, what the earlier requests came to."""
    at_least: Units | None = None
    """Set where the merchant takes a part, which must be a multiple of `step`."""
    step: Units = 1

    @property
    def position(self) -> int:
        return self.so_far.decisions if self.so_far else 0

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return (CardRow, self.card), (AuthRow, self.card, self.purchase.id)

    def repeats_safely(self) -> bool:
        return True


class NoteAnswer(OnCard[None], frozen=True):
    """Whether a grant went out in time. If not, the issuer was told no."""

    auth: str
    request: str
    sent: bool

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return (CardRow, self.card), (AuthRow, self.card, self.auth)

    def repeats_safely(self) -> bool:
        return True


class _Declined(Exception):
    """Its words go to the journal, where they must give away no other envelope's figures."""


@operation(None)
def authorize(command: Authorize, tx: Tx) -> Units | None:
    card = acting_for(tx, command.card)
    auth = auth_for(tx, command.card, command.purchase)
    if earlier := auth.answer_to(command.request):
        return earlier.granted
    if command.so_far and is_news(auth, command.so_far):
        raise RunFirst(partial(_follow_report, auth=auth, report=command.so_far, id=tx.request_id))
    try:
        if card and not card.enabled:
            raise _Declined("the card is disabled")
        if not auth.is_open or command.position < auth.decisions:
            raise _Declined("the issuer has decided already")
        return _grant(tx, command, auth)
    except _Declined as why:
        tx.put(_answered(auth, command, None))
        data = auth.facts(command.amount) | {"request": command.request, "reason": str(why)}
        tx.emit(CARD_DECLINED, subject_of(tx, auth.card), data)
        return None


def _follow_report(tx: Tx, auth: AuthRow, report: Report, id: str) -> None:
    """By itself, so that other trees and credits count it before more is granted."""
    acting_for(tx, auth.card)
    tx.request_id = f"{id} report"  # The ids of new holds are made from it.
    fold(tx, auth, report)
    follow(tx, tx.need(AuthRow, auth.card, auth.id))


def _grant(tx: Tx, command: Authorize, auth: AuthRow) -> Units:
    """Declines before it writes."""
    holds = holds_of(tx, auth) if tx.get(AuthRow, auth.card, auth.id) else []
    reservation = None
    if command.amount and not holds and not auth.captured:
        reservation = reservation_for(tx, auth, command.amount, tx.now)
        holds = [reservation] if reservation else []
    if (account := account_of(tx, auth, holds)) is None:
        raise _Declined(obstacle(tx, auth.card, auth.currency))
    tx.caller = Caller(account.actor, tx.caller.host, tx.caller.pid)
    held = sum(hold.amount for hold in still_open(holds))
    spare = held - auth.owed
    try:
        refuse_if_frozen(tx, account.place.path)
        granted = _what_fits(tx, command, account, held, spare)
    except (NoRoom, Frozen, Outdated) as refusal:
        why = {
            Frozen: "frozen",
            Outdated: "its usage source is stale",
            NeedsApproval: "it needs approval",
        }
        raise _Declined(why.get(type(refusal), "no room")) from None

    tx.put(auth := _answered(auth, command, granted))
    data = auth.facts(granted) | {"request": command.request}
    tx.emit(CARD_APPROVED, account.place.path, data)
    if reservation:
        auth, holds[0] = adopt(tx, auth, reservation)
    if granted > spare:
        _hold_more(tx, account, auth, still_open(holds), granted - spare)
    elif reservation:
        resize(tx, auth, holds[0], 0)
    return granted


def _what_fits(tx: Tx, command: Authorize, account: Account, held: Units, spare: Units) -> Units:
    def check(amount: Units) -> Units:
        if amount > spare:
            purpose = Purpose(command.purchase.id, command.card, account.kind, None, held)
            admit(tx, account.place, account.payer, amount - spare, purpose)
        return amount

    try:
        return check(command.amount)
    except NoRoom as refusal:
        part = (spare + parse_amount(refusal.available)) // command.step * command.step
        if command.at_least is None or part < command.at_least:
            raise
        return check(part)


def _hold_more(tx: Tx, account: Account, auth: AuthRow, holds: list[HoldRow], extra: Units) -> None:
    """The room was found in the periods of now, so that is where it must be taken."""
    place = account.place
    if holds and end_of_periods(place, holds[-1].granted_at) == end_of_periods(place, tx.now):
        resize(tx, auth, holds[-1], extra)
    else:
        open_hold(tx, account, auth, extra, tx.now)


def _answered(auth: AuthRow, command: Authorize, granted: Units | None) -> AuthRow:
    amount = to_decimal(granted or 0)
    answer = Answer(
        command.request, command.position, amount, "declined" if granted is None else "granted"
    )
    return replace(auth, answers=(*auth.answers, answer))


@operation(None)
def note_answer(command: NoteAnswer, tx: Tx) -> None:
    acting_for(tx, command.card)
    auth = tx.get(AuthRow, command.card, command.auth)
    before = auth.answer_to(command.request) if auth else None
    if auth is None or before is None or before.state in ("declined", "sent"):
        return  # Of two copies of one request, a yes that went out is the one that counts.
    after = replace(before, state="sent" if command.sent else "withdrawn")
    if after == before:
        return
    answers = tuple(after if each == before else each for each in auth.answers)
    tx.put(auth := replace(auth, answers=answers))
    if after.granted != before.granted:
        data = auth.facts(parse_amount(after.amount)) | {"request": command.request}
        tx.emit(CARD_APPROVED if command.sent else CARD_WITHDRAWN, subject_of(tx, auth.card), data)
    follow(tx, auth)
