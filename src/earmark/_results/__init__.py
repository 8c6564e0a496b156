"""What callers get back. These are plain values: they pickle, and they encode to JSON."""

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct, structs

from earmark._results.sources import Source
from earmark._values.amounts import Amount, parse_amount, to_decimal
from earmark._values.names import parse_flag
from earmark._values.periods import Period, parse_period

HoldState: TypeAlias = Literal["held", "in_doubt", "committed", "released", "expired"]
DelegationState: TypeAlias = Literal["open", "closed", "expired"]


class Limit(Struct, frozen=True):
    """A further cap on an envelope: for a period or for good, on all actors or on each."""

    cap: Decimal
    period: Period | None = None
    per_actor: bool = False

    if TYPE_CHECKING:

        def __init__(
            self, cap: Amount, period: Period | None = None, per_actor: bool = False
        ) -> None: ...

    def __post_init__(self) -> None:
        structs.force_setattr(self, "cap", to_decimal(parse_amount(self.cap, "cap")))
        structs.force_setattr(self, "period", parse_period(self.period))
        parse_flag(self.per_actor, "per_actor")


class Envelope(Struct, frozen=True):
    """An envelope's settings."""

    path: str
    cap: Decimal | None
    unit: str
    period: Period | None
    tz: str
    max_hold: Decimal | None
    limits: tuple[Limit, ...]
    enforce: bool
    alert_at: tuple[Decimal, ...]
    pad: float | Literal["auto"] | None = None


class HoldInfo(Struct, frozen=True, gc=False):
    """A hold or a booking, as it stood when it was read."""

    id: str
    envelope: str
    state: HoldState
    amount: Decimal
    requested: Decimal
    unit: str
    actual: Decimal | None
    estimated: bool
    overage: Decimal
    attempt: int
    replayed: bool
    actor: str
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]
    granted_at: datetime
    expires_at: datetime | None
    settled_at: datetime | None
    padding: Decimal
    """The part of `amount` that the envelope added to the estimate. `notice` says why."""
    notice: str | None
    card: str | None = None


class DelegationInfo(Struct, frozen=True):
    """A delegated sub-envelope, as it stood when it was read."""

    id: str
    path: str
    state: DelegationState
    amount: Decimal
    unit: str
    replayed: bool
    actor: str
    key: str | None
    granted_at: datetime
    expires_at: datetime


class Holder(Struct, frozen=True):
    """A hold, or the unused part of a delegation, that takes room."""

    id: str
    actor: str
    envelope: str
    amount: Decimal
    state: Literal["held", "in_doubt", "delegated"]
    expires_at: datetime | None
    note: str | None


class LimitStatus(Struct, frozen=True):
    """One limit in one period. `cap` includes `top_up`."""

    envelope: str
    cap: Decimal | None
    period: Period | None
    per_actor: bool
    enforce: bool
    spent: Decimal
    reserved: Decimal
    available: Decimal | None
    overage: Decimal
    top_up: Decimal
    period_start: datetime | None
    period_end: datetime | None


class Status(Struct, frozen=True):
    """An envelope's own cap and use, and the room that all limits together leave.

    `available` is the most that this actor could reserve here, or None if nothing limits it.
    `limits` has the envelope's own limits, then those above it that bind it. `sources` has the
    usage tables of the same envelopes.
    """

    path: str
    cap: Decimal | None
    spent: Decimal
    reserved: Decimal
    available: Decimal | None
    overage: Decimal
    unit: str
    period: Period | None
    period_start: datetime | None
    period_end: datetime | None
    tz: str
    max_hold: Decimal | None
    enforce: bool
    frozen: bool
    delegated: bool
    limits: tuple[LimitStatus, ...]
    sources: tuple[Source, ...] = ()


class Freeze(Struct, frozen=True):
    """A freeze in force. `actor` is None when it binds every actor."""

    prefix: str
    actor: str | None
    reason: str | None
    frozen_by: str
    frozen_at: datetime


class Event(Struct, frozen=True):
    """A line of the journal. Pass `cursor` as `after` to read on from it."""

    cursor: int
    at: datetime
    actor: str
    host: str
    pid: int
    kind: str
    subject: str
    data: dict[str, Any]


class Audit(Struct, frozen=True):
    """The outcome of recomputing the ledger from its journal."""

    ok: bool
    problems: list[str]
    events: int


class ReportRow(Struct, frozen=True):
    """`spent` is `stated + estimated + refunds + outside`. `in_doubt` and `held` aren't spent yet.

    `outside` is what bills and usage tables add to that, or a final bill takes from it.
    """

    group: str | None
    spent: Decimal
    stated: Decimal
    estimated: Decimal
    refunds: Decimal
    outside: Decimal
    overage: Decimal
    in_doubt: Decimal
    held: Decimal
    count: int


class Report(Struct, frozen=True):
    """Spend in a stretch of time, largest group first."""

    path: str
    unit: str
    tz: str
    by: str
    period_start: datetime | None
    period_end: datetime | None
    rows: list[ReportRow]
    total: ReportRow
