"""What callers get back for their next decision."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec import Struct

from earmark._results import DelegationInfo, HoldInfo, Status

RequestState: TypeAlias = Literal["pending", "approved", "denied", "replaced"]


class BudgetRequest(Struct, frozen=True):
    """An agent's plea for `amount` more room. `raised` names the envelopes that were topped up."""

    id: str
    envelope: str
    amount: Decimal
    unit: str
    reason: str
    actor: str
    state: RequestState
    asked_at: datetime
    granted: Decimal | None
    raised: tuple[str, ...]
    note: str | None
    decided_by: str | None
    decided_at: datetime | None


class Briefing(Struct, frozen=True):
    """One snapshot of an envelope: the room, who holds what and why, and recent spend."""

    at: datetime
    status: Status
    holds: list[HoldInfo]
    delegations: list[DelegationInfo]
    recent: list[HoldInfo]
    requests: list[BudgetRequest]


class CurvePoint(Struct, frozen=True):
    at: datetime
    spent: Decimal


class Curve(Struct, frozen=True):
    """Spend so far through the current period or, without one, the last 30 days."""

    path: str
    unit: str
    cap: Decimal | None
    paced: bool
    """Whether the cap is for this stretch, so that an even pace means something."""
    start: datetime
    end: datetime
    now: datetime
    points: list[CurvePoint]


class Estimate(Struct, frozen=True):
    """How one actor's holds of one kind turned out, of those whose real cost was stated.

    `bias` is 0.4 where they cost 40% more in all than was estimated. Eight in ten holds erred by
    between `low` and `high`. `pad` is the factor on this actor's next hold of that kind.
    """

    envelope: str
    actor: str
    kind: str | None
    unit: str
    holds: int
    estimated: Decimal
    actual: Decimal
    overage: Decimal
    bias: float
    low: float
    high: float
    pad: float
