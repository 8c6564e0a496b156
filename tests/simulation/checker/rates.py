"""Guarantee 13: every stretch of time has at most the burst plus the rate."""

from bisect import insort
from collections import defaultdict
from decimal import Decimal

from tests.simulation.checker.budgets import decimal
from tests.simulation.checker.part import Part, on

_MICROSECONDS = {"s": 10**6, "min": 60 * 10**6}


class Rates(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._terms, self._turns = {}, defaultdict(list)

    @on("SetRate")
    def _set(self, decision):
        command = decision.command
        count, per = command.rate.split("/")
        terms = Decimal(count), _MICROSECONDS[per], decimal(command.burst)
        if self._terms.get(command.name) != terms:  # Earlier turns were under other terms.
            self._terms[command.name], self._turns[command.name] = terms, []

    @on("rate.taken")
    def _take(self, event, decision):
        (count, per, burst), turns = self._terms[event.subject], self._turns[event.subject]
        delay = getattr(decision.answer, "delay", 0)
        self.reach("turn booked ahead", delay)
        cost = decimal(getattr(decision.command, "rate", decision.command).cost)
        insort(turns, (decision.now + delay, cost))
        end, total = turns[-1][0], 0
        for start, cost in reversed(turns):
            total += cost
            facts = event.subject, total, (end - start) / 10**6
            fits = (total - burst) * per <= (end - start + 1) * count  # Times are whole numbers.
            self.require(fits, 13, "{} granted {} within {} s.", *facts)
