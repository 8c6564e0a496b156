"""Spend in a stretch of time, by actor, kind, envelope or label."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from earmark._results import Report, ReportRow
from earmark._rules.base import Columns, Lookup, Query, Tx
from earmark._rules.budgets.places import Place, find_place
from earmark._rules.budgets.usage_rows import AddedUsage, RestatedMonths
from earmark._rules.metered.accrual import unbooked
from earmark._rules.metered.slices import labels_of
from earmark._values.amounts import Units, to_decimal
from earmark._values.names import is_under
from earmark._values.periods import parse_span, period_bounds
from earmark._values.times import Micros, maybe_datetime


class GetReport(Query[Report], frozen=True):
    path: str
    period: str | None
    by: str


class _Total(Columns, frozen=True):
    name: str | None
    part: str
    amount: Units
    overage: Units
    holds: int


class _Totals(Lookup[_Total], frozen=True):
    sql_name = "spend_report"
    returns = _Total

    root: str
    home: str | None
    delegated: str | None
    since: Micros | None
    until: Micros | None
    by: str
    label: str


def get_report(query: GetReport, tx: Tx) -> Report:
    place = find_place(tx, query.path)
    since, until = _span(query.period, place, tx.now) or (None, None)
    by = query.by.lower() if query.by.lower() in ("actor", "kind", "envelope") else query.by
    home, delegated = (None, place.path) if place.delegations else (place.path, None)
    totals = _Totals(place.root, home, delegated, since, until, by, by.removeprefix("label:"))

    groups: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    overall: Counter[str] = Counter()
    for total in [*tx.stream(totals), *_accruing(tx, totals)]:
        for sums in (groups[total.name], overall):
            sums.update({total.part: total.amount, "overage": total.overage, "count": total.holds})
    for envelope, source, amount in () if place.delegations else _outside(tx, place, since, until):
        for sums in (groups[{"actor": source, "envelope": envelope}.get(by)], overall):
            sums["outside"] += amount
    rows = sorted((_row(name, sums) for name, sums in groups.items()), key=lambda r: r.group or "")
    rows.sort(key=lambda row: row.spent, reverse=True)
    return Report(
        place.path,
        place.unit,
        place.home.tz,
        by,
        maybe_datetime(since),
        maybe_datetime(until),
        rows,
        _row(None, overall),
    )


def _outside(
    tx: Tx, place: Place, since: Micros | None, until: Micros | None
) -> Iterator[tuple[str, str | None, Units]]:
    for row in tx.stream(AddedUsage(place.path, since, until)):
        yield row.envelope, row.source, row.amount
    for month in tx.scan(RestatedMonths(place.path)):
        if gap := month.gaps(lambda at: (since or 0) <= at < (until or at + 1))[True]:
            yield month.envelope, None, gap


def _accruing(tx: Tx, asked: _Totals) -> Iterator[_Total]:
    """The time that metered holds have run since it was last booked."""
    for row, _, move in unbooked(tx, asked.root):
        path = row.home if asked.home else row.envelope
        in_span = asked.since is None or asked.until is None or asked.since <= move.at < asked.until
        if in_span and is_under(path, asked.home or asked.delegated or ""):
            names = {"actor": row.actor, "kind": row.kind, "envelope": row.envelope}
            name = names.get(asked.by, labels_of(row).get(asked.label))
            yield _Total(name, "stated", move.spent, move.overage, 0)
            yield _Total(name, "held", move.held, 0, 0)


def _span(period: str | None, place: Place, now: Micros) -> tuple[Micros, Micros] | None:
    home = place.home
    if period is None:
        return period_bounds(home.period, home.tz, now) if home.period else None
    return None if period.strip().lower() == "all" else parse_span(period, home.tz)


def _row(group: str | None, sums: Counter[str]) -> ReportRow:
    parts = ("stated", "estimated", "refunds", "outside", "overage", "in_doubt", "held")
    return ReportRow(
        group=group,
        spent=to_decimal(sums["stated"] + sums["estimated"] + sums["refunds"] + sums["outside"]),
        count=sums["count"],
        **{part: to_decimal(sums[part]) for part in parts},
    )
