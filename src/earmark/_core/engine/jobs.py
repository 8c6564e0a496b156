"""A command on its way through the engine."""

import os
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from earmark._core.operations import Command
from earmark._core.rows import Caller, Locks
from earmark._core.values.traces import TRACEPARENT

T = TypeVar("T")

OVERLOADED = "it is overloaded"
_MAX_PAUSE_SECONDS = 0.25

Waker: TypeAlias = Callable[[list["Job[Any]"]], None]

# Seeded by the system, and again after a fork. os.urandom would give up the GIL on every call.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_request_id() -> str:
    """Random, but in order of time, so that new ids land together in an index."""
    return f"{time.time_ns() // 1_000_000:012x}{_random.getrandbits(80):020x}"


class Idempotency(NamedTuple):
    """Digests of an HTTP caller's `Idempotency-Key`, and of the request that it came with."""

    key: str
    fingerprint: str


class Job(Generic[T]):
    __slots__ = (
        "_unfinished",
        "answer",
        "caller",
        "command",
        "deadline",
        "error",
        "finished",
        "found_locks",
        "idempotency",
        "may_be_overtaken",
        "queued",
        "request_id",
        "resent",
        "started",
        "timeout",
        "trace",
        "trouble",
        "waiter",
        "waker",
        "withdrawn",
    )
    answer: T
    waiter: Any
    """For the waker's own use."""

    def __init__(
        self,
        command: Command[T],
        caller: Caller,
        request_id: str | None = None,
        resent: bool = False,
    ) -> None:
        self.command, self.caller = command, caller
        self.request_id = request_id or new_request_id()
        self.resent = resent
        """An earlier try may have been committed."""
        self.may_be_overtaken = False
        """It must not come late, and its caller may have heard the answer to another try."""
        self.trace = TRACEPARENT.get()
        """The `traceparent` of the call that it belongs to."""
        self.idempotency: Idempotency | None = None
        self.withdrawn = False
        """Nobody wants it any more; skip it unless it may have been committed."""
        self.queued = self.finished = False
        self.started = self.timeout = self.deadline = 0.0
        self.found_locks: Locks = ()
        self.trouble = OVERLOADED
        self.error: Exception | None = None
        self.waker: Waker | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def allow(self, seconds: float) -> None:
        self.started = now = time.monotonic()
        self.timeout, self.deadline = seconds, now + seconds

    def is_given_up(self, now: float) -> bool:
        return self.deadline <= now or (self.withdrawn and not self.resent)

    def start_afresh(self) -> None:
        """It stays `resent`, so that it is still heard if it repeats a lease of the old request."""
        self.request_id, self.error = new_request_id(), None

    def wait(self) -> T:
        if not self.finished:
            with self._unfinished:
                pass
        return self.outcome()

    def outcome(self) -> T:
        if self.error is not None:
            raise self.error
        return self.answer


def finish(jobs: Iterable[Job[Any]]) -> None:
    """Tell the callers, with one wake-up for all who share an event loop."""
    by_waker = defaultdict(list)
    for job in jobs:
        if not job.finished:  # After Ctrl-C, a job may have been queued twice.
            job.finished = True
            job._unfinished.release()
        if job.waker is not None:
            by_waker[job.waker].append(job)
    for wake, waiting in by_waker.items():
        wake(waiting)


def fail(jobs: list[Job[Any]], error: Exception) -> None:
    for job in jobs:
        job.error = error if len(jobs) == 1 else copy(error)  # Each caller adds its own notes.
    finish(jobs)


def mark(jobs: list[Job[Any]], trouble: str, *, resent: bool) -> None:
    now = time.monotonic()
    for job in jobs:
        job.resent = job.resent or resent
        # A try that the deadline cut short says less about the store than the one before it.
        if now < job.deadline or job.trouble == OVERLOADED:
            job.trouble = trouble


def retry_pause(pause: float) -> float:
    """Sleep, and return the next pause. The first retry comes at once."""
    time.sleep(pause)
    return min(max(0.005, 2 * pause), _MAX_PAUSE_SECONDS)
