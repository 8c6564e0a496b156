"""Ending a run: the owner asks, one reaper at a time tries, and a confirmation frees the room."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from earmark._budgets.events import ALERT_OVERAGE
from earmark._budgets.metered.access import guard_confirming, guard_reaping, guard_stopping
from earmark._budgets.metered.accrual import accrue, is_due, journal, store
from earmark._budgets.metered.events import (
    METERED_REAPING,
    METERED_RELEASED,
    METERED_STOP_ASKED,
    METERED_STOPPED,
    METERED_UNCONFIRMED,
)
from earmark._budgets.metered.granting import OnMetered
from earmark._budgets.metered.results import MeteredInfo
from earmark._budgets.metered.rows import OPEN, MeteredRow, ReaperRow, find_metered
from earmark._budgets.metered.slices import Slicer
from earmark._budgets.places import tree_locks
from earmark._core import args
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, Tx, refuse_if_used_up
from earmark._core.values.amounts import amount_text
from earmark._core.values.times import MINUTE, SECOND, Micros

MAX_REAPERS = 64
LONGEST_TRY = 10 * MINUTE
_LONGEST_PAUSE = MINUTE
_MISSED_ROUNDS = 3


Reapers: TypeAlias = Annotated[tuple[args.Word, ...], Meta(max_length=MAX_REAPERS)]


class AskToStop(OnMetered, frozen=True):
    attempt: args.Positive | None = None
    """Only if no later attempt has taken it over."""


class ConfirmStop(OnMetered, frozen=True):
    attempt: args.Positive | None = None
    never_ran: bool = False

    def repeats_safely(self) -> bool:
        return self.attempt is not None  # A released hold's key can be reserved again.


class PutOffStop(OnMetered, frozen=True):
    turn: args.Word
    failure: args.Word
    """An exception's class. Its message stays out of the journal, as it may hold a secret."""


class StopAttempt(Struct, frozen=True):
    """Leave to try a stop."""

    id: str
    hold: MeteredInfo


class TakeStop(Command[StopAttempt | None], frozen=True):
    """It books what is due of any hold, and gives a lease only on one of these reapers'."""

    id: args.Word
    path: args.Envelope | None
    reapers: Reapers
    lease: args.Lease = 30 * SECOND

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def repeats_safely(self) -> bool:
        return True  # The row names the request; a stored answer could outlive its lease.


class RenewStop(Command[bool], frozen=True):
    id: args.Word
    path: args.Envelope | None
    turn: args.Word
    lease: args.Lease = 30 * SECOND

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def repeats_safely(self) -> bool:
        return True


class NoteReapers(Command[None], frozen=True):
    reapers: Reapers
    every: args.Duration = 5 * SECOND

    def own_locks(self) -> Locks:
        return tuple((f"reaper:{name}", True) for name in self.reapers)

    def repeats_safely(self) -> bool:
        return True


@operation("metered/stop", guard=guard_stopping, rate_limited=False)
def ask_to_stop(command: AskToStop, tx: Tx) -> MeteredInfo:
    """Ask the reaper to stop the resource now."""
    row, place = find_metered(tx, command.id)
    if row.state_at(tx.now) == "running" and command.attempt in (None, row.attempt):
        row = store(tx, replace(row, state="stopping", stop_at=tx.now), place)
        journal(tx, METERED_STOP_ASKED, row, {"reaper": row.reaper})
    return row.info(place.unit, tx.now)


@operation("metered/confirm", guard=guard_confirming, rate_limited=False)
def confirm_stop(command: ConfirmStop, tx: Tx) -> MeteredInfo:
    """Confirm that a resource has stopped, book what it cost, and release the rest.

    It needs no lease: a resource that is gone stays gone after the reaper's lease has ended.
    """
    row, place = find_metered(tx, command.id)
    if row.state not in OPEN or command.attempt not in (None, row.attempt):
        return row.info(place.unit, tx.now)
    slicer = Slicer(tx, place, row)
    if not command.never_ran:
        slicer.book_until(tx.now)
    slicer.hold_until(row.booked_until)
    row = replace(
        slicer.row,
        state="released" if command.never_ran else "stopped",
        stopped_at=tx.now,
        turn=None,
        failure=None,
    )
    tx.put(row)
    data = {"actual": amount_text(row.cost(row.started_at, row.booked_until))}
    journal(tx, METERED_RELEASED if command.never_ran else METERED_STOPPED, row, data)
    if overage := row.cost(row.deadline, row.booked_until):
        data = data | {"overage": amount_text(overage), "unit": place.unit}
        journal(tx, ALERT_OVERAGE, row, data, row.owner)
    return row.info(place.unit, tx.now)


def awaits_a_try(row: MeteredRow, now: Micros) -> bool:
    return row.state_at(now) == "stopping" and (row.next_try_at or now) <= now


@operation("reapers/take", guard=guard_reaping, grant=True)
def take_stop(command: TakeStop, tx: Tx) -> StopAttempt | None:
    """Book the cost so far, and take the lease on stopping the resource. Null means no lease."""
    row, place = find_metered(tx, command.id)
    if is_due(row, tx.now):
        row = accrue(tx, row, place)
    if row.turn != tx.request_id:
        if row.reaper not in command.reapers or not awaits_a_try(row, tx.now):
            return None
        refuse_if_used_up(tx)
        if not row.tries:
            journal(tx, METERED_REAPING, row, {"reaper": row.reaper})
        row = replace(
            row, state="stopping", tries=row.tries + 1, turn=tx.request_id, tried_at=tx.now
        )
    tx.put(row := replace(row, next_try_at=tx.now + command.lease))
    return StopAttempt(tx.request_id, row.info(place.unit, tx.now))


@operation("reapers/renew", guard=guard_reaping, queue="heartbeat")
def renew_stop(command: RenewStop, tx: Tx) -> bool:
    """Renew a reaper's lease on stopping a resource. The answer is false if it was lost."""
    row, _ = find_metered(tx, command.id)
    # A try that hangs must not keep the other reapers away for good.
    if row.turn != command.turn or (row.tried_at or 0) + LONGEST_TRY <= tx.now:
        return False
    tx.put(replace(row, next_try_at=tx.now + command.lease))
    return True


@operation("reapers/put-off", guard=guard_reaping)
def put_off_stop(command: PutOffStop, tx: Tx) -> MeteredInfo:
    """Report that a stop could not be confirmed, so that it is tried again later."""
    row, place = find_metered(tx, command.id)
    if row.turn == command.turn:
        if command.failure != row.failure:
            journal(tx, METERED_UNCONFIRMED, row, {"failure": command.failure})
        pause = min(SECOND << min(row.tries - 1, 8), _LONGEST_PAUSE)
        tx.put(row := replace(row, turn=None, next_try_at=tx.now + pause, failure=command.failure))
    return row.info(place.unit, tx.now)


@operation("reapers/alive", guard=guard_reaping)
def note_reapers(command: NoteReapers, tx: Tx) -> None:
    """Report that these reapers are running, and how often they check."""
    caller, alive_until = tx.caller, tx.now + max(MINUTE, _MISSED_ROUNDS * command.every)
    for name in command.reapers:
        tx.lock(f"reaper:{name}")
        before = tx.get(ReaperRow, name)
        until = max(alive_until, before.alive_until if before else 0)
        tx.put(ReaperRow(name, tx.now, until, caller.actor, caller.host, caller.pid))
