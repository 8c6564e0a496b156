"""Calls keep coming during a stall, so that the oldest of them time out one by one."""

import asyncio
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

import earmark
from earmark._budgets.settling import Commit
from earmark._core.client.remote.channel import Channel
from earmark._core.engine import backlog
from earmark._core.engine.jobs import Job
from earmark._core.freezes import Thaw
from earmark._core.stores.base import Interrupted
from earmark._core.stores.postgres.connection import lock_id
from tests.support.servers import serving
from tests.support.stalls import stalled_commits
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import WAIT_SECONDS, in_background

TEAM = [lock_id("budget:team")]
THAW, COMMIT = Thaw("team"), Commit("h_1", None, 1)


def recovers(end_stall, url, **options):
    """Whether a steady stream of calls gets a grant again, once some have timed out in a stall."""

    async def main():
        async with earmark.aconnect(url, **options) as em:
            em._link.engine.timeout = 1
            outcomes, calls = [], []

            async def reserve():
                try:
                    outcomes.append((await em.reserve("team", 1)).state)
                except earmark.Unavailable:
                    outcomes.append("timed out")

            async def stream(is_enough):
                give_up_at = time.monotonic() + WAIT_SECONDS
                while not is_enough() and time.monotonic() < give_up_at:
                    calls.append(asyncio.create_task(reserve()))
                    await asyncio.sleep(0.005)
                return is_enough()

            assert await stream(lambda: len(outcomes) >= 20)
            assert set(outcomes) == {"timed out"}
            end_stall()
            has_recovered = await stream(lambda: "held" in outcomes)
            await asyncio.gather(*calls)
            return has_recovered

    return asyncio.run(main())


@on_postgres
def test_a_backlog_gets_a_busy_lock(url, lead):
    def take_turns():
        with psycopg.connect(url, autocommit=True) as db:
            while not over.is_set():
                db.execute("SELECT pg_advisory_xact_lock(%s), pg_sleep(0.1)", TEAM)

    lead.envelopes.set("team", cap=10**6)
    over = threading.Event()
    with ExitStack() as cleanup, psycopg.connect(url, autocommit=True) as stuck:
        stuck.execute("SELECT pg_advisory_lock(%s)", TEAM)
        for _ in range(3):
            cleanup.callback(in_background(take_turns).result)
        cleanup.callback(over.set)
        assert recovers(stuck.close, url, actor="backlog")


@on_sqlite
def test_a_backlog_gets_answers_from_a_slow_server(url, lead, monkeypatch):
    def exchange(channel, calls, seconds, *, reads):
        if not reads and not (is_back.is_set() and seconds > 1.3):  # A reply takes that long.
            time.sleep(min(seconds, 0.1))
            raise Interrupted("it timed out")
        return real(channel, calls, seconds, reads=reads)

    lead.envelopes.set("team", cap=10**6)
    real, is_back = Channel.exchange, threading.Event()
    monkeypatch.setattr(Channel, "exchange", exchange)
    with serving(url) as server:
        assert recovers(is_back.set, server.url, token=server.token)


@on_sqlite
def test_calls_that_time_out_leave_one_thread_in_the_queue_for_a_file(url, lead):
    def queued():
        return {each for each in threading.enumerate() if each.name == "earmark-turn"}

    lead.envelopes.set("team", cap=10)
    with earmark.connect(url, actor="other") as other:
        with stalled_commits() as wait_for_stall:
            holder = in_background(lead.reserve, "team", 1)
            wait_for_stall()
            before, other._link.engine.timeout = queued(), 0.05
            for _ in range(10):
                with pytest.raises(earmark.Unavailable):
                    other.reserve("team", 1)
            assert len(queued() - before) == 1
        other._link.engine.timeout = WAIT_SECONDS
        assert holder.result().amount + other.reserve("team", 9).amount == 10


@pytest.fixture
def after_timeouts(monkeypatch):
    """The seconds that a job has left once so many tries have timed out, and others have not."""
    monkeypatch.setattr(backlog, "time", SimpleNamespace(monotonic=lambda: 0))

    def seconds_left(timeouts, command, left, timeout=10, answers=0, started=None):
        state, expired, job = backlog.Backlog(), Job(command, None), Job(command, None)
        expired.trouble, expired.started, expired.timeout = "a lock is taken", -10, 10
        job.deadline, job.timeout = left, timeout
        job.started = left - timeout if started is None else started
        for _ in range(timeouts):
            state.note_failure([expired])
        for _ in range(answers):
            state.note_answer()
        state.make_time([job])
        assert job.deadline == left or job.trouble == expired.trouble
        return job.deadline

    return seconds_left


@pytest.mark.parametrize("timeouts, needed", [(1, 0.25), (2, 0.5), (4, 2), (50, 2)])
def test_a_call_that_is_short_of_time_ends_and_spend_gets_longer(after_timeouts, timeouts, needed):
    assert after_timeouts(timeouts, THAW, left=needed) == needed
    assert after_timeouts(timeouts, THAW, left=0.9 * needed) == 0
    assert after_timeouts(timeouts, COMMIT, left=0.9 * needed) == needed


def test_spend_that_has_timed_out_gets_no_more_time(after_timeouts):
    assert after_timeouts(4, COMMIT, left=0) == 0


def test_spend_gets_two_seconds_beyond_its_timeout_in_all(after_timeouts):
    assert after_timeouts(4, COMMIT, left=0.1, started=-11.5) == 0.5


def test_a_call_that_came_after_the_last_timeout_has_its_whole_time(after_timeouts):
    assert after_timeouts(4, THAW, left=0.1, started=0.01) == 0.1


def test_a_call_always_has_half_of_its_timeout(after_timeouts):
    assert after_timeouts(4, THAW, left=0.5, timeout=1) == 0.5


def test_calls_have_their_whole_time_again_once_the_store_answers(after_timeouts):
    assert after_timeouts(4, THAW, left=0.1, answers=3) == 0
    assert after_timeouts(4, THAW, left=0.1, answers=4) == 0.1
