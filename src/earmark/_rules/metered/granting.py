"""Granting a metered hold, and more time for one."""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from earmark._results.metered import MeteredInfo
from earmark._rules.base import Command, Key, Locks, Tx, fields_set, reused_request
from earmark._rules.budgets.admission import admit
from earmark._rules.budgets.gauges import Gauge, end_of_periods, read_gauges
from earmark._rules.budgets.places import Place, find_place, lock_tree, payer_at, tree_locks
from earmark._rules.budgets.refusals import past_delegated_period
from earmark._rules.freezes import refuse_if_frozen
from earmark._rules.metered.accrual import journal, store
from earmark._rules.metered.ids import metered_id
from earmark._rules.metered.rows import MeteredRow, find_metered
from earmark._rules.metered.slices import Slicer, periods
from earmark._values.amounts import MAX_AMOUNT, ONE, Units, amount_text, show_units
from earmark._values.names import quoted, root_of
from earmark._values.times import DAY, Micros, show_time, to_datetime
from earmark.errors import AlreadySettled, Invalid, KeyConflict, NoRoom

MAX_RUNTIME = 366 * DAY
MAX_PERIODS = 750


class ReserveMetered(Command[MeteredInfo], frozen=True):
    path: str
    per_hour: Units
    max_runtime: int
    reaper: str
    key: str | None
    kind: str | None
    note: str | None
    labels: dict[str, str]

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class OnMetered(Command[MeteredInfo], frozen=True):
    id: str
    path: str | None
    """Only a hint."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.path) if self.path else ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((MeteredRow, self.id),)

    def repeats_safely(self) -> bool:
        return True


class ExtendMetered(OnMetered, frozen=True):
    max_runtime: int

    def repeats_safely(self) -> bool:
        return False  # A resend could come after the stop, and be refused.


def reserve_metered(command: ReserveMetered, tx: Tx) -> MeteredInfo:
    if not command.per_hour:
        raise Invalid("The cost per hour must be more than 0.", field="per_hour")
    lock_tree(tx, command.path)
    place = find_place(tx, command.path)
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
    )
    _admit(tx, place, row, tx.now)
    data = {"per_hour": amount_text(row.per_hour), "reaper": row.reaper, "attempt": row.attempt}
    data |= fields_set(row, "key", "note")
    return _grant(tx, place, row, "metered.reserved", data)


def metered_under(tx: Tx, command: ReserveMetered) -> tuple[str, MeteredRow | None]:
    """The id that a request's hold has, and that hold if it exists already."""
    job = (tx.caller.actor, tx.request_id) if command.key is None else (command.key,)
    id = metered_id(tx.ledger_id, root_of(command.path), *job)
    return id, tx.get(MeteredRow, id)


def extend_metered(command: ExtendMetered, tx: Tx) -> MeteredInfo:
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
    return _grant(tx, place, row, "metered.extended", {})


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
    refuse_if_frozen(tx, row.envelope)  # A replay takes no room, but it is leave to launch.
    tx.put(row := replace(row, attempt=row.attempt + 1))
    journal(tx, "metered.replayed", row, {"attempt": row.attempt})
    return row.info(place.unit, tx.now, replayed=True)


def _grant(
    tx: Tx, place: Place, row: MeteredRow, kind: str, data: dict[str, object]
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
    admit(tx, place, row.payer, extra, already_held=row.amount - extra, under=[_uncapped(own)])
    if place.delegations and (end := end_of_periods(place, tx.now)) and end < row.deadline:
        raise past_delegated_period(tx, place, own, extra, end)
    shares: Counter[Gauge] = Counter()
    for start, end in periods(place, since, row.deadline):
        for gauge in read_gauges(tx, place, start, row.payer):
            shares[gauge] += row.cost(start, end)
    for gauge, share in shares.items():
        try:
            admit(tx, place, row.payer, share, already_held=None, under=[gauge])
        except NoRoom as refusal:
            if gauge.period is None or gauge.bounds is None:
                raise
            period = f"the {gauge.period} from {show_time(gauge.bounds[0], tx.now)}"
            message = f"{refusal} These figures are for the part of the run in {period}."
            raise NoRoom(message, **vars(refusal)) from None


def _uncapped(gauge: Gauge) -> Gauge:
    """So that only `max_hold` binds, which it does on the whole run."""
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
