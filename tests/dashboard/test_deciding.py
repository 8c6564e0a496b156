import pytest
from playwright.sync_api import expect

import earmark
from tests.dashboard.scenes import leave_in_doubt
from tests.support.ledgers import figures, kinds


def test_a_request_is_approved_for_another_amount(visit, reader, lead):
    asked = lead.requests.ask("proj", 200, reason="One more batch")
    visit()
    reader.press("Budget requests", "Approve")
    reader.confirm("Approve", Amount="150.10", Note="Half now")
    expect(reader.toast).to_have_text("Granted lead 150.10 USD.")
    expect(reader.envelope("proj")).to_contain_text("1,150.10/month")
    decided = lead.requests.get(asked.id)
    assert (decided.state, decided.note, decided.decided_by) == ("approved", "Half now", "admin")


def test_a_request_is_denied(visit, reader, lead):
    asked = lead.requests.ask("proj", 200, reason="One more batch")
    visit()
    reader.press("Budget requests", "Deny")
    reader.confirm("Deny", Note="Next month")
    expect(reader.panel("Budget requests")).to_contain_text("No agent is asking")
    assert (lead.requests.get(asked.id).note, lead.status("proj").cap) == ("Next month", 1000)


def test_a_bad_amount_is_explained_at_its_field_and_changes_nothing(visit, reader, lead):
    asked = lead.requests.ask("proj", 200, reason="One more batch")
    visit()
    reader.press("Budget requests", "Approve")
    reader.confirm("Approve", Amount="1,5", Note="Kept")
    expect(reader.dialog.get_by_role("alert")).to_contain_text("not a plain number")
    expect(reader.dialog.get_by_label("Amount")).to_be_focused()
    assert lead.requests.get(asked.id).state == "pending"
    reader.confirm("Approve", Amount="1.5")
    expect(reader.toast).to_contain_text("1.50 USD")
    assert lead.requests.get(asked.id).note == "Kept"


def test_a_dialog_never_approves_a_request_that_replaced_the_one_it_shows(visit, reader, lead):
    lead.requests.ask("proj", 200, reason="Modest")
    visit()
    reader.press("Budget requests", "Approve")
    lead.requests.ask("proj", 90_000, reason="Greedy")
    expect(reader.page.locator("#requests")).to_contain_text("Greedy")
    reader.confirm("Approve")
    expect(reader.dialog.get_by_role("alert")).to_contain_text("already replaced")
    assert lead.status("proj").cap == 1000


def test_a_lost_answer_can_be_tried_again_and_grants_once(visit, reader, lead):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    lead.requests.ask("proj", 200, reason="One more batch")
    visit().route("**/requests/approve", lose_the_answer, times=1)
    reader.press("Budget requests", "Approve")
    reader.confirm("Approve")
    expect(reader.dialog.get_by_role("alert")).to_contain_text("may or may not have happened")
    reader.confirm("Approve")
    expect(reader.toast).to_have_text("Granted lead 200.00 USD.")
    assert lead.status("proj").cap == 1200


@pytest.mark.parametrize(
    ("button", "state", "spent"), [("It happened", "done", 40), ("It didn't", "not_done", 0)]
)
def test_an_effect_in_doubt_is_resolved_with_its_hold(visit, reader, lead, button, state, spent):
    leave_in_doubt(lead, "refund:7", spend=("proj", 40))
    visit()
    reader.press("In doubt", button)
    expect(reader.dialog).to_contain_text(lead.effects.get("refund:7").id)
    reader.confirm(button)
    expect(reader.panel("In doubt")).to_contain_text("Nothing is in doubt.")
    assert lead.effects.get("refund:7").state == state
    assert figures(lead, "proj") == (spent, 0, 1000 - spent)


def test_holds_are_committed_and_released(visit, reader, lead):
    with pytest.raises(TimeoutError), lead.reserve("proj", 50):
        raise TimeoutError
    lead.reserve("proj", 20)
    lead.reserve("proj", 5)
    visit()
    reader.press("In doubt", "Commit: 50.00 USD")
    reader.confirm("Commit", Spent="42")
    reader.press("Open holds", "Commit: 20.00 USD")
    reader.confirm("Commit")
    reader.press("Open holds", "Release: 5.00 USD")
    reader.confirm("Release")
    expect(reader.panel("Open holds")).to_contain_text("No money is held.")
    assert figures(lead, "proj") == (62, 0, 938)


@pytest.mark.parametrize(("name", "actor"), [("*", ""), ("proj", "lead")])
def test_a_freeze_stops_agents_until_it_is_thawed(visit, reader, lead, name, actor):
    visit().get_by_role("button", name="Freeze…").click()
    reader.confirm("Freeze", Name=name, actor=actor, Reason="Runaway loop")
    expect(reader.panel("Frozen")).to_contain_text("Runaway loop")
    with pytest.raises(earmark.Frozen, match="Runaway loop"):
        lead.reserve("proj", 1)
    reader.press("Frozen", "Thaw")
    reader.confirm("Thaw")
    expect(reader.panel("Frozen")).to_have_count(0)
    assert lead.reserve("proj", 1).state == "held"


def test_cancelling_and_double_clicking_change_nothing(visit, reader, lead):
    page = visit()
    page.get_by_role("button", name="Freeze…").click()
    box = reader.dialog.get_by_role("button", name="Freeze").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    reader.confirm("Cancel")
    lead.book("proj", 3)
    expect(reader.envelope("proj")).to_contain_text("997.00")
    assert kinds(lead, kind="freeze") == []


def test_a_refresh_leaves_half_typed_text_and_the_cursor_alone(visit, reader, lead):
    def refreshed(words):
        lead.reserve("proj", 1, note=words)
        lead.freeze(words)  # Which moves all that is below its banner.
        expect(page.locator("#holds")).to_contain_text(words)
        expect(page.locator("#freezes")).to_contain_text(words)

    lead.requests.ask("proj", 200, reason="One more batch")
    page = visit()
    for index, label in enumerate(["Find an envelope", "Subject", "Note"]):
        if label == "Note":
            reader.press("Budget requests", "Deny")
        page.get_by_label(label).press_sequentially("poj")
        for _ in "oj":
            page.keyboard.press("ArrowLeft")
        refreshed(f"while typing in field {index}")
        page.keyboard.type("r")
        expect(page.get_by_label(label)).to_have_value("proj")
