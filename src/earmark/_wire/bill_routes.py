"""The operations on bills. Files are read where they are, and only their totals travel."""

from typing import Any

from earmark._queries.bills import GetBillTerms, ListBills, PlanReconcile
from earmark._results.bills import Unmatched
from earmark._rules.bills.importing import Reconcile, RemoveBill
from earmark._rules.bills.statements import MAX_STATEMENTS, MAX_TOTALS, Charges, Span, Statement
from earmark._values.amounts import Units, amount_text, parse_amount
from earmark._values.periods import parse_month
from earmark._values.times import Micros, parse_moment, to_datetime
from earmark._wire.kinds import FLAG, MOMENT, NAME, WORD, Field, Kind, choice, count, many, shape
from earmark._wire.routes import ENVELOPE, PREFIX, listing, route
from earmark.errors import Invalid


def _read_days(value: Any, field: str) -> dict[Micros, Units]:
    if not isinstance(value, dict):
        raise Invalid(f"{field} must be a JSON object of times and amounts.", field=field)
    days = {parse_moment(at, field): parse_amount(value[at], field, signed=True) for at in value}
    if len(days) < len(value):
        raise Invalid(f"{field} has one time in two spellings. Add them up.", field=field)
    return days


_DAYS = Kind(
    {
        "type": "object",
        "description": "Amounts by the start of their day.",
        "additionalProperties": {"type": ["string", "number"]},
        "examples": [{"2026-10-05T00:00:00Z": "18.50"}],
    },
    _read_days,
    lambda days: {to_datetime(at): amount_text(amount) for at, amount in days.items()},
)
_MONTH = Kind({"type": "string", "pattern": r"^\d{4}-\d\d$", "examples": ["2026-10"]}, parse_month)
_CHARGES = shape(
    Charges,
    Field("days", _DAYS),
    Field("envelope", NAME, None),
    Field("hold", WORD, None),
    Field("resource", WORD, None),
)
_SPAN = shape(Span, Field("since", MOMENT), Field("until", MOMENT), Field("daily", FLAG, True))
_WHOSE = Field("source", WORD), Field("period", _MONTH)
_STATEMENT = shape(
    Statement,
    *_WHOSE,
    Field("charges", many(_CHARGES, MAX_TOTALS)),
    Field("spans", many(_SPAN, 31), ()),
    Field("invoiced", FLAG, False),
)
_DELIVERY = (
    ENVELOPE,
    Field("unit", WORD),
    Field("bills", many(_STATEMENT, MAX_STATEMENTS), attribute="statements"),
    Field("rows", count(0), 0),
    Field("final", FLAG, None),
    Field("unmatched", choice(Unmatched), None),
)

# fmt: off
ROUTES = (
    route("bills/reconcile", Reconcile, "Put bills' totals in the place of their last delivery.",
        *_DELIVERY),
    route("bills/plan", PlanReconcile, "What reconciling them would give.", *_DELIVERY),
    route("bills/terms", GetBillTerms, "The unit, zones and resources to read a bill with.",
        ENVELOPE, Field("with_resources", FLAG, True)),
    route("bills/remove", RemoveBill, "Take a bill out, with all that it changed.",
        ENVELOPE, *_WHOSE),
    listing("bills/list", ListBills, "The bills that were imported, latest period first.", PREFIX),
)
# fmt: on
