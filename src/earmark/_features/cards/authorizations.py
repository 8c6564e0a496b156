"""Folds reports into one row per authorization, and keeps its holds at what that row owes."""

from msgspec.structs import asdict, replace

from earmark._budgets.expiry import lapse
from earmark._budgets.rows import OPEN_STATES, HoldRow
from earmark._core.rows import Tx
from earmark._core.values.amounts import Units
from earmark._features.cards.accounts import (
    account_of,
    account_of_hold,
    change_terms,
    obstacle,
    open_hold,
    release_hold,
    subject_of,
    with_deadline,
)
from earmark._features.cards.events import ALERT_CARD_UNAPPROVED, ALERT_CARD_UNBOOKED, CARD_REPORTED
from earmark._features.cards.reservations import adopt, let_go, reservation_for
from earmark._features.cards.rows import AuthRow, HoldsOf, Purchase, Report


def auth_for(tx: Tx, card: str, purchase: Purchase) -> AuthRow:
    at = min(purchase.at, tx.now)
    new = AuthRow(card, purchase.id, purchase.currency, purchase.merchant, at)
    return tx.get(AuthRow, card, purchase.id) or new


def is_news(auth: AuthRow, report: Report) -> bool:
    return report.recency > auth.report.recency


def fold(tx: Tx, auth: AuthRow, report: Report) -> bool:
    """Whether the report was news."""
    if not is_news(auth, report):
        return False
    tx.put(replace(auth, **asdict(report)))
    data = auth.facts(report.amount) | {"state": report.state, "decisions": report.decisions}
    tx.emit(CARD_REPORTED, subject_of(tx, auth.card), data)
    return True


def holds_of(tx: Tx, auth: AuthRow) -> list[HoldRow]:
    """Oldest first. There are several after a partial capture, or growth in a new period."""
    found = sorted(tx.scan(HoldsOf(auth.card, auth.id)), key=lambda h: (h.granted_at, h.id))
    return [lapse(tx, hold, account_of_hold(tx, hold).place) for hold in found]


def holds_or_reservation(tx: Tx, auth: AuthRow, amount: Units) -> tuple[AuthRow, list[HoldRow]]:
    holds = holds_of(tx, auth)
    if not holds and not auth.captured and (found := reservation_for(tx, auth, amount, auth.at)):
        auth, adopted = adopt(tx, auth, found)
        return auth, [adopted]
    return auth, holds


def still_open(holds: list[HoldRow]) -> list[HoldRow]:
    return [hold for hold in holds if hold.state in OPEN_STATES]


def follow(tx: Tx, auth: AuthRow) -> None:
    """The issuer has the last word, so this takes room whether or not there is any."""
    owed = auth.owed
    auth, holds = holds_or_reservation(tx, auth, owed) if owed else (auth, holds_of(tx, auth))
    open_holds = still_open(holds)
    held = sum(hold.amount for hold in open_holds)
    unheld = False
    if owed > held:
        unheld = not _force(tx, auth, holds, owed - held)
    elif owed or auth.awaits_capture:
        # An agent that reserved more than was asked for may expect a tip or an increment.
        is_reservation = not auth.captured and any(hold.owners for hold in open_holds)
        wanted = max(owed or held, auth.reserved if is_reservation else 0)
        _lower(tx, auth, open_holds, held - wanted)
    else:
        for hold in open_holds:
            let_go(tx, auth, hold)
    for hold in still_open(tx.scan(HoldsOf(auth.card, auth.id))):
        if hold.on_expire == "release":
            change_terms(tx, hold, with_deadline(tx, hold, auth))
    if unheld != auth.unheld:
        tx.put(replace(auth, unheld=unheld))


def _force(tx: Tx, auth: AuthRow, holds: list[HoldRow], extra: Units) -> bool:
    if (account := account_of(tx, auth, holds)) is None:
        if not auth.unheld:
            data = auth.facts(extra) | {"reason": obstacle(tx, auth.card, auth.currency)}
            tx.emit(ALERT_CARD_UNBOOKED, subject_of(tx, auth.card), data)
        return False
    if open_holds := still_open(holds):
        resize(tx, auth, open_holds[-1], extra)
    else:
        open_hold(tx, account, auth, extra, holds[-1].granted_at if holds else auth.at)
    tx.emit(ALERT_CARD_UNAPPROVED, account.place.path, auth.facts(extra))
    return True


def _lower(tx: Tx, auth: AuthRow, holds: list[HoldRow], excess: Units) -> None:
    for hold in reversed(holds):
        if excess <= 0:
            return
        if excess >= hold.amount:
            release_hold(tx, hold)
        else:
            resize(tx, auth, hold, -excess)
        excess -= hold.amount


def resize(tx: Tx, auth: AuthRow, hold: HoldRow, delta: Units) -> None:
    change_terms(tx, hold, with_deadline(tx, replace(hold, amount=hold.amount + delta), auth))
