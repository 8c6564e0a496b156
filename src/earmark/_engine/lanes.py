"""A queue of jobs that runs one batch at a time.

Ctrl-C can strike the caller's thread between any two calls, so each hand-over here can be
repeated, and is repeated on the way out.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from earmark._engine.jobs import Job

MAX_BATCH = 256
_LINGER_SECONDS = 2


class Lane:
    def __init__(self, run: Callable[[list[Job[Any]], "Lane"], None], *, patient: bool) -> None:
        self.patient = patient
        """Whether its batches wait for a lock until their deadline."""
        self._run = run
        self._jobs: deque[Job[Any]] = deque()
        self._lock = threading.Lock()
        self._called = threading.Condition(self._lock)
        self._idle = threading.Condition(self._lock)
        self._worker: threading.Thread | None = None
        self._workers_turn = False
        self._callers_own: Job[Any] | None = None

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def busy(self) -> bool:
        return self._workers_turn or self._callers_own is not None

    def add(self, job: Job[Any], *, may_block: bool = False) -> None:
        """With `may_block`, a caller that finds the lane free runs its own batch, with no hop."""
        try:
            with self._lock:
                if self._workers_turn or self._callers_own:
                    self._jobs.append(job)
                    job.queued = True
                    return
                if may_block:
                    self._callers_own = job
                else:
                    self._jobs.append(job)
                    job.queued = True
            if may_block:
                self._run([job], self)
            self._hand_over(job)
        except BaseException:
            self._hand_over(job)
            raise

    def drain(self) -> None:
        with self._lock:
            self._idle.wait_for(lambda: not self.busy)

    def _hand_over(self, job: Job[Any]) -> None:
        with self._lock:
            if self._callers_own is job:
                self._callers_own = None
            if self.busy:
                return
            if not self._jobs:
                self._idle.notify_all()
                return
            if self._worker is None or self._worker.ident is None:
                self._worker = threading.Thread(
                    target=self._work, name="earmark-engine", daemon=True
                )
                self._worker.start()
            self._called.notify_all()
            self._workers_turn = True

    def _work(self) -> None:
        while batch := self._next_batch():
            self._run(batch, self)

    def _next_batch(self) -> list[Job[Any]]:
        with self._lock:
            if self._worker is not threading.current_thread():
                return []  # Its start was interrupted, and another took its place.
            if not self._jobs:
                self._workers_turn = False
                self._idle.notify_all()
                if not self._called.wait_for(lambda: self._workers_turn, _LINGER_SECONDS):
                    self._worker = None
                    return []
            self._workers_turn = True
            return [self._jobs.popleft() for _ in range(min(len(self._jobs), MAX_BATCH))]
