"""`em.rates` and `em.throttle`"""

from __future__ import annotations

import builtins

from earmark._client.flows import Flow, Pause
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.shared import ConfirmTurn, GetRate, ListRates
from earmark._results.shared import Rate
from earmark._rules.shared.rates import BackOff, SetRate, Throttle
from earmark._values.amounts import Amount
from earmark._values.names import parse_name
from earmark._values.rates import parse_count_of_turns, parse_rate
from earmark._values.times import SECOND, Duration, parse_duration
from earmark._wire.arguments import maybe_path


class ThrottleCalls(Acting):
    @operation
    def throttle(self, name: str, cost: Amount = 1, wait: Duration = 0) -> Flow[float]:
        """Take `cost` from a rate limit. Returns the seconds that it waited.

        If your turn is within `wait`, it is booked at once and the call sleeps until then, so
        turns go in the order of asking. Otherwise it raises `RateLimited` and takes nothing.
        """
        command = Throttle(parse_name(name), parse_count_of_turns(cost, "cost"), parse_wait(wait))
        turn, waited = (yield from self._send(command)), 0
        while turn.delay:
            yield Pause(seconds := turn.delay / SECOND)
            tallies = self._link.engine.tallies
            tallies.waited(self._actor, "rate", name, turn.behind, seconds, is_new=not waited)
            waited += turn.delay
            turn = yield from self._ask(
                ConfirmTurn(name, turn.paused_in_all, command.wait - waited)
            )
        return waited / SECOND


class RateCalls(Acting):
    @operation
    def set(self, name: str, rate: str, burst: Amount | None = None) -> Flow[Rate]:
        """Create or change a limit such as "100/min". What was used of it stays used.

        `burst` is how much may pass at once after a quiet spell: by default, the rate's count.
        """
        most = None if burst is None else parse_count_of_turns(burst, "burst")
        return self._send(SetRate(parse_name(name), parse_rate(rate)[0], most))

    @operation
    def back_off(self, name: str, duration: Duration) -> Flow[Rate]:
        """Pause it for all agents, as after a 429. Turns that are booked move back too."""
        length = parse_duration(duration, "duration", allow_zero=True)
        return self._send(BackOff(parse_name(name), length))

    @operation
    def get(self, name: str) -> Flow[Rate]:
        """A limit as it stands now. Raises `NotFound`."""
        return self._ask(GetRate(parse_name(name)))

    @operation
    def list(self, prefix: str | None = None) -> Flow[builtins.list[Rate]]:
        """The limits under `prefix`, by name."""
        return self._ask(ListRates(maybe_path(prefix)))


class Rates(RateCalls, Blocking):
    """Rate limits that all processes share."""


class AsyncRates(RateCalls, Awaiting):
    """Rate limits that all processes share."""
