"""Small bills in each provider's layout."""

import csv
import json
from itertools import count

from earmark._core.values.amounts import parse_amount
from earmark._core.values.periods import month_of
from earmark._features.bills.importing import Reconcile
from earmark._features.bills.statements import Charges, Statement

FOCUS = [
    "ChargePeriodStart",
    "BilledCost",
    "Tags",
    "ResourceId",
    "BillingPeriodStart",
    "BillingCurrency",
    "ProviderName",
    "BillingAccountId",
]
CUR = [
    *("lineItem/UsageStartDate", "lineItem/UnblendedCost", "resourceTags/user:earmark:hold"),
    *("bill/BillingPeriodStartDate", "bill/InvoiceId", "bill/PayerAccountId"),
    "lineItem/CurrencyCode",
]
OPENAI = ["start_time", "line_item", "amount_value", "amount_currency", "organization_id"]


class Files:
    """A line's time is a day of March 2030, or text."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, count(1)

    def raw(self, content, suffix="csv"):
        path = self._folder / f"bill-{next(self._numbers)}.{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def table(self, *rows):
        path = self.raw("")
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return path

    def focus(self, *lines, period="2030-03", account="1"):
        """Each line is (time, amount), then perhaps its tags and its resource."""
        rest = f"{period}-01T00:00:00Z", "USD", "Acme", account
        full = ((*line, *[{}, ""][len(line) - 2 :]) for line in lines)
        rows = ([_time(at), cost, json.dumps(tags), id, *rest] for at, cost, tags, id in full)
        return self.table(FOCUS, *rows)

    def cur(self, *lines, period="2030-03", invoice=""):
        """Each line is (time, amount, a hold's id)."""
        rest = f"{period}-01T00:00:00Z", invoice, "123456789012", "USD"
        return self.table(CUR, *([_time(at), cost, hold, *rest] for at, cost, hold in lines))

    def ads(self, first, last, costs):
        """A download of days in March, by day if `costs` is a mapping."""
        top = ["Campaign report"], [f"March {first}, 2030 - March {last}, 2030"]
        header = ["Campaign", "Currency code", "Cost"]
        if not isinstance(costs, dict):
            return self.table(*top, header, ["Brand", "USD", costs])
        rows = (["Brand", "USD", cost, f"2030-03-{day:02}"] for day, cost in costs.items())
        return self.table(*top, [*header, "Day"], *rows)


def import_total(em, path, amount, source):
    """A bill of today, without a file."""
    now = em._link.engine.store_time()
    bill = Statement(source, month_of(now, "UTC"), (Charges({now: parse_amount(amount)}),))
    em._link.run(em._send(Reconcile(path, "USD", (bill,), 1, None, None)))


def tagged(hold):
    return {"earmark:hold": hold.id}


def march(day):
    return f"2030-03-{day:02}T10:00:00Z"


def _time(at):
    return march(at) if isinstance(at, int) else at
