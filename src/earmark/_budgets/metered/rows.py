"""The rows behind metered holds. None holds money: that is in the slices, which are hold rows."""

from functools import lru_cache
from typing import Final, NamedTuple

from earmark._budgets.metered.results import MeteredInfo, MeteredState
from earmark._budgets.places import Place, lock_tree, place_of, with_spend
from earmark._core.rows import Caller, Row, Scan, Tx
from earmark._core.values.amounts import ONE, Units, to_decimal
from earmark._core.values.names import root_of
from earmark._core.values.times import HOUR, SECOND, Micros, maybe_datetime, to_datetime
from earmark.errors import NotFound

OPEN: Final = ("running", "stopping")


class Slice(NamedTuple):
    """A stretch of the run that lies in one period of every limit, and is still held."""

    number: int
    start: Micros
    end: Micros


class MeteredRow(Row, frozen=True):
    table = "metered_holds"
    key_columns = ("id",)

    id: str
    envelope: str
    root: str
    home: str
    delegation: str | None
    actor: str
    host: str
    pid: int
    payer: str
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]
    reaper: str
    per_hour: Units
    requested_runtime: int
    started_at: Micros
    deadline: Micros
    stop_at: Micros
    booked_until: Micros
    due_at: Micros
    """From when there may be time to book, or an alert to raise."""
    state: MeteredState = "running"
    attempt: int = 1
    slices: tuple[Slice, ...] = ()
    """They cover the time from `booked_until` to the deadline."""
    slices_made: int = 0
    alerted_at: Micros | None = None
    tries: int = 0
    turn: str | None = None
    """The request of the reaper that is trying now."""
    tried_at: Micros | None = None
    next_try_at: Micros | None = None
    """The end of that reaper's lease, or of the pause after a failure."""
    failure: str | None = None
    stopped_at: Micros | None = None
    token: str | None = None
    """The id of the token that stated its rate, unless the caller had all rights."""
    also: tuple[str, ...] = ()

    @property
    def owner(self) -> Caller:
        return Caller(self.actor, self.host, self.pid)

    @property
    def roots(self) -> set[str]:
        """Of the trees that it counts in."""
        return {self.root, *map(root_of, self.also)}

    @property
    def amount(self) -> Units:
        return self.cost(self.started_at, self.deadline)

    def cost(self, start: Micros, end: Micros) -> Units:
        """Rounded from the start of the run, so that any parts add up to the whole."""
        return max(0, self._cost_until(end) - self._cost_until(start))

    def _cost_until(self, at: Micros) -> Units:
        step = _rounding_step(self.per_hour)
        return -(-self.per_hour * (at - self.started_at) // (HOUR * step)) * step

    def ran_until(self, now: Micros) -> Micros:
        """A clock that jumps back takes nothing off."""
        return max(now, self.booked_until) if self.state in OPEN else self.booked_until

    def state_at(self, now: Micros) -> MeteredState:
        is_over = self.state == "running" and self.deadline <= self.ran_until(now)
        return "stopping" if is_over else self.state

    def info(self, unit: str, now: Micros, *, replayed: bool = False) -> MeteredInfo:
        until = self.ran_until(now)
        return MeteredInfo(
            id=self.id,
            envelope=self.envelope,
            state=self.state_at(now),
            per_hour=to_decimal(self.per_hour),
            unit=unit,
            amount=to_decimal(self.amount),
            accrued=to_decimal(self.cost(self.started_at, until)),
            overage=to_decimal(self.cost(self.deadline, until)),
            reaper=self.reaper,
            attempt=self.attempt,
            replayed=replayed,
            actor=self.actor,
            key=self.key,
            kind=self.kind,
            note=self.note,
            labels=self.labels.copy(),
            started_at=to_datetime(self.started_at),
            deadline=to_datetime(self.deadline),
            stop_at=to_datetime(self.stop_at),
            stopped_at=maybe_datetime(self.stopped_at),
            tries=self.tries,
            failure=self.failure,
            read_at=to_datetime(now),
        )


@lru_cache(maxsize=256)
def _rounding_step(per_hour: Units) -> Units:
    """Short figures for people, yet exact for whole hours and within a second's cost."""
    step = ONE // 100
    while step > 1 and (per_hour % step or step * HOUR > per_hour * SECOND):
        step //= 10
    return step


class ReaperRow(Row, frozen=True):
    """The last sign of life from a kind of reaper."""

    table = "reapers"
    key_columns = ("name",)

    name: str
    seen_at: Micros
    alive_until: Micros
    actor: str
    host: str
    pid: int


class OpenMetered(Scan[MeteredRow], frozen=True):
    sql_name = "open_metered"
    returns = MeteredRow
    standing = False

    root: str | None

    def matches(self, row: MeteredRow, now: Micros) -> bool:
        return row.state in OPEN and (self.root is None or self.root in row.roots)


class DueMetered(Scan[MeteredRow], frozen=True, cache_hash=True):
    """With all that are past their deadline."""

    sql_name = "due_metered"
    mostly_empty = True
    returns = MeteredRow
    sees_new_rows = False

    root: str

    def matches(self, row: MeteredRow, now: Micros) -> bool:
        return row.state in OPEN and row.due_at <= now and self.root in row.roots


def labels_of(row: MeteredRow) -> dict[str, str]:
    """Those of its slices."""
    return row.labels | {"metered": row.id}


def place_of_run(tx: Tx, row: MeteredRow) -> Place:
    return with_spend(tx, place_of(tx, row.home, row.delegation), labels_of(row), row.also)


def find_metered(tx: Tx, id: str) -> tuple[MeteredRow, Place]:
    """With its whole tree locked, as overage counts at every level."""
    row = tx.get(MeteredRow, id)
    if row is None:
        raise NotFound(
            f"There is no metered hold {id}. List them with `earmark metered list --all`.", name=id
        )
    lock_tree(tx, row.root)
    return row, place_of_run(tx, row)
