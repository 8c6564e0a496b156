"""Ends holds and delegations whose time is up.

Rules call this before they count on the room, so no sweeper is needed. Room is given back in
the ledger before it is granted again; a clock that jumps back can't revive the old hold.
"""

from functools import lru_cache, partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from earmark._rules.base import Caller, Command, Locks, RunFirst, Tx
from earmark._rules.budgets.counting import Move, change_delegation, post, post_spend_of
from earmark._rules.budgets.places import Place, lock_tree, place_of, tree_locks
from earmark._rules.budgets.rows import DelegationRow, HoldRow
from earmark._rules.budgets.scans import OverdueDelegations, OverdueHolds
from earmark._rules.metered.accrual import accrue_due
from earmark._values.amounts import amount_text


class Swept(Struct, frozen=True):
    ended: int
    more: bool


class Sweep(Command[Swept], frozen=True):
    root: str

    def likely_locks(self) -> Locks:
        return tree_locks(self.root)

    def repeats_safely(self) -> bool:
        return True


def sweep(command: Sweep, tx: Tx) -> Swept:
    lock_tree(tx, command.root)
    holds, delegations = _overdue_in(command.root)
    ended = 0
    for hold in tx.scan(holds):
        lapse(tx, hold, place_of(tx, hold.home, hold.delegation))
        ended += 1
    for delegation in tx.scan(delegations):
        end_delegation(tx, delegation.id, "expired")
        ended += 1
    return Swept(ended, accrue_due(tx, command.root) or more_is_overdue(tx, command.root))


def clear_overdue(tx: Tx, root: str) -> None:
    """End a batch's worth of what is overdue in the tree."""
    lock_tree(tx, root)
    holds, delegations = _overdue_in(root)
    if len(tx.scan(holds)) + len(tx.scan(delegations)):
        raise RunFirst(partial(sweep, Sweep(root)))


def more_is_overdue(tx: Tx, root: str) -> bool:
    holds, delegations = _overdue_in(root)
    return tx.was_cut_short(holds) or tx.was_cut_short(delegations)


@lru_cache(maxsize=1024)
def _overdue_in(root: str) -> tuple[OverdueHolds, OverdueDelegations]:
    return OverdueHolds(root), OverdueDelegations(root)


def lapse(tx: Tx, hold: HoldRow, place: Place) -> HoldRow:
    """The hold as it stands now, expired first if it is overdue."""
    if not hold.is_overdue(tx.now):
        return hold
    state = hold.state_when_overdue
    hold = replace(hold, state=state, doubted=state == "in_doubt")
    tx.put(hold)
    if state == "expired":
        post(tx, place, Move(hold.granted_at, hold.payer, held=-hold.amount))
    data = {"state": state, "amount": amount_text(hold.amount), "unit": place.unit}
    tx.emit("alert.expired", hold.envelope, data, hold.id, Caller(hold.actor, hold.host, hold.pid))
    return hold


def end_delegation(tx: Tx, id: str, state: Literal["closed", "expired"]) -> DelegationRow:
    post_spend_of(tx, id)
    before = tx.need(DelegationRow, id)
    after = replace(before, state=state)
    change_delegation(tx, before, after)
    owner = Caller(before.actor, before.host, before.pid) if state == "expired" else None
    data = {"spent": amount_text(before.spent), "returned": amount_text(before.unused)}
    tx.emit(f"delegation.{state}", before.path, data, id, owner)
    return after
