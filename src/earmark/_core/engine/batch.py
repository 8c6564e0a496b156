"""One transaction for many commands: lock, load, decide in order, write, commit."""

import time
from collections.abc import Collection
from typing import Any

from earmark._core.access.gate import admit, follow_up, run_rule
from earmark._core.activity import Cause, NoteActivity
from earmark._core.engine.friction import FrictionCounter
from earmark._core.engine.guesses import Guesses, is_near_a_deadline
from earmark._core.engine.jobs import Idempotency, Job
from earmark._core.engine.prefetch import Prefetch, Prefetches
from earmark._core.engine.receipts import Receipt, first_answer, keep_answer, use_up
from earmark._core.engine.transaction import NeedsLock, Transaction, Workspace
from earmark._core.operations import SLOW_SECONDS, Command
from earmark._core.rows import (
    ANY_MARGIN,
    LEDGER_LOCK,
    Caller,
    Key,
    Locks,
    NextBatch,
    RunFirst,
    Scan,
    TokenRow,
    merged_locks,
    refuse_if_used_up,
)
from earmark._core.stores.base import (
    WHOLE_STORE,
    Blocked,
    Connection,
    Header,
    Interrupted,
    Loaded,
    WrongGuess,
)
from earmark._core.values.secrets import token_id
from earmark._core.values.times import SECOND
from earmark.errors import EarmarkError, KeyConflict, Unavailable

SLICE_SECONDS = 0.05
"""A batch that has been deciding for this long commits, so that others get the store."""
_MAX_CHORES = 12  # More than the trees that one hold can count in.
_PART = 16


class Batch:
    def __init__(
        self,
        jobs: list[Job[Any]],
        prefetches: Prefetches,
        guesses: Guesses,
        friction: FrictionCounter,
        ledger_id: str,
    ) -> None:
        self._friction, self._prefetches = friction, prefetches
        self._guesses = guesses if all(job.command.may_guess for job in jobs) else None
        self._jobs = [(job, prefetches.of(job.command, job.caller.actor)) for job in jobs]
        self._ledger_id = ledger_id
        self.deadline = min(job.deadline for job in jobs)
        self.put_off: list[Job[Any]] = []
        """The jobs to decide in a later batch."""
        self.may_have_landed = False
        self._reached, self._slice_ends_at = len(jobs), 0.0

    @property
    def left_over(self) -> list[Job[Any]]:
        """The jobs that it had no time for."""
        return [job for job, _ in self._jobs[self._reached :]]

    def run(self, connection: Connection, *, waits_for_locks: bool) -> Header:
        """Leaves each job's outcome on it. They hold only if this returns."""
        while True:
            space, guess = self._begin(connection, waits_for_locks)
            try:
                if self._decide_all(space):
                    self.may_have_landed = True
                    connection.commit(space.take_changes(last=True))
                    break
            except Exception as error:
                # A rule may fail in any way on rows that were never in the ledger together.
                is_final = self.may_have_landed or isinstance(error, Interrupted | Blocked)
                if not space.is_guessed or (is_final and not isinstance(error, WrongGuess)):
                    if self._guesses:
                        self._guesses.note_wrong()
                    raise
                self.may_have_landed = False
            if self._guesses and space.is_guessed:
                self._guesses.note_wrong()
            connection.rollback()
        loaded = space.loaded
        if space.is_guessed and loaded.waited_for:
            self._count_wait(loaded.waited_for, (loaded.header.now - space.header.now) / SECOND)
        if self._guesses:
            self._guesses.learn(guess, space)
        return loaded.header

    def _decide_all(self, space: Workspace) -> bool:
        """False if the batch must start again."""
        self.put_off, self._slice_ends_at = [], time.monotonic() + SLICE_SECONDS
        # Go on past a missing lock, so that one restart gathers the locks of all.
        has_its_locks = True
        for count, (job, prefetch) in enumerate(self._jobs[: self._reached]):
            if count and time.monotonic() > self._slice_ends_at:
                self._reached = count
                break
            if count and count % _PART == 0 and has_its_locks and space.locks is not None:
                # The server writes this part while we decide the next.
                space.connection.write(space.take_changes(last=False))
            has_its_locks &= self._decide(space, job, prefetch)
        if self._guesses and is_near_a_deadline(space):
            space.suits_a_guess = False
        return has_its_locks and (space.suits_a_guess or not space.is_guessed)

    def locks(self) -> dict[str, bool]:
        needs = {_locks_of(job, prefetch) for job, prefetch in self._jobs}
        return {LEDGER_LOCK: False} | merged_locks(needs)

    def needing(self, names: set[str]) -> list[tuple[Job[Any], str | None]]:
        """Each job with the first of these locks that it needs."""
        return [
            (job, min(names & {LEDGER_LOCK, *dict(_locks_of(job, prefetch))}, default=None))
            for job, prefetch in self._jobs
        ]

    def _begin(
        self, connection: Connection, waits_for_locks: bool
    ) -> tuple[Workspace, Loaded | None]:
        """Also returns its guess, which it may only compare with what it has read."""
        keys: set[Key] = set()
        scans: set[Scan[Any]] = set()
        locks = None if connection.holds_every_lock() else self.locks()
        if locks is not None:  # Only a store across a network gains from loading ahead.
            for job, _ in self._jobs:
                keys.update(job.command.likely_rows(self._ledger_id))
                keys.update(job.command.actor_rows(job.caller.actor))
                if job.resent or job.may_be_overtaken or job.idempotency:
                    keys.add((Receipt, job.idempotency.key if job.idempotency else job.request_id))
                if job.caller.token:
                    keys.add((TokenRow, token_id(job.caller.token)))
            if self._guesses:
                keys.update(self._guesses.dependents_of(keys))
            for prefetch in {prefetch for _, prefetch in self._jobs if prefetch}:
                keys |= prefetch.keys
                scans |= prefetch.scans
        else:
            self._guesses = None
        guess = self._guesses.make(keys, scans) if self._guesses else None
        trusted = guess if self._guesses and self._guesses.are_trusted else None
        started = time.monotonic()
        loaded = connection.begin(
            locks or {}, keys, scans, self.deadline, waits_for_locks=waits_for_locks, guess=trusted
        )
        if loaded.waited_for:
            self._count_wait(loaded.waited_for, time.monotonic() - started)
        loaded.header.check_same(self._ledger_id)
        self._ledger_id = loaded.header.id
        if self._jobs[0][0].command.operation.queue == "slow":
            connection.allow_until(self.deadline + SLOW_SECONDS)
        space = Workspace(connection, loaded, keys, locks)
        if guess:
            space.is_guessed, space.margin = loaded is guess, ANY_MARGIN
        return space, guess

    def _count_wait(self, taken: Collection[str], seconds: float) -> None:
        cause: Cause = "file" if WHOLE_STORE in taken else "lock"
        for job, prefetch in self._jobs:
            needed = [name for name, _ in _locks_of(job, prefetch)]
            lock = next((name for name in needed if cause == "file" or name in taken), None)
            if lock and not isinstance(job.command, NoteActivity):
                self._friction.waited(job.caller.actor, cause, lock, None, seconds)

    def _decide(self, space: Workspace, job: Job[Any], prefetch: Prefetch | None) -> bool:
        """False if it needs a lock that the batch lacks."""
        job.error = None
        if space.locks is None:
            prefetch = None  # Nothing is loaded ahead, so there is nothing to learn.
        try:
            took: dict[object, float] = {}
            for _ in range(_MAX_CHORES):
                tx = Transaction(space, job.caller, job.request_id, job.resent, prefetch, job.trace)
                try:
                    job.answer = _answer(job, tx)
                    space.keep(tx)
                    break
                except RunFirst as first:
                    # By kind, or one that is always due could keep another from its turn.
                    kind = first.once or first.chore.func
                    if (so_far := took.get(kind, 0)) > SLICE_SECONDS:
                        raise NextBatch from None
                    started = time.monotonic()
                    run_chore(first, space, job.caller, job.trace)
                    took[kind] = so_far + (seconds := time.monotonic() - started)
                    if space.chores == {first.once}:  # Or the next batch would repeat it.
                        self._slice_ends_at += seconds
            else:
                raise NextBatch
        except NextBatch:
            self.put_off.append(job)
        except NeedsLock as need:
            job.found_locks = (*_locks_of(job, prefetch), *need.locks)
            return False
        except Unavailable:
            raise  # The store failed under the rule, and the transaction with it.
        except EarmarkError as refusal:
            job.error = refusal.with_traceback(None)
        if job.may_be_overtaken and job.resent and self._is_answered(job, tx):
            space.keep(_using_up(space, job))
        if job.error or not (tx.written or tx.events):
            space.suits_a_guess = False  # A refusal or a repeated answer needs the real time.
        if prefetch and tx.chains and tx.chains != prefetch.chains:
            self._prefetches.learn_locks(prefetch, tx.chains)
        if prefetch and tx.added:
            prefetch.forget([type(row).key_of(row) for row in tx.added])
        return True

    def _is_answered(self, job: Job[Any], tx: Transaction) -> bool:
        """A token that is dead, or names another actor, must not use up that actor's request."""
        return job not in self.put_off and not (job.caller.token and tx.token_id is None)


def run_chore(first: RunFirst, space: Workspace, caller: Caller, trace: str | None = None) -> None:
    """If it needs another first, only that is done. The rule will ask for this one again."""
    tx = Transaction(space, caller, trace=trace)
    try:
        first.chore(tx)
        follow_up(tx)
    except RunFirst as earlier:
        return run_chore(earlier, space, caller, trace)
    if first.once:
        space.chores.add(first.once)
    return space.keep(tx)


def _using_up(space: Workspace, job: Job[Any]) -> Transaction:
    """Apart from the rule's writes, which are dropped if it refuses."""
    tx = Transaction(space, job.caller, job.request_id)
    use_up(tx)
    return tx


def _locks_of(job: Job[Any], prefetch: Prefetch | None) -> Locks:
    command = job.command
    return job.found_locks or (
        ((prefetch and prefetch.locks) or command.likely_locks())
        + command.own_locks()
        + command.actor_locks(job.caller.actor)
    )


def _answer(job: Job[Any], tx: Transaction) -> Any:
    command = job.command
    if job.caller.token:
        admit(command, tx)
    if job.idempotency:
        return _answer_once(command, job.idempotency, tx)
    needs_receipt = not command.repeats_safely()
    if not (needs_receipt or job.may_be_overtaken):
        return run_rule(command, tx)
    # A first try that only peeks, and misses the receipt of its resend, collides with it.
    read = tx.get if job.resent or job.may_be_overtaken else tx.peek
    if receipt := read(Receipt, job.request_id):
        if receipt.answer:
            return first_answer(command, receipt)
        tx.resent = tx.is_used_up = True
        if needs_receipt:  # It changed nothing, or the receipt would have the answer.
            refuse_if_used_up(tx)
    answer = run_rule(command, tx)
    if tx.written or tx.events:
        if not command.operation.is_grant:  # Only its rule can tell a new grant from a renewal.
            refuse_if_used_up(tx)
        if needs_receipt:
            keep_answer(tx, answer)
    return answer


def _answer_once(command: Command[Any], under: Idempotency, tx: Transaction) -> Any:
    receipt = tx.get(Receipt, under.key)
    if receipt is None:
        answer = run_rule(command, tx)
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
    return run_rule(command, tx)
