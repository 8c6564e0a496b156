"""How a name is spelled, and how the database sorts text, change no answer."""

import pytest

from earmark._budgets.queries.tree import ListBranches
from earmark._cli.connecting import ask
from earmark._features.activity.freeze_preview import PreviewFreeze


@pytest.mark.parametrize(
    ("actor", "is_covered"), [("bot/x", True), ("Bot/1", False), ("bot+x", False), ("bot0", False)]
)
def test_a_freezes_preview_matches_only_the_actors_that_it_binds(em, actor, is_covered):
    em.envelopes.set("p")
    em.acting_as(actor).book("p", 1)
    assert ask(em, PreviewFreeze("*", "bot")).matches == is_covered


def test_a_freezes_preview_divides_only_keys_at_a_colon(em):
    em.envelopes.set("team:eu")
    em.book("team:eu", 1)
    em.act("mail:1", lambda act: None)
    assert [ask(em, PreviewFreeze(name)).matches for name in ("team", "mail")] == [False, True]


@pytest.mark.parametrize("text", ["MÜLLER", "müller", "Müll", "ller", "ΚΟΣ", "κοσμος"])
def test_a_search_ignores_the_case_of_any_letter(em, text):
    em.envelopes.set(name := "MÜLLER-ΚΟΣΜΟΣ")
    em.envelopes.set("p")
    em.book("p", 1, note=f"for {name}")
    assert {event.subject for event in em.journal(text=text)} == {name, "p"}
    assert [each.status.path for each in ask(em, ListBranches(None, search=text))] == [name]
