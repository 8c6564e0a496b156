"""How full an envelope is."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from earmark._budgets.also import fixed_part, place_for_spend
from earmark._budgets.gauges import (
    Gauge,
    approval_threshold,
    largest_hold,
    load_gauges,
    most_available,
    read_gauges,
)
from earmark._budgets.places import Place, find_place, payer_at
from earmark._budgets.queries.catching_up import booked_runs, catch_up
from earmark._budgets.results import LimitStatus, Status
from earmark._budgets.rows import EnvelopeRow, Labels
from earmark._budgets.scans import OpenDelegations, envelopes_listed
from earmark._budgets.unconfirmed import UnconfirmedSpend
from earmark._budgets.usage.sources import sources_at, stale_source
from earmark._core import args
from earmark._core.freezes import freezes_on, load_freezes
from earmark._core.guards import reads
from earmark._core.operations import Listing, Query, operation
from earmark._core.paging import in_tree
from earmark._core.rows import Tx
from earmark._core.values.amounts import maybe_decimal, to_decimal
from earmark._core.values.names import prefixes, root_of
from earmark._core.values.times import Micros, to_datetime


class GetStatus(Query[Status], frozen=True):
    path: args.Envelope
    at: args.Moment | None


class GetLabelledStatus(Query[Status], frozen=True):
    path: args.Envelope
    labels: args.Labels
    at: args.Moment | None


class ListStatuses(Listing[list[Status]], frozen=True):
    """Every envelope and open delegation under a path, parents first."""

    prefix: args.Name | None
    at: args.Moment | None
    limit: int | None = None
    archived: bool = False
    """Also lists the archived envelopes."""
    depth: args.Positive | None = None
    """Keeps only the paths that have at most this many parts."""

    @staticmethod
    def position(item: Status) -> str:
        return in_tree(item.path)


@operation("status", guard=reads("spend", "path"))
def get_status(query: GetStatus, tx: Tx) -> Status:
    """Show what is spent, reserved and available in an envelope."""
    return get_labelled_status(GetLabelledStatus(query.path, {}, query.at), tx)


@operation("status/labelled", guard=reads("spend", "path"))
def get_labelled_status(query: GetLabelledStatus, tx: Tx) -> Status:
    """Show an envelope's status for spend that has these labels."""
    place = _place(tx, query.path, query.labels)
    catch_up(tx, {tree.root for tree in place.everywhere})
    return _status(tx, place, query.at, _unconfirmed(tx, place.path))


@operation("statuses", lists="spend")
def list_statuses(query: ListStatuses, tx: Tx) -> list[Status]:
    """List the status of every envelope and open delegation, parents first."""
    page = query.prefix, query.after, query.limit, query.depth
    paths = {row.path for row in envelopes_listed(tx, *page, with_archived=query.archived)}
    if query.prefix is not None:
        paths.add(find_place(tx, query.prefix, create=True).path)
    delegations = OpenDelegations(query.prefix)
    catch_up(tx, {row.root for row in tx.scan(delegations)})
    paths.update(delegation.path for delegation in tx.scan(delegations))
    rest = (path for path in paths if in_tree(path) > (query.after or ""))
    rest = (path for path in rest if query.depth is None or path.count("/") < query.depth)
    return statuses_of(tx, sorted(rest, key=in_tree)[: query.limit], query.prefix, query.at)


def statuses_of(
    tx: Tx, paths: list[str], subtree: str | None, at: Micros | None = None
) -> list[Status]:
    """All the paths are in `subtree`."""
    named = {each for row in _envelopes_above(tx, paths) for each in row.also}
    _envelopes_above(tx, map(fixed_part, named))
    catch_up(tx, {root_of(path) for path in paths})
    places = [_place(tx, path, {}) for path in paths]
    catch_up(tx, {tree.root for place in places for tree in place.also})
    unconfirmed = _unconfirmed(tx, subtree)
    load_gauges(tx, places, tx.now if at is None else at, tx.caller.actor)
    load_freezes(tx, (tree.path for place in places for tree in place.everywhere))
    return [_status(tx, place, at, unconfirmed) for place in places]


def _envelopes_above(tx: Tx, paths: Iterable[str]) -> list[EnvelopeRow]:
    return tx.existing([(EnvelopeRow, x) for x in {x for path in paths for x in prefixes(path)}])


def _place(tx: Tx, path: str, labels: Labels) -> Place:
    return place_for_spend(tx, path, labels, has_happened=True)


def _unconfirmed(tx: Tx, subtree: str | None) -> Counter[str]:
    """By path, with all that is below it."""
    sums: Counter[str] = Counter()
    for each in tx.stream(UnconfirmedSpend(subtree)):
        sums.update(dict.fromkeys(prefixes(each.envelope), each.amount))
    for run, _, move in chain.from_iterable(booked_runs(tx).values()):
        if move.unconfirmed:
            sums.update(dict.fromkeys(prefixes(run.envelope), move.unconfirmed))
    return sums


def _status(tx: Tx, place: Place, at: Micros | None, unconfirmed: Counter[str]) -> Status:
    gauges = read_gauges(tx, place, tx.now if at is None else at, payer_at(tx, place))
    largest = largest_hold(place)
    max_hold = largest[0] if largest else None
    frozen = any(freezes_on(tx, tree.path) for tree in place.everywhere)
    archived = any(envelope.archived for envelope in place.binding)
    closed = frozen or archived or any(stale_source(tx, tree) for tree in place.everywhere)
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
        unconfirmed=to_decimal(unconfirmed[place.path]),
        credits=own.credits,
        credits_used=own.credits_used,
        approve_above=maybe_decimal(approval_threshold(place)),
        plan=None if place.delegations else place.home.plan,
        archived=archived,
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
        per=gauge.per,
        value=gauge.value,
        credits=to_decimal(gauge.credits),
        credits_used=to_decimal(gauge.credits_used),
    )
