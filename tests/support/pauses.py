"""Pauses a worker with SIGSTOP at a point of its own choosing."""

import signal

import pytest

needs_sigstop = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="No SIGSTOP here.")


def wait_for_pause(parent, em):
    """Line up with no transaction open. A heartbeat caught in one would keep its lock."""
    pool = em._link.engine._pool
    pool.before_fork()
    parent.line_up()
    pool.after_fork(in_child=False)


def paused(worker):
    worker.wait_until_ready()
    worker.signal(signal.SIGSTOP)
    worker.go()
    return worker


def resumed(worker):
    worker.signal(signal.SIGCONT)
    return worker
