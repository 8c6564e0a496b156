"""Remembers what commands turned out to need, so that the next batch loads it up front."""

import time
from typing import Any

from earmark._rules.base import Command, Key, Locks, Scan

_MAX_HABITS = 4096
_MAX_KEYS = 512
_FRESH_SECONDS = 10


class Habit:
    __slots__ = ("_learned_at", "keys", "locks", "scans")

    def __init__(self) -> None:
        self.keys: frozenset[Key] = frozenset()
        self.scans: frozenset[Scan[Any]] = frozenset()
        self.locks: Locks | None = None
        self._learned_at = time.monotonic()

    def learn(self, keys: list[Key], scans: list[Scan[Any]]) -> None:
        # A miss after a quiet spell means that things moved on, such as to a new period.
        if time.monotonic() - self._learned_at > _FRESH_SECONDS or len(self.keys) > _MAX_KEYS:
            self.keys, self.scans = frozenset(), frozenset()
        self._learned_at = time.monotonic()
        self.keys, self.scans = self.keys.union(keys), self.scans.union(scans)


class Habits:
    def __init__(self) -> None:
        self._known: dict[tuple[type, str, str], Habit] = {}

    def of(self, command: Command[Any], actor: str) -> Habit | None:
        if (name := command.habit()) is None:
            return None
        habit = self._known.get(key := (type(command), name, actor))
        if habit is None:
            if len(self._known) >= _MAX_HABITS:
                self._known = {}
            habit = self._known[key] = Habit()
        return habit
