"""A simulated process: one real client, the agents that share it, and a disk that outlives it."""

from functools import partial

from earmark import Client, Unavailable
from earmark._client.link import Link
from earmark._engine.engine import Engine
from tests.simulation.agents import Agent

TIMEOUT_SECONDS = 2


class Process:
    def __init__(self, world, machine, agents):
        self._world, self._machine, self._agents = world, machine, agents
        world.started += 1
        self.pid = world.started
        self.is_dead, self.paused_until = False, 0.0
        self.hands_over = world.dice.random() < 0.4
        """Whether only workers run its batches, as under asyncio or with a signal handler."""
        self.link = None
        self.at_work = agents

    def start(self, delay=0.0):
        self._world.processes.append(self)
        self._world.scheduler.spawn(self._main, self, "main", delay)

    def connect(self):
        link = Link("simulation", TIMEOUT_SECONDS)
        link._host, link._pid = self._machine, self.pid
        link.spool.folder = self._world.folder / self._machine
        link.open()
        self.link = link
        return Client(link, "operator")

    def serve(self, job):
        """Decide another client's request, as a server would."""
        if self.link is not None:
            submit = partial(Engine.submit, self.link.engine, job, may_block=False)
            delay = self._world.dice.choice([0, 0, 0.002, 0.05])
            self._world.scheduler.spawn(submit, self, "server", delay)

    def crash(self):
        world = self._world
        self.is_dead = True
        world.processes.remove(self)
        world.store.end_transactions(self)
        Process(world, self._machine, self._agents).start(delay=world.dice.choice([0.01, 0.5, 3]))

    def _main(self):
        while self.link is None:
            try:
                self.connect()
            except Unavailable:
                self._world.scheduler.wait(0.2)
        for number in range(self._agents):
            self._world.scheduler.spawn(self._run_agent, self, f"agent {number}")

    def _run_agent(self):
        Agent(self._world, self).run()
        self.at_work -= 1
