from functools import partial

import pytest

import earmark
from earmark._budgets.queries.status import ListStatuses
from earmark._cli.connecting import ask, send
from earmark._core.stores.addresses import store_at
from earmark._core.values.amounts import ONE
from earmark._features.maintenance.pruning_plan import SHORTEST_AGE, prune
from earmark._features.model_calls.holds import ReserveCall
from tests.support.ledgers import figures


@pytest.fixture(autouse=True)
def trees(em):
    for path, cap in [("acme", 100), ("teams", None), ("teams/search", 10), ("models", 50)]:
        em.envelopes.set(path, cap=cap)


BOTH = ["teams/search", "models"]


def test_all_admit_a_spend_or_none_does(em):
    hold = em.reserve("acme", 8, also=BOTH)
    assert hold.also == ("teams/search", "models")
    with pytest.raises(earmark.NoRoom, match="No room in teams/search") as refusal:
        em.reserve("acme", 3, also=BOTH)
    assert (refusal.value.envelope, refusal.value.asked_in) == ("teams/search", "acme")
    assert [holder.id for holder in refusal.value.holders] == [hold.id]
    assert em.reserve("acme", 3, at_least=1, also=BOTH).amount == 2
    assert [em.status(path).reserved for path in ("acme", "teams", "models")] == [10, 10, 10]


@pytest.mark.parametrize(
    ("end", "spent", "held"),
    [
        (lambda em, hold: hold.commit(9), 9, 0),
        (lambda em, hold: hold.release(), 0, 0),
        (lambda em, hold: hold.extend(amount=7), 0, 7),
        (lambda em, hold: em.holds.refund(em.commit(hold.id, 4).id, 1), 3, 0),
    ],
)
def test_whatever_happens_to_the_hold_happens_in_each_tree(em, end, spent, held):
    end(em, em.reserve("acme", 5, also=BOTH))
    assert {figures(em, path)[:2] for path in ("acme", "teams", "models")} == {(spent, held)}


def test_growth_must_fit_in_each_tree(em):
    with pytest.raises(earmark.NoRoom, match="teams/search"):
        em.reserve("acme", 5, also=BOTH).extend(amount=11)


def test_a_grant_in_either_tree_ends_the_overdue_hold_in_both(em, clock):
    hold = em.reserve("acme", 10, also="teams/search", ttl="1m")
    clock.advance("2m")
    assert figures(em, "teams/search") == (0, 0, 10)
    em.reserve("teams/search", 10)
    assert [e.subject for e in em.journal() if e.kind == "alert.expired"] == ["acme"]
    em.commit(hold.id, 2)
    assert figures(em, "teams/search") == (2, 10, 0)


def test_a_key_that_is_used_again_may_name_other_envelopes(em, clock):
    em.reserve("acme", 5, key="job", also=BOTH, ttl="1m")
    clock.advance("2m")
    em.reserve("acme", 5, key="job", also="models")
    assert [em.status(path).reserved for path in ("acme", "teams", "models")] == [5, 0, 5]


def test_each_tree_lists_and_reports_the_hold_but_the_ledger_has_it_once(em):
    hold = em.book("acme", 4, also=BOTH, labels={"ticket": "7"})
    assert [each.id for each in em.holds.list()] == [hold.id]
    assert [(each.id, each.envelope) for each in em.holds.list("teams")] == [
        (hold.id, "teams/search")
    ]
    assert [(row.group, row.spent) for row in em.report("teams", by="ticket").rows] == [("7", 4)]


def test_a_setting_names_the_other_envelopes_by_label(em):
    em.plans.set("per-model", cap=6)
    em.envelopes.set("models", default_plan="per-model")
    em.envelopes.set("acme", also=["teams/{team}", "models/{model}"])
    labels = {"team": "search", "model": "openai/gpt-5"}
    assert em.reserve("acme", 6, labels=labels).also == ("teams/search", "models/openai_gpt-5")
    assert em.status("acme", labels=labels).available == 0
    assert em.status("acme", labels=labels | {"model": "other"}).available == 4
    with pytest.raises(earmark.Invalid, match="needs the label team"):
        em.reserve("acme", 1)
    with pytest.raises(earmark.NotFound, match="teams/serach"):
        em.reserve("acme", 1, labels=labels | {"team": "serach"})


def test_spend_that_has_happened_counts_as_near_as_it_can(em):
    em.envelopes.set("acme", also="teams/{team}")
    assert em.book("acme", 1).also == em.book("acme", 1, labels={"team": "x"}).also == ("teams",)


def test_an_envelope_that_is_named_brings_its_own_others(em):
    em.envelopes.set("teams", also="models")
    em.envelopes.set("models", also="acme")
    assert em.book("acme", 1, also="teams/search").also == ("teams/search", "models")


def test_every_way_to_spend_counts_in_the_other_trees(em, clock):
    em.envelopes.set("acme", also="teams/{team}")
    labels = {"team": "search"}
    em.act("job", lambda act: None, spend=("acme", 1), labels=labels)
    em.once("send:{team}", spend=("acme", 1), labels={"team": "{team}"})(lambda team: None)(
        "search"
    )
    with em.delegate("acme", "worker", 50):
        em.reserve("acme/worker", 2, labels=labels).commit(2)
        with pytest.raises(earmark.NoRoom, match="teams/search"):
            em.reserve("acme/worker", 7, labels=labels)
    terms = {"per_hour": 1, "reaper": "manual", "labels": labels}
    with pytest.raises(earmark.NoRoom, match="teams/search"):
        em.metered.reserve("acme", max_runtime="7h", **terms)
    em.metered.reserve("acme", max_runtime="6h", **terms)
    clock.advance("2h")
    em.reserve("acme", 0, labels=labels)
    assert figures(em, "teams/search") == (6, 4, 0)


@pytest.mark.parametrize("other", ["acme-all", "ac", 'a"b', 'ab"', "a\\b", "a%", "équipe"])
@pytest.mark.parametrize("below", ["", "/x"])
def test_a_run_counts_once_in_each_tree_whatever_they_are_called(em, clock, other, below):
    em.envelopes.set(other, cap=30)
    em.envelopes.set(other + below)
    em.envelopes.set("acme", also=[other + below])
    em.metered.reserve("acme", 10, "2h", reaper="manual")
    clock.advance("1h")
    em.reserve("acme", 0)
    assert [figures(em, path)[:2] for path in ("acme", other)] == [(10, 10)] * 2

    clock.advance("2h")
    with pytest.raises(earmark.NoRoom):
        em.reserve(other, 1)
    assert [figures(em, path)[:2] for path in ("acme", other)] == [(30, 0)] * 2


def test_many_trees_that_share_one_have_their_runs_counted_once(em, clock):
    em.envelopes.set("acme", cap=None)
    for number in range(12):
        em.envelopes.set(f"c{number}", also=["acme"])
        em.metered.reserve(f"c{number}", 1, "1h", reaper="manual")
    clock.advance("2h")
    spent = {each.path: each.spent for each in ask(em, ListStatuses(None, None))}
    assert [spent[path] for path in ("acme", "c1", "c11", "models")] == [24, 2, 2, 0]


def test_the_other_trees_freeze_archive_and_max_hold_bind(em):
    em.envelopes.set("models", max_hold=2)
    with pytest.raises(earmark.NoRoom, match="No room in models.*max_hold"):
        em.reserve("acme", 3, also=BOTH)
    em.envelopes.set("models", archived=True)
    with pytest.raises(earmark.NoRoom, match="No room in models: it is archived"):
        em.reserve("acme", 1, also=BOTH)
    em.freeze("teams")
    with pytest.raises(earmark.Frozen):
        em.reserve("acme", 1, also=BOTH)


def test_a_correction_is_recounted_in_the_tree_where_a_refund_followed_it(em):
    hold = em.book("acme", 5, also="teams/search")
    em.book("teams/search", -8)
    em.holds.adjust(hold.id, 9)
    assert (em.status("acme").spent, em.status("teams").spent) == (9, 1)
    em.book("acme", -1, also="teams/search")
    assert (em.status("acme").spent, em.status("teams").spent) == (8, 0)


def test_a_new_limit_in_the_other_tree_counts_the_copies(em):
    em.book("acme", 4, also="teams/search")
    em.envelopes.set("teams", limits=[earmark.Limit(5, "day")])
    assert em.status("teams").available == 1


def test_pruning_keeps_the_totals_of_each_tree(em, ledger, clock):
    for _ in range(2):
        em.book("acme", 2, also=BOTH)
        em.book("teams/search", -3)
    em.book("acme", 1)
    em.reserve("acme", 1, also=BOTH).release()
    clock.advance("200d")
    sender = partial(send, ledger.connect())
    assert prune(store_at(ledger.url), sender, SHORTEST_AGE, None, force=False).holds == 4
    em.envelopes.set("teams", limits=[earmark.Limit(5, per_actor=True)])
    assert [em.status(path).spent for path in ("acme", "teams", "models")] == [5, 0, 4]
    assert em.report("models").total.count == 2


def test_what_would_count_twice_or_in_another_unit_is_refused(em):
    em.envelopes.set("teams/ads")
    em.envelopes.set("tokens", unit="tokens")
    for call, why in [
        (lambda: em.reserve("acme", 1, also=["teams/search", "teams/ads"]), "count it twice"),
        (lambda: em.reserve("teams/ads", 1, also="teams/search"), "count it twice"),
        (lambda: em.reserve("acme", 1, also="tokens"), "can't count in both"),
        (lambda: em.envelopes.set("acme", also="tokens"), "can't count in both"),
        (lambda: em.envelopes.set("teams/ads", also="teams/{team}"), "count it twice"),
        (lambda: em.envelopes.set("acme", also="{team}"), "can't read"),
        (lambda: em.envelopes.set("acme", also="teams/{team"), "can't read"),
    ]:
        with pytest.raises(earmark.Invalid, match=why):
            call()
    with pytest.raises(earmark.NotFound, match="taems"):
        em.envelopes.set("acme", also="taems/{team}")
    assert em.reserve("acme", 1, also=["teams", "teams/search"]).also == ("teams/search",)


def test_the_room_that_a_model_call_leaves_counts_its_hold_in_other_trees(em, ledger):
    lead = ledger.connect("lead")
    em.envelopes.set("acme", also=BOTH)
    assert lead._link.run(lead._send(ReserveCall("acme", *[4 * ONE] * 3))).room == 6
