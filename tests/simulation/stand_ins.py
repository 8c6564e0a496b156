"""Gives earmark's own modules the simulation's time, threads, chance and disk.

Everything between a public call and the store is the real code.
"""

import errno
import os
import queue
import random
import secrets
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from greenlet import getcurrent

from earmark._client import heartbeat, link, spool, transport
from earmark._engine import batch, engine
from tests.simulation import threads
from tests.simulation.witness import WitnessedBatch, WitnessedEngine, WitnessedTransaction

_LAYERS = ("earmark._client.", "earmark._engine.", "earmark._values.secrets")
_ABSENT = object()


class _OrderedSet(dict):
    """A set of weak references would be walked in the order of their addresses."""

    def add(self, item):
        self[item] = None

    def discard(self, item):
        self.pop(item, None)


@contextmanager
def standing_in(world):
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
    stand_ins = {
        id(time): SimpleNamespace(
            monotonic=lambda: scheduler.now,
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
    for module in [module for name, module in sys.modules.items() if name.startswith(_LAYERS)]:
        for name, value in vars(module).items():
            if isinstance(value, random.Random):
                yield module, name, dice
            elif id(value) in stand_ins:
                yield module, name, stand_ins[id(value)]


def _seams(world):
    def fsync(descriptor):
        if world.weather.strikes("full local disk"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    yield spool, "os", SimpleNamespace(environ=os.environ, fsync=fsync)
    yield spool, "sync_folder", lambda folder: None
    yield heartbeat, "set", _OrderedSet
    yield link, "handler_may_strike", lambda: getcurrent().process.hands_over
    yield transport, "store_at", lambda url: world.store
    yield transport, "Engine", partial(WitnessedEngine, world)
    yield engine, "Batch", WitnessedBatch
    yield batch, "Transaction", WitnessedTransaction
