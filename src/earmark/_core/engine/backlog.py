"""Gets a lane out of a backlog that is as old as its jobs' timeout.

A try ends at its earliest job's deadline. With a steady stream of calls, each try would then be too
short to get a busy lock, or an answer from a slow store.
"""

import time
from typing import Any

from earmark._core.engine.jobs import OVERLOADED, Job

_LEAST_SECONDS, _MOST_SECONDS = 0.25, 2.0


class Backlog:
    def __init__(self) -> None:
        self._seconds, self._trouble = 0.0, OVERLOADED
        """How long the next try should have, and why."""

    def note_answer(self) -> None:
        if self._seconds:
            self._seconds = self._seconds / 2 if self._seconds > _LEAST_SECONDS else 0.0

    def note_failure(self, jobs: list[Job[Any]]) -> None:
        earliest = min(jobs, key=lambda job: job.deadline)
        if earliest.deadline <= time.monotonic():
            self._seconds = min(max(_LEAST_SECONDS, 2 * self._seconds), _MOST_SECONDS)
            self._trouble = earliest.trouble
            self.make_time(jobs)

    def make_time(self, jobs: list[Job[Any]]) -> None:
        """A job that would cut the try short times out now, or gets longer if it may come late.

        None is put behind the others: a thaw could then undo a later freeze.
        """
        if not self._seconds:
            return
        now = time.monotonic()
        for job in jobs:
            if now < job.deadline < (needed := now + min(self._seconds, job.timeout / 2)):
                job.deadline = now if job.command.must_not_come_late() else needed
                job.trouble = self._trouble
