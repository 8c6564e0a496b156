"""Shows that the race and failure tests have teeth: `python -m tests.races.guards [NAME...]`.

Takes one guard at a time out of a copy of the source, and runs the test that must then fail.
With `--simulated`, that test is the simulator's short run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.races.guard_list import GUARDS
from tests.simulation.guard_list import SIMULATED_GUARDS

ROOT = Path(__file__).parents[2]
_TESTS_FAILED = 1


def check_texts(guards, source):
    stale = [
        f"{guard.name}: {guard.file} has {guard.text!r} {count} times, not {guard.times}."
        for guard in guards
        if (count := (source / guard.file).read_text().count(guard.text)) != guard.times
    ]
    if stale:
        sys.exit("\n".join([*stale, "Bring GUARDS up to date."]))


def run_python(copy, *arguments):
    # Without bytecode, as an edit of the same length in the same second would go unnoticed.
    settings = {
        "PYTHONPATH": str(copy),
        "PYTHONDONTWRITEBYTECODE": "1",
        "EARMARK_TESTS_NEED_ALL_PROGRAMS": "1",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
    )


def passes(test, selection, copy):
    options = ["-x", "-q", "-p", "no:cacheprovider", "-k", selection]
    done = run_python(copy, "-m", "pytest", *options, f"tests/{test}")
    if done.returncode and not (done.returncode == _TESTS_FAILED and "\nFAILED " in done.stdout):
        sys.exit(f"{test} did not run.\n{done.stdout}{done.stderr}")
    return done.returncode == 0


@cache
def passes_untouched(test, selection, copy):
    return passes(test, selection, copy)


def verdict(guard, copy):
    if not passes_untouched(guard.test, guard.selection, copy):
        return "BROKEN"  # It fails with the guard in place, so its failure would prove nothing.
    path = copy / "earmark" / guard.file
    original = path.read_text()
    path.write_text(original.replace(guard.text, guard.replacement))
    try:
        return "MISSED" if passes(guard.test, guard.selection, copy) else "caught"
    finally:
        path.write_text(original)


def main(arguments):
    names = [argument for argument in arguments if argument != "--simulated"]
    known = {guard.name: guard for guard in (GUARDS if names == arguments else SIMULATED_GUARDS)}
    if unknown := set(names) - set(known):
        sys.exit(f"There is no guard {min(unknown)}. Choose from: {', '.join(known)}.")
    guards = [known[name] for name in names or known]
    caught = 0
    with tempfile.TemporaryDirectory(prefix="earmark-guards-") as folder:
        copy = Path(folder) / "src"
        shutil.copytree(ROOT / "src", copy, ignore=shutil.ignore_patterns("__pycache__"))
        check_texts(guards, copy / "earmark")
        found = run_python(copy, "-c", "import earmark; print(earmark.__file__)")
        if not found.stdout.startswith(str(copy)):
            sys.exit(f"The tests would not import the copy: {found.stdout}{found.stderr}")
        for guard in guards:
            result = verdict(guard, copy)
            caught += result == "caught"
            print(f"{result}  {guard.name:36} {guard.test}", flush=True)
    print(f"{caught} of {len(guards)} caught")
    return 0 if caught == len(guards) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
