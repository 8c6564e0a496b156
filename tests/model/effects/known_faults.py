"""Where the ledger is known to differ from the documentation. Moves steer round these calls.

Each has a test in `test_shared_findings.py` that is expected to fail. Once that passes, remove its
guard.
"""


def rerun_forgets_an_erasure(effect):
    """The ledger stores the result of an idempotent rerun, and hands it out."""
    return effect is not None and effect.state != "not_done" and effect.result_state == "erased"


def good_news_misses_a_hold(act):
    """The effect becomes done, and a hold that should be booked is not."""
    effect = act.effect
    if act.money is None or effect.state == "done":
        return False
    if act.stage == "verify":
        return act.money.state == "released" or _is_verified_on_another_hold(act)
    return _is_verified_on_another_hold(act)


def _is_verified_on_another_hold(act):
    effect = act.effect
    return effect.state == "in_doubt" and effect.worker and effect.hold is not act.money
