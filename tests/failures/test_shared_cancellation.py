"""A cancelled `await` keeps no claim, and leaves doubt only if the function had begun."""

import asyncio

import pytest

import earmark
from tests.failures.cancelling import MOMENTS, cancel, started
from tests.support.ledgers import figures
from tests.support.spenders import outcome
from tests.support.stalls import stalled_commits

TERMS = {"claim": "ticket", "spend": ("team", 3)}


@pytest.fixture(autouse=True)
def team(lead):
    lead.envelopes.set("team", cap=10)


def as_agent(url, scenario):
    async def main():
        async with earmark.aconnect(url, actor="agent") as em:
            await scenario(em)

    asyncio.run(main())


async def cancel_inside(call):
    """Cancels `call(hang)` once it has reached `hang`."""
    inside = asyncio.Event()

    async def hang(*arguments):
        inside.set()
        await asyncio.Event().wait()

    task = await started(call(hang))
    await inside.wait()
    await cancel(task)


@pytest.mark.parametrize("moment", MOMENTS)
def test_before_the_function_an_act_leaves_no_doubt(url, lead, outbox, moment):
    as_agent(url, lambda em: moment(em, lead, em.act("job", outbox.send, **TERMS)))

    assert outbox.lines() == lead.claims.list() == []
    assert figures(lead, "team") == (0, 0, 10)
    assert [lead.act("job", outbox.send, wait=0, **TERMS)] == outbox.lines()


def test_during_the_function_an_act_is_in_doubt_at_once(url, lead, outbox):
    as_agent(url, lambda em: cancel_inside(lambda hang: em.act("job", hang, **TERMS)))

    assert outcome(lead.act, "job", outbox.send, wait=0) == "InDoubt"
    assert lead.effects.get("job").cause == "CancelledError"
    assert figures(lead, "team") == (0, 3, 7)
    assert lead.claims.list() == []


def test_after_the_function_its_result_is_still_stored(url, lead, outbox):
    async def scenario(em):
        inside, may_end = asyncio.Event(), asyncio.Event()

        async def send(act):
            inside.set()
            await may_end.wait()
            return outbox.send(act)

        task = await started(em.act("job", send, **TERMS))
        await inside.wait()
        with stalled_commits() as wait_for_stall:
            may_end.set()
            await asyncio.to_thread(wait_for_stall)
            await cancel(task)

    as_agent(url, scenario)

    assert [lead.act("job", outbox.send, wait=0)] == outbox.lines()
    assert figures(lead, "team") == (3, 0, 7)


def test_a_cancelled_verify_or_probe_lets_the_next_caller_in_at_once(url, lead, outbox):
    async def scenario(em):
        await cancel_inside(lambda hang: em.act("job", hang))
        await cancel_inside(lambda hang: em.act("job", outbox.send, verify=hang))
        await cancel_inside(lambda hang: em.facts.get("mailer/up", probe=hang))

    as_agent(url, scenario)

    assert [lead.act("job", outbox.send, verify=outbox.verify, wait=0)] == outbox.lines()
    assert lead.facts.get("mailer/up", probe=lambda: True, wait=0).value is True


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_cancelled_claim_is_given_back(url, lead, moment):
    as_agent(url, lambda em: moment(em, lead, em.claim("a")))
    as_agent(url, lambda em: moment(em, lead, em.claim_any(["b"])))

    assert lead.claims.list() == []


def test_a_cancelled_block_releases_its_claim(url, lead):
    async def work(em, hang):
        async with em.claim("ticket"):
            await hang()

    as_agent(url, lambda em: cancel_inside(lambda hang: work(em, hang)))

    assert lead.claims.list() == []
