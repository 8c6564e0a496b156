"""What the engine asks of a store, and the ways a store can fail."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from msgspec import Struct

from earmark._core.rows import ANY_MARGIN, Durability, Entry, Key, Lookup, Row, Scan
from earmark._core.values.times import Micros
from earmark.errors import Unavailable

T = TypeVar("T")

FORMAT = 2
"""The number of the last migration."""
_UPGRADE = "Upgrade earmark."


WHOLE_STORE = "*"
"""Stands for every lock, where a writer has the whole store."""


MAX_GUESS_LAG: Micros = 250_000
"""How far a guess of the store's time may be behind, as after a wait for a lock. Never ahead."""


class Interrupted(Exception):
    """The store didn't answer, and may do so soon. A commit in flight may have landed."""


class Blocked(Exception):
    """A lock stayed taken for the whole wait. Nothing was written."""


class Collision(Exception):
    """Another transaction inserted the same row first. Nothing was written."""


class WrongGuess(Exception):
    """The store doesn't hold what the transaction began with. Nothing was written."""


class Unusable(Exception):
    """Asking again won't help: a wrong password, another program's file, a newer format."""


class Header(Struct, frozen=True, array_like=True):
    """The ledger's own row, read at the start of every transaction."""

    id: str
    format: int
    now: Micros
    test_outage: bool

    def checked(self, address: str) -> "Header":
        check_format(self.format, address)
        if self.test_outage:
            raise Unavailable(
                f"The store at {address} is down, as a test asked. Nothing is permitted."
            )
        return self

    def check_same(self, known_id: str) -> None:
        """Keys and holds of the old ledger mean nothing in a new one."""
        if known_id not in ("", self.id):
            raise Unusable("The ledger was replaced by another while open. Connect again.")


def check_format(found: int, address: str) -> None:
    if found > FORMAT:
        raise Unusable(
            f"The ledger at {address} has format {found}, and this earmark reads up to format "
            f"{FORMAT}. {_UPGRADE}"
        )


def is_for_a_newer_format(outage: Unavailable) -> bool:
    """Told by its words, since callers get a plain `Unavailable`."""
    return str(outage).endswith(_UPGRADE)


class Loaded(Struct):
    header: Header
    rows: list[Row]
    scans: dict[Scan[Any], list[Any]]
    waited_for: Collection[str] = ()
    """The locks that were taken at first."""
    versions: dict[Key, str] = {}
    """Of the rows that are loaded by key, now or later, from a store that can check a guess."""
    new_version: str | None = None
    """After the commit, that of the rows which it has written."""


class Changes(Struct):
    inserts: list[Row]
    updates: list[tuple[Row, Row]]
    """As stored, and as it shall be."""
    deletes: list[Row]
    events: list[Entry]
    additions: list[Row] = []
    """Amounts to add to rows that others add to as well. They come only with a commit, and never
    where a writer has the whole store."""
    margin: int = ANY_MARGIN
    """How far a guess's added columns may be off in all."""


class Connection(Protocol):
    """One transaction at a time. Deadlines are on the clock of `time.monotonic`."""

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
        """Win the locks, and only then read the time and the rows.

        Unless `waits_for_locks`, it may give up on a lock early, so that other work can go first.
        It may return a `guess` without waiting for the store. A later call then raises `WrongGuess`
        unless that was right, within the margin of the changes. By the end of the commit the guess
        has the real header, and the locks that were waited for.
        """

    def allow_until(self, deadline: float) -> None:
        """Give a transaction that has begun more time."""

    def holds_every_lock(self) -> bool: ...

    def taken(self, locks: Mapping[str, bool], deadline: float) -> set[str]:
        """Which of the locks can't be had right now."""

    def begin_snapshot(self, deadline: float) -> Header: ...

    def end_snapshot(self) -> None:
        """Returns once no failover can take back what the snapshot showed."""

    def journal_end(self, deadline: float) -> int:
        """A cursor at or before which no event is still to appear."""

    def load(self, keys: Collection[Key]) -> list[Row]: ...

    def scan(self, scan: Scan[Any]) -> list[Any]: ...

    def stream(self, lookup: Lookup[T]) -> Iterator[T]: ...

    def write(self, changes: Changes) -> None:
        """Start on a part of the batch's changes. A failure may show only in a later call."""

    def commit(self, changes: Changes) -> None: ...

    def rollback(self) -> None: ...

    def rig(self, clock: Micros | None, outage: bool, deadline: float) -> None:
        """Stop the ledger's clock or make it fail, for every process. For `earmark.testing`."""

    def durability(self) -> Durability: ...

    def adopt(self, ledger_id: str) -> None:
        """Become the ledger whose rows and journal this transaction has written."""

    def close(self) -> None: ...


class Store(Protocol):
    address: str
    """Where it is, with no secret in it."""

    def connect(self, deadline: float) -> Connection:
        """The first connection creates or migrates the ledger."""


@runtime_checkable
class StoreWithParts(Protocol):
    """One that keeps what `Tx.add` adds to a counter in parts beside it."""

    def fold_counters(self, before: Micros, deadline: float) -> bool:
        """Add up the parts of some counters whose periods began before then. False if none had."""
