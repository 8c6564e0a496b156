"""Recording what happened: commit, release, doubt, adjust and book. No limit refuses these."""

from typing import Any

from msgspec.structs import replace

from earmark._results import HoldInfo
from earmark._rules.base import Tx
from earmark._rules.budgets.card_holds import leave_to_card, refuse_unless_reserved
from earmark._rules.budgets.corrections import Correction, precedes_a_refund, recount_spend
from earmark._rules.budgets.counting import Move, post
from earmark._rules.budgets.expiry import lapse
from earmark._rules.budgets.holds import NewHold, OnHold, description, new_row, refuse_other_use
from earmark._rules.budgets.padding import note_outcome
from earmark._rules.budgets.places import (
    Place,
    find_hold,
    find_place,
    hold_under,
    lock_tree,
    payer_at,
)
from earmark._rules.budgets.rows import OPEN_STATES, EnvelopeRow, HoldRow
from earmark._rules.budgets.usage import note_booked
from earmark._rules.metered.ids import refuse_if_metered
from earmark._values.amounts import Units, amount_text, show_units
from earmark._values.times import DAY, Micros, show_time, to_datetime
from earmark.errors import AlreadySettled, Invalid


class Commit(OnHold, frozen=True):
    actual: Units | None
    """None books the amount held, as an estimate."""
    only_own: bool = False

    def repeats_safely(self) -> bool:
        return True


class Release(OnHold, frozen=True):
    attempt: int | None
    only_undo_replay: bool = False
    keeps_doubt: bool = False
    """That this attempt did nothing says nothing about an earlier one."""
    only_own: bool = False

    def repeats_safely(self) -> bool:
        return self.attempt is not None


class Doubt(OnHold, frozen=True):
    cause: str
    """The exception's class. Its message stays out of the journal, as it may hold a secret."""


class Adjust(OnHold, frozen=True):
    actual: Units
    reason: str | None


class Book(NewHold, frozen=True):
    at: Micros | None


def commit(command: Commit, tx: Tx) -> HoldInfo:
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id, command.only_own)
    actual = command.actual
    if hold.card:
        hold = leave_to_card(tx, hold, place)
    elif hold.state != "committed" or (actual is not None and hold.estimated):
        hold, spent = lapse(tx, hold, place), hold.amount if actual is None else actual
        if hold.billed is not None:
            spent, hold = max(spent, hold.billed), replace(hold, unbilled=spent)
        hold = settle(tx, hold, place, spent, estimated=actual is None)
    elif actual not in (None, hold.actual, hold.unbilled) and not hold.billed_final:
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
    hold = replace(before, billed=billed, billed_final=final, doubted=True)
    if (before.billed is None) != (billed is None):  # A matched hold is compared by itself.
        note_booked(tx, place, before, -(before.actual or 0))
        note_booked(tx, place, hold, before.actual or 0)
    tx.put(hold := replace(hold, unbilled=None if billed is None else own))
    data = {"billed": None if billed is None else amount_text(billed), "final": final}
    tx.emit("hold.billed", hold.envelope, data | {"source": source}, id)
    is_at_work = hold.state == "held" and (billed or 0) <= hold.amount and not final
    if is_at_work or (billed is None and hold.state != "committed"):
        return hold
    if own is None:
        own = hold.covered if hold.state == "committed" else hold.held
    actual = (billed or 0) if final else max(own, billed or 0)
    estimated = not final and (hold.estimated or hold.state != "committed")
    if (hold.actual, hold.estimated) == (actual, estimated):
        return hold
    reason = Adjust(id, None, actual, f"billed by {source}")
    return settle(
        tx, hold, place, actual, estimated=estimated, correction=reason, later=corrections
    )


def adjust(command: Adjust, tx: Tx) -> HoldInfo:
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
    if (hold.actual, hold.estimated) != (command.actual, False):
        hold = lapse(tx, hold, place)
        if hold.billed is not None:
            hold = replace(hold, unbilled=command.actual)
        hold = settle(tx, hold, place, command.actual, estimated=False, correction=command)
    return hold.info(place.unit, tx.now)


def settle(
    tx: Tx,
    before: HoldRow,
    place: Place,
    actual: Units,
    *,
    estimated: bool,
    correction: Adjust | None = None,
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
        settled_at=tx.now,
        refunds_before=place.envelopes[0].refunds if first else before.refunds_before,
    )
    if first or before.estimated:
        note_outcome(tx, place, hold)
    tx.put(hold)
    data: dict[str, Any] = {"actual": amount_text(actual), "estimated": estimated}
    if correction is not None:
        data["reason"] = correction.reason
    tx.emit("hold.adjusted" if correction else "hold.committed", hold.envelope, data, hold.id)
    if overage > before.overage:
        data = {"overage": amount_text(overage), "actual": amount_text(actual), "unit": place.unit}
        tx.emit("alert.overage", hold.envelope, data, hold.id)
    spent = actual - (before.actual or 0)
    note_booked(tx, place, hold, spent)
    needs_recount = bool(spent) and precedes_a_refund(before, place)
    if later is not None:
        later.append(Correction(place, hold, spent, posted=not needs_recount))
    elif needs_recount:
        recount_spend(tx, place, hold, spent)
    if needs_recount:
        spent = 0
    post(
        tx, place, Move(hold.granted_at, hold.payer, spent, -before.held, overage - before.overage)
    )
    return hold


def release(command: Release, tx: Tx) -> HoldInfo:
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
    if command.only_undo_replay or (command.keeps_doubt and hold.doubted):
        state = "in_doubt" if hold.doubted else hold.state
        hold = replace(hold, state=state, owners=hold.owners[:-1])
        tx.emit("hold.restored", hold.envelope, {"state": state}, hold.id)
    elif hold.billed:  # Whatever its agent believes, a bill has shown that much spend.
        hold = settle(tx, replace(hold, unbilled=0), place, hold.billed, estimated=False)
    else:
        hold = replace(hold, state="released", settled_at=tx.now)
        post(tx, place, Move(hold.granted_at, hold.payer, held=-hold.amount))
        tx.emit("hold.released", hold.envelope, {"amount": amount_text(hold.amount)}, hold.id)
    tx.put(hold)
    return hold.info(place.unit, tx.now)


def doubt(command: Doubt, tx: Tx) -> HoldInfo:
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id)
    hold = lapse(tx, hold, place)  # Its alert must not depend on whether a sweep came first.
    if hold.state in ("held", "expired") and not hold.card:
        if hold.state == "expired":
            # The money may be gone, so it takes its room again whether or not that fits.
            post(tx, place, Move(hold.granted_at, hold.payer, held=hold.amount))
        hold = replace(hold, state="in_doubt", doubted=True)
        tx.put(hold)
        data = {"amount": amount_text(hold.amount), "cause": command.cause}
        tx.emit("hold.doubted", hold.envelope, data, hold.id)
    return hold.info(place.unit, tx.now)


def book(command: Book, tx: Tx) -> HoldInfo:
    place = find_place(tx, command.path)
    id, earlier = hold_under(tx, command.path, command.key)
    if earlier is not None:
        refuse_other_use(tx, command, earlier, place, booking=True)
        return earlier.info(place.unit, tx.now, replayed=command.key is not None)
    at = tx.now if command.at is None else command.at
    if at > tx.now + DAY:
        raise Invalid(
            f"A booking is spend that has happened, and {show_time(at, tx.now)} is over a day "
            "ahead. Check the date, or reserve the amount instead.",
            field="at",
        )
    hold = new_row(tx, command, id, place, payer_at(tx, place), command.amount)
    return enter_booking(tx, place, hold, at).info(place.unit, tx.now)


def enter_booking(tx: Tx, place: Place, new: HoldRow, at: Micros) -> HoldRow:
    root = tx.need(EnvelopeRow, place.root)
    hold = replace(
        new,
        state="committed",
        granted_at=at,
        actual=new.amount,
        settled_at=tx.now,
        refunds_before=root.refunds,
    )
    tx.put(hold)
    if hold.amount < 0:
        lock_tree(tx, root.path)
        tx.put(replace(root, refunds=root.refunds + 1))
    note_booked(tx, place, hold, hold.amount)
    tx.emit("spend.booked", hold.envelope, {**description(hold), "at": to_datetime(at)}, hold.id)
    post(tx, place, Move(at, hold.payer, spent=hold.amount))
    return hold


def _already_committed(tx: Tx, hold: HoldRow, place: Place) -> AlreadySettled:
    return AlreadySettled(
        f"Hold {hold.id} is already committed at {show_units(hold.actual or 0, place.unit)} "
        f"{place.unit}. If that is wrong, correct it with `earmark adjust {hold.id} AMOUNT`.",
        hold=hold.info(place.unit, tx.now),
    )
