from decimal import Decimal

import pytest

from earmark import Limit
from tests.support.issuer import CARD, signed
from tests.support.ledgers import figures, kinds

YES, NO = {"approved": True}, {"approved": False}


def reasons(em):
    return [event.data["reason"] for event in em.journal(kind="card.declined")]


def test_an_approval_is_a_hold_in_the_name_of_the_cards_actor(stripe, lead):
    reply = stripe.http.post(**signed("requests", stripe.purchase().request(60_25)))
    assert (reply.status_code, reply.json()) == (200, YES)
    assert reply.headers["stripe-version"] and reply.headers["content-type"] == "application/json"
    [hold] = lead.holds.list()
    assert (hold.amount, hold.actor, hold.card) == (Decimal("60.25"), "agent-a", CARD)
    assert (hold.kind, hold.note) == ("card", "Rocket Rides")


def test_cards_and_agents_share_the_room(stripe, lead):
    lead.reserve("shop", 70)
    assert stripe.ask(stripe.purchase().request(30_01)) == NO
    assert stripe.ask(stripe.purchase().request(30_00)) == YES
    assert (figures(lead, "shop"), reasons(lead)) == ((0, 100, 0), ["no room"])


def test_a_repeated_request_gets_its_first_answer(stripe, lead):
    granted, declined = stripe.purchase().request(60_00), stripe.purchase().request(60_00)
    assert [stripe.ask(each) for each in (granted, declined, granted)] == [YES, NO, YES]
    lead.envelopes.set("shop", cap=200)
    assert (stripe.ask(declined), figures(lead, "shop")) == (NO, (0, 60, 140))


def test_an_increment_needs_room_for_the_extra(stripe, lead):
    auth = stripe.approved(60_00)
    assert stripe.ask(auth.request(30_00)) == YES
    stripe.tell(auth.decide(30_00))
    assert stripe.ask(auth.request(30_00)) == NO
    stripe.tell(auth.decide(30_00, approved=False))
    assert [hold.amount for hold in lead.holds.list()] == [90]
    assert kinds(lead, kind="alert") == []


def test_a_late_first_report_leaves_an_increment_standing(stripe, lead):
    auth = stripe.purchase()
    stripe.ask(auth.request(60_00))
    first = auth.decide(60_00)
    stripe.ask(auth.request(30_00))
    stripe.tell(first)
    assert figures(lead, "shop") == (0, 90, 10)


@pytest.mark.parametrize("limit", ["shop", "travel"])
def test_an_increment_counts_what_was_approved_without_us(stripe, lead, limit):
    lead.envelopes.set("travel", cap=1000)
    lead.envelopes.set("shop", cap=1000, also=["travel"])
    lead.envelopes.set(limit, cap=100)
    auth = stripe.purchase()
    auth.decide(80_00)
    assert (stripe.ask(auth.request(30_00)), figures(lead, limit)) == (NO, (0, 80, 20))
    auth.decide(30_00, approved=False)
    auth.decide(5_00)
    assert (stripe.ask(auth.request(15_00)), figures(lead, limit)) == (YES, (0, 100, 0))


def test_an_increment_gets_no_credit_that_such_an_approval_has_used(stripe, lead, clock):
    clock.set("2030-04-30T12:00:00Z")
    lead.credits.grant("shop", 50, key="paid")
    auth = stripe.approved(100_00)
    clock.advance("1d")
    auth.decide(50_00)
    assert (stripe.ask(auth.request(101_00)), lead.status("shop").available) == (NO, 100)


def test_an_increment_in_a_new_period_takes_that_periods_room(stripe, lead, clock):
    clock.set("2030-04-30T12:00:00Z")
    auth = stripe.approved(90_00)
    clock.advance("1d")
    assert stripe.ask(auth.request(50_00)) == YES
    stripe.tell(auth.decide(50_00), auth.capture(30_00))
    assert figures(lead, "shop") == (0, 50, 50)
    stripe.tell(auth.capture(80_00), auth.close())
    assert figures(lead, "shop") == (20, 0, 80)
    assert figures(lead, "shop", at="2030-04-30T12:00:00Z")[:2] == (90, 0)


def test_an_increment_takes_no_room_in_a_period_that_the_clock_has_jumped_back_from(
    stripe, lead, clock
):
    clock.set("2030-05-01T00:10:00Z")
    auth = stripe.approved(90_00)
    clock.set("2030-04-30T23:50:00Z")
    assert stripe.ask(auth.request(50_00)) == YES
    assert figures(lead, "shop") == (0, 50, 50)
    assert figures(lead, "shop", at="2030-05-01T00:10:00Z")[:2] == (0, 90)


def test_an_approved_request_lets_one_purchase_past_approve_above(stripe, lead):
    lead.envelopes.set("shop", approve_above=10)
    assert stripe.ask(stripe.purchase().request(20_00)) == NO
    request = lead.acting_as("agent-a").requests.ask("shop", 20, reason="a ticket")
    lead.requests.approve(request.id)

    answers = [stripe.ask(stripe.purchase().request(20_00)) for _ in range(2)]

    assert (answers, reasons(lead)) == ([YES, NO], ["it needs approval"] * 2)


def test_increments_do_not_get_around_max_hold(stripe, lead):
    lead.envelopes.set("shop", max_hold=50)
    assert stripe.ask(stripe.approved(40_00).request(20_00)) == NO


def test_per_actor_limits_bind_the_cards_actor(stripe, lead, ledger):
    lead.envelopes.set("shop", limits=[Limit(50, "day", per_actor=True)])
    ledger.connect("agent-a").book("shop", 30)
    assert [stripe.ask(stripe.purchase().request(n)) for n in (21_00, 20_00)] == [NO, YES]


def test_a_partial_approval_is_whole_cents_that_fit(stripe, lead):
    lead.book("shop", "59.995")
    assert stripe.ask(stripe.purchase().request(70_00, partial=True, cashback=40_01)) == NO
    auth = stripe.purchase()
    assert stripe.ask(auth.request(70_00, partial=True)) == YES | {"amount": 40_00}
    stripe.tell(auth.decide(40_00))
    assert stripe.ask(stripe.purchase().request(70_00, partial=True)) == NO
    assert figures(lead, "shop")[1:] == (40, Decimal("0.005"))


def test_a_fuel_pump_needs_room_for_a_full_tank(stripe, lead):
    lead.book("shop", 35)
    assert stripe.ask(stripe.purchase(category="5542").request(1_00)) == NO
    pump = stripe.purchase(category="5542")
    assert stripe.ask(pump.request(1_00, partial=True)) == YES | {"amount": 65_00}
    stripe.tell(pump.decide(65_00), pump.update(amount=42_00))
    assert figures(lead, "shop") == (35, 42, 23)


def test_a_card_check_for_nothing_holds_nothing(stripe, lead):
    stripe.tell(stripe.approved(0).close())
    assert lead.holds.list() == []


@pytest.mark.parametrize(
    ("currency", "minor", "amount"),
    [("jpy", 700, "700"), ("kwd", 700, "0.7"), ("isk", 700, "7"), ("eur", 10**12, "1e10")],
)
def test_each_currency_has_its_own_smallest_unit(stripe, lead, currency, minor, amount):
    lead.envelopes.set("abroad", cap="1e11", unit=currency.upper())
    lead.cards.set("ic_2", "abroad", "agent-a")
    stripe.approved(minor, "ic_2", currency=currency)
    assert lead.status("abroad").reserved == Decimal(amount)


def test_doubt_declines(stripe, lead):
    assert stripe.ask(stripe.purchase("ic_unknown").request(1)) == NO
    assert stripe.ask(stripe.purchase(currency="eur").request(1)) == NO
    lead.freeze("shop", actor="agent-a")
    assert stripe.ask(stripe.purchase().request(1)) == NO
    lead.thaw("shop", actor="agent-a")
    overtaken = stripe.purchase()
    request = overtaken.request(1)
    stripe.tell(overtaken.decide(1, approved=False))
    assert stripe.ask(request) == NO
    lead.cards.disable(CARD)
    assert stripe.ask(stripe.purchase().request(1)) == NO
    assert lead.holds.list() == []
    assert reasons(lead) == [
        "the card is under no envelope",
        "shop counts USD, not EUR",
        "frozen",
        "the issuer has decided already",
        "the card is disabled",
    ]
