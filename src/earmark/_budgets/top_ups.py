"""Top-ups: a limit is raised for its present period only."""

from collections import Counter
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import replace

from earmark._budgets.counting import counter_facts, read_counter
from earmark._budgets.events import ENVELOPE_TOP_UP_ENDED, ENVELOPE_TOPPED_UP
from earmark._budgets.keys import is_repeat
from earmark._budgets.places import find_place, lock_tree, tree_locks
from earmark._budgets.rows import ALL_ACTORS, Ceiling, EnvelopeRow
from earmark._budgets.scans import ToppedUpCounters, covering
from earmark._core import args
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, Tx
from earmark._core.values.amounts import amount_text
from earmark._core.values.periods import Period
from earmark.errors import Invalid


class TopUp(Command[None], frozen=True):
    path: args.Name
    amount: args.Amount
    reason: args.Note | None
    period: Annotated[Period | Literal["own"] | None, args.NULLABLE] = "own"
    actor: args.Actor | None = None
    labels: args.Labels = field(default_factory=dict)
    """One label and its value, for a limit per label."""
    key: args.Key | None = None

    def __post_init__(self) -> None:
        if len(self.labels) + (self.actor is not None) > 1:
            raise Invalid("A top-up is for one actor or one label's value.", field="labels")

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


@operation("envelopes/top-up", guard=needs("manage", "path"))
def top_up(command: TopUp, tx: Tx) -> None:
    """Raise a cap for the current period only."""
    lock_tree(tx, command.path)
    place = find_place(tx, command.path, create=True)
    if place.delegations:
        raise Invalid(f"{command.path} is a delegation. Extend it instead.", field="path")
    envelope, per = place.home, next(iter(command.labels), None)
    whose = f"label {per!r} = {command.labels[per]!r}" if per else "all"
    whose = f"actor {command.actor}" if command.actor else whose
    terms = f"{amount_text(command.amount)} in {envelope.path} ({command.period}, {whose})"
    if is_repeat(tx, place.root, command.key, f"a top-up of {terms}"):
        return
    period = envelope.period if command.period == "own" else command.period
    for ceiling in envelope.ceilings:
        if ceiling.shape == (period, command.actor is not None, per) and ceiling.cap is not None:
            payer = command.actor or ALL_ACTORS
            counter = read_counter(tx, envelope, ceiling, tx.now, payer, command.labels)
            tx.put(replace(counter, top_up=counter.top_up + command.amount))
            data = {"amount": amount_text(command.amount), "reason": command.reason}
            data |= {"key": command.key} if command.key else {}
            tx.emit(ENVELOPE_TOPPED_UP, envelope.path, counter_facts(counter) | data)
            return
    kind = "per-actor " if command.actor else f"per-{per} " if per else ""
    raise Invalid(
        f"{command.path} has no {kind}cap {f'per {period}' if period else 'for good'} to top up. "
        f"`earmark status {command.path}` shows its limits; pick one by period and actor or label.",
        field="period",
    )


def end_top_ups(tx: Tx, limits: dict[str, list[Ceiling]]) -> Counter[str]:
    """Of the present periods, so that the caps are all there is. Returns the sums by envelope."""
    ended: Counter[str] = Counter()
    for subtree in covering(limits):
        for counter in tx.scan(ToppedUpCounters(subtree)):
            for ceiling in limits.get(counter.envelope, ()):
                envelope = tx.need(EnvelopeRow, counter.envelope)
                present = envelope.counter_key(ceiling, tx.now, ALL_ACTORS)[2]
                if ceiling.counts_in(counter) and counter.starts_at == present:
                    tx.put(replace(counter, top_up=0))
                    data = counter_facts(counter) | {"amount": amount_text(counter.top_up)}
                    tx.emit(ENVELOPE_TOP_UP_ENDED, counter.envelope, data)
                    ended[counter.envelope] += counter.top_up
    return ended
