import pytest

import earmark
from tests.support.bills import Files
from tests.support.ledgers import run_sql


@pytest.fixture(autouse=True)
def march(em, clock):
    clock.set("2027-03-20T12:00:00Z")
    em.envelopes.set("customers")
    em.envelopes.set("customers/acme", cap=100, period="month")
    em.envelopes.set("customers/bolt", cap=100, period="month", start_day=17)


def lines(of):
    return {row.groups: row.spent for row in getattr(of, "lines", None) or getattr(of, "rows", ())}


def corrections(statement):
    return {each.month: each.amount for each in statement.corrections}


def test_a_closed_month_never_changes_and_corrections_name_it(em, clock):
    booked = em.book("customers/acme", 10, kind="model")
    hold = em.reserve("customers/acme", 5, kind="gpu", ttl="60d")
    clock.set("2027-04-02T00:00:00Z")
    march = em.statements.close("customers/acme")
    assert (march.month, march.total, march.unsettled) == ("2027-03", 10, 5)
    assert lines(march) == {("model",): 10, ("gpu",): 0}

    hold.commit(4)
    em.holds.adjust(booked.id, 7)
    em.book("customers/acme", 2, at="2027-03-31T23:00:00Z")
    em.book("customers/acme", 20)
    draft = em.statements.get("customers/acme")
    assert (draft.closed_at, draft.charges, corrections(draft)) == (None, 20, {"2027-03": 3})
    clock.set("2027-05-01T00:00:00Z")
    april = em.statements.close("customers/acme")
    assert (april.total, april.corrections) == (23, draft.corrections)
    assert em.statements.close("customers/acme", "2027-03") == march
    assert em.statements.list("customers") == [march, april]
    assert march.total + april.total == em.report("customers", period="all").total.spent
    assert em.statements.get("customers/acme").corrections == []


def test_a_late_bill_is_a_correction(em, clock, tmp_path):
    em.book("customers/acme", 10)
    clock.set("2027-04-05T00:00:00Z")
    em.statements.close("customers/acme")
    bill = Files(tmp_path).focus(("2027-03-20T12:00:00Z", "12.5"), period="2027-03")
    em.reconcile(bill, "customers/acme", unmatched="restate")
    assert em.statements.get("customers/acme").corrections == [
        earmark.Correction("2027-03", 2.5, outside=2.5)
    ]


def test_each_child_is_closed_by_its_own_calendar(em, clock):
    em.envelopes.set("customers/gone", archived=True)
    em.envelopes.set("customers/acme/sub")
    em.book("customers/acme/sub", 1, labels={"model": "m"})
    em.book("customers/bolt", 2)
    clock.set("2027-04-16T00:00:00Z")
    [acme] = em.statements.close_children("customers", "2027-03", by="child,model")
    assert lines(acme) == {("sub", "m"): 1}
    with pytest.raises(earmark.Invalid, match="2027-03 runs until"):
        em.statements.close("customers/bolt", "2027-03")
    em.book("customers/bolt", 3)
    clock.advance("1d")
    closed = em.statements.close_children("customers")
    assert [(each.envelope, each.month, each.total) for each in closed] == [
        ("customers/acme", "2027-03", 1),
        ("customers/bolt", "2027-03", 5),
    ]


def test_months_leave_no_gap_when_some_are_skipped_or_the_calendar_changes(em, clock):
    for at in ("03-25", "04-05", "04-20", "05-10", "06-05"):
        clock.set(f"2027-{at}T00:00:00Z")
        em.book("customers/acme", 1)
        if at == "04-05":
            em.statements.close("customers/acme")
            em.envelopes.set("customers/acme", start_day=15)
    clock.set("2027-06-15T00:00:00Z")
    assert em.statements.close("customers/acme").month == "2027-05"
    march, april, may = em.statements.list()
    assert (march.period_end, april.period_end) == (april.period_start, may.period_start)
    assert (march.total, april.total, may.total) == (1, 3, 1)
    for month, why in [("2027-02", "begin with 2027-03"), ("2027-07", "hasn't begun")]:
        with pytest.raises(earmark.Invalid, match=why):
            em.statements.get("customers/acme", month)


@pytest.mark.parametrize(("period", "cap", "paid"), [("month", 10, [5, -2]), (None, 10, [5, 1])])
def test_a_statement_says_what_credits_paid(em, clock, period, cap, paid):
    em.envelopes.set("customers/acme", cap=cap, period=period)
    em.credits.grant("customers/acme", 50, key="pay-1")
    booked = em.book("customers/acme", 15)
    em.reserve("customers/acme", 7, ttl="1000d")
    clock.set("2027-04-02T00:00:00Z")
    em.book("customers/acme", 3)
    march = em.statements.close("customers/acme")
    em.holds.refund(booked.id, 2)
    assert [march.from_credits, em.statements.get("customers/acme").from_credits] == paid


def test_a_team_has_a_statement_of_the_spend_that_it_also_counted(em, clock):
    em.envelopes.set("team")
    hold = em.book("customers/acme", 4, also="team")
    clock.set("2027-04-02T00:00:00Z")
    assert em.statements.close("team").total == 4
    em.holds.refund(hold.id, 1)
    assert corrections(em.statements.get("team")) == {"2027-03": -1}


def test_the_audit_finds_a_statement_that_was_edited(em, clock, ledger):
    em.book("customers/acme", 10)
    clock.advance("20d")
    em.statements.close("customers/acme")
    edit = """UPDATE statements SET body = replace(body, '"charges":"{}"', '"charges":"{}"')"""
    run_sql(ledger.url, edit.format(10, 9))
    digest, total = em.audit().problems
    assert "Statement 2027-03 of customers/acme: digest" in digest
    assert "have 9 of booked spend, but the journal gives 10" in total
    run_sql(ledger.url, edit.format(9, 10))


def test_a_report_groups_by_several_fields(em):
    em.book("customers/acme", 1, labels={"model": "a", "customer": "Acme"})
    em.book("customers/acme", 2, labels={"model": "b", "customer": "Acme"})
    em.book("customers/bolt", 4, labels={"model": "b"})
    report = em.report("customers", by="customer, model")
    assert lines(report) == {(None, "b"): 4, ("Acme", "b"): 2, ("Acme", "a"): 1}
    assert (report.by, report.rows[1].group) == ("customer,model", "Acme,b")
    by_child = em.report("customers", by=["Child", "actor"])
    assert lines(by_child) == {("bolt", "agent-a"): 4, ("acme", "agent-a"): 3}


def test_a_label_with_a_comma_is_not_taken_for_two(em):
    em.book("customers/acme", 1, labels={"a,b": "x", "a": "y", "b": "z"})
    with pytest.raises(earmark.Invalid, match="has a comma"):
        em.report("customers", by=["a,b"])


def test_a_mistyped_field_is_an_error(em):
    em.book("customers/acme", 1, labels={"model": "a"})
    em.book("customers/bolt", 1)
    for by, why in [("child,modle", "Did you mean model"), ("a,b,c,d,e", "up to 4"), ("a,", "up")]:
        with pytest.raises(earmark.Invalid, match=why):
            em.report("customers", by=by)
    assert lines(em.report("customers/bolt", by="model")) == {(None,): 1}
    assert lines(em.report("customers", by="label:modle")) == {(None,): 2}


def test_closing_returns_the_months_that_were_missed_with_corrections_on_the_latest(em, clock):
    booked = em.book("customers/acme", 10)
    clock.set("2027-04-02T00:00:00Z")
    em.statements.close("customers/acme")
    em.book("customers/acme", 70)
    em.holds.adjust(booked.id, 90)
    clock.set("2027-06-02T00:00:00Z")
    for _ in range(2):
        closed = [x for x in em.statements.close_children("customers") if "acme" in x.envelope]
        assert [(x.month, x.total, corrections(x)) for x in closed] == [
            ("2027-04", 70, {}),
            ("2027-05", 80, {"2027-03": 80}),
        ]


def test_a_statement_names_the_plan_of_its_month_and_none_precedes_a_customer(em, clock):
    em.envelopes.set("customers/bolt", archived=True)
    for plan in ("pro", "basic"):
        em.plans.set(plan, cap=100, period="month")
    em.envelopes.set("customers/acme", plan="pro")
    clock.set("2027-04-01T00:05:00Z")
    em.envelopes.set("customers/acme", plan="basic")
    em.envelopes.set("customers/new", plan="basic")
    closed = em.statements.close_children("customers")
    assert [(each.envelope, each.plan) for each in closed] == [("customers/acme", "pro")]


def test_the_running_month_follows_the_last_closed_one_after_a_later_start_day(em, clock):
    clock.set("2027-04-02T00:00:00Z")
    em.statements.close("customers/acme")
    em.book("customers/acme", 33)
    em.envelopes.set("customers/acme", start_day=17)
    draft = em.statements.get("customers/acme")
    assert (draft.month, draft.total, draft.closed_at) == ("2027-04", 33, None)


def test_rollover_is_not_among_the_credits_that_paid(em, clock):
    em.envelopes.set("customers/acme", rollover=30)
    em.credits.grant("customers/acme", 50, key="pay-1")
    clock.set("2027-04-02T00:00:00Z")
    em.book("customers/acme", 140)
    assert em.statements.get("customers/acme").from_credits == 10


def test_a_mistyped_field_is_an_error_in_a_month_without_spend(em):
    em.book("customers/acme", 1, labels={"model": "small"})
    with pytest.raises(earmark.Invalid, match="Did you mean model"):
        em.report("customers", by="modle", period="2027-01")


def test_a_later_refund_does_not_look_like_a_payment_by_credits(ledger, clock):
    em = ledger.connect("agent")
    em.envelopes.set("once", cap=100)
    em.credits.grant("once", 10, key="payment")
    em.book("once", 5)
    clock.advance("31d")
    em.book("once", -3)

    statement = em.statements.close("once")
    assert (statement.total, statement.from_credits) == (5, 0)
