"""Words a refusal for a model that must re-plan, and for a person at 3 a.m."""

from functools import partial

from earmark._results import Holder
from earmark._rules.base import Tx
from earmark._rules.budgets.gauges import Gauge
from earmark._rules.budgets.places import Place
from earmark._rules.budgets.scans import SomeOpenDelegations, SomeOpenHolds
from earmark._rules.metered.ids import metered_id_of
from earmark._values.amounts import Units, parse_amount, show_amount, show_units, to_decimal
from earmark._values.times import Micros, maybe_datetime, show_time, to_datetime, to_micros
from earmark.errors import NoRoom

_HOLDERS_NAMED = 3
_HOLDERS_KEPT = 20
_HOW_OFTEN = {"hour": "hourly ", "day": "daily ", "week": "weekly ", "month": "monthly ", None: ""}


def no_room(
    tx: Tx, place: Place, payer: str, gauge: Gauge, amount: Units, at_least: Units | None
) -> NoRoom:
    if gauge.ended:
        why = "this delegation has ended and grants no more. Ask its lead for a new one."
        return _refusal(place, gauge, amount, 0, why)
    show = partial(show_units, unit=place.unit)
    holders = _holders(tx, place, payer, gauge)
    figures = (
        f"{_limit_name(place, gauge, payer)} {show(gauge.cap or 0)}, spent {show(gauge.spent)}"
    )
    if len(holders) != 1 or holders[0].amount != to_decimal(gauge.held):
        figures += f", held {show(gauge.held)}" if gauge.held else ""
    sentences = [
        f"you asked for {show(amount)} {place.unit} and {show(gauge.room or 0)} is available "
        f"({figures}).",
        *(_describe(holder, place.unit, tx.now) for holder in holders[:_HOLDERS_NAMED]),
    ]
    if len(holders) > _HOLDERS_NAMED:
        sentences.append(f"`earmark holds {gauge.path}` lists the others.")

    needed = amount if at_least is None else max(at_least, 1)
    retry_at = _when_holders_expire(gauge, holders, needed)
    if gauge.period and gauge.bounds and 0 < needed <= (gauge.cap or 0) - gauge.top_up:
        if retry_at is None:
            sentences.append(f"A new period starts at {show_time(gauge.bounds[1], tx.now)}.")
        retry_at = min(retry_at or gauge.bounds[1], gauge.bounds[1])
    error = _refusal(place, gauge, amount, gauge.room or 0, " ".join(sentences))
    error.holders, error.retry_at = tuple(holders), maybe_datetime(retry_at)
    return error


def over_max_hold(
    place: Place, gauge: Gauge, amount: Units, available: Units, max_hold: Units, set_by: str
) -> NoRoom:
    why = (
        f"you asked for {show_units(amount, place.unit)} {place.unit} and one hold may be at most "
        f"{show_units(max_hold, place.unit)} (max_hold). Ask for less."
    )
    return _refusal(place, gauge, amount, available, why, set_by)


def period_over(tx: Tx, place: Place, gauge: Gauge, amount: Units, ended_at: Micros) -> NoRoom:
    why = (
        "a hold grows only in the period that granted it, which ended at "
        f"{show_time(ended_at, tx.now)}. Reserve the rest as a new hold."
    )
    return _refusal(place, gauge, amount, 0, why)


def past_delegated_period(tx: Tx, place: Place, gauge: Gauge, amount: Units, end: Micros) -> NoRoom:
    why = (
        f"a delegation's room is for the period that ends at {show_time(end, tx.now)}. End the "
        "run by then, or reserve it in the envelope above."
    )
    return _refusal(place, gauge, amount, 0, why)


def _refusal(
    place: Place, gauge: Gauge, amount: Units, available: Units, why: str, path: str | None = None
) -> NoRoom:
    return NoRoom(
        f"No room in {path or gauge.path}: {why}",
        envelope=path or gauge.path,
        asked_in=place.path,
        requested=to_decimal(amount),
        available=to_decimal(available),
        unit=place.unit,
        cap=None if gauge.cap is None else to_decimal(gauge.cap),
        spent=to_decimal(gauge.spent),
        reserved=to_decimal(gauge.held),
        period=gauge.period,
        per_actor=gauge.per_actor,
        holders=(),
        retry_at=None,
    )


def _limit_name(place: Place, gauge: Gauge, payer: str) -> str:
    if gauge.delegated:
        return "delegated"
    if gauge.per_actor:
        return f"{payer}'s {_HOW_OFTEN[gauge.period]}per-actor limit"
    if any(e.path == gauge.path and e.period == gauge.period for e in place.envelopes):
        return "cap"
    return f"{_HOW_OFTEN[gauge.period]}limit"


def _holders(tx: Tx, place: Place, payer: str, gauge: Gauge) -> list[Holder]:
    """Those in doubt first, since they need somebody to act, then the largest."""
    if not gauge.held:
        return []
    whose = payer if gauge.per_actor else None
    end = gauge.bounds[1] if gauge.period and gauge.bounds else None
    holders = [
        Holder(
            hold.id,
            hold.actor,
            hold.envelope,
            to_decimal(hold.amount),
            "held" if hold.state == "held" else "in_doubt",
            maybe_datetime(hold.expires_at) if hold.state == "held" else None,
            hold.note,
        )
        for hold in tx.scan(
            SomeOpenHolds(gauge.path, gauge.bounds[0] if gauge.bounds else 0, whose, end)
        )
    ]
    for sub in tx.scan(SomeOpenDelegations(gauge.path, whose)):
        if sub.unused and sub.id != place.delegation:
            unused, until = to_decimal(sub.unused), to_datetime(sub.expires_at)
            holders.append(Holder(sub.id, sub.actor, sub.path, unused, "delegated", until, None))
    holders.sort(key=lambda holder: (holder.state == "in_doubt", holder.amount), reverse=True)
    return holders[:_HOLDERS_KEPT]


def _describe(holder: Holder, unit: str, now: Micros) -> str:
    amount = show_amount(holder.amount, unit)
    if holder.state == "in_doubt":
        return f"{holder.actor} holds {amount} in doubt ({holder.id}) until somebody settles it."
    if metered := metered_id_of(holder.id):
        return f"{holder.actor} holds {amount} for a resource that still runs ({metered})."
    if holder.expires_at is None:
        return f"{holder.actor} holds {amount} for an effect that has not ended ({holder.id})."
    until = show_time(to_micros(holder.expires_at), now)
    if holder.state == "delegated":
        return f"{holder.actor} set aside {amount} for {holder.envelope} until {until}."
    return f"{holder.actor} holds {amount} until {until}."


def _when_holders_expire(gauge: Gauge, holders: list[Holder], needed: Units) -> Micros | None:
    excess = gauge.spent + gauge.held + needed - (gauge.cap or 0)
    expiring = sorted((h.expires_at, h.amount) for h in holders if h.expires_at is not None)
    for expires_at, amount in expiring:
        excess -= parse_amount(amount)
        if excess <= 0:
            return to_micros(expires_at)
    unlisted = gauge.held - sum(parse_amount(holder.amount) for holder in holders)
    return to_micros(expiring[-1][0]) if expiring and excess <= unlisted else None
