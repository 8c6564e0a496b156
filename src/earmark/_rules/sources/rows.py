"""The rows behind usage tables. The lock of a source's budget tree guards them all."""

from typing import Literal

from earmark._results.sources import FlaggedRow, Source, SourceMode
from earmark._rules.base import Columns, Lookup, Row, Tx
from earmark._rules.budgets.places import lock_tree, tree_locks
from earmark._values.amounts import Units, to_decimal
from earmark._values.names import quoted
from earmark._values.times import SECOND, Micros, maybe_datetime, to_datetime
from earmark.errors import NotFound

MAX_CHANGES = 500
MAX_FLAGGED = 1000


class SourceRow(Row, frozen=True):
    table = "sources"
    key_columns = ("name",)
    standing = True

    name: str
    envelope: str
    mode: SourceMode
    max_age: int | None = None
    archive_after: int | None = None
    state: Literal["active", "removed", "forgetting"] = "active"
    """A removed one keeps its rows, so that setting it again counts nothing twice."""
    feed: str | None = None
    """The table and key that its rows are known by."""
    bookmark: str = ""
    """Where its follower goes on, in the follower's own words."""
    position: int = 0
    """The highest of any change so far."""
    truncated: int = 0
    """The position of the last TRUNCATE. Rows from before it count for good."""
    caught_up_at: Micros | None = None
    unread_since: Micros | None = None
    """The earliest of its rows'."""
    alerted_at: Micros | None = None

    @property
    def fresh_at(self) -> Micros | None:
        if self.caught_up_at is None or self.unread_since is None:
            return self.caught_up_at
        return min(self.caught_up_at, self.unread_since)

    def is_stale(self, now: Micros) -> bool:
        if self.max_age is None:
            return False
        return self.fresh_at is None or now - self.fresh_at > self.max_age


class CapturedRow(Row, frozen=True, gc=False):
    """What one row of a user's table counts for. A deleted one stays, so that repeats show."""

    table = "captured_rows"
    key_columns = ("source", "key", "ended")

    source: str
    key: str
    ended: int
    """0, or the position at which another row took its key. It then counts for good."""
    envelope: str
    amount: Units = 0
    at: Micros | None = None
    """None if it was deleted."""
    path: tuple[str, ...] | None = None
    """The pieces of the envelope that it names. None if they were never sent."""
    bad_amount: str | None = None
    bad_time: str | None = None
    bad_path: str | None = None
    flagged: bool = False
    unread_since: Micros | None = None
    """Since when its amount has been unknown."""
    position: int = 0
    changed: int = 0
    """The position of the last change from the log. A copy's says nothing of what it saw."""
    copied: int = 0
    was_there: bool = False
    """It was certainly in the table at `position`, so a later insert is of another row."""

    @property
    def problem(self) -> str:
        return "; ".join(filter(None, (self.bad_amount, self.bad_time, self.bad_path)))

    def info(self) -> FlaggedRow:
        at = to_datetime(self.at or 0)
        return FlaggedRow(self.key, self.problem, self.envelope, to_decimal(self.amount), at)


class FlaggedRows(Lookup[CapturedRow], frozen=True):
    sql_name = "flagged_rows"
    returns = CapturedRow

    source: str
    truncated: int
    after: str | None
    most: int


class _Count(Columns, frozen=True):
    count: int


class _FlaggedCount(Lookup[_Count], frozen=True):
    sql_name = "flagged_count"
    returns = _Count

    source: str
    truncated: int
    most: int


def locked_source(tx: Tx, name: str) -> SourceRow | None:
    if source := tx.get(SourceRow, name):
        tx.expect_locks(tree_locks(source.envelope))
        lock_tree(tx, source.envelope)
    return source


def find_source(tx: Tx, name: str) -> SourceRow:
    source = locked_source(tx, name)
    if source is None or source.state != "active":
        raise no_source(name)
    return source


def no_source(name: str) -> NotFound:
    return NotFound(
        f"There is no source {quoted(name)}. See the ones that exist with `earmark sources list`, "
        "or create it with `earmark sources set`.",
        name=name,
    )


def source_info(tx: Tx, source: SourceRow) -> Source:
    counting = _FlaggedCount(source.name, source.truncated, MAX_FLAGGED)
    flagged = 0 if source.alerted_at is None else sum(row.count for row in tx.stream(counting))
    fresh_at = source.fresh_at
    return Source(
        source.name,
        source.envelope,
        source.mode,
        seconds(source.max_age),
        seconds(source.archive_after),
        source.feed,
        maybe_datetime(fresh_at),
        None if fresh_at is None else max(0, tx.now - fresh_at) / SECOND,
        source.is_stale(tx.now),
        flagged,
    )


def seconds(length: int | None) -> float | None:
    return None if length is None else length / SECOND
