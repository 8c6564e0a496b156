"""Finds the holds and delegations whose time is up, in the order in which they must end."""

from functools import lru_cache
from typing import Any, TypeAlias

from msgspec.structs import replace

from earmark._budgets.places import envelopes_down_to, lock_tree, lock_trees
from earmark._budgets.rows import DelegationRow, HoldRow
from earmark._budgets.scans import OverdueDelegations, OverdueHolds, root_or_branch
from earmark._core.rows import Columns, Lookup, Scan, Tx
from earmark._core.values.names import is_under, prefixes, root_of
from earmark._core.values.times import Micros

Overdue: TypeAlias = HoldRow | DelegationRow


class _Id(Columns, frozen=True):
    id: str


class _HoldsUnder(Lookup[_Id], frozen=True):
    sql_name = "overdue_holds_under"
    returns = _Id

    root: str | None
    branch: str | None
    most: int | None


class _DelegationsUnder(_HoldsUnder, frozen=True):
    sql_name = "overdue_delegations_under"


def next_due(tx: Tx, path: str, most: int | None) -> list[Overdue]:
    """The earliest, also of each other tree whose credits they give back to."""
    lock_tree(tx, path)
    due: list[Overdue] = []
    read, unread = set[str](), {path}
    while unread:
        read |= unread
        found = [row for each in sorted(unread) for row in overdue_under(tx, each, most)]
        # A copy ends with its hold.
        keys = [(HoldRow, row.copy_of or row.id) for row in found if isinstance(row, HoldRow)]
        found = [*tx.existing(keys), *(row for row in found if isinstance(row, DelegationRow))]
        due = sorted({row.id: row for row in due + found}.values(), key=_turn)[:most]
        paths = {each for row in due for each in paths_of(row)}
        lock_trees(tx, paths)  # In one restart.
        unread = {
            root_of(x) for x in paths if read.isdisjoint(prefixes(x)) and top_with_credits(tx, x)
        }
    return due


def _turn(row: Overdue) -> tuple[Micros, bool]:
    return row.expires_at or 0, isinstance(row, DelegationRow)


def paths_of(row: Overdue) -> tuple[str, ...]:
    return (row.home, *row.also) if isinstance(row, HoldRow) else (row.home,)


def top_with_credits(tx: Tx, path: str) -> str | None:
    return next((each.path for each in envelopes_down_to(tx, path) if each.has_credits), None)


def overdue_under(tx: Tx, path: str, most: int | None) -> list[Overdue]:
    """At least the earliest `most` of each kind in and below an envelope, in no order."""
    scans = _scans(root := root_of(path))
    rows = [row for scan in scans for row in tx.scan(scan) if is_under(row.home, path)]
    if more_is_overdue(tx, root):
        rows += _earliest(tx, HoldRow, _HoldsUnder(*root_or_branch(path), most))
        rows += _earliest(tx, DelegationRow, _DelegationsUnder(*root_or_branch(path), most))
    return [*{row.id: row for row in rows}.values()]


def _earliest(tx: Tx, kind: type[Overdue], lookup: _HoldsUnder) -> list[Overdue]:
    """The store may still show those that this transaction has ended, so it asks past them."""
    wanted = lookup.most or 0
    while True:
        keys = [(kind, row.id) for row in tx.stream(lookup)]
        rows = [row for row in tx.existing(keys) if row.is_overdue(tx.now)]
        if len(rows) >= wanted or len(keys) != lookup.most:
            return rows
        lookup = replace(lookup, most=2 * len(keys) + OverdueHolds.limit)


def has_a_batch_overdue(tx: Tx, root: str) -> bool:
    """Of a backlog, only what this transaction has loaded counts."""
    holds, delegations = scans = _scans(root)
    if not (tx.scan(holds) or tx.scan(delegations)):
        return False
    return all(tx.scan(each) or not tx.was_cut_short(each) for each in scans)


def more_is_overdue(tx: Tx, root: str) -> bool:
    """After a scan: whether the tree had more than a transaction loads."""
    return any(map(tx.was_cut_short, _scans(root)))


@lru_cache(maxsize=1024)
def _scans(root: str) -> tuple[Scan[Any], Scan[Any]]:
    return OverdueHolds(root), OverdueDelegations(root)
