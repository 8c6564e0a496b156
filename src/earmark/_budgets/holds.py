"""Granting holds: reserve, replay and extend."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from msgspec import field
from msgspec.structs import replace

from earmark._budgets import refusals
from earmark._budgets.access import (
    is_settled_by_server,
    require_own_delegation,
    require_settling,
    require_spending,
)
from earmark._budgets.admission import admit, admit_growth
from earmark._budgets.also import Also, locks_of, place_for_spend
from earmark._budgets.approvals import Purpose
from earmark._budgets.card_holds import refuse_if_paid
from earmark._budgets.counting import Move, post
from earmark._budgets.events import HOLD_EXTENDED, HOLD_REPLAYED, HOLD_RESERVED
from earmark._budgets.expiry import lapse, lapse_first
from earmark._budgets.metered.ids import refuse_if_metered
from earmark._budgets.padding import Pad, pad_for
from earmark._budgets.parties import guarded_hold, handed_to, joined_by
from earmark._budgets.places import (
    Place,
    find_hold,
    hold_under,
    keyed_hold_id,
    keyless_hold_id,
    path_locks,
    payer_at,
    place_of_hold,
    tree_locks,
)
from earmark._budgets.rows import OPEN_STATES, HoldRow
from earmark._core import args
from earmark._core.freezes import refuse_if_frozen
from earmark._core.operations import Command, operation
from earmark._core.results import HoldInfo
from earmark._core.rows import Key, Locks, TokenRow, Tx, fields_set, refuse_if_used_up
from earmark._core.values.amounts import Units, amount_text, show_units
from earmark._core.values.names import quoted
from earmark._core.values.times import MINUTE, Micros, maybe_datetime
from earmark.errors import AlreadySettled, EarmarkError, Invalid, KeyConflict, NoRoom, NotFound

_OWNERS_KEPT = 32


class NewHold(Command[HoldInfo], frozen=True):
    """What a reserve and a booking have in common."""

    may_guess = True

    path: args.Envelope
    amount: args.Amount
    key: args.Key | None
    kind: args.Word | None
    note: args.Note | None
    labels: args.Labels = field(default_factory=dict)

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)

    def nested_locks(self) -> Locks:
        return path_locks(self.path)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        if self.key is None:
            return ()
        return ((HoldRow, keyed_hold_id(ledger_id, self.path, self.key)),)

    def prefetch_group(self) -> str:
        return self.path

    def repeats_safely(self) -> bool:
        return self.key is None  # The id then follows from the request, which finds it again.


class OnHold(Command[HoldInfo], frozen=True):
    may_guess = True

    id: args.Word
    path: args.Envelope | None
    """Only a hint."""

    def with_hints(self, last_seen: Callable[[Key], Any]) -> Self:
        hold = None if self.path else last_seen((HoldRow, self.id))
        return replace(self, path=hold.envelope) if hold else self

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def nested_locks(self) -> Locks:
        return path_locks(self.path) if self.path else ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((HoldRow, self.id),)

    def prefetch_group(self) -> str | None:
        return self.path

    def described(self) -> str:
        return f"the {type(self).__name__.lower()} for {self.id}"


class Release(OnHold, frozen=True, tag="Release"):
    may_be_spooled = True

    attempt: args.Count | None
    only_undo_replay: bool = False
    keeps_doubt: bool = False
    """That this attempt did nothing says nothing about an earlier one."""
    only_own: bool = False
    reason: Annotated[str | None, args.INTERNAL] = None

    def repeats_safely(self) -> bool:
        return self.attempt is not None

    def must_not_come_late(self) -> bool:
        return self.attempt is None  # It could meet the key's next attempt.

    def after_refusal(self, error: EarmarkError) -> Self | None:
        return None if isinstance(error, NotFound) else self


class Reserve(NewHold, frozen=True):
    ttl: args.Duration | None = 30 * MINUTE
    at_least: args.Amount | None = None
    on_expire: Literal["release", "doubt"] = "release"
    guarded: Annotated[bool, args.INTERNAL] = False
    also: Also = ()
    effect: Annotated[tuple[str, str] | None, args.INTERNAL] = None
    """The key and the id of the effect that it pays for."""
    needs_approval: Annotated[bool, args.INTERNAL] = False
    details: Annotated[str | None, args.INTERNAL] = None

    def own_locks(self) -> Locks:
        return locks_of(self.also) if self.also else ()

    def __post_init__(self) -> None:
        if (self.at_least or 0) > self.amount:
            raise Invalid("at_least must not be more than the amount.", field="at_least")

    def withdrawal(self, request_id: str) -> Release | None:
        """A hold with a key may be another attempt's by now, and a retry takes it over."""
        if self.on_expire != "doubt" or self.key is not None:
            return None
        return Release(keyless_hold_id(request_id), self.path, attempt=1)


class Extend(OnHold, frozen=True):
    ttl: args.Duration | None
    amount: args.Amount | None
    only_own: bool = False


def _guard_reserve(command: Reserve, tx: Tx, token: TokenRow) -> None:
    for path in (command.path, *command.also):
        require_spending(tx, token, path, "call" if command.guarded else "spend")
    earlier = hold_under(tx, command.path, command.key)[1] if command.key else None
    is_closed = earlier and (earlier.guarded if command.guarded else is_settled_by_server(earlier))
    if earlier and is_closed and earlier.envelope == command.path:
        raise guarded_hold(earlier.id)


@operation("reserve", guard=_guard_reserve, grant=True)
def reserve(command: Reserve, tx: Tx) -> HoldInfo:
    """Check that an amount fits and set it aside, in one step."""
    id, earlier = hold_under(tx, command.path, command.key)
    if earlier and command.key is None:  # A resend, which the settings may no longer fit.
        return earlier.info(place_of_hold(tx, earlier).unit, tx.now)
    place = place_for_spend(tx, command.path, command.labels, command.also)
    if command.guarded and place.home.default_plan and place.home.cap is None:
        raise refusals.not_a_customer(place)
    expires_at = None if command.ttl is None else tx.now + command.ttl
    if earlier is not None:
        refuse_other_use(tx, command, earlier, place, booking=False)
        lapse_first(tx, earlier, place_of_hold(tx, earlier))
        refuse_if_paid(tx, earlier, place)
        if earlier.state in OPEN_STATES:
            earlier = _replay(tx, command, earlier, expires_at)
        if earlier.state not in ("released", "expired"):
            return earlier.info(place.unit, tx.now, replayed=True)

    refuse_if_used_up(tx)
    payer = payer_at(tx, place)
    # What the server holds for itself is a known price or a worst case, not an estimate.
    pad = None if command.guarded else pad_for(tx, place, tx.caller.actor, command.kind)
    effect_id = command.effect[1] if command.effect else None
    purpose = Purpose(
        id,
        command.key,
        command.kind,
        command.note,
        0,
        command.needs_approval,
        effect_id,
        command.details,
    )
    if pad is None:
        amount = admit(tx, place, payer, command.amount, purpose, at_least=command.at_least)
    else:
        amount = _admit_padded(tx, place, payer, command, purpose, pad)
    attempt = earlier.attempt + 1 if earlier else 1
    hold = new_row(
        tx,
        command,
        id,
        place,
        payer,
        amount,
        expires_at=expires_at,
        on_expire=command.on_expire,
        attempt=attempt,
    )
    if earlier or command.guarded:
        parties = handed_to(earlier, hold.actor) if earlier else ()
        hold = replace(hold, parties=parties, guarded=command.guarded)
    if command.effect:
        hold = replace(hold, effect=command.effect[0])
    if pad and amount:
        hold = _with_estimate(hold, min(command.amount, pad.estimate_within(amount)), pad, place)
    tx.put(hold)
    post(tx, place, Move(tx.now, payer, held=amount))
    data = description(hold)
    data["attempt"], data["expires_at"] = attempt, maybe_datetime(expires_at)
    tx.emit(HOLD_RESERVED, hold.envelope, data, id)
    return hold.info(place.unit, tx.now)


def _admit_padded(
    tx: Tx, place: Place, payer: str, command: Reserve, purpose: Purpose, pad: Pad
) -> Units:
    least = None if command.at_least is None else pad.applied_to(max(1, command.at_least))
    try:
        return admit(tx, place, payer, pad.applied_to(command.amount), purpose, at_least=least)
    except NoRoom as refusal:
        raise pad.explain(refusal, command.amount) from None


def _with_estimate(hold: HoldRow, estimate: Units, pad: Pad, place: Place) -> HoldRow:
    notice = pad.notice(estimate, hold.amount, place.unit)
    return replace(hold, padding=hold.amount - estimate, notice=notice)


def _replay(tx: Tx, command: Reserve, hold: HoldRow, expires_at: Micros | None) -> HoldRow:
    for path in (hold.envelope, *hold.also):
        refuse_if_frozen(tx, path)  # A replay takes no room, but it is leave to act.
    if hold.state == "held" and expires_at is not None:
        # An earlier attempt may still be at work and count on its own deadline.
        expires_at = max(expires_at, hold.expires_at or 0)
    hold = replace(
        hold,
        state="held",
        attempt=hold.attempt + 1,
        replayed_at=tx.now,
        parties=joined_by(hold, tx.caller.actor),
        owners=(*hold.owners, hold.attempt + 1)[-_OWNERS_KEPT:],
        expires_at=expires_at,
        on_expire="doubt" if command.on_expire == "doubt" else hold.on_expire,
        alert_due=hold.alert_due and expires_at,
    )
    tx.put(hold)
    data = {"attempt": hold.attempt, "expires_at": maybe_datetime(expires_at)}
    tx.emit(HOLD_REPLAYED, hold.envelope, data, hold.id)
    return hold


def open_hold(tx: Tx, id: str, advice: str, only_own: bool = False) -> tuple[HoldRow, Place]:
    refuse_if_metered(id)
    hold, place = find_hold(tx, id, only_own)
    hold = lapse(tx, hold, place)
    if hold.state not in OPEN_STATES:
        raise AlreadySettled(
            f"Hold {hold.id} is {hold.state} and can't be extended. {advice}",
            hold=hold.info(place.unit, tx.now),
        )
    return hold, place


def _guard_extend(command: Extend, tx: Tx, token: TokenRow) -> None:
    require_own_delegation(token, require_settling(tx, token, command.id))


@operation("holds/extend", guard=_guard_extend, rate_limited=False)
def extend(command: Extend, tx: Tx) -> HoldInfo:
    """Keep a hold for longer, or grow it to a new total."""
    advice = "Commit what was spent, and reserve anew for the rest."
    hold, place = open_hold(tx, command.id, advice, command.only_own)
    if command.amount is not None and growth(command.amount, hold.estimate, place.unit):
        hold = _grown(tx, place, hold, command.amount)
    if command.ttl is not None and hold.expires_at is not None:
        until = max(hold.expires_at, tx.now + command.ttl)
        hold = replace(hold, expires_at=until, alert_due=hold.alert_due and until)
    tx.put(hold)
    data = {"amount": amount_text(hold.amount), "expires_at": maybe_datetime(hold.expires_at)}
    tx.emit(HOLD_EXTENDED, hold.envelope, data, hold.id)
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
    return HoldRow(  # Python builds a dict for a call with over 15 keywords.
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
        state="held",
        requested=command.amount,
        amount=amount,
        granted_at=tx.now,
        expires_at=expires_at,
        on_expire=on_expire,
        attempt=attempt,
        owners=(attempt,),
        also=place.also_paths,
    )


def description(hold: HoldRow) -> dict[str, Any]:
    """What the journal says about a new hold."""
    data: dict[str, Any] = {"amount": amount_text(hold.amount)}
    if hold.requested != hold.amount:
        data["requested"] = amount_text(hold.requested)
    if hold.padding:
        data["padding"] = amount_text(hold.padding)
    if hold.unconfirmed:
        data["unconfirmed"] = amount_text(hold.unconfirmed)
    if hold.also:
        data["also"] = hold.also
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
