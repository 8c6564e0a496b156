"""Plain look-ups and lists."""

from typing import Literal

from msgspec.structs import replace

from earmark._budgets.access import visible_hold
from earmark._budgets.envelopes import Change, change_envelopes
from earmark._budgets.places import delegation_at, find_hold, find_place
from earmark._budgets.results import Envelope
from earmark._budgets.rows import EnvelopeRow, HoldRow
from earmark._budgets.scans import OpenDelegations, envelopes_listed, root_or_branch
from earmark._budgets.settings import AllSettings, check_count
from earmark._core import args
from earmark._core.guards import reads
from earmark._core.operations import Listing, Query, operation
from earmark._core.paging import (
    CountUpTo,
    by_filter,
    by_rare_filter,
    in_time,
    in_tree,
    page_of,
    time_and_id,
)
from earmark._core.results import DelegationInfo, HoldInfo, HoldState
from earmark._core.rows import Columns, Lookup, TokenRow, Tx
from earmark._core.values.names import root_of
from earmark._core.values.times import Micros
from earmark.errors import Invalid, NotFound

_MOST_LOOKUPS = 20
_WIDE_BRANCH = 1000
"""With so many envelopes, going back through the tree fills a page sooner than asking each."""


class GetEnvelope(Query[Envelope], frozen=True):
    path: args.Name


class ListEnvelopes(Listing[list[Envelope]], frozen=True):
    prefix: args.Name | None
    limit: int | None = None
    archived: bool = False
    """Also lists the archived envelopes."""
    depth: args.Positive | None = None
    """Keeps only the paths that have at most this many parts."""

    @staticmethod
    def position(item: Envelope) -> str:
        return in_tree(item.path)


class PlanEnvelopes(Query[list[Change]], frozen=True):
    """What `SetEnvelopes` would change."""

    is_dry_run = True

    settings: AllSettings


class GetHold(Query[HoldInfo], frozen=True):
    id: args.Word


class ListHolds(Listing[list[HoldInfo]], frozen=True):
    descends = True

    prefix: args.Name | None
    state: HoldState | Literal["open", "unconfirmed"] | None
    actor: args.Word | None
    limit: int | None
    since: args.Moment | None = None
    until: args.Moment | None = None
    kind: args.Word | None = None
    label: args.Word | None = None
    value: args.Note | None = None
    """The value of `label`. Without one, it lists those that lack the label."""

    @staticmethod
    def position(item: HoldInfo) -> str:
        return in_time(item.granted_at, item.id)


class GetDelegation(Query[DelegationInfo], frozen=True):
    path: args.Name


class ListDelegations(Listing[list[DelegationInfo]], frozen=True):
    prefix: args.Name | None
    limit: int | None = None

    @staticmethod
    def position(item: DelegationInfo) -> str:
        return in_tree(item.path)


class ListOverdueRoots(Query[list[str]], frozen=True):
    pass


class _HoldList(Lookup[HoldRow], frozen=True):
    sql_name = "hold_list"
    returns = HoldRow

    root: str | None
    branch: str | None
    only: str | None
    path: str | None
    actor: str | None
    only_open: bool | None
    only_unconfirmed: bool | None
    state: str | None
    most: int | None
    before: Micros | None
    id: str | None
    no_copies: bool | None
    since: Micros | None
    until: Micros | None
    kind: str | None
    label: str | None
    value: str
    by_state: str | None = None
    by_actor: str | None = None
    by_kind: str | None = None
    in_all_trees: bool | None = None
    only_unended: bool | None = None


class _Path(Columns, frozen=True):
    path: str


class _HoldsInIndex(CountUpTo, frozen=True):
    sql_name = "holds_in_index"

    state: str | None = None
    actor: str | None = None
    kind: str | None = None


class _PathsWithHolds(Lookup[_Path], frozen=True):
    sql_name = "paths_with_holds"
    returns = _Path

    path: str
    most: int


class _EnvelopesInBranch(CountUpTo, frozen=True):
    sql_name = "envelopes_in_branch"

    path: str


class _OverdueRoots(Lookup[_Path], frozen=True):
    sql_name = "overdue_roots"
    returns = _Path


@operation("envelopes/get", guard=reads("spend", "path"))
def get_envelope(query: GetEnvelope, tx: Tx) -> Envelope:
    """Look up an envelope's settings."""
    place = find_place(tx, query.path)
    if place.delegations:
        raise NotFound(f"{query.path} is a delegation, not an envelope.", name=query.path)
    return place.home.info()


@operation("envelopes/list", lists="spend")
def list_envelopes(query: ListEnvelopes, tx: Tx) -> list[Envelope]:
    """List envelopes with their settings, parents first."""
    page = query.prefix, query.after, query.limit, query.depth
    return [row.info() for row in envelopes_listed(tx, *page, with_archived=query.archived)]


def _guard_plan_envelopes(query: PlanEnvelopes, tx: Tx, token: TokenRow) -> None:
    for each in query.settings:
        token.scope.require("manage", each.path)


@operation("envelopes/plan", guard=_guard_plan_envelopes, queue="slow")
def plan_envelopes(query: PlanEnvelopes, tx: Tx) -> list[Change]:
    """Show what setting these envelopes would change, without changing anything."""
    check_count(query.settings)
    return change_envelopes(tx, query.settings, is_preview=True)


def _guard_get_hold(query: GetHold, tx: Tx, token: TokenRow) -> None:
    visible_hold(tx, token, query.id)


@operation("holds/get", guard=_guard_get_hold)
def get_hold(query: GetHold, tx: Tx) -> HoldInfo:
    """Look up a hold or a booking."""
    hold, place = find_hold(tx, query.id)
    return hold.info(place.unit, tx.now)


@operation("holds/list", lists="spend")
def list_holds(query: ListHolds, tx: Tx) -> list[HoldInfo]:
    """List holds and bookings, newest first."""
    if query.value and not query.label:
        raise Invalid("Say which label has this value.", field="label")
    if query.prefix is not None:
        find_place(tx, query.prefix)
    before, id = time_and_id(query.after)
    only_open = query.state in ("open", "held", "in_doubt")
    only_unconfirmed = query.state == "unconfirmed"
    lookup = _HoldList(
        root=None,
        branch=None,
        only=None,
        path=query.prefix,
        actor=query.actor,
        only_open=only_open or None,
        only_unconfirmed=only_unconfirmed or None,
        state=None if query.state in ("open", "unconfirmed") else query.state,
        most=query.limit,
        before=before,
        id=id,
        no_copies=query.prefix is None or None,  # The whole ledger has each hold itself.
        since=query.since,
        until=query.until,
        kind=query.kind,
        label=query.label,
        value=query.value or "",
    )
    # The open and the unconfirmed ones have indexes of their own.
    parts = [lookup] if only_open or only_unconfirmed else _by_index(tx, lookup)
    if parts[0].by_state == "expired":  # That index lacks those that nobody has ended yet.
        parts.append(replace(lookup, only_unended=True))
    holds = [hold for part in parts for hold in tx.stream(part)]
    holds.sort(key=lambda hold: (hold.granted_at, hold.id), reverse=True)
    return [hold.info(_unit(tx, hold.root), tx.now) for hold in holds[: query.limit]]


def _by_index(tx: Tx, lookup: _HoldList) -> list[_HoldList]:
    """Lookups that find the same holds together, each in an index that has the newest last."""
    indexed = ("actor", "kind") if lookup.state == "committed" else ("actor", "state", "kind")
    has_a_choice = sum(bool(getattr(lookup, name)) for name in ("path", *indexed)) > 1
    if has_a_choice and (rare := by_rare_filter(tx, lookup, _HoldsInIndex, *indexed)):
        return [rare]
    if lookup.path is None:
        return [by_filter(lookup, *indexed) or replace(lookup, no_copies=None, in_all_trees=True)]
    root, branch = root_or_branch(lookup.path)
    if branch:
        paths = [branch, *(each.path for each in tx.stream(_PathsWithHolds(branch, _MOST_LOOKUPS)))]
        if len(paths) <= _MOST_LOOKUPS:
            return [replace(lookup, only=each, path=None) for each in paths]
    if branch and _EnvelopesInBranch(branch, most=_WIDE_BRANCH).is_reached(tx):
        root, branch = root_of(branch), None
    return [replace(lookup, root=root, branch=branch)]


@operation("delegations/get", guard=reads("spend", "path"))
def get_delegation(query: GetDelegation, tx: Tx) -> DelegationInfo:
    """Look up the latest delegation at a path."""
    row = delegation_at(tx, query.path)
    if row is None:
        raise NotFound(
            f"Nothing was delegated at {query.path}. `earmark status` shows the open delegations.",
            name=query.path,
        )
    return row.info(_unit(tx, row.root), tx.now)


@operation("delegations/list", lists="spend")
def list_delegations(query: ListDelegations, tx: Tx) -> list[DelegationInfo]:
    """List the open delegations."""
    if query.prefix is not None:
        find_place(tx, query.prefix)
    rows = [row for row in tx.scan(OpenDelegations(query.prefix)) if row.is_live(tx.now)]
    return page_of(query, (row.info(_unit(tx, row.root), tx.now) for row in rows), query.limit)


@operation("sweep/budgets")
def list_overdue_roots(query: ListOverdueRoots, tx: Tx) -> list[str]:
    """List the root envelopes whose trees have something that is due to be ended."""
    return [row.path for row in tx.stream(_OverdueRoots())]


def _unit(tx: Tx, root: str) -> str:
    return tx.need(EnvelopeRow, root).unit
