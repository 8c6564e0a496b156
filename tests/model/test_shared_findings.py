"""What random histories have found in shared state, each in its shortest form."""

from contextlib import ExitStack

import pytest

import earmark
from tests.model.effects.runs import Run
from tests.support.ledgers import figures


@pytest.fixture
def em(ledger):
    client = ledger.connect("agent-a")
    client.envelopes.set("p", cap=10)
    return client


@pytest.fixture
def start(em):
    """Starts a call for the key "k", which stops inside its function or `verify`."""
    with ExitStack() as runs:

        def start(**options):
            run = Run(em.act, "k", lease="15m", spend=("p", 3), **options)
            runs.callback(run.abandon)
            return run

        yield start


@pytest.fixture
def written_off(em, clock, start):
    """A paused runner, of which a person has said that it did nothing."""
    run = start()
    clock.advance("15m")
    em.effects.resolve("k", done=False)
    return run


def test_an_erasure_outlasts_an_idempotent_rerun(em, start):
    start().raises(TimeoutError)
    em.effects.erase("k")
    start(idempotent="1h").returns("a customer's address")
    assert em.effects.get("k").result is None


def test_what_verify_finds_after_a_write_off_is_booked(em, start):
    start().raises(TimeoutError)
    verifier = start(verify=True)
    em.effects.resolve("k", done=False)
    verifier.returns(earmark.Done("sent"))
    assert (em.effects.get("k").state, figures(em, "p")) == ("done", (3, 0, 7))


@pytest.mark.parametrize("verifying", [False, True])
def test_a_late_result_leaves_no_money_held_for_a_later_run_in_doubt(
    em, start, written_off, verifying
):
    start().raises(TimeoutError)
    verifier = verifying and start(verify=True)
    written_off.returns("sent")
    if verifier:
        verifier.raises(earmark.NotDone)
    assert figures(em, "p") == (6, 0, 4)


def test_a_runner_that_dies_after_anothers_late_result_is_noticed(em, clock, start, written_off):
    second = start()
    written_off.returns("sent")
    clock.advance("24h")
    em.sweep()
    assert em.holds.get(second.act.hold.id).state != "held"
