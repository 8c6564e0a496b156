"""Rate limits: buckets of exact fractions, which fill whenever the clock moves."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction

from earmark import Invalid, NotFound, RateLimited
from tests.model.outcomes import Facts, Near, refuse

_MICROSECOND = timedelta(microseconds=1)
_SECONDS = {"s": 1, "min": 60, "h": 3600}


@dataclass
class Bucket:
    paused_until: datetime
    per_second: Fraction = Fraction(0)
    burst: Fraction = Fraction(0)
    tokens: Fraction = Fraction(10**9)
    """Below 0 while turns are booked."""


def _seconds(start, end):
    return Fraction(max(0, (end - start) // _MICROSECOND), 10**6)


class Rates:
    def __init__(self, world):
        self.world, self.clock, self.reach = world, world.clock, world.reach
        self.buckets = {}
        self._filled_at = None
        self.clock.watchers.append(self._fill)

    def _fill(self):
        for bucket in self.buckets.values():
            seconds = _seconds(max(self._filled_at, bucket.paused_until), self.clock.now)
            bucket.tokens = min(bucket.burst, bucket.tokens + seconds * bucket.per_second)
        self._filled_at = self.clock.now

    def delay(self, name, cost):
        """The seconds until its turn."""
        bucket = self.buckets[name]
        shortfall = max(0, Fraction(cost) - bucket.tokens)
        return _seconds(self.clock.now, bucket.paused_until) + shortfall / bucket.per_second

    def objections(self, name, actor, cost, wait=0):
        yield from self.world.freezes.objections(name, actor, "turn")
        if name not in self.buckets:
            yield NotFound()
        elif Fraction(cost) > self.buckets[name].burst:
            self.reach("cost above the burst")
            yield Invalid()
        elif (delay := self.delay(name, cost)) > Fraction(str(wait)):
            paused = self.buckets[name].paused_until > self.clock.now
            self.reach("rate is paused" if paused else "rate limited")
            yield RateLimited(name=name, retry_after=Near(delay))

    def take(self, name, cost):
        self.buckets[name].tokens -= Fraction(cost)


class RateCalls:
    @property
    def rates(self):
        return _Calls(self.world.rates)

    def throttle(self, name, cost=1, wait=0):
        rates = self.world.rates
        refuse(rates.objections(name, self.actor, cost, wait))
        delay = rates.delay(name, cost)
        rates.reach("turn booked" if delay else "turn at once")
        rates.take(name, cost)
        return Near(delay)


class _Calls:
    def __init__(self, rates):
        self._rates, self._clock = rates, rates.clock

    def set(self, name, rate, burst=None):
        bucket = self._rates.buckets.setdefault(name, Bucket(self._clock.now))
        self._rates.reach("rate changed while in use", bucket.tokens < bucket.burst)
        count, unit = rate.split("/")
        bucket.per_second, bucket.burst = Fraction(count) / _SECONDS[unit], Fraction(burst or count)
        bucket.tokens = min(bucket.tokens, bucket.burst)
        return self.get(name)

    def back_off(self, name, duration):
        bucket = self._find(name)
        bucket.paused_until = max(bucket.paused_until, self._clock.after(duration))
        return self.get(name)

    def get(self, name):
        bucket = self._find(name)
        paused = bucket.paused_until > self._clock.now
        return Facts(
            burst=bucket.burst,
            available=Near(0 if paused else max(0, bucket.tokens)),
            paused_until=bucket.paused_until if paused else None,
        )

    def _find(self, name):
        if name not in self._rates.buckets:
            raise NotFound
        return self._rates.buckets[name]
