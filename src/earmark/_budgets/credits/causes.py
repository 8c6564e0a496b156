"""Divides a counter's change among its causes, since credits pay for each as of its own time."""

from collections.abc import Iterator
from typing import NamedTuple

from earmark._budgets.metered.ids import metered_id_of
from earmark._budgets.rows import DelegationRow, HoldRow
from earmark._core.rows import Tx
from earmark._core.values.amounts import Units
from earmark._core.values.times import Micros


class Cause(NamedTuple):
    """Something that takes more or less of the counters above its `home` than before."""

    home: str
    at: Micros
    amount: Units
    hold: HoldRow | None = None
    expired_at: Micros | None = None
    may_be_offset: bool = False
    """It may take or return only what was set aside before, by a run or a delegation."""


def changed_rows(tx: Tx) -> Iterator[Cause]:
    for before, hold in tx.changed(HoldRow):
        if hold and (change := _use(hold) - _use(before)):
            is_inside = not hold.overage and bool(hold.delegation or metered_id_of(hold.id))
            yield Cause(hold.home, hold.granted_at, change, hold, expired_at(hold), is_inside)
    for was, row in tx.changed(DelegationRow):
        if was and row and (was.state, row.state) == ("open", "expired"):
            yield Cause(row.home, was.counts_at, -was.unused, None, row.expires_at, bool(row.above))


def shares(change: Units, causes: list[Cause]) -> list[tuple[Units, Cause | None]]:
    """In the order in which they happened, and last what has no known cause."""
    found = []
    for cause in sorted(causes, key=lambda cause: cause.may_be_offset):
        part = min(cause.amount, change) if change > 0 else max(cause.amount, change)
        if part * change > 0:
            found.append((part, cause))
            change -= part
    found.sort(key=lambda share: share[1].expired_at or share[1].at)
    return [*found, (change, None)] if change else [*found]


def expired_at(hold: HoldRow | None) -> Micros | None:
    """When it gave its room back, however much later the ledger noticed."""
    return hold.expires_at if hold and hold.state == "expired" else None


def _use(hold: HoldRow | None) -> Units:
    return hold.held + (hold.stated or 0) if hold else 0
