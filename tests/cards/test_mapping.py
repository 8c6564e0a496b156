import pytest

import earmark
from tests.support.issuer import CARD
from tests.support.ledgers import kinds


def test_cards_are_set_listed_and_disabled(em):
    em.envelopes.set("a")
    em.envelopes.set("b")
    for card, envelope in [("ic_2", "b"), ("ic_1", "a"), ("ic_1", "a")]:
        assert em.cards.set(card, envelope, "agent-a").enabled
    assert not em.cards.disable("ic_2").enabled
    assert [(c.id, c.enabled) for c in em.cards.list()] == [("ic_1", True), ("ic_2", False)]
    assert [card.id for card in em.cards.list("b")] == ["ic_2"]
    assert em.cards.set("ic_2", "a", "agent-b").enabled
    assert kinds(em, kind="card") == ["card.set", "card.set", "card.disabled", "card.set"]
    assert em.cards.unbooked() == []


def test_bad_input_maps_nothing(em):
    em.envelopes.set("a")
    em.delegate("a", "sub", 1)
    for error, *arguments in [
        (earmark.NotFound, "ic_1", "nowhere", "agent-a"),
        (earmark.Invalid, "ic_1", "a/sub", "agent-a"),
        (earmark.Invalid, "", "a", "agent-a"),
        (earmark.Invalid, "ic_1", "a", "*"),
    ]:
        with pytest.raises(error):
            em.cards.set(*arguments)
    with pytest.raises(earmark.NotFound):
        em.cards.disable("ic_1")
    assert em.cards.list() == []


def test_only_an_admin_maps_cards_and_an_agent_sees_its_declines(stripe, lead, server):
    stripe.ask(stripe.purchase().request(500_00))
    stripe.ask(stripe.purchase("ic_other").request(1))
    others = lead.reserve("shop", 1)
    token = lead.tokens.create("agent-a", ["spend:shop"]).token
    with earmark.connect(server.url, token=token) as agent:
        for call, *arguments in [
            (agent.cards.set, "ic_2", "shop", "agent-a"),
            (agent.cards.disable, CARD),
            (agent.cards.attach, CARD, others.id),
            (agent.cards.unbooked,),
        ]:
            with pytest.raises(earmark.Forbidden):
                call(*arguments)
        assert [event.data["card"] for event in agent.journal(kind="card.declined")] == [CARD]
