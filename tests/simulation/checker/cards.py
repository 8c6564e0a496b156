"""Cards: a yes has its room until the issuer is done, and the spend is what the issuer moved.

The holds that cards make and change go into the books too, where they take room from all others.
"""

from collections import Counter, defaultdict
from decimal import Decimal
from types import SimpleNamespace

from tests.model.budgets.books import ZERO, Hold
from tests.simulation.checker.budgets import decimal
from tests.simulation.checker.part import CARD_COMMANDS, Part, on
from tests.simulation.clock import moment

_PROMISE = "Cards"
_MONTH = 30 * 86_400 * 10**6


def _dollars(cents):
    return Decimal(cents) / 100


class Cards(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self.accounts, self._disabled = {}, set()
        """Each card's envelope and actor."""
        self._card_of, self._auth_of, self._reserved = {}, {}, {}
        """These three are by a hold's id."""
        self._approved, self._booked = defaultdict(set), Counter()
        self._granting, self._ran_out = None, set()

    def pays(self, hold):
        return hold in self._card_of

    @on("SetCard")
    def _enable(self, decision):
        self._disabled.discard(decision.command.card)

    @on("card.set")
    def _set(self, event, decision):
        command = decision.command
        self.accounts[command.card] = command.envelope, command.actor

    @on("DisableCard")
    def _disable(self, decision):
        self._disabled.add(decision.command.card)

    @on("card.approved")
    def _approve(self, event, decision):
        command = decision.command
        if type(command).__name__ == "Authorize":
            self._granting = decision
            self._approved[command.request].add(Decimal(event.data["amount"]))
            self.require(command.card not in self._disabled, _PROMISE, "{} is off.", command.card)
            self.checker.freezes.check(event)
            self.reach("increment on a card", command.so_far)

    def heard_yes(self, request, cents, asked, takes_a_part):
        is_stored = _dollars(cents) in self._approved[request]
        self.require(is_stored, 2, "No approval of {} cents was committed for {}.", cents, request)
        is_as_asked = cents == asked or (takes_a_part and 0 < cents < asked)
        self.require(is_as_asked, _PROMISE, "{} got {} of {} cents.", request, cents, asked)
        self.reach("partial approval", cents < asked)

    @on("card.declined")
    def _check_refusal(self, event, decision):
        """Only where the room is plain: a first request, which no reservation could pay for."""
        command, budgets = decision.command, self.checker.budgets
        is_reserved = any(budgets.holds[id].is_open for id in self._reserved)
        is_plain = not (command.so_far or is_reserved or self.world.has_contracts)
        if event.data["reason"] == "no room" and is_plain and not self._holds(command.purchase.id):
            envelope, actor = self.accounts[command.card]
            with budgets.without_the_overdue(decision):
                bounds = list(
                    budgets.bounds(budgets.places([envelope], decision), actor, labels={})
                )
            least = decimal(command.at_least or command.amount)
            is_short = any(left < least for _, left in bounds)
            self.require(is_short, 6, "{} was declined, though there is {}.", command, bounds)
            self.reach("card declined for want of room")

    @on("card_hold.reserved", "card_spend.booked")
    def _enter(self, event, decision):
        budgets, data, amount = self.checker.budgets, event.data, Decimal(event.data["amount"])
        self.require(event.ref not in budgets.holds, 3, "{} was made twice.", event.ref)
        place, *others = budgets.places([event.subject, *data.get("also", ())], decision)
        place = budgets.delegations.get(data.get("delegation"), place)  # Its path may be reused.
        hold = Hold(place, event.actor, amount, ZERO, data["at"], labels=data.get("labels", {}))
        self._check_place(event, decision, [place, *others])
        budgets.enter(event.ref, hold, others)
        self._card_of[event.ref], self._auth_of[event.ref] = data["card"], data.get("auth")
        if event.kind == "hold.reserved":
            self._change(event, decision)
        else:
            hold.state, hold.amount, hold.actual = "committed", amount, amount
            budgets.note_commit(event.ref)

    def _check_place(self, event, decision, places):
        """A purchase ends where it began, and a refund goes to where the card has spent."""
        card, auth, budgets = event.data["card"], event.data.get("auth"), self.checker.budgets
        if event.kind == "spend.booked":
            spent = [id for id, each in self._card_of.items() if each == card]
            known = [budgets.holds[id].place.path for id in spent] + [self.accounts[card][0]]
            self.require(event.subject in known, _PROMISE, "{} isn't {}'s.", event.subject, card)
            return
        if earlier := self._holds(auth):
            expected = budgets.places_of(earlier[-1])
            self.reach("second hold of a purchase")
        else:
            spend = SimpleNamespace(path=self.accounts[card][0], labels={})
            expected = self.checker.trees.named_by(spend, decision)
        is_there = places[0] is expected[0] and (None in expected or {*places} == {*expected})
        paths = [each.path for each in places]
        self.require(is_there, _PROMISE, "{} doesn't belong in {}.", auth, paths)
        self.reach("purchase in several trees", places[1:])

    @on("card_hold.extended")
    def _change(self, event, decision):
        budgets, amount = self.checker.budgets, Decimal(event.data["amount"])
        hold = budgets.holds[event.ref]
        self.require(hold.is_open, 6, "{} is {}, and was changed.", event.ref, hold.state)
        if self._granting is decision and (growth := amount - hold.amount) > 0:
            places = budgets.places_of(event.ref)
            budgets.books(event.subject, decision)
            terms = {"labels": hold.labels, "moment": hold.granted_at}
            budgets.check_grant(places, hold.actor, growth, **terms)
            in_all = self._held(auth := self._auth_of[event.ref]) + growth
            self.checker.approvals.check_size(event, decision, places, in_all, auth)
        hold.amount, hold.expires_at = amount, event.data["expires_at"]
        hold.on_expire = "doubt" if hold.expires_at > moment(decision.now + _MONTH) else "release"

    @on("card_hold.released")
    def _release(self, event, decision):
        hold = self.checker.budgets.holds[event.ref]
        self.require(hold.is_open, 6, "{} is {}, and was released.", event.ref, hold.state)
        hold.state = "released"

    @on("hold.attached")
    def _attach(self, event, decision):
        hold, auth = self.checker.budgets.holds[event.ref], event.data["auth"]
        if type(decision.command).__name__ == "AttachHold":
            self._card_of[event.ref], self._reserved[event.ref] = event.data["card"], hold.amount
            hold.on_expire, hold.doubted = "release", False
        elif auth:
            is_free = not self._auth_of[event.ref] and hold.state == "held"
            self.require(is_free, _PROMISE, "{} pays for two purchases.", event.ref)
            self.reach("reservation pays for a purchase")
        else:
            self.reach("reservation is given back")
        self._auth_of[event.ref], hold.expires_at = auth, event.data["expires_at"]

    @on("hold.left_to_card")
    def _leave(self, event, decision):
        self.checker.budgets.holds[event.ref].expires_at = event.data["expires_at"]

    @on("alert.expired")
    def _run_out(self, event, decision):
        """The clock has jumped days ahead."""
        self._ran_out.add(self._auth_of.get(event.ref))

    @on("card.booked")
    def _book(self, event, decision):
        id = event.data["transaction"]
        self._booked[id] += Decimal(event.data["amount"])
        moved = -_dollars(self.world.issuer.transactions[id]["amount"])
        is_within = 0 <= self._booked[id] / moved <= 1
        self.require(is_within, 5, "{} moved {}, and counts {}.", id, moved, self._booked[id])
        self.reach("refund on a card", moved < 0)
        self.reach("card's earlier spend is booked", type(decision.command).__name__ == "SetCard")

    @on(*CARD_COMMANDS, "Commit", "Release", "Doubt")
    def _check_promises(self, decision):
        command = decision.command
        if (card := getattr(command, "card", None) or self._card_of.get(command.id)) is None:
            return
        booked = sum(amount for id, amount in self._booked.items() if self._is_on(id, card))
        self._check_spend(card, booked)
        for auth in self.world.issuer.authorizations.values():
            # One copy of a request may be taken back before the other's yes is noted.
            if auth.card != card or auth.was_asked_twice or auth.id in self._ran_out:
                continue
            captured = sum(self._booked[each["id"]] for each in auth.captures)
            if auth.status == "pending" or (auth.status == "closed" and not captured):
                least, held = _dollars(min(auth.promised, auth.amount)), self._held(auth.id)
                facts = auth.id, least, held, captured
                problem = "{} was promised {}, and has {} held and {} spent."
                self.require(least <= held + captured, _PROMISE, problem, *facts)
        if type(command).__name__ == "TakeNews":
            self._note_order(command, decision)

    def _note_order(self, command, decision):
        self.reach("card event that is no news", not decision.events)
        if command.authorization and command.authorization[1].state == "closed":
            captures = self.world.issuer.authorizations[command.authorization[0].id].captures
            self.reach("end before its capture", not any(self._booked[x["id"]] for x in captures))

    def _is_on(self, transaction, card):
        return self.world.issuer.transactions[transaction]["card"] == card

    def _holds(self, auth):
        return [id for id, each in self._auth_of.items() if each == auth]

    def _held(self, auth):
        holds = map(self.checker.budgets.holds.get, self._holds(auth))
        return sum(hold.amount for hold in holds if hold.is_open)

    def _check_spend(self, card, expected):
        holds = self.checker.budgets.holds
        spent = sum(holds[id].actual or 0 for id, each in self._card_of.items() if each == card)
        self.require(spent == expected, 5, "{} has spent {}, and counts {}.", card, expected, spent)

    def at_the_end(self, em):
        issuer, moved = self.world.issuer, Counter()
        for transaction in issuer.transactions.values():
            moved[transaction["card"]] -= _dollars(transaction["amount"])
        for card in sorted({*moved, *(each.card for each in issuer.authorizations.values())}):
            if card not in self.accounts:
                em.cards.set(card, "pq", "operator")
            self._check_spend(card, moved[card])
        for auth in issuer.authorizations.values():
            least = most = 0
            if auth.status == "pending":
                least = _dollars(max(0, auth.amount - auth.captured))
                reserved = [self._reserved.get(id, 0) for id in self._holds(auth.id)]
                most = least if auth.captured else max([least, *reserved])
            least, held = least * (auth.id not in self._ran_out), self._held(auth.id)
            self.require(least <= held <= most, _PROMISE, "{} has {} held.", auth, held)
