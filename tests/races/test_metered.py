"""Runs and reapers in real processes, racing and killed."""

import os
import signal
import threading
from collections import Counter

import pytest

import earmark
from earmark._budgets.metered.stopping import TakeStop
from earmark._cli.connecting import send
from tests.support.ledgers import figures, run_sql
from tests.support.spenders import outcome
from tests.support.stalls import Gate
from tests.support.waiting import in_background, until

ROUNDS = 10


def reserve_a_night(parent, url, actor):
    outcomes = []
    with earmark.connect(url, actor=actor) as em:
        for round in range(ROUNDS):
            parent.line_up()
            outcomes.append(
                outcome(lambda n: em.metered.reserve(n, 1, "25h", reaper="r"), f"p{round}")
            )
    return outcomes


def test_four_runs_with_room_for_three_tomorrow(ledger, lead, processes):
    ledger.clock.set("2030-04-01T23:00:00Z")
    for round in range(ROUNDS):
        lead.envelopes.set(f"p{round}", cap=72, period="day")
    results = processes.race(reserve_a_night, [(ledger.url, f"a{n}") for n in range(4)], ROUNDS)
    by_round = [Counter(outcomes) for outcomes in zip(*results, strict=True)]
    assert by_round == [{"granted": 3, "NoRoom": 1}] * ROUNDS


def reap_and_note(parent, url, outbox):
    def stop(hold):
        outbox.add(hold.id)
        return True

    with earmark.connect(url, actor="reaper") as em:
        parent.line_up()
        em.metered.reap({"r": stop})


@pytest.mark.slow
def test_four_reapers_stop_and_book_each_resource_once(ledger, lead, processes, outbox):
    lead.envelopes.set("p")
    holds = [lead.metered.reserve("p", 6, runtime, reaper="r") for runtime in ["10m", "1h"] * 30]
    for hold in holds[1::2]:
        hold.stop()  # Taking these books nothing, so only the lock keeps two reapers apart.
    ledger.clock.advance("20m")
    processes.race(reap_and_note, [(ledger.url, outbox)] * 4)
    assert sorted(outbox.lines()) == sorted(hold.id for hold in holds)
    assert figures(lead, "p") == (120, 0, None)
    assert len(lead.journal(kind="alert.overage")) == 30


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_reaper_waits_for_an_extension_in_flight(ledger, lead):
    lead.envelopes.set("p")
    lead.delegate("p", "w", 10, ttl="9h")
    hold = ledger.connect("owner").metered.reserve("p/w", 1, "1h", reaper="r")
    with Gate(ledger.url, "owner") as gate:
        extension = in_background(hold.extend, "2h")
        until(gate.waiting)
        ledger.clock.advance("1h")
        round = in_background(lead.metered.reap, {"r": lambda hold: True})
        until(lambda: gate.waiting() > 1 or round.done())
    assert (extension.result(), round.result()) == (None, [])
    assert lead.metered.get(hold.id).state == "running"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_replay_waits_for_a_tree_that_only_the_first_request_counted_in(ledger, lead):
    lead.envelopes.set("other")
    lead.envelopes.set("p", also=["other"])
    lead.metered.reserve("p", 1, "1h", reaper="r", key="job")
    lead.envelopes.set("p", also=[])
    neighbour, second = ledger.connect("neighbour"), ledger.connect("second")
    with Gate(ledger.url, "neighbour") as gate:
        in_background(neighbour.envelopes.set, "other", cap=5)
        until(gate.waiting)
        replay = in_background(second.metered.reserve, "p", 1, "1h", reaper="r", key="job")
        until(lambda: gate.waiting() > 1 or replay.done())
        assert not replay.done()
    assert replay.result().replayed


def test_a_slow_stop_keeps_its_lease(url, lead):
    lead.envelopes.set("p")
    lead.metered.reserve("p", 1, "1h", reaper="r").stop()

    def slow(hold):
        first = run_sql(url, "SELECT next_try_at FROM metered_holds")
        return until(lambda: run_sql(url, "SELECT next_try_at FROM metered_holds") > first)

    assert [hold.state for hold in lead.metered.reap({"r": slow}, lease="3s")] == ["stopped"]


def launch_and_die(parent, url, outbox):
    with earmark.connect(url, actor="agent").metered.reserve("p", 6, "2h", reaper="r") as hold:
        outbox.add(hold.id)
        os.kill(os.getpid(), signal.SIGKILL)


def hang_in_a_stop(parent, url):
    def stop(hold):
        parent.line_up()
        threading.Event().wait()

    earmark.connect(url, actor="first").metered.reap({"r": stop}, lease="10m")


def test_a_killed_agent_and_a_killed_reaper(ledger, lead, processes, outbox):
    lead.envelopes.set("p", cap=100)
    assert processes.start(launch_and_die, ledger.url, outbox).exit_code() == -signal.SIGKILL
    ledger.clock.advance("3h")
    assert figures(lead, "p") == (18, 0, 82)
    first = processes.start(hang_in_a_stop, ledger.url)
    first.wait_until_ready()
    first.kill()

    assert lead.metered.reap({"r": lambda hold: True}) == []
    ledger.clock.advance("10m")
    [hold] = lead.metered.reap({"r": lambda hold: True})

    assert ([hold.id], hold.tries, hold.overage) == (outbox.lines(), 2, 7)
    assert [(row.group, row.spent) for row in lead.report("p").rows] == [("agent", 19)]


def test_a_second_reaper_leaves_a_stop_in_progress_alone(ledger, lead, processes):
    lead.envelopes.set("p")
    hold = lead.metered.reserve("p", 1, "1h", reaper="r")
    hold.stop()
    processes.start(hang_in_a_stop, ledger.url).wait_until_ready()
    assert send(lead, TakeStop(hold.id, "p", ("r",), 30_000_000)) is None
