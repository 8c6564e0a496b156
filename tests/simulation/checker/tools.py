"""Guarantee 28, beyond what holds for all effects: when a call runs again, and when it loops."""

from collections import defaultdict
from dataclasses import dataclass, field

from earmark import Frozen, Refused
from tests.simulation.checker.part import Part, on

_PROMISE = "Loops"
_HOUR = 3600 * 10**6
_PACE = 15 * 10**6


@dataclass
class Streak:
    """Of one actor's equal calls in a row."""

    fingerprint: str | None = None
    last_id: str | None = None
    runs: int = 0
    times: list = field(default_factory=list)


class Tools(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._arrived, self._latest, self._streaks = set(), {}, defaultdict(Streak)
        self._limits = None

    def arrived(self, key, attempt):
        self._arrived.add((key, attempt))

    def paused(self):
        frozen = self.checker.freezes.in_force()
        return [actor for _, actor in frozen if actor in self._streaks]

    @on("effect.started")
    def _start(self, event, decision):
        key = event.subject
        if event.data.get("repeat"):
            attempt, since = self._latest[key]
            is_over = (key, attempt) in self._arrived or since + _HOUR <= decision.now
            may_repeat = decision.command.until_delivered and is_over
            self.require(may_repeat, 28, "{} ran again, and its caller lacks the answer.", key)
            self.reach("tool call is repeated")
            self.checker.effects.begins_anew(key)
        self._latest[key] = event.data["attempt"], decision.now

    @on("effect.done", "effect.not_done", "alert.in_doubt")
    def _end(self, event, decision):
        """Its hour counts from its end, which is before its start if the clock has jumped back."""
        if event.subject in self._latest:
            attempt, since = self._latest[event.subject]
            self._latest[event.subject] = attempt, min(since, decision.now)

    @on("StartToolCall")
    def _note_resend(self, decision):
        is_replay = decision.answer.outcome == "done"
        self.reach("tool call gets an earlier answer", is_replay)

    @on("SetLoopLimits")
    def _set(self, decision):
        self._limits = decision.command

    @on("alert.loop")
    def _pause(self, event, decision):
        streak, limits = self._streaks[event.subject], self._limits
        if decision.command:  # Or else it was put off, after its pause.
            is_same = streak.fingerprint == decision.command.fingerprint
            is_long = streak.runs >= limits.repeats or len(streak.times) >= limits.polls
            self.require(
                is_same and is_long, _PROMISE, "{} was paused for {}.", event.subject, streak
            )
        self.reach(f"pause for {event.data['check']}")
        self._streaks[event.subject] = Streak()
        self.checker.freezes.was_paused(event.subject)

    def decided(self, decision):
        command, actor, error = decision.command, decision.caller.actor, decision.error
        name = type(command).__name__
        if name == "NoteRead" and error is None:
            self.require(actor not in self.paused(), _PROMISE, "{} read during its pause.", actor)
        # A resend's first try may have been counted, and nobody waits for one that it overtook.
        is_left_out = decision.is_resent or decision.is_overtaken
        is_new = name in ("StartToolCall", "NoteRead") and command.is_new and not is_left_out
        counts = error is None or (isinstance(error, Refused) and not isinstance(error, Frozen))
        if is_new and counts:
            self._count(actor, command, decision)

    def _count(self, actor, command, decision):
        streak, id = self._streaks[actor], getattr(command, "runner", decision.request)
        if streak.last_id == id:
            return
        if streak.fingerprint != command.fingerprint:
            streak = self._streaks[actor] = Streak(command.fingerprint)
        streak.last_id = id
        streak.times.append(decision.now)
        streak.runs += getattr(decision.answer, "outcome", None) == "run"
        if max(streak.times) - min(streak.times) < _PACE:
            is_short = (
                streak.runs <= self._limits.repeats and len(streak.times) <= self._limits.polls
            )
            self.require(is_short, _PROMISE, "{} wasn't paused for {}.", actor, streak)
