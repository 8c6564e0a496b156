"""The check: does an amount fit under every limit?"""

from functools import partial

from earmark._budgets import refusals
from earmark._budgets.approvals import Purpose, ask_for_approval, find_approval, use_approval
from earmark._budgets.carry_over import carry_over_first
from earmark._budgets.counting import post_delegated_spend
from earmark._budgets.events import SHADOW_REFUSED
from earmark._budgets.expiry import clear_overdue, expire_in_passing
from earmark._budgets.gauges import (
    Gauge,
    approval_threshold,
    end_of_periods,
    has_room,
    largest_hold,
    most_available,
    read_gauges,
)
from earmark._budgets.metered.accrual import accrue_before_grant
from earmark._budgets.places import Place
from earmark._budgets.rows import HoldRow
from earmark._budgets.scans import UnpostedDelegations
from earmark._budgets.usage.sources import refuse_if_stale
from earmark._core.freezes import refuse_if_frozen
from earmark._core.rows import RunFirst, Tx
from earmark._core.values.amounts import Units, amount_text
from earmark._core.values.times import Micros


def admit(
    tx: Tx,
    place: Place,
    payer: str,
    amount: Units,
    purpose: Purpose | None,
    *,
    at_least: Units | None = None,
    under: list[Gauge] | None = None,
    counts_at: Micros | None = None,
) -> Units:
    """How much may be granted, or a refusal.

    A delegation has no `purpose`, as `max_hold` and `approve_above` bind only holds. `under`
    stands in for the limits of the current periods. Growth `counts_at` the moment of what grows,
    which lies in a later period if the clock has jumped back.
    """
    trees = place.everywhere
    for tree in trees:
        refuse_if_frozen(tx, tree.path)
        refuse_if_stale(tx, tree)
        if not tree.delegations:
            expire_in_passing(tx, tree.root)  # For its alerts, even with ample room.
    carry_over_first(tx, trees)
    at = counts_at or tx.now
    fits = all(x.admits(amount) for x in under) if under else has_room(tx, place, at, payer, amount)
    read = under.copy if under else partial(read_gauges, tx, place, at, payer)
    for tree in trees:
        accrue_before_grant(tx, tree, read, amount, at_least)
    if fits and not (_exceeded(place, [], amount, purpose) or (purpose and purpose.needs_approval)):
        return amount

    gauges = read()
    for envelope in place.binding:
        if envelope.archived:
            raise refusals.archived(place, gauges[0], amount, envelope.path)
    for tree in trees:
        clear_overdue(tx, tree.root)
    amount = _what_fits(tx, place, payer, amount, purpose, at_least, gauges)
    for path in dict.fromkeys(_exceeded(place, gauges, amount, purpose)):
        if not next(each.enforce for each in place.binding if each.path == path):
            data = {"amount": amount_text(amount), "unit": place.unit, "asked_in": place.path}
            tx.emit(SHADOW_REFUSED, path, data)
    return amount


def admit_growth(tx: Tx, place: Place, hold: HoldRow, extra: Units) -> None:
    ended_at = end_of_periods(place, hold.granted_at)
    if ended_at is not None and ended_at <= tx.now:
        gauge = read_gauges(tx, place, hold.granted_at, hold.payer)[0]
        raise refusals.period_over(tx, place, gauge, extra, ended_at)
    purpose = Purpose(hold.id, hold.key, hold.kind, hold.note, already_held=hold.amount)
    admit(tx, place, hold.payer, extra, purpose, counts_at=hold.granted_at)


def _what_fits(
    tx: Tx,
    place: Place,
    payer: str,
    amount: Units,
    purpose: Purpose | None,
    at_least: Units | None,
    gauges: list[Gauge],
) -> Units:
    """A person is asked only for a hold that nothing else refuses."""
    held = purpose.already_held if purpose else 0
    fitting = _lowered(amount, most_available(gauges, None), at_least)
    approval = find_approval(tx, place, purpose, held + fitting) if purpose else None
    largest = largest_hold(place) if purpose and not approval else None
    max_growth = None if largest is None else max(0, largest[0] - held)
    available = most_available(gauges, max_growth)
    amount = _lowered(amount, available, at_least)
    if purpose and not approval and amount < fitting:  # It was asked for the part within max_hold.
        approval = find_approval(tx, place, purpose, held + amount)
    full = [gauge for gauge in gauges if gauge.enforce and not gauge.admits(amount)]
    if full or (max_growth is not None and amount > max_growth):
        for tree in place.everywhere:
            if tx.scan(UnpostedDelegations(tree.branch)):
                raise RunFirst(partial(post_delegated_spend, path=tree.branch))
        tightest = min(full, key=lambda gauge: gauge.room or 0, default=None)
        if largest and (tightest is None or tightest.room != available):
            raise refusals.over_max_hold(place, gauges[0], amount, available or 0, *largest)
        raise refusals.no_room(tx, place, payer, tightest or full[0], amount, at_least)

    if purpose and approval:
        use_approval(tx, approval, purpose)
    elif purpose and purpose.needs_approval:
        raise ask_for_approval(tx, place, purpose, gauges[0], amount, 0)
    elif purpose and (threshold := approval_threshold(place)) is not None:
        free = max(0, threshold - held)
        if (amount := _lowered(amount, free, at_least)) > free:
            raise ask_for_approval(tx, place, purpose, gauges[0], amount, free)
    return amount


def _lowered(amount: Units, available: Units | None, at_least: Units | None) -> Units:
    if at_least is not None and available is not None and max(at_least, 1) <= available < amount:
        return available
    return amount


def _exceeded(
    place: Place, gauges: list[Gauge], amount: Units, purpose: Purpose | None
) -> list[str]:
    """The envelopes that have something against the amount, enforced or not."""
    paths = []
    for gauge in gauges:
        if not gauge.admits(amount):
            paths.append(gauge.path)
    whole = purpose.already_held + amount if purpose else 0
    for envelope in place.binding:
        if envelope.archived or whole > envelope.largest_usual_hold:
            paths.append(envelope.path)
    return paths
