"""Puts a delivery in the place of the earlier one, or takes a bill out, in one step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from earmark._results.bills import Bill, Reconciliation, Unmatched
from earmark._rules.base import Command, Locks, RunFirst, Tx
from earmark._rules.bills.correcting import correct_holds
from earmark._rules.bills.figures import Reckoning
from earmark._rules.bills.matching import Matcher
from earmark._rules.bills.restating import store_usage
from earmark._rules.bills.revisions import Revision, revise, stored_revision
from earmark._rules.bills.rows import FIGURES, BillList, BillRow, BillSummary
from earmark._rules.bills.statements import Statement, check_holds, check_size
from earmark._rules.budgets.places import find_place, tree_locks
from earmark._rules.budgets.rows import EnvelopeRow
from earmark._rules.metered.accrual import accrue_due, is_due
from earmark._rules.metered.rows import DueMetered
from earmark._values.amounts import amount_text, show_units, to_decimal
from earmark._values.names import root_of
from earmark.errors import Invalid, NotFound


class Reconcile(Command[Reconciliation], frozen=True):
    path: str
    unit: str
    statements: tuple[Statement, ...]
    rows: int
    final: bool | None
    """None leaves it to the invoice ids, and leaves a final bill final if it comes again."""
    unmatched: Unmatched | None

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class RemoveBill(Command[Bill], frozen=True):
    path: str
    source: str
    period: str

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


def reconcile(command: Reconcile, tx: Tx) -> Reconciliation:
    home = find_envelope(tx, command.path)
    statements = _checked(command, home)
    if any(is_due(run, tx.now) for run in tx.scan(DueMetered(root_of(home.path)))):
        raise RunFirst(partial(_book_runs, root_of(home.path)))
    matcher = Matcher(tx, home, statements)
    revised = (revise(tx, home, s, matcher, command.final, command.unmatched) for s in statements)
    revisions = [each for each in revised if each.before or each.to_holds or each.to_envelopes]
    check_holds(sum(each.after.holds for each in revisions))
    for each in revisions:
        tx.put(each.after)
    store_usage(tx, revisions)
    reckoning = Reckoning(tx, home, correct_holds(tx, revisions))
    bills = [_recorded(tx, each, reckoning, home.unit) for each in revisions]
    total = sum(sum(each.days.values()) for s in statements for each in s.charges)
    return Reconciliation(
        home.path,
        home.unit,
        command.rows,
        to_decimal(total),
        changed=any(each.changed for each in revisions),
        bills=tuple(bill.info(home.unit) for bill in bills),
        notes=(*matcher.notes(), *_notes(revisions, bills, home.unit), *_namesakes(tx, revisions)),
        **{name: to_decimal(sum(getattr(bill, name) for bill in bills)) for name in FIGURES[1:]},
    )


def remove_bill(command: RemoveBill, tx: Tx) -> Bill:
    home = find_envelope(tx, command.path)
    stored = stored_revision(tx, home.path, command.source, command.period)
    if (bill := stored.before) is None:
        raise NotFound(
            f"{home.path} has no bill of {command.source} for {command.period}. "
            "List them with `earmark bills list`.",
            name=command.source,
        )
    stored.after = replace(bill, state="open", parts=())
    stored.to_holds.clear()
    stored.to_envelopes.clear()
    tx.delete(bill)
    store_usage(tx, [stored])
    correct_holds(tx, [stored])
    tx.emit("bill.removed", home.path, _facts(bill))
    return bill.info(home.unit)


def find_envelope(tx: Tx, path: str) -> EnvelopeRow:
    place = find_place(tx, path)
    if place.delegations:
        raise Invalid(
            f"{path} is a delegation, and a bill outlives it. Pass {place.home.path}.",
            field="envelope",
        )
    return place.home


def _book_runs(root: str, tx: Tx) -> None:
    """A bill is set against the hours that are booked, and would add to any that aren't yet."""
    while accrue_due(tx, root):
        pass


def _checked(command: Reconcile, home: EnvelopeRow) -> list[Statement]:
    if command.unit.casefold() != home.unit.casefold():
        raise Invalid(
            f"The bill is in {command.unit}, and {home.path} counts {home.unit}. Convert it.",
            field="unit",
        )
    check_size(command.statements)
    by_key = {(each.period, each.source): each for each in command.statements}
    if len(by_key) < len(command.statements):
        raise Invalid("A source's period is given twice. Join its charges.", field="bills")
    return [by_key[key] for key in sorted(by_key)]


def _recorded(tx: Tx, revision: Revision, reckoning: Reckoning, unit: str) -> BillRow:
    if not revision.changed:
        return revision.after
    tx.put(bill := reckoning.with_figures(revision))
    tx.emit("bill.imported", bill.envelope, _facts(bill))
    if (rise := bill.outside - max(0, revision.before.outside if revision.before else 0)) > 0:
        data = {"amount": amount_text(rise), "outside": amount_text(bill.outside), "unit": unit}
        tx.emit(
            "alert.outside", bill.envelope, data | {"source": bill.source, "period": bill.period}
        )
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
        if bill.state == "invoiced" and bill.unmatched == "restate" and bill.not_yet_billed:
            yield (
                f"The bill of {name} is invoiced. If it has all the spend of {bill.envelope}, "
                "pass --final to free what was booked beyond it."
            )


def _namesakes(tx: Tx, revisions: Sequence[Revision]) -> Iterator[str]:
    """A report is downloaded now with the account's column and now without."""
    new = [each.after for each in revisions if each.before is None]
    for other in list(tx.stream(BillList(new[0].envelope))) if new else ():
        for bill in new:
            shorter, longer = sorted((bill.source, other.source), key=len)
            if bill.period == other.period and longer.startswith(f"{shorter}:"):
                yield (
                    f"The bill of {bill.source} for {bill.period} counts beside that of "
                    f"{other.source}. If they are one account, remove one with `earmark bills "
                    "remove`."
                )
