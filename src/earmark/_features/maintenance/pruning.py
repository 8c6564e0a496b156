"""Prunes old history, a bounded piece at a time. After each, totals and the audit still hold.

A plan is made on a snapshot, so each command checks that what it names is still as old.
"""

from typing import Any

from msgspec.structs import replace

from earmark._budgets.events import SPEND_FOLDED
from earmark._budgets.holds import description
from earmark._budgets.places import lock_tree, lock_trees, tree_locks
from earmark._budgets.rows import OPEN_STATES, HoldRow, copy_id
from earmark._core.events import event
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, Row, Tx
from earmark._core.values.amounts import amount_text
from earmark._core.values.digests import json_digest
from earmark._core.values.periods import QUARTER_HOUR
from earmark._core.values.times import Micros, to_datetime
from earmark._features.journal.audit_shared_state import Summary
from earmark._records.events import RECORD_PRUNED
from earmark._records.rules import VersionRow, record_lock

HISTORY_PRUNED = event(
    "history.pruned", None, lambda e: f"began to prune the history before {e['before'][:10]}"
)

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


class Pruning(Command[int], frozen=True):
    """Answers with how many things it removed."""

    def own_locks(self) -> Locks:
        return ((_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


class NotePruning(Pruning, frozen=True):
    before: Micros
    keys_before: Micros | None


class FoldHolds(Pruning, frozen=True):
    root: str
    before: Micros
    events: dict[str, tuple[int, ...]]
    """By hold."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.root)


class DropVersions(Pruning, frozen=True):
    name: str
    versions: tuple[int, ...]

    def likely_locks(self) -> Locks:
        return ((record_lock(self.name), True),)


class DropEvents(Pruning, frozen=True):
    events: tuple[int, ...] = ()
    summaries: tuple[Summary, ...] = ()


@operation(None)
def note_pruning(command: NotePruning, tx: Tx) -> int:
    """Record in the journal that pruning has begun.

    This comes first, since SQLite would hand out the highest cursor again if that were deleted.
    """
    keys_before = command.keys_before and to_datetime(command.keys_before)
    data = {"before": to_datetime(command.before), "keys_before": keys_before}
    tx.emit(HISTORY_PRUNED, "*", data)
    return 0


@operation(None)
def fold_holds(command: FoldHolds, tx: Tx) -> int:
    lock_tree(tx, command.root)
    found: list[HoldRow] = tx.existing([(HoldRow, id) for id in command.events])
    old = [hold for hold in found if _is_foldable(hold, command.before)]
    _drop(tx, [seq for hold in old for seq in command.events[hold.id]])
    lock_trees(tx, {path for hold in old for path in hold.also})
    tx.load_ahead([(HoldRow, id) for hold in old for id in hold.copy_ids])
    spent = []
    for hold in old:
        copies = [tx.need(HoldRow, id) for id in hold.copy_ids]
        if hold.state == "committed":
            spent.append((id := _total_id(hold, copies), hold))
            spent += [(copy_id(id, n), replace(x, copy_of=id)) for n, x in enumerate(copies)]
        for row in (hold, *copies):
            tx.delete(row)
    totals = {row.id: row for row in tx.existing([(HoldRow, id) for id, _ in spent])}
    for id, hold in spent:
        totals[id] = _plus(totals.get(id) or _empty_total(id, hold), hold)
    for total in totals.values():
        tx.put(total)
        if total.copy_of:
            continue
        data = description(total) | {"at": to_datetime(total.granted_at), "by": total.actor}
        data |= {"estimated": total.estimated, "overage": amount_text(total.overage)}
        if total.home != total.envelope and not total.delegation:
            data |= {"home": total.home, "payer": total.payer}
        tx.emit(SPEND_FOLDED, total.envelope, data | {"holds": total.folded}, total.id)
    return len(old)


@operation(None)
def drop_versions(command: DropVersions, tx: Tx) -> int:
    tx.lock(record_lock(command.name))
    old: list[VersionRow] = tx.existing([(VersionRow, command.name, v) for v in command.versions])
    for version in old:
        tx.delete(version)
    if old:
        data = {"versions": len(old), "count": sum(each.value is not None for each in old)}
        tx.emit(RECORD_PRUNED, command.name, data)
    return len(old)


@operation(None)
def drop_events(command: DropEvents, tx: Tx) -> int:
    tx.load_ahead([(JournalRow, seq) for each in command.summaries for seq in each.events])
    dropped = _drop(tx, command.events)
    for each in command.summaries:
        if last := tx.get(JournalRow, each.events[-1]):  # Or another pruning has gone further.
            dropped += _drop(tx, each.events[:-1])
            data = {"state": each.state}
            tx.put(replace(last, kind=each.kind, data=data, ref=each.ref, about=None))
    return dropped


def _drop(tx: Tx, events: list[int] | tuple[int, ...]) -> int:
    found = tx.existing([(JournalRow, seq) for seq in events])
    for row in found:
        tx.delete(row)
    return len(found)


def _is_foldable(hold: HoldRow, before: Micros) -> bool:
    ended_at = hold.settled_at or hold.expires_at or before
    is_final = hold.state not in OPEN_STATES and hold.billed is None and not hold.unconfirmed
    return is_final and ended_at < before


def _total_id(hold: HoldRow, copies: list[HoldRow]) -> str:
    """Holds that no report, counter or refund tells apart share one.

    No period of any zone starts inside a quarter of an hour, so a limit can still be recounted.
    The prefix of a delegation's totals lets a later pruning merge them, once it has been deleted.
    """
    alike = (hold.envelope, hold.home, hold.delegation, hold.actor, hold.payer, hold.kind)
    when = (hold.granted_at // QUARTER_HOUR, hold.refunds_before, hold.estimated)
    elsewhere = [(copy.envelope, copy.refunds_before) for copy in copies]
    digest = json_digest((*alike, hold.labels, *when, *elsewhere))
    return ("hs_d_" if hold.delegation else "hs_") + digest


def _empty_total(id: str, like: HoldRow) -> HoldRow:
    amounts = dict.fromkeys(("requested", "amount", "actual", "covered", "overage", "padding"), 0)
    unset = dict.fromkeys(("key", "note", "notice", "expires_at", "alert_due", "cause", "effect"))
    blank = {"attempt": 0, "folded": 0, "owners": (0,), "parties": (), "guarded": True, "draws": ()}
    return replace(like, id=id, **blank, **amounts, **unset)


def _plus(total: HoldRow, hold: HoldRow) -> HoldRow:
    spent = (total.actual or 0) + (hold.actual or 0)
    sums = dict.fromkeys(("requested", "amount", "actual"), spent)
    folded = total.folded + (hold.folded or 1)
    return replace(total, overage=total.overage + hold.overage, folded=folded, **sums)
