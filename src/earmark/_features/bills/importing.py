"""Imports a bill's files in place of the earlier ones, or removes a bill, in one step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from earmark._budgets.metered.accrual import accrue_all, due_runs
from earmark._budgets.places import find_place, lock_tree, tree_locks
from earmark._budgets.rows import EnvelopeRow
from earmark._core import args
from earmark._core.events import event
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.rows import Locks, RunFirst, Tx
from earmark._core.values.amounts import amount_text, show_units, to_decimal
from earmark._core.values.names import root_of
from earmark._features.bills.calls import last_billed_days
from earmark._features.bills.counting import correct_holds, store_usage
from earmark._features.bills.figures import Reckoning
from earmark._features.bills.matching import Matcher
from earmark._features.bills.namesakes import refuse_namesakes
from earmark._features.bills.replacing import plan_steps
from earmark._features.bills.results import Bill, Reconciliation, Unmatched
from earmark._features.bills.revisions import Revision, revise, stored_revision
from earmark._features.bills.rows import FIGURES, BillRow, BillSummary
from earmark._features.bills.statements import Month, Statements, check_holds, check_size
from earmark.errors import Invalid, NotFound

BILL_IMPORTED = event(
    "bill.imported",
    "spend",
    lambda e: (
        f"imported the {e['state']} bill of {e['source']} for {e['period']} into {e.subject}: "
        f"{e.money('total')}"
    ),
)
BILL_REMOVED = event(
    "bill.removed",
    "spend",
    lambda e: (
        f"removed the bill of {e['source']} for {e['period']} from {e.subject}: {e.money('total')}"
    ),
)
ALERT_OUTSIDE = event(
    "alert.outside",
    "spend",
    lambda e: (
        f"found {e.money()} that no hold covered in {e.subject}; the bill of {e['source']} for "
        f"{e['period']} has {e.money('outside')} of such spend"
    ),
)


class Reconcile(Command[Reconciliation], frozen=True):
    path: args.Envelope
    unit: args.Word
    statements: Statements
    rows: args.Count = 0
    final: bool | None = None
    """None leaves it to the invoice ids, and leaves a final bill final if it comes again."""
    unmatched: Unmatched | None = None
    replace: bool = False
    """Replaces even what may be late lines or another invoice."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class RemoveBill(Command[Bill], frozen=True):
    path: args.Envelope
    source: args.Word
    period: Month

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


@operation("bills/reconcile", guard=needs("manage", "path"), queue="slow")
def reconcile(command: Reconcile, tx: Tx) -> Reconciliation:
    """Import the totals of bills, replacing what was imported for them before."""
    home = find_envelope(tx, command.path)
    _check(command, home)
    if due_runs(tx, root := root_of(home.path)):  # A bill would add to hours that aren't booked.
        raise RunFirst(partial(accrue_all, root=root))
    refuse_namesakes(tx, home, command.statements)
    steps = plan_steps(tx, home, command.statements, is_forced=command.replace)
    matcher = Matcher(tx, home, [step.statement for step in steps])
    last_days = last_billed_days(command.statements)
    revisions: list[Revision] = []
    for step in steps:
        final, last_day = (
            False if step.only_clears else command.final,
            last_days[step.statement.source],
        )
        each = revise(tx, home, step.statement, matcher, final, command.unmatched, last_day)
        step.mark(each, is_forced=command.replace)
        if each.before or each.to_holds or each.to_envelopes:
            revisions.append(each)
    check_holds(sum(each.after.holds for each in revisions))
    for each in revisions:
        tx.put(each.after)
    store_usage(tx, revisions)
    reckoning = Reckoning(tx, home, correct_holds(tx, revisions))
    bills = [_recorded(tx, each, reckoning, home.unit) for each in revisions]
    total = sum(each.by_day().total() for each in command.statements)
    return Reconciliation(
        envelope=home.path,
        unit=home.unit,
        rows=command.rows,
        total=to_decimal(total),
        changed=any(each.changed for each in revisions),
        bills=tuple(bill.info(home.unit) for bill in bills),
        notes=(
            *matcher.notes(),
            *_notes(revisions, bills, home.unit),
        ),
        replaced=tuple(each.replaced for each in revisions if each.replaced),
        models=tuple(cost for each in revisions for cost in each.models),
        **{name: to_decimal(sum(getattr(bill, name) for bill in bills)) for name in FIGURES[1:]},
    )


@operation("bills/remove", guard=needs("manage", "path"), queue="slow")
def remove_bill(command: RemoveBill, tx: Tx) -> Bill:
    """Remove a bill, and undo all that it changed."""
    home = find_envelope(tx, command.path)
    stored = stored_revision(tx, home.path, command.source, command.period)
    if (bill := stored.before) is None:
        raise NotFound(
            f"{home.path} has no bill of {command.source} for {command.period}. "
            "List them with `earmark bills list`.",
            name=command.source,
        )
    stored.after = replace(bill, state="open", parts=(), by_calls=())
    stored.to_holds.clear()
    stored.to_envelopes.clear()
    tx.delete(bill)
    store_usage(tx, [stored])
    correct_holds(tx, [stored])
    tx.emit(BILL_REMOVED, home.path, _facts(bill))
    return bill.info(home.unit)


def find_envelope(tx: Tx, path: str) -> EnvelopeRow:
    lock_tree(tx, path)
    place = find_place(tx, path)
    if place.delegations:
        raise Invalid(
            f"{path} is a delegation, which is too short-lived for a bill. Pass {place.home.path}.",
            field="envelope",
        )
    return place.home


def _check(command: Reconcile, home: EnvelopeRow) -> None:
    if command.unit.casefold() != home.unit.casefold():
        raise Invalid(
            f"The bill is in {command.unit}, and {home.path} counts {home.unit}. Convert it.",
            field="unit",
        )
    check_size(command.statements)
    bills = {(each.period, each.source, each.may_be_late_for) for each in command.statements}
    if len(bills) < len(command.statements):
        raise Invalid("A source's period is given twice. Join its charges.", field="bills")


def _recorded(tx: Tx, revision: Revision, reckoning: Reckoning, unit: str) -> BillRow:
    if not revision.changed:
        return revision.after
    tx.put(bill := reckoning.with_figures(revision))
    tx.emit(BILL_IMPORTED, bill.envelope, _facts(bill))
    if (rise := bill.outside - max(0, revision.before.outside if revision.before else 0)) > 0:
        data = {"amount": amount_text(rise), "outside": amount_text(bill.outside), "unit": unit}
        tx.emit(ALERT_OUTSIDE, bill.envelope, data | {"source": bill.source, "period": bill.period})
    return bill


def _facts(bill: BillSummary) -> dict[str, Any]:
    words = {name: getattr(bill, name) for name in ("source", "period", "state", "unmatched")}
    return words | {"holds": bill.holds} | {n: amount_text(getattr(bill, n)) for n in FIGURES}


def _notes(revisions: Sequence[Revision], bills: Sequence[BillRow], unit: str) -> Iterator[str]:
    for revision, bill in zip(revisions, bills, strict=True):
        before, name = revision.before, f"{bill.source} for {bill.period}"
        if before and bill.total < before.total:
            yield (
                f"The bill of {name} is {show_units(before.total - bill.total, unit)} {unit} less "
                "than before. If its delivery has more files, pass them all at once."
            )
        if before and before.state == "final" and bill.state != "final":
            yield f"The bill of {name} is no longer final."
        if bill.state != "final" and any(each.difference < 0 for each in revision.models):
            yield (
                f"Some calls booked more than the bill of {name} has for their day. If the export "
                "is complete and has no filter, pass --final to lower them."
            )
        if bill.state == "invoiced" and bill.unmatched == "restate" and bill.not_yet_billed:
            yield (
                f"The bill of {name} is invoiced. If it has all the spend of {bill.envelope}, "
                "pass --final to free what was booked beyond it."
            )
