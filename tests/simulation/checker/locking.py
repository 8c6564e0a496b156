"""Two transactions that touch one row, and don't both just read it, must exclude each other.

This compares their locks, so it finds a missing one even if the two never ran at the same time.
An insert needs no lock: the second of two collides. Nor does clearing an old receipt, which never
changes and may be deleted twice.
"""

from collections import defaultdict

from tests.simulation.checker.part import Part


class Locking(Part):
    def __init__(self, checker):
        super().__init__(checker)
        # Ordered sets of the locks that each row was read under, and written under.
        self._readers, self._writers = defaultdict(dict), defaultdict(dict)

    def committed(self, locks, read, changed):
        held = tuple(sorted(locks.items()))
        for keys, known in ((changed, self._writers), (read, self._readers)):
            for key in keys:
                if held not in known[key] and key[0].table != "receipts":
                    self._check(key, locks, self._writers[key])
                    if known is self._writers:
                        self._check(key, locks, self._readers[key])
                    known[key][held] = None

    def _check(self, key, locks, others):
        for other in others:
            for name, exclusive in other:
                if name in locks and (exclusive or locks[name]):
                    break
            else:
                facts = key[0].table, key[1:], locks, dict(other)
                self.require(False, "Locking", "{} {} was used under {} and under {}.", *facts)
