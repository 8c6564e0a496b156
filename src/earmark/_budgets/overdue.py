"""Finds the holds and delegations whose time is up, in the order in which they must end."""

from functools import lru_cache
from typing import Any, TypeAlias

from msgspec.structs import replace

from earmark._budgets.places import envelopes_down_to, lock_tree, lock_trees
from earmark._budgets.rows import DelegationRow, HoldRow
from earmark._budgets.scans import OverdueDelegations, OverdueHolds, root_or_branch
from earmark._core.rows import Columns, Lookup, Scan, Tx
from earmark._core.values.names import is_under, root_of
from earmark._core.values.times import Micros

Overdue: TypeAlias = HoldRow | DelegationRow


class _Id(Columns, frozen=True):
    id: str


class _OverdueUnder(Lookup[_Id], frozen=True):
    returns = _Id

    root: str | None
    branch: str | None
    most: int | None


class _HoldsUnder(_OverdueUnder, frozen=True):
    sql_name = "overdue_holds_under"


class _DelegationsUnder(_OverdueUnder, frozen=True):
    sql_name = "overdue_delegations_under"


def next_due(tx: Tx, path: str, most: int | None) -> list[Overdue]:
    """The earliest. Until that is a batch's worth, also those of trees whose credits they have."""
    lock_tree(tx, path)
    due: dict[str, Overdue] = {}
    roots, unread = {root_of(path)}, [path]
    while unread and len(due) < OverdueHolds.limit:
        rows = sorted(overdue_under(tx, unread.pop(), most), key=_turn)[:most]
        # A copy ends with its hold.
        keys = [(HoldRow, row.copy_of or row.id) for row in rows if isinstance(row, HoldRow)]
        rows = [*tx.existing(keys), *(row for row in rows if isinstance(row, DelegationRow))]
        due |= {row.id: row for row in rows}
        paths = {each for row in due.values() for each in paths_of(row)}
        lock_trees(tx, paths)  # In one restart.
        others = {root_of(x) for x in paths if root_of(x) not in roots and top_with_credits(tx, x)}
        roots |= others
        unread += sorted(others)
    return sorted(due.values(), key=_turn)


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


def _earliest(tx: Tx, kind: type[Overdue], lookup: _OverdueUnder) -> list[Overdue]:
    """The store may still show those that this transaction has ended, so it asks past them."""
    wanted = lookup.most or 0
    while True:
        keys = [(kind, row.id) for row in tx.stream(lookup)]
        rows = [row for row in tx.existing(keys) if row.is_overdue(tx.now)]
        if len(rows) >= wanted or len(keys) != lookup.most:
            return rows
        lookup = replace(lookup, most=2 * len(keys) + OverdueHolds.limit)


def has_loaded_overdue(tx: Tx, root: str) -> bool:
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
