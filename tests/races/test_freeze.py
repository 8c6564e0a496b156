"""Once `freeze` has returned, nothing more is granted."""

import pytest

import earmark
from tests.support.processes import set_off
from tests.support.spenders import committed_ids, merged, spend_until_refused
from tests.support.stalls import Gate
from tests.support.stores import on_postgres
from tests.support.waiting import in_background, until


def test_busy_workers_get_nothing_more_and_still_settle(url, lead, processes):
    for root in ("a", "b"):
        lead.envelopes.set(root)
    paths = ["a", "b", lead.delegate("a", "sub", 10**6).path] * 2
    workers = [processes.start(spend_until_refused, url, path) for path in paths]
    set_off(workers)
    until(lambda: len({event.pid for event in lead.journal(kind="hold")}) == len(workers))

    lead.freeze("*")
    granted_by_then = sorted(hold.id for hold in lead.holds.list(limit=None))

    assert merged(worker.result() for worker in workers) == granted_by_then
    assert committed_ids(lead) == granted_by_then
    [frozen] = lead.journal(kind="freeze.set")
    assert lead.journal(after=frozen.cursor, kind="hold.reserved") == []


@on_postgres
@pytest.mark.parametrize("path", ["team", "team/sub"])
def test_freeze_waits_for_a_grant_in_flight(url, lead, path):
    lead.envelopes.set("team")
    lead.delegate("team", "sub", 10)

    def freeze_and_look():
        lead.freeze("team")
        return [hold.id for hold in lead.holds.list(state="held")]

    with earmark.connect(url, actor="slow") as slow:
        slow.reserve(path, 1).release()
        with Gate(url, "slow") as gate:
            grant = in_background(slow.reserve, path, 1)
            until(gate.waiting)
            seen = in_background(freeze_and_look)
            until(lambda: seen.done() or gate.waiting() == 2)

        assert seen.result() == [grant.result().id]
