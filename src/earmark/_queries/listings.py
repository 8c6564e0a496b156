"""Plain look-ups and lists."""

from earmark._queries.paging import in_time, in_tree, page_of, time_and_id
from earmark._results import DelegationInfo, Envelope, Freeze, HoldInfo
from earmark._rules.base import Columns, Listing, Lookup, Query, Tx
from earmark._rules.budgets.envelopes import Change, SetEnvelopes, Settings, set_envelopes
from earmark._rules.budgets.places import delegation_at, find_hold, find_place
from earmark._rules.budgets.rows import EnvelopeRow, HoldRow
from earmark._rules.budgets.scans import EnvelopesUnder, OpenDelegations
from earmark._rules.freezes import FreezeRow
from earmark._values.times import Micros
from earmark.errors import NotFound


class GetEnvelope(Query[Envelope], frozen=True):
    path: str


class ListEnvelopes(Listing[list[Envelope]], frozen=True):
    prefix: str | None
    limit: int | None = None

    @staticmethod
    def position(item: Envelope) -> str:
        return in_tree(item.path)


class PlanEnvelopes(Query[list[Change]], frozen=True):
    """What `SetEnvelopes` would change."""

    settings: tuple[Settings, ...]


class GetHold(Query[HoldInfo], frozen=True):
    id: str


class ListHolds(Listing[list[HoldInfo]], frozen=True):
    descends = True

    prefix: str | None
    state: str | None
    actor: str | None
    limit: int | None

    @staticmethod
    def position(item: HoldInfo) -> str:
        return in_time(item.granted_at, item.id)


class GetDelegation(Query[DelegationInfo], frozen=True):
    path: str


class ListDelegations(Listing[list[DelegationInfo]], frozen=True):
    prefix: str | None
    limit: int | None = None

    @staticmethod
    def position(item: DelegationInfo) -> str:
        return in_tree(item.path)


class ListFreezes(Query[list[Freeze]], frozen=True):
    pass


class ListOverdueRoots(Query[list[str]], frozen=True):
    pass


class _HoldList(Lookup[HoldRow], frozen=True):
    sql_name = "hold_list"
    returns = HoldRow

    root: str | None
    path: str | None
    actor: str | None
    only_open: bool | None
    state: str | None
    most: int | None
    before: Micros | None
    id: str | None


class AllFreezes(Lookup[FreezeRow], frozen=True):
    sql_name = "all_freezes"
    returns = FreezeRow


class _Path(Columns, frozen=True):
    path: str


class _OverdueRoots(Lookup[_Path], frozen=True):
    sql_name = "overdue_roots"
    returns = _Path


def get_envelope(query: GetEnvelope, tx: Tx) -> Envelope:
    place = find_place(tx, query.path)
    if place.delegations:
        raise NotFound(f"{query.path} is a delegation, not an envelope.", name=query.path)
    return place.home.info()


def list_envelopes(query: ListEnvelopes, tx: Tx) -> list[Envelope]:
    return page_of(query, (r.info() for r in tx.scan(EnvelopesUnder(query.prefix))), query.limit)


def plan_envelopes(query: PlanEnvelopes, tx: Tx) -> list[Change]:
    return set_envelopes(SetEnvelopes(query.settings), tx)


def get_hold(query: GetHold, tx: Tx) -> HoldInfo:
    hold, place = find_hold(tx, query.id)
    return hold.info(place.unit, tx.now)


def list_holds(query: ListHolds, tx: Tx) -> list[HoldInfo]:
    root = None if query.prefix is None else find_place(tx, query.prefix).root
    before, id = time_and_id(query.after)
    only_open = query.state in ("open", "held", "in_doubt")
    lookup = _HoldList(
        root=None if only_open else root,  # Open holds have an index of their own.
        path=query.prefix,
        actor=query.actor,
        only_open=only_open or None,
        state=None if query.state == "open" else query.state,
        most=query.limit,
        before=before,
        id=id,
    )
    return [hold.info(_unit(tx, hold.root), tx.now) for hold in tx.stream(lookup)]


def get_delegation(query: GetDelegation, tx: Tx) -> DelegationInfo:
    row = delegation_at(tx, query.path)
    if row is None:
        raise NotFound(
            f"Nothing was delegated at {query.path}. `earmark status` shows the open delegations.",
            name=query.path,
        )
    return row.info(_unit(tx, row.root), tx.now)


def list_delegations(query: ListDelegations, tx: Tx) -> list[DelegationInfo]:
    if query.prefix is not None:
        find_place(tx, query.prefix)
    rows = [row for row in tx.scan(OpenDelegations(query.prefix)) if row.is_live(tx.now)]
    return page_of(query, (row.info(_unit(tx, row.root), tx.now) for row in rows), query.limit)


def list_freezes(query: ListFreezes, tx: Tx) -> list[Freeze]:
    return [row.info() for row in tx.stream(AllFreezes())]


def list_overdue_roots(query: ListOverdueRoots, tx: Tx) -> list[str]:
    return [row.path for row in tx.stream(_OverdueRoots())]


def _unit(tx: Tx, root: str) -> str:
    return tx.need(EnvelopeRow, root).unit
