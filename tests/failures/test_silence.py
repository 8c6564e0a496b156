"""A store that doesn't answer permits nothing, and is never taken for a full budget."""

import asyncio

import pytest

import earmark
from tests.support.postgres import PASSWORD
from tests.support.stores import on_postgres
from tests.support.waiting import in_background, once_available

pytestmark = on_postgres

HANG_SECONDS = 12
"""Many times any timeout here. It only turns a hang into a failure."""


@pytest.fixture
def em(lead, relay):
    lead.envelopes.set("team", cap=10)
    with once_available(earmark.connect, relay.url, actor="agent", timeout=0.5) as client:
        yield client
        relay.go_down()  # Or closing would wait for a call that hangs.


def failure_of(call, *args, **kwargs):
    return in_background(call, *args, **kwargs).exception(HANG_SECONDS)


@pytest.mark.parametrize("fault", ["go_silent", "go_down"])
def test_the_body_does_not_run_and_the_client_recovers(em, lead, relay, fault):
    bought = []

    def buy():
        with em.reserve("team", 1, key="job", wait="1h"):
            bought.append("it")

    getattr(relay, fault)()
    error = failure_of(buy)

    assert type(error) is earmark.Unavailable
    assert "nothing is permitted" in str(error)
    assert PASSWORD not in str(error)
    assert bought == lead.holds.list() == []

    relay.restore()
    once_available(buy)
    assert bought == ["it"]


@pytest.mark.parametrize("read", ["status", "journal", "report"])
def test_a_read_gives_up_too(em, relay, read):
    relay.go_silent()

    assert type(failure_of(getattr(em, read), "team")) is earmark.Unavailable


def test_every_async_caller_hears_of_it(lead, relay):
    lead.envelopes.set("team", cap=10)

    async def connected():
        return await earmark.aconnect(relay.url, actor="agent", timeout=0.5)

    async def buy(em):
        async with em.reserve("team", 1):
            return "bought"

    async def main(em):
        async with em:
            return await asyncio.gather(*(buy(em) for _ in range(20)), return_exceptions=True)

    client = once_available(lambda: asyncio.run(connected()))
    relay.go_silent()
    outcomes = in_background(asyncio.run, main(client)).result(HANG_SECONDS)

    assert [type(outcome) for outcome in outcomes] == [earmark.Unavailable] * 20
    assert lead.holds.list() == []


@pytest.mark.parametrize("at_request", [None, b"BEGIN"], ids=["at once", "after the login"])
def test_connect_gives_up(lead, relay, at_request):
    relay.go_silent(at_request)

    error = failure_of(earmark.connect, relay.url, actor="agent", timeout=0.5)

    assert type(error) is earmark.Unavailable
