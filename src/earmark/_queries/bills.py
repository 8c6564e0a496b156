"""Bills: what it takes to read one, what it would change, and those that were imported."""

from msgspec.structs import astuple

from earmark._results.bills import Bill, BillTerms, Reconciliation, Unmatched
from earmark._rules.base import Columns, Listing, Lookup, Query, RunFirst, Tx
from earmark._rules.bills.importing import Reconcile, find_envelope, reconcile
from earmark._rules.bills.rows import RESOURCE_LABEL, BillList
from earmark._rules.bills.statements import Statement
from earmark._rules.budgets.places import envelopes_down_to, find_place
from earmark._rules.budgets.rows import EnvelopeRow
from earmark._rules.budgets.scans import EnvelopesUnder
from earmark._values.names import root_of


class GetBillTerms(Query[BillTerms], frozen=True):
    path: str
    with_resources: bool


class PlanReconcile(Query[Reconciliation], frozen=True):
    """What `Reconcile` would answer."""

    path: str
    unit: str
    statements: tuple[Statement, ...]
    rows: int
    final: bool | None
    unmatched: Unmatched | None


class ListBills(Listing[list[Bill]], frozen=True):
    descends = True

    prefix: str | None
    limit: int | None

    @staticmethod
    def position(item: Bill) -> str:
        return f"{item.period}\x01{item.source}\x01{item.envelope}"


class _Resource(Columns, frozen=True):
    name: str


class _Resources(Lookup[_Resource], frozen=True):
    sql_name = "labelled_resources"
    returns = _Resource

    root: str
    path: str
    label: str


def get_bill_terms(query: GetBillTerms, tx: Tx) -> BillTerms:
    path = query.path
    home = find_envelope(tx, path)
    envelopes = [*envelopes_down_to(tx, path), *tx.scan(EnvelopesUnder(path))]
    zones = {zone for each in envelopes for zone in (each.tz, each.restates_in) if zone}
    lookup = _Resources(root_of(path), path, RESOURCE_LABEL)
    resources = [each.name for each in tx.stream(lookup)] if query.with_resources else []
    return BillTerms(home.unit, home.tz, tuple(sorted(zones)), tuple(resources))


def plan_reconcile(query: PlanReconcile, tx: Tx) -> Reconciliation:
    command = Reconcile(*astuple(query))
    try:
        return reconcile(command, tx)
    except RunFirst as first:
        first.chore(tx)
    return reconcile(command, tx)


def list_bills(query: ListBills, tx: Tx) -> list[Bill]:
    if query.prefix is not None:
        find_place(tx, query.prefix)
    rows = list(tx.stream(BillList(query.prefix)))
    bills = (row.info(tx.need(EnvelopeRow, row.root).unit) for row in rows)
    rest = (bill for bill in bills if query.after is None or query.position(bill) < query.after)
    return sorted(rest, key=query.position, reverse=True)[: query.limit]
