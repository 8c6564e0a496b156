"""The hold for a model call, which can be smaller than its worst case or wait for other calls."""

from contextlib import suppress
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from earmark._budgets.access import require_spending
from earmark._budgets.also import place_for_spend
from earmark._budgets.copies import update_copies
from earmark._budgets.gauges import approval_threshold, read_gauges
from earmark._budgets.holds import Release, Reserve, reserve
from earmark._budgets.places import (
    Place,
    hold_under,
    path_locks,
    payer_at,
    place_of_hold,
    tree_locks,
)
from earmark._budgets.rows import HoldRow
from earmark._core import args
from earmark._core.operations import Command, operation
from earmark._core.results import HoldInfo
from earmark._core.rows import Key, Locks, TokenRow, Tx
from earmark._core.values.amounts import (
    Units,
    maybe_decimal,
    parse_amount,
    show_amount,
    show_units,
    to_decimal,
)
from earmark._core.values.names import is_under
from earmark._core.values.times import MINUTE
from earmark._features.loops.repeats import Repeat
from earmark._features.loops.watching import Watched, watch, watch_locks, watch_rows
from earmark.errors import Invalid, NeedsApproval, NoRoom

KIND = "model"
MAX_OWN_STREAMS = 100
_USUAL_LONGEST_CALL = 10 * MINUTE
"""An older hold may be a dead process's, and isn't worth waiting for."""


class CallAdmission(Struct, frozen=True):
    """A model call's hold, or None if other calls hold the room and it should ask again."""

    hold: HoldInfo | None
    remaining: Decimal | None = None
    """What is left under the tightest cap, not counting holds. None if there is no cap."""
    per_actor: bool = False
    """The calls in the way are this actor's own, or share a limit that labels select."""
    room: Decimal | None = None
    """What is left beside all holds, this one included."""


class Recent(Struct, frozen=True):
    """What a model call's caller knows of the calls before it, which may show a loop."""

    spent: args.Amount = 0
    """What the actor's calls have cost since it last told this, in this envelope's unit."""
    same_request: args.Word | None = None
    """A digest of the request, if the actor's last one was the same and has been answered."""
    same_turn: args.Word | None = None
    """A digest of the turn that repeats at the end of the conversation."""
    turns: args.Count = 0
    """How many times it does."""

    def repeats(self) -> list[Repeat]:
        request = Repeat("samples", self.same_request or "", known=2 if self.same_request else 0)
        if self.same_turn is None:  # The actor's other conversations hide no loop.
            return [request]
        return [request, Repeat("turns", self.same_turn, known=2, depth=self.turns)]


class ReserveCall(Command[CallAdmission], frozen=True):
    may_guess = True

    path: args.Envelope
    amount: args.Amount
    """Its worst case."""
    enough: args.Amount
    """What it takes if its worst case doesn't fit. It waits for other calls before taking less."""
    at_least: args.Amount
    waits: bool = True
    own_streams: Annotated[tuple[args.Word, ...], Meta(max_length=MAX_OWN_STREAMS)] = ()
    """The holds of calls that can't end while the caller waits."""
    is_rough: bool = False
    """If `enough` doesn't fit, it takes nothing, and asks again with a closer figure."""
    labels: args.Labels = field(default_factory=dict)
    guarded: Annotated[bool, args.INTERNAL] = False
    recent: Recent | None = None

    def __post_init__(self) -> None:
        if not self.at_least <= self.enough <= self.amount:
            raise Invalid("enough must lie between at_least and the amount.", field="enough")

    def as_reserve(self, amount: Units, at_least: Units | None = None) -> Reserve:
        return Reserve(
            self.path,
            amount,
            key=None,
            kind=KIND,
            note=None,
            labels=self.labels,
            at_least=at_least,
            on_expire="doubt",  # If its process dies, the provider still bills the call.
            guarded=self.guarded,
        )

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)

    def nested_locks(self) -> Locks:
        return path_locks(self.path)

    def actor_locks(self, actor: str) -> Locks:
        return watch_locks(actor) if self.recent else ()

    def actor_rows(self, actor: str) -> tuple[Key, ...]:
        return watch_rows(actor) if self.recent else ()

    def prefetch_group(self) -> str:
        return self.path

    def repeats_safely(self) -> bool:
        return True

    def withdrawal(self, request_id: str) -> Release | None:
        return self.as_reserve(self.amount).withdrawal(request_id)


def _guard_reserve_call(command: ReserveCall, tx: Tx, token: TokenRow) -> None:
    require_spending(tx, token, command.path, "call" if command.guarded else "spend")


@operation("calls/reserve", guard=_guard_reserve_call, grant=True)
def reserve_call(command: ReserveCall, tx: Tx) -> CallAdmission:
    """Reserve a model call's worst case or a smaller amount, or say that it should wait."""
    if earlier := hold_under(tx, command.path, None)[1]:  # The settings may no longer fit it.
        place = place_of_hold(tx, earlier)
        return _admission(tx, place, earlier.info(place.unit, tx.now))
    place = place_for_spend(tx, command.path, command.labels)
    if (threshold := approval_threshold(place)) is not None and command.amount > threshold:
        if command.is_rough and command.enough > threshold:
            return CallAdmission(None)
        # A person is asked only about a call that can't go ahead with a shorter reply.
        most = threshold if command.at_least <= threshold else command.enough
        command = replace(command, amount=most, enough=min(most, command.enough))
    try:
        hold: HoldInfo | None = _reserve_enough(tx, command)
    except NeedsApproval:
        raise
    except NoRoom as refusal:
        if command.waits and _would_gain_by_waiting(tx, command, refusal):
            is_shared = is_under(place.path, refusal.envelope) and not refusal.per
            return CallAdmission(None, per_actor=refusal.per_actor or not is_shared)
        hold = None if command.is_rough else _reserve_what_is_left(tx, command)
    if hold and (recent := command.recent):  # A call that waits is counted when it goes ahead.
        watch(tx, Watched(command.path, recent.repeats(), recent.spent, place.unit))
    return _admission(tx, place, hold)


def _admission(tx: Tx, place: Place, hold: HoldInfo | None) -> CallAdmission:
    if place.also:
        update_copies(tx)
    gauges = read_gauges(tx, place, tx.now, payer_at(tx, place))
    left = [max(0, g.cap - g.spent) for g in gauges if g.enforce and g.cap is not None]
    room = [g.room for g in gauges if g.enforce and g.room is not None]
    return CallAdmission(
        hold, maybe_decimal(min(left, default=None)), room=maybe_decimal(min(room, default=None))
    )


def _reserve_enough(tx: Tx, command: ReserveCall) -> HoldInfo:
    """A request that must be changed anyway leaves the rest of the room to others."""
    if command.amount > command.enough:
        with suppress(NoRoom):
            return reserve(command.as_reserve(command.amount), tx)
    return reserve(command.as_reserve(command.enough), tx)


def _reserve_what_is_left(tx: Tx, command: ReserveCall) -> HoldInfo:
    try:
        return reserve(command.as_reserve(command.enough, command.at_least), tx)
    except NoRoom as refusal:
        asked = f"you asked for {show_amount(refusal.requested, refusal.unit)}"
        needed = f"this model call needs {show_units(command.at_least, refusal.unit)}"
        facts = vars(refusal) | {"requested": to_decimal(command.at_least)}
        raise type(refusal)(str(refusal).replace(asked, needed, 1), **facts) from None


def _would_gain_by_waiting(tx: Tx, command: ReserveCall, refusal: NoRoom) -> bool:
    if parse_amount(refusal.cap or 0) - parse_amount(refusal.spent or 0) < command.at_least:
        return False
    others = [holder for holder in refusal.holders if holder.id not in command.own_streams]
    held = [(HoldRow, holder.id) for holder in others if holder.state == "held"]
    return any(
        hold.kind == KIND and tx.now - hold.granted_at < _USUAL_LONGEST_CALL
        for hold in tx.existing(held)
    )
