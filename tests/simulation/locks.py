"""Locks by name, like PostgreSQL's advisory ones: shared or exclusive, and fair."""

from collections import defaultdict

from greenlet import getcurrent


class Locks:
    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._lines = defaultdict(dict)
        """For each name its holders and then its waiters, with whether each is exclusive."""
        self._names = defaultdict(list)
        self._waiting = {}

    def is_free(self, name, exclusive):
        line = self._lines[name]
        return not line or not (exclusive or any(line.values()))

    def take(self, owner, name, exclusive, until):
        """False if the time ran out, or the owner's locks were released meanwhile."""
        line, is_its_turn = self._lines[name], self.is_free(name, exclusive)
        line[owner] = exclusive
        self._names[owner].append(name)
        while not is_its_turn:
            if owner not in line or self._scheduler.now >= until:
                return False
            self._waiting[owner] = getcurrent()
            try:
                self._scheduler.wait(until - self._scheduler.now)
            finally:
                del self._waiting[owner]
            is_its_turn = owner in _holders(line)
        return True

    def release(self, owner):
        for name in self._names.pop(owner, ()):
            line = self._lines[name]
            del line[owner]
            for each in _holders(line) if self._waiting else ():
                self._wake(each)
        self._wake(owner)

    def _wake(self, owner):
        if owner in self._waiting:
            self._scheduler.wake(self._waiting[owner])


def _holders(line):
    holders = []
    for owner, exclusive in line.items():
        if exclusive:
            return holders or [owner]
        holders.append(owner)
    return holders
