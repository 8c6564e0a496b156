"""A provider that processes share. It dedupes nothing, and a kill can't make it forget."""

import os
from pathlib import Path

import earmark


class Outbox:
    def __init__(self, path):
        self._path = Path(path)
        self._path.touch()

    def add(self, line):
        with self._path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def lines(self):
        return self._path.read_text().split("\n")[:-1]

    def send(self, act):
        """Returns a receipt that names this process."""
        self.add(receipt := f"{act.key} {os.getpid()}")
        return receipt

    def verify(self, act):
        for receipt in self.lines():
            if receipt.split()[0] == act.key:
                return earmark.Done(receipt)
        raise earmark.NotDone

    def keys(self):
        """Sorted, and with any repeats."""
        return sorted(receipt.split()[0] for receipt in self.lines())
