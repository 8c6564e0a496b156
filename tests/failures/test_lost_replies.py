"""The store commits, and its answer never arrives."""

import asyncio

import pytest

import earmark
from earmark._core.values.amounts import ONE
from earmark._features.model_calls.holds import ReserveCall
from tests.support.relay import COMMITTED
from tests.support.stalls import in_one_batch
from tests.support.stores import on_postgres
from tests.support.waiting import once_available

pytestmark = on_postgres


@pytest.fixture
def em(lead, relay):
    lead.envelopes.set("org", cap=100)
    lead.envelopes.set("org/team", cap=10)
    with earmark.connect(relay.url, actor="agent") as client:
        yield client
    assert relay.replies_lost > 0


def figures(lead):
    """Spent and reserved, which must be the same at both levels."""
    [both] = {(each.spent, each.reserved) for each in map(lead.status, ["org", "org/team"])}
    return both


def kinds(lead):
    return [event.kind for event in lead.journal(actor="agent")]


@pytest.mark.parametrize("key", [None, "job"])
def test_reserve(em, lead, relay, key):
    relay.lose_reply(COMMITTED)
    hold = em.reserve("org/team", 10, key=key)

    assert (hold.state, hold.amount, hold.attempt, hold.replayed) == ("held", 10, 1, False)
    assert [each.id for each in lead.holds.list()] == [hold.id]
    assert figures(lead) == (0, 10)
    assert kinds(lead) == ["hold.reserved"]


@pytest.mark.parametrize("key", [None, "job"])
def test_a_grant_stands_though_a_freeze_comes_before_the_resend(em, lead, relay, key):
    relay.lose_reply(COMMITTED, then=lambda: lead.freeze("org"))

    assert em.reserve("org/team", 4, key=key).state == "held"
    assert lead.status("org").frozen
    assert figures(lead) == (0, 4)


def reserve_call(em, path, amount):
    return em._link.run(em._send(ReserveCall(path, *[amount * ONE] * 3))).hold


@pytest.mark.parametrize("reserve", [earmark.Client.reserve, reserve_call])
@pytest.mark.parametrize("setting", [{"also": "teams/{team}"}, {"approve_above": 1}])
def test_a_grant_stands_though_terms_change_before_the_resend(em, lead, relay, reserve, setting):
    lead.envelopes.set("teams")
    relay.lose_reply(COMMITTED, then=lambda: lead.envelopes.set("org", **setting))

    assert reserve(em, "org/team", 4).state == "held"
    assert figures(lead) == (0, 4)


@pytest.mark.parametrize("spend", [earmark.Client.reserve, earmark.Client.book, reserve_call])
def test_a_resend_makes_no_envelope_that_its_spend_does_not_count_in(em, lead, relay, spend):
    lead.plans.set("basic", cap=5)
    lead.envelopes.set("users", default_plan="basic")
    relay.lose_reply(COMMITTED, then=lambda: lead.envelopes.set("org", also="users/{actor}"))

    assert spend(em, "org/team", 4).amount == 4
    assert len(kinds(lead)) == 1


def test_the_reply_to_the_resend_is_lost_too(em, lead, relay):
    relay.lose_reply(COMMITTED, then=lambda: relay.lose_reply(COMMITTED))

    assert em.reserve("org/team", 4, key="job").attempt == 1
    assert relay.replies_lost == 2
    assert kinds(lead) == ["hold.reserved"]


def test_commit(em, lead, relay):
    lead.book("org/team", 2)
    hold = em.reserve("org/team", 5)

    relay.lose_reply(COMMITTED)
    hold.commit(3)

    assert (hold.state, hold.actual) == ("committed", 3)
    assert figures(lead) == (5, 0)
    assert kinds(lead) == ["hold.reserved", "hold.committed"]


def test_release(em, lead, relay):
    lead.reserve("org/team", 2)
    hold = em.reserve("org/team", 5)

    relay.lose_reply(COMMITTED)
    hold.release()

    assert hold.state == "released"
    assert figures(lead) == (0, 2)
    assert kinds(lead) == ["hold.reserved", "hold.released"]


def test_a_resent_release_spares_the_next_attempt(em, lead, relay):
    hold = em.reserve("org/team", 5, key="job")

    relay.lose_reply(COMMITTED, then=lambda: lead.reserve("org/team", 5, key="job"))

    assert em.release(hold.id).state == "released"
    assert lead.holds.get(hold.id).state == "held"
    assert figures(lead) == (0, 5)


@pytest.mark.parametrize("key", [None, "bill"])
def test_book(em, lead, relay, key):
    relay.lose_reply(COMMITTED)
    booking = em.book("org/team", 3, key=key)

    assert (booking.actual, booking.replayed) == (3, False)
    assert figures(lead) == (3, 0)
    assert kinds(lead) == ["spend.booked"]


def test_top_up(em, lead, relay):
    relay.lose_reply(COMMITTED)
    em.envelopes.top_up("org/team", 5)

    assert lead.status("org/team").available == 15
    assert len(kinds(lead)) == 1


@pytest.mark.parametrize("key", [None, "shift"])
def test_delegate(em, lead, relay, key):
    relay.lose_reply(COMMITTED)
    sub = em.delegate("org/team", "worker", 10, key=key)

    assert (sub.state, sub.replayed) == ("open", False)
    assert [each.id for each in lead.delegations.list()] == [sub.id]
    assert figures(lead) == (0, 10)
    assert kinds(lead) == ["delegation.opened"]


def test_a_whole_batch(em, lead, relay):
    async def main():
        async with earmark.aconnect(relay.url, actor="agent") as client:
            # The first reply is that of the command which the batch queues up behind.
            relay.lose_reply(COMMITTED, after=1)
            calls = [client.reserve("org", 2, key=f"job-{n}" if n % 2 else None) for n in range(60)]
            return await in_one_batch(client, calls)

    outcomes = asyncio.run(main())

    assert [(hold.attempt, hold.replayed) for hold in outcomes[:50]] == [(1, False)] * 50
    assert [type(refusal) for refusal in outcomes[50:]] == [earmark.NoRoom] * 10
    assert kinds(lead).count("hold.reserved") == 50


@pytest.mark.parametrize("key", [None, "bill"])
def test_a_booking_that_landed_and_was_also_kept_on_disk_counts_once(lead, relay, key):
    lead.envelopes.set("team")
    with once_available(earmark.connect, relay.url, actor="agent", timeout=1) as em:
        relay.lose_reply(COMMITTED, then=relay.go_down)
        assert em.book("team", 3, key=key) is None
    relay.restore()

    with earmark.connect(relay.url, actor="later") as later:
        assert later.status("team").spent == 3
    assert kinds(lead) == ["spend.booked"]
