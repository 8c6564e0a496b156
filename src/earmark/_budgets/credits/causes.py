"""Divides a counter's change among its causes, since credits pay for each as of its own time."""

from collections.abc import Iterator
from typing import NamedTuple

from earmark._budgets.rows import HoldRow
from earmark._core.rows import Tx
from earmark._core.values.amounts import Units
from earmark._core.values.times import Micros


class Cause(NamedTuple):
    """Something that takes more or less of the counters above its `home` than before."""

    home: str
    at: Micros
    amount: Units
    hold: HoldRow | None = None


class Share(NamedTuple):
    amount: Units
    hold: str | None
    at: Micros | None


def changed_holds(tx: Tx) -> Iterator[Cause]:
    for before, hold in tx.changed(HoldRow):
        if hold and (change := _use(hold) - _use(before)):
            yield Cause(hold.home, hold.granted_at, change, hold)


def shares(change: Units, causes: list[Cause]) -> list[Share]:
    """The earliest first, and last what has no known cause."""
    found = []
    for cause in sorted(causes, key=_may_be_offset):
        part = min(cause.amount, change) if change > 0 else max(cause.amount, change)
        if part * change > 0:
            found.append(Share(part, cause.hold.id if cause.hold else None, cause.at))
            change -= part
    found.sort(key=lambda share: share.at or 0)
    return [*found, Share(change, None, None)] if change else found


def _use(hold: HoldRow | None) -> Units:
    return hold.held + (hold.stated or 0) if hold else 0


def _may_be_offset(cause: Cause) -> tuple[bool, bool]:
    """A run's hours within its room, and holds in a delegation, take what was set aside before."""
    hold = cause.hold
    return (not hold.overage, bool(hold.delegation)) if hold else (False, False)
