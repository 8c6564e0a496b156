"""Recognises a header, and says which column means what."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict, replace

from earmark._bills.dates import Days, read_range
from earmark._bills.header import Header, folded
from earmark._bills.options import BillOptions, Columns
from earmark._values.names import quoted
from earmark.errors import Invalid

Terms: TypeAlias = tuple[tuple[int, str], ...]
"""Columns to add up, each with its sign."""

_ADS_MICROS = ("metrics.cost_micros", "cost_micros")
_ADS_SIGNS = ("Campaign", "Campaign ID", "Ad group", "Impr.", "Clicks")
_ADWORDS_TITLE = re.compile(r"[A-Z_]+_REPORT\b")
_CURRENCY_IN_NAME = re.compile(r"[(\[]([A-Z]{3})[)\]]$")

# Prepayments count where they are used, and what went unused counts on the fee's own line.
_AMORTIZED: dict[str, Terms] = {
    "savingsplancoveredusage": ((1, "savingsPlan/SavingsPlanEffectiveCost"),),
    "savingsplanrecurringfee": (
        (1, "savingsPlan/TotalCommitmentToDate"),
        (-1, "savingsPlan/UsedCommitment"),
    ),
    "savingsplannegation": (),
    "savingsplanupfrontfee": (),
    "discountedusage": ((1, "reservation/EffectiveCost"),),
    "rifee": (
        (1, "reservation/UnusedAmortizedUpfrontFeeForBillingPeriod"),
        (1, "reservation/UnusedRecurringFee"),
    ),
}


class Layout(Struct, frozen=True, kw_only=True):
    """A number is a column's place in the header."""

    name: Literal["focus", "aws-cur", "google-ads", "csv"]
    header: Header
    amount: int
    date: int | None
    currency: int | None = None
    resource: int | None = None
    tags: tuple[int, ...] = ()
    period_start: int | None = None
    period_end: int | None = None
    provider: int | None = None
    account: int | None = None
    invoice: int | None = None
    kind: int | None = None
    reservation: int | None = None
    terms_by_kind: Mapping[str, Terms] = {}
    """The kinds of line whose cost is not in `amount`."""
    campaign_facts: tuple[int, ...] = ()
    """Filled for a campaign, whatever it is named, and empty in a summary row."""
    default_provider: str
    stated_currency: str | None = None
    stated_days: Days | None = None
    micros: bool | None = False
    """None where only the amounts can tell."""

    @property
    def is_cloud_export(self) -> bool:
        """These are in UTC, and each delivery has its billing periods whole."""
        return self.name in ("focus", "aws-cur")


def recognise(header: Header, titles: Sequence[str], options: BillOptions) -> Layout | None:
    """None if this row is not the header of a bill."""
    named = options.columns
    if named.amount and not header.has(named.amount):
        return None
    if header.has("BilledCost", "EffectiveCost") and header.has("ChargePeriodStart"):
        layout = _focus(header, options)
    elif header.has("lineItem/UnblendedCost") and header.has("lineItem/UsageStartDate"):
        layout = _aws_cur(header, options)
    elif header.has(*_ADS_MICROS) or (header.has("Cost") and header.has(*_ADS_SIGNS)):
        layout = _google_ads(header, titles, named)
    elif named.amount and named.date and header.has(named.date):
        layout = _named_csv(header, named.amount, options)
    else:
        return None
    layout = _with_named_columns(layout, named)
    _check_dated(layout)
    return layout


def unknown_layout(header: Header, named: Columns) -> Invalid:
    """Why the likeliest header won't do."""
    for name in (named.amount, named.date):
        if name and not header.has(name):
            cause = f"It has no column {quoted(name)}. {header.advice(name)}"
            return Invalid(cause, field="columns")
    return Invalid(
        f"The layout is unknown: the columns {header.listed()} are not those of FOCUS, AWS CUR "
        "or Google Ads. Pass --amount-column, --date-column and --source.",
        field="columns",
    )


def _focus(header: Header, options: BillOptions) -> Layout:
    cost = "EffectiveCost" if options.cost == "effective" else "BilledCost"
    # No invoice: FOCUS lets a provider fill InvoiceId before the period is closed.
    return Layout(
        name="focus",
        header=header,
        amount=header.require(options.columns.amount or cost, "cost"),
        date=header.find("ChargePeriodStart"),
        currency=header.find("BillingCurrency"),
        resource=header.find("ResourceId"),
        tags=_all_of(header, "Tags"),
        period_start=header.find("BillingPeriodStart"),
        period_end=header.find("BillingPeriodEnd"),
        provider=header.find("ProviderName", "ServiceProviderName", "Provider"),
        account=header.find("BillingAccountId"),
        default_provider="focus",
    )


def _aws_cur(header: Header, options: BillOptions) -> Layout:
    is_amortized = options.cost == "effective" and not options.columns.amount
    return Layout(
        name="aws-cur",
        header=header,
        amount=header.require("lineItem/UnblendedCost"),
        date=header.find("lineItem/UsageStartDate"),
        currency=header.find("lineItem/CurrencyCode"),
        resource=header.find("lineItem/ResourceId"),
        tags=_all_of(header, "resource_tags", "tags"),
        period_start=header.find("bill/BillingPeriodStartDate"),
        period_end=header.find("bill/BillingPeriodEndDate"),
        account=header.find("bill/PayerAccountId"),
        invoice=header.find("bill/InvoiceId"),
        kind=header.require("lineItem/LineItemType", "cost") if is_amortized else None,
        reservation=header.find("reservation/ReservationARN"),
        terms_by_kind=_AMORTIZED if is_amortized else {},
        default_provider="aws",
    )


def _google_ads(header: Header, titles: Sequence[str], named: Columns) -> Layout:
    cost = named.amount or next(name for name in (*_ADS_MICROS, "Cost") if header.has(name))
    days = read_range(titles)
    micros: bool | None = None
    if folded(cost).endswith("micros") or any(map(_ADWORDS_TITLE.match, titles)):
        micros = True
    elif days or "alltime" in map(folded, titles) or header.has("Impr.", "Currency code"):
        micros = False
    return Layout(
        name="google-ads",
        header=header,
        amount=header.require(cost),
        date=header.find("Day", "segments.date", "Date", "Month", "segments.month"),
        currency=header.find("Currency code", "customer.currency_code", "Currency"),
        resource=header.find("Campaign ID", "Campaign", "campaign.name", "id"),
        account=header.find("Customer ID"),
        campaign_facts=_all_of(header, "Campaign ID", "Campaign status", "Campaign state"),
        default_provider="google-ads",
        stated_days=days,
        micros=micros,
    )


def _named_csv(header: Header, amount: str, options: BillOptions) -> Layout:
    # A vendor's columns and file names change, and under a new name a bill would count twice.
    if not options.source:
        raise Invalid(
            "It names no account. Pass a --source, such as the vendor's name, and the same one "
            "with each later delivery.",
            field="source",
        )
    place = header.require(amount)
    currency = _CURRENCY_IN_NAME.search(header.names[place])
    return Layout(
        name="csv",
        header=header,
        amount=place,
        date=None,
        currency=header.find("Currency", "Currency code"),
        default_provider=options.source,
        stated_currency=currency[1] if currency else None,
    )


def _with_named_columns(layout: Layout, named: Columns) -> Layout:
    places = {role: layout.header.require(name) for role, name in asdict(named).items() if name}
    tags = (places.pop("tags"),) if named.tags else layout.tags
    return replace(layout, **places, tags=tags)


def _check_dated(layout: Layout) -> None:
    days = layout.stated_days
    if layout.date is None and (not days or days.first.replace(day=1) != days.last.replace(day=1)):
        raise Invalid(
            "The report has no Day column, and no range within one month above its header, so its "
            "costs fit no period. Download it segmented by day, or name the --date-column.",
            field="columns",
        )


def _all_of(header: Header, *names: str) -> tuple[int, ...]:
    return tuple(place for name in names if (place := header.find(name)) is not None)
