"""Sets the unused part of a delegation aside anew when a period above it ends.

Like expiry it needs no sweeper: it comes before the first grant or spend that could take that room.
"""

from collections.abc import Iterable
from functools import lru_cache, partial

from msgspec.structs import replace

from earmark._budgets.counting import Move, post, post_spend_of
from earmark._budgets.events import DELEGATION_CARRIED_OVER
from earmark._budgets.places import Place, lock_branch, lock_tree, place_of
from earmark._budgets.rows import DelegationRow
from earmark._budgets.scans import root_or_branch
from earmark._core.rows import Caller, RunFirst, Scan, Tx
from earmark._core.values.amounts import amount_text
from earmark._core.values.names import is_under
from earmark._core.values.times import Micros, to_datetime


class DelegationsCountedBefore(Scan[DelegationRow], frozen=True, cache_hash=True):
    sql_name = "delegations_counted_before"
    returns = DelegationRow
    mostly_empty = True

    root: str | None
    branch: str | None
    since: Micros

    def matches(self, row: DelegationRow, now: Micros) -> bool:
        is_inside = is_under(row.path, self.branch) if self.branch else row.root == self.root
        return is_inside and row.is_live(now) and row.counts_at < self.since


@lru_cache(maxsize=1024)
def _counted_before(path: str, since: Micros) -> DelegationsCountedBefore:
    return DelegationsCountedBefore(*root_or_branch(path), since)


def carry_over_first(tx: Tx, places: Iterable[Place]) -> None:
    """By itself, so that the credits which they drew come back before any room is measured."""
    if ids := [id for place in places for id in _next_behind(tx, place)]:
        raise RunFirst(partial(carry_over, ids=list(dict.fromkeys(ids))))


def _next_behind(tx: Tx, place: Place) -> list[str]:
    # A worker whose own delegation is up to date has its room, and needn't lock the branch.
    if place.delegations:
        if not is_behind(tx, place, tx.need(DelegationRow, place.delegations[-1])):
            return []
        lock_branch(tx, place)
    latest = 0
    for envelope in place.envelopes:
        if (since := envelope.last_period_start(tx.now)) > latest:
            latest = since
            if rows := tx.scan(_counted_before(envelope.path, since)):
                lock_tree(tx, place.root)
                return [row.id for row in rows]
    return []


def is_behind(tx: Tx, place: Place, row: DelegationRow) -> bool:
    """Whether it still counts in a period that has ended."""
    return row.is_live(tx.now) and row.counts_at < place.last_period_start(tx.now)


def carry_over(tx: Tx, ids: list[str]) -> None:
    for id in ids:
        post_spend_of(tx, id)
        row = tx.need(DelegationRow, id)
        count_now(tx, row)
        tx.put(replace(row, counts_at=tx.now))
        data = {
            "amount": amount_text(row.amount),
            "unused": amount_text(row.unused),
            "expires_at": to_datetime(row.expires_at),
        }
        tx.emit(DELEGATION_CARRIED_OVER, row.path, data, id, Caller(row.actor, row.host, row.pid))


def count_now(tx: Tx, row: DelegationRow) -> None:
    """Move its unused part to the present periods. Its `counts_at` is the caller's to store."""
    home = place_of(tx, row.home, None)
    post(tx, home, Move(row.counts_at, row.payer, held=-row.unused))
    post(tx, home, Move(tx.now, row.payer, held=row.unused))
