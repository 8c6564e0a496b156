"""A grant may reach its caller late, as in a blocked event loop, with much of its lease gone."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from earmark._core.client.flows import Flow
from earmark._core.values.times import SECOND
from earmark.errors import EarmarkError, Unavailable

MAX_LATE_GRANTS = 6
G = TypeVar("G")


def is_late(asked_at: float, lease: int, confirming: bool = False) -> bool:
    """Whether so much of a lease went by on its way here that it must be renewed before use."""
    return time.monotonic() - asked_at > lease / SECOND * (2 if confirming else 1) / 3


def always_late(what: str) -> Unavailable:
    return Unavailable(
        f"Too little of the lease on {what} was left each time that this process heard of it, so "
        "nothing is permitted. Ask for a longer lease, or keep the event loop free."
    )


def in_time(
    ask: Callable[[], Flow[G]],
    renew: Callable[[G], Flow[G | None]],
    give_back: Callable[[G], Flow[Any]],
    lease: int,
) -> Flow[G]:
    """Renews a late grant, and asks again if `renew` finds that it has ended."""
    grant: Any = None
    for _ in range(MAX_LATE_GRANTS):
        if grant is None:
            asked_at = time.monotonic()
            grant = yield from ask()
            if not (grant and is_late(asked_at, lease)):  # `claim_any` may find nothing free.
                return cast(G, grant)
        name, asked_at = grant.name, time.monotonic()
        grant = yield from renew(grant)
        if grant and not is_late(asked_at, lease, confirming=True):
            return cast(G, grant)
    if grant:
        with suppress(EarmarkError):  # It then ends by running out.
            yield from give_back(grant)
    raise always_late(name)
