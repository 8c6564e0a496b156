"""A reader that follows the journal by cursor skips nothing."""

from contextlib import suppress

import earmark
from tests.support.processes import set_off
from tests.support.spenders import spend_until_refused
from tests.support.stalls import Gate
from tests.support.stores import on_postgres
from tests.support.waiting import in_background, once_available, until


def read_on(em, seen):
    seen += em.journal(after=seen[-1].cursor if seen else None)
    return seen


@on_postgres
def test_an_earlier_cursor_that_commits_later_is_not_skipped(url, lead):
    for root in ("a", "b"):
        lead.envelopes.set(root)
    seen = lead.journal()
    with (
        earmark.connect(url, actor="slow") as slow,
        once_available(earmark.connect, url, actor="follower", timeout=0.5) as follower,
    ):
        with Gate(url, "slow") as gate:
            earlier = in_background(slow.reserve, "a", 1)
            until(gate.waiting)
            later = lead.reserve("b", 1)
            with suppress(earmark.Unavailable):  # It may wait, or stop short of the gap.
                read_on(follower, seen)
        ids = [earlier.result().id, later.id]
        once_available(read_on, follower, seen)

    assert seen == lead.journal()
    assert [event.data["id"] for event in seen[-2:]] == ids


def test_a_follower_keeps_up_with_writers_on_several_trees(url, lead, processes):
    roots = ["a", "b", "c", "d"]
    for root in roots:
        lead.envelopes.set(root, cap=60)
    workers = [processes.start(spend_until_refused, url, root) for root in roots]
    set_off(workers)
    done = in_background(lambda: [len(worker.result()) for worker in workers])

    seen = []
    while not done.done():
        read_on(lead, seen)

    assert done.result() == [60] * 4
    assert read_on(lead, seen) == lead.journal()
