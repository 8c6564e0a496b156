"""Metered holds, what a reaper has to do, and which reapers are alive."""

from msgspec import Struct

from earmark._queries.paging import in_time, time_and_id
from earmark._results.metered import MeteredInfo, ReaperInfo
from earmark._rules.base import Columns, Listing, Lookup, Query, Tx
from earmark._rules.budgets.places import find_place
from earmark._rules.budgets.rows import EnvelopeRow
from earmark._rules.metered.accrual import is_due
from earmark._rules.metered.rows import MeteredRow, ReaperRow, find_metered
from earmark._rules.metered.stopping import awaits_a_try
from earmark._values.times import Micros, to_datetime


class GetMetered(Query[MeteredInfo], frozen=True):
    id: str


class ListMetered(Listing[list[MeteredInfo]], frozen=True):
    descends = True

    prefix: str | None
    all: bool
    limit: int | None

    @staticmethod
    def position(item: MeteredInfo) -> str:
        return in_time(item.started_at, item.id)


class Due(Struct, frozen=True):
    id: str
    envelope: str
    reaper: str | None
    """None if it only has time to book."""


class ListDue(Query[list[Due]], frozen=True):
    reapers: tuple[str, ...]


class ListReapers(Query[list[ReaperInfo]], frozen=True):
    pass


class MeteredList(Lookup[MeteredRow], frozen=True):
    sql_name = "metered_list"
    returns = MeteredRow

    path: str | None = None
    only_open: bool | None = None
    most: int | None = None
    before: Micros | None = None
    id: str | None = None


class _ToVisit(Lookup[MeteredRow], frozen=True):
    sql_name = "metered_to_visit"
    returns = MeteredRow


class _Reapers(Lookup[ReaperRow], frozen=True):
    sql_name = "all_reapers"
    returns = ReaperRow


class _Load(Columns, frozen=True):
    reaper: str
    holds: int
    overdue: int


class _Loads(Lookup[_Load], frozen=True):
    sql_name = "reaper_loads"
    returns = _Load


def get_metered(query: GetMetered, tx: Tx) -> MeteredInfo:
    row, place = find_metered(tx, query.id)
    return row.info(place.unit, tx.now)


def list_metered(query: ListMetered, tx: Tx) -> list[MeteredInfo]:
    if query.prefix is not None:
        find_place(tx, query.prefix)
    lookup = MeteredList(
        query.prefix, not query.all or None, query.limit, *time_and_id(query.after)
    )
    rows = list(tx.stream(lookup))
    return [row.info(tx.need(EnvelopeRow, row.root).unit, tx.now) for row in rows]


def list_due(query: ListDue, tx: Tx) -> list[Due]:
    """Stops first, and among them those that were tried longest ago."""
    stops, others = [], []
    for row in sorted(tx.stream(_ToVisit()), key=lambda row: (row.tried_at or 0, row.stop_at)):
        if row.reaper in query.reapers and awaits_a_try(row, tx.now):
            stops.append(Due(row.id, row.envelope, row.reaper))
        elif is_due(row, tx.now):
            others.append(Due(row.id, row.envelope, None))
    return stops + others


def list_reapers(query: ListReapers, tx: Tx) -> list[ReaperInfo]:
    seen = {row.name: row for row in tx.stream(_Reapers())}
    loads = {load.reaper: (load.holds, load.overdue) for load in tx.stream(_Loads())}
    found = []
    for name in sorted(seen.keys() | loads.keys()):
        load = loads.get(name, (0, 0))
        if row := seen.get(name):
            sign = (tx.now < row.alive_until, to_datetime(row.seen_at))
            found.append(ReaperInfo(name, *sign, row.actor, row.host, row.pid, *load))
        else:
            found.append(ReaperInfo(name, False, None, None, None, None, *load))
    return found
