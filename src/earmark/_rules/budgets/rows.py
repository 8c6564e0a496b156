"""The rows behind budgets."""

from decimal import Decimal
from functools import cached_property
from typing import Final, Literal, NamedTuple

from earmark._results import (
    DelegationInfo,
    DelegationState,
    Envelope,
    HoldInfo,
    HoldState,
    Limit,
)
from earmark._rules.base import Row
from earmark._values.amounts import Units, maybe_decimal, parse_amount, to_decimal
from earmark._values.periods import Period, period_bounds
from earmark._values.times import Micros, maybe_datetime, to_datetime

FOR_GOOD: Final = "total"
ALL_ACTORS: Final = "*"
OPEN_STATES: Final = ("held", "in_doubt")


class Ceiling(NamedTuple):
    """A limit as it is counted. Limits that differ only in their cap share one."""

    period: Period | None
    per_actor: bool
    cap: Units | None


class EnvelopeRow(Row, frozen=True, dict=True):
    table = "envelopes"
    key_columns = ("path",)
    standing = True

    path: str
    cap: Units | None = None
    unit: str = "USD"
    period: Period | None = None
    tz: str = "UTC"
    inherits_tz: bool = True
    max_hold: Units | None = None
    limits: tuple[Limit, ...] = ()
    enforce: bool = True
    alert_at: tuple[Decimal, ...] = ()
    refunds: int = 0
    """On a root, the refunds booked in its tree so far."""
    pad: str | None = None
    restates_in: str | None = None
    """The zone of the months that bills have restated here. It stays when `tz` changes."""
    sources: tuple[str, ...] = ()
    """Its usage tables, so that a reserve where there are none looks for none."""

    @cached_property
    def ceilings(self) -> tuple[Ceiling, ...]:
        """The envelope's own cap first."""
        caps: dict[tuple[Period | None, bool], Units | None] = {(self.period, False): self.cap}
        for limit in self.limits:
            cap, other = parse_amount(limit.cap), caps.get((limit.period, limit.per_actor))
            caps[limit.period, limit.per_actor] = cap if other is None else min(cap, other)
        return tuple(Ceiling(*shape, cap) for shape, cap in caps.items())

    def counter_key(self, ceiling: Ceiling, at: Micros, payer: str) -> tuple[str, str, Micros, str]:
        actor = payer if ceiling.per_actor else ALL_ACTORS
        if ceiling.period is None:
            return self.path, FOR_GOOD, 0, actor
        return self.path, ceiling.period, period_bounds(ceiling.period, self.tz, at)[0], actor

    def info(self) -> Envelope:
        return Envelope(
            self.path,
            maybe_decimal(self.cap),
            self.unit,
            self.period,
            self.tz,
            maybe_decimal(self.max_hold),
            self.limits,
            self.enforce,
            self.alert_at,
            "auto" if self.pad == "auto" else float(self.pad) if self.pad else None,
        )


class CounterRow(Row, frozen=True, gc=False):
    """The use of one limit in one period. A missing row is an unused one."""

    table = "counters"
    key_columns = ("envelope", "period", "starts_at", "actor")
    standing = True

    envelope: str
    period: str
    starts_at: Micros
    actor: str
    spent: Units = 0
    held: Units = 0
    overage: Units = 0
    top_up: Units = 0
    alerted: Units = 0
    """The highest share of the cap that has raised its alert."""
    outside: Units = 0
    """What bills and usage tables add to `spent`, or a final bill takes from it."""

    @property
    def total(self) -> Units:
        return max(0, self.spent + self.outside) if self.outside else self.spent


class HoldRow(Row, frozen=True, gc=False):
    """A hold, or a booking: spend that never had one."""

    table = "holds"
    key_columns = ("id",)

    id: str
    envelope: str
    root: str
    home: str
    """The nearest envelope that is not a delegation."""
    delegation: str | None
    actor: str
    host: str
    pid: int
    payer: str
    """Whose per-actor limits it counts against: inside a delegation, the delegator's."""
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]
    state: HoldState
    requested: Units
    amount: Units
    granted_at: Micros
    expires_at: Micros | None
    on_expire: Literal["release", "doubt"] = "release"
    attempt: int = 1
    """0 for a booking."""
    owners: tuple[int, ...] = (1,)
    """The latest attempts that weren't undone. The last one may release it."""
    doubted: bool = False
    """Some attempt may have spent, so only a settlement gives the room back."""
    actual: Units | None = None
    estimated: bool = False
    covered: Units = 0
    """How much was still held when it was first committed."""
    overage: Units = 0
    settled_at: Micros | None = None
    refunds_before: int = 0
    """Orders spend among the tree's refunds, for a recount."""
    parties: tuple[str, ...] = ()
    """The other actors that have replayed it, and so may settle it."""
    guarded: bool = False
    """The server settles it, and no agent's token can."""
    padding: Units = 0
    notice: str | None = None
    billed: Units | None = None
    """What bills say that it cost. It counts no less, and once they are final no more."""
    billed_final: bool = False
    unbilled: Units | None = None
    """With `billed`: what was committed for it, if anything was."""
    folded: int = 0
    """How many pruned holds this booking stands for."""
    card: str | None = None
    """The card whose transactions settle it."""
    auth: str | None = None
    """The one authorization of that card that it pays for."""

    @property
    def is_booking(self) -> bool:
        return self.attempt == 0

    @property
    def estimate(self) -> Units:
        return self.amount - self.padding

    @property
    def held(self) -> Units:
        return self.amount if self.state in OPEN_STATES else 0

    def is_overdue(self, now: Micros) -> bool:
        return self.state == "held" and self.expires_at is not None and self.expires_at <= now

    @property
    def state_when_overdue(self) -> HoldState:
        return "in_doubt" if self.doubted or self.on_expire == "doubt" else "expired"

    def info(self, unit: str, now: Micros, *, replayed: bool = False) -> HoldInfo:
        return HoldInfo(
            self.id,
            self.envelope,
            self.state_when_overdue if self.is_overdue(now) else self.state,
            to_decimal(self.amount),
            to_decimal(self.requested),
            unit,
            maybe_decimal(self.actual),
            self.estimated,
            to_decimal(self.overage),
            self.attempt,
            replayed,
            self.actor,
            self.key,
            self.kind,
            self.note,
            self.labels,
            to_datetime(self.granted_at),
            maybe_datetime(self.expires_at),
            maybe_datetime(self.settled_at),
            to_decimal(self.padding),
            self.notice,
            self.card,
        )


class DelegationRow(Row, frozen=True, gc=False):
    table = "delegations"
    key_columns = ("id",)
    standing = True

    id: str
    path: str
    root: str
    home: str
    above: tuple[str, ...]
    """The delegations that it stands in, outermost first."""
    actor: str
    host: str
    pid: int
    payer: str
    key: str | None
    state: DelegationState
    requested: Units
    amount: Units
    granted_at: Micros
    counts_at: Micros
    """A moment in the periods that count its unused part."""
    expires_at: Micros
    spent: Units = 0
    held: Units = 0
    overage: Units = 0
    unposted: Units = 0
    """Spend inside that the levels above still count as held."""
    parties: tuple[str, ...] = ()

    @property
    def unused(self) -> Units:
        return max(0, self.amount - self.spent - self.held) if self.state == "open" else 0

    def is_live(self, now: Micros) -> bool:
        return self.state == "open" and now < self.expires_at

    def is_overdue(self, now: Micros) -> bool:
        return self.state == "open" and self.expires_at <= now

    def info(self, unit: str, now: Micros, *, replayed: bool = False) -> DelegationInfo:
        return DelegationInfo(
            self.id,
            self.path,
            "expired" if self.is_overdue(now) else self.state,
            to_decimal(self.amount),
            unit,
            replayed,
            self.actor,
            self.key,
            to_datetime(self.granted_at),
            to_datetime(self.expires_at),
        )


class DelegatedPathRow(Row, frozen=True, gc=False):
    """The latest delegation at a path."""

    table = "delegated_paths"
    key_columns = ("path",)
    standing = True

    path: str
    delegation: str
