"""Where the ledger is known to differ from the model. Moves steer round exactly these calls.

Each has a test in `test_findings.py` that is expected to fail. Once that passes, remove its guard.
"""

from tests.model.budgets.books import ZERO
from tests.model.budgets.room import limits_of, payer, usage


def correction_meets_a_capped_refund(books, hold, actual):
    """The ledger moves each total by the difference, even where a refund stopped at 0."""
    if hold.state != "committed" or actual is None:
        return False

    def totals():
        actor = payer(hold, hold.place)
        return [
            usage(books, level, limit.span(hold.granted_at), actor if limit.per_actor else None)[0]
            for level in hold.place.lineage()
            for limit in limits_of(level)
        ]

    booked = hold.actual
    by_difference = [max(ZERO, spent + actual - booked) for spent in totals()]
    hold.actual = actual
    recounted = totals()
    hold.actual = booked
    return by_difference != recounted


def undo_follows_an_undo(handle):
    """The ledger hands a hold to the attempt numbered one less, even if that one was undone."""
    owners = handle.hold.owners
    return len(owners) > 1 and owners[-1] == handle.attempt != owners[-2] + 1


def exit_follows_a_refused_release(handle):
    """The client sends the release again at a clean exit, and raises the refusal a second time."""
    return handle.release_refused
