"""How full an envelope is."""

from earmark._queries.paging import in_tree
from earmark._queries.sources import sources_at
from earmark._results import LimitStatus, Status
from earmark._rules.base import Columns, Listing, Lookup, Query, Tx
from earmark._rules.budgets.counting import Move, post, post_spend_of
from earmark._rules.budgets.expiry import end_delegation
from earmark._rules.budgets.gauges import Gauge, largest_hold, most_available, read_gauges
from earmark._rules.budgets.places import Place, find_place, payer_at, place_of
from earmark._rules.budgets.scans import EnvelopesUnder, OpenDelegations
from earmark._rules.freezes import freezes_on
from earmark._rules.metered.accrual import unbooked
from earmark._rules.sources.freshness import stale_source
from earmark._values.amounts import Units, maybe_decimal, to_decimal
from earmark._values.names import root_of
from earmark._values.times import Micros, to_datetime


class GetStatus(Query[Status], frozen=True):
    path: str
    at: Micros | None


class ListStatuses(Listing[list[Status]], frozen=True):
    """Every envelope and open delegation under a path, parents first."""

    prefix: str | None
    at: Micros | None
    limit: int | None = None

    @staticmethod
    def position(item: Status) -> str:
        return in_tree(item.path)


class _OverdueTotal(Columns, frozen=True):
    home: str
    delegation: str | None
    payer: str
    at: Micros
    amount: Units


class _OverdueTotals(Lookup[_OverdueTotal], frozen=True):
    sql_name = "overdue_totals"
    returns = _OverdueTotal

    root: str


def get_status(query: GetStatus, tx: Tx) -> Status:
    place = find_place(tx, query.path)
    _catch_up(tx, place.root)
    return _status(tx, place, query.at)


def list_statuses(query: ListStatuses, tx: Tx) -> list[Status]:
    paths = {envelope.path for envelope in tx.scan(EnvelopesUnder(query.prefix))}
    if query.prefix is not None:
        paths.add(find_place(tx, query.prefix).path)
    for root in {root_of(path) for path in paths}:
        _catch_up(tx, root)
    paths.update(delegation.path for delegation in tx.scan(OpenDelegations(query.prefix)))
    rest = (path for path in paths if in_tree(path) > (query.after or ""))
    in_order = sorted(rest, key=in_tree)[: query.limit]
    return [_status(tx, find_place(tx, path), query.at) for path in in_order]


def _catch_up(tx: Tx, root: str) -> None:
    """Do on the snapshot what the next commands would: accrue, expire, post delegated spend."""
    for _, place, move in unbooked(tx, root):
        post(tx, place, move)
    for total in list(tx.stream(_OverdueTotals(root))):
        place = place_of(tx, total.home, total.delegation)
        post(tx, place, Move(total.at, total.payer, held=-total.amount))
    for delegation in tx.scan(OpenDelegations(root)):
        if delegation.is_overdue(tx.now):
            end_delegation(tx, delegation.id, "expired")
        else:
            post_spend_of(tx, delegation.id)


def _status(tx: Tx, place: Place, at: Micros | None) -> Status:
    gauges = read_gauges(tx, place, tx.now if at is None else at, payer_at(tx, place))
    largest = largest_hold(place)
    max_hold = largest[0] if largest else None
    frozen = bool(freezes_on(tx, place.path))
    closed = frozen or stale_source(tx, place)
    own = _limit_status(gauges[0])
    return Status(
        path=place.path,
        cap=own.cap,
        spent=own.spent,
        reserved=own.reserved,
        available=maybe_decimal(0 if closed else most_available(gauges, max_hold)),
        overage=own.overage,
        unit=place.unit,
        period=own.period,
        period_start=own.period_start,
        period_end=own.period_end,
        tz=place.home.tz,
        max_hold=maybe_decimal(max_hold),
        enforce=own.enforce,
        frozen=frozen,
        delegated=bool(place.delegations),
        limits=tuple(_limit_status(gauge) for gauge in gauges if gauge.cap is not None),
        sources=sources_at(tx, place),
    )


def _limit_status(gauge: Gauge) -> LimitStatus:
    return LimitStatus(
        envelope=gauge.path,
        cap=maybe_decimal(gauge.cap),
        period=gauge.period,
        per_actor=gauge.per_actor,
        enforce=gauge.enforce,
        spent=to_decimal(gauge.spent),
        reserved=to_decimal(gauge.held),
        available=maybe_decimal(gauge.room),
        overage=to_decimal(gauge.overage),
        top_up=to_decimal(gauge.top_up),
        period_start=to_datetime(gauge.bounds[0]) if gauge.bounds else None,
        period_end=to_datetime(gauge.bounds[1]) if gauge.bounds else None,
    )
