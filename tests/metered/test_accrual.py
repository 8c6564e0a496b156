"""Room and spend of a run. The clock starts on Monday 1 April 2030 at 09:00 UTC."""

from decimal import Decimal

import pytest

import earmark
from earmark._budgets.metered import accrual
from earmark._budgets.metered.slices import Slicer
from earmark._core.values.times import HOUR
from tests.support.bills import import_total
from tests.support.ledgers import figures, kinds, run_sql

MONDAY, TUESDAY, WEDNESDAY = (f"2030-04-0{day}T12:00:00Z" for day in (1, 2, 3))


def run(em, per_hour, runtime, path="p", **options):
    return em.metered.reserve(path, per_hour, runtime, reaper="gpu", **options)


def test_spend_accrues_with_no_job_running(em, clock):
    em.envelopes.set("p", cap=100)
    hold = run(em, 6, "10h", labels={"team": "x"}, kind="train")
    assert (hold.amount, hold.state, figures(em, "p")) == (60, "running", (0, 60, 40))
    clock.advance("150m")

    for _ in ("unbooked", "booked"):
        assert figures(em, "p") == (15, 45, 40)
        assert em.metered.get(hold.id).accrued == 15
        for by, group in {
            "actor": "agent-a",
            "kind": "train",
            "team": "x",
            "metered": hold.id,
        }.items():
            [row] = em.report("p", by=by).rows
            assert (row.group, row.spent, row.held) == (group, 15, 45)
        em.sweep()

    assert [each.actual for each in em.holds.list(state="committed")] == [6, 6]
    hold.confirm()
    assert (hold.state, hold.accrued, figures(em, "p")) == ("stopped", 15, (15, 0, 85))
    assert kinds(em, kind="alert") == []


def test_a_run_across_midnight_needs_room_on_both_days(em, clock):
    em.envelopes.set("p", cap=100, period="day")
    clock.set("2030-04-01T22:00:00Z")
    first = run(em, 10, "10h")
    assert (figures(em, "p"), figures(em, "p", at=TUESDAY)) == ((0, 20, 80), (0, 80, 20))

    with pytest.raises(earmark.NoRoom, match="day from 2030-04-02 00:00 UTC") as refusal:
        run(em, 10, "5h")

    assert (refusal.value.requested, refusal.value.available) == (30, 20)
    assert f"holds 80.00 for a resource that still runs ({first.id})" in str(refusal.value)
    assert figures(em, "p") == (0, 20, 80)
    with pytest.raises(earmark.NoRoom) as refusal:
        em.reserve("p", 81)
    assert [holder.amount for holder in refusal.value.holders] == [20]
    clock.advance("3h")
    with pytest.raises(earmark.NoRoom):
        em.reserve("p", 21)
    first.confirm()
    assert (figures(em, "p", at=MONDAY), figures(em, "p")) == ((20, 0, 80), (10, 0, 90))


def test_every_limit_binds_on_its_own_share(em):
    limits = [earmark.Limit(300, period="week", per_actor=True)]
    em.envelopes.set("p", cap=240, period="day", limits=limits, max_hold=500)
    with pytest.raises(earmark.NoRoom, match="asked for 310.00.*weekly per-actor"):
        run(em, 10, "31h")
    with pytest.raises(earmark.NoRoom, match="max_hold"):
        run(em, 1, "501h")
    hold = run(em, 1, "500h")
    with pytest.raises(earmark.NoRoom, match="max_hold"):
        hold.extend("501h")


def test_a_shadow_limit_only_notes_it(em):
    em.envelopes.set("p", cap=20, period="day", enforce=False)
    run(em, 1, "40h")
    assert [e.data["amount"] for e in em.journal(kind="shadow")] == ["24"]


def test_spend_lands_on_the_day_it_ran_whatever_the_period(em, clock):
    em.envelopes.set("p", cap=1000, period="month", tz="Asia/Kolkata")
    hold = run(em, 2, "2d")
    clock.advance("1d")
    for _ in ("unbooked", "booked"):
        days = [em.report("p", period=f"2030-04-0{day}").total.spent for day in (1, 2)]
        assert days == [19, 29]
        hold.confirm()


def test_a_changed_period_is_recounted_behind_and_ahead(em, clock):
    em.envelopes.set("p", cap=100, period="month")
    run(em, 1, "60h")
    clock.advance("20h")
    em.sweep()
    em.envelopes.set("p", cap=30, period="day")
    days = [figures(em, "p", at=day) for day in (MONDAY, TUESDAY, WEDNESDAY)]
    assert days == [(15, 0, 15), (5, 19, 6), (0, 21, 9)]
    em.reserve("p", 6)
    with pytest.raises(earmark.NoRoom):
        em.reserve("p", "0.01")


def test_running_longer_needs_room_first(em, clock):
    em.envelopes.set("p", cap=50)
    hold = run(em, 10, "2h")
    clock.advance("90m")
    with pytest.raises(earmark.NoRoom):
        hold.extend("6h")
    with pytest.raises(earmark.Invalid, match="new total"):
        hold.extend("1h")
    assert em.metered.get(hold.id).amount == 20
    hold.extend("5h")
    hold.extend("5h")
    assert (hold.amount, figures(em, "p")) == (50, (15, 35, 0))
    em.envelopes.set("p", cap=500)
    em.freeze("p")
    with pytest.raises(earmark.Frozen):
        hold.extend("6h")
    em.thaw("p")
    clock.advance("210m")
    with pytest.raises(earmark.AlreadySettled, match="stopping"):
        hold.extend("6h")


def test_overage_takes_room_with_no_sweeper_to_the_second(em, clock):
    em.envelopes.set("p", cap=4000)
    hold = run(em, 3600, "1h")
    clock.advance("61m")
    em.reserve("p", 1).release()
    clock.advance("10s")
    assert (figures(em, "p"), em.status("p").overage) == ((3670, 0, 330), 70)
    with pytest.raises(earmark.NoRoom):
        em.reserve("p", 331)
    clock.advance("10s")
    assert em.reserve("p", 400, at_least=1).amount == 320
    clock.advance("10s")
    events = len(em.journal())
    with pytest.raises(earmark.NoRoom):
        em.reserve("p", 1)
    assert len(em.journal()) == events
    hold.confirm()
    [alert] = em.journal(kind="alert")
    assert (alert.kind, alert.data["overage"], alert.data["id"]) == ("alert.overage", "90", hold.id)
    assert em.report("p").total.overage == 90


def test_it_never_expires_and_alerts_daily_while_unreaped(em, clock):
    em.envelopes.set("p", cap=100, period="day")
    hold = run(em, 1, "1h")
    for wait, alerts in [("64m", 0), ("1m", 1), ("23h", 1), ("1h", 2)]:
        clock.advance(wait)
        em.sweep()
        assert kinds(em, kind="alert") == ["alert.unreaped"] * alerts
    clock.set(WEDNESDAY)
    assert [figures(em, "p", at=day)[0] for day in (MONDAY, TUESDAY, WEDNESDAY)] == [15, 24, 12]
    assert [(each.id, each.state) for each in em.metered.list()] == [(hold.id, "stopping")]


def test_more_runs_than_one_chore_books_all_count(ledger, clock):
    em = ledger.connect()
    em.envelopes.set("p", cap=500)
    for _ in range(210):
        run(em, 1, "1h")
    clock.advance("2h")
    assert em.reserve("p", 500, at_least=1).amount == 80
    assert em.audit().problems == []


def test_thresholds_are_reached_as_hours_are_booked(em, clock):
    em.envelopes.set("p", cap=100, alert_at="50%")
    run(em, 10, "10h")
    for wait, alerts in [("299m", []), ("1m", ["alert.threshold"])]:
        clock.advance(wait)
        em.sweep()
        assert kinds(em, kind="alert") == alerts


def test_no_plain_call_frees_or_settles_a_run(em, clock):
    em.envelopes.set("p", cap=100)
    hold = run(em, 10, "5h")
    clock.advance("1h")
    em.sweep()
    [ahead], [behind] = em.holds.list(state="held"), em.holds.list(state="committed")
    calls = [ahead.release, ahead.extend, lambda: em.holds.adjust(ahead.id, 0)]
    for id in (hold.id, ahead.id, behind.id):
        calls += [lambda id=id: em.release(id), lambda id=id: em.commit(id, 0)]
    for call in calls:
        with pytest.raises(earmark.Invalid, match=f"earmark metered stop {hold.id}"):
            call()
    assert figures(em, "p") == (10, 40, 50)
    em.holds.adjust(behind.id, 9)
    assert figures(em, "p") == (9, 40, 51)


def test_a_key_gives_the_same_run_until_it_is_over(em, clock):
    em.envelopes.set("p", cap=100)
    first = run(em, 10, "5h", key="job")
    clock.advance("1h")
    again = run(em, 10, "5h", key="job")
    assert (again.id, again.replayed, again.attempt) == (first.id, True, 2)
    assert again.deadline == first.deadline
    with pytest.raises(earmark.KeyConflict):
        run(em, 11, "5h", key="job")
    with first:
        pass
    assert em.metered.get(first.id).state == "running"
    with pytest.raises(earmark.NotDone), again:
        raise earmark.NotDone  # Which says nothing about the first attempt.
    assert (again.state, figures(em, "p")) == ("stopping", (10, 40, 50))
    with pytest.raises(earmark.AlreadySettled):
        run(em, 10, "5h", key="job")


def test_a_block_that_launched_nothing_frees_its_room_and_key(em, clock):
    em.envelopes.set("p", cap=100)
    with pytest.raises(KeyError), run(em, 10, "5h", key="job", release_on=KeyError) as first:
        clock.advance("1m")
        raise KeyError
    assert (first.state, figures(em, "p")) == ("released", (0, 0, 100))
    with pytest.raises(TimeoutError), run(em, 10, "6h", key="job") as second:
        raise TimeoutError
    assert (second.id, second.state, figures(em, "p")) == (first.id, "stopping", (0, 60, 40))


def test_inside_a_delegation(em, clock):
    em.envelopes.set("p", cap=100, period="day")
    sub = em.delegate("p", "w", 40, ttl="8h")
    with pytest.raises(earmark.NoRoom):
        run(em, 10, "5h", "p/w")
    hold = run(em, 10, "2h", "p/w")
    clock.advance("3h")
    assert (figures(em, "p/w"), figures(em, "p")) == ((30, 0, 10), (30, 10, 60))
    with pytest.raises(earmark.NoRoom):
        em.reserve("p/w", 11)
    sub.close()
    clock.advance("2h")
    hold.confirm()
    assert figures(em, "p") == (50, 0, 50)


def test_the_parts_add_up_exactly_and_a_clock_set_back_takes_nothing_off(em, clock):
    em.envelopes.set("p", period="hour")
    clock.advance("7.123s")
    hold = run(em, "0.1", "200m")
    clock.advance("200m")
    em.sweep()
    clock.set("2030-04-01T10:00:00Z")
    assert em.metered.get(hold.id).state == "stopping"
    hold.confirm()
    total = em.report("p", period="all").total
    assert (total.spent, total.overage, total.held) == (Decimal("0.33334"), 0, 0)


def test_the_journal_tells_one_runs_story(em, clock):
    em.envelopes.set("p")
    hold, _ = run(em, 1, "1h"), run(em, 1, "1h")
    hold.stop()
    clock.advance("1m")
    hold.confirm()
    story = "metered.reserved hold.reserved metered.stop_asked hold.committed metered.stopped"
    assert kinds(em, subject=hold.id) == story.split()


@pytest.mark.parametrize(
    ("per_hour", "runtime", "cause"),
    [
        (0, "1h", "more than 0"),
        ("-1", "1h", "negative"),
        ("1/h", "1h", "plain number"),
        (1, 0, "more than 0"),
        (1, "soon", "not a duration"),
        (1, "367d", "366 days"),
        (1, "751h", "750 periods"),
        (10**15, "2h", "10\\^15"),
    ],
)
def test_bad_terms_change_nothing(ledger, per_hour, runtime, cause):
    em = ledger.connect()
    em.envelopes.set("p", period="hour")
    with pytest.raises(earmark.Invalid, match=cause):
        run(em, per_hour, runtime)
    assert kinds(em) == ["envelope.set"]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE metered_holds SET per_hour = '1'", "per_hour is 1, but the journal gives 10"),
        ("UPDATE metered_holds SET state = 'stopped'", "state is stopped"),
        ("UPDATE metered_holds SET slices = '[]'", "its slices hold 0"),
        ("DELETE FROM metered_holds", "its row is missing"),
    ],
)
def test_the_audit_finds_an_edit(ledger, edit, problem):
    em = ledger.connect()
    em.envelopes.set("p")
    run(em, 10, "5h")
    run_sql(ledger.url, edit)
    assert problem in em.audit().problems[0]


@pytest.mark.parametrize("by", ["sweep", "grant"])
def test_a_long_backlog_is_booked_a_few_hours_at_a_time(em, clock, monkeypatch, by):
    monkeypatch.setattr(accrual, "_HOURS_AT_ONCE", 10)
    steps, book_until = [], Slicer.book_until

    def counting(slicer, until):
        steps.append((until - slicer.row.booked_until) / HOUR)
        book_until(slicer, until)

    monkeypatch.setattr(Slicer, "book_until", counting)
    em.envelopes.set("p", cap=100, period="month")
    run(em, 1, "12h")
    run(em, 1, "40h")
    clock.advance("1830m")

    em.sweep() if by == "sweep" else em.reserve("p", 0)

    assert max(steps) == 5
    assert sum(each.actual for each in em.holds.list(state="committed")) == Decimal("60.5")
    assert figures(em, "p") == (61, Decimal("9.5"), Decimal("29.5"))


@pytest.mark.parametrize("by", ["sweep", "bill"])
def test_a_credit_that_ended_before_the_cap_was_passed_pays_for_no_runs_backlog(
    em, clock, monkeypatch, by
):
    monkeypatch.setattr(accrual, "_HOURS_AT_ONCE", 20)
    em.envelopes.set("p", cap=24)
    em.credits.grant("p", 20, key="promo", ttl="5h")
    em.credits.grant("p", 20, key="paid")
    for _ in range(4):
        run(em, 1, "30m")
    clock.advance("10h")

    assert figures(em, "p") == (40, 0, 4)
    em.sweep() if by == "sweep" else import_total(em, "p", 0, "cloud")
    assert figures(em, "p") == (40, 0, 4)


def test_a_bill_books_the_runs_of_many_trees_once_each(em, clock, monkeypatch):
    monkeypatch.setattr(accrual, "_AT_ONCE", 1)
    booked, accrue = [], accrual.accrue
    monkeypatch.setattr(accrual, "accrue", lambda *args: booked.append(args[1].id) or accrue(*args))
    em.envelopes.set("shared", cap=100)
    for tree in "abcd":
        em.envelopes.set(tree, also=["shared"])
        run(em, 1, "5h", tree)
    clock.advance("2h")

    import_total(em, "shared", 8, "cloud")

    assert len(booked) == len(set(booked)) == 4
