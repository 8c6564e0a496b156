"""Guarantees 1, 6 and 9: the journal is written into the sequential model's books.

The model adds up every hold afresh. The journal says only when the ledger found one overdue.
"""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import fields
from decimal import Decimal
from operator import attrgetter
from types import SimpleNamespace

from tests.model.budgets import room
from tests.model.budgets.books import ZERO, Books, Delegation, Hold
from tests.model.budgets.envelopes import Envelopes
from tests.simulation.checker.part import Part, on
from tests.simulation.clock import moment


def decimal(units):
    return Decimal(units).scaleb(-12)


class Copy:
    """A hold, as another tree counts it."""

    unconfirmed, is_open, overage = ZERO, Hold.is_open, Hold.overage

    def __init__(self, hold, place):
        self._hold, self.place, self.actor = hold, place, room.payer(hold, hold.place)


# `__getattr__` would take ten times as long, and the model reads each copy for each grant.
for _name in {each.name for each in fields(Hold)} - {"place", "actor", "unconfirmed"}:
    setattr(Copy, _name, property(attrgetter(f"_hold.{_name}")))


class Budgets(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._clock = SimpleNamespace(now=None, watchers=[])
        model = SimpleNamespace(clock=self._clock, reach=lambda outcome, when=True: None)
        self._trees = defaultdict(lambda: Books(model))
        self.holds, self.delegations, self._copies = {}, {}, {}

    def books(self, path, decision):
        self._clock.now = moment(decision.now)
        return self._trees[path.partition("/")[0]]

    def books_of(self, place):
        return self._trees[place.lineage()[-1].path]

    def places(self, paths, decision):
        """None stands for one that the ledger has made only on a snapshot, or for a refusal."""
        return [self.books(path, decision).places.get(path) for path in paths]

    def places_of(self, id):
        return [each.place for each in (self.holds[id], *self._copies[id])]

    def enter(self, id, hold, others):
        for copy in self._copies.get(id, ()):
            del self.books_of(copy.place).holds[id]
        self.holds[id], self._copies[id] = hold, [Copy(hold, place) for place in others]
        for each in (hold, *self._copies[id]):
            self.books_of(each.place).holds[id] = each

    def note_commit(self, id):
        for each in (self.holds[id], *self._copies[id]):
            self.books_of(each.place).committed.append(each)

    @on("envelope.topped_up")
    def _top_up(self, event, decision):
        command, envelopes = decision.command, Envelopes(self.books(event.subject, decision))
        if hasattr(command, "period"):
            amount, period, actor = decimal(command.amount), command.period, command.actor
            labels = command.labels
        else:  # An approval, which is checked by the room that it leaves.
            amount, period, actor = (event.data[name] for name in ("amount", "period", "actor"))
            period = period if period in ("hour", "day", "month") else None
            actor, labels = None if actor == "*" else actor, event.data.get("label")
        envelopes.top_up(event.subject, amount, period=period, actor=actor, labels=labels)

    def bounds(self, places, actor, **terms):
        """Of a spend in the first place that counts in the others too."""
        payer = room.payer(SimpleNamespace(actor=actor), places[0])
        for place in places:
            if any(envelope.archived for envelope in room.envelopes_over(place)):
                yield "an archived envelope", room.SHUT
            for why, left in room.bounds(self.books_of(place), place, payer, **terms):
                yield why if place is places[0] else f"{why} in {place.path}", left

    def check_grant(self, places, actor, amount, **terms):
        """The size of a hold is for the approvals to check."""
        place = places[0]
        with self.checker.runs.with_overage(places):
            bounds = list(self.bounds(places, actor, held=None, **terms))
        for why, left in bounds:
            facts = amount, place.path, why, left
            self.require(amount <= left, 1, "{} was granted in {}, where {} left {}.", *facts)
            self.reach("exact fit", amount == left)
        if isinstance(place, Delegation):
            is_live = self._clock.now < place.deadline
            self.require(is_live, 1, "The delegation {} granted after its end.", place.path)

    @on("hold.reserved")
    def _reserve(self, event, decision):
        earlier, labels = self.holds.get(event.ref), decision.command.labels
        is_free = earlier is None or earlier.state in ("released", "expired")
        self.require(is_free, 3, "Hold {} was granted again.", event.ref)
        place, *others = self.places([event.subject, *event.data.get("also", ())], decision)
        amount = Decimal(event.data["amount"])
        self.check_grant([place, *others], event.actor, amount, labels=labels)
        self.checker.approvals.check_size(event, decision, [place, *others], amount)
        hold = Hold(place, event.actor, amount, amount, self._clock.now, labels=labels)
        hold.owners = [event.data["attempt"]]
        if ttl := getattr(decision.command, "ttl", None):  # An effect's hold has none.
            hold.expires_at, hold.on_expire = moment(decision.now + ttl), decision.command.on_expire
        self.enter(event.ref, hold, others)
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
        self._clock.now, hold = moment(decision.now), self._open(event)
        if growth := Decimal(event.data["amount"]) - hold.amount:
            places, terms = self.places_of(event.ref), {"labels": hold.labels}
            self.check_grant(places, hold.actor, growth, moment=hold.granted_at, **terms)
            self.checker.approvals.check_size(event, decision, places, hold.amount + growth)
            self.checker.freezes.check(event)
            hold.amount += growth
        if decision.command.ttl and hold.expires_at:
            hold.expires_at = max(hold.expires_at, moment(decision.now + decision.command.ttl))

    @on("hold.renewed")
    def _renew(self, event, decision):
        hold, command = self._open(event), decision.command
        self.require(not is_overdue(hold, moment(decision.now)), 6, "{} was over.", event.ref)
        hold.expires_at = max(hold.expires_at, moment(decision.now + command.ttl))
        if command.doubt_on_expiry and not self.checker.cards.pays(event.ref):
            hold.on_expire = "doubt"

    @on("alert.expired")
    def _expire(self, event, decision):
        hold = self.holds[event.ref]
        self.require(is_overdue(hold, moment(decision.now)), 6, "{} wasn't due.", event.ref)
        hold.state = _state_once_overdue(hold)
        hold.doubted = hold.state == "in_doubt"

    @on("hold.released", "hold.restored")
    def _release(self, event, decision):
        hold, attempt = self._open(event), getattr(decision.command, "attempt", None)
        # A person who resolves an effect names the effect's attempt, which counts on its own.
        is_resolved = type(decision.command).__name__ in ("Resolve", "SettleDoubts")
        is_owner = is_resolved or attempt in (None, *hold.owners[-1:])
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
        hold, books = self.holds[event.ref], self.books(event.subject, decision)
        stated = Decimal(event.data["actual"])
        counted = self._counted(books, hold, stated, event, decision)
        if hold.state != "committed":
            self.reach(f"commit of a hold that is {hold.state}")
            self.note_commit(event.ref)
        hold.state, hold.actual, hold.unconfirmed = "committed", counted, stated - counted

    def _counted(self, books, hold, stated, event, decision):
        """Guarantee 21: a token's word takes a limit of its own at most a tenth past its cap."""
        counted = stated - Decimal(event.data.get("unconfirmed", 0))
        covered = hold.amount if hold.is_open else hold.actual or ZERO
        self.reach("unconfirmed spend", counted < stated)
        self.require(counted >= min(stated, covered), 21, "{} counts too little.", event.ref)
        if event.ref.startswith("hm_"):
            return counted  # Any caller's command may book a run's time.
        self.require(counted == stated or decision.caller.token, 21, "{} wasn't.", event.ref)
        if counted > covered and self.checker.tokens.is_confined(decision.caller, hold.place):
            [own, *_] = room.limits_of(hold.place)
            line = room.reading(books, own, hold.actor, hold.granted_at)
            used = line.spent + line.reserved - hold.unconfirmed + counted - covered
            if own.cap is not None and hold.place.enforce:
                is_bounded = used <= line.cap + (line.cap if hold.place.credits else own.cap) / 10
                self.require(is_bounded, 21, "{} took its limit to {}.", event.ref, used)
        return counted

    @on("spend.booked")
    def _book(self, event, decision):
        books, command = self.books(event.subject, decision), decision.command
        self.require(event.ref not in self.holds, 5, "{} was booked twice.", event.ref)
        amount, at = decimal(command.amount), moment(command.at or decision.now)
        hold = Hold(books.places[command.path], event.actor, amount, amount, at, state="committed")
        hold.labels = command.labels
        hold.actual = self._counted(books, hold, amount, event, decision)
        hold.unconfirmed = amount - hold.actual
        self.enter(event.ref, hold, self.places(event.data.get("also", ()), decision))
        self.note_commit(event.ref)

    def _open(self, event):
        hold = self.holds[event.ref]
        self.require(hold.is_open, 6, "{} is {}, and had {}.", event.ref, hold.state, event.kind)
        return hold

    @on("delegation.opened")
    def _delegate(self, event, decision):
        books, path, now = self.books(event.subject, decision), event.subject, self._clock.now
        parent, amount = books.places[path.rpartition("/")[0]], decimal(decision.command.amount)
        self.check_grant([parent], event.actor, amount)
        delegation = Delegation(path, parent, event.actor, amount, amount, None, now, now)
        delegation.counts_at, delegation.deadline = now, event.data["expires_at"]
        self.delegations[event.ref] = books.places[path] = delegation
        books.delegations.append(delegation)

    @on("delegation.extended", "delegation.recounted", "delegation.carried_over")
    def _extend_delegation(self, event, decision):
        books, it = self.books(event.subject, decision), self.delegations[event.ref]
        if (amount := Decimal(event.data["amount"])) > it.amount:
            self.checker.freezes.check(event)
            spent, reserved, _ = room.usage(books, it)
            if (rise := amount - max(it.amount, spent + reserved)) > 0:
                self.check_grant([it.parent], room.payer(it, it), rise, moment=it.counts_at)
        it.amount, it.deadline = amount, event.data["expires_at"]
        if event.kind != "delegation.extended":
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
        if name == "Reserve":
            places = self.checker.trees.named_by(command, decision)
            terms = {"labels": command.labels}
        elif name == "Delegate":
            places, terms = self.places([command.path.rpartition("/")[0]], decision), {"held": None}
        if name not in ("Reserve", "Delegate") or None in places:
            return
        actor, told = decision.caller.actor, decision.error.available
        with self.without_the_overdue(decision), self.checker.credits.at_their_least():
            bounds = list(self.bounds(places, actor, **terms))
        why, left = min(bounds, key=lambda bound: bound[1], default=("", room.UNBOUNDED))
        if any(x.credits for place in places for x in room.envelopes_over(place)):
            # It may have rolled more over, and in a delegation that decides which limits bind.
            is_enough = told >= left or isinstance(places[0], Delegation)
            self.require(is_enough, 23, "{} has room for {}, not {}.", command.path, left, told)
            return
        lefts = {max(ZERO, left)}
        if self.checker.approvals.any_for(actor):
            others = (left for why, left in bounds if not why.startswith("max_hold"))
            lefts.add(max(ZERO, min(others, default=left)))
        self.require(told in lefts, 6, "{} has room for {}, not {}.", command.path, lefts, told)
        self.reach("refusal by another tree", " in " in why)
        self.reach("refusal by a limit per label", "per label" in why)

    @on("GetStatus", "GetLabelledStatus")
    def _check_status(self, decision):
        status, labels = decision.answer, getattr(decision.command, "labels", {})
        books, now = self.books(status.path, decision), self._clock.now
        if (place := books.places.get(status.path)) is None:
            return  # It shows what its first use would make.
        with self.without_the_overdue(decision):
            limits = room.limits_binding(books, place, now, labels)
            lines = [room.reading(books, each, decision.caller.actor, now) for each in limits]
        in_tree = [line for line in status.limits if line.envelope in books.places]
        expected = [lines[0], *(line for line in lines if line.cap is not None)]
        shown = [status] if decision.caller.token else [status, *in_tree]
        found, expected = ([(x.cap, x.spent, x.reserved) for x in xs] for xs in (shown, expected))
        if any(envelope.credits for envelope in room.envelopes_over(place)):
            # The snapshot draws and rolls over, which also decides the limits that are short.
            found, expected = ([(0, *line[1:]) for line in xs] for xs in (found, expected))
            found = found[:1] if status.delegated else found
        facts = status.path, found, expected
        if self.checker.runs.any_in(books):  # It shows time that has passed as spent already.
            # That spend may lie in an earlier period than the delegated room that it used up,
            # and it decides which limits above a delegation are short.
            used_up = sum(it.amount for it in self.checker.runs.overrun_delegations(books))
            if status.delegated:
                found, used_up = found[:1], 0
            for (cap, *shown), (same_cap, *booked) in zip(found, expected, strict=False):
                is_no_less = cap == same_cap and sum(shown) >= sum(booked) - used_up
                self.require(is_no_less, 9, "{} counts {}, less than {}.", *facts)
            return
        self.require(found == expected[: len(found)], 9, "{} counts {}, not {}.", *facts)

    @on("Reserve", "Extend", "RenewHold", "Commit", "Release", "Doubt", "Adjust", "Book")
    def _check_answer(self, decision):
        self._check_reading(decision.answer, moment(decision.now))

    def was_handed(self, handle):
        self.require(handle.id in self.holds, 2, "The ledger never granted {}.", handle.id)

    def at_the_end(self, em):
        stored = [hold for hold in em.holds.list(limit=None) if not hold.id.startswith("hs_")]
        self.require(len(stored) == len(self.holds), 9, "The journal and the holds differ.")
        for hold in stored:
            self._check_reading(hold, moment(self.world.clock.now))
        for books in list(self._trees.values()):
            for path in list(books.places):
                em.status(path)

    def _check_reading(self, info, now):
        hold = self.holds[info.id]
        state = _state_once_overdue(hold) if is_overdue(hold, now) else hold.state
        stated = None if hold.actual is None else hold.actual + hold.unconfirmed
        found, expected = (info.state, info.amount, info.actual), (state, hold.amount, stated)
        self.require(found == expected, 9, "{} is {}, not {}.", info.id, found, expected)

    @contextmanager
    def without_the_overdue(self, decision):
        """For this moment only, as the clock may yet jump back before the ledger ends them."""
        self._clock.now = now = moment(decision.now)
        holds = [hold for hold in self.holds.values() if is_overdue(hold, now)]
        delegations = [
            x for x in self.delegations.values() if x.state == "open" and x.deadline <= now
        ]
        for hold in holds:
            hold.state = _state_once_overdue(hold)
        for it in delegations:
            it.state = "expired"
        yield
        for hold in holds:
            hold.state = "held"
        for it in delegations:
            it.state = "open"


def is_overdue(hold, now):
    return hold.state == "held" and hold.expires_at is not None and hold.expires_at <= now


def _state_once_overdue(hold):
    return "in_doubt" if hold.doubted or hold.on_expire == "doubt" else "expired"
