import json
import os
import sys
import time
from pathlib import Path

import pytest

from tests.support.issuer import SECRETS, signed
from tests.support.ledgers import figures
from tests.support.stores import on_sqlite
from tests.support.waiting import until

BESIDE_THE_CHECKOUT = Path(__file__).parents[3] / "shared" / "data" / "stripe-issuing-fixtures.json"
FIXTURES = Path(os.environ.get("EARMARK_TESTS_STRIPE_FIXTURES", BESIDE_THE_CHECKOUT))
NO = {"approved": False}


def missed(em):
    return [event.data for event in em.journal(kind="alert.card_missed")]


def test_stripes_own_sample_objects_are_understood(stripe, lead):
    if not FIXTURES.is_file():
        pytest.skip("Set EARMARK_TESTS_STRIPE_FIXTURES to the file with Stripe's sample objects.")
    samples = json.loads(FIXTURES.read_text("utf-8"))

    def event(kind, sample):
        return samples["event"] | {"type": kind, "data": {"object": samples[sample]}}

    lead.envelopes.set("sample", cap=100)
    lead.cards.set(samples["issuing.card"]["id"], "sample", "agent-a")
    assert stripe.ask(event("issuing_authorization.request", "issuing.authorization"))["approved"]
    stripe.tell(samples["event"], event("issuing_card.updated", "issuing.card"))
    stripe.tell(event("issuing_transaction.created", "issuing.transaction"))
    assert figures(lead, "sample") == (1, 7, 92)


@on_sqlite
@pytest.mark.parametrize(("endpoint", "other"), [("requests", "events"), ("events", "requests")])
def test_only_a_fresh_signature_with_the_endpoints_secret_counts(
    stripe, lead, caplog, endpoint, other
):
    event = stripe.purchase().request(1) if endpoint == "requests" else stripe.transaction(1)
    good, before = signed(endpoint, event), lead.journal()
    for post in [
        signed(endpoint, event, SECRETS[other]),
        signed(endpoint, event, timestamp=int(time.time()) - 400),
        good | {"content": good["content"] + " "},
        good | {"content": b"\xff"},
        good | {"headers": {}},
        good | {"headers": {"stripe-signature": "t=1,v1=0,secret=whsec_***"}},
        good | {"headers": {"stripe-signature": "t=1,v1=é".encode()}},
    ]:
        reply = stripe.http.post(**post)
        assert (reply.status_code // 100, "Stripe-Signature" in reply.text) == (4, True)
        assert SECRETS[endpoint][-4:] not in reply.text + caplog.text
    assert stripe.http.post(**signed(endpoint, " " * 1_000_001)).status_code == 413
    assert lead.journal() == before
    rolling = good["headers"]["stripe-signature"].replace(",", ",v1=00,")
    assert stripe.http.post(**good | {"headers": {"stripe-signature": rolling}}).is_success
    assert len(lead.holds.list()) == 1


def test_secrets_come_from_the_ledger_and_both_are_needed(stripe, lead, monkeypatch, caplog):
    capture = stripe.transaction(1_00)
    for endpoint in SECRETS:
        monkeypatch.delenv(f"EARMARK_STRIPE_{endpoint.upper()}_SECRET")
    for endpoint, secret in SECRETS.items():
        assert stripe.ask(stripe.purchase().request(2_00)) == NO
        assert f"Store it as the credential earmark/stripe-{endpoint}" in caplog.text
        assert stripe.http.post(**signed("events", capture)).status_code == 503
        lead.credentials.put(f"earmark/stripe-{endpoint}", secret)
    stripe.approved(2_00)
    lead.credentials.put("earmark/stripe-events", "whsec_rolled")
    assert stripe.http.post(**signed("events", capture)).is_client_error
    assert stripe.http.post(**signed("events", capture, "whsec_rolled")).is_success
    assert figures(lead, "shop") == (1, 2, 97)


@on_sqlite
def test_without_the_extra_cards_are_declined(request, url, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "stripe", None)
    monkeypatch.delitem(sys.modules, "earmark.adapters.stripe._signatures", raising=False)
    stripe = request.getfixturevalue("stripe")
    assert stripe.ask(stripe.purchase().request(1)) == NO
    assert "pip install 'earmark[stripe]'" in caplog.text


@on_sqlite
@pytest.mark.parametrize(
    "change", [{"amount": "5"}, {"amount": 1.5}, {"id": "a\0"}, {"currency": ""}, {"card": None}]
)
def test_a_signed_event_that_cannot_be_read_is_sent_back_with_an_alert(stripe, lead, change):
    capture, request = stripe.transaction(1), stripe.purchase().request(1)
    for event in (capture, request):
        event["data"]["object"].update(change)
    assert stripe.http.post(**signed("events", capture)).is_client_error
    assert "can't be read" in until(lambda: missed(lead))[0]["reason"]
    assert (stripe.ask(request), stripe.ask("[]"), lead.holds.list()) == (NO, NO, [])


def test_no_merchants_name_keeps_its_charge_out(stripe, lead):
    stripe.approved(1_00, merchant="A\0\nB" + "é" * 5000)
    assert lead.holds.list()[0].note == "A  B" + "é" * 96


def test_an_event_in_an_outage_is_sent_again_and_raises_an_alert(stripe, lead, ledger):
    capture = stripe.transaction(10_00)
    with ledger.outage():
        assert stripe.ask(stripe.purchase().request(1)) == NO
        assert stripe.http.post(**signed("events", capture)).status_code == 503
    stripe.tell(capture)
    until(lambda: len(missed(lead)) == 2)
    assert figures(lead, "shop") == (10, 0, 90)
