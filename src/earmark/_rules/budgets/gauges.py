"""Readings of the limits that bind a place."""

from msgspec import Struct

from earmark._rules.base import Tx
from earmark._rules.budgets.counting import read_counter
from earmark._rules.budgets.places import Place
from earmark._rules.budgets.rows import DelegationRow
from earmark._values.amounts import Units
from earmark._values.periods import Period, period_bounds
from earmark._values.times import Micros


class Gauge(Struct, frozen=True, gc=False):
    path: str
    cap: Units | None
    """With the period's top-ups."""
    spent: Units
    held: Units
    overage: Units
    top_up: Units
    period: Period | None
    per_actor: bool
    enforce: bool
    bounds: tuple[Micros, Micros] | None
    delegated: bool = False
    ended: bool = False

    @property
    def room(self) -> Units | None:
        if self.cap is None:
            return None
        return 0 if self.ended else max(0, self.cap - self.spent - self.held)

    def admits(self, amount: Units) -> bool:
        if self.cap is None:
            return True
        return self.cap > 0 and not self.ended and self.spent + self.held + amount <= self.cap


def read_gauges(tx: Tx, place: Place, at: Micros, payer: str) -> list[Gauge]:
    """The place's own cap first, then outwards. Inside a delegation only its amount binds."""
    if place.delegations:
        inside = tx.need(DelegationRow, place.delegations[-1])
        gauge = Gauge(
            inside.path,
            inside.amount,
            inside.spent,
            inside.held,
            inside.overage,
            top_up=0,
            period=None,
            per_actor=False,
            enforce=True,
            bounds=(inside.granted_at, inside.expires_at),
            delegated=True,
            ended=not inside.is_live(tx.now),
        )
        return [gauge]
    gauges = []
    for envelope in reversed(place.envelopes):
        for ceiling in envelope.ceilings:
            counter = read_counter(tx, envelope, ceiling, at, payer)
            gauge = Gauge(
                envelope.path,
                None if ceiling.cap is None else ceiling.cap + counter.top_up,
                counter.total,
                counter.held,
                counter.overage,
                counter.top_up,
                ceiling.period,
                ceiling.per_actor,
                envelope.enforce,
                period_bounds(ceiling.period, envelope.tz, at) if ceiling.period else None,
            )
            gauges.append(gauge)
    return gauges


def largest_hold(place: Place) -> tuple[Units, str] | None:
    """The tightest enforced `max_hold`, and the envelope that sets it."""
    return min(
        ((e.max_hold, e.path) for e in place.envelopes if e.enforce and e.max_hold is not None),
        default=None,
    )


def most_available(gauges: list[Gauge], max_hold: Units | None) -> Units | None:
    bounds = [gauge.room for gauge in gauges if gauge.enforce]
    return min((bound for bound in [*bounds, max_hold] if bound is not None), default=None)


def end_of_periods(place: Place, at: Micros) -> Micros | None:
    """When the first of the periods around `at` ends."""
    return min(
        (
            period_bounds(ceiling.period, envelope.tz, at)[1]
            for envelope in place.envelopes
            for ceiling in envelope.ceilings
            if ceiling.period
        ),
        default=None,
    )
