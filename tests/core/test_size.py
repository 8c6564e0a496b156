"""A call costs what it returns. The work is counted, in SQLite's steps or in round trips."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import earmark
from earmark._budgets import envelopes, inheritance
from earmark._budgets.credits.queries import ListCredits
from earmark._budgets.plans import Apply, PreviewApply
from earmark._budgets.queries import listings, tree
from earmark._budgets.queries.listings import ListEnvelopes, ListHolds, PlanEnvelopes
from earmark._budgets.queries.planning import GetBriefing, GetCurve, ListRequests
from earmark._budgets.queries.spenders import GetSpenders
from earmark._budgets.queries.status import ListStatuses
from earmark._budgets.queries.tree import ListBranches
from earmark._budgets.rows import EnvelopeRow
from earmark._budgets.settings import PlanSettings, Settings
from earmark._budgets.statements.rules import ListStatements
from earmark._cli.connecting import send
from earmark._core import paging
from earmark._core.engine import batch
from earmark._core.stores.postgres.wire import Wire
from earmark._core.stores.sqlite.store import SqliteStore
from earmark._features.activity import freeze_preview
from earmark._features.activity.freeze_preview import PreviewFreeze
from earmark._features.journal import queries as journal
from earmark._features.tokens.rules import ListTokens
from earmark._http.routes import ROUTES
from earmark.testing import ScratchLedger
from tests.support.large_ledger import close_earlier_months, customer, fill
from tests.support.ledgers import run_sql
from tests.support.stores import on_postgres, on_sqlite

pytestmark = pytest.mark.usefixtures("no_reports")

LEAF = customer(1, 1)
RELEASE_SOME = """UPDATE holds SET state = 'released', actual = NULL, kind = 'vm'
WHERE envelope LIKE 'org/team-0/%5' OR envelope LIKE 'org/team-0/%7'"""


def ask(em, query):
    return em._link.run(em._ask(query))


def refund_after_another_customers(em):
    hold = em.holds.list(LEAF, limit=1)[0]
    em.book(customer(0, 1), -1)
    return em.holds.refund(hold.id, "0.5")


CALLS = {
    "status": lambda em: em.status(LEAF),
    "statuses": lambda em: ask(em, ListStatuses(None, None, 5)),
    "envelopes": lambda em: ask(em, ListEnvelopes("org/team-1", 5)),
    "credits": lambda em: ask(em, ListCredits(None, limit=5)),
    "statements": lambda em: ask(em, ListStatements("org", None, 5)),
    "holds": lambda em: em.holds.list(LEAF),
    "holds of the root": lambda em: em.holds.list("org", limit=5),
    "all holds": lambda em: em.holds.list(limit=5),
    "open holds": lambda em: em.holds.list(state="open") == [],
    "unconfirmed holds": lambda em: em.holds.list(state="unconfirmed") == [],
    "holds of a rare actor": lambda em: em.holds.list(actor="nobody") == [],
    "the root's holds of a rare actor": lambda em: em.holds.list("org", actor="nobody") == [],
    "holds of a busy actor": lambda em: em.holds.list(actor="before", limit=5),
    "a customer's holds of a busy actor": lambda em: em.holds.list(LEAF, actor="before"),
    "released holds": lambda em: em.holds.list(state="released", limit=5),
    "open holds of a kind": lambda em: ask(em, ListHolds(None, "open", None, 5, kind="vm")) == [],
    "the root's expired holds": lambda em: em.holds.list("org", state="expired") == [],
    "a busy actor's expired": lambda em: em.holds.list(actor="before", state="expired") == [],
    "a rare kind of hold": lambda em: ask(em, ListHolds("org", None, None, 5, kind="rare")) == [],
    "briefing": lambda em: ask(em, GetBriefing(LEAF)),
    "curve": lambda em: ask(em, GetCurve(LEAF)),
    "spenders": lambda em: ask(em, GetSpenders(LEAF, since=0)),
    "estimates": lambda em: em.estimates(LEAF),
    "report": lambda em: em.report(LEAF),
    "draft": lambda em: em.statements.get(LEAF),
    "closing": lambda em: em.statements.close(LEAF),
    "time zone": lambda em: em.envelopes.set(customer(1, 2), tz="Asia/Tokyo"),
    "refund": refund_after_another_customers,
    "journal": lambda em: em.journal(LEAF),
    "last hour": lambda em: em.journal(since="1h"),
    "actors": lambda em: em.actors(),
    "a customer's freeze": lambda em: ask(em, PreviewFreeze(LEAF)).actors,
    "alerts": lambda em: em.journal(kind="alert") == [],
    "rare actor": lambda em: em.journal(actor="nobody") == [],
    "late actor": lambda em: em.journal(actor="agent", limit=1),
    "rare kind": lambda em: em.journal(kind="hold.doubted") == [],
    "late kind": lambda em: em.journal(kind="spend", limit=1),
    "top of the tree": lambda em: ask(em, ListBranches(None, limit=5)),
    "teams in the tree": lambda em: ask(em, ListBranches(None, "org", limit=5)),
}


@pytest.fixture
def counted(monkeypatch):
    count, open_file = SimpleNamespace(steps=0), SqliteStore._open

    def step():
        count.steps += 1

    def open_counted(store, mode):
        (db := open_file(store, mode)).set_progress_handler(step, 10)
        return db

    monkeypatch.setattr(SqliteStore, "_open", open_counted)
    return count


def test_five_times_the_customers_cost_no_more_steps(counted, monkeypatch):
    monkeypatch.setattr(tree, "_MOST_BELOW", 50)
    monkeypatch.setattr(paging, "RARE_BELOW", 50)

    def steps(customers):
        with ExitStack() as cleanup:
            fill(ledger := cleanup.enter_context(ScratchLedger()), customers, months=3, teams=2)
            run_sql(ledger.url, RELEASE_SOME)
            em = ledger.connect("agent")
            for name, call in CALLS.items():
                before = counted.steps
                assert call(em), name
                yield name, counted.steps - before

    small, large = dict(steps(200)), dict(steps(1000))
    assert {x: (small[x], large[x]) for x in CALLS if large[x] > 1.2 * small[x] + 20} == {}


def test_four_times_the_history_costs_reports_statements_and_previews_no_more_steps(
    counted, monkeypatch
):
    monkeypatch.setattr(freeze_preview, "_EVENTS_READ", 100)

    def steps(months):
        with ScratchLedger() as ledger:
            fill(ledger, 200, months, teams=2)
            em = ledger.connect("agent")
            em.credits.grant("org", 1, key="org")
            close_earlier_months(ledger, ["org", "org/team-1"], 200)
            em.holds.refund(em.holds.list(LEAF)[-1].id, "0.5")
            for path in ("org", "org/team-1"):
                for call in (em.report, em.statements.get, em.statements.close):
                    before, answer = counted.steps, call(path)
                    yield (path, call.__name__), counted.steps - before
                assert [(x.month, x.amount) for x in answer.corrections] == [("2025-01", -0.5)]
            ledger.clock.advance("2d")
            em.book(LEAF, 1)
            for target in [("*", "*"), ("org", "*"), ("*", "before"), ("*", "nobody")]:
                before = counted.steps
                assert ask(em, PreviewFreeze(*target)).matches == ("nobody" not in target)
                yield target, counted.steps - before

    short, long = dict(steps(5)), dict(steps(20))
    assert {x: (short[x], long[x]) for x in short if long[x] > 1.2 * short[x] + 20} == {}


def test_open_delegations_and_ended_runs_elsewhere_cost_no_more_steps(counted):
    def steps(count):
        with ScratchLedger() as ledger:
            em = ledger.connect("agent")
            for path in ("p", "p/a", "vm"):
                em.envelopes.set(path, cap=10**6, period="month")
            send(em, ROUTES["reapers/alive"].arguments.read({"reapers": ["vm"]}, "arguments"))
            for number in range(count):
                ledger.clock.advance(0.01)
                em.delegate("p", f"worker-{number}", 1)
                em.metered.reserve("vm", 1, "1h", reaper="vm").confirm()
            calls = {
                "reserve": lambda: em.reserve("p/a", 1),
                "report": lambda: em.report("p/a"),
                "open runs": lambda: em.metered.list() == [],
                "runs": lambda: em.metered.list(all=True, limit=5),
                "another tree's runs": lambda: em.metered.list("p", all=True) == [],
            }
            for name, call in calls.items():
                before = counted.steps
                assert call()
                yield name, counted.steps - before

    few, many = dict(steps(10)), dict(steps(150))
    assert {x: (few[x], many[x]) for x in few if many[x] > 1.2 * few[x] + 20} == {}


def test_five_times_the_trees_and_other_rows_cost_a_page_no_more_steps(counted, monkeypatch):
    monkeypatch.setattr(paging, "RARE_BELOW", 5)

    def steps(count):
        with ScratchLedger() as ledger:
            em = ledger.connect("agent")
            em.acting_as("rare").act("mail:first", lambda act: 1)
            em.act("refund:1", lambda act: 1)
            for number in range(count):
                ledger.clock.advance(0.01)
                em.envelopes.set(path := f"tree-{number}", cap=1)
                hold = em.book(path, 1)
                em.act(f"mail:{number}", lambda act: 1)
                em.requests.deny(em.requests.ask(path, 1, reason="more").id)
                em.tokens.create(f"agent-{number}", f"spend:{path}")
                booked = f"'ipi_{number}', 'ic_1', NULL, 1, '1', 'usd', NULL, 0, '0'"
                run_sql(ledger.url, f"INSERT INTO card_transactions VALUES ({booked})")
            calls = {
                "holds": lambda: em.holds.list(limit=3),
                "tokens": lambda: ask(em, ListTokens(None, limit=3)),
                "unbooked": lambda: em.cards.unbooked() == [],
                "common prefix": lambda: em.effects.list("mail", limit=3),
                "rare prefix": lambda: em.effects.list("refund"),
                "rare actor": lambda: em.effects.list("mail", actor="rare"),
                "rare prefix of a busy actor": lambda: em.effects.list("refund", actor="agent"),
                "effects in doubt": lambda: em.effects.list("mail", state="in_doubt") == [],
                "effects not done": lambda: em.effects.list("mail", state="not_done") == [],
                "one tree's requests": lambda: em.requests.list("tree-0", state=None),
                "pending requests": lambda: em.requests.list(state="pending") == [],
                "a hold's request": lambda: ask(em, ListRequests(None, None, 1, hold.id)) == [],
            }
            for name, call in calls.items():
                before = counted.steps
                assert call(), name
                yield name, counted.steps - before

    few, many = dict(steps(25)), dict(steps(125))
    assert {x: (few[x], many[x]) for x in few if many[x] > 1.2 * few[x] + 5} == {}


@pytest.mark.parametrize("rare_below", [1, 100])
def test_an_actor_or_a_prefix_lists_the_same_by_each_index(ledger, monkeypatch, rare_below):
    monkeypatch.setattr(paging, "RARE_BELOW", rare_below)
    em, paths = ledger.connect("agent"), ["p", "p/a", "p-q"]
    for path in paths:
        em.envelopes.set(path)
    em.envelopes.set("other", also=["p/a"])
    for path in [*paths, "other"]:
        for actor in ("ann", "bob"):
            ledger.clock.advance("1s")
            em.acting_as(actor).book(path, 1)
            em.acting_as(actor).act(f"{path}:{actor}", lambda act: 1)

    def holds(path):
        return [(hold.envelope, hold.actor) for hold in em.holds.list(path, actor="ann")]

    assert holds("p") == [("p/a", "ann"), ("p/a", "ann"), ("p", "ann")]
    assert holds(None) == [(path, "ann") for path in ("other", "p-q", "p/a", "p")]
    assert [each.key for each in em.effects.list("p", actor="ann")] == ["p/a:ann", "p:ann"]
    assert [each.key for each in em.effects.list("p", limit=3)] == ["p/a:bob", "p/a:ann", "p:bob"]


@pytest.mark.parametrize("rare_below", [1, 100])
@pytest.mark.parametrize("path", [None, "p"])
def test_a_state_or_a_kind_lists_the_same_by_each_index(ledger, monkeypatch, rare_below, path):
    monkeypatch.setattr(paging, "RARE_BELOW", rare_below)
    em, ids = ledger.connect("agent"), {}
    em.envelopes.set("p")
    for name, kind, ttl in [("swept", "ad", 60), ("overdue", "ad", 600), ("released", "vm", 60)]:
        ledger.clock.advance("1s")
        ids[(hold := em.reserve("p", 1, kind=kind, ttl=ttl)).id] = name
    hold.release()
    ledger.clock.advance("2m")
    ids[em.book("p", 1, kind="ad").id] = "booked"
    em.sweep()
    ledger.clock.advance("1h")

    def holds(state=None, kind=None, limit=None):
        return [ids[x.id] for x in ask(em, ListHolds(path, state, None, limit, kind=kind))]

    assert holds("expired") == holds("expired", "ad") == ["overdue", "swept"]
    assert holds("expired", limit=1) == ["overdue"]
    assert holds("released") == holds(kind="vm") == ["released"]
    assert holds("committed", "ad") == ["booked"]
    assert holds("released", "ad") == holds("expired", "vm") == []


@pytest.mark.parametrize("rare_below", [1, 100])
def test_runs_requests_and_effects_list_the_same_by_each_index(ledger, monkeypatch, rare_below):
    monkeypatch.setattr(paging, "RARE_BELOW", rare_below)
    em = ledger.connect("agent")
    send(em, ROUTES["reapers/alive"].arguments.read({"reapers": ["vm"]}, "arguments"))

    def fail(act):
        raise earmark.NotDone("Nothing was sent.")

    for path in ("p", "p/a", "p-q"):
        ledger.clock.advance("1s")
        em.envelopes.set(path, cap=100)
        em.metered.reserve(path, 1, "1h", reaper="vm").confirm()
        em.requests.deny(em.requests.ask(path, 1, reason="more").id)
        em.act(f"{path}:sent", lambda act: 1)
        with pytest.raises(earmark.NotDone):
            em.act(path, fail)
    assert [each.envelope for each in em.metered.list("p", all=True)] == ["p/a", "p"]
    assert [each.envelope for each in em.requests.list("p", state="denied")] == ["p/a", "p"]
    assert [each.key for each in em.effects.list("p", state="not_done")] == ["p/a", "p"]
    assert [each.key for each in em.effects.list(state="not_done")] == ["p-q", "p/a", "p"]


def test_a_long_history_is_corrected_for_a_copy_a_late_booking_and_a_clock_that_went_back(ledger):
    fill(ledger, 20, months=6, teams=2)
    em, now = ledger.connect("agent"), ledger.clock.now
    em.envelopes.set("other", also=[LEAF])
    ledger.clock.set("2025-02-11T00:00:00Z")
    copied = em.book("other", 10)
    ledger.clock.set(now)
    for month in ("2025-01", "2025-05"):
        em.statements.close("org", month)
    em.holds.refund(copied.id, 4)
    ledger.clock.set("2025-03-11T00:00:00Z")
    em.book(LEAF, 7)
    ledger.clock.set(now)
    found = {each.month: each.amount for each in em.statements.get("org").corrections}
    assert found == {"2025-02": -4, "2025-03": 7}


@pytest.mark.parametrize(("period", "paid"), [("month", 2), ("day", 2), (None, 12)])
def test_what_credits_paid_in_a_closed_month_is_not_taken_back(ledger, period, paid):
    em = ledger.connect("agent")
    ledger.clock.set("2025-01-10T00:00:00Z")
    em.envelopes.set("p", cap=10, period=period)
    em.credits.grant("p", 100, key="bought")
    for _ in range(15):  # More holds than later events, or all months are read anyway.
        em.book("p", 1)
    ledger.clock.set("2025-02-10T00:00:00Z")
    assert em.statements.close("p").from_credits == 5
    em.book("p", 12)
    ledger.clock.set("2025-03-10T00:00:00Z")
    assert em.statements.close("p").from_credits == paid


@pytest.fixture
def small_parts(monkeypatch):
    """Gives the number of rows that each transaction has had at hand."""
    monkeypatch.setattr(inheritance, "_HOLDS_AT_ONCE", 30)
    monkeypatch.setattr(batch, "SLICE_SECONDS", 0)
    sizes, decide = [], batch.Batch._decide

    def counting(self, space, *rest):
        decided = decide(self, space, *rest)
        sizes.append(sum(kind is not EnvelopeRow for kind, *_ in space.rows))
        return decided

    monkeypatch.setattr(batch.Batch, "_decide", counting)
    return sizes


def test_a_new_zone_at_the_root_is_linear_and_has_few_rows_at_hand(counted, small_parts):
    def cost(customers):
        with ScratchLedger() as ledger:
            fill(ledger, customers, months=10, teams=2)
            em, before = ledger.connect("agent"), counted.steps
            small_parts.clear()
            em.envelopes.set("org", tz="Asia/Tokyo")
            assert {each.tz for each in em.envelopes.list()} == {"Asia/Tokyo"}
            return counted.steps - before, max(small_parts)

    (steps, rows), (more_steps, more_rows) = cost(20), cost(80)
    assert more_rows <= rows + 10
    assert more_steps < 6 * steps


@pytest.fixture
def busy_tree(ledger, small_parts):
    em = ledger.connect("agent")
    paths = ["p", "p/a", "p/a-b", "p/a/x", "p/a/y", "p/own", "p/own/z"]
    for path in paths:
        em.envelopes.set(path, cap=2, period="day", **({"tz": "UTC"} if path == "p/own" else {}))
        em.credits.grant(path, 1000, key=path)
    for _ in range(12):
        ledger.clock.advance("5h")
        for path in paths:
            em.book(path, 1)
    em.delegate("p/a/x", "worker", 1)
    yield em
    assert em.audit().problems == []


def in_tokyo(em):
    return [each.path for each in em.envelopes.list() if each.tz == "Asia/Tokyo"]


def test_a_new_zone_reaches_its_heirs_in_parts(busy_tree, small_parts):
    small_parts.clear()
    busy_tree.envelopes.set("p", tz="Asia/Tokyo")
    assert len(small_parts) > 2
    assert sorted(in_tokyo(busy_tree)) == ["p", "p/a", "p/a-b", "p/a/x", "p/a/y"]


@on_sqlite
def test_a_new_zone_that_is_refused_or_previewed_moves_no_heir(busy_tree):
    with pytest.raises(earmark.NotFound):
        busy_tree.envelopes.set("p", tz="Asia/Tokyo", also="missing")
    [change] = ask(busy_tree, PreviewApply((), (Settings("p", tz="Asia/Tokyo"),))).envelopes
    assert (change.after.tz, in_tokyo(busy_tree)) == ("Asia/Tokyo", [])


@on_sqlite
def test_a_new_zone_that_is_only_planned_moves_no_heir(busy_tree):
    [change] = ask(busy_tree, PlanEnvelopes((Settings("p", tz="Asia/Tokyo"),)))
    assert (change.after.tz, in_tokyo(busy_tree)) == ("Asia/Tokyo", [])


@on_sqlite
def test_a_new_zone_beside_a_plan_that_is_refused_moves_no_heir(busy_tree):
    plan = PlanSettings("pro", also=("missing",))
    with pytest.raises(earmark.NotFound):
        send(busy_tree, Apply((plan,), (Settings("p", tz="Asia/Tokyo"),)))
    assert in_tokyo(busy_tree) == []


@pytest.fixture
def cut_short(busy_tree, monkeypatch):
    with monkeypatch.context() as patch:
        parts = [envelopes._store]
        patch.setattr(envelopes, "_store", lambda *given, **more: parts.pop()(*given, **more))
        with pytest.raises(earmark.Unavailable):
            busy_tree.envelopes.set("p", tz="Asia/Tokyo")
    assert 0 < len(in_tokyo(busy_tree)) < 5
    assert busy_tree.audit().problems == []


@on_sqlite
def test_other_settings_leave_a_new_zone_where_it_has_arrived(busy_tree, cut_short):
    reached = in_tokyo(busy_tree)
    busy_tree.envelopes.set(reached[0], cap=3)
    assert in_tokyo(busy_tree) == reached
    busy_tree.envelopes.set("p", start_day=5)
    assert in_tokyo(busy_tree) == reached
    busy_tree.envelopes.set("p", tz="Asia/Tokyo")
    assert len(in_tokyo(busy_tree)) == 5
    assert {each.start_day for each in busy_tree.envelopes.list()} == {5}


@on_sqlite
def test_a_file_with_the_old_zone_hears_of_a_change_that_was_cut_short(busy_tree, cut_short):
    with pytest.raises(earmark.Invalid, match="tz to Asia/Tokyo has reached p/a/"):
        send(busy_tree, Apply((), (Settings("p", tz="UTC"), Settings("p/own", cap=2))))


@on_sqlite
def test_a_new_zone_that_was_cut_short_must_be_finished_before_another(busy_tree, cut_short):
    for other in ("UTC", "Europe/Paris"):
        with pytest.raises(earmark.Invalid, match="tz to Asia/Tokyo has reached p/a/"):
            busy_tree.envelopes.set("p", tz=other)
    busy_tree.envelopes.set("p", tz="Asia/Tokyo")
    assert len(in_tokyo(busy_tree)) == 5


def test_a_search_for_text_says_where_it_stopped(ledger, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_SEARCHED", 5)
    em = ledger.connect("agent")
    em.envelopes.set("p")
    for number in range(9):
        ledger.clock.advance("1h")
        em.book("p", 1, note=f"job {number}")
    assert len(em.journal(text="job", limit=4)) == 4
    assert len(em.journal(text="job 8", since="3h")) == 1
    assert (
        len(ask(em, journal.ReadJournal(*[None] * 5, limit=5, newest=True, text="job")).events) == 5
    )
    with pytest.raises(earmark.Invalid, match=r"at most 5 events, .* as far as .*14:00"):
        em.journal(text="job 8")


def test_a_family_of_kinds_is_read_in_the_journals_order(ledger):
    em = ledger.connect("agent")
    for number in range(3):
        em.claim(f"job-{number}").release()
        em.acting_as("other").claim(f"job-{number}").done()
    claims = [each for each in em.journal() if each.kind.startswith("claim.")]
    own = [each for each in claims if each.actor == "other"]
    assert em.journal(kind="claim", limit=5) == claims[:5]
    assert em.journal(kind="claim", actor="other", after=own[0].cursor) == own[1:]
    newest = journal.ReadJournal(None, "other", "claim", None, None, limit=3, newest=True)
    assert ask(em, newest).events == ask(em, replace(newest, kind=None)).events == own[-3:]


@on_postgres
def test_a_longer_page_of_statuses_costs_no_more_round_trips(ledger, monkeypatch):
    fill(ledger, 40, months=1, teams=2)
    em, trips, run = ledger.connect("agent"), [], Wire.run
    for number in range(30):
        em.envelopes.set(f"tree-{number}", cap=1, also=[customer(0, number % 20)])
    em.freeze(LEAF)
    monkeypatch.setattr(Wire, "run", lambda *given: trips.append(1) or run(*given))
    assert len(ask(em, ListStatuses(None, None, 1000))) == 73
    assert len(trips) < 25


def in_pages(em, query):
    found = []
    while page := ask(em, replace(query, after=query.position(found[-1]) if found else None)):
        found += page
    return found


def test_pages_of_credits_pass_the_used_ones_and_end_with_new_rollovers(ledger):
    em = ledger.connect("agent")
    for path in "abcde":
        em.envelopes.set(path, cap=1, period="day", rollover=5 if path in "ae" else None)
        em.credits.grant(path, 1, key=path)
        em.book(path, 2 if path in "bcd" else 0)
        ledger.clock.advance("1s")
    ledger.clock.advance("2d")
    found = in_pages(em, ListCredits(None, limit=1))
    assert [each.key for each in found] == ["a", "e", None, None]
    assert found == em.credits.list()


def test_pages_of_envelopes_pass_all_that_is_below_an_archived_one(ledger):
    em = ledger.connect("agent")
    for path in ["p", "p/a", "p/a/1", "p/a/2", "p/a/3", "p/a/4", "p/a-b", "p-q"]:
        em.envelopes.set(path, archived=path == "p/a")
    assert [x.path for x in in_pages(em, ListEnvelopes(None, 1))] == ["p", "p/a-b", "p-q"]
    assert [x.path for x in in_pages(em, ListEnvelopes("p", 1))] == ["p", "p/a-b"]
    assert [x.path for x in in_pages(em, ListEnvelopes("p/a/2", 1))] == ["p/a/2"]


@pytest.mark.parametrize(("lookups", "wide"), [(3, 0), (2, 0), (2, 1000)])
def test_a_branch_lists_the_same_holds_by_each_index(ledger, monkeypatch, lookups, wide):
    monkeypatch.setattr(listings, "_MOST_LOOKUPS", lookups)
    monkeypatch.setattr(listings, "_WIDE_BRANCH", wide)
    em, paths = ledger.connect("agent"), ["p", "p/a", "p/a-b", "p/a/x", "p/a0"]
    for path in paths:
        em.envelopes.set(path)
    em.delegate("p/a", "worker", 5)
    for path in [*paths, "p/a/worker"]:
        ledger.clock.advance("1s")
        em.book(path, 1)
    assert [hold.envelope for hold in em.holds.list("p/a")] == ["p/a/worker", "p/a/x", "p/a"]


def test_statuses_of_many_trees_show_what_has_expired(ledger):
    em = ledger.connect("agent")
    for number in range(12):
        em.envelopes.set(f"tree-{number}", cap=10)
    em.reserve("tree-0", 1, ttl="1m")
    em.delegate("tree-1", "worker", 2, ttl="1m")
    em.reserve("tree-2", 3, ttl="1h")
    ledger.clock.advance("2m")
    found = ask(em, ListStatuses(None, None))
    assert {each.path: each.reserved for each in found if each.reserved} == {"tree-2": 3}


def test_the_journal_since_a_time_has_the_events_from_before_the_clock_went_back(ledger):
    em = ledger.connect("agent")
    em.envelopes.set("p")
    for day, count in [(1, 20), (5, 1), (2, 20), (6, 1)]:
        ledger.clock.set(f"2027-03-0{day}T00:00:00Z")
        for _ in range(count):
            em.book("p", 1)
    assert [event.at.day for event in em.journal(since="2d", kind="spend")] == [5, 6]
