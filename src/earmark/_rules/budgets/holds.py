"""Granting holds: reserve, replay and extend."""

from typing import Any, Literal

from msgspec.structs import replace

from earmark._results import HoldInfo
from earmark._rules.base import Command, Key, Locks, Tx, fields_set
from earmark._rules.budgets.admission import admit, admit_growth
from earmark._rules.budgets.card_holds import refuse_if_paid
from earmark._rules.budgets.counting import Move, post
from earmark._rules.budgets.expiry import lapse
from earmark._rules.budgets.padding import Pad, pad_for
from earmark._rules.budgets.places import (
    Place,
    find_hold,
    find_place,
    hold_under,
    keyed_hold_id,
    payer_at,
    place_of,
    tree_locks,
)
from earmark._rules.budgets.rows import OPEN_STATES, HoldRow
from earmark._rules.freezes import refuse_if_frozen
from earmark._rules.metered.ids import refuse_if_metered
from earmark._rules.parties import handed_to, joined_by
from earmark._values.amounts import Units, amount_text, show_units
from earmark._values.names import quoted
from earmark._values.times import Micros, maybe_datetime
from earmark.errors import AlreadySettled, Invalid, KeyConflict, NoRoom

_OWNERS_KEPT = 32


class NewHold(Command[HoldInfo], frozen=True):
    """What a reserve and a booking have in common."""

    path: str
    amount: Units
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        if self.key is None:
            return ()
        return ((HoldRow, keyed_hold_id(ledger_id, self.path, self.key)),)

    def habit(self) -> str:
        return self.path

    def repeats_safely(self) -> bool:
        return self.key is None  # The id then follows from the request, which finds it again.


class OnHold(Command[HoldInfo], frozen=True):
    id: str
    path: str | None
    """Only a hint."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((HoldRow, self.id),)

    def habit(self) -> str | None:
        return self.path


class Reserve(NewHold, frozen=True):
    ttl: int | None
    at_least: Units | None = None
    on_expire: Literal["release", "doubt"] = "release"
    guarded: bool = False


class Extend(OnHold, frozen=True):
    ttl: int | None
    amount: Units | None
    only_own: bool = False


def reserve(command: Reserve, tx: Tx) -> HoldInfo:
    place = find_place(tx, command.path)
    id, earlier = hold_under(tx, command.path, command.key)
    expires_at = None if command.ttl is None else tx.now + command.ttl
    if earlier is not None:
        if command.key is None:
            return earlier.info(place.unit, tx.now)
        refuse_other_use(tx, command, earlier, place, booking=False)
        earlier = lapse(tx, earlier, place_of(tx, earlier.home, earlier.delegation))
        refuse_if_paid(tx, earlier, place)
        if earlier.state in OPEN_STATES:
            earlier = _replay(tx, command, earlier, expires_at)
        if earlier.state not in ("released", "expired"):
            return earlier.info(place.unit, tx.now, replayed=True)

    payer = payer_at(tx, place)
    # What the server holds for itself is a known price or a worst case, not an estimate.
    pad = None if command.guarded else pad_for(tx, place, tx.caller.actor, command.kind)
    if pad is None:
        amount = admit(tx, place, payer, command.amount, at_least=command.at_least)
    else:
        amount = _admit_padded(tx, place, payer, command, pad)
    attempt = earlier.attempt + 1 if earlier else 1
    hold = new_row(tx, command, id, place, payer, amount, expires_at, command.on_expire, attempt)
    if earlier or command.guarded:
        parties = handed_to(earlier, hold.actor) if earlier else ()
        hold = replace(hold, parties=parties, guarded=command.guarded)
    if pad and amount:
        hold = _with_estimate(hold, min(command.amount, pad.estimate_within(amount)), pad, place)
    tx.put(hold)
    post(tx, place, Move(tx.now, payer, held=amount))
    data = description(hold)
    data["attempt"], data["expires_at"] = attempt, maybe_datetime(expires_at)
    tx.emit("hold.reserved", hold.envelope, data, id)
    return hold.info(place.unit, tx.now)


def _admit_padded(tx: Tx, place: Place, payer: str, command: Reserve, pad: Pad) -> Units:
    least = None if command.at_least is None else pad.applied_to(max(1, command.at_least))
    try:
        return admit(tx, place, payer, pad.applied_to(command.amount), at_least=least)
    except NoRoom as refusal:
        raise pad.explain(refusal, command.amount) from None


def _with_estimate(hold: HoldRow, estimate: Units, pad: Pad, place: Place) -> HoldRow:
    notice = pad.notice(estimate, hold.amount, place.unit)
    return replace(hold, padding=hold.amount - estimate, notice=notice)


def _replay(tx: Tx, command: Reserve, hold: HoldRow, expires_at: Micros | None) -> HoldRow:
    refuse_if_frozen(tx, hold.envelope)  # A replay takes no room, but it is leave to act.
    if hold.state == "held" and expires_at is not None:
        # An earlier attempt may still be at work and count on its own deadline.
        expires_at = max(expires_at, hold.expires_at or 0)
    hold = replace(
        hold,
        state="held",
        attempt=hold.attempt + 1,
        parties=joined_by(hold, tx.caller.actor),
        owners=(*hold.owners, hold.attempt + 1)[-_OWNERS_KEPT:],
        expires_at=expires_at,
        on_expire="doubt" if command.on_expire == "doubt" else hold.on_expire,
    )
    tx.put(hold)
    data = {"attempt": hold.attempt, "expires_at": maybe_datetime(expires_at)}
    tx.emit("hold.replayed", hold.envelope, data, hold.id)
    return hold


def extend(command: Extend, tx: Tx) -> HoldInfo:
    refuse_if_metered(command.id)
    hold, place = find_hold(tx, command.id, command.only_own)
    hold = lapse(tx, hold, place)
    if hold.state not in OPEN_STATES:
        raise AlreadySettled(
            f"Hold {hold.id} is {hold.state} and can't be extended. "
            "Commit what was spent, and reserve anew for the rest.",
            hold=hold.info(place.unit, tx.now),
        )
    if command.amount is not None and growth(command.amount, hold.estimate, place.unit):
        hold = _grown(tx, place, hold, command.amount)
    if command.ttl is not None and hold.expires_at is not None:
        hold = replace(hold, expires_at=max(hold.expires_at, tx.now + command.ttl))
    tx.put(hold)
    data = {"amount": amount_text(hold.amount), "expires_at": maybe_datetime(hold.expires_at)}
    tx.emit("hold.extended", hold.envelope, data, hold.id)
    return hold.info(place.unit, tx.now)


def _grown(tx: Tx, place: Place, hold: HoldRow, estimate: Units) -> HoldRow:
    pad = None if hold.guarded else pad_for(tx, place, hold.actor, hold.kind)
    amount = max(hold.amount, pad.applied_to(estimate) if pad else estimate)
    if extra := amount - hold.amount:
        admit_growth(tx, place, hold, extra)
        post(tx, place, Move(hold.granted_at, hold.payer, held=extra))
    hold = replace(hold, amount=amount, padding=amount - estimate, notice=None)
    return _with_estimate(hold, estimate, pad, place) if pad else hold


def growth(total: Units, current: Units, unit: str) -> Units:
    if total < current:
        raise Invalid(
            f"extend takes the new total, and {show_units(total, unit)} is less than the "
            f"{show_units(current, unit)} {unit} granted already. Pass the sum of both.",
            field="amount",
        )
    return total - current


def new_row(
    tx: Tx,
    command: NewHold,
    id: str,
    place: Place,
    payer: str,
    amount: Units,
    expires_at: Micros | None = None,
    on_expire: Literal["release", "doubt"] = "release",
    attempt: int = 0,
) -> HoldRow:
    caller = tx.caller
    return HoldRow(
        id,
        place.path,
        place.root,
        place.home.path,
        place.delegation,
        caller.actor,
        caller.host,
        caller.pid,
        payer,
        command.key,
        command.kind,
        command.note,
        command.labels,
        "held",
        command.amount,
        amount,
        tx.now,
        expires_at,
        on_expire,
        attempt,
        (attempt,),
    )


def description(hold: HoldRow) -> dict[str, Any]:
    """What the journal says about a new hold."""
    data: dict[str, Any] = {"amount": amount_text(hold.amount)}
    if hold.requested != hold.amount:
        data["requested"] = amount_text(hold.requested)
    if hold.padding:
        data["padding"] = amount_text(hold.padding)
    return data | fields_set(hold, "key", "kind", "note", "labels", "delegation", "card", "auth")


def refuse_other_use(
    tx: Tx, command: NewHold, earlier: HoldRow, place: Place, *, booking: bool
) -> None:
    asked = (command.path, command.amount, booking)
    if (earlier.envelope, earlier.requested, earlier.is_booking) != asked:
        raise KeyConflict(
            f"The key {quoted(command.key)} already stands for a "
            f"{'booking' if earlier.is_booking else 'hold'} of "
            f"{show_units(earlier.requested, place.unit)} {place.unit} in {earlier.envelope} "
            f"({earlier.id}, by {earlier.actor}). Repeat that request unchanged, or use another "
            "key only if this is another job.",
            hold=earlier.info(place.unit, tx.now),
        )
