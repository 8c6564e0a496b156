"""A call is answered `pending`, and ends while its caller is asking another server."""

import pytest

from earmark._http import resends
from tests.support.stalls import stalled_commits
from tests.support.stores import on_sqlite
from tests.support.waiting import until

pytestmark = [pytest.mark.integration, on_sqlite]

FIRST_TRY = {"op": "reserve", "args": {"envelope": "p", "amount": 5}, "id": "a" * 32}
RESEND = FIRST_TRY | {"resent": True}


@pytest.fixture(autouse=True)
def envelope(operator, monkeypatch):
    monkeypatch.setattr(resends, "KEPT_SECONDS", 600)
    operator.envelopes.set("p", cap=10)


def answer_of_a_slow_server(api, call):
    with stalled_commits():
        [answer] = api.batch(call).json()["answers"]
    api.answer("book", {"envelope": "p", "amount": 0})  # It ends after the call does.
    return answer


def test_the_server_keeps_the_answer_until_the_caller_is_back(api, operator):
    assert answer_of_a_slow_server(api, RESEND)["pending"]

    heard = answer_of_a_slow_server(api, RESEND)

    assert "pending" not in heard
    assert operator.holds.get(heard["result"]["id"]).amount == operator.status("p").reserved == 5


def test_it_keeps_a_refusal_too(api):
    too_much = RESEND | {"args": {"envelope": "p", "amount": 50}}
    assert answer_of_a_slow_server(api, too_much)["pending"]

    assert answer_of_a_slow_server(api, too_much)["problem"]["title"] == "NoRoom"


def test_it_gives_a_kept_answer_once(api, operator):
    assert answer_of_a_slow_server(api, RESEND)["pending"]
    hold = answer_of_a_slow_server(api, RESEND)["result"]
    operator.commit(hold["id"], 4)

    answer = until(lambda: api.batch(RESEND).json()["answers"][0]["result"])

    assert (answer["id"], answer["state"]) == (hold["id"], "committed")


def test_it_forgets_an_answer_that_nobody_comes_back_for(api, monkeypatch):
    monkeypatch.setattr(resends, "KEPT_SECONDS", 0)
    assert answer_of_a_slow_server(api, RESEND)["pending"]

    assert answer_of_a_slow_server(api, RESEND)["pending"]


def test_a_resend_does_not_get_what_a_first_try_was_told(api):
    assert answer_of_a_slow_server(api, FIRST_TRY)["pending"]

    assert answer_of_a_slow_server(api, RESEND)["pending"]


def test_another_token_does_not_get_the_kept_answer(api, operator):
    reader = api.with_token(operator.tokens.create("admin", "read:p").token)
    assert answer_of_a_slow_server(api, RESEND)["pending"]

    problem = until(lambda: reader.batch(RESEND).json()["answers"][0].get("problem"))

    assert problem["title"] == "Forbidden"


def test_a_booking_that_was_refused_for_its_date_counts_without_one(api, operator):
    undated = RESEND | {"op": "book"}
    dated = undated | {"args": undated["args"] | {"at": "2099-01-01T00:00:00Z"}}
    assert answer_of_a_slow_server(api, dated)["pending"]

    assert answer_of_a_slow_server(api, undated)["pending"]
    assert operator.status("p").spent == 5
