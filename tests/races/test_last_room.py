"""Many ask at once for room that only some can have."""

import threading
from collections import Counter

import pytest

import earmark
from tests.support.spenders import committed_ids, merged, outcome, spend_all, spend_until_refused
from tests.support.waiting import in_background

ROUNDS = 10


def reserve_one_each_round(parent, url, actor):
    outcomes = []
    with earmark.connect(url, actor=actor) as em:
        for round in range(ROUNDS):
            parent.line_up()
            outcomes.append(outcome(em.reserve, f"round-{round}", 1))
    return outcomes


def by_round(results):
    return [Counter(outcomes) for outcomes in zip(*results, strict=True)]


def test_four_reserves_with_room_for_three(url, lead, processes):
    for round in range(ROUNDS):
        lead.envelopes.set(f"round-{round}", cap=50)
        lead.book(f"round-{round}", 47)

    results = processes.race(reserve_one_each_round, [(url, f"a{n}") for n in range(4)], ROUNDS)

    assert by_round(results) == [{"granted": 3, "NoRoom": 1}] * ROUNDS
    assert len(lead.holds.list(state="held")) == 3 * ROUNDS


def test_an_actor_never_seen_before_gets_one_hold(url, lead, processes):
    for round in range(ROUNDS):
        lead.envelopes.set(f"round-{round}", limits=[earmark.Limit(1, per_actor=True)])

    results = processes.race(reserve_one_each_round, [(url, "newcomer")] * 8, ROUNDS)

    assert by_round(results) == [{"granted": 1, "NoRoom": 7}] * ROUNDS
    assert len(lead.holds.list(state="held")) == ROUNDS


def test_workers_in_one_delegation_spend_exactly_its_amount(url, lead, processes):
    lead.envelopes.set("team", cap=1000)
    sub = lead.delegate("team", "pool", 80)

    ids = merged(processes.race(spend_until_refused, [(url, sub.path)] * 6))

    assert len(ids) == 80
    assert committed_ids(lead) == ids
    assert lead.status("team").spent == 80


@pytest.mark.parametrize("shared", [True, False], ids=["one client", "a client each"])
def test_many_threads_spend_exactly_the_cap(url, lead, shared):
    cap, threads = (600, 48) if shared else (80, 8)
    lead.envelopes.set("team", cap=cap)
    start = threading.Barrier(threads)

    def spend(actor):
        with lead.acting_as(actor) if shared else earmark.connect(url, actor=actor) as em:
            start.wait()
            ids = spend_all(em, "team")
            assert em.status("team").available == 0
            return ids

    futures = {f"thread-{n}": in_background(spend, f"thread-{n}") for n in range(threads)}
    actors = {id: actor for actor, future in futures.items() for id in future.result()}

    assert len(actors) == cap
    assert committed_ids(lead) == sorted(actors)
    assert {hold.id: hold.actor for hold in lead.holds.list()} == actors
