"""Ends holds and delegations whose time is up.

Rules call this before they count on room or credits, so no sweeper is needed. Room is given back
in the ledger before it is granted again; a clock that jumps back can't revive the old hold.
"""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Literal

from msgspec.structs import replace

from earmark._budgets.counting import Move, change_delegation, post, post_spend_of
from earmark._budgets.events import ALERT_EXPIRED, DELEGATION_CLOSED, DELEGATION_EXPIRED
from earmark._budgets.places import Place, lock_tree, lock_trees, place_of_hold
from earmark._budgets.rows import SILENT_HOLDER, DelegationRow, HoldRow
from earmark._budgets.scans import (
    AllOverdueDelegations,
    AllOverdueHolds,
    OverdueDelegations,
    OverdueHolds,
)
from earmark._core.rows import Caller, NextBatch, RunFirst, Tx
from earmark._core.values.amounts import amount_text


def expire(tx: Tx, root: str) -> int:
    """End a batch's worth of what is overdue in the tree, and say how many those were."""
    lock_tree(tx, root)
    take_on_expiry(tx, [root])
    holds, delegations = _overdue_in(root, tx.is_snapshot)
    ended = 0
    for hold in _originals(tx, tx.scan(holds)):
        lapse(tx, hold, place_of_hold(tx, hold))
        ended += 1
    for delegation in tx.scan(delegations):
        end_delegation(tx, delegation.id, "expired")
        ended += 1
    return ended


def _originals(tx: Tx, holds: list[HoldRow]) -> list[HoldRow]:
    """A copy ends with its hold. One restart gathers the locks of all their trees."""
    found: list[HoldRow] = tx.existing([(HoldRow, hold.copy_of or hold.id) for hold in holds])
    lock_trees(tx, {path for hold in found if hold.also for path in (hold.root, *hold.also)})
    take_on_expiry(tx, (hold.root for hold in found))  # Or two trees could wait for each other.
    return found


def clear_overdue(tx: Tx, root: str) -> None:
    """Let all that is overdue in the tree end first, however many batches that takes."""
    expire_in_passing(tx, root)
    if not sees_to_expiry(tx, root) and more_is_overdue(tx, root):
        raise NextBatch


def expire_in_passing(tx: Tx, root: str) -> None:
    """Let one `expire` come first. Only if it has work does that take the tree's lock."""
    holds, delegations = _overdue_in(root, tx.is_snapshot)
    if not sees_to_expiry(tx, root) and len(tx.scan(holds)) + len(tx.scan(delegations)):
        raise RunFirst(partial(expire, root=root))


def take_on_expiry(tx: Tx, roots: Iterable[str]) -> None:
    """Note that this transaction itself ends what is overdue there, and so waits for no other."""
    tx.steps.update(f"expire {root}" for root in roots)


def sees_to_expiry(tx: Tx, root: str) -> bool:
    return f"expire {root}" in tx.steps


def more_is_overdue(tx: Tx, root: str) -> bool:
    holds, delegations = _overdue_in(root, tx.is_snapshot)
    return tx.was_cut_short(holds) or tx.was_cut_short(delegations)


@lru_cache(maxsize=1024)
def _overdue_in(root: str, is_snapshot: bool) -> tuple[OverdueHolds, OverdueDelegations]:
    if is_snapshot:  # It has no next batch.
        return AllOverdueHolds(root), AllOverdueDelegations(root)
    return OverdueHolds(root), OverdueDelegations(root)


def lapse_first(tx: Tx, hold: HoldRow, place: Place) -> None:
    """For a rule that may grant its room again, by when its credits must have come back."""
    if hold.is_overdue(tx.now):
        raise RunFirst(partial(lapse, hold=hold, place=place))


def lapse(tx: Tx, hold: HoldRow, place: Place) -> HoldRow:
    """The hold as it stands now, expired first if it is overdue."""
    if not hold.is_overdue(tx.now):
        return hold
    if place.has_credits:  # They come back first, as they would have by a sweep.
        clear_overdue(tx, hold.root)
    state = hold.state_when_overdue
    is_doubted = state == "in_doubt"
    hold = replace(
        hold, state=state, doubted=is_doubted, cause=SILENT_HOLDER if is_doubted else None
    )
    tx.put(hold)
    if state == "expired":
        post(tx, place, Move(hold.granted_at, hold.payer, held=-hold.amount))
    data = {"state": state, "amount": amount_text(hold.amount), "unit": place.unit}
    tx.emit(ALERT_EXPIRED, hold.envelope, data, hold.id, Caller(hold.actor, hold.host, hold.pid))
    return hold


def end_delegation(tx: Tx, id: str, state: Literal["closed", "expired"]) -> DelegationRow:
    post_spend_of(tx, id)
    before = tx.need(DelegationRow, id)
    after = replace(before, state=state)
    change_delegation(tx, before, after)
    owner = Caller(before.actor, before.host, before.pid) if state == "expired" else None
    data = {"spent": amount_text(before.spent), "returned": amount_text(before.unused)}
    tx.emit(DELEGATION_EXPIRED if owner else DELEGATION_CLOSED, before.path, data, id, owner)
    return after
