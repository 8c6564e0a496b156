"""Turns time that has passed into spend.

Within its room a run only moves money from held to spent, which is booked hour by hour. Past its
deadline it takes more, so a grant books that first, and no sweeper is needed.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from earmark._budgets.copies import update_copies
from earmark._budgets.gauges import Gauge, most_available
from earmark._budgets.metered.events import ALERT_UNREAPED
from earmark._budgets.metered.rows import OPEN, DueMetered, MeteredRow, OpenMetered, place_of_run
from earmark._budgets.metered.slices import Slicer, end_of_hour, hours
from earmark._budgets.places import Place, lock_tree, lock_trees
from earmark._core.events import EventKind
from earmark._core.rows import Caller, RunFirst, Tx
from earmark._core.values.amounts import Units, amount_text
from earmark._core.values.names import is_under
from earmark._core.values.times import DAY, MINUTE, Micros, to_datetime

UNREAPED_AFTER = 5 * MINUTE
_OVERAGE_BOOKED_EVERY = MINUTE
_AT_ONCE = 25
_HOURS_AT_ONCE = 500
"""PostgreSQL would end a transaction that books months of them, each time that it was tried."""

_due_in = lru_cache(maxsize=1024)(DueMetered)


def accrue(tx: Tx, row: MeteredRow, place: Place, most_hours: int | None = None) -> MeteredRow:
    """Book the whole hours that have passed; after the deadline, all the time."""
    ends = (end for _, end in islice(hours(place, row.booked_until, tx.now), most_hours))
    until = max(ends, default=tx.now)
    if until < row.deadline:
        begun = [start for start, _ in hours(place, row.booked_until, until + 1)]
        until = begun[-1] if begun else row.booked_until
    slicer = Slicer(tx, place, row)
    slicer.book_until(until)
    slicer.hold_until(row.deadline)
    update_copies(tx)  # The next run's reach is measured in their trees too.
    row = slicer.row
    if _alert_at(row) <= tx.now:
        data = {
            "reaper": row.reaper,
            "stop_at": to_datetime(row.stop_at),
            "per_hour": amount_text(row.per_hour),
            "overage": amount_text(row.cost(row.deadline, tx.now)),
            "unit": place.unit,
            "failure": row.failure,
        }
        journal(tx, ALERT_UNREAPED, row, data, row.owner)
        row = replace(row, alerted_at=tx.now)
    return store(tx, row, place)


def store(tx: Tx, row: MeteredRow, place: Place) -> MeteredRow:
    due_at = min(end_of_hour(place, row.booked_until), row.deadline, _alert_at(row))
    tx.put(row := replace(row, due_at=due_at))
    return row


def journal(
    tx: Tx, kind: EventKind, row: MeteredRow, data: dict[str, Any], caller: Caller | None = None
) -> None:
    about, tx.about = tx.about, row.id
    tx.emit(kind, row.envelope, data, row.id, caller)
    tx.about = about


def is_due(row: MeteredRow, now: Micros) -> bool:
    if row.state not in OPEN or row.booked_until < row.deadline:
        return row.state in OPEN and row.due_at <= now
    return min(row.booked_until + _OVERAGE_BOOKED_EVERY, _alert_at(row)) <= now


def due_runs(tx: Tx, root: str) -> list[MeteredRow]:
    return [row for row in tx.scan(_due_in(root)) if is_due(row, tx.now)]


def accrue_due(tx: Tx, root: str) -> bool:
    """A batch's worth of the tree. True if more is due."""
    due = due_runs(tx, root)
    _accrue_some(tx, due)
    return any(is_due(tx.need(MeteredRow, row.id), tx.now) for row in due)


def accrue_all(tx: Tx, root: str) -> None:
    """In one step. The locks are taken first, since each new one starts the step again."""
    _lock_runs(tx, due_runs(tx, root))
    while accrue_due(tx, root):
        pass


def accrue_first(tx: Tx, root: str) -> None:
    if due := due_runs(tx, root):
        raise RunFirst(partial(_accrue_some, rows=due))


def accrue_before_grant(
    tx: Tx, place: Place, gauges: Callable[[], list[Gauge]], amount: Units, at_least: Units | None
) -> None:
    rows = tx.scan(_due_in(place.root))
    if rows and place.delegations:
        rows = [row for row in rows if is_under(row.envelope, place.path)]
    if not rows:
        return
    due = [row for row in rows if is_due(row, tx.now)]
    room, least = most_available(gauges(), None), amount if at_least is None else at_least
    # The last minute's overage is booked only where it can change the answer, or a caller that
    # waits for room would fill the journal.
    if not due and room is not None and least <= room < amount + _overage_to_book(rows, tx.now):
        due = [row for row in rows if _overage_to_book([row], tx.now)]
    if due:
        lock_tree(tx, place.root)
        raise RunFirst(partial(_accrue_some, rows=due))


def follow_calendar(tx: Tx, root: str) -> None:
    """Cut the time ahead anew, after a limit got another period or zone."""
    rows = tx.scan(OpenMetered(root))
    _lock_runs(tx, rows)
    for row in rows:
        place = place_of_run(tx, row)
        slicer = Slicer(tx, place, row)
        slicer.hold_until(row.deadline)
        store(tx, slicer.row, place)


def _accrue_some(tx: Tx, rows: list[MeteredRow]) -> None:
    """The runs share the hours evenly, so that they draw on credits roughly in order of time."""
    rows = rows[:_AT_ONCE]
    _lock_runs(tx, rows)
    for row in rows:
        accrue(tx, row, place_of_run(tx, row), _HOURS_AT_ONCE // len(rows))


def _lock_runs(tx: Tx, rows: list[MeteredRow]) -> None:
    lock_trees(tx, {root for row in rows for root in row.roots})


def _overage_to_book(rows: list[MeteredRow], now: Micros) -> Units:
    return sum(row.cost(max(row.booked_until, row.deadline), now) for row in rows)


def _alert_at(row: MeteredRow) -> Micros:
    return row.stop_at + UNREAPED_AFTER if row.alerted_at is None else row.alerted_at + DAY
