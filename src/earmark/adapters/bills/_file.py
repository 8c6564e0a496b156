"""Reads one file into unrounded sums."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from earmark._values.names import is_under, parse_key, parse_name, quoted
from earmark.adapters.bills._calendar import Calendar
from earmark.adapters.bills._currencies import Exchange
from earmark.adapters.bills._header import ENCODING_ADVICE
from earmark.adapters.bills._notation import decimal_mark, is_in_micros
from earmark.adapters.bills._options import BillOptions
from earmark.adapters.bills._parquet import ParquetTable
from earmark.adapters.bills._results import Span
from earmark.adapters.bills._sources import account_name
from earmark.adapters.bills._table import Table, first_bytes
from earmark.adapters.bills._tallies import Tallies, Tally
from earmark.adapters.bills._text import TextTable
from earmark.adapters.bills._workspace import Rejected, Workspace
from earmark.errors import Invalid

Key: TypeAlias = tuple[str, datetime, str, str]
"""Billing period, start, envelope, and the hold's id or nothing."""

_MILLIONTH = Decimal("1e-6")
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sum(Struct, gc=False):
    amount: Decimal = Decimal(0)
    rows: int = 0


class Sums(Struct):
    """What the files so far have come to."""

    by_key: dict[Key, Sum] = {}
    accounts: set[str] = set()
    open_periods: set[str] = set()
    spans: list[Span] = []
    daily: bool = True
    notes: list[str] = []


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Whatever goes wrong inside becomes an `Invalid` that names the file."""
    try:
        yield
    except Invalid as error:
        if "file" in vars(error):
            raise
        raise _in_file(path, str(error), error.field) from None
    except OSError as error:
        cause = f"{error.strerror}." if error.strerror else _damaged(error)
        if error.filename not in (None, str(path)):
            cause = f"{error.filename}: {cause}"
        raise _in_file(path, cause) from None
    except (EOFError, zlib.error, UnicodeError, Rejected) as error:
        raise _in_file(path, _damaged(error)) from error


def open_table(path: Path, options: BillOptions, workspace: Workspace) -> Table:
    start = first_bytes(path)
    if start in _ARCHIVES:
        raise Invalid("It is a ZIP archive or a workbook. Unpack it, or save it as CSV.")
    return (ParquetTable if start == b"PAR1" else TextTable)(path, options, workspace)


def add_file(sums: Sums, table: Table, tallies: Tallies, options: BillOptions) -> None:
    tallies.merge()
    clues = tallies.clues()
    mark = decimal_mark(table, clues, options)
    scale = _MILLIONTH if is_in_micros(table, clues, options) else 1
    calendar, exchange = Calendar(table, tallies, options), Exchange(table, options)
    match = _matcher(table, options)
    accounts = set()
    for tally in tallies.read_with(mark):
        period, start = calendar.place(tally.date, tally.period_start)
        key = (period, start, *match(tally))
        found = sums.by_key.get(key) or sums.by_key.setdefault(key, Sum())
        found.amount += exchange.converted(tally) * scale
        found.rows += tally.lines
        accounts.add((tally.provider, tally.account))
        if not tally.invoiced:
            sums.open_periods.add(period)
    sums.accounts.update(account_name(table.layout, *account) for account in accounts)
    sums.spans += filter(None, [calendar.span])
    sums.daily &= calendar.daily
    if exchange.assumed_unit:
        sums.notes.append(
            f"{table.path} names no currency, and was read as {options.unit}. "
            "If that is wrong, pass --currency."
        )


def _matcher(table: Table, options: BillOptions) -> Callable[[Tally], tuple[str, str]]:
    # Each name is checked once, and kept once however many totals have it.
    envelopes: dict[str, str] = {}
    holds: dict[str | None, str] = {None: ""}

    def match(tally: Tally) -> tuple[str, str]:
        if tally.bad_tags:
            place = table.layout.tags[0] if len(table.layout.tags) == 1 else None
            cause = 'is not a JSON object such as {"team": "ads"}.'
            raise table.fault(
                tally.first, place, f"A cell of tags {cause}" if place is None else cause
            )
        if tally.undecoded:
            cause = f"A cell that is used for matching has an unreadable letter. {ENCODING_ADVICE}"
            raise table.fault(tally.first, None, cause, "encoding")
        by_rule = options.envelope if tally.rule is None else options.rules[tally.rule].envelope
        envelope = tally.envelope or by_rule
        try:
            if envelope not in envelopes:
                envelopes[envelope] = _tagged_envelope(envelope, options)
            if tally.hold not in holds:
                holds[tally.hold] = parse_key(tally.hold, f"tag {options.hold_tag}")
        except Invalid as error:
            raise table.fault(tally.first, None, str(error), error.field or "file") from None
        return envelopes[envelope], holds[tally.hold]

    return match


def _tagged_envelope(path: str, options: BillOptions) -> str:
    if not is_under(parse_name(path, f"tag {options.envelope_tag}"), options.envelope):
        raise Invalid(
            f"The tag {options.envelope_tag} names {quoted(path)}, which is not under "
            f"{options.envelope}. Pass an --envelope above both, or another --envelope-tag.",
            field="envelope",
        )
    return path


def _damaged(error: Exception) -> str:
    return f"It is damaged or incomplete ({error}). Download it again."


def _in_file(path: Path, cause: str, field: str | None = None) -> Invalid:
    return Invalid(f"{path}: {cause}", field=field or "file", file=str(path), line=None)
