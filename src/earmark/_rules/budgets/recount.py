"""Brings an envelope's counters in line after its limits or its time zone changed."""

from msgspec.structs import replace

from earmark._rules.base import Columns, Lookup, Tx
from earmark._rules.budgets.counting import (
    Move,
    added,
    post,
    post_delegated_spend,
    read_counter,
    with_alerts,
)
from earmark._rules.budgets.delegations import journal_terms
from earmark._rules.budgets.expiry import end_delegation
from earmark._rules.budgets.gauges import end_of_periods
from earmark._rules.budgets.places import place_above, place_of
from earmark._rules.budgets.rows import ALL_ACTORS, FOR_GOOD, Ceiling, CounterRow, EnvelopeRow
from earmark._rules.budgets.scans import CountersOf, OpenDelegations
from earmark._rules.budgets.usage import outside_of
from earmark._values.amounts import Units
from earmark._values.names import is_under, root_of
from earmark._values.times import Micros


class Usage(Columns, frozen=True):
    at: Micros
    payer: str
    spent: Units
    held: Units
    overage: Units


class UsageHistory(Lookup[Usage], frozen=True):
    """Totals per quarter of an hour and payer. Each refund follows the spend settled before it."""

    sql_name = "usage_history"
    returns = Usage

    root: str
    path: str


def store_envelope(tx: Tx, before: EnvelopeRow | None, after: EnvelopeRow) -> None:
    if before is None:
        tx.put(after)
        return
    dropped, new = _not_counted_by(after, before), _not_counted_by(before, after)
    if dropped or new:
        _settle_delegations(tx, before)
    if new:
        _move_delegations_to_now(tx, before)
    tx.put(after)
    for ceiling in dropped:
        for counter in tx.scan(CountersOf(before.path, ceiling.period or FOR_GOOD)):
            if (counter.actor != ALL_ACTORS) == ceiling.per_actor:
                tx.delete(counter)
        data = {"period": ceiling.period or FOR_GOOD, "per_actor": ceiling.per_actor}
        tx.emit("limit.dropped", before.path, data)
    if new:
        _count(tx, after, new)
    if after.alert_at:
        post_delegated_spend(tx, root_of(after.path))
        for ceiling in after.ceilings:
            counter = read_counter(tx, after, ceiling, tx.now, ALL_ACTORS)
            if not ceiling.per_actor and counter.total:
                tx.put(with_alerts(tx, after, ceiling, counter))


def _not_counted_by(counted: EnvelopeRow, other: EnvelopeRow) -> list[Ceiling]:
    """The ceilings of `other` that need counters which `counted` doesn't have."""
    shapes = {(ceiling.period, ceiling.per_actor) for ceiling in counted.ceilings}
    return [
        ceiling
        for ceiling in other.ceilings
        if (ceiling.period, ceiling.per_actor) not in shapes
        or (ceiling.period is not None and counted.tz != other.tz)
    ]


def _settle_delegations(tx: Tx, envelope: EnvelopeRow) -> None:
    """Leave nothing below that counts in a period by the old calendar alone."""
    post_delegated_spend(tx, root_of(envelope.path))
    for delegation in tx.scan(OpenDelegations(envelope.path)):
        if delegation.is_overdue(tx.now):
            end_delegation(tx, delegation.id, "expired")


def _move_delegations_to_now(tx: Tx, envelope: EnvelopeRow) -> None:
    """They are about to count at this moment. After the clock jumped back, that is a move."""
    for row in tx.scan(OpenDelegations(envelope.path)):
        if is_under(row.home, envelope.path):
            home = place_of(tx, row.home, None)
            post(tx, home, Move(row.counts_at, row.payer, held=-row.unused))
            post(tx, home, Move(tx.now, row.payer, held=row.unused))


def _count(tx: Tx, envelope: EnvelopeRow, ceilings: list[Ceiling]) -> None:
    counters: dict[tuple[str, str, Micros, str], CounterRow] = {}

    def add(move: Move) -> None:
        for ceiling in ceilings:
            key = envelope.counter_key(ceiling, move.at, move.payer)
            counters[key] = added(tx, counters.get(key) or CounterRow(*key), move)

    for usage in tx.stream(UsageHistory(root_of(envelope.path), envelope.path)):
        add(Move(usage.at, usage.payer, usage.spent, usage.held, usage.overage))
    for before in tx.scan(OpenDelegations(envelope.path)):
        if is_under(before.home, envelope.path):
            period_end = end_of_periods(place_above(tx, before), tx.now) or before.expires_at
            after = replace(before, counts_at=tx.now, expires_at=min(before.expires_at, period_end))
            tx.put(after)
            journal_terms(tx, "delegation.recounted", after)
            add(Move(tx.now, after.payer, held=after.unused))
    for ceiling in ceilings:
        for key, outside in outside_of(tx, envelope, ceiling).items():
            counters[key] = replace(counters.get(key) or CounterRow(*key), outside=outside)
    for counter in counters.values():
        tx.put(counter)
