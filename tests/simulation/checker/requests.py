"""Guarantee 16: a request is decided once, and an approval makes the room that it names."""

from decimal import Decimal

from tests.model.budgets import room
from tests.simulation.checker.part import Part, on


class Requests(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self.pending = {}
        """The asker of each."""

    @on("alert.budget_request")
    def _ask(self, event, decision):
        self.pending[event.ref] = event.actor

    @on("request.approved", "request.denied", "request.replaced")
    def _decide(self, event, decision):
        self.require(event.ref in self.pending, 16, "{} was decided again.", event.ref)
        asker, amount = self.pending.pop(event.ref), Decimal(event.data["amount"])
        if event.kind == "request.approved":
            with self.checker.budgets.without_the_overdue(event.subject, decision) as books:
                for why, left in room.bounds(books, books.places[event.subject], asker, held=None):
                    self.require(
                        amount <= left, 16, "Of {} approved, {} left {}.", amount, why, left
                    )
