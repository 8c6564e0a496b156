"""Calls keep coming during a stall, so that the oldest of them time out one by one."""

import asyncio
import threading
import time
from contextlib import ExitStack

import psycopg
import pytest

import earmark
from earmark._core.client.remote.channel import Channel
from earmark._core.engine.jobs import Job, fail, finish
from earmark._core.engine.lanes import Lane
from earmark._core.stores.base import Interrupted
from earmark._core.stores.postgres.connection import lock_id
from tests.support.servers import serving
from tests.support.stalls import stalled_commits
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import WAIT_SECONDS, in_background, until

TEAM = [lock_id("budget:team")]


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


class TimedOutLane:
    """Its first batch times out once the jobs are queued. Each later one calls `during`."""

    def __init__(self, seconds_left, during):
        self.jobs = {name: Job(name, None) for name in seconds_left}
        self.batches, self._during, self._queued = [], during, threading.Event()
        self._seconds_left = seconds_left
        self.lane = Lane(self._run, self._still_wanted, waits_for_locks=True)

    def run(self):
        self.lane.add(Job("first", None))
        until(lambda: self.batches)
        for job in self.jobs.values():
            self.lane.add(job)
        self._queued.set()
        self.lane.drain()
        return self.batches[1:]

    def _run(self, jobs, lane):
        self.batches.append([job.command for job in jobs])
        if len(self.batches) > 1:
            self._during(self)
            return finish(jobs)
        self._queued.wait()
        for name, seconds in self._seconds_left.items():
            self.jobs[name].deadline = time.monotonic() + seconds
        jobs[0].trouble = "a lock is taken"
        return lane.retry_with_more_time(jobs)

    def _still_wanted(self, jobs):
        for job in jobs:
            if not job.finished and job.is_given_up(time.monotonic()):
                fail([job], TimeoutError(job.trouble))
        return [job for job in jobs if not job.finished]


def test_a_job_that_is_passed_over_times_out_meanwhile_and_is_told_the_cause():
    lane = TimedOutLane(
        {"old": 0.1, "new": 60}, lambda lane: until(lambda: lane.jobs["old"].finished)
    )

    assert lane.run() == [["new"]]
    assert str(lane.jobs["old"].error) == "a lock is taken"


def test_jobs_that_were_passed_over_come_next_in_their_order(monkeypatch):
    monkeypatch.setattr("earmark._core.engine.backlog._LEAST_SECONDS", 100)
    lane = TimedOutLane({"a": 61, "new": 200, "b": 60, "newer": 300}, lambda lane: None)

    assert lane.run() == [["new", "newer"], ["a", "b"]]


def test_the_job_with_the_most_time_is_never_passed_over(monkeypatch):
    monkeypatch.setattr("earmark._core.engine.backlog._LEAST_SECONDS", 100)

    assert TimedOutLane({"a": 60, "b": 61}, lambda lane: None).run() == [["b"], ["a"]]
