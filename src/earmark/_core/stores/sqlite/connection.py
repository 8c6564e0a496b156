"""Transactions on a ledger file. A writer has the whole file, so it holds every lock."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict, astuple

from earmark._core.rows import Durability, Entry, Key, Lookup, Row, Scan
from earmark._core.stores.base import (
    WHOLE_STORE,
    Blocked,
    Changes,
    Collision,
    Header,
    Loaded,
    Unusable,
)
from earmark._core.stores.columns import (
    columns_of,
    rows_by_table,
    updates_by_table,
    without_defaults,
)
from earmark._core.stores.sqlite import mapping
from earmark._core.stores.sqlite.durability import durability_of
from earmark._core.stores.sqlite.turnstile import Turnstile
from earmark._core.stores.statements import absent_parameters
from earmark._core.values.times import Micros
from earmark.errors import Unavailable

T = TypeVar("T")


def not_a_ledger(path: Path) -> Unusable:
    return Unusable(f"{path} is not an earmark ledger. Check the path, or name a new file.")


class Translated:
    """Turns SQLite's and the system's errors into the store's."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise self._cannot_open(error.strerror) from error
        if isinstance(error, OSError):
            raise self._cannot_write(error.strerror) from error
        code = getattr(error, "sqlite_errorcode", None)
        if code is None:
            return
        if code in (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE):
            raise Collision from error
        match code & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                raise Blocked from error
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                raise self._cannot_write(error) from error
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                raise self._cannot_open(error) from error
            case sqlite3.SQLITE_NOTADB:
                raise not_a_ledger(self._path) from error
            case sqlite3.SQLITE_CORRUPT:
                raise Unusable(f"{self._path} is damaged ({error}). Restore a backup.") from error

    def _cannot_open(self, cause: object) -> Unusable:
        return Unusable(
            f"Can't open the ledger {self._path} ({cause}). Check that it is a file, and that "
            "you may write to it and to its folder."
        )

    def _cannot_write(self, cause: object) -> Unavailable:
        return Unavailable(
            f"Can't write to the ledger {self._path} ({cause}), so nothing is permitted. "
            "The disk may be full: free some space and try again."
        )


class SqliteConnection:
    def __init__(self, db: sqlite3.Connection, path: Path, inode: int) -> None:
        db.create_aggregate("exact_sum", 1, mapping.ExactSum)  # type: ignore[arg-type]
        db.create_function("upper", 1, mapping.upper, deterministic=True)
        self._db, self._path, self._inode = db, path, inode
        self._translated = Translated(path)
        self._turnstile: Turnstile | None = None
        self._writing = False
        self._now = 0

    def begin(
        self,
        locks: Mapping[str, bool],
        keys: Collection[Key],
        scans: Collection[Scan[Any]],
        deadline: float,
        *,
        waits_for_locks: bool,
        guess: Loaded | None = None,
    ) -> Loaded:
        with self._translated:
            waited = self._begin_writing(deadline)
            # A read costs no round trip here, so rows are loaded only when a rule asks.
            return Loaded(self._header(), self.load(keys), {}, [WHOLE_STORE] if waited else ())

    def allow_until(self, deadline: float) -> None:
        pass  # Only the wait for the turn has a deadline.

    def holds_every_lock(self) -> bool:
        return True

    def taken(self, locks: Mapping[str, bool], deadline: float) -> set[str]:
        return set()

    def begin_snapshot(self, deadline: float) -> Header:
        with self._translated:
            self._db.execute("BEGIN")
            return self._header()

    def end_snapshot(self) -> None:
        self.rollback()

    def journal_end(self, deadline: float) -> int:
        with self._translated:
            return self._db.execute("SELECT max(seq) FROM journal").fetchone()[0] or 0

    def load(self, keys: Collection[Key]) -> list[Row]:
        rows = []
        with self._translated:
            for cls, *key in keys:
                if record := self._db.execute(mapping.select_sql(cls), key).fetchone():
                    if cls.standing:
                        rows.append(mapping.standing_row(cls, record))
                    else:
                        rows += mapping.from_values(cls, [record])
        return rows

    def scan(self, scan: Scan[Any]) -> list[Any]:
        with self._translated:
            if scan.mostly_empty and not self._select(scan, any_row=True).fetchone():
                return []
            return mapping.from_values(scan.returns, self._select(scan).fetchall())

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        with self._translated:
            cursor = self._select(lookup)
            while records := cursor.fetchmany(1000):
                yield from mapping.from_values(lookup.returns, records)

    def write(self, changes: Changes) -> None:
        run = self._db.executemany
        with self._translated:
            for cls, rows in rows_by_table(changes.deletes).items():
                run(mapping.delete_sql(cls), [cls.key_of(row)[1:] for row in rows])
            for cls, rows in rows_by_table(changes.inserts).items():
                run(*mapping.insert(cls, cls.table, *without_defaults(rows)))
            for update in updates_by_table(changes.updates):
                run(*mapping.update(*update))
            run(*mapping.insert(Entry, "journal", columns_of(Entry), map(astuple, changes.events)))

    def commit(self, changes: Changes) -> None:
        self.write(changes)
        with self._translated:
            self._end("COMMIT")

    def rollback(self) -> None:
        with self._translated:
            self._end("ROLLBACK")

    def rig(self, clock: Micros | None, outage: bool, deadline: float) -> None:
        with self._translated:
            self._begin_writing(deadline)
            self._db.execute("UPDATE ledger SET test_clock = ?, test_outage = ?", (clock, outage))
            self._end("COMMIT")

    def durability(self) -> Durability:
        with self._translated:
            return durability_of(self._db, self._path)

    def adopt(self, ledger_id: str) -> None:
        with self._translated:
            self._db.execute("UPDATE ledger SET id = ?", (ledger_id,))

    def close(self) -> None:
        self._db.close()
        if self._turnstile:
            self._turnstile.close()

    def _begin_writing(self, deadline: float) -> bool:
        self._turnstile = self._turnstile or Turnstile(self._path)
        waited = self._turnstile.enter(deadline)
        self._writing = True
        self._db.execute("BEGIN IMMEDIATE")
        return waited

    def _end(self, statement: str) -> None:
        if self._db.in_transaction:
            self._db.execute(statement)
        if self._writing and self._turnstile:
            self._writing = False
            self._turnstile.leave()

    def _header(self) -> Header:
        # SQLite would go on writing to a deleted file, where no other agent looks.
        if self._path.stat().st_ino != self._inode:
            raise Unusable(f"The ledger {self._path} was replaced while open. Connect again.")
        id, format, clock, outage = self._db.execute(
            "SELECT id, format, test_clock, test_outage FROM ledger"
        ).fetchone()
        self._now = clock or time.time_ns() // 1000
        return Header(id, format, self._now, outage).checked(str(self._path))

    def _select(self, lookup: Lookup[Any], *, any_row: bool = False) -> sqlite3.Cursor:
        sql = mapping.lookup_sql(type(lookup), absent_parameters(lookup), any_row)
        return self._db.execute(sql, {**asdict(lookup), "now": self._now})
