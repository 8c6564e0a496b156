"""Gets a lane out of a backlog that is as old as its jobs' timeout.

A try ends at its earliest job's deadline. If the oldest jobs always went first, every try would be
too short to get a busy lock, or an answer from a slow store.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from earmark._core.engine.jobs import OVERLOADED, Job, mark

StillWanted: TypeAlias = Callable[[list[Job[Any]]], list[Job[Any]]]
"""Fails the jobs that are given up, and returns the others."""

_LEAST_SECONDS = 0.25


class Backlog:
    def __init__(self, still_wanted: StillWanted) -> None:
        self._still_wanted, self._trouble = still_wanted, OVERLOADED
        self.seconds = self._last_seconds = 0.0
        """How long the next batch should have. It halves with each that ends in time."""

    def note_timeout(self, trouble: str) -> None:
        self.seconds, self._trouble = max(_LEAST_SECONDS, 2 * self._last_seconds), trouble

    def forget(self) -> None:
        self.seconds = self._last_seconds = 0.0

    def short_of_time(self, waiting: Collection[Job[Any]]) -> set[Job[Any]]:
        """The jobs that the next batch should pass over. Never all of them."""
        now, latest = time.monotonic(), max(job.deadline for job in waiting)
        soonest = min(now + self.seconds, latest)
        self._last_seconds = soonest - now
        self.seconds = self.seconds / 2 if self.seconds > _LEAST_SECONDS else 0.0
        short = [job for job in waiting if job.deadline < soonest]
        mark(short, self._trouble, resent=False)  # They may never get a try of their own.
        return set(short)

    @contextmanager
    def timing_out(self, jobs: Collection[Job[Any]]) -> Iterator[None]:
        """Inside this block, and never after it, a thread fails each job at its deadline."""

        def watch() -> None:
            for job in sorted(jobs, key=lambda job: job.deadline):
                while self._still_wanted([job]):
                    if ended.wait(job.deadline - time.monotonic()):
                        return

        ended = threading.Event()
        timer = threading.Thread(target=watch, name="earmark-timeouts", daemon=True)
        with suppress(RuntimeError):  # Python is exiting, so they are failed after the block.
            timer.start()
        try:
            yield
        finally:
            ended.set()
            if timer.ident is not None:
                timer.join()
