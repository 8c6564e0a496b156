"""The store commits a change to shared state, and its answer never arrives."""

import pytest

import earmark
from tests.support.ledgers import figures, kinds
from tests.support.relay import COMMITTED
from tests.support.spenders import outcome
from tests.support.stores import on_postgres
from tests.support.waiting import once_available

pytestmark = on_postgres

TERMS = {"claim": "ticket", "spend": ("team", 3), "rate": "mailer"}


@pytest.fixture(autouse=True)
def limits(ledger, lead):
    lead.envelopes.set("team", cap=10)
    lead.rates.set("mailer", "5/h")


@pytest.fixture
def em(relay):
    with earmark.connect(relay.url, actor="agent") as client:
        yield client
    assert relay.replies_lost > 0


@pytest.mark.parametrize("replies_before", [0, 1], ids=["start", "end"])
@pytest.mark.parametrize("then_frozen", [False, True])
def test_an_effect(em, lead, relay, outbox, replies_before, then_frozen):
    relay.lose_reply(COMMITTED, after=replies_before, then=lambda: then_frozen and lead.freeze("*"))

    assert [em.act("job", outbox.send, **TERMS)] == outbox.lines()

    story = kinds(lead, actor="agent")
    assert len(story) == len(set(story))
    assert lead.effects.get("job").state == "done"
    assert figures(lead, "team")[:2] == (3, 0)
    assert lead.rates.get("mailer").available == 4
    assert lead.claims.list() == []


def test_a_resent_not_done_spares_the_next_run(em, lead, relay):
    def refused(act):
        raise earmark.NotDone

    def next_run():
        with pytest.raises(ZeroDivisionError):
            lead.act("job", lambda act: 1 / 0, **TERMS)

    relay.lose_reply(COMMITTED, after=1, then=next_run)
    with pytest.raises(earmark.NotDone):
        em.act("job", refused, **TERMS)

    assert lead.effects.get("job").state == "in_doubt"
    assert figures(lead, "team") == (0, 3, 7)


def test_a_start_that_is_resent_after_its_lease_runs_nothing(em, lead, relay, clock, outbox):
    def another_runs_it():
        clock.advance("1m")
        lead.act("job", outbox.send, verify=outbox.verify, **TERMS)

    relay.lose_reply(COMMITTED, then=another_runs_it)

    assert [em.act("job", outbox.send, **TERMS)] == outbox.lines()
    assert figures(lead, "team") == (3, 0, 7)


def test_a_start_that_is_resent_after_its_lease_leaves_no_doubt(em, lead, relay, clock, outbox):
    relay.lose_reply(COMMITTED, then=lambda: clock.advance("1m"))

    assert [em.act("job", outbox.send, **TERMS)] == outbox.lines()
    assert figures(lead, "team") == (3, 0, 7)


@pytest.mark.parametrize("way", ["claim", "claim_any"])
def test_a_claim_takes_one_slot(em, lead, relay, way):
    relay.lose_reply(COMMITTED)
    claim = em.claim("a", slots=2) if way == "claim" else em.claim_any(["a", "b"])

    claim.check()
    assert (claim.name, claim.fence) == ("a", 1)
    assert kinds(lead, actor="agent") == ["claim.taken"]


def test_a_resent_release_spares_the_next_holder(em, lead, relay):
    claim = em.claim("ticket")

    relay.lose_reply(COMMITTED, then=lambda: lead.claim("ticket"))
    claim.release()

    assert [holder.actor for holder in lead.claims.get("ticket").holders] == ["lead"]


def test_done(em, lead, relay):
    with em.claim("ticket") as claim:
        relay.lose_reply(COMMITTED)
        claim.done()

    assert kinds(lead, actor="agent") == ["claim.taken", "claim.done"]


def test_a_put_is_not_stale_by_its_own_write_or_a_later_one(em, lead, relay):
    relay.lose_reply(COMMITTED, then=lambda: lead.records.put("row", "later", expect=1))

    written = em.records.put("row", "first", expect=0)

    assert (written.version, written.value) == (1, "first")
    assert [record.value for record in lead.records.history("row")] == ["first", "later"]


def test_an_update_is_applied_once(em, lead, relay):
    lead.records.put("n", 0, expect=0)

    relay.lose_reply(COMMITTED)

    assert em.records.update("n", lambda n: n + 1).value == lead.records.get("n").value == 1


def test_a_throttle_takes_one_turn(em, lead, relay):
    relay.lose_reply(COMMITTED)
    em.throttle("mailer", cost=2)

    assert lead.rates.get("mailer").available == 3


def test_a_probe_does_not_wait_for_itself(em, relay):
    relay.lose_reply(COMMITTED)

    assert em.facts.get("mailer/up", probe=lambda: True, wait=0).value is True


@pytest.mark.parametrize("lease_ran_out", [False, True])
def test_the_store_goes_down_at_the_start_and_no_doubt_is_left(
    lead, relay, clock, outbox, lease_ran_out
):
    with once_available(earmark.connect, relay.url, actor="agent", timeout=1) as em:
        relay.lose_reply(COMMITTED, then=relay.go_down)
        with pytest.raises(earmark.Unavailable):
            em.act("job", outbox.send, **TERMS)
    assert outbox.lines() == []
    if lease_ran_out:
        clock.advance("1m")
        outcome(lead.act, "job", pytest.fail, wait=0)
    relay.restore()

    with earmark.connect(relay.url, actor="later") as later:
        assert [later.act("job", outbox.send, wait=0, **TERMS)] == outbox.lines()
    assert figures(lead, "team") == (3, 0, 7)


def test_the_store_goes_down_at_the_end_and_the_result_arrives_later(lead, relay, clock, outbox):
    def send(act):
        relay.go_down()
        return outbox.send(act)

    with once_available(earmark.connect, relay.url, actor="agent", timeout=1) as em:
        receipt = once_available(em.act, "job", send, **TERMS)
    clock.advance("1m")
    assert outcome(lead.act, "job", outbox.send) == "InDoubt"
    relay.restore()

    with earmark.connect(relay.url, actor="later") as later:
        assert [later.act("job", outbox.send)] == outbox.lines() == [receipt]
    assert figures(lead, "team") == (3, 0, 7)
