"""Draws on credits as an envelope's use passes its allowance, and gives them back as it falls.

This follows each rule and looks at the counters that it has changed. So holds, bookings, bills and
delegations all draw alike, and an envelope without credits pays nothing for it. Only changes draw:
what the allowance has covered stays covered when the cap is lowered. A period that has ended keeps
the allowance that it had.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from earmark._budgets.counting import read_counter
from earmark._budgets.credits.causes import Cause, changed_rows, expired_at, shares
from earmark._budgets.credits.events import CREDIT_DRAWN, CREDIT_ROLLED_OVER
from earmark._budgets.credits.rows import (
    BalanceRow,
    CreditRow,
    DrawsRow,
    active_credits,
    amounts_of,
    balance_of,
    credit_id,
    plus,
    store_credit,
)
from earmark._budgets.expiry import clear_overdue, expire_in_passing
from earmark._budgets.places import envelopes_down_to, lock_tree
from earmark._budgets.rows import ALL_ACTORS, FOR_GOOD, CounterKey, CounterRow, EnvelopeRow, HoldRow
from earmark._core.rows import Tx
from earmark._core.values.amounts import Units, amount_text
from earmark._core.values.names import root_of
from earmark._core.values.times import Micros

ROLLOVER_PRIORITY = 0


class Cover(NamedTuple):
    """An envelope's own cap, with its credits."""

    cap: Units
    left: Units
    used: Units
    kept: Units
    """The part of `cap` that is there only because a higher cap has covered it."""


def credit_cover(tx: Tx, envelope: EnvelopeRow, counter: CounterRow) -> Cover:
    roll_over(tx, envelope)
    has_ended = counter.starts_at < _own_key(envelope, tx.now)[2]
    left = 0 if has_ended else sum(each.remaining for each in active_credits(tx, envelope.path))
    row = _draws_of(tx, counter)
    covered = _allowance(envelope, counter, row) + row.drawn
    cap = max(covered, row.used - row.owed) + left if left else covered
    if (most := envelope.limit_beside_cap) is not None:
        cap = min(cap, most + counter.top_up)
    return Cover(cap, left, row.drawn, kept=max(0, cap - covered - left))


def load_covers(tx: Tx, envelopes: list[EnvelopeRow], at: Micros) -> None:
    """For a rule that will ask for the `credit_cover` of each."""
    covered = [x for x in envelopes if x.has_credits and x.ceilings[0].cap is not None]
    balances = tx.existing([(BalanceRow, envelope.path) for envelope in covered])
    tx.load_ahead([(CreditRow, id) for balance in balances for id in balance.credits])
    tx.load_ahead([(DrawsRow, envelope.path, _own_key(envelope, at)[2]) for envelope in covered])
    roll_all_over(tx, covered)


def draw_credits(tx: Tx, causes: Iterable[Cause] | None = None) -> None:
    """Without `causes`, those are the holds and delegations that this rule has changed."""
    counters = [
        (envelope, counter)
        for counter in tx.written.values()
        if type(counter) is CounterRow
        and (envelope := tx.need(EnvelopeRow, counter.envelope)).has_credits
        and (counter.period, counter.actor) == (envelope.period or FOR_GOOD, ALL_ACTORS)
    ]
    if not counters:
        return
    by_counter = defaultdict[CounterKey, list[Cause]](list)
    for cause in changed_rows(tx) if causes is None else causes:
        for envelope in envelopes_down_to(tx, cause.home):
            by_counter[_own_key(envelope, cause.at)].append(cause)
    tx.load_ahead([(DrawsRow, counter.envelope, counter.starts_at) for _, counter in counters])
    changes = [(counter.used - _draws_of(tx, counter).used, x, counter) for x, counter in counters]
    # What one period gives back, another may need.
    for change, envelope, counter in sorted(changes, key=lambda each: each[0] > 0):
        for part, source in shares(change, by_counter[CounterRow.key_of(counter)[1:]]):
            roll_over(tx, envelope)
            hold = tx.need(HoldRow, source.hold.id) if source and source.hold else None
            if part < 0:
                _give_back(tx, envelope, counter, -part, hold)
            else:
                # Spend that has happened is paid by the credits of its time, however late it comes.
                at = min(tx.now, source.at) if source and not (hold and hold.held) else tx.now
                _draw(tx, envelope, counter, part, hold, at)


def has_an_ended_payer(tx: Tx, envelope: EnvelopeRow, at: Micros) -> bool:
    """Only where a credit that has ended has paid does it matter which hold gives back."""
    row = tx.get(DrawsRow, envelope.path, _own_key(envelope, at)[2])
    credits = tx.existing([(CreditRow, id) for id, _ in row.draws]) if row else []
    return not all(credit.is_valid(tx.now) for credit in credits)


def pay_what_is_owed(tx: Tx, envelope: EnvelopeRow) -> None:
    counter = read_counter(tx, envelope, envelope.ceilings[0], tx.now)
    if _draws_of(tx, counter).owed:
        _draw(tx, envelope, counter, 0, None, tx.now)


def _draw(
    tx: Tx,
    envelope: EnvelopeRow,
    counter: CounterRow,
    amount: Units,
    hold: HoldRow | None,
    at: Micros,
) -> None:
    row = _draws_of(tx, counter)
    row = replace(row, used=row.used + amount)
    owed, taken = min(row.owed + amount, beyond_allowance(envelope, counter, row)), {}
    if owed:
        clear_overdue(tx, envelope.path)  # Those may have the credit that should pay.
    for credit in active_credits(tx, envelope.path, at) if owed else ():
        if part := min(owed, credit.remaining):
            taken[credit.id], owed = part, owed - part
    _record(tx, envelope, replace(row, owed=owed), taken, hold)


def _give_back(
    tx: Tx, envelope: EnvelopeRow, counter: CounterRow, amount: Units, hold: HoldRow | None
) -> None:
    row = _draws_of(tx, counter)
    if row.draws:
        _let_overdue_give_back(tx, envelope, hold)
    # A top-up or a higher cap may have covered what was owed.
    owed = min(row.owed, beyond_allowance(envelope, counter, row))
    rest = max(0, amount - owed)
    row = replace(row, used=row.used - amount, owed=max(0, owed - amount))
    drawn, given = amounts_of(row.draws), defaultdict[str, Units](int)
    for id, most in _payers(tx, row, hold):
        if part := min(rest, most, drawn[id] + given.get(id, 0)):
            given[id], rest = given[id] - part, rest - part
    for id, most in drawn.items():  # Credits never pay for more than is used.
        too_much = row.drawn + sum(given.values()) - row.used
        if (part := min(too_much, most + given.get(id, 0))) > 0:
            given[id], rest = given[id] - part, rest - part
    if envelope.rolls_from is None or envelope.period is None:
        return _record(tx, envelope, row, given, hold)
    most = max(envelope.rollover or 0, _built_up(tx, envelope))
    _record(tx, envelope, row, given, hold)
    end = envelope.bounds(envelope.period, counter.starts_at)[1]
    if end <= balance_of(tx, envelope.path).rolled_until:
        # The period has rolled over already, so catch up with what that would now come to.
        _change_rollover(tx, envelope, min(0, most - _built_up(tx, envelope)))
        if envelope.rolls_from < end:
            _roll(tx, envelope, counter, rest)
    return None


def _let_overdue_give_back(tx: Tx, envelope: EnvelopeRow, hold: HoldRow | None) -> None:
    """Only a refund or a correction waits for a backlog. Others may have a hold to lose by it."""
    before = hold and (tx.stored(HoldRow, hold.id) or hold)
    if before and before.state == "committed":
        clear_overdue(tx, envelope.path)
    else:
        expire_in_passing(tx, root_of(envelope.path))


def _payers(tx: Tx, row: DrawsRow, hold: HoldRow | None) -> list[tuple[str, Units]]:
    """The credits that get back what the period no longer uses, each with the most that it gets.

    A refund goes to those that paid for it. Otherwise the order is that of drawing, in reverse,
    as if the amount had never been taken. A credit that has ended takes only its own share, or
    the customer would lose allowance to it.
    """
    drawn = amounts_of(row.draws)
    credits: list[CreditRow] = tx.existing([(CreditRow, id) for id in drawn])
    credits.sort(key=lambda credit: credit.turn, reverse=True)
    if hold is None or hold.delegation:  # Whose share it is, nobody knows.
        return [(each.id, drawn[each.id]) for each in credits]
    own, before = amounts_of(hold.draws), tx.stored(HoldRow, hold.id)
    is_refund = not (before and before.held)
    at = expired_at(hold) or tx.now
    return [
        *((x.id, own.get(x.id, 0)) for x in credits if is_refund or not x.is_valid(at)),
        *((x.id, drawn[x.id]) for x in credits if x.is_valid(at)),
    ]


def _record(
    tx: Tx, envelope: EnvelopeRow, row: DrawsRow, changes: dict[str, Units], hold: HoldRow | None
) -> None:
    tx.put(replace(row, draws=plus(row.draws, changes)))
    if hold and changes:
        tx.put(replace(hold, draws=plus(hold.draws, changes)))
    change_credits(tx, envelope, changes, hold)


def change_credits(
    tx: Tx, envelope: EnvelopeRow, changes: dict[str, Units], hold: HoldRow | None
) -> None:
    for id, amount in changes.items():
        credit = tx.need(CreditRow, id)
        store_credit(tx, replace(credit, remaining=credit.remaining - amount))
        data = {"amount": amount_text(amount), "unit": envelope.unit}
        whose = {"hold": hold.copy_of or hold.id} if hold else {}
        tx.emit(CREDIT_DRAWN, envelope.path, data | whose, id)


def roll_over(tx: Tx, envelope: EnvelopeRow) -> None:
    """Turn the unused allowance of the periods that have ended into credit.

    Like expiry it needs no sweeper: it comes before anything reads or draws the credits.
    """
    if (due := _next_to_roll(tx, envelope)) is None or envelope.period is None:
        return
    lock_tree(tx, envelope.path)
    own, present = envelope.ceilings[0], _own_key(envelope, tx.now)[2]
    while own.cap and due < present and _room_to_roll(tx, envelope):
        _roll(tx, envelope, read_counter(tx, envelope, own, due), own.cap)
        due = envelope.bounds(envelope.period, due)[1]
    tx.put(replace(balance_of(tx, envelope.path), rolled_until=present))


def roll_all_over(tx: Tx, envelopes: list[EnvelopeRow]) -> None:
    """Loads ahead, or each envelope would cost several round trips."""
    rolling = [envelope for envelope in envelopes if envelope.rolls_from]
    tx.load_ahead([(BalanceRow, envelope.path) for envelope in rolling])
    due = [(x, at) for x in rolling if (at := _next_to_roll(tx, x)) is not None]
    tx.load_ahead([(CounterRow, *_own_key(envelope, at)) for envelope, at in due])
    tx.load_ahead([(DrawsRow, envelope.path, at) for envelope, at in due])
    tx.load_ahead([(DrawsRow, x.path, _own_key(x, tx.now)[2]) for x, _ in due])
    tx.load_ahead([(CreditRow, credit_id(tx, envelope.path, "")) for envelope, _ in due])
    for envelope, _ in due:
        roll_over(tx, envelope)


def _next_to_roll(tx: Tx, envelope: EnvelopeRow) -> Micros | None:
    if envelope.rolls_from is None or envelope.period is None:
        return None
    since = max(envelope.rolls_from, balance_of(tx, envelope.path).rolled_until)
    start, end = envelope.bounds(envelope.period, since)
    return start if end <= tx.now else None


def _roll(tx: Tx, envelope: EnvelopeRow, counter: CounterRow, most: Units) -> None:
    """A top-up is for its period only, so it doesn't roll over."""
    row = _draws_of(tx, counter)
    unused = (_cap_of(envelope, counter) or 0) - row.rolled - (row.used - row.drawn)
    if (amount := min(most, unused, _room_to_roll(tx, envelope))) > 0:
        tx.put(replace(row, rolled=row.rolled + amount))
        _change_rollover(tx, envelope, amount)


def _room_to_roll(tx: Tx, envelope: EnvelopeRow) -> Units:
    return max(0, (envelope.rollover or 0) - _built_up(tx, envelope))


def _built_up(tx: Tx, envelope: EnvelopeRow) -> Units:
    """With what the present period has drawn of it, since that may yet come back."""
    credit = _rolled_over(tx, envelope)
    at = max(tx.now, balance_of(tx, envelope.path).rolled_until)
    present = tx.get(DrawsRow, envelope.path, _own_key(envelope, at)[2])
    return credit.remaining + (amounts_of(present.draws).get(credit.id, 0) if present else 0)


def _change_rollover(tx: Tx, envelope: EnvelopeRow, amount: Units) -> None:
    if amount:
        row = _rolled_over(tx, envelope)
        store_credit(tx, replace(row, amount=row.amount + amount, remaining=row.remaining + amount))
        data = {"amount": amount_text(amount), "unit": envelope.unit}
        tx.emit(CREDIT_ROLLED_OVER, envelope.path, data, row.id)


def _rolled_over(tx: Tx, envelope: EnvelopeRow) -> CreditRow:
    id = credit_id(tx, envelope.path, "")
    return tx.get(CreditRow, id) or CreditRow(
        id, envelope.path, None, 0, 0, ROLLOVER_PRIORITY, "earmark", tx.now
    )


def _draws_of(tx: Tx, counter: CounterRow) -> DrawsRow:
    """Before its first credit, an envelope owes what none of the period's caps has covered."""
    if row := tx.get(DrawsRow, counter.envelope, counter.starts_at):
        return row
    stored = tx.stored(CounterRow, *CounterRow.key_of(counter)[1:])
    used, caps = (
        stored.used if stored else 0,
        tx.need(EnvelopeRow, counter.envelope).caps_of_period(counter.starts_at),
    )
    owed = min(0 if cap is None else max(0, used - cap - counter.top_up) for cap in caps)
    return DrawsRow(counter.envelope, counter.starts_at, used, owed)


def beyond_allowance(envelope: EnvelopeRow, counter: CounterRow, row: DrawsRow) -> Units:
    """The use that neither the allowance nor a credit pays for."""
    if _cap_of(envelope, counter) is None:
        return 0
    return max(0, row.used - _allowance(envelope, counter, row) - row.drawn)


def _allowance(envelope: EnvelopeRow, counter: CounterRow, row: DrawsRow) -> Units:
    """After a change of period, more than the cap may have rolled over. That takes no top-up."""
    return max(0, (_cap_of(envelope, counter) or 0) - row.rolled) + counter.top_up


def _cap_of(envelope: EnvelopeRow, counter: CounterRow) -> Units | None:
    return envelope.caps_of_period(counter.starts_at)[-1]


def _own_key(envelope: EnvelopeRow, at: Micros) -> CounterKey:
    return envelope.counter_key(envelope.ceilings[0], at, ALL_ACTORS)
