"""What the user says about a bill."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import replace

from earmark._values.amounts import Amount, parse_amount, to_decimal
from earmark._values.names import is_under, parse_name, parse_word, quoted
from earmark._values.periods import parse_zone
from earmark.errors import Invalid

Cost: TypeAlias = Literal["billed", "effective"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]


class Columns(Struct, frozen=True, kw_only=True):
    """Names in the header. A file of no known layout needs `amount` and `date`."""

    amount: str | None = None
    date: str | None = None
    currency: str | None = None
    resource: str | None = None
    tags: str | None = None
    """A column of JSON objects."""


class Rule(Struct, frozen=True, kw_only=True):
    """Lines whose `column`, or whose `tag`, equals a value belong to `envelope`."""

    equals: str
    envelope: str
    column: str | None = None
    tag: str | None = None

    def __post_init__(self) -> None:
        if bool(self.column) == bool(self.tag):
            raise Invalid("A rule needs either a column or a tag.", field="rules")
        parse_name(self.envelope, "envelope")


class BillOptions(Struct, frozen=True, kw_only=True):
    envelope: str
    """Takes the lines that no tag or rule sends to an envelope below it."""
    unit: str = "USD"
    tz: str = "UTC"
    """For dates without a zone. Those of FOCUS and AWS are UTC by definition."""
    rates: Mapping[str, Amount] = {}
    """What one of each other currency is worth in `unit`."""
    currency: str | None = None
    """For lines that name none. The default is `unit`."""
    columns: Columns = Columns()
    cost: Cost = "billed"
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    micros: bool | None = None
    """Whether amounts are in millionths. By default the layout decides."""
    encoding: str | None = None
    """For text that is neither UTF-8 nor UTF-16."""
    hold_tag: str = "earmark:hold"
    envelope_tag: str = "earmark:envelope"
    rules: tuple[Rule, ...] = ()
    """The first that matches a line wins."""


def checked(options: BillOptions) -> BillOptions:
    """The same options, with the zone and the currencies in their standard spelling."""
    parse_name(options.envelope, "envelope")
    parse_word(options.hold_tag, "hold tag")
    parse_word(options.envelope_tag, "envelope tag")
    _check_choice(options.cost, "cost", get_args(Cost))
    if options.date_order is not None:
        _check_choice(options.date_order, "date_order", get_args(DateOrder))
    if options.decimal_mark is not None:
        _check_choice(options.decimal_mark, "decimal_mark", get_args(DecimalMark))
    if options.encoding is not None:
        _check_encoding(options.encoding)
    for rule in options.rules:
        if not is_under(rule.envelope, options.envelope):
            raise Invalid(
                f"A rule sends lines to {quoted(rule.envelope)}, which is not under "
                f"{options.envelope}. Write the whole path, or pass an --envelope above both.",
                field="rules",
            )
    return replace(
        options,
        tz=parse_zone(options.tz),
        currency=options.currency and options.currency.strip().upper(),
        rates={code.strip().upper(): _rate(code, rate) for code, rate in options.rates.items()},
    )


def _check_choice(value: str, field: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise Invalid(
            f"The {field.replace('_', ' ')} {quoted(value)} is unknown. "
            f"Use {' or '.join(map(repr, choices))}.",
            field=field,
        )


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise Invalid(
            f"The encoding {quoted(name)} is unknown. Use a name like cp1252.", field="encoding"
        ) from None


def _rate(currency: str, rate: Amount) -> Amount:
    units = parse_amount(rate, f"rate for {currency}", signed=True)
    if units <= 0:
        raise Invalid(f"The rate for {currency} must be more than 0.", field="rates")
    return to_decimal(units)
