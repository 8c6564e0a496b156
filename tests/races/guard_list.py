"""Each guard in the source, what replaces it, and the test that must then fail."""

from typing import NamedTuple


class Guard(NamedTuple):
    name: str
    file: str
    text: str
    replacement: str
    test: str
    selection: str
    """For pytest's -k."""
    times: int = 1
    """How often the file has the text."""


def unshared(name):
    """Source for a lock's name that no rival will ask for, on a real thread or a simulated one."""
    thread = "id(__import__('greenlet').getcurrent())"
    return f"({name} + str((__import__('os').getpid(), {thread})))"


_BUDGETS_AND_ENGINE = [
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
        "if receipt := (tx.get if job.resent else tx.peek)(Receipt, job.request_id):",
        "if False:",
        "failures/test_lost_replies.py",
        "top_up",
    ),
    Guard(
        "keyless-resend",
        "_rules/budgets/places.py",
        "tx.get(HoldRow, id) if tx.resent else tx.peek(HoldRow, id)",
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

_SHARED_STATE = [
    Guard(
        "effect-lock",
        "_rules/shared/effect_rows.py",
        'f"effect:{key}"',
        unshared('f"effect:{key}"'),
        "races/test_shared_in_flight.py",
        "two_reruns",
    ),
    Guard(
        "effect-key",
        "_rules/shared/effect_start.py",
        'if row.state == "done":',
        'if row.state == "done":\n        return _run(tx, command, row)\n    if False:',
        "failures/test_killed_runners.py",
        "after_the_report and sqlite",
    ),
    Guard(
        "doubt-after-a-crash",
        "_rules/shared/effect_start.py",
        'if row.state == "not_done" or',
        "if True or",
        "failures/test_killed_runners.py",
        "on_the_way and sqlite",
    ),
    Guard(
        "one-verifier",
        "_rules/shared/effect_start.py",
        "if row.verifier == tx.request_id:",
        "if row.verifier:",
        "races/test_shared_crowds.py",
        "one_caller_verifies and sqlite",
    ),
    Guard(
        "resent-start",
        "_rules/shared/effect_start.py",
        'if row.state == "running" and row.runner == tx.request_id:',
        "if False:",
        "failures/test_shared_lost_replies.py",
        "test_an_effect and start",
    ),
    Guard(
        "only-the-latest-run-undoes",
        "_rules/shared/effect_end.py",
        "is_latest = row.runner == run.request",
        "is_latest = True",
        "failures/test_shared_lost_replies.py",
        "resent_not_done",
    ),
    Guard(
        "claim-lock",
        "_rules/shared/claims.py",
        'f"claim:{name}"',
        unshared('f"claim:{name}"'),
        "races/test_shared_in_flight.py",
        "two_takers",
        times=2,
    ),
    Guard(
        "claim-any-lock",
        "_rules/shared/claims.py",
        'ALL_CLAIMS_LOCK = "claims"',
        "ALL_CLAIMS_LOCK = " + unshared('"claims"'),
        "races/test_shared_crowds.py",
        "inbox and postgres",
    ),
    Guard(
        "fence-check",
        "_rules/shared/claims.py",
        "if slot.fence == proof.fence and slot.secret_hash == _hashed(proof.secret):",
        "if True:",
        "failures/test_paused_holders.py",
        "taken_over and sqlite",
    ),
    Guard(
        "fenced-write",
        "_rules/shared/records.py",
        "held_slot(tx, command.claim)",
        "pass",
        "races/test_shared_in_flight.py",
        "behind_a_takeover",
    ),
    Guard(
        "resent-claim",
        "_rules/shared/claims.py",
        "if own := _already_taken(tx, row, command.terms):\n        return own",
        "pass",
        "failures/test_shared_lost_replies.py",
        "takes_one_slot",
    ),
    Guard(
        "record-lock",
        "_rules/shared/records.py",
        'f"record:{name}"',
        unshared('f"record:{name}"'),
        "races/test_shared_in_flight.py",
        "reader_of_a_record",
    ),
    Guard(
        "record-version",
        "_rules/shared/records.py",
        "if expect == (0 if latest is None or latest.deleted else latest.version):",
        "if True:",
        "races/test_shared_crowds.py",
        "two_edits and sqlite",
    ),
    Guard(
        "rate-lock",
        "_rules/shared/rates.py",
        'f"rate:{name}"',
        unshared('f"rate:{name}"'),
        "races/test_shared_in_flight.py",
        "last_turn",
    ),
    Guard(
        "facts-lock",
        "_rules/shared/facts.py",
        "tx.lock(FACTS_LOCK, exclusive=False)",
        "pass",
        "races/test_shared_in_flight.py",
        "reader_of_a_fact",
    ),
    Guard(
        "probe-once",
        "_rules/shared/facts.py",
        "if row.prober not in (None, command.prober) and",
        "if False and",
        "races/test_shared_crowds.py",
        "one_probe and answers and sqlite",
    ),
    Guard(
        "claim-heartbeat",
        "_client/claims.py",
        "claim._keep_alive()",
        "pass",
        "races/test_heartbeat.py",
        "four_leases and sqlite",
    ),
    Guard(
        "run-heartbeat",
        "_rules/shared/effect_end.py",
        "tx.put(replace(row, lease_until=tx.now + command.lease))",
        "pass",
        "races/test_heartbeat.py",
        "four_leases and sqlite",
    ),
]

_OWN_TABLES = [
    Guard(
        "row-is-free",
        "adapters/sqlalchemy/_table.py",
        "self._change(rows, key, rows.is_free(),",
        "self._change(rows, key, sa.true(),",
        "adapters/test_row_races.py",
        "wins_each_row and postgres",
    ),
    Guard(
        "inbox-row-is-free",
        "adapters/sqlalchemy/_table.py",
        "sa.and_(condition, rows.is_free())",
        "condition",
        "adapters/test_row_races.py",
        "handed_out_once and sqlite",
    ),
    Guard(
        "inbox-row-lock",
        "adapters/sqlalchemy/_rows.py",
        "self._locking(where, skip_locked=True)",
        "sa.select(*self._table.primary_key).where(where)",
        "adapters/test_row_races.py",
        "handed_out_once and postgres",
    ),
    Guard(
        "row-version",
        "adapters/sqlalchemy/_table.py",
        'rows.count("version") == sa.literal(version, sa.BigInteger)',
        "sa.true()",
        "adapters/test_row_races.py",
        "no_update_is_lost and postgres",
    ),
    Guard(
        "row-fence",
        "adapters/sqlalchemy/_table.py",
        "check &= rows.is_held_by(claim)",
        "pass",
        "adapters/test_row_races.py",
        "paused_past and sqlite",
    ),
    Guard(
        "row-lock-before-the-clock",
        "adapters/sqlalchemy/_rows.py",
        'if self._dialect == "postgresql" and',
        "if False and",
        "adapters/test_row_races.py",
        "during_the_wait",
    ),
]

GUARDS = [*_BUDGETS_AND_ENGINE, *_SHARED_STATE, *_OWN_TABLES]
