"""The guards whose loss the simulator's short run must notice."""

from tests.races.guard_list import GUARDS, Guard, unshared

_SHORT_RUN = {"test": "simulation/test_simulation.py", "selection": "every_guarantee"}
_ALSO_RACED = {
    *("delegation-lock", "freeze-lock", "receipts", "keyless-resend", "give-back-on-cancel"),
    *("effect-lock", "effect-key", "doubt-after-a-crash", "only-the-latest-run-undoes"),
    *("claim-lock", "fence-check", "fenced-write", "resent-claim"),
    *("record-lock", "record-version", "rate-lock"),
}


def _guard(name, file, text, replacement, times=1):
    return Guard(name, file, text, replacement, **_SHORT_RUN, times=times)


_ENGINE = [
    _guard(
        "resend-after-a-lost-reply",
        "_engine/engine.py",
        "resent=batch.may_have_landed",
        "resent=False",
    ),
    _guard(
        "answer-after-the-commit",
        "_engine/engine.py",
        "except Interrupted as error:\n                mark(",
        "except Interrupted as error:\n"
        "                finish(jobs if batch.may_have_landed else [])\n"
        "                mark(",
    ),
    _guard(
        "cancelled-but-maybe-granted",
        "_engine/jobs.py",
        "(self.withdrawn and not self.resent)",
        "self.withdrawn",
    ),
    _guard(
        "cancelled-spend-goes-on",
        "_client/link.py",
        "job.withdrawn = type(job.command) in GRANTS\n",
        "job.withdrawn = True\n        if type(job.command) not in GRANTS:\n            return\n",
    ),
    _guard(
        "spend-waits-on-disk",
        "_client/twins.py",
        "yield partial(self._link.spool.keep, job, kept, cause)",
        "pass",
    ),
    _guard(
        "spool-keeps-the-request-id",
        "_client/spool.py",
        "parcel.caller, parcel.request_id, resent=True",
        "parcel.caller, None, resent=True",
    ),
]

_BUDGETS = [
    _guard(
        "tree-lock",
        "_rules/budgets/places.py",
        "@lru_cache(maxsize=1024)\n"
        "def tree_locks(path: str) -> Locks:\n"
        '    return ((f"budget:{root_of(path)}", True),)',
        f"def tree_locks(path):\n    return (({unshared('root_of(path)')}, True),)",
    ),
    _guard(
        "cap-to-the-last-place",
        "_rules/budgets/gauges.py",
        "amount <= self.cap",
        "amount <= self.cap + 1",
    ),
    _guard(
        "growth-needs-room",
        "_rules/budgets/holds.py",
        "admit_growth(tx, place, hold, extra)",
        "pass",
    ),
    _guard(
        "ended-delegation",
        "_rules/budgets/gauges.py",
        "ended=not inside.is_live(tx.now)",
        "ended=False",
    ),
    _guard(
        "room-without-a-sweeper",
        "_rules/budgets/expiry.py",
        "raise RunFirst(partial(sweep, Sweep(root)))",
        "pass",
    ),
    _guard(
        "room-comes-back-once",
        "_rules/budgets/settling.py",
        "spent, -before.held,",
        "spent, -before.amount * first,",
    ),
    _guard(
        "only-the-last-attempt-releases",
        "_rules/budgets/settling.py",
        " or command.attempt not in (None, *hold.owners[-1:])",
        "",
    ),
    _guard(
        "frozen-replay",
        "_rules/budgets/holds.py",
        "refuse_if_frozen(tx, hold.envelope)",
        "pass",
    ),
    _guard(
        "journal-has-releases",
        "_rules/budgets/settling.py",
        'tx.emit("hold.released",',
        'print("hold.released",',
    ),
    _guard(
        "grant-as-asked",
        "_rules/budgets/holds.py",
        "payer, command.amount, at_least=command.at_least)",
        "payer, command.amount, at_least=command.at_least) // 2",
    ),
    _guard(
        "delegation-ends-on-time",
        "_rules/budgets/delegations.py",
        "deadline = tx.now + ttl",
        "deadline = tx.now + ttl * 1000",
    ),
]

_PLANNING = [
    _guard(
        "run-fits-every-period",
        "_rules/metered/granting.py",
        "read_gauges(tx, place, start, row.payer)",
        "read_gauges(tx, place, start, row.payer)[:1]",
    ),
    _guard(
        "overage-before-a-grant",
        "_rules/budgets/admission.py",
        "    accrue_before_grant(tx, place, gauges, amount, at_least)\n",
        "",
    ),
    _guard(
        "run-costs-until-its-stop",
        "_rules/metered/stopping.py",
        "slicer.book_until(tx.now)",
        "slicer.book_until(min(tx.now, row.deadline))",
    ),
    _guard(
        "replay-may-have-launched",
        "_client/metered/handles.py",
        "if never_ran and not self._may_have_launched:",
        "if never_ran:",
    ),
    _guard(
        "request-is-decided-once",
        "_rules/budgets/requests.py",
        'if row.state != "pending":',
        "if False:",
    ),
]

_SHARED_STATE = [
    _guard(
        "claim-any-lock",
        "_rules/shared/claims.py",
        "(ALL_CLAIMS_LOCK",
        "(" + unshared("ALL_CLAIMS_LOCK"),
        times=5,
    ),
    _guard(
        "idempotent-time-ends",
        "_rules/shared/effect_start.py",
        "< (command.idempotent or 0):",
        "< (command.idempotent or 0) * 1000:",
    ),
    _guard(
        "an-earlier-run-keeps-its-doubt",
        "_rules/shared/effect_end.py",
        'if command.outcome == "not_done" and not row.doubted:',
        'if command.outcome == "not_done":',
    ),
    _guard(
        "strictest-slots",
        "_rules/shared/claims.py",
        "min([slots, *(slot.slots for slot in live)])",
        "slots",
    ),
    _guard(
        "bucket-holds-one-burst",
        "_rules/shared/rates.py",
        "level = min(self.burst, self.level",
        "level = min(2 * self.burst, self.level",
    ),
    _guard(
        "diagnosis-lapses",
        "_rules/shared/facts.py",
        "if row.sightings[0].expires_at <= tx.now:",
        "if False:",
    ),
]

_ACCESS = [
    _guard(
        "revocation-waits",
        "_rules/tokens.py",
        "return ((LEDGER_LOCK, True),)\n\n    def repeats_safely(self) -> bool:\n"
        "        return True\n",
        "return ()\n\n    def repeats_safely(self) -> bool:\n        return True\n\n\n"
        "LEDGER_LOCK = 'revocations'\n",
    ),
    _guard(
        "token-ends-with-its-lead",
        "_rules/tokens.py",
        " or any(tx.need(TokenRow, id).revoked_at for id in row.ancestors)",
        "",
    ),
    _guard(
        "token-scope",
        "_engine/access/guards.py",
        'scope.require("act", command.key)',
        "pass",
    ),
    _guard(
        "refresh-in-doubt",
        "_rules/credentials/refreshing.py",
        "if row.refresher is None:",
        "if row.refresher is None or tx.now >= (row.refresh_until or 0):",
    ),
]

SIMULATED_GUARDS = [
    *(guard._replace(**_SHORT_RUN) for guard in GUARDS if guard.name in _ALSO_RACED),
    *_ENGINE,
    *_BUDGETS,
    *_PLANNING,
    *_SHARED_STATE,
    *_ACCESS,
]
