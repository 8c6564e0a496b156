"""Metered holds, what a reaper has to do, and which reapers are alive."""

from msgspec import Struct

from earmark._budgets.metered.access import guard_reading, guard_reaping
from earmark._budgets.metered.accrual import is_due
from earmark._budgets.metered.results import MeteredInfo, ReaperInfo
from earmark._budgets.metered.rows import MeteredRow, ReaperRow, find_metered
from earmark._budgets.metered.stopping import Reapers, awaits_a_try
from earmark._budgets.places import find_place
from earmark._budgets.rows import EnvelopeRow
from earmark._core import args
from earmark._core.guards import reads_everything
from earmark._core.operations import Listing, Query, operation
from earmark._core.paging import CountUpTo, by_rare_filter, in_time, time_and_id
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.times import Micros, to_datetime


class GetMetered(Query[MeteredInfo], frozen=True):
    id: args.Word


class ListMetered(Listing[list[MeteredInfo]], frozen=True):
    descends = True

    prefix: args.Name | None
    all: bool = False
    limit: int | None = None

    @staticmethod
    def position(item: MeteredInfo) -> str:
        return in_time(item.started_at, item.id)


class Due(Struct, frozen=True):
    id: str
    envelope: str
    reaper: str | None
    """None if it only has time to book."""


class ListDue(Query[list[Due]], frozen=True):
    reapers: Reapers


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
    by_path: str | None = None


class _RunsInIndex(CountUpTo, frozen=True):
    sql_name = "metered_in_index"

    path: str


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


@operation("metered/get", guard=guard_reading)
def get_metered(query: GetMetered, tx: Tx) -> MeteredInfo:
    """Look up a metered hold."""
    row, place = find_metered(tx, query.id)
    return row.info(place.unit, tx.now)


@operation("metered/list", lists="spend")
def list_metered(query: ListMetered, tx: Tx) -> list[MeteredInfo]:
    """List the open metered holds, newest first."""
    if query.prefix is not None:
        find_place(tx, query.prefix)
    lookup = MeteredList(
        query.prefix, not query.all or None, query.limit, *time_and_id(query.after)
    )
    if query.all:  # The open ones have an index of their own.
        lookup = by_rare_filter(tx, lookup, _RunsInIndex, "path") or lookup
    rows = list(tx.stream(lookup))
    return [row.info(tx.need(EnvelopeRow, row.root).unit, tx.now) for row in rows]


@operation("reapers/due", guard=guard_reaping)
def list_due(query: ListDue, tx: Tx) -> list[Due]:
    """List the metered holds that these reapers should attend to.

    Those that must be stopped come first, starting with the one that was tried longest ago.
    """
    stops, others = [], []
    for row in sorted(tx.stream(_ToVisit()), key=lambda row: (row.tried_at or 0, row.stop_at)):
        if row.reaper in query.reapers and awaits_a_try(row, tx.now):
            stops.append(Due(row.id, row.envelope, row.reaper))
        elif is_due(row, tx.now):
            others.append(Due(row.id, row.envelope, None))
    return stops + others


@operation("reapers/list", guard=reads_everything)
def list_reapers(query: ListReapers, tx: Tx) -> list[ReaperInfo]:
    """List the reapers, with when each was last alive."""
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
