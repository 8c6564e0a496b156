"""Reads a whole ledger at one moment, and copies it to any store with its id, keys and cursors."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark._core.engine.transaction import Transaction, Workspace
from earmark._core.rows import LEDGER_LOCK, Caller, Row, Tx, rows_of
from earmark._core.stores.base import (
    Blocked,
    Changes,
    Connection,
    Interrupted,
    Store,
    StoreWithParts,
    Unusable,
)
from earmark._core.stores.folders import sync_folder
from earmark._core.stores.sqlite.store import SqliteStore
from earmark._core.values.times import Micros
from earmark.errors import Invalid, Unavailable

_LONGEST_SECONDS = 24 * 3600
_CONNECT_SECONDS = 10

_WAIT_SECONDS = 10
_ROWS_AT_ONCE = 1000
_LARGE_ROWS_AT_ONCE = 20
_WITH_LARGE_ROWS = ("effects", "records", "record_versions", "receipts", "facts")
_STATISTICS = ("presence", "friction")


@contextmanager
def _connected(store: Store) -> Iterator[Connection]:
    with _answering(), closing(store.connect(time.monotonic() + _CONNECT_SECONDS)) as connection:
        yield connection


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except Unusable as error:
        raise Invalid(str(error), field="url") from None
    except (Interrupted, Blocked) as error:
        why = str(error) or "it is locked"
        raise Unavailable(f"A store gave no answer ({why}). Check on it and try again.") from None


@contextmanager
def snapshot(store: Store) -> Iterator[Transaction]:
    """The ledger as it stood at one moment, however long reading it takes."""
    with _connected(store) as connection:
        header = connection.begin_snapshot(time.monotonic() + _CONNECT_SECONDS)
        connection.allow_until(time.monotonic() + _LONGEST_SECONDS)
        yield Transaction(Workspace.of_snapshot(connection, header), Caller("", "", 0))
        connection.end_snapshot()


def fold_counters(store: Store, before: Micros) -> None:
    """No total changes by it, so it needs no rule and no event."""
    with _answering():
        while isinstance(store, StoreWithParts) and store.fold_counters(
            before, time.monotonic() + _WAIT_SECONDS
        ):
            pass


def tables() -> dict[str, type[Row]]:
    import_module("earmark._registry")  # Which loads every rule, and so every row.
    stored = (kind for kind in _kinds_of(Row) if kind.__module__.startswith("earmark."))
    kinds = sorted(stored, key=lambda kind: len(kind.__struct_fields__))
    return {kind.table: kind for kind in kinds}  # Some read only a part of their table.


def copy_ledger(source: Store, target: Store) -> dict[str, int]:
    """Returns the rows copied, by table. It is one transaction: all arrives, or nothing."""
    with snapshot(source) as old, _connected(target) as new:
        deadline = time.monotonic() + _WAIT_SECONDS
        header = new.begin({LEDGER_LOCK: True}, (), (), deadline, waits_for_locks=True).header
        new.allow_until(time.monotonic() + _LONGEST_SECONDS)
        kinds = {name: kind for name, kind in tables().items() if name not in _STATISTICS}
        if header.id == old.ledger_id or any(any(new.stream(rows_of(k)())) for k in kinds.values()):
            raise Invalid(
                f"{target.address} holds a ledger already, and a copy never overwrites one. "
                "Name a new file or an empty database.",
                field="target",
            )
        counts = {name: _copy_table(old, new, kind) for name, kind in kinds.items()}
        new.adopt(old.ledger_id)
        new.commit(Changes([], [], [], []))
        return counts


def copy_to_new_file(source: Store, file: Path) -> dict[str, int]:
    """The file appears whole or not at all."""
    try:
        if file.exists() or _log_of(file).exists():
            raise FileExistsError(0, "It exists already")
        with TemporaryDirectory(prefix=".earmark-", dir=file.parent) as folder:
            draft = Path(folder).resolve() / "ledger.db"
            counts = copy_ledger(source, SqliteStore(draft))
            if _log_of(draft).exists():  # Closing moves it into the file, and fails silently.
                raise OSError(0, "Its disk needs room for twice the ledger's size")
            draft.chmod(0o600)
            draft.rename(file)
        sync_folder(file.parent)
    except OSError as error:
        raise Invalid(
            f"Can't write {file}: {error.strerror}. Name another file.", field="file"
        ) from None
    return counts


def journal_end(store: Store) -> int:
    with _connected(store) as connection:
        return connection.journal_end(time.monotonic() + _WAIT_SECONDS)


def _log_of(file: Path) -> Path:
    return Path(f"{file}-wal")


def _copy_table(old: Tx, new: Connection, kind: type[Row]) -> int:
    rows, count = old.stream(rows_of(kind)()), 0
    size = _LARGE_ROWS_AT_ONCE if kind.table in _WITH_LARGE_ROWS else _ROWS_AT_ONCE
    while some := list(islice(rows, size)):
        new.write(Changes(some, [], [], []))
        count += len(some)
    return count


def _kinds_of(base: type[Row]) -> Iterator[type[Row]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds_of(kind)
