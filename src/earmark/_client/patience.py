"""Waiting is the client's: it asks again, ever less often, and notes who was in its way."""

import random
import time
from typing import TypeAlias

from earmark._client.flows import Flow, Pause
from earmark._engine.tallies import Tallies
from earmark._results.insight import Cause
from earmark._values.times import SECOND, Duration, parse_duration
from earmark.errors import Frozen, NoRoom, Outdated, RateLimited, Refused, Stale, Taken

Obstacle: TypeAlias = tuple[Cause, str, str | None]
"""What kind of thing is in the way, its name, and who has it."""

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25
_jitter = random.SystemRandom()  # The global generator is the caller's, who may have seeded it.


def parse_wait(wait: Duration) -> int:
    return parse_duration(wait, "wait", allow_zero=True)


class Patience:
    __slots__ = ("_actor", "_deadline", "_is_new", "_pause", "_since", "_tallies")

    def __init__(self, tallies: Tallies, actor: str, wait: int) -> None:
        self._tallies, self._actor = tallies, actor
        self._since = time.monotonic()
        self._deadline = self._since + wait / SECOND
        self._pause, self._is_new = _FIRST_PAUSE_SECONDS, True

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self._deadline

    def pause(self, obstacle: Obstacle | None) -> Flow[None]:
        left = max(0, self._deadline - time.monotonic())
        yield Pause(min(left, _jitter.uniform(self._pause / 2, self._pause)))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        before, self._since = self._since, time.monotonic()
        if obstacle is not None:
            seconds = self._since - before
            self._tallies.waited(self._actor, *obstacle, seconds, is_new=self._is_new)
            self._is_new = False


def obstacle_in(refusal: Refused) -> Obstacle | None:
    match refusal:
        case NoRoom():
            return "room", refusal.envelope, next((h.actor for h in refusal.holders), None)
        case Taken(done=False):
            return "claim", refusal.name, next((h.actor for h in refusal.holders), None)
        case Stale():
            return "stale", refusal.name, refusal.actor
        case RateLimited():
            return "rate", refusal.name, refusal.behind
        case Outdated():
            return "fact", refusal.name, None
        case Frozen():
            return "freeze", refusal.prefix, refusal.frozen_by
    return None
