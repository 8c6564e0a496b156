"""The rows that a batch works on, and each rule's own overlay on them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self, TypeVar

from earmark._core.engine import vault
from earmark._core.engine.prefetch import Prefetch
from earmark._core.events import EventKind
from earmark._core.rows import (
    LEDGER_LOCK,
    Caller,
    Durability,
    Entry,
    Key,
    Locks,
    Lookup,
    Row,
    Scan,
    Step,
    TokenRow,
    damaged,
)
from earmark._core.stores.base import Changes, Connection, Header, Loaded
from earmark._core.stores.columns import difference_of, sum_of
from earmark._core.values.traces import trace_id_in

T = TypeVar("T")
R = TypeVar("R", bound=Row)

_UNKNOWN: Any = object()


class NeedsLock(Exception):
    def __init__(self, locks: Iterable[tuple[str, bool]]) -> None:
        self.locks = tuple(locks)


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
        self.loaded, self.header = loaded, loaded.header
        self.is_snapshot = False
        """Then nothing that is kept reaches the store."""
        self.is_guessed = False
        self.suits_a_guess = True
        """False once a decision needs the store's real time."""
        self.margin = 0
        """How far the added columns of its rows may be off without changing a decision."""
        self.locks = locks
        """None where no lock is needed: in a snapshot, or with the whole store to oneself."""
        self.rows: dict[Key, Row | None] = dict.fromkeys(asked)
        self.rows.update((type(row).key_of(row), row) for row in loaded.rows)
        self.scans: dict[Scan[Any], list[Key]] = {}
        for scan, found in loaded.scans.items():
            self.note_scan(scan, found)
        self.written: dict[type, dict[Key, None]] = {}
        self.unsent: dict[Key, Row | None] = {}
        """The changed rows, as the store has them."""
        self.sent: list[Key] = []
        self._additions: dict[Key, Row] = {}
        self.events: list[Entry] = []
        self.chores: set[Step] = set()

    @classmethod
    def of_snapshot(cls, connection: Connection, header: Header) -> Self:
        space = cls(connection, Loaded(header, [], {}))
        space.is_snapshot = True
        return space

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
            if key not in self.unsent:
                # A row that was never read is taken to be new; the insert fails if it isn't.
                self.unsent[key] = self.rows.get(key)
                self.written.setdefault(key[0], {})[key] = None
        self.rows.update(tx.written)
        for row in tx.added:
            earlier = self._additions.get(key := type(row).key_of(row))
            self._additions[key] = sum_of(earlier, row) if earlier else row
        self.events += tx.events

    def take_changes(self, *, last: bool) -> Changes:
        """Standing rows wait for the last part, since most of the batch changes them again."""
        changes = Changes([], [], [], self.events)
        self.events = []
        if last:
            changes.additions, changes.margin = [*self._additions.values()], self.margin
        has_estimates = self.is_guessed and self.margin > 0
        for key in [key for key in self.unsent if last or not key[0].standing]:
            stored = self.unsent.pop(key)
            row = self.rows[key]
            if row == stored:
                continue
            self.sent.append(key)
            if row is None:
                changes.deletes += [stored] if stored else []
            elif stored is None:
                changes.inserts.append(row)
            elif has_estimates and row.added_columns:
                changes.additions.append(difference_of(row, stored))
            else:
                changes.updates.append((stored, row))
        return changes


class Transaction:
    """The `Tx` of one rule. A row that isn't loaded yet is loaded when the rule asks for it."""

    __slots__ = (
        "_by_kind",
        "_prefetch",
        "_rows",
        "_space",
        "_trace",
        "about",
        "added",
        "caller",
        "chains",
        "events",
        "is_snapshot",
        "is_used_up",
        "ledger_id",
        "now",
        "request_id",
        "resent",
        "steps",
        "token",
        "token_id",
        "written",
    )

    def __init__(
        self,
        space: Workspace,
        caller: Caller,
        request_id: str = "",
        resent: bool = False,
        prefetch: Prefetch | None = None,
        trace: str | None = None,
    ) -> None:
        self._space, self._rows, self._prefetch = space, space.rows, prefetch
        self._trace = trace
        self.now, self.ledger_id = space.header.now, space.header.id
        self.caller, self.request_id, self.resent = caller, request_id, resent
        self.is_snapshot, self.is_used_up = space.is_snapshot, False
        self.written: dict[Key, Row | None] = {}
        self.added: list[Row] = []
        self.chains: dict[Locks, None] = {}
        """The nested locks that it has asked for."""
        self._by_kind: dict[type, list[Key]] = {}
        self.steps: dict[Step, Any] = {}
        self.events: list[Entry] = []
        self.about: str | None = None
        self.token_id: str | None = None
        self.token: TokenRow | None = None

    def get(self, kind: type[R], *key: object) -> R | None:
        if kind.added_columns:
            self.need_exact()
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

    def estimate(self, kind: type[R], key: Key, margin_of: Callable[[R], int]) -> R | None:
        margin, row = self._space.margin, self.get(kind, *key)
        if margin:
            self._space.margin = margin if row is None else max(0, min(margin, margin_of(row)))
        return row

    def need_exact(self) -> None:
        self._space.margin = 0

    def stored(self, kind: type[R], *key: object) -> R | None:
        self.get(kind, *key)
        return self._rows.get((kind, *key))  # type: ignore[return-value]

    def existing(self, keys: Sequence[Key]) -> list[Any]:
        rows, written = self._rows, self.written
        if self._space.margin:
            for key in keys:
                if key[0].added_columns:
                    self.need_exact()
        try:
            if not written:
                return [row for key in keys if (row := rows[key]) is not None]
            found = [written[key] if key in written else rows[key] for key in keys]
        except KeyError:
            self.load_ahead(keys)
            return self.existing(keys)
        return [row for row in found if row is not None]

    def load_ahead(self, keys: Iterable[Key]) -> None:
        if missing := [key for key in keys if key not in self._rows and key not in self.written]:
            self._load(missing)

    def scan(self, scan: Scan[R]) -> list[R]:
        space = self._space
        keys = space.scans.get(scan)
        if keys is None:
            space.note_scan(scan, space.connection.scan(scan))
            keys = space.scans[scan]
            if self._prefetch and scan.standing:
                self._prefetch.learn([], [scan])
        if scan.sees_new_rows and (self.written or scan.returns in space.written):
            own = self._written_of(scan.returns)
            keys = list(dict.fromkeys([*keys, *space.written.get(scan.returns, ()), *own]))
        if not keys:
            return []
        return [row for row in self.existing(keys) if scan.matches(row, self.now)]

    def was_cut_short(self, scan: Scan[Any]) -> bool:
        return len(self._space.scans[scan]) == scan.limit

    def unseen(self, kind: type[R]) -> Iterator[Any]:
        space = self._space
        for key in space.written.get(kind, ()) if space.is_snapshot else ():
            yield space.unsent[key], space.rows[key]

    def has_run(self, once: Step) -> bool:
        return once in self._space.chores

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        space = self._space
        if space.written and not space.is_snapshot:
            space.connection.write(space.take_changes(last=False))
        return space.connection.stream(lookup)

    def put(self, row: Row) -> None:
        self.written[type(row).key_of(row)] = row

    def add(self, row: Row) -> None:
        self.added.append(row)

    def delete(self, row: Row) -> None:
        self.written[type(row).key_of(row)] = None

    def changed(self, kind: type[R]) -> list[Any]:
        if kind.added_columns:
            self.need_exact()
        return [(self._rows.get(key), row) for key, row in self.written.items() if key[0] is kind]

    def emit(
        self,
        kind: EventKind,
        subject: str,
        data: dict[str, Any],
        ref: str | None = None,
        caller: Caller | None = None,
    ) -> None:
        who = caller or self.caller
        # The expiry of another's hold is no part of the call that happened to notice it.
        if self._trace and who.actor == self.caller.actor:
            data = data | {"trace_id": trace_id_in(self._trace)}
        about = None if self.about == subject else self.about
        self.events.append(
            Entry(self.now, who.actor, who.host, who.pid, kind.name, subject, ref, data, about)
        )

    def lock(self, *names: str, exclusive: bool = True) -> None:
        if (locks := self._space.locks) is not None:
            for name in names:
                held = locks.get(name)
                # The ledger's lock, held exclusively, gives all the others.
                if not (held or held is exclusive or locks.get(LEDGER_LOCK)):
                    raise NeedsLock((each, exclusive) for each in names)

    def lock_nested(self, *chains: Locks) -> None:
        if (locks := self._space.locks) is not None:
            for chain in chains:
                if chain not in self.chains:
                    if not _holds(locks, chain):
                        raise NeedsLock(lock for each in chains for lock in each)
                    self.chains[chain] = None

    def owns(self, name: str) -> bool:
        locks = self._space.locks
        return locks is None or locks.get(name) or locks.get(LEDGER_LOCK, False)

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
        if self._prefetch and (standing := [key for key in keys if key[0].standing]):
            self._prefetch.learn(standing, [])


def _holds(locks: Mapping[str, bool], chain: Locks) -> bool:
    for name, _ in ((LEDGER_LOCK, False), *chain):
        if (held := locks.get(name)) is not False:
            return held is True
    return False
