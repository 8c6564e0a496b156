"""The simulator's short run. `make simulate` runs as long as you like."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from random import Random
from types import SimpleNamespace

import pytest

from tests.races.guard_list import GUARDS
from tests.races.guards import ROOT, check_texts
from tests.simulation.checker.calls import outlasted_its_lease
from tests.simulation.failures import explained
from tests.simulation.guard_list import SIMULATED_GUARDS
from tests.simulation.scheduler import Scheduler, Task
from tests.simulation.weather import CUTS_LIKE_AN_OUTAGE, FAULTS, Weather
from tests.simulation.world import simulate

SEEDS = range(48)
MUST_REACH = {
    *FAULTS,
    *("blocked", "collision", "written in parts", "repeat of a command that took effect"),
    *("Unavailable", "NoRoom", "Frozen", "Taken", "ClaimLost", "Stale", "RateLimited"),
    *("Outdated", "InDoubt", "Forbidden", "KeyConflict", "AlreadySettled"),
    *("exact fit", "hold inside a delegation", "hold.replayed", "hold.restored", "alert.expired"),
    *("commit of a hold that is expired", "commit of a hold that is in_doubt", "refund.capped"),
    *("delegation.expired", "delegation.recounted", "envelope.topped_up", "effect.verifying"),
    *("rerun within the idempotent time", "claim.lapsed", "second slot", "work under a claim"),
    *("turn booked ahead", "diagnosis read", "minted token", "grant under a token"),
    *("credential.refreshed", "credential.revoked", "grant to a cancelled call"),
    *("partial grant", "run into a later period", "grant beside unbooked overage"),
    *("metered.replayed", "metered.released", "metered.stopped", "request.approved"),
}

outcome_of = cache(simulate)
pytestmark = pytest.mark.timeout(1200)  # On a busy machine, a timeout would pass for a catch.


def test_every_guarantee_holds():
    for seed in SEEDS:
        if outcome_of(seed).failure:
            pytest.fail(explained(simulate(seed, tell=True)), pytrace=False)


def test_the_run_meets_every_fault_and_outcome():
    reached = Counter()
    for seed in SEEDS:
        reached += outcome_of(seed).reached
        if reached.keys() >= MUST_REACH:
            break
    assert MUST_REACH - reached.keys() == set()


def test_a_seed_replays_exactly_in_another_process():
    here = simulate(5, tell=True)
    assert here.reached == outcome_of(5).reached  # Telling the story doesn't change it.
    settings = os.environ | {"PYTHONHASHSEED": "1"}
    command = [sys.executable, "-m", "tests.simulation", "5"]
    there = subprocess.check_output(command, cwd=ROOT, env=settings, text=True)
    assert there == f"{here.story}\nSeed 5 passes.\n"


@pytest.mark.parametrize("answered_between", [False, True])
def test_only_an_unbroken_run_of_cuts_excuses_a_call(answered_between):
    weather = Weather(SimpleNamespace(dice=Random(0), scheduler=Scheduler()))

    def keep_trying():
        for _ in range(CUTS_LIKE_AN_OUTAGE - 1):
            weather.note_cut()
        if answered_between:
            weather.note_answer()
        weather.note_cut()

    Task(keep_trying, process=None, name="engine").switch()
    assert weather.was_troubled(0, 0) is not answered_between


@pytest.mark.parametrize(("now", "is_excused"), [(10.7, False), (10.9, True)])
def test_only_a_call_that_took_two_leases_may_blame_its_lease(now, is_excused):
    job = SimpleNamespace(command=SimpleNamespace(lease=400_000))
    assert outlasted_its_lease(SimpleNamespace(started=10, jobs=[job]), now) is is_excused


def test_the_guards_are_still_in_the_source():
    assert check_texts([*GUARDS, *SIMULATED_GUARDS], ROOT / "src" / "earmark") is None
