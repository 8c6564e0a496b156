"""What each agent does, over and over. The amounts are small, so the demo can stay open."""

import random
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import count

from earmark._cli.demo.live.budgets import SEARCH_KEY
from earmark._cli.demo.live.search_api import SearchApi
from earmark._cli.demo.live.shift import Job, Shift
from earmark._client.acts import Act
from earmark._client.clients import Client
from earmark.errors import NoRoom

_TOPICS = ("Competitor pricing", "Churn interviews", "Patent search", "Vendor shortlist")
_EVAL_RUN = 120
_batches, _orders = count(42), count(8841)


def team(api: SearchApi) -> list[tuple[str, list[str], Job]]:
    """Each agent's name, the permissions of its token, and its job."""
    for_triage = ["spend:support/triage", "claim:tickets", "throttle:helpdesk"]
    for_research = ["spend:proj-17/research", f"borrow:{SEARCH_KEY}"]
    return [
        ("trainer", ["spend:proj-17/compute", "claim:gpu-pool"], train),
        ("researcher", for_research, partial(research, api)),
        ("evaluator", ["spend:proj-17/evals"], evaluate),
        ("refunder", ["spend:support/refunds", "act:refund"], refund),
        ("triage-1", for_triage, triage),
        ("triage-2", for_triage, triage),
        ("key-keeper", ["admin"], partial(rotate_key, api)),
    ]


def _cents(least: int, most: int) -> Decimal:
    return Decimal(random.randint(least, most)) / 100


def train(em: Client, shift: Shift) -> None:
    """Holds the worst case, and commits the much smaller bill."""
    batch = next(_batches)
    with (
        em.claim("gpu-pool/a100"),
        em.reserve("proj-17/compute", 900, note=f"Fine-tune, batch {batch}") as hold,
    ):
        shift.work(45)
        hold.commit(_cents(150, 400))


def research(api: SearchApi, em: Client, shift: Shift) -> None:
    """Sets a part of its budget aside, and searches with a borrowed key."""
    with (
        em.delegate("proj-17/research", "web-crawl", 250) as part,
        em.credential(SEARCH_KEY) as key,
    ):
        for topic in _TOPICS:
            with em.reserve(part.path, "12.50", note=topic) as hold:
                shift.work(6)
                hold.commit(_cents(5, 40) if api.accepts(key.secret) else 0)


def evaluate(em: Client, shift: Shift) -> None:
    """Runs out of room, and asks a person for more."""
    try:
        with em.reserve("proj-17/evals", _EVAL_RUN, note="Regression suite") as hold:
            shift.work(10)
            hold.commit(_EVAL_RUN - _cents(100, 900))
    except NoRoom:
        reason = "Two more regression runs are needed before the release."
        asked = em.requests.ask("proj-17/evals", 2 * _EVAL_RUN, reason=reason)
        shift.wait_while(lambda: em.requests.get(asked.id).state == "pending")
        if em.requests.get(asked.id).state == "denied":
            shift.work(20)


def refund(em: Client, shift: Shift) -> None:
    """Loses the provider's reply, and tries again only once a person knows what happened."""
    key, spend = f"refund:order-{next(_orders)}", ("support/refunds", _cents(1500, 6000))

    def time_out(act: Act) -> None:
        raise TimeoutError("The payment provider did not answer.")

    with suppress(TimeoutError):
        em.act(key, time_out, spend=spend)
    shift.wait_while(lambda: em.effects.get(key).state == "in_doubt")
    if shift.is_on:
        em.act(key, lambda act: act.id, spend=spend)  # It runs only if the first try didn't.
        shift.work(20)


def triage(em: Client, shift: Shift) -> None:
    """Two of these want the same queue and share one rate limit."""
    with em.claim("tickets/urgent", wait="10s"):
        if shift.is_on:
            em.throttle("helpdesk", wait="3s")
        note = f"Ticket {random.randint(4400, 4999)}"
        with em.reserve("support/triage", "0.75", note=note) as hold:
            shift.work(4)
            hold.commit(_cents(1, 9))
    shift.work(1.5)


def rotate_key(api: SearchApi, em: Client, shift: Shift) -> None:
    shift.work(60)
    if shift.is_on:
        em.credentials.rotate(
            SEARCH_KEY, api.issue_key(), probe=api.accepts, revoke=api.keys.discard
        )
