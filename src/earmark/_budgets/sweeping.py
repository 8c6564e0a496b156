"""Does a tree's housekeeping on request, for one in which no other command comes upon it."""

from msgspec import Struct

from earmark._budgets.expiry import clear_overdue, expire
from earmark._budgets.metered.accrual import accrue_due, accrue_first
from earmark._budgets.overdue import more_is_overdue
from earmark._budgets.places import tree_locks
from earmark._core import args
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, Tx
from earmark._core.values.names import root_of


class Swept(Struct, frozen=True):
    ended: int
    more: bool


class Sweep(Command[Swept], frozen=True):
    root: args.Name

    def likely_locks(self) -> Locks:
        return tree_locks(self.root)

    def repeats_safely(self) -> bool:
        return True


@operation("sweep/budget")
def sweep(command: Sweep, tx: Tx) -> Swept:
    """End the expired holds and delegations in a tree of envelopes."""
    if ended := expire(tx, command.root):
        return Swept(ended, more=True)  # Runs are booked next, when the credits have come back.
    return Swept(0, accrue_due(tx, command.root) or more_is_overdue(tx, command.root))


def sweep_first(tx: Tx, path: str) -> None:
    """For a rule that must not overtake what has fallen due there."""
    clear_overdue(tx, path)
    accrue_first(tx, root_of(path))
