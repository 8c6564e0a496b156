"""What a delivery of bills comes to."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec import Struct

LayoutName: TypeAlias = Literal["focus", "aws-cur", "google-ads", "csv"]


class Total(Struct, frozen=True, gc=False):
    """The lines that share a billing period, a start, an envelope and a hold."""

    period: str
    """Such as 2026-10. A correction's period can be later than its start."""
    start: datetime
    """In UTC: the quarter of an hour, or local midnight where the file gives only a day."""
    envelope: str
    hold_id: str | None
    amount: Decimal
    rows: int


class Span(Struct, frozen=True, order=True):
    """Whole local days, in UTC. `end` is exclusive."""

    start: datetime
    end: datetime


class Bill(Struct, frozen=True, kw_only=True):
    layout: LayoutName
    source: str
    """The same for each delivery of one provider's account."""
    rows: int
    total: Decimal
    """In the envelope's unit, to 12 places. The totals add up to it."""
    totals: tuple[Total, ...]
    final: bool
    """The files say that every line is invoiced."""
    final_periods: frozenset[str]
    """The billing periods of which they say so."""
    spans: tuple[Span, ...] | None
    """The days covered, in order and apart. None if each billing period is covered whole."""
    daily: bool
    """False if a line sums up several days of its span, and so stands on the first of them."""
    notes: tuple[str, ...]
    """Sentences for the user, on what was assumed or left out."""
