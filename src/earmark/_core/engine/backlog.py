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
        self._seconds = 0.0
        """How long the next try should have."""
        self._timed_out_at, self._trouble = 0.0, OVERLOADED

    def note_answer(self) -> None:
        if self._seconds:
            self._seconds = self._seconds / 2 if self._seconds > _LEAST_SECONDS else 0.0

    def note_failure(self, jobs: list[Job[Any]]) -> None:
        earliest = min(jobs, key=lambda job: job.deadline)
        if earliest.deadline <= (now := time.monotonic()):
            self._seconds = min(max(_LEAST_SECONDS, 2 * self._needed(earliest)), _MOST_SECONDS)
            self._timed_out_at, self._trouble = now, earliest.trouble
            self.make_time(jobs)

    def make_time(self, jobs: list[Job[Any]]) -> None:
        """A job that would cut the try short times out now, but a report of spend gets longer.

        None is put behind the others: a thaw could then undo a later freeze.
        """
        if not self._seconds:
            return
        now = time.monotonic()
        for job in jobs:
            if now < job.deadline < (until := now + self._needed(job)):
                latest = job.started + job.timeout + _MOST_SECONDS
                job.deadline = now if job.command.must_not_come_late() else min(until, latest)
                job.trouble = self._trouble

    def _needed(self, job: Job[Any]) -> float:
        """A job that came after the last timeout is no part of that backlog."""
        return min(self._seconds, job.timeout / 2) if job.started <= self._timed_out_at else 0.0
