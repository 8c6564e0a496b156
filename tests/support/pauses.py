"""Pauses a worker with SIGSTOP at a point of its own choosing."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.waiting import until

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
    until(lambda: _is_stopped(worker.pid))  # Its threads run on until one has taken the signal.
    worker.go()
    return worker


def _is_stopped(pid):
    if (status := Path(f"/proc/{pid}/status")).exists():
        return "(stopped)" in status.read_text()
    return b"T" in subprocess.check_output(["ps", "-o", "stat=", "-p", str(pid)])


def resumed(worker):
    worker.signal(signal.SIGCONT)
    return worker
