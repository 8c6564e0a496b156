import pytest

import earmark
from tests.support.ledgers import figures, run_sql


@pytest.fixture(autouse=True)
def acme(em, clock):
    clock.set("2027-03-10T12:00:00Z")
    em.envelopes.set("acme", cap=10, period="month")


def left(em):
    return {each.key: each.remaining for each in em.credits.list("acme", all=True)}


def spend(em, amount, path="acme"):
    return em.commit(em.reserve(path, amount).id, amount)


def test_credits_are_drawn_after_the_allowance_and_outlive_the_period(em, clock):
    em.credits.grant("acme", 20, key="pay-1")
    spend(em, 8)
    assert left(em) == {"pay-1": 20}
    spend(em, 7)
    status = em.status("acme")
    assert (status.cap, status.available, status.credits, status.credits_used) == (30, 15, 15, 5)
    with pytest.raises(earmark.NoRoom, match=r"cap 30\.00 with 20\.00 of credits, spent 15\.00"):
        em.reserve("acme", 16)
    clock.advance("31d")
    assert figures(em, "acme") == (0, 0, 25)


def test_a_key_grants_once(em):
    first, again = (em.credits.grant("acme", 20, key="pay-1") for _ in range(2))
    assert (first.replayed, again.replayed, again.id) == (False, True, first.id)
    em.envelopes.set("acme/sub", cap=1)
    for path, amount in [("acme", 21), ("acme/sub", 20)]:
        with pytest.raises(earmark.KeyConflict, match=r"a credit of 20\.00 for acme"):
            em.credits.grant(path, amount, key="pay-1")
    assert em.status("acme").available == 30


@pytest.mark.parametrize(
    ("first", "second"), [({}, {"actor": "all"}), ({"labels": {"a": "b"}}, {"actor": "a=b"})]
)
def test_a_top_ups_key_stands_for_one_limit(em, first, second):
    limits = [earmark.Limit(5, per_actor=True), earmark.Limit(5, per="a")]
    em.envelopes.set("p", cap=9, limits=limits)
    em.envelopes.top_up("p", 5, key="goodwill", **first)
    with pytest.raises(earmark.KeyConflict):
        em.envelopes.top_up("p", 5, key="goodwill", **second)


def test_a_key_tops_up_once(em, clock):
    for _ in range(2):
        em.envelopes.top_up("acme", 5, key="goodwill")
    assert em.status("acme").cap == 15
    with pytest.raises(earmark.KeyConflict):
        em.envelopes.top_up("acme", 6, key="goodwill")
    clock.advance("31d")
    em.envelopes.top_up("acme", 5, key="goodwill")
    assert em.status("acme").cap == 10


def test_the_lowest_priority_goes_first_and_then_the_first_to_expire(em):
    em.credits.grant("acme", 5, key="forever")
    em.credits.grant("acme", 5, key="late", ttl="20d")
    em.credits.grant("acme", 5, key="soon", ttl="10d")
    em.credits.grant("acme", 5, key="promotion", priority=1)
    spend(em, 22)
    assert left(em) == {"promotion": 0, "soon": 0, "late": 3, "forever": 5}


def test_a_hold_takes_credit_and_gives_back_what_it_did_not_spend(em, clock):
    em.credits.grant("acme", 20, key="pay-1")
    hold, lapsing = em.reserve("acme", 20), em.reserve("acme", 10, ttl="1m")
    assert (left(em), em.status("acme").available) == ({"pay-1": 0}, 0)
    hold.commit(12)
    clock.advance("2m")
    assert (left(em), em.status("acme").available) == ({"pay-1": 18}, 18)
    em.commit(lapsing.id, 1)
    assert left(em) == {"pay-1": 17}


def test_an_expired_or_revoked_credit_pays_no_more_but_what_it_holds_stays_paid(em, clock):
    em.credits.grant("acme", 5, key="trial", ttl="1h")
    bought = em.credits.grant("acme", 5, key="bought")
    hold = em.reserve("acme", 13, ttl="2h")
    clock.advance("61m")
    assert em.status("acme").available == 5
    assert em.credits.revoke(bought.id, reason="chargeback").remaining == 5
    hold.commit(12)
    assert figures(em, "acme") == (12, 0, 0)
    states = {each.key: each.state for each in em.credits.list(all=True)}
    assert (states, em.credits.list()) == ({"trial": "expired", "bought": "revoked"}, [])


def test_a_refund_returns_to_the_grant_that_paid_even_in_a_later_period(em, clock):
    em.credits.grant("acme", 5, key="first", priority=1)
    em.credits.grant("acme", 5, key="second", priority=2)
    _, by_first, _ = (spend(em, amount) for amount in (10, 5, 5))
    clock.advance("31d")
    for _ in range(2):
        assert em.holds.refund(by_first.id, 3, key="refund-1").actual == 2
    assert left(em) == {"first": 3, "second": 0}
    with pytest.raises(earmark.Invalid, match=r"counts 2\.00 USD"):
        em.holds.refund(by_first.id, 3)
    em.holds.refund(by_first.id)
    assert (left(em), em.status("acme").available) == ({"first": 5, "second": 0}, 15)


def test_a_negative_booking_returns_to_the_credit_drawn_last(em):
    em.credits.grant("acme", 5, key="first", priority=1)
    em.credits.grant("acme", 5, key="second", priority=2)
    em.book("acme", 17)
    em.book("acme", -4)
    assert left(em) == {"first": 2, "second": 5}
    em.book("acme", -100)
    assert (left(em), em.status("acme").available) == ({"first": 5, "second": 5}, 20)


def test_with_a_cap_of_0_credits_pay_for_all_and_the_next_pays_an_overrun(em):
    em.envelopes.set("acme", cap=0, period=None, alert_at="80%")
    with pytest.raises(earmark.NoRoom):
        em.reserve("acme", 1)
    em.credits.grant("acme", 10, key="first")
    em.reserve("acme", 10).commit(12)
    assert em.credits.grant("acme", 10, key="second").remaining == 8
    assert figures(em, "acme") == (12, 0, 8)
    assert "alert.threshold" not in [event.kind for event in em.journal()]


def test_a_lower_cap_takes_no_credit_for_what_the_old_one_covered(em):
    em.credits.grant("acme", 5, key="pay-1")
    spend(em, 9)
    em.envelopes.set("acme", cap=2)
    assert (left(em), em.status("acme").available) == ({"pay-1": 5}, 5)
    spend(em, 5)
    assert (left(em), em.status("acme").available) == ({"pay-1": 0}, 0)


def test_a_lower_cap_binds_after_the_clock_has_jumped_back(em, clock):
    em.credits.grant("acme", 5, key="pay-1")
    clock.set("2030-04-02T00:00:00Z")
    em.envelopes.set("acme", cap=20)
    clock.set("2030-03-20T00:00:00Z")
    em.envelopes.set("acme", cap=2)
    assert em.status("acme").available == 7


def test_credits_lift_no_other_limit(em):
    em.envelopes.set("acme/sub", cap=1, limits=[earmark.Limit(4, "day")])
    em.credits.grant("acme/sub", 100, key="pay-1")
    assert em.status("acme/sub").available == 4
    em.envelopes.set("acme/sub", limits=[])
    assert em.status("acme/sub").available == 10


def test_a_delegation_draws_for_what_it_sets_aside_and_returns_the_rest(em):
    em.credits.grant("acme", 20, key="pay-1")
    with em.delegate("acme", "worker", 25):
        assert left(em) == {"pay-1": 5}
        spend(em, 12, "acme/worker")
        assert left(em) == {"pay-1": 5}
    assert left(em) == {"pay-1": 18}


@pytest.mark.parametrize(
    ("change", "available"),
    [({"period": "day"}, 25), ({"start_day": 11}, 25), ({"period": None}, 15), ({"tz": "EST"}, 15)],
)
def test_new_periods_neither_lose_a_credit_nor_draw_it_twice(em, clock, change, available):
    em.credits.grant("acme", 20, key="pay-1")
    hold = spend(em, 15)
    clock.advance("2d")
    em.envelopes.set("acme", **change)
    assert (left(em), em.status("acme").available) == ({"pay-1": 15}, available)
    em.holds.refund(hold.id)
    assert left(em) == {"pay-1": 20}


def test_unused_allowance_rolls_over_up_to_the_maximum(em, clock):
    em.envelopes.set("acme", rollover=15)
    em.envelopes.top_up("acme", 100)
    spend(em, 4)
    clock.set("2027-04-01T00:00:00Z")
    assert (em.status("acme").credits, em.status("acme").available) == (6, 16)
    spend(em, 11)
    assert left(em) == {None: 5}
    clock.set("2027-09-01T00:00:00Z")
    assert em.status("acme").available == 25
    with pytest.raises(earmark.NoRoom):
        em.reserve("acme", 26)


def test_a_hold_that_ends_after_its_period_settles_what_rolled_over(em, clock):
    em.envelopes.set("acme", rollover=100)
    smaller, larger = (em.reserve("acme", 3, ttl="60d") for _ in range(2))
    clock.advance("31d")
    spend(em, 1)
    assert left(em) == {None: 4}
    smaller.commit(1)
    assert left(em) == {None: 6}
    larger.commit(8)
    assert left(em) == {None: 1}


def test_a_hold_across_the_periods_end_cannot_double_the_maximum(em, clock):
    em.envelopes.set("acme", rollover=5)
    clock.advance("31d")
    hold = em.reserve("acme", 15, ttl="60d")
    clock.advance("62d")
    spend(em, 1)
    em.release(hold.id)
    assert left(em) == {None: 5}


def test_a_period_rolls_over_by_the_cap_that_it_had(em, clock):
    em.envelopes.set("acme", rollover=1000)
    clock.advance("31d")
    em.envelopes.set("acme", cap=500)
    assert left(em) == {None: 10}


def test_what_can_never_be_drawn_is_refused(em):
    em.envelopes.set("open")
    for call, why in [
        (lambda: em.credits.grant("open", 5, key="k"), "has no cap"),
        (lambda: em.credits.grant("acme", 0, key="k"), "more than 0"),
        (lambda: em.credits.grant("acme", 5, key="k", expires_at="2027-01-01T00:00Z"), "expired"),
        (lambda: em.credits.grant("acme", 5, key="k", priority=101), "limit of 100"),
        (lambda: em.envelopes.set("open", cap=5, rollover=5), "with a period"),
    ]:
        with pytest.raises(earmark.Invalid, match=why):
            call()


def test_the_audit_finds_a_credit_that_was_edited(em, ledger):
    em.credits.grant("acme", 5, key="pay-1")
    spend(em, 12)
    run_sql(ledger.url, "UPDATE credits SET remaining = '5'")
    assert "remaining is 5, but the journal gives 3" in em.audit().problems[0]
    run_sql(ledger.url, "UPDATE credits SET remaining = '3'")


@pytest.mark.parametrize("by_a_worker", [False, True])
@pytest.mark.parametrize(
    "changes",
    [[{"tz": "Europe/Berlin"}], [{"start_day": 17}], [{"period": None}, {"period": "month"}]],
)
def test_a_new_calendar_leaves_draws_with_the_spend_that_they_paid(em, clock, changes, by_a_worker):
    em.credits.grant("acme", 5, key="pay-1")
    if by_a_worker:
        with em.delegate("acme", "worker", 15):
            spend(em, 15, "acme/worker")
    else:
        spend(em, 15)
    clock.advance("31d")
    spend(em, 10)
    for change in changes:
        em.envelopes.set("acme", **change)
    assert (left(em), em.status("acme").available) == ({"pay-1": 0}, 0)


def test_a_top_up_counts_in_full_where_more_than_the_cap_has_rolled_over(em, clock):
    em.envelopes.set("c", cap=10, period="day", rollover=10)
    clock.advance("1d")
    em.envelopes.set("c", cap=4, period="month")
    assert em.status("c").available == 10

    em.envelopes.top_up("c", 3)

    assert em.status("c").available == 13
    em.reserve("c", 13).commit(13)
    assert em.status("c").available == 0


def test_a_new_calendar_rolls_no_day_over_twice(em, clock):
    em.envelopes.set("acme", rollover=100)
    clock.set("2027-04-01T12:00:00Z")
    em.envelopes.set("acme", start_day=2)
    clock.advance("1d")
    assert left(em) == {None: 10}


@pytest.mark.parametrize(("was", "becomes", "kept"), [(10, 2, 20), (0, 10, 12), (None, 0, 20)])
def test_late_spend_is_measured_against_the_cap_that_its_period_had(em, clock, was, becomes, kept):
    em.credits.grant("acme", 20, key="pay-1")
    em.envelopes.set("acme", cap=was)
    hold = spend(em, 5)
    clock.advance("31d")
    em.envelopes.set("acme", cap=becomes)
    em.holds.adjust(hold.id, 8)
    assert left(em) == {"pay-1": kept}


def test_the_first_credit_pays_an_overrun_like_any_other(em):
    em.reserve("acme", 10).commit(13)
    assert em.credits.grant("acme", 5, key="pay-1").remaining == 2


def test_the_first_credit_pays_nothing_that_a_higher_cap_has_covered(em):
    spend(em, 9)
    em.envelopes.set("acme", cap=2)
    assert em.credits.grant("acme", 5, key="pay-1").remaining == 5


def test_a_credit_that_has_ended_takes_no_refund_of_allowance(em, clock):
    by_allowance = spend(em, 10)
    em.credits.grant("acme", 5, key="trial", ttl="1h")
    by_credit = spend(em, 5)
    clock.advance("2h")
    em.holds.refund(by_allowance.id, 4)
    assert (left(em), em.status("acme").available) == ({"trial": 0}, 4)
    em.holds.refund(by_credit.id)
    assert (left(em), em.status("acme").available) == ({"trial": 5}, 4)


def test_late_spend_is_paid_by_a_credit_that_has_expired_since(em, clock):
    em.credits.grant("acme", 5, key="trial", ttl="1d")
    hold = spend(em, 10)
    clock.advance("31d")
    em.credits.grant("acme", 5, key="bought")
    em.holds.adjust(hold.id, 13)
    spend(em, 11)
    assert left(em) == {"trial": 2, "bought": 4}


def test_a_hold_that_was_too_large_leaves_credits_drawn_in_their_order(em):
    em.envelopes.set("acme", cap=0)
    em.credits.grant("acme", 50, key="promotion", priority=1)
    em.credits.grant("acme", 50, key="bought")
    large = em.reserve("acme", 50)
    spend(em, 10)
    large.commit(1)
    assert left(em) == {"promotion": 39, "bought": 50}


def test_credits_pay_once_for_a_run_across_the_periods_end(em, clock):
    em.envelopes.set("acme", cap=0)
    em.credits.grant("acme", 4, key="pay-1")
    clock.set("2027-03-31T22:00:00Z")
    with pytest.raises(earmark.NoRoom):
        em.metered.reserve("acme", 1, "5h", reaper="cloud")
    em.metered.reserve("acme", 1, "4h", reaper="cloud")
    assert left(em) == {"pay-1": 0}


def test_an_archived_envelope_gets_no_credit(em):
    em.envelopes.set("acme", archived=True)
    with pytest.raises(earmark.Invalid, match="archived"):
        em.credits.grant("acme", 5, key="pay-1")
