"""A metered hold's money, as ordinary holds: one for each period ahead, and each hour behind."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from earmark._budgets.copies import update_copies
from earmark._budgets.corrections import precedes_a_refund
from earmark._budgets.counting import Move, post
from earmark._budgets.events import (
    HOLD_ADJUSTED,
    HOLD_COMMITTED,
    HOLD_EXTENDED,
    HOLD_RELEASED,
    HOLD_RESERVED,
    commit_facts,
)
from earmark._budgets.gauges import end_of_periods
from earmark._budgets.metered.ids import slice_id
from earmark._budgets.metered.rows import MeteredRow, Slice, labels_of
from earmark._budgets.places import Place
from earmark._budgets.rows import HoldRow
from earmark._budgets.unconfirmed import Reported, unconfirmed_part
from earmark._budgets.usage.counting import note_booked
from earmark._core.events import EventKind
from earmark._core.rows import TokenRow, Tx, fields_set
from earmark._core.values.amounts import Units, amount_text
from earmark._core.values.periods import period_bounds
from earmark._core.values.times import Micros, to_datetime


def periods(place: Place, start: Micros, end: Micros) -> Iterator[tuple[Micros, Micros]]:
    while start < end:
        yield start, (start := min(end, end_of_periods(place, start) or end))


def hours(place: Place, start: Micros, end: Micros) -> Iterator[tuple[Micros, Micros]]:
    while start < end:
        yield start, (start := min(end, end_of_hour(place, start)))


def end_of_hour(place: Place, at: Micros) -> Micros:
    """Sooner, if a period ends within it, as one in a zone that is half an hour off does."""
    end = period_bounds("hour", place.home.tz, at)[1]
    return min(end, end_of_periods(place, at) or end)


def unconfirmed_overage(tx: Tx, row: MeteredRow, place: Place, at: Micros, overage: Units) -> Units:
    """Past its deadline, a run costs what its token said that it would, and nothing else shows."""
    token = tx.get(TokenRow, row.token) if row.token and overage > 0 else None
    return unconfirmed_part(tx, token, place, Reported(overage, at, row.payer))


class Slicer:
    """Changes the slices of one metered hold. Its `row` is the caller's to store."""

    def __init__(self, tx: Tx, place: Place, row: MeteredRow) -> None:
        self._tx, self._place, self._row = tx, place, row
        self._held = {each.start: each for each in row.slices}
        self._made, self._booked_until = row.slices_made, row.booked_until

    @property
    def row(self) -> MeteredRow:
        slices = tuple(self._held[start] for start in sorted(self._held))
        return replace(
            self._row, slices=slices, slices_made=self._made, booked_until=self._booked_until
        )

    def book_until(self, until: Micros) -> None:
        """This lets go of the rest of a slice that it cuts, so `hold_until` must follow."""
        row = self._row
        for start, end in hours(self._place, self._booked_until, min(until, row.deadline)):
            held = self._held.pop(start, None)
            hold = self._hold_of(held) if held else self._open(start, row.cost(start, end))
            self._commit(hold, row.cost(start, end))
        for start, end in hours(self._place, max(self._booked_until, row.deadline), until):
            self._commit(self._overrun_at(start) or self._open(start, 0), row.cost(start, end))
        self._booked_until = max(self._booked_until, until)

    def hold_until(self, until: Micros) -> None:
        """Hold just the unbooked time before `until`. It asks no limit: that is the caller's."""
        wanted = dict(periods(self._place, self._booked_until, until))
        for start, held in list(self._held.items()):
            if wanted.get(start, start) < held.end:
                self._release(self._hold_of(self._held.pop(start)))
        for start, end in wanted.items():
            if (kept := self._held.get(start)) is None:
                self._open(start, self._row.cost(start, end))
            elif kept.end < end:
                self._grow(self._hold_of(kept), self._row.cost(start, end))
            self._held[start] = Slice(kept.number if kept else self._made, start, end)

    def _hold_of(self, held: Slice) -> HoldRow:
        return self._tx.need(HoldRow, slice_id(self._row.id, held.number))

    def _overrun_at(self, at: Micros) -> HoldRow | None:
        """The slice that has this hour's overage so far, if more may be added to it."""
        if at <= self._row.deadline:
            return None
        last = self._tx.need(HoldRow, slice_id(self._row.id, self._made))
        same_hour = at < end_of_hour(self._place, last.granted_at)
        is_fixed = last.billed is not None or precedes_a_refund(last, self._place)
        return last if same_hour and not is_fixed else None

    def _open(self, at: Micros, amount: Units) -> HoldRow:
        row = self._row
        self._made += 1
        hold = HoldRow(
            slice_id(row.id, self._made),
            *(row.envelope, row.root, row.home, row.delegation),
            *(row.actor, row.host, row.pid, row.payer),
            key=None,
            kind=row.kind,
            note=row.note,
            labels=labels_of(row),
            state="held",
            requested=amount,
            amount=amount,
            granted_at=at,
            expires_at=None,
            guarded=True,
            also=row.also,
        )
        data = fields_set(hold, "kind", "note", "labels", "delegation")
        data |= {"also": row.also} if row.also else {}
        data |= {"amount": amount_text(amount), "at": to_datetime(at)}
        self._store(hold, HOLD_RESERVED, data | {"attempt": 1, "expires_at": None}, held=amount)
        return hold

    def _grow(self, hold: HoldRow, amount: Units) -> None:
        data = {"amount": amount_text(amount), "expires_at": None}
        self._store(replace(hold, amount=amount), HOLD_EXTENDED, data, held=amount - hold.amount)

    def _release(self, hold: HoldRow) -> None:
        after = replace(hold, state="released", settled_at=self._tx.now)
        self._store(after, HOLD_RELEASED, {"amount": amount_text(hold.amount)}, held=-hold.amount)

    def _commit(self, before: HoldRow, spent: Units) -> None:
        """Unlike an agent's commit it raises no alert: a run raises one for all its overage."""
        part = unconfirmed_overage(
            self._tx, self._row, self._place, before.granted_at, spent - before.held
        )
        spent -= part
        actual = (before.actual or 0) + spent
        hold = replace(
            before,
            state="committed",
            actual=actual,
            covered=before.amount,
            overage=max(0, actual - before.amount),
            unconfirmed=before.unconfirmed + part,
            settled_at=self._tx.now,
            refunds_before=self._place.envelopes[0].refunds,
        )
        kind = HOLD_COMMITTED if before.actual is None else HOLD_ADJUSTED
        data = commit_facts(hold, estimated=False)
        changes = {"held": -before.held, "overage": hold.overage - before.overage}
        self._store(hold, kind, data, spent=spent, unconfirmed=part, **changes)
        update_copies(self._tx, hold)  # The next hour's reach is measured in their trees too.

    def _store(self, hold: HoldRow, kind: EventKind, data: dict[str, Any], **change: Units) -> None:
        tx = self._tx
        tx.put(hold)
        about, tx.about = tx.about, self._row.id
        tx.emit(kind, hold.envelope, data, hold.id, self._row.owner)
        tx.about = about
        note_booked(tx, self._place, hold, change.get("spent", 0))
        post(tx, self._place, Move(hold.granted_at, hold.payer, **change))
