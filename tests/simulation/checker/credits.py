"""Guarantee 23: credits pay for what passes the allowance, in their order, and none is lost.

The journal doesn't say which period a draw is for. So the checker takes the ledger's word for that
after each step, and holds it against the journal's sums and what the books say each period uses.
"""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from math import inf
from typing import NamedTuple

from tests.model.budgets import room
from tests.model.budgets.books import ZERO, Delegation
from tests.model.clock.model import FOR_GOOD
from tests.simulation.checker.budgets import decimal, is_overdue
from tests.simulation.checker.part import Part, on
from tests.simulation.clock import microseconds, moment


@dataclass
class Credit:
    priority: int = 0
    expires_at: float = inf
    amount: Decimal = ZERO
    left: Decimal = ZERO
    is_revoked: bool = False
    is_rollover: bool = False

    def is_valid(self, now):
        return not self.is_revoked and now < self.expires_at

    def is_active(self, now):
        return self.left > 0 and self.is_valid(now)


class Period(NamedTuple):
    used: Decimal = ZERO
    drawn: Decimal = ZERO
    rolled: Decimal = ZERO
    draws: tuple = ()


@dataclass
class Account:
    """The credits of one envelope."""

    envelope: object
    books: object
    caps: list
    """Each own cap with its period and plan, and when it was set."""
    credits: dict = field(default_factory=lambda: defaultdict(Credit))
    periods: dict = field(default_factory=dict)
    """By their start."""
    highest_rollover: Decimal = ZERO
    last_calendar: tuple = ()
    sure_at: int | None = None
    """Makes `widen` give the least instead, with only the credits that are active then."""

    def active(self, now):
        return [each for each in self.credits.values() if each.is_active(now)]

    def cap_in(self, span):
        """The one that it had at that period's end, if it had periods of this length then."""
        for (_, period, cap, _), (until, *_) in pairwise(self.caps):
            if period == self.envelope.period and span != FOR_GOOD and span[1] <= moment(until):
                return cap
        return self.caps[-1][2]

    def widen(self, top_up, span):
        """The most that the cap can be. What a lowered cap has covered stays covered."""
        period = self.periods.get(_start(span), Period())
        covered = max(ZERO, (self.cap_in(span) or 0) - period.rolled) + top_up + period.drawn
        now = self.books.clock.now
        has_ended = span != FOR_GOOD and span[1] <= now
        active = () if has_ended else self.active(self.sure_at or microseconds(now))
        left = sum(each.left for each in active)
        return left + (max(covered, period.used) if left and not self.sure_at else covered)

    def calendar(self):
        return bool(self.envelope.rollover), room.limits_of(self.envelope)[0].calendar

    def span_from(self, start):
        return room.limits_of(self.envelope)[0].span(moment(start))

    def use_and_allowance(self, start):
        """Before credits. A delegation counts in the period in which the ledger last put it."""
        clock, own = self.books.clock, room.limits_of(self.envelope)[0]
        now, clock.now, self.envelope.credits = clock.now, moment(0), None
        line = room.reading(self.books, own, None, moment(start))
        clock.now, self.envelope.credits = now, self
        cap = self.cap_in(span := self.span_from(start))
        allowance = room.UNBOUNDED if cap is None else cap + room.topped_up(own, span)
        return line.spent + line.reserved, allowance


class Credits(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._accounts, self._caps = {}, defaultdict(list)
        self._latest = 0
        """A credit that has expired by then need not pay again when the clock jumps back."""
        self._has_news = False
        """Whether a credit or a setting has changed since the accounts were last checked."""

    def decided(self, decision):
        self._latest = max(self._latest, decision.now)

    def follow(self, envelope, plan, decision):
        self._has_news = True
        terms = envelope.period, room.limits_of(envelope)[0].cap, plan
        caps = self._caps[envelope.path]
        if not caps or caps[-1][1:] != terms:
            caps[:] = [(min(since, decision.now), *earlier) for since, *earlier in caps]
            caps.append((decision.now, *terms))
        if envelope.rollover:
            account = self._account(envelope)
            account.highest_rollover = max(account.highest_rollover, envelope.rollover)

    def _account(self, envelope):
        if envelope.credits is None:
            books = self.checker.budgets.books_of(envelope)
            self._accounts[envelope.path] = envelope.credits = Account(
                envelope, books, self._caps[envelope.path]
            )
            moments = [hold.granted_at for hold in books.holds.values()]
            moments += [each.counts_at for each in books.delegations]
            for start in {_start(room.limits_of(envelope)[0].span(each)) for each in moments}:
                envelope.credits.periods[start] = Period(
                    envelope.credits.use_and_allowance(start)[0]
                )
        return envelope.credits

    @contextmanager
    def at_their_least(self):
        for account in self._accounts.values():
            account.sure_at = self._latest
        yield
        for account in self._accounts.values():
            account.sure_at = None

    def _find(self, event, decision):
        self._has_news = True
        account = self._account(*self.checker.budgets.places([event.subject], decision))
        return account, account.credits[event.ref]

    @on("credit.granted")
    def _grant(self, event, decision):
        command, (_, credit) = decision.command, self._find(event, decision)
        self.require(not credit.amount, 23, "{} was granted again.", event.ref)
        credit.amount = credit.left = decimal(command.amount)
        credit.priority, credit.expires_at = command.priority, decision.now + (command.ttl or inf)

    @on("credit.revoked")
    def _revoke(self, event, decision):
        self._find(event, decision)[1].is_revoked = True

    @on("credit.rolled_over")
    def _roll_over(self, event, decision):
        (_, credit), amount = self._find(event, decision), Decimal(event.data["amount"])
        credit.amount, credit.left = credit.amount + amount, credit.left + amount
        credit.is_rollover = True

    @on("credit.drawn")
    def _draw(self, event, decision):
        (account, credit), amount = self._find(event, decision), Decimal(event.data["amount"])
        if amount > 0:
            hold = account.books.holds.get(event.data.get("hold"))
            at = min(decision.now, microseconds(hold.granted_at)) if hold else decision.now
            self.require(credit.is_active(at), 23, "{} has ended, and paid.", event.ref)
            turns = [(each.priority, each.expires_at) for each in account.active(self._latest)]
            is_next = (credit.priority, credit.expires_at) <= min(turns, default=(inf,))
            self.require(is_next, 23, "{} paid before its turn.", event.ref)
            self._check_nothing_is_overdue(account, moment(decision.now))
            self.reach("draw from one of several credits", len(set(turns)) > 1)
        self.reach("credit given back", amount < 0)
        credit.left -= amount
        self.require(0 <= credit.left <= credit.amount, 23, "{} has become {}.", event.ref, credit)

    def _check_nothing_is_overdue(self, account, now):
        """Holds in a delegation are left out. They draw nothing, and need none of its locks."""
        for id, hold in account.books.holds.items():
            if is_overdue(hold, now) and not isinstance(hold.place, Delegation):
                is_elsewhere = account.envelope not in room.envelopes_over(hold.place)
                self.require(is_elsewhere, 23, "A credit paid while {} was overdue.", id)

    def check_step(self, events, draws, decision):
        if not self._accounts or not (self._has_news or draws):
            return
        self._has_news = False
        has_new_settings = any(event.kind == "envelope.set" for event in events)
        for path, account in self._accounts.items():
            self.checker.budgets.books(path, decision)
            before = account.periods.copy()
            if has_new_settings:  # Another calendar may have taken the place of these periods.
                account.periods = {
                    k: v for k, v in before.items() if _start(account.span_from(k)) == k
                }
            for (_, start), row in (each for each in draws.items() if each[0][0] == path):
                account.periods.pop(start, None)
                if row is not None:
                    drawn = sum(Decimal(amount) for _, amount in row.draws)
                    account.periods[start] = Period(
                        decimal(row.used), drawn, decimal(row.rolled), row.draws
                    )
            if (calendar := account.calendar()) != account.last_calendar:
                # What earlier periods drew may lie in the present one now, and can come back.
                rolled = sum(each.amount for each in account.credits.values() if each.is_rollover)
                account.highest_rollover = max(account.highest_rollover, rolled)
                account.last_calendar = calendar
            self._check_sums(account)
            for start, period in account.periods.items():
                if period != (earlier := before.get(start, Period())) and (path, start) in draws:
                    self._check_period(
                        account, start, period if has_new_settings else earlier, period
                    )

    def _check_sums(self, account):
        path, credits = account.envelope.path, account.credits.values()
        paid = sum(each.amount - each.left for each in credits)
        drawn = sum(each.drawn for each in account.periods.values())
        self.require(
            paid == drawn, 23, "In {}, credits paid {} and periods drew {}.", path, paid, drawn
        )
        rolled = sum(each.left for each in credits if each.is_rollover)
        self.require(
            rolled <= account.highest_rollover or not account.envelope.rollover,
            23,
            "{} has rolled {} over.",
            path,
            rolled,
        )

    def _check_period(self, account, start, before, after):
        def require(holds, problem):
            where = account.envelope.path, moment(start), before, after, allowance
            self.require(
                holds, 23, problem + " In {} from {}, {} became {} with {} allowed.", *where
            )

        used, allowance = account.use_and_allowance(start)
        require(after.used == used, f"The books have {used} in use.")
        require(after.drawn <= used, "Credits pay for more than is used.")
        own, own_before = used - after.drawn, before.used - before.drawn
        cap = account.cap_in(account.span_from(start))
        free = allowance - min(after.rolled, cap or 0) - own
        if after.drawn > before.drawn:
            require(free <= 0, "A credit paid while allowance was free.")
        if own > own_before and free < 0:
            require(
                not account.active(self._latest) or after.drawn < before.drawn,
                "A credit should have paid.",
            )
        is_owed = any(account.credits[id].is_valid(self._latest) for id, _ in after.draws)
        if own < own_before and is_owed and used < before.used:
            require(free <= 0, "Allowance came back before the credit that paid.")
        if after.rolled > before.rolled:
            is_unused = min(own, own_before) + after.rolled <= cap
            require(is_unused, "Used allowance rolled over.")
            require(account.span_from(start)[1] <= moment(self._latest), "It rolled over early.")


def _start(span):
    return 0 if span == FOR_GOOD else microseconds(span[0])
