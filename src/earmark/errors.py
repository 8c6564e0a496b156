"""Every error that earmark raises, grouped by what a caller should do next.

EarmarkError
├── Invalid, NotFound    bad input
├── Refused              nothing happened; re-plan
├── Unavailable          the store gave no answer; nothing is permitted
└── Duplicate            it may have happened already; don't try it under a new key
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime
    from decimal import Decimal

    from earmark._results import DelegationInfo, Holder, HoldInfo

__all__ = [
    "AlreadySettled",
    "ClaimLost",
    "Duplicate",
    "EarmarkError",
    "Forbidden",
    "Frozen",
    "InDoubt",
    "InProgress",
    "Invalid",
    "KeyConflict",
    "NoRoom",
    "NotDone",
    "NotFound",
    "Outdated",
    "RateLimited",
    "Refused",
    "Stale",
    "Taken",
    "Unavailable",
]


class EarmarkError(Exception):
    """The base of all earmark errors. The facts behind the message are attributes."""

    def __init__(self, message: str = "", **facts: object) -> None:
        super().__init__(message)
        vars(self).update(facts)


class Invalid(EarmarkError):
    """An argument, a file or a setting is wrong. Nothing changed."""

    field: str | None = None


class NotFound(EarmarkError):
    """The ledger has nothing of that name. Nothing changed."""

    name: str | None = None


class Refused(EarmarkError):
    """Nothing happened. Re-plan, or ask again later."""


class NoRoom(Refused):
    """The amount does not fit under a limit of `envelope`."""

    envelope: str
    requested: Decimal
    available: Decimal
    unit: str
    cap: Decimal
    spent: Decimal
    reserved: Decimal
    period: str | None
    per_actor: bool
    holders: tuple[Holder, ...] = ()
    retry_at: datetime | None = None
    """When time alone would make room, if it ever would."""


class Frozen(Refused):
    """A freeze covers the name or the actor."""

    prefix: str
    actor: str | None
    reason: str | None
    frozen_by: str
    frozen_at: datetime


class Taken(Refused):
    """Somebody else holds the claim."""


class RateLimited(Refused):
    """The rate limit has no turn free within the wait."""


class Stale(Refused):
    """The record changed after it was read."""


class Outdated(Refused):
    """The fact is too old to be taken as true."""


class ClaimLost(Refused):
    """The claim ran out or went to somebody else."""


class Forbidden(Refused):
    """The caller lacks the right to do this."""


class Unavailable(EarmarkError):
    """The store gave no answer, so nothing is permitted."""


class Duplicate(EarmarkError):
    """It may have happened already. Don't try it again under a new key."""

    hold: HoldInfo | None = None


class InProgress(Duplicate):
    """Another caller is doing it now."""


class InDoubt(Duplicate):
    """An earlier try ended without saying whether it happened."""


class KeyConflict(Duplicate):
    """The key, or the path of a delegation, already stands for something else."""

    delegation: DelegationInfo | None = None


class AlreadySettled(Duplicate):
    """The hold was settled otherwise."""

    delegation: DelegationInfo | None = None


class NotDone(Exception):
    """Raise this inside a hold's `with` block to say that certainly nothing was spent."""
