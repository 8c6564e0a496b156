"""Copies a ledger into an empty one on any store, with its id, keys and cursors."""

import time
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark._rules.base import LEDGER_LOCK, Row, Tx, rows_of
from earmark._stores.base import Changes, Connection, Store
from earmark._stores.folders import sync_folder
from earmark._stores.sqlite.store import SqliteStore
from earmark._upkeep.snapshots import LONGEST_SECONDS, connected, snapshot
from earmark.errors import Invalid

_WAIT_SECONDS = 10
_ROWS_AT_ONCE = 1000
_LARGE_ROWS_AT_ONCE = 20
_WITH_LARGE_ROWS = ("effects", "records", "record_versions", "receipts", "facts")
_WRITERS = ("earmark._rules", "earmark._engine")
_STATISTICS = ("presence", "friction")


def tables() -> dict[str, type[Row]]:
    import_module("earmark._engine.operations")  # Which loads every rule, and so every row.
    stored = (kind for kind in _kinds_of(Row) if kind.__module__.startswith(_WRITERS))
    kinds = sorted(stored, key=lambda kind: len(kind.__struct_fields__))
    return {kind.table: kind for kind in kinds}  # Some read only a part of their table.


def copy_ledger(source: Store, target: Store) -> dict[str, int]:
    """Returns the rows copied, by table. It is one transaction: all arrives, or nothing."""
    with snapshot(source) as old, connected(target) as new:
        deadline = time.monotonic() + _WAIT_SECONDS
        header = new.begin({LEDGER_LOCK: True}, (), (), deadline, patient=True).header
        new.allow_until(time.monotonic() + LONGEST_SECONDS)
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
    with connected(store) as connection:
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
