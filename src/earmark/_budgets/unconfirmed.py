"""Keeps spend that a token reports far beyond its cap from counting in the envelopes above.

The levels above a token's scope count what it could have reserved, and a small overrun. The rest
is recorded too, but counts only in the hold's own envelope until a manager or a bill confirms it.
A bill or a usage table is its own record, so one that reaches further is refused instead.
"""

from typing import NamedTuple

from msgspec.structs import replace

from earmark._budgets.carry_over import carry_over_first
from earmark._budgets.events import ALERT_UNCONFIRMED
from earmark._budgets.expiry import clear_overdue
from earmark._budgets.gauges import Gauge, read_gauges
from earmark._budgets.places import Place, lock_branch, place_above, place_of
from earmark._budgets.rows import CounterRow, DelegationRow, EnvelopeRow, HoldRow, Labels
from earmark._budgets.usage.rows import UsageRow
from earmark._core.rows import Columns, Lookup, TokenRow, Tx
from earmark._core.values.amounts import Units, amount_text, show_units
from earmark._core.values.names import parent_of, root_of
from earmark._core.values.times import DAY, Micros

OVERRUN_PERCENT = 10


class Unconfirmed(Columns, frozen=True):
    envelope: str
    delegation: str | None
    payer: str
    labels: Labels
    at: Micros
    amount: Units


class UnconfirmedSpend(Lookup[Unconfirmed], frozen=True):
    sql_name = "unconfirmed_spend"
    returns = Unconfirmed

    path: str | None


class Reported(NamedTuple):
    uncovered: Units
    """The part that no level above has counted or held yet."""
    at: Micros
    payer: str
    replaces: Units = 0
    """What was unconfirmed of the same spend before."""
    is_booking: bool = False


def _may_pass_reach(tx: Tx, token: TokenRow, place: Place, uncovered: Units) -> bool:
    if uncovered <= 0 or all(_answers_for_tree(token, each.root) for each in place.everywhere):
        return False
    return not place.delegations or uncovered > tx.need(DelegationRow, place.delegations[-1]).unused


def unconfirmed_part(tx: Tx, token: TokenRow | None, place: Place, spend: Reported) -> Units:
    """How much of the spend is beyond the token's reach."""
    if token is None or not _may_pass_reach(tx, token, place, spend.uncovered):
        return 0
    lock_branch(tx, place)
    carry_over_first(tx, place.everywhere)
    reach = _reach(tx, token, place, spend)
    if reach is None or spend.uncovered <= reach:
        return 0
    for tree in place.everywhere:
        clear_overdue(tx, tree.root)  # The room that this frees is within its reach.
    return spend.uncovered - reach


def alert_unconfirmed(tx: Tx, hold: HoldRow, unit: str) -> None:
    amounts = {"actual": hold.stated or 0, "unconfirmed": hold.unconfirmed}
    data = {name: amount_text(amount) for name, amount in amounts.items()}
    tx.emit(ALERT_UNCONFIRMED, hold.envelope, data | {"unit": unit}, hold.id)


def refuse_usage_beyond_reach(tx: Tx, token: TokenRow) -> None:
    """A token's bill or usage table is only its word too, so it has the reach of a booking."""
    if not tx.changed(UsageRow) and not any(_was_billed(*pair) for pair in tx.changed(HoldRow)):
        return
    rises = _rises_in_shared_trees(tx, token)
    carry_over_first(tx, (place_of(tx, counter.envelope, None) for counter, _ in rises))
    for counter, rise in rises:
        if (gauge := _gauge_of(tx, counter)) is None or not _binds(gauge, token):
            continue
        reach = 0 if counter.starts_at > tx.now + DAY else _left_of(gauge, rise)
        if rise > reach:
            clear_overdue(tx, root_of(gauge.path))
            unit = tx.need(EnvelopeRow, gauge.path).unit
            raise token.scope.refusal(
                f"This would add {show_units(rise, unit)} {unit} to a limit of {gauge.path}, which "
                f"others share, and your token can vouch for only {show_units(reach, unit)} {unit} "
                f"there. That needs manage:{gauge.path}"
            )


def _rises_in_shared_trees(tx: Tx, token: TokenRow) -> list[tuple[CounterRow, Units]]:
    changes = (
        (counter, counter.total + counter.held - (before.total + before.held if before else 0))
        for before, counter in tx.changed(CounterRow)
        if counter and not _answers_for_tree(token, root_of(counter.envelope))
    )
    return [(counter, change) for counter, change in changes if change > 0]


def _was_billed(before: HoldRow | None, hold: HoldRow | None) -> bool:
    if before is None or hold is None:
        return False
    return (before.billed, before.billed_final) != (hold.billed, hold.billed_final)


def _gauge_of(tx: Tx, counter: CounterRow) -> Gauge | None:
    envelope = tx.need(EnvelopeRow, counter.envelope)
    labels = {each.per: counter.actor.removeprefix("=") for each in envelope.ceilings if each.per}
    place = Place(envelope.path, [envelope], (), labels)
    gauges = read_gauges(tx, place, counter.starts_at, counter.actor)
    pairs = zip(envelope.ceilings, gauges, strict=True)
    return next((gauge for ceiling, gauge in pairs if ceiling.counts_in(counter)), None)


def _answers_for_tree(token: TokenRow, root: str) -> bool:
    return token.scope.allows("manage" if token.ancestors else "spend", root)


def _reach(tx: Tx, token: TokenRow, place: Place, spend: Reported) -> Units | None:
    """None if no limit binds the place."""
    gauges = read_gauges(tx, place, spend.at, spend.payer)
    if place.delegations:
        inside = tx.need(DelegationRow, place.delegations[-1])
        outside = replace(place_above(tx, inside), labels=place.labels, also=place.also)
        above = _reach(tx, token, outside, spend._replace(replaces=0))
        own = _left_of(gauges[0], spend.replaces)
        if above is None:
            return own
        # A lead answers for the level above too, so that is the one which its word must stop.
        is_lead = token.scope.allows("spend", parent_of(inside.path) or "")
        return inside.unused + above if is_lead else min(own, inside.unused + above)
    limits = [gauge for gauge in gauges if _binds(gauge, token)]
    own_limits = [
        each for each in limits if each.per_actor or token.scope.allows("spend", each.path)
    ]
    # Or a token could claim the cap of every period before it was made, and of those to come.
    if spend.is_booking and not all(_has_lived_in(gauge, token, tx.now) for gauge in own_limits):
        return 0
    lefts = (
        _left_of(x, spend.replaces if x.path == place.path else 0) for x in own_limits or limits
    )
    return min(lefts, default=None)


def _binds(gauge: Gauge, token: TokenRow) -> bool:
    return gauge.enforce and gauge.cap is not None and not token.scope.allows("manage", gauge.path)


def _has_lived_in(gauge: Gauge, token: TokenRow, now: Micros) -> bool:
    return gauge.bounds is None or (gauge.bounds[0] <= now and token.created_at < gauge.bounds[1])


def _left_of(gauge: Gauge, replaced: Units) -> Units:
    cap, used = gauge.cap or 0, gauge.spent + gauge.held - replaced
    return max(0, cap + (cap - gauge.top_up) * OVERRUN_PERCENT // 100 - used)
