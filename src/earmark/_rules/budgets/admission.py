"""The check: does an amount fit under every limit?"""

from functools import partial

from earmark._rules.base import NextBatch, RunFirst, Tx
from earmark._rules.budgets import refusals
from earmark._rules.budgets.counting import post_delegated_spend
from earmark._rules.budgets.expiry import clear_overdue, more_is_overdue
from earmark._rules.budgets.gauges import (
    Gauge,
    end_of_periods,
    largest_hold,
    most_available,
    read_gauges,
)
from earmark._rules.budgets.places import Place
from earmark._rules.budgets.rows import HoldRow
from earmark._rules.budgets.scans import UnpostedDelegations
from earmark._rules.freezes import refuse_if_frozen
from earmark._rules.metered.accrual import accrue_before_grant
from earmark._rules.sources.freshness import refuse_if_stale
from earmark._values.amounts import Units, amount_text
from earmark._values.times import Micros


def admit(
    tx: Tx,
    place: Place,
    payer: str,
    amount: Units,
    *,
    at_least: Units | None = None,
    already_held: Units | None = 0,
    under: list[Gauge] | None = None,
    counts_at: Micros | None = None,
) -> Units:
    """How much may be granted, or a refusal.

    `already_held` is what the hold that asks has now, and None for a delegation, which
    `max_hold` does not bind. `under` stands in for the limits of the current periods.
    Growth `counts_at` the moment of what grows, which lies in a later
    period if the clock has jumped back.
    """
    refuse_if_frozen(tx, place.path)
    refuse_if_stale(tx, place)
    if not place.delegations:
        clear_overdue(tx, place.root)  # Raises expiry alerts in passing, even while room is ample.
    gauges = under or read_gauges(tx, place, counts_at or tx.now, payer)
    accrue_before_grant(tx, place, gauges, amount, at_least)
    if not _exceeded(place, gauges, amount, already_held):
        return amount

    clear_overdue(tx, place.root)
    if more_is_overdue(tx, place.root):
        raise NextBatch
    largest = None if already_held is None else largest_hold(place)
    max_growth = None if largest is None else max(0, largest[0] - (already_held or 0))
    available = most_available(gauges, max_growth)
    if at_least is not None and available is not None and max(at_least, 1) <= available < amount:
        amount = available
    full = [gauge for gauge in gauges if gauge.enforce and not gauge.admits(amount)]
    if full or (max_growth is not None and amount > max_growth):
        if tx.scan(UnpostedDelegations(place.root)):
            raise RunFirst(partial(post_delegated_spend, root=place.root))
        tightest = min(full, key=lambda gauge: gauge.room or 0, default=None)
        if largest and (tightest is None or tightest.room != available):
            raise refusals.over_max_hold(place, gauges[0], amount, available or 0, *largest)
        raise refusals.no_room(tx, place, payer, tightest or full[0], amount, at_least)

    for path in dict.fromkeys(_exceeded(place, gauges, amount, already_held)):
        data = {"amount": amount_text(amount), "unit": place.unit, "asked_in": place.path}
        tx.emit("shadow.refused", path, data)
    return amount


def admit_growth(tx: Tx, place: Place, hold: HoldRow, extra: Units) -> None:
    ended_at = end_of_periods(place, hold.granted_at)
    if ended_at is not None and ended_at <= tx.now:
        gauge = read_gauges(tx, place, hold.granted_at, hold.payer)[0]
        raise refusals.period_over(tx, place, gauge, extra, ended_at)
    admit(tx, place, hold.payer, extra, already_held=hold.amount, counts_at=hold.granted_at)


def _exceeded(
    place: Place, gauges: list[Gauge], amount: Units, already_held: Units | None
) -> list[str]:
    """The envelopes whose limits the amount passes, enforced or not."""
    paths = [gauge.path for gauge in gauges if not gauge.admits(amount)]
    if already_held is not None:
        for envelope in place.envelopes:
            if envelope.max_hold is not None and already_held + amount > envelope.max_hold:
                paths.append(envelope.path)
    return paths
