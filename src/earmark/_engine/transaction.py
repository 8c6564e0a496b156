"""The rows that a batch works on, and each rule's own overlay on them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from earmark._engine import vault
from earmark._engine.habits import Habit
from earmark._rules.base import Caller, Durability, Entry, Key, Locks, Lookup, Row, Scan, damaged
from earmark._stores.base import Changes, Connection, Loaded

T = TypeVar("T")
R = TypeVar("R", bound=Row)

_UNKNOWN: Any = object()


class NeedsLock(Exception):
    def __init__(self, name: str, exclusive: bool) -> None:
        self.lock = (name, exclusive)


class Workspace:
    """What the store had, with the writes of the rules that have returned so far."""

    def __init__(
        self,
        connection: Connection,
        loaded: Loaded,
        asked: Collection[Key] = (),
        locks: Mapping[str, bool] | None = None,
    ) -> None:
        self.connection = connection
        self.header = loaded.header
        self.locks = locks
        """None where no lock is needed: in a snapshot, or with the whole store to oneself."""
        self.rows: dict[Key, Row | None] = dict.fromkeys(asked)
        self.rows.update((type(row).key_of(row), row) for row in loaded.rows)
        self.scans: dict[Scan[Any], list[Key]] = {}
        for scan, found in loaded.scans.items():
            self.note_scan(scan, found)
        self.written: dict[type, dict[Key, None]] = {}
        self._unsent: dict[Key, Row | None] = {}
        """The changed rows, as the store has them."""
        self.events: list[Entry] = []

    def load(self, keys: list[Key]) -> None:
        found = self.connection.load(keys)
        self.rows.update(dict.fromkeys(keys))
        self.rows.update((type(row).key_of(row), row) for row in found)

    def note_scan(self, scan: Scan[Any], found: list[Row]) -> None:
        self.scans[scan] = keys = [type(row).key_of(row) for row in found]
        for key, row in zip(keys, found, strict=True):
            self.rows.setdefault(key, row)

    def keep(self, tx: "Transaction") -> None:
        for key in tx.written:
            if key not in self._unsent:
                # A row that was never read is taken to be new; the insert fails if it isn't.
                self._unsent[key] = self.rows.get(key)
                self.written.setdefault(key[0], {})[key] = None
        self.rows.update(tx.written)
        self.events += tx.events

    def take_changes(self, *, last: bool) -> Changes:
        """Standing rows wait for the last part, since most of the batch changes them again."""
        changes = Changes([], [], [], self.events)
        self.events = []
        for key in [key for key in self._unsent if last or not key[0].standing]:
            stored = self._unsent.pop(key)
            row = self.rows[key]
            if row is None:
                changes.deletes += [stored] if stored else []
            elif stored is None:
                changes.inserts.append(row)
            elif row != stored:
                changes.updates.append((stored, row))
        return changes


class Transaction:
    """The `Tx` of one rule. A row that isn't loaded yet is loaded when the rule asks for it."""

    __slots__ = (
        "_by_kind",
        "_habit",
        "_rows",
        "_space",
        "about",
        "caller",
        "events",
        "ledger_id",
        "now",
        "request_id",
        "resent",
        "token_id",
        "written",
    )

    def __init__(
        self,
        space: Workspace,
        caller: Caller,
        request_id: str = "",
        resent: bool = False,
        habit: Habit | None = None,
    ) -> None:
        self._space, self._rows, self._habit = space, space.rows, habit
        self.now, self.ledger_id = space.header.now, space.header.id
        self.caller, self.request_id, self.resent = caller, request_id, resent
        self.written: dict[Key, Row | None] = {}
        self._by_kind: dict[type, list[Key]] = {}
        self.events: list[Entry] = []
        self.about: str | None = None
        self.token_id: str | None = None

    def get(self, kind: type[R], *key: object) -> R | None:
        full = (kind, *key)
        row: Any = self.written.get(full, _UNKNOWN) if self.written else _UNKNOWN
        if row is _UNKNOWN and (row := self._rows.get(full, _UNKNOWN)) is _UNKNOWN:
            self._load([full])
            row = self._rows[full]
        return row  # type: ignore[no-any-return]

    def peek(self, kind: type[R], *key: object) -> R | None:
        return self.get(kind, *key) if (kind, *key) in self._rows else None

    def need(self, kind: type[R], *key: object) -> R:
        row = self.get(kind, *key)
        if row is None:
            raise damaged(kind.table, f"{key[0]} is missing")
        return row

    def existing(self, keys: Sequence[Key]) -> list[Any]:
        rows, written = self._rows, self.written
        try:
            if not written:
                return [row for key in keys if (row := rows[key]) is not None]
            found = [written[key] if key in written else rows[key] for key in keys]
        except KeyError:
            self._load([key for key in keys if key not in rows and key not in written])
            return self.existing(keys)
        return [row for row in found if row is not None]

    def scan(self, scan: Scan[R]) -> list[R]:
        space = self._space
        keys = space.scans.get(scan)
        if keys is None:
            space.note_scan(scan, space.connection.scan(scan))
            keys = space.scans[scan]
            if self._habit and scan.standing:
                self._habit.learn([], [scan])
        if scan.sees_new_rows and (self.written or scan.returns in space.written):
            own = self._written_of(scan.returns)
            keys = list(dict.fromkeys([*keys, *space.written.get(scan.returns, ()), *own]))
        if not keys:
            return []
        return [row for row in self.existing(keys) if scan.matches(row, self.now)]

    def was_cut_short(self, scan: Scan[Any]) -> bool:
        return len(self._space.scans[scan]) == scan.limit

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        space = self._space
        if space.written:
            space.connection.write(space.take_changes(last=False))
        return space.connection.stream(lookup)

    def put(self, row: Row) -> None:
        self.written[type(row).key_of(row)] = row

    def delete(self, row: Row) -> None:
        self.written[type(row).key_of(row)] = None

    def emit(
        self,
        kind: str,
        subject: str,
        data: dict[str, Any],
        ref: str | None = None,
        caller: Caller | None = None,
    ) -> None:
        who = caller or self.caller
        about = None if self.about == subject else self.about
        self.events.append(
            Entry(self.now, who.actor, who.host, who.pid, kind, subject, ref, data, about)
        )

    def lock(self, name: str, *, exclusive: bool = True) -> None:
        locks = self._space.locks
        if locks is not None and locks.get(name) not in (True, exclusive):
            raise NeedsLock(name, exclusive)

    def owns(self, name: str) -> bool:
        locks = self._space.locks
        return locks is None or locks.get(name, False)

    def expect_locks(self, locks: Locks) -> None:
        if self._habit:
            self._habit.locks = locks

    def durability(self) -> Durability:
        return self._space.connection.durability()

    def seal(self, secret: str, label: str) -> str:
        return vault.seal(secret, label)

    def unseal(self, sealed: str, label: str) -> str:
        return vault.unseal(sealed, label)

    def _written_of(self, kind: type) -> Sequence[Key]:
        """Sorts only what is new, or a rule that scans after each write would be quadratic."""
        fresh = len(self.written) - sum(map(len, self._by_kind.values()))
        for key in reversed([*islice(reversed(self.written), fresh)]):
            self._by_kind.setdefault(key[0], []).append(key)
        return self._by_kind.get(kind, ())

    def _load(self, keys: list[Key]) -> None:
        self._space.load(keys)
        if self._habit and (standing := [key for key in keys if key[0].standing]):
            self._habit.learn(standing, [])
