"""Prunes old history, a bounded piece at a time. After each, totals and the audit still hold.

A plan is made on a snapshot, so each command checks that what it names is still as old.
"""

from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from earmark._rules.base import Command, Locks, Lookup, Row, Tx
from earmark._rules.budgets.holds import description
from earmark._rules.budgets.places import lock_tree, tree_locks
from earmark._rules.budgets.rows import OPEN_STATES, HoldRow
from earmark._rules.shared.effect_rows import EffectRow, effect_lock
from earmark._rules.shared.records import VersionRow, record_lock
from earmark._values.amounts import amount_text
from earmark._values.periods import QUARTER_HOUR
from earmark._values.times import Micros, to_datetime

_LOCK = "history"


class JournalRow(Row, frozen=True, gc=False):
    table = "journal"
    key_columns = ("seq",)

    seq: int
    at: Micros
    actor: str
    host: str
    pid: int
    kind: str
    subject: str
    ref: str | None
    data: dict[str, Any]
    about: str | None


class _EventsOfEffect(Lookup[JournalRow], frozen=True):
    sql_name = "events_of_effect"
    returns = JournalRow

    key: str


class Summary(msgspec.Struct, frozen=True):
    """The last of `events` becomes one of this kind, which holds what they all came to."""

    events: tuple[int, ...]
    kind: str
    state: str


class _Pruning(Command[int], frozen=True):
    """Answers with how many things it removed."""

    def own_locks(self) -> Locks:
        return ((_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


class NotePruning(_Pruning, frozen=True):
    before: Micros
    keys_before: Micros | None


class FoldHolds(_Pruning, frozen=True):
    root: str
    before: Micros
    events: dict[str, tuple[int, ...]]
    """By hold."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.root)


class ForgetEffects(_Pruning, frozen=True):
    before: Micros
    keys: tuple[str, ...]

    def likely_locks(self) -> Locks:
        return tuple((effect_lock(key), True) for key in self.keys)


class DropVersions(_Pruning, frozen=True):
    name: str
    versions: tuple[int, ...]

    def likely_locks(self) -> Locks:
        return ((record_lock(self.name), True),)


class DropEvents(_Pruning, frozen=True):
    events: tuple[int, ...] = ()
    summaries: tuple[Summary, ...] = ()


def note_pruning(command: NotePruning, tx: Tx) -> int:
    """This comes first. SQLite would hand out the highest cursor again if that were deleted."""
    keys_before = command.keys_before and to_datetime(command.keys_before)
    data = {"before": to_datetime(command.before), "keys_before": keys_before}
    tx.emit("history.pruned", "*", data)
    return 0


def fold_holds(command: FoldHolds, tx: Tx) -> int:
    lock_tree(tx, command.root)
    found: list[HoldRow] = tx.existing([(HoldRow, id) for id in command.events])
    old = [hold for hold in found if _is_foldable(hold, command.before)]
    _drop(tx, [seq for hold in old for seq in command.events[hold.id]])
    spent = [(_total_id(hold), hold) for hold in old if hold.state == "committed"]
    totals = {row.id: row for row in tx.existing([(HoldRow, id) for id, _ in spent])}
    for id, hold in spent:
        totals[id] = _plus(totals.get(id) or _empty_total(id, hold), hold)
    for hold in old:
        tx.delete(hold)
    for total in totals.values():
        tx.put(total)
        data = description(total) | {"at": to_datetime(total.granted_at), "by": total.actor}
        data |= {"estimated": total.estimated, "overage": amount_text(total.overage)}
        tx.emit("spend.folded", total.envelope, data | {"holds": total.folded}, total.id)
    return len(old)


def forget_effects(command: ForgetEffects, tx: Tx) -> int:
    for key in command.keys:
        tx.lock(effect_lock(key))
    found: list[EffectRow] = tx.existing([(EffectRow, key) for key in command.keys])
    old = [row for row in found if _has_ended(row, command.before)]
    _drop(tx, [event.seq for row in old for event in tx.stream(_EventsOfEffect(row.key))])
    for row in old:
        tx.delete(row)
    return len(old)


def drop_versions(command: DropVersions, tx: Tx) -> int:
    tx.lock(record_lock(command.name))
    old: list[VersionRow] = tx.existing([(VersionRow, command.name, v) for v in command.versions])
    for version in old:
        tx.delete(version)
    if old:
        data = {"versions": len(old), "count": sum(each.value is not None for each in old)}
        tx.emit("record.pruned", command.name, data)
    return len(old)


def drop_events(command: DropEvents, tx: Tx) -> int:
    tx.existing([(JournalRow, seq) for each in command.summaries for seq in each.events])
    dropped = _drop(tx, command.events)
    for each in command.summaries:
        if last := tx.get(JournalRow, each.events[-1]):  # Or another pruning has gone further.
            dropped += _drop(tx, each.events[:-1])
            tx.put(replace(last, kind=each.kind, data={"state": each.state}, ref=None, about=None))
    return dropped


def _drop(tx: Tx, events: list[int] | tuple[int, ...]) -> int:
    found = tx.existing([(JournalRow, seq) for seq in events])
    for row in found:
        tx.delete(row)
    return len(found)


def _is_foldable(hold: HoldRow, before: Micros) -> bool:
    ended_at = hold.settled_at or hold.expires_at or before
    return hold.state not in OPEN_STATES and hold.billed is None and ended_at < before


def _has_ended(row: EffectRow, before: Micros) -> bool:
    return row.state == "done" and (row.finished_at or before) < before


def _total_id(hold: HoldRow) -> str:
    """Holds that no report, counter or refund tells apart share one.

    No period of any zone starts inside a quarter of an hour, so a limit can still be recounted.
    """
    alike = (hold.envelope, hold.delegation, hold.actor, hold.payer, hold.kind, hold.labels)
    when = (hold.granted_at // QUARTER_HOUR, hold.refunds_before, hold.estimated)
    text = msgspec.json.encode((*alike, *when), order="sorted")
    return "hs_" + blake2b(text, digest_size=16).hexdigest()


def _empty_total(id: str, like: HoldRow) -> HoldRow:
    amounts = dict.fromkeys(("requested", "amount", "actual", "covered", "overage", "padding"), 0)
    unset = dict.fromkeys(("key", "note", "notice", "expires_at"))
    return replace(
        like, id=id, attempt=0, owners=(0,), parties=(), guarded=True, **amounts, **unset
    )


def _plus(total: HoldRow, hold: HoldRow) -> HoldRow:
    spent = (total.actual or 0) + (hold.actual or 0)
    sums = dict.fromkeys(("requested", "amount", "actual"), spent)
    return replace(total, overage=total.overage + hold.overage, folded=total.folded + 1, **sums)
