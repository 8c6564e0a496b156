"""Gives earmark's own modules the simulation's time, threads, chance and disk.

Everything between a public call and the store is the real code.
"""

import errno
import os
import queue
import random
import re
import secrets
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import httpx2
from greenlet import getcurrent

from earmark._core.client import async_driver, heartbeat, link, spool, transport
from earmark._core.client.remote import channel
from earmark._core.client.remote import transport as remote
from earmark._core.engine import batch, engine, guesses
from earmark._features.bills import client as bills
from earmark._http import app, cards
from tests.simulation import threads
from tests.simulation.network import HttpClient
from tests.simulation.witness import (
    WitnessedBatch,
    WitnessedEngine,
    WitnessedRemote,
    WitnessedTransaction,
    WitnessedWorkspace,
)

_SIMULATED = re.compile(r"earmark\..*(client|engine|metered|secrets|_http|maintenance)")
_LOADED_LATE = (async_driver,)
"""earmark imports these on first use, which would be after the others have got their fakes."""
_ABSENT = object()


class _OrderedSet(dict):
    """A set of weak references would be walked in the order of their addresses."""

    def add(self, item):
        self[item] = None

    def discard(self, item):
        self.pop(item, None)


class _OpenGate:
    """Stripe's library checks a signature against the real clock."""

    def __init__(self, ledger):
        pass

    async def verify(self, *message):
        pass

    secret = verify


@contextmanager
def faking_the_outside(world):
    swaps = [*_outside_world(world), *_seams(world)]
    originals = [(module, name, getattr(module, name, _ABSENT)) for module, name, _ in swaps]
    with patch.dict(os.environ, EARMARK_VAULT_KEY="simulated" * 4):
        try:
            for module, name, value in swaps:
                setattr(module, name, value)
            yield
        finally:
            for module, name, value in originals:
                delattr(module, name) if value is _ABSENT else setattr(module, name, value)


def _outside_world(world):
    scheduler, dice = world.scheduler, world.dice

    def token_hex(size):
        return dice.randbytes(size).hex()

    kinds = (threads.Lock, threads.RLock, threads.Condition, threads.Event, threads.Thread)
    fakes = {
        id(time): SimpleNamespace(
            monotonic=partial(getattr, scheduler, "now"),
            time_ns=lambda: world.clock.on_machines * 1000,
            sleep=scheduler.wait,
        ),
        id(threading): SimpleNamespace(
            **{kind.__name__: partial(kind, scheduler) for kind in kinds},
            current_thread=lambda: getattr(getcurrent(), "thread", None),
            get_ident=lambda: id(getcurrent()),
        ),
        id(queue.SimpleQueue): partial(threads.SimpleQueue, scheduler),
        id(secrets): SimpleNamespace(token_hex=token_hex, token_urlsafe=token_hex),
    }
    for module in [module for name, module in sys.modules.items() if _SIMULATED.match(name)]:
        for name, value in vars(module).items():
            if isinstance(value, random.Random):
                yield module, name, dice
            elif id(value) in fakes:
                yield module, name, fakes[id(value)]


def _seams(world):
    def fsync(descriptor):
        if world.faults.strikes("full local disk"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    yield spool, "os", SimpleNamespace(environ=os.environ, fsync=fsync)
    yield spool, "sync_folder", lambda folder: None
    yield heartbeat, "set", _OrderedSet
    yield link, "handler_may_strike", lambda: getcurrent().process.hands_over
    yield transport, "store_at", lambda url: world.store
    yield transport, "Engine", partial(WitnessedEngine, world)
    yield remote, "Remote", partial(WitnessedRemote, world)
    over_the_network = {"Client": partial(HttpClient, world.network)}
    yield channel, "httpx2", SimpleNamespace(**vars(httpx2) | over_the_network)
    yield app, "dashboard_routes", list  # It reads all its files.
    yield cards, "StripeGate", _OpenGate
    yield bills, "_read", lambda paths, options, on_progress: world.board.files[paths[0].name]
    if world.guesses_eagerly:
        yield guesses, "_SHORTEST_RUN", 1
        yield guesses, "_LONGEST_RUN", 1
    yield engine, "Batch", partial(WitnessedBatch, world)
    yield batch, "Transaction", WitnessedTransaction
    yield batch, "Workspace", WitnessedWorkspace
    yield engine, "Workspace", WitnessedWorkspace
