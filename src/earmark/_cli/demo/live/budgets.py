"""The team's envelopes and keys, and the spend of the period so far."""

import random
from datetime import timedelta
from decimal import Decimal

from earmark._cli.connecting import now
from earmark._cli.demo.live.search_api import SearchApi
from earmark._client.clients import Client

SEARCH_KEY = "search-api"
_BOOKINGS = 40


def open_books(em: Client, api: SearchApi) -> None:
    em.envelopes.set("proj-17", 20_000, period="month", alert_at=["90%"])
    em.envelopes.set("proj-17/compute", 12_000, period="month")
    em.envelopes.set("proj-17/evals", 1_500, period="month")
    em.envelopes.set("proj-17/research", 6_000, period="month")
    em.envelopes.set("support", 4_000, period="month")
    em.envelopes.set("support/refunds", 2_500, period="month")
    em.envelopes.set("support/triage", 1_500, period="month")
    em.rates.set("helpdesk", "20/min", burst=2)

    _book_past(em.acting_as("trainer"), "proj-17/compute", pace=0.85)
    _book_past(em.acting_as("researcher"), "proj-17/research", pace=0.65)
    _book_past(em.acting_as("evaluator"), "proj-17/evals", pace=0.9)
    _book_past(em.acting_as("refunder"), "support/refunds", pace=0.45)
    _book_past(em.acting_as("triage-1"), "support/triage", pace=0.6)
    # Nearly used up on any day of the month, so that its agent has to ask for more.
    rest = em.status("proj-17/evals").available or 0
    em.acting_as("evaluator").book("proj-17/evals", rest - 45, note="Release candidate evals")

    em.credentials.put(SEARCH_KEY, api.issue_key())
    em.credentials.probe(SEARCH_KEY, api.accepts)
    em.credentials.put("helpdesk", api.issue_key())


def _book_past(em: Client, path: str, *, pace: float) -> None:
    """Uneven bookings that come to `pace` times what an even pace would have spent by now."""
    status, dice = em.status(path), random.Random(path)
    assert status.cap and status.period_start and status.period_end
    gone = max(now(em) - status.period_start, timedelta(0))
    total = float(status.cap) * pace * (gone / (status.period_end - status.period_start))
    weights = [dice.expovariate(1) for _ in range(_BOOKINGS)]
    for index, weight in enumerate(weights):
        at = status.period_start + gone * (index + dice.random()) / _BOOKINGS
        em.book(path, Decimal(f"{total * weight / sum(weights):.2f}"), at=at)
