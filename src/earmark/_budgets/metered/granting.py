"""Granting a metered hold, and more time for one."""

from collections import Counter
from itertools import islice

from msgspec import field
from msgspec.structs import replace

from earmark._budgets.access import require_own_delegation, require_spending
from earmark._budgets.admission import admit
from earmark._budgets.also import place_for_spend
from earmark._budgets.approvals import Purpose
from earmark._budgets.gauges import Gauge, read_gauges
from earmark._budgets.metered.access import refuse_anothers_run, require_own_run
from earmark._budgets.metered.accrual import journal, store
from earmark._budgets.metered.events import METERED_EXTENDED, METERED_REPLAYED, METERED_RESERVED
from earmark._budgets.metered.ids import metered_id
from earmark._budgets.metered.results import MeteredInfo
from earmark._budgets.metered.rows import MeteredRow, find_metered, place_of_run
from earmark._budgets.metered.slices import Slicer, periods
from earmark._budgets.places import Place, lock_tree, lock_trees, payer_at, tree_locks
from earmark._core import args
from earmark._core.events import EventKind
from earmark._core.freezes import refuse_if_frozen
from earmark._core.operations import Command, operation
from earmark._core.rows import Key, Locks, TokenRow, Tx, fields_set, reused_request
from earmark._core.values.amounts import MAX_AMOUNT, ONE, amount_text, show_units
from earmark._core.values.names import quoted, root_of
from earmark._core.values.times import DAY, Micros, show_time, to_datetime
from earmark.errors import AlreadySettled, Invalid, KeyConflict, NoRoom

MAX_RUNTIME = 366 * DAY
MAX_PERIODS = 750


class ReserveMetered(Command[MeteredInfo], frozen=True):
    path: args.Envelope
    per_hour: args.Amount
    max_runtime: args.Duration
    reaper: args.Word
    key: args.Key | None
    kind: args.Word | None
    note: args.Note | None
    labels: args.Labels = field(default_factory=dict)

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class OnMetered(Command[MeteredInfo], frozen=True):
    id: args.Word
    path: args.Envelope | None
    """Only a hint."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((MeteredRow, self.id),)

    def repeats_safely(self) -> bool:
        return True


class ExtendMetered(OnMetered, frozen=True):
    max_runtime: args.Duration

    def repeats_safely(self) -> bool:
        return False  # A resend could come after the stop, and be refused.


def _require_own_key(command: ReserveMetered, tx: Tx, token: TokenRow) -> None:
    """Knowing a key must not make an agent the owner of a resource."""
    lock_tree(tx, command.path)
    earlier = metered_under(tx, command)[1]
    if earlier and earlier.state != "released" and earlier.envelope == command.path:
        refuse_anothers_run(earlier, token)


def _guard_reserve_metered(command: ReserveMetered, tx: Tx, token: TokenRow) -> None:
    require_spending(tx, token, command.path)
    _require_own_key(command, tx, token)


@operation("metered/reserve", guard=_guard_reserve_metered, grant=True)
def reserve_metered(command: ReserveMetered, tx: Tx) -> MeteredInfo:
    """Reserve the cost per hour of a resource for its longest runtime."""
    if not command.per_hour:
        raise Invalid("The cost per hour must be more than 0.", field="per_hour")
    lock_tree(tx, command.path)
    place = place_for_spend(tx, command.path, command.labels)
    id, earlier = metered_under(tx, command)
    if earlier and command.key is None:
        raise reused_request()
    if earlier and earlier.state != "released":
        return _replay(tx, command, earlier, place)

    caller, deadline = tx.caller, tx.now + command.max_runtime
    row = MeteredRow(
        id,
        *(place.path, place.root, place.home.path, place.delegation),
        *(caller.actor, caller.host, caller.pid, payer_at(tx, place)),
        *(command.key, command.kind, command.note, command.labels),
        reaper=command.reaper,
        per_hour=command.per_hour,
        requested_runtime=command.max_runtime,
        started_at=tx.now,
        deadline=deadline,
        stop_at=deadline,
        booked_until=tx.now,
        due_at=deadline,
        attempt=earlier.attempt + 1 if earlier else 1,
        slices_made=earlier.slices_made if earlier else 0,
        token=tx.token_id if tx.token else None,
        also=place.also_paths,
    )
    _admit(tx, place := place_of_run(tx, row), row, tx.now)
    data = {"per_hour": amount_text(row.per_hour), "reaper": row.reaper, "attempt": row.attempt}
    data |= fields_set(row, "key", "note")
    return _grant(tx, place, row, METERED_RESERVED, data)


def metered_under(tx: Tx, command: ReserveMetered) -> tuple[str, MeteredRow | None]:
    """The id that a request's hold has, and that hold if it exists already."""
    job = (tx.caller.actor, tx.request_id) if command.key is None else (command.key,)
    id = metered_id(tx.ledger_id, root_of(command.path), *job)
    return id, tx.get(MeteredRow, id)


def _guard_extend_metered(command: ExtendMetered, tx: Tx, token: TokenRow) -> None:
    require_own_delegation(token, require_own_run(command, tx, token))


@operation("metered/extend", guard=_guard_extend_metered, rate_limited=False)
def extend_metered(command: ExtendMetered, tx: Tx) -> MeteredInfo:
    """Extend a metered hold to a longer total runtime."""
    before, place = find_metered(tx, command.id)
    refuse_unless_running(before.info(place.unit, tx.now))
    deadline = before.started_at + command.max_runtime
    if deadline == before.deadline:
        return before.info(place.unit, tx.now)
    if deadline < before.deadline:
        raise Invalid(
            f"extend takes the new total runtime, and {before.id} may already run until "
            f"{show_time(before.deadline, tx.now)}. Pass the sum of both, or stop it.",
            field="max_runtime",
        )
    row = replace(before, deadline=deadline, stop_at=deadline)
    _admit(tx, place, row, before.deadline)
    return _grant(tx, place, row, METERED_EXTENDED, {})


def refuse_unless_running(hold: MeteredInfo) -> None:
    if hold.state != "running":
        advice = "" if hold.state == "released" else ", with a new key only if that is another job"
        raise AlreadySettled(
            f"The metered hold {hold.id} is {hold.state}, and nothing more may run under it. "
            f"Reserve anew{advice if hold.key else ''}."
        )


def _replay(tx: Tx, command: ReserveMetered, row: MeteredRow, place: Place) -> MeteredInfo:
    asked = (command.path, command.per_hour, command.max_runtime, command.reaper)
    if (row.envelope, row.per_hour, row.requested_runtime, row.reaper) != asked:
        terms = f" of {show_units(row.per_hour, place.unit)} {place.unit} an hour ({row.id})"
        raise KeyConflict(
            f"The key {quoted(command.key)} already stands for a metered hold"
            f"{terms if row.envelope == command.path else ' elsewhere in this tree'}. Repeat "
            "that request unchanged, or use another key only if this is another job."
        )
    refuse_unless_running(row.info(place.unit, tx.now))
    lock_trees(tx, paths := (row.envelope, *row.also))  # A new run may count in fewer.
    for path in paths:
        refuse_if_frozen(tx, path)  # A replay takes no room, but it is leave to launch.
    tx.put(row := replace(row, attempt=row.attempt + 1))
    journal(tx, METERED_REPLAYED, row, {"attempt": row.attempt})
    return row.info(place.unit, tx.now, replayed=True)


def _grant(
    tx: Tx, place: Place, row: MeteredRow, kind: EventKind, data: dict[str, object]
) -> MeteredInfo:
    terms = {"amount": amount_text(row.amount), "expires_at": to_datetime(row.deadline)}
    journal(tx, kind, row, terms | data)
    slicer = Slicer(tx, place, row)
    slicer.hold_until(row.deadline)
    return store(tx, slicer.row, place).info(place.unit, tx.now)


def _admit(tx: Tx, place: Place, row: MeteredRow, since: Micros) -> None:
    """Each limit must have room, in each of its periods, for the part of the run in that period."""
    _check_size(place, row)
    extra = row.cost(since, row.deadline)
    own = read_gauges(tx, place, tx.now, row.payer)[0]
    purpose = Purpose(row.id, row.key, row.kind, row.note, already_held=row.amount - extra)
    # Without the run's id among the labels, so that a repeat finds its approval.
    admit(tx, replace(place, labels=row.labels), row.payer, extra, purpose, under=[_uncapped(own)])
    shares: Counter[Gauge] = Counter()
    for start, end in periods(place, since, row.deadline):
        for gauge in read_gauges(tx, place, start, row.payer):
            shares[gauge] += row.cost(start, end)
    drawn: Counter[str] = Counter()  # Credits serve all the periods, but only once.
    for gauge, share in shares.items():
        taken = min(drawn[gauge.path], gauge.credits)
        if gauge.credits:
            drawn[gauge.path] += max(0, share - max(0, (gauge.room or 0) - gauge.credits))
        try:
            admit(
                tx, place, row.payer, share, None, under=[replace(gauge, held=gauge.held + taken)]
            )
        except NoRoom as refusal:
            if gauge.period is None or gauge.bounds is None:
                raise
            period = f"the {gauge.period} from {show_time(gauge.bounds[0], tx.now)}"
            message = f"{refusal} These figures are for the part of the run in {period}."
            raise NoRoom(message, **vars(refusal)) from None


def _uncapped(gauge: Gauge) -> Gauge:
    """So that only `max_hold` and `approve_above` bind, which they do on the whole run."""
    return replace(gauge, cap=None)


def _check_size(place: Place, row: MeteredRow) -> None:
    if row.deadline - row.started_at > MAX_RUNTIME:
        problem = f"last {MAX_RUNTIME // DAY} days"
    elif row.amount > MAX_AMOUNT * ONE:
        problem = "cost 10^15"
    elif any(islice(periods(place, row.booked_until, row.deadline), MAX_PERIODS, None)):
        problem = f"have room in {MAX_PERIODS} periods at a time"
    else:
        return
    raise Invalid(f"A run may at most {problem}. Give a shorter runtime.", field="max_runtime")
