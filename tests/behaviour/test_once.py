import asyncio

import pytest

import earmark
from earmark.testing import ScratchLedger


def test_the_key_and_the_options_come_from_the_arguments(em):
    em.envelopes.set("support")
    sent = []

    @em.once(
        "send:{ticket}:{day}", claim="ticket/{ticket}", spend=("{team}", lambda body: len(body))
    )
    def send(ticket, body, day="mon", team="support"):
        sent.append(body)
        return earmark.current().claim.name

    assert send(1, "abc") == send(body="other words", ticket=1, day="mon") == "ticket/1"
    send(1, "de", "tue")

    assert sent == ["abc", "de"]
    assert em.status("support").spent == 5
    assert {effect.key for effect in em.effects.list("send")} == {"send:1:mon", "send:1:tue"}


def test_verify_sees_the_arguments(em):
    @em.once(lambda order: f"pay:{order}", verify=lambda act: earmark.Done(act.arguments["order"]))
    def pay(order):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        pay(7)
    assert pay(7) == 7


@pytest.mark.parametrize("key", ["send:{tiket}", "send:{}", "send:{ticket"])
def test_a_wrong_template_fails_where_it_is_written(key):
    with pytest.raises(earmark.Invalid, match="key"):
        earmark.once(key)(lambda ticket: None)


def test_a_key_cannot_hold_an_address(ledger):
    send = earmark.once("send:{ticket}")(lambda ticket: pytest.fail("It ran."))

    with pytest.raises(earmark.Invalid, match="address"):
        send(object())


def test_a_generator_is_refused():
    def stream(ticket):
        yield ticket

    with pytest.raises(earmark.Invalid, match="generator"):
        earmark.once("send:{ticket}")(stream)


def test_the_default_client_follows_the_environment_and_use():
    runs = []

    @earmark.once("send")
    async def send():
        runs.append(earmark.current().id)

    for _ in range(2):
        with ScratchLedger():
            asyncio.run(send())
            asyncio.run(send())
    with ScratchLedger() as ledger:
        earmark.use(em := ledger.connect("chosen"))
        try:
            asyncio.run(send())
        finally:
            earmark.use(None)
        assert em.effects.get("send").actor == "chosen"
    assert len(set(runs)) == len(runs) == 3


def test_an_async_function_on_the_blocking_client_is_not_taken_for_done(ledger):
    async def send(act):
        pytest.fail("It ran.")

    em = ledger.connect()
    with pytest.raises(earmark.Invalid, match="aconnect"):
        em.act("send", send)
    assert em.effects.get("send").state == "not_done"
