"""Makes each hold count what all the bills that name it say."""

from collections import defaultdict
from collections.abc import Sequence

from earmark._rules.base import Tx
from earmark._rules.bills.revisions import Revision
from earmark._rules.bills.rows import BilledHoldRow, BillRow, Share, next_period
from earmark._rules.budgets.corrections import Correction, recount_corrections
from earmark._rules.budgets.rows import HoldRow
from earmark._rules.budgets.settling import match_bill
from earmark._rules.metered.ids import metered_id_of
from earmark._values.amounts import amount_text
from earmark._values.periods import period_bounds


def correct_holds(tx: Tx, revisions: Sequence[Revision]) -> list[tuple[HoldRow, HoldRow]]:
    """Each hold that was looked at, as it was and as it is."""
    concerned: dict[str, Revision] = {}
    for revision in revisions:
        concerned |= dict.fromkeys(_waiting_for(tx, revision), revision)
        concerned |= dict.fromkeys(_store_shares(tx, revision), revision)
    tx.existing([(BilledHoldRow, id) for id in concerned])
    holds: list[HoldRow] = tx.existing([(HoldRow, id) for id in sorted(concerned)])
    corrections: list[Correction] = []
    pairs = []
    for before in holds:
        row, revision = tx.get(BilledHoldRow, before.id), concerned[before.id]
        after = match_bill(
            tx,
            before.id,
            row.billed if row else None,
            final=row is not None and _is_final(tx, before, row),
            source=revision.after.source,
            corrections=corrections,
        )
        revision.changed |= after != before
        pairs.append((before, after))
    recount_corrections(tx, corrections)
    return pairs


def _store_shares(tx: Tx, revision: Revision) -> list[str]:
    whose = revision.after.source, revision.after.period
    own: defaultdict[str, list[Share]] = defaultdict(list)
    for (id, at), amount in revision.to_holds.items():
        own[id].append(Share(*whose, at, amount_text(amount)))
    ids = list({*own, *(revision.before.hold_ids if revision.before else ())})
    stored = {row.hold: row.shares for row in tx.existing([(BilledHoldRow, id) for id in ids])}
    for id in ids:
        others = [share for share in stored.get(id, ()) if share[:2] != whose]
        row = BilledHoldRow(id, tuple(sorted(others + own[id])))
        if row.shares != stored.get(id, ()):
            (tx.put if row.shares else tx.delete)(row)
            revision.changed = True
    return ids


def _waiting_for(tx: Tx, revision: Revision) -> tuple[str, ...]:
    """The holds of the month before, if this one's state may have settled some."""
    bill = revision.after
    if (revision.before.state if revision.before else "open") == bill.state:
        return ()
    earlier = tx.get(BillRow, bill.root, bill.source, next_period(bill.period, -1))
    return earlier.hold_ids if earlier and earlier.envelope == bill.envelope else ()


def _is_final(tx: Tx, hold: HoldRow, row: BilledHoldRow) -> bool:
    """Not while it may go on costing: its agent is at work, or it ran as the month ended."""
    if hold.state == "held" and not hold.is_overdue(tx.now):
        return False
    for share in row.shares:
        bill = tx.need(BillRow, hold.root, share.source, share.period)
        if (bill.state_at(share.at) or bill.state) == "open":
            return False
        if metered_id_of(hold.id):  # One hour of a run, which no other month bills.
            if period_bounds("day", bill.tz, hold.granted_at)[1] > tx.now:
                return False
        elif share.at >= period_bounds("day", bill.tz, bill.month[1] - 1)[0]:
            following = tx.get(BillRow, hold.root, share.source, next_period(share.period))
            if following is None or following.state == "open":
                return False
    return True
