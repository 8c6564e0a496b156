"""The ledger's tables in memory, read and written with the SQLite store's own SQL."""

import sqlite3
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

from earmark._stores.sqlite.connection import SqliteConnection
from earmark._stores.statements import migrations


@cache
def _empty_ledger():
    with closing(sqlite3.connect(":memory:")) as db:
        for _, script in migrations("earmark._stores.sqlite", after=0):
            db.executescript(script)
        return db.serialize()


class Tables(SqliteConnection):
    def __init__(self):
        db = sqlite3.connect(":memory:", isolation_level=None, cached_statements=512)
        db.deserialize(_empty_ledger())
        super().__init__(db, Path("memory"), inode=0)
        self._read = {}
        """Rows as the SQL returned them, until they are written again."""

    def load(self, keys):
        read = self._read
        for key in keys:
            if key not in read:
                read[key] = next(iter(super().load([key])), None)
        return [row for key in keys if (row := read[key]) is not None]

    def look_up(self, lookup, now):
        self._now = now
        return self.scan(lookup)

    def as_bytes(self):
        return self._db.serialize()

    def store(self, parts):
        with self.seen_by_writer_of(parts):
            self._db.execute("COMMIT")

    @contextmanager
    def seen_by_writer_of(self, parts):
        """An open transaction sees its own writes, and nobody else does."""
        self._db.execute("BEGIN")
        try:
            for changes in parts:
                self.write(changes)
                for row in chain(changes.inserts, changes.deletes, *changes.updates):
                    self._read.pop(type(row).key_of(row), None)
            yield
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
                self._read.clear()
