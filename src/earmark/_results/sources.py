"""What callers get back about usage tables."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec import Struct

SourceMode: TypeAlias = Literal["adds", "restates"]


class Source(Struct, frozen=True):
    """A table whose rows count as usage. Lengths of time are in seconds."""

    name: str
    envelope: str
    mode: SourceMode
    max_age: float | None
    archive_after: float | None
    table: str | None
    fresh_at: datetime | None
    """All that was written before then is counted. None until it has first caught up."""
    age: float | None
    stale: bool
    """It has a `max_age`, and is older or has never caught up."""
    flagged: int
    """How many rows couldn't be read in full, counted up to 1,000."""


class FlaggedRow(Struct, frozen=True):
    """A row that couldn't be read in full, and what counts for it meanwhile."""

    key: str
    problem: str
    envelope: str
    amount: Decimal
    at: datetime
