"""Shows that the race and failure tests have teeth: `python -m tests.races.guards [NAME...]`.

Takes one guard at a time out of a copy of the source, and runs the test that must then fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_TESTS_FAILED = 1


class Guard(NamedTuple):
    name: str
    file: str
    text: str
    replacement: str
    test: str
    selection: str
    """For pytest's -k."""


GUARDS = [
    Guard(
        "tree-lock",
        "_rules/budgets/places.py",
        'f"budget:{root_of(path)}"',
        """f"budget:{root_of(path)} of {__import__('os').getpid()}\"""",
        "races/test_sixteen_processes.py",
        "postgres",
    ),
    Guard(
        "delegation-lock",
        "_rules/budgets/places.py",
        'own = f"budget:{place.path}"',
        'own = f"budget:{place.path} of {tx.caller.pid}"',
        "races/test_last_room.py",
        "one_delegation and postgres",
    ),
    Guard(
        "delegations-share-the-tree",
        "_rules/budgets/places.py",
        "tx.expect_locks(((tree, False), (own, True)))",
        "pass",
        "races/test_turns.py",
        "two_delegations",
    ),
    Guard(
        "freeze-lock",
        "_engine/batch.py",
        "locks = {LEDGER_LOCK: False}",
        "locks = {}",
        "races/test_freeze.py",
        "in_flight",
    ),
    Guard(
        "insert-not-upsert",
        "_stores/postgres/mapping.py",
        "sql = _insert(cls, table, number)",
        "sql = _insert(cls, table, number) + (table == 'holds') * "
        "' ON CONFLICT (id) DO UPDATE SET envelope = excluded.envelope'",
        "races/test_one_key.py",
        "not_yet_committed",
    ),
    Guard(
        "receipts",
        "_engine/batch.py",
        "if job.resent and (receipt :=",
        "if False and (receipt :=",
        "failures/test_lost_replies.py",
        "top_up",
    ),
    Guard(
        "keyless-resend",
        "_rules/budgets/places.py",
        "tx.get(HoldRow, id) if tx.resent else None",
        "None",
        "failures/test_lost_replies.py",
        "test_reserve",
    ),
    Guard(
        "journal-waits-for-writers",
        "_stores/postgres/connection.py",
        "while writers:",
        "while False:",
        "races/test_journal_follower.py",
        "commits_later",
    ),
    Guard(
        "migration-lock",
        "_stores/postgres/schema.py",
        "pg_advisory_xact_lock(",
        "pg_advisory_xact_lock_shared(",
        "races/test_first_start.py",
        "postgres",
    ),
    Guard(
        "read-committed",
        "_stores/postgres/connection.py",
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "BEGIN",
        "races/test_isolation_levels.py",
        "sees_the_freeze",
    ),
    Guard(
        "read-committed-to-migrate",
        "_stores/postgres/schema.py",
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "BEGIN",
        "races/test_first_start.py",
        "serializable",
    ),
    Guard(
        "durable-commit",
        "_stores/postgres/connection.py",
        "set_config('synchronous_commit', 'on', true)",
        "''",
        "failures/test_server_crash.py",
        "",
    ),
    Guard(
        "turnstile",
        "_stores/sqlite/connection.py",
        "self._turnstile.enter(deadline)",
        "False",
        "races/test_turns.py",
        "gets_turns",
    ),
    Guard(
        "split-a-failed-batch",
        "_engine/engine.py",
        "elif len(jobs) > 1:",
        "elif False:",
        "failures/test_batch_neighbours.py",
        "",
    ),
    Guard(
        "give-back-on-cancel",
        "_client/link.py",
        "isinstance(done.value, Grant)",
        "False",
        "failures/test_cancellation.py",
        "given_back",
    ),
]


def check_texts(guards, source):
    stale = [
        f"{guard.name}: {guard.file} has {guard.text!r} {count} times, not once."
        for guard in guards
        if (count := (source / guard.file).read_text().count(guard.text)) != 1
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


def passes(guard, copy):
    options = ["-x", "-q", "-p", "no:cacheprovider", "-k", guard.selection]
    done = run_python(copy, "-m", "pytest", *options, f"tests/{guard.test}")
    if done.returncode and not (done.returncode == _TESTS_FAILED and "\nFAILED " in done.stdout):
        sys.exit(f"{guard.name}: its test did not run.\n{done.stdout}{done.stderr}")
    return done.returncode == 0


def verdict(guard, copy):
    if not passes(guard, copy):
        return "BROKEN"  # It fails with the guard in place, so its failure would prove nothing.
    path = copy / "earmark" / guard.file
    original = path.read_text()
    path.write_text(original.replace(guard.text, guard.replacement))
    try:
        return "MISSED" if passes(guard, copy) else "caught"
    finally:
        path.write_text(original)


def main(names):
    known = {guard.name: guard for guard in GUARDS}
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
            print(f"{result}  {guard.name:28}{guard.test}", flush=True)
    print(f"{caught} of {len(guards)} caught")
    return 0 if caught == len(guards) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
