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


class _OverdueUnder(Lookup[_Id], frozen=True):
    returns = _Id

    root: str | None
    branch: str | None
    most: int | None
    before: Micros | None


class _HoldsUnder(_OverdueUnder, frozen=True):
    sql_name = "overdue_holds_under"


class _DelegationsUnder(_OverdueUnder, frozen=True):
    sql_name = "overdue_delegations_under"


def next_due(tx: Tx, path: str, most: int | None) -> list[Overdue]:
    """The earliest, behind any earlier ones of the other trees whose credits they have."""
    lock_tree(tx, path)
    due, read = _in_turn(tx, overdue_under(tx, path, most), most), {path}
    while unread := _other_trees(tx, due, read):
        for root, first in unread.items():
            if _turn(first) <= _turn(due[-1]):  # Or earlier ones have taken its place.
                read.add(root)
                before = due[-1].expires_at if len(due) == most else None
                due = _in_turn(tx, due + _look_up(tx, root, most, before), most)
    return due


def _in_turn(tx: Tx, rows: list[Overdue], most: int | None) -> list[Overdue]:
    """A copy ends with its hold, which takes its place."""
    keys = [(HoldRow, row.copy_of or row.id) for row in rows if isinstance(row, HoldRow)]
    rows = [*tx.existing(keys), *(row for row in rows if isinstance(row, DelegationRow))]
    return sorted({row.id: row for row in rows}.values(), key=_turn)[:most]


def _other_trees(tx: Tx, due: list[Overdue], read: set[str]) -> dict[str, Overdue]:
    """Locks all that they count in. Returns the unread ones with credits, each with its first."""
    lock_trees(tx, {path for row in due for path in paths_of(row)} | read)  # In one restart.
    found: dict[str, Overdue] = {}
    for row in due:
        for path in paths_of(row):
            if read.isdisjoint(prefixes(path)) and top_with_credits(tx, path):
                found.setdefault(root_of(path), row)
    return found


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
        rows += _look_up(tx, path, most, before=None)
    return [*{row.id: row for row in rows}.values()]


def _look_up(tx: Tx, path: str, most: int | None, before: Micros | None) -> list[Overdue]:
    terms = (*root_or_branch(path), most, before)
    holds = _earliest(tx, HoldRow, _HoldsUnder(*terms))
    return holds + _earliest(tx, DelegationRow, _DelegationsUnder(*terms))


def _earliest(tx: Tx, kind: type[Overdue], lookup: _OverdueUnder) -> list[Overdue]:
    """The store may still show those that this transaction has ended, so it asks past them."""
    wanted = lookup.most or 0
    while True:
        keys = [(kind, row.id) for row in tx.stream(lookup)]
        rows = [row for row in tx.existing(keys) if row.is_overdue(tx.now)]
        if len(rows) >= wanted or len(keys) != lookup.most:
            return rows
        lookup = replace(lookup, most=2 * len(keys) + OverdueHolds.limit)


def may_have_overdue(tx: Tx, root: str) -> bool:
    holds, delegations = _scans(root)
    return bool(tx.scan(holds) or tx.scan(delegations)) or more_is_overdue(tx, root)


def more_is_overdue(tx: Tx, root: str) -> bool:
    """After a scan: whether the tree had more than a transaction loads."""
    return any(map(tx.was_cut_short, _scans(root)))


@lru_cache(maxsize=1024)
def _scans(root: str) -> tuple[Scan[Any], Scan[Any]]:
    return OverdueHolds(root), OverdueDelegations(root)
