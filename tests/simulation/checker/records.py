"""Guarantee 12: a record changes only from the version that its writer read."""

import json
from collections import defaultdict

from tests.simulation.checker.part import Part, on


class Records(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._values = defaultdict(list)
        """Of each version, as JSON. None for one that deletes it."""
        self._appended = defaultdict(set)

    def _version(self, name):
        values = self._values[name]
        return len(values) if values and values[-1] is not None else 0

    def _check_read(self, name, read):
        at = self._version(name)
        self.require(read == at, 12, "Version {} of {} passed for {}.", read, name, at)

    @on("record.written", "record.deleted")
    def _write(self, event, decision):
        self._check_read(event.subject, decision.command.expect)
        self._values[event.subject].append(decision.command.value)

    @on("record.erased")
    def _erase(self, event, decision):
        if self._version(event.subject):
            self._values[event.subject].append(None)

    @on("effect.started")
    def _check_unchanged(self, event, decision):
        for name, read in decision.command.records:
            self._check_read(name, read)

    @on("GetRecord")
    def _check_reading(self, decision):
        record = decision.answer
        self._check_read(record.name, record.version)
        written = json.loads(self._values[record.name][-1])
        self.require(record.value == written, 12, "{} has a value that nobody wrote.", record.name)

    def was_appended(self, name, entry):
        self._appended[name].add(entry)

    def at_the_end(self, em):
        for name, appended in self._appended.items():
            entries = em.records.get(name).value
            lost = appended.difference(entries)
            self.require(not lost, 12, "{} lost the updates {}.", name, lost)
            self.require(len(set(entries)) == len(entries), 3, "{} has an update twice.", name)
