"""Calls keep coming while a lock stays taken, so that the oldest of them time out one by one."""

import asyncio
import threading

import pytest

import earmark
from tests.support.spenders import outcome
from tests.support.stalls import Gate, stalled_commits
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import WAIT_SECONDS, in_background, until


async def reserving(em, timeout, *arguments):
    """A task whose call has been queued. Through a server, each call has a timeout of its own."""
    em._link.engine.timeout = timeout
    task = asyncio.ensure_future(em.reserve(*arguments))
    await asyncio.sleep(0)
    return task


async def times_out(task):
    with pytest.raises(earmark.Unavailable, match="holds its lock"):
        await task


async def with_a_side_lane_busy(em, envelope):
    """The calls that come next queue up behind this one, and so share a batch."""
    ahead = await reserving(em, 1.5, envelope, 1)
    await asyncio.to_thread(until, lambda: em._link.engine._side_lanes)
    return ahead


@on_postgres
def test_a_batch_keeps_its_place_while_its_older_calls_time_out(url, lead):
    lead.envelopes.set("team", cap=3)

    async def main(slow):
        async with earmark.aconnect(url, actor="backlog") as em:
            with Gate(url, "slow") as gate:
                in_background(slow.reserve, "team", 1)
                until(gate.waiting)
                ahead = await with_a_side_lane_busy(em, "team")
                first, second, last = [
                    await reserving(em, timeout, "team", 2) for timeout in (2, 3.5, WAIT_SECONDS)
                ]
                await times_out(ahead)
                await times_out(first)
                until(lambda: gate.waiting() == 2)
                latecomer = in_background(outcome, lead.reserve, "team", 2)
                until(lambda: gate.waiting() == 3)
                await times_out(second)
                until(lambda: gate.waiting() == 3)
            return (await last).amount, latecomer.result()

    with earmark.connect(url, actor="slow") as slow:
        assert asyncio.run(main(slow)) == (2, "NoRoom")
    assert sorted(hold.actor for hold in lead.holds.list()) == ["backlog", "slow"]


@on_postgres
def test_a_batch_does_not_wait_for_a_lock_that_only_timed_out_calls_needed(url, lead):
    for root in ("team", "stuck"):
        lead.envelopes.set(root, cap=10)

    async def main(slow):
        async with earmark.aconnect(url, actor="backlog") as em:
            with Gate(url, "slow") as gate:
                in_background(slow.reserve, "stuck", 1)
                until(gate.waiting)
                ahead = await with_a_side_lane_busy(em, "stuck")
                # As when more locks are taken than there are side lanes.
                lanes = em._link.engine._side_lanes
                lanes["budget:team"] = lanes["budget:stuck"]
                stuck = [await reserving(em, timeout, "stuck", 1) for timeout in (2, 2.5)]
                free = await reserving(em, WAIT_SECONDS, "team", 2)
                for each in (ahead, *stuck):
                    await times_out(each)
                return (await free).amount

    with earmark.connect(url, actor="slow") as slow:
        assert asyncio.run(main(slow)) == 2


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
