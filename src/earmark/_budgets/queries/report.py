"""Spend in a stretch of time, by actor, kind, envelope or label."""

from collections.abc import Iterator
from functools import partial

from earmark._budgets.metered.rows import labels_of
from earmark._budgets.places import Place, find_place
from earmark._budgets.queries.catching_up import catch_up_with_runs
from earmark._budgets.queries.grouping import Grouping, Sums, Total, Totals
from earmark._budgets.results import Report
from earmark._budgets.scans import root_or_branch
from earmark._budgets.usage.rows import AddedUsage, RestatedMonths
from earmark._core import args
from earmark._core.guards import reads
from earmark._core.operations import Query, operation
from earmark._core.rows import Tx
from earmark._core.values.names import is_under, root_of
from earmark._core.values.periods import parse_span
from earmark._core.values.times import Micros, maybe_datetime


class GetReport(Query[Report], frozen=True):
    path: args.Envelope
    period: args.Word | None
    by: args.Word = "actor"
    """Up to four fields, joined by commas."""


@operation("report", guard=reads("spend", "path"), queue="slow")
def get_report(query: GetReport, tx: Tx) -> Report:
    """Break spend down by actor, kind, envelope or label, or by several of them."""
    place, grouping = find_place(tx, query.path), Grouping(query.by)
    since, until = _span(query.period, place, tx.now) or (None, None)
    sums = Sums()
    for total in totals_at(tx, place, grouping, since, until):
        sums.add(grouping.group_of(total, place.path), total)
    grouping.refuse_unknown(tx, place.root, list(sums.groups))
    return Report(
        path=place.path,
        unit=place.unit,
        tz=place.home.tz,
        by=",".join(grouping.fields),
        period_start=maybe_datetime(since),
        period_end=maybe_datetime(until),
        rows=sums.rows(),
        total=sums.total(),
    )


def totals_at(
    tx: Tx,
    place: Place,
    grouping: Grouping,
    since: Micros | None,
    until: Micros | None,
    *,
    by_time: bool = False,
) -> list[Total]:
    """All that counts there: holds, metered time that isn't booked yet, bills and usage tables."""
    root, branch = root_or_branch(place.path)
    asked = Totals(
        path=place.path,
        root=root,
        branch=branch,
        home=None if place.delegations else place.path,
        since=since,
        until=until,
        by_time=by_time,
        **grouping.columns(),
    )
    outside = () if place.delegations else _outside(tx, place, since, until)
    return [*tx.stream(asked), *_accruing(tx, asked, grouping), *outside]


def _outside(tx: Tx, place: Place, since: Micros | None, until: Micros | None) -> Iterator[Total]:
    for row in tx.stream(AddedUsage(place.path, since, until)):
        yield Total(
            actor=row.source, envelope=row.envelope, at=row.at, part="outside", amount=row.amount
        )

    def is_inside(at: Micros) -> bool:
        return (since or 0) <= at < (until or at + 1)

    for month in tx.scan(RestatedMonths(place.path)):
        if gap := month.gaps(is_inside)[True]:
            at = max(day.noon for day in month.days if is_inside(day.noon))
            yield Total(envelope=month.envelope, at=at, part="outside", amount=gap)


def _accruing(tx: Tx, asked: Totals, grouping: Grouping) -> Iterator[Total]:
    """The time that metered holds have run since it was last booked."""
    for row, place, move in catch_up_with_runs(tx, root_of(asked.path)):
        path = place.home.path if asked.home else place.path
        in_span = asked.since is None or asked.until is None or asked.since <= move.at < asked.until
        if in_span and is_under(path, asked.path):
            labels = grouping.label_columns(labels_of(row))
            total = partial(
                Total, actor=row.actor, kind=row.kind, envelope=place.path, at=move.at, **labels
            )
            yield total(part="held", amount=move.held)
            yield total(
                part="stated",
                amount=move.spent,
                overage=move.overage,
                unconfirmed=move.unconfirmed,
                own_unconfirmed=move.unconfirmed if place.path == asked.path else 0,
            )


def _span(period: str | None, place: Place, now: Micros) -> tuple[Micros, Micros] | None:
    home = place.home
    if period is None:
        return home.bounds(home.period, now) if home.period else None
    return None if period.strip().lower() == "all" else parse_span(period, home.tz, home.start_day)
