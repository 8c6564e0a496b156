"""Corrects spend that a refund came after.

A refund stops at 0, so what it took off depends on all that was spent before it. Moving a total
by the difference would then make up spend or lose some; these totals are counted again instead.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from earmark._rules.base import Columns, Lookup, Tx
from earmark._rules.budgets.counting import (
    change_delegation,
    counter_facts,
    post_delegated_spend,
    read_counter,
    with_alerts,
)
from earmark._rules.budgets.places import Place, lock_tree
from earmark._rules.budgets.rows import DelegationRow, HoldRow
from earmark._values.amounts import Units, amount_text
from earmark._values.names import is_under
from earmark._values.times import Micros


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
    lock_tree(tx, place.root)
    post_delegated_spend(tx, place.root)
    whose = (hold.home, hold.delegation, hold.payer, hold.granted_at)
    history = [
        *tx.stream(_SpendBetweenRefunds(place.root)),
        _Spend(hold.refunds_before, hold.requested < 0, *whose, change),
    ]
    for id in reversed(place.delegations):
        before = tx.need(DelegationRow, id)
        spent = _total(each for each in history if _is_inside(tx, each.delegation, id))
        if shift := spent - before.spent - change:
            tx.emit("refund.recounted", before.path, {"amount": amount_text(shift)}, ref=id)
        change_delegation(tx, before, replace(before, spent=spent))
    for envelope in place.envelopes:
        below = [each for each in history if is_under(each.home, envelope.path)]
        for ceiling in envelope.ceilings:
            key = envelope.counter_key(ceiling, hold.granted_at, hold.payer)
            spent = _total(s for s in below if envelope.counter_key(ceiling, s.at, s.payer) == key)
            counter = read_counter(tx, envelope, ceiling, hold.granted_at, hold.payer)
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
