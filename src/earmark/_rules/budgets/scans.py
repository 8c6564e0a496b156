"""The scans that budget rules make. Their SQL is in `_stores/sql/budgets.sql`."""

from earmark._rules.base import Scan
from earmark._rules.budgets.rows import (
    OPEN_STATES,
    CounterRow,
    DelegationRow,
    EnvelopeRow,
    HoldRow,
)
from earmark._values.names import is_under
from earmark._values.times import Micros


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

    def matches(self, row: HoldRow, now: Micros) -> bool:
        return (
            row.state in OPEN_STATES
            and is_under(row.envelope, self.path)
            and row.granted_at >= self.since
            and (self.until is None or row.granted_at < self.until)
            and self.payer in (None, row.payer)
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

    root: str

    def matches(self, row: DelegationRow, now: Micros) -> bool:
        return row.root == self.root and row.unposted > 0


class EnvelopesUnder(Scan[EnvelopeRow], frozen=True):
    sql_name = "envelopes_under"
    returns = EnvelopeRow
    standing = False

    path: str | None

    def matches(self, row: EnvelopeRow, now: Micros) -> bool:
        return self.path is None or is_under(row.path, self.path)


class CountersOf(Scan[CounterRow], frozen=True):
    sql_name = "counters_of"
    returns = CounterRow
    standing = False

    envelope: str
    period: str

    def matches(self, row: CounterRow, now: Micros) -> bool:
        return row.envelope == self.envelope and row.period == self.period
