"""Works out what each bill matched, corrected, found outside, and has yet to bill.

What several bills of a delivery share, such as a month's bookings, goes to one of them, so that
their figures add up.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from msgspec.structs import replace

from earmark._budgets.rows import EnvelopeRow, HoldRow
from earmark._budgets.usage.counting import restated_spend
from earmark._budgets.usage.rows import RestatedMonthRow, RestatedMonths
from earmark._core.rows import Tx
from earmark._core.values.amounts import Units, units_of
from earmark._core.values.names import root_of
from earmark._core.values.periods import parse_span, period_bounds
from earmark._core.values.times import Micros
from earmark._features.bills.counting import zone_of
from earmark._features.bills.revisions import Revision
from earmark._features.bills.rows import BillList, BillRow

_Month: TypeAlias = tuple[str, Micros]


class Reckoning:
    def __init__(self, tx: Tx, home: EnvelopeRow, holds: Sequence[tuple[HoldRow, HoldRow]]) -> None:
        self._tx, self._home, self._pairs = tx, home, holds
        self._holds_left = {after.id: after for _, after in holds}
        self._months = {(m.envelope, m.starts_at): m for m in tx.scan(RestatedMonths(home.path))}
        self._gaps_left: dict[_Month, Units] = {}
        self._periods_done: set[str] = set()

    def with_figures(self, revision: Revision) -> BillRow:
        bill = revision.after
        lines, covered = revision.to_envelopes, bill.covered
        corrected = sum(min(0, lines[key] - amount) for key, amount in covered.items())
        outside = lines.total() - covered.total() - corrected
        if bill.unmatched == "restate":
            outside, corrected = self._restated(revision)
        unbilled = 0 if bill.period in self._periods_done else self._unbilled(bill.period)
        self._periods_done.add(bill.period)
        for id in bill.hold_ids:
            hold = self._holds_left.pop(id, None)
            if hold and hold.actual is not None:
                corrected += hold.actual - (
                    hold.covered if hold.unbilled is None else hold.unbilled
                )
                unbilled += max(0, hold.actual - (hold.billed or 0))
        return replace(
            bill,
            matched=bill.total - outside,
            corrected=corrected,
            outside=outside,
            not_yet_billed=unbilled,
            imported_at=self._tx.now,
            imported_by=self._tx.caller.actor,
        )

    def _restated(self, revision: Revision) -> tuple[Units, Units]:
        """What its months count above their bookings, and below them."""
        billed: Counter[_Month] = Counter()
        for (path, at), amount in revision.to_envelopes.items():
            billed[path, period_bounds("month", zone_of(self._tx, path), at)[0]] += amount
        above = below = 0
        for key, amount in billed.items():
            if month := self._months.get(key):
                gap = self._gaps_left.setdefault(key, month.gaps(lambda _: None)[None])
                more = max(0, min(gap, amount))
                less = min(0, gap) if _is_month_of(month, revision.after.period) else 0
                self._gaps_left[key] -= more + less
                above, below = above + more, below + less
        return above, below

    def _unbilled(self, period: str) -> Units:
        """The month's bookings that no bill names, less those that bills restate."""
        path, (since, until) = self._home.path, parse_span(period, self._home.tz)
        stored = restated_spend(self._tx, path, since, until)
        booked = sum(each.spent for each in stored if not each.is_matched)
        for before, after in self._pairs:  # The store doesn't have this rule's changes yet.
            if since <= before.granted_at < until:
                booked += _booked(after) - _booked(before)
        months = (month for month in self._months.values() if _is_month_of(month, period))
        # The store lists no bill that this rule has added.
        sources = {each.source for each in self._tx.stream(BillList(path)) if each.period == period}
        sources |= {new.source for _, new in self._tx.changed(BillRow) if new}
        bills = (self._tx.get(BillRow, root_of(path), source, period) for source in sources)
        booked -= sum(bill.covered.total() for bill in bills if bill)
        return max(0, booked - sum(map(_billed_bookings, months)))


def _booked(hold: HoldRow) -> Units:
    return (hold.actual or 0) if hold.billed is None else 0


def _is_month_of(month: RestatedMonthRow, period: str) -> bool:
    return month.starts_at <= sum(parse_span(period, "UTC")) // 2 < month.ends_at


def _billed_bookings(month: RestatedMonthRow) -> Units:
    open_days = [day for day in month.days if not day.final]
    ahead = sum(units_of(day.booked) - units_of(day.billed) for day in open_days)
    return month.booked.total() - max(0, ahead)
