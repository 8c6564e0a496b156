"""Several ask for one key at once."""

import pytest

import earmark
from tests.support.spenders import outcome
from tests.support.stalls import Gate
from tests.support.stores import on_postgres
from tests.support.waiting import in_background, until

ROUNDS = 15


def claim_each_key(parent, url, envelope):
    outcomes = []
    with earmark.connect(url, actor="worker") as em:
        for round in range(ROUNDS):
            parent.line_up()
            outcomes.append(outcome(em.reserve, envelope, 1, key=f"job-{round}"))
    return outcomes


def retry_one_job(parent, url):
    with earmark.connect(url, actor="worker") as em:
        parent.line_up()
        hold = em.reserve("team", 5, key="job")
        return hold.attempt, hold.replayed, hold.id


@pytest.mark.parametrize("kind", ["envelopes", "delegations"])
def test_two_sub_envelopes_get_one_hold_and_one_conflict(url, lead, processes, kind):
    lead.envelopes.set("team", cap=100)
    for name in "ab":
        if kind == "envelopes":
            lead.envelopes.set(f"team/{name}", cap=50)
        else:
            lead.delegate("team", name, 50)

    results = processes.race(claim_each_key, [(url, "team/a"), (url, "team/b")], ROUNDS)

    rounds = [sorted(pair) for pair in zip(*results, strict=True)]
    assert rounds == [["KeyConflict", "granted"]] * ROUNDS
    held = [lead.status(path).reserved for path in ("team/a", "team/b")]
    assert held == [outcomes.count("granted") for outcomes in results]


@on_postgres
def test_a_key_that_is_not_yet_committed_elsewhere_is_a_conflict(url, lead):
    lead.envelopes.set("team", cap=100)
    with earmark.connect(url, actor="slow") as slow:
        for em, name in [(slow, "a"), (lead, "b")]:
            # After its first hold there, a client takes only the delegation's lock.
            em.reserve(lead.delegate("team", name, 50).path, 1).release()

        with Gate(url, "slow") as gate:
            first = in_background(outcome, slow.reserve, "team/a", 1, key="job")
            until(gate.waiting)
            second = in_background(outcome, lead.reserve, "team/b", 1, key="job")
            until(lambda: gate.waiting() == 2)

        assert (first.result(), second.result()) == ("granted", "KeyConflict")
    assert [hold.envelope for hold in lead.holds.list(state="held")] == ["team/a"]


def test_retries_at_once_share_one_hold(url, lead, processes):
    lead.envelopes.set("team", cap=5)

    results = processes.race(retry_one_job, [(url,)] * 6)

    [hold] = lead.holds.list()
    assert sorted(results) == [(attempt, attempt > 1, hold.id) for attempt in range(1, 7)]
    assert lead.status("team").reserved == 5
