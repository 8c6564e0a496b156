"""One thread that renews leases, however busy or blocked their holders are."""

import math
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol
from weakref import ref

from earmark._core.client.transport import Transport
from earmark._core.engine.jobs import Job
from earmark._core.operations import Command
from earmark._core.rows import Caller
from earmark._core.values.times import SECOND
from earmark.errors import Unavailable

_EARLY_SHARE = 0.25
_RETRY_SECONDS = 0.25


class Chore(Protocol):
    due: float
    slack: float
    """It may be done this much early, so that many share one wake-up and one batch."""

    def do(self, now: float) -> None: ...

    def wind_up(self) -> None: ...


class Heartbeat:
    """Keeps no chore alive: a lease whose handle was dropped runs out."""

    def __init__(self) -> None:
        self._chores: set[ref[Chore]] = set()
        self._signals: SimpleQueue[None] = SimpleQueue()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._wakes_at = math.inf
        self._stopped = False

    def schedule(self, chore: Chore) -> None:
        self._chores.add(ref(chore))
        if self._thread is None:
            with self._starting:
                if self._thread is None and not self._stopped:
                    thread = threading.Thread(target=self._run, name="earmark-beat", daemon=True)
                    thread.start()
                    self._thread = thread
        elif chore.due < self._wakes_at:
            self._signals.put(None)

    def cancel(self, chore: Chore) -> None:
        self._chores.discard(ref(chore))

    def stop(self) -> None:
        """Takes no lock, so the garbage collector may call it."""
        self._stopped = True
        self._signals.put(None)

    def join(self, seconds: float) -> None:
        if self._thread is not None:
            self._thread.join(seconds)

    def _run(self) -> None:
        while not self._stopped:
            self._wakes_at = math.inf  # So a chore that the round misses sends a signal.
            self._wakes_at = self._do_what_is_due()
            with suppress(Empty):
                self._signals.get(timeout=min(60, max(0, self._wakes_at - time.monotonic())))
        for known in self._chores.copy():
            if chore := known():
                chore.wind_up()

    def _do_what_is_due(self) -> float:
        now, next_due = time.monotonic(), math.inf
        for known in self._chores.copy():
            if (chore := known()) is None:
                self._chores.discard(known)
                continue
            if chore.due - chore.slack <= now:
                chore.do(now)
            next_due = min(next_due, chore.due)
        return next_due


class Renewal:
    """Sends a command three times per lease, until it is refused or answers False."""

    __slots__ = ("__weakref__", "_caller", "_command", "_engine", "_every", "_last", "due", "slack")

    def __init__(
        self, engine: Transport, command: Command[Any], caller: Caller, lease: int
    ) -> None:
        self._engine, self._command, self._caller = engine, command, caller
        self._every = lease / SECOND / 3
        self._last: Job[Any] | None = None
        self.due, self.slack = time.monotonic() + self._every, self._every * _EARLY_SHARE

    def do(self, now: float) -> None:
        last = self._last
        if last is not None and not last.finished:
            self.due = now + min(self._every, _RETRY_SECONDS)
        elif last is not None and _ends_renewals(last):
            self.due = math.inf
        else:
            self.due, self._last = now + self._every, Job(self._command, self._caller)
            self._engine.submit(self._last, may_block=False)

    def wind_up(self) -> None:
        pass  # The holder may still be at work, so its lease runs out instead of being released.


def _ends_renewals(job: Job[Any]) -> bool:
    return job.answer is False if job.error is None else not isinstance(job.error, Unavailable)
