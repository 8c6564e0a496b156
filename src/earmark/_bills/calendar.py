"""Places one file's lines in time. Its dates together settle whether days or months come first."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import TypeAlias, get_args
from zoneinfo import ZoneInfo

from earmark._bills.dates import Days, midnight, read_date
from earmark._bills.options import BillOptions, DateOrder
from earmark._bills.table import Table
from earmark._bills.tallies import Tallies
from earmark._rules.bills.statements import Span
from earmark._values.periods import period_bounds
from earmark._values.times import Micros, to_micros
from earmark.errors import Invalid

_Readings: TypeAlias = dict[DateOrder, datetime | Days]

_SERIAL_NUMBER = re.compile(r"\s*\d{5}([.,]\d+)?\s*")
_NEEDS_NO_ORDER = re.compile(r"\s*\d{4}")
# A month that starts at midnight east of Greenwich starts in the month before by UTC.
_LARGEST_OFFSET = timedelta(hours=14)


class Calendar:
    def __init__(self, table: Table, tallies: Tallies, options: BillOptions) -> None:
        self._table, layout = table, table.layout
        self._zone: tzinfo = UTC if layout.is_cloud_export else ZoneInfo(options.tz)
        self._orders = [options.date_order] if options.date_order else list(get_args(DateOrder))
        self._readings: dict[str, _Readings] = {}
        self._first_seen: dict[str, tuple[int, int | None]] = {}
        dates, period_starts = tallies.spellings("date"), tallies.spellings("period_start")
        self._read(dates, layout.date)
        self._read(period_starts, layout.period_start)
        order = self._settle(tallies.billing_periods())
        found = {text: readings[order] for text, readings in self._readings.items()}
        when: dict[str | None, datetime | Days] = {text: found[text] for text in dates}
        if layout.date is None and layout.stated_days:
            when[None] = layout.stated_days
        covered = {text: self._days(at) for text, at in when.items()}
        is_daily = all(days.first == days.last for days in covered.values())
        self.span = self._span([*covered.values(), *filter(None, [layout.stated_days])], is_daily)
        self._starts = {
            text: _start_of_day(
                self._moment(at if isinstance(at, datetime) else covered[text]), options.zones
            )
            for text, at in when.items()
        }
        self._months = {text: _month(days.first) for text, days in covered.items()}
        self._periods = {
            text: _month(self._moment(found[text]) + _LARGEST_OFFSET) for text in period_starts
        }
        alike: dict[tuple[str, Micros], str] = {}
        self.stand_ins = {
            text: alike.setdefault((self._months[text], self._starts[text]), text) for text in dates
        }
        """For each date's text, the one that stands for all of its day."""

    def place(self, day: str | None, period_start: str | None) -> tuple[str, Micros]:
        """The billing period and the day of the lines that have these cells."""
        period = self._periods[period_start] if period_start else self._months[day]
        return period, self._starts[day]

    def _read(self, spellings: dict[str, int], place: int | None) -> None:
        """Keeps only the orders in which every date so far makes sense."""
        for text, number in spellings.items():
            readings = self._in_each(text, self._orders)
            if not readings:
                raise self._unreadable(text, number, place)
            self._orders = list(readings)
            self._readings[text] = readings
            self._first_seen.setdefault(text, (number, place))

    def _in_each(self, text: str, orders: Iterable[DateOrder]) -> _Readings:
        if _NEEDS_NO_ORDER.match(text):
            found = read_date(text, "ymd", self._zone)
            return dict.fromkeys(orders, found) if found else {}
        return {order: at for order in orders if (at := read_date(text, order, self._zone))}

    def _unreadable(self, text: str, number: int, place: int | None) -> Invalid:
        if self._in_each(text, get_args(DateOrder)):
            orders = " or ".join(self._orders)
            cause = f"does not fit the date order {orders}. Write all dates one way."
            return self._table.fault(number, place, cause, "date_order")
        if _SERIAL_NUMBER.fullmatch(text):
            cause = (
                "is a spreadsheet's day number, which may count from 1900 or from 1904. "
                "Format the column as dates, and save it again."
            )
            return self._table.fault(number, place, cause)
        return self._table.fault(number, place, "is not a date. Write it like 2026-10-05.")

    def _settle(self, billing_periods: list[tuple[str, str]]) -> DateOrder:
        # From 4/1/25 to 5/1/25 is a month, a day or a year, and only one is a billing period.
        orders = [
            order
            for order in self._orders
            if all(self._is_a_month(start, end, order) for start, end in billing_periods)
        ] or self._orders
        for text, readings in self._readings.items():
            if len({readings[order] for order in orders}) > 1:
                choices = " or ".join(
                    f"{order} for {self._days(readings[order]).first}"
                    for order in orders
                    if readings[order] not in map(readings.get, orders[: orders.index(order)])
                )
                cause = f"is ambiguous. Pass --date-order {choices}."
                raise self._table.fault(*self._first_seen[text], cause, "date_order")
        return orders[0]

    def _is_a_month(self, start: str, end: str, order: DateOrder) -> bool:
        last = read_date(end, order, self._zone)
        first = self._days(self._readings[start][order]).first
        return last is not None and 27 <= (self._days(last).first - first).days <= 31

    def _days(self, at: datetime | Days) -> Days:
        if isinstance(at, datetime):
            day = at.astimezone(self._zone).date()
            return Days(day, day)
        # A month in a report that starts on the 8th is that month from the 8th.
        stated = self._table.layout.stated_days
        if stated and at.first <= stated.last and stated.first <= at.last:
            return Days(max(at.first, stated.first), min(at.last, stated.last))
        return at

    def _moment(self, at: datetime | Days) -> datetime:
        return midnight(at.first, self._zone) if isinstance(at, Days) else at.astimezone(UTC)

    def _span(self, covered: list[Days], is_daily: bool) -> Span | None:
        if not covered:
            return None
        first, last = min(days.first for days in covered), max(days.last for days in covered)
        since, until = (midnight(day, self._zone) for day in (first, last + timedelta(days=1)))
        return Span(to_micros(since), to_micros(until), is_daily)


def _start_of_day(moment: datetime, zones: Iterable[str]) -> Micros:
    return max(period_bounds("day", zone, to_micros(moment))[0] for zone in zones)


def _month(day: date) -> str:
    return f"{day.year}-{day.month:02}"
