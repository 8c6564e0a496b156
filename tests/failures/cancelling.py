"""The moments at which an `await` can be cancelled."""

import asyncio

import pytest

import earmark
from tests.support.stalls import stalled_commits
from tests.support.waiting import until


async def started(awaitable):
    task = asyncio.ensure_future(awaitable)
    await asyncio.sleep(0)
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def cancel_in_the_queue(em, lead, call):
    with stalled_commits() as wait_for_stall:
        ahead = await started(em.reserve("nowhere", 1))
        wait_for_stall()
        await cancel(await started(call))
    with pytest.raises(earmark.NotFound):
        await ahead


async def cancel_in_the_store(em, lead, call):
    with stalled_commits() as wait_for_stall:
        task = await started(call)
        wait_for_stall()
        await cancel(task)


async def cancel_after_the_commit(em, lead, call):
    before = lead.journal()
    task = await started(call)
    until(lambda: lead.journal() != before)  # Blocks the loop, so the task can't hear of it.
    await cancel(task)


MOMENTS = [cancel_in_the_queue, cancel_in_the_store, cancel_after_the_commit]
