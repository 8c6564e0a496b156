"""Keeps a hold's copies in line with it. It has one in each other tree that counts it.

A copy is an ordinary hold row, so counters, recounts and reports there need to know nothing of
it. No command names a copy, and it has no events: the hold's own tell its story.
"""

from msgspec.structs import replace

from earmark._budgets.corrections import Correction, precedes_a_refund, recount_corrections
from earmark._budgets.counting import Move, post
from earmark._budgets.places import lock_trees, place_of_hold
from earmark._budgets.rows import EnvelopeRow, HoldRow, copy_id
from earmark._budgets.usage.counting import note_booked
from earmark._core.rows import Tx
from earmark._core.values.names import root_of


def update_copies(tx: Tx, only: HoldRow | None = None) -> None:
    """This follows every rule. One that changes a hold and then reads a limit calls it between."""
    changed = [
        (before, hold)
        for before, hold in ([(tx.stored(HoldRow, only.id), only)] if only else tx.changed(HoldRow))
        if hold and (hold.also or (before and before.also))
    ]
    if not changed:
        return
    rows = [row for pair in changed for row in pair if row]
    lock_trees(tx, {path for row in rows for path in row.also})
    tx.load_ahead([key for before, _ in changed if before for key in before.dependents()])
    corrections: list[Correction] = []
    for before, hold in changed:
        had = len(before.also) if before else 0
        for index in range(max(had, len(hold.also))):
            # A new hold has no copies in the store, so don't ask it.
            id = copy_id(hold.id, index)
            old = (tx.get if index < had or (HoldRow, id) in tx.written else tx.peek)(HoldRow, id)
            new = _copy(hold, index) if index < len(hold.also) else None
            if old and (new is None or _counted_as(old) != _counted_as(new)):
                # Its key was used again, after it gave its room back.
                post(tx, place_of_hold(tx, old), Move(old.granted_at, old.payer, held=-old.held))
                tx.delete(old)
                old = None
            if new:
                _store(tx, old, new, corrections)
    recount_corrections(tx, corrections)


def _copy(hold: HoldRow, index: int) -> HoldRow:
    path = hold.also[index]
    return replace(
        hold,
        id=copy_id(hold.id, index),
        copy_of=hold.id,
        envelope=path,
        root=root_of(path),
        home=path,
        **dict.fromkeys(("delegation", "card", "auth", "billed", "unbilled")),
        billed_final=False,
        guarded=True,
        also=(),
        unconfirmed=0,
    )


def _counted_as(copy: HoldRow) -> tuple[object, ...]:
    return copy.envelope, copy.granted_at, copy.payer, copy.labels


def _store(tx: Tx, old: HoldRow | None, new: HoldRow, corrections: list[Correction]) -> None:
    place = place_of_hold(tx, new)
    root: EnvelopeRow = place.envelopes[0]
    old = old or replace(new, state="released", actual=None, overage=0, draws=())
    was_committed = old.state == "committed"
    order = old.refunds_before if was_committed else root.refunds
    tx.put(new := replace(new, refunds_before=order, draws=old.draws))
    if new.requested < 0 and not was_committed:
        tx.put(replace(root, refunds=root.refunds + 1))
    spent = (new.actual or 0) - (old.actual or 0)
    note_booked(tx, place, new, spent)
    if spent and precedes_a_refund(old, place):
        corrections.append(Correction(place, new, spent))
        spent = 0
    changes = spent, new.held - old.held, new.overage - old.overage
    if any(changes):
        post(tx, place, Move(new.granted_at, new.payer, *changes))
