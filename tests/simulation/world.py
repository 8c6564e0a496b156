"""One history: a store, a few processes, a provider and the weather, all from one seed."""

import gc
import logging
import random
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from itertools import accumulate, count
from pathlib import Path
from types import SimpleNamespace

from tests.model.lines import ACTORS
from tests.simulation.checker.whole import Checker
from tests.simulation.clock import Clock
from tests.simulation.moves import access, budgets, effects, planning, shared
from tests.simulation.processes import Process
from tests.simulation.provider import Provider
from tests.simulation.scheduler import Scheduler
from tests.simulation.stand_ins import standing_in
from tests.simulation.store import Store
from tests.simulation.story import Story
from tests.simulation.weather import Weather
from tests.support.postgres import memory_folder

OPERATIONS_PER_HISTORY = 600
_THEMES = (budgets, planning, effects, shared, access)
_MACHINES = ("north", "south")
_LONGEST_HISTORY_SECONDS = 3600
_SETTLING_SECONDS = 12


def simulate(seed, *, tell=False):
    """Returns the world as it ended, with `failure` set if a guarantee broke."""
    with _undisturbed():  # Outlasts the world, which one young collection then frees.
        return _outcome(seed, tell)


def _outcome(seed, tell):
    with tempfile.TemporaryDirectory(dir=memory_folder()) as folder:
        world = World(seed, Path(folder), tell)
        with standing_in(world), closing(world.store.tables), closing(world.scheduler):
            try:
                world.scheduler.run(world.direct)
            except Exception as error:
                world.failure = error
            return SimpleNamespace(
                seed=seed,
                operations=world.operations,
                reached=world.reached.copy(),
                failure=world.failure,
                story=world.story and "\n".join(world.story.lines),
            )


@contextmanager
def _undisturbed():
    """A collection could end a dropped claim's heartbeat at a different step in each run."""
    gc.disable()
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        gc.enable()


class World:
    def __init__(self, seed, folder, tell):
        self.dice = dice = random.Random(seed)
        self.folder, self.scheduler = folder, Scheduler()
        self.story = Story(self.scheduler, folder) if tell else None
        self.clock, self.weather = Clock(self.scheduler, dice), Weather(self)
        self.store = Store(self, whole_file=dice.random() < 0.2)
        self.provider = Provider(self)
        self.checker = Checker(self)
        lists = ("delegations", "holds", "claims", "requests", "tokens", "secrets")
        self.board = SimpleNamespace(jobs={}, numbers=count(1), **{name: [] for name in lists})
        """What agents tell each other outside earmark."""
        self.processes, self.started = [], 0
        self.operations, self.reached, self.failure = 0, Counter(), None
        self.thinking_time = dice.choice([0.005, 0.05, 0.3])
        self.share_of_tokens = dice.choice([0, 0.1, 0.3])
        # An even mix would rarely pile up any one kind of state, or let two of a kind race.
        weights = {}
        for theme in _THEMES:
            favour = dice.choice([0.1, 1, 1, 5])
            for move, weight in theme.MOVES.items():
                weights[move] = favour * weight * dice.choice([0.2, 1, 1, 4])
        self._moves, self._odds = list(weights), list(accumulate(weights.values()))

    def next_move(self):
        return self.dice.choices(self._moves, cum_weights=self._odds)[0]

    def wants_more(self):
        return self.operations < OPERATIONS_PER_HISTORY

    def note(self, what, *details):
        self.reached[what] += 1
        self.log(what, *details)

    def log(self, *words):
        if self.story:
            self.story.add(*words)

    def log_call(self, function, arguments, options):
        if self.story:
            self.story.add_call(function, arguments, options)

    def decided(self, decisions, now):
        for decision in decisions:
            decision.now = now
            if self.story and decision.request:
                self.story.add_decision(decision)
            try:
                self.checker.decided(decision)
            except Exception as error:  # The engine would take it for a failure of the store.
                self.scheduler.fail(error)

    def direct(self):
        chances, dice = self.weather.chances, self.dice
        self.log("whole-file lock" if self.store.whole_file else "named locks", chances)
        self.weather.clear_up()
        self._as_operator(_MACHINES[0], self._set_up)
        self.weather.chances = chances
        for _ in range(dice.randint(2, 4)):
            Process(self, dice.choice(_MACHINES), dice.choice([1, 2, 2, 3, 5, 5, 24])).start()
        self._wait_while(self.wants_more)
        self.weather.clear_up()
        self._wait_while(lambda: any(process.at_work for process in self.processes))
        self.scheduler.wait(_SETTLING_SECONDS)
        closing = [self.scheduler.spawn(each.link.close, each, "main") for each in self.processes]
        self._wait_while(lambda: not all(task.dead for task in closing))
        for machine in _MACHINES:
            self._as_operator(machine, lambda em: None)  # Connecting delivers what was kept.
        self.clock.catch_up()
        self.scheduler.wait(_SETTLING_SECONDS)
        self._as_operator(_MACHINES[0], self.checker.at_the_end)

    def _set_up(self, em):
        for theme in _THEMES:
            theme.set_up(self, em.acting_as(ACTORS[0]))

    def _as_operator(self, machine, work):
        def run():
            with process.connect() as em:
                work(em)

        process = Process(self, machine, agents=0)
        task = self.scheduler.spawn(run, process, "operator")
        self._wait_while(lambda: not task.dead)

    def _wait_while(self, is_busy):
        while is_busy():
            in_time = self.scheduler.now < _LONGEST_HISTORY_SECONDS
            self.checker.require(in_time, 4, "A call has neither returned nor raised.")
            self.scheduler.wait(0.1)
