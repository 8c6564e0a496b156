"""Ending a run: the owner asks, one reaper at a time tries, and a confirmation frees the room."""

from msgspec import Struct
from msgspec.structs import replace

from earmark._results.metered import MeteredInfo
from earmark._rules.base import Command, Locks, Tx
from earmark._rules.budgets.places import tree_locks
from earmark._rules.metered.accrual import accrue, is_due, journal, store
from earmark._rules.metered.granting import OnMetered
from earmark._rules.metered.rows import OPEN, MeteredRow, ReaperRow, find_metered
from earmark._rules.metered.slices import Slicer
from earmark._values.amounts import amount_text
from earmark._values.times import MINUTE, SECOND, Micros

MAX_REAPERS = 64
LONGEST_TRY = 10 * MINUTE
_LONGEST_PAUSE = MINUTE
_MISSED_ROUNDS = 3


class AskToStop(OnMetered, frozen=True):
    attempt: int | None = None
    """Only if no later attempt has taken it over."""


class ConfirmStop(OnMetered, frozen=True):
    attempt: int | None = None
    never_ran: bool = False

    def repeats_safely(self) -> bool:
        return self.attempt is not None  # A released hold's key can be reserved again.


class PutOffStop(OnMetered, frozen=True):
    turn: str
    failure: str
    """An exception's class. Its message stays out of the journal, as it may hold a secret."""


class Turn(Struct, frozen=True):
    """Leave to try a stop."""

    id: str
    hold: MeteredInfo


class TakeStop(Command[Turn | None], frozen=True):
    """It books what is due of any hold, and gives a turn only on one of these reapers'."""

    id: str
    path: str | None
    reapers: tuple[str, ...]
    lease: int

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def repeats_safely(self) -> bool:
        return True  # The row names the request; a stored answer could outlive its lease.


class RenewStop(Command[bool], frozen=True):
    id: str
    path: str | None
    turn: str
    lease: int

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def repeats_safely(self) -> bool:
        return True


class NoteReapers(Command[None], frozen=True):
    reapers: tuple[str, ...]
    every: int

    def own_locks(self) -> Locks:
        return tuple((f"reaper:{name}", True) for name in self.reapers)

    def repeats_safely(self) -> bool:
        return True


def ask_to_stop(command: AskToStop, tx: Tx) -> MeteredInfo:
    row, place = find_metered(tx, command.id)
    if row.state_at(tx.now) == "running" and command.attempt in (None, row.attempt):
        row = store(tx, replace(row, state="stopping", stop_at=tx.now), place)
        journal(tx, "metered.stop_asked", row, {"reaper": row.reaper})
    return row.info(place.unit, tx.now)


def confirm_stop(command: ConfirmStop, tx: Tx) -> MeteredInfo:
    """It needs no turn: that a resource is gone stays true after the reaper's lease."""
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
    journal(tx, f"metered.{row.state}", row, data)
    if overage := row.cost(row.deadline, row.booked_until):
        data = data | {"overage": amount_text(overage), "unit": place.unit}
        journal(tx, "alert.overage", row, data, row.owner)
    return row.info(place.unit, tx.now)


def awaits_a_try(row: MeteredRow, now: Micros) -> bool:
    return row.state_at(now) == "stopping" and (row.next_try_at or now) <= now


def take_stop(command: TakeStop, tx: Tx) -> Turn | None:
    row, place = find_metered(tx, command.id)
    if is_due(row, tx.now):
        row = accrue(tx, row, place)
    if row.turn != tx.request_id:
        if row.reaper not in command.reapers or not awaits_a_try(row, tx.now):
            return None
        if not row.tries:
            journal(tx, "metered.reaping", row, {"reaper": row.reaper})
        row = replace(
            row, state="stopping", tries=row.tries + 1, turn=tx.request_id, tried_at=tx.now
        )
    tx.put(row := replace(row, next_try_at=tx.now + command.lease))
    return Turn(tx.request_id, row.info(place.unit, tx.now))


def renew_stop(command: RenewStop, tx: Tx) -> bool:
    row, _ = find_metered(tx, command.id)
    # A try that hangs must not keep the other reapers away for good.
    if row.turn != command.turn or (row.tried_at or 0) + LONGEST_TRY <= tx.now:
        return False
    tx.put(replace(row, next_try_at=tx.now + command.lease))
    return True


def put_off_stop(command: PutOffStop, tx: Tx) -> MeteredInfo:
    row, place = find_metered(tx, command.id)
    if row.turn == command.turn:
        if command.failure != row.failure:
            journal(tx, "metered.unconfirmed", row, {"failure": command.failure})
        pause = min(SECOND << min(row.tries - 1, 8), _LONGEST_PAUSE)
        tx.put(row := replace(row, turn=None, next_try_at=tx.now + pause, failure=command.failure))
    return row.info(place.unit, tx.now)


def note_reapers(command: NoteReapers, tx: Tx) -> None:
    caller, alive_until = tx.caller, tx.now + max(MINUTE, _MISSED_ROUNDS * command.every)
    for name in command.reapers:
        tx.lock(f"reaper:{name}")
        before = tx.get(ReaperRow, name)
        until = max(alive_until, before.alive_until if before else 0)
        tx.put(ReaperRow(name, tx.now, until, caller.actor, caller.host, caller.pid))
