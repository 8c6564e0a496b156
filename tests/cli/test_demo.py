import io
import json
import multiprocessing
import os
import tempfile

import pytest
from rich.console import Console

import earmark
from earmark._cli.demo import run_demo
from earmark._cli.demo.context import open_context

pytestmark = pytest.mark.integration


def demo(*, as_json=False, url=None):
    screen = io.StringIO()
    run_demo(Console(file=screen, width=80), as_json=as_json, url=url)
    return screen.getvalue()


@pytest.mark.slow
def test_the_figures_are_those_of_the_ledger(url):
    figures = json.loads(demo(as_json=True, url=url))

    assert figures["check_then_spend"] == {
        "cap": "20000",
        "spent_before": "17000",
        "room_seen": {"agent-a": "3000", "agent-b": "3000"},
        "launched": {"agent-a": "1800", "agent-b": "2200"},
        "spent": "21000",
        "over": "1000",
    }
    assert "agent-a holds 1,800.00" in figures["reserve_then_spend"].pop("refusal")
    assert figures["reserve_then_spend"] == {
        "cap": "20000",
        "spent_before": "17000",
        "held": "1800",
        "refused": "2200",
        "available_when_refused": "1200",
        "committed": "1650",
        "left": "1350",
        "replanned": "1350",
        "spent": "20000",
        "billed": "20000",
    }
    first, second = figures["retry"].pop("tries")
    assert first["hold_id"] == second["hold_id"]
    assert (first["state"], second["state"], second["attempt"]) == ("in_doubt", "committed", 2)
    assert figures["retry"] == {
        "reserved_in_doubt": "400",
        "charges": 1,
        "billed": "400",
        "spent": "400",
    }
    assert figures["guarded_tool"] == {"calls": 4, "refunds": 2, "paid": "480"}
    under_the_cap = {"second_agent_refused": True, "counted": "80", "billed": "80"}
    assert figures["slow_and_killed"] == {
        "cap": "100",
        "slow": under_the_cap | {"state": "committed"},
        "killed": under_the_cap | {"state": "in_doubt"},
    }
    shares = figures["delegation"]
    assert [work["spent"] for work in shares["workers"].values()] == ["280", "280", "250"]
    assert (shares["set_aside"], shares["spent"], shares["returned"]) == ("900", "810", "90")
    twice, once = figures["duplicate_email"]["without"], figures["duplicate_email"]["with_earmark"]
    assert sorted(set(twice["message_ids"].values())) == twice["inbox"]
    assert len(twice["inbox"]) == 2
    [message] = once["inbox"]
    assert once["message_ids"] == {"agent-a": message, "agent-b": message}
    assert figures["lost_update"]["without"] == {
        "ticket": {"refund": "unpaid", "priority": "high"},
        "lost": ["refund"],
        "refusals": [],
    }
    kept = figures["lost_update"]["with_earmark"]
    [refusal] = kept["refusals"]
    assert "agent-a changed 'refund'" in refusal
    assert (kept["ticket"], kept["lost"]) == ({"refund": "paid", "priority": "high"}, [])

    with earmark.connect(url, actor="test") as em:
        assert em.effects.get("send:followup:ticket-4471").result == message
        assert em.records.get("ticket/4471").value == kept["ticket"]
        events = em.journal()
        spent = [em.status(path).spent for path in ("proj-17", "datasets", "research")]
    assert spent == [20000, 400, 810]
    assert figures["audit"] == {"ok": True, "problems": [], "events": len(events)}
    acted = {(event.actor, event.pid) for event in events if event.pid != os.getpid()}
    assert acted == set(figures["processes"].items())
    assert len({pid for _, pid in acted}) == 7


def test_it_tells_the_stories_in_80_columns_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_URL", str(tmp_path / "mine.db"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    environment = dict(os.environ)

    screen = demo()

    assert max(map(len, screen.splitlines())) <= 80
    rest = " ".join(screen.split())
    for words in (
        "agent-a pid",
        "21,000 spent: 1,000 over the cap",
        "holds 1,800",
        "is refused 2,200",
        "No room in proj-17",
        "commits its bill of 1,650",
        "the 1,350 that is left",
        "2 tries, 1 charge of 400",
        "gets 90 back",
        "2 runs, and the customer has 2 emails",
        "2 runs, and the customer has 1 email.",
        "1 of 2 changes lost",
        "ticket/4471 has moved on",
        "0 of 2 changes lost",
        "0 problems",
    ):
        _, found, rest = rest.partition(words)
        assert found, f"{words!r} is missing or out of order in:\n{screen}"
    assert list(tmp_path.iterdir()) == []  # The user's home, ledger and spool would be here too.
    assert dict(os.environ) == environment
    assert multiprocessing.active_children() == []


def test_a_ledger_in_use_is_refused_and_its_kept_spend_is_left_alone(ledger):
    with earmark.connect(ledger.url, actor="test") as em:
        em.envelopes.set("mine", cap=5)
        with ledger.outage():
            em.book("mine", 1)
            em.close()
    with pytest.raises(earmark.Invalid, match="in use"):
        demo(url=ledger.url)
    with open_context(None), earmark.connect(ledger.url, actor="test") as em:  # With no spool.
        assert len(em.journal()) == 1


def reserve_in_an_unknown_envelope(em):
    yield em.reserve("unknown", 1)


def die(em):
    yield os._exit(1)


@pytest.mark.parametrize(
    ("part", "error"),
    [(reserve_in_an_unknown_envelope, earmark.NotFound), (die, ChildProcessError)],
)
def test_an_agent_that_fails_ends_the_story_at_once(part, error):
    with pytest.raises(error), open_context(None) as context:
        agent, _ = context.agents("agent-a", "bystander")
        agent.take(part).step()
    assert multiprocessing.active_children() == []
