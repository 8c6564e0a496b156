"""What callers get back about shared state."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from msgspec import Struct

EffectState: TypeAlias = Literal["running", "in_doubt", "done", "not_done"]
ResultState: TypeAlias = Literal["none", "stored", "unstorable", "erased"]


class Done(Struct, frozen=True):
    """What `verify` returns when the provider says that the effect has happened."""

    result: Any = None


class Effect(Struct, frozen=True):
    """A once-only effect. The actor, host and process are those of its latest run."""

    key: str
    id: str
    state: EffectState
    attempt: int
    actor: str
    host: str
    pid: int
    started_at: datetime
    finished_at: datetime | None
    result: Any
    result_state: ResultState
    hold_id: str | None
    claim: str | None
    cause: str | None
    """Why it is in doubt."""


class ClaimHolder(Struct, frozen=True):
    actor: str
    host: str
    pid: int
    fence: int
    since: datetime
    expires_at: datetime


class ClaimStatus(Struct, frozen=True):
    """Who has a name now. `fence` is the highest that was handed out."""

    name: str
    fence: int
    holders: tuple[ClaimHolder, ...]
    done: bool
    done_by: str | None


class Record(Struct, frozen=True):
    """One version of a record. Pass it to `act` as `unchanged`, or its version as `expect`."""

    name: str
    value: Any
    version: int
    actor: str
    updated_at: datetime
    deleted: bool = False
    erased: bool = False


class Rate(Struct, frozen=True):
    """A rate limit. `available` is what could be taken now without waiting."""

    name: str
    rate: str
    burst: Decimal
    available: Decimal
    paused_until: datetime | None


class Observation(Struct, frozen=True):
    value: Any
    actor: str
    source: str
    observed_at: datetime
    expires_at: datetime


class Fact(Struct, frozen=True):
    """The latest observation of something.

    It is `disputed` while other observers' live observations, in `disagreements`, say otherwise.
    `version` rises when the value changes, or is seen again after it lapsed.
    """

    name: str
    value: Any
    actor: str
    source: str
    observed_at: datetime
    expires_at: datetime
    version: int
    based_on: tuple[str, ...]
    live: bool
    disputed: bool
    disagreements: tuple[Observation, ...]
