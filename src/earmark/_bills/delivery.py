"""Reads the files of one delivery into statements for the ledger."""

import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import localcontext
from pathlib import Path

from msgspec import Struct

from earmark._bills.file import Sums, add_file, blaming, open_table
from earmark._bills.layouts import Layout
from earmark._bills.options import BillOptions
from earmark._bills.query import TallyQuery
from earmark._bills.rounding import EXACT, apportioned
from earmark._bills.sources import is_rounded
from earmark._bills.tallies import Tallies
from earmark._bills.workspace import open_workspace
from earmark._rules.bills.rows import next_period
from earmark._rules.bills.statements import Charges, Span, Statement, check_size
from earmark._values.amounts import MAX_AMOUNT, ONE
from earmark._values.periods import month_of, parse_span
from earmark.errors import Invalid


class Delivery(Struct, frozen=True):
    rows: int
    statements: tuple[Statement, ...]
    notes: tuple[str, ...]
    """Sentences for the user, on what was assumed or left out."""


def read_delivery(
    paths: Sequence[Path], options: BillOptions, on_progress: Callable[[int, int], object]
) -> Delivery:
    """Exact totals, or `Invalid` with the file, the line and the cause.

    `on_progress` gets the bytes done and the bytes in all. A file that is given twice, under any
    name, counts once.
    """
    sizes = {path: _size(path) for path in paths}
    done, in_all = 0, sum(sizes.values())
    sums = Sums()
    first: Layout | None = None
    seen: dict[bytes, Path] = {}
    on_progress(done, in_all)
    with open_workspace(options.resources) as workspace:
        for path, size in sizes.items():
            with blaming(path):
                table = open_table(path, options, workspace)
                _check_alike(first := first or table.layout, table.layout)
                tallies = Tallies(workspace, TallyQuery(table.layout, options))
                for position in table.feed(tallies):
                    on_progress(done + min(position, size), in_all)
                original = seen.setdefault(table.fingerprint(), path)
                if original is path:
                    with localcontext(EXACT):
                        add_file(sums, table, tallies, options)
                else:
                    sums.note(f"{path} is a copy of {original}, and was left out.")
            done += size
            on_progress(done, in_all)
    statements = tuple(_statements(sums, options))
    check_size(statements)
    for source in sorted({each.source for each in statements if is_rounded(each.source)}):
        sums.note(
            f"A spreadsheet has rounded the account's id to {source}. Pass the --source of earlier "
            "deliveries, or this one will add to them."
        )
    return Delivery(sums.rows, statements, tuple(sums.notes))


def _size(path: Path) -> int:
    with blaming(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Invalid("It is a folder or a pipe. Name each file of the bill.")
    return status.st_size


def _check_alike(first: Layout, layout: Layout) -> None:
    if layout.name != first.name:
        raise Invalid(
            f"Its layout is {layout.name}, and that of the first file is {first.name}. "
            "Reconcile each provider's delivery by itself."
        )


def _statements(sums: Sums, options: BillOptions) -> Iterator[Statement]:
    keys = sorted(sums.amounts)
    shares = apportioned([sums.amounts[key] for key in keys])
    if sum(map(abs, shares)) > MAX_AMOUNT * ONE:
        raise Invalid("The bill comes to more than the limit of 10^15.", field="file")
    charges: defaultdict[tuple[str, str], dict[tuple[str, ...], Charges]] = defaultdict(dict)
    for key, share in zip(keys, shares, strict=True):
        alike, names = charges[key.source, key.period], (key.envelope, key.hold, key.resource)
        if names not in alike:
            alike[names] = Charges({}, *(name or None for name in names))
        alike[names].days[key.day] = share
    spans: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
    for source, covered in sums.spans.items():
        for span in _joined(covered, sums):
            for period, part in _by_month(span, options.tz):
                spans[source, period].append(part)
    for whose in sorted(charges.keys() | spans.keys()):
        invoiced = bool(charges[whose]) and whose not in sums.uninvoiced
        yield Statement(*whose, tuple(charges[whose].values()), tuple(spans[whose]), invoiced)


def _joined(spans: list[Span], sums: Sums) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.since < (last := joined[-1]).until:
            joined[-1] = Span(last.since, max(last.until, span.until), last.daily and span.daily)
            sums.note(
                "Several files cover the same days, and were added up. If one is a newer "
                "download of another, pass only that one."
            )
        else:
            joined.append(span)
    return joined


def _by_month(span: Span, tz: str) -> Iterator[tuple[str, Span]]:
    period, last = month_of(span.since, tz), month_of(span.until - 1, tz)
    while period <= last:
        since, until = parse_span(period, tz)
        yield period, Span(max(since, span.since), min(until, span.until), span.daily)
        period = next_period(period)
