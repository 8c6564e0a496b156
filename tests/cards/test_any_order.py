"""Whole lives of purchases, as signed events that come shuffled and repeated."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.support.ledgers import kinds

SEEDS = range(int(os.environ.get("EARMARK_TESTS_CARD_SEEDS", "12")))
CARDS = ("ic_1", "ic_2", "ic_mapped_late")


def life(rng, stripe, card):
    """Its events in their true order, and the cents that it leaves held."""
    auth, events = stripe.purchase(card), []
    for turn in range(rng.choice([1, 1, 2, 3])):
        cents = rng.randint(1, 60_00)
        if rng.random() < 0.8:
            events.append(auth.request(cents, partial=rng.random() < 0.3))
        approved = rng.random() < 0.8  # Whatever earmark will answer.
        events.append(auth.decide(cents, approved=approved))
        if not approved and not turn:
            return events + ([auth.capture(cents)] if rng.random() < 0.3 else []), 0
    if rng.random() < 0.3:
        events.append(auth.update(amount=rng.randint(1, auth.state["amount"])))
    ending = rng.choice(["captured", "captured", "captured late", "reversed", "expired", "open"])
    if ending == "reversed":
        return [*events, auth.reverse()], 0
    if ending in ("expired", "captured late"):
        events.append(auth.expire())
    if ending == "expired":
        return events, 0
    amount, listed = auth.state["amount"], rng.random() < 0.7
    count = rng.randint(0 if ending == "open" else 1, 3)
    captures = [rng.choice([amount, rng.randint(1, amount + 5_00)]) for _ in range(count)]
    events += [auth.capture(cents, listed=listed) for cents in captures]
    for cents in captures:
        if rng.random() < 0.4:
            back = rng.choice([cents, rng.randint(1, cents)])
            named = rng.choice([auth.id, None, "iauth_unrelated"])
            events.append(stripe.transaction(-back, "refund", named, card))
            events += [auth.refund(-back)] if rng.random() < 0.2 else []
    if ending == "open":
        return events, max(0, amount - sum(captures))
    return [*events, auth.close()], 0


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ledger_ends_at_the_sum_of_the_transactions(stripe, lead, ledger, clock, seed):
    rng, agent = random.Random(seed), ledger.connect("agent-a")
    lead.envelopes.set("all")
    lead.envelopes.set("all/cards", cap=200, period="day")
    for card in CARDS[:2]:
        lead.cards.set(card, "all/cards", "agent-a")
    for _ in range(rng.randint(0, 3)):
        with agent.reserve("all/cards", rng.randint(1, 60)) as hold:
            agent.cards.attach(rng.choice(CARDS[:2]), hold)
    events, left_open = [], 0
    for _ in range(12):
        told, held = life(rng, stripe, card := rng.choice(CARDS))
        events += told + ([stripe.transaction(7_77, card=card)] if rng.random() < 0.2 else [])
        left_open += held
    transactions = [e["data"]["object"] for e in events if "transaction" in e["type"]]

    def deliver(event):
        return (stripe.ask if event["type"].endswith(".request") else stripe.tell)(event)

    events += rng.choices(events, k=len(events) // 2)
    rng.shuffle(events)
    mapped_in = rng.randrange(4)
    with ThreadPoolExecutor(4 if seed % 3 == 0 else 1) as senders:
        for part in range(4):
            if part == mapped_in:
                lead.cards.set(CARDS[2], "all/cards", "agent-b")
            list(senders.map(deliver, events[part::4]))
            clock.advance("1d")

    status = lead.status("all")
    assert status.spent == Decimal(-sum(each["amount"] for each in transactions)) / 100
    # An agent's hold that nothing was captured from keeps what the agent reserved.
    reserved = sum(hold.amount for hold in lead.holds.list(state="open") if hold.kind is None)
    assert status.reserved - reserved <= Decimal(left_open) / 100 <= status.reserved
    assert (lead.cards.unbooked(), kinds(lead, kind="refund")) == ([], [])
