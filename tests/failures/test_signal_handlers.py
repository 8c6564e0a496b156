"""A signal's handler calls earmark, or raises, at some moment of a call in the main thread."""

import logging
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

import earmark

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs POSIX timers.")


class TimeLimit(Exception):
    pass


def book_from_a_handler(parent, url):
    booked = []
    with earmark.connect(url, actor="agent") as em:
        signal.signal(signal.SIGALRM, lambda *_: booked.append(em.book("alarms", 1)))
        for count in range(1, 31):
            signal.setitimer(signal.ITIMER_REAL, 0.0003 * count)
            while len(booked) < count:
                em.reserve("team", 1).commit(1)
        em.sweep()


def test_a_handler_can_use_the_client_that_it_struck(url, lead, processes):
    lead.envelopes.set("team")
    lead.envelopes.set("alarms")

    processes.start(book_from_a_handler, url).result()

    assert lead.status("alarms").spent == 30


def raise_from_a_handler(parent, url):
    def strike(*_):
        raise TimeLimit

    logging.disable(logging.WARNING)
    signal.signal(signal.SIGALRM, strike)
    dice, endings = random.Random(1), Counter()
    with earmark.connect(url, actor="agent") as em:
        em.book("team", 1)
        for _ in range(60):
            with suppress(TimeLimit):
                try:
                    signal.setitimer(signal.ITIMER_REAL, dice.uniform(0.0002, 0.002))
                    em.book("team", 1)
                    time.sleep(1)
                    endings["swallowed"] += 1
                except earmark.EarmarkError as error:
                    endings[type(error).__name__] += 1
    return endings


def test_a_handlers_exception_reaches_the_caller_as_it_is(url, lead, processes):
    lead.envelopes.set("team")

    assert processes.start(raise_from_a_handler, url).result() == {}
    assert lead.audit().problems == []
