"""A delivery of bills as the ledger takes it: totals by day, never lines."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from earmark._values.amounts import Units
from earmark._values.periods import parse_span
from earmark._values.times import Micros
from earmark.errors import Invalid

MAX_HOLDS = 5_000
MAX_TOTALS = 60_000
MAX_STATEMENTS = 500


class Span(NamedTuple):
    since: Micros
    until: Micros
    daily: bool = True
    """False if its lines sum up several days, so that it can be replaced only whole."""


class Charges(Struct, frozen=True, gc=False):
    """The lines that name the same envelope and hold, summed up at the start of each day."""

    days: dict[Micros, Units]
    envelope: str | None = None
    hold: str | None = None
    resource: str | None = None


class Statement(Struct, frozen=True):
    """What one source says of one billing period."""

    source: str
    period: str
    charges: tuple[Charges, ...]
    spans: tuple[Span, ...] = ()
    """The days that it replaces. Without any, it is the whole month by UTC."""
    invoiced: bool = False

    @property
    def covered(self) -> tuple[Span, ...]:
        return self.spans or (Span(*parse_span(self.period, "UTC")),)


def covers(spans: Sequence[Span], at: Micros) -> bool:
    return any(span.since <= at < span.until for span in spans)


def check_size(statements: Sequence[Statement]) -> None:
    """Reserves in the tree wait for an import, and over HTTP it has to fit one body."""
    if len(statements) > MAX_STATEMENTS:
        raise Invalid(
            f"The delivery has over {MAX_STATEMENTS} pairs of an account and a month. Import fewer "
            "months at a time, or join the accounts with --source.",
            field="bills",
        )
    charges = [each for statement in statements for each in statement.charges]
    check_holds(sum(bool(each.hold or each.resource) for each in charges))
    check_totals(sum(len(each.days) for each in charges))


def check_holds(count: int) -> None:
    if count > MAX_HOLDS:
        raise _too_large(f"names over {MAX_HOLDS:,} holds, or hours of metered holds")


def check_totals(count: int) -> None:
    if count > MAX_TOTALS:
        raise _too_large(f"has over {MAX_TOTALS:,} totals by day, envelope and hold")


def _too_large(cause: str) -> Invalid:
    return Invalid(
        f"The delivery {cause}, which is the limit. Import one account and month at a time, or "
        "pass --totals-only to compare totals instead of holds.",
        field="bills",
    )
