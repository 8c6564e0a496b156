import pytest
from msgspec.structs import replace

import earmark
from tests.support.ledgers import figures, kinds
from tests.support.waiting import in_background, until


@pytest.fixture
def boss(em):
    em.envelopes.set("p", cap=10, period="day")
    return em.acting_as("boss")


def ask(em, path, amount, **options):
    return em.requests.ask(path, amount, reason="more tickets than usual", **options)


def test_an_approval_is_a_top_up_for_the_current_period(em, boss, clock):
    em.book("p", 10)
    request = ask(em, "p", 5)
    assert (request.state, request.actor, em.status("p").available) == ("pending", "agent-a", 0)
    assert (request.may_approve, "is your own" in request.obstacle) == (False, True)
    assert boss.requests.list() == [replace(request, may_approve=True, obstacle=None)]

    granted = boss.requests.approve(request.id, 3, note="3 will do")
    assert (granted.state, granted.granted, granted.decided_by) == ("approved", 3, "boss")
    assert em.requests.get(request.id) == granted and boss.requests.list() == []
    assert figures(em, "p") == (10, 0, 3)
    assert kinds(em)[-3:] == ["alert.budget_request", "envelope.topped_up", "request.approved"]
    for decide in (boss.requests.approve, boss.requests.deny):
        with pytest.raises(earmark.AlreadySettled, match="already approved by boss"):
            decide(request.id)
    clock.advance("1d")
    assert em.status("p").cap == 10


def test_the_asker_waits_for_the_answer(em, boss):
    assert ask(em, "p", 5, wait="10ms").state == "pending"
    waiting = in_background(ask, em, "p", 6, wait="60s")
    [request] = until(lambda: [each for each in boss.requests.list() if each.amount == 6])
    boss.requests.deny(request.id, note="not today")
    assert (waiting.result().state, waiting.result().note) == ("denied", "not today")
    assert em.status("p").cap == 10


def test_a_repeat_is_one_request_and_another_amount_replaces_it(em, boss):
    first, others = ask(em, "p", 5), ask(boss, "p", 5)
    assert ask(em, "p", 5).id == first.id != others.id
    ask(em, "p", 500)
    with pytest.raises(earmark.AlreadySettled, match="replaced"):
        boss.requests.approve(first.id)
    assert sorted(each.amount for each in boss.requests.list("p")) == [5, 500]


@pytest.mark.parametrize("limit", [{"also": ["shared"]}, {"limits": [earmark.Limit(5, per="job")]}])
def test_a_delegations_room_grows_in_limits_that_set_nothing_aside_for_it(em, boss, limit):
    em.envelopes.set("shared", cap=5)
    em.envelopes.set("p", **limit)
    path, labels = em.delegate("p", "worker", 5).path, {"job": "x"}
    boss.requests.approve(ask(em, path, 3, labels=labels).id)
    assert em.status(path, labels=labels).available == 8


@pytest.mark.parametrize("delegated", [False, True])
def test_an_approval_counts_what_a_run_has_cost_since_it_was_booked(em, boss, clock, delegated):
    path = em.delegate("p", "worker", 10, ttl="2d").path if delegated else "p"
    em.metered.reserve(path, 2, "5h", reaper="nobody")
    clock.advance("6h")
    request = ask(em, path, 3)
    assert {each.amount for each in request.changes} == {2 + 3}
    clock.advance("1h")
    with pytest.raises(earmark.Invalid, match="overspent"):
        boss.requests.approve(request.id)
    boss.requests.approve(request.id, changes=boss.requests.get(request.id).changes)
    assert figures(em, path) == (14, 0, 3)


def test_each_limit_rises_only_as_far_as_it_binds(em, boss):
    em.envelopes.set("p/ads", cap=100, limits=[earmark.Limit(8, "day", per_actor=True)])
    em.book("p/ads", 8)
    assert boss.requests.approve(ask(em, "p/ads", 5).id).raised == ("p/ads", "p")
    assert (em.status("p").cap, em.status("p/ads").cap) == (13, 100)
    assert [limit.cap for limit in boss.status("p/ads").limits] == [100, 8, 13]
    assert em.status("p/ads").available == 5


@pytest.mark.parametrize("path", ["p", "p/sub/inner"])
def test_the_asker_gets_the_amount_even_past_an_overrun(em, boss, path):
    boss.delegate(boss.delegate("p", "sub", 10).path, "inner", 4)
    em.book("p/sub/inner", 15)
    request = ask(em, path, 3)
    boss.requests.approve(request.id, changes=request.changes)
    assert (em.status(path).available, em.status("p").cap) == (3, 18)


def test_more_for_a_delegation_comes_from_its_envelope_first(em, boss):
    sub = boss.delegate("p", "sub", 4)
    assert boss.requests.approve(ask(em, sub.path, 5).id).raised == (sub.path,)
    assert (em.status(sub.path).available, figures(em, "p")) == (9, (0, 9, 1))

    late = ask(em, sub.path, 50)
    sub.close()
    with pytest.raises(earmark.AlreadySettled, match="has ended"):
        boss.requests.approve(late.id)
    assert figures(em, "p") == (0, 0, 10)


def test_bad_requests_change_nothing(em, boss):
    id = ask(em, "p", 5).id
    before = kinds(em)
    for field, call in [
        ("amount", lambda: ask(em, "p", 0)),
        ("amount", lambda: ask(em, "p", -1)),
        ("reason", lambda: em.requests.ask("p", 1, reason=" ")),
        ("amount", lambda: boss.requests.approve(id, 0)),
    ]:
        with pytest.raises(earmark.Invalid) as caught:
            call()
        assert caught.value.field == field
    for call in (lambda: ask(em, "nowhere", 1), lambda: boss.requests.approve("r_1")):
        with pytest.raises(earmark.NotFound):
            call()
    assert kinds(em) == before
