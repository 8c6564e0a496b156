"""Who waits for whom."""

import asyncio
import time

import earmark
from tests.support.spenders import spend_all, spend_one
from tests.support.stalls import Gate, before_each_commit
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import in_background, until


def write_without_a_break(parent, url):
    with earmark.connect(url, actor="writer") as em:
        parent.line_up()
        # As on a slow disk: the others are then waiting, rather than short of a processor.
        with before_each_commit(lambda: time.sleep(0.004)):
            return len(spend_all(em, "team"))


@on_sqlite
def test_every_writer_of_a_file_gets_turns(url, lead, processes):
    lead.envelopes.set("team", cap=160)

    counts = processes.race(write_without_a_break, [(url,)] * 4)

    assert sum(counts) == 160
    assert min(counts) >= 10, counts  # A quarter of an even share.


@on_postgres
def test_workers_in_two_delegations_do_not_wait_for_each_other(url, lead):
    lead.envelopes.set("team", cap=100)
    with earmark.connect(url, actor="slow") as slow:
        for em, name in [(slow, "a"), (lead, "b")]:
            # After its first hold there, a client takes only the delegation's lock.
            spend_one(em, lead.delegate("team", name, 50).path)

        with Gate(url, "slow") as gate:
            stuck = in_background(spend_one, slow, "team/a")
            until(gate.waiting)
            free = in_background(spend_one, lead, "team/b")
            until(lambda: free.done() or gate.waiting() == 2)
            assert free.done()
            assert not stuck.done()

        assert stuck.result() != free.result()
    assert lead.status("team").spent == 4


@on_postgres
def test_a_locked_tree_does_not_hold_up_another_in_the_same_process(url, lead):
    for root in ("locked", "free"):
        lead.envelopes.set(root)

    async def main(slow):
        async with earmark.aconnect(url, actor="waiter") as em:

            async def reserve(root):
                return (await em.reserve(root, 1)).envelope

            with Gate(url, "slow") as gate:
                holder = in_background(slow.reserve, "locked", 1)
                until(gate.waiting)
                tasks = [asyncio.create_task(reserve(root)) for root in ["locked", "free"] * 4]
                assert await asyncio.gather(*tasks[1::2]) == ["free"] * 4
                assert await reserve("free") == "free"
                assert not any(task.done() for task in [holder, *tasks[::2]])
            assert await asyncio.gather(*tasks[::2]) == ["locked"] * 4

    with earmark.connect(url, actor="slow") as slow:
        asyncio.run(main(slow))
    assert [lead.status(root).reserved for root in ("locked", "free")] == [5, 5]
