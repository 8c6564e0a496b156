"""Ends holds and delegations whose time is up.

Rules call this before they count on room or credits, so no sweeper is needed. Room is given back
in the ledger before it is granted again; a clock that jumps back can't revive the old hold.
"""

from collections.abc import Iterable
from functools import partial
from typing import Literal

from msgspec.structs import replace

from earmark._budgets.counting import Move, change_delegation, post, post_spend_of
from earmark._budgets.events import ALERT_EXPIRED, DELEGATION_CLOSED, DELEGATION_EXPIRED
from earmark._budgets.overdue import (
    may_have_overdue,
    next_due,
    overdue_under,
    paths_of,
    top_with_credits,
)
from earmark._budgets.places import Place, place_of_hold
from earmark._budgets.rows import SILENT_HOLDER, DelegationRow, HoldRow
from earmark._budgets.scans import OverdueHolds
from earmark._core.rows import Caller, RunFirst, Tx
from earmark._core.values.amounts import amount_text
from earmark._core.values.names import root_of


def expire(tx: Tx, root: str) -> int:
    """End a batch's worth of what is overdue in the tree, and say how many those were."""
    return _end(tx, root, OverdueHolds.limit)


def _expire_under(tx: Tx, path: str) -> None:
    """A kind of chore of its own, so that it gets its turn during a backlog elsewhere."""
    # A query's snapshot goes on showing what it has ended, which each batch would read again.
    _end(tx, path, None if tx.is_snapshot else OverdueHolds.limit)


def _end(tx: Tx, path: str, most: int | None) -> int:
    due = next_due(tx, path, most)
    take_on_expiry(tx, {root_of(each) for row in due for each in paths_of(row)} | {root_of(path)})
    for row in due:
        if isinstance(row, HoldRow):
            lapse(tx, row, place_of_hold(tx, row))
        else:
            end_delegation(tx, row.id, "expired")
    return len(due)


def clear_overdue(tx: Tx, path: str) -> None:
    """Let all that is overdue there end first, with all that shares credits with it."""
    expire_in_passing(tx, root := root_of(path))
    if not sees_to_expiry(tx, root) and may_have_overdue(tx, root):
        path = top_with_credits(tx, path) or path
        if overdue_under(tx, path, 1):
            raise RunFirst(partial(_expire_under, path=path))


def expire_in_passing(tx: Tx, root: str) -> None:
    """Let one `expire` come first in this batch. Only if it has work does that lock the tree."""
    step = ("expire", root)
    if not sees_to_expiry(tx, root) and may_have_overdue(tx, root) and not tx.has_run(step):
        raise RunFirst(partial(expire, root=root), once=step)


def take_on_expiry(tx: Tx, roots: Iterable[str]) -> None:
    """Note that this transaction itself ends what is overdue there, and so waits for no other."""
    tx.steps |= dict.fromkeys(("expire", root) for root in roots)


def sees_to_expiry(tx: Tx, root: str) -> bool:
    return ("expire", root) in tx.steps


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
