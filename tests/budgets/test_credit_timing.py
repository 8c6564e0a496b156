"""What credits pay for doesn't depend on when a sweep comes, and a query foresees it."""

import asyncio
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

import earmark
from earmark._budgets import expiry
from earmark._budgets.queries import catching_up
from earmark._budgets.scans import OverdueDelegations, OverdueHolds
from earmark._core.engine import batch
from earmark._core.operations import Query
from earmark._core.stores.postgres import mapping as postgres
from earmark._core.stores.postgres.guard import guard_sql
from earmark._core.stores.sqlite import mapping as sqlite
from earmark.testing import ScratchLedger
from tests.support.stalls import in_one_batch
from tests.support.stores import on_sqlite


@pytest.fixture
def acme(em, clock):
    clock.set("2027-03-10T12:00:00Z")
    em.envelopes.set("acme", cap=10, period="month")


@pytest.fixture(params=["swept", "not swept"])
def wait(request, em, clock, acme):
    def wait(duration):
        clock.advance(duration)
        if request.param == "swept":
            em.sweep()

    return wait


def left(em):
    return {each.key: each.remaining for each in em.credits.list("acme", all=True)}


def left_for_good(em):
    foreseen = left(em), em.status("acme").reserved
    em.sweep()
    assert (left(em), em.status("acme").reserved) == foreseen
    return foreseen[0]


@pytest.mark.parametrize("others", [0, pytest.param(OverdueHolds.limit, marks=pytest.mark.slow)])
def test_a_credit_pays_once_the_hold_that_had_it_is_overdue(em, wait, others):
    em.credits.grant("acme", 20, key="first", priority=1)
    for _ in range(others):
        em.reserve("acme", 0, ttl="1h")
    em.reserve("acme", 30, ttl="1d")
    em.credits.grant("acme", 3, key="second", priority=2)
    wait("31d")
    em.book("acme", 15)
    wait("31d")

    assert left_for_good(em) == {"first": 15, "second": 3}


@pytest.mark.parametrize(("ttl", "expected"), [("1h", (0, 10)), ("30h", (10, 0))])
def test_a_hold_gives_back_to_the_credits_that_were_valid_when_it_fell_due(em, wait, ttl, expected):
    em.credits.grant("acme", 10, key="promo", priority=1, ttl="1d")
    em.credits.grant("acme", 10, key="paid", priority=2)
    em.book("acme", 10)
    em.reserve("acme", 10, ttl=ttl)
    em.book("acme", 10)
    wait("2h")
    wait("2d")

    assert left_for_good(em) == dict(zip(("promo", "paid"), expected, strict=True))


def test_holds_give_back_in_the_order_in_which_they_fell_due(em, wait):
    em.envelopes.set("acme", cap=0)
    em.credits.grant("acme", 9, key="first", priority=9)
    em.reserve("acme", 9, ttl="3h")
    wait("1m")
    em.credits.grant("acme", 14, key="paid", priority=1)
    em.credits.grant("acme", 9, key="promo", priority=2, ttl="2h")
    em.reserve("acme", 11, ttl="1h")
    em.book("acme", 7)
    wait("90m")
    wait("2h")

    assert left_for_good(em) == {"first": 9, "paid": 9, "promo": 7}


def test_a_delegation_gives_back_in_its_turn_too(em, wait):
    em.credits.grant("acme", 40, key="paid", priority=2)
    em.credits.grant("acme", 10, key="promo", priority=1, ttl="150m")
    em.reserve("acme", 7, ttl="300m")
    em.delegate("acme", "worker", 7, ttl="140m")
    em.book("acme", 11)
    wait("200m")
    wait("200m")

    assert left_for_good(em) == {"paid": 40, "promo": 2}


@pytest.fixture(params=[500, 2], ids=["one batch", "batches of two"])
def batches(request, monkeypatch):
    def forget_statements():
        for each in (sqlite.lookup_sql, postgres.lookup_sql, postgres.read_sql, guard_sql):
            each.cache_clear()

    forget_statements()
    request.addfinalizer(forget_statements)
    monkeypatch.setattr(OverdueHolds, "limit", request.param)
    monkeypatch.setattr(OverdueDelegations, "limit", request.param // 2)


@pytest.mark.parametrize(
    ("ending", "batches"),
    [("release", 500), ("expiry in another tree", 500), ("late release", 500), ("late release", 2)],
    indirect=["batches"],
)
def test_what_is_overdue_elsewhere_gives_back_to_shared_credits_first(em, wait, batches, ending):
    em.envelopes.set("acme", cap=0)
    for path in ("acme/a", "acme/b", "acme/idle", "a-home"):
        em.envelopes.set(path)
    em.credits.grant("acme", 9, key="first", priority=9)
    for _ in range(5):
        em.reserve("acme/idle", 0, ttl="10m")
    if ending.endswith("release"):
        hold = em.reserve("acme/a", 9, ttl="9h" if ending == "release" else "3h")
    else:
        em.reserve("a-home", 9, ttl="3h", also=["acme/a"])
    em.credits.grant("acme", 14, key="paid", priority=1)
    em.credits.grant("acme", 9, key="promo", priority=2, ttl="2h")
    em.reserve("acme/b", 11, ttl="1h")
    em.book("acme", 7)
    wait("90m")
    wait("2h")
    (hold if ending.endswith("release") else em.reserve("a-home", 0)).release()

    assert left_for_good(em)["paid"] == 9


def test_a_delegation_does_not_overtake_a_hold_of_the_next_batch(em, wait, batches):
    em.credits.grant("acme", 10, key="paid", priority=3)
    em.credits.grant("acme", 10, key="promo", priority=2, ttl="30m")
    for _ in range(4):
        em.reserve("acme", 0, ttl="10m")
    em.reserve("acme", 10, ttl="1h")
    em.book("acme", 10)
    em.delegate("acme", "worker", 10, ttl="2h")
    wait("3h")

    assert left_for_good(em) == {"paid": 10, "promo": 10}


def test_a_reserve_gets_the_room_of_many_batches_of_overdue_delegations(em, clock, acme, batches):
    for number in range(10):
        em.delegate("acme", f"worker-{number}", 1, ttl="1h")
    clock.advance("2h")

    assert em.reserve("acme", 10).amount == 10


def test_two_backlogs_that_give_back_to_each_others_credits_end(em, clock, batches):
    for tree in "ab":
        em.envelopes.set(tree, cap=0)
        em.credits.grant(tree, 20, key="paid")
    for tree, other in ["ab", "ba"] * 5:
        em.reserve(tree, 2, ttl="1h", also=[other])
    clock.advance("2h")

    assert em.reserve("a", 20, also=["b"]).amount == 20


@on_sqlite
@pytest.mark.parametrize("batches", [2], indirect=True)
@pytest.mark.parametrize("call", ["commit", "reserve in another tree", "status of another tree"])
def test_a_backlog_is_not_waited_for_where_no_credit_is_needed(ledger, batches, monkeypatch, call):
    em, ended, lapse = ledger.connect("agent"), [], expiry.lapse
    for tree in "ab":
        em.envelopes.set(tree, cap=1)
        em.credits.grant(tree, 100, key="paid", ttl="90m" if tree == "b" else None)
    for _ in range(20):
        em.reserve("a", 1, ttl="30m")
    em.reserve("b", 2, ttl="1h", also=["a"])
    hold = em.reserve("a", 5, ttl="3h")
    ledger.clock.advance("2h")
    monkeypatch.setattr(expiry, "lapse", lambda *given: ended.append(1) or lapse(*given))

    {
        "commit": lambda: hold.commit(4),
        "reserve in another tree": lambda: em.reserve("b", 0),
        "status of another tree": lambda: em.status("b"),
    }[call]()
    assert len(ended) <= (0 if "status" in call else 3)


@on_sqlite
@pytest.mark.parametrize("batches", [2], indirect=True)
def test_a_commit_waits_for_one_slow_batch_in_each_tree(ledger, batches, monkeypatch):
    em, trees = ledger.connect("agent"), "abcdefghi"
    for tree in trees:
        em.envelopes.set(tree, cap=1)
        em.credits.grant(tree, 100, key="paid")
        for minutes in range(1, 5):
            em.reserve(tree, 1, ttl=f"{minutes}m")
            em.delegate(tree, f"worker-{minutes}", 1, ttl=f"{minutes}m")
    hold = em.reserve("a", 5, ttl="3h", also=list(trees[1:]))
    ledger.clock.advance("2h")
    monkeypatch.setattr(batch, "SLICE_SECONDS", 0)
    hold.commit(4)

    assert em.sweep() == (8 - 2) * len(trees)


@on_sqlite
@pytest.mark.parametrize("batches", [2], indirect=True)
def test_commits_that_come_together_share_one_slow_batch_of_expiry(ledger, batches, monkeypatch):
    em, expire, slow = ledger.connect("agent"), expiry.expire, SimpleNamespace(seconds=0)
    em.envelopes.set("a", cap=1)
    em.credits.grant("a", 100, key="paid")
    for _ in range(20):
        em.reserve("a", 1, ttl="30m")
    holds = [em.reserve("a", 5, ttl="3h") for _ in range(4)]
    ledger.clock.advance("2h")

    def slowly(tx, root):
        slow.seconds += 2 * batch.SLICE_SECONDS
        return expire(tx, root)

    monkeypatch.setattr(expiry, "expire", slowly)
    monkeypatch.setattr(batch, "time", SimpleNamespace(monotonic=lambda: slow.seconds))

    async def main():
        async with await earmark.aconnect(ledger.url, actor="agent") as client:
            return await in_one_batch(client, [client.commit(hold.id, 4) for hold in holds])

    assert [hold.actual for hold in asyncio.run(main())] == [4] * 4
    assert em.sweep() == 20 - 2


@on_sqlite
@pytest.mark.parametrize("batches", [2], indirect=True)
@pytest.mark.parametrize("call", ["commit inside it", "reserve beside it"])
def test_a_delegation_that_changes_its_period_waits_for_no_backlog(ledger, batches, call):
    em = ledger.connect("agent")
    ledger.clock.set("2027-03-10T23:00:00Z")
    em.envelopes.set("a", cap=100, period="day")
    em.credits.grant("a", 1000, key="paid")
    if "beside" in call:
        em.book("a", 100)
    em.delegate("a", "worker", 50, ttl="10d")
    hold = em.reserve("a/worker", 10, ttl="9h")
    if "inside" in call:
        ledger.clock.advance("2h")
    for _ in range(20):
        em.reserve("a", 10, ttl="2h")
    ledger.clock.advance("3h")
    hold.commit(11) if "inside" in call else em.reserve("a", 1)

    assert em.sweep() == 20 - 2


@pytest.mark.parametrize("batches", [2], indirect=True)
@pytest.mark.parametrize("ending", ["expiry", "refund"])
@pytest.mark.parametrize("busy", ["a-home", "acme/idle", "z"])
def test_a_backlog_lets_no_expiry_or_refund_overtake_an_earlier_expiry(
    em, wait, batches, ending, busy
):
    em.envelopes.set("acme", cap=0)
    for path in ("a-home", "acme/idle"):
        em.envelopes.set(path)
    em.envelopes.set("z", cap=9)
    em.credits.grant("z", 1, key="spare")
    em.credits.grant("acme", 9, key="first", priority=9)
    for _ in range(5):
        em.reserve(busy, 0, ttl="10m" if busy == "acme/idle" else "170m")
    hold = em.reserve("a-home", 9, ttl="3h", also=["acme", "z"])
    if ending == "refund":
        hold.commit(9)
    em.credits.grant("acme", 14, key="paid", priority=1)
    em.credits.grant("acme", 9, key="promo", priority=2, ttl="2h")
    em.reserve("acme", 11, ttl="1h")
    em.book("acme", 7)
    wait("90m")
    wait("2h")
    if ending == "refund":
        em.holds.refund(hold.id)

    assert left_for_good(em) == {"first": 9, "paid": 9, "promo": 7}


@pytest.mark.parametrize("runs_chores", [False, True])
def test_a_status_takes_off_once_the_holds_that_two_trees_with_credits_share(
    em, clock, monkeypatch, runs_chores
):
    monkeypatch.setattr(Query, "is_dry_run", runs_chores)
    for tree in "ab":
        em.envelopes.set(tree, cap=10)
        em.credits.grant(tree, 60, key="paid", priority=2)
    em.reserve("b", 9, ttl="8h", also=["a"])
    em.credits.grant("a", 6, key="promo", priority=1, ttl="6h")
    em.reserve("a", 10, ttl="8h", also=["b"])
    clock.advance("9h")

    assert (em.status("a").reserved, em.status("a").available) == (0, 70)


def test_a_revoked_credit_does_not_pay_for_a_hold_that_was_overdue(em, wait):
    first = em.credits.grant("acme", 10, key="first", priority=1)
    em.credits.grant("acme", 10, key="second", priority=2)
    hold = em.reserve("acme", 20, ttl="1h")
    wait("2h")
    assert em.credits.revoke(first.id).remaining == 10
    hold.commit(20)

    assert left_for_good(em) == {"first": 10, "second": 0}


def test_a_late_commit_draws_afresh(em, wait):
    em.credits.grant("acme", 10, key="paid")
    hold = em.reserve("acme", 20, ttl="1h")
    em.envelopes.set("acme", cap=20)
    wait("2h")
    hold.commit(20)

    assert left_for_good(em) == {"paid": 10}


def test_each_hour_of_overage_is_paid_by_the_credits_of_its_time(em, wait):
    em.envelopes.set("acme", cap=0)
    em.credits.grant("acme", 20, key="promo", priority=1, ttl="5h")
    em.credits.grant("acme", 20, key="paid", priority=2)
    for runtime in ("1h", "7h"):
        em.metered.reserve("acme", 1, runtime, reaper="r")
    wait("4h")
    wait("4h")

    assert left_for_good(em) == {"promo": 20 - 5 - 7, "paid": 20 - 3 - 1}


def test_overage_that_begins_within_an_hour_is_paid_as_of_the_deadline(em, wait):
    em.credits.grant("acme", 100, key="paid", priority=2)
    em.metered.reserve("acme", 20, "30m", reaper="r")
    em.credits.grant("acme", 100, key="promo", priority=1, ttl="10m")
    wait("1h")

    assert left_for_good(em) == {"promo": 100, "paid": 90}


@on_sqlite
def test_a_draw_and_a_status_leave_other_customers_overdue_holds_to_a_sweep(
    ledger, clock, monkeypatch
):
    em = ledger.connect("agent")
    em.envelopes.set("org")
    for path in ("org/a", "org/b"):
        em.envelopes.set(path, cap=0)
        em.credits.grant(path, 1000, key=path)
    for _ in range(OverdueHolds.limit + 3):
        em.reserve("org/a", 1, ttl="1h")
    em.reserve("org/b", 1000, ttl="2h")
    clock.advance("3h")
    with monkeypatch.context() as patch:
        patch.delattr(catching_up, "lapse")
        assert em.status("org/a").available == 1000

    em.book("org/b", 1)
    assert em.status("org/b").credits == 999
    assert em.sweep() == 3


def test_a_new_credit_does_not_pay_for_earlier_overage_that_had_one(em, wait):
    em.credits.grant("acme", 20, key="earlier", priority=2)
    em.metered.reserve("acme", 10, "1h", reaper="r")
    wait("2h")
    em.credits.grant("acme", 20, key="later", priority=1)

    assert left_for_good(em) == {"earlier": 10, "later": 20}


def test_two_trees_whose_expiries_draw_in_each_other_do_not_wait_for_each_other(em, clock):
    clock.set("2027-03-10T12:00:00Z")
    for tree in "ab":
        em.envelopes.set(tree, cap=0, period="day")
        em.credits.grant(tree, 1000, key="paid")
        em.delegate(tree, "worker", 50, ttl="10d")
    for tree, other in ("ab", "ba"):
        em.reserve(f"{tree}/worker", 10, ttl="30h", also=[other])
        em.reserve(tree, 1, ttl="30h")
    clock.advance("1d")
    for tree in "ab":
        em.reserve(tree, 0).release()  # This carries the delegation over.
    clock.advance("12h")

    em.reserve("a", 1)
    assert [em.status(tree).available for tree in "ab"] == [949, 950]


def test_a_query_gives_credits_back_before_it_carries_a_delegation_over(em, clock, acme):
    em.credits.grant("acme", 20, key="welcome")
    em.delegate("acme", "worker", 10, ttl="60d")
    em.reserve("acme", 20, ttl="32d")
    clock.advance("31d")
    em.book("acme", 20)
    clock.advance("2d")

    assert left(em) == {"welcome": 0}
    em.reserve("acme", 0)
    assert left(em) == {"welcome": 0}


def play(em, clock, seed, is_swept):
    dice, holds = random.Random(seed), []
    has_runs = seed % 2
    em.envelopes.set("acme", cap=10, period="day", rollover=None if has_runs else 15)
    credits = [em.credits.grant("acme", 20, key="first", priority=100)]
    for path in ("acme/team", "other"):
        em.envelopes.set(path, cap=5, period="day")
        em.credits.grant(path, 100, key=path)

    def hours(*choices):
        return f"{dice.choice(choices)}h"

    def wait():
        clock.advance(hours(2, 10, 20))
        if is_swept:
            em.sweep()

    def grant():
        priority = dice.choice([1, 50]) + len(credits)
        terms = {"key": f"{priority}", "priority": priority, "ttl": hours(5, 15, 35, 999)}
        credits.append(em.credits.grant("acme", dice.randint(3, 20), **terms))

    def reserve():
        path = dice.choice(["acme", "acme", "acme/team", "acme/worker", "other"])
        also = ["acme" if path == "other" else "other"] * dice.randint(0, 1)
        holds.append(em.reserve(path, dice.randint(1, 20), ttl=hours(1, 8, 30), also=also))

    moves = [wait, wait, grant, grant, reserve, reserve, reserve, reserve]
    moves += [lambda: em.credits.revoke(dice.choice(credits).id)]
    if has_runs:
        moves += [lambda: em.metered.reserve("acme", 1, hours(3, 12), reaper="r")]
    else:
        moves += [
            lambda: em.book("acme", dice.randint(3, 20)),
            lambda: em.delegate("acme", "worker", dice.randint(5, 20), ttl=hours(8, 30, 90)),
            lambda: holds and dice.choice(holds).commit(dice.randint(1, 20)),
            lambda: holds and dice.choice(holds).release(),
            lambda: em.envelopes.top_up("acme", 5),
        ]
    for move in [*dice.choices(moves, k=16), wait]:
        with suppress(earmark.NoRoom, earmark.NotFound, earmark.AlreadySettled, earmark.Duplicate):
            move()
    return {key: amount for key, amount in left_for_good(em).items() if amount}


@pytest.mark.parametrize("seed", range(100))
def test_random_histories_end_alike_with_and_without_sweeps(seed):
    def outcome(is_swept):
        with ScratchLedger() as ledger:
            ledger.clock.set("2027-03-10T12:00:00Z")
            return play(ledger.connect("agent"), ledger.clock, seed, is_swept)

    assert outcome(is_swept=False) == outcome(is_swept=True)
