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
from earmark._budgets.scans import OpenDelegations, OverdueDelegations, OverdueHolds, root_or_branch
from earmark._core.rows import Caller, Columns, Lookup, RunFirst, Tx
from earmark._core.values.amounts import amount_text
from earmark._core.values.names import root_of


class _Id(Columns, frozen=True):
    id: str


class _OverdueUnder(Lookup[_Id], frozen=True):
    sql_name = "overdue_holds_under"
    returns = _Id

    root: str | None
    branch: str | None
    most: int | None


def expire(tx: Tx, root: str) -> int:
    """End a batch's worth of what is overdue in the tree, and say how many those were."""
    lock_tree(tx, root)
    holds, delegations = _overdue_in(root)
    return _end(tx, root, tx.scan(holds), tx.scan(delegations))


def _end(tx: Tx, root: str, holds: list[HoldRow], delegations: list[DelegationRow]) -> int:
    lock_tree(tx, root)
    take_on_expiry(tx, [root])
    for hold in (originals := _originals(tx, holds)):
        lapse(tx, hold, place_of_hold(tx, hold))
    for delegation in delegations:
        end_delegation(tx, delegation.id, "expired")
    return len(originals) + len(delegations)


def _originals(tx: Tx, holds: list[HoldRow]) -> list[HoldRow]:
    """A copy ends with its hold. One restart gathers the locks of all their trees."""
    found: list[HoldRow] = tx.existing([(HoldRow, hold.copy_of or hold.id) for hold in holds])
    lock_trees(tx, {path for hold in found if hold.also for path in (hold.root, *hold.also)})
    take_on_expiry(tx, (hold.root for hold in found))  # Or two trees could wait for each other.
    return found


def clear_overdue(tx: Tx, path: str) -> None:
    """Let all that is overdue in and below the path end first, however many batches that takes."""
    expire_in_passing(tx, root := root_of(path))
    if sees_to_expiry(tx, root) or not more_is_overdue(tx, root):
        return
    holds = overdue_holds_under(tx, path)
    delegations = [row for row in tx.scan(OpenDelegations(path)) if row.is_overdue(tx.now)]
    if holds or delegations:
        some = delegations[: OverdueDelegations.limit]
        raise RunFirst(partial(_end, root=root, holds=holds, delegations=some))


def overdue_holds_under(tx: Tx, path: str) -> list[HoldRow]:
    """A batch's worth, or all for a query, whose snapshot goes on showing those that it ends."""
    most = None if tx.is_snapshot else OverdueHolds.limit
    keys = [(HoldRow, row.id) for row in tx.stream(_OverdueUnder(*root_or_branch(path), most))]
    return [hold for hold in tx.existing(keys) if hold.is_overdue(tx.now)]


def expire_in_passing(tx: Tx, root: str) -> None:
    """Let one `expire` come first. Only if it has work does that take the tree's lock."""
    holds, delegations = _overdue_in(root)
    if not sees_to_expiry(tx, root) and len(tx.scan(holds)) + len(tx.scan(delegations)):
        raise RunFirst(partial(expire, root=root))


def take_on_expiry(tx: Tx, roots: Iterable[str]) -> None:
    """Note that this transaction itself ends what is overdue there, and so waits for no other."""
    tx.steps.update(("expire", root) for root in roots)


def sees_to_expiry(tx: Tx, root: str) -> bool:
    return ("expire", root) in tx.steps


def more_is_overdue(tx: Tx, root: str) -> bool:
    holds, delegations = _overdue_in(root)
    return tx.was_cut_short(holds) or tx.was_cut_short(delegations)


@lru_cache(maxsize=1024)
def _overdue_in(root: str) -> tuple[OverdueHolds, OverdueDelegations]:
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
        clear_overdue(tx, hold.home)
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
