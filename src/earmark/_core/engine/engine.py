"""Takes the commands of one process to the store, and sees each through to an outcome."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from earmark._core.access.gate import admit, run_rule
from earmark._core.engine.batch import Batch, run_chore
from earmark._core.engine.forks import watch_forks
from earmark._core.engine.friction import FrictionCounter
from earmark._core.engine.guesses import Guesses
from earmark._core.engine.jobs import OVERLOADED, Job, fail, finish, mark, retry_pause
from earmark._core.engine.lanes import ANY_TREE, Lane, Line
from earmark._core.engine.pool import Pool
from earmark._core.engine.prefetch import Prefetches
from earmark._core.engine.transaction import Transaction, Workspace
from earmark._core.operations import SLOW_SECONDS, Query
from earmark._core.rows import Caller, RunFirst, Tx, reused_request
from earmark._core.stores.base import (
    Blocked,
    Collision,
    Connection,
    Header,
    Interrupted,
    Store,
    Unusable,
)
from earmark._core.values.times import Micros
from earmark.errors import EarmarkError, Invalid, Unavailable

T = TypeVar("T")

MAX_WAITING = 20_000
MAX_READERS = 4
_MAX_SIDE_LANES = 8
_MAX_COLLISIONS = 4
_LOCKED = "another process, perhaps a paused one, holds its lock"


class Engine:
    def __init__(self, store: Store, timeout: float) -> None:
        self.address, self.timeout = store.address, timeout
        self.ledger_id = ""
        """Empty until the store has answered once."""
        self._clock_offset = 0
        self._pool = Pool(store)
        self._prefetches, self._guesses = Prefetches(), Guesses()
        self.friction = FrictionCounter()
        self.party_of: Callable[[str | None], Hashable] = lambda token: None
        """A server says whose a token is, so that its callers take turns."""
        self._closed = False
        self.after_fork(in_child=True)
        watch_forks(self)

    def open(self) -> None:
        """Reach the store once, so that a wrong address shows where it was given."""

        def read_header(connection: Connection) -> None:
            self._heard(connection.begin_snapshot(deadline))
            connection.rollback()

        deadline = time.monotonic() + self.timeout
        self._read(read_header, deadline, retry_for=1)

    def submit(self, job: Job[Any], *, may_block: bool, timeout: float | None = None) -> None:
        """Start a job. With `may_block`, this thread may run it at once."""
        job.allow(timeout or self.timeout)
        job.command = job.command.with_hints(self._guesses.last_seen)
        lane = self._lane_for(job)
        if self._closed or lane.is_full_for(job, MAX_WAITING):
            full = f"Over {MAX_WAITING:,} commands are waiting for {self.address}. Slow down."
            fail([job], Unavailable(self._closed_message() if self._closed else full))
        else:
            lane.add(job, may_block=may_block and lane is self._main)

    def recover(self, job: Job[Any]) -> None:
        """Ctrl-C struck its caller, perhaps in its own batch. A worker finds out how that ended."""
        if not job.queued and not job.finished:
            job.resent = True
            self.submit(job, may_block=False)

    def request_id_of(self, job: Job[Any]) -> str:
        return job.request_id

    def query(self, query: Query[T], caller: Caller) -> T:
        def answer(connection: Connection) -> T | EarmarkError:
            asked: Any = query
            if query.follows_journal:
                asked = asked.up_to(connection.journal_end(deadline))
            header = connection.begin_snapshot(deadline)
            self._heard(header)
            if query.operation.queue == "slow":
                connection.allow_until(deadline + SLOW_SECONDS)
            space = Workspace.of_snapshot(connection, header)
            outcome: T | EarmarkError
            try:
                outcome = _answer(asked, space, caller)
            except EarmarkError as refusal:
                outcome = refusal  # Raising it here would cost a sound connection.
            connection.end_snapshot()
            return outcome

        deadline = time.monotonic() + self.timeout
        outcome = self._read(answer, deadline, retry_for=self.timeout)
        if isinstance(outcome, EarmarkError):
            raise outcome
        return outcome

    def look(self, read: Callable[[Tx], T]) -> T:
        """A server's own read of a snapshot, which waits behind no query. One at a time."""

        def answer(connection: Connection) -> T:
            self._heard(header := connection.begin_snapshot(deadline))
            space = Workspace.of_snapshot(connection, header)
            found = read(Transaction(space, Caller("", "", 0)))
            connection.end_snapshot()
            return found

        deadline = time.monotonic() + self.timeout
        return self._keep_reading(answer, deadline, retry_for=self.timeout)

    def store_time(self) -> Micros:
        """A guess at the store's clock, for when it can't be asked."""
        return time.time_ns() // 1000 + self._clock_offset

    def rig(self, clock: Micros | None, *, outage: bool) -> None:
        deadline = time.monotonic() + self.timeout
        self._read(
            lambda connection: connection.rig(clock, outage, deadline), deadline, retry_for=1
        )

    def close(self) -> None:
        self._closed = True
        for lane in (self._main, self._heartbeats, self._stops, self._slow):
            lane.drain()
        for lane in list(self._side_lanes.values()):
            lane.drain()
        self._pool.close()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:  # The parent's jobs and threads are the parent's.
            self._main = Lane(self._run, self._line_of, waits_for_locks=False)
            self._heartbeats = Lane(self._run, self._line_of, waits_for_locks=False)
            # By the token itself, or a worker could crowd out the lead that is revoking it.
            self._stops = Lane(
                self._run, lambda job: (job.caller.token, ANY_TREE), waits_for_locks=True
            )
            self.friction.forget()
            self._slow = Lane(self._run, self._line_of, waits_for_locks=True, batch_size=1)
            self._side_lanes: dict[str, Lane] = {}
            self._routing = threading.Lock()
            # Unlike a Semaphore, this has no lock that Ctrl-C could leave taken.
            self._readers: SimpleQueue[None] = SimpleQueue()
            for _ in range(MAX_READERS):
                self._readers.put(None)

    def _heard(self, header: Header) -> None:
        header.check_same(self.ledger_id)
        self.ledger_id, self._clock_offset = header.id, header.now - time.time_ns() // 1000

    def _read(self, work: Callable[[Connection], T], deadline: float, retry_for: float) -> T:
        try:
            self._readers.get(timeout=self.timeout)
        except Empty:
            raise self._no_answer(OVERLOADED) from None
        try:
            return self._keep_reading(work, deadline, retry_for)
        finally:
            self._readers.put(None)

    def _keep_reading(
        self, work: Callable[[Connection], T], deadline: float, retry_for: float
    ) -> T:
        if self._closed:
            raise Unavailable(self._closed_message())
        give_up_at, pause = None, 0.0
        while True:
            try:
                return self._pool.use(work, deadline)
            except (Interrupted, Blocked) as error:
                give_up_at = give_up_at or min(deadline, time.monotonic() + retry_for)
                if time.monotonic() + pause >= give_up_at:
                    raise self._no_answer(str(error) or _LOCKED) from None
            except Unusable as error:
                raise self._unusable(error) from None
            pause = retry_pause(pause)

    def _line_of(self, job: Job[Any]) -> Line:
        locks = job.command.likely_locks()
        return self.party_of(job.caller.token), locks[0][0] if locks else ANY_TREE

    def _lane_for(self, job: Job[Any]) -> Lane:
        queue = job.command.operation.queue
        if queue == "stop":
            return self._stops
        if queue == "slow":
            return self._slow
        if self._side_lanes and (side := self._side_lane_for(job)) is not None:
            job.trouble = _LOCKED
            return side
        return self._heartbeats if queue == "heartbeat" else self._main

    def _run(self, jobs: list[Job[Any]], lane: Lane) -> None:
        pause, collisions = 0.0, 0
        while jobs := self._still_wanted(jobs):
            batch = Batch(jobs, self._prefetches, self._guesses, self.friction, self.ledger_id)
            try:
                header = self._pool.use(
                    partial(batch.run, waits_for_locks=lane.waits_for_locks), batch.deadline
                )
            except Blocked:
                mark(jobs, _LOCKED, resent=False)
                lane.backlog.note_failure(jobs)
                jobs = jobs if lane.waits_for_locks else self._move_blocked_aside(batch, jobs)
            except Collision:
                if (collisions := collisions + 1) > _MAX_COLLISIONS:
                    return self._fail_or_split(jobs, lane, reused_request())
                # The row that came first may be an earlier try's, through another server.
                mark(jobs, OVERLOADED, resent=True)
                pause = retry_pause(pause)
            except Interrupted as error:
                mark(jobs, str(error) or OVERLOADED, resent=batch.may_have_landed)
                lane.backlog.note_failure(jobs)
                pause = retry_pause(pause)
            except Exception as error:
                return self._fail_or_split(jobs, lane, error)
            else:
                self._heard(header)
                lane.backlog.note_answer()
                if left_over := batch.left_over:
                    lane.put_back(left_over)
                    jobs = jobs[: -len(left_over)]
                finish(job for job in jobs if job not in batch.put_off)
                for job in batch.put_off:
                    job.allow(self.timeout)  # The store does answer.
                    lane.add(job)
                break
        return None

    def _still_wanted(self, jobs: list[Job[Any]]) -> list[Job[Any]]:
        now, wanted = time.monotonic(), []
        for job in jobs:
            if job.finished:
                continue
            if job.is_given_up(now):
                fail([job], self._no_answer(job.trouble))
            else:
                wanted.append(job)
        return wanted

    def _fail_or_split(self, jobs: list[Job[Any]], lane: Lane, error: Exception) -> None:
        if isinstance(error, Unusable):
            fail(jobs, self._unusable(error))
        elif len(jobs) > 1:
            for job in jobs:  # Whichever is at fault must not take the others along.
                self._run([job], lane)
        elif isinstance(error, EarmarkError):
            fail(jobs, error)
        else:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            failure = Unavailable(
                f"The ledger at {self.address} could not take this ({cause}), so nothing is "
                "permitted. Run `earmark audit`."
            )
            failure.__cause__ = error
            fail(jobs, failure)

    def _move_blocked_aside(self, batch: Batch, jobs: list[Job[Any]]) -> list[Job[Any]]:
        """Jobs behind a taken lock wait in a lane of their own. Returns the others."""
        try:
            taken = self._pool.use(lambda c: c.taken(batch.locks(), batch.deadline), batch.deadline)
        except Exception:
            return jobs  # The next try meets the same trouble, and deals with it.
        free = []
        for job, lock in batch.needing(taken):
            if lock is None:
                free.append(job)
                continue
            with self._routing:
                if lock not in self._side_lanes and len(self._side_lanes) >= _MAX_SIDE_LANES:
                    lock = next(iter(self._side_lanes))
                side = Lane(self._run, self._line_of, waits_for_locks=True)
                self._side_lanes.setdefault(lock, side).add(job)
        return free

    def _side_lane_for(self, job: Job[Any]) -> Lane | None:
        with self._routing:
            self._side_lanes = {name: lane for name, lane in self._side_lanes.items() if lane.busy}
            command = job.command
            for name, _ in (command.nested_locks() or command.likely_locks()) + command.own_locks():
                if name in self._side_lanes:
                    return self._side_lanes[name]
        return None

    def _no_answer(self, trouble: str) -> Unavailable:
        return Unavailable(
            f"The store at {self.address} gave no answer ({trouble}), so nothing is permitted. "
            "Check on it and try again."
        )

    def _unusable(self, error: Unusable) -> EarmarkError:
        """Bad input on the first connection; an outage once it has worked."""
        return Unavailable(str(error)) if self.ledger_id else Invalid(str(error), field="url")

    def _closed_message(self) -> str:
        return f"The connection to {self.address} was closed. Connect again."


def _answer(query: Query[T], space: Workspace, caller: Caller) -> T:
    while True:
        tx = Transaction(space, caller)
        try:
            admit(query, tx)
            answer: T = run_rule(query, tx)
        except RunFirst as first:
            run_chore(first, space, caller)
        else:
            return answer
