"""Bills: what it takes to read one, what it would change, and those that were imported."""

from msgspec.structs import astuple

from earmark._budgets.places import envelopes_down_to, find_place
from earmark._budgets.rows import EnvelopeRow
from earmark._budgets.scans import EnvelopesUnder, root_or_branch
from earmark._core import args
from earmark._core.guards import needs
from earmark._core.operations import Listing, Query, operation
from earmark._core.rows import Columns, Lookup, Tx
from earmark._features.bills.importing import Reconcile, find_envelope, reconcile
from earmark._features.bills.results import Bill, BillTerms, Reconciliation, Unmatched
from earmark._features.bills.rows import RESOURCE_LABEL, BillList
from earmark._features.bills.statements import Statements


class GetBillTerms(Query[BillTerms], frozen=True):
    path: args.Envelope
    with_resources: bool = True


class PlanReconcile(Query[Reconciliation], frozen=True):
    """What `Reconcile` would answer."""

    is_dry_run = True

    path: args.Envelope
    unit: args.Word
    statements: Statements
    rows: args.Count = 0
    final: bool | None = None
    unmatched: Unmatched | None = None
    replace: bool = False


class ListBills(Listing[list[Bill]], frozen=True):
    descends = True

    prefix: args.Name | None
    limit: int | None

    @staticmethod
    def position(item: Bill) -> str:
        return f"{item.period}\x01{item.source}\x01{item.envelope}"


class _Resource(Columns, frozen=True):
    name: str


class _Resources(Lookup[_Resource], frozen=True):
    sql_name = "labelled_resources"
    returns = _Resource

    root: str | None
    branch: str | None
    label: str


@operation("bills/terms", guard=needs("manage", "path"), queue="slow")
def get_bill_terms(query: GetBillTerms, tx: Tx) -> BillTerms:
    """Look up the unit, time zones and resources that are needed to read a bill."""
    path = query.path
    home = find_envelope(tx, path)
    envelopes = [*envelopes_down_to(tx, path), *tx.scan(EnvelopesUnder(path))]
    zones = {zone for each in envelopes for zone in (each.tz, each.restates_in) if zone}
    lookup = _Resources(*root_or_branch(path), RESOURCE_LABEL)
    resources = [each.name for each in tx.stream(lookup)] if query.with_resources else []
    return BillTerms(home.unit, home.tz, tuple(sorted(zones)), tuple(resources))


@operation("bills/plan", guard=needs("manage", "path"), queue="slow")
def plan_reconcile(query: PlanReconcile, tx: Tx) -> Reconciliation:
    """Show what importing these bills would change, without changing anything."""
    return reconcile(Reconcile(*astuple(query)), tx)


@operation("bills/list", lists="spend")
def list_bills(query: ListBills, tx: Tx) -> list[Bill]:
    """List the bills that were imported, latest period first."""
    if query.prefix is not None:
        find_place(tx, query.prefix)
    rows = list(tx.stream(BillList(query.prefix)))
    bills = (row.info(tx.need(EnvelopeRow, row.root).unit) for row in rows)
    rest = (bill for bill in bills if query.after is None or query.position(bill) < query.after)
    return sorted(rest, key=query.position, reverse=True)[: query.limit]
