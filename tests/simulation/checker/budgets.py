"""Guarantees 1, 6 and 9: the journal is written into the sequential model's books.

The model adds up every hold afresh. The journal says only when the ledger found one overdue.
"""

from collections import defaultdict
from contextlib import contextmanager
from decimal import Decimal
from types import SimpleNamespace

from msgspec import UNSET
from msgspec.structs import asdict

from tests.model.budgets import room
from tests.model.budgets.books import ZERO, Books, Delegation, Hold
from tests.model.budgets.envelopes import Envelopes
from tests.simulation.checker.part import Part, on
from tests.simulation.clock import moment

_AMOUNT_SETTINGS = ("cap", "max_hold")
_OTHER_SETTINGS = ("period", "tz", "limits", "enforce")


def decimal(units):
    return Decimal(units).scaleb(-12)


class Budgets(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._clock = SimpleNamespace(now=None, watchers=[])
        model = SimpleNamespace(clock=self._clock, reach=lambda outcome, when=True: None)
        self._trees = defaultdict(lambda: Books(model))
        self.holds, self.delegations = {}, {}

    def books(self, path, decision):
        self._clock.now = moment(decision.now)
        return self._trees[path.partition("/")[0]]

    @on("envelope.set")
    def _set(self, event, decision):
        [settings] = decision.command.settings
        if event.subject == settings.path:
            given = {name: value for name, value in asdict(settings).items() if value is not UNSET}
            values = {name: given[name] for name in _OTHER_SETTINGS if name in given}
            for name in filter(given.__contains__, _AMOUNT_SETTINGS):
                values[name] = given[name] and decimal(given[name])
            Envelopes(self.books(settings.path, decision)).set(settings.path, **values)

    @on("envelope.topped_up")
    def _top_up(self, event, decision):
        command, envelopes = decision.command, Envelopes(self.books(event.subject, decision))
        if hasattr(command, "period"):
            amount, period, actor = decimal(command.amount), command.period, command.actor
        else:  # An approval, which is checked by the room that it leaves.
            amount, period, actor = (event.data[name] for name in ("amount", "period", "actor"))
            period = period if period in ("hour", "day", "month") else None
            actor = None if actor == "*" else actor
        envelopes.top_up(event.subject, amount, period=period, actor=actor)

    def check_grant(self, books, place, actor, amount, **terms):
        with self.checker.runs.with_overage(books):
            bounds = list(room.bounds(books, place, actor, **terms))
        for why, left in bounds:
            facts = amount, place.path, why, left
            self.require(amount <= left, 1, "{} was granted in {}, where {} left {}.", *facts)
            self.reach("exact fit", amount == left)
        if isinstance(place, Delegation):
            is_live = self._clock.now < place.deadline
            self.require(is_live, 1, "The delegation {} granted after its end.", place.path)

    @on("hold.reserved")
    def _reserve(self, event, decision):
        books, earlier = self.books(event.subject, decision), self.holds.get(event.ref)
        is_free = earlier is None or earlier.state in ("released", "expired")
        self.require(is_free, 3, "Hold {} was granted again.", event.ref)
        place, amount = books.places[event.subject], Decimal(event.data["amount"])
        self.check_grant(books, place, event.actor, amount)
        hold = Hold(place, event.actor, amount, amount, self._clock.now)
        hold.owners = [event.data["attempt"]]
        if ttl := getattr(decision.command, "ttl", None):  # An effect's hold has none.
            hold.expires_at, hold.on_expire = moment(decision.now + ttl), decision.command.on_expire
        self.holds[event.ref] = books.holds[event.ref] = hold
        self.reach("hold inside a delegation", isinstance(place, Delegation))

    @on("hold.replayed")
    def _replay(self, event, decision):
        hold, deadline = self._open(event), moment(decision.now + decision.command.ttl)
        hold.expires_at = max(hold.expires_at, deadline) if hold.state == "held" else deadline
        hold.state = "held"
        hold.owners.append(event.data["attempt"])
        if decision.command.on_expire == "doubt":
            hold.on_expire = "doubt"

    @on("hold.extended")
    def _extend(self, event, decision):
        books, hold = self.books(event.subject, decision), self._open(event)
        if growth := Decimal(event.data["amount"]) - hold.amount:
            terms = {"held": hold.amount, "moment": hold.granted_at}
            self.check_grant(books, hold.place, hold.actor, growth, **terms)
            self.checker.freezes.check(event)
            hold.amount += growth
        if decision.command.ttl and hold.expires_at:
            hold.expires_at = max(hold.expires_at, moment(decision.now + decision.command.ttl))

    @on("alert.expired")
    def _expire(self, event, decision):
        hold = self.holds[event.ref]
        self.require(_is_overdue(hold, moment(decision.now)), 6, "{} wasn't due.", event.ref)
        hold.state = _state_once_overdue(hold)
        hold.doubted = hold.state == "in_doubt"

    @on("hold.released", "hold.restored")
    def _release(self, event, decision):
        hold, attempt = self._open(event), getattr(decision.command, "attempt", None)
        is_owner = attempt in (None, *hold.owners[-1:])
        self.require(is_owner, 6, "An earlier attempt gave back {}.", event.ref)
        if event.kind == "hold.released":
            hold.state = "released"
        else:
            hold.owners.pop()
            hold.state = "in_doubt" if hold.doubted else hold.state

    @on("hold.doubted")
    def _doubt(self, event, decision):
        hold = self.holds[event.ref]
        self.require(hold.state in ("held", "expired"), 6, "{} was settled already.", event.ref)
        hold.state, hold.doubted = "in_doubt", True

    @on("hold.committed", "hold.adjusted")
    def commit(self, event, decision):
        hold = self.holds[event.ref]
        if hold.state != "committed":
            self.reach(f"commit of a hold that is {hold.state}")
            self.books(event.subject, decision).committed.append(hold)
        hold.state, hold.actual = "committed", Decimal(event.data["actual"])

    @on("spend.booked")
    def _book(self, event, decision):
        books, command = self.books(event.subject, decision), decision.command
        self.require(event.ref not in self.holds, 5, "{} was booked twice.", event.ref)
        amount, at = decimal(command.amount), moment(command.at or decision.now)
        hold = Hold(books.places[command.path], event.actor, amount, amount, at, state="committed")
        hold.actual = amount
        self.holds[event.ref] = books.holds[event.ref] = hold
        books.committed.append(hold)

    def _open(self, event):
        hold = self.holds[event.ref]
        self.require(hold.is_open, 6, "{} is {}, and had {}.", event.ref, hold.state, event.kind)
        return hold

    @on("delegation.opened")
    def _delegate(self, event, decision):
        books, path, now = self.books(event.subject, decision), event.subject, self._clock.now
        parent, amount = books.places[path.rpartition("/")[0]], decimal(decision.command.amount)
        self.check_grant(books, parent, event.actor, amount, held=None)
        delegation = Delegation(path, parent, event.actor, amount, amount, None, now, now)
        delegation.counts_at, delegation.deadline = now, event.data["expires_at"]
        self.delegations[event.ref] = books.places[path] = delegation
        books.delegations.append(delegation)

    @on("delegation.extended", "delegation.recounted")
    def _extend_delegation(self, event, decision):
        books, it = self.books(event.subject, decision), self.delegations[event.ref]
        if (amount := Decimal(event.data["amount"])) > it.amount:
            self.checker.freezes.check(event)
            spent, reserved, _ = room.usage(books, it)
            if (rise := amount - max(it.amount, spent + reserved)) > 0:
                terms = {"held": None, "moment": it.counts_at}
                self.check_grant(books, it.parent, room.payer(it, it), rise, **terms)
        it.amount, it.deadline = amount, event.data["expires_at"]
        if event.kind == "delegation.recounted":
            it.counts_at = self._clock.now

    @on("delegation.closed", "delegation.expired")
    def _end_delegation(self, event, decision):
        it, state = self.delegations[event.ref], event.kind.removeprefix("delegation.")
        is_due = state == "closed" or it.deadline <= moment(decision.now)
        self.require(it.state == "open" and is_due, 6, "The delegation {} wasn't due.", it.path)
        it.state = state

    @on("NoRoom")
    def _check_refusal(self, decision):
        command, name = decision.command, type(decision.command).__name__
        if name in ("Reserve", "Delegate"):
            path, held = (command.path, ZERO)
            if name == "Delegate":
                path, held = path.rpartition("/")[0], None
            with self.without_the_overdue(path, decision) as books:
                bounds = room.bounds(books, books.places[path], decision.caller.actor, held=held)
                left, told = max(ZERO, min(left for _, left in bounds)), decision.error.available
            self.require(left == told, 6, "{} has room for {}, not {}.", path, left, told)

    @on("GetStatus")
    def _check_status(self, decision):
        status = decision.answer
        with self.without_the_overdue(status.path, decision) as books:
            limits = room.limits_binding(books.places[status.path])
            lines = [
                room.reading(books, each, decision.caller.actor, self._clock.now) for each in limits
            ]
        expected = [lines[0], *(line for line in lines if line.cap is not None)]
        shown = [status] if decision.caller.token else [status, *status.limits]
        found, expected = ([(x.cap, x.spent, x.reserved) for x in xs] for xs in (shown, expected))
        facts = status.path, found, expected
        if self.checker.runs.any_in(books):  # It shows time that has passed as spent already.
            for (cap, *shown), (same_cap, *booked) in zip(found, expected, strict=False):
                is_no_less = cap == same_cap and sum(shown) >= sum(booked)
                self.require(is_no_less, 9, "{} counts {}, less than {}.", *facts)
            return
        self.require(found == expected[: len(found)], 9, "{} counts {}, not {}.", *facts)

    @on("Reserve", "Extend", "Commit", "Release", "Doubt", "Adjust", "Book")
    def _check_answer(self, decision):
        self._check_reading(decision.answer, moment(decision.now))

    def was_handed(self, handle):
        self.require(handle.id in self.holds, 2, "The ledger never granted {}.", handle.id)

    def at_the_end(self, em):
        stored = em.holds.list(limit=None)
        self.require(len(stored) == len(self.holds), 9, "The journal and the holds differ.")
        for hold in stored:
            self._check_reading(hold, moment(self.world.clock.now))
        for books in list(self._trees.values()):
            for path in list(books.places):
                em.status(path)

    def _check_reading(self, info, now):
        hold = self.holds[info.id]
        state = _state_once_overdue(hold) if _is_overdue(hold, now) else hold.state
        found, expected = (info.state, info.amount, info.actual), (state, hold.amount, hold.actual)
        self.require(found == expected, 9, "{} is {}, not {}.", info.id, found, expected)

    @contextmanager
    def without_the_overdue(self, path, decision):
        """For this moment only, as the clock may yet jump back before the ledger ends them."""
        books, now = self.books(path, decision), self._clock.now
        holds = [hold for hold in books.holds.values() if _is_overdue(hold, now)]
        delegations = [it for it in books.delegations if it.state == "open" and it.deadline <= now]
        for hold in holds:
            hold.state = _state_once_overdue(hold)
        for it in delegations:
            it.state = "expired"
        yield books
        for hold in holds:
            hold.state = "held"
        for it in delegations:
            it.state = "open"


def _is_overdue(hold, now):
    return hold.state == "held" and hold.expires_at is not None and hold.expires_at <= now


def _state_once_overdue(hold):
    return "in_doubt" if hold.doubted or hold.on_expire == "doubt" else "expired"
