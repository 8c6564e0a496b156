"""Costly commands don't keep other trees and tokens waiting, and each tree keeps its order."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

import earmark
from earmark._budgets.holds import Reserve
from earmark._budgets.metered import accrual
from earmark._core.engine import batch
from tests.support.http_api import HttpApi
from tests.support.stalls import in_one_batch, stalled_commits
from tests.support.stores import on_sqlite
from tests.support.waiting import in_background, until

COSTLY = 12


@pytest.fixture
def lead(ledger, server, monkeypatch):
    monkeypatch.setattr(batch, "SLICE_SECONDS", 0)  # So each command takes a whole slice.
    em = ledger.connect("lead")
    for tree in ("gpu", "other"):
        em.envelopes.set(tree, cap=1000, period="day")
    yield em
    assert em.audit().problems == []


def count_transactions(em):
    begun, pool = [], em._link.engine._pool
    use, pool.use = pool.use, lambda *work: begun.append(work) or use(*work)
    return begun


def granted_before_the_booking(lead):
    events = [each.kind for each in lead.journal() if each.kind.startswith(("metered.", "spend."))]
    assert events.count("metered.reserved") == COSTLY
    return events.index("spend.booked")


@pytest.mark.parametrize("neighbour", ["another tree", "another token"])
def test_a_batch_of_long_runs_lets_a_later_call_in(server, lead, neighbour):
    run = {"envelope": "gpu", "per_hour": 1, "max_runtime": "30d", "reaper": "r"}
    token, tree = server.token, "other"
    if neighbour == "another token":
        token, tree = lead.tokens.create("b", "spend:gpu").token, "gpu"
    main = server.context.ledger.link.engine._main
    with closing(HttpApi(server.url, server.token)) as api:
        with stalled_commits() as wait_for_stall:
            runs = in_background(api.batch, *[{"op": "metered/reserve", "args": run}] * COSTLY)
            wait_for_stall()
            until(lambda: len(main) + len(main._running) == COSTLY)
            book = {"envelope": tree, "amount": 1}
            booking = in_background(api.with_token(token).answer, "book", book)
            until(lambda: len(main) + len(main._running) == COSTLY + 1)
        assert all("problem" not in each for each in runs.result().json()["answers"])
        booking.result()
    assert granted_before_the_booking(lead) <= 2


def test_a_batch_that_has_had_its_time_commits(ledger, lead):
    """So another process gets the store: each command here was a transaction of its own."""

    async def main():
        async with await earmark.aconnect(ledger.url, actor="a") as em:
            transactions = count_transactions(em)
            return transactions, await in_one_batch(em, [em.reserve("gpu", 300) for _ in range(5)])

    transactions, outcomes = asyncio.run(main())
    assert [isinstance(each, earmark.NoRoom) for each in outcomes] == [False] * 3 + [True] * 2
    assert len(transactions) >= 6


def test_hours_that_are_due_are_booked_a_slice_at_a_time(lead, clock, monkeypatch):
    monkeypatch.setattr(accrual, "_AT_ONCE", 1)
    for _ in range(4):
        lead.metered.reserve("gpu", per_hour=1, max_runtime="5h", reaper="r")
    clock.advance("2h")
    transactions = count_transactions(lead)
    lead.reserve("gpu", 1)
    assert len(transactions) >= 4


def test_no_grant_overtakes_a_commit_whose_tree_is_unknown(ledger, lead):
    holds = [lead.reserve("gpu", 1).id for _ in range(3)]

    async def main():
        async with await earmark.aconnect(ledger.url, actor="lead") as em:
            commits = [em.commit(id, 333) for id in holds]
            return await in_one_batch(em, [*commits, em.reserve("gpu", 2)])

    assert isinstance(asyncio.run(main())[-1], earmark.NoRoom)


@on_sqlite
def test_a_slow_rule_gets_both_its_chores_in_one_batch(ledger, monkeypatch):
    """Else it would wait for good in a tree where the first falls due again and again."""
    em, elapsed, answer = ledger.connect("agent"), [0], batch._answer
    em.envelopes.set("p", cap=10, period="day")
    em.delegate("p", "worker", 1, ttl="9d")
    em.reserve("p", 1, ttl="1h")
    ledger.clock.advance("1d")
    tries = []

    def slowly(job, tx):
        elapsed[0] += 1
        tries.extend([tx._space] if isinstance(job.command, Reserve) else [])
        return answer(job, tx)

    monkeypatch.setattr(batch, "time", SimpleNamespace(monotonic=lambda: elapsed[0]))
    monkeypatch.setattr(batch, "_answer", slowly)
    em.reserve("p", 1)
    assert tries == [tries[0]] * 3
