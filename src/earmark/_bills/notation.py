"""Settles how one file writes its amounts, from all of them, or says why it can't be told."""

from earmark._bills.options import BillOptions, DecimalMark
from earmark._bills.table import Table
from earmark._bills.tallies import Clues
from earmark.errors import Invalid

_PASS_MARK = "Pass --decimal-mark . or --decimal-mark ,"


def decimal_mark(table: Table, clues: Clues, options: BillOptions) -> DecimalMark:
    if clues.no_number:
        raise _amount_fault(table, clues.no_number, "is not an amount, or is over 10^15.")
    if table.has_typed_amounts:
        return "."
    if mark := options.decimal_mark:
        if other := clues.needs_comma if mark == "." else clues.needs_point:
            cause = f"does not fit the decimal mark {mark!r}. Correct it, or --decimal-mark."
            raise _amount_fault(table, other, cause, "decimal_mark")
        return mark
    if clues.needs_comma and clues.needs_point:
        earlier, later = sorted((clues.needs_comma, clues.needs_point))
        cause = f"has another decimal mark than {table.line_word} {table.locate(earlier)[0]}."
        raise _amount_fault(table, later, f"{cause} Write all amounts one way.")
    if clues.needs_comma:
        return ","
    if not clues.needs_point and (unclear := _first_unclear(table, clues)):
        cause = f"is ambiguous: its mark may set off decimals or thousands. {_PASS_MARK}"
        raise _amount_fault(table, unclear, cause, "decimal_mark")
    return "."


def is_in_micros(table: Table, clues: Clues, options: BillOptions) -> bool:
    micros = table.layout.micros if options.micros is None else options.micros
    if micros and clues.fraction:
        cause = "is not a whole number of millionths. If costs are in units, pass --no-micros."
        raise _amount_fault(table, clues.fraction, cause, "micros")
    if micros is None and clues.large and not clues.fraction:
        cause = (
            "is ambiguous: Google's API reports give millionths under this name, and downloads "
            "give units. Pass --micros or --no-micros."
        )
        raise _amount_fault(table, clues.large, cause, "micros")
    return bool(micros)


def _first_unclear(table: Table, clues: Clues) -> int | None:
    """1.234 and 1,234 mean what the provider means, unless a spreadsheet may have been at work."""
    is_providers_own = table.layout.name != "csv" and table.separator != ";"
    unclear = [
        None if is_providers_own else clues.unclear_point,
        None if is_providers_own and table.layout.name == "google-ads" else clues.unclear_comma,
    ]
    return min(filter(None, unclear), default=None)


def _amount_fault(table: Table, number: int, cause: str, field: str = "file") -> Invalid:
    layout = table.layout
    if layout.kind is not None:
        line, cells = table.locate(number)
        kind = cells[layout.kind].strip()
        if terms := layout.terms_by_kind.get(kind.lower()):
            columns = " and ".join(column for _, column in terms)
            return table.fault_on(
                line,
                f"The effective cost of a {kind} line needs a plain amount under {columns}. "
                "Export that too, or pass --cost billed.",
                "cost",
            )
    return table.fault(number, layout.amount, cause, field)
