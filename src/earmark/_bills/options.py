"""What the user and the ledger say about a bill."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec import Struct

from earmark._bills.mapping import Rule
from earmark._values.amounts import parse_amount, to_decimal
from earmark._values.names import parse_word, quoted
from earmark.errors import Invalid

Cost: TypeAlias = Literal["billed", "effective"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]

HOLD_TAG = "earmark:hold"
ENVELOPE_TAG = "earmark:envelope"


class Columns(Struct, frozen=True):
    """Names in the header. A file of no known layout needs `amount` and `date`."""

    amount: str | None = None
    date: str | None = None
    currency: str | None = None
    resource: str | None = None
    tags: str | None = None


class BillOptions(Struct, frozen=True, kw_only=True):
    envelope: str
    unit: str = "USD"
    tz: str = "UTC"
    """For dates without a zone. Those of FOCUS and AWS are UTC by definition."""
    zones: tuple[str, ...] = ("UTC",)
    """No total runs past a midnight in any of them."""
    resources: tuple[str, ...] = ()
    source: str | None
    rates: Mapping[str, Decimal]
    currency: str | None
    columns: Columns
    cost: Cost
    date_order: DateOrder | None
    decimal_mark: DecimalMark | None
    micros: bool | None
    encoding: str | None
    hold_tag: str | None
    envelope_tag: str
    rules: tuple[Rule, ...]


def parse_currency(value: object) -> str:
    return parse_word(value, "currency", 32).upper()


def parse_rates(value: object) -> dict[str, Decimal]:
    if not isinstance(value, Mapping):
        raise Invalid('rates must be a mapping such as {"EUR": "1.08"}.', field="rates")
    return {parse_currency(code): _rate(code, rate) for code, rate in value.items()}


def parse_encoding(value: object) -> str:
    try:
        "a".encode(name := parse_word(value, "encoding"))
    except (LookupError, ValueError):
        raise Invalid(
            f"The encoding {quoted(value)} is unknown. Use a name like cp1252.", field="encoding"
        ) from None
    return name


def _rate(currency: str, rate: object) -> Decimal:
    units = parse_amount(rate, f"rate for {currency}", signed=True)
    if units <= 0:
        raise Invalid(f"The rate for {currency} must be more than 0.", field="rates")
    return to_decimal(units)
