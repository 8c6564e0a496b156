"""Does on a query's snapshot the housekeeping that the next commands would, in the same order."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from earmark._budgets.carry_over import carry_over, is_behind
from earmark._budgets.counting import Move, post, post_spend_of
from earmark._budgets.credits.causes import Cause
from earmark._budgets.credits.drawing import draw_credits, has_an_ended_payer
from earmark._budgets.expiry import (
    end_delegation,
    lapse,
    sees_to_expiry,
    take_on_expiry,
)
from earmark._budgets.metered.rows import MeteredRow, OpenMetered, place_of_run
from earmark._budgets.metered.slices import hours, periods, unconfirmed_overage
from earmark._budgets.overdue import overdue_under
from earmark._budgets.places import Place, place_of, place_of_hold
from earmark._budgets.rows import HoldRow, Labels
from earmark._budgets.scans import OpenDelegations
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.amounts import Units
from earmark._core.values.names import root_of
from earmark._core.values.times import Micros

_FEW_TREES = 10


class Booked(NamedTuple):
    run: MeteredRow
    place: Place
    move: Move


class _OverdueTotal(Columns, frozen=True):
    home: str
    delegation: str | None
    payer: str
    labels: Labels
    at: Micros
    amount: Units


class _OverdueTotals(Lookup[_OverdueTotal], frozen=True):
    sql_name = "overdue_totals"
    returns = _OverdueTotal

    root: str


class _Roots(Columns, frozen=True):
    root: str
    also: tuple[str, ...]


class _RootsInMotion(Lookup[_Roots], frozen=True):
    """The trees that can have something to catch up with."""

    sql_name = "roots_in_motion"
    returns = _Roots


def catch_up(tx: Tx, roots: set[str]) -> None:
    """Expire, carry over, book the time that runs have run, and post delegated spend."""
    roots = {root for root in roots if ("catch up", root) not in tx.steps}
    tx.steps |= dict.fromkeys(("catch up", root) for root in roots)
    if len(roots) > _FEW_TREES:
        roots &= {root_of(x) for row in tx.stream(_RootsInMotion()) for x in (row.root, *row.also)}
    roots |= _trees_of_reach(tx, roots)
    tx.steps |= dict.fromkeys(("catch up", root) for root in roots)
    _expire_and_carry_over(tx, roots)
    _book_runs(tx, roots)
    overages = []
    for root in roots:
        for run, place, move in booked_runs(tx)[root]:
            if move.overage:
                overages.append(Cause(place.home.path, max(move.at, run.deadline), move.overage))
        for delegation in tx.scan(OpenDelegations(root)):
            post_spend_of(tx, delegation.id)
    draw_credits(tx, overages)


def _expire_and_carry_over(tx: Tx, roots: set[str]) -> None:
    """Credits come back from what has expired before anything draws on them."""
    if not (roots := {root for root in roots if not sees_to_expiry(tx, root)}):
        return
    take_on_expiry(tx, roots)
    for root in roots:
        _take_off_overdue_holds(tx, root)
        for delegation in tx.scan(OpenDelegations(root)):
            if delegation.is_overdue(tx.now):
                end_delegation(tx, delegation.id, "expired")
    draw_credits(tx)
    rows = [row for root in roots for row in tx.scan(OpenDelegations(root))]
    if behind := [row.id for row in rows if is_behind(tx, place_of(tx, row.home, None), row)]:
        carry_over(tx, behind)
        draw_credits(tx, causes=())


def _take_off_overdue_holds(tx: Tx, root: str) -> None:
    """As sums, which is quicker, except where it matters which credits each has drawn."""
    totals = list(tx.stream(_OverdueTotals(root)))
    places = [replace(place_of(tx, x.home, x.delegation), labels=x.labels) for x in totals]
    singly = {
        envelope.path
        for total, place in zip(totals, places, strict=True)
        for envelope in place.envelopes
        if envelope.has_credits and has_an_ended_payer(tx, envelope, total.at)
    }
    if totals and any(tx.unseen(HoldRow)):  # The sums may have holds that a chore has ended.
        singly = {root}
    for total, place in zip(totals, places, strict=True):
        if singly.isdisjoint(envelope.path for envelope in place.envelopes):
            post(tx, place, Move(total.at, total.payer, held=-total.amount))
    for path in sorted(singly):
        for row in overdue_under(tx, path, None):
            if isinstance(row, HoldRow):
                lapse(tx, row, place_of_hold(tx, row))


def _runs_in(tx: Tx, roots: set[str]) -> list[MeteredRow]:
    """In the order that they are booked in."""
    scans = [OpenMetered(None)] if len(roots) > _FEW_TREES else map(OpenMetered, roots)
    rows = {row.id: row for scan in scans for row in tx.scan(scan) if row.roots & roots}
    return sorted(rows.values(), key=attrgetter("due_at", "id"))


def _trees_of_reach(tx: Tx, roots: set[str]) -> set[str]:
    """An overdue run of a token reaches only as far as each tree that it counts in has room."""
    found: set[str] = set()
    while roots:
        overdue = (row for row in _runs_in(tx, roots) if row.token and row.deadline < tx.now)
        roots = {root for row in overdue for root in row.roots} - found
        found |= roots
    return found


def catch_up_with_runs(tx: Tx, root: str) -> list[Booked]:
    """For a query that needs only the time that the tree's runs have run."""
    if root not in booked_runs(tx):
        _expire_and_carry_over(tx, others := _trees_of_reach(tx, {root}))
        _book_runs(tx, {root, *others})
    return booked_runs(tx)[root]


def _book_runs(tx: Tx, roots: set[str]) -> None:
    """Once. Pass their `_trees_of_reach` too, so that no figure depends on the tree asked."""
    booked = booked_runs(tx)
    roots = roots - booked.keys()
    booked |= {root: [] for root in roots}
    for row in _runs_in(tx, roots):
        place = place_of_run(tx, row)
        trees = [tree for tree in place.everywhere if tree.root in roots]
        for move in _unbooked(tx, row, place):
            for tree in trees:
                here = move if tree is place else replace(move, unconfirmed=0)
                post(tx, tree, here)
                booked[tree.root].append(Booked(row, tree, here))


def booked_runs(tx: Tx) -> dict[str, list[Booked]]:
    """What this query has booked so far, by root."""
    booked: dict[str, list[Booked]] = tx.steps.setdefault(("book runs", ""), {})
    return booked


def _unbooked(tx: Tx, row: MeteredRow, place: Place) -> Iterator[Move]:
    until = row.ran_until(tx.now)
    for _, start, end in (each for each in row.slices if each.start < until):
        yield Move(start, row.payer, held=-row.cost(start, end))
        for first, last in periods(place, until, end):
            yield Move(first, row.payer, held=row.cost(first, last))
    for start, end in hours(place, row.booked_until, until):
        overage = row.cost(max(start, row.deadline), end)
        yield Move(start, row.payer, spent=row.cost(start, end) - overage)
        if overage:
            part = unconfirmed_overage(tx, row, place, start, overage)
            yield Move(start, row.payer, overage - part, 0, overage - part, part)
