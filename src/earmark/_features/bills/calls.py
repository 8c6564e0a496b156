"""Sets a model provider's costs against the calls that were booked, by day and model.

Calls that were priced from their replies account for as much as they booked. What is left of a
model's day goes to its estimates, and only the rest is spend that nobody recorded.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from earmark._budgets.rows import EnvelopeRow, HoldRow
from earmark._budgets.usage.counting import unseen_amounts
from earmark._core.rows import Columns, Lookup, Scan, Tx
from earmark._core.values.amounts import Units, show_units, to_decimal
from earmark._core.values.names import is_under, root_of
from earmark._core.values.periods import parse_span
from earmark._core.values.times import DAY, Micros, to_datetime, to_micros
from earmark._features.bills.matching import Matcher, Totals, own_amount
from earmark._features.bills.model_names import is_billed_elsewhere, is_model_of, model_key
from earmark._features.bills.results import ModelCost
from earmark._features.bills.rows import MODEL_LABEL
from earmark._features.bills.statements import Statement, covers
from earmark.errors import Invalid


class _Priced(Columns, frozen=True):
    home: str
    model: str
    at: Micros
    spent: Units


class _PricedCalls(Lookup[_Priced], frozen=True):
    sql_name = "priced_calls"
    returns = _Priced

    root: str
    path: str
    label: str
    since: Micros
    until: Micros

    def sums(self, tx: Tx) -> Iterator[_Priced]:
        yield from tx.stream(self)
        for hold, amount in unseen_amounts(tx, self.path, self.since, self.until):
            if not hold.card and self.selects(hold):
                yield _Priced(hold.home, hold.labels.get(self.label, ""), hold.granted_at, amount)

    def selects(self, hold: HoldRow) -> bool:
        is_sure = hold.state == "committed" and not (hold.estimated or hold.doubted)
        return is_sure and bool(hold.labels.get(self.label))


class _BookingsWithoutModel(_PricedCalls, frozen=True):
    sql_name = "bookings_without_model"

    def selects(self, hold: HoldRow) -> bool:
        is_unbilled = hold.state in ("committed", "in_doubt") and hold.billed is None
        return is_unbilled and not hold.copy_of and not hold.labels.get(self.label)


class _UnsureCalls(Scan[HoldRow], frozen=True):
    """A bill marks what it corrects as doubted, so the next delivery finds the same calls."""

    sql_name = "unsure_calls"
    returns = HoldRow
    standing = False

    root: str
    path: str
    label: str
    since: Micros
    until: Micros

    def matches(self, row: HoldRow, now: Micros) -> bool:
        is_inside = is_under(row.home, self.path) and self.since <= row.granted_at < self.until
        is_guess = row.state == "committed" and (row.estimated or row.doubted)
        is_unsure = is_guess or row.state in ("held", "in_doubt")
        return is_inside and is_unsure and self.label in row.labels and not row.card


class _Key(NamedTuple):
    at: Micros
    model: str
    envelope: str


class _ModelDay(Struct):
    name: str
    billed: Units = 0
    priced: Units = 0
    estimates: list[HoldRow] = []

    @property
    def booked(self) -> Units:
        return self.priced + sum(map(own_amount, self.estimates))


def last_billed_days(statements: Sequence[Statement]) -> Counter[str]:
    """Where each source's export ends. It may have been downloaded in the middle of that day."""
    last: Counter[str] = Counter()
    for each in (each for each in statements if each.calls_of):
        last[each.source] = max([last[each.source], *(at for at, n in each.by_day().items() if n)])
    return last


class Calls:
    """One statement's days, with what was billed and what was booked on each."""

    def __init__(
        self, tx: Tx, home: EnvelopeRow, statement: Statement, matcher: Matcher, last_billed: Micros
    ) -> None:
        self._tx, self._home, self._statement = tx, home, statement
        self._zone = ZoneInfo(home.tz)
        self._spans = statement.covered(home.tz)
        self._starts = {self._date(at): at for at in statement.by_day()}
        self._days: dict[_Key, _ModelDay] = {}
        for charges in (each for each in statement.charges if not (each.hold or each.resource)):
            name, envelope = charges.model or "", matcher.envelope_of(charges)
            for at, amount in charges.days.items():
                key = _Key(at, model_key(name), envelope)
                self._days.setdefault(key, _ModelDay(name)).billed += amount
        self._names = {day.name for day in self._days.values()}
        self._models = {key.model for key in self._days}
        self._envelopes = sorted({home.path, *(key.envelope for key in self._days)}, reverse=True)
        self._last_billed = last_billed
        self._outside: Counter[Micros] = Counter()
        self._unattributed: Counter[Micros] = Counter()
        """What was booked that may be in the export, under a name that it doesn't have."""
        since, until = self._spans[0].since - DAY, self._spans[-1].until + DAY
        self._where = where = root_of(home.path), home.path, MODEL_LABEL, since, until
        priced, unsure = list(_PricedCalls(*where).sums(tx)), tx.scan(_UnsureCalls(*where))
        self.are_recorded = bool(priced or unsure)
        """Whether the envelope knows the model of its calls, at this provider or another."""
        for calls in priced:
            self._day_of(calls.home, calls.model, calls.at, calls.spent).priced += calls.spent
        for hold in sorted(unsure, key=lambda each: (each.granted_at, each.id)):
            if hold.is_overdue(tx.now) and hold.state_when_overdue == "expired":
                continue  # It counts nothing, so it can't account for anything that was billed.
            day = self._day_of(
                hold.home, hold.labels[MODEL_LABEL], hold.granted_at, own_amount(hold)
            )
            if matcher.can_take(hold) and (hold.state != "held" or hold.is_overdue(tx.now)):
                day.estimates.append(hold)
            else:
                day.priced += own_amount(hold)

    def correct(self, to_holds: Totals, to_envelopes: Totals, *, is_final: bool) -> Totals:
        """Moves the estimates' shares to them. Returns what other calls cover of the rest."""
        left: Totals = Counter()
        booked: Totals = Counter()
        for (at, model, envelope), day in self._days.items():
            if model not in self._models and not is_final:  # The export may be filtered.
                self._unattributed[at] += day.booked
                continue
            rest, shares = day.billed - day.priced, 0
            # Nothing shows that an export was filtered, so only the user's word lowers a call.
            if self._is_over(at) and (is_final or day.billed >= day.booked):
                for hold, share in _shares(max(0, rest), day.estimates):
                    to_holds[hold.id, at] += share
                    to_envelopes[envelope, at] -= share
                    shares += share
                booked[envelope, at] += day.priced
            else:
                booked[envelope, at] += day.booked
            left[envelope, at] += day.billed - shares
        covered = self._covered(left, booked, is_final)
        for (envelope, at), amount in left.items():
            self._outside[at] += max(0, amount - covered[envelope, at])
        return covered

    def refuse_if_unattributed(self) -> None:
        """Once corrected: what looks like outside spend may be booked, without its model's name."""
        if not any(self._outside.values()):
            return
        booked = self._unattributed.copy()
        for each in _BookingsWithoutModel(*self._where).sums(self._tx):
            booked[self._start_of(each.at)] += each.spent
        for at in sorted(at for at, amount in self._outside.items() if amount and booked[at] > 0):
            unit = self._home.unit
            raise Invalid(
                f"On {self._date(at)}, the bill of {self._statement.source} has "
                f"{show_units(self._outside[at], unit)} {unit} that no call accounts for, and "
                f"{self._home.path} booked {show_units(booked[at], unit)} {unit} with no label "
                "`model` that the bill names. Pass --unmatched restate if that is the same spend, "
                "or --unmatched add if it is other spend.",
                field="unmatched",
            )

    def costs(self) -> Iterator[ModelCost]:
        alike: defaultdict[tuple[Micros, str], list[_ModelDay]] = defaultdict(list)
        for key, day in sorted(self._days.items()):
            alike[key.at, key.model].append(day)
        for (at, _), days in alike.items():
            booked, billed = sum(day.booked for day in days), sum(day.billed for day in days)
            if booked or billed:
                amounts = map(to_decimal, (booked, billed, billed - booked))
                yield ModelCost(self._statement.source, self._date(at), days[0].name, *amounts)

    def _covered(self, left: Totals, booked: Totals, is_final: bool) -> Totals:
        """Days are compared as a group, since a call near midnight may be billed the next day."""
        covered: Totals = Counter()
        spare = 0
        for key, amount in booked.items():
            if is_final and self._is_over(key[1]):
                covered[key] = amount
            else:
                covered[key] = max(0, min(amount, left[key]))
                # Calls on the last day may have come after the download.
                spare += amount - covered[key] if key[1] < self._last_billed else 0
        for key in sorted(left):
            more = max(0, min(spare, left[key] - covered[key]))
            covered[key] += more
            spare -= more
        return covered

    def _start_of(self, moment: Micros) -> Micros:
        """The envelope's day that has the moment's date in UTC."""
        day = to_datetime(moment).date()
        return self._starts.get(day) or to_micros(datetime.combine(day, time(), self._zone))

    def _day_of(self, home: str, name: str, granted_at: Micros, amount: Units) -> _ModelDay:
        """One that is kept nowhere, if the call is not on this bill."""
        at, provider, model = self._start_of(granted_at), self._statement.calls_of, model_key(name)
        if provider is None or not covers(self._spans, at):
            return _ModelDay(name)
        if not (is_model_of(provider, name) or name in self._names):
            if not is_billed_elsewhere(provider, name):
                self._unattributed[at] += amount
            return _ModelDay(name)
        if self._models == {""}:  # The export is not split by model.
            model = name = ""
        envelope = next(path for path in self._envelopes if is_under(home, path))
        return self._days.setdefault(_Key(at, model, envelope), _ModelDay(name))

    def _date(self, at: Micros) -> date:
        return to_datetime(at).astimezone(self._zone).date()

    def _is_over(self, at: Micros) -> bool:
        return self._date(at) < to_datetime(self._tx.now).date()


def refuse_if_calls_may_hide(
    tx: Tx, home: EnvelopeRow, statement: Statement, lines: Totals
) -> None:
    """Restated, another provider's bill would pass for the model calls booked beside it."""
    paths = {path for (path, _), amount in lines.items() if amount > 0}
    where = root_of(home.path), home.path, MODEL_LABEL, *parse_span(statement.period, home.tz)
    booked: Counter[str] = Counter()
    for calls in _PricedCalls(*where).sums(tx):
        booked[calls.home] += calls.spent
    for hold in tx.scan(_UnsureCalls(*where)):
        booked[hold.home] += (hold.actual or 0) if hold.billed is None else 0
    beside = sum(n for path, n in booked.items() if any(is_under(path, each) for each in paths))
    if beside > 0:
        raise Invalid(
            f"The bill of {statement.source} for {statement.period} would be compared with "
            f"{show_units(beside, home.unit)} {home.unit} of model calls in {home.path}, which "
            "may be on another provider's bill. Pass --unmatched restate if this bill has those "
            "calls, or --unmatched add if none of it was booked. Otherwise import it under an "
            "envelope that has only this provider's spend.",
            field="unmatched",
        )


def _shares(amount: Units, holds: Sequence[HoldRow]) -> Iterator[tuple[HoldRow, Units]]:
    """In proportion to the estimates, and never more than a call could have cost."""
    weight = sum(map(own_amount, holds))
    for hold in holds:
        own = own_amount(hold)
        share = min(max(hold.amount, own), amount * own // weight if weight else amount)
        amount, weight = amount - share, weight - own
        yield hold, share
