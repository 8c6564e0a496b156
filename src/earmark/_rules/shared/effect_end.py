"""What follows the start of an effect: heartbeats, its outcome, and the settling of doubt."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from earmark._results.shared import Effect
from earmark._rules.base import Caller, Command, Key, Locks, Tx
from earmark._rules.budgets.places import find_hold, tree_locks
from earmark._rules.budgets.rows import OPEN_STATES, HoldRow
from earmark._rules.budgets.settling import Commit, Doubt, Release, commit, doubt, release
from earmark._rules.parties import foreign_effect, is_party
from earmark._rules.shared.claims import ClaimRow, claim_locks, release_if_held, renew_if_held
from earmark._rules.shared.effect_rows import (
    SILENT_RUNNER,
    EffectRow,
    effect_lock,
    find_effect,
    locked_effect,
)
from earmark._rules.tokens import narrow_token
from earmark._values.names import quoted
from earmark.errors import AlreadySettled, InProgress


class Run(Struct, frozen=True):
    """One run or verification of an effect, with what it was granted."""

    key: str
    request: str
    attempt: int = 0
    hold: str | None = None
    envelope: str | None = None
    claim: str | None = None
    fence: int | None = None


class EndRun(Command[Effect | None], frozen=True):
    """Answers with the effect only if another's result came first."""

    run: Run
    outcome: Literal["done", "not_done", "unknown"]
    verifying: bool = False
    result: str | None = None
    """None with "done" if the result can't be stored."""
    cause: str | None = None
    only_own: bool = False

    def likely_locks(self) -> Locks:
        return tree_locks(self.run.envelope) if self.run.envelope else ()

    def own_locks(self) -> Locks:
        return _locks(self.run)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return *_rows(self.run), *([(HoldRow, self.run.hold)] if self.run.hold else [])

    def habit(self) -> str | None:
        return self.run.envelope

    def repeats_safely(self) -> bool:
        return True


class RenewRun(Command[bool], frozen=True):
    run: Run
    lease: int

    def own_locks(self) -> Locks:
        return _locks(self.run)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return _rows(self.run)

    def repeats_safely(self) -> bool:
        return True


class _OnEffect(Command[Effect], frozen=True):
    key: str

    def own_locks(self) -> Locks:
        return ((effect_lock(self.key), True),)


class Resolve(_OnEffect, frozen=True):
    done: bool
    result: str


class EraseResult(_OnEffect, frozen=True):
    pass


class NoteLapse(_OnEffect, frozen=True):
    def repeats_safely(self) -> bool:
        return True


def _locks(run: Run) -> Locks:
    return (effect_lock(run.key), True), *(claim_locks(run.claim) if run.claim else ())


def _rows(run: Run) -> tuple[Key, ...]:
    return (EffectRow, run.key), *([(ClaimRow, run.claim)] if run.claim else [])


def renew_run(command: RenewRun, tx: Tx) -> bool:
    run, row = command.run, find_effect(tx, command.run.key)
    if run.claim and run.fence:
        renew_if_held(tx, run.claim, run.fence)
    if row.state == "done":
        return run.fence is not None  # An earlier run's late result; this one still has its claim.
    if not row.is_leased(tx.now) or run.request != (row.verifier or row.runner):
        return False
    tx.put(replace(row, lease_until=tx.now + command.lease))
    return True


def end_run(command: EndRun, tx: Tx) -> Effect | None:
    run, row = command.run, locked_effect(tx, command.run.key)
    if row is None:
        return None  # Its start never landed.
    if command.only_own and not is_party(row, tx.caller.actor):
        raise foreign_effect(row.actor)
    is_latest = row.runner == run.request
    claim, fence = (row.claim, row.fence) if is_latest else (run.claim, run.fence)
    came_first = None
    if command.outcome == "done":
        came_first = _report_done(tx, command, row)
    elif command.verifying:
        # A stray copy of its start may have the lease again, for a run that it never looked for.
        if (row.verifier, row.attempt) == (run.request, run.attempt):
            _end_verification(tx, row, command)
    elif is_latest and row.state in ("running", "in_doubt"):
        if command.outcome == "not_done" and not row.doubted:
            _mark_not_done(tx, row, "its runner", row.cleared)
        elif row.state == "running":
            _mark_in_doubt(tx, row, command.cause or "an earlier run may have happened")
    elif row.state == "done" and run.hold and run.hold != row.hold:
        _settle_stray_hold(tx, run.hold, command)
    if claim and fence:
        release_if_held(tx, claim, fence)
    return came_first


def resolve(command: Resolve, tx: Tx) -> Effect:
    row = lapse_effect(tx, find_effect(tx, command.key))
    if row.state == "running":
        raise InProgress(
            f"{row.actor} is running {quoted(row.key)} now, so it isn't in doubt. "
            "Wait for it, or stop that process first.",
            effect=row.info(tx.now, with_result=False),
        )
    if row.state == "done" and not command.done:
        raise AlreadySettled(
            f"{quoted(row.key)} is done, and a key is never freed. To do it again, use a new key.",
            effect=row.info(tx.now, with_result=False),
        )
    if command.done and row.state != "done":
        row = _mark_done(tx, row, command.result, "a person")
    elif row.state == "in_doubt":
        row = _mark_not_done(tx, row, "a person", row.attempt)
    return row.info(tx.now, with_result=False)  # This answer is stored, out of erasing's reach.


def erase_result(command: EraseResult, tx: Tx) -> Effect:
    row = find_effect(tx, command.key)
    if row.result_state != "erased":
        row = replace(row, result=None, result_state="erased")
        tx.put(row)
        tx.emit("effect.erased", row.key, {})
    return row.info(tx.now)


def note_lapse(command: NoteLapse, tx: Tx) -> Effect:
    return lapse_effect(tx, find_effect(tx, command.key)).info(tx.now, with_result=False)


def lapse_effect(tx: Tx, row: EffectRow) -> EffectRow:
    if not row.has_lapsed(tx.now):
        return row
    return _mark_in_doubt(tx, row, SILENT_RUNNER, Caller(row.actor, row.host, row.pid))


def _report_done(tx: Tx, command: EndRun, row: EffectRow) -> Effect | None:
    """News that it happened is taken from any run, however late."""
    run = command.run
    written_off = not command.verifying and run.attempt <= row.cleared
    if written_off and run.attempt not in row.alerted_late:
        tx.put(row := replace(row, alerted_late=(*row.alerted_late[-31:], run.attempt)))
        tx.emit("alert.late_effect", row.key, {"attempt": run.attempt, "attempts": row.attempt})
    overrules = written_off or (command.verifying and row.state != "done")
    if run.hold and (overrules or find_hold(tx, run.hold)[0].state in OPEN_STATES):
        commit(Commit(run.hold, None, None), tx)
    if row.state == "done":
        return row.info(tx.now)
    _mark_done(tx, row, command.result, "verify" if command.verifying else "its runner", run)
    return None


def _end_verification(tx: Tx, row: EffectRow, command: EndRun) -> None:
    if command.outcome == "not_done":
        _mark_not_done(tx, row, "verify", row.attempt)
    else:
        tx.put(replace(row, verifier=None, lease_until=None))
        tx.emit("effect.unverified", row.key, {"cause": command.cause})


def _mark_done(
    tx: Tx, row: EffectRow, result: str | None, by: str, run: Run | None = None
) -> EffectRow:
    is_at_work = row.state == "running" and row.is_leased(tx.now)
    own_hold = run is None or run.hold == row.hold or (not is_at_work and _may_book(tx, row.hold))
    if row.hold and not own_hold:
        # That later run settles its hold when it ends. No lease is left to tell if it dies.
        doubt(Doubt(row.hold, None, "an earlier run finished first"), tx)
    elif row.hold:
        state = find_hold(tx, row.hold)[0].state
        if state in OPEN_STATES or run is None:
            commit(Commit(row.hold, None, None), tx)
    kept = row.result_state != "erased" and result is not None
    row = replace(
        row,
        state="done",
        hold=row.hold if own_hold or run is None else run.hold,
        lease_until=None,
        verifier=None,
        cause=None,
        finished_at=tx.now,
        result=result if kept else None,
        result_state="stored" if kept else "unstorable" if result is None else "erased",
    )
    tx.put(row)
    tx.emit("effect.done", row.key, {"by": by, "result": row.result_state, "hold": row.hold})
    return row


def _may_book(tx: Tx, hold: str | None) -> bool:
    """An agent's late news is taken, but its token settles no hold of a later run."""
    token = narrow_token(tx)
    return not (hold and token) or is_party(find_hold(tx, hold)[0], token.actor)


def _mark_not_done(tx: Tx, row: EffectRow, by: str, cleared: int) -> EffectRow:
    if row.hold and find_hold(tx, row.hold)[0].state in OPEN_STATES:
        release(Release(row.hold, None, None), tx)
    row = replace(
        row, state="not_done", lease_until=None, verifier=None, cause=None, cleared=cleared
    )
    tx.put(row)
    tx.emit("effect.not_done", row.key, {"by": by})
    return row


def _mark_in_doubt(tx: Tx, row: EffectRow, cause: str, owner: Caller | None = None) -> EffectRow:
    if row.hold:
        doubt(Doubt(row.hold, None, cause), tx)
    row = replace(row, state="in_doubt", lease_until=None, cause=cause)
    tx.put(row)
    tx.emit("alert.in_doubt", row.key, {"attempt": row.attempt, "cause": cause}, caller=owner)
    return row


def _settle_stray_hold(tx: Tx, id: str, command: EndRun) -> None:
    if command.outcome == "unknown":
        doubt(Doubt(id, None, command.cause or SILENT_RUNNER), tx)
    elif find_hold(tx, id)[0].state in OPEN_STATES:
        release(Release(id, None, None), tx)
