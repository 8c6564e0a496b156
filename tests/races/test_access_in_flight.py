"""A change of rights, keys or requests meets another that is written but not yet committed."""

from contextlib import contextmanager

import pytest

import earmark
from tests.support.servers import serving
from tests.support.stalls import Gate
from tests.support.stores import on_postgres
from tests.support.waiting import in_background, until

pytestmark = on_postgres


@pytest.fixture
def slow(url, lead):
    with earmark.connect(url, actor="slow") as client:
        yield client


def overlap(url, first, second, actor="slow"):
    """The futures of both, where `second` began while `first` was in flight."""
    with Gate(url, actor) as gate:
        ahead = in_background(first)
        until(gate.waiting)
        behind = in_background(second)
        until(lambda: behind.done() or gate.waiting() >= 2)
    return ahead, behind


@contextmanager
def through_a_new_server(url, token):
    with serving(url) as server, earmark.connect(server.url, token=token) as em:
        yield em


def test_a_revocation_waits_for_that_tokens_grant(url, lead):
    def revoke_and_look():
        lead.tokens.revoke(token.id)
        return [hold.id for hold in lead.holds.list()]

    lead.envelopes.set("p")
    token = lead.tokens.create("slow", "spend:p")
    with through_a_new_server(url, token.token) as em:
        grant, seen = overlap(url, lambda: em.reserve("p", 1), revoke_and_look)
        assert seen.result() == [grant.result().id]
        with pytest.raises(earmark.Forbidden):
            em.reserve("p", 1)


def test_a_worker_is_not_minted_under_a_name_that_is_being_given_out(url, lead, slow):
    with through_a_new_server(url, lead.tokens.create("team", "claim:t").token) as em:
        given, minted = overlap(
            url,
            lambda: slow.tokens.create("team/ann", "claim:t"),
            lambda: em.tokens.create("ann", "claim:t"),
        )
        assert given.result().actor == "team/ann"
        assert isinstance(minted.exception(), earmark.Forbidden)


def test_a_request_is_decided_once(url, lead, slow):
    lead.envelopes.set("p", cap=10)
    id = lead.requests.ask("p", 5, reason="more").id
    denial, approval = overlap(
        url, lambda: slow.requests.deny(id), lambda: lead.requests.approve(id)
    )
    assert denial.result().state == "denied"
    assert isinstance(approval.exception(), earmark.AlreadySettled)
    assert lead.status("p").cap == 10


def test_two_replicas_that_ask_at_once_make_one_request(url, lead, slow):
    lead.envelopes.set("p", cap=10)
    one, other = overlap(
        url,
        lambda: slow.requests.ask("p", 5, reason="more"),
        lambda: lead.acting_as("slow").requests.ask("p", 5, reason="more"),
    )
    assert one.result().id == other.result().id


def test_a_rotation_sees_a_loan_that_is_being_granted(url, lead, slow):
    lead.credentials.put("mailer", "sk-1")
    loan, rotation = overlap(
        url,
        lambda: slow.credential("mailer"),
        lambda: lead.credentials.rotate("mailer", "sk-2", probe=bool, wait=0),
    )
    assert loan.result().secret == "sk-1"
    assert isinstance(rotation.exception(), earmark.InProgress)
