from contextlib import closing

import pytest

from tests.support.http_api import HttpApi, refusal
from tests.support.ledgers import figures
from tests.support.servers import serving
from tests.support.stalls import Gate
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import in_background, until

KEY = {"Idempotency-Key": "job-42"}
FIVE = {"envelope": "p", "amount": 5}


@pytest.fixture(autouse=True)
def envelope(operator):
    operator.envelopes.set("p", cap=100)


def test_a_repeat_gets_the_first_answer_and_changes_nothing(api, operator):
    operator.credentials.put("mailer", "sk-1")
    for operation, arguments in [
        ("reserve", FIVE),
        ("reserve", FIVE | {"key": "keyed"}),
        ("book", FIVE),
        ("delegate", {"path": "p/sub", "amount": 5}),
        ("envelopes/top-up", {"path": "p", "amount": 5}),
        ("records/put", {"name": "r", "expect": 0, "value": 1}),
        ("claims/take", {"name": "c", "terms": {"secret": "s" * 16}}),
        ("effects/start", {"key": "e", "spend": FIVE}),
        ("credentials/borrow", {"name": "mailer"}),
    ]:
        key = {"Idempotency-Key": f"{operation} {len(arguments)}"}
        first, journal = api.answer(operation, arguments, key), operator.journal()
        assert api.answer(operation, dict(reversed(arguments.items())), key) == first
        assert operator.journal() == journal
    assert figures(operator, "p") == (5, 20, 80)


@on_sqlite
def test_a_key_stands_for_one_request_of_one_actor(api, operator):
    mine = api.answer("book", FIVE, KEY)
    for operation, arguments in [("book", FIVE | {"amount": 6}), ("reserve", FIVE)]:
        assert refusal(api.call(operation, arguments, KEY))[:2] == (409, "KeyConflict")

    token = operator.tokens.create("b", "spend:p")
    other = api.with_token(token.token)
    assert other.answer("book", FIVE, KEY)["id"] != mine["id"]
    operator.tokens.revoke(token.id)
    assert refusal(other.call("book", FIVE, KEY))[0] == 401


@on_sqlite
def test_a_refusal_does_not_use_up_the_key(api, operator):
    blocker = operator.reserve("p", 100)
    assert refusal(api.call("reserve", FIVE, KEY))[1] == "NoRoom"
    blocker.release()
    assert api.answer("reserve", FIVE, KEY)["state"] == "held"


@on_sqlite
def test_a_repeat_makes_no_second_token_and_shows_no_secret(api):
    first, again = (
        api.answer("tokens/create", {"actor": "b", "allow": ["read:p"]}, KEY) for _ in "12"
    )
    assert first["token"] and again == first | {"token": None}


@on_sqlite
def test_in_a_batch_the_id_does_that_job(api, operator):
    call = {"op": "book", "args": FIVE, "id": "a" * 32}
    answers = [api.batch(each).json()["answers"] for each in (call, call, call | {"resent": True})]
    assert answers[0] == answers[1] == answers[2] and operator.status("p").spent == 5

    reply = api.request("POST", "/v1/batch", KEY, json={"calls": [{"op": "book", "args": FIVE}]})
    assert refusal(reply) == (400, "Invalid", "Idempotency-Key")


def test_a_resend_does_not_get_the_refusal_of_the_first_try_that_it_overtook(api, operator):
    write = {"name": "doc", "value": "new", "expect": 0}
    first = {"op": "records/put", "args": write, "id": "a" * 32}
    resend = first | {"resent": True}
    [written] = api.batch(resend).json()["answers"]
    _, heard = api.batch(first, resend).json()["answers"]
    assert heard == written and operator.records.get("doc").version == 1


def test_a_resend_does_not_get_the_answer_of_the_first_try_that_it_overtook(api):
    first = {"op": "book", "args": FIVE | {"key": "job"}, "id": "a" * 32}
    resend = first | {"resent": True}
    [written] = api.batch(resend).json()["answers"]
    _, heard = api.batch(first, resend).json()["answers"]
    assert heard == written and not heard["result"]["replayed"]


@on_postgres
@pytest.mark.parametrize("operation, arguments", [("book", FIVE), ("webhooks/test", {})])
def test_two_servers_take_one_request_once(api, ledger, operator, operation, arguments):
    with serving(ledger.url) as second, closing(HttpApi(second.url, second.token)) as other:
        before = operator.journal()[-1].cursor
        with Gate(ledger.url, "admin") as gate:
            first = in_background(api.answer, operation, arguments, KEY)
            until(gate.waiting)
            again = in_background(other.answer, operation, arguments, KEY)
            until(lambda: again.done() or gate.waiting() >= 2)
        assert first.result() == again.result()
    assert len(operator.journal(after=before)) == 1
