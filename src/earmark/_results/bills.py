"""What bills come to, beside what was booked."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec import Struct

BillState: TypeAlias = Literal["open", "invoiced", "final"]
"""An open bill lowers nothing, an invoiced one the holds that it names, a final one all."""

Unmatched: TypeAlias = Literal["add", "restate"]


class Bill(Struct, frozen=True):
    """One source's billing period, with its figures as of `imported_at`.

    `total` is `matched`, which holds and bookings account for, plus `outside`, which none does.
    `corrected` is how far it moved them. `not_yet_billed` is booked, and in no bill so far.
    """

    envelope: str
    source: str
    period: str
    unit: str
    state: BillState
    unmatched: Unmatched
    holds: int
    total: Decimal
    matched: Decimal
    corrected: Decimal
    outside: Decimal
    not_yet_billed: Decimal
    imported_at: datetime
    imported_by: str


class Reconciliation(Struct, frozen=True):
    """`rows` and `total` are those of the files. The other figures are sums over `bills`."""

    envelope: str
    unit: str
    rows: int
    total: Decimal
    matched: Decimal
    corrected: Decimal
    outside: Decimal
    not_yet_billed: Decimal
    changed: bool
    """Whether the ledger changed or, in a dry run, would."""
    bills: tuple[Bill, ...]
    notes: tuple[str, ...]


class BillTerms(Struct, frozen=True):
    """What it takes to read a bill for an envelope."""

    unit: str
    tz: str
    zones: tuple[str, ...]
    """All in which a limit above or below it counts days."""
    resources: tuple[str, ...]
    """Those that holds name in their label `resource`."""
