"""Corrects spend that a refund came after.

A refund stops at 0, so what it took off depends on all that was spent before it. Moving a total
by the difference would then make up spend or lose some; these totals are counted again instead.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from earmark._rules.base import Columns, Lookup, Tx
from earmark._rules.budgets.counting import (
    change_delegation,
    counter_facts,
    post_delegated_spend,
    with_alerts,
)
from earmark._rules.budgets.places import Place, lock_tree
from earmark._rules.budgets.rows import Ceiling, CounterRow, DelegationRow, EnvelopeRow, HoldRow
from earmark._values.amounts import Units, amount_text
from earmark._values.names import is_under
from earmark._values.times import Micros


class Correction(NamedTuple):
    place: Place
    hold: HoldRow
    change: Units
    posted: bool
    """False if a refund came after the hold, so that its totals must be counted again."""


class _Spend(Columns, frozen=True):
    refunds_before: int
    is_refund: int
    home: str
    delegation: str | None
    payer: str
    at: Micros
    spent: Units


class _SpendBetweenRefunds(Lookup[_Spend], frozen=True):
    sql_name = "spend_between_refunds"
    returns = _Spend

    root: str


def precedes_a_refund(hold: HoldRow, place: Place) -> bool:
    return hold.state == "committed" and hold.refunds_before < place.envelopes[0].refunds


def recount_spend(tx: Tx, place: Place, hold: HoldRow, change: Units) -> None:
    recount_corrections(tx, [Correction(place, hold, change, posted=False)])


def recount_corrections(tx: Tx, corrections: Sequence[Correction]) -> None:
    """It takes all that this rule has changed in one tree, since the store has none of that."""
    due = [each for each in corrections if not each.posted]
    if not due:
        return
    root = due[0].place.root
    lock_tree(tx, root)
    post_delegated_spend(tx, root)
    history = list(tx.stream(_SpendBetweenRefunds(root)))
    for _, hold, change, _ in corrections:
        whose = (hold.home, hold.delegation, hold.payer, hold.granted_at)
        history.append(_Spend(hold.refunds_before, hold.requested < 0, *whose, change))
    inside: Counter[tuple[int, str]] = Counter()
    limits: defaultdict[tuple[str, Ceiling], list[Correction]] = defaultdict(list)
    for each in due:
        inside.update(dict.fromkeys(enumerate(each.place.delegations), each.change))
        for envelope in each.place.envelopes:
            for ceiling in envelope.ceilings:
                limits[envelope.path, ceiling].append(each)
    for (_, id), change in sorted(inside.items(), reverse=True):  # Innermost first.
        before = tx.need(DelegationRow, id)
        spent = _total(each for each in history if _is_inside(tx, each.delegation, id))
        if shift := spent - before.spent - change:
            tx.emit("refund.recounted", before.path, {"amount": amount_text(shift)}, ref=id)
        change_delegation(tx, before, replace(before, spent=spent))
    for (path, ceiling), changes in limits.items():
        _recount_limit(tx, tx.need(EnvelopeRow, path), ceiling, changes, history)


def _recount_limit(
    tx: Tx, envelope: EnvelopeRow, ceiling: Ceiling, due: list[Correction], history: list[_Spend]
) -> None:
    changes: Counter[tuple[str, str, Micros, str]] = Counter()
    for _, hold, change, _ in due:
        changes[envelope.counter_key(ceiling, hold.granted_at, hold.payer)] += change
    by_counter = defaultdict(list)
    for each in history:
        if is_under(each.home, envelope.path):
            by_counter[envelope.counter_key(ceiling, each.at, each.payer)].append(each)
    for key, change in changes.items():
        counter, spent = tx.get(CounterRow, *key) or CounterRow(*key), _total(by_counter[key])
        if shift := spent - counter.spent - change:
            data = {**counter_facts(counter), "amount": amount_text(shift)}
            tx.emit("refund.recounted", envelope.path, data)
        tx.put(with_alerts(tx, envelope, ceiling, replace(counter, spent=spent)))


def _is_inside(tx: Tx, delegation: str | None, outer: str) -> bool:
    return delegation is not None and outer in (
        delegation,
        *tx.need(DelegationRow, delegation).above,
    )


def _total(history: Iterable[_Spend]) -> Units:
    steps: Counter[tuple[int, int]] = Counter()
    for each in history:
        steps[each.refunds_before, each.is_refund] += each.spent
    total = 0
    for step in sorted(steps):
        total = max(0, total + steps[step])
    return total
