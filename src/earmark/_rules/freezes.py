"""Freezes: nothing new is granted under a prefix, or to an actor. Settling goes on."""

from functools import lru_cache

from earmark._results import Freeze
from earmark._rules.base import LEDGER_LOCK, Command, Key, Locks, Row, Scan, Tx
from earmark._values.names import EVERYTHING, key_prefixes, prefixes
from earmark._values.times import Micros, show_time, to_datetime
from earmark.errors import Frozen


class FreezeRow(Row, frozen=True):
    table = "freezes"
    key_columns = ("prefix", "actor")
    standing = True

    prefix: str
    actor: str
    reason: str | None
    frozen_by: str
    frozen_at: Micros

    def info(self) -> Freeze:
        actor = None if self.actor == EVERYTHING else self.actor
        return Freeze(self.prefix, actor, self.reason, self.frozen_by, to_datetime(self.frozen_at))


class SomeFreezes(Scan[FreezeRow], frozen=True, cache_hash=True):
    sql_name = "all_freezes"
    returns = FreezeRow
    limit = 1

    def matches(self, row: FreezeRow, now: Micros) -> bool:
        return True


_SOME_FREEZES = SomeFreezes()


class SetFreeze(Command[Freeze], frozen=True):
    prefix: str
    actor: str
    reason: str | None

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)


class Thaw(Command[bool], frozen=True):
    prefix: str
    actor: str

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)


def freeze(command: SetFreeze, tx: Tx) -> Freeze:
    # Waits out every batch in flight, so none can still grant once this one has answered.
    tx.lock(LEDGER_LOCK)
    row = tx.get(FreezeRow, command.prefix, command.actor)
    if row is None or command.reason not in (None, row.reason):
        row = FreezeRow(command.prefix, command.actor, command.reason, tx.caller.actor, tx.now)
        tx.put(row)
        tx.emit("freeze.set", row.prefix, {"actor": row.actor, "reason": row.reason})
    return row.info()


def thaw(command: Thaw, tx: Tx) -> bool:
    tx.lock(LEDGER_LOCK)
    row = tx.get(FreezeRow, command.prefix, command.actor)
    if row is not None:
        tx.delete(row)
        tx.emit("freeze.thawed", row.prefix, {"actor": row.actor})
    return row is not None


def freezes_on(tx: Tx, name: str, *, is_key: bool = False) -> list[FreezeRow]:
    # Usually nothing is frozen, and one probe says so for a whole batch.
    if not tx.scan(_SOME_FREEZES) and not tx.was_cut_short(_SOME_FREEZES):
        return []
    return tx.existing(_covering_keys(name, tx.caller.actor, is_key))


@lru_cache(maxsize=1024)
def _covering_keys(name: str, actor: str, is_key: bool) -> tuple[Key, ...]:
    return tuple(
        (FreezeRow, prefix, who)
        for prefix in (EVERYTHING, *(key_prefixes(name) if is_key else prefixes(name)))
        for who in (EVERYTHING, *prefixes(actor))  # A lead's freeze binds the workers it minted.
    )


def refuse_if_frozen(tx: Tx, name: str, *, is_key: bool = False) -> None:
    for row in freezes_on(tx, name, is_key=is_key):
        what = "Everything" if row.prefix == EVERYTHING else row.prefix
        whom = "" if row.actor == EVERYTHING else f" for {row.actor}"
        why = f": {row.reason}" if row.reason else ""
        info = row.info()
        raise Frozen(
            f"{what} is frozen{whom} (by {row.frozen_by} at {show_time(row.frozen_at, tx.now)}"
            f"{why}). Nothing new is granted until it is thawed; you can still settle.",
            prefix=info.prefix,
            actor=info.actor,
            reason=info.reason,
            frozen_by=info.frozen_by,
            frozen_at=info.frozen_at,
        )
