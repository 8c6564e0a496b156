"""Fifty agents spend one budget to its end, through a provider that fails in every way."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import agents
import pydantic_ai
import pytest

import earmark
from earmark._llm import meter
from tests.llm.callers import APIS, SDK_ERRORS, create
from tests.llm.frameworks import SETUPS
from tests.support.fake_provider import PRICES, Reject, Reply

pytestmark = pytest.mark.integration

AGENTS = 50
CAP = Decimal("0.5")
LIMIT = 200
FRAMEWORK_ERRORS = (*SDK_ERRORS, pydantic_ai.AgentRunError, agents.AgentsException)


def unreliable(seed):
    dice = random.Random(seed)

    def behave(call):
        work = {"output_tokens": dice.randrange(LIMIT // 2, 2 * LIMIT)}
        outcomes = [
            Reply(**work, cache_read=dice.randrange(10)),
            Reject(429, "0.01"),
            Reject(529, "0.01"),
            Reply(**work, status=504),
            Reply(**work, drop="stream"),
            Reply(**work, drop="headers"),
        ]
        return dice.choices(outcomes, [12, 2, 1, 1, 2, 1])[0]

    return behave


def in_threads(team):
    def run(client, api, streams):
        with suppress(earmark.NoRoom):
            while True:
                with suppress(*SDK_ERRORS):
                    list(create(client, api, limit=LIMIT, stream=streams))

    with ThreadPoolExecutor(AGENTS) as pool:
        for future in [pool.submit(run, *agent) for agent in team]:
            future.result()


def in_tasks(team):
    async def run(client, api, streams):
        with suppress(earmark.NoRoom):
            while True:
                with suppress(*SDK_ERRORS):
                    reply = await create(client, api, limit=LIMIT, stream=streams)
                    if streams:
                        [event async for event in reply]

    async def main():
        await asyncio.gather(*(run(*agent) for agent in team))

    asyncio.run(main())


@pytest.mark.parametrize("run", [in_threads, pytest.param(in_tasks, marks=pytest.mark.slow)])
def test_the_bill_stays_under_the_cap_and_the_ledger_equals_it(run, url, provider):
    provider.behave = unreliable(seed=17)
    is_async = run is in_tasks
    gpt, claude = provider.openai(is_async=is_async), provider.anthropic(is_async=is_async)
    with earmark.connect(url, actor="lead", timeout="60s") as em:
        em.envelopes.set("research", cap=CAP)
        em.rates.set("llm", "1000/s")

        def agent(number):
            api, own = APIS[number % 3], em.acting_as(f"agent-{number}")
            options = {"prices": PRICES, "rate": "llm", "shrink_to": 50 if number % 5 else None}
            client = meter(claude if api == "messages" else gpt, own, "research", **options)
            return client, api, number % 2 == 1

        run([agent(number) for number in range(AGENTS)])
        assert_the_books_agree(em, provider, CAP)


@pytest.mark.slow
def test_agents_of_every_framework_share_one_cap(em, provider):
    provider.behave, cap = unreliable(seed=23), CAP / 4
    em.envelopes.set("research", cap=cap)
    frameworks = [kind(em, provider, api) for kind, api in SETUPS]

    async def run(number):
        streams, framework = number // len(SETUPS) % 2, frameworks[number % len(SETUPS)]
        with suppress(earmark.NoRoom):
            while True:
                with suppress(*FRAMEWORK_ERRORS):
                    await (framework.stream() if streams else framework.run())

    async def main():
        await asyncio.gather(*map(run, range(AGENTS)))

    asyncio.run(main())
    assert_the_books_agree(em, provider, cap)


def assert_the_books_agree(em, provider, cap):
    total, holds = em.report("research").total, em.holds.list(limit=None)
    assert em.audit().problems == []
    lost = [call for call in provider.calls if call.cost and not call.usage_was_sent]
    assert cap / 2 < provider.bill <= cap and total.spent <= cap
    assert total.stated == sum(call.cost for call in provider.calls if call.usage_was_sent)
    assert sum(hold.estimated for hold in holds) == len(lost) > 0
    assert sum(hold.state == "released" for hold in holds) > 0
    billed = [call for call in provider.calls if call.cost]
    assert sum(hold.state == "committed" for hold in holds) == len(billed)
    assert (total.held, total.in_doubt, total.overage) == (0, 0, 0)
