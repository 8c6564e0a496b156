"""What pruning removes, and that no guarantee goes with it."""

import pytest

import earmark
from earmark._cli.connecting import send
from earmark._cli.launching.budgets import run_budget
from earmark._cli.options import Common
from earmark._core.access.tokens import CreateToken
from earmark._core.values.secrets import digest_of, new_token
from earmark._core.values.times import HOUR
from earmark._effects.ending import EndRun, NoteDelivered
from earmark._effects.starting import Spend
from earmark._features.maintenance import pruning_plan
from earmark._features.maintenance.forgetting import Forget
from earmark._features.maintenance.pruning import DropEvents, FoldHolds
from earmark._features.tokens.people import SignIn
from earmark._features.tokens.rules import LAUNCH_NOTE, CreateFirstToken
from earmark._features.tool_calls.rules import StartToolCall
from tests.support.ledgers import kinds, run_sql

# The test of a steady size runs the same statements on PostgreSQL.
pytestmark = pytest.mark.parametrize(
    "url", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)


def once_before(kind, action):
    """For `before_step`: acts between the plan and the first step of that kind."""
    pending = [action]
    return lambda command: isinstance(command, kind) and pending and pending.pop()()


def reports(em):
    return [em.report("p", period="all", by=by) for by in ("actor", "envelope")]


def sign_in(em, account, name):
    secret = new_token()
    command = SignIn(account, name, ("manage:p", "spend:p"), HOUR, digest_of(secret))
    actor = send(em.acting_as("sign-in"), command).actor
    return earmark.Client(em._link.under_token(digest_of(secret)), actor)


def test_a_fence_rises_past_a_pruned_claim_and_a_done_one_stays_done(em, clock, prune):
    for _ in range(3):
        em.claim("job").release()
    em.claim("other").release()
    em.claim("finished").done()
    clock.advance("8d")

    assert prune().claims == 2
    assert (em.claims.get("job").fence, em.journal("job")) == (3, [])
    assert em.claim("job").fence == em.claim_any(["other"]).fence == 4
    with pytest.raises(earmark.Taken):
        em.claim("finished")


def test_a_claim_that_is_still_held_stays(em, clock, prune):
    claim = em.claim("long", lease="1d")
    for _ in range(9):
        clock.advance("23h")
        claim.check()

    assert prune().claims == 0
    claim.release()


def test_no_version_of_a_pruned_fact_comes_again(em, clock, prune):
    read = em.facts.observe("up", True, ttl="1h")
    em.facts.observe("fine", True, ttl="99d", based_on=["up"])
    clock.advance("8d")

    assert prune().facts == 1
    assert em.facts.observe("up", False).version > read.version
    with pytest.raises(earmark.Outdated, match="rests on up"):
        em.facts.get("fine")


def tool_call(em, key, *, delivered=True, outcome="done", **terms):
    run = send(em, StartToolCall(key, until_delivered=True, **terms))
    send(em, EndRun(run.run, outcome, result="1"))
    if delivered:
        send(em, NoteDelivered(key, run.run.attempt))
    return run


def test_only_effects_that_exclude_no_repeat_go_without_forgetting_keys(em, clock, prune):
    first = tool_call(em, "shop/buy:call:1", spend=Spend("p", 1))
    tool_call(em, "shop/buy:call:2", delivered=False)
    tool_call(em, "shop/buy:call:3", outcome="unknown")
    tool_call(em, "unheard", delivered=False)
    em.act("mail", lambda act: 1)
    clock.advance("8d")

    planned = prune(dry=True)
    assert (prune(), planned.effects, planned.holds) == (planned, 2, 1)
    assert {each.key for each in em.effects.list()} == {"shop/buy:call:3", "unheard", "mail"}
    assert tool_call(em, "shop/buy:call:1").effect.id != first.effect.id


def test_a_pruned_call_does_not_use_its_approval_again(em, clock, prune):
    terms = {"spend": Spend("p", 0), "needs_approval": True}
    with pytest.raises(earmark.NeedsApproval) as refusal:
        tool_call(em, "shop/buy:call:1", **terms)
    em.acting_as("ann").requests.approve(refusal.value.request, ttl="30d")
    tool_call(em, "shop/buy:call:1", **terms)
    clock.advance("8d")

    gone = prune()
    assert (gone.effects, gone.requests) == (1, 0)
    with pytest.raises(earmark.NeedsApproval):
        tool_call(em, "shop/buy:call:1", **terms)


@pytest.mark.parametrize("what", ["effects", "claims", "facts", "delegations"])
def test_what_is_used_again_after_the_plan_stays(em, clock, prune, what):
    def delegation():
        if not em.journal("p/sub"):
            em.delegate("p", "sub", 5).close()
        em.book("p/sub", 0)

    use = {
        "effects": lambda: tool_call(em, "shop/buy:call:1", spend=Spend("p", 1)),
        "claims": lambda: em.claim("job").release(),
        "facts": lambda: em.facts.observe("up", True),
        "delegations": delegation,
    }[what]
    use()
    clock.advance("8d")

    assert getattr(prune(dry=True), what) == 1
    assert getattr(prune(before_step=once_before(Forget, use)), what) == 0


def test_spend_outlasts_its_delegations_and_each_step_passes_the_audit(em, url, clock, prune):
    em.envelopes.set("teams")
    em.envelopes.set("p", limits=[earmark.Limit(500, "month", per_actor=True)], also="teams")
    lead, then = em.acting_as("lead"), clock.now
    lasting = lead.delegate("p", "lasting", 100, ttl="99d")
    for above in ("p", "p", lasting.path):
        with lead.delegate(above, "sub", 20) as sub, lead.delegate(sub.path, "in", 9) as inner:
            for path in (sub.path, inner.path):
                em.acting_as("worker").reserve(path, 3).commit(4)
    clock.advance("8d")

    def figures():
        return reports(em), lead.status("p", at=then), em.status(lasting.path), em.status("teams")

    def check(_):
        assert (figures(), em.audit().problems) == (before, [])

    before, planned = figures(), prune(dry=True)
    assert (prune(before_step=check), planned.delegations) == (planned, 6)
    check(None)
    assert run_sql(url, "SELECT path FROM delegated_paths") == [(lasting.path,)]
    em.envelopes.set("p", limits=[earmark.Limit(500, "day", per_actor=True)])
    assert lead.status("p", at=then).limits[1].spent == 24


def test_a_delegation_stays_while_something_in_it_does(em, clock, prune):
    for name in ("keyed", "asked", "keyed"):
        with em.delegate("p", name, 9) as sub:
            if name == "asked":
                request = em.requests.ask(sub.path, 5, reason="More")
            elif not em.holds.list("p"):
                em.reserve(sub.path, 1, key="job", on_expire="doubt")
    clock.advance("8d")

    assert prune().delegations == 0
    em.holds.list("p")[0].commit(1)
    em.requests.deny(request.id)
    clock.advance("8d")
    assert (prune().delegations, prune(keys=True).delegations) == (1, 2)


def test_nothing_can_be_delegated_from_a_delegation_that_has_ended(em):
    """Pruning counts on that, as it would not notice."""
    em.envelopes.set("p", enforce=False)
    (sub := em.delegate("p", "sub", 9)).close()
    for amount in (0, 1):
        with pytest.raises(earmark.Refused):
            em.delegate(sub.path, "inner", amount)


def test_a_month_may_be_closed_while_pruning_is_under_way(em, clock, prune):
    em.reserve("p", 5).commit(5)
    clock.advance("31d")

    assert prune(before_step=once_before(FoldHolds, lambda: em.statements.close("p"))).holds == 1
    assert em.statements.get("p", "2030-04").total == 5


def test_dead_tokens_go_and_none_works_again(em, clock, prune, holder_of):
    first = em.tokens.create("lead", ["spend:p", "claim:jobs"], ttl="1d")
    clock.advance("1m")
    lead = holder_of(em.tokens.create("lead", ["spend:p", "claim:jobs"]))
    middle = lead.tokens.create("middle", "claim:jobs")
    below = holder_of(middle).tokens.create("below", "claim:jobs")
    lead.tokens.revoke(middle.id)
    with lead.delegate("p", "sub", 5):
        spender = lead.tokens.create("spender", "spend:p/sub")
        both = lead.tokens.create("both", ["spend:p/sub", "claim:jobs"])
    clock.advance("8d")

    planned = prune(dry=True)
    assert (prune(), planned.tokens) == (planned, 4)
    for token in (first, middle, below, spender):
        with pytest.raises(earmark.Forbidden):
            holder_of(token).tokens.get()
    lead.delegate("p", "sub", 5)
    holder_of(both).claim("jobs/1").release()
    with pytest.raises(earmark.Forbidden):
        holder_of(both).reserve("p/sub", 1)
    with pytest.raises(earmark.Forbidden):
        holder_of(both).status("p/sub")


def test_a_token_stays_dead_if_the_one_above_it_went_first(em, url, holder_of):
    lead = em.tokens.create("lead", "claim:jobs")
    worker = holder_of(lead).tokens.create("worker", "claim:jobs")
    run_sql(url, f"DELETE FROM tokens WHERE id = '{lead.id}'")

    with pytest.raises(earmark.Forbidden, match="revoked"):
        holder_of(worker).claim("jobs/1")


def test_a_digest_that_an_admin_revoked_stays_taken_like_a_key(em, clock, prune):
    setup = CreateToken("agent", ("read:p",), None, None, digest_of(new_token()))
    em.tokens.revoke(send(em, setup).id)
    clock.advance("1h")
    em.tokens.create("agent", "read:p")
    clock.advance("8d")

    prune()
    with pytest.raises(earmark.KeyConflict):
        send(em, setup)
    assert prune(keys=True).tokens == 1


def test_names_stay_with_their_owners(em, clock, prune, holder_of):
    em.tokens.create("boss", "admin", ttl="1h")
    em.tokens.create("lead/taken", "read:p", ttl="1h")
    clock.advance("1m")
    em.tokens.create("boss", "read:p")
    sign_in(em, "id-1", "ann")
    clock.advance("8d")
    prune()

    assert send(em, CreateFirstToken(digest_of(new_token()))) is None
    assert sign_in(em, "id-2", "ann").actor != "ann"
    with pytest.raises(earmark.Forbidden, match="another agent"):
        holder_of(em.tokens.create("lead", "read:p")).tokens.create("taken", "read:p")


def test_nobody_approves_their_own_old_request(em, clock, prune):
    ann = sign_in(em, "id-1", "ann")
    ann.delegate("p", "sub", 5, ttl="99d")
    helper = ann.tokens.create("helper", "spend:p/sub")
    asker = earmark.Client(em._link.under_token(digest_of(helper.token)), helper.actor)
    request = asker.requests.ask("p/sub", 5, reason="More")
    for _ in range(2):
        clock.advance("1d")
        sign_in(em, "id-1", "ann")
    clock.advance("8d")

    assert prune().tokens == 1
    with pytest.raises(earmark.Forbidden, match="your own"):
        sign_in(em, "id-1", "ann-renamed").requests.approve(request.id)
    assert sign_in(em, "id-2", "bob").requests.approve(request.id).state == "approved"


def test_a_request_and_other_alerts_wait_for_the_webhook(em, clock, prune):
    em.webhooks.set("down", "https://hooks.invalid/")
    em.envelopes.set("p", cap=10, alert_at="50%")
    em.book("p", 9)
    em.requests.deny(em.requests.ask("p", 5, reason="More").id)
    clock.advance("8d")

    assert prune().requests == 0
    assert kinds(em, kind="alert") == ["alert.threshold", "alert.budget_request"]
    em.webhooks.remove("down")
    assert (prune().requests, kinds(em, kind="alert"), em.requests.list()) == (1, [], [])


def launched(em, under="p"):
    with run_budget(em, Common(url=em._link.engine.address), under, "coder", "5") as budget:
        budget.enable_token()
        em.reserve(budget.path, 2).commit(1)
    return budget.path


def paths(em):
    return {each.path for each in em.envelopes.list()}


def test_a_delegation_goes_although_a_key_was_first_used_in_it(em, clock, prune, url):
    with em.delegate("p", "worker", 5) as first:
        em.reserve(first.path, 2, key="job").release()
    with em.delegate("p", "worker", 5) as second:
        em.reserve(second.path, 2, key="job").commit(1)
    clock.advance("8d")
    prune()
    assert run_sql(url, "SELECT id FROM delegations") == [(second.id,)]
    assert em.audit().problems == []


def test_the_envelope_of_a_launched_run_goes_and_its_spend_stays(em, clock, prune, url):
    with em.delegate(run := launched(em), "helper", 2) as helper:
        em.book(helper.path, 1)
    em.envelopes.top_up(run, 1)
    em.envelopes.set("p/mine", cap=5)
    before = reports(em)
    clock.advance("8d")
    young = launched(em)
    prune()

    assert paths(em) == {"p", "p/mine", young}
    assert run_sql(url, f"SELECT * FROM counters WHERE envelope = '{run}'") == []
    assert set(before[1].rows) < set(reports(em)[1].rows)
    em.envelopes.set("p", tz="Asia/Tokyo")
    assert em.status("p").spent == 3


def test_the_envelope_of_a_run_stays_while_anything_needs_it(em, clock, prune):
    keyed, parent, copied, late = (launched(em) for _ in range(4))
    launched(em)  # The last token of a name would stay anyway.
    em.book(keyed, 1, key="once")
    em.envelopes.set(f"{parent}/child")
    em.envelopes.set("other", also=[copied])
    em.book("other", 1)
    clock.advance("8d")
    prune(before_step=once_before(Forget, lambda: em.book(late, 1)))
    assert paths(em) == {"p", "other", keyed, parent, f"{parent}/child", copied, late}

    clock.advance("8d")
    prune(keys=True)
    assert paths(em) == {"p", "other", parent, f"{parent}/child", copied}


def test_the_envelope_of_a_run_stays_while_a_setting_or_a_token_names_it(em, clock, prune):
    by_envelope, by_plan, by_token, _ = (launched(em) for _ in range(4))
    em.envelopes.set("other", also=[by_envelope])
    em.plans.set("pro", also=[by_plan])
    em.tokens.create("helper", f"spend:{by_token}")
    clock.advance("8d")
    prune()
    assert paths(em) == {"p", "other", by_envelope, by_plan, by_token}


def test_a_run_on_a_plan_with_rollover_stays(em, clock, prune):
    em.plans.set("pro", 10, period="month", rollover=5)
    em.envelopes.set("p", default_plan="pro")
    run = launched(em)
    clock.advance("8d")
    prune()
    assert run in paths(em)


def test_a_tokens_note_makes_no_run_of_a_persons_envelope(em, clock, prune):
    em.envelopes.set("p/mine", cap=5)
    em.tokens.revoke(em.tokens.create("coder", "call:p/mine", note=LAUNCH_NOTE).id)
    clock.advance("8d")
    prune()
    assert "p/mine" in paths(em)


def test_a_credit_keeps_one_event_for_all_its_old_draws(em, clock, prune, monkeypatch):
    monkeypatch.setattr(pruning_plan, "_AT_ONCE", 4)
    em.envelopes.set("c", cap=0, period="month")
    for amount in (7, 100):
        em.credits.grant("c", amount, key=f"{amount}", priority=amount)
    for _ in range(2):
        for _ in range(5):
            em.reserve("c", 3).commit(2)
            em.reserve("c", 1).release()
        clock.advance("8d")
        em.book("c", 1)
        before, planned = em.credits.list("c", all=True), prune(dry=True)
        assert prune() == planned
        assert (em.credits.list("c", all=True), em.audit().problems) == (before, [])

    events = [each.kind.removeprefix("credit.") for each in em.journal("c", kind="credit")]
    assert events == ["granted", "granted", "summed_up", "summed_up", "drawn"]


def test_two_prunings_count_no_draw_twice(em, clock, prune, monkeypatch):
    monkeypatch.setattr(pruning_plan, "_AT_ONCE", 4)
    em.envelopes.set("c", cap=0)
    em.credits.grant("c", 100, key="bought")
    for _ in range(20):
        em.book("c", 1)
        clock.advance("1d")

    def later_pruning():
        clock.advance("2d")
        prune()

    prune(before_step=once_before(DropEvents, later_pruning))
    assert (kinds(em).count("credit.summed_up"), em.audit().problems) == (1, [])


@pytest.mark.parametrize("also", [[], ["teams"]])
def test_the_spend_of_delegations_at_one_path_comes_to_one_booking(em, clock, prune, also):
    em.envelopes.set("teams")
    em.envelopes.set("p", also=also)
    for _ in range(3):
        with em.delegate("p", "worker", 9) as sub:
            for _ in range(2):
                em.acting_as("helper").reserve(sub.path, 3).commit(2)
            with em.delegate(sub.path, "inner", 2) as inner:
                em.book(inner.path, 1)
    em.envelopes.set("p/worker")  # Its own spend stays apart.
    em.acting_as("helper").book("p/worker", 10)
    before = reports(em), em.report("teams", period="all")
    for _ in range(3):
        clock.advance("8d")
        planned = prune(dry=True)
        assert (prune(), em.audit().problems) == (planned, [])

    assert (reports(em), em.report("teams", period="all")) == before
    assert sorted(hold.actual for hold in em.holds.list("p")) == [3, 10, 12]
    assert kinds(em).count("spend.folded") == 3
