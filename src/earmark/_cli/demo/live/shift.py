"""Keeps each agent at its job, in a thread, until the demo ends."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from earmark._client.clients import Client
from earmark.errors import EarmarkError

Job: TypeAlias = Callable[[Client, "Shift"], None]


class Shift:
    def __init__(self) -> None:
        self._over = threading.Event()

    @property
    def is_on(self) -> bool:
        return not self._over.is_set()

    def work(self, seconds: float) -> None:
        """Pass about this long, or no time once the shift is over."""
        self._over.wait(seconds * random.uniform(0.7, 1.3))

    def wait_while(self, condition: Callable[[], bool]) -> None:
        while self.is_on and condition():
            self.work(1)

    @contextmanager
    def worked_by(self, workers: list[tuple[Client, Job]]) -> Iterator[None]:
        threads = [threading.Thread(target=self._repeat, args=w, daemon=True) for w in workers]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._over.set()
            for thread in threads:
                thread.join()

    def _repeat(self, em: Client, job: Job) -> None:
        while self.is_on:
            try:
                job(em, self)
            except EarmarkError:  # Whoever watches may freeze an agent, or settle its hold.
                self.work(3)
