"""A slow server decides a first try when its client has heard the answer to a resend."""

from contextlib import closing

import pytest

import earmark
from tests.support.ledgers import figures
from tests.support.relay import Relay
from tests.support.stores import on_sqlite

FIVE = {"envelope": "p", "amount": 5}
TERMS = {"secret": "s" * 16}


@pytest.fixture(autouse=True)
def envelope(operator):
    operator.envelopes.set("p", cap=100)


@pytest.fixture
def send(api):
    def send(operation, arguments, *, resent, id="a" * 32):
        call = {"op": operation, "args": arguments, "id": id, "resent": resent}
        [answer] = api.batch(call).json()["answers"]
        return answer

    return send


@pytest.mark.parametrize(
    "operation, arguments",
    [
        ("reserve", FIVE),
        ("reserve", FIVE | {"key": "job"}),
        ("delegate", {"path": "p/sub", "amount": 5}),
        ("effects/start", {"key": "mail", "spend": FIVE}),
        ("metered/reserve", {"envelope": "p", "per_hour": 5, "max_runtime": 60, "reaper": "r"}),
    ],
    ids=["hold", "hold with a key", "delegation", "effect", "metered hold"],
)
def test_what_was_refused_is_not_granted_later(send, operator, operation, arguments):
    blocker = operator.reserve("p", 100)
    assert send(operation, arguments, resent=True)["problem"]["title"] == "NoRoom"
    blocker.release()
    journal = operator.journal()

    late = send(operation, arguments, resent=False)

    assert (late["used_up"], late["problem"]["title"]) == (True, "KeyConflict")
    assert operator.journal() == journal and figures(operator, "p") == (0, 0, 100)
    assert "problem" not in send(operation, arguments, resent=False, id="b" * 32)


@pytest.mark.parametrize("what", ["holds", "delegations", "metered"])
def test_an_increase_that_was_refused_is_not_granted_later(send, operator, what):
    if what == "holds":
        more = {"id": operator.reserve("p", 5).id, "amount": 50}
    elif what == "delegations":
        more = {"id": operator.delegate("p", "w", 5).id, "path": "p/w", "amount": 50}
    else:
        more = {"id": operator.metered.reserve("p", 5, "1h", reaper="r").id, "max_runtime": "9h"}
    blocker = operator.reserve("p", 90)
    assert send(f"{what}/extend", more, resent=True)["problem"]["title"] == "NoRoom"
    blocker.release()
    before = figures(operator, "p")

    assert send(f"{what}/extend", more, resent=False)["used_up"]
    assert figures(operator, "p") == before


def test_a_setting_that_changed_nothing_does_not_undo_the_next(send, operator):
    same = {"envelopes": [{"path": "p", "cap": 100}]}
    assert "problem" not in send("envelopes/set", same, resent=True)
    operator.envelopes.set("p", cap=1)

    send("envelopes/set", same, resent=False)
    assert operator.status("p").cap == 1


def test_a_claim_that_was_given_back_is_not_taken_again(api, send, operator):
    take = {"name": "row", "terms": TERMS}
    grant = send("claims/take", take, resent=True)["result"]
    assert send("claims/take", take, resent=False)["result"]["fence"] == grant["fence"]
    api.answer("claims/end", {"claim": {"name": "row", "fence": grant["fence"]} | TERMS})

    assert send("claims/take", take, resent=False)["used_up"]
    assert operator.claims.list() == []


def test_an_effect_that_was_called_off_is_not_started_again(api, send, operator):
    start = {"key": "mail", "runner": "a runner"}
    run = send("effects/start", start, resent=True)["result"]["run"]
    api.answer("effects/end", {"run": run, "outcome": "not_done"})
    next_run = api.answer("effects/start", {"key": "mail"})["run"]
    api.answer("effects/end", {"run": next_run, "outcome": "not_done"})

    assert send("effects/start", start, resent=False)["used_up"]
    assert operator.act("mail", lambda act: "sent") == "sent"


@pytest.mark.parametrize("end", ["given back", "lapsed"])
def test_a_loan_that_has_ended_is_not_made_again(api, send, operator, clock, end):
    operator.credentials.put("mailer", "sk-1")
    loan = send("credentials/borrow", {"name": "mailer"}, resent=True)["result"]
    assert send("credentials/borrow", {"name": "mailer"}, resent=True)["result"] == loan
    if end == "lapsed":
        clock.advance("1h")
    else:
        api.answer("credentials/return", {"name": "mailer", "id": loan["id"]})

    late = send("credentials/borrow", {"name": "mailer"}, resent=False)
    assert late["used_up"] and "sk-1" not in str(late)


def test_a_loan_stays_with_the_key_that_its_borrower_got(api, send, operator):
    operator.credentials.put("mailer", "sk-1")
    send("credentials/borrow", {"name": "mailer"}, resent=True)
    operator.credentials.put("mailer", "sk-2")

    assert send("credentials/borrow", {"name": "mailer"}, resent=False)["used_up"]
    unused = {"name": "mailer", "version": 1, "only_if_unused": True}
    assert send("credentials/revoke", unused, resent=False, id="b" * 32)["problem"]["status"] == 409


def test_a_probe_is_renewed_but_not_begun_again(api, send):
    probe = {"name": "fact", "prober": "a prober"}
    for _ in range(2):
        assert "problem" not in send("facts/start-probe", probe, resent=True)
    api.answer("facts/tend-probe", probe)

    assert send("facts/start-probe", probe, resent=False)["used_up"]


def test_a_refresh_that_was_called_off_is_not_begun_again(api, send, operator):
    operator.credentials.put("login", "sk-1")
    refresh = {"name": "login", "refresher": "a refresher"}
    for _ in range(2):
        answer = send("credentials/start-refresh", refresh | {"version": 1}, resent=True)
        assert answer["result"] == "yours"
    api.answer("credentials/end-refresh", refresh | {"unused": True})

    assert send("credentials/start-refresh", refresh | {"version": 1}, resent=False)["used_up"]


def test_a_try_to_stop_that_was_put_off_is_not_leased_again(api, send, operator, clock):
    hold = operator.metered.reserve("p", 5, 3600, reaper="cloud")
    api.answer("metered/stop", {"id": hold.id})
    take = {"id": hold.id, "reapers": ["cloud"]}
    turn = send("reapers/take", take, resent=True)["result"]["id"]
    assert send("reapers/take", take, resent=False)["result"]["id"] == turn
    api.answer("reapers/put-off", {"id": hold.id, "turn": turn, "failure": "TimeoutError"})
    clock.advance(60)

    assert send("reapers/take", take, resent=False)["used_up"]
    assert send("reapers/take", take, resent=False, id="b" * 32)["result"]["id"] != turn


@pytest.mark.parametrize("operation", ["release", "holds/doubt"])
def test_a_late_try_leaves_the_keys_next_attempt_alone(send, operator, operation):
    hold = operator.reserve("p", 5, key="job")
    hold.release()
    assert "problem" not in send(operation, {"id": hold.id}, resent=True)
    operator.reserve("p", 5, key="job")

    assert send(operation, {"id": hold.id}, resent=False)["used_up"]
    assert operator.holds.get(hold.id).state == "held"


def test_a_late_try_does_not_stop_the_keys_next_run(send, api, operator):
    run = {"id": operator.metered.reserve("p", 1, "1h", reaper="r", key="vm").id}
    assert "problem" not in send("metered/stop", run, resent=True)
    api.answer("metered/confirm", run | {"never_ran": True})
    operator.metered.reserve("p", 1, "1h", reaper="r", key="vm")

    assert send("metered/stop", run, resent=False)["used_up"]


def test_a_month_whose_closing_was_refused_is_not_closed_later(send, operator, clock):
    month = {"envelope": "p", "month": f"{clock.now:%Y-%m}"}
    assert send("statements/close", month, resent=True)["problem"]["title"] == "Invalid"
    clock.advance("31d")

    assert send("statements/close", month, resent=False)["used_up"]
    assert operator.statements.list("p") == []


def test_a_late_try_repeats_a_grant_that_stands(send, operator):
    hold = send("reserve", FIVE, resent=True)["result"]
    for resent in (False, True):
        assert send("reserve", FIVE, resent=resent)["result"]["id"] == hold["id"]
    assert figures(operator, "p") == (0, 5, 95)


def test_a_repeat_that_comes_upon_a_new_period_is_still_a_repeat(send, operator, clock):
    operator.envelopes.set("p", period="day", rollover=100)
    clock.set("2030-04-01T23:59:58Z")
    call = FIVE | {"enough": 5, "at_least": 5}
    hold = send("calls/reserve", call, resent=True)["result"]["hold"]
    clock.advance(3)

    assert send("calls/reserve", call, resent=True)["result"]["hold"] == hold


@on_sqlite
def test_what_was_forbidden_for_a_while_is_not_granted_later(api, operator):
    own = api.with_token(operator.tokens.create("a", "spend:p").token)
    anothers = operator.metered.reserve("p", 5, 60, reaper="r", key="vm")
    run = {"envelope": "p", "per_hour": 5, "max_runtime": 60, "reaper": "r", "key": "vm"}
    call = {"op": "metered/reserve", "args": run, "id": "a" * 32}
    [refused] = own.batch(call | {"resent": True}).json()["answers"]
    api.answer("metered/confirm", {"id": anothers.id, "never_ran": True})
    [late] = own.batch(call).json()["answers"]

    assert (refused["problem"]["title"], late.get("used_up")) == ("Forbidden", True)
    assert figures(operator, "p") == (0, 0, 100)


@on_sqlite
def test_a_call_in_anothers_name_uses_up_nothing(api, operator):
    own, other = (api.with_token(operator.tokens.create(x, "spend:p").token) for x in "ab")
    call = {"op": "reserve", "args": FIVE, "id": "a" * 32, "actor": "a"}
    [refused] = other.batch(call | {"resent": True}).json()["answers"]
    [granted] = own.batch(call).json()["answers"]

    assert (refused["problem"]["title"], granted["result"]["state"]) == ("Forbidden", "held")


@on_sqlite
def test_a_client_that_never_heard_the_refusal_asks_afresh(server, operator):
    blocker = operator.reserve("p", 100)
    with (
        closing(Relay(f"{server.url}/")) as relay,
        earmark.connect(relay.url, token=server.token) as em,
    ):
        relay.lose_reply(b"NoRoom", then=lambda: relay.lose_reply(b"NoRoom", then=blocker.release))
        hold = em.reserve("p", 5)
        assert relay.replies_lost == 2
        assert [each.id for each in operator.holds.list(state="held")] == [hold.id]
