"""A token's credits and unproven spend reach no further than its scope."""

from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal
from functools import partial

import pytest

import earmark
from earmark._budgets.sweeping import Sweep
from earmark._cli.connecting import send
from earmark._core.stores.addresses import store_at
from earmark._features.maintenance.pruning_plan import SHORTEST_AGE, prune
from tests.support.bills import OPENAI, Files, tagged
from tests.support.http_api import HttpApi

HUGE = 10**15
TODAY = "2030-04-01T08:00:00Z"


@pytest.fixture
def admin(ledger, server):
    em = ledger.connect("operator")
    em.envelopes.set("t", cap=100, period="month")
    em.envelopes.set("t/a", cap=10)
    em.envelopes.set("t/b", cap=95)
    yield em
    assert em.audit().problems == []


@pytest.fixture
def holder_of(admin, server):
    with ExitStack() as clients:

        def connect(*allow, actor="agent"):
            token = admin.tokens.create(actor, allow).token
            return clients.enter_context(earmark.connect(server.url, token=token))

        yield connect


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def spent(admin, *paths):
    return [admin.status(path).spent for path in paths]


def frees_others_room():
    return pytest.raises(earmark.Forbidden, match="That needs manage:t,")


def test_a_refund_gives_back_only_what_its_subtree_spent(admin, holder_of):
    admin.book("t/b", 90)
    admin.book("t/a", 6)
    manager = holder_of("manage:t/a")
    with frees_others_room():
        manager.book("t/a", -1000)
    refund = manager.book("t/a", -4)
    with frees_others_room():
        manager.book("t/a", "-2.01")
    with frees_others_room():
        manager.holds.adjust(refund.id, -7)
    assert spent(admin, "t", "t/a") == [92, 2]
    holder_of("manage:t").book("t/a", -50)
    assert spent(admin, "t") == [42]


def test_a_refund_for_an_earlier_period_frees_nothing_of_this_one(admin, holder_of, clock):
    admin.book("t/a", 9)
    clock.advance("31d")
    admin.book("t/b", 90)
    manager = holder_of("manage:t/a")
    with frees_others_room():
        manager.book("t/a", -9)
    manager.book("t/a", -9, at=TODAY)
    assert spent(admin, "t", "t/a") == [90, 0]


def test_a_refund_frees_no_per_actor_limit_for_spend_elsewhere(admin, holder_of):
    admin.envelopes.set("t", limits=[earmark.Limit(20, per_actor=True)])
    admin.book("t/a", 9)
    admin.acting_as("agent").book("t/b", 20)
    with frees_others_room():
        holder_of("manage:t/a").book("t/a", -9)


def test_spend_cannot_be_taken_out_from_under_its_refund(admin, holder_of):
    admin.book("t/b", 50)
    manager, worker = holder_of("manage:t/a"), holder_of("spend:t/a", actor="worker")
    (hold := worker.reserve("t/a", 10)).commit()
    manager.book("t/a", -10)
    with frees_others_room():
        manager.holds.adjust(hold.id, 0)
    with frees_others_room():
        hold.commit(0)
    assert spent(admin, "t") == [50]


def test_a_bill_credits_only_what_its_subtree_spent(admin, holder_of, files):
    admin.book("t/b", 90)
    admin.book("t/a", 5)
    manager = holder_of("manage:t/a")
    reconcile = partial(manager.reconcile, envelope="t/a", unmatched="add")
    for dry_run in (True, False):
        with frees_others_room():
            reconcile(files.focus((TODAY, -1000), period="2030-04"), dry_run=dry_run)
    reconcile(files.focus((TODAY, -5), period="2030-04"))
    assert spent(admin, "t") == [90]


def test_a_bill_cannot_be_removed_from_under_a_refund(admin, holder_of, files):
    admin.book("t/b", 90)
    manager = holder_of("manage:t/a")
    [bill] = manager.reconcile(
        files.focus((TODAY, 8), period="2030-04"), "t/a", unmatched="add"
    ).bills
    manager.book("t/a", -8)
    with frees_others_room():
        manager.bills.remove("t/a", bill.source, bill.period)
    assert spent(admin, "t") == [90]


def test_a_huge_booking_stops_only_its_own_envelope(admin, holder_of):
    agent = holder_of("spend:t/a")
    booking = agent.book("t/a", HUGE)

    assert (booking.actual, booking.unconfirmed) == (HUGE, HUGE - 11)
    assert spent(admin, "t", "t/a") == [11, HUGE]
    assert admin.status("t").unconfirmed == admin.report("t").total.unconfirmed == HUGE - 11
    assert [admin.report(path).total.spent for path in ("t", "t/a")] == [11, HUGE]
    assert [hold.id for hold in admin.holds.list("t", state="unconfirmed")] == [booking.id]
    [alert] = admin.journal(kind="alert.unconfirmed")
    assert (alert.actor, alert.data["unconfirmed"]) == ("agent", str(HUGE - 11))
    with pytest.raises(earmark.NoRoom):
        agent.reserve("t/a", 1)
    agent.book("t/a", 5)
    holder_of("spend:t/b").reserve("t/b", 89)


def test_spend_within_the_overrun_counts_at_once(admin, holder_of):
    (hold := holder_of("spend:t/a").reserve("t/a", 10)).commit(11)
    assert (hold.unconfirmed, spent(admin, "t")) == (0, [11])
    assert admin.journal(kind="alert.unconfirmed") == []


def test_a_direct_connection_and_a_token_of_the_whole_tree_count_in_full(admin, holder_of):
    admin.book("t/a", 500)
    holder_of("spend:t").book("t/a", 500)
    assert spent(admin, "t") == [1000]


def commits_too_much(agent, clock):
    agent.reserve("t/a", 1).commit(HUGE)


def replaces_an_estimate(agent, clock):
    (hold := agent.reserve("t/a", 1)).commit()
    hold.commit(HUGE)
    hold.commit(HUGE)  # A repeat changes nothing.


def commits_what_it_released(agent, clock):
    holds = [(hold := agent.reserve("t/a", 10), hold.release())[0] for _ in range(12)]
    for hold in holds:
        hold.commit(10)


def doubts_what_expired(agent, clock):
    with ExitStack() as blocks:
        blocks.enter_context(pytest.raises(TimeoutError))
        for _ in range(12):
            blocks.enter_context(agent.reserve("t/a", 10, ttl="1h", on_expire="release"))
            clock.advance("1h")
        raise TimeoutError


def books_in_ended_delegations(agent, clock):
    subs = [(sub := agent.delegate("t/a", f"w{n}", 10), sub.close())[0] for n in range(12)]
    for sub in subs:
        agent.book(sub.path, 10)


def books_in_nested_delegations(agent, clock):
    paths = ["t/a"]
    for _ in range(4):
        paths.append(agent.delegate(paths[-1], "w", 10).path)
    for path in paths:
        agent.book(path, 50)


def lets_a_costly_run_go_on(agent, clock):
    agent.metered.reserve("t/a", 3600, "1s", reaper="nobody")
    clock.advance("3h")
    assert agent.status("t/a").spent == 3 * 3600
    with pytest.raises(earmark.NoRoom):
        agent.reserve("t/a", 1)


def books_in_its_own_small_delegation(agent, clock):
    agent.book(agent.delegate("t/a", "w", 1).path, 500)


def leaves_a_run_unbooked(agent, clock):
    agent.metered.reserve("t/a", 600, "1m", reaper="nobody")
    clock.advance("30m")


def books_in_an_effect(agent, clock):
    agent.act("job", lambda act: act.hold.commit(HUGE), spend=("t/a", 1))


@pytest.mark.parametrize(
    "claim",
    [
        commits_too_much,
        replaces_an_estimate,
        commits_what_it_released,
        doubts_what_expired,
        books_in_ended_delegations,
        books_in_nested_delegations,
        lets_a_costly_run_go_on,
        books_in_its_own_small_delegation,
        leaves_a_run_unbooked,
        books_in_an_effect,
    ],
)
def test_no_way_of_reporting_spend_passes_the_overrun(admin, holder_of, clock, claim):
    claim(holder_of("spend:t/a", "act:job"), clock)
    status = admin.status("t")
    assert status.spent + status.reserved == 11
    assert status.unconfirmed == admin.report("t").total.unconfirmed > 100


@pytest.mark.parametrize("limit", ["t", "shared"])
def test_hours_that_are_booked_together_pass_the_overrun_only_once(admin, holder_of, clock, limit):
    admin.envelopes.set("shared", cap=100)
    admin.envelopes.set(limit, cap=10)
    admin.envelopes.set("t/free", also=["shared"])
    holder_of("spend:t/free").metered.reserve("t/free", 2, "30m", reaper="nobody")
    clock.advance("20h")

    for _ in ("foreseen", "swept"):
        assert spent(admin, "t", "shared") == [11, 11]
        assert admin.status("t/free").spent == 40
        assert [admin.report(tree).total.spent for tree in ("t", "shared")] == [11, 11]
        admin.sweep()


@pytest.mark.parametrize("runtime", ["80h", "70m"])
def test_a_run_reaches_only_as_far_as_others_have_left(admin, holder_of, clock, runtime):
    admin.envelopes.set("t", cap=None)
    admin.envelopes.set("shared", cap=100)
    admin.envelopes.set("t/free", also=["shared"])
    for _ in range(20):  # Their ids decide the order.
        admin.metered.reserve("t/free", "0.05", runtime, reaper="nobody")
    clock.advance("1h")
    holder_of("spend:t/free").metered.reserve("t/free", 10, "90m", reaper="nobody")
    clock.advance("20h")

    for _ in ("foreseen", "swept"):
        statuses = [admin.status(tree) for tree in ("t", "shared")]
        assert [each.spent + each.reserved for each in statuses] == [110, 110]
        admin.sweep()


@pytest.fixture
def overrun(admin, holder_of, clock, admins_tree):
    """A token's run and an admin's both count in `shared`."""
    admin.envelopes.set("t", cap=None)
    admin.envelopes.set("shared", cap=100)
    admin.envelopes.set("other", also=["shared"])
    admin.envelopes.set("t/free", also=["shared"])
    admin.metered.reserve(admins_tree, 4, "30m", reaper="nobody")
    holder_of("spend:t/free").metered.reserve("t/free", 10, "90m", reaper="nobody")
    clock.advance("20h")


@pytest.mark.parametrize("admins_tree", ["shared", "other"])
def test_queries_of_either_tree_foresee_the_reach_that_a_sweep_of_the_shared_one_gives_a_run(
    admin, overrun
):
    for book in (lambda: None, lambda: sweep_tree(admin, "shared"), admin.sweep):
        book()
        assert spent(admin, "t", "shared") == [30, 110]
        assert [admin.report(x).total.spent for x in ("t", "shared")] == [30, 110]
        assert [admin.status(x).unconfirmed for x in ("t", "shared")] == [170, 0]


@pytest.mark.parametrize("admins_tree", ["other"])
def test_a_trees_sweep_waits_for_no_other_trees_run_and_vouches_for_the_room_then_left(
    admin, overrun
):
    sweep_tree(admin, "t")

    assert admin.holds.list("other", state="committed") == []
    assert spent(admin, "t", "shared") == [110 - 2, 110 - 2 + 80]  # The other run held 2.
    assert admin.status("t").unconfirmed == 200 - 108


def sweep_tree(em, root):
    while send(em, Sweep(root)).more:
        pass


def test_a_token_claims_no_period_before_it_was_made_or_yet_to_come(admin, holder_of, clock):
    admin.envelopes.set("t/a", period="day")
    clock.advance("20d")
    agent = holder_of("spend:t/a")
    for days in range(-1, 20):
        agent.book("t/a", 10, at=clock.now - timedelta(days=days))
    assert spent(admin, "t") == [10]


@pytest.mark.parametrize("overspent", ["t/a/lead", "t/a/lead/worker"])
def test_an_approval_makes_room_past_unconfirmed_spend_in_a_delegation(admin, holder_of, overspent):
    admin.envelopes.set("shared", cap=20)
    admin.envelopes.set("t/a", also=["shared"], limits=[earmark.Limit(20, per="job")])
    path = admin.delegate(admin.delegate("t/a", "lead", 8).path, "worker", 4).path
    agent = holder_of(f"spend:{overspent}")
    assert agent.book(overspent, 90).unconfirmed > 80
    before, request = agent.status(path).available, agent.requests.ask(path, 3, reason="more work")
    with pytest.raises(earmark.Invalid, match="overspent"):
        admin.requests.approve(request.id)

    changes = admin.requests.get(request.id).changes
    assert not [each for each in changes if each.per or each.envelope == "shared"]
    admin.requests.approve(request.id, changes=changes)
    assert agent.status(path).available == before + 3


def test_an_approval_makes_room_in_another_tree_past_unconfirmed_spend(admin, holder_of):
    admin.envelopes.set("shared", cap=10)
    admin.envelopes.set("t/b", also=["shared"])
    lead = admin.delegate("t/b", "lead", 8).path
    path = admin.delegate(lead, "worker", 4).path
    holder_of(f"spend:{lead}").book(lead, 50)
    agent = holder_of(f"spend:{path}", actor="worker")
    request = agent.requests.ask(path, 3, reason="more work")
    admin.requests.approve(request.id, changes=admin.requests.get(request.id).changes)
    assert agent.status(path).available == 4 + 3


def test_a_delegation_from_the_period_before_counts_against_the_overrun(admin, holder_of, clock):
    admin.envelopes.set("t/a", cap=10, period="day")
    agent = holder_of("spend:t/a")
    admin.delegate("t/a", "worker", 4, ttl="2d")
    clock.advance("1d")

    assert agent.book("t/a", 500).unconfirmed == 500 - (11 - 4)


def test_such_a_delegation_counts_against_a_run_too(admin, holder_of, clock):
    admin.envelopes.set("t/a", cap=10, period="day")
    admin.delegate("t/a", "worker", 4, ttl="2d")
    clock.set("2030-04-01T23:59:59Z")
    holder_of("spend:t/a").metered.reserve("t/a", 3600, "1s", reaper="nobody")
    clock.advance("501s")

    assert spent(admin, "t") == [1 + 11 - 4]
    admin.metered.reap({"other": print})
    assert admin.status("t/a").unconfirmed == 500 - (11 - 4)


@pytest.mark.parametrize("way", ["booking", "run"])
def test_the_credits_of_such_a_delegation_move_with_it(admin, holder_of, clock, way):
    admin.envelopes.set("t", cap=1000)
    admin.envelopes.set("t/a", cap=10, period="day")
    admin.credits.grant("t/a", 100, key="welcome")
    admin.delegate("t/a", "worker", 60, ttl="2d")
    agent = holder_of("spend:t/a")
    clock.set("2030-04-01T23:59:59Z")
    if way == "run":
        agent.metered.reserve("t/a", 3600, "1s", reaper="nobody")
    clock.advance("41s")
    if way == "booking":
        agent.book("t/a", 40)

    [seen] = spent(admin, "t")
    admin.metered.reap({"other": print})
    assert spent(admin, "t") == [seen] == [41 if way == "run" else 40]


def test_such_a_delegation_counts_against_a_bill_too(admin, holder_of, files, clock):
    admin.envelopes.set("t", period="day")
    admin.credits.grant("t", 10, key="welcome")
    admin.delegate("t/b", "worker", 40, ttl="2d")
    clock.advance("1d")

    def reconcile(amount, **options):
        bill = files.focus(("2030-04-02T00:00:00Z", amount), period="2030-04")
        holder_of("manage:t/a").reconcile(bill, "t/a", unmatched="add", **options)

    for dry_run in (True, False):
        with takes_others_room():
            reconcile(82, dry_run=dry_run)
    reconcile(110 + 11 - 40)


def test_an_overdue_hold_does_not_count_against_a_run_or_a_booking(admin, holder_of, clock):
    admin.envelopes.set("u", cap=10)
    admin.envelopes.set("t/a", cap=None, also=["u"])
    admin.envelopes.set("t", cap=None)
    agent = holder_of("spend:t/a")
    agent.metered.reserve("t/a", 3600, "1s", reaper="nobody")
    admin.reserve("u", 9, ttl="2s")
    clock.advance("6s")

    assert spent(admin, "t") == [admin.report("t").total.spent] == [6]
    assert agent.book("t/a", 3).unconfirmed == 0


@pytest.mark.parametrize("others", [0, pytest.param(500, marks=pytest.mark.slow)])
def test_an_overdue_hold_does_not_count_against_a_bill(admin, holder_of, files, clock, others):
    for _ in range(others):
        admin.reserve("t/b", 0, ttl="1s")
    admin.reserve("t/b", 90, ttl="1m")
    clock.advance("2m")
    bill = files.focus((TODAY, 50), period="2030-04")
    for dry_run in (True, False):
        holder_of("manage:t/a").reconcile(bill, "t/a", unmatched="add", dry_run=dry_run)
    assert spent(admin, "t") == [50]


def test_a_tokens_run_in_two_trees_does_not_change_what_pays_in_a_third(admin, holder_of, clock):
    for tree in "abcdef":  # In any order of the trees, one most likely comes before "t".
        admin.envelopes.set(tree, cap=0)
        admin.credits.grant(tree, 100, key="promo", priority=1, ttl="3h")
        admin.credits.grant(tree, 100, key="paid", priority=2)
        admin.metered.reserve(tree, 10, "1h", reaper="nobody")
    admin.envelopes.set("u")
    admin.envelopes.set("t/a", also=["u"])
    admin.credits.grant("t", 1, key="t")
    holder_of("spend:t/a").metered.reserve("t/a", "0.1", "9h", reaper="nobody")
    clock.advance("5h")

    foreseen = admin.credits.list(all=True)
    admin.sweep()
    assert foreseen == admin.credits.list(all=True)


def test_a_credit_comes_back_before_a_tokens_booking_carries_over(admin, holder_of, clock):
    admin.envelopes.set("t/a", cap=10, period="day")
    admin.envelopes.set("t", cap=1000, period="day")
    admin.credits.grant("t/a", 20, key="welcome")
    admin.delegate("t/a", "worker", 10, ttl="3d")
    admin.reserve("t/a", 20, ttl="25h")
    clock.advance("1d")
    admin.book("t/a", 20)
    clock.advance("2h")
    holder_of("spend:t/b").book("t/b", 1)
    admin.book("t/a/worker", 10)
    clock.advance("3d")

    assert [each.remaining for each in admin.credits.list("t/a", all=True)] == [0]


def test_a_workers_claim_stops_only_its_delegation(admin, holder_of, server):
    lead = holder_of("spend:t")
    sub = lead.delegate("t", "worker", 20)
    with earmark.connect(server.url, token=sub.token()) as worker:
        worker.book(sub.path, HUGE)
    assert spent(admin, "t", sub.path) == [22, HUGE]
    sub.close()
    assert admin.status("t").available == 78


@pytest.mark.parametrize(("actual", "available"), [(60, 40), (0, 100)])
def test_a_manager_confirms_or_corrects_it(admin, holder_of, server, actual, available):
    booking = holder_of("spend:t/a").book("t/a", 60)
    with pytest.raises(earmark.Forbidden):
        holder_of("spend:t/a").holds.adjust(booking.id, 60)
    assert holder_of("manage:t").holds.adjust(booking.id, actual).unconfirmed == 0
    assert (admin.status("t").available, spent(admin, "t/a")) == (available, [actual])
    with closing(HttpApi(server.url, server.token)) as api:
        assert api.answer("holds/list", {"state": "unconfirmed"})["items"] == []


def test_a_manager_below_the_root_confirms_no_more_than_it_could_reserve(admin, holder_of):
    booking = holder_of("spend:t/a").book("t/a", HUGE)
    assert holder_of("manage:t/a").holds.adjust(booking.id, HUGE).unconfirmed == HUGE - 110


def test_a_bill_confirms_it(admin, holder_of, files, clock):
    (hold := holder_of("spend:t/a").reserve("t/a", 5)).commit(60)
    admin.reconcile(files.focus((TODAY, 40, tagged(hold)), period="2030-04"), "t")
    assert (admin.holds.get(hold.id).unconfirmed, spent(admin, "t", "t/a")) == (20, [40, 60])
    clock.advance("2d")
    admin.reconcile(files.focus((TODAY, 45, tagged(hold)), period="2030-04"), "t", final=True)
    assert (admin.holds.get(hold.id).unconfirmed, spent(admin, "t", "t/a")) == (0, [45, 45])


def test_it_stays_through_a_new_limit_and_pruning(admin, holder_of, ledger, clock):
    holder_of("spend:t/a").book("t/a", "60.5")
    admin.envelopes.set("t/a", limits=[earmark.Limit(5, "day", per_actor=True)])
    assert admin.acting_as("agent").status("t/a").limits[1].spent == Decimal("60.5")
    clock.advance("200d")
    prune(store_at(ledger.url), partial(send, admin), SHORTEST_AGE, None, force=False)
    assert admin.status("t").unconfirmed == Decimal("49.5")


def test_a_cap_that_the_token_manages_does_not_bind_it(admin, holder_of):
    assert holder_of("manage:t/a").book("t/a", 500).unconfirmed == 390
    assert spent(admin, "t", "t/a") == [110, 500]


def takes_others_room(path="t"):
    return pytest.raises(earmark.Forbidden, match=f"That needs manage:{path},")


@pytest.mark.parametrize("way", ["add", "restate", "hold", "delegated hold"])
def test_a_bill_reaches_no_further_than_a_booking(admin, holder_of, files, way):
    manager, tags, options = holder_of("manage:t/a"), {}, {}
    if way.endswith("hold"):
        path = "t/a" if way == "hold" else manager.delegate("t/a", "w", 5).path
        (hold := manager.reserve(path, 1)).commit(1)
        tags = tagged(hold)
    else:
        options = {"unmatched": way}

    def reconcile(em, amount, **more):
        em.reconcile(files.focus((TODAY, amount, tags), period="2030-04"), "t/a", **options, **more)

    for amount, dry_run in [(10**6, True), (10**6, False), ("110.01", False)]:
        with takes_others_room():
            reconcile(manager, amount, dry_run=dry_run)
    reconcile(manager, 110)
    assert spent(admin, "t") == [110]
    reconcile(holder_of("manage:t"), 10**6)
    reconcile(manager, 500)  # Lowering it takes nobody's room.
    assert spent(admin, "t") == [500]


def test_a_bill_takes_no_room_in_a_period_to_come(admin, holder_of, files):
    with takes_others_room():
        holder_of("manage:t/a").reconcile(files.focus(("2030-06-02", 1), period="2030-06"), "t/a")


def test_a_bill_reaches_no_further_in_another_tree_that_counts_its_hold(admin, holder_of, files):
    admin.envelopes.set("u", cap=20)
    (hold := admin.reserve("t/a", 1, also=["u"])).commit(1)
    with takes_others_room("u"):
        bill = files.focus((TODAY, 23, tagged(hold)), period="2030-04")
        holder_of("manage:t").reconcile(bill, "t")


def test_a_dry_run_knows_the_model_of_hours_that_are_wholly_unconfirmed(
    admin, holder_of, files, clock
):
    holder_of("spend:t/a").metered.reserve("t/a", 5, "1h", reaper="vm", labels={"model": "gpt-5"})
    clock.advance("10h")
    admin.sweep()
    clock.advance("3d")
    midnight = clock.now.replace(hour=0, minute=0)
    bill = files.table(OPENAI, [int(midnight.timestamp()), "gpt-5, input", 100, "usd", "org-1"])

    for dry_run in (True, False):
        outcome = admin.reconcile(bill, "t", dry_run=dry_run)
        assert (outcome.matched, outcome.outside) == (0, 100)
