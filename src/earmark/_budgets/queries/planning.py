"""What an agent or a person needs for the next decision about an envelope."""

from collections.abc import Iterator
from itertools import accumulate, groupby

from msgspec.structs import replace

from earmark._budgets.approvals import RequestRow
from earmark._budgets.queries.catching_up import catch_up
from earmark._budgets.queries.listings import (
    ListDelegations,
    ListHolds,
    list_delegations,
    list_holds,
)
from earmark._budgets.queries.status import GetStatus, get_status
from earmark._budgets.requests import find_request, guard_request, with_changes
from earmark._budgets.results import (
    Briefing,
    BudgetRequest,
    Curve,
    CurvePoint,
    RequestState,
    Status,
)
from earmark._budgets.scans import root_or_branch
from earmark._budgets.usage.rows import AddedUsage, RestatedMonths
from earmark._core import args
from earmark._core.guards import reads
from earmark._core.operations import Listing, Query, operation
from earmark._core.paging import CountUpTo, by_filter, by_rare_filter, in_time, time_and_id
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.amounts import Units, to_decimal, units_of
from earmark._core.values.names import root_of
from earmark._core.values.times import DAY, HOUR, MINUTE, Micros, to_datetime, to_micros

_LISTED = 20
_RECENT = 10
_CURVE_STEPS = 200
_QUARTER_HOUR = 15 * MINUTE


class GetRequest(Query[BudgetRequest], frozen=True):
    id: args.Word
    amount: args.Amount | None = None
    """Its `changes` are then those of approving this amount."""


class ListRequests(Listing[list[BudgetRequest]], frozen=True):
    descends = True

    prefix: args.Name | None
    state: RequestState | None
    limit: int | None
    hold: args.Word | None = None
    """Keeps only the one whose approval admitted this hold."""

    @staticmethod
    def position(item: BudgetRequest) -> str:
        return in_time(item.asked_at, item.id)


class GetBriefing(Query[Briefing], frozen=True):
    path: args.Envelope


class GetCurve(Query[Curve], frozen=True):
    path: args.Envelope


class _Requests(Lookup[RequestRow], frozen=True):
    sql_name = "request_list"
    returns = RequestRow

    path: str | None
    only_pending: bool | None
    state: str | None
    hold: str | None
    most: int | None
    before: Micros | None
    id: str | None
    by_path: str | None = None


class _RequestsInIndex(CountUpTo, frozen=True):
    sql_name = "requests_in_index"

    path: str


class _Step(Columns, frozen=True):
    at: Micros
    spent: Units


class _SpendOverTime(Lookup[_Step], frozen=True):
    sql_name = "spend_over_time"
    returns = _Step

    root: str | None
    branch: str | None
    since: Micros
    until: Micros


@operation("requests/get", guard=guard_request)
def get_request(query: GetRequest, tx: Tx) -> BudgetRequest:
    """Look up a budget request."""
    row = find_request(tx, query.id)
    _catch_up_for(tx, [row])
    return with_changes(tx, row, query.amount)


@operation("requests/list", lists="spend")
def list_requests(query: ListRequests, tx: Tx) -> list[BudgetRequest]:
    """List budget requests, newest first."""
    filters = query.prefix, query.state == "pending" or None, query.state, query.hold
    lookup = _Requests(*filters, query.limit, *time_and_id(query.after))
    if lookup.only_pending:
        lookup = by_filter(lookup, "path") or lookup
    rows = list(tx.stream(by_rare_filter(tx, lookup, _RequestsInIndex, "path") or lookup))
    _catch_up_for(tx, rows)
    return [with_changes(tx, row) for row in rows]


def _catch_up_for(tx: Tx, rows: list[RequestRow]) -> None:
    for_room = [row for row in rows if row.state == "pending" and not row.spend]
    catch_up(tx, {root_of(path) for row in for_room for path in (row.envelope, *row.also)})


@operation("briefing", guard=reads("spend", "path"))
def get_briefing(query: GetBriefing, tx: Tx) -> Briefing:
    """Show an envelope's room, who holds what and why, and its recent spend."""
    path = query.path
    return Briefing(
        to_datetime(tx.now),
        get_status(GetStatus(path, None), tx),
        list_holds(ListHolds(path, "open", None, _LISTED), tx),
        list_delegations(ListDelegations(path, _LISTED), tx),
        list_holds(ListHolds(path, "committed", None, _RECENT), tx),
        list_requests(ListRequests(path, "pending", _LISTED), tx),
    )


@operation("curve", guard=reads("spend", "path"), queue="slow")
def get_curve(query: GetCurve, tx: Tx) -> Curve:
    """Show how an envelope's spend has grown during the period."""
    status = get_status(GetStatus(query.path, None), tx)
    start, end = tx.now - 30 * DAY, tx.now + 1
    if status.period_start and status.period_end:
        start, end = to_micros(status.period_start), to_micros(status.period_end)
    booked = list(tx.stream(_SpendOverTime(*root_or_branch(query.path), start, end)))
    outside = [] if status.delegated else list(_outside_steps(tx, status, start, end))
    spent = units_of(f"{status.spent:f}")
    before = 0 if status.period_start else max(0, spent - sum(s.spent for s in booked + outside))
    steps = [(min(s.at, tx.now), s.spent, 0) for s in booked]
    steps = sorted(steps + [(min(s.at, tx.now), 0, s.spent) for s in outside], key=lambda s: s[0])
    totals = accumulate((step[1] for step in steps), lambda a, b: max(0, a + b), initial=before)
    beside = accumulate((step[2] for step in steps), initial=0)
    times = [start, *(step[0] for step in steps)]
    points = [(at, max(0, a + b)) for at, a, b in zip(times, totals, beside, strict=True)]
    slices = groupby(points[1:], lambda point: (point[0] - start) * _CURVE_STEPS // (end - start))
    kept = [points[0], *([*group][-1] for _, group in slices), (min(tx.now, end), spent)]
    return Curve(
        status.path,
        status.unit,
        status.cap,
        status.period_start is not None,
        *(to_datetime(start), to_datetime(end), to_datetime(tx.now)),
        [CurvePoint(to_datetime(at), to_decimal(total)) for at, total in kept],
        _recent(booked + outside, start, tx.now),
    )


def _recent(steps: list[_Step], start: Micros, now: Micros) -> tuple[CurvePoint, ...]:
    first = min((step.at for step in steps), default=now)
    starts = (max(start, at - at % _QUARTER_HOUR) for at in (first, now - DAY, now - HOUR))
    return tuple(
        CurvePoint(to_datetime(since), to_decimal(sum(x.spent for x in steps if x.at >= since)))
        for since in starts
    )


def _outside_steps(tx: Tx, status: Status, start: Micros, end: Micros) -> Iterator[_Step]:
    for row in list(tx.stream(AddedUsage(status.path, start, end))):
        yield _Step(row.at, row.amount)
    for month in tx.scan(RestatedMonths(status.path)) if status.period != "hour" else ():
        days, gap = [day for day in month.days if start <= day.noon < end], 0
        for count, day in enumerate(days, 1):  # A bill is compared with all the days so far.
            so_far = replace(month, days=tuple(days[:count])).gaps(lambda _: None)[None]
            if so_far != gap:
                yield _Step(day.noon, so_far - gap)
            gap = so_far
