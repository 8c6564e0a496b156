"""Reads one file into unrounded sums."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from earmark._bills.calendar import Calendar
from earmark._bills.currencies import Exchange
from earmark._bills.header import ENCODING_ADVICE
from earmark._bills.notation import decimal_mark, is_in_micros
from earmark._bills.options import BillOptions
from earmark._bills.parquet import ParquetTable
from earmark._bills.sources import source_name
from earmark._bills.table import Table, first_bytes
from earmark._bills.tallies import Tallies, Tally
from earmark._bills.text import TextTable
from earmark._bills.workspace import Rejected, Workspace
from earmark._rules.bills.statements import Span, check_totals
from earmark._values.names import is_under, maybe_word, parse_name, quoted
from earmark._values.times import Micros
from earmark.errors import Invalid

_MILLIONTH = Decimal("1e-6")
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MOST_NOTES = 20


class Key(NamedTuple):
    """A name that the lines lack is empty."""

    source: str
    period: str
    envelope: str
    hold: str
    resource: str
    day: Micros


class Sums(Struct):
    """What the files so far have come to."""

    amounts: dict[Key, Decimal] = {}
    rows: int = 0
    uninvoiced: set[tuple[str, str]] = set()
    spans: dict[str, list[Span]] = {}
    notes: list[str] = []

    def note(self, sentence: str) -> None:
        if sentence not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(sentence)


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
    layout, clues = table.layout, tallies.clues()
    mark = decimal_mark(table, clues, options)
    scale = _MILLIONTH if is_in_micros(table, clues, options) else 1
    calendar, exchange = Calendar(table, tallies, options), Exchange(table, options)
    source_of = cache(partial(source_name, layout))
    envelope_of = cache(partial(_envelope_of, sums, options))
    hold_of = cache(partial(_hold_of, sums))
    sources = set()
    for tally in tallies.by_day(calendar.stand_ins, mark):
        _check_readable(table, tally)
        sources.add(source := options.source or source_of(tally.provider, tally.account))
        period, day = calendar.place(tally.date, tally.period_start)
        envelope, hold = envelope_of(tally.envelope, tally.rule), hold_of(tally.hold)
        key = Key(source, period, envelope, hold, tally.resource or "", day)
        sums.amounts[key] = sums.amounts.get(key, 0) + exchange.converted(tally) * scale
        check_totals(len(sums.amounts))
        sums.rows += tally.lines
        if not tally.invoiced:
            sums.uninvoiced.add((source, period))
    if calendar.span and not layout.is_cloud_export:
        for source in sources or [options.source or layout.default_provider]:
            sums.spans.setdefault(source, []).append(calendar.span)
    if exchange.assumed_unit:
        sums.note(
            f"{table.path} names no currency, and was read as {options.unit}. "
            "If that is wrong, pass --currency."
        )


def _check_readable(table: Table, tally: Tally) -> None:
    if tally.bad_tags:
        place = table.layout.tags[0] if len(table.layout.tags) == 1 else None
        cause = 'is not a JSON object such as {"team": "ads"}.'
        raise table.fault(tally.first, place, f"A cell of tags {cause}" if place is None else cause)
    if tally.undecoded:
        cause = f"A cell that is used for matching has an unreadable letter. {ENCODING_ADVICE}"
        raise table.fault(tally.first, None, cause, "encoding")


def _envelope_of(sums: Sums, options: BillOptions, tagged: str | None, rule: int | None) -> str:
    """Anybody can tag a resource, so a wrong tag must not keep a bill from being counted."""
    if tagged is not None:
        with suppress(Invalid):
            if is_under(parse_name(tagged), options.envelope):
                return tagged
        cause = f"names no path under {options.envelope}, and was ignored there."
        sums.note(f"The tag {options.envelope_tag} = {quoted(tagged)} {cause}")
    return "" if rule is None else options.rules[rule].envelope


def _hold_of(sums: Sums, tagged: str | None) -> str:
    try:
        return maybe_word(tagged, "hold") or ""
    except Invalid:
        sums.note(f"{quoted(tagged)} is no hold's id, so its lines are unmatched.")
        return ""


def _damaged(error: Exception) -> str:
    return f"It is damaged or incomplete ({error}). Download it again."


def _in_file(path: Path, cause: str, field: str | None = None) -> Invalid:
    return Invalid(f"{path}: {cause}", field=field or "file", file=str(path), line=None)
