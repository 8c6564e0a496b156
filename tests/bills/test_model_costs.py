"""A model provider's cost export, set against the calls that were booked."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

import earmark
from earmark._budgets.settling import Commit
from earmark._core.values.amounts import parse_amount
from tests.support.bills import OPENAI, march, tagged

pytestmark = pytest.mark.integration


@pytest.fixture
def call(lead, clock):
    def call(model, cost, *, estimated=False, path="p"):
        hold = lead.reserve(path, 10, labels={"model": model})
        lead._link.run(lead._send(Commit(hold.id, None, parse_amount(cost), estimated=estimated)))
        return hold.id

    return call


def openai(files, *lines):
    """Each line is (a day of March, its item, its cost)."""
    rows = (
        [int(datetime(2030, 3, day, tzinfo=UTC).timestamp()), item, cost, "usd", "org-1"]
        for day, item, cost in lines
    )
    return files.table(OPENAI, *rows)


def anthropic(files, *lines):
    rows = ([f"2030-03-{day}", model, cost] for day, model, cost in lines)
    return files.table(["usage_date_utc", "model", "cost_usd"], *rows)


def table(outcome):
    return [(m.day.day, m.model, m.booked, m.billed, m.difference) for m in outcome.models]


def figures(outcome):
    return outcome.matched, outcome.corrected, outcome.outside, outcome.not_yet_billed


def spent(em, path="p"):
    return em.status(path, at=march(15)).spent


def test_estimates_take_what_priced_calls_leave_of_their_day(lead, files, clock, call):
    call("gpt-5", 3)
    guesses = [call("gpt-5", cost, estimated=True, path="p/cloud") for cost in (2, 6)]
    call("gpt-5-mini", 1, estimated=True)
    clock.set(march(22))
    bill = openai(
        files,
        (20, "gpt-5-2025-08-07, input", 2),
        (20, "gpt-5-2025-08-07, output", 5),
        (20, "gpt-5-mini-2025-08-07, output", 2),
        (21, "gpt-5-2025-08-07, input", 1),
    )

    outcome = lead.reconcile(bill, "p", final=True)

    assert table(outcome) == [
        (20, "gpt-5-2025-08-07", 11, 7, -4),
        (20, "gpt-5-mini-2025-08-07", 1, 2, 1),
        (21, "gpt-5-2025-08-07", 0, 1, 1),
    ]
    assert (figures(outcome), spent(lead), spent(lead, "p/cloud")) == ((9, -3, 1, 0), 10, 4)
    holds = [lead.holds.get(id) for id in guesses]
    assert [(hold.actual, hold.estimated) for hold in holds] == [(1, False), (3, False)]
    again = lead.reconcile(bill, "p")
    assert (again.changed, table(again)) == (False, table(outcome))
    lead.bills.remove("p", "openai:org-1", "2030-03")
    assert spent(lead) == 12
    assert (lead.reconcile(bill, "p", final=True).changed, spent(lead)) == (True, 10)


@pytest.mark.parametrize("final", [None, pytest.param(True, marks=pytest.mark.slow)])
def test_other_providers_and_other_spend_stay_as_they_are(lead, files, clock, call, final):
    call("gpt-5", 4)
    call("claude-3-5-haiku-20241022", 9, estimated=True)
    call("us.anthropic.claude-3-5-haiku-20241022-v1:0", 5, estimated=True)
    lead.book("p", 100)
    clock.set(march(22))

    first = lead.reconcile(
        openai(files, (20, "gpt-5, input", 6)), "p", final=final, unmatched="add"
    )
    assert (figures(first), spent(lead)) == ((4, 0, 2, 114), 120)
    bill = anthropic(files, (20, "Claude Haiku 3.5", 7), (21, "Claude Haiku 3.5", 1))
    second = lead.reconcile(bill, "p", final=True, unmatched="add")

    assert (table(second)[0], spent(lead)) == ((20, "Claude Haiku 3.5", 9, 7, -2), 119)
    assert second.not_yet_billed == 105


def test_a_day_that_may_be_incomplete_frees_nothing(lead, files, clock, call):
    call("gpt-5", 5)
    call("gpt-5", 8, estimated=True)

    lead.reconcile(openai(files, (20, "gpt-5, input", 6)), "p")
    assert spent(lead) == 13
    call("gpt-5", 2)
    clock.set(march(22))
    stale = openai(files, (20, "gpt-5, input", 6), (21, "", ""))
    lead.reconcile(stale, "p")
    assert spent(lead) == 15

    assert (figures(lead.reconcile(stale, "p", final=True)), spent(lead)) == ((6, -9, 0, 0), 6)
    assert not lead.reconcile(stale, "p").changed


@pytest.mark.slow
def test_a_call_billed_the_next_day_or_under_another_name_counts_once(lead, files, clock, call):
    call("gpt-5", 5)
    clock.set(march(23))
    bill = openai(files, (20, "gpt-5, input", 3), (20, "web search", 1), (21, "gpt-5, input", 1))

    assert (figures(lead.reconcile(bill, "p")), spent(lead)) == ((5, 0, 0, 0), 5)


@pytest.mark.slow
def test_an_export_without_models_is_compared_by_day_in_utc(lead, files, clock, call):
    lead.envelopes.set("p", tz="America/Los_Angeles")
    clock.set("2030-03-21T02:00:00Z")
    call("gpt-5", 1)
    lead.reserve("p", 4, labels={"model": "o3"}, ttl="1m", on_expire="doubt")
    clock.set(march(23))

    outcome = lead.reconcile(openai(files, (21, "", "1.5")), "p", final=True)

    assert (table(outcome), spent(lead)) == ([(21, "", 5, 1.5, -3.5)], Decimal("1.5"))
    assert lead.holds.list("p", state="in_doubt") == []


@pytest.mark.slow
def test_a_later_export_keeps_the_days_that_it_lacks(lead, files, clock, call):
    call("gpt-5", 5)
    clock.set(march(22))
    call("gpt-5", 2)
    clock.set(march(24))

    for line in [(20, "gpt-5, input", 6), (22, "gpt-5, input", 3)]:
        outcome = lead.reconcile(openai(files, line), "p")

    assert (figures(outcome), spent(lead)) == ((7, 0, 2, 0), 9)


def test_an_export_that_may_be_filtered_raises_estimates_and_lowers_none(lead, files, clock, call):
    sonnet, opus = (call(f"claude-{name}-4-5", 5, estimated=True) for name in ("sonnet", "opus"))
    unknown = lead.reserve("p", 4, labels={"model": "claude-haiku-4-5"}, on_expire="doubt")
    clock.set(march(23))
    costs = {"Claude Sonnet 4.5": 1, "Claude Opus 4.5": 7, "Claude Haiku 4.5": 1}
    bill = anthropic(files, *((20, *each) for each in costs.items()), (21, "Claude Opus 4.5", 1))

    outcome = lead.reconcile(bill, "p")

    assert [lead.holds.get(id).actual for id in (sonnet, opus)] == [5, 7]
    assert lead.holds.get(unknown.id).state == "in_doubt"
    assert "pass --final" in outcome.notes[-1]
    assert not lead.reconcile(bill, "p").changed
    lead._link.run(lead._send(Commit(opus, None, parse_amount(9))))
    assert lead.holds.get(opus).actual == 9
    assert (lead.reconcile(bill, "p", final=True).notes, spent(lead)) == ((), 10)


def test_model_calls_hide_no_other_providers_bill(lead, files, call):
    call("gpt-5", 8)
    bill = files.focus((20, 6))
    with pytest.raises(earmark.Invalid, match=r"8.00 USD of model calls.*--unmatched add"):
        lead.reconcile(bill, "p")

    assert (lead.reconcile(bill, "p/cloud").outside, spent(lead)) == (6, 14)
    lead.bills.remove("p/cloud", "acme:1", "2030-03")
    assert (lead.reconcile(bill, "p", unmatched="add").outside, spent(lead)) == (6, 14)


@pytest.mark.slow
def test_a_hold_that_has_lapsed_accounts_for_nothing(lead, files, clock):
    lead.reserve("p", 10, labels={"model": "gpt-5"}, ttl="1m", on_expire="release")
    clock.set(march(22))

    lead.reconcile(openai(files, (20, "gpt-5, input", 8)), "p")

    assert spent(lead) == 8


@pytest.mark.parametrize(
    "model", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in ("sonnet", "fast"))]
)
def test_outside_spend_beside_bookings_of_no_known_model_needs_a_choice(lead, files, call, model):
    call("gpt-5", 1)
    lead.reserve("p", 10, labels={"model": model} if model else {}).commit(10)
    bill = anthropic(files, (20, "Claude Sonnet 4.5", 10))
    with pytest.raises(earmark.Invalid, match=r"On 2030-03-20.*--unmatched restate"):
        lead.reconcile(bill, "p")

    lead.reconcile(bill, "p", unmatched="restate")

    assert spent(lead) == 11


def test_spend_that_was_booked_without_a_model_is_restated(lead, files):
    lead.book("p", 5)

    lead.reconcile(openai(files, (20, "gpt-5, input", 6)), "p")

    assert spent(lead) == 6


@pytest.mark.parametrize(
    ("labels", "provider", "expected"),
    [
        ({}, "cloud", (30, 0, 20, 0)),
        ({"model": "gpt-5"}, "openai", (30, 0, 20, 0)),
        ({}, "openai", "USD with no label"),
        ({"model": "gpt-5"}, "cloud", "would be compared"),
    ],
)
def test_a_dry_run_counts_the_hours_of_a_run_that_no_sweep_has_booked(
    lead, files, clock, call, labels, provider, expected
):
    call("gpt-5", 0)
    lead.metered.reserve("p", 10, "1h", reaper="vm", labels=labels)
    clock.advance("90m")
    lead.sweep()  # So the hour that follows adds to a slice that is stored.
    clock.advance("90m")
    bill = (
        openai(files, (20, "gpt-5, input", 50)) if provider == "openai" else files.focus((20, 50))
    )

    for dry_run in (True, False):
        if isinstance(expected, str):
            with pytest.raises(earmark.Invalid, match=expected):
                lead.reconcile(bill, "p", dry_run=dry_run)
        else:
            assert figures(lead.reconcile(bill, "p", dry_run=dry_run)) == expected


def test_a_dry_run_counts_an_hour_once_that_an_earlier_bill_named(lead, files, clock):
    run = lead.metered.reserve("p", 60, "10m", reaper="vm", labels={"model": "gpt-5"})
    clock.advance("20m")
    lead.reconcile(files.focus((20, 20, tagged(run))), "p")
    lead.bills.remove("p", "acme:1", "2030-03")
    clock.advance("30m")
    bill = openai(files, (20, "gpt-5, input", 100))

    for dry_run in (True, False):
        assert figures(lead.reconcile(bill, "p", dry_run=dry_run)) == (50, 0, 50, 0)


def test_a_dry_run_sees_a_hold_that_goes_into_doubt_as_the_bill_draws_credits(
    lead, files, clock, call
):
    lead.envelopes.set("p", cap=10)
    lead.credits.grant("p", 50, key="paid")
    lead.reserve("p", 3, ttl="20m", on_expire="doubt")
    call("gpt-5", 10)
    clock.advance("2h")

    for dry_run in (True, False):
        with pytest.raises(earmark.Invalid, match=r"booked 3\.00 USD with no label"):
            lead.reconcile(openai(files, (20, "gpt-5, input", 100)), "p", dry_run=dry_run)
