"""One transaction for many commands: lock, load, decide in order, write, commit."""

import time
from collections.abc import Collection
from typing import Any

from earmark._engine.access.gate import admit, run_rule
from earmark._engine.habits import Habit, Habits
from earmark._engine.jobs import Idempotency, Job
from earmark._engine.operations import SLOW, SLOW_SECONDS
from earmark._engine.receipts import Receipt, first_answer, keep_answer
from earmark._engine.tallies import Tallies
from earmark._engine.transaction import NeedsLock, Transaction, Workspace
from earmark._results.insight import Cause
from earmark._rules.activity import NoteActivity
from earmark._rules.base import LEDGER_LOCK, Command, Key, Locks, NextBatch, RunFirst, Scan
from earmark._rules.tokens import TokenRow
from earmark._stores.base import WHOLE_STORE, Connection, Header
from earmark._values.secrets import token_id
from earmark.errors import EarmarkError, KeyConflict, Unavailable

_MAX_CHORES = 8
_PART = 16


class Batch:
    def __init__(
        self, jobs: list[Job[Any]], habits: Habits, tallies: Tallies, ledger_id: str
    ) -> None:
        self._tallies = tallies
        self._jobs = [(job, habits.of(job.command, job.caller.actor)) for job in jobs]
        self._ledger_id = ledger_id
        self.deadline = min(job.deadline for job in jobs)
        self.put_off: list[Job[Any]] = []
        """The jobs to decide in a later batch."""
        self.may_have_landed = False

    def run(self, connection: Connection, *, patient: bool) -> Header:
        """Leaves each job's outcome on it. They hold only if this returns."""
        while True:
            space = self._begin(connection, patient)
            self.put_off = []
            # Go on past a missing lock, so that one restart gathers the locks of all.
            has_its_locks = True
            for count, (job, habit) in enumerate(self._jobs):
                if count and count % _PART == 0 and has_its_locks and space.locks is not None:
                    # The server writes this part while we decide the next.
                    connection.write(space.take_changes(last=False))
                has_its_locks &= self._decide(space, job, habit)
            if has_its_locks:
                self.may_have_landed = True
                connection.commit(space.take_changes(last=True))
                return space.header
            connection.rollback()

    def locks(self) -> dict[str, bool]:
        locks = {LEDGER_LOCK: False}
        for needed in {_locks_of(job, habit) for job, habit in self._jobs}:
            for name, exclusive in needed:
                locks[name] = exclusive or locks.get(name, False)
        return locks

    def needing(self, names: set[str]) -> list[tuple[Job[Any], str | None]]:
        """Each job with the first of these locks that it needs."""
        return [
            (job, min(names & {LEDGER_LOCK, *dict(_locks_of(job, habit))}, default=None))
            for job, habit in self._jobs
        ]

    def _begin(self, connection: Connection, patient: bool) -> Workspace:
        keys: set[Key] = set()
        scans: set[Scan[Any]] = set()
        locks = None if connection.holds_every_lock() else self.locks()
        if locks is not None:  # Only a store across a network gains from loading ahead.
            for job, _ in self._jobs:
                keys.update(job.command.likely_rows(self._ledger_id))
                if job.resent or job.idempotency:
                    keys.add((Receipt, job.idempotency.key if job.idempotency else job.request_id))
                if job.caller.token:
                    keys.add((TokenRow, token_id(job.caller.token)))
            for habit in {habit for _, habit in self._jobs if habit}:
                keys |= habit.keys
                scans |= habit.scans
        started = time.monotonic()
        loaded = connection.begin(locks or {}, keys, scans, self.deadline, patient=patient)
        if loaded.waited_for:
            self._tally_wait(loaded.waited_for, time.monotonic() - started)
        loaded.header.check_same(self._ledger_id)
        self._ledger_id = loaded.header.id
        if type(self._jobs[0][0].command) in SLOW:
            connection.allow_until(self.deadline + SLOW_SECONDS)
        return Workspace(connection, loaded, keys, locks)

    def _tally_wait(self, taken: Collection[str], seconds: float) -> None:
        cause: Cause = "file" if WHOLE_STORE in taken else "lock"
        for job, habit in self._jobs:
            needed = [name for name, _ in _locks_of(job, habit)]
            lock = next((name for name in needed if cause == "file" or name in taken), None)
            if lock and not isinstance(job.command, NoteActivity):
                self._tallies.waited(job.caller.actor, cause, lock, None, seconds)

    def _decide(self, space: Workspace, job: Job[Any], habit: Habit | None) -> bool:
        """False if it needs a lock that the batch lacks."""
        job.error = None
        try:
            for _ in range(_MAX_CHORES):
                tx = Transaction(space, job.caller, job.request_id, job.resent, habit)
                try:
                    job.answer = _answer(job, tx)
                    space.keep(tx)
                    return True
                except RunFirst as first:
                    tx = Transaction(space, job.caller)
                    first.chore(tx)
                    space.keep(tx)
            self.put_off.append(job)
        except NextBatch:
            self.put_off.append(job)
        except NeedsLock as need:
            job.found_locks = (*_locks_of(job, habit), need.lock)
            return False
        except Unavailable:
            raise  # The store failed under the rule, and the transaction with it.
        except EarmarkError as refusal:
            job.error = refusal.with_traceback(None)
        return True


def _locks_of(job: Job[Any], habit: Habit | None) -> Locks:
    command = job.command
    return (
        job.found_locks or ((habit and habit.locks) or command.likely_locks()) + command.own_locks()
    )


def _answer(job: Job[Any], tx: Transaction) -> Any:
    command = job.command
    token = admit(command, tx) if job.caller.token else None
    if job.idempotency:
        return _answer_once(command, job.idempotency, tx, token)
    if command.repeats_safely():
        return run_rule(command, tx, token)
    # A first try that its resend has overtaken finds the receipt at hand, or else collides with it.
    if receipt := (tx.get if job.resent else tx.peek)(Receipt, job.request_id):
        return first_answer(command, receipt)
    answer = run_rule(command, tx, token)
    if tx.written or tx.events:
        keep_answer(tx, answer)
    return answer


def _answer_once(
    command: Command[Any], under: Idempotency, tx: Transaction, token: TokenRow | None
) -> Any:
    receipt = tx.get(Receipt, under.key)
    if receipt is None:
        answer = run_rule(command, tx, token)
        keep_answer(tx, None if command.repeats_safely() else answer, under)
        return answer
    if receipt.fingerprint != under.fingerprint:
        raise KeyConflict(
            "That Idempotency-Key was used for another request. Repeat that one unchanged, or "
            "use a new key if this is another job."
        )
    if not command.repeats_safely():
        return first_answer(command, receipt)
    tx.request_id, tx.resent = receipt.first or tx.request_id, True
    return run_rule(command, tx, token)
