"""The model as a whole. It follows the documentation, and shares no code with the ledger.

A primitive is a folder with a model and a `moves` module, which has:

    opening(dice, world)   lines that set a history up
    MOVES                  {move: weight}, where move(dice, world) yields lines
    checks(dice, world)    lines that read its whole state
    MUST_REACH             names for `world.reach`, which the default run has to get to

To add one, list it in a theme, and give its state to `World` and its calls to `Client`.
"""

from collections import Counter

from tests.model.budgets import moves as budget_moves
from tests.model.budgets.books import Books
from tests.model.budgets.calls import BudgetCalls
from tests.model.claims import moves as claim_moves
from tests.model.claims.model import ClaimCalls, Claims
from tests.model.clock import moves as clock_moves
from tests.model.clock.model import Clock
from tests.model.effects import moves as effect_moves
from tests.model.effects.acts import EffectCalls
from tests.model.effects.model import Effects
from tests.model.facts import moves as fact_moves
from tests.model.facts.model import FactCalls, Knowledge
from tests.model.freezes import moves as freeze_moves
from tests.model.freezes.model import FreezeCalls, Freezes
from tests.model.outcomes import Facts
from tests.model.rates import moves as rate_moves
from tests.model.rates.model import RateCalls, Rates
from tests.model.records import moves as record_moves
from tests.model.records.model import RecordCalls, Records

_SHARED_STATE = (claim_moves, record_moves, rate_moves, fact_moves, effect_moves)
THEMES = {
    "budgets": (clock_moves, budget_moves, freeze_moves),
    "shared": (clock_moves, *_SHARED_STATE, freeze_moves),
}
"""The primitives whose moves make up one history."""


class World:
    def __init__(self):
        self.reached = Counter()
        self.clock = Clock()
        self.freezes = Freezes(self)
        self.books = Books(self)
        self.claims = Claims(self)
        self.records = Records(self)
        self.rates = Rates(self)
        self.knowledge = Knowledge(self)
        self.effects = Effects(self)

    def reach(self, outcome, when=True):
        if when:
            self.reached[outcome] += 1

    def acting_as(self, actor):
        return Client(self, actor)


class Client(BudgetCalls, ClaimCalls, EffectCalls, FactCalls, FreezeCalls, RateCalls, RecordCalls):
    def __init__(self, world, actor):
        self.world, self.actor = world, actor

    def audit(self):
        return Facts(problems=[], ok=True)
