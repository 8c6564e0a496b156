"""Turns the lines that name no hold into usage rows.

A row that restates is final if the source's bill for its day is. That may be another bill than
its own: a correction comes months later, and a month by UTC ends inside a local day.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from earmark._rules.base import Key, Lookup, Tx
from earmark._rules.bills.revisions import Revision
from earmark._rules.bills.rows import BillRow, next_period
from earmark._rules.budgets.rows import EnvelopeRow
from earmark._rules.budgets.usage import set_usage
from earmark._rules.budgets.usage_rows import UsageMode, UsageRow, noon_of
from earmark._values.names import is_under, root_of
from earmark._values.periods import month_of, period_bounds
from earmark._values.times import DAY, Micros


class _StrayUsage(Lookup[UsageRow], frozen=True):
    sql_name = "stray_usage"
    returns = UsageRow

    source: str
    period: str
    path: str
    since: Micros
    until: Micros


def store_usage(tx: Tx, revisions: Sequence[Revision]) -> None:
    """The bills' own rows must be stored first."""
    rows: dict[Key, UsageRow] = {}
    for revision in revisions:
        bill = revision.after
        since, until = bill.month
        lookup = _StrayUsage(bill.source, bill.period, bill.envelope, since - DAY, until + DAY)
        for stray in list(tx.stream(lookup)):
            mode = _restating_mode(tx, stray.source, stray.envelope, stray.at)
            if mode != stray.mode:
                rows[UsageRow.key_of(stray)] = replace(stray, mode=mode)
                revision.changed = True
    for revision in revisions:
        wanted = {row for row in _usage_of(tx, revision) if not row.says_nothing}
        revision.changed |= wanted != set(revision.stored_usage)
        gone = (replace(row, mode="bill", amount=0) for row in revision.stored_usage)
        rows.update((UsageRow.key_of(row), row) for row in (*gone, *wanted))
    set_usage(tx, sorted(rows.values(), key=lambda row: UsageRow.key_of(row)[1:]))


def zone_of(tx: Tx, path: str) -> str:
    envelope = tx.need(EnvelopeRow, path)
    return envelope.restates_in or envelope.tz


def _usage_of(tx: Tx, revision: Revision) -> Iterator[UsageRow]:
    bill, totals = revision.after, revision.to_envelopes
    whose = bill.source, bill.period
    for (path, at), amount in totals.items():
        if amount:
            adds = bill.unmatched == "add"
            mode = "adds" if adds else _restating_mode(tx, bill.source, path, at)
            yield UsageRow(*whose, path, at, mode, amount)
    if bill.unmatched == "restate":
        for path in {path for path, _ in totals}:
            for noon in _final_days(bill, zone_of(tx, path), tx.now):
                if not totals[path, noon]:
                    yield UsageRow(*whose, path, noon, "final", 0)


def _final_days(bill: BillRow, tz: str, now: Micros) -> Iterator[Micros]:
    start, end = bill.month
    while start < end:
        if _closes(bill, noon := noon_of(start, tz), tz, now):
            yield noon
        start = period_bounds("day", tz, start)[1]


def _restating_mode(tx: Tx, source: str, path: str, at: Micros) -> UsageMode:
    tz = zone_of(tx, path)
    noon = noon_of(at, tz)
    for months in (0, -1, 1):
        bill = tx.get(BillRow, root_of(path), source, next_period(month_of(noon, "UTC"), months))
        if bill and is_under(path, bill.envelope) and _closes(bill, noon, tz, tx.now):
            return "final"
    return "bill"


def _closes(bill: BillRow, noon: Micros, tz: str, now: Micros) -> bool:
    """Never a day that is still going on, or all that is spent in it would count for nothing."""
    is_over = period_bounds("day", tz, noon)[1] <= now
    return is_over and bill.unmatched == "restate" and bill.state_at(noon) == "final"
