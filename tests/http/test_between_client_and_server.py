"""What can go wrong between a Python client and its server."""

import multiprocessing
import os
from contextlib import closing

import pytest

import earmark
from tests.support.ledgers import figures, kinds
from tests.support.relay import Relay
from tests.support.servers import serving
from tests.support.stalls import Gate, stalled_commits
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import in_background, once_available, until

pytestmark = pytest.mark.integration

ANSWERS = b'{"answers":[{"result":{'


@pytest.fixture
def token(operator):
    operator.envelopes.set("p", cap=100)
    return operator.tokens.create("a", ["manage:p", "borrow:p"]).token


@pytest.fixture
def relay(server, no_reports):
    with closing(Relay(server.url + "/")) as running:
        yield running


def spooled():
    return [name for _, _, names in os.walk(os.environ["EARMARK_SPOOL"]) for name in names]


def test_a_lost_reply_changes_nothing_twice(relay, token, operator):
    def with_lost_reply(call, *args, **kwargs):
        lost = relay.replies_lost
        relay.lose_reply(ANSWERS)
        answer = call(*args, **kwargs)
        assert relay.replies_lost == lost + 1
        return answer

    operator.credentials.put("p", "sk-1")
    before, ran = operator.journal()[-1].cursor, []
    with earmark.connect(relay.url, token=token) as em:
        hold = with_lost_reply(em.reserve, "p", 5)
        with_lost_reply(hold.commit, 3)
        with_lost_reply(em.book, "p", 2)
        with_lost_reply(em.delegate, "p", "sub", 10)
        assert with_lost_reply(em.records.put, "p", 1, expect=0).version == 1
        assert with_lost_reply(em.claim, "p").fence == 1
        assert with_lost_reply(em.credential, "p").secret == "sk-1"
        with_lost_reply(em.act, "p:job", ran.append)
        worker = with_lost_reply(em.tokens.create, "w", "read:p")
    with earmark.connect(relay.url, token=worker.token) as em:
        assert (figures(em, "p"), len(ran)) == ((5, 10, 85), 1)
    written = kinds(operator, after=before)
    assert len(written) == len(set(written)) == 10


def test_the_server_is_restarted_before_its_reply_arrives(relay, token, ledger, operator):
    with serving(ledger.url) as first:
        relay.lead_to(first.url)
        em = earmark.connect(relay.url, token=token)
        relay.lose_reply(ANSWERS, then=relay.go_down)
        hold = in_background(em.reserve, "p", 5)
        until(lambda: relay.replies_lost)
    with serving(ledger.url) as second:
        relay.lead_to(second.url)
        with em:
            hold.result().commit(4)
    assert figures(operator, "p") == (4, 0, 96)


@on_sqlite
def test_spend_waits_on_disk_for_the_server(relay, token, operator):
    with once_available(earmark.connect, relay.url, token=token, timeout=0.3) as em:
        hold = once_available(em.reserve, "p", 5, key="job")
        relay.go_down()
        with pytest.raises(earmark.Unavailable, match="gave no answer"):
            em.reserve("p", 1)
        hold.commit(7)
    assert operator.status("p").spent == 0 and len(spooled()) == 1

    relay.restore()
    earmark.connect(relay.url, token=token).close()
    assert (figures(operator, "p"), spooled()) == ((7, 0, 93), [])
    assert operator.journal(kind="hold.committed")[0].actor == "a"


@on_sqlite
def test_spend_under_an_expired_token_waits_for_that_agents_next_one(agent, token, operator, clock):
    hold = agent("a", "spend:p", ttl="1m").reserve("p", 5)
    clock.advance("1m")
    with pytest.raises(earmark.Forbidden, match="kept on disk"):
        hold.commit(4)

    agent("b", "spend:p")
    assert figures(operator, "p") == (0, 5, 95)
    agent("a", "spend:p")
    assert (figures(operator, "p"), spooled()) == ((4, 0, 96), [])


@on_sqlite
@pytest.mark.parametrize(
    "free_room",
    [lambda em, hold: em.book("p", -3), lambda em, hold: hold.commit(0)],
    ids=["a refund", "another's hold"],
)
def test_an_admin_delivers_an_agents_spend_but_lends_it_no_right_to_free_room(
    agent, token, operator, server, connect, clock, free_room
):
    operator.book("p", 10)
    foreign = operator.reserve("p", 20)
    em = agent("a", "spend:p", ttl="1m")
    own, seen = em.reserve("p", 5), em.holds.get(foreign.id)
    clock.advance("1m")
    for call in (lambda: own.commit(4), lambda: em.book("p", 1), lambda: free_room(em, seen)):
        with pytest.raises(earmark.Forbidden, match="kept on disk"):
            call()

    connect(server.token)
    assert (figures(operator, "p"), len(spooled())) == ((15, 20, 65), 1)
    agent("a", "manage:p")
    assert operator.status("p").available > 65 and spooled() == []


@on_postgres
def test_a_blocked_lock_holds_up_no_neighbour(connect, token, server, operator, ledger):
    operator.envelopes.set("q")
    em = connect(server.token, actor="a")
    with Gate(ledger.url, "operator") as gate:
        blocker = in_background(operator.reserve, "p", 1)
        until(gate.waiting)
        blocked = in_background(em.book, "p", 5)
        until(lambda: gate.waiting() >= 2)
        in_background(lambda: em.reserve("q", 1).commit(1)).result(timeout=20)
        assert not blocked.done()
    assert (blocker.result().amount, blocked.result().actual) == (1, 5)
    assert figures(operator, "p") == (5, 1, 94)


@on_sqlite
def test_only_a_call_that_can_be_sent_again_is_left_pending(api, token, operator):
    call = {"op": "book", "args": {"envelope": "p", "amount": 1}}
    with stalled_commits() as wait_for_stall:
        without_id = in_background(api.batch, call)
        wait_for_stall()
        for resent in (False, True):
            reply = api.batch(call | {"id": "a" * 32, "resent": resent})
            assert reply.json()["answers"][0]["pending"]
    assert without_id.result().json()["answers"][0]["result"]["actual"] == "1"
    until(lambda: api.batch(call | {"id": "a" * 32, "resent": True}).json()["answers"][0]["result"])
    assert operator.status("p").spent == 2


@on_sqlite
def test_a_resend_without_a_date_does_not_join_one_that_is_refused_for_its_date(
    api, token, operator
):
    undated = {"op": "book", "args": {"envelope": "p", "amount": 5}, "id": "a" * 32, "resent": True}
    dated = undated | {"args": undated["args"] | {"at": "2099-01-01T00:00:00Z"}}
    with stalled_commits():
        for call in (dated, undated):
            assert api.batch(call).json()["answers"][0]["pending"]
    api.answer("book", {"envelope": "p", "amount": 1})  # It ends after those.
    assert operator.status("p").spent == 6


@on_sqlite
def test_large_calls_at_once_are_split_to_fit(connect, token):
    em = connect(token)
    with stalled_commits() as wait_for_stall:
        writes = [
            in_background(em.records.put, f"p/{n}", "x" * 900_000, expect=0) for n in range(7)
        ]
        wait_for_stall()
    assert [each.result().version for each in writes] == [1] * 7


def spend_ten(em):
    for _ in range(10):
        em.reserve("p", 1).commit(1)


def fork_and_spend(parent, url, token):
    with earmark.connect(url, token=token) as em:
        busy = in_background(spend_ten, em)
        context = multiprocessing.get_context("fork")
        children = [context.Process(target=spend_ten, args=[em], daemon=True) for _ in range(3)]
        for child in children:
            child.start()
        busy.result()
        for child in children:
            child.join()
        spend_ten(em)
    return {os.getpid(), *(child.pid for child in children)}


@on_sqlite
@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork.")
def test_a_client_works_on_both_sides_of_a_fork(server, token, operator, processes):
    pids = processes.start(fork_and_spend, server.url, token).result()
    assert figures(operator, "p") == (50, 0, 50)
    assert {event.pid for event in operator.journal(kind="hold")} == pids
