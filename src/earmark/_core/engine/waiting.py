"""A wait for locks that goes on while some of the jobs behind it time out.

A batch that queued afresh at each job's deadline would never reach the front with a backlog.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from earmark._core.engine.jobs import Job


class LongWait(NamedTuple):
    until: float
    still_wanted: Callable[[list[Job[Any]]], list[Job[Any]]]
    """Fails the jobs that are given up, and returns the others."""

    @contextmanager
    def timing_out(self, jobs: list[Job[Any]]) -> Iterator[None]:
        """Inside this block, and never after it, a thread fails each job at its deadline."""

        def watch() -> None:
            left = jobs
            while left and not ended.wait(min(job.deadline for job in left) - time.monotonic()):
                left = self.still_wanted(left)

        ended = threading.Event()
        timer = threading.Thread(target=watch, name="earmark-timeouts", daemon=True)
        timer.start()
        try:
            yield
        finally:
            ended.set()
            timer.join()
