"""The model as a whole. It follows the documentation, and shares no code with the ledger.

A primitive is a folder with a model and a `moves` module, which has:

    opening(dice, world)   lines that set a history up
    MOVES                  {move: weight}, where move(dice, world) yields lines
    checks(dice, world)    lines that read its whole state
    MUST_REACH             names for `world.reach`, which the default run has to get to

To add one, list it in `PRIMITIVES`, and give its state to `World` and its calls to `Client`.
"""

from collections import Counter

from tests.model.budgets import moves as budget_moves
from tests.model.budgets.books import Books
from tests.model.budgets.calls import BudgetCalls
from tests.model.clock import moves as clock_moves
from tests.model.clock.model import Clock
from tests.model.freezes import moves as freeze_moves
from tests.model.freezes.model import FreezeCalls, Freezes
from tests.model.outcomes import Facts

PRIMITIVES = (clock_moves, budget_moves, freeze_moves)


class World:
    def __init__(self):
        self.reached = Counter()
        self.clock = Clock()
        self.freezes = Freezes(self)
        self.books = Books(self)

    def reach(self, outcome, when=True):
        if when:
            self.reached[outcome] += 1

    def acting_as(self, actor):
        return Client(self, actor)


class Client(BudgetCalls, FreezeCalls):
    def __init__(self, world, actor):
        self.world, self.actor = world, actor

    def audit(self):
        return Facts(problems=[], ok=True)
