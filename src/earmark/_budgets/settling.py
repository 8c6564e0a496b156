"""Recording what happened: commit, release, doubt, adjust and book. No limit refuses these."""

from typing import Self

from msgspec.structs import replace

from earmark._budgets.access import guard_settling, require_spending, visible_hold
from earmark._budgets.also import Also, locks_of, place_for_spend
from earmark._budgets.card_holds import leave_to_card, refuse_unless_reserved
from earmark._budgets.corrections import Correction, precedes_a_refund, recount_corrections
from earmark._budgets.counting import Move, post
from earmark._budgets.events import (
    ALERT_HOLD_IN_DOUBT,
    ALERT_OVERAGE,
    HOLD_ADJUSTED,
    HOLD_BILLED,
    HOLD_COMMITTED,
    HOLD_DOUBTED,
    HOLD_RELEASED,
    HOLD_RESTORED,
    SPEND_BOOKED,
    commit_facts,
)
from earmark._budgets.expiry import lapse
from earmark._budgets.follow_ups import follow_up_budgets
from earmark._budgets.holds import NewHold, OnHold, Release, description, new_row, refuse_other_use
from earmark._budgets.keys import is_repeat
from earmark._budgets.metered.ids import refuse_if_metered
from earmark._budgets.padding import note_outcome
from earmark._budgets.places import Place, find_hold, hold_under, lock_tree, payer_at, place_of_hold
from earmark._budgets.refund_check import refuse_foreign_refund
from earmark._budgets.rows import OPEN_STATES, EnvelopeRow, HoldRow
from earmark._budgets.unconfirmed import (
    Reported,
    alert_unconfirmed,
    refuse_usage_beyond_reach,
    unconfirmed_part,
)
from earmark._budgets.usage.counting import note_booked
from earmark._core import args
from earmark._core.operations import FOLLOW_UPS, WRITE_CHECKS, operation
from earmark._core.results import HoldInfo
from earmark._core.rows import Locks, TokenRow, Tx
from earmark._core.values.amounts import Units, amount_text, show_units
from earmark._core.values.times import DAY, Micros, show_time, to_datetime
from earmark.errors import AlreadySettled, EarmarkError, Invalid

# For every operation, since effects, cards, metered holds and bills change spend too.
FOLLOW_UPS.append(follow_up_budgets)
WRITE_CHECKS.extend((refuse_foreign_refund, refuse_usage_beyond_reach))


class Commit(OnHold, frozen=True, tag="Commit"):
    may_be_spooled = True

    actual: args.Amount | None
    """None books the amount held, as an estimate."""
    only_own: bool = False
    estimated: bool = False
    """`actual` is an estimate too, which a later commit may replace."""
    reason: args.Note | None = None

    def repeats_safely(self) -> bool:
        return True

    def without_managing(self) -> Self:
        return replace(self, only_own=True)


class Doubt(OnHold, frozen=True, tag="Doubt"):
    may_be_spooled = True

    cause: args.Word = "an unknown outcome"
    """The exception's class. Its message stays out of the journal, as it may hold a secret."""

    def must_not_come_late(self) -> bool:
        return True  # It could meet the key's next attempt.


class Adjust(OnHold, frozen=True):
    actual: args.SignedAmount
    reason: args.Note | None


class Refund(OnHold, frozen=True):
    amount: args.Amount | None
    """None gives back all that it still counts."""
    key: args.Key | None
    reason: args.Note | None


class Book(NewHold, frozen=True, tag="Book"):
    may_be_spooled = True

    amount: args.SignedAmount
    at: args.Moment | None = None
    also: Also = ()

    def own_locks(self) -> Locks:
        return locks_of(self.also)

    def described(self) -> str:
        return f"the book for {self.path}"

    def dated(self, now: Micros) -> Self:
        return replace(self, at=now) if self.at is None else self

    def without_managing(self) -> Self | None:
        return self if self.amount >= 0 else None

    def after_refusal(self, error: EarmarkError) -> Self:
        """A clock was wrong if it is dated ahead, but the money is spent."""
        is_ahead = self.at is not None and isinstance(error, Invalid) and error.field == "at"
        return replace(self, at=None) if is_ahead else self


@operation("commit", guard=guard_settling, rate_limited=False)
def commit(command: Commit, tx: Tx) -> HoldInfo:
    """Record what a hold spent; without `actual`, as an estimate."""
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id, command.only_own)
    actual, is_exact = command.actual, command.actual is not None and not command.estimated
    if hold.card:
        hold = leave_to_card(tx, hold, place)
    elif hold.state != "committed" or (is_exact and hold.estimated):
        hold, spent = lapse(tx, hold, place), hold.amount if actual is None else actual
        if hold.billed is not None:
            spent, hold = max(spent, hold.billed), replace(hold, unbilled=spent)
        hold = _settle_as_stated(
            tx, hold, place, spent, estimated=not is_exact, reason=command.reason
        )
    elif is_exact and actual is not None and hold.billed_final:
        # It counts if the bill is replaced or removed. What came before may have been an estimate.
        own = actual - _unconfirmed_part(tx, place, hold, actual - (hold.actual or 0))
        if hold.unbilled is None or own > hold.unbilled:
            tx.put(hold := replace(hold, unbilled=own))
    elif is_exact and actual not in (hold.stated, hold.unbilled):
        raise _already_committed(tx, hold, place)
    return hold.info(place.unit, tx.now)


def match_bill(
    tx: Tx,
    id: str,
    billed: Units | None,
    *,
    final: bool,
    source: str,
    corrections: list[Correction] | None = None,
) -> HoldRow:
    """Make a hold count what bills say that it cost in all; None if they no longer name it.

    Until they are final they only raise it, and a hold whose agent is at work stays open.
    A rule that matches several gathers `corrections`, and ends with `recount_corrections`.
    """
    hold, place = find_hold(tx, id)
    final = final and billed is not None
    if (hold.billed, hold.billed_final) == (billed, final):
        return hold
    before = lapse(tx, hold, place)
    if not (billed or final or before.billed is not None or before.state == "committed"):
        return before
    own = before.actual if before.billed is None else before.unbilled
    if final and before.estimated and own == before.covered:
        own = None  # A final hold is no estimate, so this is how it still awaits its commit.
    hold = replace(before, billed=billed, billed_final=final, doubted=True)
    if (before.billed is None) != (billed is None):  # A matched hold is compared by itself.
        note_booked(tx, place, before, -(before.actual or 0))
        note_booked(tx, place, hold, before.actual or 0)
    tx.put(hold := replace(hold, unbilled=None if billed is None else own))
    data = {"billed": None if billed is None else amount_text(billed), "final": final}
    tx.emit(HOLD_BILLED, hold.envelope, data | {"source": source}, id)
    is_at_work = hold.state == "held" and (billed or 0) <= hold.amount and not final
    if is_at_work or (billed is None and hold.state != "committed"):
        return hold
    estimated = not final and (hold.estimated or own is None)
    if own is None:
        own = hold.covered if hold.state == "committed" else hold.held
    actual = (billed or 0) if final else max(own, billed or 0)
    unconfirmed = max(0, (hold.stated or 0) - actual) if hold.unconfirmed and not final else 0
    if (hold.actual, hold.estimated, hold.unconfirmed) == (actual, estimated, unconfirmed):
        return hold
    return settle(
        tx,
        hold,
        place,
        actual,
        estimated=estimated,
        unconfirmed=unconfirmed,
        correction=Adjust(id, None, actual, f"billed by {source}"),
        later=corrections,
    )


def _guard_adjust(command: Adjust | Refund, tx: Tx, token: TokenRow) -> None:
    token.scope.require("manage", visible_hold(tx, token, command.id)[0].envelope)


@operation("holds/adjust", guard=_guard_adjust)
def adjust(command: Adjust, tx: Tx) -> HoldInfo:
    """Correct what a hold has booked."""
    hold, place = find_hold(tx, command.id)
    if hold.state == "held":
        refuse_if_metered(hold.id)
    is_refund = hold.requested < 0
    if command.actual and (command.actual < 0) != is_refund:
        raise Invalid(
            f"{hold.id} is {'a refund' if is_refund else 'spend'}, and a correction can't change "
            "its sign. Adjust it to 0 and book the rest.",
            field="actual",
        )
    if (hold.actual, hold.estimated, hold.unconfirmed) != (command.actual, False, 0):
        hold = lapse(tx, hold, place)
        if hold.billed is not None:
            hold = replace(hold, unbilled=command.actual)
        hold = _settle_as_stated(
            tx, hold, place, command.actual, estimated=False, correction=command
        )
    return hold.info(place.unit, tx.now)


@operation("holds/refund", guard=_guard_adjust)
def refund(command: Refund, tx: Tx) -> HoldInfo:
    """Give back what a hold has spent, or a part of it, to the period and credits that paid."""
    hold, place = find_hold(tx, command.id)
    part = "all" if command.amount is None else amount_text(command.amount)
    if is_repeat(tx, place.root, command.key, f"a refund of {part} of {hold.id}"):
        return hold.info(place.unit, tx.now, replayed=True)
    if (spent := hold.stated) is None or hold.requested < 0:
        state = "a refund" if hold.requested < 0 else hold.info(place.unit, tx.now).state
        raise Invalid(f"{hold.id} is {state}. Only committed spend can be refunded.", field="id")
    amount = spent if command.amount is None else command.amount
    if amount > spent:
        raise Invalid(
            f"{hold.id} counts {show_units(spent, place.unit)} {place.unit}, so no more than that "
            "can be refunded.",
            field="amount",
        )
    return adjust(Adjust(hold.id, None, spent - amount, command.reason or "refund"), tx)


def _settle_as_stated(
    tx: Tx,
    hold: HoldRow,
    place: Place,
    stated: Units,
    *,
    estimated: bool,
    correction: Adjust | None = None,
    reason: str | None = None,
) -> HoldRow:
    counted = max(hold.held + (hold.actual or 0), hold.billed or 0)
    if part := _unconfirmed_part(tx, place, hold, stated - counted):
        hold = replace(hold, unbilled=hold.unbilled and min(hold.unbilled, stated - part))
    return settle(
        tx,
        hold,
        place,
        stated - part,
        estimated=estimated,
        unconfirmed=part,
        correction=correction,
        reason=reason,
    )


def _unconfirmed_part(tx: Tx, place: Place, hold: HoldRow, uncovered: Units) -> Units:
    if hold.requested < 0 or tx.token is None:
        return 0
    spend = Reported(uncovered, hold.granted_at, hold.payer, hold.unconfirmed, hold.is_booking)
    return unconfirmed_part(tx, tx.token, place, spend)


def settle(
    tx: Tx,
    before: HoldRow,
    place: Place,
    actual: Units,
    *,
    estimated: bool,
    unconfirmed: Units = 0,
    correction: Adjust | None = None,
    reason: str | None = None,
    later: list[Correction] | None = None,
) -> HoldRow:
    first = before.state != "committed"
    covered = before.held if first else before.covered
    overage = 0 if before.is_booking else max(0, actual - covered)
    hold = replace(
        before,
        state="committed",
        actual=actual,
        estimated=estimated,
        covered=covered,
        overage=overage,
        unconfirmed=unconfirmed,
        settled_at=tx.now,
        refunds_before=place.envelopes[0].refunds if first else before.refunds_before,
    )
    if first or before.estimated:
        note_outcome(tx, place, hold)
    tx.put(hold)
    data = commit_facts(hold, estimated=estimated)
    if correction is not None:
        data["reason"] = correction.reason
    elif reason is not None:
        data["reason"] = reason
    tx.emit(HOLD_ADJUSTED if correction else HOLD_COMMITTED, hold.envelope, data, hold.id)
    if unconfirmed > before.unconfirmed:
        alert_unconfirmed(tx, hold, place.unit)
    elif overage > before.overage:
        data = {"overage": amount_text(overage), "actual": amount_text(actual), "unit": place.unit}
        tx.emit(ALERT_OVERAGE, hold.envelope, data, hold.id)
    spent = actual - (before.actual or 0)
    note_booked(tx, place, hold, spent)
    if spent and precedes_a_refund(before, place):
        if later is None:
            recount_corrections(tx, [Correction(place, hold, spent)])
        else:
            later.append(Correction(place, hold, spent))
        spent = 0
    changes = spent, -before.held, overage - before.overage, unconfirmed - before.unconfirmed
    post(tx, place, Move(hold.granted_at, hold.payer, *changes))
    return hold


@operation("release", guard=guard_settling, rate_limited=False)
def release(command: Release, tx: Tx) -> HoldInfo:
    """Give a hold's room back, as nothing was spent."""
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id, command.only_own)
    if hold.auth:
        refuse_unless_reserved(hold)
        return hold.info(place.unit, tx.now)
    if hold.state == "committed":
        raise _already_committed(tx, hold, place)
    hold = lapse(tx, hold, place)
    if hold.state not in OPEN_STATES or command.attempt not in (None, *hold.owners[-1:]):
        return hold.info(place.unit, tx.now)
    if command.only_undo_replay or (command.keeps_doubt and hold.doubted and hold.attempt > 1):
        state = "in_doubt" if hold.doubted else hold.state
        hold = replace(hold, state=state, owners=hold.owners[:-1])
        tx.emit(HOLD_RESTORED, hold.envelope, {"state": state}, hold.id)
    else:
        hold = replace(hold, state="released", settled_at=tx.now)
        post(tx, place, Move(hold.granted_at, hold.payer, held=-hold.amount))
        data = {"amount": amount_text(hold.amount)}
        data |= {"reason": command.reason} if command.reason else {}
        tx.emit(HOLD_RELEASED, hold.envelope, data, hold.id)
        if hold.billed:  # Whatever its agent believes, a bill has shown that much spend.
            hold = settle(tx, hold, place, hold.billed, estimated=True)
    tx.put(hold)
    return hold.info(place.unit, tx.now)


@operation("holds/doubt", guard=guard_settling, rate_limited=False)
def doubt(command: Doubt, tx: Tx) -> HoldInfo:
    """Keep a hold's room until it is known what it spent."""
    return leave_in_doubt(command, tx, alerts=True)


def leave_in_doubt(command: Doubt, tx: Tx, *, alerts: bool) -> HoldInfo:
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id)
    hold = lapse(tx, hold, place)  # Its alert must not depend on whether a sweep came first.
    if hold.card:
        return hold.info(place.unit, tx.now)
    if hold.state == "expired" and _unconfirmed_part(tx, place, hold, hold.amount):
        # Doubt would take that room from every level above, on the token's word alone.
        hold = _settle_as_stated(tx, hold, place, hold.amount, estimated=True)
    elif hold.state in ("held", "expired"):
        if hold.state == "expired":
            # The money may be gone, so it takes its room again whether or not that fits.
            post(tx, place, Move(hold.granted_at, hold.payer, held=hold.amount))
        hold = replace(hold, state="in_doubt", doubted=True, cause=command.cause)
        tx.put(hold)
        data = {"amount": amount_text(hold.amount), "cause": command.cause}
        tx.emit(HOLD_DOUBTED, hold.envelope, data, hold.id)
        if alerts:
            tx.emit(ALERT_HOLD_IN_DOUBT, hold.envelope, data | {"unit": place.unit}, hold.id)
    return hold.info(place.unit, tx.now)


def _guard_book(command: Book, tx: Tx, token: TokenRow) -> None:
    for path in (command.path, *command.also):
        require_spending(tx, token, path, "manage" if command.amount < 0 else "spend")


@operation("book", guard=_guard_book, rate_limited=False)
def book(command: Book, tx: Tx) -> HoldInfo:
    """Record spend that has happened. A negative amount is a refund."""
    id, earlier = hold_under(tx, command.path, command.key)
    if earlier is not None:  # The settings may have changed since, and they don't matter to it.
        place = place_of_hold(tx, earlier)
        refuse_other_use(tx, command, earlier, place, booking=True)
        return earlier.info(place.unit, tx.now, replayed=command.key is not None)
    place = place_for_spend(tx, command.path, command.labels, command.also, has_happened=True)
    if command.amount < 0 and tx.token:
        _require_managing_others(tx.token, place)
    at = tx.now if command.at is None else command.at
    if at > tx.now + DAY:
        raise Invalid(
            f"A booking is spend that has happened, and {show_time(at, tx.now)} is over a day "
            "ahead. Check the date, or reserve the amount instead.",
            field="at",
        )
    hold = new_row(tx, command, id, place, payer_at(tx, place), command.amount)
    if part := _unconfirmed_part(tx, place, replace(hold, granted_at=at), hold.amount):
        hold = replace(hold, unconfirmed=part)
    return enter_booking(tx, place, hold, at).info(place.unit, tx.now)


def _require_managing_others(token: TokenRow, place: Place) -> None:
    for path in place.also_paths:
        if not token.scope.allows("manage", path):
            raise token.scope.refusal(
                f"This would free room in {path} too, which others share. Refund the hold that "
                f"paid instead. A negative booking needs manage:{path}"
            )


def enter_booking(tx: Tx, place: Place, new: HoldRow, at: Micros) -> HoldRow:
    root, spent = tx.need(EnvelopeRow, place.root), new.amount - new.unconfirmed
    hold = replace(
        new,
        state="committed",
        granted_at=at,
        actual=spent,
        settled_at=tx.now,
        refunds_before=root.refunds,
    )
    tx.put(hold)
    if hold.amount < 0:
        lock_tree(tx, root.path)
        tx.put(replace(root, refunds=root.refunds + 1))
    note_booked(tx, place, hold, spent)
    tx.emit(SPEND_BOOKED, hold.envelope, {**description(hold), "at": to_datetime(at)}, hold.id)
    if hold.unconfirmed:
        alert_unconfirmed(tx, hold, place.unit)
    post(tx, place, Move(at, hold.payer, spent, unconfirmed=hold.unconfirmed))
    return hold


def _already_committed(tx: Tx, hold: HoldRow, place: Place) -> AlreadySettled:
    return AlreadySettled(
        f"Hold {hold.id} is already committed at {show_units(hold.stated or 0, place.unit)} "
        f"{place.unit}. If that is wrong, correct it with `earmark adjust {hold.id} AMOUNT`.",
        hold=hold.info(place.unit, tx.now),
    )
