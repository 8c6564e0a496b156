"""`make planted-faults` plants them all. These tests keep it in working order."""

import pytest

from tests.planted_faults.catalog import RACED, SIMULATED, Fault
from tests.planted_faults.changes import MISTAKES_FILE, NO_OP, through
from tests.planted_faults.edits import Force, Skip, Swap
from tests.planted_faults.planting import ROOT, NoTarget, broken_files, judge, plant
from tests.simulation.failures import CRASHED

SAMPLE = [
    RACED["doubt-from-the-start"],
    SIMULATED["grant-as-asked"],
]
RULE = """
def spend(tx, amount):
    row = load(tx)
    if row.frozen or amount > row.room:
        raise NoRoom
"""


def test_every_fault_finds_its_target_and_its_test():
    for fault in (SIMULATED | RACED).values():
        assert (ROOT / "tests" / fault.test).exists(), fault.name
        for path, text in broken_files(fault).items():
            compile(text, path, "exec")


@pytest.mark.integration
@pytest.mark.parametrize("fault", SAMPLE, ids=lambda fault: fault.name)
def test_a_sample_is_caught(fault):
    verdict = plant(fault)  # The suite itself shows that these tests pass without their faults.
    assert verdict.word == "caught", verdict.output


@pytest.mark.integration
def test_a_fault_in_code_that_the_test_does_not_need_is_missed():
    verdict = plant(RACED["verdict-is-on-one-run"]._replace(edits=RACED["primary-only"].edits))
    assert verdict.word == "MISSED", verdict.output


@pytest.mark.parametrize(
    "edit", [Skip("spend", "NoRoom"), Force("spend", "room", False), Swap("spend", "load", NO_OP)]
)
def test_a_fault_follows_its_target_through_a_move_and_a_renaming(edit):
    moved = RULE.replace("row", "envelope").replace("load(tx)", "load(\n        tx,\n    )")
    texts = {"old.py": "def spend(): ...", "new.py": moved}
    assert list(broken_files(Fault("example", [edit]), texts)) == ["new.py"]


@pytest.mark.parametrize(
    ("edit", "files"),
    [(Skip("spend", "Frozen"), 1), (Swap("spend", "row", NO_OP), 1), (Skip("spend", "NoRoom"), 2)],
    ids=["gone", "a local", "ambiguous"],
)
def test_a_fault_without_one_clear_target_is_refused(edit, files):
    with pytest.raises(NoTarget):
        broken_files(Fault("example", [edit]), dict.fromkeys(range(files), RULE))


@pytest.mark.parametrize(
    ("exit_code", "output", "word"),
    [
        (0, "1 passed", "MISSED"),
        (1, "E assert 2 == 1\nFAILED tests/a.py", "caught"),
        (1, "E TypeError: takes 2 arguments\nFAILED tests/a.py", "BROKEN"),
        (1, "E Unavailable: could not take this (NameError: x)\nFAILED tests/a.py", "BROKEN"),
        (1, "E Failed: Timeout (>180.0s)\nFAILED tests/a.py", "BROKEN"),
        (1, f"{CRASHED}\nFAILED tests/a.py", "BROKEN"),
        (1, "\nERROR tests/a.py", "BROKEN"),
        (5, "3 deselected", "BROKEN"),
    ],
    ids=range(8),
)
def test_only_a_failed_check_counts_as_a_catch(exit_code, output, word):
    assert judge(exit_code, output).word == word


def test_a_malformed_wrapper_leaves_a_trace_even_if_its_error_is_swallowed(tmp_path, monkeypatch):
    monkeypatch.setenv(MISTAKES_FILE, str(tmp_path / "mistakes"))
    with pytest.raises(TypeError):
        through(lambda real: None)(print)("one argument too many")
    assert "TypeError" in (tmp_path / "mistakes").read_text()
