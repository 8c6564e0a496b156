"""Asking for more: an agent's request, and a person's answer."""

from msgspec.structs import replace

from earmark._results.planning import BudgetRequest, RequestState
from earmark._rules.base import Command, Locks, Row, Scan, Tx, new_id
from earmark._rules.budgets.delegations import ExtendDelegation, extend_delegation
from earmark._rules.budgets.envelopes import TopUp, top_up
from earmark._rules.budgets.expiry import clear_overdue
from earmark._rules.budgets.gauges import Gauge, most_available, read_gauges
from earmark._rules.budgets.places import Place, find_place, lock_tree, tree_locks
from earmark._rules.budgets.rows import DelegationRow
from earmark._values.amounts import Units, amount_text, maybe_decimal, to_decimal
from earmark._values.times import Micros, maybe_datetime, to_datetime
from earmark.errors import AlreadySettled, Invalid, NotFound


class RequestRow(Row, frozen=True):
    table = "requests"
    key_columns = ("id",)

    id: str
    envelope: str
    amount: Units
    unit: str
    reason: str
    actor: str
    asked_at: Micros
    state: RequestState = "pending"
    granted: Units | None = None
    raised: tuple[str, ...] = ()
    note: str | None = None
    decided_by: str | None = None
    decided_at: Micros | None = None
    delegation: str | None = None

    def info(self) -> BudgetRequest:
        return BudgetRequest(
            self.id,
            self.envelope,
            to_decimal(self.amount),
            self.unit,
            self.reason,
            self.actor,
            self.state,
            to_datetime(self.asked_at),
            maybe_decimal(self.granted),
            self.raised,
            self.note,
            self.decided_by,
            maybe_datetime(self.decided_at),
        )


class _Pending(Scan[RequestRow], frozen=True):
    sql_name = "pending_request"
    returns = RequestRow
    standing = False

    envelope: str
    actor: str

    def matches(self, row: RequestRow, now: Micros) -> bool:
        return (row.state, row.envelope, row.actor) == ("pending", self.envelope, self.actor)


class Ask(Command[BudgetRequest], frozen=True):
    path: str
    amount: Units
    reason: str

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class Approve(Command[BudgetRequest], frozen=True):
    id: str
    amount: Units | None
    note: str | None


class Deny(Command[BudgetRequest], frozen=True):
    id: str
    note: str | None


def ask(command: Ask, tx: Tx) -> BudgetRequest:
    if not command.amount:
        raise Invalid("Ask for more than 0.", field="amount")
    if not command.reason.strip():
        raise Invalid("Give a reason that a person can decide on.", field="reason")
    lock_tree(tx, command.path)
    place, actor = find_place(tx, command.path), tx.caller.actor
    for earlier in tx.scan(_Pending(place.path, actor)):
        if earlier.amount == command.amount and earlier.delegation == place.delegation:
            return earlier.info()
        # Never changed in place: a person may be about to approve the amount that they read.
        _decide(tx, replace(earlier, state="replaced"), None)
    terms = (place.path, command.amount, place.unit, command.reason, actor, tx.now)
    tx.put(row := RequestRow(new_id(tx, RequestRow, "r_"), *terms, delegation=place.delegation))
    data = {"amount": amount_text(row.amount), "unit": row.unit, "reason": row.reason}
    tx.emit("alert.budget_request", row.envelope, data, row.id)
    return row.info()


def approve(command: Approve, tx: Tx) -> BudgetRequest:
    if command.amount == 0:
        raise Invalid("Grant more than 0, or deny the request.", field="amount")
    row = _pending(tx, command.id)
    amount = row.amount if command.amount is None else command.amount
    place = find_place(tx, row.envelope)
    if place.delegation != row.delegation:
        raise AlreadySettled(f"The delegation that asked for {row.id} has ended. Deny the request.")
    clear_overdue(tx, place.root)
    inside = [tx.need(DelegationRow, id) for id in place.delegations]
    payer = inside[0].payer if inside else row.actor
    home = Place(place.home.path, place.envelopes, ())
    shortfalls = _shortfalls(read_gauges(tx, home, tx.now, payer), amount, delegated=bool(inside))
    for gauge, more in shortfalls:
        whose = payer if gauge.per_actor else None
        top_up(TopUp(gauge.path, more, f"request {row.id}", gauge.period, whose), tx)
    for each in inside:
        total = max(each.amount, each.spent + each.held) + amount
        extend_delegation(ExtendDelegation(each.id, each.path, None, total), tx)
    raised = dict.fromkeys([*(g.path for g, _ in shortfalls), *(each.path for each in inside)])
    row = replace(row, state="approved", granted=amount, raised=tuple(raised))
    return _decide(tx, row, command.note)


def deny(command: Deny, tx: Tx) -> BudgetRequest:
    return _decide(tx, replace(_pending(tx, command.id), state="denied"), command.note)


def find_request(tx: Tx, id: str) -> RequestRow:
    row = tx.get(RequestRow, id)
    if row is None:
        raise NotFound(f"There is no request {id}. See `earmark requests list`.", name=id)
    lock_tree(tx, row.envelope)
    return row


def _shortfalls(gauges: list[Gauge], amount: Units, delegated: bool) -> list[tuple[Gauge, Units]]:
    """The room grows by the amount. A limit rises only as far as that takes, overruns included."""
    wanted = amount if delegated else (most_available(gauges, None) or 0) + amount
    rooms = ((g, g.cap - g.spent - g.held) for g in gauges if g.enforce and g.cap is not None)
    return [(gauge, wanted - room) for gauge, room in rooms if room < wanted]


def _pending(tx: Tx, id: str) -> RequestRow:
    row = find_request(tx, id)
    if row.state != "pending":
        raise AlreadySettled(f"Request {id} was already {row.state} by {row.decided_by}.")
    return row


def _decide(tx: Tx, row: RequestRow, note: str | None) -> BudgetRequest:
    tx.put(row := replace(row, note=note, decided_by=tx.caller.actor, decided_at=tx.now))
    amount = amount_text(row.amount if row.granted is None else row.granted)
    data = {"amount": amount, "asked_by": row.actor, "note": note}
    tx.emit(f"request.{row.state}", row.envelope, data, row.id)
    return row.info()
