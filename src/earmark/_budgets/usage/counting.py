"""Counts what bills and usage tables report, in the counters that every reserve reads.

It stands beside `spent`, as `outside`. So replacing a delivery is plain arithmetic, and never
meets the floor that a refund stops at.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from earmark._budgets.counting import post_delegated_spend, with_alerts
from earmark._budgets.events import USAGE_SET
from earmark._budgets.places import Place, envelopes_down_to, lock_tree
from earmark._budgets.rows import ALL_ACTORS, Ceiling, CounterKey, CounterRow, EnvelopeRow, HoldRow
from earmark._budgets.scans import Span, root_or_branch
from earmark._budgets.usage.rows import (
    AddedUsage,
    Day,
    RestatedMonthRow,
    RestatedMonths,
    RestatingUsage,
    UsageRow,
    counts_usage,
    days_of,
    noon_of,
)
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.amounts import Units, amount_text, units_of
from earmark._core.values.names import is_under, root_of
from earmark._core.values.periods import period_bounds
from earmark._core.values.times import Micros, to_datetime

_Month: TypeAlias = tuple[str, Micros]
_Moved: TypeAlias = dict[CounterKey, tuple[EnvelopeRow, Ceiling]]


class _Booked(Columns, frozen=True):
    home: str
    is_matched: int
    at: Micros
    spent: Units


class _RestatedSpend(Lookup[_Booked], frozen=True):
    sql_name = "restated_spend"
    returns = _Booked

    root: str | None
    branch: str | None
    since: Micros
    until: Micros


def restated_spend(tx: Tx, path: str, since: Micros, until: Micros) -> Iterator[_Booked]:
    """Without this rule's own changes."""
    yield from tx.stream(_RestatedSpend(*root_or_branch(path), since, until))
    for hold, amount in unseen_amounts(tx, path, since, until):
        if hold.state == "committed" and not hold.card:
            yield _Booked(hold.home, hold.billed is not None, hold.granted_at, amount)


def unseen_amounts(
    tx: Tx, path: str, since: Micros, until: Micros
) -> Iterator[tuple[HoldRow, Units]]:
    """What a dry run's chores change in a sum from the store: each hold goes out, and comes in."""
    for pair in tx.unseen(HoldRow):
        for hold, sign in zip(pair, (-1, 1), strict=True):
            if hold and is_under(hold.home, path) and since <= hold.granted_at < until:
                yield hold, sign * (hold.amount if hold.actual is None else hold.actual)


def set_usage(tx: Tx, rows: Sequence[UsageRow]) -> None:
    """Store each row in place of the one with its key; an amount of 0 removes it.

    Their envelopes must exist. Call this before the same rule changes any hold, since bookings
    are read from the store.
    """
    roots = {root_of(row.envelope) for row in rows}
    for root in sorted(roots):
        lock_tree(tx, root)
    stored = {UsageRow.key_of(row): row for row in tx.existing([*map(UsageRow.key_of, rows)])}
    changed: list[tuple[UsageRow | None, UsageRow]] = []
    added: defaultdict[str, Counter[Micros]] = defaultdict(Counter)
    months: set[_Month] = set()
    for after in rows:
        before = stored.get(UsageRow.key_of(after))
        if before == after or (before is None and after.says_nothing):
            continue
        changed.append((before, after))
        (tx.delete if after.says_nothing else tx.put)(after)
        for row, sign in [*([(before, -1)] if before else []), (after, 1)]:
            if row.mode == "adds":
                added[row.envelope][row.at] += sign * row.amount
            else:
                tz = _restating_zone(tx, row.envelope)
                months.add((row.envelope, period_bounds("month", tz, row.at)[0]))
    _journal(tx, changed)
    moved: _Moved = {}
    for path, amounts in added.items():
        moved |= _apply_change(tx, path, partial(_grouped, amounts), restated=False)
    for earlier, later in _restate(tx, months):
        moved |= _apply_change(
            tx, later.envelope, partial(_gap_change, earlier, later), restated=True
        )
    for root in sorted(roots) if moved else ():
        post_delegated_spend(tx, root)
    for key, (envelope, ceiling) in moved.items():
        tx.put(with_alerts(tx, envelope, ceiling, tx.need(CounterRow, *key)))


def note_booked(tx: Tx, place: Place, hold: HoldRow, change: Units) -> None:
    """Spend moves the gap to whatever restates it. A card's is its issuer's word already."""
    at, part = hold.granted_at, "booked" if hold.billed is None else "matched"
    if not change or hold.card or _restating_month(tx, place.envelopes, at) is None:
        return
    lock_tree(tx, place.root)
    if before := _restating_month(tx, place.envelopes, at):
        noon = noon_of(at, _restating_zone(tx, before.envelope))
        days = {day.noon: day for day in before.days}
        day = days.pop(noon, Day(noon))
        day = replace(day, **{part: amount_text(units_of(getattr(day, part)) + change)})
        after = replace(before, days=tuple(sorted([*days.values(), day], key=lambda d: d.noon)))
        tx.put(after)
        _apply_change(tx, after.envelope, partial(_gap_change, before, after), restated=True)


def outside_under(
    tx: Tx, span: Span, limits_above: Callable[[str], list[tuple[EnvelopeRow, Ceiling]]]
) -> Counter[CounterKey]:
    """For the limits that are counted anew."""
    sums: Counter[CounterKey] = Counter()
    for row in tx.stream(AddedUsage(None, first=span.first, end=span.end)):
        for envelope, ceiling in limits_above(row.envelope):
            if counts_usage(ceiling, restated=False):
                sums[_counter_key(envelope, ceiling, row.at)] += row.amount
    for month in tx.scan(RestatedMonths(span.subtree)):
        for envelope, ceiling in limits_above(month.envelope):
            if counts_usage(ceiling, restated=True):
                sums.update(month.gaps(partial(_counter_key, envelope, ceiling)))
    return sums


def _restate(tx: Tx, months: set[_Month]) -> list[tuple[RestatedMonthRow, RestatedMonthRow]]:
    """Each month as it was and as it is. One that doesn't exist has no days."""
    befores: dict[_Month, RestatedMonthRow] = {}
    to_rebook: set[_Month] = set()
    for path, start in sorted(months):
        tz, stored = _restating_zone(tx, path), tx.get(RestatedMonthRow, path, start)
        before = stored or RestatedMonthRow(path, *period_bounds("month", tz, start))
        befores[path, start] = before
        usage = tx.scan(RestatingUsage(path, start, before.ends_at))
        days = days_of(usage, before.booked, before.matched, tz)
        (tx.put if usage else tx.delete)(replace(before, days=days))
        if bool(usage) != bool(stored):  # Its bookings now count in another envelope's month.
            to_rebook.update(
                (above.path, period_bounds("month", above.restates_in, at)[0])
                for above in envelopes_down_to(tx, path)
                for at in (start, before.ends_at - 1)
                if above.restates_in
            )
    for key in sorted(to_rebook):
        if month := tx.get(RestatedMonthRow, *key):
            befores.setdefault(key, month)
            tx.put(_rebooked(tx, month))
    return [
        (before, tx.get(RestatedMonthRow, *key) or replace(before, days=()))
        for key, before in befores.items()
    ]


def _rebooked(tx: Tx, month: RestatedMonthRow) -> RestatedMonthRow:
    path, span = month.envelope, (month.starts_at, month.ends_at)
    tz, booked, matched = _restating_zone(tx, path), Counter[Micros](), Counter[Micros]()
    for spend in list(restated_spend(tx, path, *span)):
        nearest = _restating_month(tx, envelopes_down_to(tx, spend.home), spend.at)
        if nearest and nearest.envelope == path:
            (matched if spend.is_matched else booked)[noon_of(spend.at, tz)] += spend.spent
    return replace(month, days=days_of(tx.scan(RestatingUsage(path, *span)), booked, matched, tz))


def _restating_month(tx: Tx, envelopes: list[EnvelopeRow], at: Micros) -> RestatedMonthRow | None:
    for envelope in reversed(envelopes):
        if envelope.restates_in:
            start = period_bounds("month", envelope.restates_in, at)[0]
            if month := tx.get(RestatedMonthRow, envelope.path, start):
                return month
    return None


def _restating_zone(tx: Tx, path: str) -> str:
    envelope = tx.need(EnvelopeRow, path)
    if envelope.restates_in is None:
        tx.put(replace(envelope, restates_in=envelope.tz))
    return envelope.restates_in or envelope.tz


def _apply_change(
    tx: Tx,
    path: str,
    changes: Callable[[Callable[[Micros], CounterKey]], Counter[CounterKey]],
    *,
    restated: bool,
) -> _Moved:
    moved: _Moved = {}
    for envelope in envelopes_down_to(tx, path):
        for ceiling in envelope.ceilings:
            if counts_usage(ceiling, restated=restated):
                by_key = changes(partial(_counter_key, envelope, ceiling))
                for key, change in by_key.items():
                    if change:
                        counter = tx.get(CounterRow, *key) or CounterRow(*key)
                        tx.put(replace(counter, outside=counter.outside + change))
                        moved[key] = envelope, ceiling
    return moved


def _counter_key(envelope: EnvelopeRow, ceiling: Ceiling, at: Micros) -> CounterKey:
    return envelope.counter_key(ceiling, at, ALL_ACTORS)


def _grouped(
    amounts: Counter[Micros], key_of: Callable[[Micros], CounterKey]
) -> Counter[CounterKey]:
    sums: Counter[CounterKey] = Counter()
    for at, amount in amounts.items():
        sums[key_of(at)] += amount
    return sums


def _gap_change(
    before: RestatedMonthRow, after: RestatedMonthRow, key_of: Callable[[Micros], CounterKey]
) -> Counter[CounterKey]:
    change = after.gaps(key_of)
    change.subtract(before.gaps(key_of))
    return change


def _journal(tx: Tx, changed: Iterable[tuple[UsageRow | None, UsageRow]]) -> None:
    events: defaultdict[tuple[str, str, str], list[Any]] = defaultdict(list)
    for before, after in changed:
        events[after.envelope, after.source, after.period].append((before, after))
    for (envelope, source, period), pairs in events.items():
        change = sum(after.amount - (before.amount if before else 0) for before, after in pairs)
        rows = [(to_datetime(row.at), row.mode, amount_text(row.amount)) for _, row in pairs]
        data = {"source": source, "period": period, "change": amount_text(change), "rows": rows}
        tx.emit(USAGE_SET, envelope, data)
