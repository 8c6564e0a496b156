"""Asking for more: an agent's request, and a person's answer."""

from typing import Annotated, Any, TypeAlias

from msgspec import Meta, field
from msgspec.structs import replace

from earmark._budgets.access import require_spending
from earmark._budgets.also import place_for_spend
from earmark._budgets.approvals import (
    MAX_PENDING,
    OpenRequests,
    RequestRow,
    new_request,
    settings_in_the_way,
    store_request,
)
from earmark._budgets.carry_over import carry_over_first
from earmark._budgets.delegations import ExtendDelegation, extend_delegation
from earmark._budgets.events import REQUEST_APPROVED, REQUEST_DENIED, REQUEST_REPLACED
from earmark._budgets.gauges import Gauge, most_available, read_gauges
from earmark._budgets.places import Place, find_place, lock_tree, tree_locks, with_spend
from earmark._budgets.results import BudgetRequest, RequestChange
from earmark._budgets.rows import DelegationRow
from earmark._budgets.sweeping import sweep_first
from earmark._budgets.top_ups import TopUp, top_up
from earmark._budgets.wording import change_text
from earmark._core import args
from earmark._core.access.tokens import is_same_party
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, TokenRow, Tx, new_id
from earmark._core.values.amounts import Units, amount_text, parse_amount, plain, to_decimal
from earmark._core.values.names import root_of
from earmark._core.values.times import DAY
from earmark.errors import AlreadySettled, Forbidden, Invalid, NotFound

MAX_CHANGES = 200
ANSWER_STANDS_FOR = DAY
_LEAST: Units = 1

_Changes: TypeAlias = Annotated[tuple[RequestChange, ...], Meta(max_length=MAX_CHANGES)]


class Ask(Command[BudgetRequest], frozen=True):
    path: args.Envelope
    amount: args.Amount
    reason: args.Note
    labels: args.Labels = field(default_factory=dict)

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class Approve(Command[BudgetRequest], frozen=True):
    id: args.Word
    amount: args.Amount | None
    note: args.Note | None
    changes: _Changes | None = None
    """The most that it may change, as the person saw it."""
    ttl: args.Duration = ANSWER_STANDS_FOR


class Deny(Command[BudgetRequest], frozen=True):
    id: args.Word
    note: args.Note | None


def guard_request(query: Any, tx: Tx, token: TokenRow) -> None:
    if not token.scope.sees("spend", find_request(tx, query.id).envelope):
        raise token.scope.refusal(f"Request {query.id} is for another envelope")


def _guard_ask(command: Ask, tx: Tx, token: TokenRow) -> None:
    require_spending(tx, token, command.path, "call")


@operation("requests/ask", guard=_guard_ask)
def ask(command: Ask, tx: Tx) -> BudgetRequest:
    """Ask a person for more budget."""
    if not command.amount:
        raise Invalid("Ask for more than 0.", field="amount")
    if not command.reason.strip():
        raise Invalid("Give a reason that a person can decide on.", field="reason")
    lock_tree(tx, command.path)
    place = place_for_spend(tx, command.path, command.labels, has_happened=True)
    _catch_up_first(tx, place)
    requests = tx.scan(OpenRequests(place.path, tx.caller.actor))
    pending = [row for row in requests if row.state == "pending"]
    same = [row for row in pending if not row.spend and row.labels == command.labels]
    if len(pending) - len(same) >= MAX_PENDING:
        raise Invalid(f"You have {MAX_PENDING} requests pending here already. Wait for them.")
    for earlier in same:
        if earlier.amount == command.amount and earlier.delegation == place.delegation:
            return with_changes(tx, earlier)
        # Never changed in place: a person may be about to approve the amount that they read.
        _decide(tx, replace(earlier, state="replaced"), None)
    row = new_request(tx, new_id(tx, RequestRow, "r_"), place, command.amount, command.reason)
    store_request(tx, row, tx.caller)
    return with_changes(tx, row)


def _guard_decide_request(command: Any, tx: Tx, token: TokenRow) -> None:
    guard_request(command, tx, token)
    # More for a delegation comes out of the envelope that it stands in.
    place = find_place(tx, find_request(tx, command.id).envelope)
    token.scope.require("manage", place.home.path)


@operation("requests/approve", guard=_guard_decide_request)
def approve(command: Approve, tx: Tx) -> BudgetRequest:
    """Grant a request. It changes what the request's `changes` list, and no more."""
    row = _pending(tx, command.id)
    place = _place_of(tx, row)
    amount = _amount_to_grant(tx, row, place, command.amount)
    _catch_up_first(tx, place)
    changes = _within_authority(tx, row, _needed(tx, row, place, amount))
    needed, changes = changes, _no_more_than_seen(changes, command.changes, row, amount)
    if row.spend and changes != needed:
        raise Invalid(
            f"Approving {row.id} now takes more than you were shown. Read it again.",
            field="changes",
        )
    for change in changes:
        _make(tx, change, row, place)
    raised = (each.envelope for each in changes if each.kind in ("top_up", "delegation"))
    admits_a_hold = row.spend or any(x.kind in ("max_hold", "approve_above") for x in changes)
    row = replace(
        row,
        state="approved",
        granted=amount,
        raised=tuple(dict.fromkeys(raised)),
        changes=tuple(changes),
        expires_at=tx.now + command.ttl if admits_a_hold else None,
    )
    return _decide(tx, row, command.note)


@operation("requests/deny", guard=_guard_decide_request)
def deny(command: Deny, tx: Tx) -> BudgetRequest:
    """Deny a budget request."""
    row = _pending(tx, command.id)
    # So an agent that repeats the spend hears the answer, and doesn't ask again.
    expires_at = tx.now + ANSWER_STANDS_FOR if row.spend else None
    return _decide(tx, replace(row, state="denied", expires_at=expires_at), command.note)


def find_request(tx: Tx, id: str) -> RequestRow:
    row = tx.get(RequestRow, id)
    if row is None:
        raise NotFound(f"There is no request {id}. See `earmark requests list`.", name=id)
    lock_tree(tx, row.envelope)
    return row


def with_changes(tx: Tx, row: RequestRow, amount: Units | None = None) -> BudgetRequest:
    """A pending request says what approving it would change, and whether this caller may."""
    if row.state != "pending":
        return row.info()
    place, shown = _place_of(tx, row), row
    if place.delegation == row.delegation:
        shown = replace(row, changes=tuple(_needed(tx, row, place, amount or row.amount)))
    if tx.token and not tx.token.scope.allows("manage", place.home.path):
        return replace(shown.info(), obstacle="Only a manager of its envelope can answer it.")
    obstacle = _obstacle(tx, row, place, amount)
    may_approve = not obstacle or not _obstacle(tx, row, place, None if row.spend else _LEAST)
    return replace(shown.info(), may_approve=may_approve, may_deny=True, obstacle=obstacle)


def _obstacle(tx: Tx, row: RequestRow, place: Place, asked: Units | None) -> str | None:
    try:
        _within_authority(tx, row, _needed(tx, row, place, _amount_to_grant(tx, row, place, asked)))
    except (AlreadySettled, Forbidden, Invalid) as refusal:
        return str(refusal)
    return None


def _amount_to_grant(tx: Tx, row: RequestRow, place: Place, asked: Units | None) -> Units:
    if asked == 0 and row.amount:
        raise Invalid("Grant more than 0, or deny the request.", field="amount")
    _refuse_own(tx, row)
    amount = row.amount if asked is None else asked
    if row.spend and amount > row.amount:
        raise Invalid("This request is for one spend. Approve at most that.", field="amount")
    if place.delegation != row.delegation:
        raise AlreadySettled(f"The delegation that asked for {row.id} has ended. Deny the request.")
    return amount


def _place_of(tx: Tx, row: RequestRow) -> Place:
    return with_spend(tx, find_place(tx, row.envelope), row.labels, row.also)


def _catch_up_first(tx: Tx, place: Place) -> None:
    """So that a command works out the same changes as a query."""
    for tree in replace(place, delegations=()).everywhere:
        sweep_first(tx, tree.root)
        carry_over_first(tx, [tree])


def _needed(tx: Tx, row: RequestRow, place: Place, amount: Units) -> list[RequestChange]:
    """The room grows by the amount. A limit rises only as far as that takes, overruns included."""
    settings = settings_in_the_way(place, amount)
    if row.spend:
        calls = [replace(each, amount=to_decimal(amount)) for each in row.changes]
        return [*calls, *(each for each in settings if each.kind == "approve_above")]
    inside = [tx.need(DelegationRow, id) for id in place.delegations]
    payer = inside[0].payer if inside else row.actor
    gauges = read_gauges(tx, replace(place, delegations=()), tx.now, payer)
    # Other trees and limits per label set nothing aside for a delegation, so they need its room.
    apart = [x for x in gauges if not inside or x.per or root_of(x.path) != place.root]
    own = read_gauges(tx, place, tx.now, payer) if inside and apart else gauges
    available = most_available(own, None)
    to_set_aside = amount
    extensions: list[RequestChange] = []
    for sub in reversed(inside):
        rise = max(0, sub.spent + sub.unconfirmed + sub.held - sub.amount) + to_set_aside
        extensions.insert(0, RequestChange(sub.path, "delegation", to_decimal(rise)))
        # The levels above count an overrun already, but not its unconfirmed part.
        to_set_aside = replace(sub, amount=sub.amount + rise).unused - sub.unused

    def shortfall(gauge: Gauge) -> Units:
        wanted = (available or 0) + amount if gauge in apart else to_set_aside
        return gauge.spent + gauge.held + wanted - (gauge.cap or 0)

    top_ups = [
        RequestChange(
            envelope=gauge.path,
            kind="top_up",
            amount=to_decimal(shortfall(gauge) + gauge.kept),
            period=gauge.period,
            actor=payer if gauge.per_actor else None,
            per=gauge.per,
        )
        for gauge in gauges
        if gauge.enforce and gauge.cap is not None and shortfall(gauge) > 0
    ]
    return [*top_ups, *extensions, *settings]


def _within_authority(tx: Tx, row: RequestRow, needed: list[RequestChange]) -> list[RequestChange]:
    """More room still serves smaller holds where the approver can't let a large one past."""
    if (token := tx.token) is None:
        return needed
    foreign = [each for each in needed if not token.scope.allows("manage", each.envelope)]
    if any(each.kind == "top_up" for each in foreign):
        raise token.scope.refusal("Granting this would raise a cap further up, or in another tree")
    if foreign and row.spend:
        raise token.scope.refusal(
            "Only a manager of the envelope that asks for approvals can give one"
        )
    return [each for each in needed if each not in foreign]


def _no_more_than_seen(
    needed: list[RequestChange], seen: _Changes | None, row: RequestRow, amount: Units
) -> list[RequestChange]:
    """No more than the person has seen. The amount is all they know if they saw no list."""
    if seen is None:
        if larger := [each for each in needed if parse_amount(each.amount) > amount]:
            raise Invalid(
                f"Approving {row.id} would {change_text(larger[0], row.unit)}, which is more than "
                "the amount, since that limit is overspent. To accept that, pass the request's "
                "changes along with the approval.",
                field="changes",
            )
        return needed
    most = {replace(each, amount=to_decimal(0)): each.amount for each in seen}
    return [
        replace(each, amount=min(each.amount, limit))
        for each in needed
        if (limit := most.get(replace(each, amount=to_decimal(0)))) is not None
        and (limit or each.kind == "call")  # A call may cost nothing.
    ]


def _make(tx: Tx, change: RequestChange, row: RequestRow, place: Place) -> None:
    amount = parse_amount(change.amount)
    if change.kind == "delegation":
        inside = (tx.need(DelegationRow, id) for id in place.delegations)
        [sub] = [each for each in inside if each.path == change.envelope]
        extend_delegation(ExtendDelegation(sub.id, sub.path, None, sub.amount + amount), tx)
    elif change.kind == "top_up":
        labels = {change.per: row.labels.get(change.per, "")} if change.per else {}
        why = f"request {row.id}"
        top_up(TopUp(change.envelope, amount, why, change.period, change.actor, labels), tx)


def _refuse_own(tx: Tx, row: RequestRow) -> None:
    """A token is the same party under any name, and so is one that was minted from it."""
    is_own = tx.token and row.token and is_same_party(tx, tx.need(TokenRow, row.token), tx.token)
    if is_own or tx.caller.actor == row.actor:
        raise Forbidden(f"Request {row.id} is your own, so somebody else must approve it.")


def _pending(tx: Tx, id: str) -> RequestRow:
    row = find_request(tx, id)
    if row.state != "pending":
        raise AlreadySettled(f"Request {id} was already {row.state} by {row.decided_by}.")
    return row


def _decide(tx: Tx, row: RequestRow, note: str | None) -> BudgetRequest:
    tx.put(row := replace(row, note=note, decided_by=tx.caller.actor, decided_at=tx.now))
    amount = amount_text(row.amount if row.granted is None else row.granted)
    data: dict[str, Any] = {"amount": amount, "asked_by": row.actor, "note": note}
    data |= {"kind": "spend"} if row.spend else {}
    # Each top-up has an event of its own, in the envelope whose readers may see it.
    if lifted := sorted({x.kind for x in row.changes} & {"max_hold", "approve_above"}):
        data |= {"past": lifted, "expires_at": plain(row.info().expires_at)}
    kinds = {"approved": REQUEST_APPROVED, "denied": REQUEST_DENIED, "replaced": REQUEST_REPLACED}
    tx.emit(kinds[row.state], row.envelope, data, row.id)
    return row.info()
