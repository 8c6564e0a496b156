"""Which currency a line is in, and what that is worth in the envelope's unit."""

import unicodedata
from decimal import Decimal

from earmark._bills.options import BillOptions
from earmark._bills.table import Table
from earmark._bills.tallies import Tally
from earmark._values.names import quoted

_DOLLARS = ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP", "BRL")
_CODES_BY_SIGN = {
    "$": _DOLLARS,
    "¥": ("JPY", "CNY"),
    "€": ("EUR",),
    "£": ("GBP",),
    "₹": ("INR",),
    "₩": ("KRW",),
    "US$": ("USD",),
    "CA$": ("CAD",),
    "A$": ("AUD",),
    "R$": ("BRL",),
}


class Exchange:
    def __init__(self, table: Table, options: BillOptions) -> None:
        self._table, self._options = table, options
        self._unit = options.unit.upper()
        self._rates: dict[tuple[str | None, str], Decimal] = {}
        self.assumed_unit = False

    def converted(self, tally: Tally) -> Decimal:
        if not tally.amount:
            return tally.amount
        spelling = tally.currency, tally.sign
        if spelling not in self._rates:
            self._rates[spelling] = self._rate(self._currency(tally), tally)
        return tally.amount * self._rates[spelling]

    def _rate(self, currency: str, tally: Tally) -> Decimal:
        if currency == self._unit:
            return Decimal(1)
        if currency not in self._options.rates:
            raise self._table.fault(
                tally.first,
                None,
                f"It is in {quoted(currency)}, and {self._options.envelope} counts "
                f"{self._options.unit}. Pass --rate {currency}=N, where 1 {currency} is N "
                f"{self._options.unit}.",
                "rates",
            )
        return self._options.rates[currency]

    def _currency(self, tally: Tally) -> str:
        table, layout = self._table, self._table.layout
        by_cell, by_sign = _codes(tally.currency), _codes(tally.sign)
        possible = [code for code in by_cell or by_sign if not by_sign or code in by_sign]
        if by_cell and not possible:
            raise table.fault(tally.first, layout.amount, f"is not in {quoted(tally.currency)}.")
        if len(possible) == 1:
            return possible[0]
        stated = self._options.currency or layout.stated_currency
        if possible and (stated or self._unit) not in possible:
            place = layout.currency if by_cell else layout.amount
            cause = "may be in several currencies. Pass the right one as --currency."
            raise table.fault(tally.first, place, cause, "currency")
        if not possible and not stated and layout.currency is not None:
            cause = "names no currency. Fill it in, or pass --currency."
            raise table.fault(tally.first, layout.currency, cause, "currency")
        self.assumed_unit |= not stated
        return stated or self._unit


def _codes(cell: str | None) -> tuple[str, ...]:
    text = unicodedata.normalize("NFKC", cell or "").strip().upper()
    return () if text in ("", "--", "NULL") else _CODES_BY_SIGN.get(text, (text,))
