"""What an agent or a person needs for the next decision about an envelope."""

from collections.abc import Iterator
from itertools import accumulate, groupby

from msgspec.structs import replace

from earmark._queries.listings import ListDelegations, ListHolds, list_delegations, list_holds
from earmark._queries.paging import in_time, time_and_id
from earmark._queries.status import GetStatus, get_status
from earmark._results import Status
from earmark._results.planning import Briefing, BudgetRequest, Curve, CurvePoint, RequestState
from earmark._rules.base import Columns, Listing, Lookup, Query, Tx
from earmark._rules.budgets.requests import RequestRow, find_request
from earmark._rules.budgets.usage_rows import AddedUsage, RestatedMonths
from earmark._values.amounts import Units, to_decimal, units_of
from earmark._values.names import root_of
from earmark._values.times import DAY, Micros, to_datetime, to_micros

_LISTED = 20
_RECENT = 10
_CURVE_STEPS = 200


class GetRequest(Query[BudgetRequest], frozen=True):
    id: str


class ListRequests(Listing[list[BudgetRequest]], frozen=True):
    descends = True

    prefix: str | None
    state: RequestState | None
    limit: int | None

    @staticmethod
    def position(item: BudgetRequest) -> str:
        return in_time(item.asked_at, item.id)


class GetBriefing(Query[Briefing], frozen=True):
    path: str


class GetCurve(Query[Curve], frozen=True):
    path: str


class _Requests(Lookup[RequestRow], frozen=True):
    sql_name = "request_list"
    returns = RequestRow

    path: str | None
    only_pending: bool | None
    state: str | None
    most: int | None
    before: Micros | None
    id: str | None


class _Step(Columns, frozen=True):
    at: Micros
    spent: Units


class _SpendOverTime(Lookup[_Step], frozen=True):
    sql_name = "spend_over_time"
    returns = _Step

    root: str
    path: str
    since: Micros
    until: Micros


def get_request(query: GetRequest, tx: Tx) -> BudgetRequest:
    return find_request(tx, query.id).info()


def list_requests(query: ListRequests, tx: Tx) -> list[BudgetRequest]:
    filters = query.prefix, query.state == "pending" or None, query.state
    return [
        r.info() for r in tx.stream(_Requests(*filters, query.limit, *time_and_id(query.after)))
    ]


def get_briefing(query: GetBriefing, tx: Tx) -> Briefing:
    path = query.path
    return Briefing(
        to_datetime(tx.now),
        get_status(GetStatus(path, None), tx),
        list_holds(ListHolds(path, "open", None, _LISTED), tx),
        list_delegations(ListDelegations(path, _LISTED), tx),
        list_holds(ListHolds(path, "committed", None, _RECENT), tx),
        list_requests(ListRequests(path, "pending", _LISTED), tx),
    )


def get_curve(query: GetCurve, tx: Tx) -> Curve:
    status = get_status(GetStatus(query.path, None), tx)
    start, end = tx.now - 30 * DAY, tx.now + 1
    if status.period_start and status.period_end:
        start, end = to_micros(status.period_start), to_micros(status.period_end)
    booked = list(tx.stream(_SpendOverTime(root_of(query.path), query.path, start, end)))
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
