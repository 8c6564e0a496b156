"""A runner or a holder is paused with SIGSTOP past its lease, and then carries on."""

import pytest

import earmark
from tests.support.ledgers import figures, kinds
from tests.support.pauses import needs_sigstop, paused, resumed, wait_for_pause
from tests.support.spenders import outcome
from tests.support.waiting import until

pytestmark = needs_sigstop

TERMS = {"claim": "ticket/1", "spend": ("team", 3)}


def run_with_a_pause(parent, url, outbox, moment):
    def send(act):
        if moment == "before sending":
            wait_for_pause(parent, em)
        receipt = outbox.send(act)
        if moment == "after sending":
            wait_for_pause(parent, em)
        return receipt

    with earmark.connect(url, actor="sleeper") as em:
        return em.act("send:1", send, lease=0.5, **TERMS)


@pytest.fixture
def given_up_for_dead(url, lead, processes, outbox):
    def start(moment):
        lead.envelopes.set("team", cap=10)
        sleeper = paused(processes.start(run_with_a_pause, url, outbox, moment))
        until(lambda: lead.effects.list(state="in_doubt"))
        return sleeper

    return start


@pytest.mark.parametrize("moment", ["before sending", "after sending"])
def test_nobody_repeats_it_and_its_late_result_settles_the_doubt(
    lead, outbox, given_up_for_dead, moment
):
    sleeper = given_up_for_dead(moment)
    with pytest.raises(earmark.InDoubt):
        lead.act("send:1", outbox.send, **TERMS)
    assert figures(lead, "team") == (0, 3, 7)

    receipt = resumed(sleeper).result()

    assert [lead.act("send:1", outbox.send, **TERMS)] == outbox.lines() == [receipt]
    assert figures(lead, "team") == (3, 0, 7)


def test_verify_settles_it_first_and_the_late_result_changes_nothing(
    lead, outbox, given_up_for_dead
):
    sleeper = given_up_for_dead("after sending")
    receipt = lead.act("send:1", outbox.send, verify=outbox.verify, **TERMS)

    with lead.claim("ticket/1") as successor:
        assert [resumed(sleeper).result()] == outbox.lines() == [receipt]
        successor.check()
    assert figures(lead, "team") == (3, 0, 7)
    assert kinds(lead).count("effect.done") == 1


def test_one_that_acts_after_verify_found_nothing_is_booked_with_an_alert(
    lead, outbox, given_up_for_dead
):
    """The documented gap, which only a provider that dedupes can close."""
    sleeper = given_up_for_dead("before sending")
    receipt = lead.act("send:1", outbox.send, verify=outbox.verify, **TERMS)

    assert resumed(sleeper).result() == receipt

    assert outbox.keys() == ["send:1"] * 2
    assert figures(lead, "team") == (6, 0, 4)
    assert [event.actor for event in lead.journal(kind="alert.late_effect")] == ["sleeper"]


def hold_with_a_pause(parent, url):
    with earmark.connect(url, actor="sleeper") as em:
        claim = em.claim("ticket/1", lease=0.5)
        wait_for_pause(parent, em)
        return claim.fence, [
            outcome(em.records.put, "ticket/1", "old news", expect=0, claim=claim),
            outcome(em.act, "send:1", lambda act: None, claim=claim),
            outcome(claim.check),
            outcome(claim.done),
            outcome(claim.release),
        ]


def test_a_holder_that_was_taken_over_is_refused_everything(url, lead, processes):
    sleeper = paused(processes.start(hold_with_a_pause, url))

    with lead.claim("ticket/1", wait="60s") as claim:
        old_fence, outcomes = resumed(sleeper).result()

        assert outcomes == ["ClaimLost"] * 5
        assert claim.fence > old_fence
        assert lead.records.put("ticket/1", "news", expect=0, claim=claim).version == 1
    assert not lead.claims.get("ticket/1").done
