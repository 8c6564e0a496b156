"""The scans that budget rules make. Their SQL is in `queries.sql`."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from earmark._budgets.places import MOST_TREES_LOCKED, envelopes_down_to
from earmark._budgets.rows import OPEN_STATES, CounterRow, DelegationRow, EnvelopeRow, HoldRow
from earmark._core.paging import in_tree, rest_of_tree
from earmark._core.rows import Lookup, Scan, Tx
from earmark._core.values.names import is_under, parent_of, prefixes
from earmark._core.values.times import Micros

_FEW = 4


class OverdueHolds(Scan[HoldRow], frozen=True, cache_hash=True):
    sql_name = "overdue_holds"
    returns = HoldRow
    limit = 500
    mostly_empty = True
    sees_new_rows = False

    root: str

    def matches(self, row: HoldRow, now: Micros) -> bool:
        return row.is_overdue(now)


class OverdueDelegations(Scan[DelegationRow], frozen=True, cache_hash=True):
    sql_name = "overdue_delegations"
    returns = DelegationRow
    limit = 100
    mostly_empty = True
    sees_new_rows = False

    root: str

    def matches(self, row: DelegationRow, now: Micros) -> bool:
        return row.is_overdue(now)


class SomeOpenHolds(Scan[HoldRow], frozen=True):
    """Enough of the holds under one limit to explain a refusal."""

    sql_name = "some_open_holds"
    returns = HoldRow
    limit = 20
    standing = False

    path: str
    since: Micros
    payer: str | None
    until: Micros | None = None
    label: str | None = None
    value: str | None = None

    def matches(self, row: HoldRow, now: Micros) -> bool:
        return (
            row.state in OPEN_STATES
            and is_under(row.envelope, self.path)
            and row.granted_at >= self.since
            and (self.until is None or row.granted_at < self.until)
            and self.payer in (None, row.payer)
            and (self.label is None or row.labels.get(self.label, "") == self.value)
        )


class OpenDelegations(Scan[DelegationRow], frozen=True):
    sql_name = "open_delegations"
    returns = DelegationRow
    standing = False

    path: str | None
    payer: str | None = None

    def matches(self, row: DelegationRow, now: Micros) -> bool:
        return (
            row.state == "open"
            and (self.path is None or is_under(row.path, self.path))
            and self.payer in (None, row.payer)
        )


class SomeOpenDelegations(OpenDelegations, frozen=True):
    limit = 20


class UnpostedDelegations(Scan[DelegationRow], frozen=True):
    sql_name = "unposted_delegations"
    returns = DelegationRow
    standing = False

    path: str

    def matches(self, row: DelegationRow, now: Micros) -> bool:
        return row.unposted > 0 and is_under(row.path, self.path)


class EnvelopesUnder(Scan[EnvelopeRow], frozen=True):
    sql_name = "envelopes_under"
    returns = EnvelopeRow
    standing = False

    path: str | None

    def matches(self, row: EnvelopeRow, now: Micros) -> bool:
        return self.path is None or is_under(row.path, self.path)


class _EnvelopePage(Lookup[EnvelopeRow], frozen=True):
    sql_name = "envelope_page"
    returns = EnvelopeRow

    first: str
    end: str | None
    depth: int | None
    most: int | None


def envelopes_listed(
    tx: Tx,
    path: str | None,
    after: str | None,
    limit: int | None,
    depth: int | None,
    *,
    with_archived: bool,
) -> list[EnvelopeRow]:
    """An archived envelope is left out, with all below it, unless it is the one asked for."""
    found: list[EnvelopeRow] = []
    size = limit
    while True:
        page = list(tx.stream(_EnvelopePage(*rest_of_tree(path, after), depth, size)))
        hidden = set() if with_archived or not page else _archived_below(tx, path, page)
        found += [row for row in page if hidden.isdisjoint(prefixes(row.path))]
        if limit is None or size is None or len(found) >= limit or len(page) < size:
            return found[:limit]
        after, size = in_tree(page[-1].path), 2 * size


def _archived_below(tx: Tx, path: str | None, page: list[EnvelopeRow]) -> set[str]:
    """All that is above a page's rows is on that page, or above its first row."""
    rows = [*envelopes_down_to(tx, page[0].path), *page]
    return {row.path for row in rows if row.archived} - set(prefixes(path) if path else ())


class ToppedUpCounters(Scan[CounterRow], frozen=True):
    sql_name = "topped_up_counters"
    returns = CounterRow
    standing = False

    path: str | None

    def matches(self, row: CounterRow, now: Micros) -> bool:
        return bool(row.top_up) and (self.path is None or is_under(row.envelope, self.path))


class CountersBetween(Scan[CounterRow], frozen=True):
    sql_name = "counters_between"
    returns = CounterRow
    standing = False

    first: str
    last: str

    def matches(self, row: CounterRow, now: Micros) -> bool:
        return self.first <= row.envelope <= self.last


def root_or_branch(path: str | None) -> tuple[str | None, str | None]:
    """The `root` and `branch` of a lookup of the holds under a path. Each has its own index."""
    return (None, path) if path and "/" in path else (path, None)


def covering(paths: Iterable[str]) -> list[str | None]:
    """A few subtrees with all these paths, so that many envelopes cost few reads. None is all."""
    tops = set(paths)
    while True:
        tops = {path for path in tops if tops.isdisjoint(prefixes(path)[:-1])}
        above = {parent_of(path) or path for path in tops}
        if len(tops) <= _FEW or above == tops:
            return [*sorted(tops)] if len(tops) <= MOST_TREES_LOCKED else [None]
        tops = above


class Span(NamedTuple):
    """Envelopes in one subtree, with the ranges of paths that hold their rows and little else."""

    subtree: str | None
    paths: frozenset[str]
    first: str
    last: str
    end: str
    """Beyond all that is below them."""

    @property
    def holds(self) -> tuple[str | None, str | None, str | None]:
        """The `root`, `first` and `end` of a lookup of the holds in and below them."""
        if self.subtree is None or (self.subtree in self.paths and "/" not in self.subtree):
            return self.subtree, None, None
        return None, self.first, self.end


def spans(paths: Collection[str]) -> Iterator[Span]:
    for subtree in covering(paths):
        own = frozenset(path for path in paths if subtree is None or is_under(path, subtree))
        yield Span(subtree, own, min(own), max(own), max(path + "0" for path in own))
