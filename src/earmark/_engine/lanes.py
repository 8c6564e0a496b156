"""A queue of jobs that runs one batch at a time."""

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
        self.busy = False
        self._run = run
        self._jobs: deque[Job[Any]] = deque()
        self._lock = threading.Lock()
        self._called = threading.Condition(self._lock)
        self._idle = threading.Condition(self._lock)
        self._has_worker = self._workers_turn = False

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, job: Job[Any]) -> None:
        with self._lock:
            self._jobs.append(job)
            if not self.busy:
                self.busy = True
                self._call_worker()

    def run_or_add(self, job: Job[Any]) -> None:
        """A caller that finds the lane free runs its own batch, with no hop to another thread."""
        with self._lock:
            if self.busy:
                self._jobs.append(job)
                return
            self.busy = True
        try:
            self._run([job], self)
        finally:
            with self._lock:
                if self._jobs:
                    self._call_worker()
                else:
                    self._rest()

    def drain(self) -> None:
        with self._lock:
            self._idle.wait_for(lambda: not self.busy)

    def _rest(self) -> None:
        self.busy = self._workers_turn = False
        self._idle.notify_all()

    def _call_worker(self) -> None:
        self._workers_turn = True
        if self._has_worker:
            self._called.notify()
        else:
            self._has_worker = True
            threading.Thread(target=self._work, name="earmark-engine", daemon=True).start()

    def _work(self) -> None:
        while batch := self._next_batch():
            self._run(batch, self)

    def _next_batch(self) -> list[Job[Any]]:
        with self._lock:
            if not self._jobs:
                self._rest()
                if not self._called.wait_for(lambda: self._workers_turn, _LINGER_SECONDS):
                    self._has_worker = False
                    return []
            return [self._jobs.popleft() for _ in range(min(len(self._jobs), MAX_BATCH))]
